//! Walking the log, and saying what each entry was.

use consent_core::{
    Digest, Principal, ServerName, Time,
    api::Filter,
    log::{Entry, Record},
    statement::{Body, Change, Signed},
    text::listed,
};
use consent_ledger::Ledger;
use serde::Serialize;
use uuid::Uuid;

use crate::exit::{Failure, Result};

/// The pages of the log that match `filter`.
pub fn pages(ledger: &Ledger, filter: Filter) -> impl Iterator<Item = Result<Vec<Record>>> + Send {
    let mut next = Some(filter);
    std::iter::from_fn(move || {
        let filter = next.take()?;
        let page = match ledger.entries(&filter) {
            Ok(page) => page,
            Err(error) => return Some(Err(error.into())),
        };
        // A cursor that does not move on would never end.
        next = match page.next {
            before @ Some(at) if filter.reverse && filter.before.is_none_or(|b| at < b) => {
                Some(Filter { before, ..filter })
            }
            from @ Some(_) if !filter.reverse && from > filter.from => {
                Some(Filter { from, ..filter })
            }
            _ => None,
        };
        Some(Ok(page.records))
    })
}

/// The records that match `filter`, one at a time.
pub fn records(ledger: &Ledger, filter: Filter) -> impl Iterator<Item = Result<(Entry, Signed)>> {
    let read = |record: Record| {
        let signed = Signed::parse(record.signed.get().as_bytes()).map_err(Failure::incomplete)?;
        Ok((record.entry, signed))
    };
    pages(ledger, filter).flat_map(move |page| match page {
        Ok(records) => records.into_iter().map(read).collect(),
        Err(failure) => vec![Err(failure)],
    })
}

/// An entry as commands print it: the fields that every kind has, then the whole record.
#[derive(Serialize)]
pub struct Event<'a> {
    pub index: u64,
    pub time: Time,
    pub kind: &'static str,
    pub principal: &'a Principal,
    pub server: Option<&'a ServerName>,
    pub digest: Option<Digest>,
    pub id: Uuid,
    pub entry: &'a Entry,
    pub signed: &'a Signed,
}

impl<'a> Event<'a> {
    pub fn new(entry: &'a Entry, signed: &'a Signed) -> Self {
        let (statement, body) = (&signed.statement, &signed.statement.body);
        Self {
            index: entry.index,
            time: entry.time,
            kind: body.kind(),
            principal: &statement.principal,
            server: body.server(),
            digest: body.digest(),
            id: statement.id,
            entry,
            signed,
        }
    }

    /// What else there is to say of it, in a few words. They are other people's.
    pub fn detail(&self) -> String {
        let (what, reason) = match &self.signed.statement.body {
            Body::Genesis(_) => (format!("founded the ledger {}", self.entry.statement), ""),
            Body::Authority(amendment) => (
                Vec::from_iter(amendment.changes.iter().map(describe)).join("; "),
                &*amendment.reason,
            ),
            Body::Invite(invite) => {
                let who = invite
                    .name
                    .as_ref()
                    .map_or_else(|| format!("{} members", invite.uses), Principal::to_string);
                (format!("for {who}, until {}", invite.expires), "")
            }
            Body::Approve(approve) => (format!("for {}", approve.scope), &*approve.reason),
            Body::Request(request) => (String::new(), &*request.reason),
            Body::Deny(deny) => (format!("request {}", deny.request), &*deny.reason),
            Body::Revoke(revoke) => (String::new(), &*revoke.reason),
            Body::Drift(drift) => (listed(&drift.fields, 80), ""),
            Body::Refusal(refusal) => (refusal.tool.clone().unwrap_or_default(), &*refusal.reason),
            Body::Erase(erase) => (String::new(), &*erase.reason),
            Body::Join(_) | Body::Load(_) => (String::new(), ""),
        };
        Vec::from_iter([&*what, reason].into_iter().filter(|part| !part.is_empty())).join(": ")
    }
}

/// A change of authority, in words.
pub fn describe(change: &Change) -> String {
    match change {
        Change::AddKey { key, principal, .. } => format!("add {principal}'s key {key}"),
        Change::EndKey {
            key,
            principal,
            stolen_from: None,
        } => format!("retire {principal}'s key {key}"),
        Change::EndKey {
            key,
            principal,
            stolen_from: Some(index),
        } => {
            format!("revoke {principal}'s key {key} as stolen from entry {index}")
        }
        Change::Grant { principal, role } => format!("grant {principal} the {role} role"),
        Change::Withdraw { principal, role } => format!("take the {role} role from {principal}"),
        Change::Groups { groups, principal } => format!("set {principal}'s groups to {groups:?}"),
        Change::Remove(principal) => format!("remove {principal}"),
        Change::CancelInvite(key) => format!("cancel the invite {key}"),
        Change::Policy(_) => "set the policy".into(),
        Change::LedgerKey(key) => format!("rotate the ledger's key to {key}"),
    }
}
