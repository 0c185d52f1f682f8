//! Where a list ends, for capture and the relay alike.
//!
//! The empty string is a valid cursor, so some clients follow it, and what it leads to must be
//! checked. Yet many servers write it for "no more", and then start again or fail if it is sent
//! back. So it is followed once, and the list is over if that fails or comes full circle.

use std::collections::HashSet;

use consent_proof::Digest;
use consent_verdict::subject::manifest::MAX_ITEMS;

/// The cursors that one reading of a list has followed.
#[derive(Default)]
pub(crate) struct Cursors {
    followed: HashSet<Digest>,
    is_last_empty: bool,
}

/// What comes after a page.
pub(crate) enum Next {
    Page,
    End,
    Endless,
}

impl Cursors {
    pub fn follow(&mut self, cursor: &str) -> Next {
        self.is_last_empty = cursor.is_empty();
        let is_new = self.followed.insert(Digest::of(cursor));
        if is_new && self.followed.len() <= MAX_ITEMS {
            Next::Page
        } else if !is_new && self.followed.contains(&Digest::of("")) {
            Next::End
        } else {
            Next::Endless
        }
    }

    /// Whether an error for the latest cursor says only that there was no such page.
    pub fn may_be_past_end(&self) -> bool {
        self.is_last_empty
    }

    pub fn is_empty(&self) -> bool {
        self.followed.is_empty()
    }
}
