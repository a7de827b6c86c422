//! Decides which of a source's files are new to the channel, and worth fetching.

use std::collections::HashSet;

use nightwheel_channel::answers::retention::FileFacts;
use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Incoming, Snapshot};
use nightwheel_core::{Digest, FileName, Night};

use super::request::ImportReport;
use crate::context::Context;
use crate::error::Error;

/// A file of the source, as far as it is known before it is fetched.
pub(super) struct SourceFile<T> {
    pub(super) facts: FileFacts,
    /// The digest that the source states.
    pub(super) sha256: Option<Digest>,
    /// The reason why the source has yanked it.
    pub(super) yanked: Option<String>,
    /// What fetches it.
    pub(super) origin: T,
}

impl<T> SourceFile<T> {
    pub(super) fn name(&self) -> &FileName {
        &self.facts.name
    }
}

/// Leaves out the files whose names the channel has, and yanks those of them that the source has yanked since.
pub(super) fn keep_new<T>(
    context: &Context,
    candidates: &mut Vec<SourceFile<T>>,
    dry_run: bool,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let known = context
        .channel
        .snapshot()?
        .files_by_name(candidates.iter().map(SourceFile::name))?;
    let mut seen = HashSet::new();
    let mut yanks = Vec::new();
    candidates.retain(|candidate| {
        // A pure wheel is often in the index of every variant.
        if !seen.insert((candidate.name().clone(), candidate.sha256)) {
            return false;
        }
        let Some(own) = known.get(candidate.name()) else {
            return true;
        };
        if candidate.sha256.is_some_and(|digest| digest != own.sha256) {
            report.fail(&own.name, &Error::NameHasOtherBytes, &context.events);
        } else if own.pruned {
            report.expired += 1;
        } else {
            report.known += 1;
            let reason = candidate.yanked.clone().filter(|_| own.yanked.is_none());
            yanks.extend(reason.map(|reason| (reason, (own.date, own.name.clone()))));
        }
        false
    });
    yanks.sort_by(|a, b| a.0.cmp(&b.0));
    for alike in yanks.chunk_by(|a, b| a.0 == b.0) {
        let files = Vec::from_iter(alike.iter().map(|(_, file)| file.clone()));
        if !dry_run {
            context.channel.yank(&files, Some(&alike[0].0))?;
        }
        report
            .yanked
            .extend(files.into_iter().map(|(_, name)| name));
    }
    Ok(())
}

/// Whether the file has contents that `remove` has taken down here, which is then noted.
pub(super) fn was_removed(context: &Context, barred: &HashSet<Digest>, file: &Listed) -> bool {
    let was_removed = file.contents.is_some_and(|digest| barred.contains(&digest));
    if was_removed {
        let name = &file.name;
        context.events.note(format!(
            "left out {name}, whose contents were removed from this channel"
        ));
    }
    was_removed
}

/// Takes the files that retention would keep out of `candidates`, newest night first.
pub(super) fn take_lasting<T>(
    context: &Context,
    snapshot: &Snapshot,
    candidates: &mut Vec<SourceFile<T>>,
    kept: &[Night],
) -> Result<Vec<SourceFile<T>>, channel::Error> {
    let expired = match &context.config.file.retention {
        Some(policy) => {
            snapshot.expired_at_once(policy, candidates.iter().map(|it| it.facts.clone()), kept)?
        }
        None => HashSet::new(),
    };
    let mut lasting = Vec::from_iter(candidates.extract_if(.., |it| !expired.contains(it.name())));
    lasting.sort_by_key(|it| std::cmp::Reverse(it.facts.night));
    Ok(lasting)
}

/// Adds files that have been committed to the report. The `refused` ones lost their names to other bytes meanwhile.
pub(super) fn report_listed(
    context: &Context,
    files: &[Incoming],
    refused: &[FileName],
    report: &mut ImportReport,
) {
    let mut listed = HashSet::new();
    for file in files.iter().map(|file| &file.record.listed) {
        // Of two files with one name, the first was listed.
        let has_twin = files
            .iter()
            .filter(|other| refused.contains(&file.name) && other.record.listed.name == file.name)
            .count()
            > 1;
        let is_first = listed.insert(&file.name);
        if refused.contains(&file.name) && !(has_twin && is_first) {
            report.fail(&file.name, &Error::NameHasOtherBytes, &context.events);
        } else if is_first {
            report.add(&file.name, file.date, Some(file.size));
        }
    }
}
