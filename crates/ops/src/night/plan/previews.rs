//! What planning a preview needs beyond a night: its last commit, and the jobs that are behind its new one.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_build::job::PinnedSource;
use nightwheel_build::plan::Plan;
use nightwheel_channel::format::Manifest;
use nightwheel_channel::{Error, Snapshot};
use nightwheel_core::{JobId, Name, Revision};

/// Returns the commit that the recipe was pinned to on the newest night that has it.
pub(super) fn last_pin(snapshot: &Snapshot, recipe: &Name) -> Result<Option<Revision>, Error> {
    for (night, _) in snapshot.ledger.listed_nights().rev() {
        if let Some(source) = snapshot.listed_manifest(night)?.sources.get(recipe) {
            return Ok(Some(source.commit.clone()));
        }
    }
    Ok(None)
}

/// Returns the jobs that the night has from other sources than are pinned now, and those that need them.
pub(super) fn outdated_jobs(
    plan: &Plan,
    manifest: Option<&Manifest>,
    sources: &BTreeMap<Name, PinnedSource>,
) -> BTreeSet<JobId> {
    let mut outdated = BTreeSet::new();
    for job in &plan.jobs {
        let record = manifest.and_then(|it| it.job(&job.id));
        let Some(record) = record.filter(|it| it.outcome.is_success()) else {
            continue;
        };
        let pin = sources.get(&job.recipe.name).map(|it| &it.source.revision);
        if pin.is_some_and(|pin| record.is_behind(pin))
            || job.needs.iter().any(|id| outdated.contains(id))
        {
            outdated.insert(job.id.clone());
        }
    }
    outdated
}
