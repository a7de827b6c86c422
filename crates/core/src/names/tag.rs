//! Platform tags, and the system versions in them.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::python_tag::normalise_tag;
use crate::{Arch, Libc, MacArch, ParseError, Platform};

/// A version of glibc, musl, macOS or Python: `2.28`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct OsVersion(pub u16, pub u16);

impl OsVersion {
    pub fn major(self) -> u16 {
        self.0
    }

    pub fn minor(self) -> u16 {
        self.1
    }

    /// Returns the version as a platform tag spells it: `2_28`.
    fn in_tag(self) -> String {
        format!("{}_{}", self.major(), self.minor())
    }
}

impl FromStr for OsVersion {
    type Err = ParseError;

    /// A third part, as in `2.2.5`, is dropped, because no tag can express it.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts: Result<Vec<u16>, _> = text.trim().split('.').map(str::parse::<u16>).collect();
        match parts.as_deref() {
            Ok(&[major]) => Ok(Self(major, 0)),
            Ok(&[major, minor] | &[major, minor, _]) => Ok(Self(major, minor)),
            _ => Err(ParseError::new(
                text,
                "a system version",
                "write one like \"2.28\" or \"11.0\"",
            )),
        }
    }
}

impl fmt::Display for OsVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major(), self.minor())
    }
}

/// The manylinux tags from before PEP 600, and the glibc versions that they stand for.
const LEGACY: [(&str, OsVersion); 3] = [
    ("manylinux1", OsVersion(2, 5)),
    ("manylinux2010", OsVersion(2, 12)),
    ("manylinux2014", OsVersion(2, 17)),
];

/// A platform tag: the last part of a wheel's file name.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum PlatformTag {
    /// `any`
    Any,
    /// `linux_x86_64`
    Linux(Arch),
    /// `manylinux_2_28_x86_64`, or `manylinux2014_x86_64` if `legacy`
    Manylinux {
        glibc: OsVersion,
        arch: Arch,
        legacy: bool,
    },
    /// `musllinux_1_2_aarch64`
    Musllinux { musl: OsVersion, arch: Arch },
    /// `macosx_11_0_arm64`
    MacOs { minimum: OsVersion, arch: MacArch },
    /// `win_amd64`
    Windows(Arch),
    /// `android_24_arm64_v8a`: a valid tag for a platform that nightwheel cannot audit.
    Other(String),
}

impl PlatformTag {
    /// Returns the oldest glibc, musl or macOS that the tag allows, if it names one.
    pub fn oldest_system(&self) -> Option<OsVersion> {
        match *self {
            Self::Manylinux { glibc: version, .. }
            | Self::Musllinux { musl: version, .. }
            | Self::MacOs {
                minimum: version, ..
            } => Some(version),
            Self::Any | Self::Linux(_) | Self::Windows(_) | Self::Other(_) => None,
        }
    }

    /// Returns the platform that the tag is for, if nightwheel knows it.
    pub fn platform(&self) -> Option<Platform> {
        match *self {
            Self::Any => Some(Platform::Any),
            Self::Linux(arch) | Self::Manylinux { arch, .. } => {
                Some(Platform::Linux(arch, Libc::Glibc))
            }
            Self::Musllinux { arch, .. } => Some(Platform::Linux(arch, Libc::Musl)),
            Self::MacOs { arch, .. } => Some(Platform::MacOs(arch)),
            Self::Windows(arch) => Some(Platform::Windows(arch)),
            Self::Other(_) => None,
        }
    }

    fn parse_known(text: &str) -> Option<Self> {
        Some(match text.split_once('_').unwrap_or((text, "")) {
            ("any", "") => Self::Any,
            ("win32", "") => Self::Windows(Arch::I686),
            ("win", "amd64") => Self::Windows(Arch::X86_64),
            ("win", "arm64") => Self::Windows(Arch::Aarch64),
            ("linux", arch) => Self::Linux(Arch::from_tag(arch)?),
            ("manylinux", rest) => {
                let (glibc, arch) = split_version(rest)?;
                Self::Manylinux {
                    glibc,
                    arch: Arch::from_tag(arch)?,
                    legacy: false,
                }
            }
            ("musllinux", rest) => {
                let (musl, arch) = split_version(rest)?;
                Self::Musllinux {
                    musl,
                    arch: Arch::from_tag(arch)?,
                }
            }
            ("macosx", rest) => {
                let (minimum, arch) = split_version(rest)?;
                Self::MacOs {
                    minimum,
                    arch: MacArch::from_tag(arch)?,
                }
            }
            (name, arch) => {
                let (_, glibc) = *LEGACY.iter().find(|(legacy, _)| *legacy == name)?;
                Self::Manylinux {
                    glibc,
                    arch: Arch::from_tag(arch)?,
                    legacy: true,
                }
            }
        })
    }
}

/// Splits `2_28_x86_64` into its version and its architecture.
fn split_version(text: &str) -> Option<(OsVersion, &str)> {
    let (major, rest) = text.split_once('_')?;
    let (minor, arch) = rest.split_once('_')?;
    Some((OsVersion(major.parse().ok()?, minor.parse().ok()?), arch))
}

impl FromStr for PlatformTag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some(lower) = normalise_tag(text) else {
            let fix = "write one like `manylinux_2_28_x86_64`";
            return Err(ParseError::new(text, "a platform tag", fix));
        };
        // Installers compare tags as text, so `manylinux_2_017` is not `manylinux_2_17`.
        match Self::parse_known(&lower) {
            Some(tag) if tag.to_string() == lower => Ok(tag),
            _ => Ok(Self::Other(lower)),
        }
    }
}

impl fmt::Display for PlatformTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::Linux(arch) => write!(f, "linux_{arch}"),
            Self::Manylinux {
                glibc,
                arch,
                legacy,
            } => {
                match LEGACY
                    .iter()
                    .find(|(_, version)| *legacy && version == glibc)
                {
                    Some((name, _)) => write!(f, "{name}_{arch}"),
                    None => write!(f, "manylinux_{}_{arch}", glibc.in_tag()),
                }
            }
            Self::Musllinux { musl, arch } => write!(f, "musllinux_{}_{arch}", musl.in_tag()),
            Self::MacOs { minimum, arch } => {
                write!(f, "macosx_{}_{}", minimum.in_tag(), arch.as_str())
            }
            Self::Windows(Arch::I686) => f.write_str("win32"),
            Self::Windows(Arch::Aarch64) => f.write_str("win_arm64"),
            Self::Windows(_) => f.write_str("win_amd64"),
            Self::Other(text) => f.write_str(text),
        }
    }
}
