//! What scripts and stores depend on, byte for byte: help, output, exit codes, schemas and cache keys.
//!
//! A snapshot may gain lines. A change to an existing one breaks someone. `cargo insta review` updates them.

use crate::support::Project;

const RECIPE: &str = r#"
version = "1.2"
bump = "minor"

[source]
path = "src"

[matrix]
platform = "any"
variant = ["cpu", "bad"]

[build]
env.GREETING = "hello"
run = ["echo building $VARIANT", "test $VARIANT != bad"]

[[wheel]]
name = "pkg"
dir = "out"
requires_python = ">=3.9"

[[archive]]
dir = "out"
format = "zip"

[[test]]
run = "true"
"#;

/// One day in a channel's life. Each command runs twice over, in two channels: as text and with `--json`.
const SESSION: [&str; 26] = [
    "plan --date 2026-06-01",
    "publish --date 2026-06-01 --dry-run",
    "publish --date 2026-06-01",
    "publish --date 2026-06-01 --job '*cpu'",
    "plan --date 2026-06-02",
    "plan --date 2026-06-02 --format github",
    "publish --date 2026-06-02 --job '*cpu'",
    "publish --date 2026-06-02 --close",
    "upload --date 2026-06-02 extra-1.0-py3-none-any.whl",
    "upload --date 2026-06-02 extra-1.0-py3-none-any.whl",
    "build --date 2026-06-02 --job '*cpu'",
    "inspect extra-1.0-py3-none-any.whl",
    "status",
    "logs pkg-any-bad --date 2026-06-01",
    "diff 2026-06-01 2026-06-02",
    "download pkg --wheel",
    "yank 2026-06-01 --reason wrong",
    "keep 2026-06-02",
    "prune",
    "verify --deep",
    "recover",
    "settings",
    "retire pkg-any-bad",
    "publish --job nothing",
    "publish --date 2099-01-01",
    "upload absent.whl",
];

fn project() -> Project {
    let project = Project::new("[[runner]]\nkind = 'local'\nslots = 1").recipe("pkg", RECIPE);
    project.write("recipes/pkg/src/out/pkg.py", "");
    project.wheel("extra-1.0-py3-none-any.whl", "", "");
    project
}

fn assert_session(name: &str, options: &str) {
    let project = project();
    let transcript = SESSION.map(|command| {
        let ran = project.try_sh(&format!("nightwheel {options} {command}"));
        // Jobs overlap, so the order of their progress lines varies.
        let errors: Vec<&str> = ran
            .err
            .lines()
            .filter(|line| !line.starts_with("pkg-any-"))
            .collect();
        format!(
            "$ nightwheel {command}\nexit code {}\n--- stdout\n{}--- stderr\n{}\n",
            ran.code,
            ran.out,
            errors.join("\n")
        )
    });
    let filters = vec![
        (
            r"started [\d-]+ [\d:]+ UTC on \S+ by nightwheel [\w.-]+",
            "started [WHEN AND WHERE]",
        ),
        (r"built with [\w .,+-]+", "built with [TOOLS]"),
        (r"\.[0-9a-f]{12}\.log", ".[HASH].log"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]"),
        (r"today is \S+", "today is [DATE]"),
        (r#""seconds": [\d.e-]+"#, r#""seconds": [SECONDS]"#),
        (r"\b\d+\.\ds +", "[SECONDS] "),
        (r"\b\d+h\b", "[HOURS]"),
        (r" {2,}(\S)", "  $1"),
    ];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(name, transcript.join("\n")) });
}

#[test]
fn text_output_and_exit_codes() {
    assert_session("text", "");
}

#[test]
fn json_output_and_exit_codes() {
    assert_session("json", "--json");
}

#[test]
fn help() {
    let script = r"nightwheel --help
        for command in $(nightwheel --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep -vx -e help -e ''); do
          echo; nightwheel $command --help | sed '/^ *--config /,+1d'
        done";
    insta::assert_snapshot!(Project::empty().sh(script).out);
}

#[test]
fn schemas() {
    // The descriptions are prose, which docs/config.md holds.
    let script = r#"for document in publish recipe status; do nightwheel generate schema $document | grep -v '"description":' | sed 's/,$//'; done"#;
    insta::assert_snapshot!(Project::empty().sh(script).out);
}

/// If one of these changes, every channel builds or tests everything again on its first night after an upgrade.
#[test]
fn cache_keys_stay_the_same() {
    let project = project().recipe(
        "app",
        "needs = 'pkg'\nmatrix = { platform = 'any', variant = 'cpu' }\nbuild.cache = false\n[[test]]\nrun = 'true'",
    );
    project.nw(0, "publish --date 2026-06-01 --job app-any-cpu");
    let attempt = |job: &str| project.job("2026-06-01", job)["attempts"][0].clone();
    assert_eq!(
        attempt("pkg-any-cpu")["inputs"],
        "899306caac464af89d3de631b6e12e615b94da1d1071319883aa944d994e8a79"
    );
    assert_eq!(
        attempt("app-any-cpu")["inputs"],
        "b5bee022f461707d8dc2a7d9864297e80d1de23cf86a2d91e7dfb5e28ca14719"
    );
    assert_eq!(
        attempt("pkg-any-cpu")["tests"][0]["definition"],
        "d44b45491c100a88f78bd2f1ddce727f2802aa64a68ff7d3812947ae376e712e"
    );
}
