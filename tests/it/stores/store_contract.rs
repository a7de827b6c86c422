//! What every `Store` must do, checked on a folder and on each kind of server.

use std::io::Read;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Key, Timestamp};
use nightwheel_store::{Condition, Error, FolderStore, Spool, Store, Written};

use crate::support::Project;
use crate::support::buckets::Bucket;
use crate::support::fake_github::FakeGitHub;
use crate::support::minio::{Minio, open_bucket, open_s3};
use crate::support::programs::{offline_command, test_name};

fn key(text: &str) -> Key {
    text.parse().unwrap()
}

fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// Returns the condition that the object is as it is now.
fn unchanged(store: &dyn Store, key: &Key) -> Condition {
    Condition::still(store.head(key).unwrap().map(|head| head.tag))
}

/// Writes an object twice, and returns the condition that it has its first contents.
fn write_twice(store: &dyn Store, key: &Key) -> Condition {
    store.put(key, b"old", &Condition::Always).unwrap();
    let stale = unchanged(store, key);
    store.put(key, b"new", &Condition::Always).unwrap();
    stale
}

fn only_one_writer_creates_an_object(store: &dyn Store) {
    let page = key("a/x+y é.json");
    let create = |bytes: &[u8]| store.put(&page, bytes, &Condition::Absent).unwrap();
    assert!(store.get(&page).unwrap().is_none());
    assert_eq!(create(b"0"), Written::Done);
    assert_eq!(create(b"1"), Written::Conflict);
    assert_eq!(create(b"0"), Written::Done, "a retry of the first write");
}

fn concurrent_updates_are_never_lost(store: &dyn Store) {
    let page = key("b/x+y é.json");
    store.put(&page, b"0", &Condition::Absent).unwrap();
    let stale = unchanged(store, &page);
    let append_a_word = |_: &u32| loop {
        let (mut bytes, etag) = store.get(&page).unwrap().unwrap();
        bytes.extend(format!(" {}", fastrand::u64(..)).bytes());
        let written = store.put(&page, &bytes, &Condition::Unchanged(etag));
        if written.unwrap() == Written::Done {
            return Ok::<_, ()>(());
        }
    };
    in_parallel(&[0; 32], 8, append_a_word).unwrap();
    let (bytes, _) = store.get(&page).unwrap().unwrap();
    assert_eq!(bytes.split(|byte| *byte == b' ').count(), 33);
    assert_eq!(
        store.put(&page, b"late", &stale).unwrap(),
        Written::Conflict
    );
}

fn large_files_are_checked_copied_and_read_from_an_offset(store: &dyn Store) {
    let project = Project::empty();
    let bytes = random_bytes(40 << 20);
    project.write("big", &bytes);
    let path = project.root.join("big");
    let file = key("files/2026-06-01/0123456789ab/big+1");
    assert!(store.put_file(&file, &path, Digest::of("other")).is_err());
    assert!(store.head(&file).unwrap().is_none());
    store.put_file(&file, &path, Digest::of(&bytes)).unwrap();
    let headers = store.head(&file).unwrap().unwrap().headers;
    assert!(headers.is_none_or(|(_, caching)| caching.contains("immutable")));

    let page = key("c/x+y é.json");
    let stale = write_twice(store, &page);
    let latest = key("latest/big");
    let copy = |from, condition: &Condition| store.copy(from, &latest, condition).unwrap();
    assert_eq!(copy(&file, &Condition::Absent), Written::Done);
    assert_eq!(copy(&page, &Condition::Absent), Written::Conflict);
    assert_eq!(copy(&page, &stale), Written::Conflict);

    let mut end = Vec::new();
    let mut reader = store.open(&latest, 30 << 20).unwrap().unwrap();
    reader.read_to_end(&mut end).unwrap();
    assert!(end == bytes[30 << 20..], "the end of the copy differs");
    assert_eq!(copy(&page, &unchanged(store, &latest)), Written::Done);
}

fn long_pages_are_written_conditionally(store: &dyn Store) {
    let page = key("d/x+y é.json");
    let stale = write_twice(store, &page);
    let bytes = random_bytes(3 * Spool::MAX_IN_MEMORY);
    let spool = Spool::fill(|out| out.write_all(&bytes)).unwrap();
    let put = |condition: &Condition| store.put_spool(&page, &spool, condition).unwrap();
    assert_eq!(put(&stale), Written::Conflict);
    assert_eq!(put(&unchanged(store, &page)), Written::Done);
    let (stored, _) = store.get(&page).unwrap().unwrap();
    assert!(stored == bytes, "the stored page differs");
}

/// S3 lists 1,000 keys at a time.
fn long_listings_are_complete_and_deleting_is_idempotent(store: &dyn Store) {
    let keys: Vec<_> = (0..1010)
        .map(|index| key(&format!("many/{index}")))
        .collect();
    let batch = store.prefers_batches().then(|| store.batch().unwrap());
    let writer = batch.as_deref().unwrap_or(store);
    in_parallel(&keys, 8, |key| writer.put(key, b"", &Condition::Always)).unwrap();
    assert_eq!(writer.finish_batch().unwrap(), Written::Done);
    store.delete(&keys[0]).unwrap();
    store.delete(&keys[0]).unwrap();
    assert_eq!(store.list("many/").unwrap().len(), 1009);
    let filtered = store.list_where("many/", &|entry| entry.key.as_str().ends_with("99"));
    assert_eq!(filtered.unwrap().len(), 10);
}

fn a_copy_gets_its_own_headers_and_needs_its_source(store: &dyn Store) {
    let (file, copy) = (key("files/small.zip"), key("latest/small.zip"));
    let missing = store.copy(&file, &copy, &Condition::Absent);
    assert!(matches!(missing, Err(Error::Missing { .. })), "{missing:?}");
    store.put(&file, b"bytes", &Condition::Always).unwrap();
    store.copy(&file, &copy, &Condition::Absent).unwrap();
    let head = store.head(&copy).unwrap().unwrap();
    assert_eq!(head.size, 5);
    assert!(
        head.headers
            .is_none_or(|headers| headers == ("application/zip".into(), "no-cache".into()))
    );
    assert_eq!(
        store
            .open(&copy, 5)
            .unwrap()
            .unwrap()
            .read(&mut [0])
            .unwrap(),
        0
    );
}

fn assert_store_contract(store: &dyn Store) {
    assert!(!store.ignores_conditions().unwrap());
    a_copy_gets_its_own_headers_and_needs_its_source(store);
    only_one_writer_creates_an_object(store);
    concurrent_updates_are_never_lost(store);
    large_files_are_checked_copied_and_read_from_an_offset(store);
    long_pages_are_written_conditionally(store);
    long_listings_are_complete_and_deleting_is_idempotent(store);
    let unfinished = store.sweep_unfinished(Timestamp::MAX_UTC).unwrap();
    assert_eq!(unfinished, 0, "a failed upload must be aborted");
}

#[test]
fn slow_a_folder_meets_the_contract() {
    // It syncs a thousand files to disk.
    assert_store_contract(&FolderStore::new(&Project::empty().root));
}

#[test]
fn tools_s3_meets_the_contract() {
    need!("minio", "curl");
    let minio = Minio::start();
    assert_store_contract(&*open_s3(minio.port));
}

#[test]
fn tools_seaweedfs_meets_the_contract() {
    need!("weed", "curl");
    let bucket = Bucket::on_seaweedfs();
    assert_store_contract(&*open_s3(bucket.port));
}

/// These stores take their credentials only from the environment, so the test runs again in a process that has dummy ones.
/// `start` returns the server, the store's URL and its endpoint.
fn assert_contract_in_own_process<S>(start: fn() -> (S, &'static str, String)) {
    const STORE: &str = "STORE_UNDER_TEST";
    if let Ok(address) = std::env::var(STORE) {
        let (url, endpoint) = address.split_once(' ').unwrap();
        return assert_store_contract(&*open_bucket(url, endpoint));
    }
    let (_server, url, endpoint) = start();
    let output = offline_command(std::env::current_exe().unwrap().to_str().unwrap())
        .args(["--exact", &test_name()])
        .env(STORE, format!("{url} {endpoint}"))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn with_address(bucket: Bucket) -> (Bucket, &'static str, String) {
    let (url, endpoint) = (bucket.url, bucket.endpoint.clone());
    (bucket, url, endpoint)
}

#[test]
fn tools_azure_meets_the_contract() {
    need!("node", ".tools/node_modules/azurite");
    assert_contract_in_own_process(|| with_address(Bucket::on_azurite()));
}

#[test]
fn slow_google_cloud_meets_the_contract() {
    assert_contract_in_own_process(|| with_address(Bucket::on_fake_gcs()));
}

#[test]
fn tools_github_meets_the_contract() {
    need!("gitea");
    assert_contract_in_own_process(|| {
        let github = FakeGitHub::start();
        let endpoint = github.endpoint();
        (github, "github://acme/lib/nightly", endpoint)
    });
}

#[test]
fn tools_old_multipart_uploads_are_aborted_only_below_the_channels_prefix() {
    need!("minio", "curl");
    let minio = Minio::start();
    let store = open_s3(minio.port);
    for path in ["/ch/files/x?uploads=", "/other/files/x?uploads="] {
        minio.request("POST", path, "").exits(0);
    }
    assert_eq!(store.sweep_unfinished(Timestamp::MIN_UTC).unwrap(), 0);
    assert_eq!(store.sweep_unfinished(Timestamp::MAX_UTC).unwrap(), 1);
}
