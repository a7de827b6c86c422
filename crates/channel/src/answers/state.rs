//! How a night stands, by its jobs and its recorded gaps.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{FileName, Outcome, Pin, Revision, Timestamp};

use crate::format::{
    Attempt, FileRecord, GapKind, JobRecord, Listed, Loss, Manifest, NightEntry, NightState,
    TestOutcome,
};

/// How many reasons for yanks the ledger has for one night.
const MAX_YANK_REASONS: usize = 5;

impl Manifest {
    /// Returns how the night went: by its jobs, and if those succeeded, by its gaps.
    pub fn state(&self) -> NightState {
        let has = |kind| self.has_gap(kind);
        match self.state_by_jobs() {
            NightState::Complete if has(GapKind::TestFailed) || has(GapKind::Removed) => {
                NightState::Failed
            }
            NightState::Complete if has(GapKind::Yanked) => NightState::Yanked,
            NightState::Complete if has(GapKind::Missing) || has(GapKind::Untested) => {
                NightState::Unfinished
            }
            // On a night of uploads, the wheel that is required may still come.
            NightState::Complete if has(GapKind::Unresolved) => {
                if self.has_recipe_jobs() {
                    NightState::Failed
                } else {
                    NightState::Unfinished
                }
            }
            state => state,
        }
    }

    /// Returns the state that the night's jobs and retention give it.
    pub fn state_by_jobs(&self) -> NightState {
        let has = |outcome: Outcome| self.jobs.iter().any(|job| job.outcome == outcome);
        match (self.pruned, self.files.is_empty()) {
            (true, true) => NightState::Pruned,
            (true, false) => NightState::Trimmed,
            _ if has(Outcome::Pending) || has(Outcome::Cancelled) => NightState::Unfinished,
            _ if has(Outcome::Failed) => NightState::Failed,
            _ => NightState::Complete,
        }
    }

    /// Whether this is a wheel whose requirements the night cannot meet.
    pub(crate) fn is_unresolved(&self, file: &FileName) -> bool {
        !self.gaps.is_empty() && {
            let name = file.to_string();
            self.gaps.iter().any(|gap| gap.wheels.contains(&name))
        }
    }

    fn has_gap(&self, kind: GapKind) -> bool {
        self.gaps.iter().any(|gap| gap.kind == kind)
    }

    /// Returns the target of each file that the night has lost, with how it was lost.
    pub(crate) fn losses(&self) -> impl Iterator<Item = (&str, Loss)> {
        self.gaps.iter().filter_map(|gap| {
            let loss = match gap.kind {
                GapKind::Yanked => Loss::Yanked,
                GapKind::Removed => Loss::Removed,
                _ => return None,
            };
            Some((gap.target.as_deref()?, loss))
        })
    }

    /// Returns the reasons for which an operator has yanked files that nothing has replaced.
    pub(crate) fn yank_reasons(&self) -> BTreeSet<&str> {
        let files = self
            .own_and_borrowed()
            .filter(|file| file.replaced_by.is_none());
        files.filter_map(|file| file.yanked.as_deref()).collect()
    }

    /// Returns how many of its jobs have succeeded, and have then failed to build again.
    pub fn failed_rebuilds(&self) -> usize {
        let has_failed = |attempt: &Attempt| attempt.outcome == Outcome::Failed;
        let successes = self.jobs.iter().filter(|job| job.outcome.is_success());
        successes
            .filter(|job| job.attempts.last().is_some_and(has_failed))
            .count()
    }

    /// Returns the ledger's summary of the night. What no manifest says, it takes from `earlier`.
    pub(crate) fn entry(&self, updated: Timestamp, earlier: Option<&NightEntry>) -> NightEntry {
        let yanked = self
            .losses()
            .filter(|(_, loss)| *loss == Loss::Yanked)
            .count();
        let reasons = self
            .yank_reasons()
            .into_iter()
            .filter(|it| yanked > 0 && !it.is_empty());
        let night_tests = self
            .checks
            .iter()
            .filter(|it| it.is_night_test())
            .map(|it| &it.attempt);
        let attempts = self
            .jobs
            .iter()
            .filter_map(JobRecord::result)
            .chain(night_tests);
        let tests = attempts.flat_map(|attempt| &attempt.tests);
        let mut relies_on =
            BTreeMap::from_iter(self.relies_on.iter().map(|night| (*night, BTreeSet::new())));
        for file in self
            .borrowed
            .iter()
            .filter(|it| it.name.file_kind().in_index())
        {
            let mut version = file.name.version().clone();
            // One entry then stands for all variants, which keeps the ledger small. In `complete/simple/`, this night's
            // own versions outrank any that an earlier night has only in part.
            if file.date < self.date {
                version = version.without_local();
            }
            let project = file.name.project();
            relies_on
                .entry(file.date)
                .or_default()
                .insert(Pin { project, version });
        }
        let failed = self
            .jobs
            .iter()
            .filter(|job| job.outcome == Outcome::Failed);
        let since = failed
            .clone()
            .filter_map(|job| Some(self.changes_since_success.get(&job.id)?.since));
        let mut uploads = BTreeSet::from_iter(
            self.files
                .iter()
                .filter(|it| it.job.is_none())
                .map(FileRecord::target),
        );
        uploads.extend(self.repeated_uploads().map(Listed::target));
        for job in &self.jobs {
            uploads.remove(job.id.as_str());
        }
        NightEntry {
            manifest: earlier.and_then(|entry| entry.manifest),
            state: self.state(),
            updated,
            jobs: self.jobs.len(),
            uploads: uploads.len(),
            failed: failed.count(),
            files: self.files.len(),
            yanked,
            is_all_yanked: yanked > 0 && !self.own_and_borrowed().any(|file| self.stands_on(file)),
            yank_reasons: reasons.take(MAX_YANK_REASONS).map(str::to_owned).collect(),
            untested: tests
                .filter(|test| test.outcome == TestOutcome::NotTested)
                .count(),
            failed_rebuilds: self.failed_rebuilds(),
            failing_since: since.filter(|night| *night < self.date).collect(),
            relies_on,
            commits: self
                .listed()
                .filter_map(|it| it.commit.clone())
                .filter(Revision::is_full_hash)
                .collect(),
            held_back: self.held_back.clone(),
            kept: earlier.is_some_and(|entry| entry.kept),
            intake: self
                .files
                .iter()
                .map(|file| file.intake)
                .min()
                .unwrap_or_default(),
            removed_logs: earlier
                .map(|it| it.removed_logs.clone())
                .unwrap_or_default(),
        }
    }

    /// Whether the file is offered, and is more to the night than a wheel that it pins.
    fn stands_on(&self, file: &Listed) -> bool {
        file.is_offered()
            && (file.date == self.date
                || self.carried_jobs().any(|(_, night)| night == file.date)
                || self.repeated_files().any(|it| it.name == file.name))
    }
}

impl NightEntry {
    /// Returns the state in words, as every page and command shows it: `failed, partly yanked`.
    pub fn label(&self) -> String {
        let yanked = if self.is_all_yanked {
            "yanked"
        } else {
            "partly yanked"
        };
        let mut words = match self.state {
            NightState::Complete | NightState::Yanked if self.yanked > 0 => vec![yanked.to_owned()],
            state if self.yanked > 0 => vec![state.to_string(), yanked.to_owned()],
            state => vec![state.to_string()],
        };
        if self.untested > 0 && !matches!(self.state, NightState::Pruned | NightState::Trimmed) {
            words.push("not tested".to_owned());
        }
        words.join(", ")
    }
}
