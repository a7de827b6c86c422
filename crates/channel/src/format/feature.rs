//! Optional features of the stored format. docs/store.md explains how to add one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Something in a store that an older release would drop or misread.
///
/// The ledger lists the features that its store uses under `requires`. A release that does not know
/// one of them refuses the store and leaves it as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    /// `signed-ledger`: the ledger carries its own signature, which every writer must renew.
    SignedLedger,
    /// `symbols`: nights name the debug files of their files, which are deleted once none does.
    Symbols,
    /// `sdists`: the lists hold source distributions, whose names have no platform tag.
    Sdists,
    /// `spelled-names`: an imported file's name is not in the normal form, and its key is spelled as the name is.
    SpelledNames,
    /// `dependencies`: the ledger points to the lists of upstream projects.
    Dependencies,
    /// Lets unit tests follow a feature that has nothing to do with signing.
    #[cfg(test)]
    Example,
    /// A feature of a later release. It is never written.
    #[serde(other)]
    Unknown,
}

/// The features that a store uses.
pub type Features = BTreeSet<Feature>;
