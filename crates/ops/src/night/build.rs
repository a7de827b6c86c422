//! Builds a night with no store. It publishes into a temporary channel, so that it takes the very
//! same path as a real night, and then copies the results out.

use std::path::Path;

use nightwheel_build::config::Config;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{Cancel, Events};
use nightwheel_store::Location;

use crate::{Context, Error, NightReport, client};

/// A channel in the work folder, which is removed when this is dropped.
pub struct ScratchChannel {
    pub context: Context,
    folder: tempfile::TempDir,
}

impl ScratchChannel {
    /// The channel prunes nothing and notifies nobody.
    pub fn new(mut config: Config, events: Events, cancel: Cancel) -> Result<Self, Error> {
        config.file.retention = None;
        // Nor is it a track, or has any.
        (config.track, config.file.track) = (None, Vec::new());
        let folder = config.work.scratch().map_err(Error::WorkFolder)?;
        let store = Location::Folder(folder.path().to_owned()).open()?;
        let options = ChannelOptions {
            settings: config.site_settings(),
            ..ChannelOptions::new(events)
        };
        let context = Context::with_channel(config, Channel::new(store, options), cancel);
        Ok(Self { context, folder })
    }
}

/// Copies the night's files to `out`, its logs to `out/logs` and its debug files to `out/symbols`. The report then names no log,
/// because the channel is about to go.
pub fn export_night(
    scratch: &ScratchChannel,
    report: &mut NightReport,
    out: &Path,
) -> Result<(), client::Error> {
    let channel = &scratch.context.channel;
    let record = channel.snapshot()?.manifest_or_empty(report.date)?;
    for key in record.symbols.values().flatten() {
        let path = out.join(key.as_str());
        fs_err::create_dir_all(path.parent().unwrap_or(out))?;
        fs_err::copy(scratch.folder.path().join(key.as_str()), path)?;
    }
    for file in record.listed() {
        // What was finished before a signal is still handed over.
        client::fetch(channel, file, out, &Cancel::default())?;
    }
    let logs = out.join("logs");
    for job in &mut report.jobs {
        if let Some(log) = job.log.take() {
            fs_err::create_dir_all(&logs)?;
            let stored = scratch.folder.path().join(log.as_str());
            fs_err::copy(stored, logs.join(format!("{}.log", job.id)))?;
        }
    }
    Ok(())
}
