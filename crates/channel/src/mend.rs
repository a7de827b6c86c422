//! Publishes a wheel again if a sibling that it requires has come with another version than it names.
//!
//! A published file never changes, so the new wheel gets the next build number and the old one is
//! yanked. The two differ only in their requirements.

use nightwheel_core::{Artifact, BuildTag, DebugFiles, Digest, FileName};
use nightwheel_package::stamp::{self as package, Package, Siblings};
use serde_json::json;

use crate::error::Error;
use crate::format::FileRecord;
use crate::provenance::Provenance;
use crate::publisher::{PublishError, Publisher};
use crate::snapshot::Snapshot;
use crate::transaction::Transaction;

impl Publisher<'_> {
    /// Mends each wheel of the night that needs it, and returns the names of the new ones.
    pub fn mend(&self) -> Result<Vec<FileName>, PublishError> {
        let snapshot = self.channel.recent_snapshot()?;
        let record = snapshot.manifest_or_empty(self.night)?;
        let files = &record.files;
        let is_current = |file: &&FileRecord| {
            let name = &file.listed.name;
            name.is_wheel()
                && file.listed.is_offered()
                && file.original != *name.version()
                && !files.iter().any(|it| it.listed.name.supersedes(name))
        };
        if record.pruned || snapshot.ledger.projects.len() < 2 {
            return Ok(Vec::new());
        }
        let mut wheels = Vec::new();
        for file in files.iter().filter(is_current) {
            wheels.push((file, snapshot.requirements_of(&file.listed, &record)?));
        }
        let requirements = wheels.iter().flat_map(|(_, requirements)| requirements);
        let required = requirements.map(|it| it.project.clone()).collect();
        let siblings = snapshot.siblings(self.night, &[], &required, self.upcoming)?;

        let mut mended = Vec::new();
        for (file, requirements) in wheels {
            if requirements.iter().any(|it| siblings.is_stale(it)) {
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
        let files = std::slice::from_ref(&new);
        let is_replaced = self.channel.upload_and_commit(
            self.night,
            files,
            &DebugFiles::new(),
            &provenance,
            |transaction, uploaded, _| replace(transaction, old, &new, &uploaded[0]),
        )?;
        Ok(is_replaced.then_some(new.name))
    }
}

/// Lists `uploaded` for the job of `old`, and yanks `old`. Returns false if another run was first.
fn replace(
    transaction: &mut Transaction,
    old: &FileRecord,
    new: &Artifact,
    uploaded: &FileRecord,
) -> Result<bool, Error> {
    let same_name = transaction
        .before
        .list_where(&new.name.project(), |it| it.name == new.name)?;
    if let Some(taken) = same_name.first() {
        return Ok(taken.sha256 == new.sha256);
    }
    let now = transaction.now;
    let files = &mut transaction.manifest(old.listed.date)?.files;
    let Some(replaced) = files.iter_mut().find(|file| file.listed == old.listed) else {
        return Ok(false);
    };
    replaced.listed.replace_by(&new.name);
    let mut record = uploaded.clone();
    record.job.clone_from(&old.job);
    record.listed.uploaded = now;
    files.push(record);
    let symbols = &mut transaction.manifest(old.listed.date)?.symbols;
    if let Some(keys) = symbols.get(&old.path).cloned() {
        symbols.insert(uploaded.path.clone(), keys);
    }
    transaction.mark_withdrawal();
    transaction.note_requirements(old.listed.date, new)?;
    Ok(true)
}
