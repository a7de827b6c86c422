//! Assesses the edited nights again, and with them the nights that borrow their files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_core::{Night, Pin, Requirement};

use super::Transaction;
use crate::answers::{Records, assess};
use crate::format::{History, Ledger, Listed, Manifest};
use crate::{Error, Snapshot};

/// The manifests that a commit changes.
pub(super) type Changed = BTreeMap<Night, Arc<Manifest>>;

/// The channel's records as they will be after the commit.
pub(super) struct NextRecords<'a> {
    before: &'a Snapshot<'a>,
    ledger: &'a Ledger,
    changed: &'a Changed,
}

impl Records for NextRecords<'_> {
    fn ledger(&self) -> &Ledger {
        self.ledger
    }

    fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        match self.changed.get(&night) {
            Some(manifest) => Ok(Some(manifest.clone())),
            None => self.before.manifest(night),
        }
    }

    fn history(&self) -> Result<Arc<History>, Error> {
        self.before.history()
    }

    fn night_of_nightly(&self, pin: &Pin) -> Result<Option<Night>, Error> {
        self.before.night_of_nightly(pin)
    }

    fn requirements_of(
        &self,
        wheel: &Listed,
        manifest: &Manifest,
    ) -> Result<Vec<Requirement>, Error> {
        self.before.requirements_of(wheel, manifest)
    }
}

impl Transaction<'_> {
    pub(super) fn next_records<'a>(&'a self, changed: &'a Changed) -> NextRecords<'a> {
        NextRecords {
            before: &self.before,
            ledger: &self.ledger,
            changed,
        }
    }

    /// Returns the manifests that differ from the stored ones, with their answers up to date.
    pub(super) fn assess_nights(&mut self) -> Result<Changed, Error> {
        let edited = std::mem::take(&mut self.manifests).into_iter();
        let mut changed: Changed = edited.map(|(night, it)| (night, Arc::new(it))).collect();
        let mut unassessed: BTreeSet<Night> = changed.keys().copied().collect();
        // What is expected of a night is settled when something happens to it.
        let happened = &unassessed - &self.rewritten;
        if self.changes_default_variant() || !self.ledger.is_assessed {
            unassessed.extend(self.before.ledger.listed_nights().map(|(night, _)| night));
        }

        let mut seen_by_borrowers = Changed::new();
        while let Some(night) = unassessed.pop_first() {
            let stored = self.before.manifest(night)?;
            let Some(manifest) = changed.remove(&night).or_else(|| stored.clone()) else {
                continue;
            };
            let mut manifest = Arc::unwrap_or_clone(manifest);
            let records = self.next_records(&changed);
            if happened.contains(&night) && !self.keeps_expectations {
                let mut expectations = manifest.expectations.clone();
                expectations.follow_history(&records, &manifest)?;
                manifest.expectations = expectations;
            }
            assess(&records, &mut manifest)?;
            self.update_night_indexes(&mut manifest);

            let manifest = Arc::new(manifest);
            let seen = seen_by_borrowers
                .insert(night, manifest.clone())
                .or_else(|| stored.clone());
            if seen.is_none_or(|seen| !lends_the_same(&seen, &manifest)) {
                unassessed.extend(self.borrowers_of(night, &changed));
            }
            if stored.as_ref() == Some(&manifest) {
                seen_by_borrowers.remove(&night);
                continue;
            }
            if !happened.contains(&night) {
                self.rewritten.insert(night);
            }
            changed.insert(night, manifest);
        }
        Ok(changed)
    }

    fn borrowers_of(&self, lender: Night, changed: &Changed) -> Vec<Night> {
        let stored = self
            .ledger
            .listed_nights()
            .filter(|(_, it)| it.relies_on.contains_key(&lender));
        let assessed = changed.values().filter(|it| it.relies_on.contains(&lender));
        stored
            .map(|(night, _)| night)
            .chain(assessed.map(|it| it.date))
            .collect()
    }

    /// Adds the night's files to its own indexes. Its `simple/` follows the channel's default
    /// variant, unless the night lacks wheels of that variant.
    fn update_night_indexes(&self, manifest: &mut Manifest) {
        let own = manifest.files.iter().map(|file| &file.listed);
        for file in own.chain(&manifest.borrowed) {
            manifest.indexes.add_file(file);
        }
        let current = manifest.default_variant.as_ref();
        let wanted = self.ledger.site.default_variant.as_ref();
        manifest.default_variant = manifest.indexes.safe_default(current, wanted);
    }
}

/// Whether a night that borrows files finds the same in both versions of a manifest.
fn lends_the_same(old: &Manifest, new: &Manifest) -> bool {
    old.files == new.files && old.removed == new.removed && old.deleted == new.deleted
}
