//! Imports loose files: those of an index, a page of links, a folder or a bucket.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use nightwheel_build::runners::remove_tree;
use nightwheel_channel::answers::retention::FileFacts;
use nightwheel_channel::format::{Intake, Listed, VersionKind};
use nightwheel_channel::{Batch, Incoming, Provenance};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{ByteSize, FileName, Night, PathValues, Timestamp, date_in, variant_of};
use nightwheel_package::stamp as package;
use serde_json::json;

use super::offer::{Fetched, Offer};
use super::request::{ImportReport, ImportRequest};
use super::selection::{self, SourceFile};
use crate::context::Context;
use crate::error::Error;
use crate::night::expectations;

const MAX_DOWNLOADS: usize = 8;
/// A commit is made once this many files or bytes are waiting, or this much time has passed. A kill loses no more.
const MAX_BATCH_FILES: usize = 1000;
const MAX_BATCH_BYTES: u64 = 2 << 30;
const MAX_BATCH_TIME: Duration = Duration::from_secs(20);

/// For an adoption in place: what the old addresses say of each file, by its name.
type InPlace<'a> = Option<&'a HashMap<String, PathValues>>;

/// An offer, and for an adoption in place, what the old addresses say of it.
#[derive(Clone, Copy)]
struct Origin<'a> {
    offer: &'a Offer,
    in_place: Option<&'a PathValues>,
}

pub(super) fn import(
    context: &Context,
    request: &ImportRequest,
    offers: &[Offer],
    in_place: InPlace,
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let mut candidates = identify(context, request, offers, in_place, report);
    if candidates.is_empty() && report.failed.is_empty() {
        return Err(Error::NothingToImport);
    }
    let projects = candidates.iter().map(|it| it.name().project()).collect();
    report.fail_unmatched(request, &projects, &context.events);
    let has_bytes_of = |Origin { offer, .. }: &Origin, own: &Listed| match offer.looks_like(own)? {
        Some(answer) => Ok(answer),
        None => Ok(request.dry_run || offer.digest(folder, &context.cancel)? == own.sha256),
    };
    selection::keep_new(
        context,
        &mut candidates,
        has_bytes_of,
        request.dry_run,
        report,
    )?;
    find_nights(context, &mut candidates, report);
    candidates.retain(|it| Some(it.facts.night) >= request.since);

    // A wheel's pins are known only once it is here, and retention keeps what they name. So this goes on until nothing more is kept.
    loop {
        let lasting =
            selection::take_lasting(context, &context.channel.snapshot()?, &mut candidates, &[])?;
        if request.dry_run {
            let mut names = HashSet::new();
            for file in lasting.iter().filter(|it| names.insert(it.name())) {
                report.add(file.name(), file.facts.night, file.facts.size);
            }
        }
        if lasting.is_empty() || request.dry_run {
            report.expired += candidates.len();
            return Ok(());
        }
        fetch_and_list(context, &lasting, folder, report)?;
    }
}

/// Reads the offers' names. The night of each is provisional.
fn identify<'a>(
    context: &Context,
    request: &ImportRequest,
    offers: &'a [Offer],
    in_place: InPlace<'a>,
    report: &mut ImportReport,
) -> Vec<SourceFile<Origin<'a>>> {
    let mut candidates = Vec::new();
    let mut seen = HashSet::new();
    for offer in offers {
        if !seen.insert((
            offer.address(),
            offer.name(),
            offer.link().is_some_and(|it| it.yanked.is_some()),
        )) {
            continue;
        }
        let name = match FileName::as_spelled(offer.name()) {
            Ok(name) if request.includes(&name.project()) => name,
            Ok(_) => continue,
            Err(error) => {
                let start = offer.name().split('-').next().unwrap_or_default().parse();
                if request.projects.is_empty()
                    || start.is_ok_and(|project| request.includes(&project))
                {
                    report.fail(offer.name(), &error, &context.events);
                }
                continue;
            }
        };
        let link = offer.link();
        let in_place = in_place.and_then(|it| it.get(offer.name()));
        let variant = in_place.and_then(|it| it.variant.clone());
        let yanked = link.and_then(|link| link.yanked.clone());
        let facts = FileFacts {
            night: context.today(),
            variant: variant.or(variant_of(name.version()).unwrap_or_default()),
            size: link.and_then(|link| link.size),
            intake: Intake::Imported,
            is_permanent: in_place.is_some()
                || VersionKind::of(name.version()) == VersionKind::Release,
            is_offered: yanked.is_none(),
            resolves: true,
            job: None,
            pins: Vec::new(),
            name,
        };
        candidates.push(SourceFile {
            facts,
            yanked,
            knows_yanks: link.is_some(),
            sha256: link.and_then(|link| link.hashes.sha256()),
            origin: Origin { offer, in_place },
        });
    }
    candidates
}

/// Gives each file the night of its version's date or of its old address, or else that of its upload time, or else today.
fn find_nights(
    context: &Context,
    candidates: &mut Vec<SourceFile<Origin>>,
    report: &mut ImportReport,
) {
    let today = context.today();
    let night_of = |candidate: &SourceFile<Origin>| -> Result<Night, Error> {
        // A version may have been dated in a zone where it is tomorrow already.
        let of_address = candidate.origin.in_place.and_then(|it| it.date);
        if let Some(night) = date_in(candidate.name().version())
            .or(of_address)
            .filter(|night| *night <= today.next())
        {
            return Ok(night.min(today));
        }
        let zone = context.config.file.schedule.timezone;
        let earliest = Timestamp::from_timestamp_secs(315_619_200).unwrap_or_default();
        let time = candidate
            .origin
            .offer
            .ask_uploaded()?
            .filter(|time| *time >= earliest);
        Ok(time.map_or(today, |time| zone.night_at(time).min(today)))
    };
    let Ok(nights) = in_parallel(candidates, MAX_DOWNLOADS, |it| {
        Ok::<_, Infallible>(night_of(it))
    });
    let mut nights = nights.into_iter();
    candidates.retain_mut(|candidate| match nights.next() {
        Some(Err(error)) => {
            report.fail(candidate.name(), &error, &context.events);
            false
        }
        night => {
            candidate.facts.night = night.and_then(Result::ok).unwrap_or(today);
            true
        }
    });
}

fn fetch_and_list(
    context: &Context,
    candidates: &[SourceFile<Origin>],
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let mut nights = Vec::from_iter(candidates.iter().map(|it| it.facts.night));
    nights.dedup();
    let expectations = expectations::of_uploads(context, &nights)?;
    let barred = context
        .channel
        .snapshot()?
        .barred_contents(candidates.iter().map(SourceFile::name))?;
    let mut batch: Vec<Incoming> = Vec::new();
    let mut batch_start = Instant::now();
    let (mut done, mut total_bytes, mut width) = (0, 0, MAX_DOWNLOADS);
    while done < candidates.len() {
        fs_err::create_dir_all(folder)?;
        let some = &candidates[done..candidates.len().min(done + width)];
        done += some.len();
        let Ok(results) = in_parallel(some, MAX_DOWNLOADS, |it| {
            Ok::<_, Infallible>(fetch(context, it, folder))
        });
        for (candidate, result) in some.iter().zip(results) {
            match result {
                Ok(file) if selection::was_removed(context, &barred, &file.record.listed) => {
                    report.expired += 1;
                }
                Ok(file) => batch.push(file),
                Err(error) => report.fail(candidate.name(), &error, &context.events),
            }
        }
        let bytes: u64 = batch.iter().map(|it| it.record.listed.size).sum();
        // Small files are taken many at a time, so that the threads seldom wait for each other.
        let are_small = bytes < (batch.len() as u64) << 20;
        width = if are_small {
            16 * MAX_DOWNLOADS
        } else {
            MAX_DOWNLOADS
        };
        if done == candidates.len()
            || batch.len() >= MAX_BATCH_FILES
            || bytes >= MAX_BATCH_BYTES
            || batch_start.elapsed() >= MAX_BATCH_TIME
        {
            let batch = Batch::from(std::mem::take(&mut batch));
            let refused = context.channel.import(&batch, &expectations)?;
            selection::report_listed(context, &batch.files, &refused, report);
            remove_tree(folder)?;
            total_bytes += bytes;
            context.events.note(format!(
                "{done} of {} files, {}",
                candidates.len(),
                ByteSize(total_bytes)
            ));
            batch_start = Instant::now();
        }
    }
    Ok(())
}

/// Downloads and audits one file.
fn fetch(
    context: &Context,
    candidate: &SourceFile<Origin>,
    folder: &Path,
) -> Result<Incoming, Error> {
    let (Origin { offer, in_place }, provisional) = (candidate.origin, &candidate.facts);
    let Fetched { path, uploaded } = offer.fetch(folder, &context.cancel)?;
    let described = package::describe_as_is(&path, provisional.name.clone())?;
    let mut file = described.artifact;
    if let Some(warning) = described.warning {
        context.events.warn(warning);
    }
    if let Some(values) = in_place {
        file.variant = values.variant.clone().or(file.variant);
        file.commit.clone_from(&values.commit);
    }
    let stated = offer.link().and_then(|link| link.requires_python.clone());
    file.requires_python = stated.or(file.requires_python);

    let uploaded = uploaded.unwrap_or_else(|| context.channel.clock.now());
    let provenance = Provenance {
        runner: "import".into(),
        parameters: json!({ "date": provisional.night }),
        inputs: vec![
            json!({ "name": file.name, "uri": offer.uri(), "digest": { "sha256": file.sha256 } }),
        ],
        started: uploaded,
    };
    let yanked = candidate.yanked.clone();
    let incoming = Incoming::imported(
        file,
        provisional.night,
        yanked,
        described.summary,
        &provenance,
    );
    Ok(match offer {
        Offer::Object(stored) if in_place.is_some() => incoming.adopted_at(stored.key.clone()),
        _ => incoming,
    })
}
