//! A source that is a git repository. Each repository, submodules included, has one git cache
//! that all jobs share, and each job gets a clone of that.

mod cache;
mod checkout;
mod command;
mod history;
mod upstream;

pub(super) use cache::GitCache;
pub(super) use checkout::apply_patch;
pub(super) use checkout::check_out;
