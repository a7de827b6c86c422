//! Writes a wheel under its new name.
//!
//! Only the files that stamping changes are compressed again. Every other member is copied as it is stored.
//! The format is specified in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::path::Path;

use nightwheel_core::{Digest, PlatformTag, ProjectName, Requirement, WheelName};
use zip::ZipWriter;
use zip::write::{PreparedZipFile, SimpleFileOptions, ZipFileBuilder};

use super::build_info::{self, BuildInfo, Rewrite};
use super::error::Error;
use super::members::NOT_COPIED;
use super::original::Original;
use super::pins::{self, Dependent, Siblings};
use super::release;
use crate::archive::{self, Headers, Kind, Output, Record};
use crate::facts::Facts;
use crate::summary::{Line, SummaryWriter};

const COPY_BUFFER_BYTES: usize = 1 << 20;

/// The new contents of a file in `.dist-info`.
struct DistFile {
    name: &'static str,
    bytes: Vec<u8>,
}

/// The metadata of a stamped wheel.
pub(super) struct Stamped {
    pub(super) metadata: Headers,
    /// The contents of `nightly.json`. A wheel that keeps its version is not changed for this.
    info: Option<Vec<u8>>,
}

/// Gives the wheel's metadata its new version, and updates its requirements on `siblings`.
pub(super) fn stamp(original: &Original, name: &WheelName, siblings: &Siblings) -> Stamped {
    let mut metadata = headers_of(original.facts, "METADATA");
    metadata.set("Version", &[name.version.to_string()]);
    if original.stamp.keep_version {
        return Stamped {
            metadata,
            info: None,
        };
    }

    let dependent = Dependent {
        platform: original.platform,
        variant: original.variant,
    };
    let mut fields = match original.nightly {
        // A sibling that is not released with it must stay the nightly that it was tested with.
        Some(_) => pins::for_release(
            metadata.all("Requires-Dist"),
            build_info::requirements_as_built(original.facts),
            siblings,
        ),
        None => build_info::requirements_as_built(original.facts),
    };
    let mut rewrites = Vec::new();
    for field in &mut fields {
        if let Ok(requirement) = Requirement::parse(field)
            && let Some(published) = siblings.rewrite(&requirement, dependent)
        {
            let built = std::mem::replace(field, published.clone());
            rewrites.push(Rewrite { built, published });
        }
    }
    metadata.set("Requires-Dist", &fields);
    let info = BuildInfo {
        version: &name.version,
        original: original.version,
        date: original.stamp.night,
        commit: original.stamp.commit.as_ref(),
        variant: original.variant,
        requirements: rewrites,
        promoted_from: original.nightly,
    };
    if original.nightly.is_some() {
        release::complete_description(&mut metadata);
    }
    Stamped {
        metadata,
        info: Some(info.to_bytes()),
    }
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

/// Writes the wheel to `path` with the `stamped` metadata, and returns its digest and size.
pub(super) fn write(
    original: &Original,
    name: &WheelName,
    stamped: &Stamped,
    path: &Path,
    summary: &mut SummaryWriter,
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
    let mut replacements = vec![
        DistFile {
            name: "METADATA",
            bytes: stamped.metadata.to_bytes(),
        },
        DistFile {
            name: "WHEEL",
            bytes: retagged_wheel_file(facts, name).to_bytes(),
        },
    ];
    replacements.extend(stamped.info.clone().map(|bytes| DistFile {
        name: build_info::FILE_NAME,
        bytes,
    }));

    let is_unchanged = old_dist_info.eq_ignore_ascii_case(&renaming.new_dist_info)
        && !original.has_bad_record
        && facts
            .members()
            .all(|member| renaming.has_right_data_folder(&member.name))
        && ends_with_its_directory(original.container.path())?
        && facts.symlinks().is_empty()
        && replacements
            .iter()
            .all(|file| facts.dist_file(file.name) == Some(&file.bytes));
    if is_unchanged {
        for entry in &facts.entries {
            summary.add_member(&entry.member.name, &entry.member, entry.sha256)?;
        }
        return Ok(copy(original.container.path(), path)?);
    }
    rewrite(original, &renaming, &replacements, path, summary)
}

/// Whether nothing follows a zip file's last record. uv refuses a wheel that has anything there but a plain comment.
fn ends_with_its_directory(path: &Path) -> io::Result<bool> {
    let mut last_record = [0; 22];
    let mut file = fs_err::File::open(path)?;
    file.seek(io::SeekFrom::End(-22))?;
    file.read_exact(&mut last_record)?;
    Ok(last_record.starts_with(b"PK\x05\x06"))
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

    /// uv finds `.data` only under the very name that `.dist-info` has.
    fn has_right_data_folder(&self, member: &str) -> bool {
        let top = member.split('/').next().unwrap_or_default();
        !self.is_data_folder(top)
            || top.strip_suffix(".data") == self.old_dist_info.strip_suffix(".dist-info")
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
    summary: &mut SummaryWriter,
) -> Result<(Digest, u64), Error> {
    let mut zip = ZipWriter::new(Output::create(path)?);
    let mut record = Record::default();
    let mut list = |name: &str, sha256, size| -> Result<(), Error> {
        summary.add(&Line::Member(name.to_owned(), size, sha256))?;
        Ok(record.add(name, sha256, size)?)
    };
    // New members are compressed before they are added, so that the writer need not seek back to fill in their sizes.
    let options = SimpleFileOptions::default()
        .system(zip::System::Unix)
        .unix_permissions(0o644)
        .last_modified_time(archive::zip_time(original.stamp.night.midnight_utc()));

    // The specification recommends putting `.dist-info` last, so that it can be read from the end of the file.
    let mut files = files_to_copy(original.facts);
    files.retain(|file| {
        let is_replaced =
            |new: &DistFile| file.name.split_once('/') == Some((renaming.old_dist_info, new.name));
        !replacements.iter().any(is_replaced)
    });
    files.sort_by_key(|file| file.name.split('/').next() == Some(renaming.old_dist_info));
    let positions = Vec::from_iter(files.iter().map(|file| file.source_index));
    let mut source = None;
    archive::each_zip_file(original.container.path(), &positions, |nth, stored| {
        let file = &files[nth];
        let Some(name) = renaming.apply(file.name.to_string()) else {
            return Ok(());
        };
        let entry = &original.facts.entries[file.source_index];
        if original.version_files.may_include(&entry.member) {
            // A member that has been read can no longer be copied as it is stored, so this takes a second reader.
            let source = match &mut source {
                Some(source) => source,
                None => source.insert(archive::open_zip(original.container.path())?),
            };
            let mut content = source.by_index(file.source_index)?;
            let bytes = original
                .version_files
                .rewrite(&entry.member, &mut content)?;
            if Digest::of(&bytes) != entry.sha256 {
                list(&name, Digest::of(&bytes), bytes.len() as u64)?;
                let options = options.unix_permissions(entry.member.mode);
                zip.add_prepared_file(PreparedZipFile::from_data(name, options, &bytes)?)?;
                return Ok(());
            }
        }
        zip.raw_copy_file_rename(stored, &name)?;
        list(&name, entry.sha256, entry.member.size)
    })?;
    drop((files, positions, source));

    for file in replacements {
        let name = format!("{}/{}", renaming.new_dist_info, file.name);
        list(&name, Digest::of(&file.bytes), file.bytes.len() as u64)?;
        zip.add_prepared_file(PreparedZipFile::from_data(name, options, &file.bytes)?)?;
    }
    let name = format!("{}/RECORD", renaming.new_dist_info);
    let mut compressed = ZipFileBuilder::new(&name, options)?;
    io::copy(&mut record.into_reader(&name)?, &mut compressed)?;
    zip.add_prepared_file(compressed.finish()?)?;
    Ok(zip.finish()?.finish()?)
}

/// A file of the new wheel, before its top folder is renamed.
struct FileToCopy<'a> {
    name: Cow<'a, str>,
    /// The member of the old wheel that holds its bytes.
    source_index: usize,
}

/// Lists the files of the new wheel. Installers would write a symlink as a text file, so a link to a file
/// becomes a copy of that file, and a link to a folder becomes a copy of each file in that folder.
fn files_to_copy(facts: &Facts) -> Vec<FileToCopy<'_>> {
    let links = facts.symlinks();
    let resolve = |name: &str| archive::resolve(name, |link| links.get(link).copied());
    let index_of_file: HashMap<&str, usize> = facts
        .members()
        .enumerate()
        .filter(|(_, member)| member.kind == Kind::File && !links.is_empty())
        .map(|(index, member)| (member.name.as_str(), index))
        .collect();

    let mut files = Vec::new();
    let mut add = |name, source_index| files.push(FileToCopy { name, source_index });
    for (index, member) in facts.members().enumerate() {
        let target = match member.kind {
            Kind::File => {
                add(Cow::from(&member.name), index);
                continue;
            }
            Kind::Symlink(_) => resolve(&member.name),
            Kind::Folder | Kind::HardLink(_) | Kind::Special => None,
        };
        let Some(target) = target else { continue };
        if let Some(&index) = index_of_file.get(target.as_str()) {
            add(Cow::from(&member.name), index);
            continue;
        }
        for inner in facts.members() {
            if let Some(rest) = inner.name.strip_prefix(&target)
                && rest.starts_with('/')
                && let Some(real) = resolve(&inner.name)
                && let Some(&index) = index_of_file.get(real.as_str())
            {
                add(format!("{}{rest}", member.name).into(), index);
            }
        }
    }
    files
}
