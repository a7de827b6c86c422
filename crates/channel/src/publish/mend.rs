//! Publishes a wheel again, with the same code, if the rest of its night has changed around it:
//!
//! - a fix has given its project's other wheels a higher version, which it then takes too;
//! - a sibling that it requires has come with another version than it names. It then gets the next build number.
//!
//! Under a version format with no date, that may be a wheel of an earlier night which counts for this one. It is mended in its own night.
//!
//! A published file never changes, so the new wheel replaces the old one.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{BuildTag, Digest, FileName, Pin, Requirement, Revision, Version};
use nightwheel_package::stamp::{self as package, Package, Siblings};
use serde_json::json;

use super::provenance::Provenance;
use super::publisher::{PublishError, Publisher};
use super::siblings::own_commit;
use crate::answers::{Records, carried_files, is_fix_of};
use crate::error::Error;
use crate::format::{FileRecord, Manifest, VersionKind};
use crate::read::snapshot::Snapshot;
use crate::write::transaction::{OnTaken, Replacing, Sent, Transaction};
use crate::{Batch, Incoming};

/// A wheel that has been published again.
pub enum Mended {
    /// It has joined a fix.
    Version(FileName),
    Requirements(FileName),
}

impl Publisher<'_> {
    /// Mends each wheel of the night that needs it.
    pub fn mend(&self) -> Result<Vec<Mended>, PublishError> {
        let mut mended = self.complete_fixes()?;
        mended.extend(self.mend_requirements()?);
        Ok(mended)
    }

    fn complete_fixes(&self) -> Result<Vec<Mended>, PublishError> {
        let snapshot = self.channel.recent_snapshot()?;
        let record = snapshot.manifest_or_empty(self.night)?;
        let mut mended = Vec::new();
        for file in stamped_wheels(&record) {
            if let Some(version) = record.fix_to_join(file) {
                let requirements = snapshot.requirements_of(&file.listed, &record)?;
                let siblings = self.siblings_of(&snapshot, commit_of(file), &requirements)?;
                mended.extend(
                    self.mend_wheel(&snapshot, file, version, &siblings)?
                        .map(Mended::Version),
                );
            }
        }
        Ok(mended)
    }

    fn mend_requirements(&self) -> Result<Vec<Mended>, PublishError> {
        let snapshot = self.channel.recent_snapshot()?;
        let record = snapshot.manifest_or_empty(self.night)?;
        if snapshot.ledger.projects.len() < 2 {
            return Ok(Vec::new());
        }
        let carried = carried_files(&snapshot, &record)?;
        let offered = record.listed().chain(carried.iter().map(|it| &it.listed));
        let offered = Vec::from_iter(offered.filter(|it| it.is_offered()).map(|it| &it.name));
        let behind = carried.iter().filter(|it| pins_other_fix(it, &offered));
        let mut by_commit: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in stamped_wheels(&record).into_iter().chain(behind) {
            let requirements = snapshot.requirements_of(&file.listed, &record)?;
            let wheels = by_commit.entry(commit_of(file)).or_default();
            wheels.push((file, requirements));
        }

        let mut mended = Vec::new();
        for (commit, wheels) in by_commit {
            let all_requirements = wheels.iter().flat_map(|(_, requirements)| requirements);
            let siblings = self.siblings_of(&snapshot, commit, all_requirements)?;
            for (file, requirements) in wheels {
                if requirements
                    .iter()
                    .any(|it| siblings.is_stale(it, file.listed.platform))
                {
                    let version = file.listed.name.version();
                    mended.extend(
                        self.mend_wheel(&snapshot, file, version, &siblings)?
                            .map(Mended::Requirements),
                    );
                }
            }
        }
        Ok(mended)
    }

    fn siblings_of<'r>(
        &self,
        snapshot: &Snapshot,
        commit: Option<&Revision>,
        requirements: impl IntoIterator<Item = &'r Requirement>,
    ) -> Result<Siblings, Error> {
        let required = BTreeSet::from_iter(requirements.into_iter().map(|it| it.project.clone()));
        snapshot.siblings(self.night, &[], commit, &required, self.upcoming)
    }

    /// Stamps `old` again with `version`. Returns `None` if that changes nothing, or if another run has replaced it.
    fn mend_wheel(
        &self,
        snapshot: &Snapshot,
        old: &FileRecord,
        version: &Version,
        siblings: &Siblings,
    ) -> Result<Option<FileName>, PublishError> {
        let name = &old.listed.name;
        let night = old.listed.date;
        let folder = self.folder.join("mended");
        fs_err::create_dir_all(&folder).map_err(package::Error::from)?;
        let copy = folder.join(name.to_string());
        snapshot.download(&old.listed, &copy)?;
        let wanted = name.with_version(version.clone());
        let builds = snapshot.list_where(&name.project(), |it| it.name.same_but_build(&wanted))?;
        let highest = builds
            .iter()
            .map(|it| it.name.build().map_or(0, |build| build.number))
            .max();
        let build = highest.map(|number| BuildTag {
            number: number.saturating_add(1),
            suffix: String::new(),
        });
        let package = Package::reopen(&old.copy_at(copy), night)?.into_fix(version)?;
        let mut new = package.write(build, siblings, &folder)?;
        if new.metadata.as_ref().map(Digest::of) == old.listed.metadata {
            return Ok(None);
        }
        if version == name.version() {
            new.unnumbered = old.listed.unnumbered.or(Some(old.listed.sha256));
        }

        let provenance = Provenance {
            runner: "mend".into(),
            parameters: json!({ "date": night }),
            inputs: vec![json!({ "name": name, "digest": { "sha256": old.listed.sha256 } })],
            started: self.channel.clock.now(),
        };
        let new_name = new.name.clone();
        let mut incoming = Incoming::built(new, night, old.job.clone(), Vec::new(), &provenance);
        if !old.listed.is_release() {
            incoming = incoming.of_kind(VersionKind::Nightly);
        }
        let batch = Batch::from(vec![incoming]);
        let is_replaced = self
            .channel
            .send_and_commit(&batch, |transaction, sent| replace(transaction, old, sent))?;
        Ok(is_replaced.then_some(new_name))
    }
}

/// Returns the current wheels whose versions nightwheel has chosen. What retention has left of a night stays as it is.
fn stamped_wheels(manifest: &Manifest) -> Vec<&FileRecord> {
    let mut files = manifest.current_files();
    files.retain(|file| !manifest.pruned && is_stamped_wheel(file));
    files
}

fn commit_of(wheel: &FileRecord) -> Option<&Revision> {
    own_commit(wheel.listed.name.version(), wheel.listed.commit.as_ref())
}

fn is_stamped_wheel(file: &FileRecord) -> bool {
    let name = &file.listed.name;
    name.is_wheel() && file.original != *name.version()
}

/// Whether a wheel of an earlier night pins a version of which the night's `offered` files have a later fix,
/// or pins a fix that has been withdrawn while they have an earlier one.
fn pins_other_fix(wheel: &FileRecord, offered: &[&FileName]) -> bool {
    let is_outdated = |pin: &Pin| {
        let names = || offered.iter().filter(|it| it.project() == pin.project);
        let is_withdrawn = || !names().any(|it| pin.matches(it));
        names().any(|it| is_fix_of(it.version(), &pin.version))
            || (names().any(|it| is_fix_of(&pin.version, it.version())) && is_withdrawn())
    };
    wheel.listed.is_offered() && is_stamped_wheel(wheel) && wheel.pins.iter().any(is_outdated)
}

/// Lists the mended wheel in place of `old`. Returns false if another run was first.
fn replace(transaction: &mut Transaction, old: &FileRecord, sent: &Sent) -> Result<bool, Error> {
    let new = &sent.files[0].record;
    let manifest = transaction.manifest(old.listed.date)?;
    if !manifest
        .listed()
        .any(|file| file.name == old.listed.name && file.is_offered())
    {
        // This run was first itself, if the response to its commit was lost.
        return Ok(manifest.files.iter().any(|file| file.path == new.path));
    }
    let added =
        transaction.add_files(sent, OnTaken::LeaveOut, Replacing::File(&old.listed.name))?;
    let symbols = &mut transaction.manifest(old.listed.date)?.symbols;
    if let Some(keys) = symbols
        .get(&old.path)
        .cloned()
        .filter(|_| !added.listed.is_empty())
    {
        symbols.insert(new.path.clone(), keys);
    }
    Ok(!added.listed.is_empty())
}
