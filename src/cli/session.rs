//! What every command is given, and what it returns.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use nightwheel_build::config::Config;
use nightwheel_core::{Cancel, Events};
use nightwheel_ops::{self as ops, Context, NightReport};
use nightwheel_store::Store;

use super::github;
use super::output::Output;
use super::report::night;
use super::shutdown::Signals;
use crate::api::Error;

/// How a command that ran to its end went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Success,
    /// Something failed, and the command has already reported it.
    Failure,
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
    pub(super) out: Output,
    pub(super) events: Events,
    pub(super) cancel: Cancel,
    pub(super) signals: Signals,
    /// The store that the command has opened.
    store: OnceLock<Arc<dyn Store>>,
}

impl Session {
    pub(super) fn start(config_path: Option<PathBuf>, out: Output, events: Events) -> Self {
        let cancel = Cancel::default();
        let signals = Signals::new(&cancel, &events);
        if let Err(error) = signals.handle_if_init() {
            events.warn(format!("cannot handle signals: {error}"));
        }
        Self {
            config_path,
            out,
            events,
            cancel,
            signals,
            store: OnceLock::new(),
        }
    }

    pub(super) fn config(&self) -> Result<Config, Error> {
        Ok(Config::find(self.config_path.as_deref())?)
    }

    /// Loads the config and opens its channel.
    pub(super) fn context(&self) -> Result<Context, Error> {
        let context = Context::new(self.config()?, self.events.clone(), self.cancel.clone())?;
        self.store.get_or_init(|| context.channel.store.clone());
        Ok(context)
    }

    /// Does the same for a command that changes the channel but publishes no file.
    /// Such a command also applies the config's page settings, so they are checked first.
    pub(super) fn maintenance_context(&self) -> Result<Context, Error> {
        let context = self.context()?;
        context.check_settings(&context.channel.snapshot()?.ledger, std::iter::empty())?;
        Ok(context)
    }

    /// Returns the GitHub workflow that fits a config and its recipes.
    pub(super) fn workflow(&self, config: &Config) -> Result<github::Workflow, Error> {
        let plan = ops::load_plan(config, ops::today(config), &self.cancel)?;
        github::Workflow::new(config, &plan)
    }

    /// Shows a night's failed jobs on standard error, and to GitHub Actions if this is one of its steps.
    pub(super) fn show_failures(&self, report: &NightReport) {
        night::show_failures(&self.events, report);
        github::annotate(&self.events, report);
    }

    /// Whether the store may have been changed.
    pub(super) fn has_written(&self) -> bool {
        self.store.get().is_some_and(|it| it.may_have_written())
    }
}
