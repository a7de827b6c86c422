//! Recipes that need the files of other recipes.

use crate::support::{PURE_WHEEL, Project};

#[test]
fn a_recipe_gets_the_files_that_it_needs_and_requires_their_stamped_versions() {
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
