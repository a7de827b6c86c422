//! Gathers what a store still says about its channel, without relying on the ledger. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Doubt, Fault, Recovery};
use crate::channel::freshness::RecordHeader;
use crate::channel::{Channel, Error, Snapshot, ledger_file};
use crate::model::{Digest, Key, Ledger, Listed, Manifest, Night, Page, ProjectName};
use crate::store::{self, Tag};

/// No real store gets this far, so a record that says so is not nightwheel's.
const MAX_GENERATION: u64 = 1 << 53;

/// One version of a manifest or of a file list.
pub(super) struct Version<T> {
    pub(super) generation: u64,
    /// Whether a ledger or a page shows that it was committed. A record alone may have lost a race.
    pub(super) is_committed: bool,
    pub(super) content: T,
}

type Manifests = BTreeMap<Night, Vec<Version<Arc<Manifest>>>>;
type Lists = BTreeMap<ProjectName, Vec<Version<Vec<Listed>>>>;

pub(super) struct Evidence {
    /// The ETag of `ledger.json`, even if that cannot be read.
    pub(super) tag: Option<Tag>,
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

struct Gatherer<'a> {
    /// Reads records, and checks their signatures if the channel is signed.
    reader: Snapshot<'a>,
    /// Newest first.
    headers: Vec<(Digest, RecordHeader)>,
    ledgers: &'a [Ledger],
    /// Whether `ledger.json` is there and up to date. Newer records are then unfinished commits.
    ledger_is_current: bool,
    report: &'a mut Recovery,
}

pub(super) fn gather(channel: &Channel, report: &mut Recovery) -> Result<Evidence, Error> {
    let store = &channel.store;
    let checkpoints = channel.list_checkpoints()?;
    let entries = store.list(Key::records().as_str())?;
    let mut headers = channel.record_headers(&entries)?;
    headers.retain(|(_, header)| header.generation < MAX_GENERATION);
    headers.sort_by_key(|(digest, header)| std::cmp::Reverse((header.generation, *digest)));
    let newest_record = headers.first().map_or(0, |(_, header)| header.generation);
    let proofs = [
        channel.status_generation()?,
        newest_record.saturating_sub(1),
    ];
    let proofs = proofs
        .into_iter()
        .chain(checkpoints.iter().copied())
        .chain(channel.seen_generations().into_values());
    let reached = proofs
        .filter(|generation| *generation < MAX_GENERATION)
        .max()
        .unwrap_or(0);

    let (bytes, tag) = store.get(&Key::ledger())?.unzip();
    let decode = |key: &Key, bytes: Option<Vec<u8>>| match bytes {
        Some(bytes) => if_intact(ledger_file::decode(key, &bytes, None))
            .map(|file| file.map(|file| file.ledger)),
        None => Ok(None),
    };
    let current = decode(&Key::ledger(), bytes)?;
    let mut ledgers = Vec::new();
    for key in checkpoints.into_iter().map(Key::checkpoint) {
        ledgers.extend(decode(&key, store.get(&key)?.map(|(bytes, _)| bytes))?);
    }
    ledgers.extend(current.clone());
    ledgers.sort_by_key(|ledger| ledger.generation);
    if ledgers.is_empty() && headers.is_empty() {
        return Err(Error::NoLedger(store.to_string()));
    }

    let ledger_fault = match &current {
        None if tag.is_none() => Some(Fault::LedgerMissing),
        None => Some(Fault::LedgerDamaged),
        Some(ledger) if ledger.generation < reached => Some(Fault::LedgerOld {
            generation: ledger.generation,
            reached,
        }),
        Some(_) => None,
    };
    let ledger_is_current = ledger_fault.is_none();
    report.faults.extend(ledger_fault);

    let has_signatures = entries
        .iter()
        .any(|entry| entry.key.as_str().ends_with(".minisig"));
    let public_key = match ledgers.last() {
        Some(newest) if newest.public_key.is_some() || newest.generation >= reached => {
            newest.public_key.clone()
        }
        _ if !has_signatures => None,
        _ => Some(
            channel
                .signer
                .as_ref()
                .map_or("that signed its records".into(), |signer| {
                    signer.public.to_string()
                }),
        ),
    };
    let reader = Snapshot {
        channel,
        ledger: Ledger {
            public_key,
            ..Ledger::default()
        },
        tag: None,
    };
    channel.check_key(&reader)?;

    let mut gatherer = Gatherer {
        reader,
        headers,
        ledgers: &ledgers,
        ledger_is_current,
        report,
    };
    let (manifests, lists) = (gatherer.manifests()?, gatherer.lists()?);
    if manifests.is_empty() && ledgers.is_empty() {
        // The records are intact, so they were refused for their signatures.
        return Err(Error::WrongKey("that signed its records".into()));
    }
    let listed_now = current
        .map(|current| gatherer.listed_by(&current))
        .transpose()?
        .unwrap_or_default();
    let highest = ledgers
        .iter()
        .map(|ledger| ledger.generation)
        .fold(reached.max(newest_record), u64::max);
    Ok(Evidence {
        tag,
        ledgers,
        listed_now,
        reached,
        highest,
        manifests,
        lists,
    })
}

impl<'a> Gatherer<'a> {
    fn manifests(&mut self) -> Result<Manifests, Error> {
        let page_night = |key: &Key| match key.as_str().parse() {
            Ok(Page::Manifest(night)) => Some(night),
            _ => None,
        };
        let pages = self
            .reader
            .channel
            .store
            .list_where("nights/", &|entry| page_night(&entry.key).is_some())?;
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
                |ledger| ledger.nights.get(&night)?.manifest,
                |header| header.date == Some(night),
                Snapshot::record::<Manifest>,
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

    /// `nights/DATE/manifest.json` is a copy of a committed record, and so shares that record's signature.
    fn published_manifest(&self, night: Night) -> Result<Option<Version<Arc<Manifest>>>, Error> {
        let key = Page::Manifest(night).key();
        let Some(page) = self.reader.channel.store.get_spool(&key)? else {
            return Ok(None);
        };
        if if_intact(self.reader.check_signature(&page))?.is_none() {
            return Ok(None);
        }
        // A damaged page proves nothing, and is rendered again.
        let manifest = serde_json::from_reader::<_, Manifest>(page.reader())
            .ok()
            .filter(|manifest| manifest.date == night);
        Ok(manifest.map(|manifest| Version {
            generation: manifest.generation,
            is_committed: true,
            content: Arc::new(manifest),
        }))
    }

    fn lists(&mut self) -> Result<Lists, Error> {
        let mut projects: BTreeSet<ProjectName> = self
            .headers
            .iter()
            .filter_map(|(_, header)| header.project.clone())
            .collect();
        projects.extend(
            self.ledgers
                .iter()
                .flat_map(|ledger| ledger.projects.keys().cloned()),
        );
        let mut lists = BTreeMap::new();
        for project in projects {
            let versions = self.versions(
                |ledger| ledger.projects.get(&project).copied(),
                |header| header.project.as_ref() == Some(&project),
                |reader, digest| reader.list_at(digest)?.to_vec(),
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

    /// The versions of one manifest or list: those that the ledgers name and, where the newest
    /// ledger is behind or its record is lost, the newest records of that subject.
    fn versions<T>(
        &mut self,
        named_by: impl Fn(&Ledger) -> Option<Digest>,
        is_subject: impl Fn(&RecordHeader) -> bool,
        read: impl Fn(&Snapshot<'a>, Digest) -> Result<T, Error>,
    ) -> Result<Vec<Version<T>>, Error> {
        let newest = self.ledgers.last();
        let named: BTreeSet<Digest> = self.ledgers.iter().filter_map(&named_by).collect();
        let (mut versions, mut lost) = (Vec::new(), newest.and_then(&named_by));
        for (digest, header) in self
            .headers
            .iter()
            .filter(|(digest, _)| named.contains(digest))
        {
            if let Some(content) = if_intact(read(&self.reader, *digest))? {
                versions.push(Version {
                    generation: header.generation,
                    is_committed: true,
                    content,
                });
                lost.take_if(|lost| lost == digest);
            }
        }
        self.report
            .faults
            .extend(lost.map(|digest| Fault::RecordLost {
                path: Key::record(digest),
            }));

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

    /// The files in those of a ledger's lists that can be read. It also checks the ledger's other records.
    fn listed_by(&mut self, ledger: &Ledger) -> Result<Vec<Listed>, Error> {
        for digest in ledger
            .trash
            .iter()
            .map(|entry| entry.record)
            .chain(ledger.history)
        {
            if self.ledger_is_current && if_intact(self.reader.record_spool(digest))?.is_none() {
                self.report.faults.push(Fault::RecordLost {
                    path: Key::record(digest),
                });
            }
        }
        let mut files = Vec::new();
        for digest in ledger.projects.values() {
            files.extend(
                if_intact(self.reader.list_at(*digest).and_then(|list| list.to_vec()))?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(files)
    }
}
