//! Chooses the files of a channel that fit a user's request.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use nightwheel_channel::Snapshot;
use nightwheel_channel::answers::{Family, main_line};
use nightwheel_channel::format::{Ledger, Listed};
use nightwheel_core::{
    FileKind, Night, Platform, ProjectName, Requirement, Revision, Variant, Version, VersionLine,
    base_version,
};

use super::error::Error;
use super::machine::{Machine, depends_on_python};
use super::point::{check_commit, no_commit};

/// A description of the file that a user wants.
#[derive(Debug, Clone)]
pub struct Wanted {
    /// The project. It may be left out if only one project has files for the machine.
    pub project: Option<ProjectName>,
    /// The variant. If it is left out, the channel's default is taken, or else the files that have
    /// no variant, or else the only variant.
    pub variant: Option<Variant>,
    /// The machine that must be able to run the file.
    pub machine: Machine,
    /// `true` for a wheel and `false` for an archive. With `None`, an archive is taken if there is
    /// one, and otherwise a wheel.
    pub wheel: Option<bool>,
}

/// What the channel offers of the wanted projects.
#[derive(Default)]
struct Available {
    /// One file of each project, kind and variant that fits.
    examples: BTreeMap<(ProjectName, FileKind, Option<Variant>), Listed>,
    /// `NAME-PLATFORM[-VARIANT]` of every offered file, for an error message.
    targets: BTreeSet<String>,
    /// The Python and ABI tags of every offered wheel, for an error message.
    interpreters: BTreeSet<String>,
    /// The projects and kinds of file that have had the wanted or the default variant for the machine, even if those files are withdrawn.
    with_variant: BTreeSet<(ProjectName, FileKind)>,
}

/// The few files that matter of all those that fit.
#[derive(Default)]
struct BestOfEachNight {
    /// The highest-ranking file of each night. Wheels for a particular Python are kept apart from other
    /// files, so that a caller can tell whether the choice depends on the Python.
    best: HashMap<(Night, bool), Listed>,
    /// For each version line that a night has had beside a higher one: its first such file, which shows since when
    /// it is an older branch, and its newest.
    outranked: HashMap<VersionLine, [Listed; 2]>,
}

impl BestOfEachNight {
    fn consider(&mut self, mut file: Listed) {
        let best = match self.best.entry((file.date, depends_on_python(&file))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                vacant.insert(file);
                return;
            }
        };
        if file.rank() > best.rank() {
            std::mem::swap(&mut file, best);
        }
        let line = VersionLine::of(file.name.version());
        if line == VersionLine::of(best.name.version()) {
            return;
        }
        let [first, newest] = self
            .outranked
            .entry(line)
            .or_insert_with(|| [file.clone(), file.clone()]);
        if file.date < first.date {
            first.clone_from(&file);
        }
        if file.rank() > newest.rank() {
            *newest = file;
        }
    }

    fn is_empty(&self) -> bool {
        self.best.is_empty()
    }

    fn last_night_first(self) -> Vec<Listed> {
        let mut files = Vec::from_iter(
            self.best
                .into_values()
                .chain(self.outranked.into_values().flatten()),
        );
        files.sort_by(|a, b| (b.date, b.rank()).cmp(&(a.date, a.rank())));
        files.dedup();
        files
    }
}

/// Keeps few files of each commit, so that memory does not grow with the matrix: of those that are alike in all else that
/// matters to a choice by commit, the best one and the one that came first.
#[derive(Default)]
struct FewOfEachCommit(HashMap<Likeness, [Listed; 2]>);

#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    night: Night,
    commit: Option<Revision>,
    base: Version,
    is_installable: bool,
    yanked: Option<String>,
    is_replaced: bool,
    is_release: bool,
}

impl FewOfEachCommit {
    fn consider(&mut self, file: Listed) {
        let likeness = Likeness {
            night: file.date,
            commit: file.commit.clone(),
            base: base_version(file.name.version()),
            is_installable: file.is_installable(),
            yanked: file.yanked.clone(),
            is_replaced: file.replaced_by.is_some(),
            is_release: file.is_release(),
        };
        let entry = self.0.entry(likeness);
        let [best, first] = entry.or_insert_with(|| [file.clone(), file.clone()]);
        if file.uploaded < first.uploaded {
            first.clone_from(&file);
        }
        if file.rank() > best.rank() {
            *best = file;
        }
    }
}

impl Wanted {
    /// Goes through the lists twice, so that it holds no files: to choose, and to visit the files of that choice.
    /// Those include the ones that are yanked or replaced.
    fn each_chosen(
        &mut self,
        snapshot: &Snapshot,
        mut visit: impl FnMut(Listed),
    ) -> Result<(), Error> {
        let mut available = self.search(snapshot)?;
        let mut files = Vec::from_iter(std::mem::take(&mut available.examples).into_values());
        let kind = self.choose_kind(&files);
        files.retain(|file| file.name.file_kind() == kind);
        check_one_project(&files)?;
        self.keep_one_variant(&mut files, &available, &snapshot.ledger)?;
        if files.is_empty() {
            return Err(self.nothing_fits(kind, available, &snapshot.ledger));
        }
        snapshot.each_listed(&files[0].name.project(), |file| {
            if !file.pruned
                && file.name.file_kind() == kind
                && files.iter().any(|it| it.variant == file.variant)
                && self.fits(&file)
            {
                visit(file);
            }
            Ok(())
        })?;
        self.wheel = Some(kind == FileKind::Wheel);
        Ok(())
    }

    fn fits(&self, file: &Listed) -> bool {
        self.machine.runs(file)
            && (self.variant.is_none() || file.is_in_index_of(self.variant.as_ref()))
    }

    /// Returns the variant whose index the user would use.
    pub(super) fn index_variant<'a>(&'a self, ledger: &'a Ledger) -> Option<&'a Variant> {
        self.variant
            .as_ref()
            .or(ledger.site.default_variant.as_ref())
    }

    /// Returns the best file of each night that fits and whose version is in `range`, with a few of older branches, last night first, and sets [`Self::wheel`].
    ///
    /// The project, the variant and the kind of file are chosen once for the whole channel, so that
    /// the files of different nights are comparable.
    pub fn settle(
        &mut self,
        snapshot: &Snapshot,
        range: Option<&Requirement>,
    ) -> Result<Vec<Listed>, Error> {
        let mut in_range = BestOfEachNight::default();
        let mut exact = BestOfEachNight::default();
        let mut other_versions = BTreeSet::new();
        self.each_chosen(snapshot, |file| {
            if !file.is_installable() {
                return;
            }
            let Some(range) = range else {
                return in_range.consider(file);
            };
            let version = file.name.version();
            let base = base_version(version);
            if range.exact().is_some() && range.allows(version) {
                exact.consider(file);
            } else if range.allows(version) || range.allows(&base) {
                in_range.consider(file);
            } else {
                other_versions.insert(base);
            }
        })?;
        // `==1.2.0` and `>=1.2.0` also mean the nightlies of 1.2.0, unless the release itself is there.
        let best = if exact.is_empty() { in_range } else { exact };
        match range {
            Some(range) if best.is_empty() => Err(Error::failed(
                format!("the channel has no `{range}` for {}", self.machine),
                format!(
                    "it has files of {}",
                    distinct(other_versions.iter()).join(", ")
                ),
            )),
            _ => Ok(best.last_night_first()),
        }
    }

    /// Like [`Self::settle`], but returns the best files of every commit, also among those that are yanked or replaced, in no order.
    pub(super) fn files_of_each_commit(
        &mut self,
        snapshot: &Snapshot,
        range: Option<&Requirement>,
    ) -> Result<Vec<Listed>, Error> {
        let mut of_commits = FewOfEachCommit::default();
        let mut of_nights = BestOfEachNight::default();
        self.each_chosen(snapshot, |file| {
            let version = file.name.version();
            if range.is_none_or(|it| it.allows(version) || it.allows(&base_version(version))) {
                if file.commit.is_some() {
                    of_commits.consider(file);
                } else if file.is_installable() {
                    of_nights.consider(file);
                }
            }
        })?;
        let mut files = of_nights.last_night_first();
        files.extend(of_commits.0.into_values().flatten());
        if files.is_empty() {
            // This says which versions there are.
            self.settle(snapshot, range)?;
        }
        Ok(files)
    }

    /// Returns the file that was built from `commit`. It may be yanked or replaced, if no other is there.
    pub fn file_of_commit(
        &mut self,
        snapshot: &Snapshot,
        range: Option<&Requirement>,
        commit: &Revision,
    ) -> Result<Listed, Error> {
        let files = self.files_of_each_commit(snapshot, range)?;
        let what = format!("such file for {}", self.machine);
        let commits = files.iter().filter_map(|file| file.commit.as_ref());
        check_commit(commit, commits, &what)?;
        let built = files.iter().filter(|it| it.is_of_commit(commit));
        let best = built.max_by_key(|it| (it.is_installable(), it.yanked.is_none(), it.rank()));
        best.cloned().ok_or_else(|| no_commit(commit, &what))
    }

    /// Whether an installer on the machine could take `file`, which [`Self::settle`] has returned: its night meets its requirements.
    pub fn can_install(&self, snapshot: &Snapshot, file: &Listed) -> Result<bool, Error> {
        if !file.name.is_wheel() || !Family::may_matter(&snapshot.ledger, file.date) {
            return Ok(true);
        }
        let family = Family::of(snapshot, &*snapshot.manifest_or_empty(file.date)?)?;
        let variant = self.variant_for(file, &family, &snapshot.ledger);
        Ok(self.machine.can_install(file, &family, variant))
    }

    /// Returns the variant whose wheels go with `file`: its own, the wanted or the default one, or else the first that it can have.
    pub(super) fn variant_for<'a>(
        &'a self,
        file: &'a Listed,
        family: &'a Family,
        ledger: &'a Ledger,
    ) -> Option<&'a Variant> {
        let stated = file.variant.as_ref().or(self.variant.as_ref());
        let required = family.variants_required_by(file);
        let default = ledger.site.default_variant.as_ref();
        let is_usable =
            |it: &&Variant| required.is_empty() || required.iter().any(|own| own.same_as(it));
        stated
            .or(default.filter(is_usable))
            .or(required.first().copied())
    }

    /// Returns the one of `files` that an installer takes. With a `night`, it returns that night's, or else the last before it.
    /// If the requirements of none can be met, it passes over that.
    pub fn choose<'f>(
        &self,
        snapshot: &Snapshot,
        files: &'f [Listed],
        night: Option<Night>,
    ) -> Result<Option<&'f Listed>, Error> {
        let files = if let Some(night) = night {
            Vec::from_iter(
                main_line(files)
                    .into_iter()
                    .rev()
                    .filter(|file| file.date <= night),
            )
        } else {
            let mut newest_first = Vec::from_iter(files);
            newest_first.sort_by(|a, b| b.rank().cmp(&a.rank()));
            newest_first
        };
        for file in &files {
            if self.can_install(snapshot, file)? {
                return Ok(Some(file));
            }
        }
        Ok(files.first().copied())
    }

    fn search(&self, snapshot: &Snapshot) -> Result<Available, Error> {
        let mut available = Available::default();
        let variant = self.index_variant(&snapshot.ledger);
        for project in snapshot.ledger.projects.keys() {
            if self
                .project
                .as_ref()
                .is_some_and(|wanted| wanted != project)
            {
                continue;
            }
            snapshot.each_listed(project, |file| {
                let kind = file.name.file_kind();
                if variant.is_some_and(|it| has_variant(&file, it)) && self.machine.runs(&file) {
                    available.with_variant.insert((project.clone(), kind));
                }
                if !file.is_installable() || kind.installation().is_none() {
                    return Ok(());
                }
                available.targets.insert(file.target());
                if kind == FileKind::Wheel {
                    available.interpreters.insert(file.name.flavor());
                }
                if self.fits(&file) {
                    available
                        .examples
                        .insert((project.clone(), kind, file.variant.clone()), file);
                }
                Ok(())
            })?;
        }
        Ok(available)
    }

    fn choose_kind(&self, files: &[Listed]) -> FileKind {
        let is_archive = |file: &Listed| file.name.file_kind() == FileKind::Archive;
        let wants_wheel = self.wheel.unwrap_or_else(|| !files.iter().any(is_archive));
        if wants_wheel {
            FileKind::Wheel
        } else {
            FileKind::Archive
        }
    }

    fn keep_one_variant(
        &self,
        files: &mut Vec<Listed>,
        available: &Available,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let Some(name) = files.first().map(|file| &file.name) else {
            return Ok(());
        };
        // Another variant is no substitute for one whose files are withdrawn.
        if let Some(variant) = self.index_variant(ledger)
            && available
                .with_variant
                .contains(&(name.project(), name.file_kind()))
        {
            files.retain(|file| has_variant(file, variant));
            return Ok(());
        }
        // A pure wheel goes with any variant that the channel has. A native file with none is another build than was asked for.
        if let Some(variant) = &self.variant {
            files.retain(|file| {
                file.platform == Platform::Any && ledger.known_variant(variant).is_some()
            });
        }
        if files.iter().any(|file| file.variant.is_none()) {
            files.retain(|file| file.variant.is_none());
            return Ok(());
        }
        let variants = distinct(files.iter().filter_map(|file| file.variant.as_ref()));
        if variants.len() > 1 {
            return Err(Error::choice(
                "several variants fit this machine",
                format!("choose one of {} with `--variant`", variants.join(", ")),
            ));
        }
        Ok(())
    }

    /// Returns an error that repeats the request, and says what the channel has instead.
    fn nothing_fits(&self, kind: FileKind, available: Available, ledger: &Ledger) -> Error {
        let project = self.project.as_ref().map_or("file", ProjectName::as_str);
        let variant = match self
            .index_variant(ledger)
            .filter(|_| self.variant.is_some() || !available.with_variant.is_empty())
        {
            Some(variant) => format!(" in the variant `{variant}`"),
            None => String::new(),
        };
        let python = match self.machine.python {
            Some(python) if kind == FileKind::Wheel && !available.interpreters.is_empty() => {
                let interpreters = Vec::from_iter(available.interpreters).join(", ");
                format!(" and Python {python}; its wheels are for {interpreters}")
            }
            _ => String::new(),
        };
        let alternatives = if available.targets.is_empty() {
            distinct(ledger.projects.keys())
        } else {
            Vec::from_iter(available.targets)
        };
        let machine = &self.machine;
        Error::failed(
            format!("the channel has no {project}{variant} for {machine}{python}"),
            format!("it has {}", alternatives.join(", ")),
        )
    }
}

fn check_one_project(files: &[Listed]) -> Result<(), Error> {
    let projects = distinct(files.iter().map(|file| file.name.project()));
    if projects.len() > 1 {
        return Err(Error::choice(
            "several projects fit this machine",
            format!("name one of {}", projects.join(", ")),
        ));
    }
    Ok(())
}

fn has_variant(file: &Listed, variant: &Variant) -> bool {
    let own = file.variant.as_ref();
    own.is_some_and(|own| own.same_as(variant))
}

/// Returns the items as text, sorted and without duplicates.
fn distinct(items: impl Iterator<Item = impl ToString>) -> Vec<String> {
    let texts: BTreeSet<String> = items.map(|item| item.to_string()).collect();
    Vec::from_iter(texts)
}
