//! Works out what kind of thing an import's source is, and lists its files.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_channel::format::Site;
use nightwheel_channel::{self as channel, Channel, ChannelOptions};
use nightwheel_store::Location;

use super::contents::Contents;
use super::crawl;
use super::offer::Offer;
use super::request::{ImportReport, ImportRequest};
use crate::context::Context;
use crate::error::{Error, backticked};
use crate::index::IndexClient;
use crate::local::inputs;

/// How long a site has to show whether it is a channel.
const MAX_PROBE_TIME: Duration = Duration::from_mins(2);

pub(super) enum ImportSource {
    Channel(Box<Channel>),
    Files(Vec<Offer>),
}

pub(super) fn open(
    context: &Context,
    request: &ImportRequest,
    address: &str,
    report: &mut ImportReport,
) -> Result<ImportSource, Error> {
    let location = context.config.other_location(address.trim())?;
    if location.address() == context.config.store.address() {
        return Err(Error::OwnChannel);
    }
    location.folder().map(inputs::check_exists).transpose()?;
    let client =
        IndexClient::new(&location.url()?, &context.cancel)?.looking_for(&request.projects);
    if location.folder().is_none_or(Path::is_dir) {
        let channel = Channel::new(
            location.open()?,
            ChannelOptions::new(context.events.clone()),
        );
        if let Some(site) = settings_if_channel(context, &location, &channel)? {
            let channel = choose_track(context, &location, channel, &site)?;
            return Ok(ImportSource::Channel(Box::new(channel)));
        }
        if location.site().is_none() {
            let folder = location.folder().map(Path::to_owned);
            let contents = Contents::list(channel.store, folder, client, Vec::new())?;
            return Ok(ImportSource::Files(
                contents.all_offers(report, &context.events),
            ));
        }
    }
    let client = Arc::new(client);
    let links = crawl::files(&client, request, report, &context.events)?;
    let offers = links
        .into_iter()
        .map(|link| Offer::Link(client.clone(), Box::new(link)));
    Ok(ImportSource::Files(offers.collect()))
}

/// Returns the source's track of the same name as the one that is imported into, if it has one, and else the source itself.
fn choose_track(
    context: &Context,
    location: &Location,
    source: Channel,
    site: &Site,
) -> Result<Channel, Error> {
    let name = context.config.track_name();
    if site.tracks.contains(&name) {
        let track = location.track(&name);
        if track.address() == context.config.store.address() {
            return Err(Error::OwnChannel);
        }
        return Ok(Channel::new(track.open()?, source.options()));
    }
    if site.is_preview() && !context.config.is_preview() {
        context
            .events
            .warn("the source is a preview, whose code may not have been reviewed");
    }
    if name.is_main() && !site.tracks.is_empty() {
        context.events.note(format!(
            "the source also has the tracks {}, which `--track NAME` imports",
            backticked(&site.tracks)
        ));
    }
    Ok(source)
}

/// Returns `None` if there is no channel at `location`.
///
/// Fails for a channel whose ledger cannot be read. Its files alone do not say which are yanked, pruned or of which variant.
fn settings_if_channel(
    context: &Context,
    location: &Location,
    channel: &Channel,
) -> Result<Option<Site>, Error> {
    let is_site = location.site().is_some();
    let limit = is_site.then_some(MAX_PROBE_TIME);
    let channel = channel.cancelled_by(&context.cancel.with_deadline(limit));
    let cause = match channel.existing() {
        Ok(snapshot) => return Ok(Some(snapshot.ledger.site)),
        Err(error @ channel::Error::NoLedger(_)) => error,
        // A web server may answer anything for a file that it lacks.
        Err(error @ (channel::Error::Damaged { .. } | channel::Error::Store(_))) if is_site => {
            error
        }
        Err(error) => return Err(error.into()),
    };
    if channel.has_traces_of_a_ledger() {
        return Err(Error::SourceLedger(Box::new(cause)));
    }
    Ok(None)
}
