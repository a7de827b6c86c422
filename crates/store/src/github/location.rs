//! The addresses and names of a store on GitHub.

use std::fmt;

use nightwheel_core::{Key, Night};
use url::Url;

use crate::bucket::ServerSettings;

const GITHUB_API: &str = "https://api.github.com";
const DEFAULT_BRANCH: &str = "gh-pages";

/// A prefix on a branch of a repository, and the releases that go with it.
#[derive(Debug, Clone)]
pub struct GitHubLocation {
    pub owner: String,
    pub repository: String,
    /// What every path on the branch starts with. It is empty, or ends in `/`.
    pub prefix: String,
    pub branch: String,
    /// The root of the server's API, with no final `/`.
    api: String,
}

fn is_plain_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    name.chars().all(is_allowed) && !["", "."].contains(&name) && !name.contains("..")
}

/// Whether git takes `name` as one level of a branch's or a tag's name.
fn is_part_of_ref(name: &str) -> bool {
    is_plain_name(name)
        && !name.starts_with(['.', '-'])
        && !name.ends_with('.')
        && name.strip_suffix(".lock").is_none()
}

impl GitHubLocation {
    /// Parses `OWNER/REPO[/PREFIX]`. An error is the reason.
    pub(crate) fn parse(path: &str, server: ServerSettings) -> Result<Self, String> {
        let parts = Vec::from_iter(path.split('/').filter(|part| !part.is_empty()));
        let [owner, repository, folders @ ..] = &parts[..] else {
            return Err(
                "`store.url` must be `github://OWNER/REPO`, and may go on with a prefix".into(),
            );
        };
        if owner.eq_ignore_ascii_case("github.com") {
            return Err("`store.url` must be `github://OWNER/REPO`, with no host".into());
        }
        // The prefix is a part of each release's tag.
        if !is_plain_name(owner)
            || !is_plain_name(repository)
            || !folders.iter().all(|it| is_part_of_ref(it))
        {
            return Err("on GitHub, the parts of `store.url` may have only letters, digits, `-`, `_` and `.`, and must start with a letter or a digit".into());
        }
        let branch = server.branch.unwrap_or_else(|| DEFAULT_BRANCH.into());
        if !branch.split('/').all(is_part_of_ref) {
            return Err(format!(
                "`{branch}`, which `store.branch` gives, is not a plain name for a branch"
            ));
        }
        let location = Self {
            owner: (*owner).to_owned(),
            repository: repository.trim_end_matches(".git").to_owned(),
            prefix: folders.iter().flat_map(|folder| [folder, "/"]).collect(),
            branch,
            api: server.endpoint.unwrap_or_else(|| GITHUB_API.into()),
        };
        location.check_served("")?;
        Ok(location)
    }

    /// Fails for a path below the prefix that Jekyll would leave out of a site or rewrite. An error is the reason.
    ///
    /// Pages runs Jekyll unless the branch's root has `.nojekyll`, which is not nightwheel's to add to a project's own site.
    pub fn check_served(&self, path: &str) -> Result<(), String> {
        let path = format!("{}{path}", self.prefix);
        let is_left_out = |name: &str| name.starts_with(['_', '.', '#']) || name.ends_with('~');
        let extension = path.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
        if path.split('/').any(is_left_out)
            || ["vendor/", "node_modules/"]
                .iter()
                .any(|it| path.starts_with(it))
            || extension.is_some_and(|it| ["md", "markdown"].contains(&it.as_str()))
        {
            return Err(format!(
                "GitHub Pages would not serve `{path}` as it is, because Jekyll leaves out or rewrites such a name"
            ));
        }
        Ok(())
    }

    pub(crate) fn below(&self, folder: &Key) -> Self {
        Self {
            prefix: format!("{}{folder}", self.prefix),
            ..self.clone()
        }
    }

    /// Returns the path of an object on the branch.
    pub(super) fn path(&self, key: impl fmt::Display) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Returns the repository's URL in the API.
    pub(super) fn api_url(&self) -> String {
        format!("{}/repos/{}/{}", self.api, self.owner, self.repository)
    }

    /// Returns the URL of the repository's own page.
    pub fn web_url(&self) -> String {
        // Gitea has its API below `/api/v1`, Enterprise Server below `/api/v3`, and GitHub on a host of its own.
        let root = match self.api.rsplit_once("/api/v") {
            Some((root, _)) => root.to_owned(),
            None => self.api.replacen("://api.", "://", 1),
        };
        format!("{root}/{}/{}", self.owner, self.repository)
    }

    pub(super) fn git_url(&self) -> String {
        format!("{}.git", self.web_url())
    }

    /// Returns where Pages serves the channel unless the site has a domain of its own. Only that of github.com is known.
    pub fn pages_url(&self) -> Option<Url> {
        let host = format!("{}.github.io", self.owner.to_ascii_lowercase());
        let site = if self.repository.eq_ignore_ascii_case(&host) {
            host
        } else {
            format!("{host}/{}", self.repository)
        };
        let url = format!("https://{site}/{}", self.prefix).parse().ok();
        url.filter(|_| self.api == GITHUB_API)
    }

    pub(crate) fn address(&self) -> String {
        format!("{}/tree/{}/{}", self.web_url(), self.branch, self.prefix)
    }

    /// Returns what the tags of all releases start with.
    pub(super) fn tag_prefix(&self) -> String {
        match self.prefix.as_str() {
            "" => "nightly-".into(),
            prefix => prefix.replace('/', "-"),
        }
    }

    /// Returns the tag of one of a night's releases: `nightly-2027-01-04`, and then `nightly-2027-01-04.2`.
    pub(super) fn tag(&self, night: Night, number: u32) -> String {
        match number {
            1 => format!("{}{night}", self.tag_prefix()),
            _ => format!("{}{night}.{number}", self.tag_prefix()),
        }
    }

    /// The inverse of [`Self::tag`].
    pub(super) fn parse_tag(&self, tag: &str) -> Option<(Night, u32)> {
        let rest = tag.strip_prefix(&self.tag_prefix())?;
        let (night, number) = rest.split_once('.').unwrap_or((rest, "1"));
        let (night, number) = (night.parse().ok()?, number.parse().ok()?);
        (self.tag(night, number) == tag).then_some((night, number))
    }
}

impl fmt::Display for GitHubLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = format!("{}/{}/{}", self.owner, self.repository, self.prefix);
        write!(f, "github://{}", path.trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(path: &str, endpoint: Option<&str>) -> Result<GitHubLocation, String> {
        let server = ServerSettings {
            endpoint: endpoint.map(str::to_owned),
            ..ServerSettings::default()
        };
        GitHubLocation::parse(path, server)
    }

    #[test]
    fn each_kind_of_server_has_its_repositories_beside_its_api() {
        for (endpoint, expected) in [
            (None, "https://github.com/o/r"),
            (
                Some("https://git.example.org/api/v3"),
                "https://git.example.org/o/r",
            ),
            (
                Some("https://example.org/gitea/api/v1"),
                "https://example.org/gitea/o/r",
            ),
            (Some("https://api.acme.ghe.com"), "https://acme.ghe.com/o/r"),
        ] {
            assert_eq!(parse("o/r.git", endpoint).unwrap().web_url(), expected);
        }
    }

    #[test]
    fn pages_serves_a_project_below_its_name_and_an_owners_site_at_the_root() {
        let url = |path| parse(path, None).unwrap().pages_url().unwrap().to_string();
        assert_eq!(
            url("Acme/Lib/nightly"),
            "https://acme.github.io/Lib/nightly/"
        );
        assert_eq!(url("Acme/Acme.github.io"), "https://acme.github.io/");
    }

    #[test]
    fn what_is_no_repository_or_would_not_be_served_is_refused() {
        for path in [
            "",
            "o",
            "github.com/o/r",
            "o/..",
            "o/r/a b",
            "o/r/_n",
            "o/r/vendor",
            "o/r/é",
            "o/r/-n",
        ] {
            assert!(parse(path, None).is_err(), "{path}");
        }
    }

    #[test]
    fn a_channel_knows_its_own_tags_from_those_of_its_tracks() {
        let main = parse("o/r/nightly", None).unwrap();
        let track = main.below(&Key("tracks/4.1/".into()));
        let night = "2027-01-04".parse().unwrap();
        assert_eq!(track.tag(night, 2), "nightly-tracks-4.1-2027-01-04.2");
        assert_eq!(track.parse_tag(&track.tag(night, 2)), Some((night, 2)));
        assert_eq!(main.parse_tag(&track.tag(night, 1)), None);
        assert_eq!(main.parse_tag("nightly-20270104"), None);
    }
}
