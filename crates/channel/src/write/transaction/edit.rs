//! The state of a transaction, and the edits that callers make to it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use nightwheel_core::{Digest, Night, Page, ProjectName, Timestamp};
use nightwheel_store::Spool;
use serde::Serialize;

use crate::format::{Ledger, Listed, Manifest, Trash, TrashEntry};
use crate::{Error, Snapshot};

/// The changes that one commit makes. Nothing is written until [`Self::finish`].
pub(crate) struct Transaction<'a> {
    /// The channel as it was when the transaction began.
    pub before: Snapshot<'a>,
    /// The ledger that will be committed.
    pub ledger: Ledger,
    /// The time of the commit.
    pub now: Timestamp,
    /// Whether a new default variant applies even if it takes a project's wheels out of `simple/`.
    pub may_empty_index: bool,
    /// Whether the ledger is being rebuilt, so that the store may have any of its pages already.
    pub is_recovery: bool,
    /// Whether the edited nights go on expecting what they did, whatever has come to the nights before them since.
    pub keeps_expectations: bool,
    /// The manifests that have been opened for editing.
    pub(super) manifests: BTreeMap<Night, Manifest>,
    /// The entries to add to each project's list, or to replace there.
    pub(super) changed_files: BTreeMap<ProjectName, Vec<Listed>>,
    /// The files that this commit lists for the first time. No stored list has their names yet.
    pub(super) added: Vec<Listed>,
    /// Nights that are written again although nothing happened to them. They keep their time of
    /// update.
    pub(super) rewritten: BTreeSet<Night>,
    /// The pages that must be rendered again.
    pub(super) touched: BTreeSet<Page>,
    /// Those of them that did not exist before.
    pub(super) created: BTreeSet<Page>,
    /// The manifests among the new records.
    pub(super) recorded: BTreeMap<Night, Arc<Manifest>>,
    /// The new records.
    pub(super) records: Vec<Spool>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(before: Snapshot<'a>) -> Self {
        let mut ledger = before.ledger.clone();
        ledger.site = before.channel.wanted_site(&ledger.site);
        Self {
            now: before.channel.clock.now(),
            before,
            ledger,
            may_empty_index: false,
            is_recovery: false,
            keeps_expectations: false,
            manifests: BTreeMap::new(),
            changed_files: BTreeMap::new(),
            added: Vec::new(),
            rewritten: BTreeSet::new(),
            touched: BTreeSet::new(),
            created: BTreeSet::new(),
            recorded: BTreeMap::new(),
            records: Vec::new(),
        }
    }

    /// Returns the generation that this commit will have.
    pub(crate) fn generation(&self) -> u64 {
        self.before.ledger.generation + 1
    }

    /// Opens a night's manifest for editing, and creates it if the night has none. The commit brings its gaps up to date.
    pub(crate) fn manifest(&mut self, night: Night) -> Result<&mut Manifest, Error> {
        let slot = match self.manifests.entry(night) {
            Entry::Occupied(opened) => return Ok(opened.into_mut()),
            Entry::Vacant(slot) => slot,
        };
        let manifest = match self.before.manifest(night)? {
            Some(stored) => Arc::unwrap_or_clone(stored),
            None => Manifest {
                pruned: self.ledger.is_pruned(night),
                ..Manifest::new(night)
            },
        };
        Ok(slot.insert(manifest))
    }

    /// Marks pages to be rendered again.
    pub(crate) fn touch(&mut self, pages: impl IntoIterator<Item = Page>) {
        self.touched.extend(pages);
    }

    /// Records that this commit unlists, yanks or unyanks something. A writer that is rendering an
    /// earlier generation then renders its pages again.
    pub(crate) fn mark_withdrawal(&mut self) {
        self.ledger.withdrawn = self.generation();
    }

    /// Records that objects which no commit lists may be deleted. A publisher that has uploaded but
    /// not yet committed then uploads again.
    pub(crate) fn mark_garbage_collection(&mut self) {
        self.ledger.swept = self.generation();
    }

    /// Fills a ledger that has no records with these manifests, and with the `reserved` names of
    /// files that are gone.
    pub(crate) fn restore(&mut self, manifests: BTreeMap<Night, Manifest>, reserved: Vec<Listed>) {
        self.rewritten.extend(manifests.keys());
        // An assessment goes by the channel's projects and targets.
        for manifest in manifests.values() {
            self.ledger.note_wheels_of_targets(manifest);
            for file in manifest.listed() {
                self.ledger.indexes.add_file(file);
            }
        }
        self.manifests = manifests;
        for file in reserved {
            self.reserve(file);
        }
    }

    /// Reserves the name of a file that is gone.
    pub(crate) fn reserve(&mut self, file: Listed) {
        self.ledger.indexes.add_file(&file);
        self.change_file(file);
    }

    /// Schedules objects for deletion after the grace period.
    pub(crate) fn discard(&mut self, trash: Trash) -> Result<(), Error> {
        self.add_trash(trash, false)
    }

    /// Schedules objects that no commit has ever listed for deletion at once.
    pub(crate) fn discard_orphans(&mut self, trash: Trash) -> Result<(), Error> {
        self.mark_garbage_collection();
        self.add_trash(trash, true)
    }

    fn add_trash(&mut self, trash: Trash, orphans: bool) -> Result<(), Error> {
        let generation = self.generation();
        let record = self.add_record(Arc::new(Trash {
            generation,
            ..trash
        }))?;
        self.ledger.trash.push(TrashEntry {
            record,
            unlisted: None,
            generation,
            orphans,
        });
        Ok(())
    }

    /// Adds an entry to its project's list, or replaces it there.
    pub(super) fn change_file(&mut self, file: Listed) {
        let project = file.name.project();
        self.changed_files.entry(project).or_default().push(file);
    }

    /// Adds a record to those that this commit writes, and returns its digest.
    pub(crate) fn add_record<T: Serialize + Send + Sync + 'static>(
        &mut self,
        record: Arc<T>,
    ) -> Result<Digest, Error> {
        let bytes = serde_json::to_vec(&*record).map_err(io::Error::from)?;
        Ok(self.add_serialised_record(bytes.into(), record))
    }

    /// Like [`Self::add_record`], for a record whose bytes exist already. `parsed` is cached.
    pub(super) fn add_serialised_record<T: Send + Sync + 'static>(
        &mut self,
        bytes: Spool,
        parsed: Arc<T>,
    ) -> Digest {
        let digest = bytes.digest;
        self.before.channel.cache.insert(digest, bytes.size, parsed);
        self.records.push(bytes);
        digest
    }
}
