//! A map that forgets its oldest keys, so that no peer can make it grow without end.

use std::collections::{HashMap, VecDeque};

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
        if self.order.len() > Self::MAX_KEYS {
            self.order.pop_front().map(|old| self.values.remove(&old));
        }
    }
}
