//! A Merkle map, which proves that a key has a value or has none.
//!
//! It is a binary trie over the bits of 32-byte keys, first bit first. An empty subtree hashes to
//! zeros; one with a single key to `SHA-256(2, key, value digest)`, however high it stands; any
//! other to `SHA-256(3, left, right)`.
//!
//! Clones share their nodes, so a snapshot costs nothing, and hashes wait until they are asked for.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::{Digest, log::Proof};

/// A value that the map can commit to.
pub(crate) trait Committed {
    fn digest(&self) -> Digest;
}

#[derive(Debug)]
pub(crate) enum Map<V> {
    Empty,
    Leaf(Arc<Leaf<V>>),
    Branch(Arc<Branch<V>>),
}

#[derive(Debug)]
pub(crate) struct Leaf<V> {
    key: Digest,
    value: V,
    hash: OnceLock<Digest>,
}

#[derive(Debug)]
pub(crate) struct Branch<V> {
    left: Map<V>,
    right: Map<V>,
    hash: OnceLock<Digest>,
}

impl<V> Clone for Map<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Leaf(leaf) => Self::Leaf(leaf.clone()),
            Self::Branch(branch) => Self::Branch(branch.clone()),
        }
    }
}

impl<V> Clone for Branch<V> {
    fn clone(&self) -> Self {
        Self {
            left: self.left.clone(),
            right: self.right.clone(),
            hash: self.hash.clone(),
        }
    }
}

impl<V> Branch<V> {
    /// The side that leads to `key`, then the other.
    fn sides(&self, key: &Digest, depth: usize) -> (&Map<V>, &Map<V>) {
        if bit(key, depth) {
            (&self.right, &self.left)
        } else {
            (&self.left, &self.right)
        }
    }
}

fn bit(key: &Digest, depth: usize) -> bool {
    key.0
        .get(depth / 8)
        .is_some_and(|byte| byte & (0x80 >> (depth % 8)) != 0)
}

fn leaf_hash(key: &Digest, value: &Digest) -> Digest {
    Digest::of_parts(&[&[2], &key.0, &value.0])
}

fn branch_hash(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[&[3], &left.0, &right.0])
}

impl<V: Committed> Map<V> {
    pub(crate) fn root(&self) -> Digest {
        match self {
            Self::Empty => Digest::ZERO,
            Self::Leaf(leaf) => *leaf
                .hash
                .get_or_init(|| leaf_hash(&leaf.key, &leaf.value.digest())),
            Self::Branch(branch) => *branch
                .hash
                .get_or_init(|| branch_hash(&branch.left.root(), &branch.right.root())),
        }
    }

    /// The leaf at the end of the path of `key`, which may have another key.
    fn walk(&self, key: &Digest, mut pass: impl FnMut(&Self)) -> Option<&Leaf<V>> {
        let (mut node, mut depth) = (self, 0);
        loop {
            match node {
                Self::Empty => return None,
                Self::Leaf(leaf) => return Some(leaf),
                Self::Branch(branch) => {
                    let (near, far) = branch.sides(key, depth);
                    pass(far);
                    (node, depth) = (near, depth + 1);
                }
            }
        }
    }

    pub(crate) fn get(&self, key: &Digest) -> Option<&V> {
        let leaf = self.walk(key, |_| ()).filter(|leaf| leaf.key == *key);
        leaf.map(|leaf| &leaf.value)
    }

    pub(crate) fn prove(&self, key: &Digest) -> MapProof {
        let mut siblings = Vec::with_capacity(24);
        let end = self.walk(key, |far| siblings.push(far.root()));
        let other = end.filter(|leaf| leaf.key != *key);
        MapProof {
            other: other.map(|leaf| [leaf.key, leaf.value.digest()]),
            siblings: Proof(siblings),
        }
    }

    pub(crate) fn insert(&mut self, key: Digest, value: V) {
        self.put(
            Arc::new(Leaf {
                key,
                value,
                hash: OnceLock::new(),
            }),
            0,
        );
    }

    fn put(&mut self, new: Arc<Leaf<V>>, depth: usize) {
        match self {
            Self::Branch(branch) => {
                let Branch { left, right, hash } = Arc::make_mut(branch);
                hash.take();
                if bit(&new.key, depth) { right } else { left }.put(new, depth + 1);
            }
            Self::Leaf(old) if old.key != new.key => {
                let old = old.clone();
                let (left, right, hash) = (Self::Empty, Self::Empty, OnceLock::new());
                *self = Self::Branch(Arc::new(Branch { left, right, hash }));
                self.put(old, depth);
                self.put(new, depth);
            }
            _ => *self = Self::Leaf(new),
        }
    }

    /// Every value, in the order of the keys.
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.entries().map(|(_, value)| value)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Digest, &V)> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            loop {
                match stack.pop()? {
                    Self::Empty => {}
                    Self::Leaf(leaf) => return Some((&leaf.key, &leaf.value)),
                    Self::Branch(branch) => stack.extend([&branch.right, &branch.left]),
                }
            }
        })
    }
}

/// The path from a map's root to where a key is, or would be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct MapProof {
    /// For an absent key, the key and value digest of another leaf that ends its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other: Option<[Digest; 2]>,
    /// The hashes beside the path, from the root down.
    pub siblings: Proof,
}

impl MapProof {
    /// The root of the map in which `key` has `value`, if this is a proof of that shape.
    pub(crate) fn root(&self, key: &Digest, value: Option<Digest>) -> Option<Digest> {
        let end = match (value, &self.other) {
            _ if self.siblings.0.len() > 256 => return None,
            (Some(value), None) => leaf_hash(key, &value),
            (None, Some([other, value])) if other != key => leaf_hash(other, value),
            (None, None) => Digest::ZERO,
            _ => return None,
        };
        let join = |hash, (depth, sibling)| {
            if bit(key, depth) {
                branch_hash(sibling, &hash)
            } else {
                branch_hash(&hash, sibling)
            }
        };
        Some(self.siblings.0.iter().enumerate().rev().fold(end, join))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Committed for u8 {
        fn digest(&self) -> Digest {
            Digest::of([*self, 0])
        }
    }

    fn map_of(values: impl IntoIterator<Item = u8>) -> Map<u8> {
        let mut map = Map::Empty;
        for value in values {
            map.insert(Digest::of([value]), value);
            map.root();
        }
        map
    }

    #[test]
    fn presence_and_absence_are_proved_and_neither_passes_for_the_other() {
        for size in [0, 1, 2, 3, 40] {
            let map = map_of(0..size);
            for value in 0..60u8 {
                let key = Digest::of([value]);
                let proves = |claim| map.prove(&key).root(&key, claim) == Some(map.root());
                assert_eq!(proves(Some(value.digest())), value < size);
                assert_eq!(proves(None), value >= size);
            }
        }
    }

    #[test]
    fn a_key_cannot_be_hidden_by_showing_its_leaf_as_another() {
        let (map, key) = (map_of(0..9), Digest::of([4]));
        let proof = MapProof {
            other: Some([key, 4.digest()]),
            ..map.prove(&key)
        };
        assert_eq!(proof.root(&key, None), None);
    }

    #[test]
    fn the_root_ignores_the_order_of_insertion_and_a_snapshot_keeps_its_own() {
        let mut values: Vec<u8> = (0..100).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut values);
        let mut map = map_of(values);
        let snapshot = map.clone();
        map.insert(Digest::of([7]), 200);
        assert_eq!(snapshot.root(), map_of(0..100).root());
        assert_ne!(snapshot.root(), map.root());
    }
}
