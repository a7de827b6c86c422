//! The pages for people, in a real browser.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightwheel::channel::{Batch, Provenance};
use nightwheel::model::{
    Artifact, Attempt, Change, Clock, JobRecord, Night, Outcome, SourceRecord, Stage, StageTime,
};
use nightwheel::store::Store;

use crate::clients::serve;
use crate::support::Project;
use crate::support::memory::{Memory, Objects, TestClock, artifact, channel};

const HOSTILE: &str =
    "<img src=x onerror=\"document.title='hacked'\"></pre><script>document.title='hacked'</script>";

fn six_jobs(project: &Project, night: Night) -> [(JobRecord, [Artifact; 3]); 6] {
    let cells = [
        "manylinux_2_28_x86_64 cpu",
        "manylinux_2_28_x86_64 cu126",
        "manylinux_2_28_aarch64 cpu",
        "macosx_11_0_arm64 cpu",
        "win_amd64 cpu",
        "win_amd64 cu126",
    ];
    cells.map(|cell| {
        let (tag, variant) = cell.split_once(' ').unwrap();
        let files = ["cp312-cp312-", "cp313-cp313-", ""].map(|python| {
            artifact(
                &project.root,
                &format!(
                    "tinyinfer-0.3.0.dev{}+{variant}-{python}{tag}.{}",
                    night.number(),
                    if python.is_empty() { "tar.gz" } else { "whl" }
                ),
            )
        });
        let (platform, variant) = (files[0].platform, files[0].variant.clone());
        let id = format!("tinyinfer-{platform}-{}", variant.as_ref().unwrap())
            .parse()
            .unwrap();
        (
            JobRecord {
                id,
                recipe: "tinyinfer".parse().unwrap(),
                platform,
                variant,
                outcome: Outcome::Pending,
                needs: Vec::new(),
                earlier_seconds: None,
                attempts: Vec::new(),
            },
            files,
        )
    })
}

/// Sixty made-up nights of six jobs, with failures, unchanged nights and jumps.
fn sixty_nights(project: &Project, store: Arc<dyn Store>) {
    let clock = TestClock::at("2026-04-22T02:00:00Z");
    let (mut channel, mut random) = (channel(store, clock.clone()), fastrand::Rng::with_seed(3));
    channel.site.as_mut().unwrap().public_url = Some("https://nightly.example.org".into());
    for (day, night) in (0..60_u32).zip(
        "2026-04-22"
            .parse::<Night>()
            .unwrap()
            .through("2027-01-01".parse().unwrap()),
    ) {
        let made = six_jobs(project, night);
        let jobs = made.clone().map(|(job, _)| job);
        let changes = [
            "Fuse the bias into the dense kernel",
            if day == 50 {
                HOSTILE
            } else {
                "Check a layer's width on load"
            },
        ]
        .map(|subject| Change {
            commit: format!("{:040x}", random.u128(..) | 1 << 127)[8..]
                .parse()
                .unwrap(),
            author: "Test".into(),
            subject: subject.into(),
        });
        let source = SourceRecord {
            commit: changes[0].commit.clone(),
            url: None,
            previous: None,
            changes: changes.into(),
            more: 0,
        };
        channel
            .begin(
                night,
                &jobs,
                &jobs,
                &BTreeMap::from([(jobs[0].recipe.clone(), (source, false))]),
            )
            .unwrap();
        for (at, (job, mut files)) in (0_u32..).zip(made) {
            let fails = (at == 5 && day >= 57)
                || (at == 3 && (44..47).contains(&day))
                || day == 50
                || random.u8(..45) == 0;
            let (waited, built) = (
                f64::from(at / 3 * 900),
                f64::from(900 + at % 4 * 700 + random.u32(..90))
                    * if at == 1 && day > 40 { 1.6 } else { 1.0 },
            );
            let started = clock.now() + chrono::TimeDelta::seconds((at / 3 * 900).into());
            let stage = |stage, after: f64, waited, seconds| StageTime {
                stage,
                suite: None,
                runner: "local".into(),
                started: started + std::time::Duration::from_secs_f64(after),
                waited,
                seconds,
            };
            let outcome = if fails {
                Outcome::Failed
            } else if day % 7 == 4 {
                Outcome::Unchanged
            } else {
                Outcome::Ok
            };
            let mut attempt = Attempt {
                seconds: built + 400.0,
                stages: vec![
                    stage(Stage::Build, 0.0, waited, built),
                    stage(Stage::Test, built, 0.0, 400.0),
                ],
                ..Attempt::new(outcome, started)
            };
            if fails {
                attempt.error = Some("`cmake --build build` exited with code 2".into());
                attempt.tail = vec![
                    if day == 50 {
                        HOSTILE
                    } else {
                        "kernels.cu(88): error: identifier \"half2\" is undefined"
                    }
                    .into(),
                ];
                channel.record_attempts(night, &[(job, attempt)]).unwrap();
                continue;
            }
            files[2].size = u64::from(40 + at * 9 + u32::from(day > 33 && at % 2 == 1) * 25)
                * 1_000_000
                + u64::from(day * 30_000);
            channel
                .publish(&Batch {
                    night,
                    files: &files,
                    known: &[],
                    job: Some((&job, &attempt)),
                    provenance: &Provenance::default(),
                    force: false,
                })
                .unwrap();
        }
        clock.advance(1);
    }
    channel.render().unwrap();
}

#[test]
fn every_link_resolves_text_stays_text_and_axe_finds_nothing() {
    need!("chromium", "node", ".tools/node_modules/axe-core");
    let (project, memory) = (
        Project::new(""),
        Memory::new(Objects::new(), &TestClock::at("2026-01-01T00:00:00Z")),
    );
    sixty_nights(&project, Arc::new(memory.clone()));
    memory
        .contents()
        .iter()
        .for_each(|(key, (bytes, _))| project.write(&format!("public/{key}"), bytes));
    let (_server, url) = serve(&project, "");
    project
        .sh(&format!("node $REPO/tests/browser.cjs crawl {url}"))
        .says("Fuse the bias")
        .says("onerror=")
        .says("stale since");
    project.sh("python -c \"import xml.dom.minidom as x; x.parse('public/badge.svg'); print(len(x.parse('public/feed.xml').getElementsByTagName('entry')))\"").says("30");
    if let Some(folder) = std::env::var_os("SCREENSHOTS") {
        project.sh(&format!("cp *.png {}", folder.display()));
    }
}

#[test]
fn the_pickers_command_takes_the_nightly_and_its_dependencies_from_another_index() {
    need!("chromium", "node", ".tools/node_modules/axe-core");
    let (project, pypi) = (Project::new(""), Project::new(""));
    pypi.wheel("p-1-py3-none-any.whl", "print('the release')", "");
    pypi.wheel("dep-1-py3-none-any.whl", "", "");
    pypi.wheel(
        "dep-2rc1-py3-none-any.whl",
        "raise SystemExit('a pre-release')",
        "",
    );
    pypi.nw(0, "upload --keep-version *.whl");
    for (variant, tag) in [
        ("cpu", "manylinux1_x86_64"),
        ("cu118", "manylinux1_x86_64"),
        ("cu126", "manylinux1_x86_64"),
        ("cpu", "win_amd64"),
    ] {
        project.wheel(
            &format!("p-1+{variant}-py3-none-{tag}.whl"),
            &format!("import dep; print('nightly {variant}')"),
            "Requires-Dist: dep\n",
        );
    }
    project.nw(0, "upload *.whl");
    let (_server, url) = serve(&project, "");
    for tool in ["pip", "uv"] {
        let command = project
            .sh(&format!(
                "node $REPO/tests/browser.cjs pick {url} linux-x86_64 cu118 {tool}"
            ))
            .out;
        assert_eq!(command.lines().count(), 1, "{command}");
        let index = format!("file://{}/public/simple", pypi.root.display());
        Project::empty().sh(&format!("python -m venv v; . v/bin/activate; export PIP_INDEX_URL={index} UV_DEFAULT_INDEX={index}; {command} python -c 'import p'")).says("nightly cu118");
    }
}

#[test]
fn the_front_page_stays_under_200_kb_with_a_year_of_nights() {
    let project = Project::new("");
    let store = Memory::new(Objects::new(), &TestClock::at("2027-01-01T00:00:00Z"));
    let channel = channel(Arc::new(store.clone()), store.clock.clone());
    // The page shows files of three nights and cells of sixty, so only those need their 200 files.
    for (day, night) in "2026-01-01"
        .parse::<Night>()
        .unwrap()
        .through("2026-12-31".parse().unwrap())
        .enumerate()
    {
        let name = |n: usize| {
            format!(
                "paddle_inference-3.3.0.dev{}+cu129.cudnn910.sm{}-{}",
                night.number(),
                n / 2,
                ["cp312-cp312-manylinux_2_28_x86_64.whl", "win_amd64.zip"][n % 2]
            )
        };
        let files: Vec<_> = (0..if day < 305 { 1 } else { 200 })
            .map(|n| artifact(&project.root, &name(n)))
            .collect();
        channel
            .publish(&Batch {
                night,
                files: &files,
                known: &[],
                job: None,
                provenance: &Provenance::default(),
                force: false,
            })
            .unwrap();
    }
    channel.render().unwrap();
    let size = store.contents()[&"index.html".parse().unwrap()].0.len();
    assert!((50_000..200_000).contains(&size), "{size}");
}
