//! The manual's commands work, and its reference pages are current.

use crate::support::{Project, ROOT};

/// The lines of a page's `sh` blocks.
fn commands(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    text.split("```sh\n")
        .skip(1)
        .flat_map(|rest| rest.split("```").next().unwrap().lines())
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_readmes_commands_work() {
    let project = Project::empty();
    project.sh("cp $REPO/publish.toml .; mkdir recipes; cp -r $REPO/recipes/tinyinfer recipes");
    // The binary is built already, and this is one of the tests.
    let lines = commands("README.md")
        .into_iter()
        .filter(|line| !line.starts_with("scripts/test"));
    let script = Vec::from_iter(lines)
        .join("\n")
        .replace("cargo run --release --", "nightwheel");
    project
        .sh(&script)
        .says("6 of 6 jobs succeeded")
        .says("Successfully installed tinyinfer");
}

#[test]
fn the_quick_starts_commands_work() {
    Project::empty()
        .sh(&commands("docs/quick-start.md").join("\n"))
        .says("Hello from a nightly")
        .says("ok: 2 nights");
}

#[test]
fn the_reference_pages_are_current() {
    let project = Project::empty();
    for page in ["commands", "config", "findings"] {
        project.sh(&format!(
            "nightwheel generate reference {page} | diff - $REPO/docs/{page}.md"
        ));
    }
    project
        .sh("nightwheel generate completions bash | bash -n; nightwheel generate man")
        .says("OPTIONS OF PUBLISH");
    assert_eq!(
        project.nw(0, "generate schema recipe").json()["additionalProperties"],
        false
    );
}
