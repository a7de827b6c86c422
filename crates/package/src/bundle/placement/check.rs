//! Loads the planned package on a machine that has nothing else, and compares that with what the original loaded.

use foldhash::HashMap;
use nightwheel_core::Digest;

use super::plan::{Placed, Plan};
use crate::archive::base_name;
use crate::bundle::binary::{BinaryOrigin, Provider};
use crate::bundle::error::Error;
use crate::bundle::find::graph::Graph;
use crate::loader::{Process, Tree};

pub(super) fn check(graph: &Graph, plan: &Plan) -> Result<(), Error> {
    let tree = planned_tree(graph, plan);
    for before in &graph.processes {
        let root = before.root();
        let mut placed = plan.members.iter().chain(&plan.copies);
        let Some(placed) = placed.find(|it| it.index == root.binary) else {
            continue;
        };
        let path = match &graph.binaries[root.binary].source {
            BinaryOrigin::Member { path, .. } if *path == placed.path => &root.path,
            _ => &placed.path,
        };
        if let Some(root) = tree.open(path) {
            compare(graph, before, &tree.load(root))?;
        }
    }
    Ok(())
}

/// Each binary keeps its original's digest, by which [`compare`] knows it.
fn planned_tree(graph: &Graph, plan: &Plan) -> Tree {
    let changed = |Placed { index, changes, .. }: &Placed| {
        let original = &graph.binaries[*index].code;
        let mut code = original.renamed(changes.own_name.as_deref(), &changes.renamed);
        code.run_paths = changes.run_paths.clone().unwrap_or(code.run_paths);
        code
    };
    let mut tree = graph.tree.clone();
    for placed in &plan.members {
        tree.set_code(placed.index, changed(placed));
    }
    let is_new = |placed: &&Placed| graph.tree.open(&placed.path).is_none();
    for placed in plan.members.iter().filter(is_new).chain(&plan.copies) {
        tree.add_file(placed.path.clone(), changed(placed).into());
    }
    for (path, index) in &plan.duplicates {
        tree.add_file(path.clone(), changed(&plan.members[*index]).into());
    }
    for (link, target) in &plan.links {
        tree.add_symlink(link.clone(), target.clone());
    }
    tree
}

fn compare(graph: &Graph, before: &Process, after: &Process) -> Result<(), Error> {
    let label_of = |sha256: Digest| {
        let binary = graph.binaries.iter().find(|it| it.code.sha256 == sha256);
        binary.map_or_else(String::new, |it| it.label().to_owned())
    };
    let indexes = after.loaded.iter().enumerate();
    let index_after: HashMap<Digest, usize> =
        indexes.map(|(index, it)| (it.code.sha256, index)).collect();
    let root = graph.binaries[before.root().binary].label();
    let pairs = before.loaded.iter().enumerate();
    let pairs = pairs.filter_map(|(index, it)| Some((index, *index_after.get(&it.code.sha256)?)));
    let links = pairs.flat_map(|(old, new)| before.links_of(old).zip(after.links_of(new)));
    for (link, link_after) in links {
        let Some(found) = before.found(link) else {
            continue;
        };
        let from = before.loaded[link.from].code.sha256;
        let library = graph.binaries[found.binary].label();
        match after.found(link_after).map(|it| it.code.sha256) {
            Some(other) if other != found.code.sha256 => {
                return Err(Error::LoadsAnother {
                    root: root.to_owned(),
                    binary: label_of(from),
                    before: library.to_owned(),
                    after: label_of(other),
                });
            }
            // Python code may load what a library needs, and the audit warns of that. Nothing does so for a program.
            None if before.root().code.is_program
                && !graph.request.expected.require.declares(base_name(library)) =>
            {
                let binary = &graph.binaries[before.loaded[link.from].binary];
                if binary.needs[link.need].provider == Provider::Inherited {
                    return Err(Error::NoChoice {
                        program: root.to_owned(),
                        binary: binary.label().to_owned(),
                        library: before.needed(link).name.clone(),
                    });
                }
                return Err(Error::NoWay {
                    program: root.to_owned(),
                    library: library.to_owned(),
                });
            }
            _ => {}
        }
    }
    Ok(())
}
