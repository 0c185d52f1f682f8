//! `consent lint`, which needs no ledger.

use std::cmp::Reverse;

use consent_review::{Context, Diff, Level};
use consent_verdict::subject::{Subject, launch::Choices};

use crate::{
    exit::Result,
    format::{FormatArgs, located},
    output::note,
    selection::{Input, Local, Target, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Exit 3 for a finding at this level or above: info, low, medium, high or critical
    #[arg(long, value_name = "LEVEL", default_value = "high")]
    fail_on: Level,
    /// Read only the launches, and start nothing
    #[arg(long)]
    no_start: bool,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result {
    let local = Local::new()?;
    let targets = args.target.resolve(&local)?;
    let mut subjects = Vec::new();
    for target in &targets {
        let launch_alone = unstarted(target, &local).filter(|subject| {
            let fails = Diff::lint(subject, &Context::default()).level()
                >= Some(args.fail_on.max(Level::High));
            if fails && !args.no_start {
                note!(
                    "{} was not started, as its launch alone fails",
                    target.label
                );
            }
            fails || args.no_start
        });
        subjects.push(match launch_alone {
            Some(subject) => subject,
            None => target.survey(&local, &Choices::default())?.subject,
        });
    }
    let others: Vec<_> = targets
        .iter()
        .map(|target| target.label.as_str())
        .zip(&subjects)
        .collect();
    let lint = |(target, subject): (&Target, &Subject)| {
        let context = Context {
            server: target.label.as_str(),
            scope: None,
            others: &others,
        };
        let diff = Diff::lint(subject, &context);
        // With no manifest, its digest is none that could be approved.
        let new = if subject.manifests.is_empty() {
            None
        } else {
            diff.new
        };
        Diff {
            new,
            file: target.file.as_deref().map(located),
            ..diff
        }
    };
    let mut diffs: Vec<_> = targets.iter().zip(&subjects).map(lint).collect();
    diffs.sort_by_cached_key(|diff| Reverse(diff.level()));
    args.format.report(diffs, args.fail_on)
}

/// The target's launch, if it has one, as a subject that has shown nothing.
fn unstarted(target: &Target, local: &Local) -> Option<Subject> {
    let Input::Launch(live) = &target.source else {
        return None;
    };
    let launch = live.record(&Choices::default(), &local.sealer);
    Some(Subject::new(live.identity(), Some(launch), Vec::new()))
}
