//! The channel's web pages, in a real browser. Set `SCREENSHOTS` to a folder to save pictures.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_channel::format::{
    Attempt, Change, Expectations, JobRecord, Lineage, SourceRecord, StageTime,
};
use nightwheel_channel::{Builder, Channel, Delivery, ProposedPin};
use nightwheel_core::{Artifact, Clock, Night, Outcome, Stage, Timestamp};

use crate::support::Project;
use crate::support::channels::{batch_of, channel_options, fake_artifact};
use crate::support::memory_store::MemoryStore;

/// Text that runs a script if a page fails to escape it.
const HOSTILE: &str = concat!(
    r#"<img src=x onerror="document.title='hacked'">"#,
    "</pre><script>document.title='hacked'</script>"
);
/// On this day every job fails, and a commit and the logs have [`HOSTILE`] text.
const HOSTILE_DAY: u32 = 50;

/// The platform tag and the variant of each job.
const TARGETS: [(&str, &str); 6] = [
    ("manylinux_2_28_x86_64", "cpu"),
    ("manylinux_2_28_x86_64", "cu126"),
    ("manylinux_2_28_aarch64", "cpu"),
    ("macosx_11_0_arm64", "cpu"),
    ("win_amd64", "cpu"),
    ("win_amd64", "cu126"),
];

struct FakeJob {
    record: JobRecord,
    /// Two wheels, and then an archive.
    files: [Artifact; 3],
}

impl FakeJob {
    fn new(project: &Project, night: Night, tag: &str, variant: &str) -> Self {
        let stem = format!("tinyinfer-0.3.0.dev{}+{variant}", night.number());
        let names = [
            format!("{stem}-cp312-cp312-{tag}.whl"),
            format!("{stem}-cp313-cp313-{tag}.whl"),
            format!("{stem}-{tag}.tar.gz"),
        ];
        let files = names.map(|name| fake_artifact(&project.root, &name));
        let platform = files[0].platform;
        let record = JobRecord {
            id: format!("tinyinfer-{platform}-{variant}").parse().unwrap(),
            recipe: "tinyinfer".parse().unwrap(),
            platform,
            variant: files[0].variant.clone(),
            outcome: Outcome::Pending,
            needs: Vec::new(),
            earlier_seconds: None,
            attempts: Vec::new(),
        };
        Self { record, files }
    }
}

fn fake_source(random: &mut fastrand::Rng, day: u32) -> SourceRecord {
    let second_subject = if day == HOSTILE_DAY {
        HOSTILE
    } else {
        "Check a layer's width on load"
    };
    let changes = ["Fuse the bias into the dense kernel", second_subject].map(|subject| Change {
        commit: format!("{:032x}", random.u128(..) | 1 << 127)
            .parse()
            .unwrap(),
        author: "Test".into(),
        subject: subject.into(),
    });
    SourceRecord {
        commit: changes[0].commit.clone(),
        url: None,
        branch: Some("main".into()),
        previous: None,
        changes: changes.into(),
        more: 0,
    }
}

/// Makes up the attempt of the job at `index`, on a night that began at `now`.
fn fake_attempt(random: &mut fastrand::Rng, day: u32, index: u32, now: Timestamp) -> Attempt {
    let is_broken_for_good = index == 5 && day >= 57;
    let is_broken_for_a_while = index == 3 && (44..47).contains(&day);
    let fails =
        is_broken_for_good || is_broken_for_a_while || day == HOSTILE_DAY || random.u8(..45) == 0;
    let outcome = if fails {
        Outcome::Failed
    } else if day % 7 == 4 {
        Outcome::Unchanged
    } else {
        Outcome::Ok
    };

    // Three jobs run at a time, and one gets much slower after day 40.
    let waited = f64::from(index / 3 * 900);
    let mut build_seconds = f64::from(900 + index % 4 * 700 + random.u32(..90));
    if index == 1 && day > 40 {
        build_seconds *= 1.6;
    }
    let build = StageTime {
        stage: Stage::Build,
        suite: None,
        runner: "local".into(),
        started: now + Duration::from_secs_f64(waited),
        waited,
        seconds: build_seconds,
    };
    let test = StageTime {
        stage: Stage::Test,
        started: build.started + Duration::from_secs_f64(build_seconds),
        waited: 0.0,
        seconds: 400.0,
        ..build.clone()
    };

    let mut attempt = Attempt::new(outcome, build.started);
    attempt.seconds = build.seconds + test.seconds;
    attempt.stages = vec![build, test];
    if fails {
        let last_line = if day == HOSTILE_DAY {
            HOSTILE
        } else {
            r#"kernels.cu(88): error: identifier "half2" is undefined"#
        };
        attempt.error = Some("`cmake --build build` exited with code 2".into());
        attempt.tail = vec![last_line.into()];
    }
    attempt
}

/// Makes up an archive's size. It grows slowly, and for every other job jumps after day 33.
fn fake_size(day: u32, index: u32) -> u64 {
    let jump = if day > 33 && index % 2 == 1 { 25 } else { 0 };
    u64::from(40 + index * 9 + jump) * 1_000_000 + u64::from(day * 30_000)
}

/// Returns a store with sixty made-up nights of six jobs.
fn sixty_nights(project: &Project) -> MemoryStore {
    let store = MemoryStore::empty_at("2026-04-22T02:00:00Z");
    let mut options = channel_options(store.clock.clone());
    options.settings.public_url = Some("https://nightly.example.org".into());
    let channel = Channel::new(Arc::new(store.clone()), options);
    let mut random = fastrand::Rng::with_seed(3);
    let first: Night = "2026-04-22".parse().unwrap();
    for (day, night) in (0..).zip(first.through("2026-06-20".parse().unwrap())) {
        let jobs = TARGETS.map(|(tag, variant)| FakeJob::new(project, night, tag, variant));
        let records = jobs.each_ref().map(|job| job.record.clone());
        let source = fake_source(&mut random, day);
        let pin = ProposedPin {
            record: source,
            lineage: Lineage::default(),
            replaces_existing: false,
        };
        let sources = BTreeMap::from([(records[0].recipe.name().unwrap().clone(), pin)]);
        channel
            .begin_night(
                night,
                &records,
                &records,
                &sources,
                &Expectations::default(),
            )
            .unwrap();

        for (index, FakeJob { record, mut files }) in (0..).zip(jobs) {
            let attempt = fake_attempt(&mut random, day, index, store.clock.now());
            if attempt.outcome == Outcome::Failed {
                channel
                    .record_attempts(night, &[(record, attempt)])
                    .unwrap();
                continue;
            }
            files[2].size = fake_size(day, index);
            let batch = batch_of(night, &files, Some(&record.id));
            let delivery = Delivery {
                night,
                force: false,
                builder: Builder::Job(Box::new((record, attempt))),
            };
            channel.publish(&batch, &delivery).unwrap();
        }
        store.clock.advance_days(1);
    }
    channel.render().unwrap();
    store
}

const PARSE_BADGE_AND_FEED: &str = r#"
from xml.dom.minidom import parse

parse("public/badge.svg")
print(len(parse("public/feed.xml").getElementsByTagName("entry")), "entries")
"#;

#[test]
fn tools_every_link_resolves_text_is_escaped_and_axe_finds_nothing() {
    need!("chromium", "node", ".tools/node_modules/axe-core");
    let project = Project::new("");
    project.copy_store(&sixty_nights(&project));
    let server = project.serve("");
    project
        .sh(&format!(
            "node $REPO/tests/browser.cjs crawl {}",
            server.url
        ))
        .prints("Fuse the bias")
        .prints("onerror=")
        .prints("stale since");
    project.write("parse.py", PARSE_BADGE_AND_FEED);
    project.sh("python3 parse.py").prints("30 entries");
    if let Some(folder) = std::env::var_os("SCREENSHOTS") {
        project.sh(&format!("cp *.png {}", folder.display()));
    }
}
