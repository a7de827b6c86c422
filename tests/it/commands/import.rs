//! `import`: an index, a page of links, a folder, a bucket or another channel is adopted byte for byte.

use serde_json::{Value, json};

use crate::support::minio::Minio;
use crate::support::web::{WebServer, response};
use crate::support::{PURE_WHEEL, Project};

const OLD: &str = "torchy-2.0.dev20260601+cu126-py3-none-any.whl";
const NEW: &str = "torchy-2.0.dev20260602+cu126-py3-none-any.whl";
const HELPER: &str = "MarkupSafer-2.1.5-py3-none-any.whl";

fn new_channel() -> Project {
    Project::with_config("store.url = 'public'")
}

fn files_of(project: &Project, date: &str) -> Vec<Value> {
    let manifest = project.json(&format!("public/nights/{date}/manifest.json"));
    manifest["files"].as_array().unwrap().clone()
}

/// Returns a project with an index in the shape that CUDA builds have.
fn with_old_index() -> Project {
    let project = new_channel();
    for name in [OLD, NEW] {
        project.wheel(name, "import markupsafer", "Requires-Dist: MarkupSafer\n");
    }
    project.wheel(HELPER, "", "");
    project.add_upstream(&[OLD], &json!({ "yanked_reason": "it <crashes>" }));
    project.add_upstream(&[NEW, HELPER], &json!({ "requires_python": ">=3.8" }));
    project.sh("touch -d 2026-05-20T12:00:00Z upstream/packages/*");
    project
}

#[test]
fn tools_a_lock_file_made_against_the_old_index_installs_from_the_new_one() {
    need!("dumb-pypi", "pip", "uv");
    let project = with_old_index();
    let old = project.serve_folder("upstream");
    project.sh(&format!(
        "echo torchy | uv pip compile - --generate-hashes --index-url {}/simple -o lock.txt",
        old.url
    ));
    assert!(
        project
            .read("lock.txt")
            .contains("torchy==2.0.dev20260602+cu126")
    );

    project
        .nw(0, &format!("import {}/simple", old.url))
        .prints("imported 3 files of 3 nights");
    drop(old);
    let new = project.serve("");
    project.sh(&format!(
        "pip install --require-hashes -r lock.txt --target by-pip --index-url {0}/cu126/simple
        uv pip install --require-hashes -r lock.txt --target by-uv --index-url {0}/cu126/simple
        for tool in pip uv; do PYTHONPATH=by-$tool python3 -c 'import torchy'; done",
        new.url
    ));

    let yanked = &files_of(&project, "2026-06-01")[0];
    assert_eq!(
        (&yanked["yanked"], &yanked["variant"]),
        (&json!("it <crashes>"), &json!("cu126"))
    );
    // A version with no date goes by its upload time, and the name keeps its capitals.
    let helper = &files_of(&project, "2026-05-20")[0];
    assert_eq!(
        (&helper["name"], &helper["uploaded"]),
        (&json!(HELPER), &json!("2026-05-20T12:00:00Z"))
    );
    assert_eq!(helper["requires_python"], ">=3.8");
    let stored = format!("public/{}", helper["path"].as_str().unwrap());
    assert!(stored.ends_with(HELPER));
    assert_eq!(
        project.read_bytes(&stored),
        project.read_bytes(&format!("upstream/packages/{HELPER}"))
    );
    project.nw(0, "verify --deep");
    project.nw(0, &format!("yank {HELPER}"));
    project.sh("rm public/ledger.json; nightwheel recover; nightwheel verify --deep");
}

#[test]
fn tools_a_second_run_takes_only_what_is_new_and_follows_yanks() {
    need!("dumb-pypi");
    let project = with_old_index();
    let old = project.serve_folder("upstream");
    let import = format!("import --json {}/simple/", old.url);
    project.nw(0, &import);
    let before = project.fingerprint("public");
    assert_eq!(project.nw(0, &import).json()["known"], 3);
    assert_eq!(project.fingerprint("public"), before);

    let newest = "torchy-2.0.dev20260603+cu126-py3-none-any.whl";
    project.wheel(newest, "", "");
    project.add_upstream(&[newest], &json!({}));
    project.sh(&format!("mv upstream/packages/{NEW} .; : >log"));
    project.add_upstream(&[NEW], &json!({ "yanked_reason": "slow" }));
    let report = project.nw(0, &import).json();
    assert_eq!(
        (&report["imported"][0]["name"], &report["yanked"]),
        (&json!(newest), &json!([NEW]))
    );
    assert_eq!(project.read("log").matches("GET /packages/").count(), 1);
    assert_eq!(files_of(&project, "2026-06-02")[0]["yanked"], "slow");
}

#[test]
fn tools_a_dry_run_and_the_filters_fetch_nothing_else() {
    need!("dumb-pypi");
    let project = with_old_index();
    let old = project.serve_folder("upstream");
    let source = format!("{}/simple", old.url);
    project
        .nw(0, &format!("import --dry-run {source}"))
        .prints(HELPER)
        .prints("would import 3 files");
    assert_eq!(project.fingerprint("public"), "");
    assert!(!project.read("log").contains("GET /packages/"));

    project
        .nw(2, &format!("import --project nothing {source}"))
        .warns("has no wheels");
    project
        .nw(
            0,
            &format!("import --project 'Torch*' --since 2026-06-02 {source}"),
        )
        .prints("imported 1 file ");
    assert_eq!(project.read("log").matches("GET /packages/").count(), 1);
}

#[test]
fn tools_a_file_that_cannot_be_taken_costs_only_itself() {
    need!("dumb-pypi");
    let project = with_old_index();
    project.write("broken-1.0-py3-none-any.whl", "no zip file");
    project.wheel("absent-1.0-py3-none-any.whl", "", "");
    project.add_upstream(
        &["broken-1.0-py3-none-any.whl", "absent-1.0-py3-none-any.whl"],
        &json!({}),
    );
    project.sh(&format!(
        "echo >>upstream/packages/{OLD}; rm upstream/packages/absent*"
    ));
    let old = project.serve_folder("upstream");
    let report = project
        .nw(1, &format!("import --json {}/simple", old.url))
        .warns("404")
        .warns("not a zip file")
        .json();
    assert_eq!(report["imported"].as_array().unwrap().len(), 2);
    assert_eq!(report["failed"].as_array().unwrap().len(), 3);
    assert!(!project.exists("public/nights/2026-06-01"));
    project.nw(0, "verify --deep");
}

#[test]
fn tools_a_false_tag_is_reported_and_kept() {
    need!("cc");
    let project = new_channel();
    let name = "fast-1.0.dev20260601-py3-none-manylinux_2_17_aarch64.whl";
    project.sh("echo 'int f() { return 1; }' | cc -xc - -shared -fPIC -o fast.so");
    project.wheel_from_files(name, "fast.so");
    project.sh(&format!(
        "mkdir -p 'old wheels/déjà'; mv {name} 'old wheels/déjà'"
    ));
    project
        .nw(0, "import 'old wheels'")
        .warns("is imported as it is")
        .warns("x86_64");
    assert_eq!(files_of(&project, "2026-06-01")[0]["name"], name);
}

#[test]
fn a_renamed_copy_with_the_same_upload_time_stays_a_file_of_its_own() {
    let project = new_channel();
    let [first, second, third] =
        ["py3", "py2", "py2.py3"].map(|tag| format!("twin-1.0.dev20260601-{tag}-none-any.whl"));
    project.wheel(&first, "", "");
    project.sh(&format!(
        "mkdir old; mv {first} old; cd old; cp -p {first} {second}; cp -p {first} {third}"
    ));
    project.nw(0, "import old").prints("imported 3 files");
    // Returns whether each link to the file is yanked.
    let links_to = |name: &str| -> Vec<bool> {
        let page = project.read("public/simple/twin/index.html");
        let links = page.lines().filter(|line| line.contains(name));
        links.map(|line| line.contains("data-yanked")).collect()
    };

    project.nw(0, &format!("yank {second}"));
    assert_eq!(
        [&first, &second, &third].map(|name| links_to(name)),
        [[false], [true], [false]]
    );
    project.nw(0, &format!("remove {first} --reason leaked"));
    assert_eq!(
        [&first, &second, &third].map(|name| links_to(name)),
        [vec![], vec![true], vec![false]]
    );
    project.nw(0, "verify --deep");
    project.sh("rm public/ledger.json; nightwheel recover; nightwheel verify --deep");
    assert_eq!(files_of(&project, "2026-06-01").len(), 2);
}

#[test]
fn a_page_of_links_and_a_json_index_are_read() {
    let project = new_channel();
    project.wheel(OLD, "", "");
    project.wheel(NEW, "", "");
    project.sh(&format!("mkdir links; mv {OLD} links"));
    let links = project.serve_folder("links");
    project
        .nw(0, &format!("import {}", links.url))
        .prints("imported 1 file ");

    let file = json!({ "filename": NEW, "url": format!("/files/{NEW}"), "hashes": { "sha256": project.sha256(NEW) }, "upload-time": "2026-06-02T03:04:05.000006Z", "yanked": true });
    let bytes = project.read_bytes(NEW);
    let index = WebServer::start(move |request, _| {
        let page = |value: Value| {
            response(
                "200 OK",
                &["Content-Type: application/vnd.pypi.simple.v1+json"],
                value.to_string().as_bytes(),
            )
        };
        match request.target() {
            "/simple/" => page(
                json!({ "meta": { "api-version": "1.1" }, "projects": [{ "name": "Torchy" }] }),
            ),
            "/simple/torchy/" => {
                page(json!({ "meta": { "api-version": "1.1" }, "name": "torchy", "files": [file] }))
            }
            path if path.starts_with("/files/") => response("200 OK", &[], &bytes),
            _ => response("404 Not Found", &[], b""),
        }
    });
    project.nw(
        0,
        &format!(
            "import {}/simple/",
            index.url().replace("://", "://me:hunter2@")
        ),
    );
    let imported = &files_of(&project, "2026-06-02")[0];
    assert_eq!(
        (&imported["uploaded"], &imported["yanked"]),
        (&json!("2026-06-02T03:04:05.000006Z"), &json!(""))
    );
    assert!(
        index.requests_with("/files/")[0]
            .header("authorization")
            .is_some()
    );
    project.try_sh("grep -r hunter2 public").exits(1);
}

#[test]
fn what_retention_would_delete_is_not_fetched() {
    let project = Project::with_config("store.url = 'public'\nretention.nights = 2");
    for day in 1..=5 {
        project.wheel(&format!("p-1.0.dev2026060{day}-py3-none-any.whl"), "", "");
    }
    project.sh("mkdir links; mv *.whl links");
    let links = project.serve_folder("links");
    project
        .nw(0, &format!("import {}", links.url))
        .prints("imported 2 files")
        .prints("3 files: left out, because `[retention]`");
    assert_eq!(project.read("log").matches("GET /p-1.0").count(), 2);
    project.nw(0, "prune");
    assert_eq!(files_of(&project, "2026-06-04").len(), 1);
}

#[test]
fn tools_a_name_that_the_channel_has_with_other_bytes_is_refused() {
    need!("dumb-pypi");
    let project = with_old_index();
    project.wheel(NEW, "other = 1", "");
    project.nw(0, &format!("upload --keep-version {NEW}"));
    project
        .nw(1, "import upstream/simple")
        .warns("other bytes under that name")
        .prints("imported 2 files");
    assert_eq!(
        files_of(&project, "2026-06-02")[0]["sha256"],
        project.sha256(NEW)
    );
    project.nw(2, "import public").warns("own channel");
    project.nw(2, "import nowhere").warns("there is no");
}

#[test]
fn tools_a_channel_moves_to_a_bucket_with_its_manifests_and_logs() {
    need!("minio", "curl");
    let recipe = format!(
        "version = '1'\nmatrix.platform = 'any'\nbuild.run = ['test ! -e ROOT/broken', 'echo compiling; mkdir out; date +%N >out/pkg.py']\nbuild.cache = false\n{PURE_WHEEL}\n[[archive]]\ndir = 'out'"
    );
    let old = Project::with_config("title = 'Ours'\nstore.url = 'public'").recipe("pkg", &recipe);
    old.sh("nightwheel publish --date 2026-06-01; nightwheel keep 2026-06-01; touch broken");
    old.nw(1, "publish --date 2026-06-02");

    let minio = Minio::start();
    let new = Project::on_s3(minio.port, "");
    let server = old.serve("");
    let import = format!("import {}", server.url);
    new.nw(0, &import).prints("imported 2 files");
    let manifest_in_bucket = |date: &str| {
        let mut manifest = minio
            .request("GET", &format!("/ch/nights/{date}/manifest.json"), "")
            .json();
        manifest["generation"].take();
        manifest
    };
    for date in ["2026-06-01", "2026-06-02"] {
        let mut original = old.json(&format!("public/nights/{date}/manifest.json"));
        for file in original["files"].as_array_mut().unwrap() {
            file["intake"] = "mirrored".into();
        }
        for key in ["jobs", "files", "sources"] {
            assert_eq!(manifest_in_bucket(date)[key], original[key]);
        }
    }
    new.nw(0, "logs --date 2026-06-01 pkg-any")
        .prints("compiling");
    let ledger = minio.request("GET", "/ch/ledger.json", "").json();
    assert_eq!(
        (
            &ledger["site"]["title"],
            &ledger["nights"]["2026-06-01"]["kept"]
        ),
        (&json!("Ours"), &json!(true))
    );

    // A mirror follows a night that is made good, and a file that is taken down.
    old.sh("rm broken; nightwheel publish --date 2026-06-02; nightwheel remove --reason leak pkg-1.dev20260601-py3-none-any.whl");
    new.nw(0, &import)
        .prints("imported 2 files")
        .warns("removed pkg-1.dev20260601");
    assert_eq!(manifest_in_bucket("2026-06-02")["jobs"][0]["outcome"], "ok");
    new.nw(0, "verify --deep");

    // A bucket of plain files is a source too.
    new.wheel(NEW, "", "");
    new.sh(&format!("curl -sf -T {NEW} 'http://127.0.0.1:{}/nightly/loose/{}' --aws-sigv4 aws:amz:us-east-1:s3 --user testkey:testsecret -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'", minio.port, NEW.replace('+', "%2B")));
    new.nw(0, "import s3://nightly/loose")
        .prints("imported 1 file ");
}
