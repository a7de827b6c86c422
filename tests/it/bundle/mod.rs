//! Bundling and debug symbols. The libraries that a package was linked to are taken away before it is run.

mod archives;
mod fixtures;
mod jobs;
mod linux;
mod loaders;
mod macos;
mod random;
mod sdks;
mod symbols;
mod windows;
