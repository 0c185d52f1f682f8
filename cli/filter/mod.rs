//! What the approvals and the Cedar policy allow, worked out without starting any server.

pub mod explain;
pub mod impact;

use std::{collections::BTreeSet, path::Path, sync::Arc};

use consent_ledger::{Ledger, files, now};
use consent_proof::{lookup::Standing, statement::Policy};
use consent_verdict::verdict::Judging as _;
use consent_verdict::{
    allowance::Allowance,
    filter::{Action, Asker, Context, Filter, Object},
    subject::{Item, Kind, Subject},
    verdict::{Approved, Match, Reason, Seen},
};

use crate::{
    exit::{Failure, Result},
    records::approved_contents,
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
fn label(kind: Kind, key: &str) -> String {
    match kind {
        Kind::Tools => key.into(),
        _ => format!("{}/{key}", kind.name()),
    }
}

/// One server's approvals, with their subjects.
struct Catalog {
    standing: Arc<Standing>,
    approvals: Vec<Match>,
}

impl Catalog {
    fn of(ledger: &Ledger, standing: Arc<Standing>) -> Result<Self> {
        Ok(Self {
            approvals: approved_contents(ledger, &standing)?,
            standing,
        })
    }

    /// Why `found` is not in force for `asker`.
    fn obstacle(&self, found: &Match, asker: &Asker) -> Option<Reason> {
        let seen = Seen::snapshot(&[]).environment(asker.context.environment.as_deref());
        let seen = seen.on_behalf_of(&asker.principal, &asker.groups);
        self.standing.obstacle_for(&found.approval, &seen, now())
    }

    /// What a guard allows `asker` of the server that `found` approves, once it has listed its tools.
    fn allowance(&self, found: &Match, asker: &Asker) -> Allowance {
        let alike = self.approvals.iter().filter(|other| {
            self.obstacle(other, asker).is_none()
                && passes_for(found.content.subject(), other.content.subject())
        });
        Allowance::of(alike.map(Match::scoped))
    }
}

/// Whether the launch, the introduction and the tools of `real` fit `other` too.
fn passes_for(real: &Subject, other: &Subject) -> bool {
    real.launch == other.launch
        && real.manifests.iter().any(|manifest| {
            let differences = other.mismatches(&manifest.clone().into(), true);
            !(differences.iter()).any(|item| matches!(item.kind, Kind::Server | Kind::Tools))
        })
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

/// The approved items that the Cedar policy keeps from this user, if it is enforced.
pub fn withheld(
    standing: &Standing,
    approved: &Approved,
    environment: Option<&str>,
) -> Vec<String> {
    let policy = standing.policy();
    if policy.cedar.is_none() || policy.report_only {
        return Vec::new();
    }
    let context = Context {
        environment: environment.map(Into::into),
        ..Context::default()
    };
    let (filter, asker) = (Filter::of(policy), Asker::of(standing, context));
    let denied = items(approved.newest()).filter(|&(kind, key, item)| {
        let object = Object {
            server: standing.name().as_str(),
            kind,
            key,
            approved: Some(item),
        };
        !filter.decide(&asker, Action::Call, &object).allows()
    });
    denied.map(|(kind, key, _)| label(kind, key)).collect()
}
