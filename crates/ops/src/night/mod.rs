//! A night's run. Start at `publish.rs`, which is a whole night from top to bottom.

pub(crate) mod build;
pub(crate) mod diagnosis;
pub(crate) mod expectations;
pub(crate) mod finish;
pub(crate) mod housekeeping;
pub(crate) mod notify;
pub(crate) mod plan;
pub(crate) mod publish;
pub(crate) mod running_log;
pub(crate) mod scheduler;
pub(crate) mod upcoming;
pub(crate) mod versions;
