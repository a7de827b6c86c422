//! A job's source: the commit that a night pins, submodules, patches and downloads.

use crate::support::web::{WebServer, response};
use crate::support::{PURE_WHEEL, Project};

/// Returns a project that builds the git repository `repo`, whose file `v` becomes `pkg.py`.
pub(crate) fn git_project(more_config: &str) -> Project {
    let recipe = format!(
        r#"
        version = "1.0"
        source.git = "../../repo"
        matrix.platform = "any"

        [build]
        run = ["echo >>ROOT/builds", "mkdir out; cp v out/pkg.py"]
        {PURE_WHEEL}
        [[archive]]
        dir = "out"
        "#
    );
    Project::new(more_config).recipe("pkg", &recipe)
}

/// Commits `v = 'VALUE'` to the repository of a [`git_project`], and returns the hash.
pub(crate) fn commit_value(project: &Project, time: &str, value: &str) -> String {
    project.write("repo/v", format!("v = '{value}'"));
    project.commit("repo", time, &format!("Set {value}"))
}

/// Installs `requirement` with uv, and returns the text of `pkg.py`.
pub(crate) fn installed_module(project: &Project, requirement: &str) -> String {
    project.sh(&format!(
        r"
        rm -rf site
        uv pip install -q --target site --index-url file://$PWD/public/simple {requirement}
        "
    ));
    project.read("site/pkg.py")
}

#[test]
fn tools_a_backfill_builds_that_dates_commit_and_leaves_latest_alone() {
    need!("uv");
    let schedule = r#"
        [schedule]
        cron = "0 2 * * *"
        timezone = "Asia/Shanghai"
    "#;
    let project = git_project(schedule);
    let old = commit_value(&project, "2026-06-19T17:59:59Z", "old");
    commit_value(&project, "2026-06-19T18:00:00Z", "at two in Shanghai");
    let new = commit_value(&project, "2026-06-20T10:00:00Z", "new");
    project.nw(0, "publish --date 20260622");
    project.nw(0, "publish --date 2026/06/20");

    assert_eq!(project.json("public/latest/pkg-any.json")["commit"], new);
    let backfilled = project.json("public/nights/2026-06-20/pkg-any.json");
    assert_eq!(backfilled["commit"], old);
    let module = installed_module(&project, "pkg==1.0.dev20260620");
    assert_eq!(module, "v = 'old'");
    assert_eq!(installed_module(&project, "pkg"), "v = 'new'");
}

#[test]
fn a_night_before_the_first_commit_fails() {
    let project = git_project("");
    commit_value(&project, "2026-06-19T10:00:00Z", "first");
    project
        .nw(1, "publish --date 2026-06-01")
        .warns("no commit before");
}

#[test]
fn an_unknown_commit_is_refused() {
    let project = git_project("");
    commit_value(&project, "2026-06-19T10:00:00Z", "first");
    project.nw(0, "publish");
    project
        .nw(2, "publish --commit nowhere")
        .warns("has no `nowhere`");
}

/// Returns a project that runs `build.sh` from the git repository `repo`. The script fails.
fn failing_project(more_source: &str) -> Project {
    let recipe = format!(
        r#"
        version = "1"
        build.run = "sh build.sh"

        [source]
        git = "ROOT/repo"
        {more_source}
        {PURE_WHEEL}
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    project.write("repo/build.sh", "false");
    project
}

#[test]
fn a_retry_of_the_pinned_commit_says_how_to_build_the_newer_fix() {
    let project = failing_project("");
    let broken = project.commit("repo", "2026-01-01T00:00:00Z", "Break it");
    for _ in 0..2 {
        let output = project.nw(1, "publish");
        assert!(!output.err.contains("--commit"), "the branch has not moved");
    }

    project.write("repo/build.sh", "mkdir out; touch out/p.py");
    let fix = project.commit("repo", "2026-01-02T00:00:00Z", "Fix it");
    let hint = format!("--commit p={}", &fix[..12]);
    project.nw(1, "publish").warns(&hint).warns(&broken[..12]);
    project.nw(0, &format!("publish {hint}"));
}

#[test]
fn check_and_a_dry_run_name_a_missing_branch() {
    let project = failing_project("branch = 'master'");
    project.commit("repo", "2026-01-01T00:00:00Z", "Start");
    project.nw(0, "check").warns("has no `refs/heads/master`");
    project
        .nw(0, "publish --dry-run")
        .prints("has no `refs/heads/master`");
    project.sh("git -C repo branch master");
    assert!(!project.nw(0, "check").err.contains("warning"));
}

#[test]
fn tools_a_checkout_has_its_submodules_lfs_files_and_patches_from_one_mirror_each() {
    need!("git-lfs");
    let recipe = r#"
        matrix.variant = ["a", "b", "c"]
        build.run = "cat text dep/file big.bin | xargs >>ROOT/seen"

        [source]
        git = "../../repo"
        tag = "v1"
        submodules = true
        lfs = true

        [[override]]
        when.variant = "b"
        source.patches = "fix.patch"
    "#;
    let patch = r"--- a/text
+++ b/text
@@ -1 +1 @@
-plain
+patched
";
    let project = Project::new("").recipe("p", recipe);
    project.write("recipes/p/fix.patch", patch.replace('\n', "\r\n"));
    project.write("dep/file", "tagged\n");
    project.commit("dep", "2026-06-01T00:00:00Z", "One");
    project.sh(r"
        git init -qb main repo
        cd repo
        git lfs install --local
        git lfs track '*.bin'
        echo weights >big.bin
        echo plain >text
        git -c protocol.file.allow=always submodule add -q ../dep
    ");
    project.commit("repo", "2026-06-01T00:00:00Z", "One");
    project.sh(r"
        git -C repo tag v1
        echo later | tee dep/file >repo/text
        git -C dep commit -qam Two
        git -C repo commit -qam Two
    ");

    project.nw(0, "publish");
    insta::assert_snapshot!(project.sh("sort seen").out, @r"
    patched tagged weights
    plain tagged weights
    plain tagged weights
    ");
    let mirrors = project.sh("ls -d .nightwheel/mirrors/*.git").out;
    assert_eq!(mirrors.lines().count(), 2);

    project.replace("recipes/p/fix.patch", "-plain", "-other");
    project
        .nw(1, "publish --force")
        .warns("`fix.patch` does not apply")
        .prints("2 of 3");
}

/// Starts an HTTP proxy for a host that redirects `/moved` to `/dep.tgz`, cuts that download short
/// unless it is resumed, and serves other bytes at every other path.
fn unreliable_upstream(bytes: Vec<u8>) -> WebServer {
    WebServer::start(move |request, _| {
        let path = request.target().strip_prefix("http://upstream.invalid");
        match (path, request.header("range")) {
            (Some("/moved"), _) => response("302 Found", &["location: /dep.tgz"], b""),
            (Some("/dep.tgz"), None) => response("200 OK", &[], &bytes)[..9000].to_vec(),
            (Some("/dep.tgz"), Some(range)) => {
                let start = range.trim_start_matches("bytes=").trim_end_matches('-');
                response("206 Partial", &[], &bytes[start.parse().unwrap()..])
            }
            _ => response("200 OK", &[], b"another file"),
        }
    })
}

#[test]
fn a_fetched_file_is_downloaded_once_and_must_match_its_digest() {
    let project = Project::new("");
    project.sh("mkdir top; seq 99999 >top/data; tar -czf dep.tgz top");
    let digest = project.sha256("dep.tgz");
    let proxy = unreliable_upstream(project.read_bytes("dep.tgz"));
    let recipe = format!(
        r#"
        matrix.variant = ["a", "b"]
        build.run = "cmp $FETCH_DEP/data ROOT/top/data"

        [[fetch]]
        name = "dep"
        url = ["http://upstream.invalid/wrong", "http://upstream.invalid/moved"]
        sha256 = "{digest}"
        unpack = true
        "#
    );
    let project = project.recipe("p", &recipe);
    let publish = format!("http_proxy={} nightwheel publish --force", proxy.url());

    project.sh(&publish);
    assert!(!project.exists("public/mirror"));
    // With a mirror in the store, even a new machine does not ask upstream.
    project.append("recipes/p/recipe.toml", "mirror = true");
    project.sh(&publish);
    project.sh("rm -r .nightwheel");
    project.sh(&publish);
    assert_eq!(proxy.requests_with("/wrong").len(), 1);
    assert_eq!(proxy.requests_with("/dep.tgz").len(), 2);

    project.sh("rm -r .nightwheel public/mirror");
    project.replace("recipes/p/recipe.toml", "/moved", "/other");
    project
        .try_sh(&publish)
        .exits(1)
        .warns("but ")
        .warns("was expected");
}

#[test]
fn a_branch_that_a_checkout_only_tracks_is_found() {
    let recipe = r#"
        source = { git = "ROOT/checkout", branch = "develop" }
        build.run = "cp v ROOT/built"
    "#;
    let project = Project::new("").recipe("p", recipe);
    project.write("origin/v", "develop");
    project.commit("origin", "2026-06-01T00:00:00Z", "One");
    project.sh("git -C origin branch develop; echo main >origin/v; git -C origin commit -qam Two; git clone -q origin checkout");
    assert!(!project.nw(0, "check").err.contains("develop"));
    project.nw(0, "publish");
    assert_eq!(project.read("built"), "develop");
    project.nw(0, "publish --force --commit develop");
}

#[test]
fn a_git_that_is_too_old_is_named() {
    let project = Project::new("").recipe("p", "source.git = 'ROOT'\nbuild.run = 'true'");
    project.write("bin/git", "#!/bin/sh\necho git version 2.25.1");
    project
        .try_sh("chmod +x bin/git; PATH=$PWD/bin:$PATH nightwheel publish")
        .exits(1)
        .warns("2.25.1; install 2.30 or later");
}

#[test]
fn a_clone_builds_its_upstream_unless_it_has_commits_of_its_own() {
    let project = git_project("");
    commit_value(&project, "2026-05-30T00:00:00Z", "first");
    project.sh("mv repo origin; git clone -q origin repo");
    let built_on = |date: &str| {
        let warnings = project.nw(0, &format!("publish --date {date}")).err;
        let nights = project.json("public/status.json")["nights"].take();
        let newest = nights[0]["date"].as_str().unwrap();
        let manifest = project.json(&format!("public/nights/{newest}/manifest.json"));
        (manifest["sources"]["pkg"]["commit"].clone(), warnings)
    };
    let pushed = project.commit("origin", "2026-05-31T00:00:00Z", "Pushed");
    let checkout = project.sh("git -C repo rev-parse HEAD").out;
    assert_eq!(built_on("2026-06-01").0, pushed);
    assert_eq!(project.sh("git -C repo rev-parse HEAD").out, checkout);

    let own = commit_value(&project, "2026-06-01T12:00:00Z", "own");
    let (commit, warnings) = built_on("today");
    assert_eq!(commit, own);
    assert!(warnings.contains("has commits of its own"), "{warnings}");
}

#[test]
fn a_clone_whose_upstream_cannot_be_reached_does_not_pass_for_new() {
    let project = git_project("");
    commit_value(&project, "2026-05-30T00:00:00Z", "first");
    project.sh("mv repo origin; git clone -q origin repo; rm -rf origin");
    project.nw(1, "publish").warns("origin");
    assert_eq!(project.count_lines("builds"), 0);
}
