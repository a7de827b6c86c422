//! Random days in a channel's life, against a simple model of what its indexes must list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::invariants::assert_links_hold;
use crate::support::memory::Objects;
use crate::support::scripted_s3::ScriptedS3;
use crate::support::servers::Minio;
use crate::support::{Project, scale};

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
            Action::Upload(wheel) => drop(self.wheels.entry(wheel).or_insert(State::Offered)),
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
                let of_day = self
                    .wheels
                    .iter_mut()
                    .filter(|(wheel, state)| wheel.day == day && **state != State::Pruned);
                of_day.for_each(|(_, state)| {
                    *state = if undo { State::Offered } else { State::Yanked }
                });
            }
            Action::Keep(day) => drop(self.kept_days.insert(day)),
            Action::Prune { nights } => self.prune(nights),
            Action::SetDefault(variant) => {
                let has = |project, variant| {
                    self.wheels
                        .keys()
                        .any(|wheel| (wheel.project, Some(wheel.variant)) == (project, variant))
                };
                if self.wheels.keys().any(|wheel| {
                    has(wheel.project, self.default_variant) && !has(wheel.project, Some(variant))
                }) {
                    return false;
                }
                self.default_variant = Some(variant);
            }
        }
        true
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
            if wheel.day < oldest_kept && !self.kept_days.contains(&wheel.day) && !is_newest {
                *state = State::Pruned;
                self.pruned_days.insert(wheel.day);
            }
        }
    }

    fn listing(&self) -> Listing {
        let mut listing = Listing::new();
        for (
            Wheel {
                project,
                variant,
                day,
            },
            state,
        ) in self.live()
        {
            let in_default = (self.default_variant == Some(variant)).then(String::new);
            for index in [
                format!("{variant}/"),
                format!("nights/2026-06-{day:02}/{variant}/"),
            ]
            .into_iter()
            .chain(in_default)
            {
                let name = format!("{project}-1.dev202606{day:02}+{variant}-py3-none-any.whl");
                listing
                    .entry(format!("{index}simple/{project}/"))
                    .or_default()
                    .insert(name, state == State::Yanked);
            }
        }
        listing
    }
}

/// What pip would see. A night's default index is left out, because it may keep an earlier default.
fn listing_of(objects: &Objects) -> Listing {
    let mut listing = Listing::new();
    for (key, (bytes, _)) in objects.iter().filter(|(key, _)| key.is_directory()) {
        if key.as_str().starts_with("nights/") && key.as_str().split('/').nth(2) == Some("simple") {
            continue;
        }
        for line in str::from_utf8(bytes)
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

struct Run {
    random: fastrand::Rng,
    server: ScriptedS3,
    project: Project,
    model: Model,
    /// The whole store after each step.
    backups: Vec<Objects>,
    history: Vec<String>,
}

impl Run {
    fn random_action(&mut self) -> Action {
        let (day, variant) = (self.random.u8(1..=8), self.random.choice(VARIANTS).unwrap());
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
        let (settings, arguments) = match action {
            Action::Upload(Wheel { variant, day, .. }) => (
                String::new(),
                format!("upload --date 2026-06-{day} --variant {variant} sent-1-*"),
            ),
            Action::Publish(day) => (String::new(), format!("publish --date 2026-06-{day}")),
            Action::Yank { day, undo } => (
                String::new(),
                format!("yank 2026-06-{day} {}", if undo { "--undo" } else { "" }),
            ),
            Action::Keep(day) => (String::new(), format!("keep 2026-06-{day}")),
            Action::Prune { nights } => (
                format!(
                    "retention = {{ nights = {nights}, grace = '{}' }}",
                    self.random.choice(["0s", "1h"]).unwrap()
                ),
                "prune".into(),
            ),
            Action::SetDefault(variant) => {
                (format!("default_variant = '{variant}'"), "settings".into())
            }
        };
        self.configure(&settings);
        arguments
    }

    fn configure(&self, settings: &str) {
        let store = format!(
            "[store]\nurl = 's3://nightly/ch'\nendpoint = 'http://127.0.0.1:{}'",
            self.server.port
        );
        self.project
            .write("publish.toml", format!("{settings}\n{store}"));
    }

    fn perform(&mut self, action: Action) {
        let arguments = self.prepare(action);
        self.history.push(format!("{action:?}"));
        let ran = self.project.try_sh(&format!("nightwheel {arguments}"));
        assert_eq!(
            ran.code == 0,
            self.model.apply(action),
            "{}\n{:#?}",
            ran.err,
            self.history
        );
    }

    /// Kills the command at one of its requests. It must have had all of its effect or none.
    fn crash(&mut self, action: Action) {
        let (arguments, fatal) = (self.prepare(action), self.random.u64(..70));
        self.history
            .push(format!("{action:?}, killed at request {fatal}"));
        let (count, pid_file) = (AtomicU64::new(0), self.project.root.join("pid"));
        self.server.set_hook(Some(Arc::new(move |_, serve| {
            match count.fetch_add(1, Ordering::SeqCst).cmp(&fatal) {
                std::cmp::Ordering::Less => serve(),
                std::cmp::Ordering::Equal => {
                    let pid = std::fs::read_to_string(&pid_file)
                        .unwrap()
                        .trim()
                        .parse()
                        .unwrap();
                    rustix::process::kill_process(
                        rustix::process::Pid::from_raw(pid).unwrap(),
                        rustix::process::Signal::KILL,
                    )
                    .unwrap();
                    Vec::new()
                }
                std::cmp::Ordering::Greater => Vec::new(),
            }
        })));
        self.project
            .try_sh(&format!("echo $$ >pid; exec nightwheel {arguments}"));
        self.server.set_hook(None);
        assert_links_hold(&self.server.objects(), &format!("{:#?}", self.history));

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

    /// Loses the ledger or restores an old one, and recovers.
    fn restore(&mut self) {
        let ledger = "ledger.json".parse().unwrap();
        let generation = |objects: &Objects| {
            serde_json::from_slice::<serde_json::Value>(&objects[&ledger].0).unwrap()["generation"]
                .as_u64()
        };
        let backup = self.backups[self.random.usize(..self.backups.len())].clone();
        if generation(&backup) == generation(&self.server.objects()) {
            return;
        }
        let accident = self
            .random
            .choice(["deleted", "restored", "restored with its pages"])
            .unwrap();
        // A release that saves no checkpoints leaves a store like this. Only its pages show a single lost commit.
        let loses_checkpoints = accident != "restored with its pages" && self.random.bool();
        self.history.push(format!(
            "ledger of generation {:?} {accident}; no checkpoints: {loses_checkpoints}",
            generation(&backup)
        ));
        self.server.edit(|objects| {
            objects.retain(|key, _| {
                !(loses_checkpoints && key.as_str().starts_with("records/ledgers/"))
            });
            match accident {
                "deleted" => drop(objects.remove(&ledger)),
                "restored" => drop(objects.insert(ledger.clone(), backup[&ledger].clone())),
                _ => objects.extend(backup.into_iter().filter(|(key, _)| {
                    !key.as_str().starts_with("nights/") && !key.is_immutable()
                })),
            }
        });
        let (broken, action) = (self.server.objects(), self.random_action());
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

#[test]
fn the_indexes_follow_the_model_through_crashes_and_restores() {
    for seed in 0..scale(4, 60) {
        let server = ScriptedS3::start();
        let project = Minio::project(server.port, "").recipe("built", RECIPE);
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
        for _ in 0..50 {
            run.backups.push(run.server.objects());
            let action = run.random_action();
            match run.random.u8(..10) {
                0 | 1 => run.crash(action),
                2 => run.restore(),
                _ => run.perform(action),
            }
            let objects = run.server.objects();
            assert_eq!(
                listing_of(&objects),
                run.model.listing(),
                "{:#?}",
                run.history
            );
            assert_links_hold(&objects, &format!("{:#?}", run.history));
        }
        run.project.nw(0, "verify --deep");
    }
}
