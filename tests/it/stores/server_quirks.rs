//! The ways in which S3 servers, their policies and old installers differ, played by proxies in front of MinIO.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::Project;
use crate::support::fake_s3::s3_error;
use crate::support::minio::Minio;
use crate::support::web::{Request, WebServer, free_port, response, wait_for_port};

/// Starts a proxy that gives the answers of `quirk`, and forwards the other requests. The project has the folder `sdk-1.0`.
fn behind_proxy(
    minio: &Minio,
    quirk: impl Fn(&Request) -> Option<Vec<u8>> + Send + Sync + 'static,
) -> (Project, WebServer) {
    let port = minio.port;
    let proxy = WebServer::start(move |request, _| {
        quirk(&request).unwrap_or_else(|| request.forward(port))
    });
    let project = Project::on_s3(proxy.port, "");
    project.write("sdk-1.0/x", "");
    (project, proxy)
}

fn publish_two_nights(project: &Project) {
    project.sh("nightwheel upload --date 2026-06-01 sdk-1.0; nightwheel upload --date 2026-06-02 sdk-1.0; nightwheel verify --deep");
}

#[test]
fn tools_a_server_that_wants_etags_without_quotes_is_probed_only_once() {
    need!("minio", "curl");
    let minio = Minio::start();
    let (project, proxy) = behind_proxy(&minio, |request| {
        request
            .header("if-match")?
            .contains('"')
            .then(|| s3_error(412, "PreconditionFailed"))
    });
    publish_two_nights(&project);
    let probes = proxy.requests_with("PUT /nightly/ch/probes/").len();
    assert!(probes > 0);
    project.nw(0, "upload --date 2026-06-03 sdk-1.0");
    assert_eq!(proxy.requests_with("PUT /nightly/ch/probes/").len(), probes);
}

#[test]
fn tools_a_server_that_refuses_checksums_and_copies_no_parts_needs_no_settings() {
    need!("minio", "curl");
    let minio = Minio::start();
    let (project, _proxy) = behind_proxy(&minio, |request| {
        let copies_a_part = request.header("x-amz-copy-source").is_some()
            && request.target().contains("partNumber");
        (copies_a_part || request.header("x-amz-checksum-sha256").is_some())
            .then(|| s3_error(501, "NotImplemented"))
    });
    project.nw(0, "check").prints("checksums: no");
    publish_two_nights(&project);
}

#[test]
fn tools_a_copy_that_meets_409_starts_a_new_upload() {
    need!("minio", "curl");
    let minio = Minio::start();
    let has_refused = Arc::new(AtomicBool::new(false));
    let (project, proxy) = behind_proxy(&minio, move |request| {
        let completes = request.method() == "POST" && request.target().contains("uploadId");
        (completes && !has_refused.swap(true, Ordering::SeqCst))
            .then(|| s3_error(409, "ConditionalRequestConflict"))
    });
    project.nw(0, "upload sdk-1.0");
    assert_eq!(proxy.requests_with("?uploads").len(), 2);
}

#[test]
fn the_right_region_is_named() {
    let server = WebServer::start(|_, _| {
        response(
            "301 Moved Permanently",
            &["x-amz-bucket-region: eu-north-1"],
            b"",
        )
    });
    let output = Project::on_s3(server.port, "").try_sh("nightwheel check");
    assert_ne!(output.warns("set `region = \"eu-north-1\"`").code, 0);
}

#[test]
fn tools_aws_ca_bundle_is_trusted() {
    need!("minio", "curl", "openssl");
    let port = free_port();
    let project = Project::with_config(&format!(
        "[store]\nurl = 's3://nightly'\nendpoint = 'https://127.0.0.1:{port}'"
    ));
    project.sh("mkdir -p certs data/nightly
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout certs/private.key -out certs/public.crt -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false");
    let _server = project.spawn(&format!(
        "env MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
            minio server --quiet --certs-dir certs --address 127.0.0.1:{port} data"
    ));
    wait_for_port(port);
    project.write("sdk-1.0/x", "");
    project.sh("AWS_CA_BUNDLE=certs/public.crt nightwheel upload sdk-1.0");
    project
        .try_sh("nightwheel verify")
        .exits(1)
        .warns("certificate");
    project
        .try_sh("AWS_CA_BUNDLE=publish.toml nightwheel verify")
        .exits(1)
        .warns("`AWS_CA_BUNDLE` is not");
}

#[test]
fn tools_a_policy_at_which_uv_gives_up_is_reported_and_the_one_from_init_is_not() {
    need!("minio", "curl", "uv", "dumb-pypi");
    let minio = Minio::start();
    // MinIO answers 404 whatever the policy, so this answers as AWS does.
    let (port, may_list) = (minio.port, Arc::new(AtomicBool::new(false)));
    let aws = WebServer::start({
        let may_list = may_list.clone();
        move |request, _| match request.forward(port) {
            answer if answer.starts_with(b"HTTP/1.1 404") && !may_list.load(Ordering::SeqCst) => {
                s3_error(403, "AccessDenied")
            }
            answer => answer,
        }
    });
    let url = format!("{}/nightly/ch", aws.url());
    let project = Project::empty();
    project.nw(0, "init --store s3://nightly/ch");
    project.replace(
        "publish.toml",
        "[store]",
        &format!("[store]\nendpoint = 'http://127.0.0.1:{port}'\npublic_url = '{url}'"),
    );
    project.wheel("other-1.0-py3-none-any.whl", "", "");
    project.add_upstream(&["other-1.0-py3-none-any.whl"], &serde_json::json!({}));
    project.wheel("p-1.0-py3-none-any.whl", "", "Requires-Dist: other\n");
    project.nw(0, "upload p-1.0-*");
    let install =
        format!("uv pip install --target site --index {url}/simple --index-url upstream/simple p");
    let verify = format!("verify {url}");
    let policy = project.read("policy-for-readers.json");
    minio.request("PUT", "?policy=", &policy).exits(0);

    assert_ne!(project.try_sh(&install).warns("403").code, 0);
    project
        .nw(0, "check")
        .warns("uv cannot install any dependency");
    project
        .nw(0, &verify)
        .prints("uv cannot install any dependency");

    may_list.store(policy.contains("s3:ListBucket"), Ordering::SeqCst);
    project.sh(&install);
    assert!(!project.nw(0, "check").err.contains("uv cannot"));
    let verdict = project.nw(0, &verify);
    assert!(!verdict.out.contains("uv cannot"), "{verdict}");
}

#[test]
fn tools_the_pip_of_python_3_9_installs_a_wheel_whose_name_is_not_normalised() {
    need!(".tools/old-pip");
    let project = Project::new("");
    project.wheel("My_Lib-1.0-py3-none-any.whl", "", "");
    project.nw(0, "upload --date 2026-06-01 My_Lib-*");
    let server = project.serve_folder("public");
    project
        .sh(&format!("$REPO/.tools/old-pip/bin/pip install --target site --index-url {}/simple my-lib==1.0.dev20260601", server.url))
        .prints("Successfully installed");
}
