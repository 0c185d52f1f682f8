//! Who would be stopped by the move to format 2.

use std::collections::BTreeMap;

use consent_ledger::Ledger;
use consent_proof::{
    Principal, Time,
    api::Filter,
    key::PublicKey,
    state::{Authority, NOW},
    statement::{Body, Signed},
    text::{clip, visible},
};

use crate::{exit::Result, history};

/// The most machines that are listed by name.
const MAX_LISTED: usize = 40;

/// The machines whose latest statement came from a program that reads only format 1, in words.
pub fn preview(ledger: &Ledger, authority: &Authority) -> Result<String> {
    let mut older = last_seen_older(ledger)?;
    older.retain(|(principal, key), _| {
        let enrolment = authority
            .people()
            .get(principal)
            .and_then(|it| it.keys.get(key));
        let has_ended = enrolment.is_some_and(|enrolment| !enrolment.tenure.covers(NOW));
        // The admin who reads this is running a program that knows format 2.
        let is_this_machine = *key == ledger.caller().key;
        !(has_ended || is_this_machine || authority.has_removed(principal))
    });
    let mut lines = vec![
        "Format 2 is for good. From then on consent 0.1.0 refuses this ledger, and its guards start no server."
            .to_owned(),
        match older.len() {
            0 => "No other key last signed with such a program.".into(),
            1 => "1 key last signed with such a program, and its machine may still run it:".into(),
            count => format!("{count} keys last signed with such a program, and their machines may still run it:"),
        },
    ];
    for ((principal, _), (client, time)) in older.iter().take(MAX_LISTED) {
        lines.push(format!(
            "  {principal}  {}  {time}",
            visible(&clip(client, 40))
        ));
    }
    if older.len() > MAX_LISTED {
        lines.push(format!("  and {} more", older.len() - MAX_LISTED));
    }
    for mirror in &authority.policy().mirrors.members {
        lines.push(format!(
            "Upgrade the mirror {} first, or it will stop cosigning.",
            visible(&mirror.url)
        ));
    }
    Ok(lines.join("\n"))
}

/// Each key whose latest statement is an older program's, with that program and the time.
fn last_seen_older(ledger: &Ledger) -> Result<BTreeMap<(Principal, PublicKey), (String, Time)>> {
    let everything = Filter {
        limit: Some(1000),
        ..Filter::default()
    };
    let mut older = BTreeMap::new();
    for record in history::records(ledger, everything) {
        let (entry, Signed { key, statement, .. }) = record?;
        // These two are signed on behalf of the key that they enrol.
        let key = match &statement.body {
            Body::Genesis(genesis) => genesis.key,
            Body::Join(join) => join.key,
            _ => key,
        };
        if statement.client_reads_format_2() {
            older.remove(&(statement.principal, key));
        } else {
            older.insert((statement.principal, key), (statement.client, entry.time));
        }
    }
    Ok(older)
}
