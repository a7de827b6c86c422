//! Merges the surviving versions of manifests and file lists into one state. It does no I/O.
//!
//! Each file is in two records, its night's manifest and its project's list, so either can stand in
//! for the other. The newest record that mentions a file decides whether it is yanked or pruned.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use nightwheel_core::{Digest, FileName, Needs, Night};

use super::Doubt;
use super::evidence::{Evidence, Version};
use crate::format::{FileRecord, Listed, Manifest};

/// The recovered contents of a channel.
pub(super) struct State {
    pub(super) manifests: BTreeMap<Night, Manifest>,
    /// Files that are gone, and whose names stay reserved.
    pub(super) reserved: Vec<Listed>,
}

impl State {
    /// Returns the files of all nights.
    pub(super) fn files(&self) -> impl Iterator<Item = &Listed> {
        self.manifests.values().flat_map(Manifest::listed)
    }
}

/// What one record, or several merged, say about a file.
struct Mention<'a> {
    listed: &'a Listed,
    /// The generation of the record that `listed` is from.
    generation: u64,
    is_committed: bool,
    /// The file's entry in a manifest. Absent if only lists mention the file.
    record: Option<&'a FileRecord>,
    /// The generation of the newest manifest that has the file.
    record_generation: u64,
}

/// Returns the newest state that the evidence supports, and adds what is uncertain to `doubts`.
pub(super) fn merge(evidence: &Evidence, doubts: &mut Vec<Doubt>) -> State {
    let mut manifests: BTreeMap<Night, Manifest> = evidence
        .manifests
        .iter()
        .filter_map(|(night, versions)| Some((*night, merge_jobs(versions)?)))
        .collect();
    // If the newest ledger has dropped a night's manifest, an earlier manifest must not revive it.
    if let Some(newest) = evidence.ledgers.last() {
        let was_dropped = |night: &Night| {
            newest
                .nights
                .get(night)
                .is_some_and(|entry| entry.manifest.is_none())
        };
        manifests.retain(|night, manifest| {
            !was_dropped(night) || manifest.generation > newest.generation
        });
    }
    let mut files: Vec<Mention> = merge_mentions(evidence, doubts).into_values().collect();
    files.sort_by_cached_key(|file| (file.listed.uploaded, file.listed.name.to_string()));

    let mut reserved = Vec::new();
    for file in files {
        let night = file.listed.date;
        // The list that marks the file as pruned may be the record that was lost.
        let left_out_by_pruning = manifests
            .get(&night)
            .is_some_and(|manifest| manifest.pruned && manifest.generation > file.generation);
        if file.listed.pruned || left_out_by_pruning {
            // Or the lost record may be the manifest that marks the night as pruned.
            if file.listed.pruned
                && file.record.is_some()
                && let Some(manifest) = manifests.get_mut(&night)
                && file.record_generation >= manifest.generation
            {
                manifest.pruned = true;
            }
            reserved.push(file.listed.to_pruned());
            continue;
        }
        if !file.is_committed {
            doubts.push(Doubt::Unconfirmed {
                name: file.listed.name.clone(),
            });
        }
        if file.record.is_none() {
            doubts.push(Doubt::FileDetails {
                name: file.listed.name.clone(),
            });
        }
        let record = file
            .record
            .cloned()
            .unwrap_or_else(|| bare_record(file.listed));
        let manifest = manifests
            .entry(night)
            .or_insert_with(|| Manifest::new(night));
        let mut listed = file.listed.clone();
        // A replaced file stays replaced, although a list of an earlier format does not say so.
        listed.replaced_by = listed.replaced_by.or(record.listed.replaced_by.clone());
        manifest.files.push(FileRecord { listed, ..record });
    }
    State {
        manifests,

        reserved,
    }
}

fn newest(versions: &[Version<Manifest>]) -> Option<&Manifest> {
    let newest = versions
        .iter()
        .max_by_key(|version| (version.generation, version.is_committed));
    newest.map(|version| &version.content)
}

/// Returns the newest version of a night's manifest without its files, plus the successful jobs
/// that only older versions have.
fn merge_jobs(versions: &[Version<Manifest>]) -> Option<Manifest> {
    let mut merged = Manifest {
        files: Vec::new(),
        ..newest(versions)?.clone()
    };
    for other in versions.iter().filter(|version| version.is_committed) {
        let jobs = other.content.jobs.iter();
        for job in jobs.filter(|job| job.outcome.is_success()) {
            match merged.jobs.iter_mut().find(|known| known.id == job.id) {
                Some(known) if known.outcome.is_success() => {}
                Some(known) => known.clone_from(job),
                None => merged.jobs.push(job.clone()),
            }
        }
    }
    Some(merged)
}

/// Returns every mention of a file in any version of a manifest or a list.
fn all_mentions(evidence: &Evidence) -> Vec<Mention<'_>> {
    let mut mentions = Vec::new();
    for manifest in evidence.manifests.values().flatten() {
        mentions.extend(manifest.content.files.iter().map(|record| Mention {
            listed: &record.listed,
            generation: manifest.generation,
            is_committed: manifest.is_committed,
            record: Some(record),
            record_generation: manifest.generation,
        }));
    }
    for list in evidence.lists.values().flatten() {
        mentions.extend(list.content.iter().map(|listed| Mention {
            listed,
            generation: list.generation,
            is_committed: list.is_committed,
            record: None,
            record_generation: 0,
        }));
    }
    mentions
}

/// Returns, for each name, the newest state of the file that has it.
fn merge_mentions<'a>(
    evidence: &'a Evidence,
    doubts: &mut Vec<Doubt>,
) -> HashMap<&'a FileName, Mention<'a>> {
    // The first mention of a name decides its bytes: committed ones come first, then the newest.
    let mut mentions = all_mentions(evidence);
    mentions.sort_by_key(|mention| std::cmp::Reverse((mention.is_committed, mention.generation)));

    let mut files: HashMap<&FileName, Mention> = HashMap::new();
    for mention in mentions {
        let known = match files.entry(&mention.listed.name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                vacant.insert(mention);
                continue;
            }
        };
        if known.listed.key() != mention.listed.key() {
            let doubt = Doubt::OtherBytes {
                name: known.listed.name.clone(),
                path: mention.listed.key(),
            };
            if !doubts.contains(&doubt) {
                doubts.push(doubt);
            }
            continue;
        }
        if mention.record_generation > known.record_generation {
            known.record = mention.record;
            known.record_generation = mention.record_generation;
        }
        if mention.generation > known.generation {
            known.generation = mention.generation;
            known.listed = mention.listed;
        }
    }
    files
}

/// Returns the manifest entry for a file that only its project's list still has.
fn bare_record(listed: &Listed) -> FileRecord {
    FileRecord {
        listed: listed.clone(),
        path: listed.key(),
        job: None,
        provenance: unknown_provenance(),
        original: listed.name.version().clone(),
        needs: Needs::default(),
        pins: Vec::new(),
        intake: crate::format::Intake::Published,
    }
}

/// Returns the placeholder for the digest of a provenance statement that has not been read yet.
pub(super) fn unknown_provenance() -> Digest {
    Digest::of([])
}
