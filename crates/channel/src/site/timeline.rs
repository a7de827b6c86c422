//! The timeline on a night's page: when each stage of each job ran, and which jobs set the pace.

use nightwheel_core::{JobId, Timestamp};
use serde::Serialize;

use crate::format::{Attempt, JobRecord, Manifest, StageTime};

/// A wait is drawn only if it lasted at least the night's length divided by this.
const MIN_WAIT_DIVISOR: f64 = 500.0;

/// The period in which a night's jobs ran. Only the attempt that decided a job's outcome counts.
pub(super) struct Timeline {
    /// When the first attempt started. The other times are in seconds after this one.
    origin: Timestamp,
    /// When the first job began to wait for a runner, which is zero or less.
    start: f64,
    /// The number of seconds from `start` until the last job ended. It is never zero.
    length: f64,
}

/// A stage, or the wait before one, as a bar in a job's row.
#[derive(Serialize)]
pub(super) struct Bar {
    /// The CSS class: the stage's name, or `wait`.
    class: String,
    /// Where the bar starts, as a percentage of the timeline.
    left: String,
    /// The length of the bar, as a percentage of the timeline.
    width: String,
    /// The text of the tooltip.
    title: String,
    seconds: f64,
}

impl Timeline {
    pub(super) fn of(manifest: &Manifest) -> Self {
        let attempts = || manifest.jobs.iter().filter_map(JobRecord::result);
        let origin = attempts().map(|attempt| attempt.started).min();
        let mut timeline = Self {
            origin: origin.unwrap_or_default(),
            start: 0.0,
            length: 0.0,
        };
        let mut end = 0.0_f64;
        for attempt in attempts() {
            let waited = attempt.stages.first().map_or(0.0, |stage| stage.waited);
            timeline.start = timeline
                .start
                .min(timeline.offset(attempt.started) - waited);
            end = end.max(timeline.end_of(attempt));
        }
        timeline.length = (end - timeline.start).max(0.001);
        timeline
    }

    /// Returns the length of the timeline in seconds.
    pub(super) fn length(&self) -> f64 {
        self.length
    }

    fn offset(&self, time: Timestamp) -> f64 {
        (time - self.origin).as_seconds_f64()
    }

    fn end_of(&self, attempt: &Attempt) -> f64 {
        self.offset(attempt.started) + attempt.seconds
    }

    /// Returns the job that ended last, then the last to end of the jobs that it needed, and so on.
    pub(super) fn critical_path<'a>(&self, manifest: &'a Manifest) -> Vec<&'a JobId> {
        let mut path = Vec::new();
        let mut next = self.last_to_end(manifest.jobs.iter());
        // The limit ends the loop even if a damaged manifest has jobs that need each other.
        while let Some(job) = next
            && path.len() < manifest.jobs.len()
        {
            path.push(&job.id);
            next = self.last_to_end(job.needs.iter().filter_map(|id| manifest.job(id)));
        }
        path
    }

    fn last_to_end<'a>(&self, jobs: impl Iterator<Item = &'a JobRecord>) -> Option<&'a JobRecord> {
        jobs.filter_map(|job| Some((job, self.end_of(job.result()?))))
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .map(|(job, _)| job)
    }

    /// Returns the bars for the stages of one attempt, in order.
    pub(super) fn bars(&self, stages: &[StageTime]) -> Vec<Bar> {
        let mut bars = Vec::new();
        for stage in stages {
            let started = self.offset(stage.started);
            if stage.waited >= self.length / MIN_WAIT_DIVISOR {
                bars.push(self.bar("wait", "waiting", started - stage.waited, stage.waited));
            }
            let class = stage.stage.to_string();
            let name = stage.suite.as_ref().unwrap_or(&class);
            let title = format!("{name} on {}", stage.runner);
            bars.push(self.bar(&class, &title, started, stage.seconds));
        }
        bars
    }

    fn bar(&self, class: &str, title: &str, offset: f64, seconds: f64) -> Bar {
        let percentage = |seconds: f64| format!("{:.2}", seconds / self.length * 100.0);
        Bar {
            class: class.to_owned(),
            left: percentage(offset - self.start),
            width: percentage(seconds),
            title: title.to_owned(),
            seconds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::{date, job};
    use nightwheel_core::Outcome;

    #[test]
    fn bars_are_percentages_of_the_time_from_the_first_wait_to_the_last_end() {
        // The job waits for 25 seconds, and then builds for 100.
        let mut manifest = Manifest::new(date(1));
        manifest.jobs.push(job("a", &[Outcome::Ok]));
        manifest.jobs[0].attempts[0].stages[0].waited = 25.0;

        let bars = Timeline::of(&manifest).bars(&manifest.jobs[0].attempts[0].stages);
        let describe = |bar: &Bar| format!("{} {} {}", bar.title, bar.left, bar.width);
        assert_eq!(
            Vec::from_iter(bars.iter().map(describe)),
            ["waiting 0.00 20.00", "build on local 20.00 80.00"]
        );
    }

    #[test]
    fn the_critical_path_follows_the_needed_job_that_ended_last() {
        let mut manifest = Manifest::new(date(1));
        for (id, seconds) in [
            ("slow", 20.0),
            ("fast", 10.0),
            ("other", 25.0),
            ("app", 30.0),
        ] {
            let mut job = job(id, &[Outcome::Ok]);
            job.attempts[0].seconds = seconds;
            manifest.jobs.push(job);
        }
        manifest.jobs[3].needs = vec!["slow".parse().unwrap(), "fast".parse().unwrap()];

        let path = Timeline::of(&manifest).critical_path(&manifest);
        assert_eq!(
            Vec::from_iter(path.into_iter().map(JobId::as_str)),
            ["app", "slow"]
        );
    }
}
