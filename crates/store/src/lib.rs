//! Object storage: bytes by key, in a folder, in an S3 bucket, or read-only at a URL.
//!
//! [`Store`] is the interface, and each of its methods states its contract. A [`Location`] names a
//! store and opens it. Each kind of store is a *backend*, and *layers* add retries, tracing and
//! cancellation to any of them. `backend.rs` says how to add a backend.

mod backend;
mod cloud;
mod error;
mod exposure;
mod features;
mod folder;
mod interface;
mod layers;
mod location;
mod object;
mod probe;
mod public;
mod s3;
mod spool;
mod web;

pub use cloud::CloudLocation;
pub use error::Error;
pub use exposure::{Exposure, staging_exposure};
pub use features::accepts_directory_keys;
pub use features::honours_conditions;
pub use folder::FolderStore;
pub use interface::Store;
pub use layers::{Cancellable, Layer, WriteTracker};
pub use location::Location;
pub use object::ETag;
pub use object::{Condition, Entry, Head, Written};
pub use probe::{ProbeReport, probe};
pub use public::obstacles_to_installing;
pub use s3::{S3Location, S3Store};
pub use spool::Spool;
