//! What every command is given, and what it returns.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use nightwheel_build::config::Config;
use nightwheel_core::{Cancel, Events, TrackName};
use nightwheel_ops::{self as ops, Context, Lifetime, NightReport};
use nightwheel_store::Store;

use super::github;
use super::output::Output;
use super::report::night;
use super::shutdown::Signals;
use crate::api::{Error, ErrorKind};

/// How a command that ran to its end went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Success,
    /// Something failed, and the command has already reported it.
    Failure,
    /// The same, and the usage, the config or an input is what was wrong.
    Refused,
}

impl Exit {
    pub(super) fn success_if(ok: bool) -> Self {
        if ok { Self::Success } else { Self::Failure }
    }
}

pub(super) type CommandResult = Result<Exit, Error>;

/// The state of the process, which every command shares.
pub(super) struct Session {
    /// The value of `--config`.
    pub(super) config_path: Option<PathBuf>,
    /// The value of `--track`.
    pub(super) track: Option<TrackName>,
    pub(super) out: Output,
    pub(super) events: Events,
    pub(super) cancel: Cancel,
    pub(super) signals: Signals,
    /// The stores that the command has opened.
    stores: RefCell<Vec<Arc<dyn Store>>>,
}

impl Session {
    pub(super) fn start(
        config_path: Option<PathBuf>,
        track: Option<TrackName>,
        out: Output,
        events: Events,
    ) -> Self {
        let cancel = Cancel::default();
        let signals = Signals::new(&cancel, &events);
        if let Err(error) = signals.handle_if_init() {
            events.warn(format!("cannot handle signals: {error}"));
        }
        Self {
            config_path,
            track,
            out,
            events,
            cancel,
            signals,
            stores: RefCell::default(),
        }
    }

    /// Loads the main channel's config.
    pub(super) fn config(&self) -> Result<Config, Error> {
        Ok(Config::find(self.config_path.as_deref())?)
    }

    /// Returns the channel of a command that acts on one: that of `--track`, or else the main one.
    pub(super) fn chosen_track(&self) -> TrackName {
        self.track.clone().unwrap_or_else(TrackName::main)
    }

    /// Returns the config of the chosen channel, which must be the main one or a `[[track]]`. It reads no store.
    pub(super) fn track_in_config(&self, config: &Config) -> Result<Config, Error> {
        let name = self.chosen_track();
        config.of_channel(&name).ok_or_else(|| {
            Error::usage(
                format!("publish.toml has no `[[track]]` named `{name}`"),
                "add one, or leave `--track` out",
            )
        })
    }

    /// Loads the config and opens the chosen channel.
    pub(super) fn context(&self) -> Result<Context, Error> {
        self.open(&self.config()?, &self.chosen_track(), Lifetime::Unchanged)
    }

    /// Opens the main channel of `config`, or one of its tracks.
    pub(super) fn open(
        &self,
        config: &Config,
        track: &TrackName,
        lifetime: Lifetime,
    ) -> Result<Context, Error> {
        let context = ops::open_track(config, track, lifetime, &self.events, &self.cancel)?;
        self.stores.borrow_mut().push(context.channel.store.clone());
        Ok(context)
    }

    /// Like [`Self::context`], for a command that changes the channel but publishes no file.
    pub(super) fn maintenance_context(&self) -> Result<Context, Error> {
        self.open_for_maintenance(&self.config()?, &self.chosen_track())
    }

    /// Such a command also applies the config's page settings, so they are checked first.
    pub(super) fn open_for_maintenance(
        &self,
        config: &Config,
        track: &TrackName,
    ) -> Result<Context, Error> {
        let context = self.open(config, track, Lifetime::Unchanged)?;
        context.check_settings(&context.channel.snapshot()?.ledger, std::iter::empty())?;
        Ok(context)
    }

    /// Returns the GitHub workflow that fits a config, its tracks and their recipes.
    pub(super) fn workflow(&self, config: &Config) -> Result<github::Workflow, Error> {
        let mut plans = Vec::new();
        for config in config.with_tracks().filter(Config::has_nightly_builds) {
            plans.push(ops::load_plan(&config, ops::today(&config), &self.cancel)?);
        }
        github::Workflow::new(config, &plans)
    }

    /// Shows an error, which has happened on `track` if there is one.
    pub(super) fn report(&self, error: &Error, track: Option<&TrackName>) -> Exit {
        let mut explanation = error.explain();
        if let Some(track) = track.filter(|track| !track.is_main()) {
            if !explanation.what.contains(&format!("`{track}`")) {
                explanation = explanation.prefixed(format!("track `{track}`"));
            }
            if let Some(hint) = &mut explanation.hint
                && hint.contains("`nightwheel ")
                && !hint.contains("--track")
            {
                *hint = format!("{hint}. Give nightwheel `--track {track}` for that");
            }
        }
        self.events.error(explanation.to_text());
        match error.kind() {
            ErrorKind::Usage => Exit::Refused,
            ErrorKind::Failed => Exit::Failure,
        }
    }

    /// Shows a night's failed jobs on standard error, and to GitHub Actions if this is one of its steps.
    pub(super) fn show_failures(&self, report: &NightReport) {
        night::show_failures(&self.events, report);
        github::annotate(&self.events, report);
    }

    /// Whether the store may have been changed.
    pub(super) fn has_written(&self) -> bool {
        self.stores.borrow().iter().any(|it| it.may_have_written())
    }
}
