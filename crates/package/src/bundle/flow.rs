//! Bundling one package, from top to bottom.

use std::path::Path;

use nightwheel_core::{Os, PlatformTag};

use super::binary::Source;
use super::draft::Draft;
use super::edit::{self, Patched};
use super::error::Error;
use super::graph::Graph;
use super::layout::{Layout, without_root};
use super::machine::Machine;
use super::placement::{self, Placed, Plan};
use super::request::{BundledLibrary, Request, Reworked};
use super::symbols::{Collector, Subject};
use super::{owners, python, relocate, sbom, writer};
use crate::archive::{Container, Format, Kind, base_name, parent};
use crate::audit::{self, Code, Finding};
use crate::binary::Depth;
use crate::facts::Facts;

/// The findings of a package that is too damaged to change. Writing it again could hide them from the next audit.
const DAMAGE: [Code; 10] = [
    Code::PathEscapes,
    Code::DuplicateMember,
    Code::SpecialFile,
    Code::BackslashInName,
    Code::BrokenSymlink,
    Code::EscapingSymlink,
    Code::MalformedBinary,
    Code::BadWheelName,
    Code::BadMetadata,
    Code::RecordMismatch,
];

/// Does to a package what `request` asks. The result has the same file name, in a new folder below `scratch`.
///
/// A damaged package is returned as it is, for the audit to refuse.
pub fn rework(
    container: Container,
    request: &Request,
    machine: &dyn Machine,
    scratch: &Path,
) -> Result<Reworked, Error> {
    if (request.libraries.is_none() && request.symbols.is_none())
        || container.format() == Format::Single
    {
        return Ok(Reworked::unchanged(container));
    }
    let facts = Facts::gather(&container, Depth::default())?;
    let report = audit::judge(&facts, request.expected);
    let is_damage = |finding: &Finding| finding.is_error() && DAMAGE.contains(&finding.code);
    let platform = report.fitting.as_ref().and_then(PlatformTag::platform);
    let is_sound =
        !report.findings.iter().any(is_damage) && facts.members().any(|it| it.kind == Kind::File);
    let Some(platform) = platform.filter(|_| is_sound) else {
        return Ok(Reworked::unchanged(container));
    };

    fs_err::create_dir_all(scratch)?;
    let scratch = tempfile::tempdir_in(scratch)?.keep();
    let layout = Layout::of(&facts);
    let mut draft = Draft::new(&container, &facts, &scratch);
    let mut result = Reworked::unchanged(container.clone());
    let mut graph = Graph::new(&facts, &layout, platform, request)?;
    let mut plan = Plan::default();
    if let Some(folders) = &request.libraries {
        graph.follow_needs(&facts, folders, machine)?;
        plan = placement::plan(&graph, &facts)?;
        result.bundled = add_copies(&mut draft, &graph, &plan)?;
    }
    // Debug information is split off first, so that it describes the files as they were linked.
    if let (Some(folders), Some(os)) = (&request.symbols, platform.os()) {
        let collector = Collector {
            draft: &mut draft,
            machine,
            folders,
            warnings: &mut result.warnings,
        };
        result.debug_files = collector.collect(&subjects(&graph, &plan), os)?;
    }
    if request.libraries.is_some() {
        relink(&mut draft, &graph, &plan)?;
        add_dll_searches(&mut draft, &layout, &plan)?;
        if !layout.is_wheel() {
            relocate_config_files(&mut draft, &graph, &plan);
        }
        add_sbom(&mut draft, &graph, &plan, &request.name, machine)?;
    }
    result.warnings.append(&mut graph.warnings);
    result.warnings.append(&mut plan.warnings);
    result.outside = plan.outside;

    if draft.is_changed() || (request.is_final && container.format().as_archive_format().is_none())
    {
        let path = scratch.join("result").join(&facts.file_name);
        fs_err::create_dir(scratch.join("result"))?;
        writer::write(&draft, &layout, platform, request, &path)?;
        result.container = container.at(&path)?;
    }
    Ok(result)
}

fn add_copies(draft: &mut Draft, graph: &Graph, plan: &Plan) -> Result<Vec<BundledLibrary>, Error> {
    let mut bundled = Vec::new();
    for copy in &plan.copies {
        if let Source::Machine { found, .. } = &graph.binaries[copy.index].source {
            let member = graph.layout.member(&copy.path);
            draft.set_executable(&member, Patched::open(&found.local)?);
            bundled.push(BundledLibrary {
                member,
                origin: found.origin.clone(),
                sha256: graph.binaries[copy.index].code.sha256,
            });
        }
    }
    for (link, target) in &plan.links {
        draft
            .links
            .insert(graph.layout.member(link), target.clone());
    }
    Ok(bundled)
}

/// Lists the package's own binaries, and the copies.
fn subjects(graph: &Graph, plan: &Plan) -> Vec<Subject> {
    let own = graph
        .binaries
        .iter()
        .filter(|it| matches!(it.source, Source::Member { .. }));
    let own = own.map(|binary| (binary, binary.label().to_owned()));
    let copies = plan
        .copies
        .iter()
        .map(|copy| (&graph.binaries[copy.index], graph.layout.member(&copy.path)));
    let subjects = own.chain(copies).map(|(binary, member)| Subject {
        member,
        name: base_name(binary.label()).to_owned(),
        folders: binary.origins.clone(),
        is_copy: matches!(binary.source, Source::Machine { .. }),
    });
    subjects.collect()
}

fn relink(draft: &mut Draft, graph: &Graph, plan: &Plan) -> Result<(), Error> {
    let changed = || {
        plan.members
            .iter()
            .chain(&plan.copies)
            .filter(|it| !it.changes.changes_nothing())
    };
    draft.unpack(changed().map(|placed| graph.binaries[placed.index].label()))?;
    for Placed {
        index,
        path,
        changes,
    } in changed()
    {
        let binary = &graph.binaries[*index];
        let (member, has_moved) = match &binary.source {
            Source::Member { name, path: own } => (name.clone(), own != path),
            Source::Machine { .. } => (graph.layout.member(path), false),
        };
        let mut content = draft.file(&member)?.content.clone();
        let edited = match graph.platform.os() {
            Some(Os::Windows) => edit::relink_pe(&mut content, changes),
            Some(Os::MacOs) => edit::relink_macho(&mut content, changes, base_name(path)),
            _ => edit::relink_elf(&mut content, changes),
        };
        edited.map_err(Error::editing(binary.label()))?;
        if has_moved {
            draft.set_executable(&graph.layout.member(path), content);
            draft.set_executable(
                &member,
                Patched::from_bytes(python::launcher(without_root(path))),
            );
        } else {
            draft.set(&member, content);
        }
    }
    Ok(())
}

fn add_dll_searches(draft: &mut Draft, layout: &Layout, plan: &Plan) -> Result<(), Error> {
    for member in draft
        .facts
        .members()
        .filter(|member| member.name.ends_with("/__init__.py"))
    {
        let path = layout.installed(&member.name);
        if let Some(search) = plan.dll_searches.get(&path)
            && let Some(source) = search.add_to(&read(draft, &member.name)?, parent(&path))
        {
            draft.set(&member.name, Patched::from_bytes(source));
        }
    }
    Ok(())
}

fn read(draft: &mut Draft, member: &str) -> Result<Vec<u8>, Error> {
    draft.unpack([member])?;
    let content = &draft.file(member)?.content;
    content
        .bytes(0, content.len())
        .map_err(Error::editing(member))
}

fn relocate_config_files(draft: &mut Draft, graph: &Graph, plan: &Plan) {
    let relocated = relocate::relocate(draft.facts, graph, plan);
    for (member, text) in relocated.files {
        draft.set(&member, Patched::from_bytes(text));
    }
    for (link, target) in relocated.links {
        draft.links.insert(graph.layout.member(&link), target);
    }
}

/// An archive gets a document even if nothing is bundled, and a wheel does not.
fn add_sbom(
    draft: &mut Draft,
    graph: &Graph,
    plan: &Plan,
    archive_name: &str,
    machine: &dyn Machine,
) -> Result<(), Error> {
    let (layout, facts) = (graph.layout, draft.facts);
    let member = sbom::member_name(layout);
    let has_one = facts.members().any(|it| it.name == member);
    if plan.copies.is_empty() && (has_one || layout.is_wheel()) {
        return Ok(());
    }
    let earlier = if has_one {
        read(draft, &member)?
    } else {
        Vec::new()
    };
    let origins = Vec::from_iter(
        plan.copies
            .iter()
            .map(|copy| graph.binaries[copy.index].label()),
    );
    let owners = owners::of(&origins, machine)?;
    draft.hash_changed_files()?;
    let mut components = Vec::new();
    for (copy, origin) in plan.copies.iter().zip(origins) {
        components.push(sbom::Component {
            path: &copy.path,
            sha256: draft.file(&layout.member(&copy.path))?.checksums()?.sha256,
            origin,
            original_sha256: graph.binaries[copy.index].code.sha256,
            owner: owners.get(origin),
        });
    }
    let name = layout.project().unwrap_or(archive_name);
    draft.set(
        &member,
        Patched::from_bytes(sbom::document(layout, name, &components, &earlier)),
    );
    Ok(())
}
