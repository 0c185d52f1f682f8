//! One file for each command.

mod block;
mod capture;
mod check;
mod console;
mod demo;
mod deny;
mod diff;
mod erase;
mod exec;
mod export;
mod fleet;
mod gateway;
mod group;
mod guard;
mod invite;
mod key;
mod lint;
mod lock;
mod log;
mod login;
mod manual;
mod mirror;
mod pending;
mod policy;
mod remove;
mod restore;
mod resume;
mod revoke;
mod role;
mod scan;
mod serve;
mod setup;
mod show;
mod status;
mod token;
mod upgrade;
mod verify;
mod vote;
mod whoami;
mod wrap;

use std::path::PathBuf;

use crate::{
    approving,
    exit::{Exit, Failure, Result},
    team::joining,
};

// Each guard would otherwise describe the arguments of every command before it starts.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Review and guard every server on this machine
    Setup(setup::Args),
    /// Run the ledger. The first run creates it, with you as its admin
    Serve(serve::Args),
    /// Watch a rug pull being caught, in a temporary folder
    Demo,
    /// Start a server, and print what an approval would bind, as JSON
    Capture(capture::Args),
    /// Print the digest of what `capture` would print
    Digest(capture::Args),
    /// Show what changed between two releases or snapshots
    Diff(diff::Args),
    /// Start a server, and look for poisoned text and risky parameters
    Lint(lint::Args),
    /// Review a server, and sign an approval of exactly what was shown
    Approve(Box<approving::Args>),
    /// Review newer releases of approved packages, and move to them
    Upgrade(upgrade::Args),
    /// Check that a server is as approved. Only then is it started
    Check(check::Args),
    /// Write this project's approvals and their proofs to a lockfile
    Lock(lock::Args),
    /// List every client's servers with their verdicts, starting none
    Scan(scan::Args),
    /// Put the guard into clients' configs
    Wrap(wrap::Args),
    /// Take the guard out of clients' configs
    Unwrap(wrap::Args),
    /// Start a client only if all of its servers are as approved
    Exec(exec::Args),
    /// Run a server for a client, and pass on only what is approved
    Guard(guard::Args),
    /// Serve approved servers over HTTP, with a policy for each caller
    Gateway(gateway::Args),
    /// Sign in to a remote server with OAuth
    Login(login::Args),
    /// End a server's approvals
    Revoke(revoke::Args),
    /// Refuse a package, a host or a digest, whatever is approved
    Block(block::Args),
    /// Show which machines have what, and who ran a package when
    Fleet(fleet::Args),
    /// Show what is approved, and what needs attention
    Status(status::Args),
    /// Search, follow or export the ledger's entries
    Log(log::Args),
    /// Show one entry or one stored subject, or write an entry's proof
    Show(show::Args),
    /// Print a link that signs you in to the web console, once
    Console(console::Args),
    /// Ask the reviewers to approve a server
    Request(approving::request::Args),
    /// Show what waits for a reviewer, with its diff. Nothing is started
    Pending(pending::Args),
    /// Close a request without approving it
    Deny(deny::Args),
    /// Remove a stored subject for good, and end its approvals
    Erase(erase::Args),
    /// Print a string with which someone joins as a member
    Invite(invite::Args),
    /// Connect this machine to a team's ledger
    Join(joining::Args),
    /// Show your name, roles, groups and keys
    Whoami(whoami::Args),
    /// Give and take roles
    #[command(subcommand)]
    Role(role::Command),
    /// Change a principal's groups
    #[command(subcommand)]
    Group(group::Command),
    /// Add, end and choose keys
    #[command(subcommand)]
    Key(key::Command),
    /// End a principal's roles and keys. What they approved stands
    Remove(remove::Args),
    /// Show and change the signed policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Add your vote to a change that another admin proposed
    Vote(vote::Args),
    /// Print a bearer token for the ledger's API
    Token(token::Args),
    /// Replay the whole ledger, trusting only its pinned identity
    Verify(verify::Args),
    /// Write a verified copy of the whole ledger, as C2SP tiles
    Export(export::Args),
    /// Keep an audited copy of the ledger, and serve lookups from it
    Mirror(mirror::Args),
    /// Restore a data folder or a database from a mirror or a backup
    Restore(restore::Args),
    /// Move a ledger between its data folder and PostgreSQL
    Move(restore::MoveArgs),
    /// Vote to give up lost entries, so that a restored ledger goes on
    Resume(crate::prompt::SignArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
    /// Serve the lists in a JSON file over stdio, as the demo's server does
    #[command(hide = true)]
    Lab { file: PathBuf },
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Setup(args) => setup::run(&args),
            Self::Serve(args) => serve::run(args),
            Self::Demo => demo::run(),
            Self::Capture(args) => capture::subjects(args),
            Self::Digest(args) => capture::digests(args),
            Self::Diff(args) => diff::run(&args),
            Self::Lint(args) => lint::run(args),
            Self::Approve(args) => approving::run(*args),
            Self::Upgrade(args) => upgrade::run(args),
            Self::Check(args) => check::run(args),
            Self::Lock(args) => lock::run(args),
            Self::Scan(args) => scan::run(&args),
            Self::Wrap(args) => wrap::wrap(&args),
            Self::Unwrap(args) => wrap::unwrap(&args),
            Self::Exec(args) => exec::run(&args),
            Self::Guard(args) => guard::run(args),
            Self::Gateway(args) => gateway::run(&args),
            Self::Login(args) => login::run(args),
            Self::Block(args) => block::run(args),
            Self::Revoke(args) => revoke::run(args),
            Self::Status(args) => status::run(&args),
            Self::Fleet(args) => fleet::run(args),
            Self::Log(args) => log::run(args),
            Self::Show(args) => show::run(&args),
            Self::Console(args) => console::run(&args),
            Self::Request(args) => approving::request::run(args),
            Self::Pending(args) => pending::run(&args),
            Self::Deny(args) => deny::run(args),
            Self::Erase(args) => erase::run(args),
            Self::Invite(args) => invite::run(args),
            Self::Join(args) => joining::run(args),
            Self::Whoami(args) => whoami::run(&args),
            Self::Role(command) => role::run(command),
            Self::Group(command) => group::run(command),
            Self::Key(command) => key::run(command),
            Self::Remove(args) => remove::run(args),
            Self::Policy(command) => policy::run(command),
            Self::Vote(args) => vote::run(args),
            Self::Token(args) => token::run(&args),
            Self::Verify(args) => verify::run(&args),
            Self::Mirror(args) => mirror::run(args),
            Self::Restore(args) => restore::restore(args),
            Self::Move(args) => restore::relocate(args),
            Self::Resume(args) => resume::run(&args),
            Self::Export(args) => export::run(&args),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man { dir } => manual::man(&dir),
            Self::Lab { file } => consent_mcp::lab::run(&file)
                .map(|()| Exit::Success)
                .map_err(Failure::file(&file)),
        }
    }
}
