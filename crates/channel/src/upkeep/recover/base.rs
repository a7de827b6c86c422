//! Restores the parts of a ledger that no record holds: the settings, the targets, and which nights
//! were missed or kept. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::Night;

use super::Doubt;
use super::evidence::Evidence;
use super::merge::State;
use crate::answers::retention;
use crate::format::{DefinedBy, Ledger, NightEntry, NightState, Retention, Target};

/// Returns a ledger that names no records yet. The commit adds those.
pub(super) fn base_ledger(
    evidence: &Evidence,
    state: &State,
    policy: &Retention,
    doubts: &mut Vec<Doubt>,
) -> Ledger {
    let newest = evidence.ledgers.last().cloned().unwrap_or_default();
    let mut nights = night_entries(evidence, state);
    let mut site = newest.site.clone();
    if newest.generation < evidence.reached || evidence.ledgers.is_empty() {
        doubts.push(Doubt::LedgerFields {
            after_generation: newest.generation,
        });
        let last_written = state
            .manifests
            .values()
            .max_by_key(|manifest| manifest.generation);
        if let Some(manifest) = last_written
            && manifest.default_variant.is_some()
        {
            site.default_variant.clone_from(&manifest.default_variant);
        }
        keep_expired_nights(&mut nights, policy, doubts);
    }
    Ledger {
        generation: evidence.highest,
        site,
        nights,
        targets: targets(&newest, state),
        dependencies: evidence.dependencies.clone(),
        foreign: newest.foreign.clone(),
        ..Ledger::default()
    }
}

/// Returns an entry for each night that a ledger, a reserved name or a manifest mentions.
fn night_entries(evidence: &Evidence, state: &State) -> BTreeMap<Night, NightEntry> {
    let mut nights = BTreeMap::new();
    for (night, entry) in evidence.ledgers.iter().flat_map(|ledger| &ledger.nights) {
        if entry.manifest.is_none() || state.manifests.contains_key(night) {
            nights.insert(
                *night,
                NightEntry {
                    manifest: None,
                    ..entry.clone()
                },
            );
        }
    }
    for file in &state.reserved {
        nights
            .entry(file.date)
            .or_insert(NightEntry::empty(NightState::Pruned, file.uploaded));
    }
    for (night, manifest) in &state.manifests {
        let last_upload = manifest.listed().map(|file| file.uploaded).max();
        let updated = last_upload.unwrap_or(night.midnight_utc());
        let entry = nights
            .entry(*night)
            .or_insert(NightEntry::empty(NightState::Complete, updated));
        entry.updated = entry.updated.max(updated);
        entry.files = manifest.files.len();
        entry.state = manifest.state_by_jobs();
    }
    nights
}

/// Keeps every night that the next prune would remove, because the lost ledger may have kept it.
fn keep_expired_nights(
    nights: &mut BTreeMap<Night, NightEntry>,
    policy: &Retention,
    doubts: &mut Vec<Doubt>,
) {
    let with_files = nights
        .iter()
        .filter(|(_, entry)| entry.files > 0)
        .map(|(night, entry)| (*night, entry));
    for date in retention::expired(policy, &with_files.collect(), &[]) {
        if let Some(entry) = nights.get_mut(&date)
            && entry.state != NightState::Trimmed
        {
            entry.kept = true;
            doubts.push(Doubt::KeptToBeSafe { date });
        }
    }
}

/// Returns the targets of the newest ledger, and those that later manifests add.
fn targets(newest: &Ledger, state: &State) -> BTreeMap<String, Target> {
    let mut targets = newest.targets.clone();
    // The commit finds each last good night again, but only among the nights that are not pruned.
    for target in targets.values_mut() {
        if let Some(night) = target.last_good
            && let Some(manifest) = state.manifests.get(&night)
            && !manifest.pruned
        {
            target.last_good = None;
        }
    }
    // Only a recipe's newest night says which jobs it still has.
    let mut seen_recipes: BTreeSet<&DefinedBy> = BTreeSet::new();
    for manifest in state.manifests.values().rev() {
        let is_unknown_to_ledger =
            manifest.generation > newest.generation || !newest.nights.contains_key(&manifest.date);
        if is_unknown_to_ledger {
            for job in &manifest.jobs {
                if !seen_recipes.contains(&job.recipe) {
                    let target = targets.entry(job.id.to_string());
                    target.or_insert_with(|| Target::of_job(job));
                }
            }
            for file in manifest.files.iter().filter(|file| file.job.is_none()) {
                let target = targets.entry(file.target());
                target.or_insert_with(|| Target::of_upload(&file.listed));
            }
        }
        seen_recipes.extend(manifest.jobs.iter().map(|job| &job.recipe));
    }
    targets
}
