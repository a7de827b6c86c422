//! The repository that a checkout was cloned from.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nightwheel_core::http::Http;
use nightwheel_store::GitHubLocation;
use url::Url;

const GITHUB_HOSTS: [&str; 3] = ["github.com", "www.github.com", "ssh.github.com"];
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub(in crate::cli) struct Remote {
    /// The root of the server's site, such as `https://github.com`.
    server: String,
    pub(in crate::cli) owner: String,
    pub(in crate::cli) repository: String,
}

/// Returns what git prints in `folder`, if it succeeds.
fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    // `init` may be about to create the folder.
    let folder = folder.ancestors().find(|it| it.exists())?;
    let mut git = Command::new("git");
    let output = git
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Remote {
    /// Returns `origin`, or else the first remote.
    pub(in crate::cli) fn of_checkout(folder: &Path) -> Option<Self> {
        let names = git(folder, &["remote"])?;
        let name = names
            .lines()
            .find(|it| *it == "origin")
            .or(names.lines().next())?;
        let as_written = git(folder, &["config", &format!("remote.{name}.url")]);
        // A URL such as `gh:acme/lib` means something only after `insteadOf` has rewritten it.
        let known = as_written
            .and_then(|it| Self::parse(&it))
            .filter(Self::is_on_github);
        known.or_else(|| Self::parse(&git(folder, &["remote", "get-url", name])?))
    }

    fn parse(url: &str) -> Option<Self> {
        let url: Url = match url.split_once(':') {
            Some((host, path)) if !path.starts_with("//") => {
                format!("ssh://{host}/{path}").parse().ok()?
            }
            _ => url.parse().ok()?,
        };
        let parts = Vec::from_iter(url.path_segments()?.filter(|it| !it.is_empty()));
        let [above @ .., owner, repository] = &parts[..] else {
            return None;
        };
        let host = url.host_str()?.to_ascii_lowercase();
        let origin = match url.scheme() {
            _ if GITHUB_HOSTS.contains(&host.as_str()) => "https://github.com".to_owned(),
            "http" | "https" => url.origin().ascii_serialization(),
            _ => format!("https://{host}"),
        };
        Some(Self {
            server: [&[origin.as_str()], above].concat().join("/"),
            owner: (*owner).to_owned(),
            repository: repository.trim_end_matches(".git").to_owned(),
        })
    }

    pub(in crate::cli) fn is_on_github(&self) -> bool {
        self.server == "https://github.com"
    }

    pub(in crate::cli) fn web_url(&self) -> String {
        format!("{}/{}/{}", self.server, self.owner, self.repository)
    }

    /// Returns the `store.url` of a channel in this repository.
    pub(in crate::cli) fn store_url(&self) -> String {
        format!("github://{}/{}/nightly", self.owner, self.repository)
    }

    pub(in crate::cli) fn holds(&self, store: &GitHubLocation) -> bool {
        self.owner.eq_ignore_ascii_case(&store.owner)
            && self.repository.eq_ignore_ascii_case(&store.repository)
    }

    /// Asks a server other than github.com where its API is: GitHub Enterprise Server's, or that of Gitea or Forgejo.
    pub(in crate::cli) fn find_endpoint(&self) -> Option<String> {
        let http = Http::new(PROBE_TIMEOUT).ok()?;
        let has_repository = |endpoint: &String| {
            let url = format!("{endpoint}/repos/{}/{}", self.owner, self.repository);
            let response = http.client().get(url).send().ok();
            let body = response.and_then(|it| it.text().ok());
            body.is_some_and(|it| it.contains("\"default_branch\""))
        };
        let endpoints = ["v3", "v1"].map(|version| format!("{}/api/{version}", self.server));
        endpoints.into_iter().find(has_repository)
    }
}

/// Returns the domain of the site on a branch, if the checkout knows that it has one of its own.
pub(in crate::cli) fn custom_domain(folder: &Path, branch: &str) -> Option<String> {
    let domain = git(
        folder,
        &[
            "cat-file",
            "blob",
            &format!("refs/remotes/origin/{branch}:CNAME"),
        ],
    )?;
    url::Host::parse(&domain).ok().map(|host| host.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_clone_gives_the_same_repository_and_no_credentials() {
        for url in [
            "https://github.com/acme/lib",
            "https://user:secret@GitHub.com/acme/lib.git/",
            "git@github.com:acme/lib.git",
            "ssh://git@ssh.github.com:443/acme/lib.git",
        ] {
            assert_eq!(
                Remote::parse(url).unwrap().web_url(),
                "https://github.com/acme/lib",
                "{url}"
            );
        }
        let remote = Remote::parse("http://example.org:3000/git/acme/lib.git").unwrap();
        assert_eq!(remote.web_url(), "http://example.org:3000/git/acme/lib");
        for url in [
            "",
            "../lib",
            "/srv/acme/lib.git",
            "file:///acme/lib",
            "https://github.com/acme",
        ] {
            assert_eq!(Remote::parse(url), None, "{url}");
        }
    }
}
