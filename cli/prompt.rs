//! Asking the user. Without a terminal nothing is guessed.

use std::io::{self, IsTerminal as _, Write as _};

use consent_ledger::Signer;
use consent_proof::text::visible;

use crate::{
    exit::{Failure, Result},
    person,
};

// The flag of every command that changes something.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    /// Goes on only if the answer to `question` is yes.
    pub fn confirm(self, question: &str) -> Result<()> {
        if self.yes {
            Ok(())
        } else if !has_terminal() {
            Err(Failure::usage(format!(
                "there is no terminal to ask \"{question}\"; pass --yes to say yes"
            )))
        } else if ask(question)? {
            Ok(())
        } else {
            Err(Failure::incomplete("nothing was changed"))
        }
    }

    /// Asks a question whose answer is no when nobody is to be asked.
    pub fn offer(self, question: &str) -> Result<bool> {
        Ok(!self.yes && has_terminal() && ask(question)?)
    }
}

// The flags of a command that signs a statement.
#[derive(Clone, Default, clap::Args)]
pub struct SignArgs {
    /// Why, for the record
    #[arg(long, default_value = "", hide_default_value = true)]
    pub reason: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub consent: Consent,
}

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

fn ask(question: &str) -> io::Result<bool> {
    let answer = line(&format!("{question} [y/N]"))?;
    Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

/// Asks for a line of text.
pub fn line(question: &str) -> io::Result<String> {
    write!(io::stderr(), "{} ", visible(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !person::is_agent() {
        Signer::note_person();
    }
    Ok(answer.trim().into())
}

/// Reads a value without showing it.
pub fn secret(what: &str) -> Result<String> {
    if !has_terminal() {
        return Err(Failure::usage(format!(
            "there is no terminal to ask for {what}"
        )));
    }
    Ok(rpassword::prompt_password(format!(
        "Type {}: ",
        visible(what)
    ))?)
}
