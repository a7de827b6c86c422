//! Lists what keeps a night from being complete.

use super::expected::Awaited;
use super::family::family;
use super::unresolved;
use crate::answers::records::Records;
use crate::error::Error;
use crate::format::{Expectations, Gap, GapKind, Ledger, Manifest, NightState, RemovedFile};

/// Returns the gaps of a night that has this record. `ledger` may be one that is not committed yet.
pub(crate) fn gaps(
    records: &dyn Records,
    ledger: &Ledger,
    manifest: &Manifest,
) -> Result<Vec<Gap>, Error> {
    if manifest.pruned && manifest.files.iter().all(|file| file.pins.is_empty()) {
        return Ok(Vec::new());
    }
    let awaited = Awaited::of(records, ledger, manifest, &manifest.expectations)?;
    if manifest.pruned {
        return unmet_pins(records, manifest, &awaited);
    }
    let mut gaps = awaited.gaps();
    gaps.extend(removed_files(manifest));
    if !leans_on_pruned_night(records, manifest) {
        let family = family(records, manifest, &awaited)?;
        let to_come = awaited.likely_wheels();
        gaps.extend(unresolved::gaps(&family, manifest.date, &to_come));
    }
    // The tests run once the rest is there, so until then they are not worth a mention.
    if gaps.is_empty() && awaited.jobs.is_empty() {
        gaps.extend(night_tests(manifest, &manifest.expectations));
    }
    Ok(gaps)
}

/// Returns the gaps of the wheels that retention has left of a night. Newer nights can meet any
/// requirement of theirs but an exact one.
fn unmet_pins(
    records: &dyn Records,
    manifest: &Manifest,
    awaited: &Awaited,
) -> Result<Vec<Gap>, Error> {
    let family = family(records, manifest, awaited)?;
    let with_pins = manifest.files.iter().filter(|file| !file.pins.is_empty());
    let with_pins = Vec::from_iter(with_pins.map(|file| file.listed.name.to_string()));
    let mut gaps = unresolved::gaps(&family, manifest.date, &[]);
    gaps.retain(|gap| gap.wheels.iter().any(|wheel| with_pins.contains(wheel)));
    Ok(gaps)
}

/// Resolves a night that is recorded as complete again, and returns what no longer holds. A wheel
/// that it requires from another night may have been yanked, and format 1 has no gaps.
pub(crate) fn unrecorded_gaps(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<Gap>, Error> {
    let entry = records.ledger().nights.get(&manifest.date);
    if entry.is_none_or(|entry| entry.state != NightState::Complete) {
        return Ok(Vec::new());
    }
    let mut gaps = gaps(records, records.ledger(), &manifest.as_indexes_show_it())?;
    gaps.retain(|gap| gap.kind == GapKind::Unresolved);
    Ok(gaps)
}

/// Whether retention has taken files that stood in for an unchanged job's. Newer files then meet
/// the requirements on them, so the night's own can no longer be judged.
fn leans_on_pruned_night(records: &dyn Records, manifest: &Manifest) -> bool {
    manifest
        .carried_jobs()
        .any(|(_, night)| records.ledger().is_pruned(night))
}

/// A job whose file was removed has not delivered, until a later build of it has.
fn removed_files(manifest: &Manifest) -> Vec<Gap> {
    let is_replaced = |removed: &RemovedFile| {
        manifest.files.iter().any(|file| {
            let name = &file.listed.name;
            file.job == removed.job
                && file.listed.is_offered()
                && name.project() == removed.name.project()
                && name.flavor() == removed.name.flavor()
        })
    };
    let mut gaps = Vec::new();
    for removed in manifest.removed.iter().filter(|it| !is_replaced(it)) {
        if let Some(job) = &removed.job {
            let message = format!(
                "`{}` was removed, and `{job}` has not been built again",
                removed.name
            );
            gaps.push(Gap::new(GapKind::Removed, message));
        }
    }
    gaps
}

fn night_tests(manifest: &Manifest, expectations: &Expectations) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for (name, definition) in &expectations.tests {
        match manifest.night_test(name, *definition) {
            None => {
                let message = format!("the night test `{name}` has not run on these files");
                gaps.push(Gap::new(GapKind::Untested, message));
            }
            Some(result) if result.blocking && !result.attempt.outcome.is_success() => {
                let message = format!("the night test `{name}` failed");
                gaps.push(Gap::new(GapKind::TestFailed, message));
            }
            Some(_) => {}
        }
    }
    gaps
}
