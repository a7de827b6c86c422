//! Options that several commands share.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::{Session, Stop};
use crate::channel::Channel;
use crate::channel::sign::PublicKey;
use crate::inspect::audit::{CudaClaim, Require};
use crate::inspect::binary::CpuLevel;
use crate::model::{
    ByteSize, Clock, Many, Night, OsVersion, ParseError, Pattern, Platform, ProjectName,
    SystemClock, Variant,
};
use crate::ops::client::{Machine, Wanted};
use crate::ops::{self, CommitChoice};
use crate::project::Config;
use crate::project::schedule::Zone;
use crate::store::Location;

#[derive(clap::Args)]
pub(super) struct Date {
    /// 2026-12-20, 20261220, 2026/12/20, today or yesterday. Default: today, in the schedule's time zone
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

    pub(super) fn night(&self, config: &Config) -> Result<Night, ParseError> {
        Night::resolve(self.text(), ops::today(config))
    }
}

#[derive(clap::Args)]
pub(super) struct Jobs {
    /// Only the jobs whose ids match, and those that they need
    #[arg(long = "job", value_name = "GLOB")]
    patterns: Vec<Pattern>,
    /// Build this commit, branch or tag. The night's pin moves to it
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
    pub(super) fn request(&self, night: Night) -> Result<ops::Request, ParseError> {
        let choice = |text: &String| -> Result<CommitChoice, ParseError> {
            text.split_once('=')
                .map_or(Ok((None, text.clone())), |(recipe, revision)| {
                    Ok((Some(recipe.parse()?), revision.to_owned()))
                })
        };
        let commits = self
            .commits
            .iter()
            .filter(|text| !text.is_empty())
            .map(choice)
            .collect::<Result<_, _>>()?;
        Ok(ops::Request {
            jobs: self.patterns.clone(),
            commits,
            here: self.here.then(|| self.labels.clone()),
            ..ops::Request::new(night)
        })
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
    /// What the binaries must show of CUDA, such as 12,cudnn9,sm75
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    require_cuda: Vec<CudaClaim>,
    /// The most that one file may weigh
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
    pub(super) fn expected(&self) -> crate::inspect::audit::Expected {
        let require = Require {
            glibc: self.require_glibc,
            macos: self.require_macos,
            cpu: self.require_cpu,
            cuda: Many(self.require_cuda.clone()),
            max_size: self.max_size,
            external: (!self.external.is_empty()).then(|| Many(self.external.clone())),
            tested: false,
        };
        crate::inspect::audit::Expected {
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

impl Reading {
    pub(super) fn open(&self, session: &Session, address: Option<&String>) -> Result<Opened, Stop> {
        let (location, config) = match address.or(self.channel.as_ref()) {
            Some(address) => (Location::of_channel(address), None),
            None => session
                .config()
                .map(|config| (config.store.clone(), Some(config)))?,
        };
        let mut channel = Channel::new(
            location.open()?,
            Arc::new(SystemClock),
            session.events.clone(),
        );
        channel.trusted.clone_from(&self.key);
        channel.seen = crate::channel::SeenLedgers::of_channel(&location.address());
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
        Night::resolve(text, today).or_else(|error| {
            Night::resolve(text, today.next())
                .ok()
                .filter(|_| self.config.is_none())
                .ok_or(error)
        })
    }
}

const DEFAULT_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

#[derive(clap::Args)]
pub(super) struct Choosing {
    /// The project or archive. Needed only if the channel has several
    #[arg(value_name = "NAME")]
    project: Option<ProjectName>,
    /// Default: the channel's default variant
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
    pub(super) fn wanted(&self, platform: Option<Platform>) -> Result<Wanted, Stop> {
        let mut machine = Machine::new(platform, &self.python);
        if self.python != DEFAULT_PYTHON && machine.python.is_none() {
            machine.python = Some(
                crate::ops::client::python_version(&self.python)
                    .ok_or_else(|| self.unknown_python())?,
            );
        }
        let wheel = (self.wheel || self.archive).then_some(self.wheel);
        Ok(Wanted {
            project: self.project.clone(),
            variant: self.variant.clone(),
            machine,
            wheel,
        })
    }

    /// A machine with no Python can take an archive, but nothing shows which wheel suits it.
    pub(super) fn check_python_is_known(&self, wanted: &Wanted) -> Result<(), Stop> {
        if wanted.wheel == Some(true) && wanted.machine.python.is_none() {
            Err(self.unknown_python())
        } else {
            Ok(())
        }
    }

    fn unknown_python(&self) -> Stop {
        Stop::usage(
            format!(
                "`{}` is neither a Python 3 that can be run nor a version of one",
                self.python
            ),
            "give `--python` a program, or a version such as `3.12`",
        )
    }
}

/// A port alone means loopback.
pub(super) fn address(text: &str) -> Result<SocketAddr, ParseError> {
    let port = text
        .trim_start_matches("localhost")
        .trim_start_matches(':')
        .parse::<u16>()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    port.or_else(|_| text.parse()).map_err(|_| {
        ParseError::new(
            text,
            "an address",
            "write a port, or one like `0.0.0.0:8080`",
        )
    })
}
