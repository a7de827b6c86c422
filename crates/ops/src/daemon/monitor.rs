//! The daemon's `/healthz`, and its `/metrics` for Prometheus.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::get;
use nightwheel_channel::site::Status;
use nightwheel_core::{Events, Timestamp, TrackName};
use parking_lot::Mutex;

/// The state of the main channel or of one track.
#[derive(Debug, Default)]
pub(super) struct ChannelHealth {
    pub(super) config_error: Option<String>,
    pub(super) store_error: Option<String>,
    pub(super) status: Option<Status>,
}

/// The daemon's state, as monitors see it.
#[derive(Debug, Default)]
pub(super) struct Health {
    pub(super) channels: BTreeMap<TrackName, ChannelHealth>,
    pub(super) running: bool,
    /// When the schedule fires next.
    pub(super) next: Option<Timestamp>,
    good_runs: u32,
    failed_runs: u32,
    last_run: Option<Timestamp>,
}

/// Lines in Prometheus's text format.
#[derive(Default)]
struct Exposition(Vec<String>);

impl Exposition {
    fn describe(&mut self, name: &str, kind: &str, help: &str) {
        self.0.push(format!("# HELP nightwheel_{name} {help}\n"));
        self.0.push(format!("# TYPE nightwheel_{name} {kind}\n"));
    }

    fn sample(&mut self, name: &str, labels: &str, value: i64) {
        self.0.push(format!("nightwheel_{name}{labels} {value}\n"));
    }

    /// Adds a gauge with no labels. It has no sample while its value is unknown.
    fn gauge(&mut self, name: &str, help: &str, value: Option<i64>) {
        self.describe(name, "gauge", help);
        if let Some(value) = value {
            self.sample(name, "", value);
        }
    }
}

impl Health {
    pub(super) fn end_run(&mut self, succeeded: bool, now: Timestamp) {
        self.running = false;
        self.last_run = Some(now);
        if succeeded {
            self.good_runs += 1;
        } else {
            self.failed_runs += 1;
        }
    }

    pub(super) fn of(&mut self, track: &TrackName) -> &mut ChannelHealth {
        self.channels.entry(track.clone()).or_default()
    }

    fn is_config_valid(&self) -> bool {
        self.channels.values().all(|it| it.config_error.is_none())
    }

    fn is_store_reachable(&self) -> bool {
        self.channels.values().all(|it| it.store_error.is_none())
    }

    /// Returns each channel's status, with the label that its samples have. Those of the main channel have none.
    fn statuses(&self) -> impl Iterator<Item = (Option<String>, &Status)> {
        self.channels.iter().filter_map(|(track, health)| {
            let label = (!track.is_main()).then(|| format!(r#"track="{track}""#));
            Some((label, health.status.as_ref()?))
        })
    }

    fn status(&self) -> (StatusCode, &'static str) {
        if !self.is_config_valid() {
            (StatusCode::SERVICE_UNAVAILABLE, "the config is broken\n")
        } else if !self.is_store_reachable() {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the store cannot be reached\n",
            )
        } else {
            (StatusCode::OK, "ok\n")
        }
    }

    fn metrics(&self) -> String {
        let mut page = Exposition::default();
        page.gauge(
            "config_valid",
            "Whether the config could be read.",
            Some(self.is_config_valid().into()),
        );
        page.gauge(
            "store_reachable",
            "Whether the store answered when it was last asked.",
            Some(self.is_store_reachable().into()),
        );
        page.gauge(
            "running",
            "Whether a night is running.",
            Some(self.running.into()),
        );
        page.gauge(
            "next_run_timestamp_seconds",
            "When the schedule fires next.",
            self.next.map(|time| time.timestamp()),
        );
        page.gauge(
            "last_run_timestamp_seconds",
            "When the last run ended.",
            self.last_run.map(|time| time.timestamp()),
        );
        page.describe("runs_total", "counter", "Runs since the daemon started.");
        page.sample("runs_total", r#"{result="ok"}"#, self.good_runs.into());
        page.sample(
            "runs_total",
            r#"{result="failed"}"#,
            self.failed_runs.into(),
        );
        let name = "failed_jobs";
        page.describe(name, "gauge", "Jobs that failed in the newest night.");
        for (track, status) in self.statuses() {
            if let Some(newest) = status.nights.first() {
                let labels = track.map(|it| format!("{{{it}}}")).unwrap_or_default();
                page.sample(name, &labels, newest.failed.try_into().unwrap_or(i64::MAX));
            }
        }

        let name = "last_good_night_timestamp_seconds";
        page.describe(
            name,
            "gauge",
            "The start, in UTC, of the date on which a target last succeeded.",
        );
        for (track, status) in self.statuses() {
            let track = track.map(|it| format!(",{it}")).unwrap_or_default();
            for target in &status.targets {
                // Names, ids and platforms have no character that a label would have to escape.
                let labels = format!(
                    r#"{{target="{}",platform="{}"{track}}}"#,
                    target.id, target.platform
                );
                let time = target
                    .last_good
                    .map_or(0, |night| night.midnight_utc().timestamp());
                page.sample(name, &labels, time);
            }
        }
        page.0.concat()
    }
}

/// The [`Health`] that the daemon and its HTTP server share.
#[derive(Clone, Default)]
pub(super) struct Monitor(Arc<Mutex<Health>>);

impl Monitor {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Health) -> T) -> T {
        work(&mut self.0.lock())
    }

    /// Serves on a thread of its own, until the process ends.
    pub(super) fn serve(&self, listener: TcpListener, events: Events) -> std::io::Result<()> {
        let health = self.0.clone();
        let healthz = async move || health.lock().status();
        let health = self.0.clone();
        let metrics = async move || {
            let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
            (content_type, health.lock().metrics())
        };
        let routes = axum::Router::new()
            .route("/healthz", get(healthz))
            .route("/metrics", get(metrics));
        let serve = move || {
            if let Err(error) = nightwheel_core::http::serve(listener, &routes) {
                events.error(format!(
                    "/healthz and /metrics are no longer served: {error}"
                ));
            }
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }
}
