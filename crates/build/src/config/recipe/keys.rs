//! The keys of recipe.toml. Their doc comments are the text of docs/config.md.
//!
//! `plan::cache_key` says which of them shape a build.

use nightwheel_core::{ArchiveFormat, Bump, Digest, Many, Name, Version, VersionFormat};
use nightwheel_package::audit::Require;
use nightwheel_package::stamp::{FolderWheel, VersionFile};
use nightwheel_package::{Inside, PathPattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Bundle, Msvc, Portability, Switch, VersionKey, VersionSource};
use crate::config::schedule::Crontab;
use crate::config::{BuildSettings, CheckSettings, Matrix, TestSettings, WebUrl, When};

/// The contents of recipe.toml, which says how to get, build, package and test one project.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Settings")]
pub struct RecipeSettings {
    /// The version that nightly versions are based on: `"1.2"` becomes `1.2.dev20261220`. To follow
    /// the source, write `{ tag = "v*" }`, `{ file = "VERSION", pattern = "(.*)" }` or
    /// `{ command = "…" }`. By default it is the version of the wheel that the build made.
    version: Option<VersionKey>,
    /// How the nightly version is made from `{base}`, `{date}`, `{distance}` (the number of commits since the
    /// tag that gave the base) and `{commit}`. The variant is added last. Without `{date}`, an unchanged job publishes nothing.
    pub version_format: VersionFormat,
    /// Files that get the stamped version, such as one that sets `__version__`. By default there are none.
    pub version_file: Vec<VersionFile>,
    /// The part of the base version to increase by one, so that nightlies sort above a version
    /// that is already released.
    pub bump: Bump,
    /// The recipes whose files this recipe builds from. Steps find those files in
    /// `NEEDS_DIR/RECIPE`. By default there are none.
    pub needs: Many<Name>,
    /// Whether to publish the job's files. Set it to `false` for a job that only builds and tests.
    /// Default: `true`.
    pub publish: Option<bool>,
    /// Whether to publish nothing when a job's inputs are the same as on its last good night.
    /// Otherwise that night's files are published again with the new date. By default it is
    /// `skip_unchanged` of publish.toml.
    pub skip_unchanged: Option<bool>,
    /// Where the source code comes from. By default it is the recipe's own folder.
    pub source: SourceSettings,
    /// The days on which this recipe is built. By default it is built every night.
    pub schedule: RecipeSchedule,
    /// The combinations to build. Every key that is not listed here is a further axis, and each
    /// combination of values (a cell) is one job. By default there is one job, for this machine's
    /// platform.
    pub matrix: Matrix,
    /// Commands, such as linters, that run once for each night and commit, before the recipe's
    /// jobs. By default there are none.
    pub check: Vec<CheckSettings>,
    /// Files to download before the build, each verified by its digest. By default there are none.
    pub fetch: Vec<FetchSettings>,
    /// How each job builds its files. By default no command runs, and the source is packaged as
    /// it is.
    pub build: BuildSettings,
    /// Whether the steps of Windows jobs get MSVC's environment, as in a Developer Command Prompt:
    /// `true`, or a toolset's version such as `"14.29"`. Other jobs ignore it. By default they do not.
    pub msvc: Msvc,
    /// The wheels to publish, which the build made or which nightwheel makes from folders. By
    /// default there are none.
    pub wheel: Vec<WheelSettings>,
    /// The folders to publish as archives. By default there are none.
    pub archive: Vec<ArchiveSettings>,
    /// The source distributions to publish, which the build made. By default there are none.
    pub sdist: Vec<SdistSettings>,
    /// Limits that a job's files must meet to be published. By default there are no limits beyond
    /// what the files' own tags promise.
    pub require: Require,
    /// The test suites that run after packaging and before publishing. By default there are none.
    pub test: Vec<TestSettings>,
    /// A list of tables that change settings for some cells. Each has a `when`, which selects the
    /// cells, and the keys to change. Tables are merged, other values are replaced, and a later
    /// override wins. By default there are none.
    // Overrides are applied to the TOML before it is deserialized, so the key is only accepted here.
    #[serde(rename = "override")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    overrides: Vec<serde::de::IgnoredAny>,
}

impl RecipeSettings {
    /// Whether the version is known before the build.
    pub fn has_version(&self) -> bool {
        self.version.is_some()
    }

    /// Returns the recipe's `version`, if that is a version and not a place to find one.
    pub fn fixed_version(&self) -> Option<&Version> {
        match self.version.as_ref()? {
            VersionKey::Fixed(version) => Some(version),
            VersionKey::Found(_) => None,
        }
    }

    /// Returns where in the source the version is found, if the recipe says that.
    pub fn version_source(&self) -> Option<&VersionSource> {
        match self.version.as_ref()? {
            VersionKey::Fixed(_) => None,
            VersionKey::Found(source) => Some(source),
        }
    }
}

/// A recipe's `[schedule]`, which limits the days on which it is built.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecipeSchedule {
    /// A crontab(5) schedule, such as `"0 2 * * sat"`. The recipe is due only on the days when it
    /// fires. By default the recipe is due every night.
    pub cron: Option<Crontab>,
}

/// A recipe's `[source]`, which says where its source code comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    /// The URL or path of the Git repository to build. By default the source is a folder; see
    /// `path`.
    pub git: Option<String>,
    /// A folder to build as it is, in place of `git`. By default it is the recipe's own folder.
    pub path: Option<String>,
    /// The branch to build. By default it is the repository's default branch.
    pub branch: Option<String>,
    /// A tag to build every night. By default a branch is built.
    pub tag: Option<String>,
    /// A commit to build every night. By default a branch is built.
    pub commit: Option<String>,
    /// Whether to check out submodules, recursively. Default: `false`.
    pub submodules: bool,
    /// Whether to fetch Git LFS files. Default: `false`.
    pub lfs: bool,
    /// Patch files in the recipe's folder, which `git apply` applies in order. By default there
    /// are none.
    pub patches: Many<String>,
    /// Patterns for the files to leave out of a `path` source, such as `["build", "**/*.pyc"]`. By
    /// default only `.git`, `__pycache__`, the work folder and the store are left out.
    pub exclude: Many<PathPattern>,
}

impl SourceSettings {
    /// Whether it names neither a tag nor a commit.
    pub(crate) fn follows_branch(&self) -> bool {
        self.tag.is_none() && self.commit.is_none()
    }
}

/// One `[[fetch]]` of a recipe: a file to download before the build.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchSettings {
    /// The name of the download. Steps find its path in the variable `FETCH_<NAME>`. This key is
    /// required.
    pub name: Name,
    /// The URL to download, or several URLs to try in order. This key is required.
    #[serde(skip_serializing)]
    pub url: Many<WebUrl>,
    /// The SHA-256 digest that the download must have. This key is required.
    pub sha256: Digest,
    /// Whether to unpack the download, so that the variable names a folder. If the archive holds
    /// a single top folder, the variable names that one. Default: `false`.
    #[serde(default)]
    pub unpack: bool,
    /// Whether to keep a copy in the store, which is tried before the URLs. Anyone who can read
    /// the store can get that copy. Default: `false`.
    #[serde(default, skip_serializing)]
    pub mirror: bool,
    /// Patterns that select the cells which get this download. By default every cell does.
    #[serde(default)]
    pub when: When,
}

/// One `[[wheel]]` of a recipe: wheels that the build made, or a wheel to make from folders.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WheelSettings {
    /// Patterns for the wheels that the build made, such as `"dist/*.whl"`. This key is required
    /// unless `dir` or `scripts` is set.
    pub files: Many<PathPattern>,
    /// Commands, such as `auditwheel repair`, that read the wheel at `WHEEL` and write a new one
    /// into the folder `DEST_DIR`. By default wheels are not repaired.
    pub repair: Many<String>,
    /// A folder to make a wheel from, in place of `files`. Its contents are installed into
    /// `site-packages`. By default there is none.
    pub dir: Option<Inside>,
    /// A folder of programs to make a wheel from, in place of `files`. They are installed on
    /// `PATH`. By default there is none.
    pub scripts: Option<Inside>,
    /// The project name of a wheel made from folders. This key is required with `dir` or `scripts`.
    pub name: Option<Name>,
    /// The Python and ABI tags of a wheel made from folders, such as `cp310-abi3`. Default:
    /// `py3-none`.
    pub tag: Option<String>,
    /// A one-line description of a wheel made from folders. By default it has none.
    pub summary: Option<String>,
    /// The Python versions that a wheel made from folders supports, such as `">=3.9"`. By default
    /// it states no limit.
    pub requires_python: Option<String>,
    /// The requirements of a wheel made from folders, in PEP 508 syntax. By default it has none.
    pub dependencies: Many<String>,
    /// Patterns that select the cells which make this wheel. By default every cell does.
    pub when: When,
    /// Whether to copy in the libraries that the binaries need, other than the platform's
    /// and those in `require.external`. `{ search = ["deps/lib", "$CUDA_HOME/lib64"] }`
    /// also names folders to look in first, and `{ include = ["libplugin.so"] }` libraries that
    /// are loaded with `dlopen`. Default: `false`.
    #[serde(default)]
    pub bundle: Bundle,
    /// Whether to take debug information out, and publish it for debuggers to fetch.
    /// `{ search = ["build"] }` also names folders with debug files, PDBs or dSYMs. Default: `false`.
    #[serde(default)]
    pub symbols: Switch,
}

impl WheelSettings {
    pub(crate) fn portability(&self) -> Portability {
        Portability {
            bundle: self.bundle.clone(),
            symbols: self.symbols.clone(),
        }
    }

    /// Returns the Python and ABI tags of a wheel made from folders.
    pub(crate) fn tag_or_default(&self) -> &str {
        self.tag.as_deref().unwrap_or("py3-none")
    }

    /// Returns what a wheel that is made straight from folders consists of.
    pub(crate) fn folder_wheel(&self) -> FolderWheel<'_> {
        FolderWheel {
            name: self
                .name
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            tag: self.tag.as_deref(),
            dir: self.dir.as_ref(),
            scripts: self.scripts.as_ref(),
            summary: self.summary.as_deref(),
            requires_python: self.requires_python.as_deref(),
            dependencies: &self.dependencies,
        }
    }

    /// Whether nightwheel makes the wheel from folders. Otherwise the build makes it.
    pub(crate) fn is_from_folders(&self) -> bool {
        self.dir.is_some() || self.scripts.is_some()
    }
}

/// One `[[sdist]]` of a recipe: source distributions that the build made.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SdistSettings {
    /// Patterns for the files, such as `"dist/*.tar.gz"`. This key is required.
    pub files: Many<PathPattern>,
    /// Patterns that select the cells which make them. One cell is enough, because a source
    /// distribution serves every platform and variant. By default every cell does.
    #[serde(default)]
    pub when: When,
}

/// One `[[archive]]` of a recipe: a folder to publish as an archive.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveSettings {
    /// The name that the archive's file name starts with. By default it is the recipe's name.
    pub name: Option<Name>,
    /// The folder to pack, relative to the job's copy of the source. This key is required.
    pub dir: Inside,
    /// Patterns for the files to pack, relative to `dir`. By default everything is packed.
    #[serde(default)]
    pub include: Many<PathPattern>,
    /// Patterns for the files to leave out, relative to `dir`. By default nothing is left out.
    #[serde(default)]
    pub exclude: Many<PathPattern>,
    /// The format of the archive. By default it is `zip` for Windows and `tar.gz` elsewhere.
    pub format: Option<ArchiveFormat>,
    /// The folder that the archive unpacks to. By default it is named like the archive's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_folder: Option<Name>,
    /// Patterns that select the cells which make this archive. By default every cell does.
    #[serde(default)]
    pub when: When,
    /// Whether to copy in the libraries that the binaries need, other than the platform's
    /// and those in `require.external`. `{ search = ["deps/lib", "$CUDA_HOME/lib64"] }`
    /// also names folders to look in first, and `{ include = ["libplugin.so"] }` libraries that
    /// are loaded with `dlopen`. Default: `false`.
    #[serde(default)]
    pub bundle: Bundle,
    /// Whether to take debug information out, and publish it for debuggers to fetch.
    /// `{ search = ["build"] }` also names folders with debug files, PDBs or dSYMs. Default: `false`.
    #[serde(default)]
    pub symbols: Switch,
}

impl ArchiveSettings {
    pub(crate) fn portability(&self) -> Portability {
        Portability {
            bundle: self.bundle.clone(),
            symbols: self.symbols.clone(),
        }
    }
}
