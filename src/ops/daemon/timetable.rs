//! When nights run. This loop knows the world only through a trait, so that a test can give it a year.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::TimeDelta;

use crate::model::{Cancel, Clock, Ledger, Night, NightState, Timestamp};
use crate::project::schedule::{Crontab, Zone};

/// One long sleep would outlast a suspend or a step of the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(20);
const STORE_RETRY: TimeDelta = TimeDelta::minutes(1);
/// How far back missed nights are recorded, and interrupted ones finished.
const MISSED_DAYS: usize = 366;
const INTERRUPTED_DAYS: usize = 14;

#[derive(Debug, Clone)]
pub struct Timetable {
    /// The config's schedule, and each recipe's own.
    pub crontabs: Vec<Crontab>,
    pub zone: Zone,
    pub catch_up: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Task {
    pub night: Night,
    pub now: Timestamp,
    /// A firing also tries the failed jobs again. Catching up does only what never finished.
    pub fired: bool,
}

pub trait World {
    /// The schedules as the config has them now, or as it last had them if it is broken.
    fn timetable(&mut self) -> Timetable;
    /// `None` if the store cannot be reached.
    fn ledger(&mut self) -> Option<Ledger>;
    /// These two give false if they could not do their work, and should be asked again.
    fn mark_missed(&mut self, nights: &[Night]) -> bool;
    fn publish(&mut self, task: Task) -> bool;
    fn waiting(&mut self, until: Option<Timestamp>);
}

impl Timetable {
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        self.crontabs
            .iter()
            .filter_map(|crontab| crontab.after(now, self.zone).next())
            .min()
    }

    /// The last firing after `since` and up to `now`. One of an earlier date is for catching up, unless it has only just passed.
    fn fired(&self, since: Timestamp, now: Timestamp) -> Option<(Timestamp, Night)> {
        let today = self.zone.night_at(now);
        let all = [today.previous(), today].into_iter().flat_map(|night| {
            self.crontabs
                .iter()
                .flat_map(move |crontab| crontab.firings(night, self.zone))
                .map(move |time| (time, night))
        });
        all.filter(|(time, night)| {
            since < *time && *time <= now && (*night == today || now - *time < TimeDelta::hours(1))
        })
        .max()
    }

    /// The nights to build, newest first, and those to record as missed. A night is expected from
    /// the store's first scheduled one on, or from when the daemon started.
    fn backlog(
        &self,
        ledger: &Ledger,
        started: Timestamp,
        now: Timestamp,
        firing: Option<Night>,
    ) -> (Vec<Night>, Vec<Night>) {
        let first = ledger
            .nights
            .iter()
            .find(|(_, entry)| entry.jobs > 0)
            .map(|(night, _)| *night);
        let (mut build, mut missed, mut room) = (Vec::new(), Vec::new(), self.catch_up);
        for (age, night) in std::iter::successors(Some(self.zone.night_at(now)), |night| {
            Some(night.previous())
        })
        .take(MISSED_DAYS)
        .enumerate()
        {
            let due = self
                .crontabs
                .iter()
                .filter_map(|crontab| crontab.first_firing(night, self.zone))
                .filter(|time| *time <= now)
                .max();
            if firing == Some(night)
                || !due
                    .is_some_and(|due| due > started || first.is_some_and(|first| first <= night))
            {
                continue;
            }
            match ledger.nights.get(&night) {
                Some(entry) if entry.state == NightState::Unfinished && age < INTERRUPTED_DAYS => {
                    build.push(night)
                }
                // Uploads alone do not make a night's builds.
                Some(entry)
                    if entry.jobs > 0
                        || entry.state != NightState::Complete
                        || age > self.catch_up => {}
                _ if room > 0 => {
                    room -= 1;
                    build.push(night);
                }
                Some(_) => {}
                None => missed.push(night),
            }
        }
        (build, missed)
    }
}

/// Runs nights until `cancel`.
pub fn keep_time(world: &mut dyn World, clock: &dyn Clock, cancel: &Cancel) {
    let started = clock.now();
    let (mut last_look, mut firing, mut retry_at) = (started, None, None);
    // Firings that have been seen, so that a clock which steps back does not bring them again.
    let mut seen: BTreeSet<Timestamp> = BTreeSet::new();
    // Nights that have had their turn since the last firing. `None`: there is nothing to catch up on.
    let mut tried: Option<BTreeSet<Night>> = Some(BTreeSet::new());
    while !cancel.is_cancelled() {
        let (timetable, now) = (world.timetable(), clock.now());
        if let Some((_, night)) = timetable
            .fired(last_look, now)
            .filter(|(time, _)| seen.insert(*time))
        {
            (firing, tried, retry_at) = (Some(night), Some(BTreeSet::new()), None);
            seen.retain(|time| (now - *time).abs() < TimeDelta::days(3));
        } else if now - last_look > TimeDelta::hours(1) {
            tried = tried.or(Some(BTreeSet::new()));
        }
        last_look = now;

        let is_held = retry_at.is_some_and(|at: Timestamp| now < at && at - now <= STORE_RETRY);
        if let Some(done) = tried.as_mut().filter(|_| !is_held) {
            // A firing that had to wait for days is a missed night like any other.
            firing = firing.filter(|night| *night >= timetable.zone.night_at(now).previous());
            let next = world
                .ledger()
                .map(|ledger| timetable.backlog(&ledger, started, now, firing))
                .filter(|(_, missed)| missed.is_empty() || world.mark_missed(missed));
            match next.map(|(build, _)| {
                firing.or_else(|| build.into_iter().find(|night| !done.contains(night)))
            }) {
                Some(None) => tried = None,
                Some(Some(night))
                    if world.publish(Task {
                        night,
                        now,
                        fired: firing.is_some(),
                    }) =>
                {
                    done.insert(night);
                    firing = None;
                }
                _ => retry_at = Some(clock.now() + STORE_RETRY),
            }
            continue;
        }
        let next = timetable.next(now);
        world.waiting(next);
        clock.sleep(
            next.and_then(|next| (next - now).to_std().ok())
                .map_or(LONGEST_SLEEP, |left| left.min(LONGEST_SLEEP)),
        );
    }
}
