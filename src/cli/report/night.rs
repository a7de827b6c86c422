//! An agenda and a night's report, as text.

use nightwheel_build::job::JobReport;
use nightwheel_build::plan::Agenda;
use nightwheel_channel::format::TestOutcome;
use nightwheel_core::{Events, Explanation, Outcome, Span};
use nightwheel_ops::{NightReport, Preview};

use super::text::table;

pub(in crate::cli) const JOB_COLUMNS: [&str; 5] = ["job", "outcome", "time", "files", "tests"];

pub(in crate::cli) fn agenda_lines(agenda: &Agenda) -> Vec<String> {
    let rows = agenda.jobs.iter().map(|planned| {
        let action = planned.decision.verb().to_owned();
        [planned.id().to_string(), action, planned.reason()]
    });
    let mut lines = table(["job", "action", "why"], rows);
    for (recipe, revision) in &agenda.revisions {
        lines.push(format!("{recipe} is at {}", revision.short()));
    }
    lines.push(format!("{}: {} jobs", agenda.night, agenda.jobs.len()));
    lines
}

/// Returns the table that ends a run.
pub(in crate::cli) fn report_lines(report: &NightReport) -> Vec<String> {
    let mut lines = table(JOB_COLUMNS, report.jobs.iter().map(job_row));
    let succeeded = report
        .jobs
        .iter()
        .filter(|job| job.outcome.is_success())
        .count();
    lines.push(format!(
        "{}: {succeeded} of {} jobs succeeded",
        report.date,
        report.jobs.len()
    ));
    lines
}

/// Says until when a preview is there, and how to install it.
pub(in crate::cli) fn preview_lines(preview: &Preview) -> Vec<String> {
    let time = preview.expires.format("%Y-%m-%d %H:%M UTC");
    let mut lines = vec![format!(
        "the preview is at {}/index.html until {time}",
        preview.url
    )];
    lines.extend(preview.install.iter().map(|command| format!("  {command}")));
    lines
}

pub(in crate::cli) fn job_row(job: &JobReport) -> [String; 5] {
    let mut outcome = job.outcome.to_string();
    if job.retried {
        outcome.push_str(" on retry");
    }
    if !job.ran {
        outcome.push_str(" (earlier)");
    }
    let mut tests = Vec::new();
    for kind in [
        TestOutcome::Passed,
        TestOutcome::Failed,
        TestOutcome::NotTested,
    ] {
        let count = job.tests.iter().filter(|test| test.outcome == kind).count();
        if count > 0 {
            tests.push(format!("{count} {kind}"));
        }
    }
    [
        job.id.to_string(),
        outcome,
        Span::rounded(job.seconds),
        job.files.len().to_string(),
        if tests.is_empty() {
            "-".into()
        } else {
            tests.join(", ")
        },
    ]
}

pub(in crate::cli) fn failed_jobs(report: &NightReport) -> impl Iterator<Item = &JobReport> {
    report
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
}

/// Shows each failed job's error on standard error, with the end of its log.
pub(in crate::cli) fn show_failures(events: &Events, report: &NightReport) {
    for job in failed_jobs(report) {
        events.error(explain_failure(job, report).to_text() + "\n");
    }
}

fn explain_failure(job: &JobReport, report: &NightReport) -> Explanation {
    let (id, night) = (&job.id, report.date);
    let (place, option) = match &report.track {
        Some(track) => (
            format!(" on the track `{track}`"),
            format!(" --track {track}"),
        ),
        None => Default::default(),
    };
    let recorded = Explanation::from_record(job.error.as_deref().unwrap_or_default());
    let mut explanation = recorded.prefixed(format!("`{id}` failed{place}"));
    explanation
        .what
        .extend(job.tail.iter().flat_map(|line| ["\n  | ", line]));
    if explanation.hint.is_none() && job.log.is_some() {
        explanation.hint = Some(format!(
            "`nightwheel logs{option} {id} --date {night}` prints the whole log"
        ));
    }
    explanation
}
