//! Checks that the ledger, the file lists and the manifests agree, and that their files exist.

use std::collections::BTreeSet;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Fingerprints, Key, Night, Page};

use super::checker::Checker;
use crate::answers::unrecorded_gaps;
use crate::format::{FileRecord, GapKind, Listed, Manifest};
use crate::publish::symbols;
use crate::read::handle::MAX_REQUESTS;
use crate::{Error, site};

impl Checker<'_> {
    /// Checks that the ledger is current, signed if it should be, and fully rendered.
    pub(super) fn check_ledger(&self) -> Result<(), Error> {
        let ledger = &self.snapshot.ledger;
        let key = Key::ledger();
        self.check_head(&key)?;
        let channel = self.snapshot.channel;
        self.if_readable(channel.check_ledger_against_records(&self.snapshot))?;
        if ledger.public_key.is_some() && ledger.format == 1 {
            self.warning(
                &key,
                "is not signed yet; the next change to the channel signs it",
            );
        }
        if let Some(variant) = ledger.variant_named_complete() {
            let message = format!(
                "has no index for lock files, because its variant `{variant}` has the address `complete/simple/`"
            );
            self.warning(&key, message);
        }
        if !ledger.pending.is_empty() {
            let count = ledger.pending.len();
            let message =
                format!("has {count} pages still to render; the next run or `--repair` does that");
            self.warning(&key, message);
        }
        Ok(())
    }

    /// Checks every record and every night. Each file must be in both its list and its manifest.
    pub(super) fn check_records(&self) -> Result<(), Error> {
        let ledger = &self.snapshot.ledger;
        // The files of the lists. Each is removed when it is found in a manifest.
        let mut unmatched = Fingerprints::default();
        let lists_are_readable = self.each_unpruned_file(|file| unmatched.extend([file]))?;
        for digest in ledger
            .auxiliary_records()
            .chain(self.snapshot.ledger.upstream_records())
        {
            self.if_readable(self.snapshot.record_bytes(digest))?;
        }
        if lists_are_readable {
            self.check_latest_is_listed(&unmatched);
        }

        let mut unreadable_nights = BTreeSet::new();
        for &night in ledger.nights.keys() {
            let manifest = match self.if_readable(self.snapshot.manifest(night))? {
                Some(Some(manifest)) => manifest,
                Some(None) => continue,
                None => {
                    unreadable_nights.insert(night);
                    continue;
                }
            };
            for file in &manifest.files {
                let agrees = unmatched.remove(&manifest.entry_in_list(&file.listed))
                    && file.path == file.listed.key();
                if lists_are_readable && !agrees {
                    let message = "is not in its project's list as its night's manifest has it";
                    self.error(&file.path, message);
                }
            }
            self.check_night(&manifest)?;
            self.check_debug_files(night)?;
            self.if_readable(self.check_completeness(night))?;
        }

        if !unmatched.is_empty() {
            self.each_unpruned_file(|file| {
                if unmatched.contains(file) && !unreadable_nights.contains(&file.date) {
                    self.error(&file.key(), "is in its project's list and in no manifest");
                }
            })?;
        }
        Ok(())
    }

    fn check_latest_is_listed(&self, listed: &Fingerprints) {
        for (name, file) in &self.snapshot.ledger.latest {
            if !listed.contains(file) {
                let message = format!(
                    "gives `{}` for `latest/{name}`, and no file list agrees",
                    file.name
                );
                self.error(&Key::ledger(), message);
            }
        }
    }

    /// Visits the unpruned files of every project. Returns whether all the lists could be read.
    fn each_unpruned_file(&self, mut visit: impl FnMut(&Listed)) -> Result<bool, Error> {
        let mut all_readable = true;
        for project in self.snapshot.ledger.projects.keys() {
            let result = self.snapshot.each_listed(project, |file| {
                if !file.pruned {
                    visit(&file);
                }
                Ok(())
            });
            all_readable &= self.if_readable(result)?.is_some();
        }
        Ok(all_readable)
    }

    /// Checks a night's files, logs and pages.
    fn check_night(&self, manifest: &Manifest) -> Result<(), Error> {
        in_parallel(&manifest.files, MAX_REQUESTS, |file| self.check_file(file))?;
        let logs = Vec::from_iter(manifest.logs());
        in_parallel(&logs, MAX_REQUESTS, |log| self.check_head(log))?;
        self.verdict.lock().nights += 1;
        self.verdict.lock().files += manifest.files.len();
        self.check_pages(&manifest.pages())
    }

    /// Checks the debug files of the night's files against their checksums. Nights share them, so each is checked once.
    fn check_debug_files(&self, night: Night) -> Result<(), Error> {
        let record = self.snapshot.manifest_or_empty(night)?;
        let needed = record
            .files
            .iter()
            .filter_map(|file| record.symbols.get(&file.path));
        let keys = Vec::from_iter(needed.flatten().filter(|key| self.visit(key)));
        in_parallel(&keys, MAX_REQUESTS, |key| {
            let checksum = self.store().get(&key.checksum())?;
            if let Some(digest) = checksum.and_then(|(line, _)| symbols::digest_in(&line)) {
                return self.check_object(key, None, digest);
            }
            self.error(&key.checksum(), "is missing or damaged");
            Ok(())
        })?;
        Ok(())
    }

    /// Names what a night lacks. That is an error only if the ledger calls the night complete.
    fn check_completeness(&self, night: Night) -> Result<(), Error> {
        let snapshot = &self.snapshot;
        let manifest = snapshot.manifest_or_empty(night)?;
        let page = Page::Manifest(night).key();
        // A yank is no surprise to the operator.
        for gap in manifest
            .gaps
            .iter()
            .filter(|gap| gap.kind != GapKind::Yanked)
        {
            self.warning(&page, format!("is not complete: {}", gap.message));
        }
        for gap in unrecorded_gaps(snapshot, &manifest)? {
            let message = format!(
                "is called complete, but {}; `verify --repair` corrects that",
                gap.message
            );
            self.error(&page, message);
        }
        Ok(())
    }

    /// Checks a file and its companions.
    fn check_file(&self, file: &FileRecord) -> Result<(), Error> {
        let FileRecord { listed, path, .. } = file;
        let is_adopted = listed.adopted_at.is_some();
        let check = |key: &Key, size, digest| {
            let head = self.check_head_as(key, (!is_adopted).then(|| key.content_type()))?;
            self.check_bytes(key, head, size, digest)
        };
        check(path, Some(listed.size), listed.sha256)?;
        // An adopted file may have had a checksum beside it, in any form.
        if !is_adopted {
            let line = site::checksum_line(listed);
            check(&path.checksum(), Some(line.len() as u64), Digest::of(line))?;
        }
        check(&path.provenance(), None, file.provenance)?;
        if let Some(digest) = listed.metadata {
            check(&path.metadata(), None, digest)?;
        }
        Ok(())
    }
}
