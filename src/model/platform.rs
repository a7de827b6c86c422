use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::ParseError;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    X86_64,
    Aarch64,
    I686,
    Armv7l,
    Ppc64le,
    Ppc64,
    S390x,
    Riscv64,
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

    /// As Linux tags spell it.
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

    pub fn from_tag(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.as_str() == text)
    }

    /// Also takes the spellings of Apple, Microsoft, Debian and Rust.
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

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86_64 | Self::I686)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MacArch {
    Arm64,
    X86_64,
    Universal2,
}

impl MacArch {
    pub fn slices(self) -> &'static [Arch] {
        match self {
            Self::Arm64 => &[Arch::Aarch64],
            Self::X86_64 => &[Arch::X86_64],
            Self::Universal2 => &[Arch::X86_64, Arch::Aarch64],
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            Self::X86_64 => "x86_64",
            Self::Universal2 => "universal2",
        }
    }

    pub fn from_tag(text: &str) -> Option<Self> {
        [Self::Arm64, Self::X86_64, Self::Universal2]
            .into_iter()
            .find(|arch| arch.as_str() == text)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Libc {
    Glibc,
    Musl,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Os {
    Linux,
    Windows,
    MacOs,
}

/// What a job builds for. A tag adds the oldest system that will do.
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
    pub fn new(os: Os, arch: Arch) -> Option<Self> {
        match (os, arch) {
            (Os::Linux, _) => Some(Self::Linux(arch, Libc::Glibc)),
            (Os::Windows, Arch::X86_64 | Arch::Aarch64 | Arch::I686) => Some(Self::Windows(arch)),
            (Os::MacOs, Arch::Aarch64) => Some(Self::MacOs(MacArch::Arm64)),
            (Os::MacOs, Arch::X86_64) => Some(Self::MacOs(MacArch::X86_64)),
            _ => None,
        }
    }

    /// The machine that this program runs on.
    pub fn host() -> Self {
        let host = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        match host.parse() {
            // A static nightwheel runs on either libc, so ask the system and not the compiler.
            Ok(Self::Linux(arch, _)) if std::path::Path::new("/etc/alpine-release").exists() => {
                Self::Linux(arch, Libc::Musl)
            }
            other => other.unwrap_or(Self::Any),
        }
    }

    pub fn os(self) -> Option<Os> {
        match self {
            Self::Linux(..) => Some(Os::Linux),
            Self::Windows(_) => Some(Os::Windows),
            Self::MacOs(_) => Some(Os::MacOs),
            Self::Any => None,
        }
    }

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
            let fix = "write one like `linux-x86_64`, `linux-aarch64`, `linux-musl-x86_64`, `windows-x86_64`, \
                       `windows-arm64`, `macos-arm64`, `macos-x86_64`, `macos-universal2` or `any`";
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
