//! A channel's settings and expected jobs, when several configs publish to it.

use crate::support::{ARCHIVE_RECIPE, Project};

const BARE_CONFIG: &str = "store.url = 'public'";
const FULL_CONFIG: &str = r#"
title = "Ours"
default_variant = "cpu"
retention.nights = 30

[store]
url = "public"
public_url = "https://a.example"
"#;

/// Returns a channel with the settings of [`FULL_CONFIG`], and one `cpu` wheel on 2026-06-01.
fn one_night() -> Project {
    let project = Project::with_config(FULL_CONFIG);
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-01 --variant cpu p-1-*");
    project
}

#[test]
fn a_config_that_omits_the_settings_leaves_them_alone() {
    let project = one_night();
    let before = project.json("public/ledger.json")["site"].clone();
    project.write("publish.toml", BARE_CONFIG);
    project.nw(0, "upload --date 2026-06-02 --variant cpu p-1-*");
    project.nw(0, "keep 2026-06-01");
    project.nw(0, "prune");
    assert_eq!(project.json("public/ledger.json")["site"], before);
    let index = project.read("public/simple/p/index.html");
    assert_eq!(index.matches("<a ").count(), 2);
}

#[test]
fn unset_removes_one_setting_from_the_pages() {
    let project = one_night();
    project.write("publish.toml", BARE_CONFIG);
    project.nw(0, "settings --unset public_url").prints("Ours");
    let page = project.read("public/nights/2026-06-01/index.html");
    assert!(!page.contains("a.example"), "{page}");
}

#[test]
fn unset_is_refused_while_the_config_has_the_setting() {
    one_night()
        .nw(2, "settings --unset store.public_url")
        .warns("the config still sets `store.public_url`");
}

#[test]
fn a_new_channel_warns_of_a_mistyped_default_variant() {
    let recipe = r#"
        matrix = { platform = "any", variant = "cpu" }
        version = "1"
        wheel = [{ name = "p", dir = "site" }]
    "#;
    let config = r#"
        default_variant = "cpuu"
        store.url = "public"
    "#;
    let project = Project::with_config(config).recipe("p", recipe);
    project.write("recipes/p/site/p.py", "");
    for command in ["check", "publish"] {
        project
            .nw(0, command)
            .warns("no job or wheel has the default variant `cpuu`");
    }
}

#[test]
fn a_retired_job_that_comes_back_keeps_its_success_of_that_night() {
    let project = Project::new("").recipe("sdk", ARCHIVE_RECIPE);
    project.nw(0, "publish");
    project.nw(0, "retire 'sdk*'");
    project.nw(0, "publish");
    project.nw(0, "status --max-age 36h");
}

#[test]
fn a_change_reaches_every_page_that_it_affects() {
    let project = one_night();
    project.nw(0, "upload --date 2026-06-02 --variant cpu p-1-*");
    project.nw(0, "upload --date 2026-06-02 --variant cu126 p-1-*");
    project.replace("publish.toml", "Ours", "Renamed");
    project.replace("publish.toml", "30", "9");
    project.replace("publish.toml", "a.example", "b.example");
    project.replace("publish.toml", "cpu", "cu126");
    project
        .nw(0, "upload --date 2026-06-02 --variant cu126 p-1-*")
        .prints("already published");

    let oldest = project.read("public/nights/2026-06-01/index.html");
    for text in ["Renamed", "b.example", "once 9 newer nights"] {
        assert!(oldest.contains(text), "no `{text}` in {oldest}");
    }
    for index in ["simple", "nights/2026-06-02/simple"] {
        let page = project.read(&format!("public/{index}/p/index.html"));
        assert!(page.contains("+cu126") && !page.contains("+cpu"), "{page}");
    }
    // This night has no wheel of the new default, and lock files may point at its index.
    project.nw(0, "yank 2026-06-01");
    assert!(
        project
            .read("public/nights/2026-06-01/simple/p/index.html")
            .contains("+cpu")
    );
    project.nw(0, "verify --deep");
}

#[test]
fn slow_a_default_variant_that_would_empty_the_index_is_refused_unless_forced() {
    let project = one_night().recipe("sdk", ARCHIVE_RECIPE);
    project.replace("publish.toml", "cpu", "cpuu");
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

    project.nw(0, "settings --force");
    assert!(!project.read("public/simple/p/index.html").contains("whl"));
}

#[test]
fn a_new_default_variant_takes_over_once_every_project_has_it() {
    let project = one_night();
    let index = |name: &str| project.read(&format!("public/simple/{name}/index.html"));
    project.wheel("q-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --variant cpu q-1-*");
    project.replace("publish.toml", "cpu", "cu128");
    project
        .nw(0, "upload --variant cu128 p-1-*")
        .warns("keeps its default variant for now");
    assert!(index("q").contains("+cpu"));

    project.nw(0, "upload --variant cu128 q-1-*");
    assert!(index("p").contains("+cu128"));
    assert!(index("q").contains("+cu128"));
}

#[test]
fn a_removed_recipe_is_retired_and_another_configs_recipe_is_not() {
    let recipe = r#"
        matrix.platform = "any"
        build.run = "true"
    "#;
    let other_config = r#"
        recipes = "others"
        store.url = "public"
    "#;
    let project = Project::new("").recipe("a", recipe).recipe("b", recipe);
    project.write("other.toml", other_config);
    project.write("others/c/recipe.toml", recipe);
    project.nw(0, "publish --date 2026-06-01");
    project.nw(0, "--config other.toml publish --date 2026-06-01");

    // The config also moves, as it does in CI, where each night has another folder.
    project.sh(r"
        rm -r recipes/b
        mkdir moved
        mv recipes moved
        sed s,public,../public, publish.toml >moved/publish.toml
    ");
    project
        .nw(0, "--config moved publish")
        .warns("retired b-any");
    let status = project.nw(1, "status --max-age 2d --json").json();
    assert_eq!(status["stale"], serde_json::json!(["c-any"]));
    project.sh("mv moved/recipes/{a,renamed}");
    project
        .nw(0, "--config moved publish")
        .warns("retired a-any");

    project.nw(0, "retire 'c-*'").prints("retired c-any");
    project.nw(0, "status --max-age 2d");
    project.nw(1, "retire c-any").warns("has no job `c-any`");
}

#[test]
fn a_project_that_gains_variants_is_warned_until_the_default_variant_takes_over_its_addresses() {
    let project = Project::with_config(
        "store.url = 'public'\nexpect = [{ project = 'sdk', variant = 'cpu' }]",
    );
    project.write("sdk-1.0/x", "");
    project.nw(0, "upload --date 2026-06-01 sdk-1.0");
    let warning = "`sdk` now has variants and the channel has no `default_variant`";
    project
        .nw(0, "upload --date 2026-06-02 --variant cpu sdk-1.0")
        .warns(warning);
    project.nw(0, "status").warns(warning);

    project.append("publish.toml", "default_variant = 'cpu'");
    project.nw(0, "settings");
    assert_eq!(
        project.json("public/latest/sdk-any.json")["version"],
        "1.0.dev20260602+cpu"
    );
    assert_eq!(
        project.sha256("public/latest/sdk-any.tar.gz"),
        project.sha256("public/latest/sdk-any-cpu.tar.gz")
    );
    project.nw(0, "verify --deep");
}
