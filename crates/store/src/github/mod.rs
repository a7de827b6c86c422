//! A store in a GitHub repository. Published files and logs are release assets, and all else is on the branch that Pages serves.
//!
//! Start with `objects`, which keeps the two together. `branch` and `git` are its way to the branch, and `releases` to the assets.

mod api;
mod branch;
mod git;
mod location;
mod objects;
mod pages;
mod releases;
mod store;
mod suitability;

pub(crate) use api::TOKEN_VARIABLES;
pub use location::GitHubLocation;
pub(crate) use store::GitHubStore;
