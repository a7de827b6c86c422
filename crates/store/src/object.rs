//! The values that describe an object in a store, and a write to one.

use nightwheel_core::{Key, Timestamp};

/// An opaque version of an object, as in HTTP's `ETag` header. It changes whenever the object does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ETag(pub String);

impl ETag {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What must be true of an object for a write to replace it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    /// Write whatever is there.
    Always,
    /// Write only if there is no such object: `If-None-Match: *`.
    Absent,
    /// Write only if the object still has this ETag: `If-Match`.
    Unchanged(ETag),
}

impl Condition {
    /// Returns the condition that the object is still as it was seen. `None` means that it was absent.
    pub fn still(seen: Option<ETag>) -> Self {
        seen.map_or(Self::Absent, Self::Unchanged)
    }

    /// Whether the condition holds for an object. `head` reads its metadata, if that is needed.
    pub(super) fn holds<E>(
        &self,
        head: impl FnOnce() -> Result<Option<Head>, E>,
    ) -> Result<bool, E> {
        Ok(match self {
            Self::Always => true,
            Self::Absent => head()?.is_none(),
            Self::Unchanged(etag) => head()?.is_some_and(|head| head.tag == *etag),
        })
    }
}

/// The outcome of a conditional write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    /// The object has these bytes, whoever wrote them.
    Done,
    /// The condition did not hold, so nothing was written.
    Conflict,
}

/// An object's metadata.
#[derive(Debug, Clone)]
pub struct Head {
    /// The object's ETag.
    pub tag: ETag,
    /// Its length in bytes.
    pub size: u64,
    /// Its `Content-Type` and `Cache-Control`, in that order, if the store keeps headers.
    pub headers: Option<(String, String)>,
}

/// An object in a listing.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The object's key.
    pub key: Key,
    /// When it was last written, by the store's clock.
    pub modified: Timestamp,
}
