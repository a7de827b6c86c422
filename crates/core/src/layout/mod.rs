//! Where each object of a store goes. docs/store.md has a table of the paths.

pub(crate) mod alias_path;
pub(crate) mod key;
pub(crate) mod page;
