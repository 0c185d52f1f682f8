//! `consent serve`.

use std::{env, net::TcpListener, path::PathBuf};

use consent_core::{Principal, key::PublicKey, state::State};
use consent_ledger::{Error, Home, Settings, keyfile};
use consent_server::{Founder, Service, store::Folder};

use crate::{
    exit::{Exit, Failure, Result},
    output::{note, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7410")]
    listen: String,
    /// The data folder [default: `ledger` in your data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Install this command as a systemd or launchd user service, in place of running it
    #[arg(long)]
    install: bool,
    #[command(flatten)]
    consent: crate::prompt::Consent,
    #[command(flatten)]
    monitoring: crate::monitoring::Args,
}

pub fn run(args: Args) -> Result {
    if args.install {
        return crate::install::this_command(args.consent);
    }
    let monitoring = args.monitoring.start()?;
    let home = Home::from_env()?;
    let unusable = |cause| {
        Failure::incomplete(format!(
            "cannot listen on {}: {cause}; choose another with --listen",
            args.listen
        ))
    };
    let listener = TcpListener::bind(&args.listen).map_err(unusable)?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        return Err(Failure::usage(format!(
            "{address} is not a loopback address, and tokens must not cross a network in the clear"
        )));
    }
    let folder = Folder::new(args.data.unwrap_or_else(|| home.data.join("ledger")));
    let founder = if folder.has_log() {
        None
    } else {
        Some(local_founder(&home)?)
    };
    let is_new = founder.is_some();
    let service = Service::open(folder.clone(), founder)?;
    let state = service.state();
    let did = if is_new { "created" } else { "opened" };
    note!(
        "{did} the ledger {} in {}, at {} entries",
        state.authority().ledger(),
        folder.root().display(),
        state.size()
    );

    let url = format!("http://{address}");
    point_user_at(&home, state, &url)?;
    let origins = vec![url.clone(), format!("http://localhost:{}", address.port())];
    service.run(listener, origins, monitoring, || out!("listening on {url}"))?;
    Ok(Exit::Success)
}

fn local_founder(home: &Home) -> Result<Founder> {
    let path = home.key_path();
    let key = if path.exists() {
        keyfile::load(&path)
    } else {
        keyfile::create(&path)
    };
    let login = ["USER", "USERNAME"]
        .into_iter()
        .find_map(|name| env::var(name).ok()?.parse().ok());
    let principal: Principal = login.map_or_else(|| "admin".parse(), Ok)?;
    Ok(Founder {
        principal,
        key: PublicKey::of(&key.map_err(Failure::file(&path))?),
    })
}

/// Saves settings for a user whose key is in this ledger. Another ledger's pin is never replaced.
fn point_user_at(home: &Home, state: &State, url: &str) -> Result<()> {
    let Ok(key) = keyfile::load(&home.key_path()).map(|key| PublicKey::of(&key)) else {
        return Ok(());
    };
    let ledger = state.authority().ledger();
    let Some((principal, _)) = state
        .authority()
        .people()
        .iter()
        .find(|(_, person)| person.keys.contains_key(&key))
    else {
        return Ok(());
    };
    let wanted = Settings {
        url: url.into(),
        ledger,
        principal: principal.clone(),
    };
    match home.settings() {
        Ok(present) if present.ledger != ledger => note!(
            "your settings stay pinned to the ledger {}; to use this one instead, delete {} and start it again",
            present.ledger,
            home.settings_path().display()
        ),
        Ok(present) if present == wanted => {}
        Ok(_) | Err(Error::NotSetUp(_)) => {
            home.save(&wanted)?;
            note!("your commands now use it, as {principal}");
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
