//! Replaces the build machine's folders in an archive's pkg-config and CMake files by paths from the file itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::binary::BinaryOrigin;
use super::find::graph::Graph;
use super::layout::{ROOT, way};
use super::placement::Plan;
use crate::archive::{base_name, parent};
use crate::facts::{Contents, Facts};

/// An absolute path, as the second or the fourth group, after what goes before one. Only a quoted path may hold spaces.
static PATHS: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?:[A-Za-z]:)?/[\w.]";
    Regex::new(&format!(r#"(?m-u)([";](?:\\?\$<\w+:)?)({start}[^"';,>\r\n]*)|((?:^|[\s'=(,])(?:-[LI])?)({start}(?:\\ |[^\s"';,)])*)"#)).expect("the pattern is valid")
});
static LINKED_LIBRARIES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\s-l([\w+.-]+)").expect("the pattern is valid"));

/// The changed files by their member's name, and the targets of new symlinks by their installed path.
#[derive(Default)]
pub(super) struct Relocated {
    pub(super) files: BTreeMap<String, Vec<u8>>,
    pub(super) links: BTreeMap<String, String>,
}

/// A pkg-config or CMake file.
struct ConfigFile<'a> {
    member: &'a str,
    path: String,
    text: &'a [u8],
    is_cmake: bool,
}

/// A library that was copied into the archive.
struct Copy<'a> {
    /// Its name without version and extension: `libz`.
    stem: &'a str,
    path: &'a str,
    /// The folders of the build machine in which it was found.
    origins: &'a [String],
}

struct Relocation<'a> {
    /// The installed path of every file and folder.
    existing: HashSet<String>,
    /// The folders that the build installed into, each with the installed folder that it has become.
    prefixes: BTreeSet<(String, String)>,
    copies: Vec<Copy<'a>>,
    links: BTreeMap<String, String>,
}

pub(super) fn relocate(facts: &Facts, graph: &Graph, plan: &Plan) -> Relocated {
    let mut files = Vec::new();
    for entry in &facts.entries {
        let member = &entry.member.name;
        if let (Contents::Text(text), Some((_, extension @ ("cmake" | "pc")))) =
            (&entry.contents, member.rsplit_once('.'))
        {
            let (path, is_cmake) = (graph.layout.installed(member), extension == "cmake");
            files.push(ConfigFile {
                member,
                path,
                text,
                is_cmake,
            });
        }
    }
    let members = facts
        .members()
        .map(|member| graph.layout.installed(&member.name));
    let added = plan
        .copies
        .iter()
        .map(|copy| &copy.path)
        .chain(plan.links.keys());
    let mut existing = HashSet::new();
    for path in members.chain(added.cloned()) {
        existing.extend(
            path.match_indices('/')
                .map(|(end, _)| path[..end].to_owned()),
        );
        existing.insert(path);
    }
    let copies = plan.copies.iter().filter_map(|copy| {
        let binary = &graph.binaries[copy.index];
        let BinaryOrigin::Machine { name, .. } = &binary.source else {
            return None;
        };
        Some(Copy {
            stem: stem_of(name),
            path: &copy.path,
            origins: &binary.origins,
        })
    });
    let mut relocation = Relocation {
        existing,
        prefixes: BTreeSet::new(),
        copies: copies.collect(),
        links: BTreeMap::new(),
    };
    for file in &files {
        relocation.learn_prefixes(file);
    }

    let mut changed = BTreeMap::new();
    for file in &files {
        let text = relocation.rewrite(file);
        if text != file.text {
            changed.insert(file.member.to_owned(), text);
        }
    }
    Relocated {
        files: changed,
        links: relocation.links,
    }
}

fn stem_of(library: &str) -> &str {
    library.split('.').next().unwrap_or_default()
}

/// Returns what goes before the path that [`PATHS`] found, and the path.
fn split<'t>(found: &Captures<'t>) -> (&'t [u8], String) {
    let group = |first, second| {
        found
            .get(first)
            .or(found.get(second))
            .map_or(&[][..], |it| it.as_bytes())
    };
    (
        group(1, 3),
        String::from_utf8_lossy(group(2, 4)).replace("\\ ", " "),
    )
}

impl Relocation<'_> {
    /// A folder is the build's prefix if the file calls it so, or names a file of the archive below it.
    fn learn_prefixes(&mut self, file: &ConfigFile) {
        let config_folders = ["/lib/", "/lib64/", "/libdata/", "/share/"];
        let end = config_folders
            .iter()
            .filter_map(|folder| file.path.rfind(folder))
            .max();
        let own_prefix = end.map_or(ROOT, |end| &file.path[..end]);
        for found in PATHS.captures_iter(file.text) {
            let (before, path) = split(&found);
            let line = file.text[..found.get_match().start() + before.len()]
                .rsplit(|byte| *byte == b'\n')
                .next();
            let line = String::from_utf8_lossy(line.unwrap_or_default()).replace([' ', '"'], "");
            if line == "prefix=" || line.ends_with("PREFIX") {
                self.prefixes
                    .insert((path.trim_end_matches('/').to_owned(), own_prefix.to_owned()));
            } else if base_name(&path).contains('.') {
                let mut splits = path.match_indices('/').map(|(end, _)| path.split_at(end));
                let is_ours = |(_, rest): &(&str, &str)| {
                    self.existing.contains(&format!("{own_prefix}{rest}"))
                };
                if self.copy_named(&path).is_none()
                    && let Some((prefix, _)) = splits.find(is_ours)
                {
                    self.prefixes
                        .insert((prefix.to_owned(), own_prefix.to_owned()));
                }
            }
        }
    }

    /// Returns the copy of the shared library at `path`.
    fn copy_named(&self, path: &str) -> Option<&Copy<'_>> {
        let name = base_name(path);
        let is_shared = name.split('.').any(|part| matches!(part, "so" | "dylib"));
        self.copies
            .iter()
            .find(|copy| is_shared && copy.stem == stem_of(name))
    }

    /// Returns the installed path that a path of the build machine has become.
    fn installed(&self, path: &str) -> Option<String> {
        let path = path.trim_end_matches('/');
        if let Some(copy) = self.copy_named(path) {
            return Some(copy.path.to_owned());
        }
        let below_prefix = self
            .prefixes
            .iter()
            .filter_map(|(prefix, folder)| Some(format!("{folder}{}", path.strip_prefix(prefix)?)));
        let folders_of_copies = self
            .copies
            .iter()
            .filter(|copy| copy.origins.iter().any(|origin| origin == path));
        let mut candidates =
            below_prefix.chain(folders_of_copies.map(|copy| parent(copy.path).to_owned()));
        candidates.find(|candidate| self.existing.contains(candidate))
    }

    fn rewrite(&mut self, file: &ConfigFile) -> Vec<u8> {
        let origin = if file.is_cmake {
            "${CMAKE_CURRENT_LIST_DIR}"
        } else {
            "${pcfiledir}"
        };
        let mut text = Vec::new();
        for line in file.text.split_inclusive(|byte| *byte == b'\n') {
            let is_comment = line.trim_ascii_start().starts_with(b"#");
            let is_install_name = memchr::memmem::find(line, b"IMPORTED_SONAME").is_some();
            let new_line = PATHS.replace_all(line, |found: &Captures| {
                let (before, path) = split(found);
                let new = match self.installed(&path) {
                    Some(_) if is_install_name => Some(format!("@rpath/{}", base_name(&path))),
                    Some(installed) if !is_comment => way(origin, parent(&file.path), &installed),
                    _ => None,
                };
                new.map_or_else(
                    || found[0].to_vec(),
                    |new| [before, new.as_bytes()].concat(),
                )
            });
            text.extend_from_slice(&new_line);
        }
        for found in LINKED_LIBRARIES.captures_iter(file.text) {
            self.link_for_option(&format!("lib{}", String::from_utf8_lossy(&found[1])));
        }
        text
    }

    /// Adds the link without a version by which `-lNAME` finds a copy.
    fn link_for_option(&mut self, stem: &str) {
        let Some(copy) = self.copies.iter().find(|copy| copy.stem == stem) else {
            return;
        };
        let name = base_name(copy.path);
        let extension = name.split('.').find(|part| matches!(*part, "so" | "dylib"));
        let link = extension.map(|extension| format!("{}/{stem}.{extension}", parent(copy.path)));
        self.links.extend(
            link.filter(|link| !self.existing.contains(link))
                .map(|link| (link, name.to_owned())),
        );
    }
}
