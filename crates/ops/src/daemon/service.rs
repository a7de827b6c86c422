//! Connects the daemon's loop to the real config, store and clock.

use std::net::{SocketAddr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use nightwheel_build::config::Config;
use nightwheel_build::plan::PublishRequest;
use nightwheel_channel as channel;
use nightwheel_channel::format::Ledger;
use nightwheel_channel::site::Status;
use nightwheel_core::{BestEffort, Cancel, Clock, Events, Night, SystemClock, Timestamp, describe};

use super::monitor::{Health, Monitor};
use super::{Host, Task, Timetable, run_loop};
use crate::night::notify::compose::note_outage;
use crate::night::notify::send::{self as notify, Message};
use crate::{Context, Error, NightReport, load_plan, publish, select, today};

/// Returns the schedules of the config and of its recipes.
pub fn timetable(config: &Config) -> Result<Timetable, Error> {
    let schedule = &config.file.schedule;
    let mut crontabs = Vec::from_iter(schedule.cron.clone());
    for recipe in config.recipes()? {
        crontabs.extend(recipe.base.schedule.cron);
    }
    if crontabs.is_empty() {
        return Err(Error::NoSchedule);
    }
    Ok(Timetable {
        crontabs,
        zone: schedule.timezone,
        catch_up: schedule.catch_up,
    })
}

/// Publishes on the schedule until `cancel` is cancelled, and calls `on_night` after each run.
///
/// A config that is broken at the start is an error. One that breaks later is reported, and the daemon stays up.
pub fn run(
    config: Config,
    listen: Option<SocketAddr>,
    events: &Events,
    cancel: &Cancel,
    on_night: &dyn Fn(&NightReport),
) -> Result<(), Error> {
    let mut service = Service {
        timetable: timetable(&config)?,
        config,
        events: events.clone(),
        cancel: cancel.clone(),
        monitor: Monitor::default(),
        on_night,
        announced: None,
        known_store: KnownStore::default(),
    };
    service.check_setup()?;
    if let Some(address) = listen.or(service.config.file.daemon.listen) {
        service
            .serve_metrics(address)
            .map_err(|error| Error::Listen(address, error))?;
    }
    run_loop(&mut service, &InterruptibleClock(cancel.clone()), cancel);
    Ok(())
}

/// The real clock, with sleeps that a signal ends.
struct InterruptibleClock(Cancel);

impl Clock for InterruptibleClock {
    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn sleep(&self, duration: Duration) {
        self.0.wait(duration);
    }
}

struct Service<'a> {
    /// The last config that could be read.
    config: Config,
    timetable: Timetable,
    events: Events,
    cancel: Cancel,
    monitor: Monitor,
    on_night: &'a dyn Fn(&NightReport),
    /// The last night whose failure to start was announced. The retry each minute does not announce it again.
    announced: Option<Night>,
    known_store: KnownStore,
}

impl Service<'_> {
    /// Opens the channel, unless its ledger has vanished.
    fn context(&self) -> Result<Context, Error> {
        let context = self.unchecked_context()?;
        self.known_store.check(&context)?;
        Ok(context)
    }

    fn unchecked_context(&self) -> Result<Context, Error> {
        Context::new(
            self.config.clone(),
            self.events.clone(),
            self.cancel.clone(),
        )
    }

    /// Fails on mistakes that waiting cannot fix. The loop reports any other error, and tries again.
    fn check_setup(&self) -> Result<(), Error> {
        let context = self.unchecked_context()?;
        let night = context.today();
        let plan = load_plan(&self.config, night, &self.cancel)?;
        select(&context, &plan, &PublishRequest::new(night))?;
        // Probing an empty mount point would write into it.
        if let Err(Error::LedgerVanished(_)) = self.known_store.check(&context) {
            return Ok(());
        }
        match context.channel.open_for_writing() {
            Err(error) if error.is_setup() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn serve_metrics(&self, address: SocketAddr) -> std::io::Result<()> {
        let listener = TcpListener::bind(address)?;
        let bound = listener.local_addr()?;
        self.events
            .note(format!("serving /healthz and /metrics at http://{bound}"));
        self.monitor.serve(listener, self.events.clone())
    }

    fn reload(&mut self) -> Result<(), Error> {
        let config = Config::load(&self.config.path)?;
        self.timetable = timetable(&config)?;
        self.config = config;
        Ok(())
    }

    /// Sets or clears one of the monitor's errors. An error is shown only when it changes.
    fn set_health(&self, field: fn(&mut Health) -> &mut Option<String>, error: Option<&Error>) {
        let text = error.map(|error| describe(error));
        let before = self
            .monitor
            .with(|health| std::mem::replace(field(health), text.clone()));
        if text != before
            && let Some(text) = text
        {
            self.events.error(text);
        }
    }

    fn announce(&mut self, night: Night, error: String) {
        if self.announced.replace(night) != Some(night) {
            let config = &self.config;
            let message = Message::of_error(&config.site(), night, error);
            note_outage(config);
            notify::send(
                &config.file.notify,
                &message,
                &config.secrets(),
                &self.events,
            );
        }
    }

    fn run_night(&self, task: Task) -> Result<NightReport, Error> {
        let request = PublishRequest {
            fired_by: Some(task.now),
            retry_failed: task.fired,
            ..PublishRequest::new(task.night)
        };
        let context = self.context()?;
        let plan = load_plan(&self.config, task.night, &self.cancel)?;
        // A bug must cost one night, and not every later one.
        let report = catch_unwind(AssertUnwindSafe(|| publish(&context, &plan, &request)));
        // The night may have been the channel's first.
        self.known_store
            .check(&context)
            .best_effort("the next look at the ledger reports it");
        report.unwrap_or(Err(Error::Bug))
    }
}

impl Host for Service<'_> {
    fn timetable(&mut self) -> Timetable {
        let reloaded = self.reload();
        self.set_health(|health| &mut health.config_error, reloaded.as_ref().err());
        self.timetable.clone()
    }

    fn ledger(&mut self) -> Option<Ledger> {
        let ledger = self
            .context()
            .and_then(|context| Ok(context.channel.snapshot()?.ledger));
        self.set_health(|health| &mut health.store_error, ledger.as_ref().err());
        match ledger {
            Ok(ledger) => {
                let status = Status::of(&ledger, ledger.generation);
                self.monitor.with(|health| health.channel = Some(status));
                Some(ledger)
            }
            Err(error) => {
                self.announce(today(&self.config), describe(&error));
                None
            }
        }
    }

    fn mark_missed(&mut self, nights: &[Night]) -> bool {
        self.events.warn(format!(
            "{} nights were missed and are past `schedule.catch_up`; the newest is {}",
            nights.len(),
            nights[0]
        ));
        let marked = self.context().and_then(|context| {
            context.channel.mark_missed(nights)?;
            Ok(context.channel.render()?)
        });
        if let Err(error) = &marked {
            self.events.error(describe(error));
        }
        marked.is_ok()
    }

    fn publish(&mut self, task: Task) -> bool {
        if let Some(error) = self.monitor.with(|health| health.config_error.clone()) {
            self.announce(task.night, error);
            return false;
        }
        let verb = if task.fired {
            "starting"
        } else {
            "catching up on"
        };
        self.events
            .note(format!("{verb} the night of {}", task.night));
        self.monitor.with(|health| health.running = true);
        let result = self.run_night(task);
        let succeeded = result.as_ref().is_ok_and(|report| report.ok);
        self.monitor
            .with(|health| health.end_run(succeeded, SystemClock.now()));
        match result {
            Ok(report) => {
                (self.on_night)(&report);
                true
            }
            Err(error) => {
                self.events.error(describe(&error));
                self.announce(task.night, describe(&error));
                // Trying again cannot bring a pruned night back.
                matches!(error, Error::Channel(channel::Error::Pruned(_)))
            }
        }
    }

    fn waiting(&mut self, until: Option<Timestamp>) {
        let before = self
            .monitor
            .with(|health| std::mem::replace(&mut health.next, until));
        if before != until
            && let Some(time) = until
        {
            let local = time.with_timezone(&self.timetable.zone.0);
            self.events.note(format!(
                "the next run is at {}",
                local.format("%Y-%m-%d %H:%M %Z")
            ));
        }
    }
}

/// A file in the work folder carries this across restarts, as after a reboot that left a volume unmounted.
#[derive(Default)]
pub(super) struct KnownStore {
    /// The marker of the store in which this process last saw a ledger. The work folder may be on the lost volume too.
    seen: parking_lot::Mutex<Option<PathBuf>>,
}

impl KnownStore {
    /// Fails if the store has no ledger, and had one before. Otherwise the context's channel refuses to lose its ledger from here on.
    pub(super) fn check(&self, context: &Context) -> Result<(), Error> {
        let address = context.config.store.address();
        let marker = context.config.work.ledger_marker(&address);
        let mut seen = self.seen.lock();
        let is_known = seen.as_ref() == Some(&marker);
        if context.channel.snapshot()?.ledger.generation > 0 {
            context.channel.require_ledger();
            if !is_known {
                context
                    .config
                    .work
                    .create()
                    .and_then(|()| fs_err::write(&marker, ""))
                    .best_effort("this process remembers it anyway");
                *seen = Some(marker);
            }
        } else if is_known || marker.exists() {
            return Err(Error::LedgerVanished(context.channel.store.to_string()));
        }
        Ok(())
    }
}
