//! The backend for an S3 bucket, on AWS or on a compatible server.
//!
//! `store` is the blocking interface. Below it all is async: `bucket` sends single requests, and
//! `upload`, `copy` and `multipart` send those that large objects need. `retry` repeats each
//! request on its own, so one failure never restarts a whole upload or listing.

mod backend;
mod body;
mod bucket;
mod buffers;
mod checksum;
mod connect;
mod copy;
mod credentials;
mod failure;
mod idle;
mod location;
mod multipart;
mod probe;
mod quirks;
mod retry;
mod store;
mod upload;

pub use location::S3Location;
pub use store::S3Store;
