//! Optional features of the stored format. docs/store.md explains how to add one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Something in a store that an older release would drop or misread.
///
/// The ledger lists the features that its store uses under `requires`. A release that does not know
/// one of them refuses the store and leaves it as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Feature {
    /// `signed-ledger`: the ledger carries its own signature, which every writer must renew.
    SignedLedger,
    /// Lets unit tests follow a feature that has nothing to do with signing.
    #[cfg(test)]
    Example,
    /// A feature of a later release. It is never written.
    #[serde(other)]
    Unknown,
}

/// The features that a store uses.
pub(crate) type Features = BTreeSet<Feature>;
