//! Updates what the history and the ledger's targets say about a night.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_core::{FileKind, Night, Outcome, ProjectName};

use super::Transaction;
use super::assessment::Changed;
use crate::Error;
use crate::answers::Records;
use crate::format::{Attempt, Cell, History, Ledger, Listed, Loss, Manifest, NightState};

impl History {
    /// Puts in how each target did on the manifest's night, and the sizes of its files.
    pub(crate) fn set_night(&mut self, manifest: &Manifest) {
        let night = manifest.date;
        self.nights.insert(night, cells(manifest));
        self.forget_sizes(|date| date == night);
        let mut files = Vec::from_iter(
            manifest
                .files
                .iter()
                .filter(|it| it.listed.replaced_by.is_none()),
        );
        // Of several versions in one night, the newest is entered last.
        files.sort_by(|a, b| a.listed.rank().cmp(&b.listed.rank()));
        for file in files {
            let of_target = self.sizes.entry(file.target()).or_default();
            let sizes = of_target.entry(series_name(&file.listed)).or_default();
            sizes.insert(night, file.listed.size);
        }
    }

    fn forget_sizes(&mut self, is_forgotten: impl Fn(Night) -> bool) {
        self.sizes.retain(|_, files| {
            files.retain(|_, sizes| {
                sizes.retain(|night, _| !is_forgotten(*night));
                !sizes.is_empty()
            });
            !files.is_empty()
        });
    }
}

/// Returns what tells a file from the others of its target, and stays the same from night to night.
fn series_name(file: &Listed) -> String {
    let (project, flavor) = (file.name.project(), file.name.flavor());
    match file.name.file_kind() {
        FileKind::Wheel => format!("{project} wheel, {flavor}"),
        FileKind::Sdist => format!("{project} source, {flavor}"),
        FileKind::Archive => format!("{project} archive, {flavor}"),
    }
}

fn cells(manifest: &Manifest) -> BTreeMap<String, Cell> {
    // An upload has no job, and counts as a success that took no time.
    const UPLOADED: Cell = Cell(Outcome::Ok, 0, None);
    let mut cells = BTreeMap::new();
    for job in &manifest.jobs {
        let seconds = job.result().map_or(0, Attempt::whole_seconds);
        cells.insert(job.id.to_string(), Cell(job.outcome, seconds, None));
    }
    for file in &manifest.files {
        cells.entry(file.target()).or_insert(UPLOADED);
    }
    for file in manifest.repeated_uploads() {
        cells
            .entry(file.target())
            .or_insert(Cell(Outcome::Unchanged, 0, None));
    }
    for (target, loss) in manifest.losses() {
        let cell = cells.entry(target.to_owned()).or_insert(UPLOADED);
        cell.2 = cell.loss().max(Some(loss));
    }
    cells
}

impl Ledger {
    /// Records whose wheels each of the night's successful targets makes, unless a later night has said so.
    pub(super) fn note_wheels_of_targets(&mut self, manifest: &Manifest) {
        let successes = manifest
            .jobs
            .iter()
            .filter(|job| job.result().is_some_and(|it| it.outcome == Outcome::Ok));
        let mut wheels: BTreeMap<String, BTreeSet<ProjectName>> = successes
            .map(|job| (job.id.to_string(), BTreeSet::new()))
            .collect();
        let files = manifest
            .files
            .iter()
            .map(|file| (file.target(), &file.listed.name));
        let gone = manifest
            .gone_files()
            .map(|file| (file.target(), &file.name));
        for (id, name) in files.chain(gone) {
            wheels
                .entry(id)
                .or_default()
                .extend(name.is_wheel().then(|| name.project()));
        }
        for (id, projects) in wheels {
            if let Some(target) = self.targets.get_mut(&id)
                && (target.wheels.is_none() || target.last_good <= Some(manifest.date))
            {
                target.wheels = Some(projects);
            }
        }
    }
}

impl Transaction<'_> {
    /// Makes this the last good night of its good targets, unless they have a later one.
    pub(super) fn advance_targets(&mut self, manifest: &Manifest, cells: &BTreeMap<String, Cell>) {
        self.ledger.note_wheels_of_targets(manifest);
        for id in manifest.good_targets() {
            let Some(target) = self.ledger.targets.get_mut(&id) else {
                continue;
            };
            if target.last_good > Some(manifest.date) {
                continue;
            }
            target.last_good = Some(manifest.date);
            if let Some(cell) = cells.get(&id)
                && cell.outcome() == Outcome::Ok
                && cell.seconds() > 0
            {
                target.seconds = Some(cell.seconds());
            }
        }
    }

    /// Moves `last_good` back for each target that has lost a file of that night.
    pub(super) fn set_targets_back(&mut self, changed: &Changed) -> Result<(), Error> {
        let mut unsettled: BTreeMap<&str, Loss> = BTreeMap::new();
        for manifest in changed.values() {
            let was_last_good = |id: &str| {
                let last_good = self.ledger.targets.get(id).map(|it| it.last_good);
                last_good.is_some_and(|night| night.is_none_or(|night| night == manifest.date))
            };
            unsettled.extend(manifest.losses().filter(|(id, _)| was_last_good(id)));
        }
        let nights = self
            .ledger
            .nights
            .iter()
            .filter(|(_, entry)| entry.state != NightState::Pruned);
        for night in Vec::from_iter(nights.rev().map(|(night, _)| *night)) {
            if unsettled.is_empty() {
                break;
            }
            let manifest = self.next_records(changed).manifest(night)?;
            for id in manifest.iter().flat_map(|it| it.good_targets()) {
                if unsettled.remove(id.as_str()).is_some() {
                    self.set_last_good(&id, Some(night));
                }
            }
        }
        for (id, loss) in unsettled {
            self.set_last_good(id, None);
            // An upload that should never have happened is not expected again.
            if loss == Loss::Removed && self.ledger.targets[id].recipe.is_none() {
                self.ledger.targets.remove(id);
            }
        }
        Ok(())
    }

    fn set_last_good(&mut self, id: &str, night: Option<Night>) {
        if let Some(target) = self.ledger.targets.get_mut(id) {
            target.last_good = night;
        }
    }

    /// Records the history, cut down to its newest nights.
    pub(super) fn add_history(&mut self, mut history: History) -> Result<(), Error> {
        history.generation = self.generation();
        while history.nights.len() > History::NIGHTS {
            history.nights.pop_first();
        }
        let first = history.nights.keys().next().copied();
        history.forget_sizes(|night| Some(night) < first);
        self.ledger.history = Some(self.add_record(Arc::new(history))?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::manifest;

    #[test]
    fn each_file_has_its_own_size_and_a_rebuild_takes_the_place_of_the_first_build() {
        let names = [
            "a-1-py3-none-any.whl",
            "a-1-1-py3-none-any.whl",
            "a-1-any.zip",
        ];
        let mut night = manifest("2026-12-20", &names);
        for (file, size) in night.files.iter_mut().zip([100, 20, 3]) {
            file.listed.size = size;
        }
        night.files[0].listed.replaced_by = Some(Box::new(night.files[1].listed.name.clone()));
        let mut history = History::default();
        history.set_night(&night);
        let sizes = history.sizes["demo"]
            .iter()
            .map(|(name, sizes)| (name.as_str(), sizes[&night.date]));
        assert_eq!(
            Vec::from_iter(sizes),
            [("a archive, .zip", 3), ("a wheel, py3-none", 20)]
        );

        night.files.pop();
        history.set_night(&night);
        assert_eq!(history.sizes["demo"].len(), 1);
    }
}
