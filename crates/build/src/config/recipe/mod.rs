//! recipe.toml, which says how to get, build, package and test one project.

mod file;
mod keys;
mod validate;
mod values;

pub use file::Recipe;
pub use keys::{ArchiveSettings, FetchSettings, RecipeSettings, SourceSettings, WheelSettings};
pub use values::{Portability, VersionSource};
