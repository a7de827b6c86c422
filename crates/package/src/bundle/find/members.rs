//! Decides which of a package's own binaries a need means. The package may not be where its run paths expect it.

use nightwheel_core::Os;
use relative_path::RelativePath;

use super::graph::Graph;
use crate::archive::{base_name, is_absolute, parent};
use crate::bundle::binary::Provider;
use crate::loader::{Link, Opened, Process, file_name, key_of};

/// Returns the member that the loader's own search leads to, with absolute run paths taken for folders of the package.
pub(super) fn reachable_member(graph: &Graph, process: &Process, link: Link) -> Option<Opened> {
    let name = &process.needed(link).name;
    graph.tree.named(name).next()?;
    if graph.os == Os::Windows {
        let beside = format!("{}/{}", process.root().folder(), file_name(name, graph.os));
        return graph.tree.open(&beside);
    }
    if is_absolute(name) {
        let folder = graph
            .folder_named(parent(name))
            .or_else(|| graph.folder_like(parent(name)))?;
        // macOS takes the libraries of these folders from its own cache.
        let is_systems = graph.os == Os::MacOs && name.starts_with("/usr/lib/");
        return graph
            .tree
            .open(&format!("{folder}/{}", base_name(name)))
            .filter(|_| !is_systems);
    }
    let run_paths = || process.run_paths(link.from);
    let certain = run_paths().filter_map(|(start, path)| match start.expand(path) {
        Some(folder) if graph.binaries[start.binary].is_member() => Some(folder),
        Some(folder) if folder.starts_with('/') => {
            graph.folder_named(&format!("/{}", RelativePath::new(&folder).normalize()))
        }
        _ => graph.folder_named(path),
    });
    let of_original = run_paths().flat_map(|(start, path)| graph.expand_everywhere(start, path));
    let likely = run_paths().filter_map(|(_, path)| graph.folder_like(path));
    graph.tree.search(
        name,
        process.start_of(name, link.from),
        certain.chain(of_original).chain(likely),
    )
}

/// Returns a member with the library's name that is nearest to `path`. A file of that name is better than one that only calls itself so.
pub(super) fn nearest_member(
    graph: &Graph,
    library: &str,
    path: &str,
    fits: impl Fn(&Opened) -> bool,
) -> Option<Opened> {
    let os = graph.os;
    let members = graph.tree.named(library).filter(|(_, member)| fits(member));
    let nearest = members.min_by_key(|(own, _)| {
        let pairs = parent(own).split('/').zip(path.split('/'));
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let has_other_name = key_of(own, os) != key_of(library, os);
        (
            has_other_name,
            std::cmp::Reverse(shared),
            own.matches('/').count(),
        )
    });
    nearest.map(|(_, member)| member)
}

/// A member that was loaded already may have been opened by another name. The needed name is better, if it has that one too.
pub(super) fn provider_of(graph: &Graph, found: &Opened, needed: &str) -> Provider {
    if !graph.binaries[found.binary].is_member() {
        return Provider::Library(found.binary);
    }
    let os = graph.os;
    let mut member = found.clone();
    if key_of(&found.path, os) != key_of(needed, os) {
        let alike = graph.tree.named(needed).filter(|(path, other)| {
            other.code.sha256 == found.code.sha256 && key_of(path, os) == key_of(needed, os)
        });
        let nearest = alike.min_by_key(|(_, other)| other.folder() != found.folder());
        member = nearest.map_or(member, |(_, other)| other);
    }
    Provider::Member {
        index: member.binary,
        path: member.path,
    }
}
