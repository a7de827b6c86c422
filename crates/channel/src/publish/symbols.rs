//! Debug files in a channel: uploading them, and deleting those that no file needs any more.
//!
//! Their keys come from build ids, so nights whose binaries are the same share them. Each night's manifest says which
//! of its files need which.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{DebugFile, Digest, Fingerprints, Key, LocalFile, Timestamp};
use nightwheel_package::archive::base_name;
use nightwheel_package::bundle::describe_same_code;
use nightwheel_store::Entry;

use crate::error::Error;
use crate::format::{Manifest, Trash};
use crate::read::handle::{Channel, MAX_REQUESTS};
use crate::read::snapshot::Snapshot;

/// Returns the contents of a debug file's checksum, as `sha256sum` writes them.
fn checksum_line(key: &Key, digest: Digest) -> String {
    format!("{digest}  {}\n", base_name(key.as_str()))
}

/// The inverse of [`checksum_line`].
pub(crate) fn digest_in(checksum: &[u8]) -> Option<Digest> {
    str::from_utf8(checksum)
        .ok()?
        .split(' ')
        .next()?
        .parse()
        .ok()
}

impl Channel {
    /// Uploads those that the store lacks, and returns the keys that it then has. Nothing lists them yet.
    pub(crate) fn upload_debug_files(&self, files: &[DebugFile]) -> Result<BTreeSet<Key>, Error> {
        let upload = |DebugFile { key, local }: &DebugFile| -> Result<Option<Key>, Error> {
            if self.store.head(key)?.is_some() {
                if let Some(file) = local {
                    self.check_same_code(key, file)?;
                }
            } else {
                let Some(file) = local else {
                    self.events.warn(format!(
                        "`{key}` is gone from the store; `--force` builds it again"
                    ));
                    return Ok(None);
                };
                // The checksum goes first: garbage collection deletes only files that have one.
                self.store
                    .overwrite(&key.checksum(), checksum_line(key, file.sha256))?;
                self.store.put_file(key, &file.path, file.sha256)?;
            }
            Ok(Some(key.clone()))
        };
        Ok(in_parallel(files, MAX_REQUESTS / 2, upload)?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Fails if the store's debug file at `key` is for other code than `file`. A debugger would be given the wrong one.
    fn check_same_code(&self, key: &Key, file: &LocalFile) -> Result<(), Error> {
        let checksum = self.store.get(&key.checksum())?;
        if checksum.and_then(|(line, _)| digest_in(&line)) == Some(file.sha256) {
            return Ok(());
        }
        let Some(mut body) = self.store.open(key, 0)? else {
            return Ok(());
        };
        let mut stored = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut body, &mut stored)?;
        if describe_same_code(stored.path(), &file.path)? {
            return Ok(());
        }
        Err(Error::BuildIdTaken(key.clone()))
    }

    /// Deletes the debug files that no listed file needs, nor one whose grace period has yet to pass. Returns the number of objects.
    ///
    /// One that no night has `named` may belong to a run that is under way, so it is kept unless it is from before `cutoff`.
    pub(crate) fn collect_debug_files(
        &self,
        named: &Fingerprints,
        cutoff: Timestamp,
    ) -> Result<usize, Error> {
        let count = self.commit(|transaction| {
            let is_candidate = |entry: &Entry| {
                let file = entry.key.checksummed_file().filter(Key::is_debug_file);
                file.is_some_and(|file| entry.modified < cutoff || named.contains(&file))
            };
            let checksums = self.store.list_where(Key::SYMBOLS, &is_candidate)?;
            if checksums.is_empty() {
                return Ok(0);
            }
            let needed = transaction.before.needed_debug_files(&BTreeSet::new())?;
            let files = checksums
                .iter()
                .filter_map(|entry| entry.key.checksummed_file());
            let keys = Vec::from_iter(
                files
                    .filter(|file| !needed.contains(file))
                    .flat_map(|file| [file.checksum(), file]),
            );
            let count = keys.len();
            if count > 0 {
                self.check_never_published(&transaction.before, &keys)?;
                transaction.discard_orphans(Trash {
                    keys,
                    ..Trash::default()
                })?;
            }
            Ok(count)
        })?;
        if count > 0 {
            self.empty_trash(None)?;
        }
        Ok(count)
    }
}

impl Snapshot<'_> {
    /// Visits the record of each night, if the channel has any debug files.
    fn each_night_with_symbols(
        &self,
        mut visit: impl FnMut(&Manifest, &BTreeMap<Key, BTreeSet<Key>>),
    ) -> Result<(), Error> {
        if !self.ledger.has_debug_files {
            return Ok(());
        }
        self.each_manifest(self.ledger.nights.keys().copied(), |record| {
            visit(&record, &record.symbols);
        })
    }

    /// Returns the debug files that any night names, even for a file that is gone.
    pub(crate) fn named_debug_files(&self) -> Result<Fingerprints, Error> {
        let mut named = Fingerprints::default();
        self.each_night_with_symbols(|_, symbols| named.extend(symbols.values().flatten()))?;
        Ok(named)
    }

    /// Returns the debug files of the files that are listed or in the trash, other than those that are removed or `going`.
    pub(crate) fn needed_debug_files(&self, going: &BTreeSet<Key>) -> Result<Fingerprints, Error> {
        let mut in_trash = Fingerprints::default();
        for entry in &self.ledger.trash {
            in_trash.extend(&self.record::<Trash>(entry.record)?.keys);
        }
        let mut needed = Fingerprints::default();
        self.each_night_with_symbols(|record, symbols| {
            let listed: BTreeSet<&Key> = record.files.iter().map(|file| &file.path).collect();
            let is_removed = |file: &Key| {
                let mut removed = record.removed.iter();
                going.contains(file)
                    || removed.any(|it| it.name.to_string() == base_name(file.as_str()))
            };
            let of_kept_files = symbols.iter().filter(|(file, _)| {
                (listed.contains(file) || in_trash.contains(file)) && !is_removed(file)
            });
            needed.extend(of_kept_files.flat_map(|(_, keys)| keys));
        })?;
        Ok(needed)
    }
}
