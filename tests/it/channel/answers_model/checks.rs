//! Compares what installers, pages and commands say with the model.

use std::collections::BTreeSet;
use std::fmt::Debug;

use nightwheel_core::Version;
use regex::Regex;

use super::installer::{Index, Published, User, follow};
use super::model::{Day, Fate, Maker, PLATFORMS, Part, VARIANTS, date};
use super::steps::Run;
use crate::support::Project;
use crate::support::invariants::{assert_links_resolve, objects_in};

/// `prefix` is empty, `complete/` or a night's folder.
fn index(channel: &Project, prefix: &str, variant: &str) -> Index {
    Index(
        channel
            .root
            .join(format!("public/{prefix}{variant}/simple")),
    )
}

fn owned(build: Option<(Day, &str)>) -> Option<(Day, String)> {
    build.map(|(day, mark)| (day, mark.to_owned()))
}

impl Run {
    #[track_caller]
    #[expect(
        clippy::needless_pass_by_value,
        reason = "the callers have no further use for them"
    )]
    fn expect<T: PartialEq + Debug>(&self, what: &str, actual: T, expected: T) {
        assert!(
            actual == expected,
            "{what}:\n  it is {actual:?}\n  the model says {expected:?}\n{:#?}",
            self.history
        );
    }

    fn random_user(&mut self) -> User {
        self.random.choice(User::all()).unwrap()
    }

    pub(super) fn check(&mut self) {
        self.check_channel(&self.project);
        self.check_download();
    }

    /// Checks all that can be read from a channel's folder.
    pub(super) fn check_channel(&self, channel: &Project) {
        assert_links_resolve(
            &objects_in(&channel.root.join("public")),
            &format!("{:#?}", self.history),
        );
        self.check_installers(channel);
        self.check_nights_indexes(channel);
        self.check_latest(channel);
        self.check_picker(channel);
        self.check_states(channel);
        self.check_complete_index(channel);
        self.check_symbols(channel);
    }

    fn is_current(&self, file: &Published) -> bool {
        self.model.offers(file.day(), &file.mark())
    }

    /// Whether every user of `variants` installs the night's `app` from its own index, with nothing that is withdrawn.
    fn app_installs(&self, channel: &Project, day: Day, variants: &[&str]) -> bool {
        let mut users = User::all()
            .into_iter()
            .filter(|user| variants.contains(&user.variant));
        users.all(|user| {
            let files = index(channel, &format!("nights/{}/", date(day)), user.variant)
                .install(user, "app", None);
            !files.is_empty() && files.iter().all(|file| self.is_current(file))
        })
    }

    pub(super) fn check_installers(&self, channel: &Project) {
        for user in User::all() {
            let index = index(channel, "", user.variant);
            let expected = self
                .model
                .newest(user.platform, user.variant, Part::Wheel(user.python));
            match index.install(user, "core", None).first() {
                // What is left of a pruned night owes nothing.
                Some(file) if file.is_sdist() => {
                    let is_allowed = self.model.nights[&file.day()].is_pruned;
                    self.expect(
                        &format!("whether {user:?} may get {}", file.name()),
                        is_allowed,
                        true,
                    );
                }
                file => self.expect(
                    &format!("the `core` of {user:?}"),
                    file.map(Published::build),
                    owned(expected),
                ),
            }

            let files = index.install(user, "app", None);
            for file in &files {
                self.expect(
                    &format!(
                        "whether {} is current, which {user:?} gets for `app`",
                        file.name()
                    ),
                    self.is_current(file),
                    true,
                );
            }
            let mut days = self
                .model
                .offered(Maker::App, Part::Only)
                .map(|(day, _)| day);
            let last_good = days.find(|day| self.app_installs(channel, *day, &VARIANTS));
            let day = files.first().map(Published::day);
            self.expect(
                &format!("the night of the `app` of {user:?}"),
                day,
                day.max(last_good),
            );

            if !user.is_on_windows() {
                for (project, maker) in [("tool", Maker::Tool), ("extra", Maker::Extra)] {
                    let file = index
                        .install(user, project, None)
                        .first()
                        .map(Published::build);
                    self.expect(
                        project,
                        file,
                        owned(self.model.offered(maker, Part::Only).next()),
                    );
                }
            }
        }
    }

    /// Each night's own index gives that night's build, so no replaced one is in reach behind a newer night.
    fn check_nights_indexes(&self, channel: &Project) {
        for (day, _) in self
            .model
            .nights
            .iter()
            .filter(|(_, night)| !night.is_pruned)
        {
            for user @ User {
                platform,
                variant,
                python,
            } in User::all()
            {
                let index = index(channel, &format!("nights/{}/", date(*day)), variant);
                let taken = index
                    .install(user, "core", None)
                    .pop()
                    .filter(|it| !it.is_sdist());
                if let Some(file) = &taken {
                    self.expect(
                        &format!("whether {} is current", file.name()),
                        self.is_current(file),
                        true,
                    );
                }
                let own = self.model.nights[day]
                    .files
                    .get(&(Maker::Main { platform, variant }, Part::Wheel(python)));
                if let Some(own) = own.filter(|it| it.fate == Fate::Offered) {
                    self.expect(
                        &format!("the `core` of {user:?} on day {day}"),
                        taken.as_ref().map(Published::mark),
                        Some(own.mark.clone()),
                    );
                }
            }
        }
    }

    fn check_latest(&self, channel: &Project) {
        let folder = channel.root.join("public/latest");
        for User {
            platform, variant, ..
        } in User::all()
        {
            let slot = format!("sdk-{platform}-{variant}");
            let expected = owned(self.model.newest(platform, variant, Part::Archive));
            let pointer = format!("public/latest/{slot}.json");
            let pointed = channel
                .exists(&pointer)
                .then(|| follow(&folder, channel.json(&pointer)["url"].as_str().unwrap()));
            self.expect(&pointer, pointed.as_ref().map(Published::build), expected);
            let copy = std::fs::read(folder.join(format!("{slot}.zip"))).ok();
            self.expect(
                &format!("whether the copy of {slot} is that file"),
                copy == pointed.map(|it| std::fs::read(it.path).unwrap()),
                true,
            );
        }
    }

    /// The first offer that fits a user must give what the plain name gives, or the archive under `latest/`.
    fn check_picker(&self, channel: &Project) {
        let offer =
            Regex::new(r#"<li data-project="(\w+)" data-variant="(\w*)" data-fits="([^"]*)">(.*)"#)
                .unwrap();
        let command = Regex::new(r#"/(\w+)/simple/ "\w+==([^"]+)""#).unwrap();
        let page = channel.read("public/index.html");
        for user in User::all() {
            let has =
                |list: &str, value: &str| list == "any" || list.split(',').any(|it| it == value);
            let fits = |fit: &str| {
                let (machines, pythons) = fit.split_once(':').unwrap();
                has(machines, user.platform) && has(pythons, &format!("3.{}", user.python))
            };
            let first_for = |project: &str| {
                let mut offers = offer.captures_iter(&page);
                let found = offers.find(|it| {
                    &it[1] == project && &it[2] == user.variant && it[3].split(' ').any(fits)
                });
                found.map(|it| it[4].to_owned())
            };
            for project in ["core", "app"] {
                let picked = first_for(project).map(|row| {
                    let found = command.captures(&row).unwrap();
                    index(channel, "", &found[1]).install(
                        user,
                        project,
                        Some(&found[2].parse().unwrap()),
                    )
                });
                let plain = index(channel, "", user.variant).install(user, project, None);
                if !plain.first().is_some_and(Published::is_sdist) {
                    self.expect(
                        &format!("the picker's `{project}` for {user:?}"),
                        picked.unwrap_or_default(),
                        plain,
                    );
                }
            }
            let archive = first_for("sdk").map(|row| {
                follow(
                    &channel.root.join("public"),
                    row.split(['"', '#']).nth(1).unwrap(),
                )
                .build()
            });
            self.expect(
                "the picker's archive",
                archive,
                owned(
                    self.model
                        .newest(user.platform, user.variant, Part::Archive),
                ),
            );
        }
    }

    fn is_complete(&self, channel: &Project, day: Day) -> bool {
        self.model.has_everything(day) && self.app_installs(channel, day, &VARIANTS)
    }

    fn check_states(&self, channel: &Project) {
        let status = channel.json("public/status.json");
        let [front, feed, badge] =
            ["index.html", "feed.xml", "badge.svg"].map(|it| channel.read(&format!("public/{it}")));
        let mut last_complete = None;
        for (day, night) in self
            .model
            .nights
            .iter()
            .filter(|(_, night)| !night.is_pruned)
        {
            let (date, is_complete) = (date(*day), self.is_complete(channel, *day));
            let entry = status["nights"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["date"] == date);
            let page = channel.read(&format!("public/nights/{date}/index.html"));
            let said = [
                entry.unwrap()["state"] == "complete",
                page.contains("✓ complete"),
                front.contains(&format!(r#"✓ <a href="nights/{date}/"#)),
                feed.contains(&format!("{date}: complete")),
            ];
            let gaps = &channel.json(&format!("public/nights/{date}/manifest.json"))["gaps"];
            self.expect(
                &format!("whether {date} is called complete, with the gaps {gaps}"),
                said,
                [is_complete; 4],
            );
            if badge.contains(&date) {
                self.expect(
                    "whether the badge passes",
                    badge.contains("passing"),
                    is_complete,
                );
            }
            if is_complete && !night.files.is_empty() {
                last_complete = Some(date);
            }
        }
        self.expect(
            "last_complete",
            status["last_complete"].as_str(),
            last_complete.as_deref(),
        );
    }

    /// A lock file takes the highest version, which must have a wheel for every user.
    fn check_complete_index(&self, channel: &Project) {
        for variant in VARIANTS {
            let users = Vec::from_iter(
                User::all()
                    .into_iter()
                    .filter(|user| user.variant == variant),
            );
            let highest_for = |index: &Index, project| -> BTreeSet<Option<Version>> {
                let version = |user: &User| {
                    index
                        .install(*user, project, None)
                        .first()
                        .map(Published::version)
                };
                // Only the branch builds version 1 of `core`, and only for Linux.
                users
                    .iter()
                    .map(|user| version(user).filter(|it| project == "app" || it.release()[0] == 2))
                    .collect()
            };
            let complete = index(channel, "complete/", variant);
            for project in ["core", "app"] {
                let versions = highest_for(&complete, project);
                self.expect(&format!("the number of versions of `{project}` that complete/{variant} gives, {versions:?}"), versions.len(), 1);
            }
            for file in users
                .iter()
                .flat_map(|user| complete.install(*user, "app", None))
            {
                self.expect(
                    &format!("whether {} in complete/{variant} is current", file.name()),
                    self.is_current(&file),
                    true,
                );
            }

            // It must not lag behind the last night that has one version for all.
            let whole_version_of = |day: &Day| {
                let has_wheels = Maker::jobs().into_iter().all(|job| match job {
                    Maker::Main { variant: own, .. } if own != variant => true,
                    Maker::Branch if variant != VARIANTS[0] => true,
                    _ => self.model.has_all_of(*day, job),
                });
                let of_night = index(channel, &format!("nights/{}/", date(*day)), variant);
                let versions = highest_for(&of_night, "core");
                let is_whole = has_wheels
                    && versions.len() == 1
                    && !self.model.nights[day].is_pruned
                    && !self.model.has_lost(*day, Maker::Tool)
                    && self.app_installs(channel, *day, &[variant])
                    && self.model.nights[day]
                        .files
                        .contains_key(&(Maker::App, Part::Only));
                versions.into_iter().next().flatten().filter(|_| is_whole)
            };
            let expected = self.model.nights.keys().filter_map(whole_version_of).max();
            let listed = highest_for(&complete, "core").pop_first().flatten();
            self.expect(
                &format!("the highest `core` in complete/{variant}"),
                listed.clone(),
                listed.max(expected),
            );
        }
    }

    fn check_symbols(&self, channel: &Project) {
        let needed = self
            .model
            .offered(Maker::Tool, Part::Only)
            .map(|(_, mark)| {
                let build: u32 = mark.split(' ').nth(1).unwrap().parse().unwrap();
                build % 2
            });
        let stored = std::fs::read_dir(channel.root.join("public/symbols/buildid"))
            .into_iter()
            .flatten();
        let stored = stored
            .filter(|it| it.as_ref().unwrap().path().join("debuginfo").exists())
            .count();
        self.expect(
            "the number of debug files",
            stored,
            stored.max(BTreeSet::from_iter(needed).len()),
        );
    }

    fn check_download(&mut self) {
        let user = self.random_user();
        let User {
            platform,
            variant,
            python,
        } = user;
        let index = index(&self.project, "", variant);
        let (project, expected) = match self.random.u8(..2) {
            0 => (
                "sdk",
                owned(self.model.newest(platform, variant, Part::Archive)),
            ),
            _ => (
                "core",
                owned(self.model.newest(platform, variant, Part::Wheel(python))),
            ),
        };
        let download = |what: &str| {
            let command = format!(
                "nightwheel download {what} {} --platform {platform} --python 3.{python} --out downloads",
                self.track_option()
            );
            let output = self.project.try_sh(&command);
            (output.code == 0).then(|| follow(&self.project.root, output.out.trim()))
        };
        let file = download(&format!("{project} --variant {variant}"));
        self.expect(
            &format!("the download of `{project}` for {user:?}"),
            file.as_ref().map(Published::build),
            expected,
        );

        if let Some(expected) = index.install(user, "app", None).first() {
            let file = download(&format!("app --variant {variant}"));
            self.expect(
                &format!("the download of `app` for {user:?}"),
                file.as_ref().map(Published::name),
                Some(expected.name()),
            );
        }
    }

    /// Real installers must take the same files as the test's own.
    pub(super) fn check_with_pip_and_uv(&mut self) {
        let user = self.random_user();
        let python = format!("--python-version 3.{}", user.python);
        let (pip_platform, uv_platform) = if user.is_on_windows() {
            ("--platform win_amd64".to_owned(), "windows")
        } else {
            let tags = (5..=28)
                .rev()
                .map(|glibc| format!("--platform manylinux_2_{glibc}_x86_64"));
            (Vec::from_iter(tags).join(" "), "x86_64-manylinux_2_28")
        };
        let index = index(&self.project, "", user.variant);
        let options = format!(
            "--target site --index-url file://{} {python}",
            index.0.display()
        );
        for project in ["core", "app"] {
            let expected = index.install(user, project, None);
            if expected.iter().any(Published::is_sdist) {
                continue;
            }
            // For another platform, pip considers a source distribution only if it follows no requirement.
            let scope = if project == "core" {
                "--no-deps"
            } else {
                "--only-binary :all:"
            };
            for command in [
                format!("pip install --pre {pip_platform} {options} {scope} {project}"),
                format!(
                    "uv pip install --prerelease allow --python-platform {uv_platform} {options} {scope} {project}"
                ),
            ] {
                let output = self.project.try_sh(&format!(
                    "rm -rf site; {command} >&2; grep -h . site/*.mark"
                ));
                let marks = Vec::from_iter(output.out.lines().map(str::to_owned));
                self.expect(
                    &format!("`{command}`, which said {}", output.err),
                    marks,
                    expected.iter().map(Published::mark).collect(),
                );
            }
        }
    }

    /// A release has exactly the night's current builds, or is refused.
    pub(super) fn check_promote(&mut self, day: Day) {
        // Each job may have been built from another state of its source.
        let is_complete = self.is_complete(&self.project, day);
        let (codes, force): (&[i32], _) = if is_complete {
            (&[0], "--force")
        } else {
            (&[0, 1, 2], "")
        };
        self.project.sh("rm -rf release");
        let variant = VARIANTS[1];
        if self
            .nw(
                codes,
                &format!(
                    "promote {} --version 9.0 --variant {variant} --out release {force}",
                    date(day)
                ),
            )
            .code
            != 0
        {
            return;
        }
        let files = std::fs::read_dir(self.project.root.join("release")).unwrap();
        let files = files.map(|it| Published {
            path: it.unwrap().path(),
        });
        let released: BTreeSet<String> = files
            .filter(|it| it.path.is_file() && !it.is_sdist())
            .map(|it| it.mark())
            .collect();
        let makers = PLATFORMS.map(|platform| Maker::Main { platform, variant });
        let mut expected = BTreeSet::new();
        for maker in makers
            .into_iter()
            .chain([Maker::App, Maker::Tool, Maker::Extra])
        {
            let is_optional = matches!(maker, Maker::Tool | Maker::Extra);
            for part in maker.parts() {
                let mark = self
                    .model
                    .file(day, maker, part)
                    .map(|file| file.mark.clone());
                if self.model.has_all_of(day, maker) || !is_optional {
                    expected.insert(mark.unwrap_or_default());
                }
            }
            self.expect(
                &format!("whether {maker:?} is fit for release"),
                is_optional || self.model.has_all_of(day, maker),
                true,
            );
        }
        self.expect("the release", released, expected);
    }

    /// A command that skips every night between the two ends makes `bisect` try them all.
    pub(super) fn check_bisect(&mut self) {
        let main = Maker::Main {
            platform: PLATFORMS[0],
            variant: VARIANTS[0],
        };
        let builds = Vec::from_iter(
            self.model
                .offered(main, Part::Archive)
                .map(|(day, mark)| format!("{} {mark}", date(day))),
        );
        let [newest, .., oldest] = &builds[..] else {
            return;
        };
        let (good, bad) = (&oldest[..10], &newest[..10]);
        let script = format!(
            r#"echo "$NIGHTLY_DATE $(cat "$NIGHTLY_DIR/sdk.mark")" >>{}/tried
            case $NIGHTLY_DATE in {good}) exit 0 ;; {bad}) exit 1 ;; *) exit 125 ;; esac"#,
            self.project.root.display()
        );
        self.project.write("try.sh", script);
        self.project.write("tried", "");
        self.nw(
            &[0],
            &format!("bisect sdk --good {good} --bad {bad} -- sh $PWD/try.sh"),
        );
        let tried = self.project.read("tried");
        self.expect(
            "what `bisect` tried",
            BTreeSet::from_iter(tried.lines()),
            builds.iter().map(String::as_str).collect(),
        );
    }
}
