//! Moves the bytes of files to and from the store. Nothing here makes a commit.

use std::path::Path;

use super::site::checksum_line;
use super::{Channel, Error, Provenance, Snapshot};
use crate::model::{Artifact, Cancel, Digest, FileRecord, Listed, Night};
use crate::store::{Condition, Written};

impl Snapshot<'_> {
    /// Copies a published file to `path`, and checks its digest.
    pub fn download(&self, file: &Listed, path: &Path) -> Result<(), Error> {
        let store = &self.channel.store;
        Ok(store.download(&file.key(), file.sha256, path, &Cancel::default())?)
    }

    /// Uploads the published file `known` again if the store has lost it, or with `force` in any
    /// case. Does nothing unless `file` has the same bytes.
    pub fn restore(&self, known: &Listed, file: &Artifact, force: bool) -> Result<(), Error> {
        if known.sha256 != file.sha256 {
            return Ok(());
        }
        let store = &self.channel.store;
        if force {
            store.put_file(&known.key(), &file.path, file.sha256)?;
        } else {
            store.ensure_file(&known.key(), &file.path, file.sha256)?;
        }
        Ok(())
    }
}

impl Channel {
    /// Uploads a file, unless it is there already, and its companions. Nothing lists them yet.
    pub fn upload(
        &self,
        night: Night,
        file: &Artifact,
        provenance: &Provenance,
    ) -> Result<FileRecord, Error> {
        let store = &self.store;
        let listed = file.listed(night, self.clock.now());
        let path = listed.key();
        // The checksum goes first: garbage collection deletes only files that have one.
        store.overwrite(&path.checksum(), checksum_line(&listed))?;
        store.ensure_file(&path, &file.path, file.sha256)?;
        if let Some(metadata) = &file.metadata {
            store.overwrite(&path.metadata(), metadata.clone())?;
        }
        // Two builds can produce the same bytes. Both statements are true, so the first one stays.
        let mut statement = provenance.statement(&listed).into_bytes();
        if store.put(&path.provenance(), &statement, &Condition::Absent)? == Written::Conflict {
            statement = store.get_required(&path.provenance())?;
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
}
