//! The git cache of one repository, which is a bare copy in the work folder: fetching into it, and resolving revisions.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nightwheel_core::http::IDLE_TIMEOUT;
use nightwheel_core::{BestEffort, Digest, Revision, files};

use super::command::{Git, absolute, without_credentials};
use super::upstream::Upstream;
use crate::source::{Error, SourceContext};

/// Short, because `ls-remote` is used only for checks, warnings and better error messages.
const LS_REMOTE_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_FETCH_TRIES: u32 = 3;

/// Makes ssh give up on a server that has been silent for about as long as [`IDLE_TIMEOUT`].
const SSH_WITH_TIMEOUTS: &str =
    "core.sshCommand=ssh -o ConnectTimeout=45 -o ServerAliveInterval=15 -o ServerAliveCountMax=2";

/// Where the git cache keeps the last commit that was asked for and is on no branch.
const NAMED: &str = "refs/nightwheel/named";

/// The length of a full SHA-1 hash. A SHA-256 hash is longer.
const FULL_HASH_LENGTH: usize = 40;

/// A repository, and its git cache on this machine.
pub(crate) struct GitCache {
    /// The repository's URL, with any credentials, or its absolute path.
    pub(super) url: String,
    /// The git cache's folder. It is created by the first [`Self::lock`].
    pub(super) path: PathBuf,
    pub(super) context: SourceContext,
    /// A folder that exists, for the commands that need no repository.
    base: PathBuf,
}

impl GitCache {
    /// `url` may be a path, which is relative to `base`.
    pub(crate) fn new(url: &str, base: &Path, context: &SourceContext) -> Self {
        let url = absolute(url, base);
        let name = format!("{}.git", Digest::of(without_credentials(&url)).short());
        Self {
            url,
            path: context.work.git_caches().join(name),
            context: context.clone(),
            base: base.to_owned(),
        }
    }

    /// Whether the repository is a path on this machine.
    pub(super) fn is_local(&self) -> bool {
        Path::new(&self.url).is_absolute() || self.url.starts_with("file:")
    }

    /// Returns the URL to publish. A local path has none, because it means nothing to a reader.
    pub(crate) fn public_url(&self) -> Option<String> {
        if self.is_local() {
            return None;
        }
        Some(without_credentials(&self.url))
    }

    pub(crate) fn is_of_preview(&self) -> bool {
        self.context.work.is_of_preview()
    }

    /// Runs git in the git cache.
    pub(super) fn git(&self) -> Git<'_> {
        Git::new(&self.path, &self.context.cancel)
    }

    /// Waits for the right to write to the git cache, which lasts until the file is dropped. Creates
    /// the git cache if there is none.
    pub(super) fn lock(&self) -> Result<File, Error> {
        fs_err::create_dir_all(&self.path)?;
        let lock = files::open_lock(&self.path.with_extension("lock"))?;
        while let Err(error) = lock.try_lock() {
            let is_held = matches!(error, TryLockError::WouldBlock);
            if !is_held || !self.context.cancel.wait(LOCK_POLL_INTERVAL) {
                return Err(io::Error::from(error).into());
            }
        }
        self.git().check_version()?;
        let is_new = !self.path.join("HEAD").exists();
        self.git().run(&["init", "--quiet", "--bare", "."])?;
        self.remove_stale_git_locks()?;
        if is_new && self.is_of_preview() {
            self.copy_from_nightlies()
                .best_effort("the server has the same commits");
        }
        Ok(lock)
    }

    /// Fills a preview's git cache from that of the nightlies, which is faster than the server.
    ///
    /// The two share no file. A job's clone has hard links to its git cache, through which a step could change it.
    fn copy_from_nightlies(&self) -> Result<(), Error> {
        let name = self.path.file_name().unwrap_or_default();
        let shared = self.context.work.git_caches_of_nightlies().join(name);
        if !shared.is_dir() {
            return Ok(());
        }
        let refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        fetch(self.git(), &shared.to_string_lossy(), &[], &refspecs)
    }

    /// While the git cache is locked nobody else writes to it, so git's own lock files were left by a
    /// run that was killed.
    fn remove_stale_git_locks(&self) -> io::Result<()> {
        let walk = walkdir::WalkDir::new(&self.path).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != "objects") {
            let path = entry?.into_path();
            if path.extension() == Some("lock".as_ref()) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Returns the hash of the commit that `revision` names on the server, and makes sure that the
    /// git cache has it. A full hash that the git cache has needs no network, so a night that is already
    /// pinned can go on while the server is down.
    ///
    /// A branch of a checkout on this machine stands for its upstream, unless it has commits of its own.
    pub(crate) fn resolve(&self, revision: &str) -> Result<String, Error> {
        let _lock = self.lock()?;
        if is_full_hash(revision)
            && let Some(commit) = self.rev_parse(revision)?
        {
            return Ok(commit);
        }
        let mut refspecs = vec!["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        if self.is_local() {
            refspecs.push("+refs/remotes/origin/*:refs/remotes/origin/*");
        }
        self.fetch(&refspecs)?;
        let (name, steps) = steps_from_head(revision).map_or((revision, ""), |it| ("HEAD", it));
        let commit = if let Some(newest) = self.follow_upstream(name)? {
            self.rev_parse(&format!("{newest}{steps}"))?
        } else if name == "HEAD" {
            // The git cache's own `HEAD` says nothing about the server's default branch.
            match self.fetch_reference("HEAD", "refs/nightwheel/head")? {
                Some(head) => self.rev_parse(&format!("{head}{steps}"))?,
                None => None,
            }
        } else if let Some(commit) = self.rev_parse(revision)? {
            Some(commit)
        } else if let Some(tracking) = self.remote_tracking(revision)
            && let Some(commit) = self.rev_parse(&tracking)?
        {
            Some(commit)
        } else if let Some(commit) = self.fetch_from_upstream(revision)? {
            Some(commit)
        } else {
            // A pull request's commit is on no branch.
            self.fetch_reference(revision, NAMED)?
        };
        commit.ok_or_else(|| self.no_revision(revision))
    }

    /// Returns the upstream of `revision`, if the repository is a checkout on this machine.
    pub(super) fn upstream(&self, revision: &str) -> Result<Option<Upstream>, Error> {
        let checkout = Path::new(&self.url);
        if !checkout.is_absolute() {
            return Ok(None);
        }
        Upstream::of(checkout, revision, &self.context.cancel)
    }

    /// Fetches the branches and tags of a checkout's remote. Returns the commit that `revision` then stands for, if it is a
    /// branch that follows one of those.
    fn follow_upstream(&self, revision: &str) -> Result<Option<String>, Error> {
        let Some(upstream) = self.upstream(revision)? else {
            return Ok(None);
        };
        let git = self.git().with_settings(&upstream.settings);
        let refspecs = [
            "+refs/heads/*:refs/remotes/origin/*",
            "+refs/tags/*:refs/tags/*",
        ];
        if let Err(error) = fetch(git, &upstream.url, &[], &refspecs) {
            let depends_on_it = match &upstream.branch {
                Some(branch) => branch.was_fetched,
                None => self.rev_parse(revision)?.is_none(),
            };
            if depends_on_it && !upstream.was_just_fetched() {
                return Err(Error::Upstream {
                    checkout: self.url.clone(),
                    output: error.to_string(),
                });
            }
        }
        let Some(branch) = upstream.branch else {
            return Ok(None);
        };
        let Some(newest) = self.rev_parse(&branch.in_git_cache())? else {
            return Ok(None);
        };
        let is_ancestor = ["merge-base", "--is-ancestor", &branch.local, &newest];
        let has_own_commits = !branch.was_fetched && self.git().look_up(&is_ancestor)?.is_none();
        Ok((!has_own_commits).then_some(newest))
    }

    /// Fetches a reference such as `refs/pull/7/head` from the remote of a checkout, which has none of those itself.
    /// Returns `None` if that cannot be done.
    fn fetch_from_upstream(&self, reference: &str) -> Result<Option<String>, Error> {
        let Some(upstream) = self.upstream(reference)? else {
            return Ok(None);
        };
        let git = self.git().with_settings(&upstream.settings);
        match fetch(git, &upstream.url, &[], &[&format!("+{reference}:{NAMED}")]) {
            Ok(()) => self.rev_parse(NAMED),
            Err(_) => Ok(None),
        }
    }

    /// Returns how many commits of its upstream a checkout's branch lacks, if it is built all the same.
    pub(crate) fn count_left_out(&self, branch: &str, built: &str) -> Result<usize, Error> {
        match self.upstream(branch)?.and_then(|upstream| upstream.branch) {
            Some(branch) if branch.local == built => {
                match self.rev_parse(&branch.in_git_cache())? {
                    Some(newest) => self.count_missing(&newest, built),
                    None => Ok(0),
                }
            }
            _ => Ok(0),
        }
    }

    /// A checkout, such as a CI job's, has most branches only under the name that this returns.
    fn remote_tracking(&self, branch: &str) -> Option<String> {
        let name = branch.strip_prefix("refs/heads/").unwrap_or(branch);
        (self.is_local() && name != "HEAD").then(|| format!("refs/remotes/origin/{name}"))
    }

    /// Returns the hash of the commit that `revision` names in the git cache, if there is one.
    pub(super) fn rev_parse(&self, revision: &str) -> Result<Option<String>, Error> {
        self.git().look_up(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
    }

    /// Returns the hash that a reference has on the server now. It fetches nothing.
    pub(crate) fn ls_remote(&self, reference: &str) -> Result<String, Error> {
        let git = Git::new(&self.base, &self.context.cancel).with_timeout(LS_REMOTE_TIMEOUT);
        git.check_version()?;
        let first_of = |git: Git, url: &str, names: &[&str]| {
            let listing = git.run(&[&["ls-remote", "--end-of-options", url], names].concat())?;
            let hash_of = |name: &&str| {
                let mut lines = listing.lines();
                lines.find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'))
            };
            Ok::<_, Error>(names.iter().find_map(hash_of).map(str::to_owned))
        };
        let tracking = self.remote_tracking(reference);
        let names = Vec::from_iter(std::iter::once(reference).chain(tracking.as_deref()));
        let own = first_of(git, &self.url, &names)?;
        let mut newest = None;
        if let Some(upstream) = self.upstream(reference)?
            && upstream.branch.as_ref().is_none_or(|it| it.was_fetched)
        {
            let branch = upstream.branch.as_ref();
            let name = branch.map_or(reference.to_owned(), |it| format!("refs/heads/{}", it.name));
            newest = match first_of(
                git.with_settings(&upstream.settings),
                &upstream.url,
                &[&name],
            ) {
                Err(_) if upstream.was_just_fetched() => None,
                answer => answer?,
            };
        }
        newest.or(own).ok_or_else(|| self.no_revision(reference))
    }

    /// Fetches the server's `reference` as `local`, and returns its commit. `None` means that the
    /// server can be reached and has no such reference.
    fn fetch_reference(&self, reference: &str, local: &str) -> Result<Option<String>, Error> {
        let Err(error) = self.fetch(&[&format!("+{reference}:{local}")]) else {
            return self.rev_parse(local);
        };
        match self.ls_remote(reference) {
            Err(Error::NoRevision { .. }) => Ok(None),
            _ => Err(error),
        }
    }

    fn fetch(&self, refspecs: &[&str]) -> Result<(), Error> {
        fetch(self.git(), &self.url, &["--prune"], refspecs)
    }

    fn no_revision(&self, revision: &str) -> Error {
        Error::NoRevision {
            url: without_credentials(&self.url),
            revision: revision.to_owned(),
        }
    }
}

fn fetch(git: Git, url: &str, options: &[&str], refspecs: &[&str]) -> Result<(), Error> {
    let mut arguments = Vec::new();
    if !Path::new(url).is_absolute() && !has_custom_ssh(git)? {
        arguments.extend(["-c", SSH_WITH_TIMEOUTS]);
    }
    arguments.extend(["fetch", "--quiet", "--force", "--update-shallow"]);
    arguments.extend(options);
    arguments.extend(["--end-of-options", url]);
    arguments.extend(refspecs);
    let mut tries = 0;
    loop {
        let start = Instant::now();
        let result = git.run(&arguments);
        tries += 1;
        // A refusal comes at once. A late failure is a connection that went silent or broke.
        let is_transient = result.is_err() && start.elapsed() > IDLE_TIMEOUT / 2;
        if !is_transient || tries == MAX_FETCH_TRIES {
            return result.map(drop);
        }
    }
}

/// Whether the user has chosen how git runs ssh.
fn has_custom_ssh(git: Git) -> Result<bool, Error> {
    if std::env::var_os("GIT_SSH").is_some() {
        return Ok(true);
    }
    Ok(git
        .look_up(&["config", "--get", "core.sshCommand"])?
        .is_some())
}

fn is_full_hash(revision: &str) -> bool {
    revision.len() >= FULL_HASH_LENGTH && revision.parse::<Revision>().is_ok()
}

/// Returns the `~2` of `HEAD~2`, or `None` if `revision` is not relative to `HEAD`.
fn steps_from_head(revision: &str) -> Option<&str> {
    let steps = revision.strip_prefix("HEAD")?;
    (steps.is_empty() || steps.starts_with(['~', '^'])).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_whose_name_starts_with_head_is_not_relative_to_it() {
        assert_eq!(steps_from_head("HEAD"), Some(""));
        assert_eq!(steps_from_head("HEAD~2^"), Some("~2^"));
        assert_eq!(steps_from_head("HEADERS"), None);
    }
}
