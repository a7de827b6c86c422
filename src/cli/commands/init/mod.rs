//! `nightwheel init`

mod access;
mod cmake;
mod command;
mod layout;
mod machine;
mod on_github;
mod steps;
mod versions;

pub(crate) use command::Args;
pub(in crate::cli) use command::run;
