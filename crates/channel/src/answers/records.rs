//! The files of a night, with those of earlier nights that it relies on.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightwheel_core::{FileName, Night, Pin, Requirement, date_in};

use super::current::{current, highest_builds};
use crate::Error;
use crate::format::{FileRecord, History, Ledger, Listed, Manifest};

/// A channel's records. The answers look up those that they need, because most nights need none but their own.
pub trait Records: Sync {
    fn ledger(&self) -> &Ledger;

    fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error>;

    fn history(&self) -> Result<Arc<History>, Error>;

    /// Returns the `Requires-Dist` fields of a wheel that `manifest` lists or relies on.
    fn requirements_of(
        &self,
        wheel: &Listed,
        manifest: &Manifest,
    ) -> Result<Vec<Requirement>, Error>;
}

/// Returns the night's own files, and those that stand in for its unchanged jobs'. Not all are current.
pub(super) fn own_and_carried_files(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let mut files = manifest.files.clone();
    for (job, earlier) in manifest.carried_jobs() {
        if let Some(holder) = records.manifest(earlier)? {
            files.extend(holder.files_of(job).cloned());
        }
    }
    Ok(files)
}

/// Returns the files that make up the night: its current ones, and in place of any that it has lost, the file that
/// is yanked or whose replacement was removed.
pub fn files_of_night(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let all = own_and_carried_files(records, manifest)?;
    let is_removed = |name: &FileName| manifest.removed.iter().any(|it| it.name == *name);
    // An operator who has yanked one of two versions has chosen the other.
    let has_other_version = |lost: &Listed| {
        all.iter().map(|it| &it.listed).any(|it| {
            it.is_offered()
                && it.name.version() != lost.name.version()
                && it.name.flavor() == lost.name.flavor()
                && it.target() == lost.target()
        })
    };
    let belongs = |file: &&FileRecord| {
        let file = &file.listed;
        file.is_offered()
            || (file.replaced_by.as_deref().is_none_or(is_removed) && !has_other_version(file))
    };
    Ok(highest_builds(
        all.iter().filter(belongs).cloned().collect(),
    ))
}

/// Returns the current files that an installer of this night gets, with the earlier wheels that it pins, by name.
pub fn installable_files(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let mut files = own_and_carried_files(records, manifest)?;
    files.extend(pinned_files(records, manifest)?);
    files.sort_by_cached_key(|file| file.listed.name.to_string());
    files.dedup();
    Ok(current(files))
}

/// Returns the wheels of earlier nights that this night's wheels name by their exact versions.
pub(super) fn pinned_files(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let mut pins: BTreeMap<Night, Vec<&Pin>> = BTreeMap::new();
    for pin in manifest.files.iter().flat_map(|file| &file.pins) {
        if let Some(night) = date_in(&pin.version).filter(|night| *night != manifest.date) {
            pins.entry(night).or_default().push(pin);
        }
    }
    let mut files = Vec::new();
    for (night, pins) in pins {
        let is_pinned = |file: &&FileRecord| pins.iter().any(|pin| pin.matches(&file.listed.name));
        if let Some(earlier) = records.manifest(night)? {
            files.extend(earlier.files.iter().filter(is_pinned).cloned());
        }
    }
    Ok(files)
}
