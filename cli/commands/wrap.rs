//! `consent wrap` and `consent unwrap`.

use std::path::PathBuf;

use consent_configs::{Inventory, Level};
use consent_ledger::Home;
use consent_proof::ServerName;

use crate::{
    exit::{Failure, Result},
    output::note,
    selection::{Local, is_named},
    service::on_demand,
    wrapping::{self, Options},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this server
    name: Option<ServerName>,
    /// Only this file [default: every user and project config that applies here]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn wrap(args: &Args) -> Result {
    let local = Local::for_guards()?;
    let wrapped = wrapping::wrap(&local, args.inventory(&local)?, &args.options)?;
    let home = Home::from_env()?;
    // `CONSENT_HOME` may be meant for this one command.
    if !args.options.dry_run
        && home.settings().is_ok()
        && std::env::var_os("CONSENT_HOME").is_none()
    {
        home.note_for_guards()?;
    }
    if wrapped.changed > 0
        && home
            .settings()
            .is_ok_and(|it| on_demand::is_own(&home, &it))
        && home.ledger_program()?.is_none()
    {
        note!(
            "Guards block while your ledger is down, as after a reboot. `consent setup` has it start when it is needed."
        );
    }
    Ok(wrapped.exit)
}

pub fn unwrap(args: &Args) -> Result {
    let local = Local::new()?;
    wrapping::unwrap(&local, &args.inventory(&local)?, &args.options)
}

impl Args {
    fn inventory(&self, local: &Local) -> Result<Inventory> {
        let mut inventory = local.inventory(self.config.as_deref());
        // An administrator's file is changed only when it is named.
        for file in &mut inventory.files {
            if file.level == Level::System && self.config.is_some() {
                file.level = Level::User;
            }
        }
        if let Some(name) = &self.name {
            inventory.entries.retain(|entry| is_named(entry, name));
            if inventory.entries.is_empty() && inventory.problems.is_empty() {
                return Err(Failure::usage(format!(
                    "there is no server {name} here; `consent scan` lists those that there are"
                )));
            }
        }
        Ok(inventory)
    }
}
