//! A source that is a git repository. Each repository, submodules included, has one cached mirror
//! that all jobs share, and each job gets a clone of that.

mod checkout;
mod command;
mod credentials;
mod history;
mod mirror;
mod patch;

pub(super) use checkout::check_out;
pub(super) use mirror::Mirror;
pub(super) use patch::apply_patch;
