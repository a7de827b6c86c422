//! The daemon's loop. It reaches the outside only through [`Host`] and a clock, so that a test can run a year of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::TimeDelta;
use nightwheel_channel::format::Ledger;
use nightwheel_core::{Cancel, Clock, Night, Timestamp, TrackName};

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
    /// Returns each channel that has a schedule, the main one first. The schedules are as the config has them now,
    /// or as it last had them if it is broken.
    fn timetables(&mut self) -> Vec<(TrackName, Timetable)>;
    /// Reads a channel's ledger. Returns `None` if the store cannot be reached.
    fn ledger(&mut self, track: &TrackName) -> Option<Ledger>;
    /// Records nights as missed. Returns false if it has to be asked again.
    fn mark_missed(&mut self, track: &TrackName, nights: &[Night]) -> bool;
    /// Publishes a night. Returns false if the night could not run, and has to be tried again.
    fn publish(&mut self, track: &TrackName, task: Task) -> bool;
    /// Is told when the next run is, each time that the loop goes to sleep.
    fn waiting(&mut self, until: Option<Timestamp>);
}

/// What the loop knows of one channel.
struct State {
    track: TrackName,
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

/// Runs nights on their schedule until `cancel` is cancelled. It runs one at a time, so the channels share the runners' slots.
pub fn run_loop(host: &mut dyn Host, clock: &dyn Clock, cancel: &Cancel) {
    let mut states: BTreeMap<TrackName, State> = BTreeMap::new();
    while !cancel.is_cancelled() {
        let timetables = host.timetables();
        let now = clock.now();
        states.retain(|track, _| timetables.iter().any(|(name, _)| name == track));
        for (track, timetable) in &timetables {
            let state = states.entry(track.clone());
            let state = state.or_insert_with(|| State::new(track.clone(), now));
            state.look(timetable, now);
        }
        // Each channel's own night comes before any channel's catching up.
        let ready = timetables
            .iter()
            .filter(|(track, _)| states[track].is_ready(now));
        if let Some((track, timetable)) =
            ready.min_by_key(|(track, _)| states[track].firing.is_none())
            && let Some(state) = states.get_mut(track)
        {
            if !state.run_next(host, timetable, now) {
                state.retry_at = Some(clock.now() + RETRY_DELAY);
            }
            continue;
        }
        let next = timetables.iter().filter_map(|(_, it)| it.next(now)).min();
        host.waiting(next);
        let until_next = next.and_then(|next| (next - now).to_std().ok());
        clock.sleep(until_next.map_or(MAX_SLEEP, |left| left.min(MAX_SLEEP)));
    }
}

impl State {
    fn new(track: TrackName, started: Timestamp) -> Self {
        Self {
            track,
            started,
            last_look: started,
            seen: BTreeSet::new(),
            firing: None,
            has_work: true,
            tried: BTreeSet::new(),
            retry_at: None,
        }
    }

    fn is_ready(&self, now: Timestamp) -> bool {
        self.has_work && !self.is_backing_off(now)
    }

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

        let Some(ledger) = host.ledger(&self.track) else {
            return false;
        };
        let backlog = timetable.backlog(&ledger, self.started, now, self.firing);
        if !backlog.missed.is_empty() && !host.mark_missed(&self.track, &backlog.missed) {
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
        if !host.publish(&self.track, Task { night, now, fired }) {
            return false;
        }
        self.tried.insert(night);
        self.firing = None;
        true
    }
}
