//! A recipe's source: pinned to one revision, and copied for each job.

pub(crate) mod fetch;
mod folder;
mod git;

use std::path::{Path, PathBuf};

pub use folder::{digest_of, folder_without};
use git::Mirror;

use crate::inspect::archive::{self, Container};
use crate::model::{Cancel, Night, Revision, SourceRecord, Timestamp};
use crate::project::{Recipe, SourceSettings};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("`git {command}` failed: {output}")]
    #[diagnostic(help(
        "check `[source]` in the recipe, and that this user can read the repository with no prompt"
    ))]
    Git { command: String, output: String },
    #[error("{url} has no `{revision}`")]
    #[diagnostic(help("name a branch, tag or commit that has been pushed"))]
    NoRevision { url: String, revision: String },
    #[error("{url} has no commit before {time}")]
    #[diagnostic(help("choose a later date, or name a commit with `--commit`"))]
    TooEarly { url: String, time: Timestamp },
    #[error("the recipe `{0}` builds from a folder, which has no commits")]
    #[diagnostic(help("drop `--commit`, or give the recipe a `git` source"))]
    NotGit(crate::model::Name),
    #[error("the patch `{patch}` does not apply: {output}")]
    #[diagnostic(help("refresh it against this night's commit, or drop it if it was merged"))]
    Patch { patch: String, output: String },
    #[error("cannot copy the source: {0}")]
    #[diagnostic(help("check the work folder's permissions and free space"))]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Folder(#[from] archive::Error),
}

/// Which revision a night takes.
#[derive(Debug, Clone)]
pub enum Choice {
    Head,
    /// The last first-parent commit before this time.
    Before(Timestamp),
    Named(String),
}

/// Where sources are cached, and what a folder source never includes.
#[derive(Clone)]
pub struct Cache {
    pub work: PathBuf,
    pub store: Option<PathBuf>,
    pub cancel: Cancel,
}

enum Origin {
    Git(Mirror),
    /// A copy, so that an edit during the night reaches no job.
    Snapshot(PathBuf),
}

pub struct Source {
    origin: Origin,
    pub revision: Revision,
    /// For `SOURCE_DATE_EPOCH`.
    pub time: Timestamp,
}

/// Asks a recipe's repository for its branch or tag. Gives the commit if that is a branch's, and so can move.
pub fn branch_head(recipe: &Recipe, cache: &Cache) -> Result<Option<Revision>, Error> {
    let settings = &recipe.base.source;
    let Some(url) = &settings.git else {
        return Ok(None);
    };
    let reference = match (&settings.tag, &settings.branch) {
        (Some(tag), _) => format!("refs/tags/{tag}"),
        (_, Some(branch)) => format!("refs/heads/{branch}"),
        _ => "HEAD".into(),
    };
    let commit = Mirror::new(url, &recipe.folder, cache).glance(&reference)?;
    Ok((settings.tag.is_none() && settings.commit.is_none()).then_some(Revision::Commit(commit)))
}

impl Source {
    /// `scratch` is a new folder that lives as long as the result.
    pub fn pin(
        recipe: &Recipe,
        choice: &Choice,
        night: Night,
        cache: &Cache,
        scratch: &Path,
    ) -> Result<Self, Error> {
        let settings = &recipe.base.source;
        let Some(url) = &settings.git else {
            if matches!(choice, Choice::Named(_)) {
                return Err(Error::NotGit(recipe.name.clone()));
            }
            let root = recipe.folder.join(settings.path.as_deref().unwrap_or("."));
            let patterns = settings.exclude.clone();
            let original = folder_without(&root, cache, move |name| {
                patterns.iter().any(|pattern| pattern.matches(name))
            })?;
            folder::copy(&original, scratch, &cache.cancel)?;
            let revision =
                Revision::Folder(digest_of(&Container::open(scratch)?.until(&cache.cancel))?);
            return Ok(Self {
                origin: Origin::Snapshot(scratch.to_owned()),
                revision,
                time: night.midnight_utc(),
            });
        };
        let mirror = Mirror::new(url, &recipe.folder, cache);
        let fixed = settings
            .tag
            .as_ref()
            .map(|tag| format!("refs/tags/{tag}"))
            .or_else(|| settings.commit.clone());
        let commit = match (choice, &fixed) {
            (Choice::Named(revision), _) | (_, Some(revision)) => mirror.find(revision)?,
            (Choice::Head, None) => mirror.head(settings.branch.as_deref())?,
            (Choice::Before(time), None) => {
                mirror.last_before(&mirror.head(settings.branch.as_deref())?, *time)?
            }
        };
        Ok(Self {
            time: mirror.time_of(&commit)?,
            revision: Revision::Commit(commit),
            origin: Origin::Git(mirror),
        })
    }

    /// The record of this pin. If the commits since `previous` cannot be listed, it names no
    /// previous commit, so that nobody takes the empty list for the whole.
    pub fn record(&self, previous: Option<Revision>) -> SourceRecord {
        self.record_since(previous)
            .unwrap_or_else(|_| self.bare_record())
    }

    pub(crate) fn record_since(&self, previous: Option<Revision>) -> Result<SourceRecord, Error> {
        let mut record = SourceRecord {
            previous,
            ..self.bare_record()
        };
        if let (Origin::Git(mirror), Some(previous)) = (&self.origin, &record.previous) {
            (record.changes, record.more) = mirror.changes(previous, &self.revision)?;
        }
        Ok(record)
    }

    fn bare_record(&self) -> SourceRecord {
        let url = match &self.origin {
            Origin::Git(mirror) => mirror.public_url(),
            Origin::Snapshot(_) => None,
        };
        SourceRecord {
            commit: self.revision.clone(),
            url,
            previous: None,
            changes: Vec::new(),
            more: 0,
        }
    }

    /// Makes a job's own copy in the new folder `target`, and applies its patches.
    pub fn copy_to(
        &self,
        target: &Path,
        settings: &SourceSettings,
        recipe: &Recipe,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        match &self.origin {
            Origin::Git(mirror) => {
                mirror.check_out(&self.revision.to_string(), target, settings, 0)?
            }
            Origin::Snapshot(snapshot) => {
                folder::copy(&Container::open(snapshot)?, target, cancel)?
            }
        }
        settings
            .patches
            .iter()
            .try_for_each(|patch| git::apply(&recipe.folder.join(patch), target, cancel))
    }
}
