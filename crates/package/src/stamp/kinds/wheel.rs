//! Writes a wheel under its new name.
//!
//! Only the files that stamping changes are compressed again. Every other member is copied as it is stored.
//! The format is specified in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::io::{self, Read, Seek};
use std::path::Path;

use nightwheel_core::{ArchiveFormat, Digest, PlatformTag, ProjectName, Requirement, WheelName};

use crate::archive::Headers;
use crate::facts::Facts;
use crate::stamp::build_info::{self, BuildInfo, Rewrite};
use crate::stamp::error::Error;
use crate::stamp::settings::Stamping;
use crate::stamp::siblings::{self, Dependent, Siblings};
use crate::summary::SummaryWriter;
use crate::write::{self, Draft, HashedFile, Packer};

const COPY_BUFFER_BYTES: usize = 1 << 20;

/// The new contents of a file in `.dist-info`.
struct DistFile {
    name: &'static str,
    bytes: Vec<u8>,
}

/// The metadata of a stamped wheel.
pub(crate) struct Stamped {
    pub(crate) metadata: Headers,
    /// The contents of `nightly.json`. A wheel that keeps its version is not changed for this.
    info: Option<Vec<u8>>,
}

/// Gives the wheel's metadata its new version, and updates its requirements on `siblings`.
pub(crate) fn stamp(stamping: &Stamping, name: &WheelName, siblings: &Siblings) -> Stamped {
    let mut metadata = headers_of(stamping.facts, "METADATA");
    metadata.set("Version", &[name.version.to_string()]);
    if stamping.stamp.keep_version {
        return Stamped {
            metadata,
            info: None,
        };
    }

    let dependent = Dependent {
        platform: stamping.platform,
        variant: stamping.variant,
    };
    let mut fields = match stamping.nightly {
        // A sibling that is not released with it must stay the nightly that it was tested with.
        Some(_) => siblings::for_release(
            metadata.all("Requires-Dist"),
            build_info::requirements_as_built(stamping.facts),
            siblings,
        ),
        None => build_info::requirements_as_built(stamping.facts),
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
        original: stamping.version,
        date: stamping.stamp.night,
        commit: stamping.stamp.commit.as_ref(),
        variant: stamping.variant,
        requirements: rewrites,
        promoted_from: stamping.nightly,
    };
    if stamping.nightly.is_some() {
        build_info::complete_description(&mut metadata);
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
pub(crate) fn write(
    stamping: &Stamping,
    name: &WheelName,
    stamped: &Stamped,
    path: &Path,
    summary: &mut SummaryWriter,
) -> Result<(Digest, u64), Error> {
    let facts = stamping.facts;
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
        && !stamping.has_bad_record
        && facts
            .members()
            .all(|member| renaming.has_right_data_folder(&member.name))
        && ends_with_its_directory(stamping.container.path())?
        && facts.symlinks().is_empty()
        && replacements
            .iter()
            .all(|file| facts.dist_file(file.name) == Some(&file.bytes));
    if is_unchanged {
        for entry in &facts.entries {
            summary.add_member(&entry.member.name, &entry.member, entry.sha256)?;
        }
        return Ok(copy(stamping.container.path(), path)?);
    }
    let packer = Packer::create(
        path,
        ArchiveFormat::Zip,
        stamping.stamp.night.midnight_utc(),
    )?;
    write::write(
        draft(stamping, &renaming, replacements),
        packer,
        &mut |name, member, sha256| summary.add_member(name, member, sha256),
    )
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
    let mut output = HashedFile::create(to)?;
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
    /// Returns the path of `member` in the new wheel, if it is in one of the two.
    fn apply(&self, member: &str) -> Option<String> {
        let (top, rest) = member.split_once('/')?;
        if top == self.old_dist_info {
            return Some(format!("{}/{rest}", self.new_dist_info));
        }
        self.is_data_folder(top)
            .then(|| format!("{}/{rest}", self.new_data))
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

fn draft<'a>(
    stamping: &'a Stamping,
    renaming: &Renaming,
    replacements: Vec<DistFile>,
) -> Draft<'a, Error> {
    // Installers would write a symlink as a text file.
    let mut draft = Draft::of_files(stamping.container, stamping.facts);
    draft.rewrite(&stamping.rewriter);
    // PyPI refuses a wheel in which a member has a comment.
    if stamping.nightly.is_some() {
        draft.drop_comments();
    }
    draft.remove(|name| {
        replacements
            .iter()
            .any(|new| name.split_once('/') == Some((renaming.old_dist_info, new.name)))
    });
    // The specification recommends putting `.dist-info` last, so that it can be read from the end of the file.
    draft.move_to_end(|name| name.split('/').next() == Some(renaming.old_dist_info));
    draft.rename(|name| renaming.apply(name));
    for file in replacements {
        draft.add_bytes(
            format!("{}/{}", renaming.new_dist_info, file.name),
            file.bytes,
        );
    }
    draft.add_record(&renaming.new_dist_info);
    draft
}
