//! Reads a channel's folder as pip does, with none of nightwheel's own rules.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nightwheel_core::Version;
use regex::Regex;

use super::model::{Day, PLATFORMS, PYTHONS, VARIANTS};

/// A machine and a Python, and the variant that they want.
#[derive(Debug, Clone, Copy)]
pub(super) struct User {
    pub(super) platform: &'static str,
    pub(super) variant: &'static str,
    pub(super) python: u8,
}

impl User {
    pub(super) fn all() -> Vec<Self> {
        let mut users = Vec::new();
        for platform in PLATFORMS {
            for variant in VARIANTS {
                users.extend(PYTHONS.map(|python| Self {
                    platform,
                    variant,
                    python,
                }));
            }
        }
        users
    }

    pub(super) fn is_on_windows(self) -> bool {
        self.platform == PLATFORMS[1]
    }

    /// Returns the tags that it takes, best last.
    fn tags(self) -> Vec<String> {
        let python = format!("cp3{0}-cp3{0}", self.python);
        let mut tags = vec!["py3-none-any".to_owned()];
        if self.is_on_windows() {
            tags.push(format!("{python}-win_amd64"));
        } else {
            for interpreter in ["py3-none", &python] {
                tags.extend(
                    (5..=28).map(|glibc| format!("{interpreter}-manylinux_2_{glibc}_x86_64")),
                );
            }
        }
        tags
    }
}

/// A published file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Published {
    pub(super) path: PathBuf,
}

impl Published {
    pub(super) fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub(super) fn is_sdist(&self) -> bool {
        self.name().ends_with(".tar.gz")
    }

    pub(super) fn version(&self) -> Version {
        let stem = self.name().trim_end_matches(".tar.gz");
        stem.split('-').nth(1).unwrap().parse().unwrap()
    }

    pub(super) fn day(&self) -> Day {
        (self.version().dev().unwrap() % 100).try_into().unwrap()
    }

    fn member(&self, ending: &str) -> String {
        let mut archive = zip::ZipArchive::new(std::fs::File::open(&self.path).unwrap()).unwrap();
        let name = archive
            .file_names()
            .flatten()
            .find(|it| it.ends_with(ending))
            .unwrap()
            .into_owned();
        let mut text = String::new();
        archive
            .by_name(&name)
            .unwrap()
            .read_to_string(&mut text)
            .unwrap();
        text
    }

    pub(super) fn mark(&self) -> String {
        self.member(".mark")
    }

    /// Returns its night and its mark, which is how the model knows it.
    pub(super) fn build(&self) -> (Day, String) {
        (self.day(), self.mark())
    }

    /// Returns the version of `core` that the wheel requires.
    fn pin(&self) -> Option<Version> {
        let metadata = self.member("METADATA");
        let line = metadata
            .lines()
            .find_map(|line| line.strip_prefix("Requires-Dist: core=="))?;
        Some(line.parse().unwrap())
    }
}

/// A pip index in a folder.
pub(super) struct Index(pub(super) PathBuf);

impl Index {
    /// Returns a project's files, each with whether it is yanked.
    pub(super) fn links(&self, project: &str) -> Vec<(Published, bool)> {
        static LINK: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"<a href="([^#"]*)([^>]*)>"#).unwrap());
        let folder = self.0.join(project);
        let page = std::fs::read_to_string(folder.join("index.html")).unwrap_or_default();
        let link =
            |found: regex::Captures| (follow(&folder, &found[1]), found[2].contains("data-yanked"));
        LINK.captures_iter(&page).map(link).collect()
    }

    /// Returns the best file of each version that the user can install, newest first.
    /// As in pip, a yanked file counts only for an exact requirement that no other meets.
    fn candidates(&self, user: User, project: &str, exact: Option<&Version>) -> Vec<Published> {
        let tags = user.tags();
        let mut ranked = Vec::new();
        for (file, is_yanked) in self.links(project) {
            let version = file.version();
            let is_wanted =
                exact.is_none_or(|it| *it == version || *it == version.clone().without_local());
            let parts = Vec::from_iter(file.name().trim_end_matches(".whl").split('-'));
            let build = parts[2..].first().and_then(|it| it.parse::<u32>().ok());
            let tag = tags
                .iter()
                .position(|tag| file.name().ends_with(&format!("-{tag}.whl")));
            if is_wanted && (tag.is_some() || file.is_sdist()) && (!is_yanked || exact.is_some()) {
                ranked.push(((!is_yanked, version, tag, build), file));
            }
        }
        ranked.sort_by(|(a, _), (b, _)| b.cmp(a));
        let any_is_offered = ranked.first().is_some_and(|(rank, _)| rank.0);
        ranked.retain(|(rank, _)| rank.0 == any_is_offered);
        ranked.dedup_by(|(a, _), (b, _)| a.1 == b.1);
        ranked.into_iter().map(|(_, file)| file).collect()
    }

    /// Returns the project's file, followed by the one that it requires. It is empty if nothing installs.
    /// The test's source distribution cannot be built, so it is never a way to meet a requirement.
    pub(super) fn install(
        &self,
        user: User,
        project: &str,
        exact: Option<&Version>,
    ) -> Vec<Published> {
        for file in self.candidates(user, project, exact) {
            let Some(pin) = (!file.is_sdist()).then(|| file.pin()).flatten() else {
                return vec![file];
            };
            if let Some(core) = self
                .candidates(user, "core", Some(&pin))
                .into_iter()
                .find(|it| !it.is_sdist())
            {
                return vec![file, core];
            }
        }
        Vec::new()
    }
}

/// Returns the file that a link on a page in `folder` leads to.
pub(super) fn follow(folder: &Path, link: &str) -> Published {
    let path = folder.join(link.replace("%2B", "+"));
    Published {
        path: path.canonicalize().unwrap(),
    }
}
