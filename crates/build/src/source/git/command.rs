//! Runs git, with timeouts and with no prompts or background work, and keeps credentials out of what it reports.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nightwheel_core::process::{self, Captured, Exit, Limit};
use nightwheel_core::{BestEffort, Cancel};
use url::Url;

use crate::source::Error;

/// The first fetch of a large repository can take this long.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(2);

/// The first version whose `rev-parse` takes `--end-of-options`. An older one would find no revision at all.
const OLDEST_VERSION: [u32; 2] = [2, 30];

static IS_NEW_ENOUGH: AtomicBool = AtomicBool::new(false);

/// Runs git commands in one folder.
#[derive(Clone, Copy)]
pub(super) struct Git<'a> {
    folder: &'a Path,
    cancel: &'a Cancel,
    timeout: Duration,
    /// More of git's settings, as keys and values.
    settings: &'a [(String, String)],
}

impl<'a> Git<'a> {
    pub(super) fn new(folder: &'a Path, cancel: &'a Cancel) -> Self {
        Self {
            folder,
            cancel,
            timeout: DEFAULT_TIMEOUT,
            settings: &[],
        }
    }

    pub(super) fn with_settings(self, settings: &'a [(String, String)]) -> Self {
        Self { settings, ..self }
    }

    pub(super) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Fails if this machine's git is too old.
    pub(super) fn check_version(self) -> Result<(), Error> {
        if IS_NEW_ENOUGH.load(Ordering::Relaxed) {
            return Ok(());
        }
        let answer = self.run(&["version"])?;
        let numbers = answer
            .split([' ', '.'])
            .filter_map(|part| part.parse::<u32>().ok());
        if numbers.lt(OLDEST_VERSION) {
            let [major, minor] = OLDEST_VERSION;
            return Err(failure(
                "version",
                &format!("this is {answer}; install {major}.{minor} or later"),
            ));
        }
        IS_NEW_ENOUGH.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Returns what a command prints, without trailing whitespace.
    pub(super) fn run(self, arguments: &[&str]) -> Result<String, Error> {
        stdout_of(arguments, &self.capture(arguments)?)
    }

    /// Like [`Self::run`], for a command that exits with 1 when it finds nothing.
    pub(super) fn look_up(self, arguments: &[&str]) -> Result<Option<String>, Error> {
        let captured = self.capture(arguments)?;
        if captured.exit == Exit::Code(1) {
            return Ok(None);
        }
        stdout_of(arguments, &captured).map(Some)
    }

    fn capture(self, arguments: &[&str]) -> Result<Captured, Error> {
        let mut command = process::git(self.folder, self.settings);
        command.args(arguments);
        process::capture(command, &Limit::new(self.timeout, self.cancel))
            .map_err(|error| failure(subcommand(arguments), &format!("cannot run git: {error}")))
    }
}

/// Returns the error for a git subcommand, with any credentials removed from its `output`.
pub(super) fn failure(subcommand: &str, output: &str) -> Error {
    Error::Git {
        command: subcommand.to_owned(),
        output: without_credentials(output),
    }
}

/// Returns the first argument after any `-c NAME=VALUE`.
fn subcommand<'a>(arguments: &[&'a str]) -> &'a str {
    let is_subcommand = |word: &&str| !word.starts_with('-') && !word.contains('=');
    let mut words = arguments.iter().copied();
    words.find(is_subcommand).unwrap_or_default()
}

fn stdout_of(arguments: &[&str], captured: &Captured) -> Result<String, Error> {
    if captured.exit.is_success() {
        Ok(captured.stdout.trim_end().to_owned())
    } else if captured.stderr.is_empty() {
        let output = format!("it {}", captured.exit);
        Err(failure(subcommand(arguments), &output))
    } else {
        Err(failure(subcommand(arguments), &captured.stderr))
    }
}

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
