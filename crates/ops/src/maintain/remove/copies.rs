//! Finds the files that hold the same contents as the ones that an operator has named.

use std::collections::{BTreeSet, HashSet};

use nightwheel_channel::Snapshot;
use nightwheel_channel::format::Listed;
use nightwheel_core::{Digest, ProjectName};
use nightwheel_package::stamp as package;

use crate::context::Context;
use crate::error::Error;

/// Stamping changes a file's size by less than this many bytes, apart from its paths.
const MAX_STAMP_BYTES: u64 = 4096;

/// Returns `named` and their copies, each with the digest of its contents if that can be known.
///
/// Pruned copies count too: they are served during their grace period, and a mirror may keep them for longer.
pub(super) fn with_copies(
    context: &Context,
    snapshot: &Snapshot,
    mut named: Vec<Listed>,
) -> Result<Vec<Listed>, Error> {
    let mut builds = HashSet::new();
    for file in &mut named {
        fill_in_contents(context, snapshot, file)?;
        builds.extend(build_of(snapshot, file)?);
    }
    let contents: HashSet<Digest> = named.iter().filter_map(|file| file.contents).collect();
    let projects: BTreeSet<ProjectName> = named.iter().map(|it| it.name.project()).collect();

    let mut copies = Vec::new();
    for project in &projects {
        let may_be_copy = |file: &Listed| match file.contents {
            _ if named.iter().any(|it| it.name == file.name) => false,
            Some(digest) if contents.contains(&digest) => true,
            // Records that have no digest cannot be compared until the files have been read.
            _ => named.iter().any(|it| resembles(it, file)),
        };
        for mut file in snapshot.list_where(project, may_be_copy)? {
            fill_in_contents(context, snapshot, &mut file)?;
            if file
                .contents
                .is_some_and(|digest| contents.contains(&digest))
                || build_of(snapshot, &file)?.is_some_and(|build| builds.contains(&build))
            {
                copies.push(file);
            }
        }
    }
    named.extend(copies);
    named.sort_by(|a, b| (a.date, a.rank()).cmp(&(b.date, b.rank())));
    Ok(named)
}

fn resembles(a: &Listed, b: &Listed) -> bool {
    a.target() == b.target()
        && a.name.flavor() == b.name.flavor()
        && a.size.abs_diff(b.size) <= MAX_STAMP_BYTES + a.size / 100
}

/// Reads a file whose record has no digest of its contents, if the store still has it.
fn fill_in_contents(
    context: &Context,
    snapshot: &Snapshot,
    file: &mut Listed,
) -> Result<(), Error> {
    if file.contents.is_none() && context.channel.store.head(&file.key())?.is_some() {
        let folder = context.config.work.scratch().map_err(Error::WorkFolder)?;
        let path = folder.path().join(file.name.to_string());
        // A damaged file must not be harder to remove than a sound one.
        if snapshot.download(file, &path).is_ok() {
            file.contents = package::contents_of(&path, &file.name).ok();
        }
    }
    Ok(())
}

/// Returns a value that a job's file shares with those that were stamped from the same build.
fn build_of(snapshot: &Snapshot, file: &Listed) -> Result<Option<String>, Error> {
    let mut night = file.date;
    let mut uploaded = file.uploaded;
    let manifest = snapshot.manifest_or_empty(night)?;
    let Some(job) = manifest.job_of_file(&file.name).map(|job| &job.id) else {
        return Ok(None);
    };
    let mut started = None;
    loop {
        let manifest = snapshot.manifest_or_empty(night)?;
        let Some(attempt) = manifest.job(job).and_then(|it| it.success_before(uploaded)) else {
            break;
        };
        (started, uploaded) = (Some(attempt.started), attempt.started);
        match attempt.reused.filter(|earlier| *earlier < night) {
            Some(earlier) => night = earlier,
            None => break,
        }
    }
    let (project, flavor) = (file.name.project(), file.name.flavor());
    Ok(started.map(|started| format!("{job} {started} {project} {flavor}")))
}
