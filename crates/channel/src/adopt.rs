//! Lists files that were published elsewhere, with the nights, times and yanks that they had there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Artifact, Digest, FileName, Night, Timestamp};
use nightwheel_package::archive::Headers;

use crate::error::Error;
use crate::format::{
    Expectations, FileRecord, Intake, Listed, Manifest, NightEntry, NightState, Retention,
};
use crate::handle::{Channel, MAX_REQUESTS};
use crate::provenance::Provenance;
use crate::retention;
use crate::site::checksum_line;
use crate::snapshot::Snapshot;
use crate::transaction::Transaction;

/// A larger file is uploaded only if an interrupted run has not done that. For a smaller one, asking costs as much.
const MAX_UNASKED_BYTES: u64 = 1 << 20;

/// A file on this machine, with the record and the companions that it is to have.
pub struct Arrival {
    pub record: FileRecord,
    pub path: PathBuf,
    pub metadata: Option<Vec<u8>>,
    pub summary: Option<Vec<u8>>,
    /// Its in-toto statement.
    pub statement: Vec<u8>,
}

impl Arrival {
    pub fn new(file: Artifact, night: Night, uploaded: Timestamp, provenance: &Provenance) -> Self {
        let listed = Listed::new(&file, night, uploaded);
        let statement = provenance.statement(&listed).into_bytes();
        Self {
            record: FileRecord {
                path: listed.key(),
                listed,
                job: None,
                provenance: Digest::of(&statement),
                original: file.original,
                needs: file.needs,
                pins: file.pins,
                intake: Intake::Published,
            },
            path: file.path,
            metadata: file.metadata,
            summary: None,
            statement,
        }
    }
}

impl Channel {
    /// Uploads the files, and lists them in one commit. Returns those that it left out, because their names are taken by other bytes.
    ///
    /// A night that has only imported files gets its `expectations`. Any other is judged by those of its own runs.
    pub fn adopt(
        &self,
        arrivals: &[Arrival],
        expectations: &BTreeMap<Night, Expectations>,
    ) -> Result<Vec<FileName>, Error> {
        self.upload_then_commit(
            || self.upload_arrivals(arrivals),
            |transaction, statements| {
                let refused = list_arrivals(transaction, arrivals, statements)?;
                let listed = arrivals.iter().map(|it| &it.record.listed);
                let listed = listed.filter(|file| !refused.contains(&file.name));
                for night in listed.map(|file| file.date).collect::<BTreeSet<_>>() {
                    let Manifest { jobs, files, .. } = transaction.manifest(night)?;
                    if jobs.is_empty()
                        && files.iter().all(|file| file.intake == Intake::Imported)
                        && let Some(expectations) = expectations.get(&night)
                    {
                        transaction.manifest(night)?.expectations.add(expectations);
                    }
                }
                Ok(refused)
            },
        )
    }

    /// Returns the digest of each file's statement in the store.
    pub(super) fn upload_arrivals(&self, arrivals: &[Arrival]) -> Result<Vec<Digest>, Error> {
        in_parallel(arrivals, 2 * MAX_REQUESTS, |arrival| {
            let FileRecord { listed, path, .. } = &arrival.record;
            // The checksum goes first: garbage collection deletes only files that have one.
            self.store
                .overwrite(&path.checksum(), checksum_line(listed))?;
            if listed.size > MAX_UNASKED_BYTES {
                self.store.ensure_file(path, &arrival.path, listed.sha256)?;
            } else {
                self.store.overwrite(path, read_checked(arrival)?)?;
            }
            if let Some(metadata) = &arrival.metadata {
                self.store.overwrite(&path.metadata(), metadata.clone())?;
            }
            if let Some(summary) = &arrival.summary {
                self.store.overwrite(&path.summary(), summary.clone())?;
            }
            self.upload_statement(path, &arrival.statement)
        })
    }
}

fn read_checked(arrival: &Arrival) -> Result<Vec<u8>, Error> {
    let bytes = fs_err::read(&arrival.path)?;
    if Digest::of(&bytes) != arrival.record.listed.sha256 {
        return Err(
            nightwheel_store::Error::file_changed(&arrival.record.path, &arrival.path).into(),
        );
    }
    Ok(bytes)
}

pub(super) fn list_arrivals(
    transaction: &mut Transaction,
    arrivals: &[Arrival],
    statements: &[Digest],
) -> Result<Vec<FileName>, Error> {
    let same_version = transaction
        .before
        .files_of_same_version(arrivals.iter().map(|it| &it.record.listed.name))?;
    let mut taken: HashMap<&FileName, Digest> = same_version
        .values()
        .flatten()
        .map(|file| (&file.name, file.sha256))
        .collect();
    let mut refused = Vec::new();
    for (arrival, statement) in arrivals.iter().zip(statements) {
        let listed = &arrival.record.listed;
        if let Some(digest) = taken.insert(&listed.name, listed.sha256) {
            refused.extend((digest != listed.sha256).then(|| listed.name.clone()));
            continue;
        }
        let mut record = arrival.record.clone();
        record.provenance = *statement;
        if let Some(variant) = &mut record.listed.variant {
            *variant = transaction.ledger.spelling(variant);
        }
        transaction.manifest(listed.date)?.files.push(record);
        if let Some(metadata) = &arrival.metadata {
            let requires = Headers::parse(metadata).all("Requires-Dist");
            transaction
                .manifest(listed.date)?
                .add_requirements(Digest::of(metadata), requires);
        }
    }
    Ok(refused)
}

impl Snapshot<'_> {
    /// Returns those of `files` that the next prune would remove, if the channel had them all. The `kept` nights lose nothing.
    pub fn expired_at_once(
        &self,
        policy: &Retention,
        files: impl Iterator<Item = FileRecord>,
        kept: &[Night],
    ) -> Result<HashSet<FileName>, Error> {
        if policy.nights.is_none() {
            return Ok(HashSet::new());
        }
        let mut nights = BTreeMap::new();
        self.each_manifest(
            self.ledger.listed_nights().map(|(night, _)| night),
            |record| {
                let night = record.date;
                nights.insert(night, (self.ledger.nights[&night].clone(), record));
            },
        )?;
        for file in files {
            let night = file.listed.date;
            let (entry, record) = nights.entry(night).or_insert_with(|| {
                let state = if self.ledger.is_pruned(night) {
                    NightState::Trimmed
                } else {
                    NightState::Complete
                };
                let record = Arc::new(Manifest::new(night));
                (NightEntry::empty(state, night.midnight_utc()), record)
            });
            if entry.files == 0 || file.intake < entry.intake {
                entry.intake = file.intake;
            }
            entry.files += 1;
            Arc::make_mut(record).files.push(file);
        }
        let nights = nights
            .iter()
            .map(|(night, (entry, record))| (*night, (entry, &**record)));
        // A policy that would leave nothing is not applied.
        let removals = retention::plan(policy, &nights.collect(), kept).unwrap_or_default();
        Ok(removals
            .into_iter()
            .flat_map(|removal| removal.files)
            .collect())
    }

    /// Returns the files of these projects by their names, including those that are gone.
    pub fn files_by_name<'n>(
        &self,
        names: impl Iterator<Item = &'n FileName>,
    ) -> Result<HashMap<FileName, Listed>, Error> {
        let files = self.files_of_same_version(names)?.into_values().flatten();
        Ok(files.map(|file| (file.name.clone(), file)).collect())
    }
}
