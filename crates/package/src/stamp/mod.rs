//! Turns what a build made into files to publish.
//!
//! `Package::audit` reads a wheel, archive or folder once, and the gate decides whether it may be published and
//! under which platform tags. [`Package::write`] then writes it under its new name, stamped with the night's version.

mod as_is;
mod build_info;
mod contents;
mod error;
mod gate;
mod input;
pub(crate) mod kinds;
mod package;
mod poetry;
mod project_files;
mod settings;
mod siblings;
mod verdict;
mod versions;

pub use as_is::{contents_of, describe_as_is};
pub use contents::is_same_build;
pub use error::Error;
pub use input::OtherKind;
pub use input::{EarlierFile, Identity, Input, TopFolder};
pub use kinds::folder_wheel::{FolderWheel, wheel_from_folders};
pub use kinds::sdist::{is_sdist, requirements as sdist_requirements};
pub use package::Package;
pub use settings::Stamp;
pub use siblings::{Announced, Sibling, Siblings};
pub use verdict::prove_archive;
pub use versions::{
    OldVersion, ReleaseVersions, VersionDoubt, VersionFile, VersionPattern, WrongVersion,
    is_same_name, without_cmake_comments,
};
