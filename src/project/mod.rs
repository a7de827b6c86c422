//! Reads publish.toml and the recipes into checked types.

mod defaults;
mod document;
mod error;
mod matrix;
mod publish;
mod recipe;
pub mod schedule;
mod secrets;
mod steps;
mod web_url;
pub(crate) mod work_folder;

use std::path::{Path, PathBuf};

use document::Document;
use error::Problem;
pub use error::{Error, FILE_NAME, nearest};
pub use matrix::{Axes, AxisValue, Cell, Matrix, When};
pub use publish::{
    HostShell, Notify, NotifyKind, PublishFile, RunnerKind, RunnerSettings, ScheduleSettings,
    StoreSettings, Trigger,
};
pub use recipe::{ArchiveSettings, FetchSettings, Recipe, Settings, SourceSettings, WheelSettings};
pub use steps::{
    BuildSettings, CheckSettings, Inside, PathPattern, Resources, Shell, Steps, TestSettings,
};
pub use web_url::WebUrl;

use crate::model::{Name, Site, SiteSettings};
use crate::store::Location;

/// publish.toml, with its paths made absolute.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub file: PublishFile,
    pub store: Location,
    pub work: PathBuf,
}

impl Config {
    /// Reads the named file, or else the nearest publish.toml at or above the working folder.
    pub fn find(named: Option<&Path>) -> Result<Self, Error> {
        match named {
            Some(folder) if folder.is_dir() => Self::load(&folder.join(FILE_NAME)),
            Some(path) => Self::load(path),
            None => {
                let here =
                    std::env::current_dir().map_err(|error| unreadable(Path::new("."), &error))?;
                let nearest = here
                    .ancestors()
                    .map(|folder| folder.join(FILE_NAME))
                    .find(|path| path.is_file());
                Self::load(&nearest.ok_or(Error::NotFound { from: here.clone() })?)
            }
        }
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        let document = Document::read(path)?;
        let table = document.parse()?;
        let file: PublishFile = document.decode(table.clone())?;
        let folder = document.folder();
        let checked = file.check().and_then(|()| file.store.location(folder));
        let store = checked.map_err(|problem| document.problem(&table, &problem))?;
        let work = work_folder::choose(tidy(
            &folder.join(file.work_dir.as_deref().unwrap_or(work_folder::OWN_NAME)),
        ));
        Ok(Self {
            path: document.path.clone(),
            file,
            store,
            work,
        })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn recipes_folder(&self) -> PathBuf {
        self.folder()
            .join(self.file.recipes.as_deref().unwrap_or("recipes"))
    }

    /// Every `NAME/recipe.toml` directly in the recipes folder, by name.
    pub fn recipes(&self) -> Result<Vec<Recipe>, Error> {
        let folder = self.recipes_folder();
        let entries = match std::fs::read_dir(&folder) {
            Err(error)
                if error.kind() == std::io::ErrorKind::NotFound && self.file.recipes.is_none() =>
            {
                return Ok(Vec::new());
            }
            other => other.map_err(|error| unreadable(&folder, &error))?,
        };
        let mut paths = Vec::new();
        for entry in entries {
            let entry = entry.map_err(|error| unreadable(&folder, &error))?;
            match recipe_in(&entry.path()) {
                Ok(path) => paths.extend(path),
                // Such as `lost+found`, which cannot be a recipe.
                Err(_) if entry.file_name().to_string_lossy().parse::<Name>().is_err() => {}
                Err(error) => return Err(unreadable(&entry.path(), &error)),
            }
        }
        paths.sort();
        paths.iter().map(|path| Recipe::load(path)).collect()
    }

    /// The settings that a new channel gets from this config.
    pub fn site(&self) -> Site {
        self.site_settings().applied_to(&Site {
            title: Site::DEFAULT_TITLE.into(),
            ..Site::default()
        })
    }

    pub(crate) fn site_settings(&self) -> SiteSettings {
        let public_url = self.file.store.public_url.as_ref();
        SiteSettings {
            title: self.file.title.clone(),
            default_variant: self.file.default_variant.clone(),
            public_url: public_url.map(|url| {
                crate::support::http::redact(&url.0)
                    .trim_end_matches('/')
                    .to_owned()
            }),
            states_retention: self.file.retention.is_some(),
            retention: self
                .file
                .retention
                .as_ref()
                .and_then(|retention| retention.nights)
                .map(Into::into),
        }
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::Unreadable {
        path: path.to_owned(),
        cause: error.to_string(),
    }
}

/// The recipe file in `folder`, in any letter case. A file beside the recipes' folders has none.
fn recipe_in(folder: &Path) -> std::io::Result<Option<PathBuf>> {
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

/// Without `.` parts, so that paths compare and print well.
fn tidy(path: &Path) -> PathBuf {
    path.components().collect()
}
