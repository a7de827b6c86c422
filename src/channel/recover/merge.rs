//! Merges the surviving versions of manifests and file lists into one state. It does no I/O.
//!
//! Each file is in two records, its night's manifest and its project's list, so either can stand in
//! for the other. The newest word on a file decides whether it is yanked or pruned.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use super::Doubt;
use super::evidence::{Evidence, Version};
use crate::model::{FileName, FileRecord, Listed, Manifest, Needs, Night};

pub(super) struct State {
    pub(super) manifests: BTreeMap<Night, Manifest>,
    /// Files that are gone, and whose names stay reserved.
    pub(super) reserved: Vec<Listed>,
}

struct Known<'a> {
    listed: &'a Listed,
    generation: u64,
    is_committed: bool,
    record: Option<&'a FileRecord>,
    /// The generation of the newest manifest that has the file.
    record_generation: u64,
}

pub(super) fn merge(evidence: &Evidence, doubts: &mut Vec<Doubt>) -> State {
    let mut manifests: BTreeMap<Night, Manifest> = evidence
        .manifests
        .iter()
        .filter_map(|(night, versions)| Some((*night, merge_jobs(versions)?)))
        .collect();
    // The pages of such a night are gone, and a manifest from before that is only an old record.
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
    let mut files: Vec<Known> = newest_word_on_each_file(evidence, doubts)
        .into_values()
        .collect();
    files.sort_by_cached_key(|file| (file.listed.uploaded, file.listed.name.to_string()));

    let mut reserved = Vec::new();
    for file in files {
        let night = file.listed.date;
        // A list that shows the pruning may be the record that was lost.
        let left_out_by_pruning = manifests
            .get(&night)
            .is_some_and(|manifest| manifest.pruned && manifest.generation > file.generation);
        if file.listed.pruned || left_out_by_pruning {
            // The manifest that shows the pruning may be the record that was lost.
            if let Some(manifest) = manifests.get_mut(&night).filter(|_| file.record.is_some()) {
                manifest.pruned |=
                    file.record_generation >= manifest.generation && file.listed.pruned;
            }
            reserved.push(Listed {
                pruned: true,
                ..file.listed.clone()
            });
            continue;
        }
        if !file.is_committed {
            doubts.push(Doubt::Unconfirmed {
                name: file.listed.name.clone(),
            });
        }
        let record = file.record.cloned().unwrap_or_else(|| {
            doubts.push(Doubt::FileDetails {
                name: file.listed.name.clone(),
            });
            bare_record(file.listed)
        });
        let manifest = manifests
            .entry(night)
            .or_insert_with(|| Manifest::new(night));
        manifest.files.push(FileRecord {
            listed: file.listed.clone(),
            ..record
        });
    }
    State {
        manifests,
        reserved,
    }
}

/// The newest version of a night's manifest, without its files, and with the successes that only older ones have.
fn merge_jobs(versions: &[Version<std::sync::Arc<Manifest>>]) -> Option<Manifest> {
    let newest = versions
        .iter()
        .max_by_key(|version| (version.generation, version.is_committed))?;
    let mut merged = Manifest {
        files: Vec::new(),
        ..(*newest.content).clone()
    };
    for other in versions.iter().filter(|version| version.is_committed) {
        for job in other
            .content
            .jobs
            .iter()
            .filter(|job| job.outcome.is_success())
        {
            match merged.jobs.iter_mut().find(|known| known.id == job.id) {
                Some(known) if known.outcome.is_success() => {}
                Some(known) => known.clone_from(job),
                None => merged.jobs.push(job.clone()),
            }
        }
    }
    Some(merged)
}

fn newest_word_on_each_file<'a>(
    evidence: &'a Evidence,
    doubts: &mut Vec<Doubt>,
) -> HashMap<&'a FileName, Known<'a>> {
    let mut statements: Vec<Known> = Vec::new();
    for Version {
        generation,
        is_committed,
        content,
    } in evidence.manifests.values().flatten()
    {
        statements.extend(content.files.iter().map(|record| Known {
            listed: &record.listed,
            generation: *generation,
            is_committed: *is_committed,
            record: Some(record),
            record_generation: *generation,
        }));
    }
    for Version {
        generation,
        is_committed,
        content,
    } in evidence.lists.values().flatten()
    {
        statements.extend(content.iter().map(|listed| Known {
            listed,
            generation: *generation,
            is_committed: *is_committed,
            record: None,
            record_generation: 0,
        }));
    }
    // The first statement on a name decides its bytes: a committed one if there is any, and else the newest.
    statements
        .sort_by_key(|statement| std::cmp::Reverse((statement.is_committed, statement.generation)));

    let mut files: HashMap<&FileName, Known> = HashMap::new();
    for statement in statements {
        let known = match files.entry(&statement.listed.name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                vacant.insert(statement);
                continue;
            }
        };
        if known.listed.key() != statement.listed.key() {
            let doubt = Doubt::OtherBytes {
                name: known.listed.name.clone(),
                path: statement.listed.key(),
            };
            if !doubts.contains(&doubt) {
                doubts.push(doubt);
            }
            continue;
        }
        if statement.record_generation > known.record_generation {
            known.record = statement.record;
            known.record_generation = statement.record_generation;
        }
        if statement.generation > known.generation {
            known.generation = statement.generation;
            known.listed = statement.listed;
        }
    }
    files
}

/// A record of a file that only its project's list still has. Its provenance is looked up later.
fn bare_record(listed: &Listed) -> FileRecord {
    FileRecord {
        listed: listed.clone(),
        path: listed.key(),
        job: None,
        provenance: super::mend::unknown_provenance(),
        original: listed.name.version().clone(),
        needs: Needs::default(),
        pins: Vec::new(),
    }
}
