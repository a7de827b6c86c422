//! Reads, audits, bundles, stamps and writes wheels, source distributions and archives.
//!
//! Reading is kept apart from judging. [`archive`] lists a package's members and [`binary`] parses the binaries
//! among them. [`facts`] runs both in one pass, and [`audit`] judges the facts without reading any file.
//! `loader` simulates a system's dynamic loader, for the audit and for bundling alike.
//! [`bundle`] and [`stamp`] change a package: each fills a draft, which [`write`](mod@write) writes.

pub mod archive;
pub mod audit;
pub mod binary;
pub mod bundle;
mod config_file;
pub mod facts;
mod loader;
mod pkg_config;
mod relative_path;
pub mod stamp;
pub use relative_path::{Inside, PathPattern};
mod inspect;
pub mod summary;
pub mod write;

pub use inspect::audit_path;
