//! Random sequences of commands, crashes and restores, against a simple model of what a channel's
//! indexes must list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::fake_github::FakeGitHub;
use crate::support::fake_s3::FakeS3;
use crate::support::invariants::assert_links_resolve;
use crate::support::memory_store::Objects;
use crate::support::web::Request;
use crate::support::{Project, kill_process_of, test_size};

const VARIANTS: [&str; 2] = ["cpu", "cu126"];
const RECIPE: &str = r#"
version = "1"
matrix = { platform = "any", variant = "cpu" }
build.run = "mkdir out; touch out/built.py"

[[wheel]]
name = "built"
dir = "out"
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Wheel {
    project: &'static str,
    variant: &'static str,
    day: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Offered,
    Yanked,
    Pruned,
}

#[derive(Debug, Clone, Default)]
struct Model {
    wheels: BTreeMap<Wheel, State>,
    pruned_days: BTreeSet<u8>,
    kept_days: BTreeSet<u8>,
    default_variant: Option<&'static str>,
    /// What the channel said before the action. Other tests check when a night is complete.
    last_complete: Option<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Action {
    Upload(Wheel),
    Publish(u8),
    Yank { day: u8, undo: bool },
    Keep(u8),
    Prune { nights: usize },
    SetDefault(&'static str),
}

/// For each index and project, the file names that it lists and whether each is yanked.
type Listing = BTreeMap<String, BTreeMap<String, bool>>;

impl Model {
    /// Returns the wheels that are not pruned.
    fn live(&self) -> impl Iterator<Item = (Wheel, State)> {
        self.wheels
            .iter()
            .map(|(wheel, state)| (*wheel, *state))
            .filter(|(_, state)| *state != State::Pruned)
    }

    /// Returns whether the command must succeed.
    fn apply(&mut self, action: Action) -> bool {
        match action {
            Action::Upload(Wheel { day, .. }) | Action::Publish(day)
                if self.pruned_days.contains(&day) =>
            {
                return false;
            }
            Action::Upload(wheel) => {
                self.wheels.entry(wheel).or_insert(State::Offered);
            }
            Action::Publish(day) => {
                return self.apply(Action::Upload(Wheel {
                    project: "built",
                    variant: "cpu",
                    day,
                }));
            }
            Action::Yank { day, .. } | Action::Keep(day)
                if self.live().all(|(wheel, _)| wheel.day != day) =>
            {
                return false;
            }
            Action::Yank { day, undo } => {
                for (wheel, state) in &mut self.wheels {
                    if wheel.day == day && *state != State::Pruned {
                        *state = if undo { State::Offered } else { State::Yanked };
                    }
                }
            }
            Action::Keep(day) => {
                self.kept_days.insert(day);
            }
            Action::Prune { nights } => self.prune(nights),
            Action::SetDefault(variant) => {
                if self.would_empty_an_index(variant) {
                    return false;
                }
                self.default_variant = Some(variant);
            }
        }
        true
    }

    /// Whether some project has wheels of the current default variant, but none of `new_default`.
    fn would_empty_an_index(&self, new_default: &str) -> bool {
        let projects_with = |variant: Option<&str>| -> BTreeSet<&str> {
            self.wheels
                .keys()
                .filter(|wheel| Some(wheel.variant) == variant)
                .map(|wheel| wheel.project)
                .collect()
        };
        !projects_with(self.default_variant).is_subset(&projects_with(Some(new_default)))
    }

    fn prune(&mut self, nights: usize) {
        let whole_days: BTreeSet<u8> = self
            .live()
            .map(|(wheel, _)| wheel.day)
            .filter(|day| !self.pruned_days.contains(day))
            .collect();
        let Some(&oldest_kept) = whole_days.iter().rev().nth(nights - 1) else {
            return;
        };
        let offered = self.live().filter(|(_, state)| *state == State::Offered);
        let newest: BTreeMap<_, u8> = offered
            .map(|(wheel, _)| ((wheel.project, wheel.variant), wheel.day))
            .collect();
        for (wheel, state) in &mut self.wheels {
            let is_newest = newest.get(&(wheel.project, wheel.variant)) == Some(&wheel.day);
            let is_kept =
                self.kept_days.contains(&wheel.day) || self.last_complete == Some(wheel.day);
            if wheel.day < oldest_kept && !is_kept && !is_newest {
                *state = State::Pruned;
                self.pruned_days.insert(wheel.day);
            }
        }
    }

    fn listing(&self) -> Listing {
        let mut listing = Listing::new();
        for (wheel, state) in self.live() {
            let Wheel {
                project,
                variant,
                day,
            } = wheel;
            let mut indexes = vec![
                format!("{variant}/"),
                format!("nights/2026-06-{day:02}/{variant}/"),
            ];
            if self.default_variant == Some(variant) {
                indexes.push(String::new());
            }
            let mut indexes = Vec::from_iter(indexes.into_iter().map(|it| it + "simple"));
            indexes.extend([format!("whl/{variant}"), format!("by-date/202606{day:02}")]);
            for index in indexes {
                let name = format!("{project}-1.dev202606{day:02}+{variant}-py3-none-any.whl");
                listing
                    .entry(format!("{index}/{project}/"))
                    .or_default()
                    .insert(name, state == State::Yanked);
            }
        }
        listing
    }
}

/// Returns what pip would see.
///
/// A night's default index is left out, because it may keep an earlier default. `answers_model` checks the complete indexes.
fn listing_of(objects: &Objects) -> Listing {
    let mut listing = Listing::new();
    for (key, object) in objects.iter().filter(|(key, _)| key.is_directory()) {
        if key.as_str().starts_with("complete/")
            || key.as_str().starts_with("nights/")
                && key.as_str().split('/').nth(2) == Some("simple")
        {
            continue;
        }
        for line in str::from_utf8(&object.bytes)
            .unwrap()
            .lines()
            .filter(|line| line.contains("data-upload-time"))
        {
            let name = line.split(['>', '<']).nth(2).unwrap().to_owned();
            listing
                .entry(key.to_string())
                .or_default()
                .insert(name, line.contains("data-yanked"));
        }
    }
    listing
}

fn ledger_generation(objects: &Objects) -> u64 {
    let bytes = &objects[&"ledger.json".parse().unwrap()].bytes;
    let ledger: serde_json::Value = serde_json::from_slice(bytes).unwrap();
    ledger["generation"].as_u64().unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Accident {
    LedgerDeleted,
    OldLedgerRestored,
    OldLedgerAndPagesRestored,
}

/// What holds the channel.
enum Server {
    S3(FakeS3),
    GitHub(FakeGitHub),
}

impl Server {
    fn store_table(&self) -> String {
        match self {
            Self::S3(s3) => format!(
                "[store]\nurl = 's3://nightly/ch'\nendpoint = 'http://127.0.0.1:{}'",
                s3.port
            ),
            Self::GitHub(github) => github.store_table(),
        }
    }

    fn objects(&self) -> Objects {
        match self {
            Self::S3(s3) => s3.objects(),
            Self::GitHub(github) => github.objects(),
        }
    }

    fn edit(&self, change: impl FnOnce(&mut Objects)) {
        match self {
            Self::S3(s3) => s3.edit(change),
            Self::GitHub(github) => github.edit_objects(change),
        }
    }

    /// Returns about how many requests the longest command makes.
    fn most_requests(&self) -> u64 {
        match self {
            Self::S3(_) => 70,
            Self::GitHub(_) => 35,
        }
    }

    /// Runs `work`, while `hook` gets each request and a function that serves it.
    fn with_hook(
        &self,
        hook: impl Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
        work: impl FnOnce(),
    ) {
        match self {
            Self::S3(s3) => {
                s3.set_hook(hook);
                work();
                s3.clear_hook();
            }
            Self::GitHub(github) => {
                github.set_hook(hook);
                work();
                github.clear_hook();
            }
        }
    }
}

/// A real channel beside its model.
struct Run {
    random: fastrand::Rng,
    server: Server,
    project: Project,
    model: Model,
    /// The whole store after each step.
    backups: Vec<Objects>,
    history: Vec<String>,
}

impl Run {
    fn random_action(&mut self) -> Action {
        let day = self.random.u8(1..=8);
        let variant = self.random.choice(VARIANTS).unwrap();
        match self.random.u8(..14) {
            0..=4 => Action::Upload(Wheel {
                project: "sent",
                variant,
                day,
            }),
            5 | 6 => Action::Publish(day),
            7..=9 => Action::Yank {
                day,
                undo: self.random.u8(..3) == 0,
            },
            10 => Action::Keep(day),
            11 | 12 => Action::Prune {
                nights: self.random.usize(2..5),
            },
            _ => Action::SetDefault(variant),
        }
    }

    /// Writes a config that states only what the action needs, and returns the command's arguments.
    fn prepare(&mut self, action: Action) -> String {
        self.configure("");
        match action {
            Action::Upload(Wheel { variant, day, .. }) => {
                format!("upload --date 2026-06-{day} --variant {variant} sent-1-*")
            }
            Action::Publish(day) => format!("publish --date 2026-06-{day}"),
            Action::Yank { day, undo: false } => format!("yank 2026-06-{day}"),
            Action::Yank { day, undo: true } => format!("yank 2026-06-{day} --undo"),
            Action::Keep(day) => format!("keep 2026-06-{day}"),
            Action::Prune { nights } => {
                let grace = self.random.choice(["0s", "1h"]).unwrap();
                self.configure(&format!(
                    "retention = {{ nights = {nights}, grace = '{grace}' }}"
                ));
                "prune".into()
            }
            Action::SetDefault(variant) => {
                self.configure(&format!("default_variant = '{variant}'"));
                "settings".into()
            }
        }
    }

    fn configure(&self, settings: &str) {
        let store = self.server.store_table();
        let config = format!(
            r#"
            {settings}
            alias = [{{ path = "whl/{{variant}}" }}, {{ path = "by-date/{{date}}" }}]
            {store}
            "#
        );
        self.project.write("publish.toml", config);
    }

    /// Runs the command, and expects it to succeed exactly if the model says so.
    fn perform(&mut self, action: Action) {
        let arguments = self.prepare(action);
        self.history.push(format!("{action:?}"));
        let output = self.project.try_sh(&format!("nightwheel {arguments}"));
        assert_eq!(
            output.code == 0,
            self.model.apply(action),
            "{}\n{:#?}",
            output.err,
            self.history
        );
    }

    /// Kills the command at one of its requests. It must have had all of its effect or none.
    fn crash(&mut self, action: Action) {
        let arguments = self.prepare(action);
        let fatal_index = self.random.u64(..self.server.most_requests());
        self.history
            .push(format!("{action:?}, killed at request {fatal_index}"));
        let count = AtomicU64::new(0);
        let pid_file = self.project.root.join("pid");
        let hook = move |_: &Request, serve: &dyn Fn() -> Vec<u8>| {
            let index = count.fetch_add(1, Ordering::SeqCst);
            if index < fatal_index {
                return serve();
            }
            if index == fatal_index {
                kill_process_of(&pid_file);
            }
            Vec::new()
        };
        let script = format!("echo $$ >pid; TMPDIR=$PWD exec nightwheel {arguments}");
        self.server
            .with_hook(hook, || drop(self.project.try_sh(&script)));
        assert_links_resolve(&self.server.objects(), &format!("{:#?}", self.history));

        self.configure("");
        self.project.nw(0, "settings");
        let mut after = self.model.clone();
        after.apply(action);
        let listing = listing_of(&self.server.objects());
        assert!(
            listing == self.model.listing() || listing == after.listing(),
            "{listing:#?}\n{:#?}",
            self.history
        );
        self.perform(action);
    }

    /// Loses the ledger or restores an old one. Commands must then fail until `recover` has run.
    fn lose_ledger_and_recover(&mut self) {
        let backup = self.backups[self.random.usize(..self.backups.len())].clone();
        let generation = ledger_generation(&backup);
        if generation == ledger_generation(&self.server.objects()) {
            return;
        }
        let accidents = [
            Accident::LedgerDeleted,
            Accident::OldLedgerRestored,
            Accident::OldLedgerAndPagesRestored,
        ];
        let accident = self.random.choice(accidents).unwrap();
        // A release that saves no checkpoints leaves such a store. Then only the pages can show
        // that a single commit was lost, so they must not be restored too.
        let loses_checkpoints =
            accident != Accident::OldLedgerAndPagesRestored && self.random.bool();
        self.history.push(format!(
            "{accident:?}, generation {generation}; no checkpoints: {loses_checkpoints}"
        ));
        self.server.edit(|objects| {
            if loses_checkpoints {
                objects.retain(|key, _| !key.as_str().starts_with("records/ledgers/"));
            }
            objects.retain(|key, _| key.as_str() != "ledger.json");
            for (key, object) in backup {
                let is_restored = match accident {
                    Accident::LedgerDeleted => false,
                    Accident::OldLedgerRestored => key.as_str() == "ledger.json",
                    Accident::OldLedgerAndPagesRestored => {
                        !key.as_str().starts_with("nights/") && !key.is_immutable()
                    }
                };
                if is_restored {
                    objects.insert(key, object);
                }
            }
        });

        let broken = self.server.objects();
        let action = self.random_action();
        let arguments = self.prepare(action);
        assert_ne!(
            self.project.try_sh(&format!("nightwheel {arguments}")).code,
            0,
            "{:#?}",
            self.history
        );
        assert!(
            self.server.objects() == broken,
            "{action:?} wrote to a broken channel: {:#?}",
            self.history
        );

        self.configure("");
        let recovery = self.project.nw(0, "recover");
        if loses_checkpoints {
            recovery.prints("could not know: any `keep`");
            for day in self.model.kept_days.clone() {
                self.perform(Action::Keep(day));
            }
            if let Some(variant) = self.model.default_variant {
                self.configure(&format!("default_variant = '{variant}'"));
                self.project.nw(0, "settings --force");
            }
        }
    }
}

fn follow_the_model(server: Server, seed: u64, steps: u64) {
    let project = Project::empty().recipe("built", RECIPE);
    project.wheel("sent-1-py3-none-any.whl", "", "");
    let random = fastrand::Rng::with_seed(seed);
    let history = vec![format!("seed {seed}")];
    let mut run = Run {
        random,
        server,
        project,
        model: Model::default(),
        backups: Vec::new(),
        history,
    };
    run.perform(Action::Upload(Wheel {
        project: "sent",
        variant: "cpu",
        day: 1,
    }));
    for _ in 0..steps {
        run.backups.push(run.server.objects());
        let status = run.project.try_sh("nightwheel status --json").json();
        let date = status["last_complete"].as_str();
        run.model.last_complete = date.map(|date| date["2026-06-".len()..].parse().unwrap());
        let action = run.random_action();
        match run.random.u8(..10) {
            0 | 1 => run.crash(action),
            2 => run.lose_ledger_and_recover(),
            _ => run.perform(action),
        }
        let objects = run.server.objects();
        assert_eq!(
            listing_of(&objects),
            run.model.listing(),
            "{:#?}",
            run.history
        );
        assert_links_resolve(&objects, &format!("{:#?}", run.history));
    }
    run.project.nw(0, "verify --deep");
}

#[test]
fn slow_the_indexes_follow_the_model_through_crashes_and_restores() {
    // It runs hundreds of commands.
    for seed in 0..test_size(4, 60) {
        follow_the_model(Server::S3(FakeS3::start()), seed, 50);
    }
}

#[test]
fn tools_the_indexes_on_github_follow_the_model_through_crashes_and_restores() {
    need!("gitea");
    for seed in 0..test_size(1, 10) {
        follow_the_model(Server::GitHub(FakeGitHub::start()), seed, test_size(30, 50));
    }
}

/// Each state that the store passes through is one in which a kill could leave it.
#[test]
fn slow_every_link_resolves_at_each_moment_of_a_stores_first_run() {
    let source = Project::new("");
    source.upload_nights("2026-06-0{1,2}");
    let root = source.root.display();
    for command in [
        format!("upload --date 2026-06-02 {root}/p-1-py3-none-any.whl"),
        format!("import {root}/public"),
        format!("--config {root}/publish.toml promote 2026-06-02 --version 1 --to s3://nightly/ch"),
    ] {
        let server = FakeS3::start();
        let endpoint = format!("AWS_ENDPOINT_URL=http://127.0.0.1:{}", server.port);
        let states = server.states_during(|| {
            Project::on_s3(server.port, "").sh(&format!("{endpoint} nightwheel {command}"));
        });
        assert!(
            server
                .objects()
                .contains_key(&"nights/2026-06-02/index.html".parse().unwrap())
        );
        for objects in &states {
            assert_links_resolve(objects, &command);
        }
    }
}
