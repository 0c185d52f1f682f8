//! How a node's threads tell each other that something is wrong, or new.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use arc_swap::ArcSwapOption;
use consent_proof::log::CosignerKey;

use crate::{StoreError, queue::Rejection};

/// Why a node is not ready.
#[derive(PartialEq)]
pub(crate) struct Halt {
    pub(crate) why: String,
    /// Whether its last head may be false, as against merely growing old.
    pub(crate) refuses_lookups: bool,
    /// The cosigner whose word is all that stops it, and the size that it claims.
    pub(crate) claim: Option<(CosignerKey, u64)>,
}

impl Halt {
    pub(crate) fn because(error: &StoreError, refuses_lookups: bool) -> Self {
        Self {
            why: error.to_string(),
            refuses_lookups,
            claim: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Halted(ArcSwapOption<Halt>);

impl Halted {
    pub(crate) fn get(&self) -> Option<Arc<Halt>> {
        self.0.load_full()
    }

    /// Each change is logged.
    pub(crate) fn set(&self, halt: Option<Halt>) {
        if self.0.load().as_deref() != halt.as_ref() {
            match &halt {
                Some(halt) => tracing::error!("not ready: {}", halt.why),
                None => tracing::info!("ready again"),
            }
            self.0.store(halt.map(Arc::new));
        }
    }

    pub(crate) fn allow_lookups(&self) -> Result<(), Rejection> {
        match &*self.0.load() {
            Some(halt) if halt.refuses_lookups => Err(Rejection::Unavailable(halt.why.clone())),
            _ => Ok(()),
        }
    }
}

/// Wakes one thread, once however often it was raised meanwhile.
#[derive(Default)]
pub(crate) struct Signal(Mutex<Flag>, Condvar);

#[derive(Clone, Copy, Default, PartialEq)]
enum Flag {
    #[default]
    Lowered,
    Raised,
    Closed,
}

impl Signal {
    pub(crate) fn raise(&self) {
        self.set(Flag::Raised);
    }

    pub(crate) fn close(&self) {
        self.set(Flag::Closed);
    }

    fn set(&self, flag: Flag) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = flag;
        self.1.notify_one();
    }

    /// Returns false once it is closed.
    pub(crate) fn wait(&self) -> bool {
        let flag = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let flag = self.1.wait_while(flag, |flag| *flag == Flag::Lowered);
        std::mem::take(&mut *flag.unwrap_or_else(PoisonError::into_inner)) == Flag::Raised
    }
}
