//! Imports another channel, night by night, with its manifests and logs.

use std::convert::Infallible;
use std::path::Path;

use super::request::{ImportReport, ImportRequest};
use super::selection::{self, Candidate};
use crate::channel::{ForeignNight, Snapshot};
use crate::model::{Listed, Night};
use crate::ops::context::Context;
use crate::ops::error::Error;
use crate::runners::remove_tree;
use crate::support::parallel::in_parallel;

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
        let record = source.night_or_empty(*night)?;
        let files = record.manifest.files.iter().filter(|file| {
            request.includes(&file.listed.name.project()) && file.listed.date == *night
        });
        candidates.extend(files.map(|file| Candidate {
            record: file.clone(),
            sha256: Some(file.listed.sha256),
            origin: (),
        }));
    }
    selection::keep_new(context, &mut candidates, request.dry_run, report)?;
    let kept = Vec::from_iter(
        source
            .ledger
            .listed_nights()
            .filter(|(_, entry)| entry.kept)
            .map(|(night, _)| night),
    );
    let own = context.channel.snapshot()?;
    let lasting = selection::take_lasting(context, &own, &mut candidates, &kept)?;
    report.expired += candidates.len();
    if request.dry_run {
        for file in &lasting {
            report.add(&file.record.listed);
        }
        return Ok(());
    }

    let gone = take_down_removed(context, request, source, &own)?;
    let last_expired = candidates.iter().map(|it| it.record.listed.date).max();
    for (index, night) in nights.iter().enumerate() {
        let files = Vec::from_iter(lasting.iter().filter(|it| it.record.listed.date == *night));
        let is_here = own
            .ledger
            .nights
            .get(night)
            .is_some_and(crate::model::NightEntry::is_listed);
        // A night on which every job failed has no files, and its logs are worth as much as the files of its neighbours.
        let is_wanted = request.projects.is_empty()
            && Some(*night) > last_expired
            && !own.ledger.is_pruned(*night);
        if files.is_empty() && !(is_wanted || is_here && !own.ledger.is_pruned(*night)) {
            continue;
        }
        copy_night(context, source, *night, &files, folder, report)?;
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
    source: &Snapshot,
    date: Night,
    files: &[&Candidate<()>],
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    fs_err::create_dir_all(folder)?;
    let Ok(results) = in_parallel(files, MAX_DOWNLOADS, |it| {
        Ok::<_, Infallible>(source.fetch_whole(&it.record, folder, &context.cancel))
    });
    let mut night = ForeignNight {
        source,
        record: source.night_or_empty(date)?,
        failed: Vec::new(),
    };
    let mut arrivals = Vec::new();
    for (file, result) in files.iter().zip(results) {
        match result {
            Ok(arrival) => arrivals.push(arrival),
            Err(error) => {
                report.fail(file.name(), &error, &context.events);
                night.failed.push(file.name().clone());
            }
        }
    }
    let refused = context
        .channel
        .mirror_night(&night, &arrivals, folder, &context.cancel)?;
    selection::report_arrivals(context, &arrivals, &refused, report);
    Ok(remove_tree(folder)?)
}

/// Removes the files that the source has taken down with `remove`, as after a leak. Returns all the files that are gone from it.
fn take_down_removed(
    context: &Context,
    request: &ImportRequest,
    source: &Snapshot,
    own: &Snapshot,
) -> Result<Vec<Listed>, Error> {
    let mut gone = Vec::new();
    for project in source
        .ledger
        .projects
        .keys()
        .filter(|project| request.includes(project))
    {
        gone.extend(source.list_where(project, |file| {
            file.pruned && Some(file.date) >= request.since
        })?);
    }
    let here = own.files_by_name(gone.iter().map(|file| &file.name))?;
    for file in &gone {
        if let Some(copy) = here
            .get(&file.name)
            .filter(|copy| !copy.pruned && copy.sha256 == file.sha256)
            && let Some(removal) = source
                .night_or_empty(file.date)?
                .supplement
                .removed
                .iter()
                .find(|it| it.name == file.name)
        {
            context
                .channel
                .remove(std::slice::from_ref(copy), &removal.reason)?;
            context
                .events
                .note(format!("removed {}, as the source has", file.name));
        }
    }
    Ok(gone)
}
