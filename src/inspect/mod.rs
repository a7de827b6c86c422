//! Reads wheels, archives and binaries, and works out what they need of a machine.
//!
//! Reading is kept apart from judging. [`archive`] lists a package's members and [`binary`] parses the binaries
//! among them. [`facts`] runs both in one pass, and [`audit`] judges the facts without reading any file.

pub(crate) mod archive;
pub mod audit;
pub mod binary;
pub mod facts;
mod path;
pub(crate) mod summary;

pub(crate) use path::audit_path;
