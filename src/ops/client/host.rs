//! What a machine can run.

use std::fmt;
use std::process::Command;

use crate::model::{FileName, Libc, Listed, OsVersion, Platform, PlatformTag};

#[derive(Debug, Clone)]
pub struct Machine {
    pub platform: Platform,
    /// Of glibc or macOS. `None`: any.
    pub system: Option<OsVersion>,
    /// `None`: any.
    pub python: Option<OsVersion>,
}

/// The last word that a program prints, as a version. `None` if it cannot be run, or prints none.
fn version_from(program: &str, arguments: &[&str]) -> Option<OsVersion> {
    String::from_utf8(Command::new(program).args(arguments).output().ok()?.stdout)
        .ok()?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

/// The version of a Python 3, given as `3.12` or as a program to ask.
pub(crate) fn python_version(python: &str) -> Option<OsVersion> {
    // `--version` would print `3.14.0rc1`.
    let ask = || {
        version_from(
            python,
            &["-c", "import sys; print('%d.%d' % sys.version_info[:2])"],
        )
    };
    python
        .parse()
        .ok()
        .or_else(ask)
        .filter(|OsVersion(major, minor)| *major == 3 && *minor > 0)
}

impl Machine {
    /// This machine, with the Python that `python` starts; or any machine of another platform.
    pub fn new(platform: Option<Platform>, python: &str) -> Self {
        let system = match (platform, Platform::host()) {
            (None, Platform::Linux(_, Libc::Glibc)) => {
                version_from("getconf", &["GNU_LIBC_VERSION"])
            }
            (None, Platform::MacOs(_)) => version_from("sw_vers", &["-productVersion"]),
            _ => None,
        };
        let is_version = python.parse::<OsVersion>().is_ok();
        let python = if is_version || platform.is_none() {
            python_version(python)
        } else {
            None
        };
        Self {
            platform: platform.unwrap_or_else(Platform::host),
            system,
            python,
        }
    }

    pub(super) fn runs(&self, file: &Listed) -> bool {
        let new_enough = |tag: &PlatformTag| match tag {
            PlatformTag::Manylinux { glibc: needed, .. }
            | PlatformTag::MacOs {
                minimum: needed, ..
            } => self.system.is_none_or(|system| *needed <= system),
            _ => true,
        };
        let fits = |tag: &PlatformTag| {
            new_enough(tag)
                && self.platform.runs(if matches!(tag, PlatformTag::Linux(_)) {
                    file.platform
                } else {
                    tag.platform().unwrap_or(file.platform)
                })
        };
        let python_fits = match (&file.name, self.python) {
            (FileName::Wheel(wheel), Some(OsVersion(3, minor))) => wheel.python.iter().any(|tag| {
                match tag
                    .strip_prefix("cp3")
                    .and_then(|own| own.parse::<u16>().ok())
                {
                    Some(own) if wheel.abi.iter().any(|abi| abi == "abi3") => own <= minor,
                    Some(own) => own == minor && !wheel.abi.iter().all(|abi| abi.ends_with('t')),
                    None => tag.starts_with("py3"),
                }
            }),
            _ => true,
        };
        python_fits && file.name.platform_tags().iter().any(fits)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.platform)?;
        let system = if matches!(self.platform, Platform::MacOs(_)) {
            "macOS"
        } else {
            "glibc"
        };
        self.system
            .map_or(Ok(()), |version| write!(f, " ({system} {version})"))
    }
}
