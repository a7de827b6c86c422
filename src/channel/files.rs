//! Publishes files: first the bytes, under their hashes, and then one commit that lists them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::{Value, json};

use super::{Channel, Error, Snapshot, Transaction, WIDTH};
use crate::channel::site::{checksum_line, json};
use crate::model::{
    Artifact, Attempt, BuildTag, Cancel, Digest, FileName, FileRecord, JobRecord, Listed, Night,
    Target, Timestamp, Trash,
};
use crate::store::{Condition, Written};
use crate::support::parallel::in_parallel;

/// What to do with a file, given the names that its project has used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Numbering {
    AsNamed,
    /// These bytes are published already.
    Known(Box<Listed>),
    Next(BuildTag),
}

pub fn numbering(list: &[Listed], file: &Artifact, force: bool) -> Result<Numbering, Error> {
    let name = &file.name;
    let rivals: Vec<&Listed> = list
        .iter()
        .filter(|known| {
            known.name.version() == name.version() && known.name.flavor() == name.flavor()
        })
        .collect();
    let same_name = || {
        rivals
            .iter()
            .filter(|known| known.name.same_but_build(name))
    };
    let same_bytes =
        |known: &Listed| known.sha256 == file.sha256 || known.unnumbered == Some(file.sha256);
    if !force {
        if let Some(known) = same_name().rfind(|known| same_bytes(known) && !known.pruned) {
            return Ok(Numbering::Known(Box::new((*known).clone())));
        }
        return match same_name().find(|known| known.name == *name) {
            // If the store lost these bytes, they may come back. The commit decides.
            Some(known) if known.pruned && known.sha256 == file.sha256 => Ok(Numbering::AsNamed),
            Some(known) if known.pruned => Err(Error::Pruned(name.to_string())),
            Some(known) => Err(Error::NameTaken {
                name: Box::new(name.clone()),
                date: known.date,
            }),
            None => Ok(Numbering::AsNamed),
        };
    }
    // Going back to earlier bytes takes a new number too, or installers would not choose them.
    if let Some(newest) = same_name()
        .max_by_key(|known| known.name.build())
        .filter(|known| same_bytes(known) && known.is_offered())
    {
        return Ok(Numbering::Known(Box::new((*newest).clone())));
    }
    let numbers = rivals
        .iter()
        .filter(|known| known.platform == file.platform)
        .chain(same_name())
        .map(|known| known.name.build().map_or(0, |build| build.number));
    let next = numbers
        .max()
        .filter(|highest| name.build().is_none_or(|own| own.number <= *highest));
    Ok(next.map_or(Numbering::AsNamed, |highest| {
        Numbering::Next(BuildTag {
            number: highest.saturating_add(1),
            suffix: String::new(),
        })
    }))
}

/// How files came to be, for their SLSA provenance.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    pub runner: String,
    pub parameters: Value,
    /// in-toto resource descriptors.
    pub inputs: Vec<Value>,
    pub started: Timestamp,
}

impl Provenance {
    pub(super) fn statement(&self, file: &Listed) -> String {
        json(&json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{ "name": file.name, "digest": { "sha256": file.sha256 } }],
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {
                "buildDefinition": { "buildType": "urn:nightwheel:build:1", "externalParameters": self.parameters, "resolvedDependencies": self.inputs },
                "runDetails": {
                    "builder": { "id": format!("urn:nightwheel:runner:{}", self.runner), "version": { "nightwheel": env!("CARGO_PKG_VERSION") } },
                    "metadata": { "startedOn": self.started },
                },
            },
        }))
    }
}

/// Files that are committed together, with the outcome of the job that made them.
pub struct Batch<'a> {
    pub night: Night,
    pub files: &'a [Artifact],
    /// Files of the same build that are published already.
    pub known: &'a [Listed],
    pub job: Option<(&'a JobRecord, &'a Attempt)>,
    pub provenance: &'a Provenance,
    pub force: bool,
}

impl Snapshot<'_> {
    /// Copies a published file to `path`, and checks its digest.
    pub fn download(&self, file: &Listed, path: &Path) -> Result<(), Error> {
        Ok(self
            .channel
            .store
            .download(&file.key(), file.sha256, path, &Cancel::default())?)
    }

    /// Puts a published file back if the store has lost it, or with `force` whatever state it is in.
    pub fn restore(&self, known: &Listed, file: &Artifact, force: bool) -> Result<(), Error> {
        let (store, key) = (&self.channel.store, known.key());
        if known.sha256 == file.sha256 {
            if force {
                store.put_file(&key, &file.path, file.sha256)
            } else {
                store.ensure_file(&key, &file.path, file.sha256)
            }?;
        }
        Ok(())
    }
}

impl Channel {
    /// Uploads a file and its companions, unless they are there. Nothing lists them yet.
    pub fn upload(
        &self,
        night: Night,
        file: &Artifact,
        provenance: &Provenance,
    ) -> Result<FileRecord, Error> {
        let listed = Listed {
            name: file.name.clone(),
            date: night,
            sha256: file.sha256,
            size: file.size,
            platform: file.platform,
            variant: file.variant.clone(),
            uploaded: self.clock.now(),
            commit: file.commit.clone(),
            unnumbered: file.unnumbered,
            metadata: file.metadata.as_ref().map(Digest::of),
            requires_python: file.requires_python.clone(),
            yanked: None,
            pruned: false,
        };
        let path = listed.key();
        // The checksum goes first. It is how a sweep knows that nightwheel wrote the rest.
        self.store
            .overwrite(&path.checksum(), checksum_line(&listed))?;
        self.store.ensure_file(&path, &file.path, file.sha256)?;
        if let Some(metadata) = &file.metadata {
            self.store.overwrite(&path.metadata(), metadata.clone())?;
        }
        // Two builds can give the same bytes. The statement that came first is as true as this one.
        let mut statement = provenance.statement(&listed).into_bytes();
        if self
            .store
            .put(&path.provenance(), &statement, &Condition::Absent)?
            == Written::Conflict
        {
            statement = self.store.get_required(&path.provenance())?;
        }
        Ok(FileRecord {
            listed,
            path,
            job: None,
            original: file.original.clone(),
            provenance: Digest::of(statement),
            needs: file.needs.clone(),
            pins: file.pins.clone(),
        })
    }

    /// Gives false if another run had finished the job first, in which case nothing is listed.
    pub fn publish(&self, batch: &Batch) -> Result<bool, Error> {
        self.until_done(|| {
            // A sweep may be deleting what an earlier, interrupted run uploaded. Let it finish, then upload.
            let before = self.open_for_writing()?;
            if before.ledger.trash.iter().any(|entry| entry.orphans) {
                return self.empty_trash(None).map(|_| None);
            }
            let records = in_parallel(batch.files, WIDTH / 2, |file| {
                self.upload(batch.night, file, batch.provenance)
            })?;
            self.commit(|transaction| {
                if transaction.ledger.swept > before.ledger.generation {
                    return Ok(None);
                }
                list_files(transaction, batch, &records).map(Some)
            })
        })
    }
}

fn list_files(
    transaction: &mut Transaction,
    batch: &Batch,
    records: &[FileRecord],
) -> Result<bool, Error> {
    let manifest = transaction.manifest(batch.night)?;
    if let Some(known) = batch
        .job
        .and_then(|(job, _)| manifest.job(&job.id))
        .filter(|known| known.outcome.is_success() && !batch.force)
    {
        return Ok(batch
            .job
            .is_some_and(|(_, attempt)| known.attempts.contains(attempt)));
    }
    if manifest.pruned && !batch.force {
        return Err(Error::Pruned(batch.night.to_string()));
    }
    let mut new: Vec<FileRecord> = Vec::new();
    let names = records
        .iter()
        .map(|record| &record.listed)
        .chain(batch.known)
        .map(|file| &file.name);
    let rivals: Vec<Listed> = transaction
        .before
        .files_of_same_version(names)?
        .into_values()
        .flatten()
        .collect();
    let mut taken: HashMap<&FileName, &Listed> =
        rivals.iter().map(|file| (&file.name, file)).collect();
    for record in records {
        let file = &record.listed;
        match taken.insert(&file.name, file) {
            Some(known) if known.pruned && may_return(&transaction.before, known, record)? => {
                let listed = Listed {
                    pruned: false,
                    metadata: file.metadata,
                    ..known.clone()
                };
                new.push(FileRecord {
                    listed,
                    job: batch.job.map(|(job, _)| job.id.clone()),
                    ..record.clone()
                });
            }
            Some(known) if known.pruned => return Err(Error::Pruned(file.name.to_string())),
            Some(known) if known.sha256 == file.sha256 => {}
            Some(known) => {
                return Err(Error::NameTaken {
                    name: Box::new(file.name.clone()),
                    date: known.date,
                });
            }
            None => {
                let listed = Listed {
                    uploaded: transaction.now,
                    variant: file
                        .variant
                        .as_ref()
                        .map(|variant| transaction.ledger.spelling(variant)),
                    ..file.clone()
                };
                new.push(FileRecord {
                    listed,
                    job: batch.job.map(|(job, _)| job.id.clone()),
                    ..record.clone()
                });
            }
        }
    }
    if batch.force {
        yank_outranking(transaction, batch, &new, &rivals)?;
    }
    for file in new.iter().filter(|file| file.job.is_none()) {
        transaction
            .ledger
            .targets
            .entry(file.target())
            .or_insert_with(|| Target::of_upload(&file.listed));
    }
    let manifest = transaction.manifest(batch.night)?;
    manifest.pruned &= new.is_empty();
    manifest.files.extend(new);
    if let Some((job, attempt)) = batch.job {
        manifest.record_attempt(job, attempt);
    }
    Ok(true)
}

/// Whether `upload` brings back a file that `recover` unlisted because the store had lost it.
/// A file that retention took must not return, because its deletion may be under way.
fn may_return(snapshot: &Snapshot, gone: &Listed, upload: &FileRecord) -> Result<bool, Error> {
    if gone.key() != upload.path
        || gone.sha256 != upload.listed.sha256
        || snapshot.ledger.is_pruned(gone.date)
    {
        return Ok(false);
    }
    for entry in &snapshot.ledger.trash {
        if snapshot
            .record::<Trash>(entry.record)?
            .keys
            .contains(&upload.path)
        {
            return Ok(false);
        }
    }
    for key in upload.keys() {
        if snapshot.channel.store.head(&key)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Installers rank the tag above the build number, so an earlier wheel with another tag could still win.
fn yank_outranking(
    transaction: &mut Transaction,
    batch: &Batch,
    new: &[FileRecord],
    rivals: &[Listed],
) -> Result<(), Error> {
    let current: Vec<&Listed> = new
        .iter()
        .map(|file| &file.listed)
        .chain(batch.known)
        .filter(|file| file.name.is_wheel())
        .collect();
    let job = batch.job.map(|(job, _)| &job.id);
    let mut outranking: BTreeMap<Night, Vec<(FileName, &Listed)>> = BTreeMap::new();
    for &file in &current {
        let is_rival = |known: &&Listed| {
            let other_tag = current
                .iter()
                .all(|file| !file.name.same_but_build(&known.name));
            let same_release = (known.name.project(), known.name.version())
                == (file.name.project(), file.name.version());
            known.is_offered() && known.name.is_wheel() && same_release && other_tag
        };
        for known in rivals.iter().filter(is_rival) {
            outranking
                .entry(known.date)
                .or_default()
                .push((known.name.clone(), file));
        }
    }
    for (night, pairs) in outranking {
        let mut any = false;
        for earlier in &mut transaction.manifest(night)?.files {
            // A job replaces only its own wheels. An upload replaces those for the same Python and platform.
            let replaces = |file: &Listed| match job {
                Some(_) => earlier.job.as_ref() == job,
                None => {
                    earlier.listed.platform == file.platform
                        && earlier.listed.name.flavor() == file.name.flavor()
                }
            };
            if let Some((_, file)) = pairs
                .iter()
                .find(|(name, file)| *name == earlier.listed.name && replaces(file))
            {
                earlier.listed.replace_by(&file.name);
                any = true;
            }
        }
        if any {
            transaction.ledger.withdrawn = transaction.generation();
        }
    }
    Ok(())
}
