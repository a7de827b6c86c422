//! What every operation on a project needs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_build::config::Config;
use nightwheel_build::job::Staging;
use nightwheel_build::plan::{Plan, secrets_in_night_tests};
use nightwheel_build::source;
use nightwheel_channel::sign::Signer;
use nightwheel_channel::{self as channel, Channel, SeenLedgers};
use nightwheel_core::process::Secrets;
use nightwheel_core::{Cancel, Clock, Events, Night, Span, SystemClock};
use nightwheel_store::Store;

use crate::Error;

/// After a signal or the deadline, how long the store has to record how the night ended.
pub(super) const TIME_TO_RECORD: Duration = Duration::from_millis(3500);

/// A project's config and its open channel, with the means to report progress and to be stopped.
pub struct Context {
    pub config: Config,
    pub channel: Channel,
    pub staging: Staging,
    pub events: Events,
    pub cancel: Cancel,
    /// The values to mask in everything that is published.
    pub secrets: Secrets,
    /// Whether to send the config's notifications.
    pub notifies: bool,
}

impl Context {
    /// Opens the config's store, with the signing key from the environment.
    pub fn new(config: Config, events: Events, cancel: Cancel) -> Result<Self, Error> {
        let store = config.store.open()?;
        let mut context = Self::with_store(config, store, events, cancel);
        context.staging = Staging::of(&context.config);
        context.channel.seen = SeenLedgers::of_channel(&context.config.store.address());
        context.channel.signer = Signer::from_environment().map_err(channel::Error::from)?;
        Ok(context)
    }

    /// Uses another store than the config's, and no signing key.
    pub fn with_store(
        config: Config,
        store: Arc<dyn Store>,
        events: Events,
        cancel: Cancel,
    ) -> Self {
        let mut channel = Channel::new(store, Arc::new(SystemClock), events.clone());
        channel.settings = config.site_settings();
        Self {
            secrets: config
                .secrets()
                .and(&secrets_in_night_tests(&config.file.test)),
            staging: Staging::in_work_folder(&config),
            config,
            channel,
            events,
            cancel,
            notifies: true,
        }
    }

    /// Returns the context of one night, which ends at the deadline and also masks the recipes' secrets.
    pub(super) fn for_night(&self, plan: &Plan) -> Self {
        let cancel = self.cancel.with_deadline(self.deadline());
        let store = self
            .channel
            .store
            .cancelled_by(&cancel.delayed(TIME_TO_RECORD));
        Self {
            config: self.config.clone(),
            channel: self.channel.with_store(store),
            staging: self.staging.clone(),
            events: self.events.clone(),
            cancel,
            secrets: self.secrets.and(&plan.secrets()),
            notifies: self.notifies,
        }
    }

    /// How long a night may run.
    pub fn deadline(&self) -> Option<Duration> {
        self.config.file.schedule.deadline.map(Span::duration)
    }

    /// Today's date by the channel's clock, in the schedule's time zone.
    pub fn today(&self) -> Night {
        let zone = self.config.file.schedule.timezone;
        zone.night_at(self.channel.clock.now())
    }

    pub(super) fn source_context(&self) -> source::SourceContext {
        source::SourceContext::new(&self.config, &self.cancel)
    }
}

/// Creates a folder in the work folder, which is removed when the result is dropped.
pub fn scratch(config: &Config) -> io::Result<tempfile::TempDir> {
    config.work.scratch()
}

/// Today's date in the schedule's time zone.
pub fn today(config: &Config) -> Night {
    config.file.schedule.timezone.night_at(SystemClock.now())
}
