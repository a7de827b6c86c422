//! Bundling one package, from top to bottom.

use std::path::Path;

use nightwheel_core::{ArchiveFormat, Os, Platform, PlatformTag, Timestamp};

use super::binary::BinaryOrigin;
use super::edit::{self, Patched, Payload};
use super::error::Error;
use super::find::finder::Finder;
use super::find::graph::Graph;
use super::machine::Machine;
use super::placement::{self, Placed, Plan};
use super::request::{BundledLibrary, Request, Reworked};
use super::symbols::{Collector, Subject};
use super::working_copy::WorkingCopy;
use super::{python, sbom, sdk};
use crate::archive::{Container, Format, Kind, base_name, parent};
use crate::audit::{self, Code, Finding, TagInName};
use crate::binary::Depth;
use crate::facts::Facts;
use crate::loader::layout::{Layout, without_root};
use crate::write::{self, Packer};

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
        return Ok(Reworked::from(container));
    }
    let facts = Facts::gather(&container, Depth::default())?;
    let report = audit::judge(&facts, request.expected, TagInName::Claimed);
    let is_damage = |finding: &Finding| finding.is_error() && DAMAGE.contains(&finding.code);
    let platform = report.fitting.as_ref().and_then(PlatformTag::platform);
    let is_sound =
        !report.findings.iter().any(is_damage) && facts.members().any(|it| it.kind == Kind::File);
    let Some(platform) = platform.filter(|_| is_sound) else {
        return Ok(Reworked::from(container));
    };

    if let (Platform::Any, Some(library)) = (platform, request.included.first()) {
        return Err(Error::IncludedInPure {
            file: facts.file_name,
            library: library.clone(),
        });
    }

    fs_err::create_dir_all(scratch)?;
    let scratch = tempfile::tempdir_in(scratch)?.keep();
    let layout = Layout::of(&facts);
    let mut working = WorkingCopy::new(&container, &facts, &scratch);
    let mut result = Reworked::from(container.clone());
    let mut graph = Graph::new(&facts, &layout, platform, request)?;
    let mut plan = Plan::default();
    if let Some(folders) = &request.libraries {
        let mut finder = Finder::new(machine, folders);
        finder.follow_needs(&mut graph)?;
        let needs = (!layout.is_wheel())
            .then(|| sdk::Needs::find(&container, &facts, &mut graph, &mut finder));
        let needs = needs.transpose()?;
        plan = placement::plan(&graph, &facts)?;
        result.bundled = add_copies(&mut working, &graph, &plan)?;
        if let Some(needs) = needs {
            result
                .bundled
                .extend(relocate_sdk(&mut working, &graph, &plan, &needs)?);
        }
    }
    // Debug information is split off first, so that it describes the files as they were linked.
    if let (Some(folders), Some(os)) = (&request.symbols, platform.os()) {
        let collector = Collector {
            working: &mut working,
            machine,
            folders,
            warnings: &mut result.warnings,
        };
        result.debug_files = collector.collect(&subjects(&graph, &plan), os)?;
    }
    if request.libraries.is_some() {
        relink(&mut working, &graph, &plan, &mut result.warnings)?;
        add_duplicates(&mut working, &graph, &plan)?;
        add_dll_searches(&mut working, &layout, &plan)?;
        add_sbom(
            &mut working,
            &layout,
            &result.bundled,
            &request.name,
            machine,
        )?;
    }
    result.warnings.append(&mut graph.warnings);
    result.warnings.append(&mut plan.warnings);
    result.outside = plan.outside;

    if working.is_changed()
        || (request.is_final && container.format().as_archive_format().is_none())
    {
        let path = scratch.join("result").join(&facts.file_name);
        fs_err::create_dir(scratch.join("result"))?;
        write_package(&working, &layout, platform, request, &path)?;
        result.container = container.at(&path)?;
    }
    Ok(result)
}

fn write_package(
    working: &WorkingCopy,
    layout: &Layout,
    platform: Platform,
    request: &Request,
    path: &Path,
) -> Result<(), Error> {
    /// The time of what is written: the start of 1980, which is the earliest that a zip file can hold.
    const TIME: Timestamp = Timestamp::from_timestamp_nanos(315_532_800_000_000_000);

    let prefix = match layout {
        Layout::Archive { top_folder: None } => format!("{}/", request.name),
        _ => String::new(),
    };
    let own = working.container.format();
    let packer = if request.is_final || own == Format::Zip {
        let format = own
            .as_archive_format()
            .unwrap_or(ArchiveFormat::usual_for(platform));
        Packer::create(path, format, TIME)?
    } else {
        Packer::create_plain_tar(path, TIME)?
    };
    write::write(working.draft(layout, &prefix)?, packer, &mut |_, _, _| {
        Ok(())
    })?;
    Ok(())
}

fn add_copies(
    working: &mut WorkingCopy,
    graph: &Graph,
    plan: &Plan,
) -> Result<Vec<BundledLibrary>, Error> {
    let mut bundled = Vec::new();
    for copy in &plan.copies {
        if let BinaryOrigin::Machine { found, .. } = &graph.binaries[copy.index].source {
            let member = graph.layout.member(&copy.path);
            working.set_executable(&member, Patched::open(&found.local)?);
            bundled.push(BundledLibrary {
                member,
                origin: found.origin.clone(),
                sha256: graph.binaries[copy.index].code.sha256,
            });
        }
    }
    for (link, target) in &plan.links {
        working
            .links
            .insert(graph.layout.member(link), target.clone());
    }
    Ok(bundled)
}

/// Lists the package's own binaries, and the copies.
fn subjects(graph: &Graph, plan: &Plan) -> Vec<Subject> {
    let own = graph
        .members()
        .map(|(_, binary)| (binary, binary.label().to_owned()));
    let copies = plan
        .copies
        .iter()
        .map(|copy| (&graph.binaries[copy.index], graph.layout.member(&copy.path)));
    let subjects = own.chain(copies).map(|(binary, member)| Subject {
        member,
        name: base_name(binary.label()).to_owned(),
        folders: binary.origins.clone(),
        is_copy: !binary.is_member(),
    });
    subjects.collect()
}

fn relink(
    working: &mut WorkingCopy,
    graph: &Graph,
    plan: &Plan,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let changed = || {
        plan.members
            .iter()
            .chain(&plan.copies)
            .filter(|it| !it.changes.changes_nothing())
    };
    working.unpack(changed().map(|placed| graph.binaries[placed.index].label()))?;
    for Placed {
        index,
        path,
        changes,
    } in changed()
    {
        let binary = &graph.binaries[*index];
        let (member, has_moved) = match &binary.source {
            BinaryOrigin::Member { name, path: own } => (name.clone(), own != path),
            BinaryOrigin::Machine { .. } => (graph.layout.member(path), false),
        };
        let mut content = working.file(&member)?.content.clone();
        let edited = match graph.os {
            Os::Windows => edit::relink_pe(&mut content, changes),
            Os::MacOs => edit::relink_macho(&mut content, changes, base_name(path)),
            Os::Linux => edit::relink_elf(&mut content, changes),
        };
        if let Payload::Moved(length) = edited.map_err(Error::editing(binary.label()))? {
            warnings.push(format!(
                "`{member}` had {length} bytes appended to it, and still ends with them, but has grown; \
                 if it relies on its own size, bundle it before they are appended"
            ));
        }
        if has_moved {
            working.set_executable(&graph.layout.member(path), content);
            working.set_executable(
                &member,
                Patched::from_bytes(python::launcher(without_root(path))),
            );
        } else {
            working.set(&member, content);
        }
    }
    Ok(())
}

fn add_duplicates(working: &mut WorkingCopy, graph: &Graph, plan: &Plan) -> Result<(), Error> {
    let original = |index: &usize| graph.binaries[*index].label();
    working.unpack(plan.duplicates.values().map(original))?;
    for (path, index) in &plan.duplicates {
        let content = working.file(original(index))?.content.clone();
        working.set_executable(&graph.layout.member(path), content);
    }
    Ok(())
}

fn add_dll_searches(working: &mut WorkingCopy, layout: &Layout, plan: &Plan) -> Result<(), Error> {
    for member in working
        .facts
        .members()
        .filter(|member| member.name.ends_with("/__init__.py"))
    {
        let path = layout.installed(&member.name);
        if let Some(search) = plan.dll_searches.get(&path)
            && let Some(source) = search.add_to(&read(working, &member.name)?, parent(&path))
        {
            working.set(&member.name, Patched::from_bytes(source));
        }
    }
    Ok(())
}

fn read(working: &mut WorkingCopy, member: &str) -> Result<Vec<u8>, Error> {
    working.unpack([member])?;
    let content = &working.file(member)?.content;
    content
        .bytes(0, content.len())
        .map_err(Error::editing(member))
}

/// Changes an archive's config files, and returns the static libraries and headers that it adds for them.
fn relocate_sdk(
    working: &mut WorkingCopy,
    graph: &Graph,
    plan: &Plan,
    needs: &sdk::Needs,
) -> Result<Vec<BundledLibrary>, Error> {
    let relocated = sdk::relocate(working.facts, graph, plan, needs);
    for (member, text) in relocated.config_files {
        working.set(&member, Patched::from_bytes(text));
    }
    for (link, target) in relocated.links {
        working.links.insert(graph.layout.member(&link), target);
    }
    let mut added = Vec::new();
    for (path, found) in relocated.copies {
        let member = graph.layout.member(&path);
        working.set(&member, Patched::open(&found.local)?);
        added.push(BundledLibrary {
            sha256: working.file(&member)?.checksums()?.sha256,
            member,
            origin: found.origin,
        });
    }
    Ok(added)
}

/// An archive gets a document even if nothing is bundled, and a wheel does not.
fn add_sbom(
    working: &mut WorkingCopy,
    layout: &Layout,
    bundled: &[BundledLibrary],
    archive_name: &str,
    machine: &dyn Machine,
) -> Result<(), Error> {
    let member = sbom::member_name(layout);
    let has_one = working.facts.members().any(|it| it.name == member);
    if bundled.is_empty() && (has_one || layout.is_wheel()) {
        return Ok(());
    }
    let earlier = if has_one {
        read(working, &member)?
    } else {
        Vec::new()
    };
    // A package manager takes a while for each file, and there may be hundreds of headers.
    let libraries = bundled
        .iter()
        .filter(|it| !without_root(&layout.installed(&it.member)).contains("include/"));
    let origins = Vec::from_iter(libraries.map(|library| library.origin.as_str()));
    let owners = sbom::owners_of(&origins, machine)?;
    working.hash_changed_files()?;
    let mut components = Vec::new();
    for library in bundled {
        components.push(sbom::Component {
            path: layout.installed(&library.member),
            sha256: working.file(&library.member)?.checksums()?.sha256,
            origin: &library.origin,
            original_sha256: library.sha256,
            owner: owners.get(&library.origin),
        });
    }
    let name = layout.project().unwrap_or(archive_name);
    working.set(
        &member,
        Patched::from_bytes(sbom::document(layout, name, &components, &earlier)),
    );
    Ok(())
}
