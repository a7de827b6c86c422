//! Signals, timeouts, deadlines and silent connections.
//!
//! The waits here are so long that only a hang fails them. The `stopping` section of the benchmark
//! measures the times.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::minio::Minio;
use crate::support::web::{Request, WebServer, response};
use crate::support::{EMPTY_BUILD, Project, eventually, is_alive};

/// Returns a recipe whose build starts a process that ignores SIGTERM, and writes its id to `pid`.
fn stubborn_recipe(timeout: &str) -> String {
    format!(
        r#"
        [build]
        timeout = "{timeout}"
        run = '''
            (trap "" TERM; sleep 600) &
            echo $! >ROOT/pid
            wait
        '''
        "#
    )
}

#[test]
fn slow_a_timeout_ends_the_steps_whole_process_group() {
    // It waits for the timeout, and then for SIGKILL.
    let project = Project::new("").recipe("pkg", &stubborn_recipe("1s"));
    project.nw(1, "publish").warns("timed out after 1s");
    eventually("the grandchild ends", || !is_alive(&project.read("pid")));
}

#[test]
fn slow_the_deadline_ends_the_steps_whole_process_group() {
    // It waits for the deadline, and then for SIGKILL.
    let schedule = r#"
        [schedule]
        deadline = "2s"
    "#;
    let project = Project::new(schedule).recipe("pkg", &stubborn_recipe("1h"));
    project.nw(1, "publish").warns("deadline passed");
    eventually("the grandchild ends", || !is_alive(&project.read("pid")));
}

#[test]
fn killing_nightwheel_ends_the_steps_whole_process_group() {
    let project = Project::new("").recipe("pkg", &stubborn_recipe("1h"));
    let publisher = project.spawn("nightwheel publish");
    eventually("the build starts", || project.count_lines("pid") == 1);
    publisher.kill();
    eventually("the grandchild ends", || !is_alive(&project.read("pid")));
}

/// Starts a server that accepts every request, and never responds.
fn silent_server() -> WebServer {
    WebServer::start(|_, _| {
        std::thread::sleep(Duration::from_hours(1));
        Vec::new()
    })
}

#[test]
fn slow_a_signal_ends_every_command_on_a_silent_store() {
    // Each command first gives its request some time to finish.
    let schedule = r#"
        [schedule]
        cron = "0 2 * * *"
    "#;
    for command in [
        "publish",
        "daemon",
        "upload p-1-*",
        "prune",
        "recover",
        "verify",
        "bisect --good 2026-06-01 --bad 2026-06-02 -- true",
    ] {
        let store = silent_server();
        let project = Project::on_s3(store.port, schedule).recipe("p", EMPTY_BUILD);
        project.wheel("p-1-py3-none-any.whl", "", "");
        let mut process = project.spawn(&format!("nightwheel {command}"));
        eventually("it asks the store", || {
            !store.requests_with("GET").is_empty()
        });
        process.send_sigterm();
        assert_ne!(process.wait_with_timeout(), Some(0), "{command}");
        assert!(
            !has_repeated_request(&store),
            "`{command}` waited for a request to time out"
        );
    }
}

fn has_repeated_request(server: &WebServer) -> bool {
    let requests = server.requests_with("GET");
    let targets: HashSet<_> = requests.iter().map(Request::target).collect();
    targets.len() < requests.len()
}

/// Returns config for a deadline of three seconds, and a notification of this kind.
fn deadline_and_notification(kind: &str, url: &str) -> String {
    format!(
        r#"
        [schedule]
        deadline = "3s"

        [[notify]]
        kind = "{kind}"
        url = "{url}"
        "#
    )
}

#[test]
fn slow_the_deadline_ends_a_night_on_a_silent_store_and_a_notification_is_sent() {
    // It waits for the deadline.
    let store = silent_server();
    let webhook = WebServer::start(|_, _| response("200 OK", &[], b""));
    let config = deadline_and_notification("webhook", &webhook.url());
    Project::on_s3(store.port, &config)
        .recipe("p", EMPTY_BUILD)
        .nw(1, "publish")
        .warns("deadline passed");
    assert!(!store.requests_with("GET").is_empty() && !has_repeated_request(&store));
    assert_eq!(webhook.requests_with("POST").len(), 1);
}

/// Expects the deadline to end a night in which the recipe and the notification wait for `server`.
#[track_caller]
fn assert_deadline_ends_the_night(server: &WebServer, recipe: &str) {
    let config = deadline_and_notification("slack", &server.url());
    let project = Project::new(&config).recipe("p", recipe);
    project
        .nw(1, "publish --date 2026-06-01")
        .warns("deadline passed")
        .warns("a notification was not sent");
    let status = project.json("public/status.json");
    assert_eq!(status["nights"][0]["state"], "failed");
    assert_eq!(server.requests_with("GET").len(), 1);
}

#[test]
fn slow_the_deadline_ends_a_night_whose_git_server_and_webhook_are_silent() {
    // It waits for the deadline, and then for the notification to time out.
    let server = silent_server();
    let url = server.url();
    let recipe = format!(
        r#"
        build.run = "true"
        source.git = "{url}/a.git"
        "#
    );
    assert_deadline_ends_the_night(&server, &recipe);
}

#[test]
fn slow_the_deadline_ends_a_night_whose_download_and_webhook_are_silent() {
    // It waits for the deadline, and then for the notification to time out.
    let server = silent_server();
    let url = server.url();
    let digest = "0".repeat(64);
    let recipe = format!(
        r#"
        build.run = "true"

        [[fetch]]
        name = "dep"
        url = "{url}/dep"
        sha256 = "{digest}"
        "#
    );
    assert_deadline_ends_the_night(&server, &recipe);
}

#[test]
fn tools_idle_a_request_that_stalls_times_out_and_is_retried() {
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    need!("minio", "curl");
    let minio = Minio::start();
    let port = minio.port;
    let proxy = WebServer::start(move |request, _| {
        let target = request.target();
        let is_first_part = target.contains("/files/") && target.contains("partNumber=1");
        if is_first_part && TRIES.fetch_add(1, Ordering::SeqCst) == 0 {
            std::thread::sleep(Duration::from_hours(1));
        }
        request.forward(port)
    });
    let project = Project::on_s3(proxy.port, "");
    project.sh("mkdir sdk-1.0; head -c 20M /dev/urandom >sdk-1.0/weights");
    let mut uploader = project.spawn("nightwheel upload sdk-1.0");
    let code = uploader.wait_with_timeout();
    assert_eq!(code, Some(0), "{}", project.read("log"));
    assert_eq!(TRIES.load(Ordering::SeqCst), 2);
    project.nw(0, "verify --deep");
}
