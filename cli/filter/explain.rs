//! `consent policy explain`.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use consent_ledger::{Ledger, Standing, now};
use consent_mcp::relay::templates_behind;
use consent_proof::{Digest, Principal, ServerName, text::visible};
use consent_verdict::{
    filter::{Action, Answer, Asker, Filter},
    subject::{Kind, Observation},
    verdict::{Delivery, Dossier, Facts, Match, Question, Reason, Verdict, decide, obstacle},
};
use serde::Serialize;
use serde_json::json;

use super::{impact, items, label, read_policy};
use crate::{
    exit::{Exit, Result},
    output::{self, note, out},
    remote::ContextArgs,
    selection::{Local, is_named},
    verdicts,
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
    /// Whether the approval covers who asks, and so says more than another person's.
    #[serde(skip)]
    is_for_asker: bool,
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
    let (standing, filter) = (standing_of(ledger, server)?, Arc::new(Filter::of(policy)));
    let server = standing.name();
    let dossier = Dossier::fetch(standing.clone(), filter, |digest| ledger.subject(digest))?;
    let mut asker = Asker::of(&standing, args.context.context());
    asker.principal = args.principal.clone().unwrap_or(asker.principal);
    if !args.group.is_empty() {
        asker.groups = args.group.iter().cloned().collect();
    } else if asker.principal != *standing.principal() {
        asker.groups = ledger.profile(&asker.principal)?.groups();
    }
    let asker = Arc::new(asker);
    let approved = dossier.approvals().iter().flat_map(items);
    let wanted = match &args.item {
        Some(item) => BTreeSet::from([read_item(item)]),
        None => approved.map(|(kind, key, _)| (kind, key)).collect(),
    };
    let versions = versions(&dossier, &asker)?;
    let all = Vec::from_iter(
        wanted
            .iter()
            .map(|&item| explain(&standing, &versions, item)),
    );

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
    if dossier
        .approvals()
        .iter()
        .any(|it| it.content.subject().endpoint_only)
    {
        note!("{server} has an approval that is endpoint only, and so covers no tool");
    }
    if standing.server().votes.is_empty() {
        note!(
            "nothing is approved under the name {server}; if a gateway or another machine calls a server so, ask about its name in `consent status`"
        );
    }
    if policy.only_reports(&asker.groups) {
        note!("the policy is report-only, so none of this is enforced");
    }
    Ok(match (&args.item, all.first()) {
        (Some(_), Some(only)) => only.exit,
        (_, None) => absence(&standing).into(),
        _ => Exit::Success,
    })
}

/// The standing that a guard here would follow, if `label` is what a config calls the server.
fn standing_of(ledger: &Ledger, label: &ServerName) -> Result<Arc<Standing>> {
    let standing = ledger.lookup(label)?;
    if !standing.approvals().is_empty() {
        return Ok(standing);
    }
    let local = Local::new()?;
    let mut entries = local.inventory(None).entries;
    entries.retain(|entry| is_named(entry, label));
    match verdicts::judge(ledger, &local, &entries, None)?
        .into_iter()
        .flatten()
        .next()
    {
        Some(judged) => Ok(ledger.lookup(&judged.name)?),
        None => Ok(standing),
    }
}

fn read_item(text: &str) -> (Kind, &str) {
    let listed = |kind: Kind| Some((kind, text.strip_prefix(kind.name())?.strip_prefix('/')?));
    Kind::LISTED
        .into_iter()
        .find_map(listed)
        .unwrap_or((Kind::Tools, text))
}

fn absence(standing: &Standing) -> Reason {
    if standing.approvals().is_empty() && standing.revocation().is_some() {
        Reason::Revoked
    } else {
        Reason::Unknown
    }
}

/// What a guard would decide, if the server were exactly one approved manifest.
struct Version<'a> {
    found: &'a Match,
    is_for_asker: bool,
    /// Once it has listed its tools, which is all that a call of a tool waits for.
    with_tools: Verdict,
    with_all: Verdict,
}

fn versions<'a>(dossier: &'a Dossier, asker: &Arc<Asker>) -> Result<Vec<Version<'a>>> {
    let mut versions = Vec::new();
    for found in dossier.approvals() {
        let subject = found.content.subject();
        let facts = Facts::supposing(dossier, subject.launch.as_ref());
        let verdict = |seen: &Observation| {
            let observations = std::slice::from_ref(seen);
            let question = Question {
                observations,
                delivery: Delivery::Guarded,
                environment: None,
                asker: Some(asker),
            };
            decide(&facts, &question, now()).map_err(consent_ledger::Error::from)
        };
        for manifest in &subject.manifests {
            let (mut all, mut first) =
                (Observation::from(manifest.clone()), Observation::default());
            let with_all = verdict(&all)?;
            for kind in [Kind::Server, Kind::Tools] {
                first.swap(&mut all, kind);
            }
            versions.push(Version {
                found,
                with_tools: verdict(&first)?,
                with_all,
                is_for_asker: obstacle(dossier.standing(), &found.approval, asker, now()).is_none(),
            });
        }
    }
    Ok(versions)
}

/// The most that a guard allows of one item, whichever version the server is.
fn explain(
    standing: &Standing,
    versions: &[Version<'_>],
    (kind, key): (Kind, &str),
) -> Explanation {
    let each = versions
        .iter()
        .rev()
        .filter_map(|version| version.explain(kind, key));
    each.max_by_key(|one| (one.call, one.list, one.is_for_asker))
        .unwrap_or_else(|| Explanation {
            item: label(kind, key),
            list: false,
            call: false,
            why: absence(standing).to_string(),
            digest: None,
            is_for_asker: false,
            exit: absence(standing).into(),
        })
}

impl Version<'_> {
    /// `None` if this version has no such item.
    fn explain(&self, kind: Kind, key: &str) -> Option<Explanation> {
        let (subject, scope) = (self.found.content.subject(), self.found.approval.scope());
        let templates = match kind {
            Kind::Resources => templates_behind(subject, key),
            _ => Vec::new(),
        };
        if subject.versions(kind, key).next().is_none()
            && !subject.is_live(kind)
            && templates.is_empty()
        {
            return None;
        }
        let no = |reason: Reason, why| Explanation {
            item: label(kind, key),
            list: false,
            call: false,
            why,
            digest: Some(self.found.content.digest()),
            is_for_asker: self.is_for_asker,
            exit: reason.into(),
        };
        let verdict = if kind == Kind::Tools {
            &self.with_tools
        } else {
            &self.with_all
        };
        let (None, Some(permit)) = (verdict.reason(), verdict.permit()) else {
            let reason = verdict.reason()?;
            return Some(no(reason, format!("{reason}: the approval is for {scope}")));
        };
        for template in templates {
            let answer = permit.explain(Action::Call, Kind::ResourceTemplates, template);
            if !answer.allows() {
                return Some(no(
                    Reason::Denied,
                    format!("through the template {template}: {answer}"),
                ));
            }
        }
        let [list, call] =
            [Action::List, Action::Call].map(|action| permit.explain(action, kind, key));
        if call == Answer::OutOfScope {
            let reason = Reason::OutOfScope;
            return Some(no(
                reason,
                if scope.covers_tool(key) {
                    format!(
                        "{reason}: a version with the same launch and tools is not approved for it"
                    )
                } else {
                    format!("{reason}: the approval is for {scope}")
                },
            ));
        }
        Some(Explanation {
            list: list.allows(),
            call: call.allows(),
            exit: if call.allows() {
                Exit::Success
            } else {
                Exit::Refused
            },
            ..no(Reason::Denied, call.to_string())
        })
    }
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
