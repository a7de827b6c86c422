//! `[[alias]]`: further addresses, which keep the promises of the other pages.

use serde_json::json;

use crate::support::Project;
use crate::support::invariants::{assert_links_resolve, objects_in};
use crate::support::minio::Minio;

const ALIASES: &str = r#"alias = [
    { path = "whl/{variant}" },
    { path = "all" },
    { path = "json", form = "json", variant = "cpu" },
    { path = "wheels.html", form = "links", project = "p", variant = "cpu" },
    { path = "windows", form = "links", platform = "windows-x86_64" },
    { path = "by-date/{date}/{variant}" },
    { path = "by-commit/{commit}.html", form = "links" },
    { path = "sdk/{variant}/sdk.tgz", form = "latest" },
    { path = "by-date/{date}/sdk.tar.gz", form = "latest" },
]"#;

fn commit(day: u8) -> String {
    day.to_string().repeat(40)
}

fn upload(project: &Project, day: u8, variant: &str) {
    project.wheel("p-1-py3-none-any.whl", &format!("DAY = {day}"), "");
    project.write("sdk-1.0/notes", format!("{variant} of day {day}"));
    project.nw(
        0,
        &format!(
            "upload --date 2026-06-0{day} --variant {variant} --commit {} p-1-* sdk-1.0",
            commit(day)
        ),
    );
}

/// Returns a channel with two nights of `p` and `sdk` in two variants, and a Windows wheel with no variant on the second.
fn two_nights() -> Project {
    let project = Project::with_config(&format!(
        "default_variant = 'cpu'\nstore.url = 'public'\n{ALIASES}"
    ));
    for (day, variant) in [(1, "cpu"), (1, "cu126"), (2, "cpu"), (2, "cu126")] {
        upload(&project, day, variant);
    }
    project.wheel("w-1-py3-none-win_amd64.whl", "", "");
    project.nw(
        0,
        &format!("upload --date 2026-06-02 --commit {} w-1-*", commit(2)),
    );
    project
}

/// Returns the project and version of each file on a page, with a `!` if it is yanked.
fn listed(project: &Project, page: &str) -> Vec<String> {
    let html = project.read(&format!("public/{page}"));
    let entry = |line: &str| {
        let name = line
            .split(['<', '>'])
            .nth(2)
            .unwrap()
            .split("-py3")
            .next()
            .unwrap();
        name.replace(".dev2026060", " ")
            + if line.contains("data-yanked") {
                "!"
            } else {
                ""
            }
    };
    html.lines()
        .filter(|it| it.contains("#sha256="))
        .map(entry)
        .collect()
}

fn notes_in(project: &Project, archive: &str) -> String {
    project
        .sh(&format!("tar xzOf public/{archive} --wildcards '*/notes'"))
        .out
}

#[track_caller]
fn assert_sound(project: &Project) {
    assert_links_resolve(&objects_in(&project.root.join("public")), "");
    project.nw(0, "verify --deep");
}

#[test]
fn slow_each_copy_lists_what_its_values_and_keys_choose() {
    let project = two_nights();
    assert_eq!(
        listed(&project, "whl/cu126/p/index.html"),
        ["p-1 1+cu126", "p-1 2+cu126"]
    );
    assert_eq!(listed(&project, "whl/cu126/w/index.html"), ["w-1 2"]);
    assert_eq!(listed(&project, "all/p/index.html").len(), 4);
    assert_eq!(listed(&project, "wheels.html"), ["p-1 1+cpu", "p-1 2+cpu"]);
    assert_eq!(
        listed(&project, "by-date/20260601/cpu/p/index.html"),
        ["p-1 1+cpu"]
    );
    assert_eq!(
        listed(&project, &format!("by-commit/{}.html", commit(2))),
        ["p-1 2+cpu", "p-1 2+cu126", "w-1 2"]
    );
    assert_eq!(notes_in(&project, "sdk/cu126/sdk.tgz"), "cu126 of day 2");
    assert_eq!(
        notes_in(&project, "by-date/20260601/sdk.tar.gz"),
        "cpu of day 1"
    );

    project.wheel("m-1-py3-none-macosx_11_0_arm64.whl", "", "");
    project
        .nw(0, "upload --date 2026-06-02 m-1-*")
        .warns("will not be at the alias `by-commit/{commit}.html`");
    assert_eq!(listed(&project, "windows/index.html").len(), 5);
    project
        .nw(2, "upload --commit abcdef1 m-1-*")
        .warns("needs the commit's whole hash");
    assert_sound(&project);
}

#[test]
fn slow_aliases_follow_yanks_removals_pruning_and_recovery() {
    let project = two_nights();
    project.nw(0, "yank 2026-06-02");
    assert_eq!(listed(&project, "wheels.html"), ["p-1 1+cpu", "p-1 2+cpu!"]);
    assert_eq!(
        listed(&project, "by-date/20260602/cpu/p/index.html"),
        ["p-1 2+cpu!"]
    );
    assert_eq!(notes_in(&project, "sdk/cpu/sdk.tgz"), "cpu of day 1");
    assert!(!project.exists("public/by-date/20260602/sdk.tar.gz"));
    project.sh("nightwheel yank 2026-06-02 --undo; nightwheel remove --reason leak 'w-*'");
    assert!(!project.exists("public/by-date/20260602/cpu/w/index.html"));
    assert_sound(&project);

    upload(&project, 3, "cpu");
    upload(&project, 3, "cu126");
    project.replace(
        "publish.toml",
        "alias = [",
        "retention = { nights = 1, grace = '0s' }\nalias = [",
    );
    project.nw(0, "prune");
    assert_eq!(listed(&project, "wheels.html"), ["p-1 3+cpu"]);
    assert!(!project.exists(&format!("public/by-commit/{}.html", commit(1))));
    assert!(!project.exists("public/by-date/20260601/cpu/index.html"));
    assert_sound(&project);

    project.sh("echo >>public/json/p/index.html; echo >public/sdk/cpu/sdk.tgz; rm public/by-date/20260603/cpu/index.html");
    let verdict = project.nw(1, "verify --json").json();
    let errors = verdict["problems"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["severity"] == "error");
    assert_eq!(
        Vec::from_iter(errors.map(|it| it["path"].as_str().unwrap())),
        [
            "by-date/20260603/cpu/index.html",
            "json/p/index.html",
            "sdk/cpu/sdk.tgz"
        ]
    );
    project.nw(0, "verify --repair");
    project.sh("rm public/ledger.json public/wheels.html public/files/2026-06-03/*/p-*cu126*.whl");
    project.nw(1, "recover").prints("is gone");
    assert_eq!(listed(&project, "wheels.html"), ["p-1 3+cpu"]);
    assert_sound(&project);
}

#[test]
fn slow_a_page_is_written_only_when_it_changes() {
    let project = two_nights();
    project.sh("find public -type f -exec touch -d 2020-01-01 {} +");
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.nw(
        0,
        &format!(
            "upload --date 2026-06-03 --variant cu126 --commit {} p-1-*",
            commit(3)
        ),
    );
    let written = project.sh("cd public; find all by-* json sdk wh* windows -type f -newermt 2021-01-01 | LC_ALL=C sort").out;
    assert_eq!(
        Vec::from_iter(written.lines()),
        [
            "all/p/index.html",
            &format!("by-commit/{}.html", commit(3)),
            "by-date/20260603/cu126/index.html",
            "by-date/20260603/cu126/p/index.html",
            "whl/cu126/p/index.html",
            "windows/index.html",
        ]
    );
}

#[test]
fn aliases_are_a_setting_of_the_channel() {
    let project = Project::with_config("store.url = 'public'");
    project.upload_nights("2026-06-01");
    project.append("publish.toml", "alias = [{ path = 'by-date/{date}' }]");
    project.nw(0, "settings").prints("by-date/{date} (simple)");
    project.write("publish.toml", "store.url = 'public'");
    project.upload_nights("2026-06-02");
    for day in [1, 2] {
        assert_eq!(
            listed(&project, &format!("by-date/2026060{day}/p/index.html")),
            [format!("p-1 {day}")]
        );
    }
    project.nw(0, "settings --unset alias");
    assert_eq!(project.fingerprint("public/by-date"), "");
}

#[test]
fn a_place_that_is_taken_is_refused_before_anything_is_written() {
    let project = Project::empty();
    project.wheel("p-1-py3-none-any.whl", "", "");
    project.write(
        "public/old/cpu/p/index.html",
        "<a href=p-0-py3-none-any.whl>p</a>",
    );
    project.write("public/wheels", "a file where a folder would be");
    project.write("public/sdk.zip", "");
    let before = project.fingerprint("public");
    for (aliases, cause) in [
        (
            "{ path = 'old/{variant}' }",
            "`old/cpu/p/index.html`, which nightwheel did not write",
        ),
        (
            "{ path = 'wheels', form = 'links' }",
            "`wheels`, which nightwheel did not write",
        ),
        (
            "{ path = 'sdk.zip', form = 'latest' }",
            "`sdk.zip`, which nightwheel did not write",
        ),
        ("{ path = 'cpu/simple' }", "a page or a folder of its own"),
        (
            "{ path = 'Latest/sdk.zip', form = 'latest' }",
            "the store needs that place",
        ),
        ("{ path = '../up' }", "below the store's root"),
        ("{ path = 'a.html' }", "an index is a folder"),
        ("{ path = 'sdk', form = 'latest' }", "which format"),
        (
            "{ path = 'a' }, { path = '/a/', form = 'json' }",
            "the same path",
        ),
    ] {
        project.write(
            "publish.toml",
            format!("store.url = 'public'\nalias = [{aliases}]"),
        );
        project.nw(2, "upload --variant cpu p-1-*").warns(cause);
        assert_eq!(project.fingerprint("public"), before, "{aliases}");
    }
}

#[test]
fn an_archive_that_misses_its_alias_for_its_format_is_named() {
    let project = Project::with_config(
        "store.url = 'public'\nalias = [{ path = 'sdk.zip', form = 'latest', project = 'sdk' }]",
    );
    project.write("sdk-1.0/notes", "");
    project.sh("tar czf sdk-1.0.tar.gz sdk-1.0; python3 -m zipfile -c sdk-1.0.zip sdk-1.0");
    let is_warned_of = |what: &str| {
        let output = project.nw(0, &format!("upload {what}"));
        output.err.contains("will not be at the alias `sdk.zip`")
    };
    assert!(!is_warned_of("--name other --version 1 sdk-1.0"));
    assert!(is_warned_of("sdk-1.0.tar.gz"));
    assert!(!project.exists("public/sdk.zip"));
    assert!(!is_warned_of("sdk-1.0.zip"));
    assert!(project.exists("public/sdk.zip"));
}

#[test]
fn an_archive_that_misses_its_alias_for_lack_of_a_variant_is_named() {
    let project = Project::with_config(
        "store.url = 'public'\nalias = [{ path = 'sdk/{variant}/sdk.tgz', form = 'latest' }]",
    );
    project.write("sdk-1.0/notes", "");
    project
        .nw(0, "upload sdk-1.0")
        .warns("because it has no variant");
    let output = project.nw(0, "upload --variant cpu sdk-1.0");
    assert!(!output.err.contains("will not be at the alias"), "{output}");
}

#[test]
fn a_commit_never_overwrites_what_is_not_its_own() {
    let project = Project::with_config(
        "store.url = 'public'\nalias = [{ path = '.' }, { path = 'sdk.tgz', form = 'latest' }]",
    );
    project.upload_nights("2026-06-01");
    project.write("public/docs/index.html", "A manual");
    for (name, cause) in [
        ("docs", "which nightwheel did not write"),
        ("files", "a folder of its own"),
        ("simple", "a folder of its own"),
    ] {
        project.wheel(&format!("{name}-1-py3-none-any.whl"), "", "");
        project.nw(1, &format!("upload {name}-1-*")).warns(cause);
    }
    project
        .nw(1, "upload --name other --version 1 sdk-1.0")
        .warns("fits the archives of both");
    assert_eq!(project.read("public/docs/index.html"), "A manual");
    assert_sound(&project);
}

#[test]
fn tools_installers_use_every_form_through_serve() {
    need!("pip", "uv");
    let project = two_nights();
    let server = project.serve("");
    let url = &server.url;
    for (options, variant) in [
        (format!("pip install --index-url {url}/json"), "cpu"),
        (format!("uv pip install --index-url {url}/json"), "cpu"),
        (
            format!("uv pip install --index-url {url}/whl/cu126"),
            "cu126",
        ),
        (
            format!("uv pip install --no-index --find-links {url}/windows"),
            "cu126",
        ),
    ] {
        project
            .sh(&format!(
                "rm -rf site; {options} --target site --pre p; ls site"
            ))
            .prints(&format!("p-1.dev20260602+{variant}.dist-info"));
    }
    let verdict = project.nw(0, &format!("verify --json {url}")).json();
    assert_eq!(verdict["problems"], json!([]));
}

#[test]
fn tools_a_json_alias_in_a_bucket_serves_uploaded_prior_to() {
    need!("minio", "curl", "pip");
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "[[alias]]\npath = 'json'\nform = 'json'");
    for day in [1, 2] {
        let file = format!("p-1.dev2026060{day}-py3-none-any.whl");
        project.wheel(&file, "", "");
        project.sh(&format!(
            "mkdir -p old; mv {file} old; touch -d 2026-06-0{day}T12:00:00Z old/{file}"
        ));
    }
    project.nw(0, "import old");
    let url = minio.url();
    project
        .sh(&format!("pip install --target site --index-url {url}/json --uploaded-prior-to 2026-06-02T00:00:00Z p"))
        .prints("Successfully installed p-1.dev20260601");
    assert_eq!(
        project.nw(0, &format!("verify --json {url}")).json()["problems"],
        json!([])
    );
}
