//! Finds where a project keeps its version, so that its recipe follows it and nobody edits that at a release.

use std::path::Path;
use std::process::Command;

use nightwheel_core::{Version, parse_version};
use nightwheel_package::archive::{base_name, parent};
use nightwheel_package::stamp::VersionPattern;

use super::layout::{own_paths, pyproject, read, text_at};

const TOML: &str = r#"^version\s*=\s*["']([^"']*)"#;
const PYTHON: &str = r#"^__version__(?:\s*:\s*\w+)?\s*=\s*["']([^"']*)"#;
/// In a module that is named after the version, a plainer name is clear enough.
const PYTHON_CONSTANT: &str = r#"^(?:VERSION|version)(?:\s*:\s*\w+)?\s*=\s*["']([^"']*)"#;
const MESON: &str = r"\bversion\s*:\s*'([^']*)";
const CMAKE: &str = r#"(?i)^\s*project\s*\((?:#.*\r?\n|[^)#])*?\bVERSION\s+"?([0-9][0-9.]*)"#;
const CMAKE_PARTS: &str =
    r"(?s)_VERSION_MAJOR\W+(\d+).*?_VERSION_MINOR\W+(\d+).*?_VERSION_PATCH\W+(\d+)";
const WHOLE_FILE: &str = r"^\s*v?(\d\S*)";
const PKG_INFO: &str = r"^Version: (\S+)";

/// Words in a build's settings which show that its back end takes the version from a tag.
const TAG_TOOLS: [&str; 6] = [
    "setuptools_scm",
    "setuptools-scm",
    "hatch-vcs",
    "dynamic-versioning",
    "source = \"scm\"",
    "pbr=True",
];
/// How far below a package's folder a file that sets `__version__` is looked for.
const MAX_DEPTH: usize = 6;

/// A file that states a version.
#[derive(Clone)]
struct Declaration {
    /// Relative to the top of the source.
    path: String,
    pattern: &'static str,
    version: Version,
}

/// The last tag that looks like a release's.
struct Tag {
    /// A glob for tags like it.
    glob: String,
    version: Version,
}

/// The parts of a recipe that concern its version.
pub(super) struct VersionSettings {
    /// The lines for `version` and `bump`.
    pub(super) keys: String,
    /// The `[[version_file]]` tables, each after a blank line.
    pub(super) tables: String,
}

/// One package or library of a source.
pub(super) struct Package<'a> {
    /// The top of the source.
    pub(super) root: &'a Path,
    /// Where the package is below that, with a final `/`. It is empty for the top itself.
    pub(super) prefix: &'a str,
}

impl Package<'_> {
    pub(super) fn python_settings(&self) -> VersionSettings {
        let folder = self.root.join(self.prefix);
        let pyproject = pyproject(&folder);
        let stated = text_at(&pyproject, &["project", "version"])
            .or(text_at(&pyproject, &["tool", "poetry", "version"]));
        let build_settings = ["pyproject.toml", "setup.py", "setup.cfg"]
            .map(|file| read(&folder.join(file)))
            .concat();
        let follows_tags = TAG_TOOLS.iter().any(|tool| build_settings.contains(tool));
        if follows_tags && stated.is_none_or(|version| version == "0.0.0") {
            // The back end gets the stamped version in a variable, and writes its own files.
            return self.settings(None, &[], "# With no `version`, it is that of the wheel.");
        }

        let mut stamped = Vec::new();
        if text_at(&pyproject, &["build-system", "build-backend"]) == Some("maturin") {
            let manifest = text_at(&pyproject, &["tool", "maturin", "manifest-path"]);
            stamped.extend(self.declaration(manifest.unwrap_or("Cargo.toml"), TOML));
        }
        stamped.extend(self.declaration("meson.build", MESON));
        let mut modules = own_paths(&folder, MAX_DEPTH);
        modules.retain(|path| {
            let name = base_name(path);
            name.strip_suffix(".py").is_some_and(|stem| {
                stem.starts_with("__") || stem.contains("version") || !path.contains('/')
            })
        });
        // The build's settings name the module that counts. Otherwise it is the one nearest to the top.
        modules.sort_by_key(|path| (!build_settings.contains(path), path.matches('/').count()));
        stamped.extend(modules.iter().filter_map(|path| {
            let constant = self.declaration(path, PYTHON_CONSTANT);
            self.declaration(path, PYTHON)
                .or(constant.filter(|_| base_name(path).contains("version")))
        }));
        // One that lies deeper may be anybody's, so it is stamped only if it agrees with another.
        let (near, deep) = self
            .version_files(MAX_DEPTH)
            .into_iter()
            .partition::<Vec<_>, _>(|it| {
                let folder = parent(&it.path);
                folder == self.prefix.trim_end_matches('/')
                    || self.root.join(folder).join("__init__.py").is_file()
            });
        stamped.extend(near);

        let stated = stated.and_then(|text| parse_version(text).ok());
        let in_pyproject = self
            .declaration("pyproject.toml", TOML)
            .filter(|it| Some(&it.version) == stated.as_ref());
        let source = in_pyproject.or(stamped.first().cloned());
        stamped.extend(deep);
        stamped.extend(self.declaration("CMakeLists.txt", CMAKE));
        stamped.retain(|it| {
            source
                .as_ref()
                .is_some_and(|source| source.version == it.version)
        });
        match source {
            Some(source) => self.settings(Some(&source), &stamped, ""),
            // Nothing says that the tags are this package's, so they only show whether it is released.
            None => VersionSettings {
                keys: format!(
                    "# With no `version`, it is that of the wheel.\n{}",
                    bump_line(self.last_tag().is_some() || self.released().is_some())
                ),
                tables: String::new(),
            },
        }
    }

    pub(super) fn cmake_settings(&self) -> VersionSettings {
        let in_lists = [CMAKE, CMAKE_PARTS]
            .into_iter()
            .find_map(|it| self.declaration("CMakeLists.txt", it));
        let placeholder = r#"version = "0.1.0"    # a placeholder: set your project's own"#;
        let source = in_lists.or_else(|| self.version_files(1).into_iter().next());
        self.settings(source.as_ref(), source.as_slice(), placeholder)
    }

    /// With no `source`, the version comes from the tags, or else from `PKG-INFO`, or else `otherwise` is written.
    fn settings(
        &self,
        source: Option<&Declaration>,
        stamped: &[Declaration],
        otherwise: &str,
    ) -> VersionSettings {
        let (tag, released) = (self.last_tag(), self.released());
        let from_file = |Declaration {
                             path,
                             pattern,
                             version,
                         }: &Declaration| {
            let line = format!(
                r#"version = {{ file = {}, pattern = {} }}    # now "{version}""#,
                quoted(path),
                quoted(pattern)
            );
            let releases = [
                tag.as_ref().map(|it| &it.version),
                released.as_ref().map(|it| &it.version),
            ];
            (line, releases.contains(&Some(version)))
        };
        let (line, is_released) = match (source, &tag, &released) {
            (Some(file), ..) | (None, None, Some(file)) => from_file(file),
            (None, Some(Tag { glob, version }), _) => (
                format!(
                    r#"version = {{ tag = {} }}    # now "{version}""#,
                    quoted(glob)
                ),
                true,
            ),
            (None, None, None) => (otherwise.to_owned(), false),
        };
        let table = |it: &Declaration| {
            let numeric = if self.is_read_by_cmake(it) {
                "numeric = true    # only its numbers, as CMake needs\n"
            } else {
                ""
            };
            format!(
                "\n[[version_file]]    # gets the nightly version\npath = {}\npattern = {}\n{numeric}",
                quoted(&it.path),
                quoted(it.pattern)
            )
        };
        VersionSettings {
            keys: format!("{line}\n{}", bump_line(is_released)),
            tables: stamped.iter().map(table).collect(),
        }
    }

    fn declaration(&self, file: &str, pattern: &'static str) -> Option<Declaration> {
        let path = format!("{}{file}", self.prefix);
        let found = pattern
            .parse::<VersionPattern>()
            .ok()?
            .find(read(&self.root.join(&path)).as_bytes())?;
        let version = parse_version(&found).ok()?;
        Some(Declaration {
            path,
            pattern,
            version,
        })
    }

    /// Returns the files that hold nothing but a version, down to `depth`, with those nearest to the top first.
    fn version_files(&self, depth: usize) -> Vec<Declaration> {
        let mut paths = own_paths(&self.root.join(self.prefix), depth);
        paths.retain(|it| ["version", "version.txt"].contains(&&*base_name(it).to_lowercase()));
        paths.sort_by_key(|path| path.matches('/').count());
        let declarations = paths.iter().map(|path| self.declaration(path, WHOLE_FILE));
        declarations.flatten().collect()
    }

    /// Whether a CMakeLists.txt beside the file or above it names the file.
    fn is_read_by_cmake(&self, file: &Declaration) -> bool {
        let name = base_name(&file.path);
        let is_named_in = |folder: &Path| {
            let lists = read(&self.root.join(folder).join("CMakeLists.txt"));
            // `VERSION` is a keyword too, so it must be part of a path, or follow `file(READ`.
            let before = ["/", "\"", "READ ", "STRINGS "];
            before
                .iter()
                .any(|it| lists.contains(&format!("{it}{name}")))
        };
        name == "CMakeLists.txt" || Path::new(&file.path).ancestors().skip(1).any(is_named_in)
    }

    /// A source that has `PKG-INFO` was unpacked from a release.
    fn released(&self) -> Option<Declaration> {
        self.declaration("PKG-INFO", PKG_INFO)
    }

    fn last_tag(&self) -> Option<Tag> {
        if !self.root.join(".git").exists() {
            return None;
        }
        let mut git = Command::new("git");
        git.args([
            "describe",
            "--tags",
            "--abbrev=0",
            "--match",
            "*[0-9].[0-9]*",
        ]);
        let tag = String::from_utf8(git.current_dir(self.root).output().ok()?.stdout).ok()?;
        let (prefix, version) = tag.split_at(tag.find(|c: char| c.is_ascii_digit())?);
        Some(Tag {
            glob: if prefix.is_empty() {
                "[0-9]*".into()
            } else {
                format!("{prefix}*")
            },
            version: parse_version(version.trim()).ok()?,
        })
    }
}

fn bump_line(is_released: bool) -> &'static str {
    if is_released {
        r#"bump = "patch"    # that version is released, and the nightlies must sort above it"#
    } else {
        r#"# bump = "patch"    # set this once the version is released, so that installers prefer the nightlies"#
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_projects_and_not_the_build_tools_own() {
        let find = |pattern: &str, text: &str| {
            pattern
                .parse::<VersionPattern>()
                .unwrap()
                .find(text.as_bytes())
        };
        let lists = "
            cmake_minimum_required(VERSION 3.20)
            # project(old VERSION 0.9)
            PROJECT(demo    # not VERSION 1.0 (any more)
                    VERSION 1.4.0)";
        assert_eq!(find(CMAKE, lists).unwrap(), "1.4.0");
        assert_eq!(
            find(CMAKE, "project(demo VERSION ${V})\nfind(x VERSION 2)"),
            None
        );
        let meson = "project('demo', meson_version: '>= 1.2', version: '1.4.0')";
        assert_eq!(find(MESON, meson).unwrap(), "1.4.0");
    }
}
