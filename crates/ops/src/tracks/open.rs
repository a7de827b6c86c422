//! Finds out which kind of track a name stands for, and opens it.

use nightwheel_build::config::{Config, nearest};
use nightwheel_channel::format::{Ledger, Site, Track};
use nightwheel_channel::{self as channel, Channel, ChannelOptions};
use nightwheel_core::{Cancel, Events, Span, TrackName, Variant};
use nightwheel_store::Location;

use crate::context::Context;
use crate::error::{Error, backticked};

/// How many names an error offers in place of an unknown one.
const MAX_NAMES_SHOWN: usize = 10;

/// What a command says about how long a track is to last.
#[derive(Debug, Clone, Copy, Default)]
pub enum Lifetime {
    /// The track exists, and stays what it is.
    #[default]
    Unchanged,
    /// It is a preview, new or not, which is deleted this long after its last write.
    Preview(Span),
    /// The same, and a track that has been taken out of the config becomes a preview.
    End(Span),
    /// The track exists. If it is a preview, it becomes one that lasts.
    Endless,
}

impl Lifetime {
    fn span(self) -> Option<Span> {
        match self {
            Self::Unchanged | Self::Endless => None,
            Self::Preview(span) | Self::End(span) => Some(span),
        }
    }
}

/// Opens the channel that `name` stands for. `config` is the main channel's.
pub fn open_track(
    config: &Config,
    name: &TrackName,
    lifetime: Lifetime,
    events: &Events,
    cancel: &Cancel,
) -> Result<Context, Error> {
    if name.is_main() {
        if lifetime.span().is_some() {
            return Err(Error::MainCannotExpire);
        }
        return Context::new(config.clone(), events.clone(), cancel.clone());
    }
    let open = |location: &Location| {
        let channel = Channel::open(location, ChannelOptions::new(events.clone()))?;
        Ok::<_, Error>(channel.cancelled_by(cancel))
    };
    let (main, own) = (open(&config.store)?, open(&config.store.track(name))?);
    let (main_ledger, own_ledger) = (readable_ledger(&main)?, readable_ledger(&own)?);
    let main_ledger = main_ledger.unwrap_or_default();
    if main_ledger
        .known_variant(&Variant::named_tracks())
        .is_some()
    {
        return Err(Error::VariantNamedTracks);
    }

    let found = match &own_ledger {
        Some(ledger) => Some(ledger.site.lifetime()),
        None if main_ledger.site.tracks.contains(name) => Some(None),
        None => main.previews()?.get(name).map(|it| Some(it.lifetime)),
    };
    let is_configured = config.track_table(name).is_some();
    let lifetime = match (found, lifetime) {
        (Some(Some(_)), Lifetime::Unchanged) if is_configured => {
            return Err(Error::TrackIsPreview(name.clone()));
        }
        (Some(_), Lifetime::Endless) => None,
        (Some(Some(stored)), wanted) => Some(wanted.span().unwrap_or(stored)),
        (_, Lifetime::Preview(_) | Lifetime::End(_)) if is_configured => {
            return Err(Error::ConfiguredTrackCannotExpire(name.clone()));
        }
        (Some(None), Lifetime::Preview(_)) => return Err(Error::TrackLasts(name.clone())),
        (Some(None), Lifetime::End(span)) | (None, Lifetime::Preview(span)) => Some(span),
        (None, _) if !is_configured => return Err(unknown_track(&main, Some(config), name)),
        _ => None,
    };
    let track = Track {
        name: name.clone(),
        lifetime,
    };
    // The channel's key must not vouch for code that nobody has reviewed.
    let signs = lifetime.is_none() || own_ledger.is_some_and(|it| it.public_key.is_some());
    let config = config.for_track(track, &main_ledger.site);
    let mut context = Context::open(config, signs, events.clone(), cancel.clone())?;
    let main_key = main_ledger.public_key.filter(|_| lifetime.is_none());
    context.channel = context.channel.requiring_key(main_key);
    Ok(context)
}

/// A damaged ledger is left to the operation on that channel, so that it stops no other, and `recover` can run.
fn readable_ledger(channel: &Channel) -> Result<Option<Ledger>, Error> {
    match channel.snapshot() {
        Ok(snapshot) => Ok(snapshot.has_ledger().then_some(snapshot.ledger)),
        Err(channel::Error::Damaged { .. } | channel::Error::BadSignature(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Returns the error for a track that `main` lacks, with the names that it has as far as they can be read.
pub fn unknown_track(main: &Channel, config: Option<&Config>, name: &TrackName) -> Error {
    let Site { mut tracks, .. } = main.snapshot().map(|it| it.ledger.site).unwrap_or_default();
    tracks.extend(config.into_iter().flat_map(Config::track_names).cloned());
    let previews = main.previews().unwrap_or_default();
    let names = Vec::from_iter(tracks.iter().chain(previews.keys()).map(TrackName::as_str));
    let known = match nearest(name.as_str(), names.iter().copied()) {
        Some(similar) if names.len() > MAX_NAMES_SHOWN => format!("did you mean `{similar}`? "),
        _ if names.is_empty() || names.len() > MAX_NAMES_SHOWN => String::new(),
        _ => format!("the channel has {}; ", backticked(names)),
    };
    Error::UnknownTrack {
        name: name.clone(),
        hint: format!(
            "{known}a new track needs a `[[track]]` in publish.toml, and `publish` or `upload` makes a preview with `--expires 14d`"
        ),
    }
}
