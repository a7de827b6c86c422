//! Writes a wheel under its new name.
//!
//! Only `METADATA`, `WHEEL` and `RECORD` are compressed again. Every other member is copied as it is stored.
//! The format is specified in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use zip::ZipWriter;
use zip::write::{PreparedZipFile, SimpleFileOptions};

use super::error::Error;
use super::original::Original;
use super::pins::Siblings;
use crate::inspect::archive::{self, Headers, Kind, Output, Record};
use crate::inspect::facts::Facts;
use crate::model::{Digest, PlatformTag, ProjectName, WheelName};

const COPY_BUFFER_BYTES: usize = 1 << 20;
/// The files in `.dist-info` that are not copied. Three are written anew, and two would sign the old `RECORD`.
const NOT_COPIED: [&str; 5] = ["METADATA", "WHEEL", "RECORD", "RECORD.jws", "RECORD.p7s"];

/// The new contents of a file in `.dist-info`.
struct DistFile {
    name: &'static str,
    bytes: Vec<u8>,
}

/// Returns the wheel's `METADATA` with its new version, and with its exact requirements on `siblings` updated.
pub(super) fn stamped_metadata(
    original: &Original,
    name: &WheelName,
    siblings: &Siblings,
) -> Headers {
    let mut metadata = headers_of(original.facts, "METADATA");
    metadata.set("Version", &[name.version.to_string()]);
    if !original.stamp.keep_version {
        siblings.rewrite(&mut metadata, original.variant);
    }
    metadata
}

/// Returns the wheel's `WHEEL` with the tags and the build number of `name`.
fn retagged_wheel_file(facts: &Facts, name: &WheelName) -> Headers {
    let mut wheel = headers_of(facts, "WHEEL");
    let mut old_tags = wheel.all("Tag");
    let mut new_tags = name.tags();
    old_tags.sort();
    new_tags.sort();
    if old_tags != new_tags {
        wheel.set("Tag", &name.tags());
    }
    let build = name.build.as_ref().map(ToString::to_string);
    wheel.set("Build", build.as_slice());
    if name.platforms != [PlatformTag::Any] && facts.file_name.ends_with("-any.whl") {
        wheel.set("Root-Is-Purelib", &["false".into()]);
    }
    wheel
}

fn headers_of(facts: &Facts, file: &str) -> Headers {
    Headers::parse(facts.dist_file(file).unwrap_or_default())
}

/// Writes the wheel to `path` with `metadata` as its `METADATA`, and returns its digest and size.
pub(super) fn write(
    original: &Original,
    name: &WheelName,
    metadata: &Headers,
    path: &Path,
) -> Result<(Digest, u64), Error> {
    let facts = original.facts;
    let [old_dist_info] = facts.dist_infos()[..] else {
        return Err(Error::NotAPackage(facts.file_name.clone()));
    };
    let renaming = Renaming {
        project: &name.project,
        old_dist_info,
        new_dist_info: format!("{}.dist-info", name.stem()),
        new_data: format!("{}.data", name.stem()),
    };
    let replacements = [
        DistFile {
            name: "METADATA",
            bytes: metadata.to_bytes(),
        },
        DistFile {
            name: "WHEEL",
            bytes: retagged_wheel_file(facts, name).to_bytes(),
        },
    ];
    let is_unchanged = old_dist_info.eq_ignore_ascii_case(&renaming.new_dist_info)
        && facts.symlinks().is_empty()
        && replacements
            .iter()
            .all(|file| facts.dist_file(file.name) == Some(&file.bytes));
    if is_unchanged {
        return Ok(copy(original.container.path(), path)?);
    }
    rewrite(original, &renaming, &replacements, path)
}

/// Copies a file byte for byte, and returns its digest and size.
fn copy(from: &Path, to: &Path) -> io::Result<(Digest, u64)> {
    let mut output = Output::create(to)?;
    let mut input = io::BufReader::with_capacity(COPY_BUFFER_BYTES, fs_err::File::open(from)?);
    io::copy(&mut input, &mut output)?;
    output.finish()
}

/// The two top folders whose names contain the wheel's version.
struct Renaming<'a> {
    project: &'a ProjectName,
    old_dist_info: &'a str,
    new_dist_info: String,
    new_data: String,
}

impl Renaming<'_> {
    /// Returns the path of `member` in the new wheel, or `None` if it is not copied.
    fn apply(&self, member: String) -> Option<String> {
        let Some((top, rest)) = member.split_once('/') else {
            return Some(member);
        };
        if top == self.old_dist_info {
            if NOT_COPIED.contains(&rest) {
                return None;
            }
            return Some(format!("{}/{rest}", self.new_dist_info));
        }
        if self.is_data_folder(top) {
            return Some(format!("{}/{rest}", self.new_data));
        }
        Some(member)
    }

    /// Whether `folder` is this project's `NAME-VERSION.data`.
    fn is_data_folder(&self, folder: &str) -> bool {
        let stem = folder.strip_suffix(".data");
        let Some((project, _version)) = stem.and_then(|stem| stem.rsplit_once('-')) else {
            return false;
        };
        project
            .parse::<ProjectName>()
            .is_ok_and(|project| project == *self.project)
    }
}

fn rewrite(
    original: &Original,
    renaming: &Renaming,
    replacements: &[DistFile],
    path: &Path,
) -> Result<(Digest, u64), Error> {
    let mut source = archive::open_zip(original.container.path())?;
    let mut zip = ZipWriter::new(Output::create(path)?);
    let mut record = Record::default();

    // The specification recommends putting `.dist-info` last, so that it can be read from the end of the file.
    let mut files = files_to_copy(original.facts);
    files.sort_by_key(|file| file.name.split('/').next() == Some(renaming.old_dist_info));
    for file in files {
        let Some(name) = renaming.apply(file.name) else {
            continue;
        };
        let entry = &original.facts.entries[file.source_index];
        zip.raw_copy_file_rename(source.by_index_raw(file.source_index)?, &name)?;
        record.add(&name, entry.sha256, entry.member.size)?;
    }

    // These are compressed before they are added, so that the writer need not seek back to fill in their sizes.
    let options = SimpleFileOptions::default()
        .system(zip::System::Unix)
        .unix_permissions(0o644)
        .last_modified_time(archive::zip_time(original.stamp.night.midnight_utc()));
    for file in replacements {
        let name = format!("{}/{}", renaming.new_dist_info, file.name);
        record.add(&name, Digest::of(&file.bytes), file.bytes.len() as u64)?;
        zip.add_prepared_file(PreparedZipFile::from_data(name, options, &file.bytes)?)?;
    }
    let name = format!("{}/RECORD", renaming.new_dist_info);
    let record = record.finish(&name)?;
    zip.add_prepared_file(PreparedZipFile::from_data(name, options, &record)?)?;
    Ok(zip.finish()?.finish()?)
}

/// A file of the new wheel, before its top folder is renamed.
struct FileToCopy {
    name: String,
    /// The member of the old wheel that holds its bytes.
    source_index: usize,
}

/// Lists the files of the new wheel. Installers would write a symlink as a text file, so a link to a file
/// becomes a copy of that file, and a link to a folder becomes a copy of each file in that folder.
fn files_to_copy(facts: &Facts) -> Vec<FileToCopy> {
    let links = facts.symlinks();
    let resolve = |name: &str| archive::resolve(name, |link| links.get(link).copied());
    let index_of_file: HashMap<&str, usize> = facts
        .members()
        .enumerate()
        .filter(|(_, member)| member.kind == Kind::File)
        .map(|(index, member)| (member.name.as_str(), index))
        .collect();

    let mut files = Vec::new();
    let mut add = |name, source_index| files.push(FileToCopy { name, source_index });
    for (index, member) in facts.members().enumerate() {
        let target = match member.kind {
            Kind::File => {
                add(member.name.clone(), index);
                continue;
            }
            Kind::Symlink(_) => resolve(&member.name),
            Kind::Folder | Kind::HardLink(_) | Kind::Special => None,
        };
        let Some(target) = target else { continue };
        if let Some(&index) = index_of_file.get(target.as_str()) {
            add(member.name.clone(), index);
            continue;
        }
        for inner in facts.members() {
            if let Some(rest) = inner.name.strip_prefix(&target)
                && rest.starts_with('/')
                && let Some(real) = resolve(&inner.name)
                && let Some(&index) = index_of_file.get(real.as_str())
            {
                add(format!("{}{rest}", member.name), index);
            }
        }
    }
    files
}
