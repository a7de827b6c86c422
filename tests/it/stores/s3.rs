//! The binary against a real S3 server: concurrent uploads, crashes, and faulty proxies.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::fake_s3::s3_error;
use crate::support::minio::Minio;
use crate::support::web::{Request, WebServer, response};
use crate::support::{Project, eventually, filter_snapshots, test_size};

/// Writes the wheels `p-1.0`, `p-1.1` and so on.
fn write_wheels(project: &Project, count: u64) {
    for minor in 0..count {
        project.wheel(&format!("p-1.{minor}-py3-none-any.whl"), "", "");
    }
}

/// Verifies the channel as its users see it, and returns how many files it has.
#[track_caller]
fn verified_files(project: &Project, minio: &Minio) -> u64 {
    let output = project.nw(0, &format!("verify --deep --json {}", minio.url()));
    output.json()["files"].as_u64().unwrap()
}

#[test]
fn tools_wrong_credentials_and_a_missing_bucket_are_named() {
    need!("minio", "curl");
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "");
    write_wheels(&project, 1);
    project
        .try_sh("AWS_SECRET_ACCESS_KEY=wrong nightwheel upload p-*")
        .exits(2)
        .warns("refused the credentials");
    project.replace("publish.toml", "s3://nightly", "s3://nowhere");
    project
        .nw(2, "upload p-*")
        .warns("the bucket `nowhere` does not exist");
}

#[test]
fn tools_check_reports_what_the_server_supports() {
    need!("minio", "curl");
    let minio = Minio::start();
    let output = Project::on_s3(minio.port, "").nw(0, "check");
    let (_, about_the_store) = output.out.split_once("store: ").unwrap();
    let _filters = filter_snapshots();
    insta::assert_snapshot!(about_the_store, @r"
    s3://nightly/ch
      conditional writes: yes; any number of machines may publish at once
      checksums: yes; the store refuses damaged uploads
      keys that end in /: yes; pip can use the bucket's own address
      anonymous reads: yes; anyone can install
    ");
}

#[test]
fn tools_sixteen_uploaders_at_once_lose_nothing_in_a_bucket_or_a_folder() {
    need!("minio", "curl");
    let minio = Minio::start();
    for project in [Project::on_s3(minio.port, ""), Project::new("")] {
        write_wheels(&project, 16);
        let mut uploaders = Vec::new();
        for minor in 0..16 {
            let variant = minor % 3;
            let command = format!("nightwheel upload --variant v{variant} p-1.{minor}-*");
            uploaders.push(project.spawn(&command));
        }
        for mut uploader in uploaders {
            assert_eq!(uploader.wait(), Some(0), "{}", project.read("log"));
        }
        let verdict = project.nw(0, "verify --deep --json").json();
        assert_eq!(verdict["files"], 16);
        assert_eq!(verdict["problems"], serde_json::json!([]));
    }
}

#[test]
fn tools_a_reader_can_install_whenever_publishers_are_killed() {
    need!("minio", "curl", "uv");
    let minio = Minio::start();
    let project = Project::on_s3(minio.port, "");
    let kills = test_size(25, 200);
    write_wheels(&project, kills + 1);
    let start = Instant::now();
    project.nw(0, "upload p-1.0-*");
    let upload_time = start.elapsed();

    let index = format!("{}/simple", minio.url());
    let install = format!("uv pip install --reinstall --target site --index-url {index} p");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                project.sh(&install);
            }
        });
        let mut random = fastrand::Rng::with_seed(7);
        for minor in 1..=kills {
            let uploader = project.spawn(&format!("nightwheel upload p-1.{minor}-*"));
            std::thread::sleep(upload_time.mul_f64(random.f64() * 1.5));
            uploader.kill();
        }
        is_done.store(true, Ordering::SeqCst);
    });
    verified_files(&project, &minio);
    project.nw(0, "upload p-*.whl");
    assert_eq!(verified_files(&project, &minio), kills + 1);
}

/// Flips a bit near the end.
fn corrupt(bytes: &mut [u8]) {
    if let Some(index) = bytes.len().checked_sub(6) {
        bytes[index] ^= 1;
    }
}

/// Forwards the request with this index to `port`, and about one time in four gets it wrong.
/// `faults` counts those in a row for each request, so that none fails often enough to be given up.
fn forward_unreliably(
    mut request: Request,
    index: usize,
    port: u16,
    faults: &Mutex<HashMap<String, u8>>,
) -> Vec<u8> {
    let mut fate = fastrand::Rng::with_seed(index as u64).u8(..20);
    {
        let mut faults = faults.lock();
        let count = faults
            .entry(format!("{} {}", request.method(), request.target()))
            .or_default();
        if fate < 5 && *count < 2 {
            *count += 1;
        } else {
            (fate, *count) = (u8::MAX, 0);
        }
    }
    match fate {
        0 => Vec::new(),
        1 => s3_error(503, "SlowDown"),
        2 => {
            request.forward(port);
            Vec::new()
        }
        3 if request.method() == "PUT" => {
            corrupt(&mut request.body);
            request.forward(port)
        }
        4 if request.method() == "GET" && request.target().contains(".json") => {
            let mut bytes = request.forward(port);
            if bytes.starts_with(b"HTTP/1.1 200") {
                corrupt(&mut bytes);
            }
            bytes
        }
        _ if request.target().contains("partNumber=2") && index < 100 => {
            // This is longer than the SDK's stall protection would wait.
            std::thread::sleep(Duration::from_secs(7));
            request.forward(port)
        }
        _ => request.forward(port),
    }
}

#[test]
fn tools_a_proxy_that_drops_delays_corrupts_and_throttles_changes_nothing() {
    need!("minio", "curl");
    let minio = Minio::start();
    let port = minio.port;
    let faults = Mutex::default();
    let proxy =
        WebServer::start(move |request, index| forward_unreliably(request, index, port, &faults));
    let project = Project::on_s3(proxy.port, "");
    let wheels = test_size(3, 40);
    write_wheels(&project, wheels);
    project.sh(r"
        mkdir sdk-1.0
        head -c 20M /dev/urandom >sdk-1.0/weights
        nightwheel upload sdk-1.0
        for wheel in *.whl; do nightwheel upload $wheel; done
    ");
    assert_eq!(verified_files(&project, &minio), wheels + 1);

    let count = |text| proxy.requests_with(text).len();
    assert_eq!(count("aws-chunked"), 0);
    let below_prefix = count(" /nightly/ch/") + count("prefix=ch");
    assert_eq!(count(" /nightly/"), below_prefix);
}

/// A proxy in front of MinIO that can be told to fail some requests.
struct FaultyProxy {
    server: WebServer,
    is_failing: Arc<AtomicBool>,
}

impl FaultyProxy {
    /// While the proxy is failing, each request that `matches` gets the response `failure`.
    fn start(minio: &Minio, matches: fn(&Request) -> bool, failure: Vec<u8>) -> Self {
        let port = minio.port;
        let is_failing = Arc::new(AtomicBool::new(false));
        let flag = is_failing.clone();
        let server = WebServer::start(move |request, _| {
            if flag.load(Ordering::SeqCst) && matches(&request) {
                failure.clone()
            } else {
                request.forward(port)
            }
        });
        Self { server, is_failing }
    }

    fn set_failing(&self, is_failing: bool) {
        self.is_failing.store(is_failing, Ordering::SeqCst);
    }

    /// Returns a project that reaches its store through the proxy, and has the wheel `p-1`.
    fn project(&self) -> Project {
        let project = Project::on_s3(self.server.port, "");
        project.wheel("p-1-py3-none-any.whl", "", "");
        project
    }
}

#[test]
fn tools_an_interrupted_run_builds_and_sends_nothing_twice() {
    need!("minio", "curl");
    let recipe = r#"
        version = "1"
        build.run = "echo >>ROOT/builds; mkdir o; head -c 35M /dev/urandom >o/x"

        [[archive]]
        dir = "o"
        format = "tar.zst"
    "#;
    let minio = Minio::start();
    let is_third_part = |request: &Request| request.target().contains("partNumber=3");
    let proxy = FaultyProxy::start(&minio, is_third_part, Vec::new());
    let project = proxy.project().recipe("p", recipe);
    proxy.set_failing(true);
    let publisher = project.spawn("nightwheel publish");
    eventually("the third part is tried again and again", || {
        proxy.server.requests_with("partNumber=3").len() > 3
    });
    publisher.kill();

    proxy.set_failing(false);
    project.nw(0, "publish");
    project.nw(0, "verify --deep");
    assert_eq!(project.count_lines("builds"), 1);
    assert_eq!(proxy.server.requests_with("partNumber=2").len(), 1);
}

#[test]
fn tools_a_server_that_ignores_conditions_is_refused_unless_the_config_accepts_that() {
    need!("minio", "curl");
    let minio = Minio::start();
    let port = minio.port;
    let proxy = WebServer::start(move |request, _| {
        let bytes = request.forward(port);
        if bytes.starts_with(b"HTTP/1.1 412") {
            response("200 OK", &[], b"")
        } else {
            bytes
        }
    });
    let project = Project::on_s3(proxy.port, "");
    project.write("sdk-1.0/x", "");
    project.nw(1, "check").prints("conditional writes: no");
    project
        .nw(2, "upload sdk-1.0")
        .warns("conditional_writes = false");

    project.append("publish.toml", "conditional_writes = false");
    project.append("publish.toml", "checksums = false");
    project.nw(0, "upload --date yesterday sdk-1.0");
    project.nw(0, "upload sdk-1.0");
    project.nw(0, "verify --deep");
}

fn writes_a_directory_key(request: &Request) -> bool {
    let path = request.target().split('?').next().unwrap();
    request.method() == "PUT" && path.ends_with('/')
}

#[test]
fn tools_idle_a_token_that_expires_fails_the_run_with_exit_code_1() {
    need!("minio", "curl");
    let minio = Minio::start();
    let proxy = FaultyProxy::start(
        &minio,
        writes_a_directory_key,
        s3_error(400, "ExpiredToken"),
    );
    let project = proxy.project();
    project.nw(0, "upload --date 2026-06-01 p-1-*");
    proxy.set_failing(true);
    project
        .nw(1, "upload --date 2026-06-02 p-1-*")
        .warns("ExpiredToken");
    proxy.set_failing(false);
    project.nw(0, "upload --date 2026-06-02 p-1-*");
    project
        .sh(&format!("curl -sf {}/simple/p/", minio.url()))
        .prints("dev20260602");
}

#[test]
fn tools_a_server_that_refuses_directory_keys_still_works() {
    need!("minio", "curl");
    let minio = Minio::start();
    let refusal = s3_error(400, "InvalidArgument");
    let proxy = FaultyProxy::start(&minio, writes_a_directory_key, refusal);
    let project = proxy.project();
    proxy.set_failing(true);
    project.nw(0, "upload p-1-*");
    project
        .sh(&format!("curl -sf {}/simple/p/index.html", minio.url()))
        .prints("p-1.dev");
}

#[test]
fn tools_an_upload_that_cannot_confirm_its_file_does_not_delete_it() {
    need!("minio", "curl");
    let minio = Minio::start();
    let checks_a_file =
        |request: &Request| request.method() == "HEAD" && request.target().contains("/files/");
    let proxy = FaultyProxy::start(&minio, checks_a_file, response("404 Not Found", &[], b""));
    let project = proxy.project();
    // With a checksum, the answer to the upload itself would confirm it.
    project.replace("publish.toml", "[store]", "[store]\nchecksums = false");
    project.nw(0, "upload p-1-*");
    proxy.set_failing(true);
    project.nw(1, "upload p-1-*").warns("did not arrive whole");
    assert!(
        proxy
            .server
            .requests_with("DELETE /nightly/ch/files/")
            .is_empty()
    );
    assert_eq!(verified_files(&project, &minio), 1);
}
