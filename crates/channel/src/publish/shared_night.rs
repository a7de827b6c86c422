//! Lets the jobs of one run share their reads, commits and renderings.
//!
//! Each of those takes time in proportion to the night's size. They are therefore spaced in the same
//! proportion, so that a job's share of the work stays the same in a night of any size.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nightwheel_core::{Cancel, Night};
use parking_lot::Mutex;

use crate::format::{Attempt, JobRecord};
use crate::write::transaction::Transaction;
use crate::{Channel, Delivery, Error, Sent, Snapshot};

/// A night of up to this many jobs gains nothing from waiting.
const SMALL_NIGHT: usize = 50;
/// How much each further job adds to the time between two commits, or two reads of the ledger.
const INTERVAL_PER_JOB: Duration = Duration::from_micros(500);
const MAX_INTERVAL: Duration = Duration::from_secs(5);
/// Rendering costs more than a commit, and no job waits for it.
const INTERVALS_PER_RENDERING: u32 = 3;

/// One job's part of a commit. It returns `None`, having changed nothing, if it needs a commit of its own.
type Change = Box<dyn Fn(&mut Transaction) -> Result<Option<bool>, Error> + Send + Sync>;

struct Queued {
    change: Change,
    result: OnceLock<Option<bool>>,
}

/// When something was last done.
#[derive(Default)]
struct LastTime(Option<Instant>);

impl LastTime {
    /// Waits until `interval` has passed since then, unless the run is stopping.
    fn wait(&self, interval: Duration, cancel: &Cancel) {
        if let Some(left) = self.0.and_then(|time| interval.checked_sub(time.elapsed())) {
            cancel.wait(left);
        }
    }
}

/// A channel, as the jobs of one night use it.
pub struct SharedNight<'a> {
    channel: &'a Channel,
    night: Night,
    cancel: &'a Cancel,
    interval: Duration,
    last_read: Mutex<Option<(Instant, Arc<Snapshot<'a>>)>>,
    queue: Mutex<Vec<Arc<Queued>>>,
    /// Locked by the job that commits for all who are in the queue.
    last_commit: Mutex<LastTime>,
    /// Whether a job is waiting to render, and so will show every commit that has been made by now.
    is_rendering_due: AtomicBool,
    last_rendering: Mutex<LastTime>,
}

impl<'a> SharedNight<'a> {
    /// `jobs` is how many the night has.
    pub fn new(channel: &'a Channel, night: Night, jobs: usize, cancel: &'a Cancel) -> Self {
        let further = u32::try_from(jobs.saturating_sub(SMALL_NIGHT)).unwrap_or(u32::MAX);
        Self {
            channel,
            night,
            cancel,
            interval: (INTERVAL_PER_JOB * further).min(MAX_INTERVAL),
            last_read: Mutex::default(),
            queue: Mutex::default(),
            last_commit: Mutex::default(),
            is_rendering_due: AtomicBool::new(false),
            last_rendering: Mutex::default(),
        }
    }

    /// Returns a snapshot that has all of this run's commits. It may lack those that others have made in the last interval.
    pub fn snapshot(&self) -> Result<Arc<Snapshot<'a>>, Error> {
        if self.interval.is_zero() {
            return self.channel.snapshot().map(Arc::new);
        }
        let mut last = self.last_read.lock();
        if let Some((time, snapshot)) = &*last
            && time.elapsed() < self.interval
            && snapshot.ledger.generation >= self.channel.min_generation.load(Ordering::SeqCst)
        {
            return Ok(snapshot.clone());
        }
        let snapshot = Arc::new(self.channel.snapshot()?);
        *last = Some((Instant::now(), snapshot.clone()));
        Ok(snapshot)
    }

    /// Returns how many jobs have nothing left to do but wait for the next commit.
    pub fn waiting(&self) -> usize {
        self.queue.lock().len()
    }

    /// Records an attempt that publishes no file.
    pub fn record_attempt(&self, job: &JobRecord, attempt: &Attempt) -> Result<(), Error> {
        let (night, own_job, own_attempt) = (self.night, job.clone(), attempt.clone());
        let change = move |transaction: &mut Transaction| {
            let manifest = transaction.manifest(night)?;
            manifest.record_attempt(&own_job, &own_attempt);
            Ok(Some(true))
        };
        if self.commit(Box::new(change))?.is_some() {
            return Ok(());
        }
        self.channel
            .record_attempts(night, &[(job.clone(), attempt.clone())])
    }

    /// Like [`Channel::publish`], for a job whose files have been sent. Returns `None` if it must take that way after all.
    pub(crate) fn publish(&self, sent: Sent, delivery: Delivery) -> Result<Option<bool>, Error> {
        self.commit(Box::new(move |transaction| {
            if transaction.may_have_lost(&sent) {
                return Ok(None);
            }
            delivery.apply(transaction, &sent).map(Some)
        }))
    }

    /// Commits `change` together with those of other jobs, and returns its result.
    ///
    /// If a commit of several fails, each of them gets `None` and must try alone, so that an error reaches only the job that caused it.
    fn commit(&self, change: Change) -> Result<Option<bool>, Error> {
        let own = Arc::new(Queued {
            change,
            result: OnceLock::new(),
        });
        self.queue.lock().push(own.clone());
        let mut last_commit = self.last_commit.lock();
        if let Some(result) = own.result.get() {
            return Ok(*result);
        }
        last_commit.wait(self.interval, self.cancel);
        last_commit.0 = Some(Instant::now());

        let group = std::mem::take(&mut *self.queue.lock());
        let results = self.channel.commit(|transaction| {
            let results = group.iter().map(|queued| (queued.change)(transaction));
            results.collect::<Result<Vec<_>, _>>()
        });
        let results = match results {
            Err(_) if group.len() > 1 => vec![None; group.len()],
            other => other?,
        };
        for (queued, result) in group.iter().zip(results) {
            queued.result.get_or_init(|| result);
        }
        Ok(own.result.get().copied().flatten())
    }

    /// Renders the pages, unless another job is about to.
    pub fn render(&self) -> Result<(), Error> {
        if self.is_rendering_due.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let mut last_rendering = self.last_rendering.lock();
        last_rendering.wait(self.interval * INTERVALS_PER_RENDERING, self.cancel);
        last_rendering.0 = Some(Instant::now());
        self.is_rendering_due.store(false, Ordering::SeqCst);
        self.channel.render()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ChannelOptions;
    use crate::samples::night;
    use nightwheel_core::{Events, Outcome, Platform};
    use nightwheel_store::FolderStore;

    const JOBS: usize = 6;

    fn open(folder: &tempfile::TempDir) -> Channel {
        let store = Arc::new(FolderStore::new(folder.path()));
        Channel::new(store, ChannelOptions::new(Events::default()))
    }

    /// Runs `work` for each job on a thread of its own, and lets none commit until all are in the queue.
    fn all_at_once<T: Send>(shared: &SharedNight, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let work = &work;
        std::thread::scope(|scope| {
            let gate = shared.last_commit.lock();
            let threads = Vec::from_iter((0..JOBS).map(|job| scope.spawn(move || work(job))));
            while shared.waiting() < JOBS {
                std::thread::yield_now();
            }
            drop(gate);
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        })
    }

    fn record_failure(shared: &SharedNight, number: usize) -> Result<(), Error> {
        let job = JobRecord::outside(format!("job{number}").parse().unwrap(), Platform::Any, None);
        let attempt = Attempt::new(Outcome::Failed, shared.channel.clock.now());
        shared.record_attempt(&job, &attempt)
    }

    #[test]
    fn jobs_that_end_together_make_one_commit_which_the_next_snapshot_has() {
        let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::default());
        let channel = open(&folder);
        let shared = SharedNight::new(&channel, night("2026-12-20"), 10_000, &cancel);
        assert_eq!(shared.snapshot().unwrap().ledger.generation, 0);

        all_at_once(&shared, |job| record_failure(&shared, job).unwrap());
        let snapshot = shared.snapshot().unwrap();
        assert_eq!(snapshot.ledger.generation, 1);
        assert_eq!(snapshot.ledger.nights[&shared.night].failed, JOBS);
    }

    #[test]
    fn a_change_that_fails_costs_the_others_in_its_commit_nothing() {
        let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::default());
        let channel = open(&folder);
        let shared = SharedNight::new(&channel, night("2026-12-20"), JOBS, &cancel);

        all_at_once(&shared, |job| match job {
            0 => {
                let result = shared.commit(Box::new(|_| Err(Error::Contended)));
                assert_eq!(result.unwrap(), None);
            }
            _ => record_failure(&shared, job).unwrap(),
        });
        let ledger = channel.snapshot().unwrap().ledger;
        assert_eq!(ledger.nights[&shared.night].failed, JOBS - 1);
    }
}
