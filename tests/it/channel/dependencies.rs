//! `[dependencies]`: the channel lists what its wheels need, so that `--index-url` alone installs them.

use serde_json::json;

use crate::support::Project;
use crate::support::indexes::StaticSite;
use crate::support::web::{WebServer, response};

/// Returns a channel whose `app` needs its sibling `core`, and `direct` and `indirect` from upstream. A stranger has `core` there.
fn published() -> (Project, StaticSite) {
    let project = Project::empty();
    let upstream = [
        (
            "direct-1.0-py3-none-any.whl",
            "import indirect",
            "Provides-Extra: all\nRequires-Dist: indirect; extra == 'all'\nRequires-Dist: unused; extra == 'test'\nRequires-Dist: on_windows; os_name == 'nt'\n",
        ),
        ("indirect-1.0-py3-none-any.whl", "", ""),
        ("on_windows-1.0-py3-none-any.whl", "", ""),
        ("unused-1.0-py3-none-any.whl", "", ""),
        (
            "core-99.0-py3-none-any.whl",
            "raise SystemExit('stolen')",
            "Author: A stranger\n",
        ),
    ];
    for (name, code, metadata) in upstream {
        project.wheel(name, code, metadata);
    }
    project.add_upstream(&upstream.map(|it| it.0), &json!({}));
    let site = project.serve_folder("upstream");
    project.write(
        "publish.toml",
        format!(
            "store.url = 'public'\ndependencies.index = '{}/simple'\n",
            site.url
        ),
    );
    project.wheel(
        "app-1.0-py3-none-any.whl",
        "import core, direct",
        "Requires-Dist: core\nRequires-Dist: direct[all]>=1\n",
    );
    project.wheel("core-1.0-py3-none-any.whl", "", "Author: Us\n");
    project.nw(0, "upload --date 2026-06-01 --variant cpu *.whl");
    (project, site)
}

#[test]
fn tools_one_index_url_installs_with_pip_and_uv() {
    need!("dumb-pypi", "pip", "uv");
    let (project, site) = published();
    let (server, plain) = (project.serve(""), project.serve_folder("public"));
    for url in [&server.url, &plain.url] {
        for tool in ["pip", "uv pip"] {
            project.sh(&format!("rm -rf site; {tool} install --target site --index-url {url}/cpu/simple app; PYTHONPATH=site python3 -c 'import app'"));
        }
    }
    let digest = project.sha256("upstream/packages/indirect-*");
    let link = format!(
        "{}/packages/indirect-1.0-py3-none-any.whl#sha256={digest}",
        site.url
    );
    assert!(
        project
            .read("public/simple/indirect/index.html")
            .contains(&link)
    );
    assert!(
        project.exists("public/cpu/simple/on-windows")
            && !project.exists("public/cpu/simple/unused")
    );
    assert!(
        !project
            .read("public/cpu/simple/core/index.html")
            .contains("99.0")
    );
    assert!(
        project
            .read("public/cpu/simple/index.html")
            .contains("direct/")
    );
    for page in ["index.html", "nights/2026-06-01/index.html"] {
        assert!(
            project
                .read(&format!("public/{page}"))
                .contains(">pip install --index-url </span>")
        );
    }
    project.nw(0, "verify --deep");
    project.sh("rm public/ledger.json public/simple/direct/index.html; nightwheel recover; nightwheel verify; test -e public/simple/direct/index.html");
}

#[test]
fn tools_an_outage_costs_no_night_and_keeps_the_lists() {
    need!("dumb-pypi");
    let (project, site) = published();
    let before = project.read("public/simple/direct/index.html");
    drop(site);
    project
        .nw(0, "upload --date 2026-06-02 --variant cpu *.whl")
        .warns("is not answering");
    assert_eq!(project.read("public/simple/direct/index.html"), before);
    assert_eq!(
        project.json("public/ledger.json")["nights"]["2026-06-02"]["state"],
        "complete"
    );
    assert!(
        project
            .read("public/index.html")
            .contains(">pip install --index-url")
    );

    // The page stops offering a command that a new requirement would make fail.
    project.wheel("app-1.0-py3-none-any.whl", "", "Requires-Dist: unused\n");
    project.nw(0, "upload --date 2026-06-03 --variant cpu *.whl");
    assert!(
        project
            .read("public/index.html")
            .contains(">pip install --extra-index-url")
    );
}

#[test]
fn tools_the_lists_follow_upstream_until_the_channel_publishes_the_name_itself() {
    need!("dumb-pypi");
    let (project, _site) = published();
    project.wheel("direct-2.0-py3-none-any.whl", "", "Requires-Dist: unused\n");
    project.add_upstream(
        &["direct-2.0-py3-none-any.whl"],
        &json!({ "yanked_reason": "bad" }),
    );
    project.nw(0, "settings").prints("3 projects from");
    assert!(
        project
            .read("public/simple/direct/index.html")
            .contains("data-yanked=\"bad\"")
    );

    project.wheel("direct-1.5-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-01 direct-1.5*");
    for index in ["simple", "cpu/simple"] {
        assert!(
            !project
                .read(&format!("public/{index}/direct/index.html"))
                .contains("/packages/")
        );
    }
    project.nw(0, "verify");

    project
        .nw(2, "settings --unset dependencies")
        .warns("still sets");
    project.write("publish.toml", "store.url = 'public'");
    project.nw(0, "settings --unset dependencies");
    assert!(!project.exists("public/simple/indirect/index.html"));
    assert!(project.json("public/ledger.json")["dependencies"].is_null());
    project.nw(0, "verify");
}

#[test]
fn tools_check_warns_of_names_that_are_free_or_foreign_upstream() {
    need!("dumb-pypi");
    let (project, site) = published();
    let check = format!("PIP_INDEX_URL={}/simple nightwheel check", site.url);
    assert!(!project.sh(&check).err.contains("extra-index-url"));

    project.write("publish.toml", "store.url = 'public'");
    project.nw(0, "settings --unset dependencies");
    project
        .sh(&check)
        .warns("nobody has registered `app`")
        .warns("shares no author or URL");

    project.wheel("core-100.0-py3-none-any.whl", "", "Author: Us\n");
    project.add_upstream(&["core-100.0-py3-none-any.whl"], &json!({}));
    assert!(!project.sh(&check).err.contains("`core`"));
}

#[test]
fn tools_a_maintenance_page_empties_no_list() {
    need!("dumb-pypi");
    let (project, _site) = published();
    let before = project.read("public/simple/direct/index.html");
    project.write("upstream/simple/direct/index.html", "<h1>Back soon</h1>");
    project
        .nw(0, "upload --date 2026-06-02 --variant cpu *.whl")
        .warns("links to none of its files");
    assert_eq!(project.read("public/simple/direct/index.html"), before);
}

#[test]
fn tools_a_new_index_that_refuses_keeps_the_lists_and_makes_no_promise_for_a_new_requirement() {
    need!("dumb-pypi");
    let (project, site) = published();
    let before = project.read("public/simple/direct/index.html");
    let refusing = WebServer::start(|_, _| response("403 Forbidden", &[], b""));
    project.replace("publish.toml", &site.url, &refusing.url());
    project.wheel(
        "app-1.0-py3-none-any.whl",
        "",
        "Requires-Dist: direct\nRequires-Dist: unused\n",
    );
    project.nw(0, "upload --date 2026-06-02 --variant cpu *.whl");
    assert_eq!(project.read("public/simple/direct/index.html"), before);
    assert!(
        project
            .read("public/index.html")
            .contains("--extra-index-url")
    );
}

#[test]
fn tools_a_list_stays_when_an_archive_takes_its_name_or_a_pin_on_it_has_a_date() {
    need!("dumb-pypi");
    let (project, _site) = published();
    project.write("sdk/direct.h", "");
    project.nw(0, "upload --date 2026-06-01 --name direct --version 1 sdk");
    project.wheel(
        "app-1.0-py3-none-any.whl",
        "",
        "Requires-Dist: indirect==20231228\n",
    );
    project.nw(0, "upload --date 2026-06-02 --variant cpu *.whl");
    for name in ["direct", "indirect"] {
        assert!(
            project
                .read(&format!("public/simple/{name}/index.html"))
                .contains(&format!("{name}-1.0-py3"))
        );
    }
    project.nw(0, "verify --deep");
}

#[test]
fn tools_no_new_dependency_is_listed_until_every_recipe_has_shown_its_wheels_names() {
    need!("dumb-pypi");
    let (project, _site) = published();
    project.sh("rm -r public; mkdir -p recipes/{app,engine}; mv app-*.whl recipes/app; mv core-*.whl recipes/engine");
    let recipe = "wheel = [{ files = '*.whl' }]";
    let project = project.recipe("app", recipe).recipe(
        "engine",
        &format!("build.run = 'test -e ROOT/open'\n{recipe}"),
    );
    project
        .nw(1, "publish")
        .warns("the recipe `engine` has not yet shown");
    assert!(!project.exists("public/simple/core") && !project.exists("public/simple/direct"));

    project.sh("touch open; nightwheel publish");
    assert!(
        !project
            .read("public/simple/core/index.html")
            .contains("99.0")
    );
    assert!(project.exists("public/simple/direct"));
}

#[test]
fn check_asks_no_index_unless_one_is_configured() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    let proxy = WebServer::start(|_, _| response("502 Bad Gateway", &[], b""));
    let check = format!(
        "HTTPS_PROXY={0} HTTP_PROXY={0} nightwheel check",
        proxy.url()
    );
    project.sh(&format!("unset PIP_INDEX_URL; {check}"));
    assert_eq!(proxy.requests_with("").len(), 0);

    project
        .sh(&format!("mkdir index; PIP_INDEX_URL=index {check}"))
        .warns("nobody has registered `p`");
    assert_eq!(proxy.requests_with("").len(), 0);
}
