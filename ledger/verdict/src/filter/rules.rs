//! What a filter needs of Cedar, which only a program that wants it has to build.

use std::sync::OnceLock;

use super::{Action, Answer, Asker, Context, Invalid, Mentions, Object};

/// Cedar text that is valid.
pub trait Rules: Send + Sync {
    /// Decides one action in one context.
    fn evaluate(&self, asker: &Asker, context: &Context, action: Action, object: &Object)
    -> Answer;

    /// What the text names.
    fn mentions(&self) -> &Mentions;
}

/// Reads Cedar text.
pub type Parser = fn(&str) -> Result<Box<dyn Rules>, Invalid>;

static PARSER: OnceLock<Parser> = OnceLock::new();

/// Makes every later filter read its text with `parser`. The first one that is installed stays.
pub fn install(parser: Parser) {
    PARSER.get_or_init(|| parser);
}

/// With no parser no text is valid, and so such a policy allows nothing.
pub(super) fn parse(text: &str) -> Result<Box<dyn Rules>, Invalid> {
    let missing = || Invalid("this program has not called `consent_cedar::install`".into());
    PARSER.get().ok_or_else(missing)?(text)
}
