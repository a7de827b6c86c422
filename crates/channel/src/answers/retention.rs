//! Decides which files a retention policy removes. It does no I/O.
//!
//! A night that is not kept expires. Even then a file stays if it is a release, adopted in place, the newest of its series or the
//! newest that resolves, or if a night or a wheel that stays needs it.
//!
//! The rules are applied once for each [`Intake`], to the files that came in that way or an earlier one. So what a
//! channel has imported never displaces what it has published.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroU32;

use chrono::Datelike;
use nightwheel_core::{
    BuildTag, FileName, JobId, Night, Pin, PlatformTag, ProjectName, Variant, Version, VersionLine,
    public_version,
};
use serde::Serialize;

use crate::Error;
use crate::format::{FileRecord, Intake, Ledger, Manifest, NightEntry, NightState, Retention};

/// What to remove from one night.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Removal {
    /// The expired night.
    pub date: Night,
    /// The files to remove.
    pub files: Vec<FileName>,
    /// Their total size.
    pub bytes: u64,
    /// The files that stay: releases, and those that nothing newer replaces or that a wheel requires.
    pub spared: Vec<FileName>,
}

/// What retention needs to know of a file. An import knows that before it has fetched the file.
#[derive(Debug, Clone)]
pub struct FileFacts {
    pub name: FileName,
    pub night: Night,
    pub variant: Option<Variant>,
    /// Its size in bytes, if that is known yet.
    pub size: Option<u64>,
    pub intake: Intake,
    /// Whether it is never pruned, because it is a release or has been adopted in place.
    pub is_permanent: bool,
    pub is_offered: bool,
    /// Whether installers may choose it, and its night can meet its requirements.
    pub resolves: bool,
    pub job: Option<JobId>,
    pub pins: Vec<Pin>,
}

impl FileFacts {
    pub fn of(file: &FileRecord, manifest: &Manifest) -> Self {
        let listed = &file.listed;
        Self {
            name: listed.name.clone(),
            night: listed.date,
            variant: listed.variant.clone(),
            size: Some(listed.size),
            intake: file.intake,
            is_permanent: listed.is_release() || listed.adopted_at.is_some(),
            is_offered: listed.is_offered(),
            resolves: listed.is_installable() && !manifest.is_unresolved(&listed.name),
            job: file.job.clone(),
            pins: file.pins.clone(),
        }
    }

    /// Returns a sort key by which the files of later nights are greater. A series keeps its last file, so that a
    /// version which was too high by mistake expires like any other.
    fn recency(&self) -> (Night, &Version, Option<&BuildTag>) {
        (self.night, self.name.version(), self.name.build())
    }
}

/// What retention needs to know of a night.
pub(crate) struct NightFacts {
    pub(crate) entry: NightEntry,
    pub(crate) files: Vec<FileFacts>,
    /// Its unchanged jobs that published nothing, each with the night that has their files.
    pub(crate) carried_jobs: Vec<(JobId, Night)>,
    /// The files of other nights that it repeats.
    pub(crate) repeated: Vec<FileName>,
}

impl NightFacts {
    pub(crate) fn of(manifest: &Manifest, entry: &NightEntry) -> Self {
        let carried_jobs = manifest
            .carried_jobs()
            .map(|(job, night)| (job.clone(), night));
        Self {
            entry: entry.clone(),
            files: manifest
                .files
                .iter()
                .map(|file| FileFacts::of(file, manifest))
                .collect(),
            carried_jobs: carried_jobs.collect(),
            repeated: manifest
                .repeated_files()
                .map(|it| it.name.with_build(None))
                .collect(),
        }
    }
}

/// Returns the nights that may lose files.
///
/// `nights` are those that have pages. The `spare` nights are kept this once.
pub fn expired(
    policy: &Retention,
    nights: &BTreeMap<Night, &NightEntry>,
    spare: &[Night],
) -> BTreeSet<Night> {
    let mut expired = past_policy(policy, nights);
    let last_complete = last_complete(nights);
    expired.retain(|night| {
        !nights[night].kept && !spare.contains(night) && !last_complete.contains(night)
    });
    expired
}

/// Returns the nights that the policy's numbers have no room for, under any intake.
fn past_policy(policy: &Retention, nights: &BTreeMap<Night, &NightEntry>) -> BTreeSet<Night> {
    let mut expired: BTreeSet<Night> = nights.keys().copied().collect();
    for intake in Intake::ALL {
        let counted = nights.iter().filter(|(_, entry)| entry.intake <= intake);
        let counted: BTreeMap<Night, &NightEntry> =
            counted.map(|(night, entry)| (*night, *entry)).collect();
        let beyond = beyond_policy(policy, &counted);
        // A night with no files displaces none, so it goes with its neighbours.
        expired.retain(|night| {
            let is_counted = counted
                .get(night)
                .is_some_and(|it| it.files > 0 || intake == Intake::Imported);
            !is_counted || beyond.contains(night)
        });
    }
    expired
}

/// Returns the last complete night, and the last ones that would be without what was mirrored or imported.
pub fn last_complete(nights: &BTreeMap<Night, &NightEntry>) -> BTreeSet<Night> {
    let last_of = |intake| {
        nights
            .iter()
            .rfind(|(_, entry)| entry.intake <= intake && entry.is_usable())
    };
    Intake::ALL
        .into_iter()
        .filter_map(last_of)
        .map(|(night, _)| *night)
        .collect()
}

/// What keeps a night from being pruned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Tenure {
    /// It is marked with `keep`, or the channel has no retention.
    Permanent,
    /// It is among the newest nights.
    Recent,
    /// It stands for its week or its month.
    Weekly,
    Monthly,
    LastComplete,
    /// Nothing does, and the next prune takes it.
    Expired,
}

/// Returns the tenure of each night that has pages, under the policy that the ledger has on record.
pub(crate) fn tenures(ledger: &Ledger) -> BTreeMap<Night, Tenure> {
    let nights: BTreeMap<Night, &NightEntry> = ledger.listed_nights().collect();
    let site = &ledger.site;
    let expired_with = |weekly, monthly| {
        let policy = Retention {
            nights: site.retention.and_then(NonZeroU32::new),
            weekly,
            monthly,
            ..Retention::default()
        };
        past_policy(&policy, &nights)
    };
    let (weekly, monthly) = site
        .retention_terms
        .map_or((0, 0), |it| (it.weekly, it.monthly));
    let (not_recent, not_weekly, not_monthly) = (
        expired_with(0, 0),
        expired_with(weekly, 0),
        expired_with(0, monthly),
    );
    let last_complete = last_complete(&nights);
    let tenure = |night: &Night, entry: &NightEntry| {
        let reasons = [
            (Tenure::Permanent, entry.kept || site.retention.is_none()),
            (Tenure::Recent, !not_recent.contains(night)),
            (Tenure::Monthly, !not_monthly.contains(night)),
            (Tenure::Weekly, !not_weekly.contains(night)),
            (Tenure::LastComplete, last_complete.contains(night)),
        ];
        let first = reasons.into_iter().find(|(_, holds)| *holds);
        first.map_or(Tenure::Expired, |(tenure, _)| tenure)
    };
    nights
        .iter()
        .map(|(night, entry)| (*night, tenure(night, entry)))
        .collect()
}

/// Returns the nights that the policy's numbers have no room for.
fn beyond_policy(policy: &Retention, nights: &BTreeMap<Night, &NightEntry>) -> BTreeSet<Night> {
    let Some(count) = policy.nights else {
        return BTreeSet::new();
    };
    // A night that published nothing must not push out one that did.
    let candidates: Vec<WholeNight> = nights
        .iter()
        .rev()
        .filter(|(_, entry)| entry.files > 0 && entry.state != NightState::Trimmed)
        .map(|(night, entry)| WholeNight {
            night: *night,
            is_complete: entry.is_usable(),
        })
        .collect();
    let Some(([.., oldest_recent], older)) = candidates.split_at_checked(count.get() as usize)
    else {
        return BTreeSet::new();
    };
    let weekly = one_per_period(older, policy.weekly, |night| night.date().iso_week());
    let monthly = one_per_period(older, policy.monthly, |night| {
        (night.date().year(), night.date().month())
    });
    let earlier = nights.range(..oldest_recent.night).map(|(night, _)| *night);
    earlier
        .filter(|night| !weekly.contains(night) && !monthly.contains(night))
        .collect()
}

/// A night that still has all its files, and so counts towards the numbers in a policy.
struct WholeNight {
    night: Night,
    is_complete: bool,
}

/// Chooses one night from each of the newest `count` periods: its newest complete night, or else
/// its newest night. `candidates` must be newest first.
fn one_per_period<P: PartialEq>(
    candidates: &[WholeNight],
    count: u32,
    period_of: impl Fn(Night) -> P,
) -> BTreeSet<Night> {
    let periods = candidates.chunk_by(|a, b| period_of(a.night) == period_of(b.night));
    let mut chosen = BTreeSet::new();
    for period in periods.take(count as usize) {
        let complete = period.iter().find(|candidate| candidate.is_complete);
        chosen.insert(complete.unwrap_or(&period[0]).night);
    }
    chosen
}

/// What a file has in common with the files that replace it on later nights.
#[derive(PartialEq, Eq, Hash)]
struct Series {
    project: ProjectName,
    line: VersionLine,
    variant: Option<Variant>,
    flavor: String,
    platform_tags: Vec<PlatformTag>,
}

impl Series {
    fn of(file: &FileFacts) -> Self {
        Self {
            project: file.name.project(),
            line: VersionLine::of(file.name.version()),
            variant: file.variant.clone(),
            flavor: file.name.flavor(),
            platform_tags: file.name.platform_tags().to_vec(),
        }
    }
}

/// What a file has in common with every exact requirement that can match it.
#[derive(PartialEq, Eq, Hash)]
struct PinTarget {
    project: ProjectName,
    /// Without its local part.
    version: Version,
}

impl PinTarget {
    fn of(file: &FileFacts) -> Self {
        Self {
            project: file.name.project(),
            version: public_version(file.name.version()),
        }
    }

    fn required_by(pin: &Pin) -> Self {
        Self {
            project: pin.project.clone(),
            version: public_version(&pin.version),
        }
    }
}

/// Reduces the records of kept nights to the files that can affect what [`plan`] removes, so that
/// a large channel need not be in memory at once.
pub struct Sieve {
    expired: HashSet<PinTarget>,
    /// The series in which an offered file has been seen, each with that file's intake and whether it resolves.
    seen: HashSet<(Series, Intake, bool)>,
}

impl Sieve {
    /// Returns a sieve for a prune in which these files have expired.
    pub fn new<'a>(expired: impl Iterator<Item = &'a FileFacts>) -> Self {
        Self {
            expired: expired.map(PinTarget::of).collect(),
            seen: HashSet::new(),
        }
    }

    /// Keeps only the first files of each series, and the wheels that require an expired file. Pass the newest night first.
    pub(crate) fn sift(&mut self, mut kept: NightFacts) -> NightFacts {
        // One file of each night shows that the channel is not left empty.
        let mut is_empty = true;
        kept.files.retain(|file| {
            let is_first = file.is_offered
                && self
                    .seen
                    .insert((Series::of(file), file.intake, file.resolves));
            let is_expired = |pin| self.expired.contains(&PinTarget::required_by(pin));
            std::mem::take(&mut is_empty) || is_first || file.pins.iter().any(is_expired)
        });
        kept.files.shrink_to_fit();
        kept
    }
}

/// Returns what each expired night loses.
///
/// `nights` are those that have pages. The `spare` nights are kept this once.
pub(crate) fn plan(
    policy: &Retention,
    nights: &BTreeMap<Night, NightFacts>,
    spare: &[Night],
) -> Result<Vec<Removal>, Error> {
    let entries = nights
        .iter()
        .map(|(night, facts)| (*night, &facts.entry))
        .collect();
    let expired = expired(policy, &entries, spare);
    let files: Vec<&FileFacts> = nights.values().flat_map(|night| &night.files).collect();

    let mut roots = newest_of_each_series(&files);
    let kept = nights.iter().filter(|(night, _)| !expired.contains(night));
    let repeated: HashSet<&FileName> = kept
        .clone()
        .flat_map(|(_, facts)| &facts.repeated)
        .collect();
    let carried: HashSet<(&JobId, Night)> = kept
        .flat_map(|(_, facts)| &facts.carried_jobs)
        .map(|(job, night)| (job, *night))
        .collect();
    let is_carried = |file: &&&FileFacts| {
        file.job
            .as_ref()
            .is_some_and(|job| carried.contains(&(job, file.night)))
            || (!repeated.is_empty() && repeated.contains(&file.name.with_build(None)))
    };
    roots.extend(files.iter().filter(is_carried));
    roots.extend(
        files
            .iter()
            .filter(|file| !expired.contains(&file.night) || file.is_permanent),
    );
    let staying = with_requirements(roots, &files);
    if staying.is_empty() && !files.is_empty() {
        return Err(Error::WouldEmpty);
    }

    let mut removals = Vec::new();
    for (night, facts) in nights.iter().filter(|(night, _)| expired.contains(night)) {
        let removal = removal(*night, &facts.files, &staying);
        // A night with no files at all is listed too, so that its pages go.
        if !removal.files.is_empty() || removal.spared.is_empty() {
            removals.push(removal);
        }
    }
    Ok(removals)
}

/// Returns the newest file of each series that is still offered, and the newest that also resolves.
fn newest_of_each_series<'a>(files: &[&'a FileFacts]) -> Vec<&'a FileFacts> {
    let mut newest: HashMap<(Series, Intake, bool), &FileFacts> = HashMap::new();
    for &file in files.iter().filter(|it| it.is_offered) {
        for intake in Intake::ALL.into_iter().filter(|it| *it >= file.intake) {
            for must_resolve in [false, file.resolves] {
                let known = newest
                    .entry((Series::of(file), intake, must_resolve))
                    .or_insert(file);
                if file.recency() > known.recency() {
                    *known = file;
                }
            }
        }
    }
    newest.into_values().collect()
}

/// Returns the names of `roots`, and of the `files` that they require directly or indirectly.
fn with_requirements<'a>(
    roots: Vec<&'a FileFacts>,
    files: &[&'a FileFacts],
) -> HashSet<&'a FileName> {
    let mut by_release: HashMap<PinTarget, Vec<&FileFacts>> = HashMap::new();
    for &file in files {
        by_release
            .entry(PinTarget::of(file))
            .or_default()
            .push(file);
    }
    let mut names = HashSet::new();
    let mut unvisited = roots;
    while let Some(file) = unvisited.pop() {
        if !names.insert(&file.name) {
            continue;
        }
        for pin in &file.pins {
            if let Some(release) = by_release.get(&PinTarget::required_by(pin)) {
                unvisited.extend(release.iter().filter(|file| pin.matches(&file.name)));
            }
        }
    }
    names
}

fn removal(date: Night, files: &[FileFacts], staying: &HashSet<&FileName>) -> Removal {
    let mut removal = Removal {
        date,
        files: Vec::new(),
        bytes: 0,
        spared: Vec::new(),
    };
    for file in files {
        if staying.contains(&file.name) {
            removal.spared.push(file.name.clone());
        } else {
            removal.files.push(file.name.clone());
            removal.bytes += file.size.unwrap_or(0);
        }
    }
    removal
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{manifest, night};
    use nightwheel_core::Timestamp;

    fn policy(nights: u32) -> Retention {
        Retention {
            nights: nights.try_into().ok(),
            ..Retention::default()
        }
    }

    fn entry(state: NightState, files: usize) -> NightEntry {
        NightEntry {
            files,
            ..NightEntry::empty(state, Timestamp::default())
        }
    }

    /// Returns the days that survive, of a channel that has one entry for each day of June 2026.
    fn kept_days(policy: &Retention, entry_for: impl Fn(u32) -> NightEntry) -> Vec<u32> {
        let june = night("2026-06-01").through(night("2026-06-30"));
        let entries: Vec<_> = june
            .map(|night| (night, entry_for(night.date().day())))
            .collect();
        let nights = entries
            .iter()
            .map(|(night, entry)| (*night, entry))
            .collect();
        let expired = expired(policy, &nights, &[]);
        let kept = nights.keys().filter(|night| !expired.contains(night));
        kept.map(|night| night.date().day()).collect()
    }

    fn plan_one_night(manifests: &[Manifest]) -> Vec<Removal> {
        let entry = entry(NightState::Complete, 1);
        let nights = manifests
            .iter()
            .map(|it| (it.date, NightFacts::of(it, &entry)));
        plan(&policy(1), &nights.collect(), &[]).unwrap()
    }

    fn names(files: &[FileName]) -> Vec<String> {
        files.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_night_with_no_files_does_not_count() {
        let kept = kept_days(&policy(2), |day| {
            entry(NightState::Failed, (day != 29).into())
        });
        assert_eq!(kept, [28, 29, 30]);
    }

    #[test]
    fn nothing_expires_without_a_limit_or_below_it() {
        for policy in [Retention::default(), policy(30), policy(31)] {
            assert_eq!(
                kept_days(&policy, |_| entry(NightState::Complete, 1)).len(),
                30
            );
        }
    }

    #[test]
    fn a_week_is_represented_by_its_newest_complete_night() {
        // The Sundays of June 2026 are the 7th, 14th, 21st and 28th.
        let policy = Retention {
            weekly: 2,
            ..policy(2)
        };
        let kept = kept_days(&policy, |day| match day {
            3 => NightEntry {
                kept: true,
                ..entry(NightState::Complete, 1)
            },
            21 => entry(NightState::Failed, 1),
            _ => entry(NightState::Complete, 1),
        });
        assert_eq!(kept, [3, 20, 28, 29, 30]);
    }

    #[test]
    fn the_last_file_for_a_platform_outlives_its_night() {
        let removals = plan_one_night(&[
            manifest(
                "2026-06-01",
                &[
                    "a-1.dev20260601-py3-none-any.whl",
                    "a-1.dev20260601-py3-none-win32.whl",
                ],
            ),
            manifest("2026-06-02", &["a-1.dev20260602-py3-none-any.whl"]),
        ]);
        assert_eq!(
            names(&removals[0].files),
            ["a-1.dev20260601-py3-none-any.whl"]
        );
        assert_eq!(
            names(&removals[0].spared),
            ["a-1.dev20260601-py3-none-win32.whl"]
        );
    }

    #[test]
    fn a_file_stays_while_a_kept_wheel_requires_it() {
        let old = manifest(
            "2026-06-01",
            &[
                "a-1.dev20260601-py3-none-any.whl",
                "b-1.dev20260601+cpu-py3-none-any.whl",
            ],
        );
        let mut new = manifest(
            "2026-06-02",
            &[
                "a-1.dev20260602-py3-none-any.whl",
                "b-1.dev20260602-py3-none-any.whl",
            ],
        );
        new.files[0].pins.push(Pin {
            project: "b".parse().unwrap(),
            version: "1.dev20260601".parse().unwrap(),
        });
        let removals = plan_one_night(&[old, new]);
        assert_eq!(
            names(&removals[0].spared),
            ["b-1.dev20260601+cpu-py3-none-any.whl"]
        );
    }
}
