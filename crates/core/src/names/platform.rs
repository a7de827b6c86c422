//! Operating systems, CPU architectures, and the platforms that jobs build for.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

/// A CPU architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    /// 64-bit x86, also called `amd64`.
    X86_64,
    /// 64-bit Arm, also called `arm64`.
    Aarch64,
    /// 32-bit x86.
    I686,
    /// 32-bit Arm.
    Armv7l,
    /// Little-endian POWER.
    Ppc64le,
    /// Big-endian POWER.
    Ppc64,
    /// IBM Z.
    S390x,
    /// 64-bit RISC-V.
    Riscv64,
    /// 64-bit Loongson.
    Loongarch64,
}

impl Arch {
    const ALL: [Self; 9] = [
        Self::X86_64,
        Self::Aarch64,
        Self::I686,
        Self::Armv7l,
        Self::Ppc64le,
        Self::Ppc64,
        Self::S390x,
        Self::Riscv64,
        Self::Loongarch64,
    ];

    /// Returns the name that Linux platform tags use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::I686 => "i686",
            Self::Armv7l => "armv7l",
            Self::Ppc64le => "ppc64le",
            Self::Ppc64 => "ppc64",
            Self::S390x => "s390x",
            Self::Riscv64 => "riscv64",
            Self::Loongarch64 => "loongarch64",
        }
    }

    /// The inverse of [`Self::as_str`].
    pub fn from_tag(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.as_str() == text)
    }

    /// Like [`Self::from_tag`], but also accepts the names of Apple, Microsoft, Debian and Rust.
    pub fn from_any_spelling(text: &str) -> Option<Self> {
        match text {
            "arm64" => Some(Self::Aarch64),
            "amd64" | "x64" => Some(Self::X86_64),
            "x86" | "i386" => Some(Self::I686),
            "arm" | "armhf" => Some(Self::Armv7l),
            "powerpc64" if cfg!(target_endian = "little") => Some(Self::Ppc64le),
            _ => Self::from_tag(text),
        }
    }

    /// Whether this is 32-bit or 64-bit x86.
    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86_64 | Self::I686)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The architecture in a macOS platform tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MacArch {
    /// Apple silicon.
    Arm64,
    /// Intel.
    X86_64,
    /// Both, in one binary.
    Universal2,
}

impl MacArch {
    /// Returns the architectures that a binary must contain.
    pub fn slices(self) -> &'static [Arch] {
        match self {
            Self::Arm64 => &[Arch::Aarch64],
            Self::X86_64 => &[Arch::X86_64],
            Self::Universal2 => &[Arch::X86_64, Arch::Aarch64],
        }
    }

    /// Returns the name that macOS platform tags use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            Self::X86_64 => "x86_64",
            Self::Universal2 => "universal2",
        }
    }

    /// The inverse of [`Self::as_str`].
    pub fn from_tag(text: &str) -> Option<Self> {
        [Self::Arm64, Self::X86_64, Self::Universal2]
            .into_iter()
            .find(|arch| arch.as_str() == text)
    }
}

/// The C library of a Linux system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Libc {
    /// The GNU C library, which `manylinux` tags stand for.
    Glibc,
    /// musl, which `musllinux` tags stand for.
    Musl,
}

/// An operating system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Os {
    /// Linux, with either C library.
    Linux,
    /// Microsoft Windows.
    Windows,
    /// Apple's macOS.
    MacOs,
}

/// What a job builds for. Unlike a platform tag, it has no minimum version of the system.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum Platform {
    /// `linux-x86_64`, `linux-musl-aarch64`
    Linux(Arch, Libc),
    /// `windows-x86_64`, `windows-arm64`, `windows-x86`
    Windows(Arch),
    /// `macos-arm64`, `macos-universal2`
    MacOs(MacArch),
    /// `any`
    Any,
}

impl Platform {
    /// Returns `None` if the system does not run on that architecture. Linux is taken to have
    /// glibc.
    pub fn new(os: Os, arch: Arch) -> Option<Self> {
        match (os, arch) {
            (Os::Linux, _) => Some(Self::Linux(arch, Libc::Glibc)),
            (Os::Windows, Arch::X86_64 | Arch::Aarch64 | Arch::I686) => Some(Self::Windows(arch)),
            (Os::MacOs, Arch::Aarch64) => Some(Self::MacOs(MacArch::Arm64)),
            (Os::MacOs, Arch::X86_64) => Some(Self::MacOs(MacArch::X86_64)),
            _ => None,
        }
    }

    /// Returns the platform of the machine that this program runs on.
    pub fn host() -> Self {
        let host = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        match host.parse() {
            // A static binary runs with either libc, so its own target does not tell which is here.
            Ok(Self::Linux(arch, _)) if std::path::Path::new("/etc/alpine-release").exists() => {
                Self::Linux(arch, Libc::Musl)
            }
            other => other.unwrap_or(Self::Any),
        }
    }

    /// Returns the operating system, or `None` for `any`.
    pub fn os(self) -> Option<Os> {
        match self {
            Self::Linux(..) => Some(Os::Linux),
            Self::Windows(_) => Some(Os::Windows),
            Self::MacOs(_) => Some(Os::MacOs),
            Self::Any => None,
        }
    }

    /// Returns the architectures that a binary for this platform must contain.
    pub fn arches(self) -> Vec<Arch> {
        match self {
            Self::Linux(arch, _) | Self::Windows(arch) => vec![arch],
            Self::MacOs(arch) => arch.slices().to_vec(),
            Self::Any => Vec::new(),
        }
    }

    /// Whether a machine of this platform runs programs built for `target`.
    pub fn runs(self, target: Self) -> bool {
        self == target
            || matches!(
                (self, target),
                (_, Self::Any) | (Self::MacOs(_), Self::MacOs(MacArch::Universal2))
            )
    }
}

impl FromStr for Platform {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        let on = |os, arch| Self::new(os, Arch::from_any_spelling(arch)?);
        let platform = match lower.rsplit_once('-') {
            None if lower == "any" => Some(Self::Any),
            Some(("linux", arch)) => on(Os::Linux, arch),
            Some(("linux-musl", arch)) => {
                Arch::from_any_spelling(arch).map(|arch| Self::Linux(arch, Libc::Musl))
            }
            Some(("windows", arch)) => on(Os::Windows, arch),
            Some(("macos", "universal2")) => Some(Self::MacOs(MacArch::Universal2)),
            Some(("macos", arch)) => on(Os::MacOs, arch),
            _ => None,
        };
        platform.ok_or_else(|| {
            let fix = "write one like `linux-x86_64`, `linux-aarch64`, `linux-musl-x86_64`, \
                       `windows-x86_64`, `windows-arm64`, `macos-arm64`, `macos-x86_64`, \
                       `macos-universal2` or `any`";
            ParseError::new(text, "a platform", fix)
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linux(arch, Libc::Glibc) => write!(f, "linux-{arch}"),
            Self::Linux(arch, Libc::Musl) => write!(f, "linux-musl-{arch}"),
            Self::Windows(Arch::Aarch64) => f.write_str("windows-arm64"),
            Self::Windows(Arch::I686) => f.write_str("windows-x86"),
            Self::Windows(arch) => write!(f, "windows-{arch}"),
            Self::MacOs(arch) => write!(f, "macos-{}", arch.as_str()),
            Self::Any => f.write_str("any"),
        }
    }
}
