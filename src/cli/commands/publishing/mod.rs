//! The commands that plan, build and publish files.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod daemon;
pub(crate) mod import;
pub(crate) mod plan;
pub(crate) mod promote;
pub(crate) mod publish;
pub(crate) mod upload;
