//! Reads a git cache's history: when a commit was made, and which commits lie between two nights.

use nightwheel_channel::format::Change;
use nightwheel_core::{Revision, Timestamp, Version, parse_version};

use super::cache::GitCache;
use super::command::{failure, without_credentials};
use crate::source::Error;

/// How many commits a night's record lists.
const MAX_CHANGES: usize = 200;
/// A longer author or subject is cut to this many characters.
const MAX_FIELD_LENGTH: usize = 200;

/// How many tags that hold no version are passed over in search of one that does.
const MAX_TAGS_TRIED: usize = 20;
/// Hash, author and subject, with NULs between them.
const LOG_FORMAT: &str = "--format=%H%x00%an%x00%s";

/// The first-parent commits of a range.
pub(crate) struct CommitLog {
    /// Up to [`MAX_CHANGES`] of them, newest first.
    pub newest: Vec<Change>,
    /// How many older ones there are.
    pub omitted: usize,
}

impl GitCache {
    /// Returns the last first-parent ancestor of `head` that was committed before `time`.
    pub(crate) fn last_commit_before(&self, head: &str, time: Timestamp) -> Result<String, Error> {
        let before = format!("--min-age={}", time.timestamp() - 1);
        let arguments = ["rev-list", "-1", "--first-parent", &before, head];
        let commit = self.git().run(&arguments)?;
        if commit.is_empty() {
            return Err(Error::TooEarly {
                url: without_credentials(&self.url),
                time,
            });
        }
        Ok(commit)
    }

    /// Returns a commit's committer date.
    pub(crate) fn commit_time(&self, commit: &str) -> Result<Timestamp, Error> {
        let arguments = ["log", "-1", "--no-show-signature", "--format=%ct", commit];
        let output = self.git().run(&arguments)?;
        if let Ok(seconds) = output.parse()
            && let Some(time) = Timestamp::from_timestamp(seconds, 0)
        {
            return Ok(time);
        }
        let message = format!("it printed `{output}` as the time of {commit}");
        Err(failure("log", &message))
    }

    /// Returns how many commits of `of` are not in the history of `other`.
    pub(crate) fn count_missing(&self, of: &str, other: &str) -> Result<usize, Error> {
        let range = format!("{other}..{of}");
        let count = self
            .git()
            .run(&["rev-list", "--count", "--first-parent", &range, "--"])?;
        count
            .parse()
            .map_err(|_| failure("rev-list", &format!("it printed `{count}` as a count")))
    }

    /// Returns the last commit that two histories share.
    pub(crate) fn fork(&self, one: &str, other: &str) -> Result<Option<Revision>, Error> {
        let fork = self.git().look_up(&["merge-base", one, other])?;
        Ok(fork.and_then(|hash| hash.parse().ok()))
    }

    /// Returns how many commits `commit` has that [`Self::last_tag`] lacks, as `git describe` counts them.
    pub(crate) fn distance(&self, commit: &str, glob: &str) -> Result<Option<u64>, Error> {
        let Some((tag, _)) = self.last_tag(commit, glob)? else {
            return Ok(None);
        };
        let count = self.git().run(&[
            "rev-list",
            "--count",
            &format!("refs/tags/{tag}..{commit}"),
            "--",
        ])?;
        Ok(count.parse().ok())
    }

    /// Returns the nearest tag before `commit` that matches `glob` and holds a version, and that version.
    pub(crate) fn last_tag(
        &self,
        commit: &str,
        glob: &str,
    ) -> Result<Option<(String, Version)>, Error> {
        let mut options = vec![format!("--match={glob}")];
        while options.len() <= MAX_TAGS_TRIED {
            let mut arguments = vec!["describe", "--tags", "--abbrev=0", "--always"];
            arguments.extend(options.iter().map(String::as_str).chain([commit]));
            let tag = self.git().run(&arguments)?;
            if tag == commit {
                break;
            }
            if let Some(version) = version_in_tag(&tag, glob) {
                return Ok(Some((tag, version)));
            }
            options.push(format!("--exclude={tag}"));
        }
        Ok(None)
    }

    /// Returns the text of a file in a commit.
    pub(crate) fn read(&self, commit: &str, path: &str) -> Result<Option<String>, Error> {
        let name = format!("{commit}:{path}");
        let object = self
            .git()
            .look_up(&["rev-parse", "--verify", "--quiet", &name])?;
        object
            .map(|hash| self.git().run(&["cat-file", "blob", &hash]))
            .transpose()
    }

    /// Returns the commits after `from`, up to and including `to`.
    pub(crate) fn log(&self, from: &Revision, to: &Revision) -> Result<CommitLog, Error> {
        if let Revision::Commit(commit) = from
            && self.rev_parse(commit)?.is_none()
        {
            // After a force push the commit is on no branch, but the server may still have it.
            self.resolve(commit)?;
        }
        let output = self.git().run(&[
            "log",
            "--first-parent",
            "--no-show-signature",
            LOG_FORMAT,
            &format!("{from}..{to}"),
            "--",
        ])?;
        Ok(parse_log(&output))
    }
}

/// Reads the version that starts at the first digit after the glob's fixed start: `1.2` in `py3-v1.2` for `py3-*`.
fn version_in_tag(tag: &str, glob: &str) -> Option<Version> {
    let fixed = glob.split(['*', '?', '[']).next().unwrap_or_default();
    // In `v1.*`, the digits belong to the version.
    let fixed = fixed.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let rest = tag.strip_prefix(fixed).unwrap_or(tag);
    parse_version(rest.trim_start_matches(|c: char| !c.is_ascii_digit())).ok()
}

fn parse_log(output: &str) -> CommitLog {
    let changes = output.lines().filter_map(parse_change);
    CommitLog {
        newest: changes.take(MAX_CHANGES).collect(),
        omitted: output.lines().count().saturating_sub(MAX_CHANGES),
    }
}

fn parse_change(line: &str) -> Option<Change> {
    let shorten = |field: &str| -> String { field.chars().take(MAX_FIELD_LENGTH).collect() };
    let mut fields = line.split('\0');
    Some(Change {
        commit: fields.next()?.parse().ok()?,
        author: shorten(fields.next()?),
        subject: shorten(fields.next()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_is_cut_and_the_rest_is_counted() {
        let line = format!("{}\0Ada\0{}\n", "a".repeat(40), "é".repeat(300));
        let log = parse_log(&line.repeat(203));
        assert_eq!((log.newest.len(), log.omitted), (200, 3));
        assert_eq!(log.newest[0].author, "Ada");
        assert_eq!(log.newest[0].subject, "é".repeat(200));
    }
}
