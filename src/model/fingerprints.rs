use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

/// A set that keeps eight bytes of each value, for every object of a store or every symbol of a library.
/// It never forgets a value. Among a million, it takes a stranger for one of them once in 10¹³ times.
#[derive(Debug, Default)]
pub struct Fingerprints {
    hasher: RandomState,
    hashes: HashSet<u64>,
}

impl Fingerprints {
    /// Whether the value is new.
    pub fn insert(&mut self, value: &impl Hash) -> bool {
        self.hashes.insert(self.hasher.hash_one(value))
    }

    /// Whether the value was there.
    pub fn remove(&mut self, value: &impl Hash) -> bool {
        self.hashes.remove(&self.hasher.hash_one(value))
    }

    pub fn contains(&self, value: &impl Hash) -> bool {
        self.hashes.contains(&self.hasher.hash_one(value))
    }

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
