//! Starts each job when what it needs is done and one of its runners is free, the longest first.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::night::NightRun;
use super::{Action, Failure, Item, JobReport, job};
use crate::model::{BestEffort, JobId, Name};

const PATIENCE: Duration = Duration::from_millis(20);

/// Each job's time plus that of the longest chain that waits for it. A job that has never run may be the longest.
fn weights<'a>(items: &'a [Item]) -> HashMap<&'a JobId, u64> {
    let mut weights: HashMap<&JobId, u64> = HashMap::new();
    let mut after: HashMap<&JobId, u64> = HashMap::new();
    for item in items.iter().rev() {
        let weight =
            item.seconds.unwrap_or(1 << 32) + after.get(&item.job.id).copied().unwrap_or(0);
        weights.insert(&item.job.id, weight);
        for needed in &item.job.needs {
            after
                .entry(needed)
                .and_modify(|known| *known = weight.max(*known))
                .or_insert(weight);
        }
    }
    weights
}

/// `blocked` says why a recipe's jobs may not run. The reports are in the agenda's order.
pub(super) fn run_jobs(run: &NightRun, blocked: &BTreeMap<Name, Failure>) -> Vec<JobReport> {
    let items = &run.agenda.items;
    let mut reports: HashMap<JobId, JobReport> = HashMap::new();
    let mut waiting: Vec<(&Item, Option<Instant>)> = Vec::new();
    for item in items {
        match item.action {
            Action::Leave(_) => {
                drop(reports.insert(
                    item.job.id.clone(),
                    JobReport::left(item.job, run.agenda.manifest.as_deref()),
                ));
            }
            _ => waiting.push((item, None)),
        }
    }
    let weights = weights(items);
    waiting.sort_by_key(|(item, _)| std::cmp::Reverse(weights[&item.job.id]));

    // A job goes on to upload after it gives its slot back, so more than the slots can be under way.
    let most_running = run.slots.total * 2 + 2;
    let (finished, results) = channel::<JobReport>();
    std::thread::scope(|scope| {
        let mut running = 0;
        while running > 0 || !waiting.is_empty() {
            for (item, ready) in &mut waiting {
                *ready = ready.or_else(|| {
                    item.job
                        .needs
                        .iter()
                        .all(|id| reports.contains_key(id))
                        .then(Instant::now)
                });
            }
            let obstacle = |item: &Item| match (
                &item.action,
                item.job.needs.iter().find(|id| {
                    reports
                        .get(id)
                        .is_some_and(|need| !need.outcome.is_success())
                }),
            ) {
                _ if run.cancel.is_cancelled() => Some(Failure::Cancelled),
                (Action::Fail(why), _) => Some(Failure::Error(why.clone())),
                (_, Some(need)) => Some(Failure::hinted(
                    format!("it needs `{need}`, which did not succeed"),
                    "mend that job, and run the night again",
                )),
                _ => blocked.get(&item.job.recipe.name).cloned(),
            };
            let hopeless: Vec<_> = waiting
                .extract_if(.., |(item, _)| obstacle(item).is_some())
                .filter_map(|(item, _)| Some((item, obstacle(item)?)))
                .collect();
            reports.extend(
                job::fail_unstarted(run, &hopeless)
                    .into_iter()
                    .map(|report| (report.id.clone(), report)),
            );

            let mut candidates: Vec<usize> = waiting
                .iter()
                .filter(|(_, ready)| ready.is_some())
                .flat_map(|(item, _)| item.runners.iter().copied())
                .collect();
            candidates.sort_unstable();
            candidates.dedup();
            let can_start = !candidates.is_empty() && running < most_running;
            if let Some(slot) = can_start
                .then(|| run.slots.take(&candidates, PATIENCE))
                .flatten()
                && let Some(at) = waiting.iter().position(|(item, ready)| {
                    ready.is_some() && item.runners.contains(&slot.runner)
                })
            {
                let ((item, ready), finished) = (waiting.remove(at), finished.clone());
                let waited = ready.map_or(Duration::ZERO, |ready| ready.elapsed());
                scope.spawn(move || {
                    finished
                        .send(job::run_job(run, item, slot, waited))
                        .best_effort("the receiver outlives every job");
                });
                running += 1;
            }
            let first = results.recv_timeout(if can_start || running == 0 {
                Duration::ZERO
            } else {
                PATIENCE
            });
            for report in first.into_iter().chain(results.try_iter()) {
                reports.insert(report.id.clone(), report);
                running -= 1;
            }
        }
    });
    items
        .iter()
        .filter_map(|item| reports.remove(&item.job.id))
        .collect()
}
