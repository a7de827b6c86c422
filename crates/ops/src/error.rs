//! Why an operation stopped. A job that fails is not one of these: it is a result.

use std::net::SocketAddr;
use std::path::PathBuf;

use nightwheel_build::plan::{RequestError, SameVersion};
use nightwheel_build::{config as project, source};
use nightwheel_channel as channel;
use nightwheel_channel::PublishError;
use nightwheel_core::{AliasPath, Key, Night, ParseError, ProjectName, TrackName, Variant};
use nightwheel_package::bundle;
use nightwheel_package::stamp::{self as package, OtherKind};

use crate::index;

/// Why an operation stopped.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] project::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    /// A file to upload cannot be packaged.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Package(#[from] package::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Bundle(#[from] bundle::Error),
    /// `--commit` names something that the source does not have.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Revision(source::Error),
    /// No recipe had a commit on the date. The exit code is that of a failed night.
    #[error(transparent)]
    #[diagnostic(transparent)]
    TooEarly(source::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Index(#[from] index::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Request(#[from] RequestError),
    /// Files cannot be published under the names that they would get.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Naming(PublishError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Collision(SameVersion),

    #[error("there is no track `{name}`")]
    UnknownTrack {
        name: TrackName,
        #[help]
        hint: String,
    },
    #[error("the main channel cannot expire")]
    #[diagnostic(help("name the preview, as in `--track pr-7`"))]
    MainCannotExpire,
    #[error("`{0}` is a `[[track]]` of publish.toml, so it cannot expire")]
    #[diagnostic(help("leave `--expires` out, or give the preview another name"))]
    ConfiguredTrackCannotExpire(TrackName),
    #[error("the track `{0}` exists, and is not a preview")]
    #[diagnostic(help(
        "give the preview another name; `nightwheel settings --track {0} --expires TIME` has that track deleted"
    ))]
    TrackLasts(TrackName),
    #[error("`{0}` is a preview, so its files cannot be those of a `[[track]]`")]
    #[diagnostic(help(
        "give the `[[track]]` another name; or, if you trust the preview's files, \
         keep them with `nightwheel settings --track {0} --unset expires`"
    ))]
    TrackIsPreview(TrackName),
    #[error("publish.toml does not say what the track `{0}` is built from")]
    #[diagnostic(help("give it a `[[track]]` with a `branch`, or name a commit with `--commit`"))]
    TrackHasNoSource(TrackName),
    #[error("the channel cannot have tracks, because its variant `tracks` has their folder")]
    #[diagnostic(help("publish the other branch to a store of its own"))]
    VariantNamedTracks,
    #[error("a preview cannot be promoted, because its code may not have been reviewed")]
    #[diagnostic(help("merge it, and promote a night of its branch"))]
    PromotesPreview,
    #[error("the channel in `--to` is a preview, so the release would be deleted with it")]
    #[diagnostic(help("choose a channel that lasts"))]
    ReleaseInPreview,
    #[error("there is no `NAME/recipe.toml` in `{}`", .0.display())]
    #[diagnostic(help(
        "`nightwheel init` writes a recipe; `nightwheel upload` publishes files that were built elsewhere"
    ))]
    NoRecipes(PathBuf),
    #[error("there is no `{}`", path.display())]
    NoSuchPath {
        path: PathBuf,
        #[help]
        hint: &'static str,
    },
    #[error("`{file}` is not a wheel, and its name says no project and version")]
    UnnamedArchive {
        file: String,
        #[help]
        hint: String,
    },
    #[error(
        "`{file}` is {kind}, and a channel holds only wheels, source distributions and archives of built libraries"
    )]
    #[diagnostic(help(
        "name the wheels alone, as in `dist/*.whl`; to publish this as an archive all the same, unpack it and give the folder"
    ))]
    OtherKind { file: String, kind: OtherKind },
    #[error("`{0}` is a folder, and not a wheel")]
    #[diagnostic(help(
        "name the wheel inside it; if it is an unpacked wheel, run `python -m wheel pack` on it"
    ))]
    FolderNamedLikeWheel(String),
    #[error("`{}` is neither a folder nor a wheel", .0.display())]
    #[diagnostic(help("give `--search` the folder that the library is in"))]
    NotSearchable(PathBuf),
    #[error("the output would change the input `{}`", .0.display())]
    #[diagnostic(help("choose another folder with `--out`"))]
    ChangesInput(PathBuf),
    #[error("two paths would both be written as `{}`", .0.display())]
    #[diagnostic(help("bundle them into different folders"))]
    SameOutput(PathBuf),
    #[error("cannot read the log `{}`: {cause}", path.display())]
    #[diagnostic(help("check the path, or leave `--log` out"))]
    UnreadableLog {
        path: PathBuf,
        #[source]
        cause: std::io::Error,
    },
    #[error("a `[[test]]` of publish.toml is not valid: {0}")]
    #[diagnostic(help("correct its `name` or its `matrix`"))]
    NightTest(#[from] ParseError),
    #[error("`{word}` in `{file}` may be a variant")]
    #[diagnostic(help("say so with `--variant`, or give `--name` to publish it with none"))]
    PossibleVariant { word: String, file: String },
    #[error("the alias `{0}` needs the commit's whole hash")]
    #[diagnostic(help("give `--commit` what `git rev-parse HEAD` prints"))]
    ShortCommit(AliasPath),
    #[error("{loss}")]
    EmptiesIndex {
        loss: Box<IndexLoss>,
        #[help]
        hint: String,
    },
    #[error("that is this config's own channel")]
    #[diagnostic(help("name another store, or adopt what lies in this one with `--in-place`"))]
    OwnChannel,
    #[error("{0} leads to more than 5,000 pages")]
    #[diagnostic(help(
        "name the projects in full with `--project`, or give the URL of one project's page"
    ))]
    TooManyPages(String),
    #[error("the source has no wheels, source distributions or archives that match")]
    #[diagnostic(help(
        "check `--project` and the address, which is one that pip takes for `--index-url` or `--find-links`"
    ))]
    NothingToImport,
    #[error("the store has no wheels to adopt")]
    #[diagnostic(help(
        "set `store.url` to the folder or prefix that holds the index and its files"
    ))]
    NothingToAdopt,
    #[error(
        "the old pages list different files under that name, and a channel has one file for each name"
    )]
    #[diagnostic(help(
        "give each variant a channel of its own, whose `store.url` is that variant's folder"
    ))]
    TwoFilesOfOneName,
    #[error("an `[[alias]]` gives `{file}` the variant `{variant}`, but its version names another")]
    #[diagnostic(help("correct that alias's `variant`, or put `{{variant}}` in its `path`"))]
    AliasOfOtherVariant { file: String, variant: Variant },
    #[error(
        "`{page}` would also list `{gained}`, so its users could get another variant than they do now"
    )]
    #[diagnostic(help(
        "give the `[[alias]]` at that address a `variant`, or put `{{variant}}` in its `path`"
    ))]
    AliasMixesVariants { page: Key, gained: String },
    #[error(
        "`{page}` is the page of the `+{device}` builds, but its `[[alias]]` would also list every other variant"
    )]
    #[diagnostic(help(
        "give that alias `variant = \"{device}\"`, or put `{{variant}}` in its `path`"
    ))]
    AliasLacksVariant { page: Key, device: String },
    #[error(
        "`{path}` names the variant `{variant}`, but its `[[alias]]` would put the default variant's archive there"
    )]
    #[diagnostic(help(
        "give that alias `variant = \"{variant}\"`, or put `{{variant}}` in its `path`"
    ))]
    ArchiveAliasLacksVariant { path: AliasPath, variant: Variant },
    #[error(
        "an `[[alias]]` would put JSON in place of `{0}`, and a web server would still send that file as HTML"
    )]
    #[diagnostic(help(
        "give that alias `form = \"simple\"`, and the index in JSON another `path`"
    ))]
    JsonInPlaceOfHtml(Key),
    #[error(
        "the page stays as it is, because the new one would lack {count} of its files, such as `{example}`"
    )]
    #[diagnostic(help(
        "correct the `[[alias]]` or any error above, or take those links off the old page; then run this again"
    ))]
    PageWouldLose { example: String, count: usize },
    #[error(
        "the page stays as it is, because the store's listing does not show it, so that its files are not known"
    )]
    #[diagnostic(help(
        "delete the object that is named like one of its folders, and run this again"
    ))]
    PageNotListed,
    #[error("the page cannot be written, because `{0}` is a file and not a folder")]
    #[diagnostic(help("move that file to `{0}/index.html`, and run this again"))]
    FileInPlaceOfFolder(Key),
    #[error("the source has no files of that project")]
    #[diagnostic(help("check its spelling, or leave that `--project` out"))]
    NoSuchProject,
    #[error("`{0}` holds no SHA-256")]
    #[diagnostic(help("correct it or delete it"))]
    NotAChecksum(Key),
    #[error("the source is a nightwheel channel, and its ledger cannot be read: {0}")]
    #[diagnostic(help(
        "run this again once it can be; if it is lost, the source's owner rebuilds it with `nightwheel recover`"
    ))]
    SourceLedger(Box<channel::Error>),
    #[error("the channel has other bytes under that name")]
    #[diagnostic(help("a name is never used twice; import it into another channel"))]
    NameHasOtherBytes,
    #[error("the wheels need more than 2,000 projects")]
    #[diagnostic(help("take `[dependencies]` out of publish.toml"))]
    TooManyDependencies,
    #[error("{night} has no {what}")]
    NothingToPromote {
        night: Night,
        what: String,
        #[help]
        hint: String,
    },
    #[error("no version is given for `{0}`")]
    #[diagnostic(help("add `--version {0}=V`, or leave it out with `--project`"))]
    NoReleaseVersion(ProjectName),
    #[error("two files would both be released as `{name}`")]
    SameRelease {
        name: String,
        #[help]
        hint: String,
    },
    #[error("{night} is not fit for a release:\n  {}", objections.join("\n  "))]
    #[diagnostic(help(
        "choose another night, or some of its files with `--recipe`, `--project` or `--variant`; \
         or add `--force` to release it all the same"
    ))]
    Unfit {
        night: Night,
        objections: Vec<String>,
    },
    #[error("the release may not say its own version:\n  {}", .0.join("\n  "))]
    #[diagnostic(help(
        "name a file that has the package's version with `--version-file PATH[=PATTERN]`, \
         or add `--allow-version-mismatch` to release these as they are"
    ))]
    VersionMismatch(Vec<String>),
    #[error("no file has a version to rewrite in `{0}`")]
    #[diagnostic(help(
        "give `--version-file` the member's path inside the package; \
         if its version has an unusual form, add a pattern, as in `PATH='RELEASE = \"(.*)\"'`"
    ))]
    VersionFileNotFound(String),
    #[error("`{0}` exists already, with other bytes")]
    #[diagnostic(help("a release is never replaced, so choose another version or destination"))]
    Released(String),
    #[error("the config has no schedule")]
    #[diagnostic(help("add `[schedule]` with `cron = \"0 2 * * *\"` to publish.toml"))]
    NoSchedule,
    #[error("{0} had a ledger, and now has none")]
    #[diagnostic(help(
        "mount the store again, or run `nightwheel recover` if only its ledger was lost; \
         `nightwheel publish` starts a new channel there"
    ))]
    LedgerVanished(String),
    #[error("the work folder `{}` is inside the store, where users could read sources and unpublished builds", .0.display())]
    #[diagnostic(help("set `work_dir` in publish.toml to a folder outside the store"))]
    WorkFolderInStore(PathBuf),
    #[error("cannot listen on {0}: {1}")]
    #[diagnostic(help("choose a free port"))]
    Listen(SocketAddr, #[source] std::io::Error),

    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space, or set `work_dir`"))]
    WorkFolder(#[source] std::io::Error),
    /// Its message names the file.
    #[error("{0}")]
    #[diagnostic(help("check that path, its permissions, and the free space there"))]
    Io(#[from] std::io::Error),
    #[error("nightwheel itself failed")]
    #[diagnostic(help("please report this, with the message above"))]
    Bug,
}

impl From<PublishError> for Error {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Channel(error) => Self::Channel(error),
            PublishError::Package(error) => Self::Package(error),
            naming => Self::Naming(naming),
        }
    }
}

impl From<nightwheel_store::Error> for Error {
    fn from(error: nightwheel_store::Error) -> Self {
        Self::Channel(error.into())
    }
}

impl Error {
    /// Whether the command line, the config or an input is at fault, so that trying again cannot help.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Channel(error) => error.is_setup(),
            Self::Index(error) => !error.is_outage(),
            Self::WorkFolder(_)
            | Self::Io(_)
            | Self::TooEarly(_)
            | Self::SourceLedger(_)
            | Self::Package(package::Error::Io(_))
            | Self::Bundle(bundle::Error::Io(_) | bundle::Error::Unanswered)
            | Self::Bug => false,
            _ => true,
        }
    }

    /// Whether an unattended run could end like this, so that someone has to be notified.
    /// Whoever has typed a wrong command is there to read the error.
    pub fn needs_notice(&self) -> bool {
        matches!(
            self,
            Self::Config(_)
                | Self::Channel(_)
                | Self::Package(_)
                | Self::Bundle(_)
                | Self::WorkFolder(_)
                | Self::Io(_)
                | Self::Bug
        )
    }
}

/// A change of the default variant that would leave projects with no wheels in `simple/`.
#[derive(Debug)]
pub struct IndexLoss {
    pub(super) current: Variant,
    pub(super) wanted: Option<Variant>,
    pub(super) projects: Vec<ProjectName>,
}

impl std::fmt::Display for IndexLoss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let current = &self.current;
        match &self.wanted {
            Some(wanted) => write!(
                f,
                "changing `default_variant` from `{current}` to `{wanted}`"
            )?,
            None => f.write_str("unsetting `default_variant`")?,
        }
        let projects = backticked(&self.projects);
        write!(f, " would take every wheel of {projects} out of `simple/`")
    }
}

/// Lists names as messages show them: `` `a`, `b` ``.
pub(crate) fn backticked(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}
