//! Records the edited manifests, and updates what the ledger and the history say about them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nightwheel_core::{Night, Outcome, Page};

use super::Transaction;
use crate::Error;
use crate::answers::{expect_regular_uploads, gaps};
use crate::format::{Attempt, Cell, FORMAT, FileRecord, History, Listed, Manifest, NightEntry};

impl Transaction<'_> {
    pub(super) fn changes_default_variant(&self) -> bool {
        self.ledger.site.default_variant != self.before.ledger.site.default_variant
    }

    /// Keeps the old default variant until every project in `simple/` has a wheel of the new one,
    /// from this commit or an earlier one.
    pub(super) fn defer_unsafe_default_variant(&mut self) {
        if !self.changes_default_variant() || self.may_empty_index {
            return;
        }
        let mut indexes = self.ledger.indexes.clone();
        for file in self.manifests.values().flat_map(Manifest::listed) {
            indexes.add_file(file);
        }
        let current = self.before.ledger.site.default_variant.as_ref();
        let wanted = self.ledger.site.default_variant.as_ref();
        self.ledger.site.default_variant = indexes.safe_default(current, wanted);
    }

    /// Applies each manifest that differs from the stored one. Returns the updated history, or
    /// `None` if no manifest differs.
    pub(super) fn apply_manifests(&mut self) -> Result<Option<History>, Error> {
        let mut history: Option<History> = None;
        for night in self.affected_nights() {
            let old = self.before.manifest(night)?;
            let stored = old.as_deref();
            let edited = self.manifests.remove(&night);
            let Some(mut new) = edited.or_else(|| stored.cloned()) else {
                continue;
            };
            self.update_night_indexes(&mut new);
            if !self.rewritten.contains(&night) {
                new.gaps = gaps(&self.before, &self.ledger, &new)?;
            }
            if new.update_shown_as_yanked() {
                self.mark_withdrawal();
            }
            if stored == Some(&new) {
                continue;
            }
            let history = match &mut history {
                Some(history) => history,
                None => history.insert(Arc::unwrap_or_clone(self.before.history()?)),
            };
            self.apply_manifest(stored, new, history)?;
        }
        Ok(history)
    }

    /// Returns the edited nights, and all the others too if the default variant changes.
    fn affected_nights(&mut self) -> BTreeSet<Night> {
        let mut nights: BTreeSet<Night> = self.manifests.keys().copied().collect();
        if self.changes_default_variant() {
            for (night, _) in self.before.ledger.listed_nights() {
                if nights.insert(night) {
                    self.rewritten.insert(night);
                }
            }
        }
        nights
    }

    /// Adds the night's files to its own indexes. Its `simple/` follows the channel's default
    /// variant, unless the night lacks wheels of that variant.
    fn update_night_indexes(&self, manifest: &mut Manifest) {
        for file in &manifest.files {
            manifest.indexes.add_file(&file.listed);
        }
        let current = manifest.default_variant.as_ref();
        let wanted = self.ledger.site.default_variant.as_ref();
        manifest.default_variant = manifest.indexes.safe_default(current, wanted);
    }

    fn apply_manifest(
        &mut self,
        old: Option<&Manifest>,
        mut new: Manifest,
        history: &mut History,
    ) -> Result<(), Error> {
        let night = new.date;
        new.generation = self.generation();
        new.format = FORMAT;
        self.ledger.has_debug_files |= !new.symbols.is_empty();

        let files = changed_files(old, &new);
        for file in &files {
            // A project can join the default index without gaining a page.
            if self.ledger.indexes.add_file(file) {
                self.touch([Page::index_root(None)]);
            }
        }
        self.touch_night_pages(old, &new, &files);
        for file in files {
            self.change_file(file);
        }

        if !new.pruned {
            let cells = history_cells(&new);
            self.update_targets(&new, &cells);
            history.nights.insert(night, cells);
            // A change to an old night says nothing about what the channel still gets.
            if history.nights.keys().next_back() == Some(&night) {
                expect_regular_uploads(history, &mut self.ledger, night);
            }
        }
        let mut entry = self.night_entry(&new);
        entry.manifest = Some(self.add_record(new)?);
        self.ledger.nights.insert(night, entry);
        Ok(())
    }

    /// Returns the ledger's summary of a manifest, without the manifest's digest.
    fn night_entry(&self, manifest: &Manifest) -> NightEntry {
        let earlier = self.ledger.nights.get(&manifest.date);
        let updated = match earlier {
            Some(earlier) if self.rewritten.contains(&manifest.date) => earlier.updated,
            _ => self.now,
        };
        let failed = manifest
            .jobs
            .iter()
            .filter(|job| job.outcome == Outcome::Failed);
        let with_files: BTreeSet<_> = manifest.files.iter().map(FileRecord::target).collect();
        let intakes = manifest.files.iter().map(|file| file.intake);
        NightEntry {
            manifest: None,
            state: manifest.state(),
            updated,
            jobs: manifest.jobs.len(),
            failed: failed.count(),
            files: manifest.files.len(),
            yanked: with_files.difference(&manifest.good_targets()).count(),
            kept: earlier.is_some_and(|entry| entry.kept),
            intake: intakes.min().unwrap_or_default(),
            removed_logs: earlier
                .map(|it| it.removed_logs.clone())
                .unwrap_or_default(),
        }
    }

    /// Makes this the last good night of its successful targets, unless they have a later one.
    fn update_targets(&mut self, manifest: &Manifest, cells: &BTreeMap<String, Cell>) {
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

    /// Records the history, cut down to its newest nights.
    pub(super) fn add_history(&mut self, mut history: History) -> Result<(), Error> {
        history.generation = self.generation();
        while history.nights.len() > History::NIGHTS {
            history.nights.pop_first();
        }
        self.ledger.history = Some(self.add_record(history)?);
        Ok(())
    }
}

/// Returns the entries that `new` adds or alters, followed by those that it drops, as pruned.
fn changed_files(old: Option<&Manifest>, new: &Manifest) -> Vec<Listed> {
    let mut unmatched: HashMap<_, Listed> = old
        .into_iter()
        .flat_map(|old| {
            old.listed()
                .map(|file| (file.unique_id(), old.entry_in_list(file)))
        })
        .collect();
    let mut changed = Vec::new();
    for file in new.listed() {
        if unmatched.remove(&file.unique_id()).as_ref() != Some(file) {
            changed.push(file.clone());
        }
    }
    changed.extend(unmatched.values().map(Listed::to_pruned));
    changed
}

/// Returns how each target did on the manifest's night.
fn history_cells(manifest: &Manifest) -> BTreeMap<String, Cell> {
    let mut cells = BTreeMap::new();
    for job in &manifest.jobs {
        let seconds = job.result().map_or(0, Attempt::whole_seconds);
        cells.insert(job.id.to_string(), Cell(job.outcome, seconds, 0));
    }
    for file in &manifest.files {
        // A replacement takes the place of a file, and does not add to its size.
        let size = if file.listed.replaced_by.is_none() {
            file.listed.size
        } else {
            0
        };
        // An upload has no job, and counts as a success that took no time.
        let cell = cells
            .entry(file.target())
            .or_insert(Cell(Outcome::Ok, 0, 0));
        *cell = cell.with_file(size);
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::manifest;

    const A: &str = "a-1-py3-none-any.whl";
    const B: &str = "b-1-py3-none-any.whl";
    const C: &str = "c-1-py3-none-any.whl";

    #[test]
    fn a_file_that_leaves_its_manifest_stays_in_its_list_as_pruned() {
        let old = manifest("2026-12-20", &[A, B]);
        let new = manifest("2026-12-20", &[A, C]);
        let expected = [new.files[1].listed.clone(), old.files[1].listed.to_pruned()];
        assert_eq!(changed_files(Some(&old), &new), expected);
    }

    #[test]
    fn a_rebuilt_file_counts_once_towards_a_targets_size() {
        let mut night = manifest("2026-12-20", &[A, "a-1-1-py3-none-any.whl", B]);
        for (file, size) in night.files.iter_mut().zip([100, 20, 3]) {
            file.listed.size = size;
        }
        night.files[0].listed.replaced_by = Some(Box::new(night.files[1].listed.name.clone()));
        assert_eq!(history_cells(&night)["demo"].bytes(), 23);
    }
}
