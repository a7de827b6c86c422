//! The binary against Azurite, SeaweedFS and a stand-in for Google Cloud, with no settings but the address.

use std::time::Instant;

use serde_json::json;

use crate::support::buckets::Bucket;
use crate::support::fake_s3::s3_error;
use crate::support::web::WebServer;
use crate::support::{PURE_WHEEL, Project, test_size};

/// Publishes, installs, races, kills and prunes. `serves_index` says whether pip can use the bucket's own URL.
fn assert_hosts_a_channel(bucket: &Bucket, serves_index: bool) {
    let project = bucket.project();
    project.append(
        "publish.toml",
        "[[alias]]\npath = 'json'\nform = 'json'\n[[alias]]\npath = 'wheels'\nform = 'links'",
    );
    let answer = if serves_index { "yes" } else { "no" };
    project
        .nw(0, "check")
        .prints("conditional writes: yes")
        .prints(&format!("keys that end in /: {answer}"));

    project.write("sdk-1.0/notes", "first");
    project.wheel("p-1.0-py3-none-any.whl", "", "");
    let start = Instant::now();
    project.nw(0, "upload --date 2026-06-01 --variant cpu p-1.0-* sdk-1.0");
    let upload_time = start.elapsed();
    let server = project.serve("");
    let url = if serves_index {
        bucket.public_url()
    } else {
        server.url.clone()
    };
    project.sh(&format!(
        "pip install --pre --target site --index-url {url}/cpu/simple p"
    ));

    project.write("sdk-1.0/notes", "second");
    project.nw(0, "upload --date 2026-06-02 --variant cpu sdk-1.0");
    project
        .sh(&format!(
            "curl -sf {url}/latest/sdk-any-cpu.tar.gz | tar xzO"
        ))
        .prints("second");

    let kills = test_size(8, 100);
    for minor in 1..=8 + kills {
        project.wheel(&format!("p-1.{minor}-py3-none-any.whl"), "", "");
    }
    let upload = |minor| {
        project.spawn(&format!(
            "nightwheel upload --date 2026-06-02 --variant cpu p-1.{minor}-*"
        ))
    };
    for mut racer in Vec::from_iter((1..=8).map(upload)) {
        assert_eq!(racer.wait(), Some(0), "{}", project.read("log"));
    }
    let verdict = project.nw(0, &format!("verify --deep --json {url}")).json();
    assert_eq!(
        (&verdict["files"], &verdict["problems"]),
        (&json!(11), &json!([]))
    );

    for kill in 1..=kills {
        let victim = upload(8 + kill);
        std::thread::sleep(upload_time.mul_f64(fastrand::f64()));
        victim.kill();
        project.nw(0, "verify");
    }
    project.sh("rm p-1.0-*; nightwheel upload --date 2026-06-02 --variant cpu p-*.whl; nightwheel remove --only-named --reason leak 'p-1.0.*'");
    project.sh("nightwheel prune; nightwheel recover --dry-run");
    let verdict = project.nw(0, "verify --deep --json").json();
    assert_eq!(verdict["files"], 10 + kills);
}

#[test]
fn tools_azure_hosts_a_channel() {
    need!("node", ".tools/node_modules/azurite", "curl", "pip");
    assert_hosts_a_channel(&Bucket::on_azurite(), true);
}

#[test]
fn tools_google_cloud_hosts_a_channel() {
    need!("curl", "pip");
    assert_hosts_a_channel(&Bucket::on_fake_gcs(), true);
}

#[test]
fn tools_seaweedfs_hosts_a_channel() {
    need!("weed", "curl", "pip");
    assert_hosts_a_channel(&Bucket::on_seaweedfs(), false);
}

#[test]
fn tools_wrong_credentials_and_a_missing_bucket_are_named_and_builds_get_no_credentials() {
    need!("node", ".tools/node_modules/azurite");
    for (bucket, variable) in [
        (Bucket::on_azurite(), "AZURE_STORAGE_KEY"),
        (Bucket::on_fake_gcs(), "GOOGLE_BEARER_TOKEN"),
    ] {
        let recipe = format!(
            "version = '1'\nbuild.run = ['test -z \"${{{variable}-}}\"', 'mkdir out; touch out/pkg.py']\n{PURE_WHEEL}"
        );
        let project = bucket.project().recipe("pkg", &recipe);
        project
            .try_sh(&format!("{variable}=d3Jvbmc= nightwheel publish"))
            .exits(2)
            .warns("refused the credentials")
            .warns("://`, set");
        project.nw(0, "publish");
        project.replace("publish.toml", "://nightly", "://nowhere");
        project
            .nw(2, "publish")
            .warns("the bucket `nowhere` does not exist");
    }
}

#[test]
fn tools_init_writes_each_providers_settings_and_access_rules() {
    need!(".tools/venv");
    for (store, file, text) in [
        (
            "s3://wheels/a/b/",
            "policy-for-publishers.json",
            "arn:aws:s3:::wheels/a/b/*",
        ),
        (
            "gs://wheels/a",
            "grant-access.sh",
            "gs://wheels --member allUsers",
        ),
        (
            "gs://wheels/a",
            "publish.toml",
            "\npublic_url = \"https://storage.googleapis.com/wheels/a\"",
        ),
        ("az://wheels", "grant-access.sh", "containers/'wheels'\n"),
    ] {
        let project = Project::empty();
        project.nw(0, &format!("init --store {store}"));
        assert!(project.read(file).contains(text), "{}", project.read(file));
        project.sh("[ ! -e grant-access.sh ] || shellcheck grant-access.sh");
    }
}

/// Returns a project on Google Cloud whose requests get `response` if their target contains `text`.
fn failing_at(text: &'static str, response: Vec<u8>) -> (Project, WebServer) {
    let mut bucket = Bucket::on_fake_gcs();
    let port = bucket.port;
    let proxy = WebServer::start(move |request, _| {
        if request.target().contains(text) {
            response.clone()
        } else {
            request.forward(port)
        }
    });
    bucket.endpoint = proxy.url();
    (bucket.project(), proxy)
}

#[test]
fn slow_idle_a_part_is_tried_twelve_times_and_the_others_are_sent_once() {
    // It waits between the tries.
    let (project, proxy) = failing_at("partNumber=2", s3_error(503, "SlowDown"));
    project.sh("mkdir sdk-1.0; head -c 17M /dev/urandom >sdk-1.0/weights");
    project.nw(1, "upload sdk-1.0").warns("503 SlowDown");
    let tries = |text| proxy.requests_with(text).len();
    assert_eq!((tries("partNumber=1"), tries("partNumber=2")), (1, 12));
}

#[test]
fn slow_a_first_listing_is_tried_five_times_unless_it_is_denied() {
    // It waits between the tries.
    for (status, message, tries) in [
        (503, "cannot reach the store", 5),
        (403, "refused the credentials", 1),
    ] {
        let (project, proxy) = failing_at("prefix=ch%2Frecords", s3_error(status, "Code"));
        project
            .try_sh("nightwheel recover --dry-run")
            .warns(message);
        assert_eq!(proxy.requests_with("prefix=ch%2Frecords").len(), tries);
    }
}
