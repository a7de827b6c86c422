//! Options that several commands share.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use nightwheel_build::config::Config;
use nightwheel_build::config::schedule::Zone;
use nightwheel_build::plan::{CommitChoice, PublishRequest};
use nightwheel_channel::sign::PublicKey;
use nightwheel_channel::{Channel, ChannelOptions};
use nightwheel_core::{
    ByteSize, Clock, Many, Night, OsVersion, ParseError, Pattern, Platform, Requirement, Span,
    SystemClock, TrackName, Variant,
};
use nightwheel_ops::client::{Machine, Point, Wanted};
use nightwheel_ops::{self as ops, Lifetime};
use nightwheel_package::audit::{CudaClaim, Require};
use nightwheel_package::binary::CpuLevel;
use nightwheel_store::Location;

use super::session::Session;
use super::tracks;
use crate::api::Error;

#[derive(clap::Args)]
pub(super) struct Date {
    /// The night: 2026-12-20, 20261220, 2026/12/20, today or yesterday. Default: today, in the schedule's time zone
    #[arg(
        long,
        env = "NIGHTLY_DATE",
        hide_env_values = true,
        value_name = "DATE"
    )]
    pub(super) date: Option<String>,
}

impl Date {
    /// CI passes an input that was left blank as an empty variable.
    pub(super) fn text(&self) -> &str {
        self.date
            .as_deref()
            .filter(|text| !text.trim().is_empty())
            .unwrap_or("today")
    }

    pub(super) fn is_given(&self) -> bool {
        self.date
            .as_ref()
            .is_some_and(|text| !text.trim().is_empty())
    }

    pub(super) fn night(&self, config: &Config) -> Result<Night, ParseError> {
        Night::resolve(self.text(), ops::today(config))
    }
}

#[derive(clap::Args)]
pub(super) struct Expiry {
    /// With --track: make a preview, which is deleted this long after its last write, such as 14d
    #[arg(long, value_name = "TIME")]
    expires: Option<Span>,
}

impl Expiry {
    pub(super) fn lifetime(&self) -> Lifetime {
        self.expires.map(Lifetime::Preview).unwrap_or_default()
    }

    pub(super) fn is_given(&self) -> bool {
        self.expires.is_some()
    }
}

#[derive(clap::Args)]
pub(super) struct Jobs {
    /// Take only the jobs whose ids match, and those that they need
    #[arg(long = "job", value_name = "GLOB")]
    patterns: Vec<Pattern>,
    /// Build this commit, branch, tag or reference, such as refs/pull/7/head. The night's other jobs then use it too
    #[arg(long = "commit", value_name = "[RECIPE=]REV", value_delimiter = ',')]
    commits: Vec<String>,
    /// Run on this machine, whatever runners the config lists
    #[arg(long)]
    here: bool,
    /// With --here: a label that this machine has
    #[arg(
        long = "label",
        value_name = "LABEL",
        value_delimiter = ',',
        requires = "here"
    )]
    labels: Vec<String>,
}

impl Jobs {
    pub(super) fn names_commit(&self) -> bool {
        self.commits.iter().any(|text| !text.is_empty())
    }

    pub(super) fn request(&self, night: Night) -> Result<PublishRequest, ParseError> {
        let mut request = PublishRequest::new(night);
        request.jobs.clone_from(&self.patterns);
        request.here = self.here.then(|| self.labels.clone());
        // A workflow passes an empty `--commit` if no recipe has a git source.
        for text in self.commits.iter().filter(|text| !text.is_empty()) {
            let (recipe, revision) = match text.split_once('=') {
                Some((recipe, revision)) => (Some(recipe.parse()?), revision.to_owned()),
                None => (None, text.clone()),
            };
            request.commits.push(CommitChoice { recipe, revision });
        }
        Ok(request)
    }
}

#[derive(clap::Args)]
pub(super) struct Bundling {
    /// A folder in which to look first for libraries and debug files, or a required wheel whose libraries are to be used
    #[arg(long, value_name = "DIR")]
    search: Vec<PathBuf>,
    /// A library to bundle although no binary links to it, because it is loaded with `dlopen` or `LoadLibrary`: its file name or its path
    #[arg(long, value_name = "LIBRARY")]
    include: Vec<String>,
    /// Take debug information out, and put it in `symbols/` for debuggers to fetch
    #[arg(long)]
    symbols: bool,
}

impl Bundling {
    pub(super) fn with_libraries(self, libraries: bool) -> nightwheel_ops::Bundling {
        nightwheel_ops::Bundling {
            libraries: libraries || !self.include.is_empty(),
            symbols: self.symbols,
            search: self.search,
            include: self.include,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Requirements {
    /// A library that a driver or a dependency supplies. Once one is given, any other outside library is an error
    #[arg(long, value_name = "GLOB")]
    external: Vec<Pattern>,
    /// The newest glibc that a file may need
    #[arg(long, value_name = "VERSION")]
    require_glibc: Option<OsVersion>,
    /// The newest macOS that a file may need
    #[arg(long, value_name = "VERSION")]
    require_macos: Option<OsVersion>,
    /// The highest x86 level that the code may use
    #[arg(long, value_name = "LEVEL")]
    require_cpu: Option<CpuLevel>,
    /// The CUDA version, cuDNN version and GPU architectures that the binaries must have, such as 12,cudnn9,sm75
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    require_cuda: Vec<CudaClaim>,
    /// The largest size that a published file may have
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// The variant. Default: the local part of the file's version
    #[arg(long)]
    variant: Option<Variant>,
    /// The platform that the files must be for
    #[arg(long)]
    platform: Option<Platform>,
}

impl Requirements {
    pub(super) fn expected(&self) -> nightwheel_package::audit::Expected {
        let require = Require {
            glibc: self.require_glibc,
            macos: self.require_macos,
            cpu: self.require_cpu,
            cuda: Many(self.require_cuda.clone()),
            max_size: self.max_size,
            external: (!self.external.is_empty()).then(|| Many(self.external.clone())),
            tested: false,
        };
        nightwheel_package::audit::Expected {
            platform: self.platform,
            variant: self.variant.clone(),
            require,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Reading {
    /// Read the channel at this URL or folder, with no config
    #[arg(
        long,
        env = "NIGHTWHEEL_CHANNEL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub(super) channel: Option<String>,
    /// Trust only records that this minisign public key signed: the key, or its file
    #[arg(long, value_name = "KEY")]
    key: Option<PublicKey>,
}

/// A channel to read, and the config that named it, if one did.
pub(super) struct Opened {
    pub(super) channel: Channel,
    pub(super) location: Location,
    pub(super) config: Option<Config>,
}

/// A main channel's address, and the config that gave it, if one did.
pub(super) struct Source {
    location: Location,
    pub(super) config: Option<Config>,
}

impl Reading {
    /// `address` takes the place of `--channel`.
    pub(super) fn source(
        &self,
        session: &Session,
        address: Option<&String>,
    ) -> Result<Source, Error> {
        let (location, config) = if let Some(address) = address.or(self.channel.as_ref()) {
            (Location::of_channel(address), None)
        } else {
            let config = session.config()?;
            (config.store.clone(), Some(config))
        };
        Ok(Source { location, config })
    }

    /// Opens the channel that `--track` names, or else the main one.
    pub(super) fn open(&self, session: &Session) -> Result<Opened, Error> {
        self.open_track(
            session,
            &self.source(session, None)?,
            &session.chosen_track(),
        )
    }

    pub(super) fn open_track(
        &self,
        session: &Session,
        source: &Source,
        track: &TrackName,
    ) -> Result<Opened, Error> {
        let open = |location| Channel::open(location, ChannelOptions::new(session.events.clone()));
        let (location, config) = (source.location.track(track), source.config.clone());
        let channel = open(&location)?;
        let is_configured = config
            .as_ref()
            .is_some_and(|it| it.track_table(track).is_some());
        if !is_configured && tracks::is_new(track, &channel).unwrap_or(false) {
            let main = open(&source.location)?;
            return Err(ops::unknown_track(&main, config.as_ref(), track).into());
        }
        let channel = match &self.key {
            Some(key) => channel.trusting(key.clone()),
            None => channel,
        };
        Ok(Opened {
            channel,
            location,
            config,
        })
    }
}

impl Opened {
    pub(super) fn zone(&self) -> Zone {
        self.config
            .as_ref()
            .map(|config| config.file.schedule.timezone)
            .unwrap_or_default()
    }

    /// With no config the zone is unknown, and the channel may be a day ahead of UTC.
    pub(super) fn night(&self, text: &str) -> Result<Night, ParseError> {
        let today = self.zone().night_at(SystemClock.now());
        match Night::resolve(text, today) {
            Err(error) if self.config.is_none() => {
                Night::resolve(text, today.next()).or(Err(error))
            }
            result => result,
        }
    }

    /// Reads a date, or else a commit's hash. Eight digits that make a date are one.
    pub(super) fn point(&self, text: &str) -> Result<Point, Error> {
        let error = match self.night(text) {
            Ok(night) => return Ok(Point::Night(night)),
            Err(error) => error,
        };
        match text.trim().parse() {
            Ok(commit) if text.trim().parse::<Night>().is_err() => Ok(Point::Commit(commit)),
            _ if text.trim().starts_with(|c: char| c.is_ascii_digit()) => Err(error.into()),
            _ => Err(Error::usage(
                format!(
                    "`{}` is neither a date nor a commit's hash",
                    text.escape_debug()
                ),
                "write a date like `2026-12-20`, or what `git rev-parse` prints for a branch or a tag",
            )),
        }
    }
}

const DEFAULT_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

#[derive(clap::Args)]
pub(super) struct Choosing {
    /// The project or archive, with a version if you like: `mylib==1.2.*`. Needed only if the channel has several
    #[arg(value_name = "NAME", value_parser = Requirement::parse)]
    pub(super) project: Option<Requirement>,
    /// The variant. Default: the channel's default variant
    #[arg(long)]
    variant: Option<Variant>,
    /// Take a wheel
    #[arg(long, conflicts_with = "archive")]
    wheel: bool,
    /// Take an archive
    #[arg(long)]
    archive: bool,
    /// The Python that a wheel is for: a program, or a version such as 3.12
    #[arg(long, default_value = DEFAULT_PYTHON)]
    pub(super) python: String,
}

impl Choosing {
    pub(super) fn wanted(&self, platform: Option<Platform>) -> Result<Wanted, Error> {
        let mut machine = Machine::new(platform, &self.python);
        if self.python != DEFAULT_PYTHON && machine.python.is_none() {
            machine.python = Some(
                nightwheel_ops::client::python_version(&self.python)
                    .ok_or_else(|| self.unknown_python())?,
            );
        }
        let wheel = (self.wheel || self.archive).then_some(self.wheel);
        Ok(Wanted {
            project: self.project.as_ref().map(|it| it.project.clone()),
            variant: self.variant.clone(),
            machine,
            wheel,
        })
    }

    /// A machine with no Python can take an archive, but nothing shows which wheel suits it.
    pub(super) fn check_python_is_known(&self, wanted: &Wanted) -> Result<(), Error> {
        if wanted.wheel == Some(true) && wanted.machine.python.is_none() {
            Err(self.unknown_python())
        } else {
            Ok(())
        }
    }

    fn unknown_python(&self) -> Error {
        Error::usage(
            format!(
                "`{}` is neither a Python 3 that can be run nor a version of one",
                self.python
            ),
            "give `--python` a program, or a version such as `3.12`",
        )
    }
}

/// Parses an address to listen on. A port alone means loopback.
pub(super) fn address(text: &str) -> Result<SocketAddr, ParseError> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':');
    if let Ok(port) = port.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    text.parse().map_err(|_| {
        ParseError::new(
            text,
            "an address",
            "write a port, or one like `0.0.0.0:8080`",
        )
    })
}
