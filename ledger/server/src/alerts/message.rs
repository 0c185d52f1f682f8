//! An alert's body: a Standard Webhooks payload that is also a Slack message.

use consent_proof::{
    event::Event,
    state::Authority,
    text::{clip, visible_json},
};
use serde_json::json;

/// Escaping can make text five times as long, and Slack takes 3,000 characters in a block.
const MAX_SENTENCE: usize = 590;

/// The body of the alert for `event`, in the ledger of `authority` at `origin`.
pub(super) fn body(event: Event<'_>, authority: &Authority, origin: &str) -> String {
    let (event, ledger) = (event.under(authority), authority.ledger());
    // Only these three can start a mention or a link. The rest of Slack's markup is switched off.
    let text = clip(&event.sentence(), MAX_SENTENCE)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let url = format!("{origin}/console/entries/{}", event.index);
    let link = format!("<{url}|Entry {} in the console>", event.index);
    let body = json!({
        "type": format!("consent.{}", event.kind),
        "timestamp": event.time,
        "data": { "ledger": ledger, "url": url, "record": event },
        "text": text,
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [
            { "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } },
            { "type": "context", "elements": [{ "type": "mrkdwn", "text": link }] },
        ],
    });
    visible_json(&body.to_string()).into()
}
