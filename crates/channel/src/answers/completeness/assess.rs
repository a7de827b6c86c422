//! Works out the answers that a night's manifest stores: its gaps, the files that it borrows, the wheels that
//! `complete/simple/` holds back, and the files that the indexes show as yanked.

use std::collections::{BTreeSet, HashMap, HashSet};

use nightwheel_core::{FileKind, ProjectName, Variant, Version, VersionLine};

use super::expected::Awaited;
use super::family::Family;
use super::losses::add_losses;
use super::shortfall::Shortfall;
use super::unresolved::add_unresolved;
use crate::answers::current::current;
use crate::answers::records::{Borrowed, Records};
use crate::error::Error;
use crate::format::{FileRecord, Gap, GapKind, Intake, Listed, Manifest, NightState, WheelSet};

/// Brings those answers up to date with the rest of `manifest`, and with the nights that it relies on.
pub(crate) fn assess(records: &dyn Records, manifest: &mut Manifest) -> Result<(), Error> {
    let borrowed = Borrowed::of(records, manifest)?;
    let shortfall = shortfall(records, manifest, &borrowed)?;
    manifest.held_back = held_back(manifest, &borrowed, &shortfall);
    mark_held_back_files(manifest, &borrowed, &shortfall);
    manifest.gaps = shortfall.gaps;
    manifest.mark_replaced_files();
    manifest.borrowed = borrowed.files().map(|it| it.listed.clone()).collect();
    manifest.relies_on = borrowed.nights;
    Ok(())
}

/// Assesses a night that is recorded as complete again, and returns the requirements that do not hold. Format 1 has no gaps.
pub(crate) fn unrecorded_gaps(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<Gap>, Error> {
    let entry = records.ledger().nights.get(&manifest.date);
    if entry.is_none_or(|entry| entry.state != NightState::Complete) {
        return Ok(Vec::new());
    }
    let manifest = manifest.as_indexes_show_it();
    let mut gaps = shortfall(records, &manifest, &Borrowed::of(records, &manifest)?)?.gaps;
    gaps.retain(|gap| gap.kind == GapKind::Unresolved);
    Ok(gaps)
}

fn shortfall(
    records: &dyn Records,
    manifest: &Manifest,
    borrowed: &Borrowed,
) -> Result<Shortfall, Error> {
    let ledger = records.ledger();
    let mut shortfall = Shortfall::default();
    let awaited = Awaited::of(manifest, &manifest.expectations);
    if !manifest.pruned {
        shortfall.gaps = awaited.gaps();
        shortfall.owed = awaited.wheels(ledger);
        add_absent_holders(&mut shortfall, records, manifest)?;
    }
    add_losses(&mut shortfall, ledger, manifest, borrowed);
    let family = Family::gather(records, manifest, borrowed, &awaited)?;
    add_unresolved(&mut shortfall, &family);

    // The tests run once the rest is there, so until then they are not worth a mention.
    let has_arrived = shortfall.gaps.iter().all(|gap| gap.kind == GapKind::Yanked);
    if has_arrived && awaited.jobs.is_empty() && !manifest.pruned {
        shortfall.gaps.extend(night_tests(manifest));
    }
    Ok(shortfall)
}

/// A mirror may have a night's unchanged jobs without the night that has their files.
fn add_absent_holders(
    shortfall: &mut Shortfall,
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<(), Error> {
    let jobs = manifest.carried_jobs().map(|(job, night)| {
        (
            job.to_string(),
            manifest.job(job).and_then(|it| it.variant.clone()),
            night,
        )
    });
    let files = manifest
        .repeated_files()
        .map(|it| (it.target(), it.variant.clone(), it.date));
    for (target, variant, night) in jobs.chain(files) {
        if !records.ledger().is_pruned(night) && records.manifest(night)?.is_none() {
            let message =
                format!("`{target}` is unchanged since {night}, and the channel lacks that night");
            shortfall
                .gaps
                .push(Gap::of_target(GapKind::Missing, target, message));
            shortfall.owed.insert(WheelSet {
                project: None,
                variant,
            });
        }
    }
    Ok(())
}

fn night_tests(manifest: &Manifest) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for (name, definition) in &manifest.expectations.tests {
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

/// A variant that lacks any wheel is held back as a whole. What retention leaves of a night is judged project by project.
fn held_back(
    manifest: &Manifest,
    borrowed: &Borrowed,
    shortfall: &Shortfall,
) -> BTreeSet<WheelSet> {
    let lacking = shortfall.owed.iter().chain(&shortfall.unresolved).cloned();
    if !manifest.pruned {
        let lacking = lacking.chain(split_versions(manifest, borrowed));
        return lacking
            .map(|wheels| WheelSet {
                project: None,
                ..wheels
            })
            .collect();
    }
    let has_wheels = |project: &ProjectName| {
        manifest
            .listed()
            .any(|it| it.name.is_wheel() && it.name.project() == *project)
    };
    let pruned = manifest.deleted.iter().filter(|file| file.name.is_wheel());
    let pruned = pruned.map(|file| WheelSet {
        project: Some(file.name.project()),
        variant: file.variant.clone(),
    });
    let of_projects = pruned
        .chain(lacking)
        .filter(|it| it.project.as_ref().is_some_and(has_wheels));
    let from_before = manifest.held_back.iter().filter(|it| it.project.is_none());
    from_before.cloned().chain(of_projects).collect()
}

/// Returns the wheels whose highest version lacks a platform or a Python that a lower one of the same night has.
/// That is so after a fix for one platform, and if only some of a project's jobs were unchanged.
fn split_versions(manifest: &Manifest, borrowed: &Borrowed) -> Vec<WheelSet> {
    let files = borrowed.own_and_carried(manifest).map(|it| &it.listed);
    let mut groups: HashMap<(ProjectName, &Option<Variant>, VersionLine), Vec<&Listed>> =
        HashMap::new();
    for wheel in current(files.filter(|it| it.name.is_wheel() && !it.is_release())) {
        let line = VersionLine::of(wheel.name.version());
        groups
            .entry((wheel.name.project(), &wheel.variant, line))
            .or_default()
            .push(wheel);
    }
    let is_split = |wheels: &[&Listed]| {
        let highest: Option<&Version> = wheels.iter().map(|it| it.name.version()).max();
        !covers_all(wheels, |wheel| Some(wheel.name.version()) == highest)
    };
    let split = groups.into_iter().filter(|(_, wheels)| is_split(wheels));
    split
        .map(|((project, variant, _), _)| WheelSet {
            project: Some(project),
            variant: variant.clone(),
        })
        .collect()
}

/// Decides which current files the indexes show as yanked, because they would lead pip astray.
fn mark_held_back_files(manifest: &mut Manifest, borrowed: &Borrowed, shortfall: &Shortfall) {
    // `None` stands for every index.
    let indexes_of = |file: &FileRecord| -> BTreeSet<Option<Variant>> {
        let listed = &file.listed;
        let everywhere = |is_held_back: bool| is_held_back.then_some(None).into_iter().collect();
        match listed.name.file_kind() {
            _ if listed.is_release() || file.intake == Intake::Imported => BTreeSet::new(),
            FileKind::Wheel => shortfall
                .pin_withdrawn
                .get(&listed.name)
                .cloned()
                .unwrap_or_default(),
            FileKind::Sdist if manifest.pruned => everywhere(listed.shown_as_yanked),
            FileKind::Sdist => {
                everywhere(would_displace_wheel(listed, manifest, borrowed, shortfall))
            }
            FileKind::Archive => BTreeSet::new(),
        }
    };
    let marks = Vec::from_iter(manifest.files.iter().map(indexes_of));
    for (file, indexes) in manifest.files.iter_mut().zip(marks) {
        file.listed.shown_as_yanked = indexes.contains(&None);
        file.listed.held_back_in = indexes.into_iter().flatten().collect();
    }
}

/// Installers prefer a higher version to a wheel. So they would build this source distribution where the night still
/// owes a wheel, or has one only of a lower version, as an unchanged job does.
fn would_displace_wheel(
    sdist: &Listed,
    manifest: &Manifest,
    borrowed: &Borrowed,
    shortfall: &Shortfall,
) -> bool {
    let (project, version) = (sdist.name.project(), sdist.name.version());
    let files = borrowed.own_and_carried(manifest).map(|it| &it.listed);
    let wheels = Vec::from_iter(files.filter(|it| {
        it.name.is_wheel()
            && it.is_offered()
            && it.name.project() == project
            && VersionLine::of(it.name.version()) == VersionLine::of(version)
    }));
    let outranks_it = |it: &Listed| {
        it.name.version() >= version && !shortfall.pin_withdrawn.contains_key(&it.name)
    };
    shortfall
        .owed
        .iter()
        .any(|wheels| wheels.has_project(&project))
        || !covers_all(&wheels, outranks_it)
}

/// Whether the `chosen` ones of `wheels` have each variant, platform and Python that any of them has.
fn covers_all(wheels: &[&Listed], chosen: impl Fn(&Listed) -> bool) -> bool {
    let slot = |wheel: &&Listed| (wheel.variant.clone(), wheel.platform, wheel.name.flavor());
    let covered = HashSet::<_>::from_iter(wheels.iter().filter(|it| chosen(it)).map(slot));
    wheels.iter().all(|wheel| covered.contains(&slot(wheel)))
}
