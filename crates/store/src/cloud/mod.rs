//! The backend for Google Cloud Storage (`gs://`) and Azure Blob Storage (`az://`).
//!
//! `object_store` finds the credentials, signs, lists, and uploads in parts. Its own calls for single objects have no
//! checksum, no conditional copy and no key that ends in `/`, so `objects` sends those requests through the same client.

mod backend;
mod connect;
mod dialect;
mod failure;
mod location;
mod objects;
mod signing;
mod store;

pub use location::CloudLocation;
