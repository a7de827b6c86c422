//! `bisect`: a binary search for the first night on which a command fails.

use nightwheel_channel::Channel;
use nightwheel_channel::answers::main_line;
use nightwheel_channel::format::{Change, Listed};
use nightwheel_core::{Cancel, Night, Requirement, Revision};
use serde::Serialize;

use super::error::Error;
use super::trial::{Trial, Verdict};
use super::wanted::Wanted;
use crate::commits::{Commits, commits_from_to};

/// A request to find the first night on which a command fails.
pub struct Bisect<'a> {
    /// A night on which the command succeeds.
    pub good: Night,
    /// A later night on which the command fails.
    pub bad: Night,
    /// Which file of each night to test.
    pub wanted: Wanted,
    /// The Python that wheels are installed for: a program, or a version such as `3.12`.
    pub python: &'a str,
    /// The program and its arguments. As with `git bisect run`, exit code 125 skips a night.
    pub command: &'a [String],
    /// Limits the search to the files that this allows.
    pub versions: Option<&'a Requirement>,
    /// More requirements to install beside each wheel, such as `pytest`.
    pub with: &'a [String],
    /// Whether to run the command on `good` and `bad` first. Otherwise an end is tested only if the result rests on it.
    pub check_ends: bool,
}

/// The result of a bisection.
#[derive(Serialize)]
pub struct Bisection {
    /// The last night on which the command succeeds.
    pub last_good: Night,
    /// The first night on which the command fails.
    pub first_bad: Night,
    /// The commit that the file of `last_good` was built from, if the channel records it.
    pub good_commit: Option<Revision>,
    /// The commit that the file of `first_bad` was built from, if the channel records it.
    pub bad_commit: Option<Revision>,
    /// The nights between the two that were skipped. Any of them may be the first bad one.
    pub skipped: Vec<Night>,
    /// The commits between the two nights.
    pub commits: Vec<Change>,
    /// The number of nights that were tested.
    pub steps: usize,
    /// What else is known about those commits.
    #[serde(flatten)]
    pub history: Commits,
}

/// Finds the first night on which the request's command fails.
pub fn bisect(channel: &Channel, request: &Bisect, cancel: &Cancel) -> Result<Bisection, Error> {
    if request.good >= request.bad {
        return Err(Error::choice(
            "the good night must be earlier than the bad one",
            "to find a fix, swap the two and negate the command",
        ));
    }
    let snapshot = channel.existing()?;
    let trial = Trial {
        channel,
        snapshot: &snapshot,
        wanted: &request.wanted,
        python: request.python,
        command: request.command,
        with: request.with,
        cancel,
    };
    let files = request.wanted.clone().settle(&snapshot, request.versions)?;
    let mut search = Search::new(request, &files);
    if request.check_ends {
        search.check_end(&trial, request.good, Verdict::Good)?;
        search.check_end(&trial, request.bad, Verdict::Bad)?;
    }
    search.narrow(&trial)?;
    if !request.check_ends {
        if search.good == request.good {
            search.check_end(&trial, request.good, Verdict::Good)?;
        }
        if search.bad == request.bad {
            search.check_end(&trial, request.bad, Verdict::Bad)?;
        }
    }
    let history = commits_from_to(
        channel,
        &snapshot,
        (search.good, search.bad),
        |manifest, recipe| manifest.commit_of(search.file_of(manifest.date).into_iter(), recipe),
    )?;
    Ok(search.into_result(history))
}

/// The state of the binary search.
struct Search {
    /// The file to test for each night that has one, oldest first.
    files: Vec<Listed>,
    /// The latest night that is known to be good.
    good: Night,
    /// The earliest night that is known to be bad.
    bad: Night,
    skipped: Vec<Night>,
    steps: usize,
}

impl Search {
    /// A night may have several of `files`.
    fn new(request: &Bisect, files: &[Listed]) -> Self {
        Self {
            files: main_line(files).into_iter().cloned().collect(),
            good: request.good,
            bad: request.bad,
            skipped: Vec::new(),
            steps: 0,
        }
    }

    fn file_of(&self, night: Night) -> Option<&Listed> {
        self.files.iter().find(|file| file.date == night)
    }

    /// Returns an error unless the command has the `expected` result on `night`.
    fn check_end(&mut self, trial: &Trial, night: Night, expected: Verdict) -> Result<(), Error> {
        self.steps += 1;
        let Some(file) = self.file_of(night) else {
            return Err(Error::failed(
                format!(
                    "{night} is not {expected}: it has no such file, or only that of an older branch"
                ),
                "choose another night, or name the branch's versions, as in `'NAME==1.2.*'`",
            ));
        };
        if trial.run(file)? == expected {
            return Ok(());
        }
        Err(Error::failed(
            format!("{night} is not {expected}"),
            "check the command and the dates; `-v` shows what the command prints, and `--with` installs what it needs",
        ))
    }

    /// Tests the middle night until no untested night is left between the good and the bad one.
    fn narrow(&mut self, trial: &Trial) -> Result<(), Error> {
        loop {
            let untested: Vec<&Listed> = self
                .files
                .iter()
                .filter(|file| self.is_between(file.date) && !self.skipped.contains(&file.date))
                .collect();
            let left = untested.len();
            let Some(file) = untested.get(left / 2) else {
                return Ok(());
            };
            let night = file.date;
            let events = &trial.channel.events;
            events.note(format!(
                "nights left: {left}; trying {night}, version {}",
                file.name.version()
            ));
            let verdict = if trial.wanted.can_install(trial.snapshot, file)? {
                trial.run(file)?
            } else {
                events.note(format!(
                    "skipping {night}, which lacks a wheel that `{}` requires",
                    file.name
                ));
                Verdict::Skipped
            };
            match verdict {
                Verdict::Good => self.good = night,
                Verdict::Bad => self.bad = night,
                Verdict::Skipped => self.skipped.push(night),
            }
            self.steps += 1;
        }
    }

    fn is_between(&self, night: Night) -> bool {
        self.good < night && night < self.bad
    }

    fn into_result(self, history: Commits) -> Bisection {
        let commit_of = |night| self.file_of(night).and_then(|file| file.commit.clone());
        let mut skipped = self.skipped.clone();
        skipped.retain(|night| self.is_between(*night));
        skipped.sort();
        Bisection {
            last_good: self.good,
            first_bad: self.bad,
            good_commit: commit_of(self.good),
            bad_commit: commit_of(self.bad),
            skipped,
            commits: history.changes.clone(),
            steps: self.steps,
            history,
        }
    }
}
