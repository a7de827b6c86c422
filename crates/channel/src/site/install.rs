//! The "Install" section of the front page and of a night's page.
//!
//! It lists every offer, and `picker.js` hides those that do not fit the visitor's choice.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Digest, Night, Os, PlatformTag, ProjectName, Variant};
use serde::Serialize;

use super::records::Linker;
use super::views::{FileLink, index_prefix};
use crate::answers::Python;
use crate::answers::offers::{Interpreter, Machine, Offer, Offers};
use crate::format::{Ledger, Listed};

/// Stands for all the machines, or all the Pythons, that a visitor can choose.
const ANY: &str = "any";
/// With more archives than this, the front page has the commands only for those of the default variant.
const MAX_ARCHIVE_COMMANDS: usize = 40;

#[derive(Serialize)]
pub(super) struct InstallView<'a> {
    wheels: Vec<WheelView<'a>>,
    archives: Vec<ArchiveView<'a>>,
    wheel_projects: BTreeSet<ProjectName>,
    archive_projects: BTreeSet<ProjectName>,
    /// What `any` stands for, separated by commas.
    machines: String,
    pythons: String,
}

/// What the picker and the visitor need to know of any offer.
#[derive(Serialize)]
struct Fit<'a> {
    project: ProjectName,
    variant: Option<&'a Variant>,
    date: Night,
    /// Groups of machines, each with its Pythons: `linux-x86_64,macos-arm64:3.12,3.13 windows-x86_64:any`.
    fits: String,
    /// The platforms for people to read, with the oldest system that each needs.
    platforms: BTreeSet<String>,
}

/// The wheels that one command installs.
#[derive(Serialize)]
struct WheelView<'a> {
    fit: Fit<'a>,
    requirement: String,
    /// What comes before `simple/` in the URL of the index.
    index_prefix: String,
    /// The Pythons for people to read, unless all will do.
    pythons: Option<String>,
}

#[derive(Serialize)]
struct ArchiveView<'a> {
    fit: Fit<'a>,
    link: FileLink<'a>,
    /// Its URL, relative to the channel's.
    path: String,
    /// Its absolute URL, if it is not at that path.
    url: Option<String>,
    sha256: Digest,
    /// The name of its copy under `latest/`, if it has one and the page is the front page.
    stable_name: Option<String>,
    /// The system whose tools the command uses: `linux`, `macos` or `windows`.
    system: &'static str,
    /// Its project, as a name in CMake.
    cmake_name: String,
    /// Whether the page has its commands. If not, it links to its night's page, which does.
    has_commands: bool,
}

impl<'a> InstallView<'a> {
    pub(super) fn of(offers: &'a Offers, ledger: &Ledger, linker: &Linker) -> Self {
        let (wheels, archives): (Vec<&Offer>, Vec<&Offer>) = offers
            .list
            .iter()
            .partition(|it| it.files[0].name.is_wheel());
        let projects =
            |offers: &[&Offer]| offers.iter().map(|it| it.files[0].name.project()).collect();
        let is_crowded = linker.page.night().is_none() && archives.len() > MAX_ARCHIVE_COMMANDS;
        Self {
            wheel_projects: projects(&wheels),
            archive_projects: projects(&archives),
            wheels: wheels
                .into_iter()
                .map(|it| WheelView::of(it, offers, ledger))
                .collect(),
            archives: archives
                .into_iter()
                .map(|it| ArchiveView::of(it, offers, ledger, linker, is_crowded))
                .collect(),
            machines: Vec::from_iter(offers.machines.iter().map(ToString::to_string)).join(","),
            pythons: Vec::from_iter(offers.pythons.iter().map(Python::label)).join(","),
        }
    }
}

impl<'a> Fit<'a> {
    fn of(offer: &'a Offer, all: &Offers) -> Self {
        let mut groups: BTreeMap<String, Vec<&Machine>> = BTreeMap::new();
        for (machine, interpreters) in &offer.fits {
            let pythons =
                python_labels(interpreters, all).map_or(ANY.to_owned(), |it| it.join(","));
            groups.entry(pythons).or_default().push(machine);
        }
        let describe = |(pythons, machines): (String, Vec<&Machine>)| {
            if machines.len() == all.machines.len()
                && machines.iter().all(|it| matches!(it, Machine::Known(_)))
            {
                return format!("{ANY}:{pythons}");
            }
            format!(
                "{}:{pythons}",
                Vec::from_iter(machines.into_iter().map(machine_label)).join(",")
            )
        };
        let is_everywhere = offer.fits.len() >= all.machines.len();
        let platforms = |file: &Listed| match file.name.platform_tags() {
            // A pure wheel may require one that is not built everywhere.
            [PlatformTag::Any] if !is_everywhere => offer.fits.keys().map(machine_label).collect(),
            _ => vec![platform_label(file)],
        };
        Self {
            project: offer.files[0].name.project(),
            variant: offer.variant.as_ref(),
            date: offer.files[0].date,
            fits: Vec::from_iter(groups.into_iter().map(describe)).join(" "),
            platforms: offer.files.iter().flat_map(platforms).collect(),
        }
    }
}

impl<'a> WheelView<'a> {
    fn of(offer: &'a Offer, all: &Offers, ledger: &Ledger) -> Self {
        let interpreters = offer.fits.values().flatten().cloned().collect();
        Self {
            fit: Fit::of(offer, all),
            requirement: requirement_for(&offer.files[0], ledger),
            index_prefix: index_prefix(offer.variant.as_ref()),
            pythons: python_labels(&interpreters, all).map(|labels| labels.join(", ")),
        }
    }
}

impl<'a> ArchiveView<'a> {
    fn of(
        offer: &'a Offer,
        all: &Offers,
        ledger: &Ledger,
        linker: &Linker,
        is_crowded: bool,
    ) -> Self {
        let file = &offer.files[0];
        let is_default = file.is_in_index_of(ledger.site.default_variant.as_ref());
        let is_latest = |name: &String| {
            linker.page.night().is_none()
                && linker.links.are_at_keys()
                && ledger
                    .latest
                    .get(name)
                    .is_some_and(|it| it.name == file.name)
        };
        Self {
            fit: Fit::of(offer, all),
            link: FileLink::of(file, linker),
            path: file.key().encoded(),
            url: linker.links.url(&file.key()).map(str::to_owned),
            sha256: file.sha256,
            stable_name: file.stable_name().filter(is_latest),
            system: match file.platform.os() {
                Some(Os::Windows) => "windows",
                Some(Os::MacOs) => "macos",
                _ => "linux",
            },
            has_commands: !is_crowded || is_default,
            cmake_name: file.name.project().escaped(),
        }
    }
}

/// Returns the requirement that matches this wheel's version and no other.
pub(super) fn requirement_for(wheel: &Listed, ledger: &Ledger) -> String {
    let (project, version) = (wheel.name.project(), wheel.name.version());
    // `==1.0` would also match `1.0+cpu`.
    let has_lookalikes =
        !version.is_local() && ledger.indexes.variants_of(&project).next().is_some();
    let operator = if has_lookalikes { "===" } else { "==" };
    format!("{project}{operator}{version}")
}

fn machine_label(machine: &Machine) -> String {
    match machine {
        Machine::Known(platform) => platform.to_string(),
        Machine::Tagged(tag) => tag.clone(),
    }
}

/// Returns `None` if any Python will do.
fn python_labels(interpreters: &BTreeSet<Interpreter>, all: &Offers) -> Option<Vec<String>> {
    let label = |interpreter: &Interpreter| match interpreter {
        Interpreter::Known(python) => Some(python.label()),
        Interpreter::Tagged(tags) => Some(tags.clone()),
        Interpreter::Unneeded => None,
    };
    let has_all = all
        .pythons
        .iter()
        .all(|it| interpreters.contains(&Interpreter::Known(it.clone())));
    interpreters
        .iter()
        .map(label)
        .collect::<Option<_>>()
        .filter(|_| !has_all)
}

/// Returns a file's platform with the oldest system that it runs on: `linux-x86_64 (glibc 2.28+)`.
fn platform_label(file: &Listed) -> String {
    let tags = file.name.platform_tags().iter();
    let Some(tag) = tags.min_by_key(|tag| tag.oldest_system()) else {
        return file.platform.to_string();
    };
    let platform = file.platform;
    match tag {
        PlatformTag::Manylinux { glibc, .. } => format!("{platform} (glibc {glibc}+)"),
        PlatformTag::Musllinux { musl, .. } => format!("{platform} (musl {musl}+)"),
        PlatformTag::MacOs { minimum, .. } => {
            format!("{} (macOS {minimum}+)", tag.platform().unwrap_or(platform))
        }
        PlatformTag::Other(tag) => tag.clone(),
        PlatformTag::Any => "any platform".to_owned(),
        PlatformTag::Linux(_) | PlatformTag::Windows(_) => platform.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::Example;

    /// Returns each command's requirement and what it fits, for wheels that came on one night each.
    fn offers_of(nights: &[&[&str]]) -> Vec<String> {
        let example = Example::of_files(nights);
        let view = InstallView::of(
            &example.records.offers[&None],
            &example.ledger,
            &crate::site::PageRecords::default().linker(&nightwheel_core::Page::Front),
        );
        view.wheels
            .iter()
            .map(|it| format!("{} {}", it.requirement, it.fit.fits))
            .collect()
    }

    #[test]
    fn a_wheel_is_offered_wherever_it_installs() {
        for (tags, expected) in [
            ("cp312-cp312-win_amd64", "windows-x86_64:3.12"),
            ("cp313-cp313t-win_amd64", "windows-x86_64:3.13t"),
            ("cp37-cp37m-win_amd64", "windows-x86_64:3.7"),
            ("cp311.cp312-none-any", "any:3.11,3.12"),
            ("cp313-abi3-any", "any:3.13,3.14"),
            ("cp315-abi3t-any", "any:3.15t"),
            ("py313-none-any", "any:3.13,3.14"),
            ("py2.py3-none-any", "any:any"),
            ("cp27-cp27mu-any", "any:cp27-cp27mu"),
            ("pp310-pypy310_pp73-any", "any:pypy3.10"),
            (
                "py3-none-macosx_11_0_universal2",
                "macos-arm64,macos-x86_64:any",
            ),
            (
                "py3-none-macosx_11_0_arm64.macosx_11_0_x86_64",
                "macos-arm64,macos-x86_64:any",
            ),
        ] {
            assert_eq!(
                offers_of(&[&[&format!("p-1-{tags}.whl")]]),
                [format!("p==1 {expected}")]
            );
        }
    }

    #[test]
    fn an_older_wheel_is_offered_only_where_no_newer_one_installs() {
        assert_eq!(
            offers_of(&[
                &["p-1.dev1-cp313-abi3-win_amd64.whl"],
                &["p-1.dev2-cp314-cp314-win_amd64.whl"]
            ]),
            [
                "p==1.dev2 windows-x86_64:3.14",
                "p==1.dev1 windows-x86_64:3.13"
            ]
        );
    }

    #[test]
    fn a_lower_version_line_is_offered_for_as_long_as_it_is_built() {
        let both: &[&str] = &["p-1.dev1-py3-none-any.whl", "p-2.dev1-py3-none-any.whl"];
        assert_eq!(
            offers_of(&[both]),
            ["p==2.dev1 any:any", "p==1.dev1 any:any"]
        );
        assert_eq!(
            offers_of(&[both, &["p-1.dev2-py3-none-any.whl"]]),
            ["p==2.dev1 any:any", "p==1.dev2 any:any"]
        );
        assert_eq!(
            offers_of(&[both, &["p-2.dev2-py3-none-any.whl"]]),
            ["p==2.dev2 any:any"]
        );
    }

    #[test]
    fn the_command_for_a_plain_wheel_cannot_match_a_variant() {
        assert_eq!(
            offers_of(&[&["p-1-py3-none-any.whl", "p-1+cpu-py3-none-any.whl"]]),
            ["p==1+cpu any:any", "p===1 any:any"]
        );
    }
}
