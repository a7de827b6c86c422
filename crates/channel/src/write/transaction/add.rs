//! The one way in which a file is listed: for a job, an upload, an import, a promotion and a mended wheel.

use std::collections::{BTreeSet, HashMap};

use nightwheel_core::{FileName, JobId, Key, Night};

use super::Transaction;
use crate::answers::NewBuild;
use crate::format::{FileRecord, Intake, Listed, Trash};
use crate::{Error, Snapshot};

/// A batch whose bytes are in the store, and that is not listed yet.
pub struct Sent {
    /// The generation of a ledger from before the upload.
    pub(crate) generation: u64,
    pub(crate) files: Vec<SentFile>,
    /// The files of the same build that are published already, with the keys of their debug files.
    pub(crate) known: Vec<(Listed, BTreeSet<Key>)>,
}

pub(crate) struct SentFile {
    pub(crate) record: FileRecord,
    /// Its provenance statement, if that and its checksum are left to the commit.
    pub(crate) unsent_statement: Option<Vec<u8>>,
    /// A wheel's `Requires-Dist` fields.
    pub(crate) requires: Option<Vec<String>>,
    pub(crate) debug_files: BTreeSet<Key>,
}

impl Sent {
    /// Returns the new files and the known ones.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Listed> {
        let known = self.known.iter().map(|(file, _)| file);
        self.files
            .iter()
            .map(|file| &file.record.listed)
            .chain(known)
    }
}

/// What becomes of a file whose name has been used for other bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnTaken {
    /// It is an error, and no file is listed.
    Fail,
    /// It is left out, and the other files are listed.
    LeaveOut,
}

/// Which published files the new ones take the place of.
#[derive(Clone, Copy)]
pub(crate) enum Replacing<'a> {
    Nothing,
    /// This one, which the only new file has been made from.
    File(&'a FileName),
    /// Those that [`NewBuild`] chooses.
    EarlierBuilds {
        job: Option<&'a JobId>,
        is_forced: bool,
    },
}

/// What [`Transaction::add_files`] did. A file whose bytes were published already is in neither list.
#[derive(Default)]
pub(crate) struct Added {
    pub(crate) listed: Vec<FileRecord>,
    pub(crate) left_out: Vec<FileName>,
}

impl Transaction<'_> {
    /// Whether garbage collection has started since the files were sent, so that they must be sent again.
    pub(crate) fn may_have_lost(&self, sent: &Sent) -> bool {
        self.ledger.swept > sent.generation
    }

    /// Lists each file in its night's manifest, with its requirements and debug files, and records what it replaces.
    pub(crate) fn add_files(
        &mut self,
        sent: &Sent,
        on_taken: OnTaken,
        replacing: Replacing,
    ) -> Result<Added, Error> {
        let same_version = self.files_of_same_version(sent)?;
        let mut taken: HashMap<&FileName, &Listed> =
            same_version.iter().map(|file| (&file.name, file)).collect();
        let mut added = Added::default();
        for file in &sent.files {
            let own = &file.record.listed;
            let record = self.before.channel.finish_sending(file)?;
            let listed = match taken.get(&own.name).copied() {
                None => {
                    self.ledger.check_variants(own.variant.iter())?;
                    taken.insert(&own.name, own);
                    Some(self.first_entry(&file.record))
                }
                Some(gone)
                    if gone.pruned && restores_lost_file(&self.before, gone, &file.record)? =>
                {
                    Some(gone.to_restored(own))
                }
                Some(gone) if gone.pruned && on_taken == OnTaken::Fail => {
                    return Err(Error::NameOfGoneFile(Box::new(own.name.clone())));
                }
                Some(known) if known.sha256 == own.sha256 => {
                    self.note_debug_files(known, &file.debug_files)?;
                    None
                }
                Some(known) if on_taken == OnTaken::Fail => {
                    return Err(Error::NameTaken {
                        name: Box::new(own.name.clone()),
                        date: known.date,
                    });
                }
                Some(_) => {
                    added.left_out.push(own.name.clone());
                    None
                }
            };
            let Some(listed) = listed else { continue };
            self.note_debug_files(&listed, &file.debug_files)?;
            let manifest = self.manifest(listed.date)?;
            if let (Some(digest), Some(requires)) = (listed.metadata, &file.requires) {
                manifest.add_requirements(digest, requires.clone());
            }
            let record = FileRecord { listed, ..record };
            manifest.files.push(record.clone());
            self.added.push(record.listed.clone());
            added.listed.push(record);
        }
        for (file, debug_files) in &sent.known {
            self.note_debug_files(file, debug_files)?;
        }

        let new = added.listed.iter().map(|file| &file.listed);
        match replacing {
            Replacing::Nothing => {}
            Replacing::File(old) => {
                for file in new {
                    self.replace(file.date, |it| {
                        (it.listed.name == *old).then_some(&file.name)
                    })?;
                }
            }
            Replacing::EarlierBuilds { job, is_forced } => {
                // Under `--force`, a build whose bytes are published already still takes the place of the others.
                let is_ours = |file: &&Listed| {
                    is_forced
                        && sent
                            .listed()
                            .any(|it| it.name == file.name && it.sha256 == file.sha256)
                };
                let known = same_version.iter().filter(is_ours);
                let is_of_preview = self.ledger.site.is_preview();
                let build = NewBuild {
                    files: new.chain(known).collect(),
                    job,
                    is_forced,
                    is_of_preview,
                };
                let rivals = same_version.iter().filter(|file| is_forced && !file.pruned);
                let mut nights = BTreeSet::from_iter(
                    build
                        .files
                        .iter()
                        .copied()
                        .chain(rivals)
                        .map(|file| file.date),
                );
                if is_of_preview {
                    nights.extend(self.ledger.listed_nights().map(|(night, _)| night));
                }
                for night in nights {
                    self.replace(night, |old| Some(&build.replacement_for(old)?.name))?;
                }
            }
        }
        Ok(added)
    }

    /// Returns the files that have a project and a version of the batch, with those that others have added in this very commit.
    fn files_of_same_version(&self, sent: &Sent) -> Result<Vec<Listed>, Error> {
        let stored = self
            .before
            .files_of_same_version(sent.listed().map(|file| &file.name))?;
        let mut files = Vec::from_iter(stored.into_values().flatten());
        let is_ours = |file: &&Listed| sent.listed().any(|it| it.name == file.name);
        files.extend(self.added.iter().filter(is_ours).cloned());
        Ok(files)
    }

    /// Returns the entry of a file whose name is new. One that was published elsewhere keeps its time.
    fn first_entry(&self, file: &FileRecord) -> Listed {
        let mut entry = file.listed.clone();
        entry.variant = entry.variant.map(|variant| self.ledger.spelling(&variant));
        if file.intake == Intake::Published {
            entry.uploaded = self.now;
        }
        entry
    }

    /// Records which debug files a file needs, in the night that lists it.
    fn note_debug_files(&mut self, file: &Listed, keys: &BTreeSet<Key>) -> Result<(), Error> {
        if !keys.is_empty() && !file.pruned {
            self.manifest(file.date)?
                .symbols
                .insert(file.key(), keys.clone());
        }
        Ok(())
    }

    /// Marks each of a night's files for which `replacement` names one.
    fn replace<'n>(
        &mut self,
        night: Night,
        replacement: impl Fn(&FileRecord) -> Option<&'n FileName>,
    ) -> Result<(), Error> {
        // Opening a manifest works its gaps out again, which another night has not asked for.
        if !self.manifests.contains_key(&night)
            && self
                .before
                .manifest_or_empty(night)?
                .files
                .iter()
                .all(|it| replacement(it).is_none())
        {
            return Ok(());
        }
        let mut has_replaced = false;
        for file in &mut self.manifest(night)?.files {
            if let Some(name) = replacement(file) {
                file.listed.replaced_by = Some(Box::new(name.clone()));
                has_replaced = true;
            }
        }
        if has_replaced {
            self.mark_withdrawal();
        }
        Ok(())
    }
}

/// Whether `file` brings back a file that `recover` unlisted because the store had lost it.
///
/// A file that was pruned must not come back, because its deletion may be under way.
fn restores_lost_file(
    snapshot: &Snapshot,
    gone: &Listed,
    file: &FileRecord,
) -> Result<bool, Error> {
    if gone.key() != file.path
        || gone.sha256 != file.listed.sha256
        || snapshot.ledger.is_pruned(gone.date)
        || snapshot.removal_reason(gone)?.is_some()
    {
        return Ok(false);
    }
    for entry in &snapshot.ledger.trash {
        let trash = snapshot.record::<Trash>(entry.record)?;
        if trash.keys.contains(&file.path) {
            return Ok(false);
        }
    }
    for key in file.keys() {
        if snapshot.channel.store.head(&key)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}
