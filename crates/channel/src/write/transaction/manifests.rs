//! Records the edited manifests, and updates what the ledger and the history say about them.

use std::collections::HashMap;
use std::sync::Arc;

use nightwheel_core::Page;

use super::Transaction;
use crate::Error;
use crate::answers::expect_regular_uploads;
use crate::format::{FORMAT, History, Listed, Manifest};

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

    /// Applies each manifest that differs from the stored one, and brings the history up to date.
    pub(super) fn apply_manifests(&mut self) -> Result<(), Error> {
        let mut history = None;
        if !self.ledger.is_assessed {
            // An assessment goes by what the targets have made, which an earlier format does not say.
            let nights = Vec::from_iter(self.before.ledger.listed_nights().map(|(night, _)| night));
            for night in nights {
                let manifest = self.before.manifest_or_empty(night)?;
                self.summarise(&manifest, false, &mut history)?;
            }
        }
        let changed = self.assess_nights()?;
        self.ledger.is_assessed = true;
        for manifest in changed.values() {
            self.summarise(
                manifest,
                !self.rewritten.contains(&manifest.date),
                &mut history,
            )?;
        }
        self.set_targets_back(&changed)?;
        for manifest in changed.into_values() {
            self.record_manifest(Arc::unwrap_or_clone(manifest))?;
        }
        history.map_or(Ok(()), |history| self.add_history(history))
    }

    /// Updates the night's entry in the ledger, its targets and the history, which is read if it is `None`.
    /// `has_news` is whether something has happened to it.
    fn summarise(
        &mut self,
        manifest: &Manifest,
        has_news: bool,
        history: &mut Option<History>,
    ) -> Result<(), Error> {
        let history = match history {
            Some(history) => history,
            None => history.insert(Arc::unwrap_or_clone(self.before.history()?)),
        };
        let night = manifest.date;
        let earlier = self.ledger.nights.get(&night);
        let updated = earlier
            .filter(|_| !has_news)
            .map_or(self.now, |it| it.updated);
        let entry = manifest.entry(updated, earlier);
        self.ledger.nights.insert(night, entry);
        if !manifest.pruned {
            history.set_night(manifest);
            self.advance_targets(manifest, &history.nights[&night]);
            // A change to an old night says nothing about what the channel still gets.
            if history.nights.keys().next_back() == Some(&night) {
                expect_regular_uploads(history, &mut self.ledger, night);
            }
        }
        Ok(())
    }

    fn record_manifest(&mut self, mut new: Manifest) -> Result<(), Error> {
        let night = new.date;
        let old = self.before.manifest(night)?;
        new.generation = self.generation();
        new.format = FORMAT;
        self.ledger.has_debug_files |= !new.symbols.is_empty();

        let files = changed_files(old.as_deref(), &new);
        if old.as_ref().is_some_and(|old| is_withdrawal(old, &new)) {
            self.mark_withdrawal();
        }
        for file in &files {
            // A project can join the default index without gaining a page.
            if self.ledger.indexes.add_file(file) {
                self.touch(self.ledger.index_scopes().map(Page::index_root));
            }
        }
        self.touch_night_pages(old.as_deref(), &new, &files);
        for file in files {
            self.change_file(file);
        }
        let new = Arc::new(new);
        self.recorded.insert(night, new.clone());
        let digest = self.add_record(new)?;
        self.ledger
            .nights
            .entry(night)
            .and_modify(|entry| entry.manifest = Some(digest));
        Ok(())
    }
}

/// Whether an index shows one of the night's files otherwise than before.
fn is_withdrawal(old: &Manifest, new: &Manifest) -> bool {
    let mut pairs = old.listed().zip(new.listed());
    pairs.any(|(old, new)| {
        old.shown_as_yanked != new.shown_as_yanked || old.held_back_in != new.held_back_in
    })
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
}
