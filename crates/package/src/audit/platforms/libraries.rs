//! Checks that each library that a binary needs is in the package, is part of the system, or is declared.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{Digest, Os};

use crate::archive::base_name;
use crate::audit::context::{Audit, Unit};
use crate::audit::finding::{Code, Finding};
use crate::binary::Needed;
use crate::facts::Facts;
use crate::loader::layout::{Layout, ROOT, after_origin, is_below};
use crate::loader::{self, Opened, Tree};

/// A library that a member gets from the system.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct SystemNeed<'a> {
    pub(crate) member: &'a str,
    pub(crate) library: &'a str,
}

/// Reports the needs that neither the package nor the system meets, and returns those that the system meets.
///
/// `units` are ELF or Mach-O code, all for one architecture.
pub(crate) fn check<'u>(
    audit: &mut Audit,
    units: &'u [&'u Unit<'u>],
    is_system: impl Fn(&Unit, &str) -> bool,
) -> HashSet<SystemNeed<'u>> {
    for unit in units {
        check_run_paths(audit, unit);
    }
    let Some(installed) = Installed::of(audit.facts, units) else {
        return HashSet::new();
    };
    check_duplicates(audit, &installed);

    let mut from_system = HashSet::new();
    for search in installed.unmet_needs() {
        let from = &search.from;
        let unit = installed.units[from.binary];
        let mut all_needed = unit.image.needed.iter();
        let Some(needed) = all_needed.find(|it| it.name == search.needed().name) else {
            continue;
        };
        let library = needed.name.as_str();
        if is_system(unit, library) {
            let member = unit.member;
            from_system.insert(SystemNeed { member, library });
            continue;
        }
        let is_declared = audit.require.declares(library);
        if library.starts_with('/') && !is_declared {
            audit.report(unit.finding(Code::AbsoluteLibraryPath, format!("links to `{library}`")));
        }
        if let Some((_, bundled)) = installed.tree.named(library).next() {
            let bundled = installed.units[bundled.binary].member;
            let problem = format!("needs `{library}`, but no run path leads to `{bundled}`");
            audit.report(unit.finding(Code::UnreachableLibrary, problem));
        } else if !is_declared && installed.must_have(from, needed) {
            let problem = format!("needs `{library}`, which is not there");
            audit.report(unit.finding(Code::MissingLibrary, problem));
        } else {
            report_outside(audit, unit, needed);
        }
    }
    from_system
}

/// Reports the run paths of `unit` that point outside the package.
fn check_run_paths(audit: &mut Audit, unit: &Unit) {
    let mut outside = Vec::new();
    for path in &unit.image.run_paths {
        let is_system_folder = unit.image.os == Os::MacOs && path.starts_with("/usr/lib");
        if !is_system_folder && after_origin(path).is_none() {
            outside.push(format!("`{path}`"));
        }
    }
    if !outside.is_empty() {
        let problem = format!("searches {}", outside.join(", "));
        audit.report(unit.finding(Code::AbsoluteRunPath, problem));
    }
}

/// Reports each library of which a process can load two copies. It looks for one of the same name among those that it has loaded, and for no other.
fn check_duplicates(audit: &mut Audit, installed: &Installed) {
    /// A library is known by its soname or install name, or else by its bytes.
    type Library<'a> = Result<&'a str, Digest>;
    let mut copies: BTreeMap<Library, BTreeSet<(&str, String)>> = BTreeMap::new();
    for search in &installed.searches {
        let Some(found) = &search.found else {
            continue;
        };
        let name = match search.needed().name.as_str() {
            relative if after_origin(relative).is_some() => &found.path,
            name => name,
        };
        // In a wheel, each link to a file is a copy of it.
        let copy = if installed.layout.is_wheel() {
            installed.layout.member(&found.path)
        } else {
            installed.units[found.binary].member.to_owned()
        };
        let library = found.code.own_name.as_deref().ok_or(found.code.sha256);
        copies.entry(library).or_default().insert((name, copy));
    }
    for copies in copies.values() {
        let mut pairs = copies
            .iter()
            .flat_map(|a| copies.iter().map(move |b| (a, b)));
        if let Some(((_, first), (_, second))) = pairs.find(|(a, b)| a.0 != b.0 && a.1 != b.1) {
            let problem = format!("and `{second}` are one library, and both are loaded");
            audit.report(Finding::about(Code::DuplicateLibrary, first, problem));
        }
    }
}

/// Records that `unit` needs a library from outside the package and the system, and reports it unless it is declared.
pub(crate) fn report_outside(audit: &mut Audit, unit: &Unit, needed: &Needed) {
    let library = &needed.name;
    audit.needs.external.insert(library.clone());
    if audit.require.declares(library) {
        return;
    }
    let is_misbuilt_copy = |other: &&Unit| {
        base_name(other.member).eq_ignore_ascii_case(base_name(library))
            && !other
                .slices
                .iter()
                .any(|slice| slice.arch == unit.image.arch)
            && !other.path_names_a_machine()
    };
    if !needed.optional
        && let Some(other) = audit.census.units.iter().find(is_misbuilt_copy)
    {
        let member = unit.member;
        let problem = format!("is needed by `{member}`, and is built for another architecture");
        audit.report(other.finding(Code::WrongPlatform, problem));
        return;
    }
    let when = if needed.optional { " on demand" } else { "" };
    let problem =
        format!("needs `{library}`{when}, which is in neither the package nor the platform");
    let finding = unit
        .finding(Code::OutsideLibrary, problem)
        .with_symbol(Some(library));
    audit.report(finding.error_if(audit.require.external.is_some()));
}

/// A package on a machine that has nothing else, with each of its binaries loaded.
pub(super) struct Installed<'u> {
    pub(super) layout: Layout,
    pub(super) tree: Tree,
    /// The libraries and programs, by their index in the tree.
    pub(super) units: Vec<&'u Unit<'u>>,
    /// Each different result of a search for a library, once.
    searches: Vec<Search>,
}

/// What the loader found when it searched for one need of a binary.
pub(super) struct Search {
    /// The index of the first entry point for which it did so.
    pub(super) root: usize,
    from: Opened,
    need: usize,
    found: Option<Opened>,
}

impl Search {
    pub(super) fn needed(&self) -> &Needed {
        &self.from.code.needed[self.need]
    }

    /// Keeps no process for longer than it is read, because those of a large package take much memory together.
    fn all_in(tree: &Tree) -> Vec<Self> {
        let mut searches = Vec::new();
        let mut results = foldhash::HashMap::<_, Vec<Option<String>>>::default();
        for process in tree.load_all(|root| tree.load(root)) {
            for link in process.searched() {
                let (from, found) = (&process.loaded[link.from], process.found(link));
                let path = found.map(|it| &it.path);
                let known = results.entry((from.binary, link.need)).or_default();
                if known.iter().all(|other| other.as_ref() != path) {
                    known.push(path.cloned());
                    searches.push(Self {
                        root: process.root().binary,
                        from: from.clone(),
                        need: link.need,
                        found: found.cloned(),
                    });
                }
            }
        }
        searches
    }
}

impl<'u> Installed<'u> {
    /// `units` are all for one architecture. Returns `None` if there are none.
    pub(super) fn of(facts: &Facts, units: &[&'u Unit<'u>]) -> Option<Self> {
        let os = units.first()?.image.os;
        let with_code = |unit: &&'u Unit<'u>| {
            let code = loader::Code::of(unit.sha256, &[unit.image])?;
            Some((*unit, (unit.member, code.into())))
        };
        let (units, binaries): (Vec<_>, Vec<_>) = units.iter().filter_map(with_code).unzip();
        let layout = Layout::of(facts);
        let tree = Tree::new(facts, &layout, os, binaries);
        Some(Self {
            searches: Search::all_in(&tree),
            layout,
            tree,
            units,
        })
    }

    /// Returns each need that the package does not meet, once.
    pub(super) fn unmet_needs(&self) -> impl Iterator<Item = &Search> {
        self.searches.iter().filter(|it| it.found.is_none())
    }

    /// Whether `needed` is a path below the top folder of the binary, where no other package could put the library.
    fn must_have(&self, from: &Opened, needed: &Needed) -> bool {
        if needed.optional || needed.name.starts_with("@executable_path") {
            return false;
        }
        let Some((top_folder, _)) = self.units[from.binary].member.split_once('/') else {
            return false;
        };
        let top_folder = if self.layout.is_wheel() {
            self.layout.installed(top_folder)
        } else {
            ROOT.to_owned()
        };
        let path = from
            .expand(&needed.name)
            .and_then(|it| self.tree.resolve(&it));
        path.is_some_and(|path| is_below(&path, &top_folder))
    }
}
