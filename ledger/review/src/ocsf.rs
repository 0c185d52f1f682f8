//! Entries as events of the Open Cybersecurity Schema Framework.
//!
//! What a guard reports is a Detection Finding. All else is Entity Management: of a server, a
//! subject, a principal or the ledger.

use consent_proof::{Digest, event::Event, statement::Body};
use serde_json::{Value, json};

const VERSION: &str = "1.8.0";

/// A numeric id, and its caption in the schema.
type Named = (u32, &'static str);

const FINDING: [Named; 2] = [(2, "Findings"), (2004, "Detection Finding")];
const MANAGEMENT: [Named; 2] = [
    (3, "Identity & Access Management"),
    (3004, "Entity Management"),
];
const INFORMATIONAL: Named = (1, "Informational");
const LOW: Named = (2, "Low");
const MEDIUM: Named = (3, "Medium");
const HIGH: Named = (4, "High");
/// The id of whatever the schema does not list.
const OTHER: u32 = 99;

/// The JSON text of `event`, which is in the log of `ledger`.
pub fn text(event: &Event<'_>, ledger: Digest) -> String {
    serde_json::to_string(&value(event, ledger)).unwrap_or_default()
}

fn value(event: &Event<'_>, ledger: Digest) -> Value {
    let body = &event.signed.statement.body;
    let (class, activity, severity) = match body {
        Body::Genesis(_) | Body::Invite(_) => (MANAGEMENT, (1, "Create"), INFORMATIONAL),
        Body::Authority(_) => (MANAGEMENT, (3, "Update"), MEDIUM),
        Body::Join(_) => (MANAGEMENT, (6, "Enroll"), INFORMATIONAL),
        Body::Request(_) => (MANAGEMENT, (OTHER, "Request"), INFORMATIONAL),
        Body::Approve(_) => (MANAGEMENT, (8, "Enable"), INFORMATIONAL),
        Body::Deny(_) => (MANAGEMENT, (OTHER, "Deny"), LOW),
        Body::Revoke(_) => (MANAGEMENT, (9, "Disable"), MEDIUM),
        Body::Load(_) => (MANAGEMENT, (2, "Read"), INFORMATIONAL),
        Body::Erase(_) => (MANAGEMENT, (4, "Delete"), MEDIUM),
        Body::Block(_) => (MANAGEMENT, (9, "Disable"), HIGH),
        Body::Unblock(_) => (MANAGEMENT, (8, "Enable"), MEDIUM),
        Body::Inventory(_) => (MANAGEMENT, (3, "Update"), INFORMATIONAL),
        Body::Drift(_) | Body::RanUnapproved(_) => (FINDING, (1, "Create"), HIGH),
        Body::Refusal(_) | Body::Unwrap(_) => (FINDING, (1, "Create"), MEDIUM),
    };
    let actor = match event.caller {
        Some(caller) => json!({ "user": { "name": caller }, "app_name": event.principal }),
        None => json!({ "user": { "name": event.principal } }),
    };
    let mut target = target(event, ledger);
    if let (Some(identity), Some(fields)) = (event.identity, target.as_object_mut()) {
        let data =
            json!({ "identity": identity, "version": event.version, "device": event.device });
        fields.extend([("uid".into(), identity.into()), ("data".into(), data)]);
    }
    let own = if class == FINDING {
        let title = format!("MCP server {}", event.kind.replace('_', " "));
        let mut evidence = json!({ "actor": actor });
        if let (Some(name), Some(fields)) = (event.device, evidence.as_object_mut()) {
            fields.insert("device".into(), json!({ "name": name, "type_id": 0 }));
        }
        vec![
            (
                "finding_info",
                json!({ "uid": event.id, "title": title, "types": [event.kind] }),
            ),
            ("resources", json!([target])),
            ("evidences", json!([evidence])),
            ("status_id", json!(1)),
            ("status", json!("New")),
        ]
    } else {
        vec![
            ("entity", target),
            ("actor", actor),
            ("status_id", json!(1)),
            ("status", json!("Success")),
        ]
    };
    let [category, class] = class;
    let mut value = json!({
        "time": event.time.millis(),
        "category_uid": category.0,
        "category_name": category.1,
        "class_uid": class.0,
        "class_name": class.1,
        "activity_id": activity.0,
        "activity_name": activity.1,
        "type_uid": class.0 * 100 + activity.0,
        "severity_id": severity.0,
        "severity": severity.1,
        "message": event.sentence(),
        "metadata": {
            "version": VERSION,
            "product": { "name": "consent", "version": env!("CARGO_PKG_VERSION") },
            "uid": event.id,
            "event_code": event.kind,
            "log_name": ledger,
        },
        "unmapped": { "entry": event.entry, "signed": event.signed },
    });
    if let Some(fields) = value.as_object_mut() {
        fields.extend(own.into_iter().map(|(name, field)| (name.into(), field)));
    }
    value
}

/// What the event is about, in the fields that an entity and a resource share.
fn target(event: &Event<'_>, ledger: Digest) -> Value {
    match (event.server, event.digest, &event.signed.statement.body) {
        (Some(name), Some(digest), _) => {
            json!({ "type": "MCP server", "name": name, "version": digest })
        }
        (Some(name), None, _) => json!({ "type": "MCP server", "name": name }),
        (.., Body::Inventory(inventory)) => json!({ "type": "Device", "name": inventory.device }),
        (.., Body::Authority(_)) => json!({ "type": "Ledger", "uid": ledger }),
        (None, Some(digest), _) => json!({ "type": "Subject", "uid": digest }),
        (.., Body::Join(_)) => json!({ "type": "User", "name": event.principal }),
        (.., Body::Invite(invite)) => json!({ "type": "Invite", "uid": invite.key }),
        _ => json!({ "type": "Ledger", "uid": ledger }),
    }
}
