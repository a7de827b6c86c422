//! `/healthz` and Prometheus `/metrics`.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::{StatusCode, header};
use axum::routing::get;

use crate::channel::site::Status;
use crate::model::{Events, Timestamp};

#[derive(Debug, Default)]
pub(super) struct Health {
    pub(super) config_error: Option<String>,
    pub(super) store_error: Option<String>,
    pub(super) running: bool,
    pub(super) next: Option<Timestamp>,
    /// Runs that succeeded, and runs that did not.
    pub(super) runs: [u64; 2],
    pub(super) last_run: Option<Timestamp>,
    pub(super) channel: Option<Status>,
}

#[derive(Clone, Default)]
pub(super) struct Monitor(Arc<Mutex<Health>>);

impl Health {
    /// Ids, platforms and variants hold no character that a label would have to escape.
    fn metrics(&self) -> String {
        let mut lines = Vec::new();
        let mut metric = |name: &str, help: &str, samples: Vec<(String, i64)>| {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            lines.push(format!(
                "# HELP nightwheel_{name} {help}\n# TYPE nightwheel_{name} {kind}\n"
            ));
            lines.extend(
                samples
                    .into_iter()
                    .map(|(labels, value)| format!("nightwheel_{name}{labels} {value}\n")),
            );
        };
        let one = |value: Option<i64>| Vec::from_iter(value.map(|value| (String::new(), value)));
        metric(
            "config_valid",
            "Whether the config could be read.",
            one(Some(self.config_error.is_none().into())),
        );
        metric(
            "store_reachable",
            "Whether the store answered when it was last asked.",
            one(Some(self.store_error.is_none().into())),
        );
        metric(
            "running",
            "Whether a night is running.",
            one(Some(self.running.into())),
        );
        metric(
            "next_run_timestamp_seconds",
            "When the schedule fires next.",
            one(self.next.map(|time| time.timestamp())),
        );
        metric(
            "last_run_timestamp_seconds",
            "When the last run ended.",
            one(self.last_run.map(|time| time.timestamp())),
        );
        let runs = ["ok", "failed"]
            .iter()
            .zip(self.runs)
            .map(|(result, count)| (format!("{{result=\"{result}\"}}"), count.cast_signed()));
        metric(
            "runs_total",
            "Runs since the daemon started.",
            runs.collect(),
        );
        let newest = self
            .channel
            .as_ref()
            .and_then(|status| status.nights.first());
        metric(
            "failed_jobs",
            "Jobs that failed in the newest night.",
            one(newest.and_then(|night| night.failed.try_into().ok())),
        );
        let targets = self
            .channel
            .iter()
            .flat_map(|status| &status.targets)
            .map(|target| {
                let labels = format!(
                    "{{target=\"{}\",platform=\"{}\"}}",
                    target.id, target.platform
                );
                (
                    labels,
                    target
                        .last_good
                        .map_or(0, |night| night.midnight_utc().timestamp()),
                )
            });
        metric(
            "last_good_night_timestamp_seconds",
            "The start, in UTC, of the date on which a target last succeeded.",
            targets.collect(),
        );
        lines.concat()
    }
}

impl Monitor {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Health) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Serves on a thread of its own, until the process ends.
    pub(super) fn serve(&self, listener: TcpListener, events: Events) -> std::io::Result<()> {
        let (health, metrics) = (self.clone(), self.clone());
        let healthz = async move || {
            health.with(|health| match (&health.config_error, &health.store_error) {
                (Some(_), _) => (StatusCode::SERVICE_UNAVAILABLE, "the config is broken\n"),
                (_, Some(_)) => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the store cannot be reached\n",
                ),
                _ => (StatusCode::OK, "ok\n"),
            })
        };
        let metrics = async move || {
            (
                [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
                metrics.with(|health| health.metrics()),
            )
        };
        let routes = axum::Router::new()
            .route("/healthz", get(healthz))
            .route("/metrics", get(metrics));
        let serve = move || {
            if let Err(error) = crate::support::http::serve(listener, routes) {
                events.error(format!(
                    "/healthz and /metrics are no longer served: {error}"
                ));
            }
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }
}
