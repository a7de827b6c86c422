//! Recognises packages that are neither wheels nor SDKs, so that `upload dist/*` publishes none as an archive.

use std::fmt;

use nightwheel_core::FileName;

use crate::archive::{Format, Kind};
use crate::facts::Facts;

/// A kind of package that a channel does not hold. It prints with its article.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OtherKind(&'static str);

const SDIST: OtherKind =
    OtherKind("a Python source distribution that is not named `PROJECT-VERSION.tar.gz`");
const CONDA: OtherKind = OtherKind("a conda package");
const EGG: OtherKind = OtherKind("a Python egg");
const JAVA: OtherKind = OtherKind("a Java or Android package");
const NUGET: OtherKind = OtherKind("a NuGet package");
const SYSTEM: OtherKind = OtherKind("a package for a system's installer");
const RENAMED_WHEEL: OtherKind = OtherKind("a wheel whose name does not end in `.whl`");
const WHEELS: OtherKind = OtherKind("a bundle of wheels");

impl OtherKind {
    /// Recognises a package by its file's extension.
    pub fn by_name(file: &str) -> Option<Self> {
        let (_, extension) = file.rsplit_once('.')?;
        match extension.to_ascii_lowercase().as_str() {
            "conda" => Some(CONDA),
            "egg" => Some(EGG),
            "jar" | "aar" | "apk" | "war" => Some(JAVA),
            "nupkg" | "snupkg" => Some(NUGET),
            "deb" | "rpm" | "msi" | "msix" | "dmg" | "pkg" => Some(SYSTEM),
            "gem" => Some(OtherKind("a Ruby gem")),
            "crate" => Some(OtherKind("a Rust crate")),
            _ => None,
        }
    }

    /// Recognises a zip or tar file by the members that its format requires. A folder is always
    /// taken as it is, which is the way to publish an SDK that has such a member.
    pub(super) fn by_members(facts: &Facts) -> Option<Self> {
        if facts.format == Format::Folder {
            return None;
        }
        let names = || {
            let files = facts.members().filter(|member| member.kind == Kind::File);
            files.map(|member| member.name.as_str())
        };
        if names().next().is_some() && names().all(FileName::is_wheel_name) {
            return Some(WHEELS);
        }
        names().find_map(|name| match name.split_once('/') {
            Some(("EGG-INFO", _)) => Some(EGG),
            Some((_, "PKG-INFO")) if facts.top_folder().is_some() => Some(SDIST),
            Some(("info", "index.json")) => Some(CONDA),
            Some(("META-INF", "MANIFEST.MF")) => Some(JAVA),
            Some((top, "WHEEL")) if top.ends_with(".dist-info") => Some(RENAMED_WHEEL),
            None if name == "PKG-INFO" => Some(SDIST),
            None if name.ends_with(".nuspec") => Some(NUGET),
            _ => None,
        })
    }
}

impl fmt::Display for OtherKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
