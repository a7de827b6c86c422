//! Every unexpected response that S3 or a gateway can send, at every request. The run must fail or
//! retry, and the channel must stay whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_channel::Channel;
use nightwheel_channel::verify::verify;
use parking_lot::Mutex;

use crate::support::channels::{june, open_channel, retention, upload, wheel_and_archive, yank};
use crate::support::fake_s3::{FakeS3, s3_error};
use crate::support::invariants::{assert_links_resolve, visible_state};
use crate::support::memory_store::{MemoryStore, TestClock};
use crate::support::minio::open_s3;
use crate::support::web::{Request, response};
use crate::support::{Project, test_size};

#[derive(Debug, Clone, Copy)]
enum Response {
    /// A status with a gateway's own HTML page.
    Gateway(u16),
    /// A status with S3's error code.
    S3(u16, &'static str),
}

const RESPONSES: [Response; 24] = [
    Response::Gateway(200),
    Response::Gateway(204),
    Response::S3(301, "PermanentRedirect"),
    Response::Gateway(302),
    Response::Gateway(304),
    Response::Gateway(400),
    Response::S3(400, "ExpiredToken"),
    Response::Gateway(401),
    Response::S3(403, "AccessDenied"),
    Response::Gateway(404),
    Response::S3(404, "NoSuchBucket"),
    Response::S3(404, "NoSuchKey"),
    Response::Gateway(405),
    Response::Gateway(408),
    Response::S3(409, "ConditionalRequestConflict"),
    Response::S3(412, "PreconditionFailed"),
    Response::Gateway(413),
    Response::S3(416, "InvalidRange"),
    Response::Gateway(429),
    Response::S3(500, "InternalError"),
    Response::S3(501, "NotImplemented"),
    Response::S3(503, "SlowDown"),
    Response::Gateway(504),
    Response::S3(507, "XMinioStorageFull"),
];

impl Response {
    fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Gateway(status) => response(&format!("{status} X"), &[], b"<html>gateway</html>"),
            Self::S3(status, code) => s3_error(status, code),
        }
    }
}

/// One request of a run, and the response that it gets in place of the right one.
#[derive(Debug, Clone)]
struct Fault {
    purpose: String,
    /// How many requests with this purpose come before it.
    index: u64,
    response: Response,
}

/// Describes a request without the digests, ids and numbers that differ between runs.
fn purpose(request: &Request) -> String {
    let words: Vec<&str> = request
        .target()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    let mut purpose = format!("{} {} ", request.method(), words.join("/"));
    for condition in ["if-match", "if-none-match"] {
        if request.header(condition).is_some() {
            purpose += condition;
        }
    }
    purpose
}

/// Makes the server inject `fault`. Returns a running count of its requests by purpose.
fn inject(server: &FakeS3, fault: Option<Fault>) -> Arc<Mutex<BTreeMap<String, u64>>> {
    let counts = Arc::new(Mutex::new(BTreeMap::new()));
    let shared_counts = counts.clone();
    server.set_hook(move |request, serve| {
        let purpose = purpose(request);
        let index = {
            let mut counts = shared_counts.lock();
            let count = counts.entry(purpose.clone()).or_insert(0);
            *count += 1;
            *count - 1
        };
        match &fault {
            Some(fault) if fault.purpose == purpose && fault.index == index => {
                // A gateway that times out has often passed the request on.
                if matches!(fault.response, Response::Gateway(504)) {
                    serve();
                }
                fault.response.to_bytes()
            }
            _ => serve(),
        }
    });
    counts
}

/// In a soak, returns every response for every request. Otherwise the first request of each purpose
/// gets two of the responses, and the next purpose gets the next two.
fn faults(request_counts: &BTreeMap<String, u64>) -> Vec<Fault> {
    let mut faults = Vec::new();
    let step = usize::try_from(test_size(12, 1)).unwrap();
    for (position, (purpose, &count)) in request_counts.iter().enumerate() {
        for index in 0..test_size(1, count) {
            for response in RESPONSES.into_iter().skip(position % step).step_by(step) {
                // A real deletion gets this response, so no client can tell that none happened.
                let is_success = matches!(response, Response::Gateway(..300));
                if !(purpose.starts_with("DELETE") && is_success) {
                    faults.push(Fault {
                        purpose: purpose.clone(),
                        index,
                        response,
                    });
                }
            }
        }
    }
    faults
}

/// Runs `work` on a channel of two nights, once for each fault. It returns whether it succeeded.
fn assert_survives_every_response(work: impl Fn(&Channel, &Project) -> bool) {
    let server = FakeS3::start();
    let project = Project::empty();
    let clock = TestClock::at("2026-06-20T00:00:00Z");
    let store = open_s3(server.port);
    let open = || open_channel(store.clone(), clock.clone());
    for night in [june(1), june(2)] {
        upload(&open(), night, &wheel_and_archive(&project, night, "cpu")).unwrap();
    }
    let before = server.objects();

    let request_counts = inject(&server, None);
    assert!(work(&open(), &project));
    let request_counts = request_counts.lock().clone();
    let expected = visible_state(&server.objects());
    assert!(request_counts.len() > 15);
    assert_ne!(expected, visible_state(&before));

    for fault in faults(&request_counts) {
        let context = format!("{fault:?}");
        server.edit(|objects| objects.clone_from(&before));
        inject(&server, Some(fault));
        let succeeded = work(&open(), &project);
        server.clear_hook();

        assert_links_resolve(&server.objects(), &context);
        if !succeeded {
            assert!(
                work(&open(), &project),
                "{context}: the next run failed too"
            );
        }
        assert_eq!(visible_state(&server.objects()), expected, "{context}");
        let copy = MemoryStore::new(server.objects(), &clock);
        let problems = verify(&copy.channel(), true).unwrap().problems;
        assert_eq!(problems, BTreeSet::new(), "{context}");
    }
}

#[test]
fn slow_an_upload_survives_every_response() {
    // It runs hundreds of times.
    assert_survives_every_response(|channel, project| {
        upload(
            channel,
            june(3),
            &wheel_and_archive(project, june(3), "cpu"),
        )
        .is_ok()
    });
}

#[test]
fn slow_a_yank_that_deletes_pages_survives_every_response() {
    // It runs hundreds of times.
    assert_survives_every_response(|channel, project| {
        let [_, archive] = wheel_and_archive(project, june(1), "cpu");
        yank(channel, june(1), &[archive]).is_ok()
    });
}

#[test]
fn slow_a_prune_survives_every_response() {
    // It runs hundreds of times.
    assert_survives_every_response(|channel, _| {
        channel.prune(&retention(1, 0), &[], false).is_ok()
    });
}
