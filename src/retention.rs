//! Decides which files to keep. It deletes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroU32;

use chrono::Datelike;
use serde::{Deserialize, Serialize};

use crate::model::{FileName, FileRecord, Manifest, Night, NightEntry, NightState, Span};

/// `[retention]`
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How many of the newest nights to keep. Absent: keep everything.
    pub nights: Option<NonZeroU32>,
    /// Before those nights, keep one night of each week for this many weeks.
    pub weekly: u32,
    /// Before those nights, keep one night of each month for this many months.
    pub monthly: u32,
    /// The time between unlisting a file and deleting it.
    pub grace: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self { nights: None, weekly: 0, monthly: 0, grace: Span::seconds(7 * 24 * 3600) }
    }
}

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
fn kept_nights(policy: &Retention, count: usize, nights: &BTreeMap<Night, Listing>) -> BTreeSet<Night> {
    // A night that published nothing must not push out one that did.
    let whole = nights.iter().rev().filter(|(_, (entry, _))| entry.files > 0 && entry.state != NightState::Trimmed);
    let whole: Vec<(Night, NightState)> = whole.map(|(night, (entry, _))| (*night, entry.state)).collect();
    let Some(&(oldest, _)) = whole.get(count - 1) else { return nights.keys().copied().collect() };
    let mut kept: BTreeSet<Night> = nights.range(oldest..).map(|(night, _)| *night).collect();
    kept.extend(nights.iter().filter(|(_, (entry, _))| entry.kept).map(|(night, _)| *night));

    let week = |night: Night| (night.date().iso_week().year(), night.date().iso_week().week());
    let month = |night: Night| (night.date().year(), night.date().month());
    for (wanted, period) in [policy.weekly, policy.monthly].into_iter().zip([week, month]) {
        for nights in whole[count..].chunk_by(|a, b| period(a.0) == period(b.0)).take(wanted as usize) {
            kept.insert(nights.iter().find(|(_, state)| *state == NightState::Complete).unwrap_or(&nights[0]).0);
        }
    }
    kept
}

/// `nights` are those that have pages; `spare` are kept this once.
pub fn plan(
    policy: &Retention,
    nights: &BTreeMap<Night, Listing>,
    spare: &[Night],
) -> Result<Vec<Removal>, WouldEmpty> {
    let Some(count) = policy.nights else { return Ok(Vec::new()) };
    let mut kept = kept_nights(policy, count.get() as usize, nights);
    kept.extend(spare);
    let files: Vec<&FileRecord> = nights.values().flat_map(|(_, manifest)| &manifest.files).collect();

    let mut newest: HashMap<_, &FileRecord> = HashMap::new();
    let mut by_version: HashMap<_, Vec<&FileRecord>> = HashMap::new();
    for &file in &files {
        let name = &file.listed.name;
        by_version.entry((name.project(), name.version().clone().without_local())).or_default().push(file);
        if file.listed.is_offered() {
            let known =
                newest.entry((name.project(), &file.listed.variant, name.kind(), name.platform_tags())).or_insert(file);
            if file.listed.rank() > known.listed.rank() {
                *known = file;
            }
        }
    }
    let mut todo: Vec<&FileRecord> =
        files.iter().copied().filter(|file| kept.contains(&file.listed.date)).chain(newest.into_values()).collect();
    let mut staying: HashSet<&FileName> = HashSet::new();
    while let Some(file) = todo.pop() {
        if staying.insert(&file.listed.name) {
            for pin in &file.pins {
                let siblings = by_version.get(&(pin.project.clone(), pin.version.clone().without_local()));
                todo.extend(siblings.into_iter().flatten().filter(|sibling| pin.matches(&sibling.listed.name)));
            }
        }
    }
    if staying.is_empty() && !files.is_empty() {
        return Err(WouldEmpty);
    }

    let removals = nights.iter().filter(|(night, _)| !kept.contains(night)).map(|(night, (_, manifest))| {
        let (spared, going): (Vec<_>, Vec<_>) = manifest.listed().partition(|file| staying.contains(&file.name));
        let names = |files: &[&crate::model::Listed]| files.iter().map(|file| file.name.clone()).collect();
        Removal {
            date: *night,
            files: names(&going),
            bytes: going.iter().map(|file| file.size).sum(),
            spared: names(&spared),
        }
    });
    Ok(removals.filter(|removal| !removal.files.is_empty() || removal.spared.is_empty()).collect())
}
