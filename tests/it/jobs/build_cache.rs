//! When a night reuses a build, and when it builds again: new commits, `--force` and yanks.

use super::sources::{commit_value, git_project, installed_module};
use crate::support::{PURE_WHEEL, Project};

const RECIPE: &str = "recipes/pkg/recipe.toml";

/// Returns a project that has built the night 2026-06-10.
fn after_one_night() -> Project {
    let project = git_project("");
    commit_value(&project, "2026-06-01T10:00:00Z", "one");
    project.nw(0, "publish --date 2026-06-10");
    project
}

#[test]
fn tools_an_unchanged_night_builds_nothing_and_still_has_a_version() {
    need!("uv");
    let project = after_one_night();
    project
        .nw(0, "plan --date 2026-06-11")
        .prints("its inputs are those of 2026-06-10");
    project.sh("rm -r .nightwheel");
    project
        .nw(0, "publish --date 2026-06-11..2026-06-12")
        .prints("unchanged");
    assert_eq!(project.count_lines("builds"), 1);
    let module = installed_module(&project, "pkg==1.0.dev20260612");
    assert_eq!(module, "v = 'one'");
}

#[test]
fn skip_unchanged_publishes_nothing_until_the_source_changes() {
    let project = after_one_night();
    project.nw(0, "publish --date 2026-06-12");
    project.replace(RECIPE, "version", "skip_unchanged = true\nversion");
    project.nw(0, "publish --date 2026-06-13");
    assert!(!project.exists("public/files/2026-06-13"));

    commit_value(&project, "2026-06-14T10:00:00Z", "two");
    project
        .nw(0, "publish --date 2026-06-14 --dry-run")
        .prints("its source has changed since 2026-06-12");
}

#[test]
fn without_the_cache_every_night_builds() {
    let project = after_one_night();
    commit_value(&project, "2026-06-14T10:00:00Z", "two");
    project.replace(RECIPE, "version", "skip_unchanged = true\nversion");
    project.replace(RECIPE, "[build]", "[build]\ncache = false");
    project.nw(0, "publish --date 2026-06-14..2026-06-15");
    assert_eq!(project.count_lines("builds"), 3);
    let manifest = project.json("public/nights/2026-06-14/manifest.json");
    assert_eq!(
        manifest["sources"]["pkg"]["changes"][0]["subject"],
        "Set two"
    );
}

#[test]
fn tools_a_forced_fix_gets_a_build_number_and_the_earlier_lock_file_still_installs() {
    need!("pip", "uv");
    let project = git_project("");
    commit_value(&project, "2026-06-19T10:00:00Z", "broken");
    project.nw(0, "publish");
    project.sh(r"
        echo pkg | uv pip compile -q --generate-hashes --index-url file://$PWD/public/simple - >lock
    ");

    let fix = commit_value(&project, "2026-06-19T11:00:00Z", "fixed");
    project.nw(0, "publish").prints("ok (earlier)");
    project
        .nw(0, &format!("publish --commit {fix}"))
        .warns("--force");
    assert_eq!(project.count_lines("builds"), 1);

    project.nw(0, "publish --force");
    project.nw(0, "publish --force");
    project.sh(r"
        ls public/files/*/*/*-1-py3-none-any.whl
        test $(ls public/files/*/*/*.whl | wc -l) = 2
    ");
    assert_eq!(installed_module(&project, "pkg"), "v = 'fixed'");
    project.sh("pip install --target old --require-hashes -i file://$PWD/public/simple -r lock");
    assert_eq!(project.read("old/pkg.py"), "v = 'broken'");
}

/// Returns a recipe whose build leaves the file `tree` beside its output.
fn recipe_with_suite(suite: &str) -> String {
    format!(
        r#"
        version = "1"
        build.run = "echo >>ROOT/builds; mkdir out; touch out/a tree"
        {PURE_WHEEL}
        [[test]]
        {suite}
        "#
    )
}

#[test]
fn a_yanked_build_is_not_reused() {
    let project = Project::new("").recipe("p", &recipe_with_suite("run = 'ls ROOT/open'"));
    // The failed suite leaves a staged copy of the build, which must not be reused either.
    project.nw(1, "publish --date 2026-06-01");
    project.write("open", "");
    project.nw(0, "publish --date 2026-06-01");
    project.nw(0, "yank 2026-06-01");
    project.nw(0, "publish --date 2026-06-02");
    assert_eq!(project.count_lines("builds"), 2);
}

#[test]
fn a_suite_with_needs_build_gets_the_build_tree_of_an_unchanged_job() {
    let project = Project::new("").recipe("p", &recipe_with_suite("run = 'true'"));
    project.nw(0, "publish --date 2026-06-02");
    let suite = r#"
        needs_build = true
        run = "ls tree"
    "#;
    project
        .recipe("p", &recipe_with_suite(suite))
        .nw(0, "publish --date 2026-06-03");
}

#[test]
fn tools_a_build_is_not_reused_once_a_tool_or_a_bundled_library_has_changed() {
    need!("cc");
    let recipe = format!(
        r#"
        version = "1"
        build.run = "echo >>ROOT/builds; mkdir out; mycc own.c -shared -o out/own.so -LROOT/sdk -ldep -Wl,-rpath,ROOT/sdk"
        {}
        bundle = true
        "#,
        crate::support::PURE_WHEEL
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.write(
        "recipes/pkg/own.c",
        "int dep(void); int own(void) { return dep(); }",
    );
    project.write("bin/mycc", "#!/bin/sh\nexec cc \"$@\"\n");
    let library = |value| {
        format!("echo 'int dep(void) {{ return {value}; }}' | cc -xc - -shared -o sdk/libdep.so")
    };
    project.sh(&format!("chmod +x bin/mycc; mkdir sdk; {}", library(1)));
    let builds_after = |day| {
        project.sh(&format!(
            "PATH=$PWD/bin:$PATH nightwheel publish --date 2026-06-0{day}"
        ));
        project.count_lines("builds")
    };
    assert_eq!([builds_after(1), builds_after(2)], [1, 1]);
    project.sh(&library(2));
    assert_eq!([builds_after(3), builds_after(4)], [2, 2]);
    project.append("bin/mycc", "# a new release");
    assert_eq!([builds_after(5), builds_after(6)], [3, 3]);
}
