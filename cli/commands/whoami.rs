//! `consent whoami` and `consent key list`.

use consent_ledger::{Ledger, keyfile};
use consent_proof::{
    Principal,
    key::PublicKey,
    lookup::Profile,
    state::{Enrolment, NOW},
};
use serde_json::{Value, json};

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, out},
    team::{self, ticket::Ticket},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print only the string, with no secret in it, by which another machine of yours joins
    #[arg(long, conflicts_with = "json")]
    address: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    let (settings, own) = (ledger.settings(), ledger.caller().key);
    if args.address {
        let name = Some(settings.principal.clone());
        out!(
            "{}",
            Ticket {
                name,
                ..Ticket::to(&ledger)?
            }
        );
        return Ok(Exit::Success);
    }
    let profile = ledger.profile(&settings.principal)?;
    let file = ledger.home().signing_key()?;
    let signing = file
        .as_deref()
        .map(|path| keyfile::public(path).map_err(Failure::file(path)));
    let signing = signing.transpose()?;
    if args.json {
        let more = json!({ "ledger": settings.ledger, "url": settings.url, "key": own, "signing_key": signing });
        let parts = [as_json(&profile), more].into_iter();
        let fields = parts.filter_map(|part| part.as_object().cloned()).flatten();
        output::json(&Value::Object(fields.collect()));
        return Ok(Exit::Success);
    }
    print(&profile);
    out!(
        "  ledger   {} at {}\n  machine  {own}",
        settings.ledger,
        settings.url
    );
    if let Some((key, file)) = signing.zip(file) {
        out!("  signing  {key} ({})", file.display());
    }
    Ok(Exit::Success)
}

/// Shows the principal `name`, or this user.
pub fn show(name: Option<Principal>, json: bool) -> Result {
    let ledger = Ledger::from_env()?;
    let name = name.unwrap_or_else(|| ledger.settings().principal.clone());
    let profile = team::known(ledger.profile(&name)?)?;
    if json {
        output::json(&as_json(&profile));
    } else {
        print(&profile);
    }
    Ok(Exit::Success)
}

fn roles(profile: &Profile) -> Vec<String> {
    let held = profile.held.authority().roles(&profile.name);
    let is_member = profile.keys().iter().any(|(key, _)| profile.has_key(key));
    held.map(|role| role.to_string())
        .chain(is_member.then(|| "member".into()))
        .collect()
}

fn state(profile: &Profile, key: &PublicKey, enrolment: &Enrolment) -> String {
    match (enrolment.stolen_from, enrolment.tenure.until) {
        (Some(index), _) => format!("stolen from entry {index}"),
        (_, Some(index)) => format!("retired at entry {index}"),
        _ if !profile.has_key(key) => "invited with a stolen key".into(),
        _ if enrolment.decides(NOW) => "decides".into(),
        _ => "reads".into(),
    }
}

fn as_json(profile: &Profile) -> Value {
    let keys = profile.keys().into_iter();
    let keys = keys
        .map(|(key, enrolment)| json!({ "key": key, "state": state(profile, &key, &enrolment) }));
    json!({ "principal": profile.name, "roles": roles(profile), "groups": profile.groups(), "keys": Value::from_iter(keys) })
}

fn print(profile: &Profile) {
    let (roles, groups) = (team::list(roles(profile)), team::list(profile.groups()));
    out!("{}\n  roles    {roles}\n  groups   {groups}", profile.name);
    for (key, enrolment) in profile.keys() {
        out!("  key      {key} ({})", state(profile, &key, &enrolment));
    }
}
