//! Writes a config, and the recipes that fit the folder.

use std::path::{Path, PathBuf};

use nightwheel_build::WorkFolder;
use nightwheel_build::config::{Config, FILE_NAME, StoreSettings};
use nightwheel_core::{Name, Platform};
use nightwheel_store::Location;
use serde_json::json;

use super::access::Access;
use super::cmake::Library;
use super::layout::{self, Layout, Member};
use super::steps::Steps;
use super::versions::{Package, VersionSettings};
use super::{access, machine, on_github};
use crate::api::Error;
use crate::cli::github::{self, Remote, Workflow};
use crate::cli::session::{CommandResult, Exit, Session};

const DEFAULT_STORE: &str = "public";

const SAMPLE_MODULE: &str = r#"def greeting() -> str:
    return "Hello from a nightly"
"#;
const GIT_SOURCE: &str =
    r#"git = "../.."    # its branch's upstream, or else its own commits; a URL works too"#;
const FOLDER_SOURCE: &str = r#"path = "../.."
exclude = ["build", "dist", "install", "target", "wheelhouse", ".venv"]"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write. Default: the working folder
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The recipe's name. Default: the folder's
    #[arg(long)]
    name: Option<Name>,
    /// Where to publish: a folder, or a bucket as `s3://BUCKET/PREFIX`, `gs://…` or `az://…`, or `github://OWNER/REPO/PREFIX`. Default: `public`, or with --github the repository itself
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Also write a GitHub Actions workflow
    #[arg(long)]
    github: bool,
}

struct NewFile {
    /// Relative to the project's folder.
    path: String,
    template: String,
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

    let config_path = folder.join(&*config_name);
    let workflow_path = Workflow::path(&folder);

    // In a project that has a config already, `--github` adds only the workflow.
    let is_new = !(args.github && args.store.is_none() && config_path.exists());
    let remote = Remote::of_checkout(&folder);
    let store = &match &args.store {
        Some(store) => store.clone(),
        None if is_new && args.github => on_github::own_store(remote.as_ref())?,
        None => DEFAULT_STORE.to_owned(),
    };
    let location = StoreSettings::location_of(store).map_err(|why| {
        Error::usage(
            why,
            "write a folder, `s3://BUCKET/PREFIX` or `github://OWNER/REPO/PREFIX`",
        )
    })?;
    let files = if is_new {
        let access = match location.github() {
            Some(site) => on_github::access(site, remote.as_ref(), &folder)?,
            None => access::for_store(store),
        };
        files_to_write(&folder, &config_name, &name, &access)
    } else {
        Vec::new()
    };
    let paths = files.iter().map(|file| folder.join(&file.path));
    if let Some(path) = paths
        .chain(args.github.then(|| workflow_path.clone()))
        .find(|path| path.exists())
    {
        return Err(Error::usage(
            format!("`{}` exists already", shown(&path, &folder)),
            "`init` overwrites nothing; edit that file, or remove it first",
        ));
    }
    if is_new && args.github {
        github::require_shared_store(
            store,
            "leave `--store` out to publish in the repository itself, or name a bucket, as in `--store s3://BUCKET/PREFIX`",
        )?;
    }

    let mut written = Vec::new();
    let mut write = |path: &Path, text: &str| {
        fs_err::create_dir_all(path.parent().unwrap_or(&folder))?;
        written.push(shown(path, &folder));
        fs_err::write(path, text)
    };
    let python = machine::python();
    for file in &files {
        write(
            &folder.join(&file.path),
            &fill_in(&file.template, &folder, &name, store, python),
        )?;
    }
    let mut next = vec![next_step(&location, &folder)];
    if args.github {
        let config = Config::load(&config_path)?;
        let workflow = session.workflow(&config)?;
        write(&workflow_path, &workflow.text)?;
        next = on_github::remaining_steps(&config, &workflow, remote.as_ref());
        for warning in &workflow.warnings {
            session.events.warn(warning.to_text());
        }
    }
    if is_new && machine::ignore(&folder, &ignored_folders(&location, &folder))? {
        written.push(".gitignore".into());
    }

    session.out.outcome(&json!({ "files": written }), true, || {
        let lines = written.iter().map(|path| format!("wrote {path}"));
        lines.chain(next).collect()
    });
    Ok(Exit::Success)
}

/// Returns the store's folder as users would write it, if it has one.
fn store_folder(store: &Location) -> Option<&Path> {
    store
        .folder()
        .map(|path| path.strip_prefix(".").unwrap_or(path))
}

/// Returns the patterns for `.gitignore`.
fn ignored_folders(store: &Location, folder: &Path) -> Vec<String> {
    let of_store = store_folder(store).filter(|path| path.is_relative());
    let names = [WorkFolder::DEFAULT_NAME.to_owned()]
        .into_iter()
        .chain(of_store.map(|path| shown(path, folder)));
    names.map(|name| format!("/{name}/")).collect()
}

/// Says what to do next in a project that has no workflow.
fn next_step(store: &Location, folder: &Path) -> String {
    match store_folder(store) {
        Some(path) => format!("next: `nightwheel publish`, and open {}/index.html", shown(path, folder)),
        None if store.github().is_some() => "next: set `GITHUB_TOKEN`; then `nightwheel check`, and `nightwheel publish`".into(),
        None => "next: review and apply the access rules written above; then `nightwheel check`, and `nightwheel publish`".into(),
    }
}

/// Spells a path from `folder` if it is inside that, and with `/` on every system.
fn shown(path: &Path, folder: &Path) -> String {
    let path = path.strip_prefix(folder).unwrap_or(path);
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}

fn files_to_write(folder: &Path, config_name: &str, name: &str, access: &Access) -> Vec<NewFile> {
    let mut files = Vec::new();
    let mut add = |path: String, template: &str| {
        files.push(NewFile {
            path,
            template: template.to_owned(),
        });
    };

    let layout = Layout::of(folder);
    let mut config = include_str!("../../templates/publish.toml")
        .replace("@STORE_SETTINGS@", &access.settings)
        .replace("@RETENTION@", access.retention);
    if matches!(layout, Layout::Family(_)) {
        config.push_str(include_str!("../../templates/night-test.toml"));
    }
    add(config_name.to_owned(), &config);
    for (path, text) in &access.files {
        add((*path).to_owned(), text);
    }
    for (name, recipe) in recipes(&layout, folder, name) {
        add(format!("recipes/{name}/recipe.toml"), &recipe);
    }
    if matches!(layout, Layout::Sample) {
        add(
            format!("recipes/{name}/src/{}/__init__.py", module_name(name)),
            SAMPLE_MODULE,
        );
    }
    files
}

/// Returns the name and the template of each recipe. `name` is for a project that has only one.
fn recipes(layout: &Layout, root: &Path, name: &str) -> Vec<(String, String)> {
    let with_version = |template: &str, version: VersionSettings| {
        template
            .replace("@VERSION_KEYS@", &version.keys)
            .replace("@VERSION_FILES@", &version.tables)
            .trim_end()
            .to_owned()
            + "\n"
    };
    let whole = Package { root, prefix: "" };
    let recipe = match layout {
        Layout::Python => with_version(
            &Steps::for_python(Library::of(root, name).as_ref())
                .fill_in(include_str!("../../templates/python.toml")),
            whole.python_settings(),
        ),
        Layout::CMake => with_version(
            &Steps::for_cmake().fill_in(include_str!("../../templates/cmake.toml")),
            whole.cmake_settings(),
        ),
        Layout::Sample => include_str!("../../templates/sample.toml").to_owned(),
        Layout::Family(members) => {
            let recipe_of = |member: &Member| {
                let template =
                    include_str!("../../templates/member.toml").replace("@FOLDER@", &member.path);
                let package = Package {
                    root,
                    prefix: &format!("{}/", member.path),
                };
                (
                    member.name.to_string(),
                    with_version(&template, package.python_settings()),
                )
            };
            return members.iter().map(recipe_of).collect();
        }
    };
    vec![(name.to_owned(), recipe)]
}

fn fill_in(template: &str, folder: &Path, name: &str, store: &str, python: &str) -> String {
    let mut source = FOLDER_SOURCE.to_owned();
    if folder.join(".git").exists() {
        GIT_SOURCE.clone_into(&mut source);
        // Without these, a submodule would be an empty folder, and a large file a few lines of text.
        if folder.join(".gitmodules").is_file() {
            source.push_str("\nsubmodules = true");
        }
        if layout::read(&folder.join(".gitattributes")).contains("filter=lfs") {
            source.push_str("\nlfs = true");
        }
    }
    template
        .replace("@NAME@", name)
        .replace("@MODULE@", &module_name(name))
        .replace("@SOURCE@", &source)
        .replace("@PLATFORM@", &Platform::host().to_string())
        .replace("@PYTHON@", python)
        .replace(
            "@CORES@",
            &std::thread::available_parallelism()
                .map_or(2, usize::from)
                .to_string(),
        )
        .replace("@STORE@", &toml::Value::from(store).to_string())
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
