//! Works out from the schedules which nights are due, missed or unfinished.

use chrono::TimeDelta;
use nightwheel_build::config::schedule::{Crontab, Zone};
use nightwheel_channel::format::{Ledger, NightState};
use nightwheel_core::{Night, Timestamp};

/// How many days back missed nights are recorded.
const MAX_DAYS_MISSED: usize = 366;
/// How many days back interrupted nights are finished.
const MAX_DAYS_INTERRUPTED: usize = 14;

/// All the schedules of a project.
#[derive(Debug, Clone)]
pub struct Timetable {
    /// The config's schedule, and each recipe's own.
    pub crontabs: Vec<Crontab>,
    pub zone: Zone,
    /// How many missed nights are built.
    pub catch_up: usize,
}

/// A time at which a schedule fires, and the night that it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Firing {
    pub(super) time: Timestamp,
    pub(super) night: Night,
}

/// The nights that were due and are not done, newest first.
#[derive(Default)]
pub(super) struct Backlog {
    pub(super) to_build: Vec<Night>,
    /// Those that are past `catch_up`, and are only recorded.
    pub(super) missed: Vec<Night>,
}

impl Timetable {
    /// Returns the first time after `now` at which any schedule fires.
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        let crontabs = self.crontabs.iter();
        crontabs
            .filter_map(|crontab| crontab.after(now, self.zone).next())
            .min()
    }

    /// Returns the last firing after `since` and up to `now`. One from before today counts only
    /// if it has just passed. Otherwise it is left to catching up.
    pub(super) fn last_firing(&self, since: Timestamp, now: Timestamp) -> Option<Firing> {
        let today = self.zone.night_at(now);
        let mut last = None;
        for night in [today.previous(), today] {
            for time in self
                .crontabs
                .iter()
                .flat_map(|crontab| crontab.firings(night, self.zone))
            {
                let is_current = night == today || now - time < TimeDelta::hours(1);
                if since < time && time <= now && is_current {
                    last = last.max(Some(Firing { time, night }));
                }
            }
        }
        last
    }

    /// A night is expected from the channel's first scheduled night on, or from when the daemon
    /// `started`. The night that is `firing` now is left out.
    pub(super) fn backlog(
        &self,
        ledger: &Ledger,
        started: Timestamp,
        now: Timestamp,
        firing: Option<Night>,
    ) -> Backlog {
        let mut scheduled = ledger.nights.iter().filter(|(_, entry)| entry.jobs > 0);
        let first_night = scheduled.next().map(|(night, _)| *night);
        let today = self.zone.night_at(now);
        let nights = std::iter::successors(Some(today), |night| Some(night.previous()));

        let mut backlog = Backlog::default();
        let mut room = self.catch_up;
        for (age, night) in nights.take(MAX_DAYS_MISSED).enumerate() {
            let Some(due) = self.due_time(night, now) else {
                continue;
            };
            let is_expected = due > started || first_night.is_some_and(|first| first <= night);
            if !is_expected || firing == Some(night) {
                continue;
            }
            let entry = ledger.nights.get(&night);
            if let Some(entry) = entry {
                if entry.state == NightState::Unfinished
                    && entry.jobs > 0
                    && age < MAX_DAYS_INTERRUPTED
                {
                    backlog.to_build.push(night);
                    continue;
                }
                // A recent night that has only uploads still needs its builds.
                let has_only_uploads = entry.jobs == 0
                    && matches!(
                        entry.state,
                        NightState::Complete
                            | NightState::Unfinished
                            | NightState::Failed
                            | NightState::Yanked
                    );
                if !has_only_uploads || age > self.catch_up {
                    continue;
                }
            }
            if room > 0 {
                room -= 1;
                backlog.to_build.push(night);
            } else if entry.is_none() {
                backlog.missed.push(night);
            }
        }
        backlog
    }

    /// Returns the latest time up to `now` at which one of the schedules first fired on `night`.
    fn due_time(&self, night: Night, now: Timestamp) -> Option<Timestamp> {
        let crontabs = self.crontabs.iter();
        let times = crontabs.filter_map(|crontab| crontab.first_firing(night, self.zone));
        times.filter(|time| *time <= now).max()
    }
}
