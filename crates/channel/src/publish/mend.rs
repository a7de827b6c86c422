//! Publishes a wheel again if a sibling that it requires has come with another version than it names.
//!
//! A published file never changes, so the new wheel gets the next build number and replaces the old
//! one. The two differ only in their requirements.

use nightwheel_core::{BuildTag, Digest, FileName};
use nightwheel_package::stamp::{self as package, Package, Siblings};
use serde_json::json;

use super::provenance::Provenance;
use super::publisher::{PublishError, Publisher};
use crate::answers::Records;
use crate::error::Error;
use crate::format::FileRecord;
use crate::read::snapshot::Snapshot;
use crate::write::transaction::{OnTaken, Replacing, Sent, Transaction};
use crate::{Batch, Incoming};

impl Publisher<'_> {
    /// Mends each wheel of the night that needs it, and returns the names of the new ones.
    pub fn mend(&self) -> Result<Vec<FileName>, PublishError> {
        let snapshot = self.channel.recent_snapshot()?;
        let record = snapshot.manifest_or_empty(self.night)?;
        let is_stamped_wheel = |file: &&FileRecord| {
            let name = &file.listed.name;
            name.is_wheel() && file.original != *name.version()
        };
        if record.pruned || snapshot.ledger.projects.len() < 2 {
            return Ok(Vec::new());
        }
        let mut wheels = Vec::new();
        for file in record.current_files().into_iter().filter(is_stamped_wheel) {
            wheels.push((file, snapshot.requirements_of(&file.listed, &record)?));
        }
        let requirements = wheels.iter().flat_map(|(_, requirements)| requirements);
        let required = requirements.map(|it| it.project.clone()).collect();
        let siblings = snapshot.siblings(self.night, &[], &required, self.upcoming)?;

        let mut mended = Vec::new();
        for (file, requirements) in wheels {
            if requirements
                .iter()
                .any(|it| siblings.is_stale(it, file.listed.platform))
            {
                mended.extend(self.mend_wheel(&snapshot, file, &siblings)?);
            }
        }
        Ok(mended)
    }

    /// Returns `None` if stamping it again changes nothing, or if another run has replaced it.
    fn mend_wheel(
        &self,
        snapshot: &Snapshot,
        old: &FileRecord,
        siblings: &Siblings,
    ) -> Result<Option<FileName>, PublishError> {
        let name = &old.listed.name;
        let folder = self.folder.join("mended");
        fs_err::create_dir_all(&folder).map_err(package::Error::from)?;
        let copy = folder.join(name.to_string());
        snapshot.download(&old.listed, &copy)?;
        let builds = snapshot.list_where(&name.project(), |it| it.name.same_but_build(name))?;
        let highest = builds.iter().filter_map(|it| it.name.build()).max();
        let build = BuildTag {
            number: highest.map_or(0, |it| it.number).saturating_add(1),
            suffix: String::new(),
        };
        let mut new = Package::reopen(&old.copy_at(copy), self.night)?.write(
            Some(build),
            siblings,
            &folder,
        )?;
        if new.metadata.as_ref().map(Digest::of) == old.listed.metadata {
            return Ok(None);
        }
        new.unnumbered = old.listed.unnumbered.or(Some(old.listed.sha256));

        let provenance = Provenance {
            runner: "mend".into(),
            parameters: json!({ "date": self.night }),
            inputs: vec![json!({ "name": name, "digest": { "sha256": old.listed.sha256 } })],
            started: self.channel.clock.now(),
        };
        let new_name = new.name.clone();
        let batch = Batch::from(vec![Incoming::built(
            new,
            self.night,
            old.job.clone(),
            Vec::new(),
            &provenance,
        )]);
        let is_replaced = self
            .channel
            .send_and_commit(&batch, |transaction, sent| replace(transaction, old, sent))?;
        Ok(is_replaced.then_some(new_name))
    }
}

/// Lists the mended wheel in place of `old`. Returns false if another run was first.
fn replace(transaction: &mut Transaction, old: &FileRecord, sent: &Sent) -> Result<bool, Error> {
    let new = &sent.files[0].record;
    let manifest = transaction.manifest(old.listed.date)?;
    if manifest.listed().all(|file| *file != old.listed) {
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
