//! A team that has nothing but a GitHub repository, from `init --github` to `pip install`.

use nightwheel_core::parallel::in_parallel;
use serde_json::Value;

use crate::support::fake_github::FakeGitHub;
use crate::support::workflow::Run;
use crate::support::{PURE_WHEEL, Project, test_size};

/// A project with a C extension, whose build fails for the variant `avx2` on the second of June.
const SETUP: &str = r#"
import os
from setuptools import Extension, setup
assert (os.environ["VARIANT"], os.environ["NIGHTLY_DATE"]) != ("avx2", "2026-06-02"), "the compiler has crashed"
setup(name="lib", version="1.0", ext_modules=[Extension("lib", ["lib.c"])])
"#;
const MODULE: &str = r#"
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "lib", "of main"};
PyMODINIT_FUNC PyInit_lib(void) { return PyModule_Create(&module); }
"#;

/// Returns a clone of the repository, and the script that checks it out for a job.
fn clone(github: &FakeGitHub) -> (Project, String) {
    let project = Project::empty();
    let url = format!(
        "{}/acme/lib.git",
        github.endpoint().trim_end_matches("/api/v3")
    );
    project.sh(&format!(
        "git clone -q {url} .; git remote set-url --push origin {}",
        github.git_url()
    ));
    project.write(
        ".git/info/exclude",
        "/tmp.*\n/.state\n/.subject\n/temp\n/output\n/summary\n",
    );
    (project, format!("git clone -q {url} ."))
}

#[test]
fn tools_three_nights_and_a_forks_preview_reach_pip_and_uv_through_pages() {
    need!(
        "gitea",
        "actionlint",
        "cc",
        "jq",
        "pip",
        "uv",
        ".tools/venv"
    );
    let github = FakeGitHub::start();
    let (project, checkout) = clone(&github);
    project.write("setup.py", SETUP);
    project.write("lib.c", MODULE);
    project.sh("nightwheel init --github --name lib; actionlint");
    // These are the team's own choices. With no network, pip must use the setuptools that is installed.
    let recipe = "recipes/lib/recipe.toml";
    project.replace(
        recipe,
        "[matrix]\n",
        "[matrix]\nvariant = ['cpu', 'avx2']\n",
    );
    project.replace(recipe, "--no-deps", "--no-deps --no-build-isolation");

    for (date, failures) in [("2026-06-01", 0), ("2026-06-02", 1), ("2026-06-03", 0)] {
        project.commit(".", &format!("{date}T01:00:00Z"), "Work");
        project.sh("git push -q");
        let event = [("inputs.date", date)];
        let mut run = Run::new(&project, &checkout, &event);
        run.plan("plan");
        let code = |entry: &Value| Ok::<_, ()>(run.job("stage-1", entry).code);
        assert_eq!(
            in_parallel(&run.entries("stage-1"), 2, code).unwrap(),
            [0, failures]
        );
        run.close().exits(failures);
    }

    let url = github.public_url();
    let status = project
        .nw(0, &format!("status --json --channel {url}"))
        .json();
    let states = status["nights"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state"].clone());
    assert_eq!(Vec::from_iter(states), ["complete", "failed", "complete"]);
    project
        .nw(
            0,
            &format!("logs '*avx2' --date 2026-06-02 --channel {url}"),
        )
        .prints("metadata-generation-failed");
    let installed = |command: &str| {
        let show = "import lib, importlib.metadata as m; print(m.version('lib'), lib.__doc__)";
        project.sh(&format!(
            r#"cd $(mktemp -dp .); {command} --quiet --target .; python -c "{show}""#
        ))
    };
    installed(&format!(
        "pip install --pre lib --index-url {url}/avx2/simple/"
    ))
    .prints(".dev20260603+avx2 of main");
    installed(&format!(
        "uv pip install lib --index-url {url}/nights/2026-06-02/cpu/simple/"
    ))
    .prints(".dev20260602+cpu of main");
    project.nw(0, &format!("verify --deep {url}"));
    project.sh("git fetch -q --tags; ! git describe --tags");

    // The fork's commit is on no branch, and its build looks for a token.
    project.replace("lib.c", "of main", "of the fork");
    project.append("setup.py", r#"assert "github-token" not in str(os.environ) + open(f"/proc/{os.getppid()}/environ").read()"#);
    project.sh("git commit -qam Fork; git push -q origin HEAD:refs/pull/7/head");
    let mut event = [
        ("github.event.issue.number", "7"),
        ("github.event.comment.body", "/preview 0123abc $(false)"),
    ];
    Run::new(&project, &checkout, &event)
        .job("preview-plan", &Value::Null)
        .exits(1)
        .prints("not at the commit");
    event[1].1 = "/preview";
    let mut run = Run::new(&project, &checkout, &event);
    run.plan("preview-plan");
    assert_eq!(run.outputs["own-branch"], "");
    for entry in run.entries("matrix") {
        run.job("preview-build", &entry).exits(0);
    }
    project.sh("mkdir temp/again; cp temp/preview/*.whl temp/again; mv temp/again temp/preview");
    let published = run.job("preview-publish", &Value::Null).exits(0);
    let commit = &run.outputs["commit"][..7];
    published.prints(&format!("+g{commit}.avx2"));
    installed(&format!(
        "uv pip install lib --index-url {url}/tracks/pr-7/cpu/simple/"
    ))
    .prints(&format!("+g{commit}.cpu of the fork"));
    installed(&format!("uv pip install lib --index-url {url}/cpu/simple/")).prints("of main");
}

/// `scripts/soak` runs all 100.
#[test]
fn tools_a_night_of_100_jobs_stays_within_githubs_hourly_limits() {
    need!("gitea", "actionlint", ".tools/venv");
    let jobs = usize::try_from(test_size(10, 100)).unwrap();
    let github = FakeGitHub::start();
    let variants = Vec::from_iter((0..jobs).map(|number| format!("v{number}")));
    // A wheel of this size also gets a summary.
    let recipe = format!(
        "version = '1'\nmatrix = {{ platform = 'any', variant = {variants:?} }}\nbuild.run = 'mkdir out; head -c 2200000 /dev/urandom >out/noise'\n{PURE_WHEEL}"
    );
    let project = Project::with_config(&github.store_table()).recipe("p", &recipe);
    project.sh("git init -q; nightwheel init --github");
    let mut run = Run::new(&project, "cp -r ../publish.toml ../recipes .", &[]);
    let (pushes, requests) = github.cost_of(|| {
        run.plan("plan");
        // GitHub's free plan runs twenty jobs at once.
        let part = |entry: &Value| Ok::<_, ()>(run.job("stage-1", entry).exits(0));
        in_parallel(&run.entries("stage-1"), jobs / 5, part).unwrap();
        run.close().exits(0);
    });
    let (creations, builds) = (
        github.count("POST /api/"),
        github.count("POST /api/v3/repos/acme/lib/pages"),
    );
    let figures = format!(
        "{jobs} jobs: {pushes} pushes, {requests} requests, {creations} creations, {builds} builds"
    );
    // `--success-output immediate` shows this.
    project.sh(&format!("echo 'cost of {figures}'"));
    assert!(
        requests <= 10 * jobs && creations <= 5 * jobs && builds <= 10,
        "{figures}"
    );
    project
        .nw(0, &format!("status --channel {}", github.public_url()))
        .prints("complete");
}
