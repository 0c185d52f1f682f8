//! What the approvals and the Cedar policy allow, worked out without starting any server.

pub mod explain;
pub mod impact;

use std::{collections::BTreeSet, path::Path};

use consent_ledger::files;
use consent_proof::statement::Policy;
use consent_verdict::{
    filter::Filter,
    subject::{Item, Kind},
    verdict::Match,
};

use crate::{
    exit::{Failure, Result},
    team::policy_file,
};

/// The policy that `file` makes of `present`: a TOML file of settings, or a `.cedar` file.
pub fn read_policy(file: &Path, present: &Policy) -> Result<Policy> {
    let text = files::read_text(file).map_err(Failure::file(file))?;
    let mut policy = present.clone();
    if file
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("cedar"))
    {
        // A failed export must not lift every restriction.
        let empty = r#"it is empty; to remove the Cedar policies, set `cedar = ""` in a TOML file"#;
        policy.cedar = Some(policy_file::cedar(&text).ok_or_else(|| Failure::file(file)(empty))?);
    } else {
        policy = policy_file::parse(&text, present).map_err(|error| {
            Failure::file(file)(format!(
                "{error}nothing was changed; `consent policy show` prints a policy to start from"
            ))
        })?;
    }
    let invalid = |why| format!("{why}\n`consent policy schema` prints what a policy can name");
    Filter::of(&policy)
        .validity()
        .map_err(|why| Failure::file(file)(invalid(why)))?;
    if let Some(oidc) = &policy.oidc {
        consent_access::oidc::check_issuer(&oidc.issuer).map_err(Failure::file(file))?;
    }
    Ok(policy)
}

/// How an item is named in a report: a tool by its name, anything else with its list.
pub fn label(kind: Kind, key: &str) -> String {
    match kind {
        Kind::Tools => key.into(),
        _ => format!("{}/{key}", kind.name()),
    }
}

/// The listed items that `found` approves and has in scope, each once.
fn items(found: &Match) -> impl Iterator<Item = (Kind, &str, &Item)> {
    let all = found
        .content
        .subject()
        .manifests
        .iter()
        .flat_map(|manifest| manifest.items());
    let mut seen = BTreeSet::new();
    all.filter(move |&(kind, key, _)| {
        Kind::LISTED.contains(&kind)
            && (kind != Kind::Tools || found.approval.scope().covers_tool(key))
            && seen.insert((kind, key))
    })
}
