//! A source that is a git repository. Each repository, submodules included, has one cached mirror
//! that all jobs share, and each job gets a clone of that.

mod address;
mod checkout;
mod command;
mod history;
mod mirror;
mod patch;
mod upstream;

pub(super) use checkout::check_out;
pub(super) use mirror::Mirror;
pub(super) use patch::apply_patch;
