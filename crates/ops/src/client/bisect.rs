//! `bisect`: a binary search for the first night, or the first commit, on which a command fails.

use std::ops::Range;

use nightwheel_channel::Channel;
use nightwheel_channel::answers::in_commit_order;
use nightwheel_channel::format::{Change, Listed};
use nightwheel_core::{Cancel, Night, Requirement, Revision, VersionLine};
use serde::Serialize;

use super::error::Error;
use super::point::{Point, check_commit, no_commit};
use super::trial::{Trial, Verdict};
use super::wanted::Wanted;
use crate::commits::{Commits, End, commits_from_to};

/// A request to find the first night on which a command fails.
pub struct Bisect<'a> {
    /// A night or a commit on which the command succeeds.
    pub good: Point,
    /// A later one on which the command fails.
    pub bad: Point,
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
    /// The commits of the files that were skipped.
    pub skipped_commits: Vec<Revision>,
    /// Whether the search went by single commits, because an end was one or a night had several.
    pub by_commit: bool,
    /// The commits between the two nights.
    pub commits: Vec<Change>,
    /// The number of files that were tested.
    pub steps: usize,
    /// What else is known about those commits.
    #[serde(flatten)]
    pub history: Commits,
}

/// Finds the first night or commit on which the request's command fails.
pub fn bisect(channel: &Channel, request: &Bisect, cancel: &Cancel) -> Result<Bisection, Error> {
    if let (Point::Night(good), Point::Night(bad)) = (&request.good, &request.bad)
        && good >= bad
    {
        return Err(wrong_order("night"));
    }
    let snapshot = channel.existing()?;
    let files = request
        .wanted
        .clone()
        .files_of_each_commit(&snapshot, request.versions)?;
    let mut search = Search::new(request, files)?;
    let trial = Trial {
        channel,
        snapshot: &snapshot,
        wanted: &request.wanted,
        python: request.python,
        command: request.command,
        with: request.with,
        by_commit: search.by_commit,
        cancel,
    };
    let (first_good, first_bad) = (search.good, search.bad);
    if request.check_ends {
        search.check_end(&trial, first_good, Verdict::Good)?;
        search.check_end(&trial, first_bad, Verdict::Bad)?;
    }
    search.narrow(&trial)?;
    if !request.check_ends {
        if search.good == first_good {
            search.check_end(&trial, first_good, Verdict::Good)?;
        }
        if search.bad == first_bad {
            search.check_end(&trial, first_bad, Verdict::Bad)?;
        }
    }
    let [good, bad] = [search.good, search.bad].map(|end| End {
        night: end.night,
        files: Vec::from_iter(search.file_of(end)),
    });
    let history = commits_from_to(channel, &snapshot, &good, &bad)?;
    Ok(search.into_result(history))
}

fn wrong_order(noun: &str) -> Error {
    Error::choice(
        format!("the good {noun} must be earlier than the bad one"),
        "to find a fix, swap the two and negate the command",
    )
}

/// One end of the search.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bound {
    night: Night,
    /// Its place among the search's files. A night that the user has named may have no file.
    index: Option<usize>,
}

/// The state of the binary search.
struct Search {
    /// The file to test for each commit of each night, oldest first.
    files: Vec<Listed>,
    /// The latest that is known to be good.
    good: Bound,
    /// The earliest that is known to be bad.
    bad: Bound,
    /// The files between the two.
    between: Range<usize>,
    skipped: Vec<usize>,
    by_commit: bool,
    steps: usize,
}

impl Search {
    fn new(request: &Bisect, mut files: Vec<Listed>) -> Result<Self, Error> {
        let what = format!("file to test for {}", request.wanted.machine);
        let mut has_commit = false;
        for end in [&request.good, &request.bad] {
            if let Point::Commit(commit) = end {
                let known = files.iter().filter_map(|file| file.commit.as_ref());
                check_commit(commit, known, &what)?;
                has_commit = true;
            }
        }
        // A commit of a release branch is searched for among that branch's files.
        if let Point::Commit(bad) = &request.bad {
            let of_bad = files.iter().filter(|file| file.is_of_commit(bad));
            let line = of_bad.map(|it| VersionLine::of(it.name.version())).max();
            files.retain(|it| Some(VersionLine::of(it.name.version())) <= line);
        }
        // Whoever names commits also means those that a later commit has replaced.
        let files = in_commit_order(&files, |file| {
            file.is_installable()
                || (has_commit && file.replaced_by.is_some() && file.yanked.is_none())
        });

        // A night stands for its last commit. A commit that several nights have is good on the last, and bad on the first.
        let bound = |end: &Point, is_good: bool| match end {
            Point::Night(night) => Ok(Bound {
                night: *night,
                index: files.iter().rposition(|file| file.date == *night),
            }),
            Point::Commit(commit) => {
                let mut built = (0..files.len()).filter(|it| files[*it].is_of_commit(commit));
                let index = if is_good {
                    built.next_back()
                } else {
                    built.next()
                };
                let index = index.ok_or_else(|| no_commit(commit, &what))?;
                Ok::<_, Error>(Bound {
                    night: files[index].date,
                    index: Some(index),
                })
            }
        };
        let (good, bad) = (bound(&request.good, true)?, bound(&request.bad, false)?);
        let count_before = |night| files.iter().filter(|file| file.date < night).count();
        let start = good.index.map_or(count_before(good.night), |it| it + 1);
        let end = bad.index.unwrap_or(count_before(bad.night));
        if start > end {
            return Err(wrong_order("commit"));
        }
        let with_ends = &files[good.index.unwrap_or(start)..bad.index.map_or(end, |it| it + 1)];
        Ok(Self {
            by_commit: has_commit || with_ends.windows(2).any(|it| it[0].date >= it[1].date),
            files,
            good,
            bad,
            between: start..end,
            skipped: Vec::new(),
            steps: 0,
        })
    }

    fn file_of(&self, end: Bound) -> Option<&Listed> {
        self.files.get(end.index?)
    }

    /// Returns an error unless the command has the `expected` result at `end`.
    fn check_end(&mut self, trial: &Trial, end: Bound, expected: Verdict) -> Result<(), Error> {
        self.steps += 1;
        let Some(file) = self.file_of(end) else {
            return Err(Error::failed(
                format!(
                    "{} is not {expected}: it has no such file, or only that of an older branch",
                    end.night
                ),
                "choose another night, or name the branch's versions, as in `'NAME==1.2.*'`",
            ));
        };
        if trial.run(file)? == expected {
            return Ok(());
        }
        Err(Error::failed(
            format!("{} is not {expected}", trial.label(file)),
            "check the command and the dates; `-v` shows what the command prints, and `--with` installs what it needs",
        ))
    }

    /// Tests the middle file until no untested one is left between the good and the bad one.
    fn narrow(&mut self, trial: &Trial) -> Result<(), Error> {
        loop {
            let untested = self.between.clone().filter(|it| !self.skipped.contains(it));
            let untested = Vec::from_iter(untested);
            let left = untested.len();
            let Some(&index) = untested.get(left / 2) else {
                return Ok(());
            };
            let file = &self.files[index];
            let label = trial.label(file);
            let events = &trial.channel.events;
            events.note(format!(
                "{} left: {left}; trying {label}, version {}",
                if self.by_commit { "commits" } else { "nights" },
                file.name.version()
            ));
            let verdict = if !file.is_offered() || trial.wanted.can_install(trial.snapshot, file)? {
                trial.run(file)?
            } else {
                events.note(format!(
                    "skipping {label}, which lacks a wheel that `{}` requires",
                    file.name
                ));
                Verdict::Skipped
            };
            let tested = Bound {
                night: file.date,
                index: Some(index),
            };
            match verdict {
                Verdict::Good => (self.good, self.between.start) = (tested, index + 1),
                Verdict::Bad => (self.bad, self.between.end) = (tested, index),
                Verdict::Skipped => self.skipped.push(index),
            }
            self.steps += 1;
        }
    }

    fn into_result(self, history: Commits) -> Bisection {
        let commit_of = |end| self.file_of(end).and_then(|file| file.commit.clone());
        let skipped = &self.files[self.between.clone()];
        let mut nights = Vec::from_iter(skipped.iter().map(|file| file.date));
        nights.dedup();
        Bisection {
            last_good: self.good.night,
            first_bad: self.bad.night,
            good_commit: commit_of(self.good),
            bad_commit: commit_of(self.bad),
            skipped: nights,
            skipped_commits: skipped.iter().filter_map(|it| it.commit.clone()).collect(),
            by_commit: self.by_commit,
            commits: history.changes.clone(),
            steps: self.steps,
            history,
        }
    }
}
