//! Signals, deadlines and silent connections. The waits here are long enough that only a hang fails
//! them; the `stopping` section of the benchmark measures the times.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::servers::{Minio, Web, answer};
use crate::support::{Project, Running, eventually};

/// Accepts every request, and never answers.
fn silent_server() -> Web {
    Web::start(|_, _| {
        std::thread::sleep(Duration::from_hours(1));
        Vec::new()
    })
}

fn exit_code(process: &mut Running) -> Option<i32> {
    eventually("the process ends", || {
        process.0.try_wait().unwrap().is_some()
    });
    process.wait()
}

#[test]
fn a_signal_ends_every_command_on_a_silent_store() {
    let commands = [
        "publish",
        "daemon",
        "upload p-1-*",
        "prune",
        "recover",
        "verify",
        "bisect --good 2026-06-01 --bad 2026-06-02 -- true",
    ];
    for command in commands {
        let server = silent_server();
        let project = Minio::project(server.port, "[schedule]\ncron = '0 2 * * *'")
            .recipe("p", "build.run = 'true'");
        project.wheel("p-1-py3-none-any.whl", "", "");
        let mut process = project.start(&format!("nightwheel {command}"), "log");
        eventually("it asks the store", || !server.seen("GET").is_empty());
        process.signal();
        assert_ne!(exit_code(&mut process), Some(0), "{command}");
        assert_eq!(
            server.seen("GET").len(),
            1,
            "`{command}` waited for the request to time out"
        );
    }
}

#[test]
fn the_deadline_ends_a_night_on_a_silent_store_and_people_are_told() {
    let (store, webhook) = (
        silent_server(),
        Web::start(|_, _| answer("200 OK", "", b"")),
    );
    let more = format!(
        "[schedule]\ndeadline = '3s'\n[[notify]]\nkind = 'webhook'\nurl = 'http://127.0.0.1:{}'",
        webhook.port
    );
    Minio::project(store.port, &more)
        .recipe("p", "build.run = 'true'")
        .nw(1, "publish")
        .warns("deadline passed");
    assert_eq!(
        (store.seen("GET").len(), webhook.seen("POST").len()),
        (1, 1)
    );
}

#[test]
fn the_deadline_ends_a_night_whose_source_download_and_webhook_are_silent() {
    let server = silent_server();
    let url = format!("http://127.0.0.1:{}", server.port);
    let fetch = format!(
        "build.run = 'true'\n[[fetch]]\nname = 'dep'\nurl = '{url}/dep'\nsha256 = '{}'",
        "0".repeat(64)
    );
    for recipe in [
        format!("build.run = 'true'\nsource.git = '{url}/a.git'"),
        fetch,
    ] {
        let project = Project::new(&format!(
            "[schedule]\ndeadline = '3s'\n[[notify]]\nkind = 'slack'\nurl = '{url}'"
        ));
        let project = project.recipe("p", &recipe);
        project
            .nw(1, "publish --date 2026-06-01")
            .warns("deadline passed")
            .warns("a notification was not sent");
        assert_eq!(
            project.json("public/status.json")["nights"][0]["state"],
            "failed"
        );
    }
    assert_eq!(server.seen("GET").len(), 2);
}

#[test]
fn a_connection_that_goes_silent_is_given_up_and_tried_again() {
    static HAS_HUNG: AtomicBool = AtomicBool::new(false);
    static PARTS: AtomicUsize = AtomicUsize::new(0);
    need!("minio");
    let minio = Minio::start();
    let port = minio.port;
    let proxy = Web::start(move |request, _| {
        if request.target().contains("/files/") && request.target().contains("partNumber=1") {
            PARTS.fetch_add(1, Ordering::SeqCst);
            if !HAS_HUNG.swap(true, Ordering::SeqCst) {
                std::thread::sleep(Duration::from_hours(1));
            }
        }
        request.forward(port)
    });
    let project = Minio::project(proxy.port, "");
    project.sh("mkdir sdk-1.0; head -c 20M /dev/urandom >sdk-1.0/weights");
    assert_eq!(
        exit_code(&mut project.start("nightwheel upload sdk-1.0", "log")),
        Some(0),
        "{}",
        project.read("log")
    );
    assert_eq!(PARTS.load(Ordering::SeqCst), 2);
    project.nw(0, "verify --deep");
}
