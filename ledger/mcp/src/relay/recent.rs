//! A map that forgets its oldest keys, so that no peer can make it grow without end.
//!
//! It is no cache: a task or a link that it forgets is refused, so the newest must be what stays.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub(super) struct Recent<T> {
    values: HashMap<String, T>,
    order: VecDeque<String>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        let (values, order) = Default::default();
        Self { values, order }
    }
}

impl<T> Recent<T> {
    const MAX_KEYS: usize = 4096;
    const MAX_KEY_BYTES: usize = 4096;

    pub fn get(&self, key: &str) -> Option<&T> {
        self.values.get(key)
    }

    pub fn insert(&mut self, key: &str, value: T) {
        if key.len() > Self::MAX_KEY_BYTES || self.values.insert(key.into(), value).is_some() {
            return;
        }
        self.order.push_back(key.into());
        if self.order.len() > Self::MAX_KEYS
            && let Some(oldest) = self.order.pop_front()
        {
            self.values.remove(&oldest);
        }
    }
}

/// The tasks that one principal has begun on one server, each with its tool if it has one.
#[derive(Clone, Default)]
pub struct OwnTasks(Arc<Mutex<Recent<Option<String>>>>);

impl OwnTasks {
    /// Whether a relay has it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Recent<Option<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
