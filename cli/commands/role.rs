//! `consent role`, `consent group` and `consent remove`.

use std::collections::BTreeMap;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use consent_core::{
    Principal,
    key::PublicKey,
    lookup::Profile,
    state::NOW,
    statement::{Change, Role},
};
use consent_ledger::Ledger;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    team::{self, AmendArgs},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a principal a role
    Grant {
        #[command(flatten)]
        tenure: Tenure,
        /// Enrol this OpenSSH key for their decisions: a .pub file, or its text
        #[arg(long, value_parser = team::public_key)]
        key: Option<PublicKey>,
    },
    /// Take a role away. What they have approved stands
    #[command(alias = "withdraw")]
    Revoke(Tenure),
    /// List who holds each role
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct Tenure {
    name: Principal,
    #[arg(value_parser = role())]
    role: Role,
    #[command(flatten)]
    amend: AmendArgs,
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["admin", "reviewer", "auditor"])
        .try_map(|name| serde_json::from_value::<Role>(name.into()))
}

pub fn run(command: Command) -> Result {
    let ledger = Ledger::from_env()?;
    match command {
        Command::Grant {
            tenure: Tenure { name, role, amend },
            key,
        } => {
            let profile = team::principal(&ledger, &name)?;
            let key = deciding_key(&profile, role, key)?.map(|key| Change::AddKey {
                device: false,
                key,
                principal: name.clone(),
            });
            let changes = key.into_iter().chain([Change::Grant {
                principal: name,
                role,
            }]);
            amend.vote(&ledger, profile.held.authority(), changes.collect())
        }
        Command::Revoke(Tenure { name, role, amend }) => {
            let change = Change::Withdraw {
                principal: name,
                role,
            };
            amend.vote(&ledger, ledger.sync()?.authority(), vec![change])
        }
        Command::List { json } => list(&ledger, json),
    }
}

/// The key that must be enrolled for `role` to be of any use.
fn deciding_key(
    profile: &Profile,
    role: Role,
    given: Option<PublicKey>,
) -> Result<Option<PublicKey>> {
    let (name, keys) = (&profile.name, profile.keys());
    let mut deciding = keys.iter().filter(|(_, enrolment)| enrolment.decides(NOW));
    if deciding.any(|(key, _)| given.is_none_or(|given| given == *key)) {
        return Ok(None);
    } else if given.is_some() || role == Role::Auditor {
        return Ok(given);
    }
    let listed = profile.held.authority().people().get(name);
    let joined = profile
        .member
        .as_ref()
        .map(|member| member.key)
        .filter(|key| {
            profile.has_key(key) && listed.is_none_or(|person| !person.keys.contains_key(key))
        });
    let joined = joined.ok_or_else(|| {
        Failure::usage(format!(
            "{name} has no key that can decide; name one with --key FILE.pub"
        ))
    })?;
    note!(
        "warning: {name} will decide with the key that joined, which any program on that machine can use; --key FILE.pub enrols a protected one instead"
    );
    Ok(Some(joined))
}

fn list(ledger: &Ledger, json: bool) -> Result {
    let held = ledger.sync()?;
    let mut holders: BTreeMap<Role, Vec<&Principal>> = BTreeMap::new();
    for name in held.authority().people().keys() {
        for role in held.authority().roles(name) {
            holders.entry(role).or_default().push(name);
        }
    }
    if json {
        output::json(&holders);
    } else {
        holders
            .iter()
            .for_each(|(role, names)| out!("{role:<9} {}", team::list(names)));
    }
    Ok(Exit::Success)
}

#[derive(clap::Subcommand)]
pub enum GroupCommand {
    /// Put a principal in groups
    Add(Membership),
    /// Take a principal out of groups
    Remove(Membership),
}

#[derive(clap::Args)]
pub struct Membership {
    name: Principal,
    #[arg(required = true, value_name = "GROUP", value_parser = team::group_name)]
    groups: Vec<String>,
    #[command(flatten)]
    amend: AmendArgs,
}

pub fn group(command: GroupCommand) -> Result {
    let (GroupCommand::Add(args) | GroupCommand::Remove(args)) = &command;
    let (ledger, name) = (Ledger::from_env()?, &args.name);
    let profile = team::principal(&ledger, name)?;
    let mut groups = profile.groups();
    for group in &args.groups {
        let (changed, otherwise) = match command {
            GroupCommand::Add(_) => (groups.insert(group.clone()), "already"),
            GroupCommand::Remove(_) => (groups.remove(group), "not"),
        };
        if !changed {
            return Err(Failure::incomplete(format!(
                "{name} is {otherwise} in {group}, so nothing was changed; their groups are: {}",
                team::list(profile.groups())
            )));
        }
    }
    let change = Change::Groups {
        groups,
        principal: name.clone(),
    };
    args.amend
        .vote(&ledger, profile.held.authority(), vec![change])
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    name: Principal,
    #[command(flatten)]
    amend: AmendArgs,
}

pub fn remove(RemoveArgs { name, amend }: RemoveArgs) -> Result {
    let ledger = Ledger::from_env()?;
    amend.vote(
        &ledger,
        ledger.sync()?.authority(),
        vec![Change::Remove(name)],
    )
}
