//! Gathers what a store still says about its channel, without relying on the ledger. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_core::{Area, Digest, Key, Night, Page, ProjectName};
use nightwheel_store::{self as store, ETag, Entry};

use super::{Doubt, Fault, Recovery};
use crate::format::{Dependencies, Ledger, Listed, Manifest, RecordHeader};
use crate::read::ledger_file;
use crate::{Channel, Error, Snapshot};

/// Stands in `Error::WrongKey` for a public key that no surviving ledger names.
const UNKNOWN_KEY: &str = "that signed its records";

/// No real store reaches this generation, so a record that claims to is not nightwheel's.
const MAX_GENERATION: u64 = 1 << 53;

/// One version of a manifest or of a file list.
pub(super) struct Version<T> {
    pub(super) generation: u64,
    /// Whether a ledger or a page shows that it was committed. A record alone may have lost a race.
    pub(super) is_committed: bool,
    pub(super) content: T,
}

type Manifests = BTreeMap<Night, Vec<Version<Manifest>>>;
type Lists = BTreeMap<ProjectName, Vec<Version<Vec<Listed>>>>;

/// Everything that survives of a channel's ledgers and records.
pub(super) struct Evidence {
    /// The `ETag` of `ledger.json`, even if that does not parse.
    pub(super) etag: Option<ETag>,
    /// The features that any of the `ledgers` requires, and the newest one's lists of dependencies that are intact.
    pub(super) dependencies: Option<Dependencies>,
    /// The readable ledgers, oldest first: `ledger.json` and the checkpoints.
    pub(super) ledgers: Vec<Ledger>,
    /// The files that `ledger.json` itself still lists.
    pub(super) listed_now: Vec<Listed>,
    /// The highest generation that is known to have been committed.
    pub(super) reached: u64,
    /// The highest generation that anything has used.
    pub(super) highest: u64,
    pub(super) manifests: Manifests,
    pub(super) lists: Lists,
}

/// Returns `None` for an object that is missing, damaged or not properly signed.
fn if_intact<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(
            Error::Damaged { .. }
            | Error::BadSignature(_)
            | Error::Store(store::Error::Missing { .. }),
        ) => Ok(None),
        other => other.map(Some),
    }
}

/// Finds the versions of the manifests and file lists.
struct Gatherer<'a> {
    /// Reads records, and checks their signatures if the channel is signed.
    reader: Snapshot<'a>,
    /// The headers of all intact records, newest first.
    headers: Vec<(Digest, RecordHeader)>,
    ledgers: &'a [Ledger],
    /// Whether `ledger.json` is there and up to date. Newer records are then unfinished commits.
    ledger_is_current: bool,
    report: &'a mut Recovery,
}

/// Reads the store, and adds the faults of its ledger and records to `report`.
pub(super) fn gather(channel: &Channel, report: &mut Recovery) -> Result<Evidence, Error> {
    let checkpoints = channel.list_checkpoints()?;
    let entries = channel.store.list(Area::Records.prefix())?;
    let mut headers = channel.record_headers(&entries)?;
    headers.retain(|(_, header)| header.generation < MAX_GENERATION);
    headers.sort_by_key(|(digest, header)| std::cmp::Reverse((header.generation, *digest)));
    let newest_record = headers.first().map_or(0, |(_, header)| header.generation);
    let reached = proven_generation(channel, &checkpoints, newest_record)?;

    let found = Ledgers::read(channel, &checkpoints)?;
    if found.all.is_empty() && headers.is_empty() {
        // A store on GitHub can tell from its releases that its branch has lost the channel, and says what to do.
        if channel.store.prefers_batches() {
            channel.check_conditional_writes()?;
        }
        return Err(Error::NoLedger(channel.store.to_string()));
    }
    let ledger_fault = found.fault(reached);
    let ledger_is_current = ledger_fault.is_none();
    report.faults.extend(ledger_fault);

    let mut reader = Snapshot::empty(channel);
    reader.ledger.public_key = public_key(channel, found.all.last(), reached, &entries);
    channel.check_signing_key(&reader)?;

    let mut gatherer = Gatherer {
        reader,
        headers,
        ledgers: &found.all,
        ledger_is_current,
        report,
    };
    let manifests = gatherer.manifests()?;
    let lists = gatherer.lists()?;
    if manifests.is_empty() && found.all.is_empty() {
        // The records are intact, so they were refused for their signatures.
        return Err(Error::WrongKey(UNKNOWN_KEY.into()));
    }
    let listed_now = match &found.current {
        Some(current) => {
            gatherer.check_auxiliary_records(current)?;
            gatherer.listed_by(current)?
        }
        None => Vec::new(),
    };
    let mut dependencies = found
        .all
        .last()
        .and_then(|ledger| ledger.dependencies.clone());
    if let Some(dependencies) = &mut dependencies {
        gatherer.drop_lost_lists(dependencies)?;
    }
    let newest_ledger = found.all.last().map_or(0, |ledger| ledger.generation);
    Ok(Evidence {
        etag: found.etag,
        dependencies,
        ledgers: found.all,
        listed_now,
        reached,
        highest: reached.max(newest_record).max(newest_ledger),
        manifests,
        lists,
    })
}

/// Returns the highest generation that is known to have been committed.
fn proven_generation(
    channel: &Channel,
    checkpoints: &BTreeSet<u64>,
    newest_record: u64,
) -> Result<u64, Error> {
    let mut proofs = vec![
        channel.status_generation()?,
        newest_record.saturating_sub(1),
    ];
    proofs.extend(checkpoints);
    proofs.extend(channel.seen_generations().into_values());
    proofs.retain(|generation| *generation < MAX_GENERATION);
    Ok(proofs.into_iter().max().unwrap_or(0))
}

/// Returns the key that the records must be signed with, or `None` if the channel is unsigned.
fn public_key(
    channel: &Channel,
    newest: Option<&Ledger>,
    reached: u64,
    records: &[Entry],
) -> Option<String> {
    // An old, unsigned ledger does not show that the channel was never signed later.
    if let Some(newest) = newest
        && (newest.public_key.is_some() || newest.generation >= reached)
    {
        return newest.public_key.clone();
    }
    if !records.iter().any(|entry| entry.key.is_signature()) {
        return None;
    }
    Some(
        channel
            .own_public_key()
            .unwrap_or_else(|| UNKNOWN_KEY.into()),
    )
}

/// The ledgers that survive in a store.
#[derive(Default)]
struct Ledgers {
    /// The `ETag` of `ledger.json`, if that exists.
    etag: Option<ETag>,
    /// `ledger.json`, if it is intact.
    current: Option<Ledger>,
    /// That and the intact checkpoints, oldest first.
    all: Vec<Ledger>,
}

impl Ledgers {
    fn read(channel: &Channel, checkpoints: &BTreeSet<u64>) -> Result<Self, Error> {
        let mut found = Self::default();
        if let Some((bytes, etag)) = channel.store.get(&Key::ledger())? {
            found.etag = Some(etag);
            found.current = Self::decode(&Key::ledger(), &bytes)?;
        }
        for key in checkpoints.iter().copied().map(Key::checkpoint) {
            if let Some((bytes, _)) = channel.store.get(&key)?
                && let Some(ledger) = Self::decode(&key, &bytes)?
            {
                found.all.push(ledger);
            }
        }
        found.all.extend(found.current.clone());
        found.all.sort_by_key(|ledger| ledger.generation);
        Ok(found)
    }

    /// Parses a ledger if it is intact.
    fn decode(key: &Key, bytes: &[u8]) -> Result<Option<Ledger>, Error> {
        Ok(if_intact(ledger_file::decode(key, bytes, None))?.map(|file| file.ledger))
    }

    /// Returns what is wrong with `ledger.json` in a store that has `reached` that generation.
    fn fault(&self, reached: u64) -> Option<Fault> {
        match &self.current {
            None if self.etag.is_none() => Some(Fault::LedgerMissing),
            None => Some(Fault::LedgerDamaged),
            Some(ledger) if ledger.generation < reached => Some(Fault::LedgerOld {
                generation: ledger.generation,
                reached,
            }),
            Some(_) => None,
        }
    }
}

impl<'a> Gatherer<'a> {
    /// Returns the surviving versions of each night's manifest.
    fn manifests(&mut self) -> Result<Manifests, Error> {
        let page_night = |key: &Key| match key.as_str().parse() {
            Ok(Page::Manifest(night)) => Some(night),
            _ => None,
        };
        let store = &self.reader.channel.store;
        let is_manifest = |entry: &Entry| page_night(&entry.key).is_some();
        let pages = store.list_where(Area::Nights.prefix(), &is_manifest)?;
        let with_page: BTreeSet<Night> = pages
            .iter()
            .filter_map(|entry| page_night(&entry.key))
            .collect();
        let mut nights = with_page.clone();
        nights.extend(self.ledgers.iter().flat_map(|ledger| ledger.nights.keys()));
        nights.extend(self.headers.iter().filter_map(|(_, header)| header.date));

        let mut manifests = BTreeMap::new();
        for night in nights {
            let mut versions = self.versions(
                |ledger| ledger.manifest_digest(night),
                |header| header.date == Some(night),
                |snapshot, digest| {
                    snapshot
                        .record::<Manifest>(digest)
                        .map(Arc::unwrap_or_clone)
                },
            )?;
            if with_page.contains(&night) {
                versions.extend(self.published_manifest(night)?);
            }
            if !versions.is_empty() {
                manifests.insert(night, versions);
            }
        }
        Ok(manifests)
    }

    /// Reads `nights/DATE/manifest.json`. It is a copy of a committed record, so that record's
    /// signature covers it.
    fn published_manifest(&self, night: Night) -> Result<Option<Version<Manifest>>, Error> {
        let key = Page::Manifest(night).key();
        let Some(page) = self.reader.channel.store.get_spool(&key)? else {
            return Ok(None);
        };
        if if_intact(self.reader.check_signature(&page))?.is_none() {
            return Ok(None);
        }
        // A damaged page proves nothing, and is rendered again.
        match serde_json::from_slice::<Manifest>(&page.to_vec()?) {
            Ok(record) if record.date == night => Ok(Some(Version {
                generation: record.generation,
                is_committed: true,
                content: record,
            })),
            _ => Ok(None),
        }
    }

    /// Returns the surviving versions of each project's file list.
    fn lists(&mut self) -> Result<Lists, Error> {
        let mut projects: BTreeSet<ProjectName> = self
            .headers
            .iter()
            .filter_map(|(_, header)| header.project.clone())
            .collect();
        for ledger in self.ledgers {
            projects.extend(ledger.projects.keys().cloned());
        }
        let mut lists = BTreeMap::new();
        for project in projects {
            let versions = self.versions(
                |ledger| ledger.projects.get(&project).copied(),
                |header| header.project.as_ref() == Some(&project),
                |reader, digest| reader.list_at(digest)?.filtered(|_| true),
            )?;
            let named = self
                .ledgers
                .last()
                .is_some_and(|ledger| ledger.projects.contains_key(&project));
            if named && !versions.iter().any(|version| version.is_committed) {
                self.report.doubts.push(Doubt::ReservedNames {
                    project: project.clone(),
                });
            }
            lists.insert(project, versions);
        }
        Ok(lists)
    }

    /// Returns the versions of one manifest or list.
    ///
    /// Those that a ledger names are always included. If the newest ledger is behind, or the record
    /// that it names is lost, so are the newest records whose headers pass `is_subject`.
    fn versions<T>(
        &mut self,
        named_by: impl Fn(&Ledger) -> Option<Digest>,
        is_subject: impl Fn(&RecordHeader) -> bool,
        read: impl Fn(&Snapshot<'a>, Digest) -> Result<T, Error>,
    ) -> Result<Vec<Version<T>>, Error> {
        let newest = self.ledgers.last();
        let named: BTreeSet<Digest> = self.ledgers.iter().filter_map(&named_by).collect();
        let mut versions = Vec::new();
        // The record that the newest ledger names counts as lost until it has been read.
        let mut lost = newest.and_then(&named_by);
        for (digest, header) in &self.headers {
            if named.contains(digest)
                && let Some(content) = if_intact(read(&self.reader, *digest))?
            {
                versions.push(Version {
                    generation: header.generation,
                    is_committed: true,
                    content,
                });
                lost.take_if(|lost| lost == digest);
            }
        }
        if let Some(digest) = lost {
            let path = Key::record(digest);
            self.report.faults.push(Fault::RecordLost { path });
        }

        let known_generation = newest.map_or(0, |ledger| ledger.generation);
        let may_be_needed = |generation: u64| {
            if generation > known_generation {
                !self.ledger_is_current
            } else {
                lost.is_some()
            }
        };
        // Racing writers leave several records of one generation, and any of them may have won.
        let mut best = None;
        for (digest, header) in &self.headers {
            if is_subject(header)
                && may_be_needed(header.generation)
                && best.is_none_or(|best| best == header.generation)
                && let Some(content) = if_intact(read(&self.reader, *digest))?
            {
                versions.push(Version {
                    generation: header.generation,
                    is_committed: false,
                    content,
                });
                best = Some(header.generation);
            }
        }
        Ok(versions)
    }

    /// Reports the lost trash and history records of a ledger that is otherwise current.
    fn check_auxiliary_records(&mut self, ledger: &Ledger) -> Result<(), Error> {
        for digest in ledger.auxiliary_records() {
            if self.ledger_is_current && if_intact(self.reader.record_spool(digest))?.is_none() {
                let path = Key::record(digest);
                self.report.faults.push(Fault::RecordLost { path });
            }
        }
        Ok(())
    }

    /// Reports and drops the lists of upstream projects that are lost. The next night makes them again.
    fn drop_lost_lists(&mut self, dependencies: &mut Dependencies) -> Result<(), Error> {
        for (project, digest) in dependencies.lists.clone() {
            if if_intact(self.reader.record_spool(digest))?.is_none() {
                let path = Key::record(digest);
                self.report.faults.push(Fault::RecordLost { path });
                dependencies.lists.remove(&project);
                dependencies.is_whole = false;
            }
        }
        Ok(())
    }

    /// Returns the files in those of a ledger's lists that can be read.
    fn listed_by(&self, ledger: &Ledger) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        for digest in ledger.projects.values() {
            let list = self.reader.list_at(*digest);
            if let Some(listed) = if_intact(list.and_then(|list| list.filtered(|_| true)))? {
                files.extend(listed);
            }
        }
        Ok(files)
    }
}
