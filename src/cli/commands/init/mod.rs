//! `nightwheel init`

mod access;
mod command;
mod layout;
mod machine;
mod versions;

pub(crate) use command::Args;
pub(in crate::cli) use command::run;
