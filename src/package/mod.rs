//! Turns what a build made into files to publish: proved, stamped with the night's version, and named.

mod archive;
mod folder_wheel;
mod gate;
mod pins;
mod wheel;

use std::path::Path;

pub use folder_wheel::wheel_from_folders;
pub use pins::Siblings;

use crate::inspect::archive::Container;
use crate::inspect::audit::{self, Expected, Finding};
use crate::inspect::binary::Depth;
use crate::inspect::facts::Facts;
use crate::model::{
    ArchiveFormat, ArchiveName, Artifact, BuildTag, Bump, FileName, Name, Needs, Night, ParseError,
    Platform, Revision, Variant, Version, WheelName, nightly_version,
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("`{file}` cannot be published{}", gate::list(findings))]
    Refused {
        file: String,
        findings: Vec<Finding>,
        #[help]
        hint: String,
    },
    #[error("`{0}` holds no files")]
    #[diagnostic(help("check that the build installs into it, and any `include` and `exclude`"))]
    Empty(String),
    #[error("`{0}` is not a wheel, a folder, or a zip or tar archive")]
    #[diagnostic(help("put a single file in a folder, and give that"))]
    NotAPackage(String),
    #[error(transparent)]
    Name(#[from] ParseError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Read(#[from] crate::inspect::archive::Error),
    #[error("cannot write a package: {0}")]
    #[diagnostic(help("check the work folder's free space"))]
    Io(#[from] std::io::Error),
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Io(error.into())
    }
}

/// What makes a file one night's.
#[derive(Debug, Clone)]
pub struct Stamp {
    pub night: Night,
    pub commit: Option<Revision>,
    /// Takes the place of the file's own version.
    pub base: Option<Version>,
    pub bump: Bump,
    pub keep_version: bool,
    pub expected: Expected,
}

/// An archive's name and version, which its contents do not say.
#[derive(Debug, Clone)]
pub struct Identity {
    pub name: Name,
    pub version: Version,
    pub format: Option<ArchiveFormat>,
}

/// A wheel, archive or folder that has passed the audit, and the name that it gets.
pub struct Package {
    container: Container,
    facts: Facts,
    pub name: FileName,
    /// The version before stamping.
    pub original: Version,
    pub platform: Platform,
    pub variant: Option<Variant>,
    pub warnings: Vec<String>,
    needs: Needs,
    stamp: Stamp,
}

impl Package {
    /// Audits a wheel, or with an `identity`, an archive or folder.
    pub fn prepare(
        container: Container,
        identity: Option<Identity>,
        stamp: Stamp,
    ) -> Result<Self, Error> {
        let label = container
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let version = |own: &Version| {
            let base = stamp.base.as_ref().unwrap_or(own);
            if stamp.keep_version {
                base.clone()
            } else {
                nightly_version(
                    base,
                    stamp.bump,
                    stamp.night,
                    stamp.expected.variant.as_ref(),
                )
            }
        };
        let facts = Facts::gather(
            &container,
            Depth {
                cpu: stamp.expected.require.cpu.is_some(),
                exports: false,
            },
        )?;
        // A folder is no wheel, whatever its name.
        if facts.format == crate::inspect::archive::Format::Single
            || (identity.is_none() && !facts.is_wheel())
        {
            return Err(Error::NotAPackage(label));
        }
        if facts
            .entries
            .iter()
            .all(|entry| entry.member.kind == crate::inspect::archive::Kind::Folder)
        {
            return Err(Error::Empty(label));
        }
        let report = audit::judge(&facts, &stamp.expected);
        let gate::Passed { tags, warnings } =
            gate::pass(&report, &stamp.expected, identity.is_none())?;
        let platform = tags
            .iter()
            .find_map(crate::model::PlatformTag::platform)
            .unwrap_or(Platform::Any);
        let platform = if platform == Platform::Any {
            platform
        } else {
            report
                .fitting
                .as_ref()
                .and_then(crate::model::PlatformTag::platform)
                .unwrap_or(platform)
        };
        let (name, original) = if let Some(Identity {
            name,
            version: own,
            format,
        }) = identity
        {
            let format = format.unwrap_or(ArchiveFormat::usual_for(platform));
            (
                FileName::Archive(ArchiveName {
                    name,
                    version: version(&own),
                    build: None,
                    tag: tags[0].clone(),
                    format,
                }),
                own,
            )
        } else {
            let own: WheelName = label.parse()?;
            (
                FileName::Wheel(WheelName {
                    version: version(&own.version),
                    platforms: tags,
                    ..own.clone()
                }),
                own.version,
            )
        };
        // Records hold names as text, so a name must read back as itself.
        if name.to_string().len() > 240 || name.to_string().parse::<FileName>()? != name {
            return Err(ParseError::new(
                &name.to_string(),
                "a usable name",
                "it is too long, or its end could be read as a build number",
            )
            .into());
        }
        let variant = stamp.expected.variant.clone();
        Ok(Self {
            container,
            facts,
            name,
            original,
            platform,
            variant,
            warnings,
            needs: report.needs,
            stamp,
        })
    }

    /// Writes the file into `folder`, with `build` as its build number if one is given.
    pub fn write(
        &self,
        build: Option<BuildTag>,
        siblings: &Siblings,
        folder: &Path,
    ) -> Result<Artifact, Error> {
        let name = build.map_or_else(
            || self.name.clone(),
            |build| self.name.with_build(Some(build)),
        );
        fs_err::create_dir_all(folder)?;
        let path = folder.join(name.to_string());
        let ((sha256, size), metadata) = match &name {
            FileName::Wheel(wheel) => wheel::write(self, wheel, siblings, &path)
                .map(|(digest, metadata)| (digest, Some(metadata)))?,
            FileName::Archive(archive) => (archive::write(self, archive, &path)?, None),
        };
        if let Some(finding) = self
            .stamp
            .expected
            .require
            .check_size(&name.to_string(), size)
        {
            return Err(gate::refusal(&name.to_string(), vec![finding]));
        }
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
            requires_python: metadata
                .as_ref()
                .and_then(|metadata| metadata.get("Requires-Python"))
                .filter(|text| !text.is_empty()),
            pins: metadata.as_ref().map(pins::of).unwrap_or_default(),
            metadata: metadata
                .as_ref()
                .map(crate::inspect::archive::Headers::to_bytes),
            needs: self.needs.clone(),
        })
    }
}
