//! Collects a package's debug files, and finds those of Windows and macOS.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use nightwheel_core::{DebugFile, Key, LocalFile, Os};

use super::candidates::{Subject, candidates};
use super::elf::ElfCollector;
use crate::archive::{base_name, parent};
use crate::bundle::edit::{self, Patched, PdbReference};
use crate::bundle::error::Error;
use crate::bundle::machine::{Lookup, Machine};
use crate::bundle::working_copy::WorkingCopy;
use crate::write::HashedFile;

/// Where a dSYM keeps its debug information.
const DWARF_FOLDER: &str = ".dSYM/Contents/Resources/DWARF";

pub(crate) struct Collector<'a, 'd> {
    pub(crate) working: &'a mut WorkingCopy<'d>,
    pub(crate) machine: &'a dyn Machine,
    /// The folders that the user has named.
    pub(crate) folders: &'a [String],
    pub(crate) warnings: &'a mut Vec<String>,
}

/// The debug files that have been found, by their key.
type Found = BTreeMap<Key, Patched>;

impl Collector<'_, '_> {
    /// Changes the working copy, and writes each debug file into its scratch folder.
    pub(crate) fn collect(mut self, subjects: &[Subject], os: Os) -> Result<Vec<DebugFile>, Error> {
        self.working
            .unpack(subjects.iter().map(|subject| subject.member.as_str()))?;
        let earlier_warnings = self.warnings.len();
        let (found, advice) = match os {
            Os::Linux => (
                ElfCollector::new(self.working, self.machine, self.folders, self.warnings)
                    .collect(subjects)?,
                "compile with `-g`, and do not strip",
            ),
            Os::Windows => (
                self.find_pdbs(subjects)?,
                "link with `/DEBUG`, and name the PDBs' folder with `--search` or `symbols.search`",
            ),
            Os::MacOs => (
                self.find_dsyms(subjects)?,
                "run `dsymutil`, and name the dSYMs' folder with `--search` or `symbols.search`",
            ),
        };
        if found.is_empty() && !subjects.is_empty() && self.warnings.len() == earlier_warnings {
            self.warnings.push(format!(
                "no debug information was found for `{}`; {advice}",
                self.working.facts.file_name
            ));
        }
        let save = |(key, content): (Key, Patched)| {
            let path = self.working.scratch.join(key.as_str().replace('/', "-"));
            Ok(DebugFile {
                key,
                local: Some(save(&content, &path)?),
            })
        };
        found.into_iter().map(save).collect()
    }

    fn find_pdbs(&mut self, subjects: &[Subject]) -> Result<Found, Error> {
        let mut wanted = Vec::new();
        let mut lookups = Vec::new();
        for subject in subjects {
            let content = &self.working.file(&subject.member)?.content;
            let Some(reference) =
                edit::pdb_reference(content).map_err(Error::editing(&subject.member))?
            else {
                continue;
            };
            let path = reference.path.replace('\\', "/");
            // MinGW's linker writes a reference with no name, to serve as a build id.
            let Some(key) = Key::pdb(base_name(&path), reference.guid, reference.age) else {
                continue;
            };
            let linked_in = Some(parent(&path).to_owned()).filter(|folder| !folder.is_empty());
            for folder in self
                .folders
                .iter()
                .chain(&subject.folders)
                .chain(&linked_in)
            {
                let (folder, name) = (folder.clone(), base_name(&path).to_owned());
                lookups.push(Lookup {
                    folder,
                    name,
                    any_case: true,
                });
            }
            wanted.push((subject, key, reference));
        }
        let is_pdb = |name: &str| {
            name.rsplit('.')
                .next()
                .is_some_and(|end| end.eq_ignore_ascii_case("pdb"))
        };
        let candidates = candidates(self.working, self.machine, is_pdb, &lookups)?;
        let identities =
            Vec::from_iter(candidates.iter().map(|(_, content)| pdb_identity(content)));
        let mut found = Found::new();
        for (subject, key, PdbReference { path, guid, age }) in wanted {
            let mut matching = candidates
                .iter()
                .zip(&identities)
                .filter(|(_, identity)| **identity == Some((guid, age)));
            if let Some(((member, content), _)) = matching.next() {
                found.insert(key, content.clone());
                self.working.removed.extend(member.clone());
            } else if !subject.is_copy {
                self.warnings.push(format!(
                    "the PDB of `{}` was not found, or is from another build: `{path}`",
                    subject.member
                ));
            }
        }
        Ok(found)
    }

    fn find_dsyms(&mut self, subjects: &[Subject]) -> Result<Found, Error> {
        let mut uuids = Vec::new();
        let mut lookups = Vec::new();
        for Subject {
            member,
            name,
            folders,
            ..
        } in subjects
        {
            let slices = edit::slices_by_uuid(&self.working.file(member)?.content)
                .map_err(Error::editing(member))?;
            uuids.extend(slices.into_iter().map(|(uuid, _)| uuid));
            for folder in self.folders.iter().chain(folders) {
                let (folder, name) = (folder.clone(), format!("{name}{DWARF_FOLDER}/{name}"));
                lookups.push(Lookup {
                    folder,
                    name,
                    any_case: false,
                });
            }
        }
        let mut found = Found::new();
        for (member, content) in candidates(
            self.working,
            self.machine,
            |name| parent(name).ends_with(DWARF_FOLDER),
            &lookups,
        )? {
            // What cannot be read is not the dSYM of any binary.
            let mut slices = edit::slices_by_uuid(&content).unwrap_or_default();
            slices.retain(|(uuid, _)| uuids.contains(uuid));
            if let Some((stem, _)) = member
                .as_ref()
                .filter(|_| !slices.is_empty())
                .and_then(|name| name.split_once(DWARF_FOLDER))
            {
                let bundle = format!("{stem}.dSYM");
                let inside = self
                    .working
                    .facts
                    .members()
                    .filter(|it| Path::new(&it.name).starts_with(&bundle));
                self.working
                    .removed
                    .extend(inside.map(|it| it.name.clone()));
            }
            found.extend(
                slices
                    .into_iter()
                    .map(|(uuid, slice)| (Key::debug_file(&uuid), slice)),
            );
        }
        Ok(found)
    }
}

/// Returns a PDB's GUID and age as its binary states them, or `None` if it is not a PDB.
fn pdb_identity(content: &Patched) -> Option<([u8; 16], u32)> {
    let mut pdb = pdb2::PDB::open(std::fs::File::open(content.path()).ok()?).ok()?;
    let information = pdb.pdb_information().ok()?;
    // Tools that add to a PDB raise its own age. The linker's stays in the stream of debug information.
    let age = pdb
        .debug_information()
        .ok()?
        .age()
        .unwrap_or(information.age);
    Some((information.guid.to_bytes_le(), age))
}

fn save(content: &Patched, path: &Path) -> Result<LocalFile, Error> {
    let mut output = HashedFile::create(path)?;
    io::copy(&mut content.reader(), &mut output)?;
    output.flush()?;
    let (sha256, _size) = output.finish()?;
    let path = path.to_owned();
    Ok(LocalFile { path, sha256 })
}
