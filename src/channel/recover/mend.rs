//! Brings a recovered state into line with the objects that the store really has.

use std::io::Read;

use super::merge::State;
use super::{Fault, Recovery};
use crate::channel::site::checksum_line;
use crate::channel::{Channel, Error, Provenance};
use crate::inspect::archive::Container;
use crate::model::{Cancel, Digest, FileRecord, Fingerprints, Key, Listed, Manifest};

/// Stands in a record whose provenance statement has not been looked up.
pub(super) fn unknown_provenance() -> Digest {
    Digest::of([])
}

/// Every object below `files/` and `nights/`. A listing is trusted over a 404, which any gateway can give.
pub(super) fn stored_objects(channel: &Channel) -> Result<Fingerprints, Error> {
    let stored = std::cell::RefCell::new(Fingerprints::default());
    for folder in ["files/", "nights/"] {
        channel.store.list_where(folder, &|entry| {
            stored.borrow_mut().insert(&entry.key);
            false
        })?;
    }
    Ok(stored.into_inner())
}

/// Unlists the files and logs that are gone, and reports the companions that are.
pub(super) fn drop_lost_objects(state: &mut State, stored: &Fingerprints, report: &mut Recovery) {
    for manifest in state.manifests.values_mut() {
        for lost in manifest
            .files
            .extract_if(.., |file| !stored.contains(&file.path))
        {
            report.faults.push(Fault::FileLost {
                name: lost.listed.name.clone(),
                date: lost.listed.date,
            });
            state.reserved.push(Listed {
                pruned: true,
                ..lost.listed
            });
        }
        let companions = manifest
            .files
            .iter()
            .flat_map(FileRecord::keys)
            .filter(|key| !stored.contains(key));
        report
            .faults
            .extend(companions.map(|path| Fault::CompanionLost { path }));
        let lost_logs = take_lost_logs(manifest, stored);
        report
            .faults
            .extend(lost_logs.into_iter().map(|path| Fault::LogLost { path }));
    }
}

fn take_lost_logs(manifest: &mut Manifest, stored: &Fingerprints) -> Vec<Key> {
    let checks = manifest.checks.iter_mut().map(|check| &mut check.attempt);
    let attempts = manifest
        .jobs
        .iter_mut()
        .flat_map(|job| &mut job.attempts)
        .chain(checks);
    attempts
        .filter_map(|attempt| attempt.log.take_if(|log| !stored.contains(log)))
        .collect()
}

/// Writes a file's lost checksum, metadata and provenance again.
pub(super) fn restore_companions(
    channel: &Channel,
    file: &mut FileRecord,
    stored: &Fingerprints,
) -> Result<(), Error> {
    let (store, path) = (&channel.store, file.path.clone());
    if !stored.contains(&path.checksum()) {
        store.overwrite(&path.checksum(), checksum_line(&file.listed))?;
    }
    if let Some(digest) = file
        .listed
        .metadata
        .filter(|_| !stored.contains(&path.metadata()))
    {
        match metadata_in_wheel(channel, &file.listed, digest)? {
            Some(metadata) => store.overwrite(&path.metadata(), metadata)?,
            // Installers then read the wheel itself.
            None => file.listed.metadata = None,
        }
    }
    if !stored.contains(&path.provenance()) {
        let provenance = Provenance {
            runner: "recover".into(),
            parameters: serde_json::json!({ "date": file.listed.date }),
            inputs: Vec::new(),
            started: file.listed.uploaded,
        };
        let statement = provenance.statement(&file.listed);
        file.provenance = Digest::of(&statement);
        store.overwrite(&path.provenance(), statement)?;
    } else if file.provenance == unknown_provenance() {
        file.provenance = Digest::of(channel.store.get_required(&path.provenance())?);
    }
    Ok(())
}

/// The member of a published wheel that is its `METADATA` and has this digest.
fn metadata_in_wheel(
    channel: &Channel,
    wheel: &Listed,
    digest: Digest,
) -> Result<Option<Vec<u8>>, Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(wheel.name.to_string());
    channel
        .store
        .download(&wheel.key(), wheel.sha256, &path, &Cancel::default())?;
    let members = Container::open(&path).and_then(|container| {
        container.scan(|member, content| {
            let mut bytes = Vec::new();
            if member.name.ends_with(".dist-info/METADATA") {
                content.reader.take(member.size).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        })
    });
    let members = members.map_err(|error| Error::damaged(wheel.key(), &error))?;
    Ok(members
        .into_iter()
        .map(|(_, bytes)| bytes)
        .find(|bytes| Digest::of(bytes) == digest))
}
