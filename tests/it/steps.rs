//! How a step runs: its variables and its shell.

use crate::support::Project;

#[test]
fn a_step_gets_its_values_as_variables_and_none_of_nightwheels_secrets() {
    let recipe = r#"
        version = "1.2"
        bump = "minor"
        build.run = "env >ROOT/env"

        [matrix]
        platform = "linux-aarch64"
        variant = "cu129_sm89"
        python = ["3.10"]
        include = [{ platform = "linux-*", note = '$(false); "x"' }]
    "#;
    let project = Project::new("").recipe("pkg", recipe);
    project
        .sh("NIGHTLY_DATE=2026-06-20 NIGHTWHEEL_SIGNING_PASSWORD=x nightwheel publish")
        .prints("pkg-linux-aarch64-cu129_sm89-3.10");
    let env = project.read("env");
    for expected in [
        "PLATFORM=linux-aarch64",
        "VARIANT=cu129_sm89",
        "MATRIX_PYTHON=3.10",
        r#"MATRIX_NOTE=$(false); "x""#,
        "NIGHTLY_VERSION=1.3.dev20260620+cu129.sm89",
        "SOURCE_DATE_EPOCH=1781913600",
    ] {
        let is_set = env.lines().any(|line| line == expected);
        assert!(is_set, "{expected} is not in {env}");
    }
    assert!(env.contains("CACHE_DIR=/"), "{env}");
    assert!(!env.contains("testsecret"), "{env}");
    assert!(!env.contains("NIGHTWHEEL_"), "{env}");
}

/// `save` writes `$V` to the file `v`. `fail` has a failing command that a lax shell would ignore.
#[track_caller]
fn assert_shell_is_strict(shell: &str, save: &str, fail: &str) {
    let value = "a 'b' $c `é`";
    let recipe = format!(
        r#"
        [build]
        shell = "{shell}"
        env.V = "{value}"
        run = ['{save}', '{fail}', "touch ROOT/after"]
        "#
    );
    let project = Project::new("").recipe("p", &recipe);
    project.nw(1, "publish").warns("exited with code");
    assert_eq!(project.read("v"), value);
    assert!(!project.exists("after"));
}

#[test]
fn sh_gets_values_unchanged_and_stops_at_a_failure() {
    assert_shell_is_strict("sh", r#"printf %s "$V" >ROOT/v"#, "false; true");
}

#[test]
fn bash_gets_values_unchanged_and_stops_at_a_failure_in_a_pipeline() {
    let save = r#"[[ $V ]]; printf %s "$V" >ROOT/v"#;
    assert_shell_is_strict("bash", save, "false | true");
}

#[test]
fn powershell_gets_values_unchanged_and_stops_at_a_failed_program() {
    need!("pwsh");
    let save = r#"[IO.File]::WriteAllText("ROOT/v", $env:V)"#;
    assert_shell_is_strict("pwsh", save, r#"sh -c "exit 3"; echo on"#);
}
