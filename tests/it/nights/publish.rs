//! `publish`: which jobs a run does, what it reports, and what it does after a failure.

use std::sync::Arc;

use nightwheel::PublishRequest;
use nightwheel_build::config::Config;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{Cancel, Events, Outcome};
use nightwheel_ops::{self as ops, Context};

use crate::support::channels::june;
use crate::support::memory_store::MemoryStore;
use crate::support::{EMPTY_BUILD, PURE_WHEEL, Project};

#[test]
fn a_failed_job_stops_no_other_and_the_next_run_repeats_only_that_job() {
    let recipe = format!(
        r#"
        version = "1"

        [matrix]
        platform = "any"
        variant = ["cpu", "bad", "empty"]

        [build]
        run = [
            "echo $VARIANT >>ROOT/builds",
            "test $VARIANT != bad || cat ROOT/fixed",
            "mkdir out; test $VARIANT = empty || echo >out/a",
        ]
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project
        .nw(1, "publish --date 2026-06-20")
        .warns("No such file")
        .warns("holds no files")
        .prints("1 of 3 jobs succeeded");
    let failed = project.job("2026-06-20", "pkg-any-bad");
    assert_eq!(failed["outcome"], "failed");
    assert!(project.exists("public/cpu/simple/pkg/index.html"));
    assert!(!project.exists("public/bad"));
    project.nw(0, "logs pkg-any-bad").prints("No such file");

    project.write("fixed", "");
    project.nw(0, "publish --date 2026-06-20 --job '*-bad' --job '*-cpu'");
    assert_eq!(project.count_lines("builds"), 4);
    project.nw(0, "verify --deep");
}

#[test]
fn an_empty_recipe_fails_and_stops_no_other_job() {
    let project = Project::new("")
        .recipe("empty", "")
        .recipe("idle", "publish = false")
        .recipe("p", EMPTY_BUILD);
    project.nw(1, "check").warns("`empty` will fail");
    project
        .nw(1, "publish")
        .warns("its recipe is empty")
        .prints("2 of 3 jobs succeeded");
    project.nw(1, "status --max-age 1h");
    project
        .recipe("empty", "version = '1'")
        .nw(0, "publish")
        .warns("no job of the recipe `empty` runs or publishes");
}

#[test]
fn a_panic_fails_its_job_and_the_night_still_ends() {
    let recipe = format!(
        r#"
        version = "1"
        matrix.variant = ["bad", "good"]
        build.run = "mkdir out; touch out/a"
        {PURE_WHEEL}
        "#
    );
    let only_a_check = r#"
        [[check]]
        run = "true"
    "#;
    let project = Project::new("")
        .recipe("pkg", &recipe)
        .recipe("checked", only_a_check);
    let config = Config::load(&project.root.join("publish.toml")).unwrap();
    let plan = ops::load_plan(&config, june(4), &Cancel::default()).unwrap();
    let store = MemoryStore::empty_at("2026-06-20T00:00:00Z").with_hook(|operation| {
        let key = operation.key.as_str();
        let is_spared = !key.contains("+bad") && !key.contains("checked.check");
        assert!(is_spared, "a planted bug");
        Ok(())
    });
    let store = Arc::new(store);
    let channel = Channel::new(store, ChannelOptions::new(Events::default()));
    let context = Context::with_channel(config, channel, Cancel::default());

    let summary = ops::publish(&context, &plan, &PublishRequest::new(june(4))).unwrap();
    let outcomes: Vec<Outcome> = summary.jobs.iter().map(|job| job.outcome).collect();
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Failed, Outcome::Ok]);
    for job in &summary.jobs[..2] {
        let error = job.error.as_ref().unwrap();
        assert!(error.contains("nightwheel itself failed"), "{error}");
    }
}

#[test]
fn a_blocking_check_runs_once_for_all_jobs_and_stops_only_its_recipe() {
    let recipe = r#"
        matrix.variant = ["a", "b"]

        [[check]]
        name = "gate"
        run = "echo >>ROOT/blocking-runs; cat ROOT/open"

        [[check]]
        blocking = false
        run = "echo >>ROOT/advisory-runs; false"
    "#;
    let project = Project::new("")
        .recipe("p", recipe)
        .recipe("q", EMPTY_BUILD);
    project
        .nw(1, "publish")
        .warns("the check `gate` of `p` failed")
        .prints("1 of 3 jobs");

    project.write("open", "");
    project.nw(0, "publish --job '*-a'");
    project.nw(0, "publish");
    project.nw(0, "logs p.check-2").prints("exited with code 1");
    assert_eq!(project.count_lines("blocking-runs"), 2);
    assert_eq!(project.count_lines("advisory-runs"), 1);
}

#[test]
fn slow_two_runs_at_once_build_each_job_once_and_show_a_retry() {
    // The builds must last longer than a lease.
    let recipe = format!(
        r#"
        version = "1"
        matrix.variant = ["a", "b"]

        [build]
        retries = 1
        retry_delay = "0s"
        run = '''
            echo >>ROOT/builds
            sleep 2
            if [ $VARIANT = b ] && [ ! -e ROOT/tried ]; then touch ROOT/tried; exit 1; fi
            mkdir out
            date +%N >out/a
        '''
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("lease = '1s'").recipe("pkg", &recipe);
    let mut other = project.spawn("nightwheel publish");
    project.nw(0, "publish").prints("ok on retry");
    assert_eq!(other.wait(), Some(0));
    assert_eq!(project.count_lines("builds"), 3);
    assert!(!project.exists("public/leases"));
}

#[test]
fn slow_the_job_that_took_longest_last_night_starts_first() {
    // The jobs must take measurably different times.
    let one_slot = r#"
        [[runner]]
        kind = "local"
        slots = 1
    "#;
    let recipe = r#"
        matrix.seconds = [0, 2, 3]
        build.cache = false
        build.run = "echo $MATRIX_SECONDS >>ROOT/order; sleep $MATRIX_SECONDS"
    "#;
    let project = Project::new(one_slot).recipe("p", recipe);
    let order = project.sh("nightwheel -q publish --date 2026-06-01..2026-06-02; xargs <order");
    assert_eq!(order.out, "0 2 3 3 2 0\n");
}

/// Returns a project whose one job publishes a wheel.
fn one_wheel() -> Project {
    let recipe = format!(
        r#"
        version = "1"
        build.run = "mkdir out; touch out/a"
        {PURE_WHEEL}
        "#
    );
    Project::new("").recipe("pkg", &recipe)
}

#[test]
fn a_quiet_run_under_cron_prints_nothing_and_leaves_no_temporary_files() {
    let project = one_wheel();
    let output = project.sh(r"
        mkdir -p .nightwheel/{jobs,tmp}/old
        touch -d '9 days ago' .nightwheel/*/old
        config=$PWD/publish.toml
        cd /
        env -i $(command -v nightwheel) -q --config $config publish
    ");
    assert_eq!(output.out, "");
    assert_eq!(output.err, "");
    let left = project.sh("find .nightwheel -mindepth 2 ! -name '*.lock' ! -path '*/cache/*'");
    assert_eq!(left.out, "");
}

#[test]
fn tools_a_terminal_shows_live_progress() {
    need!("script");
    let project = Project::new("").recipe("pkg", "build.run = 'echo compiling; sleep 1'");
    let erase_line = "\x1b[2K";
    // `script` copies all that reaches the terminal to its own standard output.
    project
        .sh("TERM=xterm script -qec 'stty cols 100; nightwheel publish' /dev/null")
        .prints(erase_line)
        .prints("compiling")
        .prints("1 of 1 jobs succeeded");
}

#[test]
fn status_and_publish_say_that_a_nights_files_are_yanked() {
    let project = one_wheel();
    project.nw(0, "publish");
    project.nw(0, "yank today");
    project.nw(0, "status").prints(", yanked\n");
    project.nw(0, "publish").warns("is yanked or removed");
}

#[test]
fn logs_suggests_the_job_whose_name_is_closest() {
    let project = one_wheel();
    project.nw(0, "publish");
    project
        .nw(1, "logs x86")
        .warns("did you mean `pkg-linux-x86_64`");
}

#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let project = one_wheel();
    project.nw(0, "publish");
    project
        .nw(1, "status >/dev/full")
        .warns("cannot write the result");
}
