//! nightwheel builds, proves and publishes nightly wheels and native library archives.
//!
//! ARCHITECTURE.md describes the modules and the order in which they may use each other.

pub mod archive;
pub mod audit;
pub mod binary;
pub mod model;
pub mod survey;
