//! Follows a checkout on this machine to the remote that it was cloned from.
//!
//! Nobody pulls in a clone on a build server. Building its branch as it stands would publish one commit for ever.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nightwheel_core::Cancel;

use super::command::{Git, absolute};
use crate::source::Error;

/// A checkout that has been fetched into so recently counts as up to date, if its remote does not answer nightwheel.
const RECENT: Duration = Duration::from_hours(1);

/// The remote of a checkout, and the branch there that one of the checkout's follows.
pub(super) struct Upstream {
    /// The remote's URL, with any credentials, or its absolute path.
    pub(super) url: String,
    /// The settings of the checkout that git may need to reach the remote.
    pub(super) settings: Vec<(String, String)>,
    /// `None` unless a branch of the checkout was asked for.
    pub(super) branch: Option<FollowedBranch>,
    git_folder: PathBuf,
}

/// A branch of a checkout that has an upstream.
pub(super) struct FollowedBranch {
    /// The name of the branch at the remote.
    pub(super) name: String,
    /// The commit that the checkout's branch is at.
    pub(super) local: String,
    /// Whether the remote's branch had that commit, now or earlier, when the checkout fetched it.
    pub(super) was_fetched: bool,
}

impl FollowedBranch {
    /// Returns the reference under which a git cache has the remote's branch.
    pub(super) fn in_git_cache(&self) -> String {
        format!("refs/remotes/origin/{}", self.name)
    }
}

impl Upstream {
    /// Returns the upstream of the checkout's `revision` if that is a branch or `HEAD`, and otherwise its `origin`.
    /// A branch with no upstream and a detached `HEAD` follow nothing.
    pub(super) fn of(
        checkout: &Path,
        revision: &str,
        cancel: &Cancel,
    ) -> Result<Option<Self>, Error> {
        if !checkout.join(".git").exists() {
            return Ok(None);
        }
        let git = Git::new(checkout, cancel);
        let look_up = |options: &[&str], name: &str| {
            git.look_up(
                &[
                    &["rev-parse", "--verify", "--quiet"],
                    options,
                    &["--end-of-options", name],
                ]
                .concat(),
            )
        };
        let full_name = look_up(&["--symbolic-full-name"], revision)?.unwrap_or_default();
        let mut remote = "origin".to_owned();
        let mut branch = None;
        if full_name.starts_with("refs/heads/") {
            let format =
                "--format=%(upstream:remotename) %(upstream:remoteref) %(upstream) %(objectname)";
            let fields = git.run(&["for-each-ref", format, &full_name])?;
            let [own_remote, name, tracking, local] = Vec::from_iter(fields.split(' '))[..] else {
                return Ok(None);
            };
            let Some(name) = name
                .strip_prefix("refs/heads/")
                .filter(|_| own_remote != ".")
            else {
                return Ok(None);
            };
            // This also finds a commit that a force push has since taken off the remote's branch.
            let fork = match look_up(&[], tracking)? {
                Some(_) => git.look_up(&["merge-base", "--fork-point", tracking, local])?,
                None => None,
            };
            own_remote.clone_into(&mut remote);
            branch = Some(FollowedBranch {
                name: name.to_owned(),
                local: local.to_owned(),
                was_fetched: fork.as_deref() == Some(local),
            });
        } else if revision == "HEAD" {
            return Ok(None);
        }
        let Some(url) = git.look_up(&["config", "--get", &format!("remote.{remote}.url")])? else {
            return Ok(None);
        };
        let keys = r"^(core\.sshcommand|credential\.|http\.|url\.)";
        let listing = git.look_up(&[
            "config",
            "--local",
            "--includes",
            "--null",
            "--get-regexp",
            keys,
        ])?;
        let listing = listing.unwrap_or_default();
        let settings = listing.split('\0').filter_map(|it| it.split_once('\n'));
        Ok(Some(Self {
            url: absolute(&url, checkout),
            settings: settings
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            branch,
            git_folder: git.run(&["rev-parse", "--absolute-git-dir"])?.into(),
        }))
    }

    /// Whether someone has just fetched into the checkout, as a CI job does with credentials that it then drops.
    pub(super) fn was_just_fetched(&self) -> bool {
        // A fetch that fails leaves the file empty.
        let metadata = self.git_folder.join("FETCH_HEAD").metadata();
        let time = metadata
            .ok()
            .filter(|it| it.len() > 0)
            .and_then(|it| it.modified().ok());
        time.is_some_and(|time| time.elapsed().is_ok_and(|age| age < RECENT))
    }
}
