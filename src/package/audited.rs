//! A file that has passed the audit: how it gets its name, and how it is written.

use std::path::Path;

use super::error::Error;
use super::input::{Identity, Input};
use super::original::Original;
use super::pins::{self, Siblings};
use super::stamp::Stamp;
use super::{archive, gate, wheel};
use crate::inspect::archive::{Container, Format, Headers, Kind};
use crate::inspect::audit;
use crate::inspect::binary::Depth;
use crate::inspect::facts::Facts;
use crate::model::{
    ArchiveFormat, ArchiveName, Artifact, BuildTag, FileName, Needs, ParseError, Platform, Variant,
    Version, WheelName,
};

/// File systems allow 255 bytes, and a name must leave room for a suffix such as `.metadata`.
const MAX_NAME_BYTES: usize = 240;

/// A wheel, archive or folder that has passed the audit, with the name that it will be published under.
pub struct Package {
    container: Container,
    facts: Facts,
    /// The name to publish under, with the stamped version and the tags that the gate chose.
    pub name: FileName,
    /// The version before stamping.
    pub original: Version,
    /// The platform that the file is listed under.
    pub platform: Platform,
    /// The variant that the file was built as, such as `cu126`.
    pub variant: Option<Variant>,
    /// Problems that do not stop the file from being published, as text for the user.
    pub warnings: Vec<String>,
    needs: Needs,
    stamp: Stamp,
}

impl Package {
    /// Reads and audits `container` as the kind of file that `input` states, and chooses its published name.
    pub(crate) fn audit(container: Container, input: Input, stamp: Stamp) -> Result<Self, Error> {
        let depth = Depth {
            cpu: stamp.expected.require.cpu.is_some(),
            exports: false,
        };
        let facts = Facts::gather(&container, depth)?;
        check_kind(&facts, &input)?;
        let report = audit::judge(&facts, &stamp.expected);
        let passed = gate::pass(&report, &stamp.expected.require, &input)?;

        let (name, original) = match input {
            Input::Wheel | Input::WheelFromFolders => {
                let own: WheelName = facts.file_name.parse()?;
                let name = WheelName {
                    version: stamp.version_for(&own.version),
                    platforms: passed.tags,
                    ..own
                };
                (FileName::Wheel(name), own.version)
            }
            Input::Archive(Identity {
                name,
                version,
                format,
            }) => {
                let name = ArchiveName {
                    name,
                    version: stamp.version_for(&version),
                    build: None,
                    tag: passed.tags[0].clone(),
                    format: format.unwrap_or(ArchiveFormat::usual_for(passed.platform)),
                };
                (FileName::Archive(name), version)
            }
        };
        check_name(&name)?;
        Ok(Self {
            container,
            facts,
            name,
            original,
            platform: passed.platform,
            variant: stamp.expected.variant.clone(),
            warnings: passed.warnings.iter().map(ToString::to_string).collect(),
            needs: report.needs,
            stamp,
        })
    }

    /// Writes the file into `folder`, with `build` as its build number if one is given.
    ///
    /// A wheel's exact requirements on its `siblings` are changed to their stamped versions.
    pub fn write(
        &self,
        build: Option<BuildTag>,
        siblings: &Siblings,
        folder: &Path,
    ) -> Result<Artifact, Error> {
        let name = match build {
            Some(build) => self.name.with_build(Some(build)),
            None => self.name.clone(),
        };
        let file_name = name.to_string();
        fs_err::create_dir_all(folder)?;
        let path = folder.join(&file_name);
        let original = Original {
            container: &self.container,
            facts: &self.facts,
            stamp: &self.stamp,
            platform: self.platform,
            variant: self.variant.as_ref(),
        };
        let mut metadata = None;
        let (sha256, size) = match &name {
            FileName::Wheel(name) => {
                let stamped = metadata.insert(wheel::stamped_metadata(&original, name, siblings));
                wheel::write(&original, name, stamped, &path)?
            }
            FileName::Archive(name) => archive::write(&original, name, &path)?,
        };
        if let Some(finding) = self.stamp.expected.require.check_size(&file_name, size) {
            return Err(Error::refused(&file_name, vec![finding]));
        }
        let metadata = metadata.as_ref();
        Ok(Artifact {
            path,
            name,
            original: self.original.clone(),
            sha256,
            size,
            unnumbered: None,
            platform: self.platform,
            variant: self.variant.clone(),
            commit: self.stamp.commit.clone(),
            requires_python: metadata.and_then(requires_python),
            pins: metadata.map(pins::exact_requirements).unwrap_or_default(),
            metadata: metadata.map(Headers::to_bytes),
            needs: self.needs.clone(),
        })
    }
}

/// Checks that the file is the kind of package that `input` states, and that it is not empty.
fn check_kind(facts: &Facts, input: &Input) -> Result<(), Error> {
    // A folder is not a wheel, even if it is named like one.
    if facts.format == Format::Single || (input.is_wheel() && !facts.is_wheel()) {
        return Err(Error::NotAPackage(facts.file_name.clone()));
    }
    if facts.members().all(|member| member.kind == Kind::Folder) {
        return Err(Error::Empty(facts.file_name.clone()));
    }
    Ok(())
}

/// Checks that `name` can be stored. Records hold names as text, so the text must parse back to the same name.
fn check_name(name: &FileName) -> Result<(), ParseError> {
    let text = name.to_string();
    if text.len() > MAX_NAME_BYTES || text.parse::<FileName>()? != *name {
        let why = "it is too long, or its end could be read as a build number";
        return Err(ParseError::new(&text, "a usable name", why));
    }
    Ok(())
}

fn requires_python(metadata: &Headers) -> Option<String> {
    metadata
        .get("Requires-Python")
        .filter(|text| !text.is_empty())
}
