//! How an imported file's name was spelled, where that is not the normal form.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The whole name of a file as another index had it, such as `MarkupSafe-2.1.5-py3-none-any.whl`. Lock files hold that text.
///
/// The released types for file names cannot get a field, so the project's name inside them carries this. It plays no
/// part in comparisons: two spellings of a name are one name.
#[derive(Debug, Clone, Default)]
pub(super) struct Spelling(Option<Arc<str>>);

impl Spelling {
    /// Keeps `text`, unless it has a character that a page or a key would need escaped.
    pub(super) fn of(text: &str) -> Self {
        let is_plain = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c));
        Self(is_plain.then(|| text.into()))
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Spelling {}

impl PartialOrd for Spelling {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Spelling {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl Hash for Spelling {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
