//! What a repository must be like to hold a channel, and what cannot be kept in one.

use nightwheel_core::{Area, Key};
use reqwest::Method;
use serde::Deserialize;

use super::branch::Tree;
use super::objects::Objects;
use super::releases::{asset_name, immutable_releases, renamed};
use crate::catalog::night_of_asset;
use crate::error::Error;

/// An asset must be smaller than this.
const ASSET_SIZE_LIMIT: u64 = 2 << 30;
/// GitHub refuses a push that has a larger file.
const MAX_FILE_SIZE: u64 = 100 << 20;
/// Pages serves a site of up to 1 GB. A tenth is kept for the commits that prune it.
const MAX_SITE_SIZE: u64 = 900_000_000;

/// An older script may have left hundreds of tags that look like the channel's, and each takes a request.
const MAX_TAGS_TO_LOOK_AT: usize = 3;

#[derive(Deserialize)]
struct Repository {
    private: bool,
    default_branch: String,
}

#[derive(Deserialize)]
struct Setting {
    enabled: bool,
}

/// Fails if an object cannot be written at all.
pub(super) fn check_writable(key: &Key, size: u64) -> Result<(), Error> {
    if key.as_str().starts_with(Key::SYMBOLS)
        && key
            .checksummed_file()
            .as_ref()
            .unwrap_or(key)
            .is_debug_file()
    {
        return Err(Error::unsuitable(
            "a store on GitHub cannot hold debug files, because debuggers ask for them at fixed paths",
            "publish the files without their debug files, or publish to a bucket",
        ));
    }
    let is_asset = night_of_asset(key).is_some();
    if is_asset && size >= ASSET_SIZE_LIMIT {
        return Err(Error::unsuitable(
            format!(
                "`{}` has {size} bytes, and a release asset on GitHub must be smaller than 2 GiB",
                asset_name(key)
            ),
            "split it, build it for fewer GPU architectures, or publish to a bucket",
        ));
    }
    let name = key.as_str().rsplit('/').next().unwrap_or_default();
    if is_asset && key.area() == Some(Area::Files) && asset_name(key) != name {
        return Err(renamed(name, &asset_name(key)));
    }
    if !is_asset && size > MAX_FILE_SIZE {
        return Err(Error::unsuitable(
            format!(
                "`{key}` has {size} bytes, and GitHub takes no file of over 100 MiB on a branch"
            ),
            "keep fewer nights with `retention.nights`, or publish to a bucket",
        ));
    }
    Ok(())
}

/// Fails if the branch is too large for Pages to serve more.
pub(super) fn check_site_has_room(tree: &Tree, branch: &str) -> Result<(), Error> {
    let size: u64 = tree.files.values().map(|blob| blob.size).sum();
    if size > MAX_SITE_SIZE {
        return Err(Error::unsuitable(
            format!(
                "the branch `{branch}` holds {} MB, and GitHub Pages serves no site of over 1 GB",
                size / 1_000_000
            ),
            "lower `retention.nights` or `retention.grace` and run `nightwheel prune`, or give the nightly builds a repository of their own",
        ));
    }
    Ok(())
}

impl Objects {
    fn has_catalogs(&self, tree: &Tree) -> bool {
        tree.below(&self.location.path(Key::CATALOGS))
            .next()
            .is_some()
    }

    /// Whether the server states the SHA-256 of each upload. GitHub does, and Gitea does not.
    pub(super) fn has_digests(&self) -> Result<bool, Error> {
        Ok(self.branch.api.call(Method::GET, "")?.is_from_github())
    }

    /// Fails if the repository cannot hold a channel. One that has a channel already is taken on trust, unless the check is `thorough`.
    pub(super) fn check_repository(&self, tree: &Tree, thorough: bool) -> Result<(), Error> {
        let api = &self.branch.api;
        api.require_token()?;
        if self.has_catalogs(tree) && !thorough {
            return Ok(());
        }
        let repository: Repository = api.repository()?;
        if repository.private {
            return Err(Error::unsuitable(
                "the repository is private, and pip cannot download a private repository's release assets",
                "give the nightly builds a public repository of their own, or publish to a bucket",
            ));
        }
        // The first branch of an empty repository becomes its default one, and has no code.
        let has_code = tree.commit.is_some() && !self.has_catalogs(tree);
        if repository.default_branch == self.location.branch && has_code {
            return Err(Error::unsuitable(
                format!(
                    "`{}` is the repository's default branch, where `git describe` would find the nights' tags",
                    self.location.branch
                ),
                "set `store.branch` to a branch that holds no code, such as `gh-pages`",
            ));
        }
        self.check_not_wiped()?;
        if thorough {
            self.branch.check_push_access()?;
            // Only an administrator may read this. For others, the first release shows it.
            if let Ok(Some(Setting { enabled: true })) = api.get("/immutable-releases") {
                return Err(immutable_releases());
            }
        }
        Ok(())
    }

    /// Fails if the channel has releases, and nothing on the branch. A new channel there would drop their files from the index.
    fn check_not_wiped(&self) -> Result<(), Error> {
        // A night's catalog is pushed before its release is created, so the tags are read first.
        let tags = self.releases.tags()?;
        if tags.is_empty() || self.has_catalogs(&*self.branch.newest()?) {
            return Ok(());
        }
        for (_, tag) in tags.iter().rev().take(MAX_TAGS_TO_LOOK_AT) {
            if !self.releases.has(tag)? {
                continue;
            }
            return Err(Error::unsuitable(
                format!(
                    "the channel has the release `{tag}`, but its files are gone from the branch `{}`; a tool that deploys a site may have deleted them",
                    self.location.branch
                ),
                format!(
                    "bring `{}` back from an earlier commit, which {}/activity lists, and have that tool keep it; to start afresh, delete the channel's releases",
                    self.location.path(""),
                    self.location.web_url()
                ),
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::github::git::Blob;

    #[test]
    fn sizes_are_limited_as_github_documents_for_assets_and_for_files() {
        let fits = |key: &str, size| check_writable(&key.parse().unwrap(), size).is_ok();
        let wheel = "files/2026-06-01/0123456789ab/p-1+cpu-py3-none-any.whl";
        assert!(fits(wheel, 2_147_483_647) && !fits(wheel, 2_147_483_648));
        assert!(
            fits("simple/p/index.html", 104_857_600) && !fits("simple/p/index.html", 104_857_601)
        );
    }

    #[test]
    fn a_branch_takes_no_more_files_once_it_is_close_to_the_size_that_pages_serves() {
        let has_room = |megabytes: u64| {
            let blob = Blob {
                id: String::new(),
                size: megabytes * 500_000,
            };
            let files = ["docs/video.mp4", "nightly/ledger.json"]
                .map(|path| (path.to_owned(), blob.clone()));
            check_site_has_room(
                &Tree {
                    commit: None,
                    files: files.into(),
                },
                "gh-pages",
            )
            .is_ok()
        };
        assert!(has_room(900) && !has_room(901));
    }
}
