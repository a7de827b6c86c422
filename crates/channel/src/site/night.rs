//! A night's page: its failures, jobs, checks, files and commits.

use std::borrow::Cow;
use std::collections::BTreeSet;

use chrono::{Days, Months, NaiveDate};
use nightwheel_core::{Digest, JobId, Name, Night, Outcome, Page, Revision};
use serde::Serialize;

use super::install::InstallView;
use super::plots::percent_change;
use super::records::{Linker, PageRecords};
use super::template::fill;
use super::timeline::{Bar, Timeline};
use super::views::{FileLink, NightSummary, SiteView};
use crate::answers::retention::{Tenure, tenures};
use crate::format::{
    Attempt, Change, ChangesSinceSuccess, CheckRecord, DefinedBy, FileRecord, Gap, JobRecord,
    Ledger, Manifest, RemovedFile, RetryCommands, SourceRecord, TestOutcome, TestRecord,
};

#[derive(Serialize)]
struct NightView<'a> {
    generation: u64,
    site: SiteView<'a>,
    date: Night,
    /// `None` if the ledger has no entry for the night.
    summary: Option<NightSummary>,
    /// Whether retention has removed some or all of the night's files.
    pruned: bool,
    expiry: Expiry,
    /// The nearest earlier night that has a page.
    previous: Option<Night>,
    /// The earlier nights whose files it borrows.
    lenders: BTreeSet<Night>,
    /// Why files were yanked, other than by a rebuild.
    yank_reasons: BTreeSet<&'a str>,
    /// What keeps the night from being complete, other than its jobs.
    gaps: &'a [Gap],
    install: InstallView<'a>,
    jobs: Vec<JobRow<'a>>,
    /// The length of the jobs' timeline.
    timeline_seconds: f64,
    checks: Vec<CheckView<'a>>,
    night_tests: Vec<CheckView<'a>>,
    files: Vec<FileView<'a>>,
    removed: &'a [RemovedFile],
    sources: Vec<SourceView<'a>>,
}

pub(super) fn render(
    manifest: &Manifest,
    ledger: &Ledger,
    records: &PageRecords,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let date = manifest.date;
    let linker = records.linker(&Page::Night(date));
    let timeline = Timeline::of(manifest);
    let critical_path = timeline.critical_path(manifest);
    let job_row = |job| JobRow::of(job, manifest, ledger, &timeline, &critical_path, &linker);
    let checks = |of_night: bool| {
        let chosen = manifest
            .checks
            .iter()
            .filter(|it| it.is_night_test() == of_night);
        chosen.map(|check| CheckView::of(check, &linker)).collect()
    };
    let file_view = |file| FileView::of(file, &linker);
    let source_views = |recipe| SourceView::all_of(recipe, manifest);
    let mut jobs: Vec<JobRow> = manifest.jobs.iter().map(job_row).collect();
    jobs.sort_by_key(|job| job.outcome != Outcome::Failed);
    let lenders = manifest.relies_on.iter().copied();
    let has_lent = |night: Night| manifest.borrowed.iter().any(|file| file.date == night);
    let view = NightView {
        generation,
        site: SiteView::of(ledger),
        date,
        summary: ledger
            .nights
            .get(&date)
            .map(|entry| NightSummary::of(date, entry)),
        pruned: manifest.pruned,
        expiry: Expiry::of(date, ledger),
        previous: ledger.listed_before(date),
        lenders: lenders
            .filter(|night| *night < date && has_lent(*night))
            .collect(),
        yank_reasons: manifest.yank_reasons(),
        gaps: &manifest.gaps,
        install: InstallView::of(&records.offers[&Some(date)], ledger, &linker),
        jobs,
        timeline_seconds: timeline.length(),
        checks: checks(false),
        night_tests: checks(true),
        removed: &manifest.removed,
        files: manifest.files.iter().map(file_view).collect(),
        sources: manifest.sources.keys().flat_map(source_views).collect(),
    };
    fill("night.html", &view)
}

/// When a night goes.
#[derive(Serialize)]
struct Expiry {
    tenure: Tenure,
    /// The day on which its tenure ends, if a night is published every day until then.
    date: Option<NaiveDate>,
    /// How many of the newest nights are kept.
    nights: Option<u32>,
    /// Whether an older night may be kept for its week or its month.
    has_samples: bool,
    /// How long the links to its files work after that, if the channel has recorded it.
    grace: Option<String>,
}

impl Expiry {
    fn of(night: Night, ledger: &Ledger) -> Self {
        let (nights, terms) = (ledger.site.retention, ledger.site.retention_terms);
        let tenure = tenures(ledger)
            .get(&night)
            .copied()
            .unwrap_or(Tenure::Permanent);
        let (weekly, monthly) = terms.map_or((0, 0), |it| (it.weekly, it.monthly));
        let end_of_recent =
            nights.and_then(|count| night.date().checked_add_days(Days::new(count.into())));
        let date = end_of_recent.and_then(|date| match tenure {
            Tenure::Recent => Some(date),
            Tenure::Weekly => {
                date.checked_add_days(Days::new(7 * u64::from(weekly.saturating_sub(1))))
            }
            Tenure::Monthly => date.checked_add_months(Months::new(monthly.saturating_sub(1))),
            Tenure::Permanent | Tenure::LastComplete | Tenure::Expired => None,
        });
        Self {
            tenure,
            date,
            nights,
            has_samples: weekly > 0 || monthly > 0,
            grace: terms.map(|it| it.grace.in_words()),
        }
    }
}

/// A row of the "Jobs" table.
#[derive(Serialize)]
struct JobRow<'a> {
    id: &'a JobId,
    outcome: Outcome,
    /// Whether the job succeeded only after it had failed.
    retried: bool,
    /// What has changed since it last succeeded, if it has failed.
    changes: Option<&'a ChangesSinceSuccess>,
    /// The earlier night on which it began to fail, if that has a page.
    first_failure: Option<Night>,
    /// How to run it again, if it has failed and `publish` runs it.
    retry: Option<RetryCommands>,
    /// The attempt that decided the outcome, or `None` if the job has not run.
    result: Option<AttemptView<'a>>,
    other_attempts: Vec<AttemptView<'a>>,
    /// The suites of the deciding attempt.
    tests: Vec<TestView<'a>>,
    /// The seconds that the deciding attempt spent waiting for runners.
    waited: f64,
    /// How the build time compares with the job's previous build: `+12%`.
    change: Option<String>,
    /// Whether the job is on the night's critical path.
    critical: bool,
    bars: Vec<Bar>,
}

impl<'a> JobRow<'a> {
    fn of(
        job: &'a JobRecord,
        manifest: &'a Manifest,
        ledger: &Ledger,
        timeline: &Timeline,
        critical_path: &[&JobId],
        linker: &Linker,
    ) -> Self {
        let changes = manifest
            .changes_since_success
            .get(&job.id)
            .filter(|_| job.outcome == Outcome::Failed);
        let result = job.result();
        let stages = result.map_or(&[][..], |attempt| &attempt.stages);
        let tests = result.map_or(&[][..], |attempt| &attempt.tests);
        let other_attempts = job.attempts.iter().filter(|other| Some(*other) != result);
        let change = match (job.earlier_seconds, result) {
            (Some(before), Some(attempt)) if attempt.outcome == Outcome::Ok => {
                Some(percent_change(before, attempt.whole_seconds()))
            }
            _ => None,
        };
        Self {
            id: &job.id,
            outcome: job.outcome,
            retried: job.retried(),
            changes,
            first_failure: changes
                .map(|it| it.since)
                .filter(|it| *it < manifest.date && ledger.is_listed(*it)),
            retry: manifest.retry_commands(job, &ledger.site),
            result: result.map(|attempt| AttemptView::of(attempt, linker)),
            other_attempts: other_attempts
                .map(|attempt| AttemptView::of(attempt, linker))
                .collect(),
            tests: tests.iter().map(TestView::of).collect(),
            // `sum` would return -0.0 if there are no stages, and the page would show the sign.
            waited: stages.iter().fold(0.0, |sum, stage| sum + stage.waited),
            change,
            critical: critical_path.contains(&&job.id),
            bars: timeline.bars(stages),
        }
    }
}

/// One attempt at a job or a check.
#[derive(Serialize)]
struct AttemptView<'a> {
    outcome: Outcome,
    seconds: f64,
    /// The link to the log.
    log: Option<String>,
    /// Why the attempt failed.
    error: Option<&'a str>,
    /// The last lines of the log if the attempt failed, and otherwise empty.
    tail: String,
}

impl<'a> AttemptView<'a> {
    fn of(attempt: &'a Attempt, linker: &Linker) -> Self {
        Self {
            outcome: attempt.outcome,
            seconds: attempt.seconds,
            log: attempt.log.as_ref().map(|log| linker.to(log)),
            error: attempt.error.as_deref(),
            tail: attempt.tail.join("\n"),
        }
    }
}

/// The result of one suite.
#[derive(Serialize)]
struct TestView<'a> {
    name: &'a str,
    outcome: TestOutcome,
    /// Whether the job's files are published even if the suite fails.
    allow_failure: bool,
    /// Why the suite failed or did not run, or that it needed a retry.
    note: Option<&'a str>,
}

impl<'a> TestView<'a> {
    fn of(test: &'a TestRecord) -> Self {
        Self {
            name: &test.name,
            outcome: test.outcome,
            allow_failure: test.allow_failure,
            note: test.note.as_deref(),
        }
    }
}

/// The result of one `[[check]]`.
#[derive(Serialize)]
struct CheckView<'a> {
    recipe: &'a DefinedBy,
    name: &'a Name,
    /// Whether a failure of the check fails the recipe's jobs.
    blocking: bool,
    result: AttemptView<'a>,
}

impl<'a> CheckView<'a> {
    fn of(check: &'a CheckRecord, linker: &Linker) -> Self {
        Self {
            recipe: &check.recipe,
            name: &check.name,
            blocking: check.blocking,
            result: AttemptView::of(&check.attempt, linker),
        }
    }
}

/// An entry of the "Files" section.
#[derive(Serialize)]
struct FileView<'a> {
    link: FileLink<'a>,
    sha256: Digest,
    /// Why installers do not choose it.
    reason: Option<Cow<'a, str>>,
    /// What the file needs of a machine, such as `glibc 2.28` and `CUDA 12`.
    needs: Vec<String>,
    /// The URL of the provenance statement, relative to the page.
    provenance: String,
}

impl<'a> FileView<'a> {
    fn of(file: &'a FileRecord, linker: &Linker) -> Self {
        Self {
            link: FileLink::of(&file.listed, linker),
            sha256: file.listed.sha256,
            reason: match &file.listed.replaced_by {
                Some(replacement) => Some(format!("by {replacement}").into()),
                None => file.listed.yank_reason_in(file.listed.held_back_in.first()),
            },
            needs: describe_needs(file),
            provenance: linker.to(&file.path.provenance()),
        }
    }
}

fn describe_needs(file: &FileRecord) -> Vec<String> {
    let needs = &file.needs;
    let phrases = [
        phrase("glibc ", needs.glibc),
        phrase("macOS ", needs.macos),
        phrase("", &needs.cpu),
        phrase("CUDA ", &needs.cuda.runtime),
        phrase("cuDNN ", &needs.cuda.cudnn),
        phrase("", needs.cuda.sass.iter().chain(&needs.cuda.ptx)),
        phrase("", &needs.external),
        phrase("Python ", &file.listed.requires_python),
    ];
    phrases.into_iter().flatten().collect()
}

/// Returns `prefix` followed by a list of the items, or `None` if there are no items.
fn phrase(prefix: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        return None;
    }
    Some(format!("{prefix}{}", items.join(", ")))
}

/// A commit that the night built for one recipe.
#[derive(Serialize)]
struct SourceView<'a> {
    recipe: &'a Name,
    commit: &'a Revision,
    /// The URL of the repository, or `None` for a folder.
    url: Option<&'a str>,
    /// Whether the night before pinned the same commit.
    unchanged: bool,
    /// The newest commits since the night before, newest first.
    changes: Vec<ChangeView<'a>>,
    /// The number of older commits that `changes` leaves out.
    more: usize,
    /// What is unusual about the recipe's commits.
    notes: Vec<String>,
}

impl<'a> SourceView<'a> {
    fn all_of(recipe: &'a Name, manifest: &'a Manifest) -> Vec<Self> {
        let sources = manifest.used_sources_of(recipe).into_iter();
        let mut views: Vec<Self> = sources.map(|source| Self::of(recipe, source)).collect();
        if let Some(first) = views.first_mut() {
            first.notes = manifest.source_notes(recipe);
        }
        views
    }

    fn of(recipe: &'a Name, source: &'a SourceRecord) -> Self {
        Self {
            recipe,
            commit: &source.commit,
            url: source.url.as_deref(),
            unchanged: source.previous.as_ref() == Some(&source.commit),
            changes: source.changes.iter().map(ChangeView::of).collect(),
            more: source.more,
            notes: Vec::new(),
        }
    }
}

/// One commit of the source.
#[derive(Serialize)]
struct ChangeView<'a> {
    commit: &'a Revision,
    /// The first line of the commit message.
    subject: &'a str,
    author: &'a str,
}

impl<'a> ChangeView<'a> {
    fn of(change: &'a Change) -> Self {
        Self {
            commit: &change.commit,
            subject: &change.subject,
            author: &change.author,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nightwheel_core::Span;

    use crate::format::RetentionTerms;
    use crate::site::fixtures::{Example, assert_has, busy_night, date, file, job};

    fn page_in(example: &Example, night: Night) -> String {
        let Example { ledger, records } = example;
        render(&records.manifests[&night], ledger, records, 1).unwrap()
    }

    /// Renders the night as the only one of a channel that has no settings.
    fn page_of(manifest: &Manifest) -> String {
        let mut example = Example::default();
        example.add(manifest.clone());
        page_in(&example, manifest.date)
    }

    #[test]
    fn a_busy_night_has_every_part() {
        let page = page_in(&Example::busy(), date(2));
        for expected in [
            "✕ 1 of 3 jobs failed",
            "It will be pruned once 7 newer nights have files, and not before <b>2026-06-09</b>.",
            "<h2>✕ broken failed</h2>\n<pre>`make` exited with code 2</pre>",
            "<pre>error: &lt;stdio.h&gt; not found</pre>",
            r#"/cpu/simple/ "demo==2+cpu"</pre>"#,
            r#"https://example.org/nights/2026-06-02/<span data-slot="index">cpu/</span>simple/"#,
            "◆ critical path",
            "ok on retry",
            "another try: failed",
            "<div>unit: <b>passed</b></div>",
            "<div>gpu: <b>failed</b> (allowed) <small>out of memory</small></div>",
            "1m 40s <small>+100%</small>",
            r#"Check demo: lint <span class="pill failed">failed</span> (advisory) <a "#,
            r#"<span class="pill stale">yanked</span> it &lt;crashes&gt;"#,
            "Needs glibc 2.28 · CUDA 12, 13 · sm_90, compute_90 · Python &gt;=3.9<br>",
            "<small>of https://example.org/demo.git</small>",
            "<code>0123456789</code> Fix it <small>Ada</small>",
            "<li>and 3 more</li>",
        ] {
            assert_has(&page, expected);
        }
    }

    #[test]
    fn a_night_with_nothing_in_it_has_no_sections() {
        let page = page_of(&Manifest::new(date(1)));
        assert_has(&page, "It does not expire.");
        assert!(!page.contains("<section"));
    }

    #[test]
    fn every_optional_part_may_be_absent() {
        let mut manifest = Manifest::new(date(1));
        let bare = |outcome| Attempt::new(outcome, date(1).midnight_utc());
        let mut lost = job("lost", &[Outcome::Failed]);
        lost.attempts = vec![bare(Outcome::Cancelled), bare(Outcome::Failed)];
        let mut unlogged = job("unlogged", &[Outcome::Failed]);
        unlogged.attempts[0].log = None;
        let mut never_ran = job("never-ran", &[]);
        never_ran.outcome = Outcome::Failed;
        manifest.jobs = vec![lost, unlogged, never_ran, job("pending", &[])];
        manifest.checks.push(CheckRecord {
            blocking: true,
            attempt: bare(Outcome::Ok),
            ..busy_night().checks.remove(0)
        });
        manifest.files.push(file("demo-1-py3-none-any.whl", 1));
        let source = SourceRecord {
            commit: "abcd".parse().unwrap(),
            url: None,
            branch: None,
            previous: Some("abcd".parse().unwrap()),
            changes: Vec::new(),
            more: 0,
        };
        manifest.sources.insert("demo".parse().unwrap(), source);

        let page = page_of(&manifest);
        for expected in [
            "<h2>✕ lost failed</h2>\n<pre></pre>\n<h3>To run it again",
            "<h3>The last lines of its log</h3>",
            "URL-OF-THIS-SITE</span>/nights/2026-06-01/",
            "<td><small>none</small></td>",
            r#"<td class="fixed">0.0s</td>"#,
            r#"<span class="pill ok">ok</span></p>"#,
            "<small>sha256 <code>",
            "<p><code>abcd</code> <small>(as the night before)</small></p>",
        ] {
            assert_has(&page, expected);
        }
    }

    #[test]
    fn a_pruned_night_says_why_any_files_remain() {
        let mut manifest = busy_night();
        manifest.pruned = true;
        assert_has(
            &page_of(&manifest),
            "∅ trimmed, partly yanked</span></p>\n<p>Its time has run out; the files",
        );
        manifest.files.clear();
        assert_has(
            &page_of(&manifest),
            "∅ pruned</span></p>\n<p>Its time has run out.",
        );
    }

    #[test]
    fn a_page_says_what_keeps_its_night() {
        let mut example = Example::of_files(&[&["p-1-any.zip"][..]; 10]);
        let site = &mut example.ledger.site;
        site.retention = Some(2);
        site.retention_terms = Some(RetentionTerms {
            weekly: 2,
            monthly: 0,
            grace: Span::seconds(3 * 24 * 3600),
        });
        example.ledger.nights.get_mut(&date(1)).unwrap().kept = true;
        // The 7th is a Sunday.
        for (day, expected) in [
            (1, "It does not expire."),
            (6, "The next prune will take it."),
            (
                7,
                "It stands for its week, and will not be pruned before <b>2026-06-16</b>.",
            ),
            (10, "not before <b>2026-06-12</b>"),
            (10, "links to its files work for 3 days more."),
        ] {
            assert_has(&page_in(&example, date(day)), expected);
        }
    }
}
