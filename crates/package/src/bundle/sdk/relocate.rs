//! Replaces the build machine's paths in an archive's pkg-config and CMake files by paths from the file itself.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::Os;

use super::names::shared_file_name;
use super::needs::Needs;
use super::packages;
use super::supplies::Supplies;
use crate::archive::{base_name, parent};
use crate::bundle::find::graph::Graph;
use crate::bundle::machine::Found;
use crate::bundle::placement::Plan;
use crate::config_file::{AbsolutePath, ConfigFile, Syntax, link_name};
use crate::facts::Facts;
use crate::loader::layout::{ROOT, way};
use crate::pkg_config::{PkgConfig, with_field};

#[derive(Default)]
pub(crate) struct Relocated {
    /// The changed config files, by their member's name.
    pub(crate) config_files: BTreeMap<String, String>,
    /// The targets of new symlinks, by their installed path.
    pub(crate) links: BTreeMap<String, String>,
    /// The static libraries and headers to copy, by their installed path.
    pub(crate) copies: BTreeMap<String, Found>,
}

struct Relocation<'a> {
    supplies: &'a Supplies<'a>,
    plan: &'a Plan,
    /// The folders that the build installed into, each with the installed folder that it has become.
    prefixes: BTreeSet<(String, String)>,
}

pub(crate) fn relocate(facts: &Facts, graph: &Graph, plan: &Plan, needs: &Needs) -> Relocated {
    let supplies = &Supplies::new(facts, graph, plan, needs);
    let mut relocation = Relocation {
        supplies,
        plan,
        prefixes: BTreeSet::new(),
    };
    for file in &needs.files {
        relocation.learn_prefixes(file);
    }
    let mut relocated = Relocated::default();
    for original in &needs.files {
        let mut file = original.clone();
        file.text = relocation.with_relative_paths(&file);
        if file.syntax == Syntax::CMake {
            file.text = packages::with_optional_packages(&file, needs, supplies);
        } else {
            file.text = packages::without_modules(&file, needs, supplies);
            file.text = relocation.with_copies_to_link_to(&file, &mut relocated.links);
        }
        if file.text != original.text {
            relocated
                .config_files
                .insert(file.member.to_owned(), file.text);
        }
    }
    let copies = supplies.files.iter();
    relocated.copies = copies
        .map(|(path, found)| (path.clone(), (*found).clone()))
        .collect();
    relocated
}

impl Relocation<'_> {
    fn path_of(&self, file: &ConfigFile) -> String {
        self.supplies.graph.layout.installed(file.member)
    }

    /// A folder is the build's prefix if the file calls it so, or names a file or a folder of the archive's own below it.
    fn learn_prefixes(&mut self, file: &ConfigFile) {
        let own_path = self.path_of(file);
        let inside = &own_path[ROOT.len()..];
        let config_folders = ["/lib/", "/lib64/", "/libdata/", "/share/"];
        let end = config_folders
            .iter()
            .filter_map(|folder| inside.rfind(folder))
            .max();
        let own_prefix = &own_path[..ROOT.len() + end.unwrap_or(0)];
        for AbsolutePath { path, before, .. } in file.absolute_paths() {
            let before = before.replace([' ', '"'], "");
            let path = path.trim_end_matches('/');
            let is_own_folder = ["libdir=", "includedir="].contains(&before.as_str());
            let is_own_file = base_name(path).contains('.') && self.copy_of(path).is_none();
            let mut prefixes = path.match_indices('/').map(|(end, _)| path.split_at(end));
            let prefix = if before == "prefix=" || before.ends_with("PREFIX") {
                Some(path)
            } else if is_own_folder || is_own_file {
                let is_ours = |(_, rest): &(&str, &str)| {
                    self.supplies
                        .existing
                        .contains(&format!("{own_prefix}{rest}"))
                };
                prefixes.find(is_ours).map(|(prefix, _)| prefix)
            } else {
                None
            };
            self.prefixes
                .extend(prefix.map(|it| (it.to_owned(), own_prefix.to_owned())));
        }
    }

    /// Returns the installed path of the bundled copy of the library at `path`.
    fn copy_of(&self, path: &str) -> Option<&String> {
        self.supplies.added.get(link_name(path)?)
    }

    /// Returns the installed path that a path of the build machine has become.
    fn installed(&self, path: &str) -> Option<String> {
        let graph = self.supplies.graph;
        let path = path.trim_end_matches('/');
        let below_prefix = self
            .prefixes
            .iter()
            .filter_map(|(prefix, folder)| Some(format!("{folder}{}", path.strip_prefix(prefix)?)));
        let copies = self.plan.copies.iter();
        let from_there = copies.filter(|copy| {
            graph.binaries[copy.index]
                .origins
                .iter()
                .any(|origin| origin == path)
        });
        let files = self.supplies.files.iter();
        let files_from_there = files.filter_map(|(copy, found)| {
            let rest = found
                .origin
                .strip_prefix(path)
                .filter(|rest| rest.starts_with('/'))?;
            copy.strip_suffix(rest)
                .filter(|folder| folder.len() > ROOT.len())
        });
        let mut candidates = (self.copy_of(path).cloned().into_iter())
            .chain(graph.inside_location(path))
            .chain(below_prefix)
            .chain(
                link_name(path)
                    .and_then(|name| self.supplies.own.get(name))
                    .cloned(),
            )
            .chain(
                from_there
                    .map(|copy| parent(&copy.path))
                    .chain(files_from_there)
                    .map(str::to_owned),
            );
        candidates.find(|candidate| {
            candidate.starts_with(ROOT) && self.supplies.existing.contains(candidate)
        })
    }

    fn with_relative_paths(&self, file: &ConfigFile) -> String {
        let (origin, link_option) = match file.syntax {
            Syntax::CMake => ("${CMAKE_CURRENT_LIST_DIR}", ""),
            Syntax::PkgConfig | Syntax::Libtool => ("${pcfiledir}", "-l"),
        };
        let own_path = self.path_of(file);
        let mut text = file.text.clone();
        for AbsolutePath {
            path,
            range,
            before,
            ..
        } in file.absolute_paths().into_iter().rev()
        {
            let is_linked_to = before.contains("LINK_")
                || before.contains("_LIBRARIES")
                || before.starts_with("Libs");
            let new = match self.installed(&path) {
                Some(_) if before.contains("IMPORTED_SONAME") => {
                    Some(format!("@rpath/{}", base_name(&path)))
                }
                Some(installed) => way(origin, parent(&own_path), &installed),
                // The platform's libraries are in another folder on each distribution.
                None => link_name(&path)
                    .filter(|name| is_linked_to && self.supplies.is_platforms(name))
                    .map(|name| format!("{link_option}{name}")),
            };
            if let Some(new) = new {
                text.replace_range(range, &new);
            }
        }
        text
    }

    /// Makes each `-lNAME` of a pkg-config file find its copy: with a link that has no version, and with `-L` for its folder.
    fn with_copies_to_link_to(
        &self,
        file: &ConfigFile,
        links: &mut BTreeMap<String, String>,
    ) -> String {
        let os = self.supplies.graph.os;
        let fields = PkgConfig::parse(&file.text);
        let own_path = self.path_of(file);
        let mut text = file.text.clone();
        for field in ["Libs", "Libs.private"] {
            let names = fields
                .flags(field)
                .filter_map(|flag| flag.strip_prefix("-l"));
            let mut options = BTreeSet::new();
            for (name, copy) in names.filter_map(|name| self.supplies.added.get_key_value(name)) {
                let link = format!("{}/{}", parent(copy), shared_file_name(name, os));
                let is_shared = os != Os::Windows && !self.supplies.files.contains_key(copy);
                if is_shared && !self.supplies.existing.contains(&link) {
                    links.insert(link, base_name(copy).to_owned());
                }
                options.extend(way("-L${pcfiledir}", parent(&own_path), parent(copy)));
            }
            for option in options {
                if fields.flags(field).all(|flag| flag != option) {
                    text = with_field(&text, field, |old| format!("{option} {old}"));
                }
            }
        }
        text
    }
}
