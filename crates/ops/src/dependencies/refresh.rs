//! Brings a channel's lists of upstream projects up to date.

use std::time::Duration;

use nightwheel_channel::Refresh;
use nightwheel_core::{Night, describe, http};
use url::Url;

use super::closure::Closure;
use super::ownership::Ownership;
use crate::context::Context;
use crate::error::Error;
use crate::index::IndexClient;

/// How long the upstream index has for all its answers. A later run follows what is left.
const MAX_TIME: Duration = Duration::from_mins(10);

/// Renders the pages, and follows the requirements of the wheels of `nights` if the channel lists its dependencies.
///
/// The channel's own files are shown first, so that no upstream can hold them back. Its failure is only a warning,
/// because the lists of the last run still serve.
pub(crate) fn refresh_and_render(context: &Context, nights: &[Night]) -> Result<(), Error> {
    let channel = &context.channel;
    let stated = context.config.file.dependencies.as_ref();
    // Like the other settings, this one holds for a config that does not state it.
    let index = match stated {
        Some(settings) => Some(settings.index.0.clone()),
        None => channel
            .recent_snapshot()?
            .dependencies()
            .and_then(|it| Url::parse(&it.index).ok()),
    };
    channel.render_after_commit()?;
    if let Some(index) = index.filter(|_| !context.cancel.is_cancelled()) {
        if let Err(error) = refresh(context, &index, nights) {
            let why = describe(&error);
            context
                .events
                .warn(format!("the dependencies were not listed again: {why}"));
        }
        channel.render_after_commit()?;
    }
    Ok(())
}

fn refresh(context: &Context, index: &Url, nights: &[Night]) -> Result<(), Error> {
    let snapshot = context.channel.recent_snapshot()?;
    let stored = snapshot.dependencies();
    let address = http::redact(index);
    let is_same_index =
        stored.is_some_and(|it| it.index.trim_end_matches('/') == address.trim_end_matches('/'));
    let mut nights = nights.to_vec();
    if !(is_same_index && stored.is_some_and(|it| it.is_whole)) {
        nights = snapshot
            .ledger
            .listed_nights()
            .map(|(night, _)| night)
            .collect();
    }
    let (requirements, awaited) = snapshot.requirements_on(&nights)?;
    let ownership = Ownership::of(context, &snapshot, &requirements, awaited);

    let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
    let limit = context.deadline().map_or(MAX_TIME, |it| it.min(MAX_TIME));
    let client = IndexClient::new(index, &context.cancel.with_deadline(Some(limit)))?;
    let mut closure = Closure::new(&client, &snapshot, &ownership, scratch.path());
    closure.follow(requirements)?;
    for warning in &closure.warnings {
        context.events.warn(warning);
    }
    let mut dropped = ownership.own.clone();
    let mut index = address;
    // The lists of the index before serve until the new one has answered for all that are needed.
    if let Some(old) = stored.filter(|_| !is_same_index) {
        if closure.relies_on_stored_lists() {
            index.clone_from(&old.index);
        } else {
            let answered = closure.answered();
            dropped.extend(
                old.lists
                    .keys()
                    .filter(|it| !answered.contains(it))
                    .cloned(),
            );
        }
    }
    Ok(context.channel.record_dependencies(&Refresh {
        index,
        is_whole: closure.is_whole,
        lists: closure.into_changed_lists(),
        dropped,
    })?)
}
