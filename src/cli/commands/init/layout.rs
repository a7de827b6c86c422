//! Recognises what a folder holds, which decides the recipes that `init` writes.

use std::path::Path;

use nightwheel_core::{Name, text};
use nightwheel_package::archive::name_in;
use walkdir::{DirEntry, WalkDir};

/// Folders that hold neither the project's packages nor its own version.
const OTHER_FOLDERS: [&str; 21] = [
    "3rdparty",
    "_vendor",
    "benchmarks",
    "build",
    "deps",
    "dist",
    "doc",
    "docs",
    "examples",
    "extern",
    "external",
    "external_libs",
    "node_modules",
    "subprojects",
    "target",
    "test",
    "tests",
    "third_party",
    "thirdparty",
    "vendor",
    "venv",
];

/// What a folder holds.
pub(super) enum Layout {
    Python,
    /// Python packages in folders of their own, which may require each other.
    Family(Vec<Member>),
    CMake,
    /// Nothing that is recognised, so a small sample is written.
    Sample,
}

/// One package of a [`Layout::Family`].
pub(super) struct Member {
    pub(super) name: Name,
    /// Its folder, relative to the top one.
    pub(super) path: String,
}

impl Layout {
    pub(super) fn of(folder: &Path) -> Self {
        let has = |file: &str| folder.join(file).is_file();
        // The top of a repository of several packages often has a pyproject.toml for its linters.
        let pyproject = pyproject(folder);
        if has("setup.py")
            || pyproject.contains_key("project")
            || pyproject.contains_key("build-system")
        {
            return Self::Python;
        }
        match members(folder) {
            members if members.len() > 1 => Self::Family(members),
            _ if has("pyproject.toml") => Self::Python,
            _ if has("CMakeLists.txt") => Self::CMake,
            _ => Self::Sample,
        }
    }
}

fn members(folder: &Path) -> Vec<Member> {
    let mut members: Vec<Member> = Vec::new();
    for path in own_paths(folder, 2) {
        let pyproject = pyproject(&folder.join(&path));
        let name =
            text_at(&pyproject, &["project", "name"]).and_then(|name| name.parse::<Name>().ok());
        // The path goes into a command, where these characters mean the same to every shell.
        let is_plain = path
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./ ".contains(c));
        if let Some(name) = name
            && is_plain
            && members
                .iter()
                .all(|known| known.name.project() != name.project())
        {
            members.push(Member { name, path });
        }
    }
    members
}

/// Returns the project's own files and folders, relative to `folder` and at most `depth` levels below it.
pub(super) fn own_paths(folder: &Path, depth: usize) -> Vec<String> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !OTHER_FOLDERS.contains(&&*name)
    };
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(depth)
        .sort_by_file_name();
    // What cannot be read says nothing about the project.
    let entries = walk.into_iter().filter_entry(is_own).flatten();
    entries
        .filter_map(|entry| name_in(folder, entry.path()))
        .collect()
}

/// Returns the text of a file, which is empty if the file cannot be read.
pub(super) fn read(path: &Path) -> String {
    text::decode(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// Returns the folder's pyproject.toml, which is empty if there is no valid one.
pub(super) fn pyproject(folder: &Path) -> toml::Table {
    read(&folder.join("pyproject.toml"))
        .parse()
        .unwrap_or_default()
}

/// Returns the string that a path of keys leads to.
pub(super) fn text_at<'a>(table: &'a toml::Table, keys: &[&str]) -> Option<&'a str> {
    let (first, rest) = keys.split_first()?;
    rest.iter()
        .try_fold(table.get(*first)?, |value, key| value.get(key))?
        .as_str()
}
