//! `consent mirror`.

use std::path::PathBuf;

use consent_ledger::{Ledger, keyfile};
use consent_server::{Cosigner, Endpoint, Limits, Service, store::Folder};

use crate::{
    exit::{Exit, Failure, Result},
    output::{note, out},
    service::listen::ListenArgs,
};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
    listen: String,
    /// The folder for its copy [default: `mirror` in your data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Cosign the heads that it has audited under this name, with a key that it keeps in that folder
    #[arg(long, value_name = "NAME")]
    cosign_as: Option<String>,
    #[command(flatten)]
    network: ListenArgs,
    #[command(flatten)]
    monitoring: crate::service::monitoring::Args,
}

pub fn run(args: Args) -> Result {
    let (monitoring, console) = args.monitoring.start()?;
    let ledger = Ledger::from_env()?;
    let listening = args.network.bind(&args.listen)?;
    let folder = Folder::new(
        args.data
            .unwrap_or_else(|| ledger.home().data.join("mirror")),
    );
    let cosigner = args
        .cosign_as
        .map(|name| cosigner(&name, &folder))
        .transpose()?;
    let key = cosigner.as_ref().map(|cosigner| cosigner.key().clone());
    let service = Service::mirror(ledger, folder.clone(), cosigner)?;
    let state = service.state();
    note!(
        "mirroring the ledger {} in {}, at {} entries",
        state.authority().ledger(),
        folder.root().display(),
        state.size()
    );
    if let Some(key) = key {
        note!(
            "to require its cosignature, add this to the policy:\n  mirrors.quorum = 1\n  mirrors.members = [{{ key = \"{key}\", url = \"{}\" }}]",
            listening.public_url
        );
    }
    let endpoint = Endpoint {
        listener: listening.listener,
        tls: listening.tls,
        origins: listening.origins,
        limits: Limits::NONE,
    };
    service.run(endpoint, monitoring, console, || {
        out!("listening on {}", listening.url)
    })?;
    Ok(Exit::Success)
}

fn cosigner(name: &str, folder: &Folder) -> Result<Cosigner> {
    let path = folder.root().join("cosigner-key");
    let key = if path.exists() {
        keyfile::load(&path)
    } else {
        keyfile::create(&path)
    };
    Ok(Cosigner::new(name, key.map_err(Failure::file(&path))?)?)
}
