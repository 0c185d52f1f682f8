//! Which blocks have a record of both one server and one principal.
//!
//! A busy server and a busy principal are in every block, and yet seldom in one record. A key for
//! each pair would be a key for each record, so this is kept in memory, at four bytes a record.

use super::terms::{BLOCK, Clause, Term};

const LENGTH: usize = BLOCK as usize;

#[derive(Default)]
pub(super) struct Pairs {
    /// For each record, the exclusive or of its names' fingerprints.
    prints: Vec<u32>,
    /// How many blocks are whole, and have been sorted.
    sorted: usize,
}

impl Pairs {
    /// What to look for, if `clauses` ask for one server and one principal.
    pub(super) fn wanted(clauses: &[Clause]) -> Option<u32> {
        let only = |clause: &Clause| match clause.as_slice() {
            [term] => term.fingerprint(),
            _ => None,
        };
        let mut prints = clauses.iter().filter_map(only);
        Some(prints.next()? ^ prints.next()?).filter(|wanted| *wanted != 0)
    }

    /// Notes that the records at `indexes`, whose blocks are not sealed, have `term`.
    pub(super) fn note(&mut self, term: Term, indexes: impl Iterator<Item = u64>) {
        let Some(print) = term.fingerprint() else {
            return;
        };
        for index in indexes.map(|index| index as usize) {
            self.prints.resize(self.prints.len().max(index + 1), 0);
            if let Some(known) = self.prints.get_mut(index) {
                *known ^= print;
            }
        }
    }

    /// Call once every term of the first `size` records has been noted.
    pub(super) fn seal(&mut self, size: u64) {
        self.prints.resize(size as usize, 0);
        self.prints
            .as_chunks_mut::<LENGTH>()
            .0
            .iter_mut()
            .skip(self.sorted)
            .for_each(|block| block.sort_unstable());
        self.sorted = size as usize / LENGTH;
    }

    pub(super) fn may_have(&self, block: u64, wanted: u32) -> bool {
        match self.prints.chunks(LENGTH).nth(block as usize) {
            Some(prints) if (block as usize) < self.sorted => prints.binary_search(&wanted).is_ok(),
            prints => prints.is_some_and(|prints| prints.contains(&wanted)),
        }
    }
}
