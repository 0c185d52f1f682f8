//! As much of the command line's `exit` as the files included from it need.

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure;

impl Failure {
    pub fn file<E>(_: &std::path::Path) -> impl FnOnce(E) -> Self {
        |_| Self
    }
}

impl From<consent_ledger::Error> for Failure {
    fn from(_: consent_ledger::Error) -> Self {
        Self
    }
}

impl From<consent_proof::Expected> for Failure {
    fn from(_: consent_proof::Expected) -> Self {
        Self
    }
}
