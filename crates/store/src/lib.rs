//! Object storage: bytes by key, in a folder, in a bucket on S3, Google Cloud or Azure, in a GitHub repository, or read-only at a URL.
//!
//! [`Store`] is the interface, and each of its methods states its contract. A [`Location`] names a
//! store, and opens it inside the one wrapper that adds retries, tracing and cancellation.
//!
//! # Adding a kind of store
//!
//! 1. Implement [`Store`] in a new file beside `folder.rs`, and declare it below. Send each request
//!    once, and mark a failure that another try may mend with [`Error::transient`].
//! 2. In `location.rs`, add a variant to [`Location`] and its URL scheme to [`Location::parse`]. The
//!    compiler names the other arms. `store.url` in the config then accepts the scheme.
//! 3. Call `assert_store_contract` on it in `tests/it/stores/store_contract.rs`.

mod access;
mod bucket;
mod catalog;
mod error;
mod folder;
mod github;
mod location;
mod probe;
mod retry;
mod spool;
mod store;
mod web;
mod wrapper;

pub use access::{Exposure, ProbeReport, obstacles_to_installing, probe, staging_exposure};
pub use bucket::{BucketLocation, ServerSettings, close_connections};
pub use catalog::Links;
pub use error::Error;
pub use folder::FolderStore;
pub use github::GitHubLocation;
pub use location::Location;
pub use probe::accepts_directory_keys;
pub use spool::Spool;
pub use store::{
    Body, Capabilities, Condition, Conditions, ETag, Entry, Head, Listing, ListingPage, Probing,
    Store, Urgency, Written,
};
