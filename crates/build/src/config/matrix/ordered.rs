//! A TOML or JSON table that remembers the order of its keys.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer, Serialize};

/// A table whose keys stay in the order in which they were written. Job ids follow that order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Ordered<T>(pub Vec<(String, T)>);

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Ordered<T> {
    /// Returns the value of `key`, if the table has it.
    pub fn get(&self, key: &str) -> Option<&T> {
        self.entries()
            .find(|(known, _)| *known == key)
            .map(|(_, value)| value)
    }

    /// Returns the keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(key, _)| key)
    }

    /// Returns the values, in the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries().map(|(_, value)| value)
    }

    /// Returns each key with its value, in order.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds an entry at the end.
    pub fn push(&mut self, key: &str, value: T) {
        self.0.push((key.to_owned(), value));
    }

    /// Replaces the value of `key` in place, or adds the key at the end.
    pub fn set(&mut self, key: &str, value: T) {
        match self.0.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) => *known = value,
            None => self.push(key, value),
        }
    }

    /// Adds the entries of `other` at the end, and removes the earlier entries with the same keys.
    pub(super) fn replace_with(&mut self, other: Self) {
        self.0.retain(|(key, _)| !other.has(key));
        self.0.extend(other.0);
    }
}

/// Checks a key and returns it in lower case.
///
/// Keys become parts of the names of environment variables, so they cannot differ only in case.
pub(super) fn parse_key<E: de::Error>(text: &str) -> Result<String, E> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(is_allowed) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(E::custom(format!(
        "`{text}` cannot be a key of the matrix: use letters, digits, `_` and `-`"
    )))
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OrderedVisitor(PhantomData))
    }
}

struct OrderedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for OrderedVisitor<T> {
    type Value = Ordered<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ordered<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, T>()? {
            entries.push((parse_key(&key)?, value));
        }
        Ok(Ordered(entries))
    }
}
