//! `serve`: the simple API's redirects and content negotiation, HTTP features, and access control.

use crate::support::{Output, Project, Server};

/// A served channel with one wheel, behind the password `me:pw`.
struct Served {
    server: Server,
    project: Project,
    wheel_path: String,
}

impl Served {
    fn start() -> Self {
        let project = Project::new("");
        project.wheel("my_pkg-1-py3-none-any.whl", "", "");
        let uploaded = project.nw(0, "upload --json *.whl").json();
        Self {
            server: project.serve("--auth me:pw"),
            project,
            wheel_path: uploaded["files"][0]["path"].as_str().unwrap().to_owned(),
        }
    }

    /// Prints the response's status line, headers and body.
    fn curl(&self, options: &str, path: &str) -> Output {
        let url = &self.server.url;
        let command = format!("curl -si --path-as-is -u me:pw {options} {url}/{path}");
        self.project.sh(&command)
    }
}

#[test]
fn tools_a_wrong_password_is_refused() {
    need!("curl");
    let served = Served::start();
    served.curl("-u me:other", "simple/").prints("HTTP/1.1 401");
}

#[test]
fn verify_passes_with_the_password_in_the_url() {
    let served = Served::start();
    let url = served.server.url.replace("://", "://me:pw@");
    served.project.nw(0, &format!("verify --deep {url}"));
}

#[test]
fn tools_a_projects_name_is_redirected_to_its_normal_form() {
    need!("curl");
    Served::start()
        .curl("-L", "simple/My.Pkg")
        .prints("HTTP/1.1 301")
        .prints("Links for my-pkg");
}

#[test]
fn tools_the_accept_header_chooses_the_format() {
    need!("curl");
    let served = Served::start();
    let prefer_json = "-H 'Accept: text/html;q=0.1, application/vnd.pypi.simple.v1+json'";
    served
        .curl(prefer_json, "simple/my-pkg/")
        .prints(r#""api-version":"1.1""#)
        .prints(r#""size":"#)
        .prints(r#""upload-time":"#);
    served
        .curl("-H 'Accept: image/png'", "simple/")
        .prints("HTTP/1.1 406");
}

#[test]
fn tools_a_range_of_a_file_is_served() {
    need!("curl");
    let served = Served::start();
    served
        .curl("-r 0-1", &served.wheel_path)
        .prints("HTTP/1.1 206")
        .prints("\r\n\r\nPK");
    served
        .curl("-r 99999-", &served.wheel_path)
        .prints("HTTP/1.1 416");
}

#[test]
fn tools_a_file_that_the_client_has_is_not_sent_again() {
    need!("curl");
    let served = Served::start();
    let headers = served.curl("-I", &served.wheel_path).out;
    let etag = headers.lines().find_map(|line| line.strip_prefix("etag: "));
    let condition = format!("-H 'If-None-Match: {}'", etag.unwrap());
    served
        .curl(&condition, &served.wheel_path)
        .prints("HTTP/1.1 304");
}

#[test]
fn tools_nothing_can_be_written() {
    need!("curl");
    let served = Served::start();
    served
        .curl("-X PUT", &served.wheel_path)
        .prints("HTTP/1.1 405");
}

#[test]
fn tools_only_the_stores_own_objects_are_served() {
    need!("curl");
    let served = Served::start();
    served.project.sh("ln -s ../publish.toml public/link");
    for path in [
        "../publish.toml",
        "%2e%2e/publish.toml",
        "link",
        ".nightwheel/lock",
        "/etc/passwd",
        "files",
    ] {
        served.curl("", path).prints("HTTP/1.1 404");
    }
}

#[test]
fn a_client_command_takes_the_password_from_netrc_and_each_request_is_logged() {
    let served = Served::start();
    let status = format!("nightwheel status --channel {}", served.server.url);
    let user = Project::empty();
    user.try_sh(&status).exits(1).warns("401");
    user.write("netrc", "machine 127.0.0.1 login me password pw");
    user.sh(&format!("NETRC=$PWD/netrc {status}"));
    assert!(served.project.read("log").contains("GET /ledger.json 200"));
}

#[test]
fn tools_a_missing_page_is_explained() {
    need!("curl");
    Served::start()
        .curl("", "nights/2001-01-01/")
        .prints("HTTP/1.1 404")
        .prints("no such page");
}
