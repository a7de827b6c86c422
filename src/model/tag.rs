use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Arch, Libc, MacArch, ParseError, Platform};

/// A version of glibc, musl, macOS or Python: `2.28`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct OsVersion(pub u16, pub u16);

impl FromStr for OsVersion {
    type Err = ParseError;

    /// A third part, as in `2.2.5`, is dropped: no tag can say it.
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
        write!(f, "{}.{}", self.0, self.1)
    }
}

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
    /// `android_24_arm64_v8a`: well formed, but for no platform that can be proved.
    Other(String),
}

impl PlatformTag {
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

    fn known(text: &str) -> Option<Self> {
        fn versioned(rest: &str) -> Option<(OsVersion, &str)> {
            let mut parts = rest.splitn(3, '_');
            Some((
                OsVersion(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?),
                parts.next()?,
            ))
        }
        Some(match text.split_once('_').unwrap_or((text, "")) {
            ("any", "") => Self::Any,
            ("win32", "") => Self::Windows(Arch::I686),
            ("win", "amd64") => Self::Windows(Arch::X86_64),
            ("win", "arm64") => Self::Windows(Arch::Aarch64),
            ("linux", arch) => Self::Linux(Arch::from_tag(arch)?),
            ("manylinux", rest) => {
                let (glibc, arch) = versioned(rest)?;
                Self::Manylinux {
                    glibc,
                    arch: Arch::from_tag(arch)?,
                    legacy: false,
                }
            }
            ("musllinux", rest) => {
                let (musl, arch) = versioned(rest)?;
                Self::Musllinux {
                    musl,
                    arch: Arch::from_tag(arch)?,
                }
            }
            ("macosx", rest) => {
                let (minimum, arch) = versioned(rest)?;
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

impl FromStr for PlatformTag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(ParseError::new(
                text,
                "a platform tag",
                "write one like `manylinux_2_28_x86_64`",
            ));
        }
        let lower = text.to_ascii_lowercase();
        // Installers compare tags as text, so `manylinux_2_017_x86_64` is not `manylinux_2_17_x86_64`.
        Ok(Self::known(&lower)
            .filter(|tag| tag.to_string() == lower)
            .unwrap_or(Self::Other(lower)))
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
                    None => write!(f, "manylinux_{}_{}_{arch}", glibc.0, glibc.1),
                }
            }
            Self::Musllinux { musl, arch } => write!(f, "musllinux_{}_{}_{arch}", musl.0, musl.1),
            Self::MacOs { minimum, arch } => {
                write!(f, "macosx_{}_{}_{}", minimum.0, minimum.1, arch.as_str())
            }
            Self::Windows(Arch::I686) => f.write_str("win32"),
            Self::Windows(Arch::Aarch64) => f.write_str("win_arm64"),
            Self::Windows(_) => f.write_str("win_amd64"),
            Self::Other(text) => f.write_str(text),
        }
    }
}
