//! What GitHub Actions reads: a job matrix, error annotations and the step summary.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::night::{JOB_COLUMNS, failed_jobs, job_row};
use crate::model::{Arch, BestEffort, Events, JobId, MacArch, Night, Platform, Revision};
use crate::ops::NightReport;
use crate::planner::{Agenda, Decision};

/// One entry of a workflow's `matrix.include`.
#[derive(Serialize)]
struct MatrixEntry<'a> {
    id: &'a JobId,
    platform: Platform,
    date: Night,
    /// The value for `--commit`.
    commits: &'a str,
    /// A hosted runner's name, or a list of labels.
    runs_on: Value,
    /// The value for `--label`.
    labels: String,
}

fn hosted_runner(platform: Platform) -> &'static str {
    match platform {
        Platform::Linux(Arch::Aarch64, _) => "ubuntu-24.04-arm",
        Platform::Windows(Arch::Aarch64) => "windows-11-arm",
        Platform::Windows(_) => "windows-latest",
        Platform::MacOs(MacArch::X86_64) => "macos-15-intel",
        Platform::MacOs(_) => "macos-latest",
        Platform::Linux(..) | Platform::Any => "ubuntu-latest",
    }
}

/// Returns a matrix of the jobs that are left to do. A job's labels, if it has any, choose its machine.
pub(in crate::cli) fn matrix(agenda: &Agenda) -> Value {
    let commits: Vec<_> = agenda
        .revisions
        .iter()
        .filter(|(_, revision)| matches!(revision, Revision::Commit(_)))
        .map(|(recipe, revision)| format!("{recipe}={revision}"))
        .collect();
    let commits = commits.join(",");
    let mut entries = Vec::new();
    for planned in &agenda.jobs {
        if matches!(planned.decision, Decision::Skip { .. }) {
            continue;
        }
        let job = &planned.job;
        let labels = Vec::from_iter(job.labels());
        entries.push(MatrixEntry {
            id: &job.id,
            platform: job.platform,
            date: agenda.night,
            commits: &commits,
            runs_on: if labels.is_empty() {
                json!(hosted_runner(job.platform))
            } else {
                json!(labels)
            },
            labels: labels.join(","),
        });
    }
    json!({ "include": entries })
}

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
    let mut lines = vec![
        format!("### Night of {}\n", report.date),
        format!("| {} |", JOB_COLUMNS.join(" | ")),
        format!("|{}", "---|".repeat(JOB_COLUMNS.len())),
    ];
    for job in &report.jobs {
        lines.push(format!("| {} |", job_row(job).join(" | ")));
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
