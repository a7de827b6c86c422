//! Writes packages, reproducibly: their bytes depend only on their members and one timestamp.
//!
//! Stamping and bundling each describe their result as a `Draft`. Writing a draft hands its members to a
//! [`Packer`], which knows the zip and tar formats.

mod deflate;
mod draft;
mod output;
mod packer;
mod writer;

pub(crate) use deflate::Deflated;
pub(crate) use draft::{Contents, Draft, NewFile, Rewrite};
pub(crate) use output::HashedFile;
pub(crate) use packer::MIN_ZIP64_BYTES;
pub use packer::Packer;
pub(crate) use writer::write;
