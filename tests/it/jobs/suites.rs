//! A recipe's test suites, which must pass before its files are published.

use crate::support::{PURE_WHEEL, Project};

#[test]
fn a_failed_suite_holds_the_files_back_and_runs_again_without_a_build() {
    let recipe = format!(
        r#"
        version = "1"
        build.run = "echo >>ROOT/builds; mkdir out; date >out/a"
        {PURE_WHEEL}
        [[test]]
        name = "gate"
        run = "ls $ARTIFACTS_DIR/pkg-1.dev*.whl ROOT/open"

        [[test]]
        name = "other"
        matrix.n = [1, 2]
        run = "echo $MATRIX_N >>ROOT/others"

        [[test]]
        name = "soft"
        allow_failure = true
        run = "false"

        [[test]]
        name = "flaky"
        retries = 1
        run = "test -e f || ! touch f"

        [[test]]
        name = "gpu"
        labels = "gpu"
        run = "true"
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.nw(1, "publish").warns("the suite `gate`");
    assert!(!project.exists("public/simple/pkg"));

    project.sh("touch open; rm -r .nightwheel/{built,jobs}");
    project
        .nw(0, "publish")
        .prints("4 passed, 1 failed, 1 not tested");
    assert_eq!(project.count_lines("builds"), 1);
    assert_eq!(project.count_lines("others"), 2);
}

#[test]
fn require_tested_fails_a_job_whose_suite_no_runner_can_run() {
    let recipe = r#"
        require.tested = true
        matrix.platform = "macos-arm64"

        [[test]]
        run = "true"
    "#;
    Project::new("")
        .recipe("pkg", recipe)
        .nw(1, "publish")
        .warns("not tested: no runner runs macos-arm64 programs");
}

#[test]
fn slow_install_takes_the_wheel_that_fits_the_suites_python() {
    // It makes virtual environments.
    let recipe = r#"
        wheel = [{ files = "*.whl" }]
        test = [{ install = true, run = 'python -I -c "import p; assert p.fits"' }]
    "#;
    let project = Project::new("").recipe("p", recipe);
    let own = project
        .sh(r#"python3 -c 'import sys; print(*sys.version_info[:2], sep="", end="")'"#)
        .out;
    project.wheel("p-1-cp399-none-any.whl", "fits = False", "");
    project.sh("mv *.whl recipes/p");
    project.nw(1, "publish").warns("not a supported wheel");

    project.wheel(&format!("p-1-cp{own}-none-any.whl"), "fits = True", "");
    project.sh("mv *.whl recipes/p");
    project.nw(0, "publish").prints("1 passed");
    project
        .nw(0, "logs p-linux-x86_64")
        .prints("did not install p-1.dev");
    project.nw(0, "verify").prints("2 files");
}
