//! Channels with many files or nights: lists that are streamed, and costs that must not grow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nightwheel_channel::Rendered;
use nightwheel_channel::sign::Signer;
use nightwheel_channel::verify::verify;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{Artifact, Night, Page};
use nightwheel_store::Spool;

use crate::support::Project;
use crate::support::channels::{batch_of, channel_options, commit_files, fake_artifact, upload};
use crate::support::memory_store::MemoryStore;

/// Reads the file list as docs/store.md describes it, and checks the index page against it.
const COUNT_FILES: &str = r#"
import json, re

def record(digest):
    return json.load(open(f"public/records/{digest}.json"))

top = record(json.load(open("public/ledger.json"))["projects"]["p"])
base = record(top["base"])["files"] if top["base"] else []
files = {file["name"]: file for file in base + top["files"]}
links = re.findall(r"<a ([^>]*)>([^<]*)</a>", open("public/simple/p/index.html").read())
assert [name for _, name in links] == list(files)
yanked = sum("data-yanked" in attributes for attributes, _ in links)
print(len(links), "files,", yanked, "yanked,", len(top["files"]), "on top")
"#;

/// Returns a channel, signed by `a.key`, with 900 wheels whose index page is too long for memory.
fn channel_with_a_long_list() -> Project {
    let project = Project::new("");
    project.sh("minisign -GW -p a.pub -s a.key; mkdir made");
    let store = MemoryStore::empty_at("2026-06-01T00:00:00Z");
    let options = ChannelOptions {
        signer: Some(Signer::new(&project.read("a.key"), None).unwrap()),
        ..channel_options(store.clock.clone())
    };
    let channel = Channel::new(Arc::new(store.clone()), options);
    for day in 1..=3 {
        let wheel = |minor| {
            let name = format!("p-0.{minor}.dev2026050{day}-py3-none-any.whl");
            Artifact {
                requires_python: Some(format!(">=3{}", ",!=2.7".repeat(200))),
                ..fake_artifact(&project.root.join("made"), &name)
            }
        };
        let wheels: Vec<_> = (0..300).map(wheel).collect();
        upload(
            &channel,
            format!("2026-05-0{day}").parse().unwrap(),
            &wheels,
        )
        .unwrap();
    }
    project.copy_store(&store);
    assert!(project.read("public/simple/p/index.html").len() > Spool::MAX_IN_MEMORY);
    project
}

#[test]
fn tools_a_streamed_list_keeps_every_name_through_uploads_yanks_and_compaction() {
    need!("minisign", "pip", "uv", "curl");
    let project = channel_with_a_long_list();
    project.write("count.py", COUNT_FILES);
    let with_key = |line: &str| project.try_sh(&format!("NIGHTWHEEL_SIGNING_KEY=a.key {line}"));
    let count = || project.sh("python count.py");

    project.wheel("p-0.7-py3-none-any.whl", "", "");
    with_key("nightwheel upload --date 2026-05-02 p-0.7-*")
        .exits(1)
        .warns("different bytes");
    project.wheel("p-1-py3-none-any.whl", "", "");
    with_key("nightwheel upload --date 2026-05-04 p-1-*").exits(0);
    with_key("nightwheel yank p-0.5.dev20260501-*").exits(0);
    count().prints("901 files, 1 yanked, 2 on top");
    with_key("TMPDIR=/nowhere nightwheel yank 2026-05-02").exits(0);
    count().prints("901 files, 301 yanked, 901 on top");
    project
        .nw(0, "verify --deep --key a.pub")
        .prints("4 nights, 901 files");

    // Installers can read it, as HTML and as JSON.
    let server = project.serve("");
    let index = format!("{}/simple", server.url);
    project
        .sh("pip install --target a -i file://$PWD/public/simple p")
        .prints("p-1.dev20260504");
    project
        .sh(&format!(
            "uv pip install --target b --default-index {index} p"
        ))
        .warns("p==1.dev20260504");
    let accept = "Accept: application/vnd.pypi.simple.v1+json";
    let page = project
        .sh(&format!("curl -sf -H '{accept}' {index}/p/"))
        .json();
    assert_eq!(page["files"].as_array().unwrap().len(), 901);
    assert_eq!(page["versions"].as_array().unwrap().len(), 901);

    // Damage in the middle of the page or of the list is noticed.
    project.sh("sed -i '/p-0.9.dev20260503/d' public/simple/p/index.html");
    project
        .nw(1, "verify")
        .prints("is not what the ledger says");
    let ledger = project.json("public/ledger.json");
    let list = ledger["projects"]["p"].as_str().unwrap();
    project.replace(
        &format!("public/records/{list}.json"),
        "p-0.9.dev",
        "p-9.9.dev",
    );
    with_key("nightwheel upload --date 2026-05-05 p-1-*")
        .exits(1)
        .warns("is damaged");
}

fn nights_of_2026() -> Vec<Night> {
    let first: Night = "2026-01-01".parse().unwrap();
    first.through("2026-12-31".parse().unwrap()).collect()
}

/// Uploads a wheel, and returns how many requests that took.
fn requests_to_upload(store: &MemoryStore, night: Night, wheel: Artifact) -> usize {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let counting = store.with_hook(move |operation| {
        if operation.is_done {
            counter.fetch_add(1, Ordering::SeqCst);
        }
        Ok(())
    });
    upload(&counting.channel(), night, &[wheel]).unwrap();
    requests.load(Ordering::SeqCst)
}

#[test]
fn slow_adding_a_wheel_takes_no_more_requests_as_the_channel_ages() {
    // It uploads 2,000 wheels.
    let project = Project::empty();
    let store = MemoryStore::empty_at("2027-01-01T00:00:00Z");
    let channel = store.channel();
    let mut requests = Vec::new();
    for (index, &night) in nights_of_2026()[..100].iter().enumerate() {
        let wheel = |major| {
            let name = format!("p-{major}.dev{}+cpu-py3-none-any.whl", night.number());
            fake_artifact(&project.root, &name)
        };
        let wheels: Vec<_> = (0..20).map(wheel).collect();
        upload(&channel, night, &wheels).unwrap();
        if index == 19 || index == 99 {
            requests.push(requests_to_upload(&store, night, wheel(99)));
        }
    }
    assert!(requests[1] <= requests[0], "{requests:?}");
    assert_eq!(verify(&store.channel(), false).unwrap().files, 2002);
}

#[test]
fn slow_the_front_page_stays_under_200_kb_with_a_year_of_nights() {
    // It uploads 12,000 files.
    let project = Project::empty();
    let store = MemoryStore::empty_at("2027-01-01T00:00:00Z");
    let channel = store.channel();
    let mut earlier = Vec::new();
    for (index, night) in nights_of_2026().into_iter().enumerate() {
        let mut files = Vec::new();
        for gpu in 0..100 {
            let version = format!("3.3.0.dev{}+cu129.cudnn910.sm{gpu}", night.number());
            for ending in ["cp312-cp312-manylinux_2_28_x86_64.whl", "win_amd64.zip"] {
                // The page shows only the last sixty nights, so one file will do for the others.
                if index >= 305 || files.is_empty() {
                    let name = format!("paddle_inference-{version}-{ending}");
                    files.push(fake_artifact(&project.root, &name));
                }
            }
        }
        // One commit for most of the year takes a fraction of the time.
        if index < 362 {
            earlier.extend(batch_of(night, &files, None).files);
            continue;
        }
        channel
            .release(&std::mem::take(&mut earlier).into())
            .unwrap();
        commit_files(&channel, night, &files).unwrap();
    }
    // The other pages are thousands of indexes, which would take minutes.
    let snapshot = channel.snapshot().unwrap();
    let renderer = snapshot.renderer([&Page::Front]).unwrap();
    let Some(Rendered::Bytes(page)) = renderer.render(&Page::Front, 1).unwrap() else {
        panic!("the channel has no front page");
    };
    let size = page.size;
    assert!((50_000..200_000).contains(&size), "{size}");
}

#[test]
fn slow_the_jobs_of_a_large_night_share_commits_and_upload_nothing_twice() {
    // It runs 300 jobs.
    let numbers = Vec::from_iter(0..300);
    let recipe = format!(
        r#"
version = "1"
matrix = {{ platform = "any", variant = "v{{n}}", n = {numbers:?} }}
build.run = "test $MATRIX_N != 7; mkdir out; echo $MATRIX_N >out/n"

[[archive]]
dir = "out"
"#
    );
    let project = Project::new("").recipe("p", &recipe);
    let trace = project.nw(1, "-vv publish --date 2026-06-01").err;

    let writes = trace
        .lines()
        .filter(|line| line.contains("operation=put") && line.contains("request finished"));
    let mut keys = Vec::from_iter(writes.filter_map(|line| line.split('"').nth(1)));
    keys.retain(|key| key.starts_with("files/"));
    // An archive, its checksum and its provenance.
    assert_eq!(keys.len(), 299 * 3);
    let ledger = project.json("public/ledger.json");
    let night = &ledger["nights"]["2026-06-01"];
    assert_eq!(
        (&night["files"], &night["failed"]),
        (&299.into(), &1.into())
    );
    assert!(ledger["generation"].as_u64().unwrap() < 300);
    project.nw(0, "verify --deep");
}
