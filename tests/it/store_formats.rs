//! Stores that other releases wrote. `tests/stores` holds one of each format.

use crate::support::Project;

/// Returns a project whose store is a copy of the one for this format.
fn copy_of_format(format: u32) -> Project {
    let project = Project::new("");
    project.sh(&format!("cp -r $REPO/tests/stores/format-{format} public"));
    assert_eq!(project.json("public/ledger.json")["format"], format);
    project
}

#[test]
fn pip_installs_from_a_store_of_format_1() {
    need!("pip");
    copy_of_format(1)
        .sh("pip install --target site -i file://$PWD/public/simple demo")
        .prints("demo-1.0.dev20260603+cpu");
}

#[test]
fn a_store_of_format_1_is_whole_and_takes_new_files() {
    let project = copy_of_format(1);
    project
        .nw(0, "verify --deep --key $REPO/tests/stores/format-1.pub")
        .prints("ok: 4 nights, 6 files");
    // The fixture's secret key is not in the repository, so the copy goes on unsigned.
    project.sh(r#"sed -i 's/"public_key": ".*"/"public_key": null/' public/ledger.json"#);
    project.upload_nights("2026-06-03");
    project.nw(0, "verify --repair --deep").prints("8 files");
}

#[test]
fn a_store_of_each_format_is_recovered_whole() {
    for format in [1, 2] {
        let project = copy_of_format(format);
        let key = format!("$REPO/tests/stores/format-{format}.pub");
        project
            .nw(0, &format!("verify --deep --key {key}"))
            .prints("ok: 4 nights");
        // Release 0.1.0 wrote one more attribute.
        let list = r#"sed -n 's/ data-dist-info-metadata="[^"]*"//; /whl/p' public/simple/demo/index.html"#;
        let links = || project.sh(list).out;
        let before = links();
        // The fixture's secret key is not in the repository, so the copy goes on unsigned.
        project.sh("rm -rf .state public/{ledger.json,records/ledgers,records/*.minisig}");
        project.nw(0, "recover");
        project.nw(0, "verify --deep");
        assert_eq!(links(), before);
    }
}

/// Runs `script` on a new channel. Expects an upload to stop with `error`, and to change nothing.
#[track_caller]
fn assert_left_alone_after(script: &str, error: &str) {
    let project = Project::new("");
    project.upload_nights("2026-06-03");
    project.sh(script);
    let before = project.fingerprint("public");
    project.nw(2, "upload sdk-1.0").warns(error);
    assert_eq!(project.fingerprint("public"), before);
}

#[test]
fn an_unsigned_store_that_claims_a_newer_format_is_left_alone() {
    let script = r#"sed -i 's/"format": 1/"format": 2/' public/ledger.json"#;
    assert_left_alone_after(script, "format 2");
}

#[test]
fn an_index_without_a_ledger_is_left_alone() {
    assert_left_alone_after("rm public/ledger.json", "no `ledger.json`");
}
