//! `nightwheel init`

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::api::Error;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::model::{Name, Platform, Version, parse_version};
use crate::project::FILE_NAME;
use crate::support::text;

const SAMPLE_MODULE: &str = r#"def greeting() -> str:
    return "Hello from a nightly"
"#;
const GIT_SOURCE: &str = r#"git = "../.."    # its commits; a URL works too"#;
const FOLDER_SOURCE: &str = r#"path = "../.."
exclude = ["build", "dist", ".venv", "target"]"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write. Default: the working folder
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The recipe's name. Default: the folder's
    #[arg(long)]
    name: Option<Name>,
    /// Also write a GitHub Actions workflow
    #[arg(long)]
    github: bool,
}

/// What the folder holds, which decides the recipe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ProjectKind {
    Python,
    CMake,
    /// Nothing that is recognised, so a small sample is written.
    Sample,
}

impl ProjectKind {
    fn of(folder: &Path) -> Self {
        let has = |file: &str| folder.join(file).is_file();
        if has("pyproject.toml") || has("setup.py") {
            Self::Python
        } else if has("CMakeLists.txt") {
            Self::CMake
        } else {
            Self::Sample
        }
    }

    fn recipe(self) -> &'static str {
        match self {
            Self::Python => include_str!("../templates/python.toml"),
            Self::CMake => include_str!("../templates/cmake.toml"),
            Self::Sample => include_str!("../templates/sample.toml"),
        }
    }
}

struct NewFile {
    /// Relative to the project's folder.
    path: String,
    template: &'static str,
}

pub(in crate::cli) fn run(session: &Session, args: &Args) -> CommandResult {
    let config_path = session
        .config_path
        .as_deref()
        .unwrap_or(Path::new(FILE_NAME));
    let beside_config = config_path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = args
        .folder
        .as_deref()
        .or(beside_config)
        .unwrap_or(Path::new("."));
    let folder = std::path::absolute(folder)?;
    let config_name = config_path
        .file_name()
        .map_or(FILE_NAME.into(), |name| name.to_string_lossy());
    let name = match args.name.clone().or_else(|| name_from(&folder)) {
        Some(name) => name.to_string(),
        None => "sample".to_owned(),
    };

    let files = files_to_write(&folder, &config_name, &name, args.github);
    if let Some(file) = files.iter().find(|file| folder.join(&file.path).exists()) {
        return Err(Error::usage(
            format!("`{}` exists already", file.path),
            "`init` overwrites nothing; edit that file, or remove it first",
        ));
    }
    for file in &files {
        let path = folder.join(&file.path);
        fs_err::create_dir_all(path.parent().unwrap_or(&folder))?;
        fs_err::write(path, fill_in(file.template, &folder, &name))?;
    }

    let paths: Vec<_> = files.iter().map(|file| &file.path).collect();
    session.out.outcome(&json!({ "files": paths }), true, || {
        let mut lines: Vec<_> = paths.iter().map(|path| format!("wrote {path}")).collect();
        lines.push("next: `nightwheel publish`, and open public/index.html".into());
        lines
    });
    Ok(Exit::Success)
}

fn files_to_write(folder: &Path, config_name: &str, name: &str, github: bool) -> Vec<NewFile> {
    let mut files = Vec::new();
    let mut add = |path: String, template| files.push(NewFile { path, template });
    // In a project that has a config already, `--github` adds only the workflow.
    if !(github && folder.join(config_name).exists()) {
        let kind = ProjectKind::of(folder);
        add(
            config_name.to_owned(),
            include_str!("../templates/publish.toml"),
        );
        add(format!("recipes/{name}/recipe.toml"), kind.recipe());
        if kind == ProjectKind::Sample {
            add(
                format!("recipes/{name}/src/{}/__init__.py", module_name(name)),
                SAMPLE_MODULE,
            );
        }
    }
    if github {
        add(
            ".github/workflows/nightly.yml".into(),
            include_str!("../templates/nightly.yml"),
        );
    }
    files
}

fn fill_in(template: &str, folder: &Path, name: &str) -> String {
    let source = if folder.join(".git").exists() {
        GIT_SOURCE
    } else {
        FOLDER_SOURCE
    };
    // A project with no readable CMakeLists.txt gets the placeholder.
    let cmake_lists = std::fs::read(folder.join("CMakeLists.txt")).unwrap_or_default();
    let base = match cmake_version(&text::decode(&cmake_lists)) {
        Some(version) => format!(r#""{version}"    # as in CMakeLists.txt; keep the two in step"#),
        None => r#""0.1.0"    # a placeholder: set your project's own"#.to_owned(),
    };
    template
        .replace("@NAME@", name)
        .replace("@MODULE@", &module_name(name))
        .replace("@SOURCE@", source)
        .replace("@BASE@", &base)
        .replace("@PLATFORM@", &Platform::host().to_string())
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
}

/// Makes a recipe's name from a folder's, if that starts with a letter.
fn name_from(folder: &Path) -> Option<Name> {
    let own = folder.file_name()?.to_string_lossy();
    let plain = own.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = plain.trim_matches('_').to_lowercase();
    if !name.starts_with(char::is_alphabetic) {
        return None;
    }
    name.parse().ok()
}

fn module_name(recipe: &str) -> String {
    recipe.to_lowercase().replace(['-', '.'], "_")
}

/// Finds the version in `project(name VERSION 1.4.0)`.
fn cmake_version(cmake_lists: &str) -> Option<Version> {
    let text = cmake_lists.to_ascii_lowercase();
    let code: Vec<_> = text
        .lines()
        .filter_map(|line| line.split('#').next())
        .collect();
    let code = code.join(" ");
    let mut calls = code.split(')').filter_map(|call| call.split_once('('));
    let (_, arguments) = calls.find(|(command, _)| command.trim() == "project")?;
    let mut from_keyword = arguments
        .split_whitespace()
        .skip_while(|word| *word != "version");
    parse_version(from_keyword.nth(1)?.trim_matches('"')).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_projects_and_not_cmakes_own() {
        let text = "
            cmake_minimum_required(VERSION 3.20)
            # project(old VERSION 0.9)
            PROJECT(demo
                    VERSION 1.4.0)";
        assert_eq!(cmake_version(text).unwrap().to_string(), "1.4.0");
        assert_eq!(cmake_version("project(demo VERSION ${V})"), None);
    }
}
