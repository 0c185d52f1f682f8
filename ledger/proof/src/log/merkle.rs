//! The Merkle tree of RFC 6962, with its inclusion and consistency proofs.

use std::{fmt, ops::Range, str::FromStr};

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::Checkpoint;
use crate::{
    Digest,
    textual::{Expected, textual},
};

/// A list of hashes, written as the base64 of their concatenation.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Proof(pub Vec<Digest>);

textual!(Proof, "^[A-Za-z0-9+/]*={0,2}$");

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(concatenated(&self.0)))
    }
}

impl FromStr for Proof {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match BASE64_STANDARD
            .decode(text)
            .as_deref()
            .map(<[u8]>::as_chunks)
        {
            Ok((hashes, [])) => Ok(Self(hashes.iter().copied().map(Digest).collect())),
            _ => Err(Expected("a proof: 32-byte hashes in base64")),
        }
    }
}

pub(super) fn concatenated(hashes: &[Digest]) -> Vec<u8> {
    hashes
        .iter()
        .map(|hash| hash.0)
        .collect::<Vec<_>>()
        .into_flattened()
}

/// The hash of a leaf.
pub fn leaf_hash(bytes: &[u8]) -> Digest {
    Digest::of_parts(&[&[0], bytes])
}

fn node_hash(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[&[1], &left.0, &right.0])
}

/// Where a run of two or more leaves divides: after the largest power of two below its length.
fn split(leaves: &Range<u64>) -> u64 {
    leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2())
}

/// The height of the lowest subtrees whose hashes are kept. Those below would take a quarter of a
/// tree's memory, and take one hash to work out again.
const LOWEST_KEPT: u32 = 2;

/// The hashes of the complete subtrees, so that it can prove for its present size or any before.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    leaves: Vec<Digest>,
    /// From `LOWEST_KEPT` up.
    levels: Vec<Vec<Digest>>,
}

impl Tree {
    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.leaves.len() as u64
    }

    /// The leaves' hashes.
    pub fn leaves(&self) -> &[Digest] {
        &self.leaves
    }

    /// The hashes that are kept of the complete subtrees of `height`, from the left.
    pub(super) fn level(&self, height: u32) -> &[Digest] {
        match height.checked_sub(LOWEST_KEPT) {
            Some(level) => self.levels.get(level as usize).map_or(&[], Vec::as_slice),
            None if height == 0 => &self.leaves,
            None => &[],
        }
    }

    /// Adds a leaf's hash.
    pub fn push(&mut self, leaf: Digest) {
        self.leaves.push(leaf);
        let (size, width) = (self.size(), 1 << LOWEST_KEPT);
        let completed = size.is_multiple_of(width).then(|| size - width..size);
        let Some(mut hash) = completed.and_then(|leaves| self.join(leaves)) else {
            return;
        };
        for level in &mut self.levels {
            level.push(hash);
            match level.last_chunk() {
                Some([left, right]) if level.len() % 2 == 0 => hash = node_hash(left, right),
                _ => return,
            }
        }
        self.levels.push(vec![hash]);
    }

    /// The present size and root.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            size: self.size(),
            root: self.root(self.size()).unwrap_or_default(),
        }
    }

    /// The root that the tree had at `size`.
    pub fn root(&self, size: u64) -> Option<Digest> {
        if size == 0 {
            Some(Digest::of([]))
        } else {
            self.hash(0..size)
        }
    }

    fn hash(&self, leaves: Range<u64>) -> Option<Digest> {
        let count = leaves.end - leaves.start;
        if count == 1 || (count.is_power_of_two() && count.ilog2() >= LOWEST_KEPT) {
            let position = usize::try_from(leaves.start / count).ok()?;
            return self.level(count.ilog2()).get(position).copied();
        }
        self.join(leaves)
    }

    /// The hash of a run of two or more leaves, from those of its two parts.
    fn join(&self, leaves: Range<u64>) -> Option<Digest> {
        let middle = split(&leaves);
        Some(node_hash(
            &self.hash(leaves.start..middle)?,
            &self.hash(middle..leaves.end)?,
        ))
    }

    fn hashes(&self, runs: impl Iterator<Item = Range<u64>>) -> Option<Proof> {
        runs.map(|run| self.hash(run))
            .collect::<Option<_>>()
            .map(Proof)
    }

    /// Proves that leaf `index` is in the tree of `size`.
    pub fn prove_inclusion(&self, index: u64, size: u64) -> Option<Proof> {
        if index >= size || size > self.size() {
            return None;
        }
        let (_, siblings) = descend(index, size, |run| run.end - run.start == 1);
        self.hashes(siblings.into_iter())
    }

    /// Proves that the tree of `size` extends that of size `old`.
    pub fn prove_consistency(&self, old: u64, size: u64) -> Option<Proof> {
        if old == 0 || old > size || size > self.size() {
            return None;
        }
        let (edge, siblings) = descend(old - 1, size, |run| run.end == old);
        // A checker knows the old root already.
        let edge = (edge.start > 0).then_some(edge);
        self.hashes(edge.into_iter().chain(siblings))
    }
}

/// Walks from the root towards leaf `index` until `stop`. Returns the run of leaves reached, and
/// the runs passed by, lowest first.
fn descend(
    index: u64,
    size: u64,
    stop: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut run, mut siblings) = (0..size, Vec::with_capacity(32));
    while !stop(&run) {
        let middle = split(&run);
        if index < middle {
            siblings.push(middle..run.end);
            run.end = middle;
        } else {
            siblings.push(run.start..middle);
            run.start = middle;
        }
    }
    siblings.reverse();
    (run, siblings)
}

/// Whether `proof` shows that `leaf` is at `index` in the tree of `size` and `root`.
pub fn check_inclusion(proof: &Proof, leaf: Digest, index: u64, size: u64, root: Digest) -> bool {
    if index >= size {
        return false;
    }
    let (_, siblings) = descend(index, size, |run| run.end - run.start == 1);
    let join = |hash, (run, sibling): (&Range<u64>, _)| {
        if run.start > index {
            node_hash(&hash, sibling)
        } else {
            node_hash(sibling, &hash)
        }
    };
    siblings.len() == proof.0.len() && siblings.iter().zip(&proof.0).fold(leaf, join) == root
}

/// Whether `proof` shows that the tree `new` extends the tree `old`. Each is a size and a root.
pub fn check_consistency(proof: &Proof, old: (u64, Digest), new: (u64, Digest)) -> bool {
    let ((old_size, old_root), (size, root)) = (old, new);
    if old_size == 0 || old_size > size {
        return false;
    }
    let (edge, siblings) = descend(old_size - 1, size, |run| run.end == old_size);
    let (start, hashes) = match (edge.start, proof.0.as_slice()) {
        (0, hashes) => (old_root, hashes),
        (_, [start, hashes @ ..]) => (*start, hashes),
        _ => return false,
    };
    let join = |(old, new), (run, sibling): (&Range<u64>, _)| {
        if run.start >= old_size {
            (old, node_hash(&new, sibling))
        } else {
            (node_hash(sibling, &old), node_hash(sibling, &new))
        }
    };
    siblings.len() == hashes.len()
        && siblings.iter().zip(hashes).fold((start, start), join) == (old_root, root)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 50;

    fn leaf(index: u64) -> Digest {
        leaf_hash(&index.to_be_bytes())
    }

    fn tree() -> Tree {
        let mut tree = Tree::default();
        (0..SIZE).for_each(|index| tree.push(leaf(index)));
        tree
    }

    fn damaged(proof: &Proof) -> Vec<Proof> {
        let mut all = vec![Proof([proof.0.as_slice(), &[Digest::ZERO]].concat())];
        for position in 0..proof.0.len() {
            let (mut flipped, mut short) = (proof.clone(), proof.clone());
            flipped.0[position].0[0] ^= 1;
            short.0.remove(position);
            all.extend([flipped, short]);
        }
        all
    }

    #[test]
    fn every_leaf_is_proved_at_every_size_and_no_damaged_proof_passes() {
        let tree = tree();
        for size in 1..=SIZE {
            let root = tree.root(size).unwrap();
            for index in 0..size {
                let proof = tree.prove_inclusion(index, size).unwrap();
                let check = |proof, index| check_inclusion(proof, leaf(index), index, size, root);
                assert!(check(&proof, index));
                assert!(!check(&proof, index + 1));
                assert!(!damaged(&proof).iter().any(|proof| check(proof, index)));
            }
        }
    }

    #[test]
    fn every_size_extends_every_smaller_one_and_no_damaged_proof_passes() {
        let tree = tree();
        let head = |size| (size, tree.root(size).unwrap());
        for size in 1..=SIZE {
            for old in 1..=size {
                let proof = tree.prove_consistency(old, size).unwrap();
                let check = |proof| check_consistency(proof, head(old), head(size));
                assert!(check(&proof));
                assert!(!check_consistency(&proof, (old, Digest::ZERO), head(size)));
                assert!(!damaged(&proof).iter().any(check));
            }
        }
    }
}
