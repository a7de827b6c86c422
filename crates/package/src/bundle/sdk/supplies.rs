//! What a bundled archive has for users' builds to link to.

use std::collections::{BTreeMap, HashSet};

use nightwheel_core::Os;

use super::names::link_name_of;
use super::needs::Needs;
use crate::audit;
use crate::bundle::find::graph::Graph;
use crate::bundle::machine::Found;
use crate::bundle::placement::Plan;
use crate::config_file::link_name;
use crate::facts::Facts;
use crate::loader::layout::ROOT;

pub(super) struct Supplies<'a> {
    pub(super) graph: &'a Graph<'a>,
    /// The installed path of every file and folder.
    pub(super) existing: HashSet<String>,
    /// The installed path of each library that bundling adds, by its link name.
    pub(super) added: BTreeMap<&'a str, String>,
    /// The same for the archive's own libraries.
    pub(super) own: BTreeMap<&'a str, String>,
    /// The static libraries and headers to copy, by their installed path.
    pub(super) files: BTreeMap<String, &'a Found>,
    /// The folder that has the copied headers, if there are any.
    pub(super) headers: Option<&'a str>,
}

impl<'a> Supplies<'a> {
    pub(super) fn new(
        facts: &'a Facts,
        graph: &'a Graph,
        plan: &'a Plan,
        needs: &'a Needs,
    ) -> Self {
        let mut own = BTreeMap::new();
        for member in facts.members() {
            if let Some(name) = link_name(&member.name) {
                own.entry(name)
                    .or_insert_with(|| graph.layout.installed(&member.name));
            }
        }
        let mut added = BTreeMap::new();
        // A linker cannot use a DLL without its import library.
        for copy in plan.copies.iter().filter(|_| graph.os != Os::Windows) {
            let linked = graph
                .linked
                .iter()
                .filter(|(_, index)| **index == copy.index);
            let names = linked.map(|(name, _)| name.as_str());
            for name in names.chain(link_name_of(&graph.binaries[copy.index])) {
                added.insert(name, copy.path.clone());
            }
        }
        let mut files = BTreeMap::new();
        let folder = match graph.os {
            Os::Windows => &format!("{ROOT}/lib"),
            Os::Linux | Os::MacOs => &plan.home,
        };
        for (name, (lookup, found)) in &needs.archives {
            let path = format!("{folder}/{}", lookup.name);
            added.insert(name, path.clone());
            files.insert(path, found);
        }
        files.extend(
            needs
                .headers
                .iter()
                .map(|header| (header.path.clone(), &header.found)),
        );

        let members = facts
            .members()
            .map(|member| graph.layout.installed(&member.name));
        let copies = plan.copies.iter().map(|copy| &copy.path);
        let mut existing = HashSet::new();
        for path in members.chain(copies.chain(plan.links.keys()).chain(files.keys()).cloned()) {
            existing.extend(
                path.match_indices('/')
                    .map(|(end, _)| path[..end].to_owned()),
            );
            existing.insert(path);
        }
        Self {
            graph,
            existing,
            added,
            own,
            files,
            headers: needs.headers.first().map(|header| header.root.as_str()),
        }
    }

    /// Returns the link names of the bundled libraries that those with such a link name need directly.
    pub(super) fn needed_by(
        &self,
        is_named_so: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = &str> {
        let linked = self
            .graph
            .linked
            .iter()
            .filter(move |(name, _)| is_named_so(name));
        let needs = linked.flat_map(|(_, index)| &self.graph.binaries[*index].needs);
        let names =
            needs.filter_map(|need| link_name_of(&self.graph.binaries[need.provider.binary()?]));
        names.filter(|name| self.added.contains_key(name))
    }

    pub(super) fn is_platforms(&self, link_name: &str) -> bool {
        audit::is_platforms_link_name(link_name, self.graph.platform)
    }

    /// Whether `-lNAME` works with the archive and the platform alone.
    pub(super) fn can_link(&self, name: &str) -> bool {
        self.added.contains_key(name) || self.own.contains_key(name) || self.is_platforms(name)
    }
}
