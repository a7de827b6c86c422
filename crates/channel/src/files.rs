//! Moves the bytes of files to and from the store. Nothing here makes a commit.

use std::path::Path;

use nightwheel_core::parallel::{both, in_parallel};
use nightwheel_core::{Artifact, Cancel, Digest, Key, Night};
use nightwheel_store::{Condition, Written};

use crate::format::{FileRecord, Intake, Listed};
use crate::site::checksum_line;
use crate::{Channel, Error, Provenance, Snapshot};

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
        let listed = Listed::new(file, night, self.clock.now());
        let path = listed.key();
        // The checksum goes first: garbage collection deletes only files that have one.
        let (stored, written) = both(
            || store.head(&path),
            || store.overwrite(&path.checksum(), checksum_line(&listed)),
        );
        written?;
        let is_stored = stored?.is_some_and(|head| head.size == file.size);
        let mut companions = Vec::from_iter(file.metadata.clone().map(|it| (path.metadata(), it)));
        if file.summary_path().exists() {
            companions.push((path.summary(), fs_err::read(file.summary_path())?));
        }
        let send_companions = || {
            both(
                || {
                    in_parallel(&companions, 2, |(key, bytes)| {
                        store.overwrite(key, bytes.clone())
                    })
                },
                || self.upload_statement(&path, provenance.statement(&listed).as_bytes()),
            )
        };
        let send_file = || {
            if is_stored {
                return Ok(());
            }
            store.put_file(&path, &file.path, file.sha256)
        };
        let ((written, statement), sent) = both(send_companions, send_file);
        sent.and(written)?;
        Ok(FileRecord {
            provenance: statement?,
            listed,
            path,
            job: None,
            original: file.original.clone(),
            needs: file.needs.clone(),
            pins: file.pins.clone(),
            intake: Intake::Published,
        })
    }

    /// Uploads the statement of the file at `path`, and returns the digest of the one that the store then has.
    pub(super) fn upload_statement(&self, path: &Key, statement: &[u8]) -> Result<Digest, Error> {
        let key = path.provenance();
        Ok(match self.store.put(&key, statement, &Condition::Absent)? {
            Written::Done => Digest::of(statement),
            // Two builds can produce the same bytes. Both statements are true, so the first one stays.
            Written::Conflict => Digest::of(self.store.get_required(&key)?),
        })
    }
}
