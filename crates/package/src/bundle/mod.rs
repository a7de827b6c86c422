//! Makes a package portable: copies in the libraries that it needs, and takes its debug information out.
//!
//! [`rework`] is the whole of it. `find` follows the needs on a [`Machine`], `placement` decides where each copy goes
//! and how each binary finds it, `edit` changes the binaries, and `sdk` an archive's CMake and pkg-config files. The
//! changes collect in a `WorkingCopy`, which becomes the draft of a new package. docs/bundling.md has the rules.

mod binary;
mod edit;
mod error;
mod flow;
mod placement;
mod python;
mod request;
mod sbom;
mod sdk;
mod symbols;

pub(crate) mod find;
pub(crate) mod machine;
mod working_copy;

pub use error::Error;
pub use find::suppliers::{GPU_DRIVER_LIBRARIES, is_drivers_or_pythons};
pub use flow::rework;
pub use machine::{Found, Lookup, Machine, ThisMachine};
pub use request::{BundledLibrary, Request, Reworked};
pub(crate) use sbom::FILE_NAME as SBOM_FILE_NAME;
pub use symbols::describe_same_code;
