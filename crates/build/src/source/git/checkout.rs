//! Makes a job's own clone of a git cache, with its LFS files and submodules, and applies patches.

use std::path::Path;

use nightwheel_core::Cancel;

use super::cache::GitCache;
use super::command::{Git, failure, inherit_credentials, without_credentials};
use crate::config::SourceSettings;
use crate::source::Error;

const MAX_SUBMODULE_DEPTH: u8 = 16;

/// Checks `commit` out in the new folder `target`. The clone's objects are hard links, so it costs
/// little, and it still works inside a container or after a copy to another host.
///
/// With a `reviewed` commit, only the repositories that are its submodules too may be those of `commit`.
pub(crate) fn check_out(
    git_cache: &GitCache,
    commit: &str,
    reviewed: Option<String>,
    target: &Path,
    settings: &SourceSettings,
) -> Result<(), Error> {
    let checkout = WorkingTree {
        git_cache,
        target,
        settings,
        depth: 0,
        reviewed,
    };
    checkout.create(commit)
}

/// The working tree of one repository: the recipe's own, or a submodule.
struct WorkingTree<'a> {
    git_cache: &'a GitCache,
    target: &'a Path,
    settings: &'a SourceSettings,
    /// How many submodules deep it is.
    depth: u8,
    /// For a preview: the commit that the recipe's branch has in this place.
    reviewed: Option<String>,
}

/// A submodule as a commit records it.
struct Submodule {
    path: String,
    url: String,
    commit: String,
    /// For a preview: the commit that the recipe's branch has of it.
    reviewed: Option<String>,
}

impl WorkingTree<'_> {
    fn git(&self) -> Git<'_> {
        Git::new(self.target, &self.git_cache.context.cancel)
    }

    fn create(&self, commit: &str) -> Result<(), Error> {
        fs_err::create_dir_all(self.target)?;
        self.clone_git_cache(commit)?;
        // Steps can read the clone's config, so it gets no credentials.
        self.set_origin(&without_credentials(&self.git_cache.url))?;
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

    fn clone_git_cache(&self, commit: &str) -> Result<(), Error> {
        let _lock = self.git_cache.lock()?;
        // A clone of a shallow git cache gets only its branches and tags, and the commit may be on none.
        let arguments = ["update-ref", "refs/heads/nightwheel-pin", commit];
        self.git_cache.git().run(&arguments)?;
        self.git().run(&[
            "clone",
            "--quiet",
            "--no-checkout",
            "--config",
            "core.autocrlf=false",
            // The build's own git commands need it too.
            "--config",
            "core.longpaths=true",
            &self.git_cache.path.to_string_lossy(),
            ".",
        ])?;
        Ok(())
    }

    fn set_origin(&self, url: &str) -> Result<(), Error> {
        let arguments = ["remote", "set-url", "origin", "--", url];
        self.git().run(&arguments).map(drop)
    }

    /// The files are cached in the git cache. The clone has the credentials only during the pull.
    fn pull_lfs_files(&self, commit: &str) -> Result<(), Error> {
        let _lock = self.git_cache.lock()?;
        let git = self.git();
        let storage = self.git_cache.path.join("lfs");
        git.run(&["lfs", "install", "--local", "--skip-smudge"])?;
        git.run(&["config", "lfs.storage", &storage.to_string_lossy()])?;
        self.set_origin(&self.git_cache.url)?;
        let mut result = git.run(&["lfs", "pull"]);
        // A checkout lacks the files of the commits that only its upstream has.
        if result.is_err()
            && let Some(upstream) = self.git_cache.upstream(commit)?
        {
            self.set_origin(&upstream.url)?;
            result = git.with_settings(&upstream.settings).run(&["lfs", "pull"]);
        }
        self.set_origin(&without_credentials(&self.git_cache.url))?;
        result.map(drop)
    }

    fn check_out_submodules(&self) -> Result<(), Error> {
        if self.depth == MAX_SUBMODULE_DEPTH {
            let message = format!("they are nested deeper than the limit of {MAX_SUBMODULE_DEPTH}");
            return Err(failure("submodule", &message));
        }
        for submodule in self.submodules()? {
            let Submodule {
                path,
                url,
                commit,
                reviewed,
            } = submodule;
            let full_url = inherit_credentials(&self.git_cache.url, &url);
            let git_cache = GitCache::new(&full_url, self.target, &self.git_cache.context);
            // As in git, a remote repository may not name a path on this machine.
            if git_cache.is_local() && !self.git_cache.is_local() {
                let message = format!("`{path}` names a local path, `{url}`");
                return Err(failure("submodule", &message));
            }
            let checkout = WorkingTree {
                git_cache: &git_cache,
                target: &self.target.join(path),
                settings: self.settings,
                depth: self.depth + 1,
                reviewed: reviewed.map(|it| git_cache.resolve(&it)).transpose()?,
            };
            checkout.create(&git_cache.resolve(&commit)?)?;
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
                reviewed: self.reviewed_commit_of(path, &url_key)?,
                path: path.to_owned(),
                url: git.run(&["config", "--get", &url_key])?,
                commit: commit.to_owned(),
            });
        }
        Ok(submodules)
    }

    /// Returns the commit that the reviewed commit has of the submodule at `path`, and fails unless it is the same repository.
    ///
    /// A submodule is fetched with this machine's credentials, so a stranger could otherwise name a private one and read it.
    fn reviewed_commit_of(&self, path: &str, url_key: &str) -> Result<Option<String>, Error> {
        let Some(reviewed) = &self.reviewed else {
            return Ok(None);
        };
        let url_in = |git: Git, commit: &str| {
            let file = format!("{commit}:.gitmodules");
            git.look_up(&["config", "--blob", &file, "--get", url_key])
        };
        let git = self.git_cache.git();
        let tree_entry = git.run(&["ls-tree", reviewed, "--", path])?;
        match submodule_commit(&tree_entry) {
            Some(commit) if url_in(git, reviewed)? == url_in(self.git(), "HEAD")? => {
                Ok(Some(commit.to_owned()))
            }
            _ => Err(Error::UnreviewedSubmodule(path.to_owned())),
        }
    }
}

/// Returns the commit in a line of `git ls-tree`, if that line is a submodule's.
fn submodule_commit(tree_entry: &str) -> Option<&str> {
    let rest = tree_entry.strip_prefix("160000 commit ")?;
    rest.split('\t').next()
}

/// Applies a patch to `folder`. If it does not apply as it is, it is tried with Unix line endings,
/// because a patch that was checked out on Windows has gained CRLF.
pub(crate) fn apply_patch(patch: &Path, folder: &Path, cancel: &Cancel) -> Result<(), Error> {
    let git = Git::new(folder, cancel);
    let apply = |path: &Path| git.run(&["apply", "--whitespace=nowarn", &path.to_string_lossy()]);
    let Err(first_error) = apply(patch) else {
        return Ok(());
    };
    let converted = tempfile::NamedTempFile::new_in(folder)?;
    fs_err::write(converted.path(), to_unix_text(&fs_err::read(patch)?))?;
    if apply(converted.path()).is_ok() {
        return Ok(());
    }
    // The first error is the one about the file that the user has.
    let Error::Git { output, .. } = first_error else {
        return Err(first_error);
    };
    let name = patch.file_name().unwrap_or_default();
    Err(Error::Patch {
        patch: name.to_string_lossy().into_owned(),
        output,
    })
}

/// Drops a UTF-8 byte order mark, and turns CRLF into LF. It works on bytes, because a patch has
/// the encoding of the files that it changes, and decoding would damage any that is not UTF-8.
fn to_unix_text(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let mut converted = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if let Some(content) = line.strip_suffix(b"\r\n") {
            converted.extend(content);
            converted.push(b'\n');
        } else {
            converted.extend(line);
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_byte_order_mark_and_the_line_endings_change() {
        let converted = to_unix_text(b"\xef\xbb\xbf+caf\xe9\r\n-a\rb\n end");
        assert_eq!(converted, b"+caf\xe9\n-a\rb\n end");
    }
}
