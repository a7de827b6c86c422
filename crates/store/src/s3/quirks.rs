//! How one server differs from AWS.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Conditions {
    Honoured,
    /// Some Ceph releases match an ETag in `If-Match` only if it has no quotes.
    HonouredWithoutQuotes,
    Ignored,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Quirks {
    pub(super) conditions: Conditions,
    /// Whether it accepts a right checksum and refuses a wrong one.
    pub(super) checksums: bool,
    /// Whether a key that ends in `/` can hold a page.
    pub(super) directory_keys: bool,
}

impl Quirks {
    /// What is assumed of a server that has not been probed.
    pub(super) const NONE: Self = Self {
        conditions: Conditions::Honoured,
        checksums: true,
        directory_keys: true,
    };
}
