//! The diagnostic log that `-vv` and `RUST_LOG` turn on.

use crate::support::Project;

const RECIPE: &str = r#"
version = "1.0"
matrix.platform = "any"
build.run = "mkdir out; touch out/pkg.py"

[[wheel]]
name = "pkg"
dir = "out"
"#;

#[test]
fn a_store_request_is_traced_inside_its_job_and_night() {
    let project = Project::new("").recipe("pkg", RECIPE);
    let output = project.nw(0, "-vv --json publish --date 2026-06-01");
    assert_eq!(output.json()["ok"], true);
    output
        .warns(r#"night{date=2026-06-01}:job{id=pkg-any}:store{operation=put key="ledger.json"}"#);
}

#[test]
fn rust_log_turns_the_trace_on_and_one_v_does_not() {
    let project = Project::new("").recipe("pkg", RECIPE);
    let verbose = project.nw(0, "-v publish");
    assert!(!verbose.err.contains("store{"), "{verbose}");
    project
        .sh("RUST_LOG=nightwheel=debug nightwheel status")
        .warns(r#"store{operation=get key="ledger.json"}"#);
}
