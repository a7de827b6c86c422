//! Reads a mirror's history: when a commit was made, and which commits lie between two nights.

use super::command::failure;
use super::credentials::without_credentials;
use super::mirror::Mirror;
use crate::model::{Change, Revision, Timestamp};
use crate::source::Error;

/// How many commits a night's record lists.
const MAX_CHANGES: usize = 200;
/// A longer author or subject is cut to this many characters.
const MAX_FIELD_LENGTH: usize = 200;

/// Hash, author and subject, with NULs between them.
const LOG_FORMAT: &str = "--format=%H%x00%an%x00%s";

/// The first-parent commits of a range.
pub(in crate::source) struct Log {
    /// Up to [`MAX_CHANGES`] of them, newest first.
    pub(in crate::source) newest: Vec<Change>,
    /// How many older ones there are.
    pub(in crate::source) omitted: usize,
}

impl Mirror {
    /// Returns the last first-parent ancestor of `head` that was committed before `time`.
    pub(in crate::source) fn last_commit_before(
        &self,
        head: &str,
        time: Timestamp,
    ) -> Result<String, Error> {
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
    pub(in crate::source) fn commit_time(&self, commit: &str) -> Result<Timestamp, Error> {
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

    /// Returns the commits after `from`, up to and including `to`.
    pub(in crate::source) fn log(&self, from: &Revision, to: &Revision) -> Result<Log, Error> {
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

fn parse_log(output: &str) -> Log {
    let changes = output.lines().filter_map(parse_change);
    Log {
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
