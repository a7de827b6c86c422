use crate::support::{PURE, Project, eventually, is_alive};

/// A recipe that builds `repo`, whose file `v` goes into a wheel and an archive.
fn from_git(more: &str) -> Project {
    let build = "[build]\nrun = ['echo >>ROOT/builds', 'mkdir out; cp v out/pkg.py']";
    Project::new(more).recipe("pkg", &format!("version = '1.0'\n[source]\ngit = '../../repo'\n[matrix]\nplatform = 'any'\n{build}\n{PURE}[[archive]]\ndir = 'out'"))
}

fn change(project: &Project, time: &str, value: &str) -> String {
    project.write("repo/v", format!("v = '{value}'"));
    project.commit("repo", time, &format!("Set {value}"))
}

fn installed(project: &Project, requirement: &str) -> String {
    project.sh(&format!("rm -rf site; uv pip install -q --target site --index-url file://$PWD/public/simple {requirement}; cat site/pkg.py")).out
}

#[test]
fn a_backfill_builds_that_dates_commit_and_leaves_latest_alone() {
    let project = from_git("[schedule]\ncron = '0 2 * * *'\ntimezone = 'Asia/Shanghai'");
    let old = change(&project, "2026-06-19T17:59:59Z", "old");
    change(&project, "2026-06-19T18:00:00Z", "at two in Shanghai");
    let new = change(&project, "2026-06-20T10:00:00Z", "new");
    project.nw(0, "publish --date 20260622");
    project.nw(0, "publish --date 2026/06/20");
    assert_eq!(project.json("public/latest/pkg-any.json")["commit"], new);
    assert_eq!(
        project.json("public/nights/2026-06-20/pkg-any.json")["commit"],
        old
    );
    assert_eq!(installed(&project, "pkg==1.0.dev20260620"), "v = 'old'");
    assert_eq!(installed(&project, "pkg"), "v = 'new'");
    project
        .nw(1, "publish --date 2026-06-01")
        .says("no commit before");
}

#[test]
fn a_forced_fix_gets_a_build_number_and_the_earlier_lock_still_installs() {
    let project = from_git("");
    change(&project, "2026-06-19T10:00:00Z", "broken");
    project.nw(0, "publish");
    project.sh("echo pkg | uv pip compile -q --generate-hashes --index-url file://$PWD/public/simple - >lock");
    let fix = change(&project, "2026-06-19T11:00:00Z", "fixed");
    project.nw(0, "publish").says("ok (earlier)");
    project
        .nw(0, &format!("publish --commit {fix}"))
        .says("--force");
    assert_eq!(project.lines("builds"), 1);
    project.nw(0, "publish --force");
    project.nw(0, "publish --force");
    project.sh(
        "ls public/files/*/*/*-1-py3-none-any.whl; test $(ls public/files/*/*/*.whl | wc -l) = 2",
    );
    assert_eq!(installed(&project, "pkg"), "v = 'fixed'");
    project
        .sh("pip install --target old --require-hashes -i file://$PWD/public/simple -r lock; cat old/pkg.py")
        .says("broken");
    project
        .nw(2, "publish --commit nowhere")
        .says("has no `nowhere`");
}

#[test]
fn one_failed_job_costs_one_job_and_the_next_run_does_only_that() {
    let run = "['echo $VARIANT >>ROOT/builds', 'test $VARIANT != bad || cat ROOT/mended', 'mkdir out; test $VARIANT = empty || echo >out/a']";
    let project = Project::new("").recipe(
        "pkg",
        &format!(
            "version = '1'\n[matrix]\nplatform = 'any'\nvariant = ['cpu', 'bad', 'empty']\n[build]\nrun = {run}\n{PURE}"
        ),
    );
    project
        .nw(1, "publish --date 2026-06-20")
        .says("No such file")
        .says("holds no files")
        .says("1 of 3 jobs succeeded");
    assert_eq!(
        project.job("2026-06-20", "pkg-any-bad")["outcome"],
        "failed"
    );
    assert!(project.has("public/cpu/simple/pkg/index.html") && !project.has("public/bad"));
    project.nw(0, "logs pkg-any-bad").says("No such file");
    project.write("mended", "");
    project.nw(0, "publish --date 2026-06-20 --job '*-bad' --job '*-cpu'");
    assert_eq!(project.lines("builds"), 4);
    project.nw(0, "verify --deep");
}

#[test]
fn steps_get_their_values_as_variables_and_no_secrets() {
    let matrix = "[matrix]\nplatform = 'linux-aarch64'\nvariant = 'cu129_sm89'\npython = ['3.10']\ninclude = [{ platform = 'linux-*', note = '$(false); \"x\"' }]";
    let project = Project::new("").recipe("pkg", &format!("version = '1.2'\nbump = 'minor'\n{matrix}\n[build]\nrun = ['env >ROOT/env', 'printf $HF_TOKEN | head -c 5; sleep .2; printf $HF_TOKEN | tail -c +6']"));
    project
        .sh("NIGHTLY_DATE=2026-06-20 HF_TOKEN=hunter2hunter2 NIGHTWHEEL_SIGNING_PASSWORD=x nightwheel publish")
        .says("pkg-linux-aarch64-cu129_sm89-3.10");
    let env = project.read("env");
    for line in [
        "PLATFORM=linux-aarch64",
        "VARIANT=cu129_sm89",
        "MATRIX_PYTHON=3.10",
        "MATRIX_NOTE=$(false); \"x\"",
        "NIGHTLY_VERSION=1.3.dev20260620+cu129.sm89",
        "SOURCE_DATE_EPOCH=1781913600",
    ] {
        assert!(
            env.lines().any(|known| known == line),
            "{line} is not in {env}"
        );
    }
    assert!(
        !env.contains("testsecret") && !env.contains("NIGHTWHEEL_") && env.contains("CACHE_DIR=/")
    );
    project.nw(0, "logs 'pkg-*'").says("\n***");
    project.try_sh("grep -r hunter public").exits(1);
}

const SLEEPER: &str = "run = '(trap \"\" TERM; sleep 600) & echo $! >ROOT/pid; wait'";

#[test]
fn a_timeout_a_deadline_and_kill_9_each_end_the_whole_process_group() {
    for (schedule, timeout, said) in [
        ("", "1s", "timed out after 1s"),
        ("[schedule]\ndeadline = '2s'", "1h", "deadline passed"),
    ] {
        let project = Project::new(schedule)
            .recipe("pkg", &format!("[build]\n{SLEEPER}\ntimeout = '{timeout}'"));
        project.nw(1, "publish").says(said);
        eventually("the grandchild ends", || !is_alive(&project.read("pid")));
    }
    let project = Project::new("").recipe("pkg", &format!("[build]\n{SLEEPER}"));
    let publisher = project.start("nightwheel publish", "log");
    eventually("the build starts", || project.lines("pid") == 1);
    drop(publisher);
    eventually("the grandchild ends", || !is_alive(&project.read("pid")));
}

#[test]
fn a_failed_suite_keeps_the_files_out_and_is_run_again_without_a_build() {
    let suites = "[[test]]\nname = 'gate'\nrun = 'ls $ARTIFACTS_DIR/pkg-1.dev*.whl ROOT/open'\n[[test]]\nname = 'other'\nmatrix.n = [1, 2]\nrun = 'echo $MATRIX_N >>ROOT/others'\n\
                  [[test]]\nname = 'soft'\nallow_failure = true\nrun = 'false'\n[[test]]\nname = 'flaky'\nretries = 1\nrun = 'test -e f || ! touch f'\n[[test]]\nname = 'gpu'\nlabels = 'gpu'\nrun = 'true'";
    let project = Project::new("").recipe(
        "pkg",
        &format!("version = '1'\n[build]\nrun = 'echo >>ROOT/builds; mkdir out; date >out/a'\n{PURE}{suites}"),
    );
    project.nw(1, "publish").says("the suite `gate`");
    assert!(!project.has("public/simple/pkg") && project.has("public/staging"));
    project.sh("touch open; rm -r .nightwheel");
    project
        .nw(0, "publish")
        .says("4 passed, 1 failed, 1 not tested");
    assert_eq!((project.lines("builds"), project.lines("others")), (1, 2));
    let strict = Project::new("").recipe(
        "pkg",
        "require.tested = true\n[matrix]\nplatform = 'macos-arm64'\n[[test]]\nrun = 'true'",
    );
    strict
        .nw(1, "publish")
        .says("not tested: no runner runs macos-arm64 programs");
}

#[test]
fn an_unchanged_night_builds_nothing_and_still_has_a_version() {
    let project = from_git("");
    change(&project, "2026-06-01T10:00:00Z", "one");
    project.nw(0, "publish --date 2026-06-10");
    project
        .nw(0, "plan --date 2026-06-11")
        .says("its inputs are those of 2026-06-10");
    project
        .sh("rm -r .nightwheel; nightwheel publish --date 2026-06-11..2026-06-12")
        .says("unchanged");
    assert_eq!(
        (
            project.lines("builds"),
            installed(&project, "pkg==1.0.dev20260612").as_str()
        ),
        (1, "v = 'one'")
    );
    project.sh("sed -i '1i skip_unchanged = true' recipes/pkg/recipe.toml; nightwheel publish --date 2026-06-13");
    assert!(!project.has("public/files/2026-06-13"));
    change(&project, "2026-06-14T10:00:00Z", "two");
    project
        .nw(0, "publish --date 2026-06-14 --dry-run")
        .says("its source has changed since 2026-06-12");
    project.sh("sed -i 's/^\\[build\\]/&\\ncache = false/' recipes/pkg/recipe.toml; nightwheel publish --date 2026-06-14..2026-06-15");
    assert_eq!(project.lines("builds"), 3);
    assert_eq!(
        project.json("public/nights/2026-06-14/manifest.json")["sources"]["pkg"]["changes"][0]["subject"],
        "Set two"
    );
}

#[test]
fn a_jobs_bad_output_is_named() {
    for (recipe, said) in [
        (
            "[[wheel]]\nfiles = 'dist/*.whl'",
            "`dist/*.whl` matches no wheel",
        ),
        (
            "[build]\nrun = 'echo x >a-1-py3-none-any.whl'\n[[wheel]]\nfiles = '*.whl'",
            "not a zip file",
        ),
        (
            "version = '1'\n[matrix]\nplatform = 'linux-aarch64'\n[build]\nrun = 'mkdir o; cp /bin/ls o'\n[[archive]]\ndir = 'o'",
            "but the job is for linux-aarch64",
        ),
        (
            "version = '1'\nrequire.glibc = '2.17'\n[build]\nrun = 'mkdir o; cp /bin/ls o'\n[[archive]]\ndir = 'o'",
            "but `require.glibc` is 2.17",
        ),
        (
            "version = '1'\nrequire.max_size = '1 kB'\n[build]\nrun = 'mkdir o; cp /bin/ls o'\n[[archive]]\ndir = 'o'",
            "too-large",
        ),
        (
            "[build]\nrun = ['printf \"#!/bin/sh\\r\\n\" >b.sh; chmod +x b.sh', './b.sh']",
            "has CRLF line endings",
        ),
    ] {
        Project::new("")
            .recipe("pkg", recipe)
            .nw(1, "publish")
            .says(said);
    }
}

#[test]
fn build_gives_the_same_bytes_twice_and_touches_no_store() {
    let archives = "[[archive]]\ndir = 'out'\nexclude = '*.a'\n[[archive]]\nname = 'headers'\ndir = 'out'\ninclude = 'inc'\nformat = 'tar.zst'\n[[archive]]\ndir = 'out'\nformat = 'zip'";
    let project = Project::new("").recipe("pkg", &format!("version = '1'\n[build]\nrun = 'mkdir -p out/inc; seq 900000 >out/x; chmod 755 out/x; ln -s x out/y; touch out/inc/é.h out/z.a'\n{PURE}{archives}"));
    project.sh("nightwheel build --out one; sleep 1; RAYON_NUM_THREADS=1 nightwheel build --out two; diff -r one two");
    assert!(!project.has("public"));
    let listing = project
        .sh("tar -tvf one/pkg-*.tar.gz")
        .says("-rwxr-xr-x")
        .says("y -> x")
        .says("é.h")
        .out;
    assert!(!listing.contains("z.a"));
    // In a wheel, a link has its target's contents.
    project.sh("wheel unpack -d un one/*.whl; cmp un/*/x un/*/y; nightwheel inspect one/headers-*.tar.zst one/*.zip");
}

#[test]
fn two_runs_at_once_build_each_job_once_and_a_retry_is_shown() {
    let build = "[build]\nrun = 'echo >>ROOT/builds; sleep 2; test $VARIANT = a || test -e ROOT/tried || { touch ROOT/tried; exit 1; }; mkdir out; date +%N >out/a'\nretries = 1\nretry_delay = '0s'";
    let project = Project::new("lease = '1s'").recipe(
        "pkg",
        &format!("version = '1'\n[matrix]\nvariant = ['a', 'b']\n{build}\n{PURE}"),
    );
    let mut other = project.start("nightwheel publish", "log");
    project.nw(0, "publish").says("ok on retry");
    assert_eq!((other.wait(), project.lines("builds")), (Some(0), 3));
    assert!(!project.has("public/leases"));
}

#[test]
fn under_cron_it_is_silent_and_cleans_up() {
    let project = Project::new("").recipe(
        "pkg",
        &format!("version = '1'\n[build]\nrun = 'mkdir out; touch out/a'\n{PURE}"),
    );
    project.sh("mkdir -p .nightwheel/{jobs,tmp}/old; touch -d '9 days ago' .nightwheel/*/old");
    let ran = project.sh(
        "config=$PWD/publish.toml; cd /; env -i $(which nightwheel) -q --config $config publish",
    );
    assert_eq!(ran.out + &ran.err, "");
    assert_eq!(
        project
            .sh("find .nightwheel -mindepth 2 ! -name '*.lock' ! -path '*/cache/*'")
            .out,
        ""
    );
}

#[test]
fn a_terminal_gets_live_lines() {
    need!("script");
    let project = Project::new("").recipe("pkg", "[build]\nrun = 'echo compiling; sleep 1'");
    project
        .sh("TERM=xterm script -qec 'stty cols 100; nightwheel publish' /dev/null")
        .says("\x1b[2K")
        .says("compiling")
        .says("1 of 1 jobs succeeded");
}

#[test]
fn a_yanked_build_is_not_reused_and_a_suite_can_ask_for_the_builds_tree() {
    let recipe = |suite: &str| {
        format!(
            "version = '1'\nbuild.run = 'echo >>ROOT/builds; mkdir out; touch out/a tree'\n{PURE}[[test]]\n{suite}"
        )
    };
    let project = Project::new("").recipe("p", &recipe("run = 'ls ROOT/open'"));
    project.nw(1, "publish --date 2026-06-01");
    project.sh("touch open; nightwheel publish --date 2026-06-01; nightwheel yank 2026-06-01; nightwheel publish --date 2026-06-02");
    assert_eq!(project.lines("builds"), 2);
    project
        .recipe("p", &recipe("needs_build = true\nrun = 'ls tree'"))
        .nw(0, "publish --date 2026-06-03");
}

#[test]
fn force_spares_the_jobs_that_are_only_needed() {
    let project = Project::new("")
        .recipe("core", "build.run = 'echo >>ROOT/builds'")
        .recipe("app", "needs = 'core'");
    project.sh("nightwheel publish; nightwheel publish --force --job 'app*'");
    assert_eq!(project.lines("builds"), 1);
}
