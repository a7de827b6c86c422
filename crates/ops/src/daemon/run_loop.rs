//! The daemon's loop. It reaches the outside only through [`Host`] and a clock, so that a test can run a year of it.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::TimeDelta;
use nightwheel_channel::format::Ledger;
use nightwheel_core::{Cancel, Clock, Night, Timestamp};

use super::Timetable;

/// One long sleep would miss a suspend or a step of the clock.
const MAX_SLEEP: Duration = Duration::from_secs(20);
const RETRY_DELAY: TimeDelta = TimeDelta::minutes(1);

/// A night that the loop wants published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Task {
    pub night: Night,
    pub now: Timestamp,
    /// Whether a schedule has just fired for it. Then failed jobs are retried too, whereas
    /// catching up runs only the jobs that never finished.
    pub fired: bool,
}

/// What the daemon's loop needs from the outside.
pub trait Host {
    /// Returns the schedules as the config has them now, or as it last had them if it is broken.
    fn timetable(&mut self) -> Timetable;
    /// Reads the ledger. Returns `None` if the store cannot be reached.
    fn ledger(&mut self) -> Option<Ledger>;
    /// Records nights as missed. Returns false if it has to be asked again.
    fn mark_missed(&mut self, nights: &[Night]) -> bool;
    /// Publishes a night. Returns false if the night could not run, and has to be tried again.
    fn publish(&mut self, task: Task) -> bool;
    /// Is told when the next run is, each time that the loop goes to sleep.
    fn waiting(&mut self, until: Option<Timestamp>);
}

struct State {
    started: Timestamp,
    last_look: Timestamp,
    /// The firings that have been seen, so that a clock which steps back does not repeat them.
    seen: BTreeSet<Timestamp>,
    /// The night whose schedule has fired, until it has run.
    firing: Option<Night>,
    /// Whether there may be nights to run.
    has_work: bool,
    /// The nights that have had their turn since there was work.
    tried: BTreeSet<Night>,
    /// When to try again after a failure to run.
    retry_at: Option<Timestamp>,
}

/// Runs nights on their schedule until `cancel` is cancelled.
pub fn run_loop(host: &mut dyn Host, clock: &dyn Clock, cancel: &Cancel) {
    let started = clock.now();
    let mut state = State {
        started,
        last_look: started,
        seen: BTreeSet::new(),
        firing: None,
        has_work: true,
        tried: BTreeSet::new(),
        retry_at: None,
    };
    while !cancel.is_cancelled() {
        let timetable = host.timetable();
        let now = clock.now();
        state.look(&timetable, now);
        if state.has_work && !state.is_backing_off(now) {
            if !state.run_next(host, &timetable, now) {
                state.retry_at = Some(clock.now() + RETRY_DELAY);
            }
            continue;
        }
        let next = timetable.next(now);
        host.waiting(next);
        let until_next = next.and_then(|next| (next - now).to_std().ok());
        clock.sleep(until_next.map_or(MAX_SLEEP, |left| left.min(MAX_SLEEP)));
    }
}

impl State {
    /// Notes what has happened since the last look: a firing, or a long gap such as a suspend.
    fn look(&mut self, timetable: &Timetable, now: Timestamp) {
        if let Some(firing) = timetable.last_firing(self.last_look, now)
            && self.seen.insert(firing.time)
        {
            self.firing = Some(firing.night);
            self.has_work = true;
            self.tried.clear();
            self.retry_at = None;
            self.seen
                .retain(|time| (now - *time).abs() < TimeDelta::days(3));
        } else if now - self.last_look > TimeDelta::hours(1) {
            self.has_work = true;
        }
        self.last_look = now;
    }

    /// A retry that is further off than the delay means that the clock has stepped back.
    fn is_backing_off(&self, now: Timestamp) -> bool {
        self.retry_at
            .is_some_and(|time| now < time && time - now <= RETRY_DELAY)
    }

    /// Runs the most urgent night, if there is one. Returns false if it has to be tried again.
    fn run_next(&mut self, host: &mut dyn Host, timetable: &Timetable, now: Timestamp) -> bool {
        // A firing that has had to wait for days is a missed night like any other.
        let yesterday = timetable.zone.night_at(now).previous();
        self.firing.take_if(|night| *night < yesterday);

        let Some(ledger) = host.ledger() else {
            return false;
        };
        let backlog = timetable.backlog(&ledger, self.started, now, self.firing);
        if !backlog.missed.is_empty() && !host.mark_missed(&backlog.missed) {
            return false;
        }
        let mut overdue = backlog
            .to_build
            .into_iter()
            .filter(|night| !self.tried.contains(night));
        let Some(night) = self.firing.or_else(|| overdue.next()) else {
            self.has_work = false;
            self.tried.clear();
            return true;
        };
        let fired = self.firing.is_some();
        if !host.publish(Task { night, now, fired }) {
            return false;
        }
        self.tried.insert(night);
        self.firing = None;
        true
    }
}
