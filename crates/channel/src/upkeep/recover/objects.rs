//! Reconciles a recovered state with the files, companions and logs that the store really has.

use std::io::Read;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Area, Cancel, Digest, Fingerprints, Key, Timestamp};
use nightwheel_package::archive::Container;

use super::merge::{State, unknown_provenance};
use super::{Fault, Recovery};
use crate::format::{FileRecord, Listed, Manifest};
use crate::read::handle::MAX_SMALL_REQUESTS;
use crate::site::checksum_line;
use crate::{Channel, Error, Provenance};

/// Returns every key below `files/` and `nights/`. A listing is more reliable than asking for each
/// object, because a gateway can give a false 404. Only the adopted files, which may be anywhere, are asked for.
pub(super) fn stored_objects(channel: &Channel, state: &State) -> Result<Fingerprints, Error> {
    let stored = std::cell::RefCell::new(Fingerprints::default());
    for area in [Area::Files, Area::Nights] {
        // The filter accepts nothing, so that the listing is never held in memory.
        channel.store.list_where(area.prefix(), &|entry| {
            stored.borrow_mut().insert(&entry.key);
            false
        })?;
    }
    let adopted = state
        .files()
        .chain(&state.reserved)
        .filter_map(|it| it.adopted_at.clone());
    let keys = Vec::from_iter(adopted.flat_map(Key::with_companions));
    let heads = in_parallel(&keys, MAX_SMALL_REQUESTS, |key| channel.store.head(key))?;
    let mut stored = stored.into_inner();
    // A listing has the release assets that a catalog names, even if someone has deleted them.
    let links = channel
        .store
        .links(&Vec::from_iter(state.manifests.keys().copied()))?;
    let assets = Vec::from_iter(links.all().map(|(_, key)| key));
    let asset_heads = in_parallel(&assets, MAX_SMALL_REQUESTS, |key| channel.store.head(key))?;
    for (key, _) in assets
        .iter()
        .zip(asset_heads)
        .filter(|(_, head)| head.is_none())
    {
        stored.remove(*key);
    }
    stored.extend(
        keys.iter()
            .zip(heads)
            .filter_map(|(key, head)| head.and(Some(key))),
    );
    Ok(stored)
}

/// Unlists the files and logs that are gone, and reports them and any lost companions.
pub(super) fn drop_lost_objects(
    state: &mut State,
    stored: &Fingerprints,
    now: Timestamp,
    report: &mut Recovery,
) {
    for manifest in state.manifests.values_mut() {
        for lost in manifest.delete_files(|file| !stored.contains(&file.path), "lost", now) {
            report.faults.push(Fault::FileLost {
                name: lost.listed.name.clone(),
                date: lost.listed.date,
            });
            state.reserved.push(lost.listed.to_pruned());
        }
        for path in manifest.files.iter().flat_map(FileRecord::keys) {
            if !stored.contains(&path) {
                report.faults.push(Fault::CompanionLost { path });
            }
        }
        for path in take_lost_logs(manifest, stored) {
            report.faults.push(Fault::LogLost { path });
        }
    }
}

/// Removes the links to lost logs from a manifest, and returns their keys.
fn take_lost_logs(manifest: &mut Manifest, stored: &Fingerprints) -> Vec<Key> {
    let checks = manifest.checks.iter_mut().map(|check| &mut check.attempt);
    let jobs = manifest.jobs.iter_mut().flat_map(|job| &mut job.attempts);
    let mut lost = Vec::new();
    for attempt in jobs.chain(checks) {
        if let Some(log) = attempt.log.take_if(|log| !stored.contains(log)) {
            lost.push(log);
        }
    }
    lost
}

/// Writes a file's lost checksum, metadata and provenance again.
pub(super) fn restore_companions(
    channel: &Channel,
    file: &mut FileRecord,
    stored: &Fingerprints,
) -> Result<(), Error> {
    let store = &channel.store;
    let path = &file.path;
    if !stored.contains(&path.checksum()) {
        store.overwrite(&path.checksum(), checksum_line(&file.listed))?;
    }
    if let Some(digest) = file.listed.metadata
        && !stored.contains(&path.metadata())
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
        file.provenance = Digest::of(store.get_required(&path.provenance())?);
    }
    Ok(())
}

/// Downloads a published wheel, and returns its `METADATA` if that has this digest.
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
