//! Every odd answer that a store or a gateway can give, at every request: the run fails or tries
//! again, and the channel stays whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nightwheel::channel::Channel;
use nightwheel::store::S3Store;
use nightwheel::verify::verify;

use crate::faults::{files, policy, yank};
use crate::support::invariants::{assert_links_hold, visible};
use crate::support::memory::{Memory, TestClock, channel, upload};
use crate::support::scripted_s3::{ScriptedS3, s3_error};
use crate::support::servers::{Minio, Request, Web, answer};
use crate::support::{Project, scale};

/// Statuses with S3's error code. An empty code stands for a gateway's own HTML page.
const ANSWERS: [(u16, &str); 24] = [
    (200, ""),
    (204, ""),
    (301, "PermanentRedirect"),
    (302, ""),
    (304, ""),
    (400, ""),
    (400, "ExpiredToken"),
    (401, ""),
    (403, "AccessDenied"),
    (404, ""),
    (404, "NoSuchBucket"),
    (404, "NoSuchKey"),
    (405, ""),
    (408, ""),
    (409, "ConditionalRequestConflict"),
    (412, "PreconditionFailed"),
    (413, ""),
    (416, "InvalidRange"),
    (429, ""),
    (500, "InternalError"),
    (501, "NotImplemented"),
    (503, "SlowDown"),
    (504, ""),
    (507, "XMinioStorageFull"),
];

fn odd_answer(status: u16, code: &str) -> Vec<u8> {
    if code.is_empty() {
        answer(&format!("{status} X"), "", b"<html>gateway</html>")
    } else {
        s3_error(status, code)
    }
}

/// What a request is for, without the digests, ids and numbers that differ between runs.
fn purpose(request: &Request) -> String {
    let words = request.target().split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    let conditions =
        ["if-match", "if-none-match"].map(|name| request.header(name).map_or("", |_| name));
    format!(
        "{} {} {}",
        request.method(),
        words.join("/"),
        conditions.concat()
    )
}

/// Runs `work` once for each answer at each of its requests. The quick size takes the first request of each purpose.
fn survives_every_answer(work: impl Fn(&Channel, &Project) -> bool) {
    let (server, project, clock) = (
        ScriptedS3::start(),
        Project::empty(),
        TestClock::at("2026-06-20T00:00:00Z"),
    );
    let store = Arc::new(S3Store::connect(&Minio::location(server.port)).unwrap());
    let open = || channel(store.clone(), clock.clone());
    for day in 1..=2 {
        upload(
            &open(),
            &format!("2026-06-0{day}"),
            &files(&project, day, "cpu"),
        )
        .unwrap();
    }
    let before = server.objects();
    let run = |target: Option<(String, u64, u16, &'static str)>| {
        let counts = Arc::new(Mutex::new(BTreeMap::<String, u64>::new()));
        let shared = counts.clone();
        server.edit(|objects| objects.clone_from(&before));
        server.set_hook(Some(Arc::new(move |request, serve| {
            let purpose = purpose(request);
            let count = *shared
                .lock()
                .unwrap()
                .entry(purpose.clone())
                .and_modify(|count| *count += 1)
                .or_default();
            match &target {
                Some((wanted, at, status, code)) if (wanted, *at) == (&purpose, count) => {
                    // A gateway that times out has often passed the request on.
                    if *status == 504 {
                        serve();
                    }
                    odd_answer(*status, code)
                }
                _ => serve(),
            }
        })));
        let succeeded = work(&open(), &project);
        server.set_hook(None);
        (succeeded, counts.lock().unwrap().clone())
    };
    let (succeeded, requests) = run(None);
    let expected = visible(&server.objects());
    assert!(succeeded && requests.len() > 15 && expected != visible(&before));

    for (purpose, last) in requests {
        for (at, (status, code)) in
            (0..=last.min(scale(0, u64::MAX))).flat_map(|at| ANSWERS.map(|answer| (at, answer)))
        {
            // This is what a real deletion answers, so nothing can tell that it did not happen.
            if purpose.starts_with("DELETE") && status < 300 {
                continue;
            }
            let when = format!("{status} {code} to request {at} of `{purpose}`");
            let (succeeded, _) = run(Some((purpose.clone(), at, status, code)));
            assert_links_hold(&server.objects(), &when);
            assert!(
                succeeded || work(&open(), &project),
                "{when}: the next run failed too"
            );
            assert_eq!(visible(&server.objects()), expected, "{when}");
            let verdict = verify(&Memory::new(server.objects(), &clock).channel(), true).unwrap();
            assert_eq!(verdict.problems, BTreeSet::new(), "{when}");
        }
    }
}

#[test]
fn an_upload_survives_every_answer() {
    survives_every_answer(|channel, project| {
        upload(channel, "2026-06-03", &files(project, 3, "cpu")).is_ok()
    });
}

#[test]
fn a_yank_that_deletes_pages_survives_every_answer() {
    survives_every_answer(|channel, project| {
        yank(channel, 1, &files(project, 1, "cpu")[1..], Some("bad")).is_ok()
    });
}

#[test]
fn a_prune_survives_every_answer() {
    survives_every_answer(|channel, _| channel.prune(&policy(1, 0), &[], false).is_ok());
}

/// A project on MinIO, behind a proxy that gives `reply` to the matching requests while the flag is set.
fn behind_proxy(
    minio: &Minio,
    matches: fn(&Request) -> bool,
    reply: Vec<u8>,
) -> (Project, Web, Arc<AtomicBool>) {
    let (port, is_broken) = (minio.port, Arc::new(AtomicBool::new(false)));
    let flag = is_broken.clone();
    let proxy = Web::start(move |request, _| {
        if flag.load(Ordering::SeqCst) && matches(&request) {
            reply.clone()
        } else {
            request.forward(port)
        }
    });
    let project = Minio::project(proxy.port, "");
    project.wheel("p-1-py3-none-any.whl", "", "");
    (project, proxy, is_broken)
}

fn writes_a_directory_key(request: &Request) -> bool {
    request.method() == "PUT" && request.target().split('?').next().unwrap().ends_with('/')
}

#[test]
fn a_token_that_expires_fails_the_run_with_exit_code_1() {
    need!("minio");
    let minio = Minio::start();
    let (project, _proxy, is_broken) = behind_proxy(
        &minio,
        writes_a_directory_key,
        s3_error(400, "ExpiredToken"),
    );
    project.nw(0, "upload --date 2026-06-01 p-1-*");
    is_broken.store(true, Ordering::SeqCst);
    project
        .nw(1, "upload --date 2026-06-02 p-1-*")
        .warns("ExpiredToken");
    is_broken.store(false, Ordering::SeqCst);
    project.nw(0, "upload --date 2026-06-02 p-1-*");
    project
        .sh(&format!("curl -sf {}/simple/p/", minio.url()))
        .prints("dev20260602");
}

#[test]
fn a_server_that_never_takes_directory_keys_still_works() {
    need!("minio");
    let minio = Minio::start();
    let (project, _proxy, is_broken) = behind_proxy(
        &minio,
        writes_a_directory_key,
        s3_error(400, "InvalidArgument"),
    );
    is_broken.store(true, Ordering::SeqCst);
    project.nw(0, "upload p-1-*");
    project
        .sh(&format!("curl -sf {}/simple/p/index.html", minio.url()))
        .prints("p-1.dev");
}

#[test]
fn a_failed_uploader_deletes_no_file() {
    need!("minio");
    let minio = Minio::start();
    let looks_at_a_file =
        |request: &Request| request.method() == "HEAD" && request.target().contains("/files/");
    let (project, proxy, is_broken) =
        behind_proxy(&minio, looks_at_a_file, answer("404 Not Found", "", b""));
    project.nw(0, "upload p-1-*");
    is_broken.store(true, Ordering::SeqCst);
    project.nw(1, "upload p-1-*").warns("did not arrive whole");
    assert!(proxy.seen("DELETE /nightly/ch/files/").is_empty());
    project.nw(0, &format!("verify --deep {}", minio.url()));
}
