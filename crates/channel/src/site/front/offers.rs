//! The "Install" section of the front page: the newest files, and which machines each one fits.
//!
//! The page lists every offer, and `picker.js` hides those that do not fit the visitor's choice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use nightwheel_core::{
    AbiTag, Digest, FileName, MacArch, Night, Page, Platform, PlatformTag, ProjectName, PythonTag,
    Requirement, Variant, Version,
};
use serde::Serialize;

use crate::format::Listed;
use crate::site::views::{FileLink, index_prefix};

/// The minor versions of Python 3 that a `Requires-Python` is tried with.
const MINORS: RangeInclusive<u64> = 0..=40;
/// The label of a file that does not depend on the version of Python.
const ANY_PYTHON: &str = "any";

#[derive(Serialize)]
pub(crate) struct Offers<'a> {
    /// The install commands, newest night first.
    wheels: Vec<WheelOffer<'a>>,
    archives: Vec<ArchiveOffer<'a>>,
}

/// The wheels that one command installs: those of one project, version and variant.
#[derive(Serialize)]
struct WheelOffer<'a> {
    date: Night,
    project: ProjectName,
    variant: Option<&'a Variant>,
    version: &'a Version,
    /// What comes before `simple/` in the URL of the index.
    index_prefix: String,
    /// The machines that the wheels fit, in the form that [`fits`] describes.
    fits: String,
    /// The platforms and the Pythons of the wheels, for people to read.
    platforms: BTreeSet<String>,
    pythons: BTreeSet<String>,
}

/// A link to a file that is downloaded directly.
#[derive(Serialize)]
struct ArchiveOffer<'a> {
    link: FileLink<'a>,
    project: ProjectName,
    date: Night,
    sha256: Digest,
    /// The name of its copy under `latest/`.
    stable_name: Option<String>,
    variant: Option<&'a Variant>,
    /// The machines that the file fits, in the form that [`fits`] describes.
    fits: String,
}

/// What the wheels of one offer share. Offers are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Release<'a> {
    date: Reverse<Night>,
    project: ProjectName,
    variant: Option<&'a Variant>,
    version: Reverse<&'a Version>,
}

/// What a visitor can ask for. The newest usable file of each is offered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Choice {
    project: ProjectName,
    variant: Option<Variant>,
    platform: String,
    flavor: String,
    requires_python: Option<String>,
}

impl Choice {
    pub(crate) fn of(file: &Listed) -> Self {
        Self {
            project: file.name.project(),
            variant: file.variant.clone(),
            platform: platform_label(file),
            flavor: file.name.flavor(),
            requires_python: file.requires_python.clone(),
        }
    }
}

impl<'a> Offers<'a> {
    /// Offers the newest of `files` for each project, variant, platform and flavor.
    pub(crate) fn of(files: impl Iterator<Item = &'a Listed>) -> Self {
        let newest = newest_files(files);
        Self {
            wheels: wheel_offers(&newest),
            archives: archive_offers(&newest),
        }
    }
}

fn newest_files<'a>(files: impl Iterator<Item = &'a Listed>) -> Vec<&'a Listed> {
    let mut newest = BTreeMap::new();
    for file in files.filter(|file| file.is_offered()) {
        let best = newest.entry(Choice::of(file)).or_insert(file);
        if file.rank() > best.rank() {
            *best = file;
        }
    }
    newest.into_values().collect()
}

fn wheel_offers<'a>(files: &[&'a Listed]) -> Vec<WheelOffer<'a>> {
    let mut releases: BTreeMap<Release, Vec<&Listed>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.name.is_wheel()) {
        let release = Release {
            date: Reverse(file.date),
            project: file.name.project(),
            variant: file.variant.as_ref(),
            version: Reverse(file.name.version()),
        };
        releases.entry(release).or_default().push(file);
    }
    let mut offers = Vec::new();
    for (release, wheels) in releases {
        let Reverse(date) = release.date;
        offers.push(WheelOffer {
            date,
            project: release.project,
            variant: release.variant,
            version: release.version.0,
            index_prefix: index_prefix(release.variant),
            fits: fits(&wheels),
            platforms: wheels.iter().map(|file| platform_label(file)).collect(),
            pythons: wheels.iter().map(|file| allowed_pythons(file)).collect(),
        });
    }
    offers
}

fn archive_offers<'a>(files: &[&'a Listed]) -> Vec<ArchiveOffer<'a>> {
    let page = Page::Front.key();
    files
        .iter()
        .filter(|file| file.name.file_kind().in_latest())
        .map(|file| ArchiveOffer {
            link: FileLink::of(file, &page),
            project: file.name.project(),
            date: file.date,
            sha256: file.sha256,
            stable_name: file.stable_name(),
            variant: file.variant.as_ref(),
            fits: fits(&[file]),
        })
        .collect()
}

/// Returns a platform and a Python for each file, for `picker.js`: `linux-x86_64,3.12 macos-arm64,3.9+,abi3`.
fn fits(files: &[&Listed]) -> String {
    let mut entries = BTreeSet::new();
    for file in files {
        let abi = if python_label(&file.name).ends_with('+') {
            ",abi3"
        } else {
            ""
        };
        let platforms = match file.platform {
            Platform::MacOs(MacArch::Universal2) => {
                vec!["macos-arm64".to_owned(), "macos-x86_64".to_owned()]
            }
            _ => vec![platform_label(file)],
        };
        entries.extend(
            platforms
                .iter()
                .map(|platform| format!("{platform},{}{abi}", allowed_pythons(file))),
        );
    }
    Vec::from_iter(entries).join(" ")
}

/// A file for a platform that nightwheel has no name for, such as Android, goes by its tag.
fn platform_label(file: &Listed) -> String {
    match file.name.platform_tags() {
        [PlatformTag::Other(tag), ..] if file.platform == Platform::Any => tag.clone(),
        _ => file.platform.to_string(),
    }
}

/// Like [`python_label`], but narrows `any` and `3.9+` by the wheel's `Requires-Python`: `3.10+`, `3.10-3.12`.
fn allowed_pythons(file: &Listed) -> String {
    let label = python_label(&file.name);
    let oldest = match label
        .strip_prefix("3.")
        .and_then(|rest| rest.strip_suffix('+'))
    {
        Some(minor) => minor.parse().ok(),
        None => (label == ANY_PYTHON).then_some(0),
    };
    let required = file
        .requires_python
        .as_ref()
        .and_then(|text| Requirement::parse(&format!("python{text}")).ok());
    let (Some(oldest), Some(required)) = (oldest, required) else {
        return label;
    };
    // A late patch release stands for its minor version, so that `>=3.9.2` allows 3.9.
    let mut allowed =
        MINORS.filter(|minor| *minor >= oldest && required.allows(&Version::new([3, *minor, 99])));
    match (allowed.next(), allowed.next_back()) {
        (Some(0), Some(last)) if last == *MINORS.end() => label,
        (Some(first), Some(last)) if last == *MINORS.end() => format!("3.{first}+"),
        (Some(first), last) => format!("3.{first}-3.{}", last.unwrap_or(first)),
        (None, _) => label,
    }
}

/// Returns the Python that a file needs, as the picker shows it: `3.12`, `3.13t`, `3.9+` or `any`.
fn python_label(name: &FileName) -> String {
    let Some(wheel) = name.wheel() else {
        return ANY_PYTHON.to_owned();
    };
    match (wheel.python_tags().first(), wheel.abi_tags().first()) {
        (Some(python), Some(abi)) => abi_label(abi).unwrap_or_else(|| version_label(python, abi)),
        _ => ANY_PYTHON.to_owned(),
    }
}

/// Returns the label for an ABI that belongs to one version of `CPython` 3.
fn abi_label(abi: &AbiTag) -> Option<String> {
    match abi {
        AbiTag::CPython {
            major: 3,
            minor,
            free_threaded,
            flags,
        } => {
            let threading = if *free_threaded { "t" } else { "" };
            // Up to 3.7, every usual build had the flag `m`.
            Some(format!(
                "3.{minor}{threading}{}",
                flags.trim_end_matches('m')
            ))
        }
        AbiTag::Other(tag) => irregular_label(tag),
        _ => None,
    }
}

/// Returns the label for a wheel whose ABI tag names no version.
fn version_label(python: &PythonTag, abi: &AbiTag) -> String {
    let version = match python {
        PythonTag::CPython { major: 3, minor } => format!("3.{minor}"),
        PythonTag::CPython { .. } => return python.to_string(),
        PythonTag::Generic { .. } => return ANY_PYTHON.to_owned(),
        PythonTag::Other(tag) if tag.starts_with("py") => return ANY_PYTHON.to_owned(),
        PythonTag::Other(tag) => match irregular_label(tag) {
            Some(label) => label,
            None => return tag.clone(),
        },
    };
    let is_stable_abi = match abi {
        AbiTag::Abi3 => true,
        AbiTag::Other(tag) => tag.starts_with("abi3"),
        _ => false,
    };
    if is_stable_abi {
        version + "+"
    } else {
        version
    }
}

/// Returns the label for a tag that only resembles a `CPython` tag, such as `cp3_10`.
///
/// Here and in the other `Other` cases above, the text of a tag that has no type decides the label.
fn irregular_label(tag: &str) -> Option<String> {
    let minor = tag.strip_prefix("cp3")?;
    Some(format!("3.{}", minor.trim_end_matches('m')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::file;

    #[test]
    fn a_label_says_which_pythons_can_install_the_wheel() {
        for (tags, expected) in [
            ("cp312-cp312", "3.12"),
            ("cp313-cp313t", "3.13t"),
            ("cp37-cp37m", "3.7"),
            ("cp311-none", "3.11"),
            ("cp39-abi3", "3.9+"),
            ("cp315-abi3t", "3.15+"),
            ("py2.py3-none", "any"),
            ("cp27-cp27mu", "cp27"),
            ("pp310-pypy310_pp73", "pp310"),
        ] {
            let name = format!("demo-1-{tags}-any.whl").parse().unwrap();
            assert_eq!(python_label(&name), expected, "{tags}");
        }
    }

    #[test]
    fn each_python_is_offered_its_newest_wheel_that_is_not_yanked() {
        let mut files = [
            file("demo-1-cp312-cp312-win_amd64.whl", 1).listed,
            file("demo-1-cp313-cp313-win_amd64.whl", 1).listed,
            file("demo-2-cp312-cp312-win_amd64.whl", 2).listed,
            file("demo-2-cp313-cp313-win_amd64.whl", 2).listed,
        ];
        files[3].yanked = Some(String::new());
        let offers = Offers::of(files.iter()).wheels;
        let offers = offers
            .iter()
            .map(|offer| format!("{} {}", offer.version, offer.fits));
        assert_eq!(
            Vec::from_iter(offers),
            ["2 windows-x86_64,3.12", "1 windows-x86_64,3.13"]
        );
    }
}
