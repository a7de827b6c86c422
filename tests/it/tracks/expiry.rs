//! How previews go away, and what they cost while they are there.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nightwheel_core::Key;

use super::fixtures::preview;
use crate::support::fake_s3::FakeS3;
use crate::support::invariants::assert_links_resolve;
use crate::support::memory_store::Objects;
use crate::support::{ARCHIVE_RECIPE, Project, eventually};

const EXPIRE: &str = "settings --track pr-7 --expires 0s";

fn keys_of_preview(objects: &Objects) -> Vec<&str> {
    let keys = objects.keys().map(Key::as_str);
    keys.filter(|it| it.starts_with("tracks/pr-7/")).collect()
}

#[test]
fn the_next_night_deletes_a_preview_that_has_expired_and_no_other() {
    let project = Project::new("").with_branches();
    for number in [7, 8] {
        project.propose(number, "Proposal");
        project.nw(0, &preview(number));
    }
    project.nw(0, EXPIRE);
    project.nw(0, "prune --dry-run").prints("pr-7");
    assert!(project.exists("public/tracks/pr-7/ledger.json"));
    project.nw(0, "publish").warns("deleted the preview `pr-7`");
    assert!(!project.exists("public/tracks/pr-7"));
    assert!(!project.exists(".nightwheel/previews/pr-7"));
    project.nw(0, "verify --deep --track pr-8");
    project.nw(0, "status").prints("pr-8").omits("pr-7");
    project.nw(2, "publish --track pr-7").warns("--expires");
}

#[test]
fn a_write_starts_the_lifetime_anew() {
    let project = Project::new("").with_branches();
    project.propose(7, "Proposal");
    project.nw(0, &preview(7));
    // The list says that it expired long ago, but its own ledger has a later write.
    let mut list = project.json("public/tracks/previews.json");
    list["pr-7"]["expires"] = "2020-01-01T00:00:00Z".into();
    project.write("public/tracks/previews.json", list.to_string());
    project.nw(0, "prune");
    project.nw(0, "verify --deep --track pr-7");
    assert_ne!(project.json("public/tracks/previews.json"), list);
}

#[test]
fn a_preview_is_not_deleted_under_its_running_build() {
    let recipe = format!(
        "build.run = 'touch ROOT/started; until [ -e ROOT/go ]; do sleep 0.05; done'\n{ARCHIVE_RECIPE}"
    );
    let project = Project::new("").recipe("p", &recipe);
    std::thread::scope(|scope| {
        scope.spawn(|| project.nw(0, "publish --track pr-7 --expires 0s"));
        eventually("the build runs", || project.exists("started"));
        let pruned = project.try_sh("nightwheel prune");
        project.write("go", "");
        pruned.exits(0);
    });
    project.nw(0, "download p --archive --track pr-7");
    project.nw(0, "prune");
    assert!(!project.exists("public/tracks/pr-7"));
}

#[test]
fn a_folder_that_holds_somebody_elses_files_does_not_become_a_preview() {
    let project = Project::new("").recipe("p", ARCHIVE_RECIPE);
    project.write("public/tracks/pr-7/notes.txt", "mine");
    project
        .nw(2, "publish --track pr-7 --expires 0s")
        .warns("which nightwheel did not write");
    project.nw(0, "publish");
    assert_eq!(project.read("public/tracks/pr-7/notes.txt"), "mine");
}

#[test]
fn slow_every_link_is_true_wherever_a_deletion_is_killed_and_the_next_run_finishes_it() {
    let s3 = FakeS3::start();
    let project = Project::on_s3(s3.port, "").with_branches();
    project.nw(0, "publish --date 2026-06-01");
    for date in ["2026-06-01", "2026-06-02"] {
        project.propose(7, date);
        project.nw(0, &format!("{} --date {date}", preview(7)));
    }
    project.nw(0, EXPIRE);
    let whole = keys_of_preview(&s3.objects()).len();
    let states = s3.states_during(|| drop(project.nw(0, "prune")));
    assert_eq!(keys_of_preview(&s3.objects()), [""; 0]);
    for (index, state) in states.iter().enumerate() {
        assert_links_resolve(state, &format!("after request {index}"));
    }

    let mut partial = states;
    partial.retain(|state| (1..whole).contains(&keys_of_preview(state).len()));
    assert!(partial.len() > 20, "{}", partial.len());
    for (index, mut state) in partial.into_iter().step_by(6).enumerate() {
        // The killed run's lease has run out.
        state.retain(|key, _| !key.as_str().starts_with("leases/"));
        s3.edit(|objects| *objects = state);
        if index % 2 == 0 {
            project.nw(0, "prune");
            assert_eq!(keys_of_preview(&s3.objects()), [""; 0]);
        } else {
            project.nw(0, &format!("{} --date 2026-06-03", preview(7)));
            project.nw(0, "verify --deep --track pr-7");
            let objects = s3.objects();
            let keys = keys_of_preview(&objects);
            assert!(keys.iter().all(|it| !it.contains("2026-06-02")), "{keys:?}");
        }
    }
}

#[test]
fn slow_500_previews_cost_the_main_channel_no_request() {
    let s3 = FakeS3::start();
    let project = Project::on_s3(s3.port, "[retention]\nnights = 5").recipe("p", ARCHIVE_RECIPE);
    project.nw(0, "publish --date 2026-06-01");
    project.wheel("q-1.0-py3-none-any.whl", "", "");
    let without = s3.objects();

    project.nw(0, "publish --track pr-7 --expires 14d");
    let mut with = s3.objects();
    let list_key: Key = "tracks/previews.json".parse().unwrap();
    let mut list: serde_json::Value = serde_json::from_slice(&with[&list_key].bytes).unwrap();
    let one = with.clone();
    for name in (8..507).map(|number| format!("pr-{number}")) {
        list[&name] = list["pr-7"].clone();
        for key in keys_of_preview(&one) {
            let object = one[&key.parse().unwrap()].clone();
            with.insert(key.replacen("pr-7", &name, 1).parse().unwrap(), object);
        }
    }
    with.get_mut(&list_key).unwrap().bytes = list.to_string().into_bytes();

    let requests = Arc::new(AtomicUsize::new(0));
    s3.set_hook({
        let requests = requests.clone();
        move |_, serve| {
            requests.fetch_add(1, Ordering::SeqCst);
            serve()
        }
    });
    for command in [
        "publish --date 2026-06-02",
        "upload q-1.0-*",
        "plan",
        "status",
        "prune",
        "verify",
    ] {
        let [none, many] = [&without, &with].map(|state| {
            s3.edit(|objects| objects.clone_from(state));
            project.sh("rm -rf .nightwheel .state");
            requests.store(0, Ordering::SeqCst);
            project.nw(0, command);
            requests.load(Ordering::SeqCst)
        });
        assert!(
            many <= none,
            "`{command}`: {many} requests, and {none} without previews"
        );
    }
    project.nw(0, "status").prints("more previews");
}
