//! Connects the daemon's loop to the real config, store and clock.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use nightwheel_build::config::Config;
use nightwheel_build::plan::PublishRequest;
use nightwheel_channel as channel;
use nightwheel_channel::format::Ledger;
use nightwheel_channel::site::Status;
use nightwheel_core::{
    BestEffort, Cancel, Clock, Events, Night, SystemClock, Timestamp, TrackName, describe,
};

use super::monitor::{ChannelHealth, Monitor};
use super::{Host, Task, Timetable, run_loop};
use crate::night::notify::compose::note_outage;
use crate::night::notify::send::{self as notify, Message};
use crate::tracks::{Lifetime, open_track};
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

/// Returns the config of the main channel and of each `[[track]]`, or `only` that of the channel of this name.
fn channel_configs(config: &Config, only: Option<&TrackName>) -> Vec<Config> {
    let is_wanted = |config: &Config| only.is_none_or(|only| config.track_name() == *only);
    config.with_tracks().filter(is_wanted).collect()
}

/// Returns a channel's schedules. One that only takes uploads has none, and is only watched.
fn timetable_or_none(config: &Config) -> Result<Timetable, Error> {
    let schedule = &config.file.schedule;
    let none = Timetable {
        crontabs: Vec::new(),
        zone: schedule.timezone,
        catch_up: schedule.catch_up,
    };
    if !config.has_nightly_builds() {
        return Ok(none);
    }
    match timetable(config) {
        Err(Error::NoSchedule) if !config.file.track.is_empty() => Ok(none),
        other => other,
    }
}

/// Publishes on the schedule until `cancel` is cancelled, and calls `on_night` after each run.
/// It runs the main channel and every `[[track]]`, or `only` the one of that name.
///
/// A config that is broken at the start is an error. One that breaks later is reported, and the daemon stays up.
pub fn run(
    config: Config,
    only: Option<TrackName>,
    listen: Option<SocketAddr>,
    events: &Events,
    cancel: &Cancel,
    on_night: &dyn Fn(&NightReport),
) -> Result<(), Error> {
    let mut service = Service {
        timetables: Vec::new(),
        config,
        only,
        events: events.clone(),
        cancel: cancel.clone(),
        monitor: Monitor::default(),
        on_night,
        announced: BTreeMap::new(),
        known_store: KnownStore::default(),
    };
    service.check_setup()?;
    service.reload();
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
    only: Option<TrackName>,
    timetables: Vec<(TrackName, Timetable)>,
    events: Events,
    cancel: Cancel,
    monitor: Monitor,
    on_night: &'a dyn Fn(&NightReport),
    /// For each channel, the last night whose failure to start was announced. The retry each minute does not announce it again.
    announced: BTreeMap<TrackName, Night>,
    known_store: KnownStore,
}

impl Service<'_> {
    /// Opens a channel, unless its ledger or the main channel's has vanished.
    fn context(&self, track: &TrackName) -> Result<Context, Error> {
        if !track.is_main() {
            // A new track must not be started on an empty mount point either.
            let main = self.unchecked_context(&TrackName::main())?;
            if let vanished @ Err(Error::LedgerVanished(_)) = self.known_store.check(&main)
                && !main.channel.has_traces_of_a_ledger()
            {
                vanished?;
            }
        }
        let context = self.unchecked_context(track)?;
        self.known_store.check(&context)?;
        Ok(context)
    }

    fn unchecked_context(&self, track: &TrackName) -> Result<Context, Error> {
        let (events, cancel) = (&self.events, &self.cancel);
        open_track(&self.config, track, Lifetime::Unchanged, events, cancel)
    }

    /// Fails on mistakes that waiting cannot fix. The loop reports any other error, and tries again.
    fn check_setup(&self) -> Result<(), Error> {
        let mut scheduled = Vec::new();
        for config in channel_configs(&self.config, self.only.as_ref()) {
            if !timetable_or_none(&config)?.crontabs.is_empty() {
                scheduled.push(config);
            }
        }
        if scheduled.is_empty() {
            return Err(Error::NoSchedule);
        }
        for config in scheduled {
            let (events, cancel) = (self.events.clone(), self.cancel.clone());
            let context = Context::new(config, events, cancel)?;
            let night = context.today();
            let plan = load_plan(&context.config, night, &self.cancel)?;
            select(&context, &plan, &PublishRequest::new(night))?;
            // Probing an empty mount point would write into it. The tracks are in the same store.
            if context.config.track.is_some()
                || matches!(
                    self.known_store.check(&context),
                    Err(Error::LedgerVanished(_))
                )
            {
                continue;
            }
            if let Err(error) = context.channel.open_for_writing()
                && error.is_setup()
            {
                return Err(error.into());
            }
        }
        Ok(())
    }

    fn serve_metrics(&self, address: SocketAddr) -> std::io::Result<()> {
        let listener = TcpListener::bind(address)?;
        let bound = listener.local_addr()?;
        self.events
            .note(format!("serving /healthz and /metrics at http://{bound}"));
        self.monitor.serve(listener, self.events.clone())
    }

    /// Reads the config and the recipes again. A channel whose own are broken keeps its last schedules.
    fn reload(&mut self) {
        let config = match Config::load(&self.config.path) {
            Ok(config) => config,
            Err(error) => {
                let error = error.into();
                for (track, _) in &self.timetables {
                    self.set_health(track, |health| &mut health.config_error, Some(&error));
                }
                return;
            }
        };
        let mut last = BTreeMap::from_iter(std::mem::take(&mut self.timetables));
        let mut tracks = BTreeSet::new();
        for config in channel_configs(&config, self.only.as_ref()) {
            let (track, timetable) = (config.track_name(), timetable_or_none(&config));
            let error = timetable.as_ref().err();
            self.set_health(&track, |health| &mut health.config_error, error);
            let timetable = timetable.ok().or(last.remove(&track));
            self.timetables
                .extend(timetable.map(|it| (track.clone(), it)));
            tracks.insert(track);
        }
        self.monitor
            .with(|health| health.channels.retain(|track, _| tracks.contains(track)));
        self.config = config;
    }

    /// Sets or clears one of a channel's errors. An error is shown only when it changes.
    fn set_health(
        &self,
        track: &TrackName,
        field: fn(&mut ChannelHealth) -> &mut Option<String>,
        error: Option<&Error>,
    ) {
        let text = error.map(|error| describe(error));
        let before = self
            .monitor
            .with(|health| std::mem::replace(field(health.of(track)), text.clone()));
        if text != before
            && let Some(text) = text
        {
            self.events.error(about(track, &text));
        }
    }

    fn announce(&mut self, track: &TrackName, night: Night, error: &str) {
        if self.announced.insert(track.clone(), night) == Some(night) {
            return;
        }
        if let Some(config) = self.config.of_channel(track) {
            let message = Message::of_error(&config.site(), night, error.to_owned());
            note_outage(&config);
            notify::send(
                &config.notifications(),
                &message,
                &config.secrets(),
                &self.events,
            );
        }
    }

    fn run_night(&self, track: &TrackName, task: Task) -> Result<NightReport, Error> {
        let request = PublishRequest {
            fired_by: Some(task.now),
            retry_failed: task.fired,
            ..PublishRequest::new(task.night)
        };
        let context = self.context(track)?;
        let plan = load_plan(&context.config, task.night, &self.cancel)?;
        // A bug must cost one night, and not every later one.
        let report = catch_unwind(AssertUnwindSafe(|| publish(&context, &plan, &request)));
        // The night may have been the channel's first.
        self.known_store
            .check(&context)
            .best_effort("the next look at the ledger reports it");
        report.unwrap_or(Err(Error::Bug))
    }
}

/// Puts a track's name before a message about it.
fn about(track: &TrackName, message: &str) -> String {
    if track.is_main() {
        message.to_owned()
    } else {
        format!("track `{track}`: {message}")
    }
}

impl Host for Service<'_> {
    fn timetables(&mut self) -> Vec<(TrackName, Timetable)> {
        self.reload();
        self.timetables.clone()
    }

    fn ledger(&mut self, track: &TrackName) -> Option<Ledger> {
        let ledger = self
            .context(track)
            .and_then(|context| Ok(context.channel.snapshot()?.ledger));
        self.set_health(
            track,
            |health| &mut health.store_error,
            ledger.as_ref().err(),
        );
        match ledger {
            Ok(ledger) => {
                let status = Status::of(&ledger, ledger.generation);
                self.monitor
                    .with(|health| health.of(track).status = Some(status));
                Some(ledger)
            }
            Err(error) => {
                self.announce(track, today(&self.config), &describe(&error));
                None
            }
        }
    }

    fn mark_missed(&mut self, track: &TrackName, nights: &[Night]) -> bool {
        let warning = format!(
            "{} nights were missed and are past `schedule.catch_up`; the newest is {}",
            nights.len(),
            nights[0]
        );
        self.events.warn(about(track, &warning));
        let marked = self.context(track).and_then(|context| {
            context.channel.mark_missed(nights)?;
            Ok(context.channel.render()?)
        });
        if let Err(error) = &marked {
            self.events.error(about(track, &describe(error)));
        }
        marked.is_ok()
    }

    fn publish(&mut self, track: &TrackName, task: Task) -> bool {
        if let Some(error) = self.monitor.with(|it| it.of(track).config_error.clone()) {
            self.announce(track, task.night, &error);
            return false;
        }
        let verb = if task.fired {
            "starting"
        } else {
            "catching up on"
        };
        self.events
            .note(about(track, &format!("{verb} the night of {}", task.night)));
        self.monitor.with(|health| health.running = true);
        let result = self.run_night(track, task);
        let succeeded = result.as_ref().is_ok_and(|report| report.ok);
        self.monitor
            .with(|health| health.end_run(succeeded, SystemClock.now()));
        match result {
            Ok(report) => {
                (self.on_night)(&report);
                true
            }
            Err(error) => {
                self.events.error(about(track, &describe(&error)));
                self.announce(track, task.night, &describe(&error));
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
            // The loop reads a ledger when a schedule fires, and a track that only takes uploads has none.
            let unscheduled = self
                .timetables
                .iter()
                .filter(|(_, it)| it.crontabs.is_empty());
            for track in Vec::from_iter(unscheduled.map(|(track, _)| track.clone())) {
                self.ledger(&track);
            }
            let local = time.with_timezone(&self.config.file.schedule.timezone.0);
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
    /// The markers of the stores in which this process has seen a ledger. The work folder may be on the lost volume too.
    seen: parking_lot::Mutex<BTreeSet<PathBuf>>,
}

impl KnownStore {
    /// Fails if the store has no ledger, and had one before. Otherwise the context's channel refuses to lose its ledger from here on.
    pub(super) fn check(&self, context: &Context) -> Result<(), Error> {
        let address = context.config.store.address();
        let marker = context.config.work.ledger_marker(&address);
        let mut seen = self.seen.lock();
        let is_known = seen.contains(&marker);
        if context.channel.snapshot()?.ledger.generation > 0 {
            context.channel.require_ledger();
            if !is_known {
                context
                    .config
                    .work
                    .create()
                    .and_then(|()| fs_err::write(&marker, ""))
                    .best_effort("this process remembers it anyway");
                seen.insert(marker);
            }
        } else if is_known || marker.exists() {
            return Err(Error::LedgerVanished(context.channel.store.to_string()));
        }
        Ok(())
    }
}
