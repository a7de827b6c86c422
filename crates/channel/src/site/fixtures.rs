//! Made-up channels for the unit tests of the pages. All their nights are in June 2026.

use std::sync::Arc;

use nightwheel_core::{
    Digest, FileName, Key, Needs, Night, OsVersion, Outcome, Platform, Requirement, Stage,
    variant_of,
};

use super::records::PageRecords;
use crate::answers::offers::Offers;
use crate::answers::{Records, assess};
use crate::format::{
    Attempt, Change, CheckRecord, FileRecord, History, JobRecord, Ledger, Listed, Manifest,
    NightEntry, Site, SourceRecord, StageTime, Target, TestOutcome, TestRecord,
};
use crate::{Error, samples};

#[track_caller]
pub(super) fn assert_has(page: &str, expected: &str) {
    assert!(page.contains(expected), "`{expected}` is not in:\n{page}");
}

pub(super) fn date(day: u32) -> Night {
    format!("2026-06-{day:02}").parse().unwrap()
}

/// Returns a file of 10,000 bytes that has none of the optional fields.
pub(super) fn file(name: &str, day: u32) -> FileRecord {
    let sha256 = Digest::of(name);
    let name: FileName = name.parse().unwrap();
    let mut listed = samples::listed(&date(day).to_string(), &name.to_string(), "");
    listed.sha256 = sha256;
    listed.size = 10_000;
    listed.variant = variant_of(name.version()).unwrap();
    FileRecord {
        path: listed.key(),
        job: None,
        provenance: sha256,
        original: listed.name.version().clone(),
        needs: Needs::default(),
        pins: Vec::new(),
        intake: crate::format::Intake::Published,
        listed,
    }
}

/// Returns an attempt that has a log and builds for 100 seconds.
fn attempt(outcome: Outcome) -> Attempt {
    let started = date(1).midnight_utc();
    let mut attempt = Attempt::new(outcome, started);
    attempt.seconds = 100.0;
    attempt.log = Some(Key::log(date(1), &"job".parse().unwrap(), Digest::of("")));
    attempt.stages.push(StageTime {
        stage: Stage::Build,
        suite: None,
        runner: "local".into(),
        started,
        waited: 0.0,
        seconds: 100.0,
    });
    if outcome == Outcome::Failed {
        attempt.error = Some("`make` exited with code 2".into());
        attempt.tail = vec!["error: <stdio.h> not found".into()];
    }
    attempt
}

/// Returns a job whose attempts had these outcomes. With no attempt, it is pending.
pub(super) fn job(id: &str, attempts: &[Outcome]) -> JobRecord {
    JobRecord {
        id: id.parse().unwrap(),
        recipe: "demo".parse().unwrap(),
        platform: Platform::Any,
        variant: None,
        outcome: attempts.last().copied().unwrap_or(Outcome::Pending),
        needs: Vec::new(),
        earlier_seconds: None,
        attempts: attempts.iter().copied().map(attempt).collect(),
    }
}

/// Returns a job that succeeded on its second attempt, although one of its suites failed.
fn retried_job() -> JobRecord {
    let passed = TestRecord {
        name: "unit".into(),
        outcome: TestOutcome::Passed,
        note: None,
        allow_failure: false,
        definition: Digest::of(""),
    };
    let failed = TestRecord {
        name: "gpu".into(),
        outcome: TestOutcome::Failed,
        note: Some("out of memory".into()),
        allow_failure: true,
        definition: Digest::of(""),
    };
    let mut job = job("flaky", &[Outcome::Failed, Outcome::Ok]);
    job.earlier_seconds = Some(50);
    job.attempts[1].tests = vec![passed, failed];
    job
}

/// Returns a wheel that has every optional field, a yanked wheel and an archive.
fn busy_files() -> Vec<FileRecord> {
    let mut wheel = file("demo-2+cpu-cp312-cp312-manylinux_2_28_x86_64.whl", 2);
    wheel.listed.metadata = Some(Digest::of("METADATA"));
    wheel.listed.requires_python = Some(">=3.9".into());
    wheel.needs.glibc = Some(OsVersion(2, 28));
    wheel.needs.cuda.runtime = [12, 13].into();
    wheel.needs.cuda.sass = vec!["sm_90".into()];
    wheel.needs.cuda.ptx = vec!["compute_90".into()];
    let mut yanked = file("demo-2+cpu-cp39-abi3-win_amd64.whl", 2);
    yanked.listed.yanked = Some("it <crashes>".into());
    let archive = file("demo-2+cpu-manylinux_2_28_x86_64.tar.gz", 2);
    vec![wheel, yanked, archive]
}

/// Returns the night of June 2, which has every optional part of a night's page.
pub(super) fn busy_night() -> Manifest {
    let mut manifest = Manifest::new(date(2));
    manifest.jobs = vec![
        retried_job(),
        job("broken", &[Outcome::Failed]),
        job("steady", &[Outcome::Ok]),
    ];
    manifest.files = busy_files();
    for file in &mut manifest.files {
        file.job = "steady".parse().ok();
    }
    manifest.checks.push(CheckRecord {
        recipe: "demo".parse().unwrap(),
        name: "lint".parse().unwrap(),
        blocking: false,
        attempt: attempt(Outcome::Failed),
    });
    let commit = Change {
        commit: "0123456789abcdef".parse().unwrap(),
        author: "Ada".into(),
        subject: "Fix it".into(),
    };
    let source = SourceRecord {
        commit: commit.commit.clone(),
        url: Some("https://example.org/demo.git".into()),
        branch: Some("main".into()),
        previous: None,
        changes: vec![commit],
        more: 3,
    };
    manifest.sources.insert("demo".parse().unwrap(), source);
    manifest
}

/// All that pages are rendered from. The default is an empty channel with no settings.
pub(super) struct Example {
    pub(super) ledger: Ledger,
    pub(super) records: PageRecords,
}

impl Default for Example {
    fn default() -> Self {
        let mut records = PageRecords::default();
        records.offers.insert(None, Offers::default());
        let ledger = Ledger {
            is_assessed: true,
            ..Ledger::default()
        };
        Self { ledger, records }
    }
}

impl Records for Example {
    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        Ok(self.records.manifests.get(&night).cloned())
    }

    fn history(&self) -> Result<Arc<History>, Error> {
        Ok(self.records.history.clone())
    }

    fn night_of_nightly(&self, _: &nightwheel_core::Pin) -> Result<Option<Night>, Error> {
        Ok(None)
    }

    fn requirements_of(&self, _: &Listed, _: &Manifest) -> Result<Vec<Requirement>, Error> {
        Ok(Vec::new())
    }
}

impl Example {
    /// Returns a channel whose nights, from June 1 on, have the files of these names.
    pub(super) fn of_files(nights: &[&[&str]]) -> Self {
        let mut example = Self::default();
        for (day, names) in (1..).zip(nights) {
            example.add(Manifest {
                files: names.iter().map(|name| file(name, day)).collect(),
                ..Manifest::new(date(day))
            });
        }
        example
    }

    /// Returns a channel with every setting, a complete night, and then [`busy_night`].
    pub(super) fn busy() -> Self {
        let mut example = Self::default();
        example.ledger.site = Site {
            title: "Demo".into(),
            default_variant: Some("cpu".parse().unwrap()),
            public_url: Some("https://example.org".into()),
            retention: Some(7),
            ..Site::default()
        };
        let mut first = Manifest::new(date(1));
        first.jobs = vec![job("broken", &[Outcome::Ok]), job("steady", &[Outcome::Ok])];
        first.files.push(file("demo-1-py3-none-any.whl", 1));
        example.add(first);
        example.add(busy_night());
        example
    }

    pub(super) fn add(&mut self, mut manifest: Manifest) {
        let date = manifest.date;
        assess(self, &mut manifest).unwrap();
        Arc::make_mut(&mut self.records.history).set_night(&manifest);
        for job in &manifest.jobs {
            let target = self
                .ledger
                .targets
                .entry(job.id.to_string())
                .or_insert(Target::of_job(job));
            if job.outcome.is_success() {
                target.last_good = Some(date);
            }
        }
        for file in manifest.listed() {
            self.ledger.indexes.add_file(file);
        }
        let entry = NightEntry {
            manifest: Some(Digest::of(date.to_string())),
            ..manifest.entry(date.midnight_utc(), None)
        };
        self.ledger.nights.insert(date, entry);

        let of_night = Offers::of_night(self, &manifest).unwrap();
        self.records.manifests.insert(date, Arc::new(manifest));
        let files = self.records.manifests.values().flat_map(|it| it.listed());
        let of_channel = Offers::of_channel(self, files.cloned().collect()).unwrap();
        self.records
            .offers
            .extend([(Some(date), of_night), (None, of_channel)]);
    }
}
