//! `consent policy explain`.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use consent_ledger::Ledger;
use consent_mcp::relay::templates_behind;
use consent_proof::{Digest, Principal, ServerName, text::visible};
use consent_verdict::{
    allowance::Allowance,
    filter::{Action, Asker, Filter, Sieve},
    subject::Kind,
    verdict::{Match, Reason},
};
use serde::Serialize;
use serde_json::json;

use super::{Catalog, impact, items, label, read_policy};
use crate::{
    exit::{Exit, Result},
    output::{self, note, out},
    remote::ContextArgs,
};

#[derive(clap::Args)]
pub struct Args {
    /// The server. With none, show who gains or loses what under --policy
    #[arg(required_unless_present = "policy")]
    server: Option<ServerName>,
    /// A tool, prompts/NAME or resources/URI [default: every approved item]
    item: Option<String>,
    /// Who would use it [default: you]
    #[arg(long, value_name = "NAME", requires = "server")]
    principal: Option<Principal>,
    /// Their groups, as an issuer's token would state them [default: their groups in the ledger]
    #[arg(long, value_name = "NAME", requires = "server")]
    group: Vec<String>,
    #[command(flatten)]
    context: ContextArgs,
    /// Answer by this file, as `policy set` would read it, in place of the policy in force
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What one principal may do with one item.
#[derive(Serialize)]
struct Explanation {
    item: String,
    list: bool,
    call: bool,
    why: String,
    /// The approved subject that has the item.
    digest: Option<Digest>,
    #[serde(skip)]
    exit: Exit,
}

pub fn run(args: &Args, ledger: &Ledger) -> Result {
    let held = ledger.sync()?;
    let present = held.authority().policy();
    let policy = args
        .policy
        .as_ref()
        .map(|file| read_policy(file, present))
        .transpose()?;
    let policy = policy.as_ref().unwrap_or(present);
    let Some(server) = &args.server else {
        let changes = impact::between(ledger, held.authority(), policy)?;
        match args.json {
            true => output::json(&changes),
            false => out!("{}", impact::render(&changes)),
        }
        return Ok(Exit::Success);
    };
    let catalog = Catalog::of(ledger, ledger.lookup(server)?)?;
    let mut asker = Asker::of(&catalog.standing, args.context.context());
    asker.principal = args.principal.clone().unwrap_or(asker.principal);
    if !args.group.is_empty() {
        asker.groups = args.group.iter().cloned().collect();
    } else if asker.principal != *catalog.standing.principal() {
        asker.groups = ledger.profile(&asker.principal)?.groups();
    }
    let sieve = Sieve::new(
        Arc::new(Filter::of(policy)),
        Arc::new(asker.clone()),
        server.clone(),
    );
    let approved = catalog.approvals.iter().flat_map(items);
    let wanted = match &args.item {
        Some(item) => BTreeSet::from([read_item(item)]),
        None => approved.map(|(kind, key, _)| (kind, key)).collect(),
    };
    let allowances = catalog.approvals.iter();
    let allowances = Vec::from_iter(allowances.map(|found| catalog.allowance(found, &asker)));
    let all = wanted
        .iter()
        .map(|&item| explain(&catalog, &allowances, &asker, &sieve, item));
    let all = Vec::from_iter(all);

    let version = args
        .policy
        .is_none()
        .then(|| held.authority().policy_version());
    if args.json {
        output::json(&json!({
            "server": server, "principal": asker.principal, "groups": asker.groups,
            "context": asker.context, "policy_version": version, "items": all,
        }));
    } else {
        print(server, &asker, version, &all);
    }
    if policy.report_only {
        note!("the policy is report-only, so none of this is enforced");
    }
    Ok(match (&args.item, all.first()) {
        (Some(_), Some(only)) => only.exit,
        (_, None) => absence(&catalog).into(),
        _ => Exit::Success,
    })
}

fn read_item(text: &str) -> (Kind, &str) {
    let listed = |kind: Kind| Some((kind, text.strip_prefix(kind.name())?.strip_prefix('/')?));
    Kind::LISTED
        .into_iter()
        .find_map(listed)
        .unwrap_or((Kind::Tools, text))
}

fn absence(catalog: &Catalog) -> Reason {
    let is_revoked = catalog.approvals.is_empty() && catalog.standing.revocation().is_some();
    if is_revoked {
        Reason::Revoked
    } else {
        Reason::Unknown
    }
}

/// The most that a guard allows under any approval. `allowances` has one for each.
fn explain(
    catalog: &Catalog,
    allowances: &[Allowance],
    asker: &Asker,
    sieve: &Sieve,
    (kind, key): (Kind, &str),
) -> Explanation {
    let no = |reason: Reason, why, digest| Explanation {
        item: label(kind, key),
        list: false,
        call: false,
        why,
        digest,
        exit: reason.into(),
    };
    let under = |(found, allowance): (&Match, &Allowance)| {
        let (subject, scope) = (found.content.subject(), found.approval.scope());
        let (approved, digest) = (
            subject.versions(kind, key).next(),
            Some(found.content.digest()),
        );
        let templates = match kind {
            Kind::Resources => templates_behind(subject, key),
            _ => Vec::new(),
        };
        if approved.is_none() && !subject.is_live(kind) && templates.is_empty() {
            return None;
        }
        let is_out = kind == Kind::Tools && !scope.covers_tool(key);
        if let Some(reason) = catalog
            .obstacle(found, asker)
            .or(is_out.then_some(Reason::OutOfScope))
        {
            return Some(no(
                reason,
                format!("{reason}: the approval is for {scope}"),
                digest,
            ));
        }
        if kind == Kind::Tools && !allowance.covers_tool(key) {
            let reason = Reason::OutOfScope;
            let why = format!(
                "{reason}: a version with the same launch and tools is not approved for it"
            );
            return Some(no(reason, why, digest));
        }
        for template in templates {
            let item = subject.versions(Kind::ResourceTemplates, template).next();
            let answer = sieve.decide(Action::Call, Kind::ResourceTemplates, template, item);
            if !answer.allows() {
                let why = format!("through the template {template}: {answer}");
                return Some(no(Reason::Denied, why, digest));
            }
        }
        let [list, call] =
            [Action::List, Action::Call].map(|action| sieve.decide(action, kind, key, approved));
        Some(Explanation {
            list: list.allows(),
            call: call.allows(),
            exit: if call.allows() {
                Exit::Success
            } else {
                Exit::Refused
            },
            ..no(Reason::Denied, call.to_string(), digest)
        })
    };
    let best = catalog
        .approvals
        .iter()
        .zip(allowances)
        .rev()
        .filter_map(under)
        .max_by_key(|one| (one.call, one.list));
    best.unwrap_or_else(|| no(absence(catalog), absence(catalog).to_string(), None))
}

fn print(server: &ServerName, asker: &Asker, version: Option<u64>, all: &[Explanation]) {
    let groups = Vec::from_iter(asker.groups.iter().map(|group| visible(group))).join(", ");
    out!(
        "{} ({}) on {server}, {}, under {}:",
        asker.principal,
        if groups.is_empty() {
            "in no group".into()
        } else {
            format!("in {groups}")
        },
        impact::describe(&asker.context),
        version.map_or("that file".into(), |version| format!(
            "policy version {version}"
        )),
    );
    let width = all
        .iter()
        .map(|one| one.item.chars().count())
        .max()
        .unwrap_or(0)
        .min(40);
    for Explanation {
        item,
        list,
        call,
        why,
        ..
    } in all
    {
        let answer = match (list, call) {
            (_, true) => "yes",
            (true, false) => "list only",
            (false, false) => "no",
        };
        out!("  {:width$}  {answer:9}  {}", visible(item), visible(why));
    }
    if all.is_empty() {
        out!("  nothing of it is approved");
    }
}
