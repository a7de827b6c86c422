//! A channel's settings and expected jobs, when several configs publish to it.

use crate::support::Project;

const STORE: &str = "[store]\nurl = 'public'\n";
const FULL: &str = "title = 'Ours'\ndefault_variant = 'cpu'\nretention.nights = 30\n[store]\nurl = 'public'\npublic_url = 'https://a.example'\n";

fn channel() -> Project {
    let project = Project::empty();
    project.write("publish.toml", FULL);
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.sh("nightwheel upload --date 2026-06-01 --variant cpu p-1-*");
    project
}

#[test]
fn a_silent_config_leaves_the_settings_alone() {
    let project = channel();
    let before = project.json("public/ledger.json")["site"].clone();
    project.write("publish.toml", STORE);
    project.sh("nightwheel upload --date 2026-06-02 --variant cpu p-1-*; nightwheel keep 2026-06-01; nightwheel prune");
    assert_eq!(project.json("public/ledger.json")["site"], before);
    assert_eq!(
        project
            .read("public/simple/p/index.html")
            .matches("<a ")
            .count(),
        2
    );
    project.nw(0, "settings --unset public_url").prints("Ours");
    assert!(
        !project
            .read("public/nights/2026-06-01/index.html")
            .contains("a.example")
    );
}

#[test]
fn a_change_reaches_every_page_that_it_affects() {
    let project = channel();
    project.sh("nightwheel upload --date 2026-06-02 --variant cpu p-1-*; nightwheel upload --date 2026-06-02 --variant cu126 p-1-*");
    project.write(
        "publish.toml",
        FULL.replace("Ours", "Renamed")
            .replace("30", "9")
            .replace("a.example", "b.example")
            .replace("cpu", "cu126"),
    );
    project
        .nw(0, "upload --date 2026-06-02 --variant cu126 p-1-*")
        .prints("already published");
    let oldest = project.read("public/nights/2026-06-01/index.html");
    assert!(
        ["Renamed", "b.example", "once 9 newer nights"]
            .iter()
            .all(|text| oldest.contains(text)),
        "{oldest}"
    );
    for index in ["simple", "nights/2026-06-02/simple"] {
        let page = project.read(&format!("public/{index}/p/index.html"));
        assert!(page.contains("+cu126") && !page.contains("+cpu"), "{page}");
    }
    // This night has no wheel of the new default, and lock files may point at its index.
    project.sh(
        "nightwheel yank 2026-06-01; grep +cpu public/nights/2026-06-01/simple/p/index.html; nightwheel verify --deep",
    );
}

#[test]
fn a_default_variant_that_would_empty_the_index_is_refused() {
    let project = channel().recipe("sdk", "version = '1'\n[[archive]]\ndir = '.'");
    project.write("publish.toml", FULL.replace("cpu", "cpuu"));
    let before = project.fingerprint("public");
    for command in [
        "upload --variant cpu p-1-*",
        "publish",
        "publish --dry-run",
        "yank 2026-06-01",
        "prune",
        "settings",
    ] {
        project
            .nw(2, command)
            .warns("would take every wheel of `p` out of `simple/`");
    }
    project
        .nw(1, "check")
        .warns("the channel has the variants `cpu`");
    assert_eq!(project.fingerprint("public"), before);
    project.sh("nightwheel settings --force; ! grep whl public/simple/p/index.html");
}

#[test]
fn a_new_default_variant_takes_over_once_every_project_has_it() {
    let project = channel();
    project.wheel("q-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --variant cpu q-1-*");
    project.write("publish.toml", FULL.replace("cpu", "cu128"));
    project
        .nw(0, "upload --variant cu128 p-1-*")
        .warns("keeps its default variant for now");
    project.sh("grep +cpu public/simple/q/index.html; nightwheel upload --variant cu128 q-1-*; grep +cu128 public/simple/{p,q}/index.html");
}

#[test]
fn a_removed_recipe_is_retired_and_another_configs_recipe_is_not() {
    let recipe = "matrix.platform = 'any'\nbuild.run = 'true'";
    let project = Project::new("").recipe("a", recipe).recipe("b", recipe);
    project.write("other.toml", format!("recipes = 'others'\n{STORE}"));
    project.write("others/c/recipe.toml", recipe);
    let stale = || {
        project
            .try_sh("nightwheel status --max-age 2d --json")
            .json()["stale"]
            .clone()
    };
    project.sh("nightwheel publish --date 2026-06-01; nightwheel --config other.toml publish --date 2026-06-01; rm -r recipes/b");
    // A CI job has another folder each night.
    project.sh(
        "mkdir moved; mv recipes moved; sed s,public,../public, publish.toml >moved/publish.toml",
    );
    project
        .nw(0, "--config moved publish")
        .warns("retired b-any");
    assert_eq!(stale(), serde_json::json!(["c-any"]));
    project
        .sh("mv moved/recipes/{a,renamed}; nightwheel --config moved publish")
        .warns("retired a-any");
    project.nw(0, "retire 'c-*'").prints("retired c-any");
    project.nw(0, "status --max-age 2d");
    project.nw(1, "retire c-any").warns("has no job `c-any`");
}
