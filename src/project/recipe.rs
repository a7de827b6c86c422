//! recipe.toml. The comments on the keys are the config reference.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::WebUrl;
use super::document::{Document, Table, merge};
use super::{
    BuildSettings, Cell, CheckSettings, Error, Inside, Matrix, PathPattern, Problem, TestSettings,
    When, nearest,
};
use crate::inspect::audit::Require;
use crate::model::{ArchiveFormat, Bump, Digest, Many, Name, Version, parse_version};
use crate::project::schedule::Crontab;

/// What every cell of a recipe shares, so that an override cannot change it.
const SHARED: [&str; 11] = [
    "matrix",
    "override",
    "schedule",
    "check",
    "needs",
    "source.git",
    "source.path",
    "source.branch",
    "source.tag",
    "source.commit",
    "source.exclude",
];

/// recipe.toml: how to get, build, package and test one project.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The base of the nightly version. Absent: the built wheel's own.
    #[serde(deserialize_with = "version")]
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// Raises a part of the base, so that nightlies sort above that release.
    pub bump: Bump,
    /// Recipes whose files this one builds from. They are in `NEEDS_DIR/RECIPE`.
    pub needs: Many<Name>,
    /// Turn off for cells that build and test but publish nothing.
    pub publish: Option<bool>,
    /// Publish nothing on a night whose inputs are those of an earlier one.
    pub skip_unchanged: Option<bool>,
    pub source: SourceSettings,
    pub schedule: RecipeSchedule,
    pub matrix: Matrix,
    pub check: Vec<CheckSettings>,
    pub fetch: Vec<FetchSettings>,
    pub build: BuildSettings,
    pub wheel: Vec<WheelSettings>,
    pub archive: Vec<ArchiveSettings>,
    pub require: Require,
    pub test: Vec<TestSettings>,
    /// Each has a `when`, and any keys to change for those cells. Tables merge, arrays replace, and the later one wins.
    #[serde(rename = "override")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    overrides: Vec<serde::de::IgnoredAny>,
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Version>, D::Error> {
    parse_version(&String::deserialize(deserializer)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecipeSchedule {
    /// The recipe is due only on the days when this fires.
    pub cron: Option<Crontab>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    /// A repository's URL or path.
    pub git: Option<String>,
    /// A folder, taken as it stands. With neither this nor `git`, the recipe's own folder.
    pub path: Option<String>,
    /// Default: the repository's own default branch.
    pub branch: Option<String>,
    /// Build this tag every night.
    pub tag: Option<String>,
    /// Build this commit every night.
    pub commit: Option<String>,
    /// Check out submodules, at any depth.
    pub submodules: bool,
    /// Fetch Git LFS files.
    pub lfs: bool,
    /// Patch files beside the recipe, applied in order with `git apply`.
    pub patches: Many<String>,
    /// What to leave out of a `path`: `["build", "**/*.pyc"]`.
    pub exclude: Many<PathPattern>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchSettings {
    /// The download's path is in the variable `FETCH_<NAME>`.
    pub name: Name,
    /// One URL, or several to try in turn.
    #[serde(skip_serializing)]
    pub url: Many<WebUrl>,
    /// The digest that the download must have.
    pub sha256: Digest,
    /// Unpack it, and give the folder. A single top folder is stepped into.
    #[serde(default)]
    pub unpack: bool,
    /// Keep a copy in the store, where anyone who reads the store can get it.
    #[serde(default, skip_serializing)]
    pub mirror: bool,
    /// The cells that it is for.
    #[serde(default)]
    pub when: When,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WheelSettings {
    /// The wheels that the build made: `"dist/*.whl"`.
    pub files: Many<PathPattern>,
    /// Commands that turn the wheel at `WHEEL` into one in the folder `DEST_DIR`, such as `auditwheel repair`.
    pub repair: Many<String>,
    /// In place of `files`: a folder whose contents go into `site-packages`.
    pub dir: Option<Inside>,
    /// In place of `files`: a folder of programs that go on `PATH`.
    pub scripts: Option<Inside>,
    /// For a wheel made from folders: the project's name.
    pub name: Option<Name>,
    /// For a wheel made from folders: its Python and ABI tags. Default: `py3-none`.
    pub tag: Option<String>,
    /// For a wheel made from folders: one line about it.
    pub summary: Option<String>,
    /// For a wheel made from folders: `">=3.9"`.
    pub requires_python: Option<String>,
    /// For a wheel made from folders: what it requires, as PEP 508 spells it.
    pub dependencies: Many<String>,
    /// The cells that it is for.
    pub when: When,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveSettings {
    /// Default: the recipe's name.
    pub name: Option<Name>,
    /// The folder to pack.
    pub dir: Inside,
    /// Pack only what these match, from that folder. Default: everything.
    #[serde(default)]
    pub include: Many<PathPattern>,
    /// Leave out what these match.
    #[serde(default)]
    pub exclude: Many<PathPattern>,
    /// Default: `zip` for Windows, else `tar.gz`.
    pub format: Option<ArchiveFormat>,
    /// The cells that it is for.
    #[serde(default)]
    pub when: When,
}

impl Settings {
    /// `keys` are the matrix's.
    fn check(&self, folder: &Path, keys: &[&str]) -> Result<(), Problem> {
        let source = &self.source;
        Problem::unless(
            source.git.is_none() || source.path.is_none(),
            "source",
            "the source has both `git` and `path`",
            "keep one of them",
        )?;
        let references = [&source.branch, &source.tag, &source.commit]
            .into_iter()
            .flatten()
            .count();
        Problem::unless(
            references <= source.git.iter().count(),
            "source",
            "`branch`, `tag` and `commit` need `git`, and exclude each other",
            "keep at most one",
        )?;
        if let Some(path) = &source.path {
            Problem::unless(
                folder.join(path).is_dir(),
                "source.path",
                &format!("there is no folder `{path}`"),
                "give its path from the recipe's folder",
            )?;
        }
        for patch in &source.patches {
            Problem::unless(
                folder.join(patch).is_file(),
                "source.patches",
                &format!("there is no file `{patch}`"),
                "give its path from the recipe's folder",
            )?;
        }
        for (at, wheel) in self.wheel.iter().enumerate() {
            let place = format!("wheel.{at}");
            let from_folder = wheel.dir.is_some() || wheel.scripts.is_some();
            Problem::unless(
                wheel.files.is_empty() == from_folder,
                &place,
                "a wheel needs either `files`, or `dir` or `scripts`",
                "write `files = \"dist/*.whl\"`",
            )?;
            let described =
                wheel.name.is_some() && self.version.is_some() && wheel.repair.is_empty();
            Problem::unless(
                described || !from_folder,
                &place,
                "a wheel made from folders needs a `name` and the recipe's `version`, and takes no `repair`",
                "set both",
            )?;
            let tag = wheel.tag.as_deref().unwrap_or("py3-none");
            let valid = format!("x-0-{tag}-any.whl")
                .parse::<crate::model::WheelName>()
                .is_ok_and(|name| name.build.is_none());
            Problem::unless(
                valid,
                &format!("{place}.tag"),
                &format!("`{tag}` is not a Python and ABI tag"),
                "write one like `py3-none` or `cp310-abi3`",
            )?;
        }
        for (at, fetch) in self.fetch.iter().enumerate() {
            Problem::unless(
                !fetch.url.is_empty(),
                &format!("fetch.{at}.url"),
                "a download needs a URL",
                "give at least one",
            )?;
        }
        for (at, test) in self.test.iter().enumerate() {
            Problem::unless(
                !test.run.is_empty() || test.install,
                &format!("test.{at}"),
                "this suite runs nothing",
                "give it a `run`",
            )?;
        }
        let places = |table: &str, whens: Vec<&When>| -> Result<(), Problem> {
            whens
                .iter()
                .enumerate()
                .try_for_each(|(at, when)| check_keys(when, keys, &format!("{table}.{at}.when")))
        };
        places(
            "wheel",
            self.wheel.iter().map(|wheel| &wheel.when).collect(),
        )?;
        places(
            "archive",
            self.archive.iter().map(|archive| &archive.when).collect(),
        )?;
        places(
            "fetch",
            self.fetch.iter().map(|fetch| &fetch.when).collect(),
        )?;
        places("test", self.test.iter().map(|test| &test.when).collect())?;
        places("matrix.exclude", self.matrix.exclude.iter().collect())
    }
}

fn check_keys(when: &When, keys: &[&str], place: &str) -> Result<(), Problem> {
    let Some(unknown) = when.keys().find(|key| !keys.contains(key)) else {
        return Ok(());
    };
    let hint = nearest(unknown, keys.iter().copied()).map_or_else(
        || "add it to `[matrix]`".into(),
        |key| format!("did you mean `{key}`?"),
    );
    Err(Problem::new(
        place,
        format!("the matrix has no key `{unknown}`"),
        hint,
    ))
}

#[derive(Debug, Clone)]
pub struct Recipe {
    pub name: Name,
    pub folder: PathBuf,
    /// With no override applied.
    pub base: Settings,
    document: Arc<Document>,
}

impl Recipe {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let document = Document::read(path)?;
        let folder = document.folder().to_owned();
        let name = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse::<Name>();
        let name = name.map_err(|error| {
            document.error(
                0..0,
                error.to_string(),
                Some("a recipe is named by its folder; rename that".into()),
            )
        })?;
        let base = document.decode(document.parse()?)?;
        Ok(Self {
            name,
            folder,
            base,
            document: Arc::new(document),
        })
    }

    /// Whether the file has no key at all, as after a failed save.
    pub(crate) fn is_blank(&self) -> bool {
        self.document
            .parse()
            .is_ok_and(|table| table.get_ref().is_empty())
    }

    /// An error that points at a key, such as `matrix.variant`.
    pub fn error_at(
        &self,
        keys: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Error {
        match self.document.parse() {
            Ok(table) => self
                .document
                .problem(&table, &Problem::new(keys, message, hint)),
            Err(error) => error,
        }
    }

    /// Each cell's settings, and the numbers of the overrides that match no cell. Those are checked all the same.
    pub fn settings(
        &self,
        matrix: &Matrix,
        cells: &[&Cell],
    ) -> Result<(Vec<Arc<Settings>>, Vec<usize>), Error> {
        let document = &self.document;
        let base = document.parse()?;
        let keys: Vec<&str> = matrix.keys().collect();
        let mut overrides: Vec<(When, DeTable)> = Vec::new();
        for (at, entry) in base
            .get_ref()
            .get("override")
            .and_then(|list| list.get_ref().as_array())
            .into_iter()
            .flat_map(|list| list.iter())
            .enumerate()
        {
            overrides.push(self.read_override(entry, &keys, &base, at)?);
        }
        let apply = |chosen: &[usize]| -> Result<Arc<Settings>, Error> {
            let mut table = base.clone();
            for at in chosen {
                merge(table.get_mut(), overrides[*at].1.clone());
            }
            let settings: Settings = document.decode(table.clone())?;
            settings
                .check(&self.folder, &keys)
                .map_err(|problem| document.problem(&table, &problem))?;
            Ok(Arc::new(settings))
        };
        let mut known: std::collections::HashMap<Vec<usize>, Arc<Settings>> =
            std::collections::HashMap::new();
        let mut settings = Vec::new();
        for cell in cells {
            let chosen: Vec<usize> = (0..overrides.len())
                .filter(|at| overrides[*at].0.matches(cell))
                .collect();
            if !known.contains_key(&chosen) {
                known.insert(chosen.clone(), apply(&chosen)?);
            }
            settings.push(known[&chosen].clone());
        }
        let unused: Vec<usize> = (0..overrides.len())
            .filter(|at| !known.keys().any(|chosen| chosen.contains(at)))
            .collect();
        unused.iter().try_for_each(|at| apply(&[*at]).map(drop))?;
        Ok((settings, unused))
    }

    fn read_override<'a>(
        &self,
        entry: &Spanned<DeValue<'a>>,
        keys: &[&str],
        base: &Table,
        at: usize,
    ) -> Result<(When, DeTable<'a>), Error> {
        let fault = |problem: Problem| self.document.problem(base, &problem);
        let mut changes = entry.get_ref().as_table().cloned().unwrap_or_default();
        let Some(when) = changes.remove("when") else {
            return Err(fault(Problem::new(
                &format!("override.{at}"),
                "an override needs a `when`",
                "write one like `when = { platform = \"windows-*\" }`",
            )));
        };
        let when: When = self.document.decode_value(when)?;
        check_keys(&when, keys, &format!("override.{at}.when")).map_err(fault)?;
        for shared in SHARED {
            if shared
                .split('.')
                .try_fold(entry, |value, key| value.get_ref().get(key))
                .is_some()
            {
                let message = format!("`{shared}` is the same for every cell of a recipe");
                return Err(fault(Problem::new(
                    &format!("override.{at}.{shared}"),
                    message,
                    "move it out of the override, or write a second recipe",
                )));
            }
        }
        Ok((when, changes))
    }
}
