//! Publishes on the schedule, for as long as it is left to.

mod monitor;
mod timetable;

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use monitor::Monitor;
pub use timetable::{Task, Timetable, World, keep_time};

use crate::channel::site::Status;
use crate::model::{Cancel, Clock, Events, Ledger, Night, SystemClock, Timestamp, describe};
use crate::ops::notify::{self, Message};
use crate::ops::{self, Context, Request, Summary};
use crate::project::Config;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the config has no schedule")]
    #[diagnostic(help("add `[schedule]` with `cron = \"0 2 * * *\"` to publish.toml"))]
    NoSchedule,
    #[error("cannot listen on {0}: {1}")]
    #[diagnostic(help("choose a free port"))]
    Listen(SocketAddr, std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Setup(#[from] ops::Error),
}

pub fn timetable(config: &Config) -> Result<Timetable, Error> {
    let schedule = &config.file.schedule;
    let own = config
        .recipes()
        .map_err(ops::Error::from)?
        .into_iter()
        .filter_map(|recipe| recipe.base.schedule.cron);
    let crontabs: Vec<_> = schedule.cron.clone().into_iter().chain(own).collect();
    if crontabs.is_empty() {
        Err(Error::NoSchedule)
    } else {
        Ok(Timetable {
            crontabs,
            zone: schedule.timezone,
            catch_up: schedule.catch_up,
        })
    }
}

struct Service<'a> {
    /// The last config that could be read.
    config: Config,
    timetable: Timetable,
    events: Events,
    cancel: Cancel,
    monitor: Monitor,
    on_night: &'a dyn Fn(&Summary),
    /// The last night whose failure to start was announced, so that a retry each minute does not announce it again.
    announced: Option<Night>,
}

/// The real clock, with sleeps that a signal ends.
struct Interruptible(Cancel);

impl Clock for Interruptible {
    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn sleep(&self, duration: Duration) {
        self.0.wait(duration);
    }
}

/// A config that is broken at the start is an error. One that breaks later is reported, and the daemon stays up.
pub fn run(
    config: Config,
    listen: Option<SocketAddr>,
    events: &Events,
    cancel: &Cancel,
    on_night: &dyn Fn(&Summary),
) -> Result<(), Error> {
    let (timetable, monitor) = (timetable(&config)?, Monitor::default());
    let today = ops::today(&config);
    let context = Context::new(config.clone(), events.clone(), cancel.clone())?;
    ops::Agenda::new(
        &context,
        &ops::load_plan(&config, today, cancel)?,
        &Request::new(today),
    )?;
    // Any other fault may pass. The loop reports it, and tries again.
    if let Some(error) = context
        .channel
        .open_for_writing()
        .err()
        .filter(crate::channel::Error::is_setup)
    {
        return Err(ops::Error::from(error).into());
    }
    drop(context);
    if let Some(address) = listen.or(config.file.daemon.listen) {
        let serve = |listener: TcpListener| {
            events.note(format!(
                "serving /healthz and /metrics at http://{}",
                listener.local_addr()?
            ));
            monitor.serve(listener, events.clone())
        };
        TcpListener::bind(address)
            .and_then(serve)
            .map_err(|error| Error::Listen(address, error))?;
    }
    let mut service = Service {
        config,
        timetable,
        events: events.clone(),
        cancel: cancel.clone(),
        monitor,
        on_night,
        announced: None,
    };
    keep_time(&mut service, &Interruptible(cancel.clone()), cancel);
    Ok(())
}

impl Service<'_> {
    fn context(&self) -> Result<Context, ops::Error> {
        Context::new(
            self.config.clone(),
            self.events.clone(),
            self.cancel.clone(),
        )
    }

    /// Reports a fault once, for as long as it stays the same.
    fn report(
        &self,
        place: fn(&mut monitor::Health) -> &mut Option<String>,
        fault: Option<String>,
    ) {
        let before = self
            .monitor
            .with(|health| std::mem::replace(place(health), fault.clone()));
        if let Some(fault) = fault.filter(|fault| Some(fault) != before.as_ref()) {
            self.events.error(fault);
        }
    }

    fn announce(&mut self, night: Night, error: String) {
        if self.announced.replace(night) != Some(night) {
            notify::send(
                &self.config.file.notify,
                &Message::of_error(&self.config.site(), night, error),
                &self.config.secrets(),
                &self.events,
            );
        }
    }
}

impl World for Service<'_> {
    fn timetable(&mut self) -> Timetable {
        let loaded = Config::load(&self.config.path)
            .map_err(|error| Error::Setup(error.into()))
            .and_then(|config| Ok((timetable(&config)?, config)));
        let fault = loaded
            .map(|(timetable, config)| (self.timetable, self.config) = (timetable, config))
            .err();
        self.report(
            |health| &mut health.config_error,
            fault.map(|error| describe(&error)),
        );
        self.timetable.clone()
    }

    fn ledger(&mut self) -> Option<Ledger> {
        let ledger = self
            .context()
            .and_then(|context| Ok(context.channel.snapshot()?.ledger));
        self.report(
            |health| &mut health.store_error,
            ledger.as_ref().err().map(|error| describe(error)),
        );
        match &ledger {
            Ok(ledger) => self
                .monitor
                .with(|health| health.channel = Some(Status::of(ledger, ledger.generation))),
            Err(error) => self.announce(ops::today(&self.config), describe(error)),
        }
        ledger.ok()
    }

    fn mark_missed(&mut self, nights: &[Night]) -> bool {
        self.events.warn(format!(
            "{} nights were missed and are past `schedule.catch_up`; the newest is {}",
            nights.len(),
            nights[0]
        ));
        let marked = self.context().and_then(|context| {
            Ok(context
                .channel
                .mark_missed(nights)
                .and_then(|()| context.channel.render())?)
        });
        marked
            .map_err(|error| self.events.error(describe(&error)))
            .is_ok()
    }

    fn publish(&mut self, task: Task) -> bool {
        if let Some(error) = self.monitor.with(|health| health.config_error.clone()) {
            self.announce(task.night, error);
            return false;
        }
        self.events.note(format!(
            "{} the night of {}",
            if task.fired {
                "starting"
            } else {
                "catching up on"
            },
            task.night
        ));
        self.monitor.with(|health| health.running = true);
        let request = Request {
            fired_by: Some(task.now),
            retry_failed: task.fired,
            ..Request::new(task.night)
        };
        let result = self.context().and_then(|context| {
            let plan = ops::load_plan(&self.config, task.night, &self.cancel)?;
            // A bug must cost one night, and not every later one.
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                ops::publish(&context, &plan, &request)
            }))
            .unwrap_or_else(|_| {
                Err(std::io::Error::other("nightwheel itself failed; please report this").into())
            })
        });
        self.monitor.with(|health| {
            (health.running, health.last_run) = (false, Some(SystemClock.now()));
            health.runs[usize::from(!result.as_ref().is_ok_and(|summary| summary.ok))] += 1;
        });
        match &result {
            Ok(summary) => (self.on_night)(summary),
            Err(error) => {
                self.events.error(describe(error));
                self.announce(task.night, describe(error));
            }
        }
        result.is_ok()
            || matches!(
                result,
                Err(ops::Error::Channel(crate::channel::Error::Pruned(_)))
            )
    }

    fn waiting(&mut self, until: Option<Timestamp>) {
        if let Some(time) = until.filter(|_| {
            self.monitor
                .with(|health| std::mem::replace(&mut health.next, until))
                != until
        }) {
            self.events.note(format!(
                "the next run is at {}",
                time.with_timezone(&self.timetable.zone.0)
                    .format("%Y-%m-%d %H:%M %Z")
            ));
        }
    }
}
