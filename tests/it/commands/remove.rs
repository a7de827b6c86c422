//! `remove`: taking a file down at once.

use serde_json::json;

use crate::support::compilers::compile;
use crate::support::{PURE_WHEEL, Project};

#[test]
fn a_removed_file_is_gone_from_every_page_and_its_name_stays_reserved() {
    let project = Project::new("");
    project.upload_nights("2026-06-0{1,2}");
    let digests = project.sh("sha256sum public/files/2026-06-02/*/*.{whl,gz} | cut -c-64");
    project
        .nw(
            0,
            "remove '*dev20260602*' --only-named --reason 'holds a <key>'",
        )
        .prints("removed p-1.dev20260602-py3-none-any.whl");

    let left = project.fingerprint("public");
    assert!(digests.out.lines().all(|digest| !left.contains(digest)));
    assert_eq!(project.fingerprint("public/files/2026-06-02"), "");
    assert!(!project.read("public/simple/p/index.html").contains("0602"));
    let latest = project.json("public/latest/sdk-any.json");
    assert_eq!(latest["date"], "2026-06-01");
    project.nw(0, "verify --deep");

    // A retry of the job that leaked it must not put it back.
    let upload = "upload --date 2026-06-02 p-1-py3-none-any.whl";
    project.nw(2, upload).warns("removed");
    project.wheel("p-1-py3-none-any.whl", "clean = 1", "");
    project.nw(1, upload);
    project
        .nw(0, &format!("{upload} --force"))
        .prints("p-1.dev20260602-1-py3-none-any.whl");
    project.nw(0, "verify --deep");
}

/// Returns a project whose wheel holds the file `value`, which is no part of its source, and its own version.
fn packing_a_leak() -> Project {
    let recipe = format!(
        r#"
        version = "1"
        version_file = [{{ path = "version.py", pattern = "= '(.*)'" }}]
        build.run = "mkdir out; cp version.py ROOT/value out; cat out/value"
        {PURE_WHEEL}"#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    project.write("recipes/pkg/version.py", "__version__ = '1'\n");
    project.write("value", "hunter2");
    project
}

/// Returns the files below these folders that hold `hunter2`, also inside a wheel.
fn holders(project: &Project, folders: &str) -> String {
    let script = format!(
        "grep -rl hunter2 {folders} || [ $? = 1 ]
        for wheel in $(find {folders} -name '*.whl'); do
            unzip -p $wheel >unzipped
            if grep -q hunter2 unzipped; then echo $wheel; fi
        done"
    );
    project.sh(&script).out
}

#[test]
fn tools_the_contents_go_from_every_night_and_no_later_one_brings_them_back() {
    need!("unzip");
    let project = packing_a_leak();
    project.sh("nightwheel publish --date 2026-06-01; nightwheel publish --date 2026-06-02");
    project.nw(0, "publish --date 2026-06-03 --force");
    let before = project.fingerprint("public");
    project
        .nw(0, "remove 'pkg-1.dev20260602*' --dry-run")
        .prints("would remove pkg-1.dev20260601-py3-none-any.whl, which has the same contents")
        .prints("would remove pkg-1.dev20260603")
        .prints("would remove the log nights/2026-06-01/logs/pkg-")
        .prints("caches may serve");
    assert_eq!(project.fingerprint("public"), before);

    project.nw(0, "remove 'pkg-1.dev20260602*' --reason leak");
    assert_eq!(holders(&project, "public"), "");
    project
        .try_sh("nightwheel status")
        .prints("has not been built again");
    let status = project.read("public/status.json");
    assert!(status.contains(r#""last_good": null"#), "{status}");
    project.nw(0, "verify --deep");

    project
        .nw(1, "publish --date 2026-06-04 --force")
        .warns("which was removed");
    assert_eq!(holders(&project, "public"), "");
    project.write("value", "clean");
    project.nw(0, "publish --date 2026-06-05");
}

#[test]
fn another_file_of_the_same_job_is_named_in_a_warning() {
    let project = packing_a_leak();
    project.append(
        "recipes/pkg/recipe.toml",
        "\n[[archive]]\nname = 'sdk'\ndir = 'out'",
    );
    project.nw(0, "publish");
    project
        .nw(0, "remove '*.whl' --dry-run")
        .warns(".tar.gz` was made by the same job");
}

#[test]
fn only_named_allows_removed_contents_again() {
    let project = Project::new("");
    project.upload_nights("2026-06-0{1,2}");
    project.nw(0, "remove 'p-1.dev20260602*' --reason mistake");
    let upload = "upload --date 2026-06-03 p-1-py3-none-any.whl";
    project.nw(2, upload).warns("--only-named");
    project.nw(0, "remove 'p-1.dev20260602*' --only-named --reason mistake");
    project.nw(0, upload);
}

#[test]
fn contents_are_barred_in_a_store_whose_records_have_no_digest_of_them() {
    let project = Project::with_config("store.url = 'public'");
    project.sh("cp -r $REPO/tests/stores/format-1 public");
    project.sh(r#"sed -i 's/"public_key": ".*"/"public_key": null/' public/ledger.json"#);
    let wheel = project
        .sh("find public/files -name '*.whl' | sort | tail -1")
        .out;
    let wheel = wheel.trim();
    project.sh(&format!(
        "cp {wheel} .; nightwheel remove {wheel} --reason leak"
    ));
    project.nw(0, "verify --deep");
    project
        .nw(2, "upload --force *.whl")
        .warns("has the contents of");
}

#[test]
fn tools_a_debug_file_goes_with_the_last_wheel_that_needs_it() {
    need!("cc");
    let project = compile("so lib.so 'int f(void) { return 1; }' -g -Wl,--build-id");
    project.wheel_from_files("p-1-py3-none-linux_x86_64.whl", "p/lib.so=lib.so");
    project.sh("for day in 1 2; do nightwheel upload --symbols --date 2026-06-0$day *.whl; done");
    let remove = |day| {
        project.nw(
            0,
            &format!("remove 'p-1.dev2026060{day}*' --only-named --reason leak --json"),
        )
    };
    assert_eq!(remove(1).json()["debug_files"], json!([]));
    assert_ne!(project.fingerprint("public/symbols"), "");
    assert_eq!(remove(2).json()["debug_files"].as_array().unwrap().len(), 1);
    assert_eq!(project.fingerprint("public/symbols"), "");
}

#[test]
fn no_manifest_or_record_keeps_a_removed_wheels_requirements() {
    let project = Project::new("");
    project.wheel(
        "p-1-py3-none-any.whl",
        "",
        "Requires-Dist: d @ https://x:hunter2@127.0.0.1/d.whl\n",
    );
    project.sh("nightwheel upload *.whl; nightwheel remove 'p-*' --reason leak");
    assert_eq!(holders(&project, "public"), "");
}

#[test]
fn a_staged_copy_goes_too() {
    let project = packing_a_leak();
    project.append(
        "recipes/pkg/recipe.toml",
        "[[test]]\nrun = 'test $NIGHTLY_DATE = 2026-06-01'",
    );
    project.nw(0, "publish --date 2026-06-01");
    project.nw(1, "publish --date 2026-06-02 --force");
    project
        .nw(0, "remove 'pkg-*' --reason leak")
        .prints("removed the staged copy");
    assert_eq!(project.fingerprint(".nightwheel/unpublished/staging"), "");
    assert_eq!(project.fingerprint(".nightwheel/built"), "");
}

#[test]
fn a_log_goes_from_the_store_its_pages_and_its_mirror() {
    let recipe = "check = [{ name = 'lint', run = 'cat ROOT/value; false' }]\nbuild.run = 'true'";
    let project = Project::new("")
        .recipe("a", recipe)
        .recipe("b", "build.run = 'cat ROOT/value; false'");
    project.write("value", "hunter2");
    project.nw(1, "publish --date 2026-06-01");
    let mirror = Project::new("");
    let import = format!("import {}/public", project.root.display());
    mirror.nw(0, &import);
    assert_ne!(holders(&mirror, "public"), "");

    project
        .nw(1, "remove --log c --reason leak")
        .warns("no log of `c`");
    project.nw(
        0,
        "remove --log 'b-*' --log a.lint --date 2026-06-01 --reason leak",
    );
    mirror.nw(0, &import);
    for channel in [&project, &mirror] {
        assert_eq!(holders(channel, "public"), "");
        channel.nw(0, "logs 'b-*'").prints("its log was removed");
        channel.nw(0, "verify --deep");
    }
}

#[test]
fn tools_a_mirror_removes_its_copy_of_a_night_that_the_source_has_pruned() {
    need!("unzip");
    let source = packing_a_leak();
    source.append("publish.toml", "[retention]\nnights = 1\ngrace = '0s'");
    source.sh("nightwheel publish --date 2026-06-01");
    let mirror = Project::new("");
    let import = format!("import {}/public", source.root.display());
    mirror.nw(0, &import);

    source.nw(0, "publish --date 2026-06-02");
    assert!(!source.exists("public/files/2026-06-01"));
    source.nw(0, "remove 'pkg-1.dev20260602*' --reason leak");
    mirror
        .nw(0, &format!("{import} --since 2026-06-02"))
        .warns("as the source has");
    assert_eq!(holders(&mirror, "public"), "");
}

#[test]
fn removing_an_unknown_file_changes_nothing() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    let before = project.fingerprint("public");
    project
        .nw(1, "remove 'p-*' other.whl --reason leak")
        .warns("other.whl");
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn recover_does_not_bring_a_removed_file_back() {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project.nw(0, "remove 'p-*' --reason leak");
    project.sh("rm -r public/ledger.json public/records/ledgers");
    project.nw(0, "recover");
    project.nw(0, "verify --deep");
    project.nw(2, "upload --date 2026-06-01 p-1-py3-none-any.whl");
}
