//! The order of writes, under a failure at every operation and under random interleavings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nightwheel::channel::{Channel, Error};
use nightwheel::model::{Artifact, Key, Span};
use nightwheel::pipeline::{self, Context, Request};
use nightwheel::retention::Retention;
use nightwheel::{store, verify::verify};

use crate::support::invariants::{assert_links_hold, visible};
use crate::support::memory::{Memory, Objects, TestClock, artifact, upload};
use crate::support::{PURE, Project, scale};

pub(crate) fn files(project: &Project, day: u64, variant: &str) -> [Artifact; 2] {
    ["py3-none-any.whl", "win_amd64.zip"].map(|end| {
        artifact(
            &project.root,
            &format!("p-1.dev202606{day:02}+{variant}-{end}"),
        )
    })
}

pub(crate) fn policy(nights: u32, grace: u64) -> Retention {
    Retention {
        nights: nights.try_into().ok(),
        grace: Span::seconds(grace),
        ..Retention::default()
    }
}

fn three_nights(project: &Project) -> Memory {
    let store = Memory::new(Objects::new(), &TestClock::at("2026-06-20T00:00:00Z"));
    (1..=3).for_each(|day| {
        upload(
            &store.channel(),
            &format!("2026-06-0{day}"),
            &files(project, day, "cpu"),
        )
        .unwrap()
    });
    store
}

/// Fails each operation in turn: alone, with its answer lost, and for good, as a killed process does.
fn survives_every_fault(before: &Memory, work: impl Fn(&Memory) -> bool) {
    let operations = Arc::new(AtomicUsize::new(0));
    let run = |fail_at: usize, lose_answer: bool, stop: bool| {
        let (healthy, counter) = (
            Memory::new(before.contents(), &before.clock),
            operations.clone(),
        );
        counter.store(0, Ordering::SeqCst);
        let hook = move |_: &str, _: &Key, after: bool| {
            let number = if after == lose_answer {
                counter.fetch_add(1, Ordering::SeqCst)
            } else {
                return if stop && counter.load(Ordering::SeqCst) > fail_at && !after {
                    Err(store::Error::ReadOnly)
                } else {
                    Ok(())
                };
            };
            if number == fail_at || (stop && number > fail_at) {
                Err(store::Error::ReadOnly)
            } else {
                Ok(())
            }
        };
        work(&Memory {
            hook: Arc::new(hook),
            ..healthy.clone()
        });
        healthy
    };
    let expected = visible(&run(usize::MAX, false, false).contents());
    let count = operations.load(Ordering::SeqCst);
    assert!(count > 20 && expected != visible(&before.contents()));
    for (fail_at, (lose_answer, stop)) in (0..count)
        .flat_map(|at| [(false, false), (true, false), (false, true)].map(|mode| (at, mode)))
    {
        let (store, when) = (
            run(fail_at, lose_answer, stop),
            format!("operation {fail_at}, answer lost: {lose_answer}, stopped: {stop}"),
        );
        assert_links_hold(&store.contents(), &when);
        // A stopped run's lease has expired by the time that the next one starts.
        store
            .objects
            .lock()
            .unwrap()
            .retain(|key, _| !key.as_str().starts_with("leases/"));
        assert!(work(&store), "{when}");
        assert_eq!(visible(&store.contents()), expected, "{when}");
        assert_eq!(
            verify(&store.channel(), true).unwrap().problems,
            BTreeSet::new(),
            "{when}"
        );
    }
}

#[test]
fn publish_survives_a_fault_at_every_operation() {
    let project = Project::new("").recipe("pkg", &format!("version = '1'\nmatrix.variant = 'cpu'\nbuild.run = 'mkdir out; touch out/a'\n{PURE}[[archive]]\ndir = 'out'\nformat = 'zip'"));
    let (config, night) = (
        nightwheel::config::Config::load(&project.root.join("publish.toml")).unwrap(),
        "2026-06-04".parse().unwrap(),
    );
    let plan = pipeline::load_plan(&config, night, &nightwheel::model::Cancel::default()).unwrap();
    survives_every_fault(&three_nights(&project), |store| {
        let context = Context {
            channel: store.channel(),
            ..Context::with_store(
                config.clone(),
                Arc::new(store.clone()),
                nightwheel::model::Events::default(),
                nightwheel::model::Cancel::default(),
            )
        };
        pipeline::publish(&context, &plan, &Request::new(night)).is_ok_and(|summary| summary.ok)
    });
}

#[test]
fn prune_survives_a_fault_at_every_operation() {
    let project = Project::empty();
    let store = three_nights(&project);
    store
        .channel()
        .upload(
            "2026-06-03".parse().unwrap(),
            &files(&project, 3, "orphan")[0],
            &nightwheel::channel::Provenance::default(),
        )
        .unwrap();
    store.clock.advance(2);
    survives_every_fault(&store, |store| {
        store.channel().prune(&policy(2, 0), &[], false).is_ok()
    });
}

pub(crate) fn yank(
    channel: &Channel,
    day: u64,
    files: &[Artifact],
    reason: Option<&str>,
) -> Result<(), Error> {
    channel.yank(
        &Vec::from_iter(files.iter().map(|file| {
            (
                format!("2026-06-{day:02}").parse().unwrap(),
                file.name.clone(),
            )
        })),
        reason,
    )?;
    channel.render()
}

#[test]
fn yank_survives_a_fault_at_every_operation() {
    let project = Project::empty();
    let files = files(&project, 3, "cpu");
    survives_every_fault(&three_nights(&project), |store| {
        yank(&store.channel(), 3, &files, Some("bad")).is_ok()
    });
}

#[test]
fn stalled_publishers_a_pruner_and_a_yank_lose_nothing_and_move_nothing_back() {
    let project = Project::empty();
    let before = three_nights(&project);
    let batches = [(4, "cpu"), (5, "cpu"), (5, "cu126"), (6, "noavx")]
        .map(|(day, variant)| (day, files(&project, day, variant)));
    let yanked = files(&project, 3, "cpu");
    for seed in 0..scale(15, 200) {
        let store = Memory::new(before.contents(), &before.clock);
        let (objects, random, highest) = (
            store.objects.clone(),
            Mutex::new(fastrand::Rng::with_seed(seed)),
            Mutex::new(BTreeMap::new()),
        );
        let hook = move |name: &str, key: &Key, after: bool| {
            if after && ["put", "copy", "delete"].contains(&name) && !key.is_immutable() {
                let objects = objects.lock().unwrap();
                assert_links_hold(&objects, &format!("seed {seed}"));
                let Some((bytes, _)) = objects.get(key) else {
                    return Ok(());
                };
                // A copy's bytes are its file's name. Only the yank of the third night may move it back.
                let date = || {
                    String::from_utf8_lossy(bytes).split("dev202606").nth(1)?[..2]
                        .parse::<u64>()
                        .ok()
                        .map(|day| day.max(3))
                };
                let place = if key.as_str().ends_with("zip") {
                    date()
                } else {
                    nightwheel::render::generation_of(bytes)
                };
                assert!(
                    highest
                        .lock()
                        .unwrap()
                        .insert(key.clone(), place)
                        .is_none_or(|before| before <= place),
                    "seed {seed}: {key} moved back"
                );
            }
            let stall = random
                .lock()
                .unwrap()
                .choice([[0; 60].as_slice(), &[1, 1, 3, 40]].concat())
                .unwrap();
            std::thread::sleep(Duration::from_millis(stall));
            Ok(())
        };
        let stalling = Memory {
            hook: Arc::new(hook),
            ..store.clone()
        };
        std::thread::scope(|scope| {
            for (day, files) in &batches {
                scope.spawn(|| {
                    upload(&stalling.channel(), &format!("2026-06-{:02}", *day), files).unwrap()
                });
            }
            scope.spawn(|| {
                (0..2).for_each(|_| {
                    drop(
                        stalling
                            .channel()
                            .prune(&policy(4, 3600), &[], false)
                            .unwrap(),
                    )
                })
            });
            scope.spawn(|| yank(&stalling.channel(), 3, &yanked, Some("bad")).unwrap());
        });
        assert_eq!(
            verify(&store.channel(), true).unwrap().problems,
            BTreeSet::new(),
            "seed {seed}"
        );
        let listed = store
            .channel()
            .snapshot()
            .unwrap()
            .list(&"p".parse().unwrap())
            .unwrap();
        assert_eq!(
            (
                listed
                    .iter()
                    .filter(|file| file.date.number() > 20_260_603 && file.is_offered())
                    .count(),
                listed.iter().filter(|file| file.yanked.is_some()).count()
            ),
            (8, 2)
        );
    }
}

#[test]
fn a_writer_that_stalls_across_a_yank_mends_the_copy_that_it_overwrote() {
    let project = Project::empty();
    let (store, fourth) = (three_nights(&project), files(&project, 4, "cpu"));
    let (other, yanked, once) = (store.clone(), fourth.clone(), std::sync::Once::new());
    let hook = move |name: &str, _: &Key, _| {
        if name == "copy" {
            once.call_once(|| yank(&other.channel(), 4, &yanked, Some("")).unwrap());
        }
        Ok(())
    };
    upload(
        &Memory {
            hook: Arc::new(hook),
            ..store.clone()
        }
        .channel(),
        "2026-06-04",
        &fourth,
    )
    .unwrap();
    assert_eq!(
        store.contents()[&"latest/p-windows-x86_64-cpu.zip".parse().unwrap()].0,
        b"p-1.dev20260603+cpu-win_amd64.zip"
    );
}

#[test]
fn adding_a_wheel_takes_as_many_requests_however_many_nights_there_are() {
    let project = Project::empty();
    let store = Memory::new(Objects::new(), &TestClock::at("2027-01-01T00:00:00Z"));
    let (filler, mut counts) = (store.channel(), Vec::new());
    for (day, date) in chrono::NaiveDate::from_ymd_opt(2026, 1, 1)
        .unwrap()
        .iter_days()
        .take(100)
        .enumerate()
    {
        let wheel = |n: usize| {
            artifact(
                &project.root,
                &format!("p-{n}.dev{}+cpu-py3-none-any.whl", date.format("%Y%m%d")),
            )
        };
        upload(
            &filler,
            &date.to_string(),
            &Vec::from_iter((0..20).map(wheel)),
        )
        .unwrap();
        if day == 19 || day == 99 {
            let requests = Arc::new(AtomicUsize::new(0));
            let counter = requests.clone();
            let counting = Memory {
                hook: Arc::new(move |_, _, after| {
                    counter.fetch_add(after.into(), Ordering::SeqCst);
                    Ok(())
                }),
                ..store.clone()
            };
            upload(&counting.channel(), &date.to_string(), &[wheel(99)]).unwrap();
            counts.push(requests.load(Ordering::SeqCst));
        }
    }
    assert!(counts[1] <= counts[0], "{counts:?}");
    assert_eq!(verify(&store.channel(), false).unwrap().files, 2002);
}
