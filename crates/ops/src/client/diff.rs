//! `diff`: what changed between two nights, or two commits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nightwheel_channel::format::{Change, Listed, NightEntry};
use nightwheel_channel::{Channel, Snapshot};
use nightwheel_core::{Cancel, FileName, JobId, Night, Pattern, Revision};
use serde::Serialize;

use super::contents::FileContents;
use super::error::Error;
use super::point::{Point, check_commit, no_commit};
use super::summaries;
use crate::commits::{Commits, End, commits_from_to};

/// What changed between two nights.
#[derive(Serialize)]
pub struct Difference {
    /// The night that is compared from.
    pub from: Night,
    /// The night that is compared to.
    pub to: Night,
    /// The commit that is compared from, if one was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_commit: Option<Revision>,
    /// The commit that is compared to, if one was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_commit: Option<Revision>,
    /// The commits between the earlier and the later of the two nights.
    pub commits: Vec<Change>,
    /// The names of the files that have no counterpart on the other night.
    pub files: Sets,
    /// The comparison of each file that has a counterpart on the other night.
    pub changed: Vec<FileDifference>,
    #[serde(flatten)]
    pub circumstances: Circumstances,
}

/// What changed between a file and its counterpart on another night.
#[derive(Debug, Clone, Serialize)]
pub struct FileDifference {
    /// The file that is compared from.
    pub from: FileName,
    /// The file that is compared to.
    pub to: FileName,
    /// The sizes of `from` and of `to`, in bytes.
    pub size: (u64, u64),
    /// The members that were added, removed or changed. The largest change of size is first.
    pub members: Vec<MemberChange>,
    /// The platform tags.
    pub tags: Sets,
    /// The libraries that binaries link to, as `MEMBER: LIBRARY`.
    pub libraries: Sets,
    /// The symbols that binaries export, as `MEMBER: SYMBOL`.
    pub symbols: Sets,
    /// A wheel's requirements, including the versions of Python.
    pub dependencies: Sets,
}

/// A member of a wheel or an archive that was added, removed or changed.
#[derive(Debug, Clone, Serialize)]
pub struct MemberChange {
    /// The member's path, with `DATE` in place of the night's date.
    pub name: String,
    /// The old size in bytes, or `None` if the member was added.
    pub before: Option<u64>,
    /// The new size in bytes, or `None` if the member was removed.
    pub after: Option<u64>,
}

/// The difference between an old and a new set of names.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sets {
    /// The names that only the new set has.
    pub added: Vec<String>,
    /// The names that only the old set has.
    pub removed: Vec<String>,
}

impl Sets {
    fn between(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Self {
        Self {
            added: new.difference(old).cloned().collect(),
            removed: old.difference(new).cloned().collect(),
        }
    }
}

/// What two nights' records say beyond their files.
#[derive(Serialize)]
pub struct Circumstances {
    #[serde(flatten)]
    pub history: Commits,
    /// The tools whose versions differ, as `cython 3.0.11 -> 3.1.0`.
    pub tools: BTreeSet<String>,
    /// The files that only one night has because their job did not succeed on the other, each with that job.
    pub unbuilt: BTreeMap<String, JobId>,
}

fn circumstances(
    snapshot: &Snapshot,
    from: Night,
    to: Night,
    history: Commits,
) -> Result<Circumstances, Error> {
    let (old, new) = (
        snapshot.manifest_or_empty(from)?,
        snapshot.manifest_or_empty(to)?,
    );
    let mut tools = BTreeSet::new();
    for job in &new.jobs {
        if let (Some(then), Some(now)) = (
            snapshot.tools_of(&old, &job.id)?,
            snapshot.tools_of(&new, &job.id)?,
        ) {
            tools.extend(now.changes_since(&then));
        }
    }
    let mut unbuilt = BTreeMap::new();
    for (has, lacks) in [(&old, &new), (&new, &old)] {
        for file in &has.files {
            if let Some(job) = file.job.as_ref().and_then(|id| lacks.job(id))
                && !job.outcome.is_success()
            {
                unbuilt.insert(file.listed.name.to_string(), job.id.clone());
            }
        }
    }
    Ok(Circumstances {
        history,
        tools,
        unbuilt,
    })
}

/// The files that a night or a commit stands for.
struct Side {
    /// For a commit, the last night that has files of it.
    night: Night,
    commit: Option<Revision>,
    files: Vec<Listed>,
}

impl Side {
    fn of(snapshot: &Snapshot, point: &Point) -> Result<Self, Error> {
        let commit = match point {
            Point::Commit(commit) => commit,
            Point::Night(night) => {
                return Ok(Self {
                    night: *night,
                    commit: None,
                    files: snapshot
                        .listed_manifest(*night)?
                        .listed()
                        .cloned()
                        .collect(),
                });
            }
        };
        // A ledger of an earlier format does not say which commits its nights have.
        let may_have = |entry: &NightEntry| {
            !snapshot.ledger.is_assessed || entry.commits.iter().any(|it| it.matches(commit))
        };
        let nights = snapshot
            .ledger
            .listed_nights()
            .filter(|(_, it)| may_have(it));
        let mut files = Vec::new();
        snapshot.each_manifest(nights.map(|(night, _)| night), |manifest| {
            files.extend(
                manifest
                    .listed()
                    .filter(|it| it.is_of_commit(commit))
                    .cloned(),
            );
        })?;
        check_commit(
            commit,
            files.iter().filter_map(|it| it.commit.as_ref()),
            "file",
        )?;
        let last = files.last().ok_or_else(|| no_commit(commit, "file"))?;
        Ok(Self {
            night: last.date,
            commit: last.commit.clone(),
            files,
        })
    }
}

/// Compares two nights or commits. It reads the summaries of large files, and downloads the other files one at a time.
///
/// If `only` has patterns, just the files whose name or target matches one of them are compared.
pub fn diff(
    channel: &Channel,
    from: &Point,
    to: &Point,
    only: &[Pattern],
    cancel: &Cancel,
) -> Result<Difference, Error> {
    let snapshot = channel.existing()?;
    let (from, to) = (Side::of(&snapshot, from)?, Side::of(&snapshot, to)?);
    let old = files_by_slot(&from.files, only);
    let new = files_by_slot(&to.files, only);
    let mut ends = [(&from, &old), (&to, &new)].map(|(side, files)| End {
        night: side.night,
        files: files.values().copied().collect(),
    });
    ends.sort_by_key(|end| (end.night, end.files.iter().map(|it| it.uploaded).min()));
    let history = commits_from_to(channel, &snapshot, &ends[0], &ends[1])?;

    let mut changed = Vec::new();
    for (slot, old_file) in &old {
        if let Some(new_file) = new.get(slot) {
            channel
                .events
                .detail(format!("comparing {}", new_file.name));
            changed.push(compare(channel, old_file, new_file, cancel)?);
        }
    }
    Ok(Difference {
        from: from.night,
        to: to.night,
        from_commit: from.commit.clone(),
        to_commit: to.commit.clone(),
        commits: history.changes.clone(),
        files: Sets {
            added: without_counterpart(&new, &old),
            removed: without_counterpart(&old, &new),
        },
        changed,
        circumstances: circumstances(&snapshot, from.night, to.night, history)?,
    })
}

/// What a file has in common with its counterparts on other nights.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    /// `NAME-PLATFORM[-VARIANT]`
    target: String,
    /// `cp311-abi3` or `.tar.gz`
    flavor: String,
}

type FilesBySlot<'a> = BTreeMap<Slot, &'a Listed>;

/// Returns the newest file for each slot. A yanked file is taken only if the slot has no other.
fn files_by_slot<'a>(files: &'a [Listed], only: &[Pattern]) -> FilesBySlot<'a> {
    let mut files: Vec<&Listed> = files
        .iter()
        .filter(|file| is_selected(file, only))
        .collect();
    // The best file of a slot comes last, and so replaces the others.
    files.sort_by_key(|file| (file.is_offered(), file.rank()));
    let mut by_slot = BTreeMap::new();
    for file in files {
        let slot = Slot {
            target: file.target(),
            flavor: file.name.flavor(),
        };
        by_slot.insert(slot, file);
    }
    by_slot
}

fn is_selected(file: &Listed, only: &[Pattern]) -> bool {
    let matches = |pattern: &Pattern| {
        pattern.matches(&file.name.to_string()) || pattern.matches(&file.target())
    };
    only.is_empty() || only.iter().any(matches)
}

/// Returns the names of the `files` whose slots `other` lacks.
fn without_counterpart(files: &FilesBySlot, other: &FilesBySlot) -> Vec<String> {
    files
        .iter()
        .filter(|(slot, _)| !other.contains_key(slot))
        .map(|(_, file)| file.name.to_string())
        .collect()
}

fn compare(
    channel: &Channel,
    from: &Listed,
    to: &Listed,
    cancel: &Cancel,
) -> Result<FileDifference, Error> {
    let [old, new] = summaries::of_pair(channel, [from, to], cancel)?;
    let (old, new) = (
        FileContents::read(from, &old)?,
        FileContents::read(to, &new)?,
    );
    Ok(FileDifference {
        from: from.name.clone(),
        to: to.name.clone(),
        size: (from.size, to.size),
        members: member_changes(&old, &new),
        tags: Sets::between(&platform_tags(from), &platform_tags(to)),
        libraries: Sets::between(&old.libraries, &new.libraries),
        symbols: Sets {
            added: new.symbols.not_in(&old.symbols)?,
            removed: old.symbols.not_in(&new.symbols)?,
        },
        dependencies: Sets::between(&old.dependencies, &new.dependencies),
    })
}

fn platform_tags(file: &Listed) -> BTreeSet<String> {
    let tags = file.name.platform_tags();
    tags.iter().map(ToString::to_string).collect()
}

fn member_changes(old: &FileContents, new: &FileContents) -> Vec<MemberChange> {
    let names: BTreeSet<&String> = old.members.keys().chain(new.members.keys()).collect();
    let mut changes = Vec::new();
    for name in names {
        let before = old.members.get(name);
        let after = new.members.get(name);
        if before != after {
            changes.push(MemberChange {
                name: name.clone(),
                before: before.map(|member| member.size),
                after: after.map(|member| member.size),
            });
        }
    }
    changes.sort_by_key(|change| {
        let before = change.before.unwrap_or(0);
        Reverse(before.abs_diff(change.after.unwrap_or(0)))
    });
    changes
}
