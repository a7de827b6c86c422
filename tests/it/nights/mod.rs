//! Whole nights: `publish`, what starts and stops it, and what it reports.

mod complete_nights;
mod daemon;
mod github_only;
mod github_workflow;
mod notifications;
mod on_call;
mod publish;
mod schedule;
mod services;
mod staging;
mod stopping;
mod trace_log;
