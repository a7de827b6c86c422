//! Plans, publishes and uploads for one publish.toml.

use std::path::Path;

use nightwheel_build::config::Config;
use nightwheel_build::plan::{Agenda, PublishRequest};
use nightwheel_core::{Cancel, Events, Night, Span, TrackName};
use nightwheel_ops::{self as ops, Context, Lifetime, NightReport, UploadRequest, UploadedFile};

use super::{ChannelReader, Error};

/// A publish.toml, its recipes and its channel.
///
/// Credentials and the signing key come from the environment, as they do for the command.
#[derive(Debug, Clone)]
pub struct Project {
    config: Config,
    track: TrackName,
    lifetime: Lifetime,
    events: Events,
    cancel: Cancel,
}

impl Project {
    /// Reads a publish.toml, given its path or that of its folder. The store is not contacted yet.
    ///
    /// ```
    /// use nightwheel::{ErrorKind, Project};
    ///
    /// let error = Project::open("no/such/publish.toml").unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Usage);
    /// assert!(error.hint().is_some());
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self {
            config: Config::find(Some(path.as_ref()))?,
            track: TrackName::main(),
            lifetime: Lifetime::Unchanged,
            events: Events::default(),
            cancel: Cancel::default(),
        })
    }

    /// Acts on a track in place of the main channel. It must be a `[[track]]` of the config, or exist already.
    pub fn track(self, track: TrackName) -> Self {
        let lifetime = Lifetime::Unchanged;
        Self {
            track,
            lifetime,
            ..self
        }
    }

    /// Acts on a preview, which is deleted once nothing has been written to it for `lifetime`.
    ///
    /// ```
    /// use nightwheel::{Project, UploadRequest};
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let folder = tempfile::tempdir()?;
    /// let sdk = folder.path().join("install");
    /// std::fs::create_dir(&sdk)?;
    /// std::fs::write(sdk.join("sdk.h"), "int answer(void);")?;
    /// std::fs::write(folder.path().join("publish.toml"), "store.url = 'public'")?;
    ///
    /// let preview = Project::open(folder.path())?.preview("pr-7".parse()?, "14d".parse()?);
    /// preview.upload(&UploadRequest::new(preview.today(), [sdk]).named("sdk".parse()?, "2.1".parse()?))?;
    /// assert_eq!(preview.channel()?.files(preview.today())?.len(), 1);
    /// assert!(!folder.path().join("public/ledger.json").exists());
    /// # Ok(())
    /// # }
    /// ```
    pub fn preview(self, track: TrackName, lifetime: Span) -> Self {
        let lifetime = Lifetime::Preview(lifetime);
        Self {
            track,
            lifetime,
            ..self
        }
    }

    /// Sends progress, warnings and the builds' output to `events`. By default they are discarded.
    pub fn with_events(self, events: Events) -> Self {
        Self { events, ..self }
    }

    /// Lets `cancel` stop a running night. Its finished jobs are kept.
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Returns today's date in the time zone of the project's schedule.
    pub fn today(&self) -> Night {
        ops::today(&self.config)
    }

    /// Returns what [`publish`](Self::publish) would do now. It fetches the sources, but writes nothing to the store.
    pub fn plan(&self, request: &PublishRequest) -> Result<Agenda, Error> {
        let context = self.context()?;
        let plan = ops::load_plan(&context.config, request.night, &self.cancel)?;
        Ok(ops::dry_run(&context, &plan, request)?)
    }

    /// Builds, audits, tests and publishes whatever the night still lacks.
    ///
    /// A job that fails is not an error: the report says so, and the other jobs are published.
    pub fn publish(&self, request: &PublishRequest) -> Result<NightReport, Error> {
        let context = self.context()?;
        let plan = ops::load_plan(&context.config, request.night, &self.cancel)?;
        Ok(ops::publish(&context, &plan, request)?)
    }

    /// Audits and publishes files that were built elsewhere. If one is refused, none is published.
    ///
    /// ```
    /// use nightwheel::{Project, UploadRequest};
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let folder = tempfile::tempdir()?;
    /// let sdk = folder.path().join("install");
    /// std::fs::create_dir(&sdk)?;
    /// std::fs::write(sdk.join("sdk.h"), "int answer(void);")?;
    /// std::fs::write(folder.path().join("publish.toml"), "store.url = 'public'")?;
    ///
    /// let request = UploadRequest::new("2026-06-01".parse()?, [sdk]).named("sdk".parse()?, "2.1".parse()?);
    /// let files = Project::open(folder.path())?.upload(&request)?;
    /// assert_eq!(files[0].name.to_string(), "sdk-2.1.dev20260601-any.tar.gz");
    /// # Ok(())
    /// # }
    /// ```
    pub fn upload(&self, request: &UploadRequest) -> Result<Vec<UploadedFile>, Error> {
        Ok(ops::upload(&self.context()?, request)?.files)
    }

    /// Opens the project's channel for reading.
    pub fn channel(&self) -> Result<ChannelReader, Error> {
        ChannelReader::at(&self.config.store.track(&self.track), self.events.clone())
    }

    fn context(&self) -> Result<Context, ops::Error> {
        let (events, cancel) = (&self.events, &self.cancel);
        ops::open_track(&self.config, &self.track, self.lifetime, events, cancel)
    }
}
