//! `consent setup`: from an installed program to every server reviewed and guarded.
//!
//! Each step first looks whether it is needed, so a second run takes up what is new, or what an
//! interrupted run has left.

use std::{env, fs, path::Path};

use consent_ledger::{Error, Home, Ledger, Signer, on_demand};
use consent_verdict::verdict::Reason;

use crate::{
    approving::{self, Options},
    exit::{Exit, Failure, Result},
    gaps::{self, Gap},
    notices::Notice,
    output::{note, out},
    person,
    prompt::{Consent, has_terminal},
    selection::{Local, TargetArgs, name_of},
    service,
    team::{joining, own},
    wrapping,
};

/// The file of the key that `setup` makes, beside the settings.
const KEY_FILE: &str = "signing-key";

#[derive(clap::Args)]
#[command(mut_arg("name", |arg| arg.requires("invite")), mut_arg("ca", |arg| arg.requires("invite")))]
pub struct Args {
    /// Your team's string from `invite`; `-` reads it from standard input [default: a ledger of your own]
    invite: Option<String>,
    #[command(flatten)]
    who: joining::Options,
    /// Make no key with a passphrase. Any program that runs as you can then decide, a coding agent too
    #[arg(long, conflicts_with = "key")]
    insecure_machine_key: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &Args) -> Result {
    let home = Home::from_env()?;
    if !has_terminal() && !args.consent.yes {
        return Err(Failure::usage(
            "setup asks before it runs or changes anything, and there is no terminal; pass --yes to say yes",
        ));
    }
    match &args.invite {
        Some(invite) if !args.join(&home, invite)? => return Ok(Exit::Incomplete),
        Some(_) => {}
        None => args.own_ledger(&home)?,
    }
    let ledger = Ledger::from_env()?;
    home.note_for_guards()?;
    ledger.sync()?;
    args.protect(&ledger)?;

    let local = Local::for_ledger(&ledger)?;
    let reviewed = args.review(&ledger, &local)?;
    let wrapped = wrapping::wrap(&local, local.everywhere(), &args.wrapping())?;
    sum_up(&ledger, &local)?;
    Ok(reviewed.max(wrapped.exit))
}

impl Args {
    /// Joins the team of `invite`, in place of a ledger of the user's own if they agree to that.
    /// Returns whether this machine is enrolled.
    fn join(&self, home: &Home, invite: &str) -> Result<bool> {
        let ticket = joining::read_ticket(invite)?;
        if home.ledger_program()?.is_none() || home.pinned()? == Some(ticket.ledger) {
            return joining::join(ticket, &self.who, false);
        }
        note!(
            "You have a ledger of your own. Under the team's, your guards block what its reviewers have not approved."
        );
        self.consent.confirm("Move to the team's ledger?")?;
        person::require_key("move to another ledger")?;
        drop(on_demand::make_way(home).map_err(Failure::file(&home.data))?);
        let own = [home.settings_path(), home.key_path()];
        for file in &own {
            fs::rename(file, file.with_added_extension("own")).map_err(Failure::file(file))?;
        }
        let joined = joining::join(ticket, &self.who, false);
        if joined.is_ok() {
            let folder = home.config.display();
            note!("To go back, remove `.own` from the two names in {folder}.");
            return joined;
        }
        for file in &own {
            fs::rename(file.with_added_extension("own"), file).map_err(Failure::file(file))?;
        }
        joined
    }

    /// Creates the user's own ledger if they have none at all, and has it start when it is needed.
    fn own_ledger(&self, home: &Home) -> Result<()> {
        let program = env::current_exe()?;
        if matches!(home.settings(), Err(Error::NotSetUp(_))) {
            if let Some(other) = home.pinned()? {
                return Err(Failure::usage(format!(
                    "this machine is pinned to the ledger {other}; give its invite: `consent setup INVITE`"
                )));
            }
            // Nothing is created until it is known that the ledger will have a protected key.
            match &self.who.key {
                Some(file) => drop(Signer::open(file)?),
                None if self.insecure_machine_key => {}
                None if person::is_agent() => return Err(person::refusal("choose the passphrase")),
                None if Signer::can_ask() => make_key(&home.config.join(KEY_FILE))?,
                None => {
                    return Err(Failure::usage(
                        "there is no terminal to ask for a passphrase; name a protected key of yours with --key FILE, or pass --insecure-machine-key",
                    ));
                }
            }
            let _turn = on_demand::take_turn(home).map_err(Failure::file(&home.data))?;
            on_demand::start(home, &program).map_err(|cause| {
                Failure::incomplete(format!("your ledger could not be started: {cause}"))
            })?;
        }
        if service::on_demand::is_own(home, &home.settings()?) {
            if home.ledger_program()?.is_none() {
                note!(
                    "Your ledger is in {}. From now on it starts by itself when it is needed.",
                    home.ledger_folder().display()
                );
            }
            home.save_ledger_program(Some(&program))?;
        }
        Ok(())
    }

    /// Has the user decide with the key that they named, or with a new one that has a passphrase.
    fn protect(&self, ledger: &Ledger) -> Result<()> {
        let home = ledger.home();
        let made = home.config.join(KEY_FILE);
        let file = match &self.who.key {
            Some(file) => file,
            None if self.insecure_machine_key || home.signing_key()?.is_some() => return Ok(()),
            None if person::is_agent() || !Signer::can_ask() => {
                note!(
                    "warning: you have no key with a passphrase; `consent setup` at a terminal makes one"
                );
                return Ok(());
            }
            None => make_key(&made).map(|()| &made)?,
        };
        let held = ledger.sync()?;
        let mut roles = held.authority().roles(&ledger.settings().principal);
        if roles.next().is_some() {
            return own::use_for_decisions(ledger, file, Consent { yes: true });
        }
        // A member decides nothing in the ledger, but their key still keeps their guards in place.
        own::require_owner(home, file)?;
        own::adopt(home, file)
    }

    /// Asks about the exported variables of what is approved, first, as a yes needs a review. The
    /// review asks about those of the rest.
    fn offer_variables(&self, ledger: &Ledger, local: &Local) -> Result<()> {
        let mut entries = local.everywhere().entries;
        entries.retain(gaps::is_coverable);
        let judged = wrapping::judge(Some(ledger), local, &mut entries);
        let (mut approved, judged): (Vec<_>, Vec<_>) = (entries.into_iter().zip(judged))
            .filter(|(_, judged)| judged.as_ref().is_some_and(|it| it.refusal.is_none()))
            .unzip();
        wrapping::offer_variables(local, &mut approved, &judged, &self.wrapping()).map(drop)
    }

    fn wrapping(&self) -> wrapping::Options {
        wrapping::Options {
            consent: self.consent,
            has_offered: true,
            ..Default::default()
        }
    }

    /// Reviews each entry that needs it, or asks the reviewers to.
    fn review(&self, ledger: &Ledger, local: &Local) -> Result {
        let is_reviewer = own::is_reviewer(ledger);
        self.offer_variables(ledger, local)?;
        let mut inventory = local.everywhere();
        inventory.entries.retain(gaps::is_coverable);
        let judged = wrapping::judge(Some(ledger), local, &mut inventory.entries.clone());
        let (mut judged, changed) = (judged.into_iter(), Notice::changed(ledger)?);
        // A script approves a change only by its digest, and what a reviewer has ended stays so.
        let takes_changes = has_terminal() || !is_reviewer;
        inventory.entries.retain(|entry| {
            match judged.next().flatten().and_then(|judged| judged.refusal) {
                Some(Reason::Unknown) => true,
                Some(reason) => takes_changes && reason.needs_review(),
                // A member's guard has reported this to the reviewers already.
                None => takes_changes && is_reviewer && changed.contains(&name_of(entry)),
            }
        });
        // `wrap` tells of the files that cannot be read.
        inventory.problems.clear();
        if inventory.entries.is_empty() {
            return Ok(Exit::Success);
        }
        let gathered = TargetArgs::of_file(None).of_inventory(inventory, local)?;
        let mut options = Options::default();
        options.sign.consent = self.consent;
        if is_reviewer {
            approving::approve_all(ledger, local, &options, &gathered, false)
        } else {
            approving::request::request_all(ledger, local, options, gathered)
        }
    }
}

fn make_key(file: &Path) -> Result<()> {
    if !file.exists() {
        note!(
            "Your decisions are signed with a key that has a passphrase, so that no coding agent can make them.\n\
             It cannot be recovered. To use an OpenSSH key of your own, stop and pass --key FILE."
        );
        Signer::create(file)?;
    }
    Ok(())
}

fn sum_up(ledger: &Ledger, local: &Local) -> Result<()> {
    let inventory = local.everywhere();
    let active = inventory.entries.iter().filter(|it| gaps::is_coverable(it));
    let (count, uncovered) = (active.count(), inventory.beyond.len());
    let gaps = Gap::all(ledger, local, inventory, None)?;
    Gap::print(&gaps, local);
    match count {
        0 => out!("\nYour clients have no MCP server yet."),
        _ => out!("\nApproved and guarded: {} of {count}.", count - gaps.len()),
    }
    if uncovered > 0 {
        out!("`consent scan` lists what else your clients run, which no approval covers.");
    }
    out!(
        "`consent status` shows what needs you. Run `consent setup` again for what is left or new."
    );
    Ok(())
}
