//! The addresses of repositories: making a path absolute, removing credentials, and passing them on to submodules.

use std::path::Path;

use nightwheel_core::BestEffort;
use url::Url;

/// Makes a repository's path absolute, and leaves a URL as it is.
pub(super) fn absolute(url: &str, base: &Path) -> String {
    let path = base.join(url);
    // Git does not understand the prefix that the standard library gives a canonical path on Windows.
    match dunce::canonicalize(&path) {
        Ok(path) => path.to_string_lossy().replace(r"\\?\UNC\", r"\\"),
        Err(_) if url.contains(':') => url.to_owned(),
        Err(_) => path.to_string_lossy().into_owned(),
    }
}

/// Returns `text` without the user and password of any URL in it.
pub(super) fn without_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        result.push_str("://");
        result.push_str(match piece.split_once('@') {
            Some((userinfo, rest)) if !userinfo.contains(['/', ' ', '\n']) => rest,
            _ => piece,
        });
    }
    result
}

/// Returns a submodule's URL with its parent's credentials, if it is on the same server and has
/// none of its own. Git cannot do this itself, because a checkout's `origin` has no credentials.
pub(super) fn inherit_credentials(parent: &str, submodule: &str) -> String {
    let (Ok(parent), Ok(mut url)) = (Url::parse(parent), Url::parse(submodule)) else {
        return submodule.to_owned();
    };
    let is_same_server = parent.scheme() == url.scheme()
        && parent.host() == url.host()
        && parent.port() == url.port();
    if is_same_server && url.username().is_empty() {
        url.set_username(parent.username())
            .and_then(|()| url.set_password(parent.password()))
            .map_err(|()| "the URL has no host")
            .best_effort("such a URL needs no credentials");
    }
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_removed_from_every_url_in_a_message() {
        assert_eq!(
            without_credentials("https://me:pw@a/x or https://token@b/y"),
            "https://a/x or https://b/y"
        );
        for harmless in ["https://a/@scope", "git@host:repo.git"] {
            assert_eq!(without_credentials(harmless), harmless);
        }
    }

    #[test]
    fn only_a_submodule_on_the_same_server_inherits_credentials() {
        let inherit = |url| inherit_credentials("https://me:pw@a/x", url);
        assert_eq!(inherit("https://a/y"), "https://me:pw@a/y");
        for other in [
            "https://b/y",
            "http://a/y",
            "https://a:1/y",
            "https://you@a/y",
        ] {
            assert_eq!(inherit(other), other);
        }
    }
}
