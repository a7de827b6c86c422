//! Finds and loads publish.toml, and the recipes beside it.

use std::io;
use std::path::{Path, PathBuf};

use nightwheel_channel::format::{Site, SiteSettings, Track};
use nightwheel_core::{Key, Name, Span, TrackName, http};
use nightwheel_store::Location;

use super::document::Document;
use super::{
    Error, FILE_NAME, Notify, NotifyKind, PublishFile, Recipe, StoreSettings, TrackSettings,
};
use crate::WorkFolder;

/// A checked publish.toml, with its paths made absolute.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub file: PublishFile,
    /// The store of the channel that this config is for.
    pub store: Location,
    pub work: WorkFolder,
    /// Set if this is the config of a track, and not of the main channel.
    pub track: Option<Track>,
    /// The store of the main channel, which holds the tracks too.
    pub main_store: Location,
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
            .and_then(|store| file.check_fits(&store).map(|()| store))
            .map_err(|problem| document.problem(&table, &problem))?;
        let work_dir = file.work_dir.as_deref().unwrap_or(WorkFolder::DEFAULT_NAME);
        // Collecting the components drops `.` parts, so that paths compare and print well.
        let work = WorkFolder::choose(document.folder().join(work_dir).components().collect());
        let config = Self {
            path: document.path.clone(),
            file,
            main_store: store.clone(),
            store,
            work,
            track: None,
        };
        config
            .check_passed_variables()
            .map_err(|problem| document.problem(&table, &problem))?;
        Ok(config)
    }

    /// Returns the config of one of this main channel's tracks.
    ///
    /// `main` are the settings that the main channel has stored. They stand in for those that this config leaves out.
    pub fn for_track(&self, track: Track, main: &Site) -> Self {
        let main = self.site_settings().applied_to(main);
        let name = &track.name;
        let mut file = self.file.clone();
        let title = Some(main.title.as_str()).filter(|title| !title.is_empty());
        file.title = Some(format!("{} ({name})", title.unwrap_or(Site::DEFAULT_TITLE)));
        file.default_variant = main.default_variant;
        let public_url = self.file.store.public_url.as_ref().map(|url| url.0.clone());
        file.store.public_url =
            public_url
                .or_else(|| main.public_url?.parse().ok())
                .map(|mut url| {
                    let folder = url.path().trim_end_matches('/');
                    url.set_path(&format!("{folder}/{}", Key::track(name)));
                    super::WebUrl(url)
                });
        // An alias is an address that the main channel's users know.
        file.alias = None;
        if track.lifetime.is_some() {
            // A preview is one build, which nobody expects and which goes as a whole.
            (file.retention, file.dependencies) = (None, None);
            (file.expect, file.test) = (Vec::new(), Vec::new());
        } else if let Some(own) = self.track_table(name).cloned() {
            file.recipes = own.recipes.or(file.recipes);
            file.default_variant = own.default_variant.or(file.default_variant);
            file.retention = own.retention.or(file.retention);
            file.expect = own.expect.unwrap_or(file.expect);
            let schedule = &mut file.schedule;
            schedule.cron = own.schedule.cron.or(schedule.cron.take());
            schedule.catch_up = own.schedule.catch_up.unwrap_or(schedule.catch_up);
            schedule.deadline = own.schedule.deadline.or(schedule.deadline);
        } else {
            // Its own retention went with its table, and the main channel's must not take over.
            (file.retention, file.default_variant) = (None, None);
        }
        Self {
            path: self.path.clone(),
            file,
            store: self.main_store.track(name),
            work: self.work.of_track(&track),
            main_store: self.main_store.clone(),
            track: Some(track),
        }
    }

    /// Returns this main channel's config and then that of each `[[track]]`, as far as publish.toml alone says them.
    pub fn with_tracks(&self) -> impl Iterator<Item = Self> {
        let tables = self.file.track.iter();
        let of_tracks = tables.map(|table| self.for_track(table.stored(), &Site::default()));
        std::iter::once(self.clone()).chain(of_tracks)
    }

    /// Returns the one of [`Self::with_tracks`] that has this name.
    pub fn of_channel(&self, name: &TrackName) -> Option<Self> {
        self.with_tracks().find(|it| it.track_name() == *name)
    }

    /// Returns the name of each `[[track]]`.
    pub fn track_names(&self) -> impl Iterator<Item = &TrackName> {
        self.file.track.iter().map(|track| &track.name)
    }

    /// Returns the `[[track]]` of this name.
    pub fn track_table(&self, name: &TrackName) -> Option<&TrackSettings> {
        self.file.track.iter().find(|track| track.name == *name)
    }

    /// Returns the name of the channel that this config is for, as `--track` takes it.
    pub fn track_name(&self) -> TrackName {
        let track = self.track.as_ref();
        track.map_or_else(TrackName::main, |track| track.name.clone())
    }

    /// Whether the config says what to build for this channel every night.
    pub fn has_nightly_builds(&self) -> bool {
        let table = self.track_table(&self.track_name());
        self.track.is_none() || table.is_some_and(TrackSettings::is_built)
    }

    /// Whether this is the config of a preview, whose code may be a stranger's.
    pub fn is_preview(&self) -> bool {
        self.lifetime().is_some()
    }

    /// Returns how long after its last write the channel is deleted, if it is a preview.
    pub fn lifetime(&self) -> Option<Span> {
        self.track.as_ref()?.lifetime
    }

    /// Returns where this channel's results are sent. A preview notifies nobody. Only the main channel
    /// pings, because a track's ping would hide that the main channel has fallen silent.
    pub fn notifications(&self) -> Vec<Notify> {
        let is_wanted = |target: &&Notify| {
            !self.is_preview() && (self.track.is_none() || target.kind != NotifyKind::Ping)
        };
        self.file.notify.iter().filter(is_wanted).cloned().collect()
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
        let recipes = paths.iter().map(|path| Recipe::load(path));
        self.on_own_branch(recipes.collect::<Result<_, _>>()?)
    }

    /// Has the recipes that follow a branch follow the track's, if this is a track that has one.
    fn on_own_branch(&self, mut recipes: Vec<Recipe>) -> Result<Vec<Recipe>, Error> {
        let table = self.track_table(&self.track_name());
        let Some(branch) = table.and_then(|it| it.branch.as_ref()) else {
            return Ok(recipes);
        };
        let follows_branch = |recipe: &Recipe| {
            recipe.base.source.git.is_some() && recipe.base.source.follows_branch()
        };
        if let Some(first) = recipes.first()
            && !recipes.iter().any(follows_branch)
        {
            return Err(first.error_at(
                "source",
                format!("no recipe follows a branch, so none can build `{branch}`"),
                "give the recipe a `source.git`, or give the track `recipes` of its own in place of `branch`",
            ));
        }
        for recipe in recipes.iter_mut().filter(|it| follows_branch(it)) {
            recipe.base.source.branch = Some(branch.clone());
        }
        Ok(recipes)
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
            track: self.track.clone(),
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
