//! Recipes that need the files of other recipes.

use crate::support::{PURE_WHEEL, Project};

#[test]
fn tools_a_recipe_gets_the_files_that_it_needs_and_requires_their_stamped_versions() {
    need!("pip");
    let core = format!(
        r#"
        version = "2.0"
        matrix.platform = "any"
        matrix.variant = ["a", "b"]
        build.run = "test $VARIANT = a -o -e ROOT/fixed; mkdir out; echo >out/core.py"
        {PURE_WHEEL}
        "#
    );
    let app = r#"
        version = "1.0"
        needs = "core"
        matrix.platform = "any"
        matrix.variant = ["a", "b"]
        build.run = "mkdir out; ls $NEEDS_DIR/core >out/saw"

        [[wheel]]
        name = "app"
        dir = "out"
        dependencies = "pkg==2.0"

        [[test]]
        install = true
        run = "python -c 'import core'"
    "#;
    let project = Project::new("").recipe("core", &core).recipe("app", app);
    project
        .nw(1, "publish --date 2026-06-20")
        .warns("it needs `core-any-b`")
        .prints("2 of 4");
    project
        .sh("pip install -q --target site -i file://$PWD/public/a/simple app; cat site/saw")
        .prints("pkg-2.0.dev20260620+a-py3");

    project.write("fixed", "");
    project.nw(0, "publish --date 2026-06-20 --job app-any-b");
    project.nw(0, "publish --date 2026-06-21 --job '*-b'");
    project
        .sh("cat public/files/2026-06-21/*/app*.metadata")
        .prints("pkg==2.0.dev20260621+b");
}

#[test]
fn force_does_not_rebuild_a_job_that_is_only_needed() {
    let project = Project::new("")
        .recipe("core", "build.run = 'echo >>ROOT/builds'")
        .recipe("app", "needs = 'core'");
    project.nw(0, "publish");
    project.nw(0, "publish --force --job 'app*'");
    assert_eq!(project.count_lines("builds"), 1);
}

/// Writes two recipes: `core`, with a wheel for each of `tags`, and `app`, which lists the files that it is given.
fn core_and_app(project: Project, tags: &[&str]) -> Project {
    let mut core = r#"
        version = "2.0"
        matrix.platform = "any"
        build.run = "mkdir out; echo >out/core.py"
    "#
    .to_owned();
    for tag in tags {
        core.extend(["[[wheel]]\nname = 'core'\ndir = 'out'\ntag = '", tag, "'\n"]);
    }
    let app = r#"
        needs = "core"
        matrix.platform = "any"
        build.run = "ls $NEEDS_DIR/core >ROOT/given"
    "#;
    project.recipe("core", &core).recipe("app", app)
}

#[test]
fn slow_wheels_that_a_forced_rebuild_replaces_or_drops_do_not_block_the_jobs_that_need_it() {
    for before in [&["py3-none"][..], &["py3-none", "py38-none"]] {
        let project = core_and_app(Project::new(""), before);
        project.nw(0, "publish --date 2026-06-20");
        let project = core_and_app(project, &["py38-none"]);
        project.nw(0, "publish --date 2026-06-20 --force");
        assert_eq!(
            project.read("given"),
            "core-2.0.dev20260620-py38-none-any.whl\n"
        );
    }
}

#[test]
fn a_wheel_that_an_operator_yanked_blocks_the_jobs_that_need_it_whatever_the_reason_says() {
    let project = core_and_app(Project::new(""), &["py3-none", "py38-none"]);
    project.nw(0, "publish --date 2026-06-20");
    project.nw(
        0,
        "yank '*-py3-*' --reason 'replaced by core-2.0.dev20260620-py38-none-any.whl'",
    );
    project
        .nw(1, "publish --date 2026-06-20 --force --job app-any")
        .warns("the files of `core-any` were yanked");
}
