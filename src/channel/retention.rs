//! Decides which files to keep. It deletes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::Datelike;
use serde::Serialize;

use crate::model::retention::Retention;
use crate::model::{
    FileName, FileRecord, Listed, Manifest, Night, NightEntry, NightState, PlatformTag,
    ProjectName, Variant, Version,
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("pruning would remove every file of the channel")]
#[diagnostic(help("publish a night or `keep` one first"))]
pub struct WouldEmpty;

/// What to take from one night.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Removal {
    pub date: Night,
    pub files: Vec<FileName>,
    pub bytes: u64,
    /// Files that stay, because they are the newest of their kind or a kept wheel pins them.
    pub spared: Vec<FileName>,
}

type Listing<'a> = (&'a NightEntry, &'a Manifest);

/// The nights that are kept whole.
fn kept_nights(
    policy: &Retention,
    count: usize,
    nights: &BTreeMap<Night, &NightEntry>,
) -> BTreeSet<Night> {
    // A night that published nothing must not push out one that did.
    let whole = nights
        .iter()
        .rev()
        .filter(|(_, entry)| entry.files > 0 && entry.state != NightState::Trimmed);
    let whole: Vec<(Night, NightState)> =
        whole.map(|(night, entry)| (*night, entry.state)).collect();
    let Some(&(oldest, _)) = whole.get(count - 1) else {
        return nights.keys().copied().collect();
    };
    let mut kept: BTreeSet<Night> = nights.range(oldest..).map(|(night, _)| *night).collect();
    kept.extend(
        nights
            .iter()
            .filter(|(_, entry)| entry.kept)
            .map(|(night, _)| *night),
    );

    let week = |night: Night| {
        (
            night.date().iso_week().year(),
            night.date().iso_week().week(),
        )
    };
    let month = |night: Night| (night.date().year(), night.date().month());
    for (wanted, period) in [policy.weekly, policy.monthly]
        .into_iter()
        .zip([week, month])
    {
        for nights in whole[count..]
            .chunk_by(|a, b| period(a.0) == period(b.0))
            .take(wanted as usize)
        {
            kept.insert(
                nights
                    .iter()
                    .find(|(_, state)| *state == NightState::Complete)
                    .unwrap_or(&nights[0])
                    .0,
            );
        }
    }
    kept
}

/// The nights that may lose files. `nights` are those that have pages; `spare` are kept this once.
pub fn expired(
    policy: &Retention,
    nights: &BTreeMap<Night, &NightEntry>,
    spare: &[Night],
) -> BTreeSet<Night> {
    let Some(count) = policy.nights else {
        return BTreeSet::new();
    };
    let kept = kept_nights(policy, count.get() as usize, nights);
    nights
        .keys()
        .copied()
        .filter(|night| !kept.contains(night) && !spare.contains(night))
        .collect()
}

/// What makes one file a replacement for another.
type Kind = (ProjectName, Option<Variant>, String, Vec<PlatformTag>);

fn kind(file: &Listed) -> Kind {
    (
        file.name.project(),
        file.variant.clone(),
        file.name.flavor(),
        file.name.platform_tags().to_vec(),
    )
}

/// What a file shares with every pin that can match it.
fn release(project: ProjectName, version: &Version) -> (ProjectName, Version) {
    (project, version.clone().without_local())
}

/// Cuts the kept nights down to the files that bear on the expired ones, so that [`plan`] need not hold them all.
pub struct Sieve {
    expired: HashSet<(ProjectName, Version)>,
    seen: HashSet<(Kind, bool)>,
}

impl Sieve {
    pub fn new<'a>(expired: impl Iterator<Item = &'a Listed>) -> Self {
        let expired = expired
            .map(|file| release(file.name.project(), file.name.version()))
            .collect();
        Self {
            expired,
            seen: HashSet::new(),
        }
    }

    /// Leaves the first file of each kind, and those that pin an expired file. Give it the newest night first.
    pub fn sift(&mut self, kept: &Manifest) -> Manifest {
        let bears = |file: &&FileRecord| {
            self.seen
                .insert((kind(&file.listed), file.listed.is_offered()))
                || file.pins.iter().any(|pin| {
                    self.expired
                        .contains(&release(pin.project.clone(), &pin.version))
                })
        };
        Manifest {
            files: kept.files.iter().filter(bears).cloned().collect(),
            ..Manifest::new(kept.date)
        }
    }
}

/// What the expired nights lose. `nights` are those that have pages; `spare` are kept this once.
pub fn plan(
    policy: &Retention,
    nights: &BTreeMap<Night, Listing>,
    spare: &[Night],
) -> Result<Vec<Removal>, WouldEmpty> {
    let expired = expired(
        policy,
        &nights
            .iter()
            .map(|(night, (entry, _))| (*night, *entry))
            .collect(),
        spare,
    );
    let files: Vec<&FileRecord> = nights
        .values()
        .flat_map(|(_, manifest)| &manifest.files)
        .collect();

    let mut newest: HashMap<_, &FileRecord> = HashMap::new();
    let mut by_version: HashMap<_, Vec<&FileRecord>> = HashMap::new();
    for &file in &files {
        let name = &file.listed.name;
        by_version
            .entry(release(name.project(), name.version()))
            .or_default()
            .push(file);
        if file.listed.is_offered() {
            let known = newest.entry(kind(&file.listed)).or_insert(file);
            if file.listed.rank() > known.listed.rank() {
                *known = file;
            }
        }
    }
    let mut todo: Vec<&FileRecord> = files
        .iter()
        .copied()
        .filter(|file| !expired.contains(&file.listed.date))
        .chain(newest.into_values())
        .collect();
    let mut staying: HashSet<&FileName> = HashSet::new();
    while let Some(file) = todo.pop() {
        if staying.insert(&file.listed.name) {
            for pin in &file.pins {
                let siblings = by_version.get(&release(pin.project.clone(), &pin.version));
                todo.extend(
                    siblings
                        .into_iter()
                        .flatten()
                        .filter(|sibling| pin.matches(&sibling.listed.name)),
                );
            }
        }
    }
    if staying.is_empty() && !files.is_empty() {
        return Err(WouldEmpty);
    }

    let removals = nights
        .iter()
        .filter(|(night, _)| expired.contains(night))
        .map(|(night, (_, manifest))| {
            let (spared, going): (Vec<_>, Vec<_>) = manifest
                .listed()
                .partition(|file| staying.contains(&file.name));
            let names = |files: &[&Listed]| files.iter().map(|file| file.name.clone()).collect();
            Removal {
                date: *night,
                files: names(&going),
                bytes: going.iter().map(|file| file.size).sum(),
                spared: names(&spared),
            }
        });
    Ok(removals
        .filter(|removal| !removal.files.is_empty() || removal.spared.is_empty())
        .collect())
}
