//! Describes a machine, and decides which files it can run.

use std::fmt;
use std::process::Command;

use nightwheel_channel::answers::{Environment, Family, Python};
use nightwheel_channel::format::Listed;
use nightwheel_core::{Libc, OsVersion, Platform, PlatformTag, PythonTag, Variant};

/// The machine that a file is wanted for.
#[derive(Debug, Clone)]
pub struct Machine {
    /// The operating system and the architecture.
    pub platform: Platform,
    /// The version of glibc or macOS. With `None`, a file may need any version.
    pub system: Option<OsVersion>,
    /// The version of Python. With `None`, a wheel may be for any version.
    pub python: Option<OsVersion>,
}

impl Machine {
    /// Describes this machine, or, if `platform` is given, any machine of that platform.
    ///
    /// `python` is a version such as `3.12`, or a program that is asked for its version. A program
    /// says nothing about another machine, so it is ignored if `platform` is given.
    pub fn new(platform: Option<Platform>, python: &str) -> Self {
        let Some(platform) = platform else {
            return Self::this_one(python);
        };
        let is_version = python.parse::<OsVersion>().is_ok();
        Self {
            platform,
            system: None,
            python: if is_version {
                python_version(python)
            } else {
                None
            },
        }
    }

    fn this_one(python: &str) -> Self {
        let platform = Platform::host();
        let system = match platform {
            Platform::Linux(_, Libc::Glibc) => printed_version("getconf", &["GNU_LIBC_VERSION"]),
            Platform::MacOs(_) => printed_version("sw_vers", &["-productVersion"]),
            _ => None,
        };
        Self {
            platform,
            system,
            python: python_version(python),
        }
    }

    /// Whether the file's platform and Python tags allow it to run on this machine.
    pub(super) fn runs(&self, file: &Listed) -> bool {
        let mut tags = file.name.platform_tags().iter();
        self.has_python_for(file) && tags.any(|tag| self.runs_tag(tag, file.platform))
    }

    /// `built_for` is the platform that the file's record states.
    fn runs_tag(&self, tag: &PlatformTag, built_for: Platform) -> bool {
        if let (Some(system), Some(oldest)) = (self.system, tag.oldest_system())
            && system < oldest
        {
            return false;
        }
        let platform = match tag {
            // `linux_x86_64` does not say whether the file needs glibc or musl.
            PlatformTag::Linux(_) => built_for,
            _ => tag.platform().unwrap_or(built_for),
        };
        self.platform.runs(platform)
    }

    fn has_python_for(&self, file: &Listed) -> bool {
        !file.name.is_wheel()
            || self
                .known_python()
                .is_none_or(|python| python.can_use(file))
    }

    fn known_python(&self) -> Option<Python> {
        self.python.map(|version| Python::cpython(version.minor()))
    }

    /// Whether `file` installs here from the index of `variant`. `family` has the wheels of its night.
    pub(super) fn can_install(
        &self,
        file: &Listed,
        family: &Family,
        variant: Option<&Variant>,
    ) -> bool {
        let mut pythons = Vec::from_iter(self.known_python());
        if pythons.is_empty() {
            pythons.extend(Python::common().filter(|python| python.can_use(file)));
        }
        let installs_with = |python: &Python| {
            let environment = Environment {
                machine: self.platform,
                variant: variant.cloned(),
                python: python.clone(),
            };
            family.installs(file, &environment)
        };
        pythons.is_empty() || pythons.iter().any(installs_with)
    }
}

/// Whether the file is a wheel for a particular interpreter, so that choosing it takes a known Python.
pub fn depends_on_python(file: &Listed) -> bool {
    let Some(wheel) = file.name.wheel() else {
        return false;
    };
    !matches!(wheel.python_tags().first(), Some(PythonTag::Generic { .. }))
}

/// Returns the version of a Python 3, which is given as `3.12` or as a program to ask.
pub fn python_version(python: &str) -> Option<OsVersion> {
    // `--version` is no use here, because it can print `3.14.0rc1`.
    const PRINT_VERSION: &str = "import sys; print('%d.%d' % sys.version_info[:2])";
    let version = match python.parse() {
        Ok(version) => version,
        Err(_) => printed_version(python, &["-c", PRINT_VERSION])?,
    };
    match version {
        OsVersion(3, 1..) => Some(version),
        _ => None,
    }
}

/// Runs a program and returns the last word that it prints, if it runs and that word is a version.
fn printed_version(program: &str, arguments: &[&str]) -> Option<OsVersion> {
    let output = Command::new(program).args(arguments).output().ok()?;
    let printed = String::from_utf8(output.stdout).ok()?;
    printed.split_whitespace().last()?.parse().ok()
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let platform = self.platform;
        match (platform, self.system) {
            (_, None) => write!(f, "{platform}"),
            (Platform::MacOs(_), Some(version)) => write!(f, "{platform} (macOS {version})"),
            (_, Some(version)) => write!(f, "{platform} (glibc {version})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nightwheel_core::{Digest, Timestamp};

    /// Returns a file whose name ends in `tags`, and whose record states `platform`.
    fn file(tags: &str, platform: &str) -> Listed {
        let entry = serde_json::json!({
            "name": format!("demo-1-{tags}"),
            "date": "2026-06-01",
            "sha256": Digest::of(""),
            "size": 0,
            "platform": platform,
            "uploaded": Timestamp::default(),
        });
        serde_json::from_value(entry).unwrap()
    }

    fn machine(platform: &str, system: OsVersion) -> Machine {
        Machine {
            platform: platform.parse().unwrap(),
            system: Some(system),
            python: Some(OsVersion(3, 13)),
        }
    }

    #[test]
    fn a_wheel_must_be_for_this_python() {
        let machine = machine("linux-x86_64", OsVersion(2, 28));
        for (tags, expected) in [
            ("cp313-cp313", true),
            ("cp312-cp312", false),
            ("cp313-cp313t", false),
            ("cp313-abi3t", false),
            ("cp39-abi3", true),
            ("cp314-abi3", false),
            ("py2.py3-none", true),
            ("py2-none", false),
            ("pp310-pypy310_pp73", false),
        ] {
            let wheel = file(&format!("{tags}-any.whl"), "any");
            assert_eq!(machine.runs(&wheel), expected, "{tags}");
        }
    }

    #[test]
    fn a_linux_file_must_suit_the_architecture_and_the_libc() {
        let machine = machine("linux-x86_64", OsVersion(2, 28));
        for (tag, platform, expected) in [
            ("manylinux_2_28_x86_64", "linux-x86_64", true),
            ("manylinux_2_34_x86_64", "linux-x86_64", false),
            ("manylinux_2_17_aarch64", "linux-aarch64", false),
            ("musllinux_1_2_x86_64", "linux-musl-x86_64", false),
            ("linux_x86_64", "linux-x86_64", true),
            ("linux_x86_64", "linux-musl-x86_64", false),
        ] {
            let archive = file(&format!("{tag}.tar.gz"), platform);
            assert_eq!(machine.runs(&archive), expected, "{tag} for {platform}");
        }
    }

    #[test]
    fn a_mac_runs_a_universal_file_that_is_old_enough() {
        let machine = machine("macos-arm64", OsVersion(13, 0));
        assert!(machine.runs(&file("macosx_11_0_universal2.zip", "macos-universal2")));
        assert!(!machine.runs(&file("macosx_14_0_arm64.zip", "macos-arm64")));
    }

    #[test]
    fn only_a_wheel_for_one_interpreter_depends_on_python() {
        assert!(depends_on_python(&file("cp39-abi3-any.whl", "any")));
        assert!(!depends_on_python(&file("py3-none-any.whl", "any")));
        assert!(!depends_on_python(&file("any.zip", "any")));
    }
}
