//! An import, from top to bottom.

use std::collections::BTreeSet;

use nightwheel_core::Digest;
use nightwheel_core::files::open_lock;

use super::request::{ImportReport, ImportRequest};
use super::source::{self, ImportSource};
use super::{files, nights};
use crate::context::Context;
use crate::dependencies;
use crate::error::Error;

/// Takes what the source has and the channel lacks. A file that cannot be taken is reported, and stops no other.
pub fn import(context: &Context, request: &ImportRequest) -> Result<ImportReport, Error> {
    let mut report = ImportReport::default();
    if request.dry_run {
        context.channel.check_ledger_is_fresh()?;
    } else {
        context.check_settings(
            &context.channel.open_for_writing()?.ledger,
            std::iter::empty(),
        )?;
    }
    let source = source::open(context, request, &request.source, &mut report)?;

    // The folder is the same for each run, so that one can go on with the partial downloads of the last.
    context.config.work.create().map_err(Error::WorkFolder)?;
    let imports = context.config.work.imports();
    let folder = imports.join(Digest::of(&request.source).to_string());
    fs_err::create_dir_all(&imports)?;
    let lock = open_lock(&folder.with_extension("lock"))?;
    lock.lock()?;

    let inheriting;
    let (context, result) = match source {
        ImportSource::Files(offers) => (
            context,
            files::import(context, request, &offers, &folder, &mut report),
        ),
        ImportSource::Channel(channel) => {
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
    }
    result.map(|()| report)
}
