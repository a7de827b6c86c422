//! An import, from top to bottom.

use std::collections::BTreeSet;

use nightwheel_core::Digest;
use nightwheel_core::files::open_lock;

use super::request::{ImportReport, ImportRequest};
use super::source::{self, ImportSource};
use super::{files, in_place, nights};
use crate::context::Context;
use crate::dependencies;
use crate::error::Error;

/// Takes what the source has and the channel lacks. A file that cannot be taken is reported, and stops no other.
pub fn import(context: &Context, request: &ImportRequest) -> Result<ImportReport, Error> {
    let mut report = ImportReport::default();
    let adopting = request
        .source
        .is_none()
        .then(|| context.on(context.channel.adopting()));
    let context = adopting.as_ref().unwrap_or(context);
    if request.dry_run {
        context.channel.check_ledger_is_fresh()?;
    } else {
        context.check_settings(
            &context.channel.open_for_writing()?.ledger,
            std::iter::empty(),
        )?;
    }
    let source = request
        .source
        .as_ref()
        .map(|it| source::open(context, request, it, &mut report));
    let source = source.transpose()?;

    // The folder is the same for each run, so that one can go on with the partial downloads of the last.
    context.config.work.create().map_err(Error::WorkFolder)?;
    let imports = context.config.work.imports();
    let folder =
        imports.join(Digest::of(request.source.as_deref().unwrap_or_default()).to_string());
    fs_err::create_dir_all(&imports)?;
    let lock = open_lock(&folder.with_extension("lock"))?;
    lock.lock()?;

    let inheriting;
    let (context, result) = match source {
        None => {
            // Where a web server lists a folder by itself, the pages of half an adoption would hide the other half.
            in_place::import(context, request, &folder, &mut report)?;
            (context, Ok(()))
        }
        Some(ImportSource::Files(offers)) => (
            context,
            files::import(context, request, &offers, None, &folder, &mut report),
        ),
        Some(ImportSource::Channel(channel)) => {
            let snapshot = channel.existing()?;
            inheriting = context.on(context.channel.inheriting_settings(&snapshot.ledger.site)?);
            (
                &inheriting,
                nights::import(&inheriting, request, &snapshot, &folder, &mut report),
            )
        }
    };
    if !request.dry_run && context.channel.snapshot()?.ledger.generation > 0 {
        let nights: BTreeSet<_> = report.imported.iter().map(|file| file.date).collect();
        // What was committed before a failure is shown too.
        dependencies::refresh_and_render(context, &Vec::from_iter(nights))?;
        context.link_tracks();
    }
    result.map(|()| report)
}
