//! An upload, from top to bottom.

use std::collections::BTreeMap;

use nightwheel_build::runners::Fleet;
use nightwheel_channel::format::{Expectation, Ledger, Listed};
use nightwheel_channel::{
    self as channel, Numbered, Origin, Packaged, Provenance, Publisher, Snapshot, UpcomingSiblings,
};
use nightwheel_core::{Key, Night, Platform};
use nightwheel_package::stamp::{Package, Stamp};
use serde_json::json;

use super::candidates::{THREADS, audit_all};
use super::request::{UploadRequest, UploadedFile};
use crate::context::Context;
use crate::error::Error;
use crate::night::expectations;
use crate::night::finish::{NightResult, finish_night};
use crate::night::housekeeping::clean_work_folder;
use crate::night::notify::compose as notices;
use crate::tracks::Preview;

/// What an upload did, or in a dry run would do.
#[derive(Default)]
pub struct UploadReport {
    pub files: Vec<UploadedFile>,
    /// How each night that got files stands now. A dry run leaves the statuses empty.
    pub nights: BTreeMap<Night, NightResult>,
    /// How to install the files, if they have gone into a preview.
    pub preview: Option<Preview>,
}

/// The files of an upload that belong to one night.
struct Share<'a> {
    publisher: Publisher<'a>,
    packaged: Packaged,
}

/// Audits every path before it writes anything, and then lists each night's files in one commit.
pub fn upload(context: &Context, request: &UploadRequest) -> Result<UploadReport, Error> {
    let _span = tracing::info_span!("upload", date = %request.stamp.night).entered();
    let channel = &context.channel;
    let request = &if context.config.is_preview() {
        request.for_preview()
    } else {
        request.clone()
    };
    let before = if request.dry_run {
        channel.check_ledger_is_fresh()?;
        channel.snapshot()?.ledger
    } else {
        context.open_for_writing()?.ledger
    };
    let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
    let mut by_night: BTreeMap<Night, Vec<Package>> = BTreeMap::new();
    for package in audit_all(context, request, &before, scratch.path())? {
        by_night
            .entry(package.stamp().night)
            .or_default()
            .push(package);
    }
    let upcoming_by_night = by_night
        .keys()
        .map(|night| upcoming(context, request, *night));
    let upcoming_by_night: Vec<UpcomingSiblings> = upcoming_by_night.collect::<Result<_, _>>()?;

    let mut shares = Vec::new();
    for ((night, packages), upcoming) in by_night.into_iter().zip(&upcoming_by_night) {
        let publisher = Publisher {
            force: request.force || request.stamp.fix.is_some(),
            threads: THREADS,
            dry_run: request.dry_run,
            ..Publisher::new(channel, night, upcoming, scratch.path().to_owned())
        };
        let packaged = publisher.write(&channel.recent_snapshot()?, packages)?;
        shares.push(Share {
            publisher,
            packaged,
        });
    }
    // Writing can take minutes, so the channel is read again.
    let snapshot = channel.recent_snapshot()?;
    for share in &shares {
        let projects = share.packaged.files.iter().map(|file| file.name.project());
        snapshot.prefetch(share.publisher.night, projects)?;
    }
    let numbered = shares.iter().map(|share| share.number(&snapshot));
    let numbered: Vec<Numbered> = numbered.collect::<Result<_, _>>()?;

    if !request.dry_run {
        context.renew_preview(before.generation > 0)?;
    }
    let mut report = UploadReport::default();
    for (share, mut files) in shares.iter().zip(numbered) {
        let night = share.publisher.night;
        for warning in &files.warnings {
            context.events.warn_about(warning);
        }
        let mut status = NightResult::default();
        if !request.dry_run {
            let origin = Origin {
                provenance: &provenance(context, night, &request.stamp),
                job: None,
            };
            files = share
                .publisher
                .commit(&share.packaged, files, &origin)?
                .unwrap_or_default();
            status = finish(context, &share.publisher, &before)?;
        }
        report.files.extend(uploaded_files(night, &files));
        report.nights.insert(night, status);
    }
    if !request.dry_run && before.site != channel.wanted_site(&before.site) {
        context.warn_of_deferred_settings(&channel.snapshot()?.ledger);
    }
    if !request.dry_run {
        clean_work_folder(context);
        let newest = report.nights.keys().next_back();
        let is_uploaded = |file: &Listed| report.files.iter().any(|it| it.name == file.name);
        report.preview =
            context.describe_preview(*newest.unwrap_or(&request.stamp.night), is_uploaded)?;
    }
    Ok(report)
}

impl Share<'_> {
    fn number(&self, snapshot: &Snapshot) -> Result<Numbered, Error> {
        let Publisher { night, force, .. } = self.publisher;
        if snapshot.ledger.is_pruned(night) && !force {
            return Err(channel::Error::Pruned(night).into());
        }
        Ok(self.publisher.number(snapshot, &self.packaged)?)
    }
}

fn upcoming(
    context: &Context,
    request: &UploadRequest,
    night: Night,
) -> Result<UpcomingSiblings, Error> {
    let mut expectations = expectations::of_upload(context, night)?;
    let siblings = request.siblings.iter().cloned();
    expectations
        .stated
        .extend(siblings.map(|project| Expectation::Sibling { project }));
    Ok(UpcomingSiblings {
        expectations,
        bump: request.stamp.bump,
        format: request.stamp.scheme.format().clone(),
        ..UpcomingSiblings::default()
    })
}

/// Does what a night's last upload has to do. `before` is the ledger as this run found it.
fn finish(context: &Context, publisher: &Publisher, before: &Ledger) -> Result<NightResult, Error> {
    let night = publisher.night;
    let fleet = Fleet::new(&context.config.file.runner, Platform::host(), &[]);
    let run = context.run_on(night, fleet, Vec::new());
    let status = finish_night(context, &run, publisher.upcoming, None)?;
    notices::announce_upload(context, night, &status, before);
    Ok(status)
}

fn provenance(context: &Context, night: Night, stamp: &Stamp) -> Provenance {
    let source = |commit| json!({ "name": "source", "digest": { "gitCommit": commit } });
    Provenance {
        runner: "upload".into(),
        parameters: json!({ "date": night }),
        inputs: stamp.commit.iter().map(source).collect(),
        started: context.channel.clock.now(),
    }
}

fn uploaded_files(night: Night, files: &Numbered) -> Vec<UploadedFile> {
    let new = files.new.iter().map(|file| UploadedFile {
        name: file.name.clone(),
        date: night,
        path: Key::file(night, file.sha256, &file.name),
        sha256: file.sha256,
        size: file.size,
        new: true,
    });
    let known = files.known.iter().map(|file| UploadedFile {
        name: file.name.clone(),
        date: file.date,
        path: file.key(),
        sha256: file.sha256,
        size: file.size,
        new: false,
    });
    new.chain(known).collect()
}
