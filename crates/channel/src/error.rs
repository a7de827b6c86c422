//! The errors of reading and changing a channel.

use nightwheel_core::{FileName, Key, Name, Night, TrackName, Variant};
use nightwheel_store as store;

use crate::sign::{self, KEY_VARIABLE, OLD_KEY_VARIABLE};

/// Why a channel could not be read or changed.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// A request to the store failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
    /// The signing key is unusable.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sign(#[from] sign::Error),
    /// Pruning would leave no files.
    #[error("pruning would remove every file of the channel")]
    #[diagnostic(help("publish a night or `keep` one first"))]
    WouldEmpty,
    #[error(
        "a new variant cannot be named `{0}`, because the store needs that name for a folder of its own"
    )]
    #[diagnostic(help("choose another name"))]
    ReservedVariant(Variant),
    #[error("two `[[alias]]` tables would both write `{0}`")]
    #[diagnostic(help("give one of them another `path`"))]
    AliasesCollide(Key),
    #[error("an `[[alias]]` would write `{0}`, where the store has a page or a folder of its own")]
    #[diagnostic(help("give it another `path`"))]
    AliasOnOwnPage(Key),
    #[error("an `[[alias]]` would overwrite `{0}`, which nightwheel did not write")]
    #[diagnostic(help(
        "`nightwheel import --in-place` takes over the index that is there; otherwise move that object away, or choose another `path`"
    ))]
    AliasOnForeignObject(Key),
    #[error("the `[[alias]]` at `{path}` fits the archives of both `{}` and `{}`", targets[0], targets[1])]
    #[diagnostic(help("choose one with its `project`, `platform` or `variant`"))]
    AmbiguousAlias { path: Key, targets: [String; 2] },
    /// A page's template failed.
    #[error("cannot render a page: {0:#}")]
    Render(#[from] minijinja::Error),
    /// The store has a format of a later release. Holds the format's number.
    #[error("the store has format {0}, which this nightwheel does not know")]
    #[diagnostic(help("use a newer nightwheel; the store was left as it is"))]
    NewerFormat(u64),
    #[error("`{key}` is damaged: {cause}")]
    #[diagnostic(help(
        "the channel's owner can rebuild it with `nightwheel recover`; \
         `--dry-run` shows what that would do"
    ))]
    /// An object does not parse or contradicts the rest of the store. `recover` can fix it.
    Damaged { key: Key, cause: String },
    #[error("`tracks/previews.json` is damaged: {0}")]
    #[diagnostic(help(
        "the channel's owner can rebuild it with `nightwheel recover --track main`"
    ))]
    PreviewsDamaged(String),
    #[error("{store} has `{page}` but no `ledger.json`")]
    #[diagnostic(help(
        "if the ledger was lost, `nightwheel recover` rebuilds it; \
         if that is an index of yours, `nightwheel import --in-place` adopts it; \
         otherwise give nightwheel a folder or prefix of its own"
    ))]
    /// The store has content but no ledger.
    NotOurs { store: String, page: Key },
    #[error("the store ignores conditional writes, so two publishers at once would lose files")]
    #[diagnostic(help(
        "if only one runs at a time, set `conditional_writes = false` under `[store]`"
    ))]
    /// The store does not support compare-and-swap.
    NoConditions,
    #[error("the channel is signed with the key {0}, and this run does not have that key")]
    #[diagnostic(help(
        "put it in `{KEY_VARIABLE}`, or in `{OLD_KEY_VARIABLE}` to hand over to a new one"
    ))]
    /// This run cannot sign with the channel's key. Holds the public key.
    WrongKey(String),
    #[error("`{0}` has no valid signature by the key")]
    #[diagnostic(help(
        "check that the key is the channel's; if it is, someone without it has changed the store"
    ))]
    /// The signature of the ledger or of a record is missing or wrong.
    BadSignature(Key),
    #[error("`{name}` was published on {date} with different bytes")]
    #[diagnostic(help(
        "a published file never changes; \
         `--force` publishes these bytes under the next build number"
    ))]
    /// A file's name has already been used for other bytes.
    NameTaken { name: Box<FileName>, date: Night },
    #[error("the recipe `{recipe}` has published `{name}` from another source")]
    #[diagnostic(help(
        "if the two recipes build different branches, keep one, and give the other branch a `[[track]]` in publish.toml"
    ))]
    NameOfOtherRecipe { name: Box<FileName>, recipe: Name },
    #[error("`tracks/{0}/` holds `{1}`, which nightwheel did not write")]
    #[diagnostic(help(
        "a preview is deleted with all that is in its folder, so choose another name"
    ))]
    PreviewOnForeignObject(TrackName, Key),
    #[error("the preview `{0}` has expired, and its deletion began while this run was starting")]
    #[diagnostic(help("run the command again with `--expires`"))]
    PreviewExpired(TrackName),
    #[error("the preview has moved on to another commit, so this build is not published")]
    #[diagnostic(help("the run of that commit builds the job"))]
    PreviewMovedOn,
    #[error("`{0}` is published already, for another binary that has the same build id")]
    #[diagnostic(help(
        "a debugger could not tell the two apart; link with `-Wl,--build-id=sha1`, which derives the id from the contents"
    ))]
    /// A build id has already been used for other code.
    BuildIdTaken(Key),
    #[error("`{0}` cannot be published from this machine: {1}")]
    #[diagnostic(help("its project and its variant become folders, so rename that one"))]
    FolderName(Box<FileName>, std::io::Error),
    #[error("`{0}` has been pruned")]
    #[diagnostic(help("`--force` publishes it again, under the next build number"))]
    Pruned(Night),
    /// A file that is gone keeps its name.
    #[error("`{0}` has been pruned or removed, and its name stays taken")]
    #[diagnostic(help("`--force` publishes it again, under the next build number"))]
    NameOfGoneFile(Box<FileName>),
    #[error("there is no `ledger.json` at {0}")]
    #[diagnostic(help(
        "if the ledger was lost, run `nightwheel recover`; if the channel is new, publish a night; \
         otherwise name the channel's root, not its index, and start a URL with `http://` or `https://`"
    ))]
    /// There is no channel at this address.
    NoLedger(String),
    #[error("the channel has no {0}")]
    #[diagnostic(help(
        "`nightwheel status` lists its jobs, its front page its nights, \
         and each night's page its files"
    ))]
    /// The channel lacks the night, job or file that this describes.
    NoSuch(String),
    #[error("other publishers kept changing the store first")]
    #[diagnostic(help(
        "run the command again; if it happens with one publisher, run `nightwheel check`"
    ))]
    /// Every attempt to commit ended in a conflict.
    Contended,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl Error {
    /// Returns the error for an object that cannot be used as it is.
    pub(super) fn damaged(key: Key, cause: &dyn std::fmt::Display) -> Self {
        Self::Damaged {
            key,
            cause: cause.to_string(),
        }
    }

    /// Returns the error for a ledger of `generation` in a store that has `reached` a later one.
    pub(super) fn stale_ledger(generation: u64, reached: u64) -> Self {
        let cause = format!(
            "it is older than the store: it has generation {generation}, \
             and the store has reached {reached}"
        );
        Self::damaged(Key::ledger(), &cause)
    }

    /// Returns the error for an object that should exist and does not.
    pub(super) fn missing(key: &Key) -> Self {
        Self::Store(store::Error::Missing {
            key: key.to_string(),
        })
    }

    /// Whether the config or the environment is wrong, so that running again will not help.
    pub fn is_setup(&self) -> bool {
        use store::Error::{Denied, NoBucket, ReadOnly, Unsuitable};
        matches!(
            self,
            Self::Store(NoBucket { .. } | Denied { .. } | ReadOnly | Unsuitable(_))
                | Self::NewerFormat(_)
                | Self::NotOurs { .. }
                | Self::AliasesCollide(_)
                | Self::AliasOnOwnPage(_)
                | Self::AliasOnForeignObject(_)
                | Self::AmbiguousAlias { .. }
                | Self::NoConditions
                | Self::PreviewOnForeignObject(..)
                | Self::FolderName(..)
                | Self::WrongKey(_)
                | Self::Sign(_)
        )
    }
}
