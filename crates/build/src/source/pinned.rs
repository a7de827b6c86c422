//! Pins a recipe's source to one revision, records that, and makes each job's copy.

use std::path::{Path, PathBuf};

use nightwheel_channel::format::{Lineage, SourceRecord};
use nightwheel_core::{Cancel, Night, Revision, Timestamp, Version, text};
use nightwheel_package::archive::Container;

use super::error::Error;
use super::folder::{self, SourceContext, digest_of, folder_without};
use super::git::{self, GitCache};
use crate::config::{Recipe, SourceSettings};

/// Which revision a night pins. A recipe's `tag` or `commit` overrides all but [`RevisionChoice::Named`].
#[derive(Debug, Clone)]
pub enum RevisionChoice {
    /// The newest commit of the recipe's branch.
    Head,
    /// The branch's last first-parent commit before this time.
    Before(Timestamp),
    /// A commit, branch or tag, as git spells it.
    Named(String),
}

/// Where the jobs' copies come from.
enum Origin {
    Git(GitCache),
    /// A copy of a folder source, so that an edit during the night reaches no job.
    Snapshot(PathBuf),
}

/// A source that is pinned to one revision.
pub struct SourceTree {
    origin: Origin,
    /// The commit, or the digest of the folder.
    pub revision: Revision,
    /// The value for `SOURCE_DATE_EPOCH`: the commit's time, or the night's midnight for a folder.
    pub time: Timestamp,
    /// The branch that the recipe follows, if it does not name a tag or a commit.
    branch: Option<String>,
}

/// Checks that a recipe's repository has its branch or tag, without fetching anything. Returns the
/// branch's newest commit, or `None` if the recipe does not follow a branch.
pub fn branch_head(recipe: &Recipe, context: &SourceContext) -> Result<Option<Revision>, Error> {
    let settings = &recipe.base.source;
    let Some(url) = &settings.git else {
        return Ok(None);
    };
    let commit = GitCache::new(url, &recipe.folder, context).ls_remote(&reference(settings))?;
    Ok(settings
        .follows_branch()
        .then_some(Revision::Commit(commit)))
}

/// Returns the full name of the recipe's tag, or else of its branch.
fn reference(settings: &SourceSettings) -> String {
    if let Some(tag) = &settings.tag {
        format!("refs/tags/{tag}")
    } else if let Some(branch) = &settings.branch {
        format!("refs/heads/{branch}")
    } else {
        "HEAD".into()
    }
}

/// Returns the hash of the commit that `choice` and the recipe's settings select.
fn choose_commit(
    git_cache: &GitCache,
    settings: &SourceSettings,
    choice: &RevisionChoice,
) -> Result<String, Error> {
    if let RevisionChoice::Named(revision) = choice {
        return git_cache.resolve(revision);
    }
    if settings.tag.is_some() {
        return git_cache.resolve(&reference(settings));
    }
    if let Some(commit) = &settings.commit {
        return git_cache.resolve(commit);
    }
    let head = git_cache.resolve(&reference(settings))?;
    match choice {
        RevisionChoice::Before(time) => git_cache.last_commit_before(&head, *time),
        RevisionChoice::Head | RevisionChoice::Named(_) => Ok(head),
    }
}

impl SourceTree {
    /// Pins a recipe's source. A folder source is copied to `scratch`, a new folder that must
    /// outlive the result.
    pub fn pin(
        recipe: &Recipe,
        choice: &RevisionChoice,
        night: Night,
        context: &SourceContext,
        scratch: &Path,
    ) -> Result<Self, Error> {
        let settings = &recipe.base.source;
        let Some(url) = &settings.git else {
            if matches!(choice, RevisionChoice::Named(_)) {
                return Err(Error::NotGit(recipe.name.clone()));
            }
            return Self::snapshot(recipe, night, context, scratch);
        };
        let git_cache = GitCache::new(url, &recipe.folder, context);
        let commit = choose_commit(&git_cache, settings, choice)?;
        Ok(Self {
            time: git_cache.commit_time(&commit)?,
            revision: Revision::Commit(commit),
            origin: Origin::Git(git_cache),
            branch: settings
                .follows_branch()
                .then(|| settings.branch.clone().unwrap_or("HEAD".into())),
        })
    }

    /// Pins a folder source, by copying it to `scratch`.
    fn snapshot(
        recipe: &Recipe,
        night: Night,
        context: &SourceContext,
        scratch: &Path,
    ) -> Result<Self, Error> {
        let settings = &recipe.base.source;
        let root = recipe.folder.join(settings.path.as_deref().unwrap_or("."));
        let patterns = settings.exclude.clone();
        let is_excluded = move |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let original = folder_without(&root, context, is_excluded)?;
        folder::copy(&original, scratch, &context.cancel)?;
        let digest = digest_of(&Container::open(scratch)?.until(&context.cancel))?;
        Ok(Self {
            origin: Origin::Snapshot(scratch.to_owned()),
            revision: Revision::Folder(digest),
            time: night.midnight_utc(),
            branch: None,
        })
    }

    /// Returns the record of this pin, with the commits since `previous`. If those cannot be listed,
    /// it names no previous commit, so that the empty list is not read as "nothing changed".
    pub fn record(&self, previous: Option<Revision>) -> SourceRecord {
        self.record_since(previous)
            .unwrap_or_else(|_| self.record_without_history())
    }

    /// Like [`Self::record`], but a failure to list the commits is an error.
    pub fn record_since(&self, previous: Option<Revision>) -> Result<SourceRecord, Error> {
        let mut record = self.record_without_history();
        if let (Origin::Git(git_cache), Some(previous)) = (&self.origin, &previous) {
            let log = git_cache.log(previous, &self.revision)?;
            record.changes = log.newest;
            record.more = log.omitted;
        }
        record.previous = previous;
        Ok(record)
    }

    /// Compares the commit's history with that of `previous`, and if it was `named`, with the recipe's branch.
    pub fn lineage(
        &self,
        recipe: &Recipe,
        previous: Option<&Revision>,
        named: bool,
    ) -> Result<Lineage, Error> {
        let mut lineage = Lineage::default();
        let (Origin::Git(git_cache), Revision::Commit(commit)) = (&self.origin, &self.revision)
        else {
            return Ok(lineage);
        };
        if let Some(Revision::Commit(previous)) = previous {
            lineage.dropped = git_cache.count_missing(previous, commit)?;
            if lineage.dropped > 0 {
                lineage.fork = git_cache.fork(previous, commit)?;
            }
        }
        let settings = &recipe.base.source;
        // A commit that the git cache has can be built while the server is down, and is then not judged.
        if named
            && settings.follows_branch()
            && let Ok(head) = git_cache.resolve(&reference(settings))
        {
            lineage.off_branch = git_cache.count_missing(commit, &head)? > 0;
        }
        Ok(lineage)
    }

    /// Returns how many commits of its upstream are left out, because the source is a checkout with commits of its own.
    pub fn commits_left_out(&self, recipe: &Recipe) -> Result<usize, Error> {
        match (&self.origin, &self.revision) {
            (Origin::Git(git_cache), Revision::Commit(commit)) => {
                git_cache.count_left_out(&reference(&recipe.base.source), commit)
            }
            _ => Ok(0),
        }
    }

    /// Returns the version in the nearest tag that matches `glob`. A folder has none.
    pub fn last_tag(&self, glob: &str) -> Result<Option<Version>, Error> {
        match &self.origin {
            Origin::Git(git_cache) => Ok(git_cache
                .last_tag(&self.revision.to_string(), glob)?
                .map(|(_, it)| it)),
            Origin::Snapshot(_) => Ok(None),
        }
    }

    /// Returns the number of commits since that tag.
    pub fn distance(&self, glob: &str) -> Result<Option<u64>, Error> {
        match &self.origin {
            Origin::Git(git_cache) => git_cache.distance(&self.revision.to_string(), glob),
            Origin::Snapshot(_) => Ok(None),
        }
    }

    /// Returns the text of one of the source's files, before any patch, or `None` if there is no such file.
    pub fn read(&self, path: &str) -> Result<Option<String>, Error> {
        match &self.origin {
            Origin::Git(git_cache) => git_cache.read(&self.revision.to_string(), path),
            Origin::Snapshot(folder) if folder.join(path).is_file() => Ok(Some(
                text::decode(&fs_err::read(folder.join(path))?).into_owned(),
            )),
            Origin::Snapshot(_) => Ok(None),
        }
    }

    fn record_without_history(&self) -> SourceRecord {
        let url = match &self.origin {
            Origin::Git(git_cache) => git_cache.public_url(),
            Origin::Snapshot(_) => None,
        };
        SourceRecord {
            commit: self.revision.clone(),
            url,
            branch: self.branch.clone(),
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
            Origin::Git(git_cache) => {
                let has_strangers_submodules = git_cache.is_of_preview() && settings.submodules;
                let reviewed = has_strangers_submodules
                    .then(|| choose_commit(git_cache, &recipe.base.source, &RevisionChoice::Head))
                    .transpose()?;
                let commit = self.revision.to_string();
                git::check_out(git_cache, &commit, reviewed, target, settings)?;
            }
            Origin::Snapshot(snapshot) => {
                folder::copy(&Container::open(snapshot)?, target, cancel)?;
            }
        }
        for patch in &settings.patches {
            git::apply_patch(&recipe.folder.join(patch), target, cancel)?;
        }
        Ok(())
    }
}
