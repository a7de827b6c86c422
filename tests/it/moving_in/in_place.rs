//! `import --in-place`: the old files stay, and an old page goes only for one that lists as much.

use std::collections::BTreeSet;

use nightwheel_core::{Key, Timestamp};
use serde_json::json;

use crate::support::Project;
use crate::support::fake_s3::FakeS3;
use crate::support::invariants::{assert_links_resolve, objects_in};
use crate::support::memory_store::{Object, Objects};

const OLD: &str = "p-1.dev20260601+cpu-py3-none-any.whl";
const NEW: &str = "p-1.dev20260602+cpu-py3-none-any.whl";
const ALIASES: &str =
    "alias = [{ path = 'whl/{variant}' }, { path = 'links.html', form = 'links' }]";

fn link(href: &str, attributes: &str) -> String {
    format!(
        "<a href=\"{}\" {attributes}>x</a>\n",
        href.replace('+', "%2B")
    )
}

/// Returns a project whose store holds an index and a page of links, with a yanked wheel and a later one.
fn with_old_index() -> Project {
    let project = Project::with_config(&format!("store.url = 'public'\n{ALIASES}"));
    for name in [OLD, NEW] {
        project.wheel(name, "", "");
    }
    project.sh("mkdir -p public/whl/cpu; mv *.whl public/whl/cpu");
    let page = |folder: &str| {
        link(&format!("{folder}/{OLD}"), "data-yanked='slow'")
            + &link(&format!("{folder}/{NEW}"), "")
    };
    project.write("public/whl/cpu/p/index.html", page(".."));
    project.write("public/whl/cpu/index.html", link("p/", ""));
    project.write("public/links.html", page("whl/cpu"));
    project.write("public/index.html", "Our home page");
    project
}

fn is_ours(project: &Project, page: &str) -> bool {
    project
        .read(&format!("public/{page}"))
        .contains("<!-- generation")
}

#[test]
fn old_files_stay_where_they_are_for_good() {
    let project = with_old_index();
    project.write(
        &format!("public/whl/cpu/{OLD}.metadata"),
        "Not this wheel's",
    );
    let before = project.fingerprint("public");
    project
        .nw(0, "import --in-place --dry-run")
        .prints("would import 2 files")
        .prints("would take over 4 pages");
    assert_eq!(project.fingerprint("public"), before);

    project
        .nw(0, "import --in-place")
        .prints("took over 4 pages");
    assert!(!project.exists("public/files"));
    assert_eq!(
        project.read("public/records/replaced/index.html"),
        "Our home page"
    );
    let page = project.read("public/whl/cpu/p/index.html");
    assert!(page.contains("data-yanked=\"slow\""));
    assert_eq!(page.matches("data-core-metadata").count(), 1);
    let adopted = project.fingerprint("public");
    project
        .nw(0, "import --in-place")
        .prints("imported 0 files");
    assert_eq!(project.fingerprint("public"), adopted);

    project.wheel("p-1-py3-none-any.whl", "", "");
    project.append("publish.toml", "retention = { nights = 1, grace = '0s' }");
    project.sh("for day in 2 3 4; do nightwheel upload --date 2026-06-0$day --variant cpu --fix 1 p-1-*; done; nightwheel prune");
    project.sh(
        "rm public/ledger.json; nightwheel recover; nightwheel prune; nightwheel verify --deep",
    );
    let page = project.read("public/links.html");
    assert!(page.contains(OLD) && page.contains(NEW) && !page.contains("dev20260603"));

    let mirror = Project::with_config("store.url = 'public'");
    mirror.sh(&format!(
        "nightwheel import {}/public; nightwheel verify --deep",
        project.root.display()
    ));
    assert!(!mirror.exists("public/whl"));
}

#[test]
fn a_page_that_would_lose_a_file_is_left_alone_until_that_is_mended() {
    let project = with_old_index();
    project.write("public/q-1-py3-none-any.whl", "no zip file");
    let page = project.read("public/links.html");
    project.append(
        "public/links.html",
        &(link("q-1-py3-none-any.whl", "") + &link("gone-1-py3-none-any.whl", "")),
    );
    project
        .nw(1, "import --in-place")
        .warns("`gone-1-py3-none-any.whl` is left out")
        .warns("would lack 1 of its files, such as `q-1-py3-none-any.whl`");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-03 --variant cpu p-1-*");
    project.nw(0, "verify --repair");
    assert!(is_ours(&project, "whl/cpu/p/index.html") && !is_ours(&project, "links.html"));
    assert_eq!(
        project.nw(0, "verify --json").json()["problems"][0]["path"],
        "links.html"
    );

    project.write("public/links.html", page);
    project
        .nw(0, "import --in-place")
        .prints("took over 1 page");
    assert!(project.read("public/links.html").contains("dev20260603"));
    assert_eq!(project.nw(0, "verify --json").json()["problems"], json!([]));
}

#[test]
fn two_variants_with_one_file_name_keep_their_pages() {
    let project = Project::with_config(&format!("store.url = 'public'\n{ALIASES}"));
    let name = "p-1.dev20260601-py3-none-any.whl";
    for variant in ["cu126", "cu129"] {
        project.wheel(name, variant, "");
        project.write(
            &format!("public/whl/{variant}/p/index.html"),
            link(name, ""),
        );
        project.sh(&format!("mv {name} public/whl/{variant}/p"));
    }
    let before = project.fingerprint("public/whl");
    project
        .nw(1, "import --in-place --dry-run")
        .omits("would take over");
    project
        .nw(1, "import --in-place")
        .warns("give each variant a channel of its own");
    assert_eq!(project.fingerprint("public/whl"), before);
}

#[test]
fn a_file_that_lies_elsewhere_is_copied_and_a_dependencys_page_stays() {
    let project = with_old_index();
    project.sh(&format!(
        "mkdir elsewhere; mv public/whl/cpu/{NEW} elsewhere; rm public/links.html"
    ));
    project.write(
        "public/whl/cpu/p/index.html",
        link(&format!("../../../../elsewhere/{NEW}"), ""),
    );
    project.write(
        "public/whl/cpu/numpy/index.html",
        link("http://127.0.0.1:9/numpy-2.0-py3-none-any.whl", ""),
    );
    project
        .nw(0, "import --in-place")
        .prints("imported 1 file ");
    assert!(
        project
            .read("public/whl/cpu/p/index.html")
            .contains("files/2026-06-02/")
    );
    assert!(!is_ours(&project, "whl/cpu/numpy/index.html"));
}

#[test]
fn a_store_with_no_pages_has_all_its_wheels_adopted_and_an_empty_one_is_refused() {
    let project = with_old_index();
    project.sh("find public -name '*.html' -delete");
    project
        .nw(0, "import --in-place")
        .prints("imported 2 files");
    project.sh("rm public/ledger.json");
    project
        .nw(2, "import --in-place")
        .warns("`nightwheel recover`");
    project.sh("rm -r public; mkdir public");
    project
        .nw(2, "import --in-place")
        .warns("no wheels to adopt");
}

/// Returns the names of the wheels that a page links to.
fn wheels_on(objects: &Objects, page: &Key) -> BTreeSet<&'static str> {
    let text = String::from_utf8_lossy(&objects[page].bytes).replace("%2B", "+");
    [OLD, NEW]
        .into_iter()
        .filter(|name| text.contains(name))
        .collect()
}

#[test]
fn slow_the_old_index_is_whole_at_each_moment_and_a_second_run_finishes_from_any() {
    let mut old = objects_in(&with_old_index().root.join("public"));
    let folders = old.iter().filter_map(|(key, it)| {
        Some((
            key.directory().filter(|it| !it.as_str().is_empty())?,
            it.clone(),
        ))
    });
    old.extend(Vec::from_iter(folders));
    for Object { modified, .. } in old.values_mut() {
        *modified = Timestamp::from_timestamp_secs(1_780_000_000).unwrap();
    }
    let server = FakeS3::start();
    server.edit(|objects| objects.clone_from(&old));
    let project = Project::on_s3(server.port, "");
    project.write(
        "publish.toml",
        format!("{ALIASES}\n{}", project.read("publish.toml")),
    );
    let mut states = server.states_during(|| {
        project.nw(0, "import --in-place");
    });
    states.dedup();
    assert!(states.len() > 30);
    for (index, state) in states.iter().enumerate() {
        assert_links_resolve(state, &format!("state {index}"));
        for (key, object) in &old {
            if key.is_html() {
                assert!(
                    key.as_str() == "index.html" || wheels_on(state, key) == wheels_on(&old, key),
                    "{key} in state {index}"
                );
            } else {
                assert!(state[key].bytes == object.bytes, "{key} in state {index}");
            }
        }
        if index % 3 == 0 {
            server.edit(|objects| objects.clone_from(state));
            project.nw(0, "import --in-place");
            let verdict = project.nw(0, "verify --json").json();
            assert_eq!(
                (&verdict["files"], &verdict["problems"]),
                (&json!(2), &json!([])),
                "state {index}"
            );
        }
    }
}

#[test]
fn a_variant_that_has_only_pure_wheels_is_taken_over_by_its_first_night() {
    const PURE: &str = "tool-1-py3-none-any.whl";
    let project = with_old_index();
    project.wheel(PURE, "", "");
    project.sh("mv tool-* public/whl");
    let page = "whl/rocm/tool/index.html";
    project.write(
        &format!("public/{page}"),
        link(&format!("../../{PURE}"), ""),
    );
    project.nw(0, "import --in-place");
    assert!(!is_ours(&project, page));

    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-03 --variant rocm p-1-*");
    assert!(is_ours(&project, page));
    assert!(project.read(&format!("public/{page}")).contains(PURE));
    project.nw(0, "verify");
}

#[test]
fn aliases_that_would_change_what_users_get_are_refused_before_any_write() {
    let project = Project::with_config("");
    for variant in ["cu126", "cu130"] {
        let name = format!("p-1.dev20260601+{variant}-py3-none-any.whl");
        project.wheel(&name, "", "");
        project.write(&format!("public/{variant}/p/index.html"), link(&name, ""));
        project.sh(&format!("mv {name} public/{variant}/p"));
    }
    let before = project.fingerprint("public");
    for (aliases, cause) in [
        (
            "{ path = 'cu126' }, { path = 'cu130' }",
            "could get another variant",
        ),
        (
            "{ path = 'cu126', variant = 'cu128' }",
            "its version names another",
        ),
        (
            "{ path = 'cu126', variant = 'gpu' }",
            "its version names another",
        ),
        (
            "{ path = 'cu126' }",
            "give that alias `variant = \"cu126\"`",
        ),
        (
            "{ path = '{variant}' }, { path = 'lib/sdk-cu130.zip', form = 'latest' }",
            "would put the default variant's archive there",
        ),
        ("{ path = '{variant}', form = 'json' }", "JSON in place of"),
    ] {
        project.write(
            "publish.toml",
            format!("store.url = 'public'\nalias = [{aliases}]"),
        );
        project.nw(2, "import --in-place").warns(cause);
        assert_eq!(project.fingerprint("public"), before, "{aliases}");
    }
}

#[test]
fn an_alias_at_the_default_variants_page_needs_its_variant_if_the_store_has_others() {
    let project = Project::with_config("store.url = 'public'\nalias = [{ path = 'nightly' }]");
    let add_page = |folder: &str, variant: &str| {
        let name = format!("p-1.dev20260601+{variant}-py3-none-any.whl");
        project.wheel(&name, "", "");
        project.write(&format!("public/{folder}/p/index.html"), link(&name, ""));
        project.sh(&format!("mv {name} public/{folder}/p"));
    };
    add_page("nightly", "cu129");
    add_page("pull/7", "pr7.cu129");
    project.nw(0, "import --in-place --dry-run");
    add_page("nightly/cu130", "cu130");
    project
        .nw(2, "import --in-place")
        .warns("give that alias `variant = \"cu129\"`");
}

#[test]
fn the_old_latest_archive_is_kept_and_a_dropped_alias_is_named() {
    let project = with_old_index();
    project.replace(
        "publish.toml",
        "alias = [",
        "alias = [{ path = 'sdk.tgz', form = 'latest' }, ",
    );
    project.write("public/sdk.tgz", "The last old archive");
    project.nw(0, "import --in-place");
    project.upload_nights("2026-06-03");
    assert_eq!(
        project.read("public/records/replaced/sdk.tgz"),
        "The last old archive"
    );
    project.sh("nightwheel prune; nightwheel verify; test -f public/records/replaced/sdk.tgz");

    project.replace("publish.toml", "links.html", "other.html");
    project.wheel("q-1-py3-none-any.whl", "", "");
    project
        .nw(0, "upload --dry-run q-1-*")
        .warns("`links.html` is no longer set");
}

#[test]
fn a_folder_that_only_the_web_server_lists_is_adopted() {
    const LISTED: &str = "q-1.dev20260601+cpu-py3-none-any.whl";
    let project = with_old_index();
    project.wheel(LISTED, "", "");
    project.wheel("stray-1-py3-none-any.whl", "", "");
    project.sh("mkdir public/whl/cpu/q; mv q-* stray-* public/whl/cpu/q");
    project
        .nw(0, "import --in-place")
        .prints("imported 3 files");
    project.wheel("q-1-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-03 --variant cpu q-1-*");
    let page = project.read("public/whl/cpu/q/index.html");
    assert!(page.contains(LISTED) && page.contains("dev20260603"));
    project.nw(0, "verify --deep");
}

#[cfg(unix)]
#[test]
fn a_latest_archive_that_is_a_symbolic_link_is_replaced_and_its_target_stays() {
    let project = with_old_index();
    project.replace(
        "publish.toml",
        "alias = [",
        "alias = [{ path = 'sdk.tgz', form = 'latest' }, ",
    );
    project.write("public/sdk-0601.tgz", "The last old archive");
    project.sh("ln -s sdk-0601.tgz public/sdk.tgz");
    project.nw(0, "import --in-place");
    project.upload_nights("2026-06-03");
    project.sh("tar tzf public/sdk.tgz; nightwheel verify");
    assert_eq!(project.read("public/sdk-0601.tgz"), "The last old archive");
}

#[test]
fn an_alias_with_a_mistyped_path_is_named() {
    let project = with_old_index();
    project.replace("publish.toml", "whl/{variant}", "wheel/{variant}");
    project
        .nw(0, "import --in-place --dry-run")
        .warns("has the address of `whl/cpu/p/index.html`")
        .warns("at `wheel/{variant}` fits nothing");
}

#[test]
fn remove_takes_the_duplicates_of_an_adopted_file() {
    let project = with_old_index();
    project.wheel(NEW, "another build", "");
    project.sh(&format!(
        "cd public; mkdir -p whl/cu126/p pulls/7 pulls/8 other; mv ../{NEW} pulls/8; touch other/ledger.json
         for folder in whl/cu126/p pulls/7 other; do cp whl/cpu/{NEW} $folder; done"
    ));
    project.write("public/whl/cu126/p/index.html", link(NEW, ""));
    project.replace("publish.toml", "{ path = 'whl/{variant}' }, ", "");
    project.nw(0, "import --in-place");
    let places = || {
        let found = project.sh(&format!("cd public; find * -name '{NEW}' | sort"));
        Vec::from_iter(found.out.lines().map(|it| it.replace(NEW, "")))
    };
    project
        .nw(0, &format!("remove {NEW} --dry-run"))
        .prints("would remove the duplicate whl/cu126/p/");
    assert_eq!(places().len(), 5);
    project.nw(0, &format!("remove {NEW} --reason leak"));
    assert_eq!(places(), ["other/", "pulls/8/"]);
}

#[test]
fn an_undone_yank_leaves_an_adopted_night_complete() {
    let project = Project::with_config("store.url = 'public'");
    for name in ["p-1.dev20260601", "q-1.dev20260601", "p-1.dev20260602"] {
        project.wheel(&format!("{name}-py3-none-any.whl"), name, "");
    }
    project.sh("mkdir public; mv *.whl public; nightwheel import --in-place");
    for name in ["p", "q"] {
        project.wheel(&format!("{name}-1-py3-none-any.whl"), "", "");
    }
    project.nw(0, "upload --date 2026-06-03 p-1-* q-1-*");
    project.sh("nightwheel yank 2026-06-02 --reason mistake; nightwheel yank --undo 2026-06-02");
    assert_eq!(project.nw(0, "verify --json").json()["problems"], json!([]));
}
