//! What to change in a binary's links, in the same terms for every format.

use std::collections::BTreeMap;

/// The changes to the names and paths by which a binary finds its libraries.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Relink {
    /// The new soname or install name.
    pub own_name: Option<String>,
    /// The new name of each needed library, by its old one.
    pub renamed: BTreeMap<String, String>,
    /// The run paths that replace all the old ones.
    pub run_paths: Option<Vec<String>>,
}

impl Relink {
    pub(crate) fn changes_nothing(&self) -> bool {
        *self == Self::default()
    }
}
