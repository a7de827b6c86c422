//! Which file a page offers for each project, variant, machine and Python: the one that an installer would choose there.
//!
//! Each version line has its own offer, for as long as it is built beside the higher ones.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use nightwheel_core::{Night, Platform, PlatformTag, ProjectName, Variant, VersionLine};

use super::completeness::environment::{COMMON_MACHINES, Environment, Python, machines_of};
use super::completeness::family::Family;
use super::records::Records;
use crate::Error;
use crate::format::{Listed, Manifest};

/// A kind of machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Machine {
    Known(Platform),
    /// One that nightwheel has no name for, such as Android. It goes by its platform tag.
    Tagged(String),
}

/// A Python that a wheel is offered for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interpreter {
    Known(Python),
    /// One that nightwheel has no name for, such as Python 2. It goes by the wheel's tags.
    Tagged(String),
    /// An archive needs none.
    Unneeded,
}

/// An archive, or the wheels that one command installs.
#[derive(Debug, Clone)]
pub(crate) struct Offer {
    /// Wheels have one project and version. There is at least one file.
    pub(crate) files: Vec<Listed>,
    /// The variant whose index installs it. A wheel with no variant may require one that has.
    pub(crate) variant: Option<Variant>,
    /// Where these files are the ones to take.
    pub(crate) fits: BTreeMap<Machine, BTreeSet<Interpreter>>,
}

/// What a page offers, with the machines and Pythons that a visitor can choose from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Offers {
    /// By project, and newest first.
    pub(crate) list: Vec<Offer>,
    pub(crate) machines: BTreeSet<Platform>,
    pub(crate) pythons: BTreeSet<Python>,
}

/// What a visitor can ask for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wish {
    project: ProjectName,
    /// Archives of several formats are offered side by side.
    archive_format: Option<String>,
    variant: Option<Variant>,
    machine: Machine,
    interpreter: Interpreter,
}

/// The files that have been offered for one wish, by their version lines and nights.
#[derive(Default)]
struct Granted(Vec<(VersionLine, Night)>);

impl Granted {
    fn leaves_room_for(&self, line: VersionLine, night: Night) -> bool {
        self.0
            .iter()
            .all(|(own_line, own_night)| *own_line != line && *own_night <= night)
    }
}

impl Offers {
    /// Offers the best of `candidates`, each of which its own night must be able to install.
    pub(crate) fn of_channel(
        records: &dyn Records,
        candidates: Vec<Listed>,
    ) -> Result<Self, Error> {
        let family_of = |night| {
            if !Family::may_matter(records.ledger(), night) {
                return Ok(Family::default());
            }
            match records.manifest(night)? {
                Some(manifest) => Family::of(records, &manifest),
                None => Ok(Family::default()),
            }
        };
        Self::choose(candidates, |file| file.date, family_of)
    }

    /// Offers a night's own files and those that it borrows.
    pub(crate) fn of_night(records: &dyn Records, manifest: &Manifest) -> Result<Self, Error> {
        let candidates = manifest.own_and_borrowed().cloned().collect();
        Self::choose(
            candidates,
            |_| manifest.date,
            |_| Family::of(records, manifest),
        )
    }

    fn choose(
        mut files: Vec<Listed>,
        night_of: impl Fn(&Listed) -> Night,
        family_of: impl Fn(Night) -> Result<Family, Error>,
    ) -> Result<Self, Error> {
        files
            .retain(|file| file.is_installable() && file.name.file_kind().installation().is_some());
        files.sort_by(|a, b| b.rank().cmp(&a.rank()));
        files.sort_by_cached_key(|file| file.name.project());
        let mut offers = Self::choices_among(&files);
        let mut granted: BTreeMap<Wish, Granted> = BTreeMap::new();
        let mut families = BTreeMap::new();
        let mut places = HashMap::new();
        let no_family = Family::default();
        for file in &files {
            let (line, night) = (VersionLine::of(file.name.version()), night_of(file));
            let family = match families.entry(night) {
                _ if !file.name.is_wheel() => &no_family,
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => vacant.insert(family_of(night)?),
            };
            for wish in offers.wishes_for(file, variants_for(file, family, &files)) {
                if granted
                    .get(&wish)
                    .is_some_and(|it| !it.leaves_room_for(line, night))
                    || !wish.can_install(file, family)
                {
                    continue;
                }
                let archive = wish.archive_format.as_ref().map(|_| &file.name);
                let key = (
                    wish.project.clone(),
                    file.name.version(),
                    wish.variant.clone(),
                    archive,
                );
                let place = *places.entry(key).or_insert(offers.list.len());
                offers.grant(place, file, &wish);
                granted.entry(wish).or_default().0.push((line, night));
            }
        }
        Ok(offers)
    }

    /// Returns no offers yet, for the common machines and Pythons and those that `files` mention.
    fn choices_among(files: &[Listed]) -> Self {
        let tags = files.iter().flat_map(|file| file.name.platform_tags());
        let platforms = tags
            .filter_map(PlatformTag::platform)
            .filter(|it| matches!(it, Platform::MacOs(_)));
        let platforms = platforms.chain(files.iter().map(|file| file.platform));
        let wheels = files.iter().filter_map(|file| file.name.wheel());
        Self {
            list: Vec::new(),
            machines: platforms
                .flat_map(machines_of)
                .chain(COMMON_MACHINES)
                .collect(),
            pythons: wheels
                .flat_map(Python::mentioned_by)
                .chain(Python::common())
                .collect(),
        }
    }

    /// Returns the wishes that the file's tags and its `Requires-Python` allow it to meet.
    fn wishes_for(&self, file: &Listed, variants: Vec<Option<&Variant>>) -> Vec<Wish> {
        let machines: Vec<Machine> = match file.name.platform_tags() {
            [PlatformTag::Other(tag), ..] if file.platform == Platform::Any => {
                vec![Machine::Tagged(tag.clone())]
            }
            _ => self
                .machines
                .iter()
                .copied()
                .filter(|it| file.runs_on(*it))
                .map(Machine::Known)
                .collect(),
        };
        let pythons = self.pythons.iter().filter(|python| python.can_use(file));
        let mut interpreters = Vec::from_iter(pythons.cloned().map(Interpreter::Known));
        let archive_format = (!file.name.is_wheel()).then(|| file.name.flavor());
        if archive_format.is_some() {
            interpreters.push(Interpreter::Unneeded);
        } else if interpreters.is_empty() {
            interpreters.push(Interpreter::Tagged(file.name.flavor()));
        }

        let mut wishes = Vec::new();
        for variant in variants {
            for machine in &machines {
                wishes.extend(interpreters.iter().map(|interpreter| Wish {
                    project: file.name.project(),
                    archive_format: archive_format.clone(),
                    variant: variant.cloned(),
                    machine: machine.clone(),
                    interpreter: interpreter.clone(),
                }));
            }
        }
        wishes
    }

    /// Adds `file` to the offer at `place`, which may be the next new one.
    fn grant(&mut self, place: usize, file: &Listed, wish: &Wish) {
        if place == self.list.len() {
            self.list.push(Offer {
                files: Vec::new(),
                variant: wish.variant.clone(),
                fits: BTreeMap::new(),
            });
        }
        let offer = &mut self.list[place];
        if offer.files.last() != Some(file) {
            offer.files.push(file.clone());
        }
        offer
            .fits
            .entry(wish.machine.clone())
            .or_default()
            .insert(wish.interpreter.clone());
    }
}

impl Wish {
    fn can_install(&self, file: &Listed, family: &Family) -> bool {
        let (Machine::Known(machine), Interpreter::Known(python)) =
            (&self.machine, &self.interpreter)
        else {
            return true;
        };
        let environment = Environment {
            machine: *machine,
            variant: self.variant.clone(),
            python: python.clone(),
        };
        family.installs(file, &environment)
    }
}

/// Returns the variants under which `file` may be offered. A wheel with none is also offered under those of the
/// wheels that it requires, unless its project has wheels of that variant among `all`.
fn variants_for<'a>(
    file: &'a Listed,
    family: &'a Family,
    all: &[Listed],
) -> Vec<Option<&'a Variant>> {
    let mut variants = vec![file.variant.as_ref()];
    if file.variant.is_none() {
        let is_taken = |variant: &Variant| {
            let mut wheels = all
                .iter()
                .filter(|it| it.variant.as_ref() == Some(variant) && it.name.is_wheel());
            wheels.any(|it| it.name.project() == file.name.project())
        };
        variants.extend(
            family
                .variants_required_by(file)
                .into_iter()
                .filter(|it| !is_taken(it))
                .map(Some),
        );
    }
    variants
}
