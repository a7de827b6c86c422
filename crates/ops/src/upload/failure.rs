//! Records that a job which runs elsewhere has failed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use nightwheel_build::runners::Log;
use nightwheel_channel as channel;
use nightwheel_channel::format::{
    Attempt, DefinedBy, Expectation, Expectations, JobRecord, Ledger,
};
use nightwheel_core::{Events, JobId, Night, Outcome, Platform, Revision};

use crate::context::Context;
use crate::error::Error;
use crate::night::diagnosis::record_diagnosis;
use crate::night::expectations;
use crate::night::notify::compose as notices;
use crate::warning::Warning;

const REPORTED: &str = "it runs elsewhere, and reported that it failed";

/// Records the failure on `night`, with a masked copy of `log`. A later upload of the job's files makes up for it.
pub fn report_failure(
    context: &Context,
    night: Night,
    id: &JobId,
    log: Option<&Path>,
    commit: Option<Revision>,
) -> Result<(), Error> {
    let channel = &context.channel;
    let expectations = expectations::of_upload(context, night)?;
    let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
    let log = log
        .map(|path| masked_copy(context, id, path, scratch.path()))
        .transpose()?;
    let before = context.open_for_writing()?.ledger;
    if before.is_pruned(night) {
        return Err(channel::Error::Pruned(night).into());
    }
    context.renew_preview(before.generation > 0)?;
    let job = known_job(id, &before, &expectations).unwrap_or_else(|| {
        context.events.warn_about(&Warning::UnknownJob(id.clone()));
        JobRecord::outside(id.clone(), Platform::Any, None)
    });
    let mut attempt = Attempt {
        commit,
        error: Some(REPORTED.to_owned()),
        ..Attempt::new(Outcome::Failed, channel.clock.now())
    };
    if let Some(log) = log {
        attempt.tail = log.tail();
        attempt.log = Some(channel.upload_log(night, id, log.path())?);
    }
    channel.record_outside_failure(night, &job, &attempt, &expectations)?;
    record_diagnosis(channel, night, &BTreeMap::new())?;
    channel.render()?;
    context.link_tracks();
    notices::announce_change(context, night, &before);
    Ok(())
}

/// Describes the job, if the channel has had it or the config expects it.
fn known_job(id: &JobId, ledger: &Ledger, expectations: &Expectations) -> Option<JobRecord> {
    if let Some(target) = ledger.targets.get(id.as_str()) {
        let mut job = JobRecord::outside(id.clone(), target.platform, target.variant.clone());
        job.recipe = target
            .recipe
            .clone()
            .map_or(DefinedBy::Outside, DefinedBy::Recipe);
        return Some(job);
    }
    let mut expected = expectations.stated.iter();
    match expected.find(|it| it.to_string() == id.as_str())? {
        Expectation::Files {
            platform, variant, ..
        } => Some(JobRecord::outside(
            id.clone(),
            platform.unwrap_or(Platform::Any),
            variant.clone(),
        )),
        Expectation::Job { .. } | Expectation::Sibling { .. } => None,
    }
}

fn masked_copy(context: &Context, id: &JobId, path: &Path, folder: &Path) -> Result<Log, Error> {
    let unreadable = |cause| Error::UnreadableLog {
        path: path.to_owned(),
        cause,
    };
    let log = Log::create(&folder.join("log"), id, &context.secrets, Events::default())?;
    // Windows PowerShell writes UTF-16, in which no secret would be recognised.
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let mut text = BufReader::new(encoding_rs_io::DecodeReaderBytes::new(file));
    loop {
        let chunk = text.fill_buf().map_err(unreadable)?;
        if chunk.is_empty() {
            return Ok(log);
        }
        log.write(chunk);
        let length = chunk.len();
        text.consume(length);
    }
}
