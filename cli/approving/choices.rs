//! What only a person can say of a launch's values: whose a credential is, and what is none.

use consent_verdict::subject::launch::{Choices, LiveLaunch};

use crate::{exit::Result, prompt::Consent};

#[derive(Clone, Default, clap::Args)]
pub struct ValueArgs {
    /// A variable, header or flag whose value is each user's own credential
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A variable, header or flag whose value only looks like a secret, and may be shown
    #[arg(long, value_name = "NAME")]
    not_secret: Vec<String>,
}

impl ValueArgs {
    pub fn choices(&self) -> Choices {
        Choices {
            secrets: self.secret.clone(),
            settings: self.not_secret.clone(),
            ..Choices::default()
        }
    }
}

/// Asks what `choices` leave open. Where nobody is asked, a value is sealed.
pub fn ask(live: &LiveLaunch, consent: Consent, choices: &mut Choices) -> Result<()> {
    for position in live.literal_credentials() {
        if !choices.slots && consent.offer(&format!(
            "{position} holds a credential. Let each user have their own, rather than approve this value only?"
        ))? {
            choices.secrets.push(position);
        }
    }
    for position in live.doubts(choices) {
        if consent.offer(&format!(
            "{position} may hold a secret. Is it only a setting, which the ledger may show?"
        ))? {
            choices.settings.push(position);
        }
    }
    Ok(())
}
