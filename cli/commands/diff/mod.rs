//! `consent diff`, which needs no ledger.

mod releases;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use consent_mcp::snapshot::Snapshot;
use consent_review::{Context, Diff, Level};
use consent_verdict::subject::Subject;

use self::releases::Release;
use crate::{
    exit::{Failure, Result},
    format::{FormatArgs, located},
    selection::read_snapshot,
    survey::subject_of,
};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier snapshot: the output of `capture`, a `tools/list` result, or a map of several.
    /// Or a release: `npm:NAME@VERSION` or `pypi:NAME@VERSION`
    old: PathBuf,
    /// The later snapshot or release
    new: PathBuf,
    /// Exit 3 only for a finding at this level or above: info, low, medium, high or critical
    /// [default: any change]
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<Level>,
    /// The server's name: for a file that gives none, or to pick one of several
    #[arg(long)]
    name: Option<String>,
    /// Compare only what the servers show, and not their identities and launches
    #[arg(long)]
    no_launch: bool,
    /// For releases, show every changed line, and not only a small change
    #[arg(long, conflicts_with_all = ["name", "no_launch"])]
    code: bool,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: &Args) -> Result {
    let diffs = match (Release::named(&args.old), Release::named(&args.new)) {
        (Some(old), Some(new)) => vec![releases::compare(&old, &new, args.code)?],
        (None, None) if !args.code => snapshots(args)?,
        _ => {
            return Err(Failure::usage(
                "code is compared between two releases; write both as npm:NAME@VERSION or pypi:NAME@VERSION",
            ));
        }
    };
    // Every change has a finding, so the lowest gate stops any.
    args.format
        .report(diffs, args.fail_on.unwrap_or(Level::Info))
}

fn snapshots(args: &Args) -> Result<Vec<Diff>> {
    let (old, new) = (read_snapshot(&args.old)?, read_snapshot(&args.new)?);
    let name = args.lone_name(&old, &new)?;
    let (old, new) = (
        args.subjects(&args.old, &old, &name)?,
        args.subjects(&args.new, &new, &name)?,
    );
    let others: Vec<_> = new
        .iter()
        .map(|(name, subject)| (name.as_str(), subject))
        .collect();
    let context = |server| Context {
        server,
        scope: None,
        others: &others,
    };
    let is_wanted = |name: &&String| args.name.as_ref().is_none_or(|wanted| wanted == *name);
    let present = new
        .iter()
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, new)| match old.get(name) {
            Some(old) => Diff::between(Some(old), new, &context(name)),
            None => Diff::added(new, &context(name)),
        });
    let gone = old
        .iter()
        .filter(|(name, _)| is_wanted(name) && !new.contains_key(*name));
    let gone = gone.map(|(name, old)| Diff::removed(old, &context(name)));
    let file = Some(located(&args.new));
    let mut diffs: Vec<_> = present
        .chain(gone)
        .map(|diff| Diff {
            file: file.clone(),
            ..diff
        })
        .collect();
    if diffs.is_empty() {
        return Err(Failure::usage(format!(
            "neither file has a server {name:?}"
        )));
    }
    diffs.sort_by_cached_key(|diff| Reverse(diff.level()));
    Ok(diffs)
}

impl Args {
    /// The name for a file that holds one server and does not name it.
    fn lone_name(&self, old: &[Snapshot], new: &[Snapshot]) -> Result<String> {
        let names: Vec<_> = old
            .iter()
            .chain(new)
            .filter_map(|server| server.name.as_ref())
            .collect();
        match (&self.name, names.as_slice()) {
            (Some(name), _) | (None, &[name]) => Ok(name.clone()),
            (None, [_, ..]) if names.len() < old.len() + new.len() => Err(Failure::usage(
                "one file holds several servers and the other one; say which with --name",
            )),
            _ => Ok("server".into()),
        }
    }

    fn subjects(
        &self,
        file: &Path,
        servers: &[Snapshot],
        lone_name: &str,
    ) -> Result<BTreeMap<String, Subject>> {
        let named = servers.iter().map(|server| {
            let name = server.name.as_deref().unwrap_or(lone_name);
            let mut subject =
                subject_of(server, name).map_err(|failure| Failure::file(file)(failure.message))?;
            if self.no_launch {
                (subject.identity, subject.launch) = (name.into(), None);
            }
            Ok((name.to_owned(), subject))
        });
        named.collect()
    }
}
