//! Follows each needed library as the ELF and Mach-O loaders would, inside the package.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use super::{Audit, Code, Finding, Unit};
use crate::inspect::archive::{self, Kind, base_name, parent};
use crate::inspect::binary::Needed;
use crate::model::Os;

const SITE_PACKAGES: &str = "prefix/lib/python/site-packages";

/// Where the members stand once installed.
struct Layout<'a> {
    is_wheel: bool,
    links: HashMap<String, &'a str>,
    /// A hard link's target.
    aliases: HashMap<String, String>,
    units: HashMap<String, usize>,
}

impl<'a> Layout<'a> {
    fn new(audit: &Audit<'a>, units: &[&Unit]) -> Self {
        let mut layout = Self {
            is_wheel: audit.wheel.is_some(),
            links: HashMap::new(),
            aliases: HashMap::new(),
            units: HashMap::new(),
        };
        for entry in &audit.facts.entries {
            match &entry.member.kind {
                Kind::Symlink(target) => drop(
                    layout
                        .links
                        .insert(layout.installed(&entry.member.name), target),
                ),
                Kind::HardLink(target) => {
                    drop(layout.aliases.insert(
                        layout.installed(&entry.member.name),
                        layout.installed(target),
                    ));
                }
                _ => {}
            }
        }
        layout.units = units
            .iter()
            .enumerate()
            .map(|(at, unit)| (layout.installed(unit.member), at))
            .collect();
        layout
    }

    fn installed(&self, member: &str) -> String {
        if !self.is_wheel {
            return member.to_owned();
        }
        match member.splitn(3, '/').collect::<Vec<_>>()[..] {
            [top, scheme, rest] if top.rsplit('.').next() == Some("data") => match scheme {
                "purelib" | "platlib" => format!("{SITE_PACKAGES}/{rest}"),
                "scripts" => format!("prefix/bin/{rest}"),
                _ => format!("prefix/{rest}"),
            },
            _ => format!("{SITE_PACKAGES}/{member}"),
        }
    }

    /// The path that `$ORIGIN/x` or `@loader_path/x` means for this member. `None` for any other kind of path.
    fn expand(&self, path: &str, member: &str) -> Option<String> {
        let rest = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"]
            .iter()
            .find_map(|token| path.strip_prefix(token))?;
        Some(format!("{}/{rest}", parent(&self.installed(member))))
    }

    fn real(&self, path: &str) -> Option<String> {
        let real = archive::resolve(path, |link| self.links.get(link).copied())?;
        Some(self.aliases.get(&real).cloned().unwrap_or(real))
    }

    fn find(&self, needed: &str, unit: &Unit, folders: &[String]) -> Option<usize> {
        let candidates = match (
            self.expand(needed, unit.member),
            needed.strip_prefix("@rpath/"),
        ) {
            (Some(path), _) => vec![path],
            (None, Some(rest)) => folders
                .iter()
                .map(|folder| format!("{folder}/{rest}"))
                .collect(),
            _ if unit.image.os == Os::Linux && !needed.contains('/') => folders
                .iter()
                .map(|folder| format!("{folder}/{needed}"))
                .collect(),
            _ => Vec::new(),
        };
        candidates
            .iter()
            .find_map(|path| self.units.get(&self.real(path)?).copied())
    }
}

/// Loads `root` and all that it needs, breadth first. Notes each unit reached and each need not met.
fn load(
    layout: &Layout,
    units: &[&Unit],
    root: usize,
    reached: &mut HashSet<usize>,
    unmet: &mut BTreeSet<(usize, usize)>,
) {
    let mut loaded_names: HashSet<&str> = units[root].image.name.as_deref().into_iter().collect();
    let mut seen = HashSet::from([root]);
    let mut queue = VecDeque::from([(root, Vec::<String>::new())]);
    while let Some((at, inherited)) = queue.pop_front() {
        let unit = units[at];
        let mut folders: Vec<String> = unit
            .image
            .run_paths
            .iter()
            .filter_map(|path| layout.expand(path, unit.member))
            .collect();
        if unit.image.passes_on_paths {
            let more: Vec<_> = inherited
                .iter()
                .filter(|folder| !folders.contains(folder))
                .cloned()
                .collect();
            folders.extend(more);
        }
        for (index, needed) in unit.image.needed.iter().enumerate() {
            if loaded_names.contains(needed.name.as_str()) {
                continue;
            }
            let Some(found) = layout.find(&needed.name, unit, &folders) else {
                unmet.insert((at, index));
                continue;
            };
            loaded_names.extend(units[found].image.name.as_deref());
            if seen.insert(found) {
                queue.push_back((
                    found,
                    if unit.image.passes_on_paths {
                        folders.clone()
                    } else {
                        inherited.clone()
                    },
                ));
            }
        }
    }
    reached.extend(seen);
}

/// Reports the needs that neither the package nor the system meets, and gives those that the system meets.
/// `units` are all of one architecture.
pub(super) fn resolve<'u>(
    audit: &mut Audit,
    units: &[&'u Unit],
    is_system: impl Fn(&Unit, &str) -> bool,
) -> HashSet<(&'u str, &'u str)> {
    let layout = Layout::new(audit, units);
    let names = |unit: &&'u Unit| {
        [
            Some(base_name(unit.member)),
            unit.image.name.as_deref().map(base_name),
        ]
        .into_iter()
        .flatten()
    };
    let wanted: HashSet<&str> = units
        .iter()
        .flat_map(|unit| &unit.image.needed)
        .map(|needed| base_name(&needed.name))
        .collect();

    // A library inherits from what loads it, so start from the binaries that nothing else needs.
    let mut order: Vec<usize> = (0..units.len()).collect();
    order.sort_by_key(|at| names(&units[*at]).any(|name| wanted.contains(name)));
    let (mut reached, mut unmet) = (HashSet::new(), BTreeSet::new());
    for root in order {
        if !reached.contains(&root) {
            load(&layout, units, root, &mut reached, &mut unmet);
        }
    }

    let bundled: HashMap<&str, &str> = units
        .iter()
        .flat_map(|unit| names(unit).map(|name| (name, unit.member)))
        .collect();
    let mut from_system = HashSet::new();
    for (at, index) in unmet {
        let (unit, needed) = (units[at], &units[at].image.needed[index]);
        if is_system(unit, &needed.name) {
            from_system.insert((unit.member, needed.name.as_str()));
            continue;
        }
        if needed.name.starts_with('/') && !audit.require.declares(&needed.name) {
            audit.findings.push(Finding::at(
                Code::AbsoluteLibraryPath,
                unit.member,
                format!("links to `{}`", needed.name),
            ));
        }
        if let Some(member) = bundled.get(base_name(&needed.name)) {
            let rest = format!(
                "needs `{}`, but no run path leads to `{member}`",
                needed.name
            );
            audit
                .findings
                .push(Finding::at(Code::UnreachableLibrary, unit.member, rest));
        } else if is_inside(&layout, unit, needed) && !audit.require.declares(&needed.name) {
            audit.findings.push(Finding::at(
                Code::MissingLibrary,
                unit.member,
                format!("needs `{}`, which is not there", needed.name),
            ));
        } else {
            report_outside(audit, unit, needed);
        }
    }
    for unit in units {
        let outside = |path: &&String| {
            layout.expand(path, unit.member).is_none()
                && !(unit.image.os == Os::MacOs && path.starts_with("/usr/lib"))
        };
        let paths: Vec<_> = unit
            .image
            .run_paths
            .iter()
            .filter(outside)
            .map(|path| format!("`{path}`"))
            .collect();
        if !paths.is_empty() {
            audit.findings.push(Finding::at(
                Code::AbsoluteRunPath,
                unit.member,
                format!("searches {}", paths.join(", ")),
            ));
        }
    }
    from_system
}

/// Whether the need names a path under the member's own top folder, where no other package could put the library.
fn is_inside(layout: &Layout, unit: &Unit, needed: &Needed) -> bool {
    let own = layout.installed(unit.member.split('/').next().unwrap_or_default());
    let path = layout
        .expand(&needed.name, unit.member)
        .and_then(|path| layout.real(&path));
    let inside = |path: String| !layout.is_wheel || path.starts_with(&format!("{own}/"));
    !needed.optional
        && !needed.name.starts_with("@executable_path")
        && unit.member.contains('/')
        && path.is_some_and(inside)
}

pub(super) fn report_outside(audit: &mut Audit, unit: &Unit, needed: &Needed) {
    audit.needs.external.insert(needed.name.clone());
    if audit.require.declares(&needed.name) {
        return;
    }
    let name = base_name(&needed.name);
    let has_this_arch = |other: &Unit| {
        other
            .slices
            .iter()
            .any(|slice| slice.arch == unit.image.arch)
    };
    let mut namesakes = audit
        .census
        .units
        .iter()
        .filter(|other| base_name(other.member).eq_ignore_ascii_case(name));
    audit.findings.push(
        if let Some(other) = namesakes
            .find(|other| !has_this_arch(other) && !needed.optional && !other.names_its_machine())
        {
            Finding::at(
                Code::WrongPlatform,
                other.member,
                format!(
                    "is needed by `{}`, and is built for another architecture",
                    unit.member
                ),
            )
        } else {
            let when = if needed.optional { " on demand" } else { "" };
            let rest = format!(
                "needs `{}`{when}, which is in neither the package nor the platform",
                needed.name
            );
            Finding::at(Code::OutsideLibrary, unit.member, rest)
                .symbol(Some(&needed.name))
                .error_if(audit.require.external.is_some())
        },
    );
}
