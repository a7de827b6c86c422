//! A compact set, for collections as large as all the objects of a store.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

/// A set of 64-bit hashes, which takes eight bytes for a value of any size.
///
/// It has no false negatives. With a million entries, the false-positive rate is about 1 in 10¹³.
#[derive(Debug, Default)]
pub struct Fingerprints {
    hasher: RandomState,
    hashes: HashSet<u64>,
}

impl Fingerprints {
    /// Adds a value. Returns whether it was new.
    pub fn insert(&mut self, value: &impl Hash) -> bool {
        self.hashes.insert(self.hasher.hash_one(value))
    }

    /// Removes a value. Returns whether it was in the set.
    pub fn remove(&mut self, value: &impl Hash) -> bool {
        self.hashes.remove(&self.hasher.hash_one(value))
    }

    /// Whether the value is in the set.
    pub fn contains(&self, value: &impl Hash) -> bool {
        self.hashes.contains(&self.hasher.hash_one(value))
    }

    /// Whether the set has no values.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }
}

impl<T: Hash> Extend<T> for Fingerprints {
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        self.hashes
            .extend(values.into_iter().map(|value| self.hasher.hash_one(value)));
    }
}
