//! `consent status`.

mod asked;
mod outlook;
mod past;

use std::{collections::BTreeSet, sync::Arc};

use consent_enforce::Spool;
use consent_ledger::{Ledger, now};
use consent_proof::{
    BlockSpec, Digest, Principal, ServerName, Time,
    lookup::Standing,
    state::{Approval, Condition, NOW, OpenRequest},
    statement::{Body, Role, Scope},
    text::{listed, visible},
};
use consent_verdict::block::{Blocked, Blocks};
use consent_verdict::queue::{Item, Queue, Votes};
use serde::Serialize;

use self::{
    asked::Asked,
    outlook::{Ending, Expiring, because},
};
use crate::{
    exit::{Exit, Result},
    gaps::Gap,
    holdings::{self, lacks_lock, package_of},
    notices::{Advice, Notice},
    output::{self, note, out},
    person,
    selection::Local,
    team,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this server
    name: Option<ServerName>,
    /// Show what was approved then: 2h or 30d ago, a date, or a time, in UTC unless it says otherwise
    #[arg(long, value_name = "TIME", value_parser = crate::duration::parse_past)]
    at: Option<Time>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const BLOCKED: &str = "blocked";

#[derive(Serialize)]
struct Status {
    ledger: Digest,
    url: String,
    principal: Principal,
    entries: u64,
    policy_version: u64,
    report_only: bool,
    servers: Vec<ServerStatus>,
    expiring: Vec<Expiring>,
    /// This user's own requests.
    asked: Vec<Asked>,
    /// What this user's guards have refused.
    guards: Vec<Advice>,
    /// The entries in this user's configs that are unguarded, or not approved.
    gaps: Vec<Gap>,
    reports_waiting: usize,
}

#[derive(Serialize)]
struct ServerStatus {
    name: ServerName,
    state: &'static str,
    /// Whether approvals are in force, and none of them covers this user.
    is_for_others: bool,
    approvals: Vec<ApprovalStatus>,
    requests: Vec<RequestStatus>,
    ended: Vec<Ending>,
}

#[derive(Serialize)]
struct RequestStatus {
    #[serde(flatten)]
    open: OpenRequest,
    askers: Vec<Principal>,
}

impl RequestStatus {
    /// None for a vote, which is listed with the approvals.
    fn of(item: Item) -> Option<Self> {
        let askers: Vec<_> = item.principals().cloned().collect();
        let mut open = item.request?;
        if let Some(first) = item.askers.into_iter().next() {
            (open.principal, open.index) = (first.principal, first.index);
        }
        Some(Self { open, askers })
    }

    fn print(&self) {
        let OpenRequest {
            digest,
            id,
            index,
            stale,
            ..
        } = &self.open;
        let kind = if stale.is_some() { "drift" } else { "request" };
        let content = digest.map_or_else(|| "of the launch".into(), |digest| digest.to_string());
        let names: Vec<_> = self.askers.iter().map(Principal::to_string).collect();
        let from = if names.is_empty() {
            "another member".into()
        } else {
            listed(&names, 80)
        };
        out!("  {kind:<9} {content}\n            from {from}, entry {index}, id {id}");
    }
}

#[derive(Serialize)]
struct ApprovalStatus {
    digest: Digest,
    identity: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    endpoint_only: bool,
    state: &'static str,
    scope: Scope,
    reviewers: BTreeSet<Principal>,
    quorum: u32,
    /// The two above, in words.
    #[serde(skip)]
    tally: String,
    time: Time,
    index: u64,
    /// The version of its package.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    /// It names a version of a package, and holds no lock.
    lacks_lock: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<Block>,
}

#[derive(Serialize)]
struct Block {
    spec: BlockSpec,
    index: u64,
    principal: Principal,
    reason: String,
}

pub fn run(args: &Args) -> Result {
    if let Some(at) = args.at {
        return past::run(args.name.as_ref(), at, args.json);
    }
    let ledger = Ledger::from_env()?;
    let spool = Spool::new(&ledger);
    spool.deliver();
    let mut notices = Notice::all(ledger.home(), args.name.as_ref());
    if person::is_agent() {
        notices.iter_mut().for_each(Notice::keep_from_agent);
    }
    let held = ledger.sync().inspect_err(|_| {
        // A guard's refusal sends its user here, whether or not the ledger answers.
        if !args.json {
            notices.iter().for_each(Notice::print);
        }
    });
    let (held, settings) = (held?, ledger.settings());
    let standings = match &args.name {
        Some(name) => vec![ledger.lookup(name)?],
        None => every_standing(&ledger)?,
    };
    let requests = asked::requests(&ledger, args.name.as_ref())?;
    let all = match args.name {
        Some(_) if !requests.is_empty() => every_standing(&ledger)?,
        _ => standings.clone(),
    };
    let asked = requests
        .into_iter()
        .map(|(index, request)| Asked::of(index, request, &all, &ledger));
    let servers = standings.iter().map(|standing| {
        let mut server = ServerStatus::of(
            &ledger,
            standing,
            team::waiting::queue(&ledger, standing)?,
            Ending::latest(standing, &ledger)?,
        )?;
        for approval in server
            .approvals
            .iter_mut()
            .filter(|it| it.identity.contains("://"))
        {
            let content = ledger.subject(approval.digest)?;
            approval.endpoint_only = content.is_some_and(|it| it.subject().endpoint_only);
        }
        Ok(server)
    });
    let local = Local::new()?;
    let gaps = match Gap::all(&ledger, &local, local.everywhere(), args.name.as_ref()) {
        // A config that cannot be measured must not hide what the ledger says.
        Err(failure) if failure.exit != Exit::Misbehaviour => {
            note!(
                "warning: your configs were not checked: {}",
                failure.message
            );
            Vec::new()
        }
        gaps => gaps?,
    };
    let status = Status {
        ledger: settings.ledger,
        url: ledger.url(),
        principal: settings.principal.clone(),
        entries: held.head().size,
        policy_version: held.authority().policy_version(),
        report_only: held.authority().policy().report_only,
        servers: servers.collect::<Result<_>>()?,
        expiring: Expiring::among(standings.iter().map(|standing| &**standing)),
        asked: asked.collect::<Result<_>>()?,
        guards: Advice::on(notices, &ledger, &local)?,
        gaps,
        reports_waiting: spool.waiting(),
    };
    if args.json {
        output::json(&status)
    } else {
        status.print(
            &local,
            held.authority()
                .holds(&settings.principal, Role::Reviewer, NOW),
        )
    }
    Ok(Exit::Success)
}

fn every_standing(ledger: &Ledger) -> Result<Vec<Arc<Standing>>> {
    let servers = ledger.servers(None)?;
    servers
        .iter()
        .map(|server| Ok(ledger.lookup(&server.name)?))
        .collect()
}

/// The block that catches what `approval` covers. A subject that this user may not read goes by
/// its identity and its digest.
fn block_of(ledger: &Ledger, standing: &Standing, approval: &Approval) -> Result<Option<Block>> {
    let authority = standing.held().authority();
    if authority.block_list().is_empty() {
        return Ok(None);
    }
    let blocks = Blocks::of(authority);
    let blocked = match ledger.subject(approval.digest()) {
        Ok(Some(content)) => holdings::block_of(ledger, &blocks, approval, content.subject())?,
        _ => blocks
            .against_launch(&approval.latest.terms.identity, None)
            .or(blocks.against_digest(approval.digest())),
    };
    let Some(Blocked { spec, index, .. }) = blocked else {
        return Ok(None);
    };
    let (_, statement) = ledger.entry(index, standing.held())?;
    Ok(Some(Block {
        spec,
        index,
        principal: statement.principal.clone(),
        reason: match &statement.body {
            Body::Block(block) => block.reason.clone(),
            _ => String::new(),
        },
    }))
}

impl ApprovalStatus {
    /// Whether it has a lock, and was signed for the same package and people after `other`.
    fn succeeds(&self, other: &Self) -> bool {
        let is_in_force = self.state == Condition::Approved.name();
        is_in_force
            && !self.lacks_lock
            && self.index > other.index
            && (&self.identity, &self.scope) == (&other.identity, &other.scope)
    }
}

impl Status {
    fn print(&self, local: &Local, is_reviewer: bool) {
        out!("ledger  {} at {}", self.ledger, self.url);
        out!(
            "        {} {}, policy version {}; you are {}",
            self.entries,
            if self.entries == 1 {
                "entry"
            } else {
                "entries"
            },
            self.policy_version,
            self.principal
        );
        if self.report_only {
            out!(
                "\nREPORT-ONLY: the policy tells guards to report what differs, and to stop only what is revoked or blocked."
            );
        }
        if self.servers.is_empty() && self.gaps.is_empty() && !person::is_agent() {
            let verb = if is_reviewer { "approve" } else { "request" };
            out!("\nNo server is approved yet. Start with:\n  consent {verb} NAME -- COMMAND...");
        }
        self.servers.iter().for_each(ServerStatus::print);
        Expiring::print(&self.expiring);
        Asked::print(&self.asked);
        if self.reports_waiting > 0 {
            out!("\n{} reports wait for the ledger.", self.reports_waiting);
        }
        Gap::print(&self.gaps, local);
        let waits = |gap: &Gap| self.asked.iter().any(|it| it.waits_as(&gap.label));
        let is_advised = |gap: &Gap| self.guards.iter().any(|it| it.is_for(&gap.label));
        Gap::advise(
            (self.gaps.iter()).filter(|gap| !gap.guarded || !waits(gap) && !is_advised(gap)),
        );
        self.guards.iter().for_each(Advice::print);
        if person::is_agent() && !(self.gaps.is_empty() && self.guards.is_empty()) {
            out!("\nOnly a person may decide on these. {}", person::ASK);
        }
    }
}

impl ServerStatus {
    fn of(
        ledger: &Ledger,
        standing: &Standing,
        queue: Queue<'_>,
        ended: Vec<Ending>,
    ) -> Result<Self> {
        let (server, authority) = (&*queue.server, standing.held().authority());
        let (mut approvals, mut covering) = (Vec::new(), Vec::new());
        for approval in standing.approvals() {
            let votes = Votes::of(approval, authority);
            let package = package_of(ledger, approval);
            let block = block_of(ledger, standing, approval)?;
            let condition = Condition::of_approval(approval, server, now());
            if condition.is_in_force() && block.is_none() {
                let scope = approval.scope();
                covering.push(scope.covers_principal(standing.principal(), standing.groups()));
            }
            approvals.push(ApprovalStatus {
                digest: approval.digest(),
                identity: approval.latest.terms.identity.clone(),
                endpoint_only: false,
                state: match block {
                    Some(_) => BLOCKED,
                    None => word(condition),
                },
                scope: approval.scope().clone(),
                tally: votes.to_string(),
                reviewers: votes.reviewers,
                quorum: votes.quorum,
                time: approval.latest.time,
                index: approval.latest.index,
                lacks_lock: package.as_ref().is_some_and(lacks_lock),
                version: package.map(|package| package.version),
                block,
            });
        }
        // A vote that is short of its quorum must not make a blocked server read as approved.
        let condition = Condition::of(server, authority, now());
        let is_blocked = |one: &ApprovalStatus| one.state == BLOCKED;
        let is_all_blocked = approvals.iter().any(is_blocked)
            && (approvals.iter().all(is_blocked) || condition.is_in_force() && covering.is_empty());
        Ok(Self {
            name: server.name.clone(),
            state: if is_all_blocked {
                BLOCKED
            } else {
                word(condition)
            },
            is_for_others: !covering.is_empty() && !covering.contains(&true),
            approvals,
            requests: queue
                .items
                .into_iter()
                .filter_map(RequestStatus::of)
                .collect(),
            ended,
        })
    }

    fn print(&self) {
        let whom = if self.is_for_others {
            ", but not for you"
        } else {
            ""
        };
        out!("\n{}: {}{whom}", self.name, self.state);
        for approval in &self.approvals {
            let ApprovalStatus {
                digest,
                identity,
                state,
                scope,
                time,
                index,
                ..
            } = approval;
            let reviewers = team::list(&approval.reviewers);
            let extent = if approval.endpoint_only {
                ", endpoint only"
            } else {
                ""
            };
            out!("  {state:<9} {digest}{extent}");
            let release = Vec::from_iter([identity].into_iter().chain(&approval.version).cloned());
            out!(
                "            {}, for {}",
                visible(&release.join(" ")),
                visible(&scope.to_string())
            );
            out!(
                "            signed by {reviewers} ({}) at {time}, entry {index}",
                approval.tally
            );
            if let Some(block) = &approval.block {
                out!(
                    "            {} blocks {}, entry {}{}",
                    block.principal,
                    block.spec,
                    block.index,
                    because(&block.reason)
                );
            }
            if approval.lacks_lock
                && approval.block.is_none()
                && !person::is_agent()
                && !self.approvals.iter().any(|newer| newer.succeeds(approval))
            {
                let upgrade =
                    output::command_line(["consent", "upgrade", self.name.as_str(), "--relock"]);
                out!(
                    "            it has no lock, so each machine makes its own; a reviewer signs one with `{upgrade}`"
                );
            }
        }
        self.requests.iter().for_each(RequestStatus::print);
        for ending in &self.ended {
            let mut approvals = self.approvals.iter();
            ending.print(approvals.any(|it| ending.came_before(it.digest, it.index)));
        }
    }
}

/// What will soon expire has a list of its own.
fn word(condition: Condition) -> &'static str {
    match condition {
        Condition::Expiring => Condition::Approved.name(),
        other => other.name(),
    }
}
