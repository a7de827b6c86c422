//! What a run does about tracks beside its own work: it starts a preview's lifetime, links the tracks that last, and deletes expired previews.

use nightwheel_build::runners::remove_tree;
use nightwheel_channel::format::{Listed, SiteSettings};
use nightwheel_channel::sign::Signer;
use nightwheel_channel::{self as channel, Channel, ChannelOptions, Snapshot, Tracks};
use nightwheel_core::{Key, Night, Timestamp, TrackName, describe, http};
use serde::Serialize;

use crate::context::Context;
use crate::error::Error;

/// Where a preview is, and how to install what a run has put there.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The URL of the preview's channel.
    pub url: String,
    /// When it is deleted, unless it is written again.
    pub expires: Timestamp,
    /// The shell commands that install its wheels and fetch its archives.
    pub install: Vec<String>,
}

impl Context {
    /// Calls `work` with the tracks of the main channel, whichever channel this context is for.
    fn with_tracks<T>(
        &self,
        work: impl FnOnce(&Tracks) -> Result<T, channel::Error>,
    ) -> Result<T, Error> {
        let location = &self.config.main_store;
        if self.config.track.is_none() {
            let main = &self.channel;
            return Ok(work(&Tracks { main, location })?);
        }
        let options = ChannelOptions {
            signer: Signer::from_environment().map_err(channel::Error::from)?,
            settings: SiteSettings::default(),
            ..self.channel.options()
        };
        let main = &Channel::open(location, options)?.cancelled_by(&self.cancel);
        Ok(work(&Tracks { main, location })?)
    }

    /// Whether this is a main channel to which nothing has been published, and that has had previews.
    pub fn has_only_previews(&self) -> Result<bool, Error> {
        let has_list = self.channel.store.head(&Key::previews())?.is_some();
        Ok(has_list && !self.channel.has_traces_of_a_ledger())
    }

    /// Reads the ledger at the start of a run that writes. Nothing is written to a new preview yet, not even a probe,
    /// because a run that ends before [`Self::renew_preview`] would leave that there for ever.
    pub(crate) fn open_for_writing(&self) -> Result<Snapshot<'_>, Error> {
        if self.config.is_preview() {
            let snapshot = self.channel.snapshot()?;
            if !snapshot.has_ledger() {
                return Ok(snapshot);
            }
        }
        Ok(self.channel.open_for_writing()?)
    }

    /// Starts the lifetime anew, if this is a preview. `exists` says whether the run has found a ledger.
    pub(crate) fn renew_preview(&self, exists: bool) -> Result<(), Error> {
        let Some(lifetime) = self.config.lifetime() else {
            return Ok(());
        };
        self.with_tracks(|tracks| tracks.renew(&self.config.track_name(), lifetime, exists))
    }

    /// Has the main channel's front page link to this track, or if this is the main channel, to each `[[track]]`.
    pub(crate) fn link_tracks(&self) {
        let names = match &self.config.track {
            Some(track) => vec![&track.name],
            None => Vec::from_iter(self.config.track_names()),
        };
        if names.is_empty() || self.config.is_preview() || self.cancel.is_cancelled() {
            return;
        }
        if let Err(error) = self.with_tracks(|tracks| tracks.link(names.into_iter())) {
            self.events.warn(format!(
                "the main channel does not link to every track yet: {}",
                describe(&error)
            ));
        }
    }

    /// Describes this channel if it is a preview. The commands are for those of the night's files that `is_wanted` accepts.
    pub(crate) fn describe_preview(
        &self,
        night: Night,
        is_wanted: impl Fn(&Listed) -> bool,
    ) -> Result<Option<Preview>, Error> {
        let Some(lifetime) = self.config.lifetime() else {
            return Ok(None);
        };
        let snapshot = self.channel.recent_snapshot()?;
        let url = match &snapshot.ledger.site.public_url {
            Some(url) => url.clone(),
            None => http::redact(&self.config.store.url()?),
        };
        let url = url.trim_end_matches('/').to_owned();
        Ok(Some(Preview {
            install: snapshot.install_commands(night, &url, is_wanted)?,
            expires: self.channel.clock.now() + lifetime.delta(),
            url,
        }))
    }
}

/// Deletes expired previews from the store and from the work folder, and returns their names.
/// The main channel deletes all but those that the config names as tracks, and a preview only itself.
pub fn delete_expired_previews(context: &Context, dry_run: bool) -> Result<Vec<TrackName>, Error> {
    let config = &context.config;
    if config.track.is_some() && !config.is_preview() {
        return Ok(Vec::new());
    }
    let is_chosen = |name: &TrackName| match &config.track {
        Some(own) => own.name == *name,
        None => config.track_table(name).is_none(),
    };
    let deleted = context.with_tracks(|tracks| tracks.delete_expired(is_chosen, dry_run))?;
    for name in deleted.iter().filter(|_| !dry_run) {
        if let Err(error) = remove_tree(&context.config.work.preview(name)) {
            context
                .events
                .warn(format!("cannot clean the work folder: {error}"));
        }
    }
    Ok(deleted)
}

/// Stores the lifetime that the context was opened with, or that it has none. The main channel's front page links to the track only in the second case.
pub fn set_lifetime(context: &Context) -> Result<(), Error> {
    let name = context.config.track_name();
    let exists = context.open_for_writing()?.has_ledger();
    if context.config.is_preview() {
        context.with_tracks(|tracks| tracks.unlink(&name))?;
        context.renew_preview(exists)?;
    } else {
        context.with_tracks(|tracks| tracks.cancel_expiry(&name))?;
    }
    context.channel.commit_settings()?;
    context.channel.render()?;
    context.link_tracks();
    Ok(())
}

/// Lists the tracks again that the main channel has forgotten, and returns their names.
pub fn recover_tracks(context: &Context, dry_run: bool) -> Result<Vec<TrackName>, Error> {
    if context.config.track.is_some() {
        return Ok(Vec::new());
    }
    context.with_tracks(|tracks| tracks.recover(dry_run))
}
