//! recipe.toml, which says how to get, build, package and test one project.

mod file;
mod keys;
mod validate;
mod values;

pub use file::Recipe;
pub use keys::RecipeSettings;
pub(crate) use keys::{ArchiveSettings, FetchSettings, SourceSettings, WheelSettings};
pub(crate) use values::Portability;
pub use values::VersionSource;
