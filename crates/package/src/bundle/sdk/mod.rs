//! Makes an archive's CMake and pkg-config files work on a machine that has only the archive.
//!
//! `needs` finds what those files ask of the build machine: libraries to link to, other packages, and `headers`.
//! `packages` then takes the other packages out of the files, and `relocate` replaces the machine's paths.

mod headers;
mod names;
mod needs;
mod packages;
mod relocate;
mod supplies;

pub(super) use needs::Needs;
pub(super) use relocate::relocate;
