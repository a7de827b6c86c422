//! One suite for both kinds of store, and real processes against a real S3 server.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nightwheel::model::{Digest, Key, Timestamp};
use nightwheel::store::{Condition, FolderStore, S3Store, Spool, Store, Written, in_parallel};

use crate::support::servers::{Minio, Web, answer};
use crate::support::{Project, eventually, scale};

fn key(text: &str) -> Key {
    text.parse().unwrap()
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn keeps_the_contract(store: &dyn Store) {
    let (page, tag) = (key("a/x+y é.json"), |key: &Key| {
        Condition::still(store.head(key).unwrap().map(|head| head.tag))
    });
    assert!(store.get(&page).unwrap().is_none());
    assert_eq!(
        store.put(&page, b"0", &Condition::Absent).unwrap(),
        Written::Done
    );
    assert_eq!(
        store.put(&page, b"1", &Condition::Absent).unwrap(),
        Written::Conflict
    );
    assert_eq!(
        store.put(&page, b"0", &Condition::Absent).unwrap(),
        Written::Done,
        "a retry loses to its own first try"
    );
    let stale = tag(&page);
    let count = |_: &u32| loop {
        let (bytes, tag) = store.get(&page).unwrap().unwrap();
        if store
            .put(
                &page,
                format!(
                    "{} {}",
                    String::from_utf8(bytes).unwrap(),
                    fastrand::u64(..)
                )
                .as_bytes(),
                &Condition::Unchanged(tag),
            )
            .unwrap()
            == Written::Done
        {
            return Ok::<_, ()>(());
        }
    };
    in_parallel(&[0; 32], 8, count).unwrap();
    assert_eq!(
        store
            .get(&page)
            .unwrap()
            .unwrap()
            .0
            .split(|byte| *byte == b' ')
            .count(),
        33
    );
    assert_eq!(
        store.put(&page, b"late", &stale).unwrap(),
        Written::Conflict
    );

    let (project, bytes, file, copy) = (
        Project::empty(),
        noise(40 << 20),
        key("files/big+1"),
        key("latest/big"),
    );
    project.write("big", &bytes);
    assert!(
        store
            .put_file(&file, &project.root.join("big"), Digest::of("other"))
            .is_err()
            && store.head(&file).unwrap().is_none()
    );
    store
        .put_file(&file, &project.root.join("big"), Digest::of(&bytes))
        .unwrap();
    assert_eq!(
        store.copy(&file, &copy, &Condition::Absent).unwrap(),
        Written::Done
    );
    assert_eq!(
        store.copy(&page, &copy, &Condition::Absent).unwrap(),
        Written::Conflict
    );
    assert_eq!(store.copy(&page, &copy, &stale).unwrap(), Written::Conflict);
    let mut end = Vec::new();
    store
        .open(&copy, 30 << 20)
        .unwrap()
        .unwrap()
        .read_to_end(&mut end)
        .unwrap();
    assert!(end == bytes[30 << 20..]);
    assert_eq!(
        store.copy(&page, &copy, &tag(&copy)).unwrap(),
        Written::Done
    );

    let long = Spool::fill(|out| out.write_all(&bytes[..3 * Spool::MOST_IN_MEMORY])).unwrap();
    assert_eq!(
        store.put_spool(&page, &long, &stale).unwrap(),
        Written::Conflict
    );
    assert_eq!(
        store.put_spool(&page, &long, &tag(&page)).unwrap(),
        Written::Done
    );
    assert!(store.get(&page).unwrap().unwrap().0 == bytes[..3 * Spool::MOST_IN_MEMORY]);

    in_parallel(&Vec::from_iter(0..1010), 8, |n| {
        store.put(&key(&format!("many/{n}")), b"", &Condition::Always)
    })
    .unwrap();
    store
        .delete(&key("many/0"))
        .and_then(|()| store.delete(&key("many/0")))
        .unwrap();
    assert_eq!(store.list("many/").unwrap().len(), 1009);
    assert_eq!(
        store
            .list_where("many/", &|entry| entry.key.as_str().ends_with("99"))
            .unwrap()
            .len(),
        10
    );
    assert_eq!(
        store.sweep_unfinished(Timestamp::MAX_UTC).unwrap(),
        0,
        "a failed upload is aborted"
    );
}

#[test]
fn a_folder_keeps_the_contract() {
    keeps_the_contract(&FolderStore::new(&Project::empty().root));
}

#[test]
fn s3_keeps_the_contract_and_old_uploads_are_swept_under_the_prefix_only() {
    need!("minio");
    let minio = Minio::start();
    let store = S3Store::connect(&Minio::location(minio.port)).unwrap();
    keeps_the_contract(&store);
    for path in ["/ch/files/x?uploads=", "/other/files/x?uploads="] {
        minio.request("POST", path, "").unwrap();
    }
    assert_eq!(store.sweep_unfinished(Timestamp::MIN_UTC).unwrap(), 0);
    assert_eq!(store.sweep_unfinished(Timestamp::MAX_UTC).unwrap(), 1);
}

fn wheels(project: &Project, count: u64) {
    (0..count).for_each(|n| project.wheel(&format!("p-1.{n}-py3-none-any.whl"), "", ""));
}

#[test]
fn sixteen_uploaders_at_once_lose_nothing() {
    need!("minio");
    let minio = Minio::start();
    for project in [Minio::project(minio.port, ""), Project::new("")] {
        wheels(&project, 16);
        let uploaders: Vec<_> = (0..16)
            .map(|n| {
                project.start(
                    &format!("nightwheel upload --variant v{} p-1.{n}-*", n % 3),
                    "log",
                )
            })
            .collect();
        assert!(
            uploaders
                .into_iter()
                .all(|mut uploader| uploader.wait() == Some(0)),
            "{}",
            project.read("log")
        );
        let verdict = project.nw(0, "verify --deep --json").json();
        assert_eq!(
            (
                verdict["files"].as_u64(),
                verdict["problems"].as_array().map(Vec::len)
            ),
            (Some(16), Some(0))
        );
    }
}

#[test]
fn a_reader_can_install_whenever_publishers_are_killed() {
    need!("minio", "uv");
    let (minio, kills) = (Minio::start(), scale(25, 200));
    let project = Minio::project(minio.port, "");
    wheels(&project, kills + 1);
    let start = std::time::Instant::now();
    project.nw(0, "upload p-1.0-*");
    let (usual, done) = (start.elapsed(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                project.sh(&format!(
                    "uv pip install --reinstall --target site --index-url {}/simple p",
                    minio.url()
                ));
            }
        });
        let mut random = fastrand::Rng::with_seed(7);
        for n in 1..=kills {
            let _uploader = project.start(&format!("nightwheel upload p-1.{n}-*"), "log");
            std::thread::sleep(usual.mul_f64(random.f64() * 1.5));
        }
        done.store(true, Ordering::SeqCst);
    });
    project.nw(0, &format!("verify --deep {}", minio.url()));
    project.nw(0, "upload p-*.whl");
    assert_eq!(
        project
            .nw(0, &format!("verify --deep --json {}", minio.url()))
            .json()["files"],
        kills + 1
    );
}

#[test]
fn a_proxy_that_drops_delays_corrupts_and_throttles_changes_nothing() {
    need!("minio");
    let minio = Minio::start();
    let port = minio.port;
    let proxy = Web::start(move |mut request, count| {
        let damage = |bytes: &mut [u8]| {
            bytes
                .iter_mut()
                .rev()
                .skip(5)
                .take(1)
                .for_each(|byte| *byte ^= 1)
        };
        match fastrand::Rng::with_seed(count as u64).u8(..20) {
            0 => Vec::new(),
            1 => answer("503 Slow Down", "", b"<Error><Code>SlowDown</Code></Error>"),
            2 => request.forward(port)[..0].to_vec(),
            3 if request.head.starts_with("PUT") => {
                damage(&mut request.body);
                request.forward(port)
            }
            4 if request.head.starts_with("GET")
                && request.head.lines().next().unwrap().contains(".json") =>
            {
                let mut bytes = request.forward(port);
                if bytes.starts_with(b"HTTP/1.1 200") {
                    damage(&mut bytes);
                }
                bytes
            }
            // Longer than the SDK's stall protection would wait.
            _ if request.head.contains("partNumber=2") && count < 100 => {
                std::thread::sleep(Duration::from_secs(7));
                request.forward(port)
            }
            _ => request.forward(port),
        }
    });
    let project = Minio::project(proxy.port, "");
    wheels(&project, scale(3, 40));
    project.write("sdk-1.0/weights", noise(20 << 20));
    project.sh("nightwheel upload sdk-1.0; for wheel in *.whl; do nightwheel upload $wheel; done");
    assert_eq!(
        project
            .nw(0, &format!("verify --deep --json {}", minio.url()))
            .json()["files"],
        scale(4, 41)
    );
    assert!(
        proxy.seen("aws-chunked").is_empty()
            && proxy.seen(" /nightly/").len()
                == proxy.seen(" /nightly/ch/").len() + proxy.seen("prefix=ch").len()
    );
}

#[test]
fn an_interrupted_run_builds_and_sends_nothing_twice() {
    static HOLD: AtomicBool = AtomicBool::new(true);
    need!("minio");
    let minio = Minio::start();
    let port = minio.port;
    let proxy = Web::start(move |request, _| {
        if request.head.contains("partNumber=3") && HOLD.load(Ordering::SeqCst) {
            Vec::new()
        } else {
            request.forward(port)
        }
    });
    let project = Minio::project(proxy.port, "").recipe("p", "version = '1'\nbuild.run = 'echo >>ROOT/builds; mkdir o; head -c 35M /dev/urandom >o/x'\n[[archive]]\ndir = 'o'\nformat = 'tar.zst'");
    let publisher = project.start("nightwheel publish", "log");
    eventually("the third part is tried again and again", || {
        proxy.seen("partNumber=3").len() > 5
    });
    drop(publisher);
    HOLD.store(false, Ordering::SeqCst);
    project.sh("nightwheel publish; nightwheel verify --deep");
    assert_eq!(
        (project.lines("builds"), proxy.seen("partNumber=2").len()),
        (1, 1)
    );
}

#[test]
fn a_server_that_ignores_conditions_is_found_out_and_serves_one_publisher() {
    need!("minio");
    let minio = Minio::start();
    Minio::project(minio.port, "")
        .nw(0, "check")
        .says("conditional writes: yes")
        .says("checksums: yes")
        .says("end in /: yes")
        .says("anonymous reads: yes");
    let port = minio.port;
    let careless = Web::start(move |request, _| {
        let bytes = request.forward(port);
        if bytes.starts_with(b"HTTP/1.1 412") {
            answer("200 OK", "", b"")
        } else {
            bytes
        }
    });
    let project = Minio::project(careless.port, "");
    project.sh("mkdir sdk-1.0; touch sdk-1.0/x");
    project.nw(1, "check").says("conditional writes: no");
    project
        .nw(2, "upload sdk-1.0")
        .says("conditional_writes = false");
    project.sh("printf 'conditional_writes = false\\nchecksums = false' >>publish.toml; nightwheel upload --date yesterday sdk-1.0; nightwheel upload sdk-1.0; nightwheel verify --deep");
}

#[test]
fn a_full_disk_loses_nothing() {
    need!("unshare");
    let project = Project::new("");
    wheels(&project, 12);
    project.write(
        "fill.sh",
        r"
mkdir public; mount -t tmpfs -o size=2m tmpfs public; nightwheel upload p-1.0-*
for n in {1..11}; do
  cat /dev/zero >public/filler 2>/dev/null || truncate -s -$((n * 8))K public/filler
  nightwheel upload p-1.$n-* 2>>errors || true
  nightwheel verify --deep; rm public/filler
done
nightwheel upload p-*; nightwheel verify --deep",
    );
    project
        .sh("unshare --map-root-user --mount bash -e fill.sh")
        .says("ok: 1 nights, 12 files");
    assert!(
        project.read("errors").contains("No space left on device")
            && project.read("errors").contains("free space")
    );
}
