//! What the pages and commands say once files are yanked or removed. `answers_model` tries such changes in combination.

use crate::support::{PURE_WHEEL, Project};

fn newest_state(project: &Project) -> String {
    project.json("public/status.json")["nights"][0]["state"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[track_caller]
fn assert_page_has(project: &Project, page: &str, text: &str) {
    let page = project.read(&format!("public/{page}"));
    assert!(page.contains(text), "no `{text}` in:\n{page}");
}

#[test]
fn every_page_says_that_a_night_is_yanked_in_part_or_as_a_whole() {
    let project = Project::new("");
    project.upload_nights("2026-06-0{1,2}");
    project.nw(0, "yank 'p-*20260602*' --reason 'it crashes'");
    assert_eq!(newest_state(&project), "yanked");
    assert_eq!(
        project.json("public/status.json")["last_complete"],
        "2026-06-01"
    );
    assert_page_has(&project, "badge.svg", "2026-06-02 partly yanked");
    assert_page_has(&project, "feed.xml", "Yanked: it crashes");
    assert_page_has(&project, "index.html", "<td class=stale>⊘<td class=ok>");
    assert!(
        !project
            .read("public/nights/2026-06-02/index.html")
            .contains("p==1")
    );

    project.nw(0, "yank 2026-06-02");
    assert_page_has(&project, "nights/2026-06-02/index.html", "⊘ yanked</span>");
}

#[test]
fn a_removed_upload_is_a_gap_until_it_is_retired() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project
        .nw(0, "remove 'p-*' --reason mistake")
        .warns("2026-06-01 is no longer complete");
    project
        .nw(0, "status")
        .prints("was removed, and has not been uploaded again");
    project.nw(0, "retire p-any");
    assert_eq!(newest_state(&project), "complete");
}

#[test]
fn removing_a_wheel_that_a_later_night_pins_says_that_that_night_is_broken() {
    let project = Project::new("");
    project.wheel("base-1-py3-none-any.whl", "", "");
    project.append("publish.toml", "[[expect]]\nproject = 'core'");
    project.nw(0, "upload --date 2026-06-01 base-*");
    project.wheel(
        "core-1.dev20260602-py3-none-any.whl",
        "",
        "Requires-Dist: base==1.dev20260601\n",
    );
    project.nw(0, "upload --keep-version core-1.dev*");
    assert_eq!(newest_state(&project), "complete");
    assert_page_has(
        &project,
        "nights/2026-06-02/simple/base/index.html",
        "base-1.dev20260601",
    );

    project
        .nw(0, "remove 'base*' --reason leak")
        .warns("2026-06-02 is no longer complete: `core` requires `base==");
    assert_ne!(newest_state(&project), "complete");
    assert!(!project.read("public/index.html").contains("core=="));
    project.nw(0, "verify");
}

#[test]
fn a_night_of_skipped_jobs_has_their_commands_and_shares_the_fate_of_their_files() {
    let recipe = format!(
        "version = '1'\nskip_unchanged = true\nbuild.run = 'mkdir out; touch out/p.py'{PURE_WHEEL}"
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.nw(0, "publish --date 2026-06-01..2026-06-02");
    let page = "nights/2026-06-02/index.html";
    assert_page_has(
        &project,
        page,
        r#"unchanged or pinned files from <a href="../2026-06-01/index.html">"#,
    );
    assert_page_has(&project, page, "pkg==1.dev20260601");

    project
        .nw(0, "yank 2026-06-01")
        .warns("2026-06-02 is no longer complete");
    assert_page_has(&project, page, "⊘ yanked</span>");
}

#[test]
fn a_removal_shows_in_the_grid_and_makes_no_jump() {
    let recipe = format!(
        "version = '1'\nbuild.run = 'mkdir out; echo $RANDOM >out/p.py; seq 9999 >out/data'\nbuild.cache = false\narchive = [{{ dir = 'out' }}]{PURE_WHEEL}"
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.nw(0, "publish --date 2026-06-01..2026-06-03");
    project.nw(0, "remove '*20260603*.tar.gz' --only-named --reason leak");
    assert_page_has(&project, "index.html", "<td class=stale>−<td class=ok>");
    assert_page_has(&project, "nights/plots.html", "pkg wheel, py3-none");
    assert_page_has(
        &project,
        "nights/plots.html",
        "<span>2026-06-01</span><span>2026-06-02</span>",
    );
    assert!(!project.read("public/nights/plots.html").contains("<circle"));
}

#[test]
fn a_file_that_the_store_has_lost_is_a_gap_until_it_comes_back() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.sh("rm public/files/*/*/*.whl");
    project.nw(1, "recover");
    assert_eq!(newest_state(&project), "failed");
    project.nw(0, "upload --date 2026-06-01 p-*");
    assert_eq!(newest_state(&project), "complete");
}

#[test]
fn a_mirror_is_no_more_complete_than_its_source_or_than_what_it_has_copied() {
    let source = Project::new("");
    source.wheel("app-1-py3-none-any.whl", "", "Requires-Dist: core==1\n");
    source.wheel("core-1-py3-none-any.whl", "", "");
    source.nw(0, "upload --date 2026-06-01 *.whl");
    source.nw(0, "upload --date 2026-06-02 core-*");
    for (options, expected) in [("", Some("2026-06-01")), ("--project app", None)] {
        let mirror = Project::new("");
        mirror.nw(
            0,
            &format!("import {}/public {options}", source.root.display()),
        );
        assert_eq!(
            mirror.json("public/status.json")["last_complete"].as_str(),
            expected
        );
    }
}

/// Returns a channel of two nights, whose `app` has no variant and pins a `core` that has two.
fn with_app_and_variants() -> Project {
    let project = Project::new("");
    for day in 1..=2 {
        project.wheel(
            "app-1-py3-none-any.whl",
            "import core",
            "Requires-Dist: core==1\n",
        );
        for variant in ["cpu", "cu126"] {
            project.wheel(
                &format!("core-1+{variant}-py3-none-any.whl"),
                &format!("build = '{variant} {day}'"),
                "",
            );
        }
        project.nw(0, &format!("upload --date 2026-06-0{day} *.whl"));
    }
    project
}

#[test]
fn slow_a_wheel_that_pins_a_yanked_one_is_held_back_in_that_variant_even_after_retire() {
    let project = with_app_and_variants();
    project
        .nw(0, "yank 'core*0602+cpu*'")
        .warns("2026-06-02 is no longer complete");
    project.nw(0, "retire core-any-cpu");
    assert_page_has(
        &project,
        "simple/app/index.html",
        "it pins a wheel that is yanked",
    );
    assert!(
        !project
            .read("public/complete/cu126/simple/app/index.html")
            .contains("data-yanked")
    );
    project
        .nw(0, "download app --out out")
        .prints("app-1.dev20260601");
    project
        .nw(0, "download app --variant cu126 --out out")
        .prints("app-1.dev20260602");

    project.nw(0, "yank 'core*+cpu*'");
    project
        .nw(1, "download core --out out")
        .warns("no core in the variant `cpu`");
}

#[test]
fn tools_bisect_installs_the_sibling_of_the_chosen_variant() {
    need!("pip");
    let test = r#"python -c 'import core; assert core.build == "cu126 1"'"#;
    let bisect = format!("bisect app --variant cu126 --good 2026-06-01 --bad 2026-06-02 -- {test}");
    with_app_and_variants()
        .nw(0, &bisect)
        .prints("first bad night: 2026-06-02");
}
