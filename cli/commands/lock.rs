//! `consent lock`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use consent_enforce::{Check, held};
use consent_ledger::{
    Error, Ledger,
    lockfile::{Lock, Verified},
    now,
};
use consent_proof::{
    Digest, Format, ServerName,
    lookup::{Anchor, Standing, Trust, Untrusted},
    statement::Body,
};
use consent_verdict::{
    subject::launch::{Launch, LiveValue, Part, Position},
    verdict::{Reason, Seen, Verdict},
};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    history,
    output::{self, note, out},
    records::read_lock,
    selection::{Input, Local, Target, TargetArgs},
    team,
};

#[derive(clap::Args)]
pub struct Args {
    /// The lockfile to write
    #[arg(
        long,
        short,
        alias = "lock",
        value_name = "FILE",
        default_value = "consent.lock"
    )]
    output: PathBuf,
    /// Write fresh proofs even if nothing else has changed
    #[arg(long)]
    renew: bool,
    /// Where the servers would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Accepted for scripts; `lock` asks nothing
    #[arg(long, hide = true)]
    yes: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(mut args: Args) -> Result {
    args.target.project_only = true;
    let (ledger, local, path) = (Ledger::from_env()?, Local::new()?, &args.output);
    let id = ledger.settings().ledger;
    let existing = match read_lock(path) {
        Err(failure) if args.target.name.is_some() && path.exists() => {
            return Err(Failure::incomplete(format!(
                "{}\nadding to it would drop its other servers; delete it, or run `consent lock` with no name",
                failure.message
            )));
        }
        existing => existing.ok(),
    };
    let mut reasons: BTreeMap<ServerName, Option<Reason>> = BTreeMap::new();
    // The subjects whose seals may be written, and the approved ones that each target needs one of.
    let (mut public, mut needed) = (BTreeSet::new(), Vec::new());
    // Naming a server adds it to the file. With none named, the configs say what it holds.
    if let (Some(_), Some(existing)) = (&args.target.name, &existing) {
        reasons.extend(existing.names().map(|name| (name.clone(), None)));
        public.extend(existing.disclosed());
    }
    for target in args.target.resolve(&local)? {
        let (standing, verdict) = judge(&ledger, &local, &target, args.environment.as_deref())?;
        let reason = reasons.entry(standing.name().clone()).or_default();
        *reason = reason.or(verdict.reason());
        if let Verdict::Approved(approved) = verdict {
            for content in approved.all().map(|found| &found.content) {
                if content
                    .subject()
                    .launch
                    .iter()
                    .any(|it| shows_its_secrets(&target, it))
                {
                    public.insert(content.digest());
                }
            }
            let digests = Vec::from_iter(approved.all().map(|found| found.content.digest()));
            needed.push((standing.name().clone(), digests));
        }
    }
    let (fresh, verified) = prove(&ledger, reasons.keys(), &public)?;
    for (name, digests) in needed {
        if digests.iter().all(|it| verified.subject(*it).is_none()) {
            note!(
                "{name} is approved with the seal of a secret, which whoever reads the lockfile could guess at, \
                 so that approval is left out. Approve the launch with the secret by reference, or with --secret"
            );
            reasons.insert(name, Some(Reason::OutOfScope));
        }
    }
    let kept = existing.filter(|old| !args.renew && old.says_the_same_as(&fresh));
    let kept = kept
        .and_then(|old| old.verify(id, now()).ok())
        .filter(|old| is_current(old, &verified));
    if kept.is_none() {
        replace(path, &fresh.text()).map_err(Failure::file(path))?;
    }
    let (signed, until) = kept.as_ref().unwrap_or(&verified).life();
    if args.json {
        let servers: Vec<_> = reasons
            .iter()
            .map(|(name, reason)| json!({ "server": name, "refused": reason }))
            .collect();
        output::json(&json!({
            "file": path.display().to_string(), "written": kept.is_none(), "ledger": id,
            "signed": signed, "until": until, "servers": servers,
        }));
    } else {
        let names = team::list(reasons.keys());
        let state = if kept.is_some() {
            "is up to date"
        } else {
            "is written"
        };
        out!(
            "{} {state}\n  servers  {names}\n  ledger   {id}\n  until    {until}",
            path.display()
        );
        for (name, reason) in &reasons {
            if let Some(reason) = reason {
                out!(
                    "{name} is {reason}, so `check --lock` will refuse it; `consent check` says more"
                );
            }
        }
    }
    // A refusal is written too: an older file that predates a revocation must not stay in place.
    Ok(reasons
        .into_values()
        .flatten()
        .map(Exit::from)
        .max()
        .unwrap_or(Exit::Success))
}

/// The verdict on the target's launch or snapshot. Nothing is started.
fn judge(
    ledger: &Ledger,
    local: &Local,
    target: &Target,
    environment: Option<&str>,
) -> Result<(Arc<Standing>, Verdict)> {
    match &target.source {
        Input::Launch(live) => {
            let held = held(live);
            let seen = Seen::launch(&held, &local.sealer).environment(environment);
            let (standing, verdict) = ledger.find(&target.label, &live.identity(), &seen)?;
            let check = Check {
                start: None,
                ..Check::new(ledger, &local.machine, &local.sealer)
            };
            Ok((standing, check.with_dependencies(verdict, live)?))
        }
        Input::Snapshot(snapshot) => {
            let (standing, observations) = (ledger.lookup(&target.label)?, snapshot.observations());
            let verdict = ledger.judge(
                &standing,
                &Seen::snapshot(&observations).environment(environment),
            )?;
            Ok((standing, verdict))
        }
    }
}

/// Whether each secret that `approved` seals is written out in a config that the project shares, so
/// that the seals tell a lockfile's readers nothing.
fn shows_its_secrets(target: &Target, approved: &Launch) -> bool {
    let (Input::Launch(live), Some(file)) = (&target.source, &target.file) else {
        return false;
    };
    let is_sealed = |part: &Part| matches!(part, Part::Sealed(_));
    let is_literal = |value: &LiveValue| value.pieces.iter().all(|it| it.reference.is_none());
    let mut sealed = approved
        .values()
        .filter(|(_, parts)| parts.0.iter().any(is_sealed));
    let is_ignored = || {
        let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
        let flags = ["--others", "--ignored", "--exclude-standard", "--", name];
        Some(!consent_launch::git_files(&Path::new(".").join(folder), &flags).is_empty())
    };
    approved.has_seals()
        && live.own.entry.is_none()
        && sealed.all(|(position, _)| match position {
            Position::Helper(_) => false,
            Position::Arg(_) => live.args.iter().all(is_literal),
            _ => live
                .values()
                .any(|(at, it)| at == position && is_literal(it)),
        })
        && is_ignored() == Some(false)
}

/// The lockfile of `names`. In format 2, a subject with seals is in it only if it is `public`.
fn prove<'a>(
    ledger: &Ledger,
    names: impl Iterator<Item = &'a ServerName>,
    public: &BTreeSet<Digest>,
) -> Result<(Lock, Verified)> {
    let id = ledger.settings().ledger;
    let (mut base, mut names) = (Trust::pin(id), names.peekable());
    let mut lock = Lock::new(id, ledger.caller(), None);
    if let Some(first) = names.peek() {
        let (answer, standing) = ledger.prove(first, &base)?;
        warn_of_reasons(&answer.anchor)?;
        // While a ledger is in format 1, the builds that read its lockfiles may still run 0.1.0.
        if standing.held().authority().format() == Format::Two {
            lock = Lock::new(id, ledger.caller(), Some(&answer.anchor));
            base.held = Some(standing.held().clone());
        }
    }
    for name in names {
        let (answer, standing) = ledger.prove(name, &base)?;
        let hides_seals = standing.policy().format == Format::Two;
        lock.add(&answer, &standing, |digest| {
            match ledger.subject(digest)? {
                None if !hides_seals => Err(Error::from(Untrusted::False(
                    "it does not have an approved subject",
                ))),
                Some(content) if hides_seals && !public.contains(&digest) => {
                    let has_seals = content.subject().launch.iter().any(Launch::has_seals);
                    Ok((!has_seals).then_some(content))
                }
                content => Ok(content),
            }
        })?;
    }
    let verified = lock.verify(id, now());
    let verified = verified.map_err(|error| {
        Failure::incomplete(format!(
            "the new lockfile would not verify: {error}; try again"
        ))
    })?;
    Ok((lock, verified))
}

/// Format 1 signed the reason for a change to a person with the change, so no proof can leave it out.
fn warn_of_reasons(chain: &Anchor) -> Result<()> {
    let mut entries = Vec::new();
    for link in &chain.authority {
        let (entry, signed) = history::read(&link.record)?;
        if let Body::Authority(amendment) = &signed.statement.body
            && !amendment.reason.is_empty()
            && amendment
                .changes
                .iter()
                .any(|change| change.principal().is_some())
        {
            entries.push(entry.index);
        }
    }
    if !entries.is_empty() {
        note!(
            "warning: the lockfile holds the reasons for changes to people that were signed in format 1; read them with `consent show` before you publish it: entry {}",
            team::list(entries)
        );
    }
    Ok(())
}

/// Whether `old` proves what `fresh` does, and has over half of its life left. It is then left
/// alone, so that the file changes only when there is something to review.
fn is_current(old: &Verified, fresh: &Verified) -> bool {
    let (signed, until) = old.life();
    let revocations = |lock: &Verified| {
        Vec::from_iter(
            lock.standings()
                .values()
                .map(|standing| standing.server().revocation),
        )
    };
    old.authorities() == fresh.authorities()
        && revocations(old) == revocations(fresh)
        && now().since(signed) * 2 < until.since(signed)
}

/// Replaces the file in one step. Unlike our own files, it is for others to read.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut staged = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    staged.write_all(text.as_bytes())?;
    consent_platform::put_in_place(staged, path)
}
