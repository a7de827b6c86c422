//! Turns what a build made into files to publish.
//!
//! `Package::audit` reads a wheel, archive or folder once, and the gate decides whether it may be published and
//! under which platform tags. [`Package::write`] then writes it under its new name, stamped with the night's version.

mod archive;
mod as_is;
mod audited;
mod build_info;
mod contents;
mod error;
mod folder_wheel;
mod gate;
mod input;
mod members;
mod original;
mod other_kinds;
mod pins;
mod project_files;
mod release;
mod reworked;
mod same_build;
mod sdist;
mod settings;
mod version_file;
mod version_files;
mod warning;
mod wheel;

pub use as_is::{contents_of, describe_as_is};
pub use audited::Package;
pub use error::Error;
pub use folder_wheel::{FolderWheel, wheel_from_folders};
pub use input::Identity;
pub use input::Input;
pub use other_kinds::OtherKind;
pub use pins::Siblings;
pub use pins::{Announced, Sibling};
pub use reworked::prove_archive;
pub use same_build::is_same_build;
pub use sdist::{is_sdist, requirements as sdist_requirements};
pub use settings::Stamp;
pub use version_file::{VersionFile, VersionPattern};
