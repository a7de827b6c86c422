//! A removal, from top to bottom.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_channel::format::Listed;
use nightwheel_channel::verify::cache_age;
use nightwheel_channel::{self as channel, Snapshot, Takedown};
use nightwheel_core::{Digest, FileName, Key, Night, Pattern};
use serde::Serialize;

use super::copies::with_copies;
use super::duplicates;
use crate::context::Context;
use crate::error::Error;
use crate::maintain::consequences::warn_of_broken_nights;
use crate::warning::Warning;

/// What an operator wants gone.
pub struct RemoveRequest {
    /// Patterns for file names.
    pub files: Vec<Pattern>,
    /// Patterns for the jobs and checks whose logs go.
    pub logs: Vec<Pattern>,
    /// The night of those logs. With none, they go from every night.
    pub date: Option<Night>,
    /// Whether the contents may stay under their other names, and be published again.
    pub only_named: bool,
    pub reason: String,
    pub dry_run: bool,
}

/// What was taken down, or in a dry run would be. It serializes as `remove --json` prints it.
#[derive(Debug, Default, Serialize)]
pub struct RemoveReport {
    pub removed: Vec<FileName>,
    /// Those of `removed` that were not named, and hold the same contents.
    pub copies: Vec<FileName>,
    /// Other objects that have the name and the bytes of a file that was adopted in place.
    pub duplicates: Vec<Key>,
    pub logs: Vec<Key>,
    pub debug_files: Vec<Key>,
    /// Unpublished builds with the same inputs: keys in the store, and paths in the work folder.
    pub staged: Vec<String>,
    /// How long a cache may keep a copy, if the store says so.
    pub cache_seconds: Option<u64>,
}

pub fn remove(context: &Context, request: &RemoveRequest) -> Result<RemoveReport, Error> {
    let channel = &context.channel;
    let mut snapshot = channel.existing()?;
    if !request.dry_run {
        snapshot = channel.open_for_writing()?;
    }
    let named = named_files(&snapshot, &request.files)?;
    let names: HashSet<FileName> = named.iter().map(|file| file.name.clone()).collect();
    let mut files = with_copies(context, &snapshot, named)?;
    if request.only_named {
        // Copies that were removed earlier stop barring the contents too.
        files.retain(|file| names.contains(&file.name) || file.removed.is_some());
        for file in &mut files {
            file.contents = None;
        }
    }
    let reason = context.secrets.mask(&request.reason);
    let takedown = Takedown {
        files: files.iter().map(|file| file.to_removed(&reason)).collect(),
        logs: named_logs(&snapshot, request)?,
        ..Takedown::default()
    };
    let mut report = take_down(context, &snapshot, takedown, request.dry_run)?;
    warn_of_broken_nights(context, &snapshot.ledger, &[])?;
    report.copies.clone_from(&report.removed);
    report.copies.retain(|name| !names.contains(name));
    let mut of_same_jobs = others_of_same_jobs(&snapshot, &files)?;
    for file in other_builds(&snapshot, &files)? {
        of_same_jobs.remove(&file.to_string());
        context.events.warn_about(&Warning::OtherBuildStays(file));
    }
    for file in of_same_jobs.into_values() {
        context
            .events
            .warn_about(&Warning::FileOfSameJobStays(file));
    }
    Ok(report)
}

/// Takes down exactly these files and logs, with the files' duplicates, and the logs, debug files and staged copies of their builds.
pub(crate) fn take_down(
    context: &Context,
    snapshot: &Snapshot,
    mut takedown: Takedown,
    dry_run: bool,
) -> Result<RemoveReport, Error> {
    let channel = &context.channel;
    let Builds { logs, inputs } = builds_of(snapshot, &takedown.files)?;
    takedown.logs.extend(logs);
    takedown.duplicates = duplicates::of_adopted(context, &takedown.files)?;
    let staged = context
        .staging
        .find_copies(channel, &inputs, &takedown.files)?;
    let mut report = RemoveReport {
        removed: takedown.files.iter().map(|it| it.name.clone()).collect(),
        duplicates: takedown.duplicates.clone(),
        logs: takedown.logs.iter().cloned().collect(),
        debug_files: snapshot.debug_files_only_of(&takedown.files)?,
        staged: staged.iter().map(ToString::to_string).collect(),
        ..RemoveReport::default()
    };
    for key in takedown
        .files
        .iter()
        .map(Listed::key)
        .chain(report.logs.clone())
    {
        let headers = channel.store.head(&key)?.and_then(|head| head.headers);
        let cache_control = headers.map(|(_, it)| it).filter(|it| !it.is_empty());
        report.cache_seconds = report
            .cache_seconds
            .max(cache_control.map(|it| cache_age(&it)));
    }
    let page_delay = channel.store.page_delay();
    if !page_delay.is_zero() {
        report.cache_seconds = Some(page_delay.as_secs());
    }
    if !dry_run {
        // These go first: once the files are unlisted, nothing says which inputs they had.
        for copy in &staged {
            copy.delete()?;
        }
        channel.remove(&takedown)?;
    }
    Ok(report)
}

fn named_files(snapshot: &Snapshot, patterns: &[Pattern]) -> Result<Vec<Listed>, Error> {
    let matches = |pattern: &Pattern, file: &Listed| pattern.matches(&file.name.to_string());
    let is_named = |file: &Listed| patterns.iter().any(|it| matches(it, file));
    let mut files = Vec::new();
    for project in snapshot.ledger.projects.keys() {
        files.extend(snapshot.list_where(project, is_named)?);
    }
    match patterns
        .iter()
        .find(|it| !files.iter().any(|file| matches(it, file)))
    {
        Some(pattern) => Err(channel::Error::NoSuch(format!("file `{pattern}`")).into()),
        None => Ok(files),
    }
}

fn named_logs(snapshot: &Snapshot, request: &RemoveRequest) -> Result<BTreeSet<Key>, Error> {
    let mut logs = BTreeSet::new();
    if request.logs.is_empty() {
        return Ok(logs);
    }
    let nights = snapshot.ledger.nights.iter();
    let nights = nights.filter(|(night, _)| request.date.is_none_or(|date| date == **night));
    for (_, entry) in nights.clone() {
        logs.extend(entry.removed_logs.iter().cloned());
    }
    snapshot.each_manifest(nights.map(|(night, _)| *night), |manifest| {
        logs.extend(manifest.logs().into_iter().cloned());
    })?;
    let matches =
        |pattern: &Pattern, log: &Key| log.job_of_log().is_some_and(|id| pattern.matches(id));
    logs.retain(|log| request.logs.iter().any(|it| matches(it, log)));
    match request
        .logs
        .iter()
        .find(|it| !logs.iter().any(|log| matches(it, log)))
    {
        Some(pattern) => Err(channel::Error::NoSuch(format!("log of `{pattern}`")).into()),
        None => Ok(logs),
    }
}

/// What the attempts that published some files have left beside them.
#[derive(Default)]
struct Builds {
    logs: BTreeSet<Key>,
    inputs: BTreeSet<Digest>,
}

fn builds_of(snapshot: &Snapshot, files: &[Listed]) -> Result<Builds, Error> {
    let mut builds = Builds::default();
    for file in files {
        let manifest = snapshot.manifest_or_empty(file.date)?;
        let job = manifest.job_of_file(&file.name);
        let Some((job, success)) = job.and_then(|it| Some((it, it.success_before(file.uploaded)?)))
        else {
            continue;
        };
        // The tries before the success had the same inputs, and may have printed as much.
        let tries = job
            .attempts
            .iter()
            .filter(|it| it.inputs == success.inputs && it.started <= success.started);
        builds
            .logs
            .extend(tries.filter_map(|attempt| attempt.log.clone()));
        builds.inputs.extend(success.inputs);
    }
    Ok(builds)
}

/// Returns the files that stay on the nights of the removed ones and came from their jobs, by name.
fn others_of_same_jobs(
    snapshot: &Snapshot,
    removed: &[Listed],
) -> Result<BTreeMap<String, FileName>, Error> {
    let mut names = BTreeMap::new();
    for night in BTreeSet::from_iter(removed.iter().map(|file| file.date)) {
        let manifest = snapshot.manifest_or_empty(night)?;
        let (going, staying): (Vec<_>, Vec<_>) = (manifest.files.iter())
            .partition(|file| removed.iter().any(|it| it.name == file.listed.name));
        for file in staying {
            if file.job.is_some() && going.iter().any(|it| it.job == file.job) {
                names.insert(file.listed.name.to_string(), file.listed.name.clone());
            }
        }
    }
    Ok(names)
}

/// Returns the files that stay, although they differ from a removed one only in their build number, or are of the same commit and target.
fn other_builds(snapshot: &Snapshot, removed: &[Listed]) -> Result<Vec<FileName>, Error> {
    let is_other_build = |file: &Listed| {
        let is_alike = |it: &Listed| {
            it.name.same_but_build(&file.name)
                || (it.commit.is_some() && it.commit == file.commit && it.target() == file.target())
        };
        !file.pruned
            && removed.iter().all(|it| it.name != file.name)
            && removed.iter().any(is_alike)
    };
    let mut names = Vec::new();
    for project in removed
        .iter()
        .map(|it| it.name.project())
        .collect::<BTreeSet<_>>()
    {
        names.extend(
            snapshot
                .list_where(&project, is_other_build)?
                .into_iter()
                .map(|it| it.name),
        );
    }
    Ok(names)
}
