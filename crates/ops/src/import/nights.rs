//! Imports another channel, night by night, with its manifests and logs.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;

use nightwheel_build::runners::remove_tree;
use nightwheel_channel::answers::retention::FileFacts;
use nightwheel_channel::format::{FileRecord, Intake, Listed};
use nightwheel_channel::{Batch, ForeignNight, Snapshot, Takedown};
use nightwheel_core::Night;
use nightwheel_core::parallel::in_parallel;

use super::request::{ImportReport, ImportRequest};
use super::selection::{self, SourceFile};
use crate::context::Context;
use crate::error::Error;
use crate::maintain::remove::take_down;

const MAX_DOWNLOADS: usize = 8;

pub(super) fn import(
    context: &Context,
    request: &ImportRequest,
    source: &Snapshot,
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let nights = source.ledger.listed_nights().rev().map(|(night, _)| night);
    let nights = Vec::from_iter(nights.filter(|night| Some(*night) >= request.since));
    let mut candidates = Vec::new();
    for night in &nights {
        let record = source.manifest_or_empty(*night)?;
        let files = record.files.iter().filter(|file| {
            request.includes(&file.listed.name.project()) && file.listed.date == *night
        });
        for file in files {
            let origin = file.clone();
            candidates.push(SourceFile {
                facts: FileFacts {
                    resolves: true,
                    is_permanent: file.listed.is_release(),
                    intake: file.intake.max(Intake::Mirrored),
                    ..FileFacts::of(&origin, &record)
                },
                sha256: Some(file.listed.sha256),
                yanked: file.listed.yanked.clone(),
                knows_yanks: true,
                origin,
            });
        }
    }
    report.fail_unmatched(
        request,
        &source.ledger.projects.keys().cloned().collect(),
        &context.events,
    );
    let has_bytes_of = |file: &FileRecord, own: &Listed| Ok(file.listed.sha256 == own.sha256);
    selection::keep_new(
        context,
        &mut candidates,
        has_bytes_of,
        request.dry_run,
        report,
    )?;
    let kept = Vec::from_iter(
        source
            .ledger
            .listed_nights()
            .filter(|(_, entry)| entry.kept)
            .map(|(night, _)| night),
    );
    let mut gone = gone_from(source, request)?;
    follow_removals(context, source, &gone, request.dry_run)?;
    gone.retain(|file| Some(file.date) >= request.since);
    let own = context.channel.snapshot()?;
    let barred = own.barred_contents(candidates.iter().map(SourceFile::name))?;
    let removed_here = candidates.extract_if(.., |it| {
        selection::was_removed(context, &barred, &it.origin.listed)
    });
    report.expired += removed_here.count();
    let lasting = selection::take_lasting(context, &own, &mut candidates, &kept)?;
    report.expired += candidates.len();
    if request.dry_run {
        for file in &lasting {
            report.add(file.name(), file.facts.night, file.facts.size);
        }
        return Ok(());
    }

    let here = own.files_by_name(gone.iter().map(|file| &file.name))?;
    let is_lacking = |file: &&Listed| {
        file.removed.is_none() && here.get(&file.name).is_none_or(|copy| copy.pruned)
    };
    let lacking: BTreeSet<Night> = gone.iter().filter(is_lacking).map(|it| it.date).collect();
    let last_expired = candidates.iter().map(|it| it.facts.night).max();
    for (index, night) in nights.iter().enumerate() {
        let files = Vec::from_iter(lasting.iter().filter(|it| it.facts.night == *night));
        let is_here = own
            .ledger
            .nights
            .get(night)
            .is_some_and(nightwheel_channel::format::NightEntry::is_listed);
        // A night on which every job failed has no files, and its logs are worth as much as the files of its neighbours.
        let is_wanted = request.projects.is_empty()
            && Some(*night) > last_expired
            && !own.ledger.is_pruned(*night);
        if files.is_empty() && !(is_wanted || is_here && !own.ledger.is_pruned(*night)) {
            continue;
        }
        let foreign = ForeignNight {
            source,
            record: source.manifest_or_empty(*night)?,
            lacks_pruned_files: lacking.contains(night),
            failed: Vec::new(),
        };
        copy_night(context, foreign, &files, folder, report)?;
        if !files.is_empty() {
            context.events.note(format!(
                "{night}: {} files; {} of {} nights",
                files.len(),
                index + 1,
                nights.len()
            ));
        }
    }
    Ok(context
        .channel
        .mirror_ledger(source, &gone, request.since)?)
}

fn copy_night(
    context: &Context,
    mut night: ForeignNight,
    files: &[&SourceFile<FileRecord>],
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    fs_err::create_dir_all(folder)?;
    let source = night.source;
    let Ok(results) = in_parallel(files, MAX_DOWNLOADS, |it| {
        Ok::<_, Infallible>(source.fetch_whole(&it.origin, folder, &context.cancel))
    });
    let mut batch = Batch::default();
    for (file, result) in files.iter().zip(results) {
        match result {
            Ok(fetched) => batch.files.push(fetched),
            Err(error) => {
                report.fail(file.name(), &error, &context.events);
                night.failed.push(file.name().clone());
            }
        }
    }
    let mirrored = context
        .channel
        .mirror_night(&night, &batch, folder, &context.cancel)?;
    selection::report_listed(context, &batch.files, &mirrored.refused, report);
    for (key, error) in &mirrored.lacking {
        report.fail(key, error, &context.events);
    }
    Ok(remove_tree(folder)?)
}

/// Returns the files that the source has pruned or removed.
fn gone_from(source: &Snapshot, request: &ImportRequest) -> Result<Vec<Listed>, Error> {
    let mut gone = Vec::new();
    for project in source
        .ledger
        .projects
        .keys()
        .filter(|it| request.includes(it))
    {
        gone.extend(source.list_where(project, |file| file.pruned)?);
    }
    Ok(gone)
}

/// Takes down what the source has taken down with `remove`, however old it is.
fn follow_removals(
    context: &Context,
    source: &Snapshot,
    gone: &[Listed],
    dry_run: bool,
) -> Result<(), Error> {
    let own = context.channel.snapshot()?;
    let here = own.files_by_name(gone.iter().map(|file| &file.name))?;
    let mut takedown = Takedown::default();
    for file in gone {
        if let Some(copy) = here.get(&file.name).filter(|it| it.sha256 == file.sha256)
            && let Some(reason) = source.removal_reason(file)?
        {
            let mut removed = copy.to_removed(&reason);
            removed.contents = file.contents;
            takedown.files.extend((removed != *copy).then_some(removed));
        }
    }
    for (night, entry) in &own.ledger.nights {
        if let Some(theirs) = source.ledger.nights.get(night) {
            takedown
                .logs
                .extend(&theirs.removed_logs - &entry.removed_logs);
        }
    }
    if takedown.files.is_empty() && takedown.logs.is_empty() {
        return Ok(());
    }
    let report = take_down(context, &own, takedown, dry_run)?;
    let verb = if dry_run { "would remove" } else { "removed" };
    let files = report.removed.iter().map(ToString::to_string);
    for name in files.chain(report.logs.iter().map(ToString::to_string)) {
        context
            .events
            .note(format!("{verb} {name}, as the source has"));
    }
    Ok(())
}
