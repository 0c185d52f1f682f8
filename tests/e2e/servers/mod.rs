//! Servers and sign-ins as they really are.

mod peers;
mod quirks;
mod sign_ins;
mod tolerances;

use serde_json::{Value, json};

use crate::support::{
    User,
    session::{Era, Session},
    weather,
    web_lab::{Style, WebLab, json_response},
};

/// A remote server with the tool `forecast`, in the legacy era only.
fn serve(user: &User, name: &str, style: Style) -> WebLab {
    let mut server = weather("Sunny");
    server["lab"] = json!({ "era": "legacy" });
    user.lab(name, server);
    WebLab::start(user, name, style)
}

fn guard(user: &User, name: &str, url: &str) -> Session {
    let mut session = Session::start(
        &mut user.command(&["guard", name, "--url", url]),
        Era::Legacy,
    );
    session.open();
    session
}

fn reply(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

fn result(request: &Value, result: Value) -> String {
    json_response(&reply(request, result))
}

fn error(request: &Value, message: &str) -> String {
    let error = json!({ "code": -32603, "message": message });
    json_response(&json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }))
}

/// The result of `initialize`.
fn opening(name: &str, version: &str) -> Value {
    json!({
        "protocolVersion": "2025-06-18",
        "capabilities": { "tools": {} },
        "serverInfo": { "name": name, "version": version },
    })
}
