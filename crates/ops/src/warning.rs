//! What an operation warns of while it carries on.

use std::collections::BTreeSet;

use nightwheel_build::source;
use nightwheel_core::{AliasPath, FileName, JobId, Name, Night, ProjectName, Revision, Variant};

use crate::error::{IndexLoss, backticked};

/// Something that is probably a mistake, but need not stop the operation.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(super) enum Warning {
    #[error("a file of `{0}` is yanked or removed")]
    #[diagnostic(help("`--force` builds it again"))]
    YankedJob(JobId),
    #[error("these files have no commit, so they will not be at the alias `{0}`")]
    #[diagnostic(help("add `--commit \"$(git rev-parse HEAD)\"`"))]
    NoCommitForAlias(AliasPath),
    #[error("no job of the recipe `{0}` runs or publishes anything")]
    #[diagnostic(help("if that is meant, write `publish = false`"))]
    IdleRecipe(Name),
    #[error("{0}")]
    UnusedPart(String),
    #[error("this night builds `{recipe}` from {}, and its branch is now at {}", pin.short(), head.short())]
    #[diagnostic(help("`--commit {recipe}={}` moves the night there", head.short()))]
    BranchMoved {
        recipe: Name,
        pin: Revision,
        head: Revision,
    },
    #[error(
        "the checkout of `{recipe}` has commits of its own, so it is built as it stands, without {count} of its upstream's commits"
    )]
    #[diagnostic(help("push those commits, or merge the upstream into them"))]
    CheckoutDiverged { recipe: Name, count: usize },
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
    #[error("`{path}` in `{file}` says that its version is `{}`", text.escape_debug())]
    WrongVersion {
        file: FileName,
        path: String,
        text: String,
        #[help]
        hint: String,
    },
    #[error("`{file}` is listed under the variant `{given}`, but its version says `{own}`")]
    VariantMismatch {
        file: FileName,
        given: Variant,
        own: Variant,
    },
    #[error("`{file}` is filed under {own}, the date in its version, and not under {asked}")]
    DatedOtherwise {
        file: String,
        own: Night,
        asked: Night,
    },
    #[error(
        "the version of `{file}` says {own}, which is in the future, so it is filed under {asked}"
    )]
    #[diagnostic(help("check the build machine's clock, and `schedule.timezone`"))]
    DatedInFuture {
        file: String,
        own: Night,
        asked: Night,
    },
    #[error("the recipes cannot be read, so the nights before say what this one expects: {0}")]
    #[diagnostic(help("`nightwheel check` shows the whole error"))]
    RecipesUnreadable(String),
    #[error("the channel has never had the job `{0}`, and no `[[expect]]` lists it")]
    #[diagnostic(help(
        "only files whose `PROJECT-PLATFORM[-VARIANT]` is this id make up for the failure; `retire` forgets it"
    ))]
    UnknownJob(JobId),
    #[error("`{0}` is another build of a removed file's source, and stays published")]
    #[diagnostic(help("remove it too if it has the same fault"))]
    OtherBuildStays(FileName),
    #[error("`{0}` was made by the same job as a removed file, and stays published")]
    #[diagnostic(help("remove it too if it has the same fault"))]
    FileOfSameJobStays(FileName),
    #[error("{night} is no longer complete: {why}")]
    #[diagnostic(help(
        "publish or upload what it lacks with `--force`, or `retire` what it can do without"
    ))]
    NoLongerComplete { night: Night, why: String },
    #[error("{0}")]
    UnusualHistory(String),
}
