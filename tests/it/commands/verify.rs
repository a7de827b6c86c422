//! `verify`: finding damage in a store or in the way that it is served, and `--repair`.

use crate::support::Project;
use crate::support::web::{WebServer, response};

fn one_night() -> Project {
    let project = Project::new("");
    project.upload_nights("2026-06-01");
    project
}

/// Returns a channel of one night, after running `script` on it.
fn damaged_by(script: &str) -> Project {
    let project = one_night();
    project.sh(script);
    project
}

#[test]
fn a_missing_file_is_found() {
    damaged_by("rm public/files/*/*/*.whl")
        .nw(1, "verify")
        .prints("is missing");
}

#[test]
fn a_file_of_the_wrong_size_is_found() {
    damaged_by("truncate -s 9 public/files/*/*/*.whl")
        .nw(1, "verify")
        .prints("has 9 bytes");
}

#[test]
fn a_changed_byte_is_found_by_a_deep_check() {
    damaged_by("printf X | dd of=$(ls public/files/*/*/*.whl) conv=notrunc")
        .nw(1, "verify --deep")
        .prints("has sha256");
}

#[test]
fn an_edited_index_page_is_found() {
    damaged_by("sed -i /whl/d public/simple/p/index.html")
        .nw(1, "verify")
        .prints("not what the ledger says");
}

#[test]
fn repair_writes_missing_pages_again() {
    let project = damaged_by("rm -r public/{nights,latest,index.html}; echo >public/status.json");
    project.nw(1, "verify").prints("is missing");
    project.nw(0, "verify --repair --deep");
}

#[test]
fn a_damaged_file_is_restored_by_the_command_that_verify_suggests() {
    let project = damaged_by("echo >>$(ls public/files/*/*/*.gz)");
    project.nw(1, "verify").prints("`upload --force`");
    project.nw(0, "upload --date 2026-06-01 --force sdk-1.0");
    project.nw(0, "verify --deep").prints("2 files");
}

#[test]
fn slow_a_web_server_that_sends_the_wrong_headers_is_found() {
    let project = one_night();
    let root = project.root.join("public");
    let server = WebServer::start(move |request, _| {
        let mut path = root.join(&request.target()[1..]);
        if request.target().ends_with('/') {
            path.push("index.html");
        }
        let headers = [
            "content-type: binary/octet-stream",
            "cache-control: max-age=86400",
        ];
        match std::fs::read(path) {
            Ok(bytes) => response("200 OK", &headers, &bytes),
            Err(_) => response("404 Not Found", &[], b""),
        }
    });
    project
        .nw(1, &format!("verify {}", server.url()))
        .prints("should be `text/html`")
        .prints("changes, but is served with");
}
