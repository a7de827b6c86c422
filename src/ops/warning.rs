//! What an operation warns of while it carries on.

use std::collections::BTreeSet;

use super::error::{IndexLoss, backticked};
use crate::model::{FileName, JobId, Name, ProjectName, Revision, Variant};
use crate::source;

/// Something that is probably a mistake, but need not stop the operation.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(super) enum Warning {
    #[error("the files of `{0}` are yanked")]
    #[diagnostic(help("`--force` builds it again"))]
    YankedJob(JobId),
    #[error("no job of the recipe `{0}` runs or publishes anything")]
    #[diagnostic(help("if that is meant, write `publish = false`"))]
    IdleRecipe(Name),
    #[error("this night builds `{recipe}` from {}, and its branch is now at {}", pin.short(), head.short())]
    #[diagnostic(help("`--commit {recipe}={}` moves the night there", head.short()))]
    BranchMoved {
        recipe: Name,
        pin: Revision,
        head: Revision,
    },
    #[error("built from another source than {}: {}", pin.short(), backticked(jobs))]
    #[diagnostic(help("`--force` builds them again"))]
    BuiltFromOtherSource { pin: Revision, jobs: Vec<JobId> },
    #[error("the commits of `{recipe}` since the night before cannot be listed: {source}")]
    CommitsUnknown { recipe: Name, source: source::Error },
    #[error("the channel keeps its default variant for now, because {0}")]
    DefaultVariantDeferred(IndexLoss),
    #[error("no job or wheel has the default variant `{default}`, so `simple/` lacks their wheels")]
    #[diagnostic(help("set `default_variant` to one of {}", backticked(known)))]
    UnknownDefaultVariant {
        default: Variant,
        known: BTreeSet<Variant>,
    },
    #[error("retired {0}, whose recipe was removed")]
    #[diagnostic(help("if that is a mistake, put its recipe.toml back"))]
    Retired(String),

    #[error("`{file}` has no variant, so the index of each variant of `{project}` lists it")]
    #[diagnostic(help(
        "if it is one of them, yank it, and upload it with an option like `--variant {example}`"
    ))]
    NoVariant {
        file: FileName,
        project: ProjectName,
        example: Variant,
    },
    #[error("`{file}` is listed under the variant `{given}`, but its version says `{own}`")]
    VariantMismatch {
        file: FileName,
        given: Variant,
        own: Variant,
    },
    #[error("`{0}` pins one of these wheels at its unstamped version")]
    #[diagnostic(help("upload it again with `--force`; next time, upload them together"))]
    StaleRequirement(FileName),
}
