//! What GitHub Actions reads: a matrix, annotations and the step summary.

use std::io::Write;

use serde_json::{Value, json};

use super::{Session, publish};
use crate::model::{Arch, BestEffort, MacArch, Outcome, Platform};
use crate::ops::{Action, Agenda, Summary};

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

/// The jobs that are left to do. A job's labels, if it has any, choose its machine.
pub(super) fn matrix(agenda: &Agenda) -> Value {
    let in_git = agenda
        .sources
        .iter()
        .filter(|(_, pinned)| matches!(pinned.record.commit, crate::model::Revision::Commit(_)));
    let commits: Vec<_> = in_git
        .map(|(recipe, pinned)| format!("{recipe}={}", pinned.record.commit))
        .collect();
    let jobs = agenda.items.iter().filter(|item| !matches!(item.action, Action::Leave(_))).map(|item| {
        let (job, labels) = (item.job, Vec::from_iter(item.job.labels()));
        let runs_on = if labels.is_empty() { json!(hosted_runner(job.platform)) } else { json!(labels) };
        json!({ "id": job.id, "platform": job.platform, "date": agenda.request.night, "commits": commits.join(","), "runs_on": runs_on, "labels": labels.join(",") })
    });
    json!({ "include": jobs.collect::<Vec<_>>() })
}

pub(super) fn report(session: &Session, summary: &Summary) {
    if std::env::var("GITHUB_ACTIONS").as_deref() != Ok("true") {
        return;
    }
    session.events.flush();
    for job in summary
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
    {
        let text = job
            .error
            .as_deref()
            .unwrap_or_default()
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A");
        writeln!(std::io::stderr(), "::error title={}::{text}", job.id)
            .best_effort("there is nowhere left to report it");
    }
    let mut lines = vec![format!(
        "### Night of {}\n\n| job | outcome | time | files | tests |\n|---|---|---|---|---|",
        summary.date
    )];
    lines.extend(
        summary
            .jobs
            .iter()
            .map(|job| format!("| {} |", publish::row(job).join(" | "))),
    );
    for job in summary
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
    {
        // An indented block has no closing mark that a log could forge.
        lines.push(format!("\n`{}` failed:\n", job.id));
        lines.extend(
            job.tail
                .iter()
                .map(String::as_str)
                .chain(job.error.iter().flat_map(|error| error.lines()))
                .map(|line| format!("    {line}")),
        );
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY")
        && let Err(error) = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| writeln!(file, "{}\n", lines.join("\n")))
    {
        session.events.warn(error.to_string());
    }
}
