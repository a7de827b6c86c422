//! Shows a run's failures on GitHub, as annotations and in the step summary.

use std::io::{self, Write};

use nightwheel_core::{BestEffort, Events};
use nightwheel_ops::NightReport;

use crate::cli::report::night::{JOB_COLUMNS, failed_jobs, job_row};

/// Inside a workflow, annotates each failure and writes the step summary. Elsewhere it does nothing.
pub(in crate::cli) fn annotate(events: &Events, report: &NightReport) {
    if std::env::var("GITHUB_ACTIONS").as_deref() != Ok("true") {
        return;
    }
    events.flush();
    for job in failed_jobs(report) {
        let error = job.error.as_deref().unwrap_or_default();
        let escaped = error
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A");
        writeln!(io::stderr(), "::error title={}::{escaped}", job.id)
            .best_effort("there is nowhere left to report it");
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "{}\n", step_summary(report))) {
            events.warn(error.to_string());
        }
    }
}

fn step_summary(report: &NightReport) -> String {
    let track = report.track.as_ref().map(|name| format!(", track {name}"));
    let mut lines = vec![
        format!(
            "### Night of {}{}\n",
            report.date,
            track.unwrap_or_default()
        ),
        format!("| {} |", JOB_COLUMNS.join(" | ")),
        format!("|{}", "---|".repeat(JOB_COLUMNS.len())),
    ];
    for job in &report.jobs {
        lines.push(format!("| {} |", job_row(job).join(" | ")));
    }
    for command in report.preview.iter().flat_map(|it| &it.install) {
        lines.push(format!("\n    {command}"));
    }
    for job in failed_jobs(report) {
        lines.push(format!("\n`{}` failed:\n", job.id));
        let tail = job.tail.iter().map(String::as_str);
        let error = job.error.as_deref().unwrap_or_default().lines();
        // Unlike a fenced block, an indented one has no closing mark that a log could forge.
        lines.extend(tail.chain(error).map(|line| format!("    {line}")));
    }
    lines.join("\n")
}
