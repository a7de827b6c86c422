//! The order of writes, under a failure at every store operation and under random interleavings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use nightwheel::PublishRequest;
use nightwheel_build::config::Config;
use nightwheel_channel::format::Site;
use nightwheel_channel::site::generation_of;
use nightwheel_channel::verify::verify;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{Cancel, Events, Key};
use nightwheel_ops::{self as ops, Context};
use nightwheel_package::audit::Severity;
use nightwheel_store as store;
use parking_lot::Mutex;

use crate::support::channels::{batch_of, june, retention, upload, wheel_and_archive, yank};
use crate::support::invariants::{assert_links_resolve, visible_state};
use crate::support::memory_store::MemoryStore;
use crate::support::{PURE_WHEEL, Project, test_size};

/// Returns a store with a wheel and an archive for each of the first three nights of June, and with aliases.
fn three_nights(project: &Project) -> MemoryStore {
    let store = MemoryStore::empty_at("2026-06-20T00:00:00Z");
    for night in [1, 2, 3].map(june) {
        upload(
            &store.channel(),
            night,
            &wheel_and_archive(project, night, "cpu"),
        )
        .unwrap();
    }
    let aliases = serde_json::json!([{ "path": "by-date/{date}" }, { "path": "p.zip", "form": "latest", "project": "p" }]);
    let with_aliases = |site| Site {
        aliases: serde_json::from_value(aliases.clone()).unwrap(),
        ..site
    };
    store.channel().set_site(with_aliases).unwrap();
    store.channel().render().unwrap();
    store
}

#[track_caller]
fn assert_verifies(store: &MemoryStore, context: &str) {
    let problems = verify(&store.channel(), true).unwrap().problems;
    assert_eq!(problems, BTreeSet::new(), "{context}");
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    /// The operation fails, and has no effect.
    Refused,
    /// The operation takes effect, but seems to fail.
    LostResponse,
    /// The operation and all later ones fail, as if the process had been killed.
    Crash,
}

/// Runs `work` with a fault in the operation at `fault_index`. Returns the number of operations.
fn run_with_fault(
    store: &MemoryStore,
    fault: Fault,
    fault_index: usize,
    work: impl Fn(&MemoryStore) -> bool,
) -> usize {
    let operations = Arc::new(AtomicUsize::new(0));
    let counter = operations.clone();
    work(&store.with_hook(move |operation| {
        let strikes_afterwards = fault == Fault::LostResponse;
        if operation.is_done == strikes_afterwards {
            let index = counter.fetch_add(1, Ordering::SeqCst);
            if index == fault_index || (fault == Fault::Crash && index > fault_index) {
                return Err(store::Error::ReadOnly);
            }
        }
        Ok(())
    }));
    operations.load(Ordering::SeqCst)
}

/// Runs `work` with each fault in each operation. The channel must stay usable, and a second run
/// must finish the work. `work` returns whether it succeeded.
fn assert_survives_every_fault(before: &MemoryStore, work: impl Fn(&MemoryStore) -> bool) {
    let undisturbed = before.fork();
    let operations = run_with_fault(&undisturbed, Fault::Refused, usize::MAX, &work);
    let expected = visible_state(&undisturbed.contents());
    assert!(operations > 20);
    assert_ne!(expected, visible_state(&before.contents()));

    for index in 0..operations {
        for fault in [Fault::Refused, Fault::LostResponse, Fault::Crash] {
            let context = format!("{fault:?} at operation {index}");
            let store = before.fork();
            run_with_fault(&store, fault, index, &work);
            assert_links_resolve(&store.contents(), &context);

            // A crashed run's lease has expired by the time that the next run starts.
            let is_lease = |key: &Key| key.as_str().starts_with("leases/");
            store.objects.lock().retain(|key, _| !is_lease(key));
            assert!(work(&store), "{context}");
            assert_eq!(visible_state(&store.contents()), expected, "{context}");
            assert_verifies(&store, &context);
        }
    }
}

#[test]
fn slow_publish_survives_a_fault_at_every_operation() {
    // It runs hundreds of times.
    let recipe = format!(
        r#"
        version = "1"
        matrix.variant = "cpu"
        build.run = "mkdir out; touch out/a"
        {PURE_WHEEL}
        [[archive]]
        dir = "out"
        format = "zip"
        "#
    );
    let project = Project::new("").recipe("pkg", &recipe);
    let config = Config::load(&project.root.join("publish.toml")).unwrap();
    let plan = ops::load_plan(&config, june(4), &Cancel::default()).unwrap();
    assert_survives_every_fault(&three_nights(&project), |store| {
        let context = Context::with_channel(config.clone(), store.channel(), Cancel::default());
        ops::publish(&context, &plan, &PublishRequest::new(june(4))).is_ok_and(|summary| summary.ok)
    });
}

#[test]
fn slow_prune_survives_a_fault_at_every_operation() {
    // It runs hundreds of times.
    let project = Project::empty();
    let store = three_nights(&project);
    // This file is uploaded but never committed, so garbage collection has work too.
    let [orphan, _] = wheel_and_archive(&project, june(3), "orphan");
    let channel = store.channel();
    let sent = channel
        .snapshot()
        .unwrap()
        .send(&batch_of(june(3), &[orphan], None));
    assert!(sent.unwrap().is_some());
    store.clock.advance_days(2);
    assert_survives_every_fault(&store, |store| {
        store.channel().prune(&retention(2, 0), &[], false).is_ok()
    });
}

#[test]
fn slow_yank_survives_a_fault_at_every_operation() {
    // It runs hundreds of times.
    let project = Project::empty();
    let files = wheel_and_archive(&project, june(3), "cpu");
    assert_survives_every_fault(&three_nights(&project), |store| {
        yank(&store.channel(), june(3), &files).is_ok()
    });
}

/// Imports the two files at `source`, and is killed at each operation in turn. The channel must
/// stay sound, and a second import must finish the work.
fn assert_import_survives_every_crash(source: &Path) {
    let project = Project::new("");
    let config = Config::load(&project.root.join("publish.toml")).unwrap();
    let open = |store: &MemoryStore| {
        let channel = Channel::new(
            Arc::new(store.clone()),
            ChannelOptions::new(Events::default()),
        );
        Context::with_channel(config.clone(), channel, Cancel::default())
    };
    let request = ops::ImportRequest {
        source: Some(source.display().to_string()),
        projects: Vec::new(),
        since: None,
        dry_run: false,
    };
    let import = |store: &MemoryStore| ops::import(&open(store), &request);
    let succeeds = |store: &MemoryStore| import(store).is_ok();
    let empty = MemoryStore::empty_at("2026-06-20T00:00:00Z");
    let operations = run_with_fault(&empty.fork(), Fault::Crash, usize::MAX, succeeds);
    assert!(operations > 30);

    for index in 0..operations {
        let context = format!("killed at operation {index}");
        let store = empty.fork();
        run_with_fault(&store, Fault::Crash, index, succeeds);
        if store.contents().contains_key(&Key::ledger()) {
            let mut problems = verify(&open(&store).channel, true).unwrap().problems;
            // A night's page links back to the front page, which a new channel gets last.
            problems.retain(|it| {
                it.severity == Severity::Error && !it.message.starts_with("links to `index.html`")
            });
            assert_eq!(problems, BTreeSet::new(), "{context}");
        }
        let report = import(&store).unwrap();
        assert_eq!(report.imported.len() + report.known, 2, "{context}");
        let verdict = verify(&open(&store).channel, true).unwrap();
        assert_eq!(
            (verdict.files, verdict.problems),
            (2, BTreeSet::new()),
            "{context}"
        );
    }
}

fn folder_of_two_wheels() -> Project {
    let folder = Project::empty();
    for day in [1, 2] {
        folder.wheel(
            &format!("Demo-1.dev2026060{day}+cpu-py3-none-any.whl"),
            "",
            "",
        );
    }
    folder
}

#[test]
fn slow_an_import_of_files_survives_a_crash_at_every_operation() {
    assert_import_survives_every_crash(&folder_of_two_wheels().root);
}

#[test]
fn slow_an_import_of_a_channel_survives_a_crash_at_every_operation() {
    let (wheels, source) = (folder_of_two_wheels(), Project::new(""));
    source.nw(0, &format!("import {}", wheels.root.display()));
    assert_import_survives_every_crash(&source.root.join("public"));
}

/// Returns a number that must never fall as a page is written again.
fn page_version(key: &Key, bytes: &[u8]) -> Option<u64> {
    if !key.as_str().ends_with("zip") {
        return generation_of(bytes);
    }
    // This is a copy in `latest/`, whose bytes are its file's name.
    let name = String::from_utf8_lossy(bytes);
    let day: u64 = name.split("dev202606").nth(1)?[..2].parse().ok()?;
    // The yank of the third night may move it back to an earlier one.
    Some(day.max(3))
}

/// Returns a view of `store` that stalls at random. After each write of a page, it asserts that
/// all links resolve and that the page has not gone back to an earlier version.
fn stalling_and_checking(store: &MemoryStore, seed: u64) -> MemoryStore {
    let objects = store.objects.clone();
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let versions = Mutex::new(BTreeMap::new());
    store.with_hook(move |operation| {
        let key = operation.key;
        let is_write = ["put", "copy", "delete"].contains(&operation.name);
        if operation.is_done && is_write && !key.is_immutable() {
            let objects = objects.lock();
            assert_links_resolve(&objects, &format!("seed {seed}"));
            if let Some(object) = objects.get(key) {
                let version = page_version(key, &object.bytes);
                let previous = versions.lock().insert(key.clone(), version).flatten();
                assert!(previous <= version, "seed {seed}: {key} moved back");
            }
        }
        let stall = match random.lock().u8(..64) {
            0 => 40,
            1 => 3,
            2 | 3 => 1,
            _ => 0,
        };
        std::thread::sleep(Duration::from_millis(stall));
        Ok(())
    })
}

#[test]
fn slow_stalled_publishers_a_pruner_and_a_yank_lose_nothing_and_move_nothing_back() {
    // It tries many interleavings.
    let project = Project::empty();
    let before = three_nights(&project);
    let batches = [(4, "cpu"), (5, "cpu"), (5, "cu126"), (6, "noavx")]
        .map(|(day, variant)| (june(day), wheel_and_archive(&project, june(day), variant)));
    let to_yank = wheel_and_archive(&project, june(3), "cpu");
    for seed in 0..test_size(15, 200) {
        let store = before.fork();
        let stalling = stalling_and_checking(&store, seed);
        std::thread::scope(|scope| {
            for (night, files) in &batches {
                scope.spawn(|| upload(&stalling.channel(), *night, files).unwrap());
            }
            scope.spawn(|| {
                for _ in 0..2 {
                    let channel = stalling.channel();
                    channel.prune(&retention(4, 3600), &[], false).unwrap();
                }
            });
            scope.spawn(|| yank(&stalling.channel(), june(3), &to_yank).unwrap());
        });

        assert_verifies(&store, &format!("seed {seed}"));
        let channel = store.channel();
        let files = channel
            .snapshot()
            .unwrap()
            .list(&"p".parse().unwrap())
            .unwrap();
        let added = files
            .iter()
            .filter(|file| file.date > june(3) && file.is_offered());
        assert_eq!(added.count(), 8, "seed {seed}");
        let yanked = files.iter().filter(|file| file.yanked.is_some());
        assert_eq!(yanked.count(), 2, "seed {seed}");
    }
}

#[test]
fn a_writer_that_stalls_across_a_yank_restores_the_copy_that_it_overwrote() {
    let project = Project::empty();
    let store = three_nights(&project);
    let files = wheel_and_archive(&project, june(4), "cpu");
    let yanks_before_the_first_copy = store.with_hook({
        let store = store.clone();
        let files = files.clone();
        let once = Once::new();
        move |operation| {
            if operation.name == "copy" {
                once.call_once(|| yank(&store.channel(), june(4), &files).unwrap());
            }
            Ok(())
        }
    });
    upload(&yanks_before_the_first_copy.channel(), june(4), &files).unwrap();
    assert_eq!(
        store.bytes_of("latest/p-windows-x86_64-cpu.zip"),
        b"p-1.dev20260603+cpu-win_amd64.zip"
    );
}
