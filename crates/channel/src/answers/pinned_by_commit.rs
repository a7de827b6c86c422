//! The wheels that a commit's index lists besides its own, because those pin them.
//!
//! They are a sibling from another repository, or a fix that was built from a later commit.

use std::collections::{BTreeMap, HashSet};

use nightwheel_core::{Pin, Revision};

use super::records::Records;
use crate::Error;
use crate::format::{Listed, Manifest};

/// For each commit, the wheels of other commits that its files pin, directly or not.
#[derive(Default)]
pub(crate) struct PinnedByCommit(BTreeMap<Revision, Vec<Listed>>);

impl PinnedByCommit {
    pub(super) fn of(&self, commit: &Revision) -> &[Listed] {
        self.0.get(commit).map_or(&[], Vec::as_slice)
    }

    /// Adds what `files` pin. The night of `manifest` has those files, or borrows them.
    pub(crate) fn add(
        &mut self,
        records: &dyn Records,
        manifest: &Manifest,
        files: &[Listed],
    ) -> Result<(), Error> {
        let mut unvisited = Vec::from_iter(
            files
                .iter()
                .filter_map(|file| Some((file.commit.as_ref()?, file))),
        );
        let mut visited = HashSet::new();
        while let Some((commit, file)) = unvisited.pop() {
            for pin in pins_of(records, manifest, file)? {
                if !visited.insert((commit, pin.clone())) {
                    continue;
                }
                let wheels = manifest.own_and_borrowed().filter(|it| {
                    it.name.is_wheel()
                        && it.commit.as_ref() != Some(commit)
                        && pin.matches(&it.name)
                });
                for wheel in wheels {
                    let known = self.0.entry(commit.clone()).or_default();
                    if known.iter().all(|it| it.name != wheel.name) {
                        known.push(wheel.clone());
                    }
                    unvisited.push((commit, wheel));
                }
            }
        }
        Ok(())
    }
}

fn pins_of(records: &dyn Records, manifest: &Manifest, file: &Listed) -> Result<Vec<Pin>, Error> {
    let lender = if file.date == manifest.date {
        None
    } else {
        records.manifest(file.date)?
    };
    let record = lender.as_deref().unwrap_or(manifest).file(&file.name);
    Ok(record.map(|it| it.pins.clone()).unwrap_or_default())
}
