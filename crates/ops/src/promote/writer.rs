//! Turns a night's files into those of a release, on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use nightwheel_channel::format::FileRecord;
use nightwheel_channel::{Incoming, Provenance, Snapshot};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{DebugFile, Digest, FileKind, FileName, Key};
use nightwheel_package::archive::Headers;
use nightwheel_package::stamp::{self as package, Package, ReleaseVersions, Siblings};
use serde_json::json;

use super::objections;
use super::request::PromoteRequest;
use crate::context::Context;
use crate::error::Error;
use crate::local::inputs::check_version_files;

const THREADS: usize = 2;
/// The most members that are named for one problem.
const MAX_LISTED: usize = 10;

pub(super) struct Writer<'a> {
    pub(super) context: &'a Context,
    pub(super) request: &'a PromoteRequest,
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) siblings: &'a Siblings,
    pub(super) versions: &'a ReleaseVersions,
    pub(super) scratch: &'a Path,
}

struct Written {
    file: Incoming,
    /// A sentence for each member that may state another version.
    mismatches: Vec<String>,
    /// The paths of the request's version files that it has.
    version_files: Vec<String>,
}

impl Writer<'_> {
    /// Writes each of `files` under its new name, and fetches its debug files. Fails if one may state another version.
    pub(super) fn write_all(
        &self,
        files: &[FileRecord],
        names: Vec<FileName>,
    ) -> Result<Vec<Incoming>, Error> {
        let pairs = Vec::from_iter(files.iter().zip(names));
        let written = in_parallel(&pairs, THREADS, |(file, name)| self.write(file, name))?;
        let found = Vec::from_iter(written.iter().flat_map(|it| it.version_files.clone()));
        check_version_files(&self.versions.files, &found)?;
        let mismatches = shortened(
            written
                .iter()
                .flat_map(|it| it.mismatches.clone())
                .collect(),
        );
        if !mismatches.is_empty() && !self.request.allow_version_mismatch {
            return Err(Error::VersionMismatch(mismatches));
        }
        for mismatch in mismatches {
            self.context.events.warn(mismatch);
        }
        let written = written.into_iter().zip(self.fetch_debug_files(files)?);
        let complete = |(mut written, debug_files): (Written, _)| {
            written.file.debug_files = debug_files;
            written.file
        };
        Ok(written.map(complete).collect())
    }

    /// Downloads one nightly, writes it as `name`, and warns of what is wrong with that.
    fn write(&self, file: &FileRecord, name: &FileName) -> Result<Written, Error> {
        let Self {
            context,
            request,
            snapshot,
            scratch,
            ..
        } = *self;
        let nightly = &file.listed;
        let copy = scratch.join(nightly.name.to_string());
        snapshot.download(nightly, &copy)?;
        let copy = file.copy_at(copy);
        let package = Package::release_of(&copy, nightly.date, name.clone(), self.versions)?;
        let mut written = package.write(None, self.siblings, &scratch.join("release"))?;
        written.variant.take_if(|_| request.no_local);

        let mismatches = self.check_versions(&package)?;
        let version_files = package.version_files_found()?;
        let requirements = match name.file_kind() {
            FileKind::Sdist => package::sdist_requirements(&written.path)?,
            FileKind::Wheel | FileKind::Archive => {
                Headers::parse(written.metadata.as_deref().unwrap_or_default()).all("Requires-Dist")
            }
        };
        let mut refusals = objections::pins_on_nightlies(&requirements);
        if name.file_kind().in_index() && !name.version().is_local() {
            refusals.extend(objections::refusals(&written, &requirements));
        }
        for why in refusals {
            context
                .events
                .warn(format!("`{name}` is not fit for PyPI: {why}"));
        }
        fs_err::remove_file(&copy.path)?;

        let links = snapshot.links()?;
        let uri = snapshot
            .ledger
            .site
            .public_url
            .as_ref()
            .map(|root| links.below(root, &nightly.key()));
        let provenance = Provenance {
            runner: "promote".into(),
            parameters: json!({ "date": request.night, "version": name.version() }),
            inputs: vec![
                json!({ "name": nightly.name, "uri": uri, "digest": { "sha256": nightly.sha256 } }),
            ],
            started: context.channel.clock.now(),
        };
        Ok(Written {
            file: Incoming::released(written, request.night, &provenance),
            mismatches,
            version_files,
        })
    }

    /// Warns of the versions that no promotion can reach, and returns a sentence for each of the others that stay.
    fn check_versions(&self, package: &Package) -> Result<Vec<String>, Error> {
        let name = &package.name;
        let old = package.members_with_old_version()?.into_iter().map(|old| {
            let member = old.member;
            match old.undated {
                Some(version) => format!(
                    "`{member}` in `{name}` still holds {version}; a version that is compiled in, or is in a header, is not replaced"
                ),
                None => format!(
                    "`{member}` in `{name}` still holds the nightly's date; only the whole version is replaced, and only in text"
                ),
            }
        });
        let (mut warnings, mut mismatches) = (Vec::from_iter(old), Vec::new());
        for doubt in package.version_doubts() {
            let sentence = format!("`{}` in `{name}` {}", doubt.path, doubt.problem);
            if doubt.is_out_of_reach {
                warnings.push(sentence);
            } else {
                mismatches.push(sentence);
            }
        }
        for warning in shortened(warnings) {
            self.context.events.warn(warning);
        }
        Ok(mismatches)
    }

    /// Returns the debug files of each of `files`. One that several share is downloaded once.
    fn fetch_debug_files(&self, files: &[FileRecord]) -> Result<Vec<Vec<DebugFile>>, Error> {
        let mut keys: Vec<BTreeSet<Key>> = Vec::new();
        for file in files {
            let manifest = self.snapshot.manifest_or_empty(file.listed.date)?;
            let mut own = manifest
                .symbols
                .get(&file.path)
                .cloned()
                .unwrap_or_default();
            // A record must not choose what is overwritten at the destination.
            own.retain(Key::is_debug_file);
            keys.push(own);
        }
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys.iter().flatten()));
        let fetched = in_parallel(&distinct, THREADS, |key| {
            let path = self.scratch.join(Digest::of(key.as_str()).to_string());
            self.snapshot
                .fetch_debug_file(key, path, &self.context.cancel)
        })?;
        let fetched = BTreeMap::from_iter(fetched.iter().flatten().map(|it| (&it.key, it)));
        let of_file = |keys: &BTreeSet<Key>| {
            let found = keys.iter().filter_map(|key| fetched.get(key).copied());
            found.cloned().collect()
        };
        Ok(keys.iter().map(of_file).collect())
    }
}

fn shortened(mut sentences: Vec<String>) -> Vec<String> {
    if sentences.len() > MAX_LISTED {
        let more = sentences.split_off(MAX_LISTED).len();
        sentences.push(format!("the same goes for {more} more"));
    }
    sentences
}
