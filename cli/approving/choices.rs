//! What only a person can say of a launch's values: whose a credential is, and what is none.

use consent_proof::text::visible;
use consent_verdict::subject::{
    Launch, Subject,
    launch::{Choices, LiveLaunch},
};

use crate::{
    exit::{Failure, Result},
    prompt::Consent,
};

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

impl super::Options {
    /// What is known of the values of `live` before anyone is asked.
    pub(super) fn choices(&self, live: &LiveLaunch) -> Choices {
        Choices {
            slots: self.makes_slots && live.own.entry.is_some(),
            is_unseen: self.is_automatic,
            ..self.values.choices()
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

/// Fails if asking for `recorded` would send the hash of one of the user's own credentials.
pub fn refuse_unfit(
    live: &LiveLaunch,
    recorded: &Launch,
    approved: Option<&Subject>,
    choices: &Choices,
) -> Result<()> {
    let approved = approved.and_then(|subject| subject.launch.as_ref());
    let unfit = live.unfit_credentials(recorded, approved, choices);
    if unfit.is_empty() {
        return Ok(());
    }
    Err(Failure::incomplete(format!(
        "the credential in {} has marks that could be read there as a host, a flag or a command, so it \
         fits no slot, and nothing was sent. In a URL, escape them, as %40 for `@` and %23 for `#`; \
         elsewhere, give it a variable of its own, or change it",
        visible(&unfit.join(", "))
    )))
}
