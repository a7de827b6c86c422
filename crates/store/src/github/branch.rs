//! The branch that Pages serves. A push that names the commit that it expects there is the compare-and-swap.
//!
//! A branch that nightwheel has created always has two commits: a fixed root, and a tip that each push replaces.
//! Once anyone else has committed to a branch, nightwheel only adds to its history.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use nightwheel_core::BestEffort;
use parking_lot::Mutex;

use super::api::Api;
use super::git::{Blob, Commit, Edits, LocalRepository};
use super::location::GitHubLocation;
use crate::error::Error;
use crate::store::Written;

/// Each lost race means that another writer has made progress.
const MAX_RACES: u32 = 1000;
/// After a lost race, a writer waits for up to this many times as long as its try took.
const MAX_TRIES_TO_PAUSE: u32 = 8;

/// A push is tried on what was read this recently, without asking again.
const JUST_NOW: Duration = Duration::from_millis(300);

/// The branch as of one commit. It has no commit and no files if the branch does not exist.
#[derive(Default)]
pub(super) struct Tree {
    pub(super) commit: Option<Commit>,
    pub(super) files: BTreeMap<String, Blob>,
}

impl Tree {
    pub(super) fn id(&self) -> Option<&str> {
        self.commit.as_ref().map(|commit| commit.id.as_str())
    }

    /// Returns the files whose paths start with `folder`.
    pub(super) fn below<'a>(
        &'a self,
        folder: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Blob)> {
        let files = self.files.range(folder.to_owned()..);
        files.map_while(move |(path, blob)| Some((path.strip_prefix(folder)?, blob)))
    }

    /// Whether a file at `path` would take the place of a folder, or lie below another file.
    pub(super) fn has_no_place_for(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        path.ends_with('/')
            || self.below(&format!("{path}/")).next().is_some()
            || folders.any(|folder| self.files.contains_key(folder))
    }
}

/// What the server had when it was last asked.
struct Known {
    tree: Arc<Tree>,
    /// When the request was sent.
    asked: Instant,
    /// When its answer had been read.
    answered: Instant,
}

/// One branch of one repository. All stores of a process that are on it share this, and so fetch it once.
pub(super) struct Branch {
    pub(super) api: Api,
    /// `refs/heads/NAME`
    name: String,
    remote: String,
    local: Mutex<Option<Arc<LocalRepository>>>,
    root: OnceLock<Commit>,
    known: Mutex<Option<Known>>,
    /// Makes the threads of this process push in turn, which is cheaper than racing.
    pushing: Mutex<()>,
    /// The last commit whose deployment this process has seen to.
    pub(super) deployed: Mutex<Option<String>>,
}

impl Branch {
    pub(super) fn shared(location: &GitHubLocation) -> Result<Arc<Self>, Error> {
        static OPEN: Mutex<Vec<Weak<Branch>>> = Mutex::new(Vec::new());
        let (remote, name) = (
            location.git_url(),
            format!("refs/heads/{}", location.branch),
        );
        let mut open = OPEN.lock();
        open.retain(|branch| branch.strong_count() > 0);
        let mut others = open.iter().filter_map(Weak::upgrade);
        if let Some(same) = others.find(|it| it.remote == remote && it.name == name) {
            return Ok(same);
        }
        let branch = Arc::new(Self {
            api: Api::new(location)?,
            name,
            remote,
            local: Mutex::default(),
            root: OnceLock::new(),
            known: Mutex::default(),
            pushing: Mutex::default(),
            deployed: Mutex::default(),
        });
        open.push(Arc::downgrade(&branch));
        Ok(branch)
    }

    pub(super) fn local(&self) -> Result<Arc<LocalRepository>, Error> {
        let mut local = self.local.lock();
        if let Some(local) = &*local {
            return Ok(local.clone());
        }
        let created =
            LocalRepository::create(self.remote.clone(), self.api.git_authorization().as_deref())?;
        Ok(local.insert(Arc::new(created)).clone())
    }

    fn root(&self) -> Result<&Commit, Error> {
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let root = self.local()?.make_root()?;
        Ok(self.root.get_or_init(|| root))
    }

    /// Returns the branch as it is now. Threads that call this together share a request.
    pub(super) fn newest(&self) -> Result<Arc<Tree>, Error> {
        let now = Instant::now();
        self.tree_unless(|known| known.asked >= now)
    }

    /// Returns the branch as this process has last seen it, unless that is longer ago than `max_age`.
    pub(super) fn recent(&self, max_age: Duration) -> Result<Arc<Tree>, Error> {
        self.tree_unless(|known| known.answered.elapsed() < max_age)
    }

    /// Asks the server, unless what is known `will_do`.
    fn tree_unless(&self, will_do: impl Fn(&Known) -> bool) -> Result<Arc<Tree>, Error> {
        let mut known = self.known.lock();
        if let Some(known) = known.as_ref().filter(|it| will_do(it)) {
            return Ok(known.tree.clone());
        }
        let asked = Instant::now();
        let tip = self.api.refs(&self.name)?.remove(&self.name);
        let tree = match &*known {
            Some(known) if known.tree.id() == tip.as_deref() => known.tree.clone(),
            _ if tip.is_none() => Arc::default(),
            _ => self.tree_of(self.local()?.fetch(&self.name)?)?,
        };
        let answered = Instant::now();
        Ok(known
            .insert(Known {
                tree,
                asked,
                answered,
            })
            .tree
            .clone())
    }

    fn tree_of(&self, commit: Commit) -> Result<Arc<Tree>, Error> {
        Ok(Arc::new(Tree {
            files: self.local()?.files(&commit)?,
            commit: Some(commit),
        }))
    }

    /// Whether the branch has only the root and `tip`, so that replacing the tip drops nobody else's commit.
    fn is_own(&self, tip: &Commit) -> Result<bool, Error> {
        Ok(tip.is_by_nightwheel && tip.parents == [self.root()?.id.as_str()])
    }

    /// Pushes the edits that `plan` makes for the newest tree. It returns `None` to report a conflict, and is called again after a lost race.
    pub(super) fn update(
        &self,
        plan: impl Fn(&Tree) -> Result<Option<Edits>, Error>,
    ) -> Result<Written, Error> {
        self.api.require_token()?;
        let _turn = self.pushing.lock();
        for races in 1..MAX_RACES {
            let start = Instant::now();
            // If the branch has moved in the meantime, git finds that out before it sends anything.
            let tree = if races == 1 {
                self.recent(JUST_NOW)?
            } else {
                self.newest()?
            };
            let Some(edits) = plan(&tree)? else {
                return Ok(Written::Conflict);
            };
            if edits.is_empty() || self.try_push(&tree, &edits)?.is_some() {
                return Ok(Written::Done);
            }
            let longest =
                start.elapsed().min(Duration::from_secs(3)) * races.min(MAX_TRIES_TO_PAUSE);
            std::thread::sleep(longest.mul_f32(fastrand::f32()));
        }
        Err(Error::unreachable(
            &self.name,
            "other writers were always first",
        ))
    }

    /// Pushes a commit in place of that of `tree`, and returns its id. Returns `None` if the branch has moved.
    fn try_push(&self, tree: &Tree, edits: &Edits) -> Result<Option<String>, Error> {
        let (local, root) = (self.local()?, self.root()?);
        let base = tree.commit.as_ref().unwrap_or(root);
        let parent = if self.is_own(base)? { root } else { base };
        let commit = local.make_commit(&parent.id, base, edits)?;
        let id = commit.id.clone();

        let lease = format!(
            "--force-with-lease={}:{}",
            self.name,
            tree.id().unwrap_or_default()
        );
        let asked = Instant::now();
        if let Err(output) = local.push(&[&lease], &[&format!("{id}:{}", self.name)])? {
            // A push that reports a failure may have taken effect all the same.
            return match self.newest()?.id() {
                Some(tip) if tip == id => Ok(Some(id)),
                tip if tip != tree.id() => Ok(None),
                _ => Err(self.push_failure(&output)),
            };
        }
        let pushed = self.tree_of(commit)?;
        let mut known = self.known.lock();
        // Another thread may have fetched a later commit meanwhile.
        if known.as_ref().is_none_or(|it| it.tree.id() == tree.id()) {
            local
                .note_pushed(&self.name, &id)
                .best_effort("the next fetch is only larger");
            *known = Some(Known {
                tree: pushed,
                asked,
                answered: Instant::now(),
            });
        }
        Ok(Some(id))
    }

    /// Says what it means that a push has failed with this output, although it has lost no race.
    fn push_failure(&self, output: &str) -> Error {
        let says = |phrases: &[&str]| phrases.iter().any(|it| output.contains(it));
        let cause = Vec::from_iter(output.lines().map(str::trim)).join(" ");
        if says(&["error: 429", "HTTP 429", "rate limit"]) {
            Error::throttled(&self.name, cause, Some(Duration::from_mins(1)))
        } else if says(&[
            "error: 403",
            "HTTP 403",
            "Authentication failed",
            "could not read Username",
        ]) {
            self.api.denied(cause)
        } else if says(&["declined", "denying"]) {
            Error::unsuitable(
                format!("the server has declined a push to `{}`: {cause}", self.name),
                "if a rule protects that branch or nightwheel's tags, exempt the token from it, or set another `store.branch`",
            )
        } else {
            Error::unreachable(&self.name, cause).transient()
        }
    }

    /// Returns a commit for a release's tag: one that stays on the branch, and that no other branch descends from.
    pub(super) fn commit_to_tag(&self) -> Result<String, Error> {
        let _turn = self.pushing.lock();
        let tree = self.newest()?;
        match &tree.commit {
            // A tag on a tip would keep all of it alive after it has been replaced.
            Some(tip) if self.is_own(tip)? => Ok(self.root()?.id.clone()),
            Some(tip) if tip.is_by_nightwheel => Ok(tip.id.clone()),
            // The tip may be a commit of the project's own code, from which the branch was made.
            _ => self.try_push(&tree, &Edits::new())?.ok_or_else(|| {
                Error::unreachable(&self.name, "another writer was first").transient()
            }),
        }
    }

    /// Returns the names of the tags that start with `prefix`.
    pub(super) fn tags(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let names = self.api.refs(&format!("refs/tags/{prefix}"))?.into_keys();
        Ok(names
            .map(|name| name["refs/tags/".len()..].to_owned())
            .collect())
    }

    pub(super) fn delete_tags(&self, tags: &[String]) -> Result<(), Error> {
        for tags in tags.chunks(100) {
            let refspecs = Vec::from_iter(tags.iter().map(|tag| format!(":refs/tags/{tag}")));
            let pushed = self
                .local()?
                .push(&[], &Vec::from_iter(refspecs.iter().map(String::as_str)))?;
            pushed.map_err(|output| self.push_failure(&output))?;
        }
        Ok(())
    }

    /// Fails unless the token may push. It changes nothing.
    pub(super) fn check_push_access(&self) -> Result<(), Error> {
        let refspec = format!("+{}:{}", self.root()?.id, self.name);
        let pushed = self.local()?.push(&["--dry-run"], &[&refspec])?;
        pushed.map_err(|output| self.push_failure(&output))
    }
}
