//! Decides which of a source's files are new to the channel, and worth fetching.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use nightwheel_channel::answers::retention::FileFacts;
use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Incoming, Snapshot};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, FileName, Night};

use super::request::ImportReport;
use crate::context::Context;
use crate::error::Error;
use crate::index::MAX_REQUESTS;

/// A file of the source, as far as it is known before it is fetched.
pub(super) struct SourceFile<T> {
    pub(super) facts: FileFacts,
    /// The digest that the source states.
    pub(super) sha256: Option<Digest>,
    /// The reason why the source has yanked it.
    pub(super) yanked: Option<String>,
    /// Whether the source says anything of yanks. A file in a folder with no index does not.
    pub(super) knows_yanks: bool,
    /// What fetches it.
    pub(super) origin: T,
}

impl<T> SourceFile<T> {
    pub(super) fn name(&self) -> &FileName {
        &self.facts.name
    }
}

/// Leaves out the files whose names the channel has, and has the channel follow the source's yanks of them.
///
/// `has_bytes_of` is asked about each such file that has no SHA-256.
pub(super) fn keep_new<T: Sync>(
    context: &Context,
    candidates: &mut Vec<SourceFile<T>>,
    has_bytes_of: impl Fn(&T, &Listed) -> Result<bool, Error> + Sync,
    dry_run: bool,
    report: &mut ImportReport,
) -> Result<(), Error> {
    merge_copies(candidates);
    let known = context
        .channel
        .snapshot()?
        .files_by_name(candidates.iter().map(SourceFile::name))?;
    let named = Vec::from_iter(candidates.extract_if(.., |it| known.contains_key(it.name())));
    let Ok(answers) = in_parallel(&named, MAX_REQUESTS, |file| {
        let own = &known[file.name()];
        Ok::<_, Infallible>(match file.sha256 {
            Some(digest) => Ok(digest == own.sha256),
            None if own.pruned => Ok(true),
            None => has_bytes_of(&file.origin, own),
        })
    });
    let mut seen = HashSet::new();
    let mut yanks = Vec::new();
    for (file, is_same) in named.iter().zip(answers) {
        let own = &known[file.name()];
        match is_same {
            Err(error) => report.fail(&own.name, &error, &context.events),
            Ok(false) => report.fail(&own.name, &Error::NameHasOtherBytes, &context.events),
            Ok(true) if !seen.insert(&own.name) => {}
            Ok(true) if own.pruned => report.expired += 1,
            Ok(true) => {
                report.known += 1;
                if file.knows_yanks && own.would_follow_yank(file.yanked.as_deref()) {
                    match (&own.yanked, &file.yanked) {
                        (None, _) => report.yanked.push(own.name.clone()),
                        (_, None) => report.unyanked.push(own.name.clone()),
                        _ => {}
                    }
                    yanks.push((own, file.yanked.as_deref()));
                }
            }
        }
    }
    if !dry_run && !yanks.is_empty() {
        context.channel.follow_yanks(&yanks)?;
    }
    Ok(())
}

/// A pure wheel is often in the index of every variant. One copy of each stated digest stays, and a yank of any copy counts for all.
fn merge_copies<T>(candidates: &mut Vec<SourceFile<T>>) {
    let yanked = candidates
        .iter()
        .filter_map(|it| Some((it.name().clone(), it.yanked.clone()?)));
    let yanked: HashMap<FileName, String> = yanked.collect();
    let mut seen = HashSet::new();
    candidates.retain_mut(|file| {
        file.yanked = yanked.get(file.name()).cloned();
        file.sha256
            .is_none_or(|digest| seen.insert((file.name().clone(), digest)))
    });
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
    let mut refusals = HashMap::new();
    for name in refused {
        *refusals.entry(name).or_insert(0) += 1;
        report.fail(name, &Error::NameHasOtherBytes, &context.events);
    }
    // Of several files with one name, the first was listed unless all were refused.
    let mut listed: HashSet<FileName> = report.imported.iter().map(|it| it.name.clone()).collect();
    for file in files.iter().map(|file| &file.record.listed) {
        let copies = || {
            files
                .iter()
                .filter(|it| it.record.listed.name == file.name)
                .count()
        };
        if refusals
            .get(&file.name)
            .is_none_or(|count| *count < copies())
            && listed.insert(file.name.clone())
        {
            report.add(&file.name, file.date, Some(file.size));
        }
    }
}
