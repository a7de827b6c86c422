//! Makes a job's own clone of a mirror, with its LFS files and submodules.

use std::path::Path;

use super::address::{inherit_credentials, without_credentials};
use super::command::{Git, failure};
use super::mirror::Mirror;
use crate::config::SourceSettings;
use crate::source::Error;

const MAX_SUBMODULE_DEPTH: u8 = 16;

/// Checks `commit` out in the new folder `target`. The clone's objects are hard links, so it costs
/// little, and it still works inside a container or after a copy to another host.
pub(crate) fn check_out(
    mirror: &Mirror,
    commit: &str,
    target: &Path,
    settings: &SourceSettings,
) -> Result<(), Error> {
    let checkout = Checkout {
        mirror,
        target,
        settings,
        depth: 0,
    };
    checkout.create(commit)
}

/// The working tree of one repository: the recipe's own, or a submodule.
struct Checkout<'a> {
    mirror: &'a Mirror,
    target: &'a Path,
    settings: &'a SourceSettings,
    /// How many submodules deep it is.
    depth: u8,
}

/// A submodule as a commit records it.
struct Submodule {
    path: String,
    url: String,
    commit: String,
}

impl Checkout<'_> {
    fn git(&self) -> Git<'_> {
        Git::new(self.target, &self.mirror.cache.cancel)
    }

    fn create(&self, commit: &str) -> Result<(), Error> {
        fs_err::create_dir_all(self.target)?;
        self.clone_mirror(commit)?;
        // Steps can read the clone's config, so it gets no credentials.
        self.set_origin(&without_credentials(&self.mirror.url))?;
        let arguments = ["checkout", "--quiet", "--detach", commit];
        self.git().run(&arguments)?;
        if self.settings.lfs {
            self.pull_lfs_files(commit)?;
        }
        if self.settings.submodules && self.target.join(".gitmodules").is_file() {
            self.check_out_submodules()?;
        }
        Ok(())
    }

    fn clone_mirror(&self, commit: &str) -> Result<(), Error> {
        let _lock = self.mirror.lock()?;
        // A clone of a shallow mirror gets only its branches and tags, and the commit may be on none.
        let arguments = ["update-ref", "refs/heads/nightwheel-pin", commit];
        self.mirror.git().run(&arguments)?;
        self.git().run(&[
            "clone",
            "--quiet",
            "--no-checkout",
            "--config",
            "core.autocrlf=false",
            // The build's own git commands need it too.
            "--config",
            "core.longpaths=true",
            &self.mirror.path.to_string_lossy(),
            ".",
        ])?;
        Ok(())
    }

    fn set_origin(&self, url: &str) -> Result<(), Error> {
        let arguments = ["remote", "set-url", "origin", "--", url];
        self.git().run(&arguments).map(drop)
    }

    /// The files are cached in the mirror. The clone has the credentials only during the pull.
    fn pull_lfs_files(&self, commit: &str) -> Result<(), Error> {
        let _lock = self.mirror.lock()?;
        let git = self.git();
        let storage = self.mirror.path.join("lfs");
        git.run(&["lfs", "install", "--local", "--skip-smudge"])?;
        git.run(&["config", "lfs.storage", &storage.to_string_lossy()])?;
        self.set_origin(&self.mirror.url)?;
        let mut result = git.run(&["lfs", "pull"]);
        // A checkout lacks the files of the commits that only its upstream has.
        if result.is_err()
            && let Some(upstream) = self.mirror.upstream(commit)?
        {
            self.set_origin(&upstream.url)?;
            result = git.with_settings(&upstream.settings).run(&["lfs", "pull"]);
        }
        self.set_origin(&without_credentials(&self.mirror.url))?;
        result.map(drop)
    }

    fn check_out_submodules(&self) -> Result<(), Error> {
        if self.depth == MAX_SUBMODULE_DEPTH {
            let message = format!("they are nested deeper than the limit of {MAX_SUBMODULE_DEPTH}");
            return Err(failure("submodule", &message));
        }
        for Submodule { path, url, commit } in self.submodules()? {
            let full_url = inherit_credentials(&self.mirror.url, &url);
            let mirror = Mirror::new(&full_url, self.target, &self.mirror.cache);
            // As in git, a remote repository may not name a path on this machine.
            if mirror.is_local() && !self.mirror.is_local() {
                let message = format!("`{path}` names a local path, `{url}`");
                return Err(failure("submodule", &message));
            }
            let checkout = Checkout {
                mirror: &mirror,
                target: &self.target.join(path),
                settings: self.settings,
                depth: self.depth + 1,
            };
            checkout.create(&mirror.resolve(&commit)?)?;
        }
        Ok(())
    }

    /// Returns the submodules that `.gitmodules` lists and the commit really has.
    fn submodules(&self) -> Result<Vec<Submodule>, Error> {
        let git = self.git();
        // This resolves relative URLs, and writes them to the clone's config.
        git.run(&["submodule", "--quiet", "init"])?;
        let listing = git.look_up(&[
            "config",
            "--null",
            "--file",
            ".gitmodules",
            "--get-regexp",
            r"^submodule\..*\.path$",
        ])?;
        let mut submodules = Vec::new();
        for setting in listing.unwrap_or_default().split('\0') {
            let Some((path_key, path)) = setting.split_once('\n') else {
                continue;
            };
            let tree_entry = git.run(&["ls-tree", "HEAD", "--", path])?;
            let Some(commit) = submodule_commit(&tree_entry) else {
                continue;
            };
            let url_key = format!("{}url", path_key.trim_end_matches("path"));
            submodules.push(Submodule {
                path: path.to_owned(),
                url: git.run(&["config", "--get", &url_key])?,
                commit: commit.to_owned(),
            });
        }
        Ok(submodules)
    }
}

/// Returns the commit in a line of `git ls-tree`, if that line is a submodule's.
fn submodule_commit(tree_entry: &str) -> Option<&str> {
    let rest = tree_entry.strip_prefix("160000 commit ")?;
    rest.split('\t').next()
}
