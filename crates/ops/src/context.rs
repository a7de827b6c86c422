//! What every operation on a project needs.

use std::time::Duration;

use nightwheel_build::config::Config;
use nightwheel_build::job::{RunContext, Staging};
use nightwheel_build::plan::{Plan, secrets_in_night_tests};
use nightwheel_build::runners::{Environment, Fleet, RunnerPool};
use nightwheel_build::source;
use nightwheel_channel::sign::Signer;
use nightwheel_channel::{self as channel, Channel, ChannelOptions};
use nightwheel_core::process::Secrets;
use nightwheel_core::{Cancel, Clock, Events, Name, Night, Span, SystemClock};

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
        Self::open(config, true, events, cancel)
    }

    /// Like [`Self::new`]. The signing key is used only if the channel `signs`.
    pub(crate) fn open(
        config: Config,
        signs: bool,
        events: Events,
        cancel: Cancel,
    ) -> Result<Self, Error> {
        let signer = Signer::from_environment().map_err(channel::Error::from)?;
        let options = ChannelOptions {
            signer: signer.filter(|_| signs),
            settings: config.site_settings(),
            ..ChannelOptions::new(events)
        };
        let channel = Channel::open(&config.store, options)?;
        Ok(Self {
            staging: Staging::of(&config),
            notifies: true,
            ..Self::with_channel(config, channel, cancel)
        })
    }

    /// Uses another channel than the config's. It stages builds in the work folder, and notifies nobody.
    pub fn with_channel(config: Config, channel: Channel, cancel: Cancel) -> Self {
        Self {
            secrets: config
                .secrets()
                .and(&secrets_in_night_tests(&config.file.test)),
            staging: Staging::in_work_folder(&config),
            events: channel.events.clone(),
            config,
            channel,
            cancel,
            notifies: false,
        }
    }

    /// Returns the context of one night, which ends at the deadline and also masks the recipes' secrets.
    pub(super) fn for_night(&self, plan: &Plan) -> Self {
        let cancel = self.cancel.with_deadline(self.deadline());
        let channel = self.channel.cancelled_by(&cancel.delayed(TIME_TO_RECORD));
        Self {
            cancel,
            secrets: self.secrets.and(&plan.secrets()),
            ..self.on(channel)
        }
    }

    /// Returns the same context with another handle of its channel.
    pub(super) fn on(&self, channel: Channel) -> Self {
        Self {
            config: self.config.clone(),
            channel,
            staging: self.staging.clone(),
            events: self.events.clone(),
            cancel: self.cancel.clone(),
            secrets: self.secrets.clone(),
            notifies: self.notifies,
        }
    }

    /// Returns what the jobs and tests of a run on `night` share. It builds these `recipes`.
    pub(super) fn run_on<'a>(
        &'a self,
        night: Night,
        fleet: Fleet,
        recipes: Vec<&'a Name>,
    ) -> RunContext<'a> {
        RunContext {
            night,
            recipes,
            config: &self.config,
            channel: &self.channel,
            runners: RunnerPool::new(fleet, &Environment::of(&self.config)),
            events: &self.events,
            secrets: &self.secrets,
            cancel: &self.cancel,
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

/// Today's date in the schedule's time zone.
pub fn today(config: &Config) -> Night {
    config.file.schedule.timezone.night_at(SystemClock.now())
}
