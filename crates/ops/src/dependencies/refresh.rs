//! Brings a channel's lists of upstream projects up to date.

use nightwheel_channel::Refresh;
use nightwheel_core::{Night, describe, http};
use url::Url;

use super::closure::Closure;
use super::ownership::Ownership;
use crate::context::Context;
use crate::error::Error;
use crate::index::IndexClient;

/// Follows the requirements of the wheels of `nights`, if the channel lists its dependencies. A failure is only a warning,
/// because the lists of the last run still serve.
pub(crate) fn refresh(context: &Context, nights: &[Night]) {
    if let Err(error) = try_refresh(context, nights) {
        context.events.warn(format!(
            "the dependencies were not listed again: {}",
            describe(&error)
        ));
    }
}

fn try_refresh(context: &Context, nights: &[Night]) -> Result<(), Error> {
    let snapshot = context.channel.recent_snapshot()?;
    let stored = snapshot.dependencies();
    // Like the other settings, this one holds for a config that does not state it.
    let stated = context
        .config
        .file
        .dependencies
        .as_ref()
        .map(|it| it.index.0.clone());
    let Some(index) = stated.or_else(|| Url::parse(&stored?.index).ok()) else {
        return Ok(());
    };
    let address = http::redact(&index);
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
    let client = IndexClient::new(&index)?;
    let mut closure = Closure::new(
        &client,
        &snapshot,
        &ownership,
        scratch.path(),
        &context.cancel,
    );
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
