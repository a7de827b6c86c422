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
fn tools_powershell_gets_values_unchanged_and_stops_at_a_failed_program() {
    need!("pwsh");
    let save = r#"[IO.File]::WriteAllText("ROOT/v", $env:V)"#;
    assert_shell_is_strict("pwsh", save, r#"sh -c "exit 3"; echo on"#);
}

/// Steps, and whether each succeeds. `seq` prints more than a pipe holds, so a reader that stops early ends it with SIGPIPE.
const PIPELINES: [(&str, bool); 21] = [
    ("false | cat; touch ROOT/after", false),
    ("true | false | cat", false),
    ("true | false", false),
    ("false 2>&1 | tee log && touch ROOT/after; false", false),
    ("false | cat || exit 3", false),
    ("v=$(false | cat); touch ROOT/after", false),
    ("f() { false | cat; }; f; touch ROOT/after", false),
    ("{ false; true; } | cat", false),
    ("sh -c 'echo a; exit 1' | head -1", false),
    ("seq 999999 | head -1; false", false),
    ("false | cat || true", true),
    ("! false | cat", true),
    ("seq 999999 | head -1; touch a; test -e a", true),
    ("seq 999999 | cat | head -1 && touch a; test -e a", true),
    ("v=$(seq 999999 | head -1); test $v = 1", true),
    ("if seq 999999 | grep -q 1; then :; else false; fi", true),
    ("while :; do echo y; done | head -1", true),
    ("false || echo $? | grep -x 1", true),
    ("cat <<END | grep -x 'a | b'\na | b\nEND", true),
    ("case b in a|b) echo c | grep c ;; *) false ;; esac", true),
    (
        "set -u; for i in 1 2; do test $i = 2 | cat || echo $i >>f; done; test $(cat f) = 1",
        true,
    ),
];

/// `set_up` is run first, and may change `PATH`.
#[track_caller]
fn assert_pipelines_are_checked(set_up: &str, is_bash: bool) {
    let asks_for_bash = ("test -n \"$BASH_VERSION\"", is_bash);
    let cases = Vec::from_iter(PIPELINES.into_iter().chain([asks_for_bash]));
    let mut project = Project::new("");
    for (index, (step, _)) in cases.iter().enumerate() {
        let step = toml::Value::from(*step);
        let recipe = format!("matrix.platform = 'any'\nbuild.run = {step}");
        project = project.recipe(&format!("p{index}"), &recipe);
    }
    project
        .try_sh(&format!("{set_up}\nnightwheel publish --date 2026-06-20"))
        .exits(1);
    for (index, (step, succeeds)) in cases.into_iter().enumerate() {
        let job = project.job("2026-06-20", &format!("p{index}-any"));
        assert_eq!(job["outcome"] == "ok", succeeds, "{step}\n{job}");
    }
    assert!(!project.exists("after"));
}

#[test]
fn slow_the_default_shell_is_bash_and_checks_each_command_of_a_pipeline() {
    assert_pipelines_are_checked("", true);
}

#[test]
fn tools_pipelines_are_checked_on_a_machine_with_only_dash() {
    need!("dash");
    let without_bash = r#"
        mkdir bin
        ln -s "$(command -v dash)" bin/sh
        ln -s $(type -P nightwheel cat grep head seq tee touch) bin
        PATH=$PWD/bin
    "#;
    assert_pipelines_are_checked(without_bash, false);
}

#[test]
fn tools_pip_has_not_failed_when_its_reader_stops_early() {
    need!("pip");
    let recipe = "build.run = 'pip list --verbose | true'";
    Project::new("").recipe("p", recipe).nw(0, "publish");
}

#[test]
fn echo_prints_the_same_in_the_default_shell_as_in_sh() {
    let recipe = r#"build.run = '''test "$(echo 'a\nb')" = "$(sh -c "echo 'a\nb'")"'''"#;
    Project::new("").recipe("p", recipe).nw(0, "publish");
}
