//! What someone who wakes to a failed night is told, and what is saved for the next try.

use crate::support::web::{WebServer, response};
use crate::support::{ARCHIVE_RECIPE, PURE_WHEEL, Project, eventually};

/// A recipe whose build is the script `run` in the repository.
const RUN_RECIPE: &str = r#"
source.git = "../../repo"
matrix.platform = "any"
build.run = "sh run"
"#;

/// Commits `script` on a day of June, and publishes that night with a `cmake` of the given version.
fn run_night(project: &Project, day: u32, script: &str, cmake: &str, code: i32) {
    project.write("repo/run", script);
    project.commit(
        "repo",
        &format!("2026-06-0{day}T01:00:00Z"),
        &format!("Change of day {day}"),
    );
    project.write(
        "bin/cmake",
        format!("#!/bin/sh\necho cmake version {cmake}"),
    );
    let publish =
        format!("chmod +x bin/*; PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-0{day}");
    project.try_sh(&publish).exits(code);
}

#[test]
fn status_and_the_nights_page_say_what_failed_since_when_what_changed_and_what_to_type() {
    let project = Project::new("").recipe("p", RUN_RECIPE);
    run_night(&project, 1, "true", "3.31.0", 0);
    run_night(&project, 2, "echo no such header; exit 3", "4.0.1", 1);
    run_night(&project, 3, "echo still no such header; exit 3", "4.0.1", 1);

    let status = project.try_sh("nightwheel status").out;
    let page = project.read("public/nights/2026-06-03/index.html");
    for text in [&status, &page] {
        for fact in [
            "exited with code 3",
            "still no such header",
            "last good night, 2026-06-01",
            "Change of day 2",
            "Change of day 3",
            "4.0.1",
            "nightwheel publish --date 2026-06-03 --job p-any",
        ] {
            assert!(text.contains(fact), "no `{fact}` in:\n{text}");
        }
        assert!(!text.contains("Change of day 1"), "{text}");
    }
    assert!(
        status.contains("changed tools: cmake 3.31.0 -> 4.0.1\n"),
        "{status}"
    );
    assert!(status.contains("failed since 2026-06-02"), "{status}");
    assert!(page.contains(r#"failing since <a href="../2026-06-02/index.html#p-any">"#));
    assert!(
        project
            .read("public/index.html")
            .contains("nights/2026-06-03/index.html#p-any")
    );

    run_night(&project, 4, "true # mended", "4.0.1", 0);
    project
        .nw(0, "diff 2026-06-01 2026-06-04")
        .prints("tool: cmake 3.31.0 -> 4.0.1");
    assert!(!project.nw(0, "status").out.contains("has failed"));
}

#[test]
fn tools_what_pip_installs_for_a_build_is_recorded() {
    need!("pip");
    let recipe = r#"
        matrix.platform = "any"
        build.run = "pip install -q --no-index --target deps ROOT/cython-*.whl"
        build.cache = false
    "#;
    let project = Project::new("").recipe("p", recipe);
    for (day, version) in [(1, "3.0"), (2, "3.1")] {
        project.sh("rm -f *.whl");
        project.wheel(&format!("cython-{version}-py3-none-any.whl"), "", "");
        project.nw(0, &format!("publish --date 2026-06-0{day}"));
    }
    project
        .nw(0, "diff 2026-06-01 2026-06-02")
        .prints("tool: cython 3.0 -> 3.1");
}

#[test]
fn a_log_starts_with_its_commit_and_each_attempt_can_be_read() {
    let project =
        Project::new("").recipe("p", &RUN_RECIPE.replace("sh run", "cat ROOT/word; false"));
    project.write("repo/x", "");
    let commit = project.commit("repo", "2026-06-01T00:00:00Z", "First");
    for word in ["one", "two"] {
        project.write("word", format!("try {word}\n"));
        project.nw(1, "publish --date 2026-06-01");
    }
    let last = project.nw(0, "logs p-any").prints("try two").out;
    assert!(last.lines().next().unwrap().contains(&commit), "{last}");
    project.nw(0, "logs p-any --attempt 1").prints("try one");
    project
        .nw(2, "logs p-any --attempt 3")
        .warns("has only 2 attempts");
}

#[test]
fn a_running_jobs_log_can_be_followed_to_its_end() {
    let recipe = r#"
        matrix.platform = "any"
        build.run = "echo begun; touch ROOT/started; until [ -e ROOT/go ]; do sleep 0.1; done; echo the''end"
    "#;
    let project = Project::new("").recipe("p", recipe);
    let mut publish = project.spawn("nightwheel -q publish");
    eventually("the build starts", || project.exists("started"));
    let mut follow = project.spawn("nightwheel logs p-any --follow");
    eventually("the log is shown", || {
        project.read("log").contains("\nbegun\n")
    });
    project.write("go", "");
    assert_eq!(follow.wait_with_timeout(), Some(0));
    assert!(project.read("log").contains("\ntheend\n"));
    assert_eq!(publish.wait_with_timeout(), Some(0));
}

#[test]
fn a_failed_suites_tail_is_its_own_and_the_plan_says_that_only_tests_remain() {
    let recipe = format!(
        r#"
        version = "1"
        matrix.platform = "any"
        build.run = "echo compiling; mkdir out; touch out/m.py"
        {PURE_WHEEL}
        [[test]]
        run = "echo wrong sum; false"
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    project.nw(1, "publish --date 2026-06-01");
    let tail = project.job("2026-06-01", "p-any")["attempts"][0]["tail"].to_string();
    assert!(
        tail.contains("wrong sum") && !tail.contains("compiling"),
        "{tail}"
    );
    project
        .nw(0, "plan --date 2026-06-01")
        .prints("only tested and published");
}

#[test]
fn a_failed_repair_does_not_compile_again() {
    let recipe = r#"
        matrix.platform = "any"
        source.path = "ROOT/source"
        build.run = "echo >>ROOT/builds; cp ROOT/p-1-py3-none-any.whl ."
        [[wheel]]
        files = "*.whl"
        repair = 'false; cp "$WHEEL" "$DEST_DIR"'
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("source/x", "");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(1, "publish --date 2026-06-01");
    project.replace("recipes/p/recipe.toml", "false; ", "");
    project.nw(0, "publish --date 2026-06-01");
    assert_eq!(project.count_lines("builds"), 1);
    project.nw(0, "publish --date 2026-06-01 --force");
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn a_build_whose_wheel_a_failed_repair_has_taken_is_not_used_again() {
    let recipe = r#"
        matrix.platform = "any"
        source.path = "ROOT/source"
        build.run = "cp ROOT/*.whl ."
        [[wheel]]
        files = "*.whl"
        repair = 'mv "$WHEEL" "$DEST_DIR"; test -e ROOT/mended'
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("source/x", "");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.wheel("q-1-py3-none-any.whl", "", "");
    project.nw(1, "publish --date 2026-06-01");
    project.write("mended", "");
    project.nw(0, "publish --date 2026-06-01");
    assert!(project.exists("public/simple/p") && project.exists("public/simple/q"));
}

#[test]
fn a_weekly_job_stays_failing_until_it_has_run_again() {
    let server = WebServer::start(|_, _| response("200 OK", &[], b""));
    let config = format!(
        "[[notify]]\nkind = 'webhook'\nurl = '{}/hook'",
        server.url()
    );
    let weekly =
        "matrix.platform = 'any'\nschedule.cron = '0 2 * * sat'\nbuild.run = 'test -e ROOT/mended'";
    let project = Project::new(&config)
        .recipe("daily", "build.run = 'true'")
        .recipe("weekly", weekly);
    project.nw(1, "publish --date 2026-06-06");
    project.nw(0, "publish --date 2026-06-07");
    assert_eq!(server.requests_with("POST /hook").len(), 1);
    project
        .nw(0, "status")
        .prints("logs weekly-any --date 2026-06-06");
    assert!(
        project
            .read("public/index.html")
            .contains("2026-06-06/index.html#weekly-any\">weekly-any")
    );

    project.write("mended", "");
    project.nw(0, "publish --date 2026-06-13");
    let notice = server.requests_with("POST /hook").remove(1).body;
    assert!(String::from_utf8_lossy(&notice).contains("recovery"));
}

#[test]
fn slow_the_guilty_commit_is_listed_after_a_night_was_built_from_an_older_one() {
    let project = Project::new("").recipe("p", RUN_RECIPE);
    run_night(&project, 1, "true", "4.0", 0);
    for day in 2..=4 {
        run_night(&project, day, "false", "4.0", 1);
    }
    project.nw(
        0,
        "publish --date 2026-06-03 --commit $(git -C repo rev-parse HEAD~3)",
    );
    project
        .nw(0, "status")
        .prints("3 commits since its last good night, 2026-06-03")
        .prints("Change of day 2");
}

#[test]
fn an_unchanged_night_is_not_good_once_the_files_that_it_stands_on_are_yanked() {
    let recipe = format!("skip_unchanged = true\n{ARCHIVE_RECIPE}");
    let project = Project::new("").recipe("p", &recipe);
    project.nw(0, "publish --date 2026-06-01");
    project.nw(0, "publish --date 2026-06-02");
    let last_good = || project.json("public/status.json")["targets"][0]["last_good"].clone();
    project.nw(0, "yank 2026-06-01");
    assert!(last_good().is_null());
    assert!(
        project
            .read("public/badge.svg")
            .contains("2026-06-02 yanked")
    );
    project.nw(0, "yank --undo 2026-06-01");
    assert_eq!(last_good(), "2026-06-02");
}

#[test]
fn tools_a_suite_that_installs_an_archive_finds_it_with_cmake() {
    need!("cmake");
    let recipe = r#"
        version = "1"
        matrix.platform = "any"
        [[archive]]
        dir = "sdk"
        [[test]]
        install = true
        run = ["rm -r sdk", "cmake -S user -B build"]
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write(
        "recipes/p/sdk/lib/cmake/Sdk/SdkConfig.cmake",
        r#"message("found the SDK")"#,
    );
    project.write(
        "recipes/p/user/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\nfind_package(Sdk REQUIRED)",
    );
    project.nw(0, "publish");
    project.nw(0, "logs p-any").prints("found the SDK");
}

#[test]
fn a_backfill_and_a_date_before_the_first_commit_send_no_notice() {
    let server = WebServer::start(|_, _| response("200 OK", &[], b""));
    let config = format!(
        "[[notify]]\nkind = 'webhook'\nurl = '{}/hook'",
        server.url()
    );
    let project = Project::new(&config).recipe("p", RUN_RECIPE);
    run_night(&project, 2, "false", "4.0", 1);
    run_night(&project, 3, "true", "4.0", 0);
    assert_eq!(server.requests_with("POST /hook").len(), 2);

    project.nw(1, "publish --date 2026-06-02");
    project.nw(0, "publish --date 2026-06-02 --commit main");
    project.nw(1, "publish --date 2026-06-01");
    assert_eq!(server.requests_with("POST /hook").len(), 2);
    assert!(!project.exists("public/nights/2026-06-01"));
}

#[test]
fn a_pin_that_a_force_push_has_lost_is_named() {
    let project = Project::new("").recipe("p", RUN_RECIPE);
    run_night(&project, 1, "false", "4.0", 1);
    project.sh("rm -rf repo/.git .nightwheel");
    project.commit("repo", "2026-06-01T02:00:00Z", "Rewritten");
    project
        .nw(1, "publish --date 2026-06-01")
        .warns("force push")
        .warns("--commit");
}

#[test]
fn slow_a_build_that_prints_without_end_loses_lines_only_on_the_terminal() {
    // It prints 60 MB.
    let recipe = r#"
        matrix.platform = "any"
        build.run = "yes $(printf %01000d 0) | head -n 60000; touch ROOT/printed; sleep 2; echo last"
    "#;
    let project = Project::new("").recipe("p", recipe);
    let script = "nightwheel -v publish 2>&1 | { until [ -e printed ]; do sleep 0.1; done; grep -v 00000000; }";
    project
        .sh(script)
        .prints("came too fast to be shown")
        .prints("| last");
}

#[test]
fn slow_a_commit_that_breaks_a_check_is_named_and_the_pages_command_builds_its_fix() {
    let recipe = "source.git = '../../repo'\nmatrix.platform = 'any'\nbuild.run = 'true'\n";
    let project = Project::new("")
        .recipe(
            "lib",
            &format!("{recipe}check = [{{ name = 'lint', run = 'sh run' }}]"),
        )
        .recipe(
            "app",
            "needs = 'lib'\nmatrix.platform = 'any'\nbuild.run = 'true'",
        );
    run_night(&project, 1, "true", "4.0", 0);
    run_night(&project, 2, "false", "4.0", 1);
    let status = project.nw(0, "status --json").json();
    for failure in [&status["failures"][0], &status["failures"][1]] {
        assert_eq!(
            failure["commits"][0]["subject"], "Change of day 2",
            "{failure}"
        );
    }

    project.write("repo/run", "true");
    project.commit("repo", "2026-06-02T09:00:00Z", "Mend it");
    let command = project.sh("grep -o 'nightwheel publish[^<]*app-any --commit[^<]*' public/nights/2026-06-02/index.html");
    project.sh(&command.out).prints("2 of 2 jobs succeeded");
}

#[test]
fn slow_after_a_long_failure_the_first_commits_are_the_ones_that_are_shown() {
    let project = Project::new("").recipe("p", RUN_RECIPE);
    run_night(&project, 1, "true", "4.0", 0);
    run_night(&project, 2, "false", "4.0", 1);
    project.sh("cd repo; for n in $(seq 30); do GIT_COMMITTER_DATE=2026-06-02T12:00:00Z git commit -q --allow-empty -m later; done");
    run_night(&project, 3, "false", "4.0", 1);
    project
        .nw(0, "status")
        .prints("Change of day 2")
        .prints("and 27 more");
    let page = project.read("public/nights/2026-06-03/index.html");
    assert!(
        page.contains("Change of day 2") && page.contains("and 12 more commits"),
        "{page}"
    );
}

#[test]
fn a_tool_that_pip_installs_is_not_compared_with_the_machines() {
    let project = Project::new("").recipe("p", RUN_RECIPE);
    run_night(
        &project,
        1,
        "echo Successfully installed cmake-4.0.0",
        "3.20.0",
        0,
    );
    run_night(&project, 2, "false", "3.20.0", 1);
    project.nw(0, "status").prints("no tool has changed");
}

#[test]
fn a_failed_upload_is_first_in_the_grid_and_has_a_last_good_night() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.nw(0, "upload --date 2026-06-02 --failed sdk-any");
    project
        .sh("grep -m1 '<tr><th scope=\"row\">' public/index.html")
        .prints("sdk-any");
    project
        .sh("cat public/nights/2026-06-02/index.html")
        .prints("last good night, 2026-06-01");
    project
        .sh("cat public/feed.xml")
        .prints("jobs failed: sdk-any");
}
