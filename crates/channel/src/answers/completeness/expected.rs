//! What a night is still waiting for.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Night, Platform, ProjectName, Variant};

use crate::answers::records::Records;
use crate::error::Error;
use crate::format::{
    Cell, Expectation, Expectations, FileRecord, Gap, GapKind, History, JobRecord, Ledger, Listed,
    Manifest, RemovedFile, WheelSet,
};

/// How many earlier nights decide what a channel with no recipes and no `[[expect]]` expects.
const USUAL_NIGHTS: usize = 3;

/// Everything that a night expects and does not hold yet.
#[derive(Default)]
pub(crate) struct Awaited {
    /// What the configs and `--sibling` asked for.
    pub(crate) stated: Vec<Expectation>,
    /// The ids of the targets that the earlier nights held.
    pub(crate) usual: BTreeSet<String>,
    /// The jobs that are planned and have not succeeded.
    pub(crate) jobs: Vec<JobRecord>,
}

impl Awaited {
    pub(crate) fn of(manifest: &Manifest, expectations: &Expectations) -> Self {
        let is_held = |expectation: &&Expectation| match expectation {
            // Once a job is planned, its own outcome speaks for it.
            Expectation::Job { id, .. } => manifest.job(id).is_some(),
            _ => manifest
                .listed()
                .chain(&manifest.repeated)
                .any(|file| expectation.is_met_by_upload(file)),
        };
        let mut usual = expectations.usual.clone();
        if !usual.is_empty() {
            usual = &usual - &delivered_targets(manifest);
        }
        let stated = expectations.stated.iter().filter(|it| !is_held(it));
        let jobs = manifest.jobs.iter().filter(|job| !job.outcome.is_success());
        Self {
            stated: stated.cloned().collect(),
            usual,
            jobs: jobs.cloned().collect(),
        }
    }

    /// Returns the wheels that are awaited. A job is taken to make those that it made when it last succeeded, and if it never has, any.
    pub(super) fn wheels(&self, ledger: &Ledger) -> BTreeSet<WheelSet> {
        let mut wheels = BTreeSet::new();
        let mut add = |id: &str, project: Option<&ProjectName>, variant: Option<&Variant>| {
            let target = ledger.targets.get(id);
            let variant = variant.or(target.and_then(|it| it.variant.as_ref()));
            let projects = match target.and_then(|it| it.wheels.as_ref()) {
                Some(known) => known.iter().map(Some).collect(),
                None => vec![project],
            };
            wheels.extend(projects.into_iter().map(|project| WheelSet {
                project: project.cloned(),
                variant: variant.cloned(),
            }));
        };
        for job in &self.jobs {
            add(job.id.as_str(), None, job.variant.as_ref());
        }
        for id in &self.usual {
            add(id, None, None);
        }
        for expectation in &self.stated {
            let variant = match expectation {
                Expectation::Files { variant, .. } => variant.as_ref(),
                Expectation::Job { .. } | Expectation::Sibling { .. } => None,
            };
            add(&expectation.to_string(), expectation.project(), variant);
        }
        wheels
    }

    /// Whether the night is waiting for a successor of this file from an earlier night.
    pub(crate) fn includes_successor_of(&self, file: &FileRecord) -> bool {
        let target = file.target();
        self.usual.contains(&target)
            || self.jobs.iter().any(|job| job.id.as_str() == target)
            || self.stated.iter().any(|it| it.is_met_by(file))
    }

    /// Returns the projects that are awaited by name.
    pub(crate) fn projects(&self) -> impl Iterator<Item = &ProjectName> {
        self.stated.iter().filter_map(Expectation::project)
    }

    /// Returns the projects that are probably to come, with their platforms where those are known.
    /// A recipe is usually named after its project.
    pub(crate) fn likely_wheels(&self) -> Vec<(ProjectName, Option<Platform>)> {
        let stated = self.stated.iter().map(|expectation| match expectation {
            Expectation::Job { recipe, .. } => (recipe.project(), None),
            Expectation::Sibling { project } => (project.clone(), None),
            Expectation::Files {
                project, platform, ..
            } => (project.clone(), *platform),
        });
        let jobs = self.jobs.iter();
        let jobs = jobs.filter_map(|job| Some((job.recipe.name()?.project(), Some(job.platform))));
        stated.chain(jobs).collect()
    }

    pub(crate) fn gaps(&self) -> Vec<Gap> {
        let stated = self.stated.iter().map(|expectation| {
            let why = match expectation {
                Expectation::Job { .. } => "its recipe is due",
                Expectation::Files { .. } => "`[[expect]]` lists it",
                Expectation::Sibling { .. } => "`--sibling` named it",
            };
            (expectation.to_string(), why)
        });
        // A job that has reported its failure is listed as that.
        let has_reported = |id: &&String| self.jobs.iter().any(|job| job.id.as_str() == *id);
        let usual = self.usual.iter().filter(|id| !has_reported(id));
        let usual = usual.map(|id| (id.clone(), "the nights before held it"));
        stated
            .chain(usual)
            .map(|(id, why)| {
                let message = format!("`{id}` is missing, and {why}");
                Gap::of_target(GapKind::Missing, id, message)
            })
            .collect()
    }
}

impl Expectations {
    /// Works out which uploads the night of `manifest` lacks, if it goes by the nights before it.
    pub(crate) fn follow_history(
        &mut self,
        records: &dyn Records,
        manifest: &Manifest,
    ) -> Result<(), Error> {
        if !self.expects_usual {
            return Ok(());
        }
        let is_sibling = |it: &Expectation| matches!(it, Expectation::Sibling { .. });
        self.usual.clear();
        if self.stated.iter().all(is_sibling) && !manifest.has_recipe_jobs() {
            self.usual = missing_usual_targets(&*records.history()?, records.ledger(), manifest);
        }
        Ok(())
    }
}

/// Returns the targets that have brought files to the night. The loss of such a file is a gap of another kind.
fn delivered_targets(manifest: &Manifest) -> BTreeSet<String> {
    let removed = manifest.removed.iter().filter(|file| !file.was_spare);
    manifest
        .files
        .iter()
        .map(FileRecord::target)
        .chain(manifest.repeated.iter().map(Listed::target))
        .chain(removed.map(RemovedFile::target))
        .collect()
}

/// Returns the targets that each of the last few nights before `night` held, newest night first.
fn held_before(history: &History, ledger: &Ledger, night: Night) -> Vec<BTreeSet<String>> {
    let held_on = |cells: &BTreeMap<String, Cell>| -> BTreeSet<String> {
        let held = cells
            .iter()
            .filter(|(id, cell)| cell.outcome().is_success() && ledger.targets.contains_key(*id));
        held.map(|(id, _)| id.clone()).collect()
    };
    let earlier = history.nights.range(..night).rev();
    earlier
        .map(|(_, cells)| held_on(cells))
        .filter(|held| !held.is_empty())
        .take(USUAL_NIGHTS)
        .collect()
}

/// Makes the channel expect, until they are retired, the uploads that `night` and the nights before it all held.
///
/// Otherwise an upload that stops coming would be missed on one night only, and the next would count as complete.
pub(crate) fn expect_regular_uploads(history: &History, ledger: &mut Ledger, night: Night) {
    let recent = held_before(history, ledger, night.next());
    for (id, target) in &mut ledger.targets {
        let is_regular =
            recent.len() == USUAL_NIGHTS && recent.iter().all(|held| held.contains(id));
        if is_regular && target.recipe.is_none() {
            target.expected_since.get_or_insert(night.next());
        }
    }
}

/// Returns the targets that the channel has come to expect or that each of the last nights held, and that this night does not hold.
fn missing_usual_targets(
    history: &History,
    ledger: &Ledger,
    manifest: &Manifest,
) -> BTreeSet<String> {
    let recent = held_before(history, ledger, manifest.date);
    let tonight = delivered_targets(manifest);

    let mut usual: BTreeSet<String> = recent.iter().flatten().cloned().collect();
    let is_constant = |id: &String| recent.iter().all(|held| held.contains(id));
    // If those nights have nothing in common, any one of their targets will do. Otherwise one stray
    // upload would let the next one complete a night.
    if usual.iter().any(is_constant) || !usual.is_disjoint(&tonight) {
        usual.retain(is_constant);
    }
    for (id, target) in &ledger.targets {
        if target
            .expected_since
            .is_some_and(|night| night <= manifest.date)
        {
            usual.insert(id.clone());
        }
    }
    &usual - &tonight
}
