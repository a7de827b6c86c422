//! Collects the debug information of ELF files: what is still in them, and what was put into other files beforehand.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use nightwheel_core::Key;

use super::candidates::{Subject, candidates};
use crate::archive::{base_name, is_absolute, parent};
use crate::bundle::edit::{self, DebugLinks, Patched, Split, code_digest, dwarf_digest};
use crate::bundle::error::Error;
use crate::bundle::machine::{Lookup, Machine};
use crate::bundle::working_copy::WorkingCopy;

/// Where a distribution's packages of debug information put their files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// Whether two debug files with one key are for the same code. They may differ all the same, as when one binary
/// had its run path changed. Only an ELF file's build id can be chosen freely, so the others always are.
pub fn describe_same_code(first: &Path, second: &Path) -> std::io::Result<bool> {
    let digest = |path| std::io::Result::Ok(dwarf_digest(&Patched::open(path)?).ok());
    Ok(digest(first)? == digest(second)?)
}

/// The debug information of one binary.
struct Information<'s> {
    subject: &'s Subject,
    build_id: Vec<u8>,
    debug_file: Patched,
    links: DebugLinks,
    /// The binary without it, if it was in there.
    stripped: Option<Patched>,
    /// The member that it is, if it was split off beforehand.
    member: Option<String>,
}

pub(super) struct ElfCollector<'a, 'd> {
    working: &'a mut WorkingCopy<'d>,
    machine: &'a dyn Machine,
    folders: &'a [String],
    warnings: &'a mut Vec<String>,
    found: BTreeMap<Key, Patched>,
}

impl<'a, 'd> ElfCollector<'a, 'd> {
    pub(super) fn new(
        working: &'a mut WorkingCopy<'d>,
        machine: &'a dyn Machine,
        folders: &'a [String],
        warnings: &'a mut Vec<String>,
    ) -> Self {
        Self {
            working,
            machine,
            folders,
            warnings,
            found: BTreeMap::new(),
        }
    }

    /// Changes the working copy, and returns the debug files by their key.
    pub(super) fn collect(mut self, subjects: &[Subject]) -> Result<BTreeMap<Key, Patched>, Error> {
        let mut all = Vec::new();
        let mut stripped_before = Vec::new();
        let mut by_id = BTreeMap::<Vec<u8>, Vec<&Subject>>::new();
        for subject in subjects {
            let content = &self.working.file(&subject.member)?.content;
            let links = DebugLinks::read(content).map_err(Error::editing(&subject.member))?;
            if let Some(build_id) = &links.build_id {
                by_id.entry(build_id.clone()).or_default().push(subject);
            }
            if links.has_dwarf {
                all.extend(self.split(subject, links)?);
            } else if let Some(build_id) = links.build_id {
                stripped_before.push((subject, build_id, links.debug_link));
            }
        }
        all.extend(self.find_debug_files(stripped_before)?);
        for (build_id, subjects) in by_id.iter().filter(|(_, subjects)| subjects.len() > 1) {
            self.check_shared_id(build_id, subjects, &mut all)?;
        }
        self.find_shared_files(&all)?;
        self.find_packages(&all)?;
        for information in all {
            if let Some(stripped) = information.stripped {
                self.working.set(&information.subject.member, stripped);
            }
            self.take(
                Key::debug_file(&information.build_id),
                information.member,
                information.debug_file,
            );
        }
        Ok(self.found)
    }

    /// Publishes a debug file, and takes it out of the package if it is a member.
    fn take(&mut self, key: Key, member: Option<String>, content: Patched) {
        self.found.entry(key).or_insert(content);
        if let Some(member) = member {
            self.working.remove_with_links(member);
        }
    }

    fn split<'s>(
        &mut self,
        subject: &'s Subject,
        links: DebugLinks,
    ) -> Result<Option<Information<'s>>, Error> {
        let member = &subject.member;
        let mut keep = |why: &str| {
            self.warnings.push(format!(
                "`{member}` keeps its debug information, because {why}"
            ));
            Ok(None)
        };
        let Some(build_id) = links.build_id.clone() else {
            return keep("it has no build id; link it with `-Wl,--build-id`");
        };
        let mut content = self.working.file(member)?.content.clone();
        match edit::split_debug_information(&mut content).map_err(Error::editing(member))? {
            Split::NoDebugInformation => Ok(None),
            Split::HasPayload => keep("the bytes that were appended to it would move"),
            Split::Done(debug_file) => Ok(Some(Information {
                subject,
                build_id,
                debug_file,
                links,
                stripped: Some(content),
                member: None,
            })),
        }
    }

    /// Returns the folders in which a file that belongs to `subject` may lie.
    fn folders_for(&self, subject: &Subject) -> Vec<String> {
        let beside = subject
            .folders
            .iter()
            .flat_map(|it| [it.clone(), format!("{it}/.debug")]);
        self.folders.iter().cloned().chain(beside).collect()
    }

    /// Returns those of the candidates that are ELF files with a build id.
    fn identified(
        &mut self,
        names: &HashSet<String>,
        lookups: &[Lookup],
    ) -> Result<Vec<(Option<String>, Patched, DebugLinks)>, Error> {
        let files = candidates(
            self.working,
            self.machine,
            |name| names.contains(base_name(name)),
            lookups,
        )?;
        let identified = files.into_iter().filter_map(|(member, content)| {
            let links = DebugLinks::read(&content)
                .ok()
                .filter(|it| it.build_id.is_some())?;
            Some((member, content, links))
        });
        Ok(identified.collect())
    }

    /// Finds the debug files of binaries that were stripped, each of which comes with its build id and its debug link.
    fn find_debug_files<'s>(
        &mut self,
        binaries: Vec<(&'s Subject, Vec<u8>, Option<String>)>,
    ) -> Result<Vec<Information<'s>>, Error> {
        let (mut names, mut lookups) = (HashSet::new(), Vec::new());
        for (subject, build_id, debug_link) in &binaries {
            let usual = ["debug", "dbg"].map(|extension| format!("{}.{extension}", subject.name));
            let folders = self.folders_for(subject);
            for name in debug_link
                .iter()
                .map(|it| base_name(it).to_owned())
                .chain(usual)
            {
                lookups.extend(Lookup::in_each(&folders, &name));
                names.insert(name);
            }
            let (start, rest) = (hex::encode(&build_id[..1]), hex::encode(&build_id[1..]));
            let roots = [self.folders, &[SYSTEM_FOLDER.to_owned()]].concat();
            lookups.extend(Lookup::in_each(
                &roots,
                &format!(".build-id/{start}/{rest}.debug"),
            ));
            names.insert(format!("{rest}.debug"));
        }
        let files = self.identified(&names, &lookups)?;
        let mut found = Vec::new();
        for (subject, build_id, debug_link) in binaries {
            let mut matching = files.iter().filter(|(_, _, links)| {
                links.has_dwarf && links.build_id.as_ref() == Some(&build_id)
            });
            if let Some((member, content, links)) = matching.next() {
                found.push(Information {
                    subject,
                    build_id,
                    debug_file: content.clone(),
                    links: links.clone(),
                    stripped: None,
                    member: member.clone(),
                });
            } else if let Some(name) = debug_link.filter(|_| !subject.is_copy) {
                self.warnings.push(format!(
                    "the debug file of `{}` was not found, or is from another build: `{name}`",
                    subject.member
                ));
            }
        }
        Ok(found)
    }

    /// Takes the information for a build id out of `all` if the binaries that share that id differ. A debugger could not tell them apart.
    fn check_shared_id(
        &mut self,
        build_id: &[u8],
        subjects: &[&Subject],
        all: &mut Vec<Information>,
    ) -> Result<(), Error> {
        let (mut codes, mut descriptions) = (HashSet::new(), HashSet::new());
        for Information {
            subject,
            debug_file,
            ..
        } in all.iter().filter(|it| it.build_id == build_id)
        {
            descriptions.insert(dwarf_digest(debug_file).map_err(Error::editing(&subject.member))?);
        }
        for Subject { member, .. } in subjects.iter().filter(|_| !descriptions.is_empty()) {
            codes.insert(
                code_digest(&self.working.file(member)?.content).map_err(Error::editing(member))?,
            );
        }
        if codes.len() > 1 || descriptions.len() > 1 {
            all.retain(|it| it.build_id != build_id);
            let members = Vec::from_iter(subjects.iter().map(|it| it.member.as_str()));
            self.warnings.push(format!(
                "`{}` differ but all have the build id {}, so their debug information stays where it is; link them with `-Wl,--build-id=sha1`",
                members.join("`, `"),
                hex::encode(build_id)
            ));
        }
        Ok(())
    }

    /// Finds the files into which `dwz -m` has moved what several binaries had in common. Debuggers ask for them by their own build ids.
    fn find_shared_files(&mut self, all: &[Information]) -> Result<(), Error> {
        let (mut names, mut lookups, mut wanted) = (HashSet::new(), Vec::new(), BTreeMap::new());
        for Information { subject, links, .. } in all {
            let Some((path, build_id)) = &links.shared else {
                continue;
            };
            let folders = self.folders_for(subject);
            lookups.extend(Lookup::in_each(&folders, base_name(path)));
            if is_absolute(path) {
                lookups.extend(Lookup::in_each([&parent(path).to_owned()], base_name(path)));
            } else {
                lookups.extend(Lookup::in_each(&folders, path));
            }
            names.insert(base_name(path).to_owned());
            wanted.insert(build_id, (path, &subject.member));
        }
        let files = self.identified(&names, &lookups)?;
        for (build_id, (path, binary)) in wanted {
            match files.iter().find(|(_, _, links)| links.build_id.as_ref() == Some(build_id)) {
                Some((member, content, _)) => self.take(Key::debug_file(build_id), member.clone(), content.clone()),
                None => self.warnings.push(format!(
                    "part of the debug information of `{binary}` is in `{path}`, which was not found; name its folder with `--search` or `symbols.search`"
                )),
            }
        }
        Ok(())
    }

    /// Finds the DWARF package of each binary that was compiled with `-gsplit-dwarf`.
    fn find_packages(&mut self, all: &[Information]) -> Result<(), Error> {
        for Information {
            subject, build_id, ..
        } in all.iter().filter(|it| it.links.is_skeleton)
        {
            let name = format!("{}.dwp", subject.name);
            let lookups = Lookup::in_each(&self.folders_for(subject), &name);
            let beside = format!("{}.dwp", subject.member);
            let mut files = candidates(
                self.working,
                self.machine,
                |member| member == beside,
                &lookups,
            )?
            .into_iter();
            match files.next() {
                Some((member, content)) => self.take(Key::dwarf_package(build_id), member, content),
                None => self.warnings.push(format!(
                    "most of the debug information of `{}` is in `.dwo` files, which are not published; pack them with `llvm-dwp -e FILE -o {name}`",
                    subject.member
                )),
            }
        }
        Ok(())
    }
}
