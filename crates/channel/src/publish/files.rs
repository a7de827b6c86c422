//! Moves the bytes of files to and from the store. Nothing here lists a file.

use std::path::Path;

use nightwheel_core::parallel::{both, in_parallel};
use nightwheel_core::{Artifact, Cancel, Digest, FileName, Key, Variant, files};
use nightwheel_package::archive::Headers;
use nightwheel_store::{self as store, Condition, Written};

use super::incoming::{Batch, Incoming, Summary};
use crate::format::{FileRecord, Listed};
use crate::read::handle::MAX_REQUESTS;
use crate::site::checksum_line;
use crate::write::transaction::{Sent, SentFile, Transaction};
use crate::{Channel, Error, Snapshot};

/// A larger file is uploaded only if an interrupted run has not done that. For a smaller one, asking costs as much.
const MAX_UNASKED_BYTES: u64 = 1 << 20;

/// Fails if this machine cannot make the folders of the file's pages. Once it was listed, no page could be written any more.
pub(crate) fn check_folder_names(name: &FileName, variant: Option<&Variant>) -> Result<(), Error> {
    let folders = format!("{}/{}", name.project(), variant.map_or("", Variant::as_str));
    files::check_name(&folders).map_err(|error| Error::FolderName(Box::new(name.clone()), error))
}

impl Snapshot<'_> {
    /// Copies a published file to `path`, and checks its digest.
    pub fn download(&self, file: &Listed, path: &Path) -> Result<(), Error> {
        let store = &self.channel.store;
        Ok(store.download(&file.key(), file.sha256, path, &Cancel::default())?)
    }

    /// Uploads the published file `known` and its metadata again if the store has lost them, or with `force` in any
    /// case. Does nothing unless `file` has the same bytes.
    pub fn restore(&self, known: &Listed, file: &Artifact, force: bool) -> Result<(), Error> {
        if known.sha256 != file.sha256 {
            return Ok(());
        }
        let store = &self.channel.store;
        let (key, links) = (known.key(), store.links(&[known.date])?);
        if force {
            store.put_file(&key, &file.path, file.sha256)?;
        } else {
            store.ensure_file(&key, &file.path, file.sha256)?;
        }
        if let Some(metadata) = &file.metadata
            && known.metadata == Some(Digest::of(metadata))
            && store.head(&key.metadata())?.is_none()
        {
            store.overwrite(&key.metadata(), metadata.clone())?;
        }
        // A release asset may not have got its old URL back.
        let now = store.links(&[known.date])?;
        if now.url(&key) != links.url(&key)
            || now.has_metadata_beside(&key) != links.has_metadata_beside(&key)
        {
            self.channel.repair()?;
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    /// Uploads a batch. Returns `None`, having sent nothing, if garbage collection may be deleting the very
    /// same objects, which an interrupted run has left.
    pub fn send(&self, batch: &Batch) -> Result<Option<Sent>, Error> {
        if self.ledger.trash.iter().any(|entry| entry.orphans) {
            return Ok(None);
        }
        let channel = self.channel;
        let are_small = batch
            .files
            .iter()
            .all(|file| file.record.listed.size <= MAX_UNASKED_BYTES);
        let width = if are_small {
            2 * MAX_REQUESTS
        } else {
            MAX_REQUESTS
        };
        // Many small files keep the store busy by themselves, and further threads would only slow them.
        let is_crowded = are_small && batch.files.len() > width;
        batch
            .files
            .iter()
            .try_for_each(|file| channel.check_fits(file))?;
        let defers_companions = channel.store.prefers_batches();
        let records = if defers_companions {
            channel.send_as_assets(&batch.files)?
        } else {
            in_parallel(&batch.files, width, |file| {
                if file.record.listed.adopted_at.is_some() {
                    return channel.send_companions(file);
                }
                Ok(FileRecord {
                    provenance: channel.send_file(file, is_crowded)?,
                    ..file.record.clone()
                })
            })?
        };

        // Files may share debug files, so those go one file after another.
        let mut sent = Sent {
            generation: self.ledger.generation,
            files: Vec::new(),
            known: Vec::new(),
        };
        for (file, record) in batch.files.iter().zip(records) {
            let requires = |metadata: &Vec<u8>| Headers::parse(metadata).all("Requires-Dist");
            let is_deferred = defers_companions && record.listed.adopted_at.is_none();
            sent.files.push(SentFile {
                unsent_statement: is_deferred.then(|| file.statement.clone()),
                record,
                requires: file.metadata.as_ref().map(requires),
                debug_files: channel.upload_debug_files(&file.debug_files)?,
            });
        }
        for (file, debug_files) in &batch.known {
            sent.known
                .push((file.clone(), channel.upload_debug_files(debug_files)?));
        }
        Ok(Some(sent))
    }
}

impl Channel {
    /// Uploads a batch and commits `list`, in such a way that garbage collection cannot come between the two.
    pub(crate) fn send_and_commit<T>(
        &self,
        batch: &Batch,
        list: impl Fn(&mut Transaction, &Sent) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.send_more_and_commit(batch, || Ok(()), list)
    }

    /// Like [`Self::send_and_commit`], with further objects that `send_more` uploads.
    pub(crate) fn send_more_and_commit<T>(
        &self,
        batch: &Batch,
        send_more: impl Fn() -> Result<(), Error>,
        list: impl Fn(&mut Transaction, &Sent) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.retry_on_conflict(|| {
            let Some(sent) = self.recently_opened()?.send(batch)? else {
                self.empty_trash(None)?;
                return Ok(None);
            };
            send_more()?;
            self.commit(|transaction| {
                if transaction.may_have_lost(&sent) {
                    return Ok(None);
                }
                list(transaction, &sent).map(Some)
            })
        })
    }

    fn check_fits(&self, file: &Incoming) -> Result<(), Error> {
        let FileRecord { listed, path, .. } = &file.record;
        check_folder_names(&listed.name, listed.variant.as_ref())?;
        for debug_file in &file.debug_files {
            self.store.check_fits(&debug_file.key, 0)?;
        }
        Ok(self.store.check_fits(path, listed.size)?)
    }

    /// Uploads a file and its companions. Returns the digest of the statement that the store then has.
    ///
    /// They go side by side, unless `one_by_one` is set.
    fn send_file(&self, file: &Incoming, one_by_one: bool) -> Result<Digest, Error> {
        let store = &self.store;
        let FileRecord { listed, path, .. } = &file.record;
        // The checksum goes first: garbage collection deletes only files that have one.
        let send_checksum = || self.send_checksum(&file.record);
        let is_small = listed.size <= MAX_UNASKED_BYTES;
        let is_stored = if is_small {
            send_checksum()?;
            false
        } else {
            let (head, written) = both(|| store.head(path), send_checksum);
            written?;
            head?.is_some_and(|head| head.size == listed.size)
        };

        let send_bytes = || -> Result<(), Error> {
            if is_small {
                store.overwrite(path, read_checked(file)?)?;
            } else if !is_stored {
                store.put_file(path, &file.path, listed.sha256)?;
            }
            Ok(())
        };
        let send_metadata = || self.send_metadata_and_summary(file);
        let send_statement = || self.upload_statement(path, &file.statement);
        if one_by_one {
            send_bytes()?;
            send_metadata()?;
            return send_statement();
        }
        let (bytes, (metadata, statement)) =
            both(send_bytes, || both(send_metadata, send_statement));
        bytes.and(metadata).and(statement)
    }

    /// Like [`Self::send_file`], for a store that prefers batches. The checksums and statements are left to the commit, which saves a push.
    fn send_as_assets(&self, files: &[Incoming]) -> Result<Vec<FileRecord>, Error> {
        let is_adopted = |file: &Incoming| file.record.listed.adopted_at.is_some();
        let new = Vec::from_iter(files.iter().filter(|it| !is_adopted(it)));
        in_parallel(&new, MAX_REQUESTS / 2, |file| {
            let FileRecord { listed, path, .. } = &file.record;
            self.store.put_file(path, &file.path, listed.sha256)?;
            // The store puts the metadata wherever the wheel has gone.
            self.send_metadata_and_summary(file)
        })?;
        let records = |channel: &Channel| {
            let record = |file: &Incoming| {
                if is_adopted(file) {
                    channel.send_companions(file)
                } else {
                    Ok(file.record.clone())
                }
            };
            files.iter().map(record).collect()
        };
        if new.len() == files.len() {
            return records(self);
        }
        self.in_one_write(records)
    }

    /// Writes the companions that were left to the commit, and returns the file's record.
    pub(crate) fn finish_sending(&self, file: &SentFile) -> Result<FileRecord, Error> {
        let mut record = file.record.clone();
        if let Some(statement) = &file.unsent_statement {
            self.send_checksum(&record)?;
            record.provenance = self.upload_statement(&record.path, statement)?;
        }
        Ok(record)
    }

    fn send_checksum(&self, FileRecord { listed, path, .. }: &FileRecord) -> Result<(), Error> {
        Ok(self
            .store
            .overwrite(&path.checksum(), checksum_line(listed))?)
    }

    fn send_metadata_and_summary(&self, file: &Incoming) -> Result<(), Error> {
        let (store, path) = (&self.store, &file.record.path);
        if let Some(metadata) = &file.metadata {
            store.overwrite(&path.metadata(), metadata.clone())?;
        }
        match &file.summary {
            Some(Summary::File(source)) => {
                store.overwrite(&path.summary(), fs_err::read(source)?)?;
            }
            Some(Summary::Bytes(bytes)) => store.overwrite(&path.summary(), bytes.clone())?,
            None => {}
        }
        Ok(())
    }

    /// Uploads those companions that a file which is in the store already lacks, and returns its record.
    fn send_companions(&self, file: &Incoming) -> Result<FileRecord, Error> {
        let mut record = file.record.clone();
        let path = &file.record.path;
        let add = |key: Key, bytes: &[u8]| self.store.put(&key, bytes, &Condition::Absent);
        add(path.checksum(), checksum_line(&record.listed).as_bytes())?;
        if let Some(metadata) = &file.metadata
            && add(path.metadata(), metadata)? == Written::Conflict
        {
            // What is there is not the wheel's, so installers are told to read the wheel itself.
            record.listed.metadata = None;
        }
        if let Some(Summary::Bytes(bytes)) = &file.summary {
            add(path.summary(), bytes)?;
        }
        record.provenance = self.upload_statement(path, &file.statement)?;
        Ok(record)
    }

    /// Uploads the statement of the file at `path`, and returns the digest of the one that the store then has.
    fn upload_statement(&self, path: &Key, statement: &[u8]) -> Result<Digest, Error> {
        let key = path.provenance();
        Ok(match self.store.put(&key, statement, &Condition::Absent)? {
            Written::Done => Digest::of(statement),
            // Two builds can produce the same bytes. Both statements are true, so the first one stays.
            Written::Conflict => Digest::of(self.store.get_required(&key)?),
        })
    }
}

fn read_checked(file: &Incoming) -> Result<Vec<u8>, Error> {
    let bytes = fs_err::read(&file.path)?;
    if Digest::of(&bytes) != file.record.listed.sha256 {
        return Err(store::Error::file_changed(&file.record.path, &file.path).into());
    }
    Ok(bytes)
}
