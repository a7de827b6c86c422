//! A property test: after any history of failures, yanks and prunes, the pages offer exactly what can be installed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use regex::Regex;

use crate::support::{Project, test_size};

const VARIANTS: [&str; 2] = ["cpu", "cu126"];
/// `app` requires the `core` of its own night and variant.
const PROJECTS: [&str; 3] = ["app", "core", "tool"];

/// A project, a variant and a day of June.
type Wheel = (String, String, u32);

/// Returns the wheels that the indexes list and do not mark as yanked.
fn installable(project: &Project) -> BTreeSet<Wheel> {
    let link = Regex::new(r"<a ([^>]*)>(\w+)-1\.dev202606(\d+)\+(\w+)-").unwrap();
    let pages = project.sh("cat public/*/simple/*/index.html || true").out;
    link.captures_iter(&pages)
        .filter(|found| !found[1].contains("data-yanked"))
        .map(|found| (found[2].into(), found[4].into(), found[3].parse().unwrap()))
        .collect()
}

/// Returns the wheels that a page has a command for.
fn offered(project: &Project, page: &str) -> BTreeSet<Wheel> {
    let command = Regex::new(r#"/(\w+)/simple/ "(\w+)==1\.dev202606(\d+)\+(\w+)""#).unwrap();
    let page = project.read(page);
    command
        .captures_iter(&page)
        .inspect(|found| assert_eq!(found[1], found[4], "the index is another variant's"))
        .map(|found| (found[2].into(), found[4].into(), found[3].parse().unwrap()))
        .collect()
}

fn assert_offers(project: &Project, days: u32, history: &[String]) {
    let installable = installable(project);
    let resolves = |(name, variant, day): &&Wheel| {
        name != "app" || installable.contains(&("core".into(), variant.clone(), *day))
    };
    let usable: BTreeSet<Wheel> = installable.iter().filter(resolves).cloned().collect();

    let newest: BTreeMap<_, _> = usable
        .iter()
        .map(|wheel| ((&wheel.0, &wheel.1), wheel.clone()))
        .collect();
    let newest = BTreeSet::from_iter(newest.into_values());
    assert_eq!(
        offered(project, "public/index.html"),
        newest,
        "{history:#?}"
    );

    for day in 1..=days {
        let page = format!("public/nights/2026-06-{day:02}/index.html");
        if project.exists(&page) {
            let own = usable.iter().filter(|wheel| wheel.2 == day).cloned();
            assert_eq!(
                offered(project, &page),
                own.collect(),
                "{page} after {history:#?}"
            );
        }
    }
}

/// Returns the commands of one night, on which any job may fail.
fn random_night(random: &mut Rng, day: u32) -> Vec<String> {
    let upload = format!("upload --date 2026-06-{day:02} --sibling core");
    let mut wheels = Vec::new();
    let mut commands = Vec::new();
    for variant in VARIANTS {
        for name in PROJECTS {
            match random.u8(..8) {
                0 => commands.push(format!(
                    "upload --date 2026-06-{day:02} --failed {name}-any-{variant}"
                )),
                1 | 2 => {}
                _ => wheels.push(format!("{name}-1+{variant}-py3-none-any.whl")),
            }
        }
    }
    if !wheels.is_empty() {
        commands.insert(0, format!("{upload} {}", wheels.join(" ")));
    }
    commands
}

fn random_change(random: &mut Rng, days: u32) -> String {
    let day = random.u32(days.saturating_sub(2).max(1)..=days);
    let files = format!(
        "'{}-1.dev202606{day:02}*'",
        random.choice(PROJECTS).unwrap()
    );
    match random.u8(..7) {
        0 | 1 => format!("yank 2026-06-{day:02}"),
        2 | 3 => format!("yank {files}"),
        4 => format!("yank --undo {files}"),
        _ => "prune".into(),
    }
}

#[test]
fn slow_every_offer_installs_and_every_usable_project_is_offered() {
    // It runs some hundred commands.
    for seed in 0..test_size(5, 300) {
        let mut random = Rng::with_seed(seed);
        let project = Project::new("[retention]\nnights = 3");
        for variant in VARIANTS {
            for name in PROJECTS {
                let metadata = if name == "app" {
                    "Requires-Dist: core==1\n"
                } else {
                    ""
                };
                project.wheel(
                    &format!("{name}-1+{variant}-py3-none-any.whl"),
                    "",
                    metadata,
                );
            }
        }
        let mut history = vec![format!("seed {seed}")];
        for day in 1..=7 {
            let mut commands = random_night(&mut random, day);
            commands.push(random_change(&mut random, day));
            for command in commands {
                // A yank of what is not there fails, and so does the upload of a night that does not resolve.
                let code = project.try_sh(&format!("nightwheel {command}")).code;
                history.push(format!("{command}: exit code {code}"));
                assert!(code == 0 || code == 1, "{history:#?}");
                assert_offers(&project, day, &history);
            }
        }
        assert!(!offered(&project, "public/index.html").is_empty());
        project.nw(0, "verify");
    }
}
