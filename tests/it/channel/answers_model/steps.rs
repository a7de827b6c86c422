//! The steps. Each runs a command on a real channel, and changes the model as that command should change the channel.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use super::installer::{Published, follow};
use super::model::{Day, Fate, File, Maker, Model, Part, date};
use crate::support::wheels::{Member, with_dist_info, zip};
use crate::support::{Output, Project};

const LAST_DAY: Day = 12;
pub(super) const CONFIG: &str = "default_variant = 'cpu'\nstore.url = 'public'\n";

/// A job publishes what the test has put in its folder below `ready`, and fails if there is no such folder.
/// Its source is only a file that the test changes, so a rebuild can differ while the cache key stays the same.
const BUILD: &str = r#"
source.path = "src"
build.run = "cp -r ROOT/ready/$NIGHTLY_JOB/* ."
[[wheel]]
files = "*.whl"
"#;
const ARCHIVE: &str = r#"
[[archive]]
name = "sdk"
dir = "sdk"
format = "zip"
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    Usual,
    Force,
    Fix,
}

/// The files of one build, for the model.
type Build = Vec<((Maker, Part), File)>;

/// A real channel beside its model.
pub(super) struct Run {
    pub(super) random: Rng,
    pub(super) project: Project,
    pub(super) model: Model,
    pub(super) history: Vec<String>,
    /// Whether the channel is the track `next`, and not the main channel. The folder `public` is the channel either way.
    is_track: bool,
    /// It is started afresh after a change that mirrors do not follow.
    mirror: Project,
    today: Day,
    builds: u32,
}

impl Run {
    pub(super) fn start(seed: u64) -> Self {
        let skips = seed % 2 == 1;
        let both = "platform = ['linux-x86_64', 'windows-x86_64'], variant = ['cpu', 'cu126']";
        let linux = "platform = 'linux-x86_64', variant = 'cpu'";
        let is_track = seed % 4 >= 2;
        let config = if is_track {
            CONFIG.replace("public", "store") + "track = [{ name = 'next', recipes = 'recipes' }]\n"
        } else {
            CONFIG.to_owned()
        };
        let project = Project::with_config(&format!("skip_unchanged = {skips}\n{config}"))
            .recipe(
                "core",
                &format!("version = '2.0'\nmatrix = {{ {both} }}{BUILD}{ARCHIVE}"),
            )
            .recipe(
                "branch",
                &format!("version = '1.0'\nmatrix = {{ {linux} }}{BUILD}{ARCHIVE}"),
            )
            .recipe(
                "app",
                &format!("version = '1.0'\nmatrix.platform = 'any'{BUILD}"),
            );
        project.sh(r"
            for recipe in core branch app; do mkdir recipes/$recipe/src; touch recipes/$recipe/src/source; done
            for n in 0 1; do echo int f$n\(\) { return $n\; } | cc -xc - -g -shared -fPIC -Wl,--build-id -o lib$n.so; done
        ");
        if is_track {
            project.sh("ln -s store/tracks/next public");
        }
        let mut run = Self {
            is_track,
            random: Rng::with_seed(seed),
            project,
            model: Model::default(),
            history: vec![format!("seed {seed}")],
            mirror: Project::with_config(CONFIG),
            today: 1,
            builds: 0,
        };
        run.publish(1, Mode::Usual);
        run
    }

    pub(super) fn random_step(&mut self) {
        let open = self
            .model
            .nights
            .iter()
            .rev()
            .filter(|(_, night)| !night.is_pruned);
        let recent = Vec::from_iter(open.take(3).map(|(day, _)| *day));
        // Half of the steps concern the newest night.
        let day = if self.random.bool() {
            recent[0]
        } else {
            self.random.choice(recent).unwrap()
        };
        match self.random.u8(..36) {
            0..=5 if self.today < LAST_DAY => self.begin_next_night(),
            0..=8 => self.publish(day, Mode::Usual),
            9..=11 => self.publish(day, Mode::Force),
            12..=14 => self.publish(day, Mode::Fix),
            15 => self.upload(day, Maker::Tool),
            16 | 17 => self.upload(day, Maker::Sdist),
            18..=20 => self.yank(day),
            21..=23 => self.undo_yanks(day),
            24 => self.remove(day),
            25 => self.retire(),
            26 => self.import(day),
            27 => self.prune(),
            28 => self.recover(),
            29 => self.check_promote(day),
            30 => self.check_bisect(),
            31 => self.mirror(),
            32..=34 => self.change_another_channel(day),
            _ => self.end_preview(),
        }
    }

    /// Returns the option that makes a command act on the channel.
    pub(super) fn track_option(&self) -> &'static str {
        if self.is_track { "--track next" } else { "" }
    }

    /// Runs `nightwheel ARGUMENTS` on the channel. It must end with one of the exit `codes`.
    pub(super) fn nw(&mut self, codes: &[i32], arguments: &str) -> Output {
        self.run(codes, &format!("{} {arguments}", self.track_option()))
    }

    fn run(&mut self, codes: &[i32], arguments: &str) -> Output {
        self.history.push(arguments.to_owned());
        let output = self.project.try_sh(&format!("nightwheel {arguments}"));
        assert!(
            codes.contains(&output.code),
            "{output}\n{:#?}",
            self.history
        );
        output
    }

    fn begin_next_night(&mut self) {
        self.today += 1;
        for recipe in ["core", "branch", "app"] {
            if self.random.bool() {
                self.history.push(format!("(a commit to {recipe})"));
                self.project
                    .append(&format!("recipes/{recipe}/src/source"), "more");
            }
        }
        // Sometimes the source distribution is there before any job has started.
        if self.random.u8(..4) == 0 {
            self.upload(self.today, Maker::Sdist);
            self.check();
        }
        self.publish(self.today, Mode::Usual);
    }

    /// Writes a new build of all that `maker` makes into `folder`, and returns the files for the model.
    fn make(&mut self, maker: Maker, folder: &str, version: &str) -> Build {
        self.builds += 1;
        let tag = match maker {
            Maker::Main {
                platform: "windows-x86_64",
                ..
            } => "win_amd64".to_owned(),
            _ => format!(
                "manylinux_2_{}_x86_64",
                self.random.choice([12, 17, 24, 28]).unwrap()
            ),
        };
        let mut files = Vec::new();
        for part in maker.parts() {
            let mark = format!("build {} of {} {part:?}", self.builds, maker.id());
            let wheel = |project: &str, tags: &str, mut members: Vec<Member>, metadata: &str| {
                let name = format!("{project}-{version}-{tags}.whl");
                members.extend([
                    Member::new(&format!("{project}.py"), ""),
                    Member::new(&format!("{project}.mark"), mark.clone()),
                ]);
                self.project.write(
                    &format!("{folder}/{name}"),
                    zip(&with_dist_info(&name, members, metadata)),
                );
            };
            match (maker, part) {
                (_, Part::Wheel(python)) => wheel(
                    "core",
                    &format!("cp3{python}-cp3{python}-{tag}"),
                    Vec::new(),
                    "",
                ),
                (_, Part::Archive) => self.project.write(&format!("{folder}/sdk/sdk.mark"), &mark),
                (Maker::App, _) => wheel(
                    "app",
                    "py3-none-any",
                    Vec::new(),
                    "Requires-Dist: core==2.0\n",
                ),
                (Maker::Tool, _) => {
                    let library = self
                        .project
                        .read_bytes(&format!("lib{}.so", self.builds % 2));
                    wheel(
                        "tool",
                        &format!("py3-none-{tag}"),
                        vec![Member::new("tool.libs/libtool.so", library)],
                        "",
                    );
                }
                (Maker::Sdist, _) => {
                    let top = format!("{folder}/core-2.0");
                    self.project.write(
                        &format!("{top}/PKG-INFO"),
                        "Metadata-Version: 2.2\nName: core\nVersion: 2.0\n",
                    );
                    self.project.write(
                        &format!("{top}/pyproject.toml"),
                        "[project]\nname = 'core'\nversion = '2.0'\n",
                    );
                    self.project.write(&format!("{top}/core.mark"), &mark);
                    self.project.sh(&format!(
                        "cd {folder}; tar czf core-2.0.tar.gz core-2.0; rm -r core-2.0"
                    ));
                }
                _ => wheel("extra", "py3-none-any", Vec::new(), ""),
            }
            files.push((
                (maker, part),
                File {
                    mark,
                    fate: Fate::Offered,
                },
            ));
        }
        files
    }

    fn options(&mut self, day: Day, mode: Mode) -> String {
        let night = self.model.nights.entry(day).or_default();
        // The jobs of one fix may come in separate runs.
        night.last_fix +=
            u8::from(mode == Mode::Fix && (night.last_fix == 0 || self.random.u8(..3) > 0));
        match mode {
            Mode::Usual => format!("--date {}", date(day)),
            Mode::Force => format!("--date {} --force", date(day)),
            Mode::Fix => format!("--date {} --fix {}", date(day), night.last_fix),
        }
    }

    /// Prepares what each job will publish if it is built. Now and then, one is left to fail.
    fn prepare_builds(&mut self) -> BTreeMap<Maker, Build> {
        self.project.sh("rm -rf ready");
        let mut builds = BTreeMap::new();
        for job in Maker::jobs() {
            if self.random.u8(..9) > 0 {
                let version = if matches!(job, Maker::Main { .. }) {
                    "2.0"
                } else {
                    "1.0"
                };
                builds.insert(job, self.make(job, &format!("ready/{}", job.id()), version));
            } else {
                self.history.push(format!("({} would fail)", job.id()));
            }
        }
        builds
    }

    fn publish(&mut self, day: Day, mode: Mode) {
        let mut builds = self.prepare_builds();
        let job = self.random.choice(Maker::jobs()).unwrap().id();
        let jobs = match self.random.u8(..4) {
            0 | 1 if mode != Mode::Usual => format!("--job {job}"),
            2 if mode != Mode::Usual => "--job 'core-*'".to_owned(),
            _ => String::new(),
        };
        let options = self.options(day, mode);
        let report = self
            .nw(&[0, 1], &format!("publish --json {options} {jobs}"))
            .json();

        for report in report["jobs"].as_array().unwrap() {
            let job = Maker::jobs()
                .into_iter()
                .find(|job| report["id"] == job.id())
                .unwrap();
            if mode == Mode::Usual && self.model.nights[&day].succeeded.contains(&job) {
                continue;
            }
            self.history
                .push(format!("({} is {})", job.id(), report["outcome"]));
            match (report["outcome"].as_str().unwrap(), builds.remove(&job)) {
                ("failed", None) => continue,
                ("ok", Some(files)) => {
                    let night = self.model.nights.get_mut(&day).unwrap();
                    night.skipped.remove(&job);
                    night.files.extend(files);
                }
                ("unchanged", _) if mode == Mode::Usual => self.reuse(day, job, report),
                _ => panic!("unexpected: {report}\n{:#?}", self.history),
            }
            self.model
                .nights
                .get_mut(&day)
                .unwrap()
                .succeeded
                .insert(job);
        }
    }

    /// The build cache must take the newest build of which nothing is withdrawn.
    fn reuse(&mut self, day: Day, job: Maker, report: &Value) {
        let mut nights = self.model.nights.iter().rev();
        let Some((&last, night)) = nights.find(|(day, _)| self.model.has_all_of(**day, job)) else {
            panic!("{} has no build to reuse\n{:#?}", job.id(), self.history);
        };
        let holder = night.skipped.get(&job).copied().unwrap_or(last);
        let mut files = self.model.nights[&holder].files.clone();
        let night = self.model.nights.get_mut(&day).unwrap();
        if report["files"].as_array().unwrap().is_empty() {
            night.skipped.insert(job, holder);
        } else {
            files.retain(|(maker, _), _| *maker == job);
            night.files.extend(files);
        }
    }

    fn upload(&mut self, day: Day, maker: Maker) {
        self.project.sh("rm -rf dist");
        let files = self.make(maker, "dist", "1.0");
        let is_taken = self.model.file(day, maker, Part::Only).is_some();
        let options = match maker {
            _ if !is_taken => self.options(day, Mode::Usual),
            Maker::Tool if self.random.bool() => self.options(day, Mode::Force),
            // A source distribution takes no build number, so each needs a fix of its own.
            _ => {
                self.model.nights.get_mut(&day).unwrap().last_fix += 1;
                self.options(day, Mode::Fix)
            }
        };
        self.nw(&[0], &format!("upload {options} --symbols dist/*"));
        let night = self.model.nights.get_mut(&day).unwrap();
        night.files.extend(files);
        night.retired.remove(&maker);
    }

    fn import(&mut self, day: Day) {
        if self.model.file(day, Maker::Extra, Part::Only).is_none() {
            self.project.sh("rm -rf dist");
            let files = self.make(Maker::Extra, "dist", &format!("1.0.dev202606{day:02}"));
            self.nw(&[0], "import dist");
            self.model.nights.get_mut(&day).unwrap().files.extend(files);
        }
    }

    /// Returns the files that the night's `SHA256SUMS` lists.
    fn published_on(&self, day: Day) -> Vec<Published> {
        let folder = self
            .project
            .root
            .join(format!("public/files/{}", date(day)));
        let sums = self
            .project
            .root
            .join(format!("public/nights/{}/SHA256SUMS", date(day)));
        let sums = std::fs::read_to_string(sums).unwrap_or_default();
        let file = |line: &str| follow(&folder, &format!("{}/{}", &line[..12], &line[66..]));
        sums.lines().map(file).collect()
    }

    /// Returns the names under which a night has the build with this mark. A mended wheel has several.
    fn names_of(&self, day: Day, mark: &str) -> Vec<String> {
        let has_mark = |file: &Published| {
            if file.is_sdist() {
                self.project
                    .sh(&format!(
                        "tar xOf {} --wildcards '*.mark'",
                        file.path.display()
                    ))
                    .out
                    == mark
            } else {
                file.mark() == mark
            }
        };
        self.published_on(day)
            .into_iter()
            .filter(has_mark)
            .map(|it| it.name().to_owned())
            .collect()
    }

    fn random_file(&mut self, day: Day) -> Option<(Maker, Part)> {
        let files = self.model.nights[&day]
            .files
            .iter()
            .filter(|(_, file)| matches!(file.fate, Fate::Offered | Fate::Yanked));
        self.random
            .choice(Vec::from_iter(files.map(|(slot, _)| *slot)))
    }

    fn change_fates(&mut self, day: Day, slot: Option<(Maker, Part)>, from: Fate, to: Fate) {
        for (own, file) in &mut self.model.nights.get_mut(&day).unwrap().files {
            if slot.is_none_or(|slot| slot == *own) && file.fate == from {
                file.fate = to;
            }
        }
    }

    fn yank(&mut self, day: Day) {
        let Some(slot) = self.random_file(day) else {
            return;
        };
        let slot = (self.random.u8(..4) > 0).then_some(slot);
        let names = slot.map(|slot| self.names_of(day, &self.model.nights[&day].files[&slot].mark));
        self.nw(
            &[0],
            &format!("yank {} {}", date(day), names.unwrap_or_default().join(" ")),
        );
        self.change_fates(day, slot, Fate::Offered, Fate::Yanked);
    }

    /// If nothing is yanked, the whole night is yanked first, as if by mistake.
    fn undo_yanks(&mut self, day: Day) {
        if self.random_file(day).is_some() {
            let mut files = self.model.nights[&day].files.values();
            if files.all(|file| file.fate != Fate::Yanked) {
                self.nw(&[0], &format!("yank {}", date(day)));
                self.change_fates(day, None, Fate::Offered, Fate::Yanked);
                self.check();
            }
            self.nw(&[0], &format!("yank --undo {}", date(day)));
            self.change_fates(day, None, Fate::Yanked, Fate::Offered);
        }
    }

    fn remove(&mut self, day: Day) {
        let Some(slot) = self.random_file(day) else {
            return;
        };
        let mark = self.model.nights[&day].files[&slot].mark.clone();
        let is_leak = self.random.bool();
        let names = self.names_of(day, &mark).join(" ");
        self.nw(
            &[0],
            &format!(
                "remove {names} --reason test {}",
                if is_leak { "" } else { "--only-named" }
            ),
        );
        for (_, night) in self
            .model
            .nights
            .iter_mut()
            .filter(|(own, _)| is_leak || **own == day)
        {
            for file in night.files.values_mut().filter(|file| file.mark == mark) {
                file.fate = Fate::Removed;
            }
        }
    }

    fn retire(&mut self) {
        let upload = self.random.choice([Maker::Tool, Maker::Sdist]).unwrap();
        let days = Vec::from_iter(
            self.model
                .nights
                .keys()
                .copied()
                .filter(|day| self.model.has_lost(*day, upload)),
        );
        // It fails if the channel knows nothing of that upload.
        self.nw(&[0, 1, 2], &format!("retire {}", upload.id()));
        for day in days {
            self.model
                .nights
                .get_mut(&day)
                .unwrap()
                .retired
                .insert(upload);
        }
        self.mirror = Project::with_config(CONFIG);
    }

    /// Other tests say which files expire. Whichever they are, that must change none of the answers.
    fn prune(&mut self) {
        let config = self.project.read("publish.toml");
        let policy = format!(
            "retention = {{ nights = {}, grace = '{}' }}",
            self.random.u8(2..4),
            self.random.choice(["0s", "1h"]).unwrap()
        );
        self.project.append("publish.toml", &policy);
        self.history.push(policy);
        let last_complete = self.project.json("public/status.json")["last_complete"].clone();
        let report = self.nw(&[0], "prune --json").json();
        self.project.write("publish.toml", config);
        assert_eq!(
            self.project.json("public/status.json")["last_complete"],
            last_complete,
            "{:#?}",
            self.history
        );
        self.check_installers(&self.project);

        for removal in report["unlisted"].as_array().unwrap() {
            let day = *self
                .model
                .nights
                .keys()
                .find(|day| removal["date"] == date(**day))
                .unwrap();
            let mut night = self.model.nights[&day].clone();
            night.is_pruned = true;
            night.skipped.clear();
            let spared = Vec::from_iter(
                removal["spared"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it.as_str().unwrap()),
            );
            for file in night.files.values_mut() {
                // The last name is that of the current copy.
                if self
                    .names_of(day, &file.mark)
                    .last()
                    .is_none_or(|name| !spared.contains(&name.as_str()))
                {
                    file.fate = Fate::Pruned;
                }
            }
            self.model.nights.insert(day, night);
        }
        self.mirror = Project::with_config(CONFIG);
    }

    fn recover(&mut self) {
        self.project.sh("rm public/ledger.json");
        self.nw(&[0], "recover");
    }

    /// Publishes other builds of the same jobs and night elsewhere in the store, and may withdraw them.
    /// The model stays as it is, because nothing crosses between channels.
    fn change_another_channel(&mut self, day: Day) {
        let (other, lifetime) = if self.is_track && self.random.bool() {
            ("--track main", "")
        } else {
            ("--track pr-7", "--expires 1d")
        };
        self.prepare_builds();
        let date = date(day);
        self.run(
            &[0, 1],
            &format!("publish {other} {lifetime} --date {date} --force"),
        );
        if self.random.bool() {
            self.run(&[0], &format!("yank {other} {date}"));
        }
        self.run(&[0], &format!("verify {other}"));
    }

    fn end_preview(&mut self) {
        let folder = if self.is_track { "store" } else { "public" };
        let preview = format!("{folder}/tracks/pr-7");
        if self.project.exists(&preview) {
            self.run(&[0], "settings --track pr-7 --expires 0s");
            self.run(&[0], "prune --track main");
            assert!(!self.project.exists(&preview), "{:#?}", self.history);
        }
    }

    fn mirror(&mut self) {
        self.history.push("(an import into the mirror)".into());
        let output = self.mirror.try_sh(&format!(
            "nightwheel import {}/public",
            self.project.root.display()
        ));
        assert_eq!(output.code, 0, "{output}\n{:#?}", self.history);
        self.check_channel(&self.mirror);
    }
}
