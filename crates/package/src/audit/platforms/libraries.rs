//! Checks that each library that a binary needs is in the package, is part of the system, or is declared.
//!
//! It simulates the ELF and Mach-O dynamic loaders to find out which ones the package supplies.
//!
//! The search rules are those of <https://man7.org/linux/man-pages/man8/ld.so.8.html> and of dyld's `@rpath`.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use nightwheel_core::Os;

use crate::archive::{self, Kind, base_name, parent};
use crate::audit::context::{Audit, Unit};
use crate::audit::finding::Code;
use crate::binary::Needed;
use crate::facts::Facts;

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
    let loader = Loader::new(audit.facts, audit.wheel.is_some(), units);
    let mut member_by_name = HashMap::new();
    for unit in units {
        member_by_name.extend(names_of(unit).map(|name| (name, unit.member)));
        check_run_paths(audit, &loader, unit);
    }

    let mut from_system = HashSet::new();
    for unmet in loader.unmet_needs() {
        let unit = units[unmet.unit_index];
        let needed = &unit.image.needed[unmet.needed_index];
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
        if let Some(bundled) = member_by_name.get(base_name(library)) {
            let problem = format!("needs `{library}`, but no run path leads to `{bundled}`");
            audit.report(unit.finding(Code::UnreachableLibrary, problem));
        } else if !is_declared && loader.must_be_in_package(unit, needed) {
            let problem = format!("needs `{library}`, which is not there");
            audit.report(unit.finding(Code::MissingLibrary, problem));
        } else {
            report_outside(audit, unit, needed);
        }
    }
    from_system
}

/// Reports the run paths of `unit` that point outside the package.
fn check_run_paths(audit: &mut Audit, loader: &Loader, unit: &Unit) {
    let mut outside = Vec::new();
    for path in &unit.image.run_paths {
        let is_system_folder = unit.image.os == Os::MacOs && path.starts_with("/usr/lib");
        if !is_system_folder && loader.expand(path, unit).is_none() {
            outside.push(format!("`{path}`"));
        }
    }
    if !outside.is_empty() {
        let problem = format!("searches {}", outside.join(", "));
        audit.report(unit.finding(Code::AbsoluteRunPath, problem));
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

/// Where a wheel is taken to be installed. Only its depth below the prefix matters, for paths that have `..`.
const SITE_PACKAGES: &str = "prefix/lib/python/site-packages";
/// The prefixes that make a path relative to the binary that has it.
const ORIGIN_TOKENS: [&str; 4] = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"];

/// A package as it lies on disk once it is installed. Every path in it is an installed path.
pub(crate) struct Loader<'a, 'u> {
    is_wheel: bool,
    /// The units of one architecture. They are referred to by their index in this slice.
    units: &'u [&'u Unit<'u>],
    unit_at: HashMap<String, usize>,
    symlinks: HashMap<String, &'a str>,
    hard_links: HashMap<String, String>,
}

/// A needed library that the loader does not find in the package.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UnmetNeed {
    pub(crate) unit_index: usize,
    /// The index among the unit's needed libraries.
    pub(crate) needed_index: usize,
}

/// A unit whose needs are yet to be followed.
struct Pending {
    unit_index: usize,
    /// The run paths that it inherits from the units that loaded it.
    inherited: Vec<String>,
}

/// Returns the names by which another binary may need `unit`: its file name, and its soname or install name.
pub(crate) fn names_of<'u>(unit: &Unit<'u>) -> impl Iterator<Item = &'u str> + use<'u> {
    std::iter::once(unit.member)
        .chain(unit.image.name.as_deref())
        .map(base_name)
}

impl<'a, 'u> Loader<'a, 'u> {
    pub(crate) fn new(facts: &'a Facts, is_wheel: bool, units: &'u [&'u Unit<'u>]) -> Self {
        let mut loader = Self {
            is_wheel,
            units,
            unit_at: HashMap::with_capacity(units.len()),
            symlinks: HashMap::new(),
            hard_links: HashMap::new(),
        };
        for member in facts.members() {
            match &member.kind {
                Kind::Symlink(target) => {
                    loader
                        .symlinks
                        .insert(loader.installed_path(&member.name), target);
                }
                Kind::HardLink(target) => {
                    let link = loader.installed_path(&member.name);
                    loader
                        .hard_links
                        .insert(link, loader.installed_path(target));
                }
                Kind::File | Kind::Folder | Kind::Special => {}
            }
        }
        for (index, unit) in units.iter().enumerate() {
            loader
                .unit_at
                .insert(loader.installed_path(unit.member), index);
        }
        loader
    }

    /// Loads every unit, and returns the needs that the package does not meet.
    pub(crate) fn unmet_needs(&self) -> BTreeSet<UnmetNeed> {
        let needed_names: HashSet<&str> = self
            .units
            .iter()
            .flat_map(|unit| &unit.image.needed)
            .map(|needed| base_name(&needed.name))
            .collect();
        // A library inherits run paths from what loads it, so the binaries that nothing needs are loaded first.
        let mut roots: Vec<usize> = (0..self.units.len()).collect();
        roots.sort_by_key(|&index| {
            names_of(self.units[index]).any(|name| needed_names.contains(name))
        });

        let mut reached = HashSet::new();
        let mut unmet = BTreeSet::new();
        for root in roots {
            if !reached.contains(&root) {
                reached.extend(self.load(root, &mut unmet));
            }
        }
        unmet
    }

    /// Loads `root` and all that it needs, breadth first. Returns the units that were loaded.
    fn load(&self, root: usize, unmet: &mut BTreeSet<UnmetNeed>) -> HashSet<usize> {
        let mut loaded = HashSet::from([root]);
        // A library that is already loaded meets a need for its soname, wherever it is.
        let mut loaded_names: HashSet<&str> =
            HashSet::from_iter(self.units[root].image.name.as_deref());
        let mut queue = VecDeque::from([Pending {
            unit_index: root,
            inherited: Vec::new(),
        }]);
        while let Some(Pending {
            unit_index,
            inherited,
        }) = queue.pop_front()
        {
            let unit = self.units[unit_index];
            let folders = self.search_folders(unit, &inherited);
            let passed_on = if unit.image.passes_on_paths {
                &folders
            } else {
                &inherited
            };
            for (needed_index, needed) in unit.image.needed.iter().enumerate() {
                if loaded_names.contains(needed.name.as_str()) {
                    continue;
                }
                let Some(found) = self.find(&needed.name, unit, &folders) else {
                    unmet.insert(UnmetNeed {
                        unit_index,
                        needed_index,
                    });
                    continue;
                };
                loaded_names.extend(self.units[found].image.name.as_deref());
                if loaded.insert(found) {
                    queue.push_back(Pending {
                        unit_index: found,
                        inherited: passed_on.clone(),
                    });
                }
            }
        }
        loaded
    }

    /// Returns the folders of the package in which `unit` searches for libraries, in order.
    fn search_folders(&self, unit: &Unit, inherited: &[String]) -> Vec<String> {
        let run_paths = unit.image.run_paths.iter();
        let mut folders: Vec<String> = run_paths
            .filter_map(|path| self.expand(path, unit))
            .collect();
        // A unit that has `DT_RUNPATH` neither passes on its own run paths nor searches inherited ones.
        if unit.image.passes_on_paths {
            let own_count = folders.len();
            for folder in inherited {
                if !folders[..own_count].contains(folder) {
                    folders.push(folder.clone());
                }
            }
        }
        folders
    }

    /// Returns the unit that the loader finds when `unit` needs the library `needed`.
    fn find(&self, needed: &str, unit: &Unit, folders: &[String]) -> Option<usize> {
        let unit_at = |path: &str| self.unit_at.get(&self.follow_links(path)?).copied();
        if let Some(path) = self.expand(needed, unit) {
            return unit_at(&path);
        }
        let name = match needed.strip_prefix("@rpath/") {
            Some(name) => name,
            None if unit.image.os == Os::Linux && !needed.contains('/') => needed,
            None => return None,
        };
        folders
            .iter()
            .find_map(|folder| unit_at(&format!("{folder}/{name}")))
    }

    /// Whether `needed` is a path below the top folder of `unit`, where no other package could put the library.
    pub(crate) fn must_be_in_package(&self, unit: &Unit, needed: &Needed) -> bool {
        if needed.optional || needed.name.starts_with("@executable_path") {
            return false;
        }
        let Some((top_folder, _)) = unit.member.split_once('/') else {
            return false;
        };
        let path = self.expand(&needed.name, unit);
        let Some(path) = path.and_then(|path| self.follow_links(&path)) else {
            return false;
        };
        !self.is_wheel || path.starts_with(&format!("{}/", self.installed_path(top_folder)))
    }

    /// Returns what a path such as `$ORIGIN/../lib` means for `unit`, or `None` if it is not relative to the unit.
    pub(crate) fn expand(&self, path: &str, unit: &Unit) -> Option<String> {
        let rest = ORIGIN_TOKENS
            .iter()
            .find_map(|token| path.strip_prefix(token))?;
        Some(format!(
            "{}/{rest}",
            parent(&self.installed_path(unit.member))
        ))
    }

    fn follow_links(&self, path: &str) -> Option<String> {
        let real = archive::resolve(path, |link| self.symlinks.get(link).copied())?;
        Some(self.hard_links.get(&real).cloned().unwrap_or(real))
    }

    /// Returns where `member` is once it is installed. An installer moves what is in a wheel's `.data` folder.
    fn installed_path(&self, member: &str) -> String {
        if !self.is_wheel {
            return member.to_owned();
        }
        if let Some((top, inside)) = member.split_once('/')
            && top.rsplit('.').next() == Some("data")
            && let Some((scheme, rest)) = inside.split_once('/')
        {
            return match scheme {
                "purelib" | "platlib" => format!("{SITE_PACKAGES}/{rest}"),
                "scripts" => format!("prefix/bin/{rest}"),
                _ => format!("prefix/{rest}"),
            };
        }
        format!("{SITE_PACKAGES}/{member}")
    }
}
