//! Finds and loads publish.toml, and the recipes beside it.

use std::io;
use std::path::{Path, PathBuf};

use nightwheel_channel::format::{Site, SiteSettings};
use nightwheel_core::{Name, http};
use nightwheel_store::Location;

use super::document::Document;
use super::{Error, FILE_NAME, PublishFile, Recipe, StoreSettings};
use crate::WorkFolder;

/// A checked publish.toml, with its paths made absolute.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub file: PublishFile,
    pub store: Location,
    pub work: WorkFolder,
}

impl Config {
    /// Loads the named file or the publish.toml in the named folder. With no name, it loads the
    /// nearest publish.toml at or above the working folder.
    pub fn find(named: Option<&Path>) -> Result<Self, Error> {
        match named {
            Some(folder) if folder.is_dir() => Self::load(&folder.join(FILE_NAME)),
            Some(path) => Self::load(path),
            None => {
                let here =
                    std::env::current_dir().map_err(|error| unreadable(Path::new("."), &error))?;
                let mut candidates = here.ancestors().map(|folder| folder.join(FILE_NAME));
                match candidates.find(|path| path.is_file()) {
                    Some(path) => Self::load(&path),
                    None => Err(Error::NotFound { from: here }),
                }
            }
        }
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        let document = Document::read(path)?;
        let table = document.parse()?;
        let file: PublishFile = document.decode(table.clone())?;
        let store = file
            .check()
            .and_then(|()| file.store.location(document.folder()))
            .map_err(|problem| document.problem(&table, &problem))?;
        let work_dir = file.work_dir.as_deref().unwrap_or(WorkFolder::DEFAULT_NAME);
        // Collecting the components drops `.` parts, so that paths compare and print well.
        let work = WorkFolder::choose(document.folder().join(work_dir).components().collect());
        let config = Self {
            path: document.path.clone(),
            file,
            store,
            work,
        };
        config
            .check_passed_variables()
            .map_err(|problem| document.problem(&table, &problem))?;
        Ok(config)
    }

    /// The folder that holds publish.toml.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Returns the store that a command names. A folder is from the working folder, and a bucket of the same scheme is on this config's server.
    pub fn other_location(&self, address: &str) -> Result<Location, Error> {
        if let web @ Location::Web(_) = Location::of_channel(address) {
            return Ok(web);
        }
        let own = &self.file.store;
        let scheme = |url: &str| {
            url.split_once("://")
                .map_or("s3".to_owned(), |(scheme, _)| scheme.to_ascii_lowercase())
        };
        let settings = StoreSettings {
            endpoint: own
                .endpoint
                .clone()
                .filter(|_| scheme(address) == scheme(&own.url)),
            url: address.to_owned(),
            ..own.clone()
        };
        settings
            .location(Path::new("."))
            .map_err(|problem| Error::Invalid {
                message: problem.message.replace("`store.url`", "the address"),
                excerpt: format!("  {address}"),
                hint: Some(problem.hint),
            })
    }

    pub fn recipes_folder(&self) -> PathBuf {
        let name = self.file.recipes.as_deref().unwrap_or("recipes");
        self.folder().join(name)
    }

    /// Loads every `NAME/recipe.toml` directly in the recipes folder, sorted by name.
    pub fn recipes(&self) -> Result<Vec<Recipe>, Error> {
        let folder = self.recipes_folder();
        let is_default_folder = self.file.recipes.is_none();
        let entries = match std::fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && is_default_folder => {
                return Ok(Vec::new());
            }
            other => other.map_err(|error| unreadable(&folder, &error))?,
        };
        let mut paths = Vec::new();
        for entry in entries {
            let entry = entry.map_err(|error| unreadable(&folder, &error))?;
            match recipe_in(&entry.path()) {
                Ok(path) => paths.extend(path),
                // A folder such as `lost+found` is unreadable, but its name cannot be a recipe's.
                Err(_) if entry.file_name().to_string_lossy().parse::<Name>().is_err() => {}
                Err(error) => return Err(unreadable(&entry.path(), &error)),
            }
        }
        // Steps get these paths as text, in variables and scripts.
        if let Some(path) = paths
            .iter()
            .flat_map(|path| [path.as_path(), self.work.path()])
            .find(|path| path.to_str().is_none())
        {
            return Err(unreadable(
                path,
                &io::Error::other("its path is not UTF-8, so rename that folder"),
            ));
        }
        paths.sort();
        paths.iter().map(|path| Recipe::load(path)).collect()
    }

    /// Returns the page settings that a new channel gets from this config.
    pub fn site(&self) -> Site {
        self.site_settings().applied_to(&Site {
            title: Site::DEFAULT_TITLE.into(),
            ..Site::default()
        })
    }

    /// Returns the page settings that this config states.
    pub fn site_settings(&self) -> SiteSettings {
        let public_url = self.file.store.public_url.as_ref();
        SiteSettings {
            title: self.file.title.clone(),
            default_variant: self.file.default_variant.clone(),
            public_url: public_url.map(|url| http::redact(&url.0).trim_end_matches('/').to_owned()),
            retention: self.file.retention.clone(),
            aliases: self.file.alias.clone(),
        }
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Unreadable {
        path: path.to_owned(),
        cause: error.to_string(),
    }
}

/// Returns the path of the recipe.toml in `folder`, in any letter case.
fn recipe_in(folder: &Path) -> io::Result<Option<PathBuf>> {
    if !std::fs::metadata(folder)?.is_dir() {
        return Ok(None);
    }
    let files = std::fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    Ok(files
        .iter()
        .filter(|file| file.file_name().eq_ignore_ascii_case("recipe.toml"))
        .map(std::fs::DirEntry::path)
        .max())
}
