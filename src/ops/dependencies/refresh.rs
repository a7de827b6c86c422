//! Brings a channel's lists of upstream projects up to date.

use std::collections::BTreeSet;

use url::Url;

use super::closure::Closure;
use crate::channel::{Refresh, Snapshot};
use crate::index::IndexClient;
use crate::model::{Name, Night, ProjectName, date_in, describe};
use crate::ops::context::{Context, scratch};
use crate::ops::error::Error;
use crate::support::http;

/// Follows the requirements of the wheels of `nights`, if the channel lists its dependencies. A failure is only a warning,
/// because the lists of the last run still serve.
pub(in crate::ops) fn refresh(context: &Context, nights: &[Night]) {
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
    let is_same_index = stored.is_some_and(|it| it.index == address);
    let mut nights = nights.to_vec();
    if !(is_same_index && stored.is_some_and(|it| it.is_whole)) {
        nights = snapshot
            .ledger
            .listed_nights()
            .map(|(night, _)| night)
            .collect();
    }
    let (requirements, awaited) = snapshot.requirements_on(&nights)?;
    let mut own = &own_projects(context, &snapshot) | &awaited;
    // A recipe is most often named after the project that it builds.
    let recipes = context.config.recipes().unwrap_or_default();
    own.extend(
        recipes
            .iter()
            .filter(|it| it.base.wheel.iter().any(|wheel| wheel.name.is_none()))
            .map(|it| it.name.project()),
    );
    // Whoever registers such a name upstream can also choose that version, and no team means to get its nightly from a stranger.
    let pinned_to_nightly = requirements
        .iter()
        .filter(|it| it.exact().and_then(date_in).is_some());
    own.extend(pinned_to_nightly.map(|it| it.project.clone()));

    let scratch = scratch(&context.config)?;
    let client = IndexClient::new(&index)?;
    let mut closure = Closure::new(
        &client,
        is_same_index.then_some(&snapshot),
        &own,
        scratch.path(),
        &context.cancel,
    );
    closure.follow(requirements)?;
    for warning in &closure.warnings {
        context.events.warn(warning);
    }
    let is_whole = closure.is_whole;
    let lists = closure.into_changed_lists();
    Ok(context.channel.record_dependencies(&Refresh {
        index: address,
        lists,
        own,
        is_whole,
    })?)
}

/// Returns the projects that the channel has published, or that its config says it is going to.
pub(super) fn own_projects(context: &Context, snapshot: &Snapshot) -> BTreeSet<ProjectName> {
    let mut own: BTreeSet<ProjectName> = snapshot.ledger.projects.keys().cloned().collect();
    let expected = context
        .config
        .file
        .expect
        .iter()
        .flat_map(crate::project::ExpectSettings::combinations);
    own.extend(expected.filter_map(|it| it.project().cloned()));
    // A recipe that cannot be read has been reported already.
    for recipe in context.config.recipes().unwrap_or_default() {
        own.extend(
            recipe
                .base
                .wheel
                .iter()
                .filter_map(|wheel| wheel.name.as_ref())
                .map(Name::project),
        );
    }
    own
}
