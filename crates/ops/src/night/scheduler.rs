//! Starts each job once the jobs that it needs are done and one of its runners is free.
//! The job at the head of the longest chain goes first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nightwheel_build::job::{
    CheckFailure, JobError, JobReport, NightRun, ReadyJob, fail_unstarted, run_job,
};
use nightwheel_build::plan::{Decision, Job};
use nightwheel_build::runners::Slot;
use nightwheel_channel::SharedNight;
use nightwheel_channel::format::Manifest;
use nightwheel_core::{BestEffort, JobId, Name};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How many jobs may wait for a commit beside those that are under way. Each holds a few files open.
const MAX_AWAITING_COMMIT: usize = 100;
/// A job that has never been built is assumed to take longer than any other.
const UNKNOWN_SECONDS: u64 = 1 << 32;

struct Waiting<'a> {
    ready: ReadyJob<'a>,
    /// When the last of the jobs that it needs ended.
    unblocked: Option<Instant>,
}

struct Scheduler<'a> {
    run: &'a NightRun<'a>,
    /// The recipes whose jobs a failed check blocks.
    blocked: &'a BTreeMap<Name, CheckFailure>,
    /// In order of priority.
    waiting: Vec<Waiting<'a>>,
    reports: HashMap<JobId, JobReport>,
}

/// Carries out the agenda, and returns the reports in its order.
/// `manifest` is the night as the run found it.
pub(crate) fn run_jobs(
    run: &NightRun,
    manifest: Option<&Manifest>,
    blocked: &BTreeMap<Name, CheckFailure>,
) -> Vec<JobReport> {
    let mut scheduler = Scheduler {
        run,
        blocked,
        waiting: Vec::new(),
        reports: HashMap::new(),
    };
    scheduler.enqueue(manifest);
    scheduler.run_until_done();
    let jobs = run.agenda.jobs.iter();
    jobs.filter_map(|planned| scheduler.reports.remove(planned.id()))
        .collect()
}

impl<'a> Scheduler<'a> {
    /// Queues the jobs that are to run, and reports the others at once.
    fn enqueue(&mut self, manifest: Option<&Manifest>) {
        let run = self.run;
        let mut failed = Vec::new();
        for planned in &run.agenda.jobs {
            let job = &planned.job;
            match (&planned.decision, run.sources.get(&job.recipe.name)) {
                (Decision::Skip { .. }, _) => {
                    self.report(JobReport::from_manifest(&job.id, manifest));
                }
                (Decision::Fail(obstacle), _) => failed.push((job, obstacle.clone().into())),
                (&Decision::Run { key, reason }, Some(source)) => self.waiting.push(Waiting {
                    ready: ReadyJob {
                        planned,
                        source,
                        key,
                        reason,
                    },
                    unblocked: None,
                }),
                // A run pins the source of every job that it is going to start.
                (Decision::Run { .. } | Decision::Unpinned, _) => failed.push((job, JobError::Bug)),
            }
        }
        self.fail(&failed);

        let jobs = run.agenda.jobs.iter();
        let lengths = chain_lengths(jobs.map(|planned| Link {
            id: planned.id(),
            needs: &planned.job.needs,
            seconds: planned.expected_seconds,
        }));
        self.waiting
            .sort_by_key(|waiting| Reverse(lengths[waiting.ready.planned.id()]));
    }

    fn run_until_done(&mut self) {
        let run = self.run;
        // A job goes on to upload after it frees its slot, so more jobs than slots can be under way.
        let max_running = run.runners.total_slots() * 2 + 2;
        let shared = &SharedNight::new(
            run.channel,
            run.agenda.night,
            run.agenda.jobs.len(),
            run.cancel,
        );
        let night_span = tracing::Span::current();
        let (sender, finished) = mpsc::channel();
        std::thread::scope(|scope| {
            let mut running = 0;
            while running > 0 || !self.waiting.is_empty() {
                self.fail_hopeless_jobs();
                self.unblock_jobs();
                let can_start = running < max_running + shared.waiting().min(MAX_AWAITING_COMMIT)
                    && self
                        .waiting
                        .iter()
                        .any(|waiting| waiting.unblocked.is_some());
                if can_start && let Some((waiting, slot)) = self.take_next() {
                    let sender = sender.clone();
                    let night_span = &night_span;
                    let waited = waiting
                        .unblocked
                        .map_or(Duration::ZERO, |time| time.elapsed());
                    scope.spawn(move || {
                        let report = night_span
                            .in_scope(|| run_job(run, shared, waiting.ready, slot, waited));
                        sender
                            .send(report)
                            .best_effort("the receiver outlives every job");
                    });
                    running += 1;
                }
                // If a job could start, `take_next` has done this round's waiting.
                let timeout = if can_start || running == 0 {
                    Duration::ZERO
                } else {
                    POLL_INTERVAL
                };
                for report in finished
                    .recv_timeout(timeout)
                    .into_iter()
                    .chain(finished.try_iter())
                {
                    self.report(report);
                    running -= 1;
                }
            }
        });
    }

    fn unblock_jobs(&mut self) {
        for waiting in self
            .waiting
            .iter_mut()
            .filter(|waiting| waiting.unblocked.is_none())
        {
            let has_succeeded = |id: &JobId| {
                self.reports
                    .get(id)
                    .is_some_and(|need| need.outcome.is_success())
            };
            if waiting.ready.job().needs.iter().all(has_succeeded) {
                waiting.unblocked = Some(Instant::now());
            }
        }
    }

    /// Waits briefly for a slot that an unblocked job can use, and returns it with the first such job.
    fn take_next(&mut self) -> Option<(Waiting<'a>, Slot<'a>)> {
        let unblocked = self
            .waiting
            .iter()
            .filter(|waiting| waiting.unblocked.is_some());
        let runners: BTreeSet<_> = unblocked
            .flat_map(|waiting| waiting.ready.planned.runners.iter().copied())
            .collect();
        let slot = self
            .run
            .runners
            .take(&Vec::from_iter(runners), POLL_INTERVAL)?;
        let index = self.waiting.iter().position(|waiting| {
            waiting.unblocked.is_some() && waiting.ready.planned.runners.contains(&slot.id())
        })?;
        Some((self.waiting.remove(index), slot))
    }

    fn fail_hopeless_jobs(&mut self) {
        let mut failed = Vec::new();
        for waiting in std::mem::take(&mut self.waiting) {
            match self.obstacle(waiting.ready.job()) {
                Some(error) => failed.push((waiting.ready.job(), error)),
                None => self.waiting.push(waiting),
            }
        }
        self.fail(&failed);
    }

    /// Returns why a waiting job can no longer start, if that is so.
    fn obstacle(&self, job: &Job) -> Option<JobError> {
        if self.run.cancel.is_cancelled() {
            return Some(JobError::Cancelled);
        }
        let has_failed = |id: &&JobId| {
            self.reports
                .get(id)
                .is_some_and(|need| !need.outcome.is_success())
        };
        if let Some(needed) = job.needs.iter().find(has_failed) {
            return Some(JobError::NeededJobFailed(needed.clone()));
        }
        Some(self.blocked.get(&job.recipe.name)?.clone().into())
    }

    fn fail(&mut self, jobs: &[(&Job, JobError)]) {
        for report in fail_unstarted(self.run, jobs) {
            self.report(report);
        }
    }

    fn report(&mut self, report: JobReport) {
        self.reports.insert(report.id.clone(), report);
    }
}

/// A job as a link in a chain of needs.
struct Link<'a> {
    id: &'a JobId,
    needs: &'a [JobId],
    seconds: Option<u64>,
}

/// Returns each job's seconds plus those of the longest chain of jobs that waits for it.
/// Each job must come after those that it needs.
fn chain_lengths<'a>(jobs: impl DoubleEndedIterator<Item = Link<'a>>) -> HashMap<&'a JobId, u64> {
    let mut lengths: HashMap<&JobId, u64> = HashMap::new();
    for job in jobs.rev() {
        // So far, a job's entry holds only the chain that waits for it.
        let length = lengths.entry(job.id).or_default();
        *length += job.seconds.unwrap_or(UNKNOWN_SECONDS);
        let length = *length;
        for needed in job.needs {
            let waiting = lengths.entry(needed).or_default();
            *waiting = length.max(*waiting);
        }
    }
    lengths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_job_that_a_long_one_waits_for_outranks_a_middling_one() {
        let ids = ["lib", "app", "docs", "alone", "new"].map(|id| id.parse::<JobId>().unwrap());
        let [lib, app, docs, alone, new] = &ids;
        let link = |id, needs, seconds| Link { id, needs, seconds };
        let lengths = chain_lengths(
            [
                link(lib, &[][..], Some(10)),
                link(app, &ids[..1], Some(100)),
                link(docs, &ids[..1], Some(5)),
                link(alone, &[], Some(60)),
                link(new, &[], None),
            ]
            .into_iter(),
        );
        assert_eq!(
            [lib, app, docs, alone].map(|id| lengths[id]),
            [110, 100, 5, 60]
        );
        assert!(lengths[new] > lengths[lib]);
    }
}
