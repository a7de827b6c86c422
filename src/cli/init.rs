use std::path::{Path, PathBuf};

use super::{Done, Session, Stop};
use crate::model::{Name, Platform, Version, parse_version};
use crate::project::FILE_NAME;

#[derive(clap::Args)]
pub(super) struct Args {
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

/// A recipe for the Python or `CMake` project in the folder, or else for a small sample.
fn recipe(folder: &Path) -> &'static str {
    if ["pyproject.toml", "setup.py"]
        .iter()
        .any(|file| folder.join(file).is_file())
    {
        include_str!("templates/python.toml")
    } else if folder.join("CMakeLists.txt").is_file() {
        include_str!("templates/cmake.toml")
    } else {
        include_str!("templates/sample.toml")
    }
}

/// The version in `project(name VERSION 1.4.0)`.
fn cmake_version(folder: &Path) -> Option<Version> {
    let bytes = std::fs::read(folder.join("CMakeLists.txt")).ok()?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.to_ascii_lowercase();
    let code = Vec::from_iter(text.lines().filter_map(|line| line.split('#').next())).join(" ");
    let arguments = code
        .split(')')
        .find_map(|call| Some(call.split_once('(')?).filter(|(name, _)| name.trim() == "project"))?
        .1;
    parse_version(
        arguments
            .split_whitespace()
            .skip_while(|word| *word != "version")
            .nth(1)?
            .trim_matches('"'),
    )
    .ok()
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let beside_config = session
        .config
        .as_deref()
        .and_then(Path::parent)
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = std::path::absolute(
        args.folder
            .as_deref()
            .or(beside_config)
            .unwrap_or(Path::new(".")),
    )?;
    let config = session
        .config
        .as_deref()
        .and_then(Path::file_name)
        .map_or(FILE_NAME.into(), |name| name.to_string_lossy());
    let own = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        .trim_matches('_')
        .to_lowercase();
    let name = args
        .name
        .clone()
        .or_else(|| {
            own.parse()
                .ok()
                .filter(|_| own.starts_with(char::is_alphabetic))
        })
        .map_or_else(|| "sample".into(), |name: Name| name.to_string());
    let module = name.to_lowercase().replace(['-', '.'], "_");
    let source = if folder.join(".git").exists() {
        "git = \"../..\"    # its commits; a URL works too"
    } else {
        "path = \"../..\"\nexclude = [\"build\", \"dist\", \".venv\", \"target\"]"
    };

    let mut files = Vec::new();
    if !(args.github && folder.join(&*config).exists()) {
        files.push((config.into_owned(), include_str!("templates/publish.toml")));
        files.push((format!("recipes/{name}/recipe.toml"), recipe(&folder)));
        if recipe(&folder).contains("[[wheel]]\nname") {
            files.push((
                format!("recipes/{name}/src/{module}/__init__.py"),
                "def greeting() -> str:\n    return \"Hello from a nightly\"\n",
            ));
        }
    }
    if args.github {
        files.push((
            ".github/workflows/nightly.yml".into(),
            include_str!("templates/nightly.yml"),
        ));
    }
    if let Some((path, _)) = files.iter().find(|(path, _)| folder.join(path).exists()) {
        return Err(Stop::usage(
            format!("`{path}` exists already"),
            "`init` overwrites nothing; edit that file, or remove it first",
        ));
    }
    let values = [
        ("@NAME@", name.as_str()),
        ("@MODULE@", &module),
        ("@SOURCE@", source),
        (
            "@BASE@",
            &cmake_version(&folder).map_or_else(
                || "\"0.1.0\"    # a placeholder: set your project's own".into(),
                |version| format!("\"{version}\"    # as in CMakeLists.txt; keep the two in step"),
            ),
        ),
        ("@PLATFORM@", &Platform::host().to_string()),
        ("@VERSION@", env!("CARGO_PKG_VERSION")),
    ];
    for (path, template) in &files {
        let path = folder.join(path);
        fs_err::create_dir_all(path.parent().unwrap_or(&folder))?;
        fs_err::write(
            path,
            values
                .iter()
                .fold((*template).to_owned(), |text, (mark, value)| {
                    text.replace(mark, value)
                }),
        )?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path).collect();
    session
        .out
        .result(&serde_json::json!({ "files": paths }), true, || {
            paths
                .iter()
                .map(|path| format!("wrote {path}"))
                .chain(["next: `nightwheel publish`, and open public/index.html".into()])
                .collect()
        });
    Ok(true)
}
