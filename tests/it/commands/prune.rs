//! `prune` and `keep`: which nights retention removes, and when their files are deleted.

use std::collections::HashSet;

use nightwheel_channel::format::Retention;
use nightwheel_core::{Artifact, Pin};

use crate::support::channels::{self, fake_artifact, june, upload, yank};
use crate::support::memory_store::MemoryStore;
use crate::support::{ARCHIVE_RECIPE, Project};

/// Returns a project with these keys in its `[retention]`.
fn with_retention(keys: &[&str]) -> Project {
    Project::new(&format!("[retention]\n{}", keys.join("\n")))
}

/// Returns the names in a folder of the store on one line, with dates shortened to `MM-DD`.
fn names_in(project: &Project, folder: &str) -> String {
    let names = project.sh(&format!("ls public/{folder} | xargs")).out;
    names.trim().replace("2026-", "")
}

#[test]
fn pruning_unlists_first_and_deletes_only_its_own_files_after_the_grace_period() {
    let project = with_retention(&["nights = 2", "weekly = 2", "monthly = 2", "grace = '1h'"]);
    project.upload_nights("2026-03-31 2026-04-0{1,2} 2026-05-{04,05,11,12,18,19,20}");
    project.nw(0, "keep 2026-04-01");
    let foreign_files = [
        "public/NOTES",
        "public/records/x.json",
        "public/files/2026-01-01/0123456789ab/theirs.whl",
        "public/files/2026-01-01/0123456789ab/theirs.whl.sha256",
        "public/nights/2026-03-31/theirs",
    ];
    for path in foreign_files {
        project.write(path, "");
        project.sh(&format!("touch -d '9 days ago' {path}"));
    }

    let before = project.fingerprint("public");
    project
        .nw(0, "prune --dry-run")
        .prints("4 nights would be pruned");
    assert_eq!(project.fingerprint("public"), before);

    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    assert!(project.exists("public/files/2026-05-11"));
    assert!(
        !project
            .read("public/simple/p/index.html")
            .contains("20260511")
    );

    project.replace("publish.toml", "1h", "0s");
    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    assert_eq!(
        names_in(&project, "files"),
        "01-01 04-01 04-02 05-12 05-18 05-19 05-20"
    );
    assert_eq!(names_in(&project, "nights/2026-03-31"), "theirs");
    for path in foreign_files {
        assert!(project.exists(path), "{path}");
    }
}

#[test]
fn a_pruned_name_is_never_used_again() {
    let project = with_retention(&["nights = 1", "grace = '0s'"]);
    project.upload_nights("2026-05-{11,12}");
    project.nw(0, "prune");
    project
        .nw(1, "upload --date 2026-05-11 p-1-*")
        .warns("has been pruned");
    project
        .nw(0, "upload --date 2026-05-11 --force p-1-*")
        .prints("dev20260511-1-py3");
}

#[test]
fn the_last_wheel_of_its_kind_stays_with_the_wheel_that_it_requires() {
    let project = with_retention(&["nights = 1", "grace = '0s'"]);
    project.upload_nights("2026-06-0{1,2,3}");
    project.wheel("w-1-py3-none-win_amd64.whl", "", "Requires-Dist: p==1\n");
    project.nw(0, "upload --date 2026-06-01 w-*");
    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    let left = project.sh(r"
        find public/files -path '*/2026-06-0[12]/*' -regex '.*\.\(whl\|gz\)' -printf '%f\n' | sort
    ");
    insta::assert_snapshot!(left.out, @r"
    p-1.dev20260601-py3-none-any.whl
    w-1.dev20260601-py3-none-win_amd64.whl
    ");
}

#[test]
fn a_final_release_and_the_newest_night_of_each_version_line_stay() {
    let project = with_retention(&["nights = 1", "grace = '0s'"]);
    for (day, version, options) in [
        (1, "1.2.0", "--keep-version"),
        (2, "1.2.1", ""),
        (3, "1.2.2", ""),
        (4, "1.3.0", ""),
        (5, "1.3.0", ""),
    ] {
        let wheel = format!("p-{version}-py3-none-any.whl");
        project.wheel(&wheel, "", "");
        project.nw(
            0,
            &format!("upload --date 2026-06-0{day} {options} {wheel}"),
        );
    }
    project.nw(0, "prune");
    project.nw(0, "verify --deep");
    let left = project.sh(r"find public/files -name '*.whl' -printf '%f\n' | sort");
    insta::assert_snapshot!(left.out, @r"
    p-1.2.0-py3-none-any.whl
    p-1.2.2.dev20260603-py3-none-any.whl
    p-1.3.0.dev20260605-py3-none-any.whl
    ");
}

#[test]
fn nothing_is_pruned_while_a_manifest_is_damaged() {
    let project = with_retention(&["nights = 1", "grace = '0s'"]);
    project.upload_nights("2026-06-0{1,2,3}");
    project.wheel("w-1-py3-none-win_amd64.whl", "", "");
    project.nw(0, "upload --date 2026-06-01 w-*");
    project.nw(0, "prune");
    let ledger = project.json("public/ledger.json");
    let manifest = ledger["nights"]["2026-06-03"]["manifest"].as_str().unwrap();
    project.append(&format!("public/records/{manifest}.json"), "x");

    let before = project.fingerprint("public");
    project.nw(1, "prune").warns("is damaged");
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn a_policy_that_would_empty_the_channel_is_refused() {
    with_retention(&["nights = 0"])
        .nw(2, "prune")
        .warns("nonzero");
}

#[test]
fn publish_prunes_after_each_night() {
    let project = with_retention(&["nights = 2", "grace = '0s'"]).recipe("p", ARCHIVE_RECIPE);
    for day in 1..=3 {
        project.nw(0, &format!("publish --date 2026-06-0{day}"));
    }
    project.nw(0, "verify --deep");
    assert_eq!(names_in(&project, "files"), "06-02 06-03");
    assert_eq!(names_in(&project, "nights"), "06-02 06-03 plots.html");
}

/// Returns up to eight wheels of `a` and `b`. About half have an exact requirement on some `b`.
fn random_wheels(project: &Project, random: &mut fastrand::Rng, day: u32) -> Vec<Artifact> {
    let mut wheels = Vec::new();
    for name in ["a", "b"] {
        for python in ["py2", "py3"] {
            for minor in 0..random.u8(0..3) {
                let file_name = format!("{name}-1.{minor}.dev{day}-{python}-none-any.whl");
                let mut wheel = fake_artifact(&project.root, &file_name);
                let requirement = Pin {
                    project: "b".parse().unwrap(),
                    version: format!("1.0.dev{}", random.u8(1..=7)).parse().unwrap(),
                };
                if random.bool() {
                    wheel.pins.push(requirement);
                }
                wheels.push(wheel);
            }
        }
    }
    wheels
}

#[test]
fn slow_reading_one_night_at_a_time_prunes_the_same_files_as_reading_all_at_once() {
    // It fills 40 channels.
    let project = Project::empty();
    let mut spared = 0;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let channel = MemoryStore::empty_at("2026-07-01T00:00:00Z").channel();
        for day in 1..=7 {
            let mut wheels = random_wheels(&project, &mut random, day);
            upload(&channel, june(day), &wheels).unwrap();
            wheels.retain(|_| random.u8(..3) == 0);
            yank(&channel, june(day), &wheels).unwrap();
        }
        let policy = Retention {
            weekly: 0,
            monthly: 0,
            ..channels::retention(random.u32(1..4), 0)
        };

        let snapshot = channel.snapshot().unwrap();
        let expected = snapshot
            .expired_at_once(&policy, [].into_iter(), &[])
            .unwrap();

        let removals = channel.prune(&policy, &[], true).unwrap().unlisted;
        let removed: HashSet<_> = removals.iter().flat_map(|it| it.files.clone()).collect();
        assert_eq!(removed, expected, "seed {seed}");
        for removal in removals {
            spared += removal.spared.len();
        }
    }
    assert!(spared > 40, "only {spared} files were spared");
}

/// Returns a project that keeps one night, and whose `app` pins its sibling `core`. That fails while `broken` exists.
fn app_and_core() -> Project {
    let core = "version = '1'\nbuild.run = 'test ! -e ROOT/broken; mkdir o; touch o/core.py'\nbuild.cache = false\nwheel = [{ name = 'core', dir = 'o' }]";
    let app = "version = '1'\nwheel = [{ name = 'app', dir = '.', dependencies = ['core==1'] }]";
    with_retention(&["nights = 1", "grace = '0s'"])
        .recipe("core", core)
        .recipe("app", app)
}

#[test]
fn tools_the_last_complete_night_outlives_any_number_of_failed_ones() {
    need!("pip");
    let project = app_and_core();
    project.sh("nightwheel publish --date 2026-06-01; touch broken");
    for day in 2..=4 {
        project.nw(1, &format!("publish --date 2026-06-0{day}"));
    }
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-01"
    );
    project.sh("pip install --target site --index-url file://$PWD/public/simple app");

    project.sh("rm broken; nightwheel publish --date 2026-06-05");
    assert_eq!(names_in(&project, "files"), "06-05");
}

#[test]
fn tools_the_newest_wheel_that_resolves_stays_although_no_night_was_complete() {
    need!("pip");
    let project = app_and_core().recipe("other", "build.run = 'false'");
    project.nw(1, "publish --date 2026-06-01");
    project.sh("touch broken");
    for day in 2..=4 {
        project.nw(1, &format!("publish --date 2026-06-0{day}"));
    }
    assert_eq!(names_in(&project, "files"), "06-01 06-04");
    project.sh("pip install --target site --index-url file://$PWD/public/simple app");
}

#[test]
fn a_release_candidate_is_kept_like_a_release() {
    let project = with_retention(&["nights = 1", "grace = '0s'"]);
    for (day, version) in [(1, "2.0a0"), (2, "2.0rc1"), (3, "2.0rc2")] {
        let name = format!("p-{version}-py3-none-any.whl");
        project.wheel(&name, "", "");
        project.nw(
            0,
            &format!("upload --keep-version --date 2026-06-0{day} {name}"),
        );
    }
    project.nw(0, "prune");
    assert_eq!(names_in(&project, "files"), "06-02 06-03");
}

#[test]
fn an_import_neither_completes_a_night_nor_displaces_one() {
    let project = with_retention(&[
        "nights = 1",
        "weekly = 2",
        "grace = '0s'",
        "[[expect]]",
        "project = 'p'",
    ]);
    project.upload_nights("2026-06-{02,09,16}");
    for (version, day) in [("0.1", "04"), ("0.2", "11"), ("0.3", "17")] {
        let name = format!("other-{version}-py3-none-any.whl");
        project.wheel(&name, "", "");
        project.sh(&format!(
            "mkdir -p old; mv {name} old; touch -d 2026-06-{day}T12:00Z old/{name}"
        ));
    }
    project.sh("nightwheel import old; nightwheel prune");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-16"
    );
    assert_eq!(
        names_in(&project, "files"),
        "06-02 06-04 06-09 06-11 06-16 06-17"
    );
}

#[test]
fn a_mirror_follows_its_own_retention_only() {
    let source = with_retention(&["nights = 1", "grace = '0s'"]);
    let mirror = with_retention(&["nights = 1", "monthly = 12", "grace = '0s'"]);
    source.wheel("tool-1-py3-none-any.whl", "", "");
    source.nw(0, "upload --date 2026-05-31 tool-*.whl");
    source.sh("rm tool-*.whl");
    source.upload_nights("2026-05-31 2026-06-01");
    let follow = format!(
        "nightwheel import {}/public; nightwheel prune",
        source.root.display()
    );
    mirror.sh(&follow);
    let before = mirror.fingerprint("public/files");

    source.sh("nightwheel retire 'tool-*'; nightwheel prune");
    let state =
        |it: &Project| it.json("public/ledger.json")["nights"]["2026-05-31"]["state"].clone();
    assert_eq!(state(&source), "trimmed");
    mirror.sh(&follow);
    assert_eq!(state(&mirror), "complete");
    assert_eq!(mirror.fingerprint("public/files"), before);
}
