//! A machine, a Python and an index, and which wheels install there.

use std::fmt;
use std::ops::RangeInclusive;

use nightwheel_core::{
    AbiTag, Arch, Libc, MacArch, Platform, PythonTag, Variant, Version, WheelName,
};
use pep440_rs::VersionSpecifiers;
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};

use crate::format::Listed;

/// The last part of a Python's version is not in any tag, so a late one is assumed.
const LATE_PATCH: u16 = 99;

/// The versions of Python 3 that are tried for wheels which name none.
const COMMON_PYTHONS: RangeInclusive<u16> = 9..=14;
/// The machines that are tried for wheels which are all pure.
pub(crate) const COMMON_MACHINES: [Platform; 3] = [
    Platform::Linux(Arch::X86_64, Libc::Glibc),
    Platform::Windows(Arch::X86_64),
    Platform::MacOs(MacArch::Arm64),
];
/// The stable ABI of free-threaded builds.
const ABI3T: &str = "abi3t";

/// Returns the machines that a platform names. `any` names none.
pub(crate) fn machines_of(platform: Platform) -> Vec<Platform> {
    match platform {
        Platform::Any => Vec::new(),
        Platform::MacOs(MacArch::Universal2) => [MacArch::Arm64, MacArch::X86_64]
            .map(Platform::MacOs)
            .into(),
        one => vec![one],
    }
}

/// A Python 3.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Python {
    minor: u16,
    abi: AbiTag,
}

impl Python {
    /// Returns the usual build of `CPython` 3.`minor`.
    pub fn cpython(minor: u16) -> Self {
        Self::build_of_cpython(minor, false)
    }

    fn build_of_cpython(minor: u16, free_threaded: bool) -> Self {
        let abi = AbiTag::CPython {
            major: 3,
            minor,
            free_threaded,
            flags: String::new(),
        };
        Self { minor, abi }
    }

    /// Returns the Pythons that most users have.
    pub fn common() -> impl Iterator<Item = Self> {
        COMMON_PYTHONS.map(Self::cpython)
    }

    /// Returns the Pythons that a wheel's tags mention, also as the oldest of a range.
    pub(crate) fn mentioned_by(wheel: &WheelName) -> Vec<Self> {
        let oldest = tag_pairs(wheel).filter_map(|pair| match pair {
            (PythonTag::CPython { major: 3, minor }, AbiTag::Other(abi)) if abi == ABI3T => {
                Some(Self::build_of_cpython(minor, true))
            }
            (PythonTag::CPython { major: 3, minor }, AbiTag::Abi3)
            | (
                PythonTag::Generic {
                    major: 3,
                    minor: Some(minor),
                },
                _,
            ) => Some(Self::cpython(minor)),
            _ => None,
        });
        oldest.chain(Self::named_by(wheel)).collect()
    }

    /// Returns its short name: `3.12`, `3.13t` or `pypy3.10`.
    pub(crate) fn label(&self) -> String {
        let minor = self.minor;
        match &self.abi {
            // Up to 3.7, every usual build had the flag `m`.
            AbiTag::CPython { flags, .. } => {
                let threading = if self.is_free_threaded() { "t" } else { "" };
                format!("3.{minor}{threading}{}", flags.trim_end_matches('m'))
            }
            _ => format!("pypy3.{minor}"),
        }
    }

    /// Returns the Pythons that a wheel was built for one by one. A pure or `abi3` wheel has none.
    pub(crate) fn named_by(wheel: &WheelName) -> Vec<Self> {
        let mut pythons = Vec::new();
        for (python, abi) in tag_pairs(wheel) {
            match (python, abi) {
                (PythonTag::CPython { major: 3, minor }, AbiTag::None) => {
                    pythons.push(Self::cpython(minor));
                }
                (PythonTag::CPython { major: 3, minor }, abi @ AbiTag::CPython { .. }) => {
                    pythons.push(Self { minor, abi });
                }
                (PythonTag::Other(tag), abi @ AbiTag::Other(_)) => {
                    let minor = tag.strip_prefix("pp3").and_then(|it| it.parse().ok());
                    pythons.extend(minor.map(|minor| Self { minor, abi }));
                }
                _ => {}
            }
        }
        pythons
    }

    fn is_cpython(&self) -> bool {
        matches!(self.abi, AbiTag::CPython { .. })
    }

    fn is_free_threaded(&self) -> bool {
        matches!(self.abi, AbiTag::CPython { free_threaded, .. } if free_threaded)
    }

    /// Whether the wheel's tags and its `Requires-Python` both allow this Python.
    pub fn can_use(&self, file: &Listed) -> bool {
        let Some(wheel) = file.name.wheel() else {
            return false;
        };
        let version = Version::new([3, self.minor, LATE_PATCH].map(u64::from));
        // Installers ignore a `Requires-Python` that they cannot read.
        let range = file.requires_python.as_deref();
        let range = range.filter(|text| !text.contains(&u64::MAX.to_string()));
        let range = range.and_then(|text| text.parse::<VersionSpecifiers>().ok());
        range.is_none_or(|range| range.contains(&version))
            && tag_pairs(wheel).any(|(python, abi)| self.supports(&python, &abi))
    }

    fn supports(&self, python: &PythonTag, abi: &AbiTag) -> bool {
        match (python, abi) {
            (PythonTag::Generic { major: 3, minor }, AbiTag::None) => {
                minor.is_none_or(|minor| minor <= self.minor)
            }
            (PythonTag::CPython { major: 3, minor }, AbiTag::None) => {
                self.is_cpython() && *minor == self.minor
            }
            (PythonTag::CPython { major: 3, minor }, AbiTag::Abi3) => {
                self.is_cpython() && !self.is_free_threaded() && *minor <= self.minor
            }
            (PythonTag::CPython { major: 3, minor }, AbiTag::Other(abi)) if abi == ABI3T => {
                self.is_free_threaded() && *minor <= self.minor
            }
            _ => *abi == self.abi,
        }
    }
}

fn tag_pairs(wheel: &WheelName) -> impl Iterator<Item = (PythonTag, AbiTag)> {
    let abis = wheel.abi_tags();
    wheel.python_tags().into_iter().flat_map(move |python| {
        let abis = abis.clone().into_iter();
        abis.map(move |abi| (python.clone(), abi))
    })
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_cpython() { "Python" } else { "PyPy" };
        let threading = if self.is_free_threaded() { "t" } else { "" };
        write!(f, "{name} 3.{}{threading}", self.minor)
    }
}

/// Where a wheel is installed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Environment {
    /// A platform that one machine has, so neither `any` nor `macos-universal2`.
    pub machine: Platform,
    /// The variant whose index is used.
    pub variant: Option<Variant>,
    pub python: Python,
}

impl Environment {
    /// Whether the machine and the Python can use the wheel.
    pub(crate) fn can_run(&self, wheel: &Listed) -> bool {
        wheel.runs_on(self.machine) && self.python.can_use(wheel)
    }

    /// Returns the values that a requirement's marker is compared with.
    pub(crate) fn markers(&self) -> Option<MarkerEnvironment> {
        let (os_name, sys_platform, platform_system, platform_machine) = match self.machine {
            Platform::Linux(arch, _) => ("posix", "linux", "Linux", arch.as_str()),
            Platform::MacOs(arch) => ("posix", "darwin", "Darwin", arch.as_str()),
            Platform::Windows(Arch::Aarch64) => ("nt", "win32", "Windows", "ARM64"),
            Platform::Windows(Arch::I686) => ("nt", "win32", "Windows", "x86"),
            Platform::Windows(_) => ("nt", "win32", "Windows", "AMD64"),
            Platform::Any => return None,
        };
        let (implementation_name, platform_python_implementation) = if self.python.is_cpython() {
            ("cpython", "CPython")
        } else {
            ("pypy", "PyPy")
        };
        let python_version = format!("3.{}", self.python.minor);
        let full_version = format!("{python_version}.{LATE_PATCH}");
        let values = MarkerEnvironmentBuilder {
            implementation_name,
            implementation_version: &full_version,
            os_name,
            platform_machine,
            platform_python_implementation,
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: &full_version,
            python_version: &python_version,
            sys_platform,
        };
        values.try_into().ok()
    }
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.machine.fmt(f)?;
        self.variant.iter().try_for_each(|it| write!(f, ", {it}"))?;
        write!(f, ", {}", self.python)
    }
}
