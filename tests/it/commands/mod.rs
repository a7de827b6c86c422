//! The commands that read or change a channel without building, one in each file.

mod bisect;
mod diff;
mod download;
mod import;
mod import_sources;
mod mirror;
mod promote;
mod promote_versions;
mod prune;
pub(crate) mod recover;
mod remove;
mod serve;
mod upload;
mod verify;
mod yank;
