//! GitHub Actions: the workflow, the matrices that it reads, and what a run shows there.

mod annotations;
mod machine;
mod matrix;
mod remote;
mod sign_in;
mod workflow;

pub(super) use annotations::annotate;
pub(super) use matrix::{has_work, limit_warnings, one_matrix, stage_outputs};
pub(super) use remote::{Remote, custom_domain};
pub(super) use workflow::{Workflow, require_shared_store};
