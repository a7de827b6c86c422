//! recipe.toml, which says how to get, build, package and test one project.

mod file;
mod keys;
mod msvc;
mod overrides;
mod portability;
mod validate;
mod version;

pub use file::Recipe;
pub use keys::{ArchiveSettings, FetchSettings, Settings, SourceSettings, WheelSettings};
pub use portability::Portability;
pub use version::VersionSource;
