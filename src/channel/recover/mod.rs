//! Rebuilds a ledger that is lost, old, or names a lost record.
//!
//! [`evidence`] gathers what survives, [`merge`] makes one state of it, and [`mend`] checks that
//! against the stored objects. The state is then committed whole, as new records of a generation
//! above all others, so that no record which was left behind becomes current again.

mod evidence;
mod mend;
mod merge;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evidence::Evidence;
use merge::State;
use serde::Serialize;

use super::{Channel, Error, Snapshot, Transaction, lock};
use crate::channel::retention::{self};
use crate::model::retention::Retention;
use crate::model::{
    FileName, Fingerprints, Key, Ledger, Listed, Manifest, Name, Night, NightEntry, NightState,
    Page, ProjectName, Site, Target, Trash,
};
use crate::store::Written;

/// Something that was wrong with the channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum Fault {
    LedgerMissing,
    LedgerDamaged,
    LedgerOld {
        generation: u64,
        reached: u64,
    },
    /// Someone carried on from an old ledger, which now lacks files that were published.
    FilesForgotten,
    /// The ledger names a record that is missing, damaged or unsigned.
    RecordLost {
        path: Key,
    },
    /// It is unlisted, and its name is reserved for the same bytes.
    FileLost {
        name: FileName,
        date: Night,
    },
    CompanionLost {
        path: Key,
    },
    LogLost {
        path: Key,
    },
    /// A page differs from what the ledger says.
    PageWrong {
        path: Key,
    },
}

/// Something that the store no longer says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum Doubt {
    /// Only a ledger holds `keep`, missed nights and the settings, and none survives from after this generation.
    LedgerFields { after_generation: u64 },
    /// The night may have been kept, and retention would take it at once, so it is kept.
    KeptToBeSafe { date: Night },
    /// The file is listed, but the commit that listed it may not have finished.
    Unconfirmed { name: FileName },
    /// The file's job, needs and pins were only in a lost manifest.
    FileDetails { name: FileName },
    /// Another record gives the name to the object at `path`, which is left unlisted.
    OtherBytes { name: FileName, path: Key },
    /// The project's newest list is lost, so the names of its pruned files may be incomplete.
    ReservedNames { project: ProjectName },
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Recovery {
    /// Empty if the channel needed nothing.
    pub(crate) faults: Vec<Fault>,
    pub(crate) doubts: Vec<Doubt>,
    /// The files that the ledger had lost, and that are listed again.
    pub(crate) restored: Vec<FileName>,
    pub(crate) nights: usize,
    pub(crate) files: usize,
    pub(crate) yanked: usize,
    pub(crate) reserved: usize,
}

impl Channel {
    /// `policy` tells which nights to keep to be safe, if the store no longer says which were kept.
    pub(crate) fn recover(&self, policy: &Retention, dry_run: bool) -> Result<Recovery, Error> {
        let turn = lock(&self.committing);
        let report = self.until_done(|| {
            let mut report = Recovery::default();
            let evidence = evidence::gather(self, &mut report)?;
            let mut state = merge::merge(&evidence, &mut report.doubts);
            let stored = mend::stored_objects(self)?;
            mend::drop_lost_objects(&mut state, &stored, &mut report);
            report.count(&state, &evidence);
            if report.faults.is_empty() {
                return Ok(Some(report));
            }
            let base = base_ledger(&evidence, &state, policy, &mut report.doubts);
            if dry_run {
                return Ok(Some(report));
            }
            self.check_conditional_writes()?;
            for file in state
                .manifests
                .values_mut()
                .flat_map(|manifest| &mut manifest.files)
            {
                mend::restore_companions(self, file, &stored)?;
            }
            let mut transaction = Transaction::new(Snapshot {
                channel: self,
                ledger: base,
                tag: evidence.tag.clone(),
            });
            stage(&mut transaction, state, &evidence, &stored);
            Ok((transaction.finish()? == Written::Done).then_some(report))
        })?;
        drop(turn);
        if !dry_run {
            self.render()?;
        }
        Ok(report)
    }
}

impl Recovery {
    fn count(&mut self, state: &State, evidence: &Evidence) {
        let files = || state.manifests.values().flat_map(Manifest::listed);
        self.nights = state
            .manifests
            .values()
            .filter(|manifest| !is_emptied(manifest))
            .count();
        self.files = files().count();
        self.yanked = files().filter(|file| file.yanked.is_some()).count();
        self.reserved = state.reserved.len();
        let listed_now: HashMap<&FileName, &Listed> = evidence
            .listed_now
            .iter()
            .map(|file| (&file.name, file))
            .collect();
        self.restored = files()
            .filter(|file| !listed_now.contains_key(&file.name))
            .map(|file| file.name.clone())
            .collect();
        if self.faults.is_empty() && !self.restored.is_empty() {
            self.faults.push(Fault::FilesForgotten);
        }
    }
}

fn is_emptied(manifest: &Manifest) -> bool {
    manifest.pruned && manifest.files.is_empty()
}

/// A ledger with no records, which holds only what records cannot say.
fn base_ledger(
    evidence: &Evidence,
    state: &State,
    policy: &Retention,
    doubts: &mut Vec<Doubt>,
) -> Ledger {
    let newest = evidence.ledgers.last().cloned().unwrap_or_default();
    let mut nights: BTreeMap<Night, NightEntry> = BTreeMap::new();
    for (night, entry) in evidence.ledgers.iter().flat_map(|ledger| &ledger.nights) {
        if entry.manifest.is_none() || state.manifests.contains_key(night) {
            nights.insert(
                *night,
                NightEntry {
                    manifest: None,
                    ..entry.clone()
                },
            );
        }
    }
    for file in &state.reserved {
        nights
            .entry(file.date)
            .or_insert(NightEntry::empty(NightState::Pruned, file.uploaded));
    }
    for (night, manifest) in &state.manifests {
        let updated = manifest
            .listed()
            .map(|file| file.uploaded)
            .max()
            .unwrap_or(night.midnight_utc());
        let entry = nights
            .entry(*night)
            .or_insert(NightEntry::empty(NightState::Complete, updated));
        entry.updated = entry.updated.max(updated);
        entry.files = manifest.files.len();
        entry.state = NightState::of(manifest);
    }

    let mut site = newest.site.clone();
    if newest.generation < evidence.reached || evidence.ledgers.is_empty() {
        doubts.push(Doubt::LedgerFields {
            after_generation: newest.generation,
        });
        let last_written = state
            .manifests
            .values()
            .max_by_key(|manifest| manifest.generation);
        let default_variant = last_written.and_then(|manifest| manifest.default_variant.clone());
        site = Site {
            default_variant: default_variant.or(site.default_variant),
            ..site
        };

        let listed = nights
            .iter()
            .filter(|(_, entry)| entry.files > 0)
            .map(|(night, entry)| (*night, entry));
        for date in retention::expired(policy, &listed.collect(), &[]) {
            if let Some(entry) = nights
                .get_mut(&date)
                .filter(|entry| entry.state != NightState::Trimmed)
            {
                entry.kept = true;
                doubts.push(Doubt::KeptToBeSafe { date });
            }
        }
    }
    Ledger {
        generation: evidence.highest,
        site,
        nights,
        targets: targets(&newest, state),
        ..Ledger::default()
    }
}

/// The targets of the newest ledger, and those that later manifests add. The commit finds their last good nights.
fn targets(newest: &Ledger, state: &State) -> BTreeMap<String, Target> {
    let mut targets = newest.targets.clone();
    let is_whole = |night: &mut Night| {
        state
            .manifests
            .get(night)
            .is_some_and(|manifest| !manifest.pruned)
    };
    for target in targets.values_mut() {
        target.last_good.take_if(is_whole);
    }
    let is_unknown = |manifest: &&Manifest| {
        manifest.generation > newest.generation || !newest.nights.contains_key(&manifest.date)
    };
    // Only a recipe's newest night says which jobs it still has.
    let mut planned: BTreeSet<&Name> = BTreeSet::new();
    for manifest in state.manifests.values().rev() {
        if is_unknown(&manifest) {
            for job in manifest
                .jobs
                .iter()
                .filter(|job| !planned.contains(&job.recipe))
            {
                targets
                    .entry(job.id.to_string())
                    .or_insert_with(|| Target::of_job(job));
            }
            for file in manifest.files.iter().filter(|file| file.job.is_none()) {
                targets
                    .entry(file.target())
                    .or_insert_with(|| Target::of_upload(&file.listed));
            }
        }
        planned.extend(manifest.jobs.iter().map(|job| &job.recipe));
    }
    targets
}

/// Puts the whole state into the transaction, with every page that it or an earlier state had.
fn stage(transaction: &mut Transaction, state: State, evidence: &Evidence, stored: &Fingerprints) {
    let earlier_manifests = evidence
        .manifests
        .values()
        .flatten()
        .flat_map(|version| version.content.pages());
    let earlier_ledgers = evidence.ledgers.iter().flat_map(Ledger::pages);
    let files = state
        .manifests
        .values()
        .flat_map(Manifest::listed)
        .chain(&state.reserved);
    let latest = files.filter_map(|file| {
        Some([
            Page::Latest(file.stable_name()?),
            Page::Pointer {
                night: None,
                slot: file.target(),
            },
        ])
    });
    let root = Page::Index {
        night: None,
        variant: None,
        project: None,
    };
    transaction.touch(
        earlier_manifests
            .chain(earlier_ledgers)
            .chain(latest.flatten())
            .chain([root]),
    );

    // What was awaiting deletion gets a whole grace period again.
    let mut trash = Trash::default();
    for path in state
        .reserved
        .iter()
        .map(Listed::key)
        .filter(|path| stored.contains(path))
    {
        let keys = [path.metadata(), path.provenance(), path.checksum(), path];
        trash
            .keys
            .extend(keys.into_iter().filter(|key| stored.contains(key)));
    }
    for manifest in state
        .manifests
        .values()
        .filter(|manifest| is_emptied(manifest))
    {
        trash.nights.push(manifest.date);
        trash.keys.extend(manifest.logs().into_iter().cloned());
    }
    if trash != Trash::default() {
        transaction.discard(trash, false);
    }
    // Writers that are under way upload their files again, and render their pages again.
    transaction.ledger.swept = transaction.generation();
    transaction.ledger.withdrawn = transaction.generation();
    transaction.restore(state.manifests, state.reserved);
}
