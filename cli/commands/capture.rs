//! `consent capture` and `consent digest`, which need no ledger.

use std::collections::BTreeMap;

use consent_proof::ServerName;
use consent_verdict::subject::{Subject, launch::Choices};
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    output::{self, note, out},
    selection::{Local, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// A variable, header or flag whose value is each user's own credential
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Print JSON, as `capture` always does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

fn survey(target: TargetArgs, secrets: Vec<String>) -> Result<Vec<(ServerName, Subject)>> {
    let (local, choices) = (
        Local::new()?,
        Choices {
            secrets,
            ..Choices::default()
        },
    );
    let mut subjects = Vec::new();
    for target in target.resolve(&local)? {
        let survey = target.survey(&local, &choices)?;
        for tolerance in &survey.proposed {
            note!("{} varies from run to run: {tolerance}", target.label);
        }
        subjects.push((target.label, survey.subject));
    }
    Ok(subjects)
}

pub fn subjects(args: Args) -> Result {
    match survey(args.target, args.secret)?.as_slice() {
        [(_, only)] => output::json(&only.value()),
        several => output::json(&BTreeMap::from_iter(
            several
                .iter()
                .map(|(name, subject)| (name, subject.value())),
        )),
    }
    Ok(Exit::Success)
}

pub fn digests(args: Args) -> Result {
    let subjects = survey(args.target, args.secret)?;
    let row = |(name, subject): &(_, Subject)| json!({ "server": name, "identity": subject.identity, "digest": subject.digest() });
    match subjects.as_slice() {
        all if args.json => output::json_each(&Vec::from_iter(all.iter().map(row))),
        [(_, only)] => out!("{}", only.digest()),
        several => several
            .iter()
            .for_each(|(name, subject)| out!("{}  {name}", subject.digest())),
    }
    Ok(Exit::Success)
}
