//! `scan --report`: this machine's inventory, signed.
//!
//! It holds each entry's client, label, identity, version and verdict, and none of its values. What
//! was last sent is remembered, so that a job may run as often as it likes.

use std::collections::BTreeSet;

use consent_configs::{Entry, Inventory, Usage};
use consent_enforce::Spool;
use consent_ledger::{Error, Ledger, files, now, random};
use consent_proof::{
    Digest, Time,
    api::Filter,
    attachment::{Attached, Attachment, Installed},
    statement::{self, Body},
};
use serde::{Deserialize, Serialize};

use super::Row;
use crate::{
    exit::{Failure, Result},
    prompt::Consent,
    selection::{Local, name_of},
    team,
};

const DAY_MILLIS: u64 = 24 * 3600 * 1000;

/// The inventory that the ledger last took from this machine.
#[derive(Serialize, Deserialize)]
struct Sent {
    /// The ledger, the principal and the device.
    signer: String,
    digest: Digest,
    salt: Digest,
    index: u64,
    time: Time,
}

/// What came of a report.
#[derive(Serialize)]
pub(super) struct Reported {
    device: String,
    /// The entry that stands for this machine today.
    index: u64,
    /// Whether this run added it.
    added: bool,
}

impl std::fmt::Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { device, index, .. } = self;
        match self.added {
            true => write!(f, "Reported {device} as entry {index}."),
            false => write!(
                f,
                "Nothing has changed on {device} since entry {index} of today."
            ),
        }
    }
}

pub(super) fn send(inventory: &Inventory, rows: &[Row<'_>]) -> Result<Reported> {
    let ledger = Ledger::from_env()?;
    team::format::require(&ledger, "--report", Consent { yes: true })?;
    // The guards' reports are older, so they go first.
    Spool::new(&ledger).deliver();

    let path = ledger.home().data.join("inventory");
    let _alone = files::lock(&path.with_extension("lock")).map_err(Failure::file(&path))?;
    let (device, settings) = (consent_enforce::device(&ledger), ledger.settings());
    let signer = format!("{} {} {device}", settings.ledger, settings.principal);
    Local::remember_projects(inventory)?;
    let listed = list(inventory, rows);
    let last = files::read(&path).ok().flatten();
    let last = last.and_then(|bytes| serde_json::from_slice::<Sent>(&bytes).ok());
    let unchanged = last.filter(|last| {
        last.signer == signer
            && Attachment::new(listed.clone(), last.salt.0).digest() == last.digest
    });
    let reported = |index, added| Reported {
        device: device.to_string(),
        index,
        added,
    };
    if let Some(last) = &unchanged
        && last.time.millis() / DAY_MILLIS == now().millis() / DAY_MILLIS
        && !is_outdated(&ledger, last)?
    {
        return Ok(reported(last.index, false));
    }

    let submit = |salt: Digest| {
        let attachment = Attachment::new(listed.clone(), salt.0);
        let (device, digest) = (device.clone(), attachment.digest());
        let body = Body::Inventory(statement::Inventory { device, digest });
        Ok(Sent {
            index: ledger.submit_with(body, &attachment)?.entry.index,
            signer: signer.clone(),
            time: now(),
            digest,
            salt,
        })
    };
    let sent = match unchanged.map(|last| submit(last.salt)) {
        // The last one was erased, and cannot be stored again.
        None | Some(Err(Error::Rejected { status: 410, .. })) => submit(Digest(random()))?,
        Some(outcome) => outcome?,
    };
    let bytes = serde_json::to_vec(&sent).map_err(std::io::Error::from)?;
    files::replace(&path, &bytes).map_err(Failure::file(&path))?;
    Ok(reported(sent.index, true))
}

/// Whether the ledger has lost or erased the `last` inventory, or has heard of an unwrap since. That
/// entry counts as unguarded until the next inventory, even an unchanged one.
fn is_outdated(ledger: &Ledger, last: &Sent) -> Result<bool> {
    let unwraps = Filter {
        kind: Some("unwrap".into()),
        principal: Some(ledger.settings().principal.clone()),
        ..Filter::default()
    };
    let erasures = Filter {
        kind: Some("erase".into()),
        digest: Some(last.digest),
        ..Filter::default()
    };
    for mut filter in [unwraps, erasures] {
        (filter.reverse, filter.limit) = (true, Some(1));
        let page = ledger.entries(&filter)?;
        if page.size <= last.index || page.records.iter().any(|it| it.entry.index > last.index) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn list(inventory: &Inventory, rows: &[Row<'_>]) -> Attached {
    let (mut servers, mut unread) = (BTreeSet::new(), BTreeSet::new());
    for (entry, row) in inventory.entries.iter().zip(rows) {
        match installed(entry, row) {
            _ if entry.usage == Usage::Disabled => {}
            Some(installed) => {
                // With no guard, no lock tells what else it runs.
                for (identity, version) in
                    entry.launch.iter().flat_map(consent_launch::named_packages)
                {
                    if !row.guarded && identity != installed.identity {
                        servers.insert(Installed {
                            identity,
                            version,
                            digest: None,
                            ..installed.clone()
                        });
                    }
                }
                servers.insert(installed);
            }
            None => _ = unread.insert(row.client.to_owned()),
        }
    }
    // A file's path may name a customer or a person, so only its last part is told.
    let files = inventory
        .problems
        .iter()
        .filter_map(|it| it.file.file_name());
    unread.extend(files.map(|name| name.to_string_lossy().into_owned()));
    Attached::Inventory {
        servers: Vec::from_iter(servers),
        unread: Vec::from_iter(unread),
    }
}

fn installed(entry: &Entry, row: &Row<'_>) -> Option<Installed> {
    let live = entry.launch.as_ref().ok()?;
    let own = live.package.as_ref().and_then(|it| it.version.clone());
    Some(Installed {
        client: row.client.into(),
        digest: row.digest,
        guarded: row.guarded,
        identity: live.identity(),
        label: name_of(entry),
        verdict: serde_json::to_value(row.verdict).ok()?.as_str()?.into(),
        // A guard moves a floating entry to each new approval, so only the digest tells today's release.
        version: match row.guarded {
            true => own,
            false => own.or(row.version.clone()),
        },
    })
}
