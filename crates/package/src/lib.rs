//! Reads wheels, archives and binaries, and works out what they need of a machine.
//!
//! Reading is kept apart from judging. [`archive`] lists a package's members and [`binary`] parses the binaries
//! among them. [`facts`] runs both in one pass, and [`audit`] judges the facts without reading any file.

pub mod archive;
pub mod audit;
pub mod binary;
pub mod bundle;
pub mod facts;
mod relative_path;
pub mod stamp;
pub use relative_path::{Inside, PathPattern};
mod path;
pub mod summary;

pub use path::audit_path;
