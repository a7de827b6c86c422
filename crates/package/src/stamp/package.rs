//! A file that has passed the audit: how it gets its name, and how it is written.

use std::path::Path;

use nightwheel_core::{
    Artifact, BuildTag, DebugFile, Digest, FileKind, FileName, NameParts, Needs, Night, ParseError,
    Platform, ProjectName, Requirement, Variant, Version, date_in, is_worth_summarising,
    public_version, with_fix,
};

use super::build_info::{self, Nightly};
use super::contents;
use super::error::Error;
use super::input::{Input, OtherKind, TopFolder};
use super::kinds::{sdist, sdk, wheel};
use super::settings::{Stamp, Stamping};
use super::siblings::{self, Siblings};
use super::verdict::{Verdict, allowing_outside, check_kind};
use super::versions::{
    self, OldVersion, Release, ReleaseVersions, Rewriter, Subject, VersionDoubt, WrongVersion,
};
use crate::archive::{Container, Headers, base_name};
use crate::binary::Depth;
use crate::bundle::Reworked;
use crate::facts::Facts;
use crate::summary::{Line, SummaryWriter, wait_for_turn};

/// File systems allow 255 bytes, and a name must leave room for a suffix such as `.metadata`.
const MAX_NAME_BYTES: usize = 240;

/// A wheel, archive or folder that has passed the audit, with the name that it will be published under.
pub struct Package {
    container: Container,
    facts: Facts,
    /// The part of the summary that describes the binaries, if they have been audited.
    binaries: Option<Vec<u8>>,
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
    pub debug_files: Vec<DebugFile>,
    /// The digest of the contents of the file that this one is stamped from, which it shares.
    inherited_contents: Option<Digest>,
    top_folder: TopFolder,
    needs: Needs,
    has_bad_record: bool,
    stamp: Stamp,
    /// The version that the members hold. Unlike `original`, it is a stamped one if the file is stamped again.
    own_version: Version,
    /// The version that it had before [`Self::into_fix`], which its build may have written into it.
    told_version: Option<Version>,

    /// Set if the file is to be written as a release.
    release: Option<(Nightly, Release)>,
}

impl Package {
    /// Reads and audits `contents` as the kind of file that `input` states, and chooses its published name.
    ///
    /// `contents` is a [`Container`], or what bundling has made of one.
    pub fn audit(
        contents: impl Into<Reworked>,
        input: Input,
        mut stamp: Stamp,
    ) -> Result<Self, Error> {
        let reworked: Reworked = contents.into();
        stamp.expected = allowing_outside(&reworked, stamp.expected);
        let (input, earlier) = match input {
            Input::Earlier(file) => (Input::of_published(&file.name), Some(*file)),
            other => (other, None),
        };
        let depth = Depth {
            cpu: stamp.expected.require.cpu.is_some(),
            exports: true,
        };
        let _turn = wait_for_turn(reworked.container.path());
        let mut facts = Facts::gather(&reworked.container, depth)?;
        check_kind(&facts, input.is_wheel())?;
        let top_folder = match &input {
            Input::Archive(identity) => identity.top_folder.clone(),
            _ => TopFolder::default(),
        };
        let verdict = match input {
            Input::Sdist => Verdict::on_sdist(&facts, &stamp)?,
            input => Verdict::on_build(&mut facts, input, &stamp)?,
        };

        let name = match &earlier {
            Some(file) if file.was_numbered => verdict.name.with_build(None),
            _ => verdict.name,
        };
        let name = name.with_version(with_fix(name.version(), stamp.fix));
        check_name(&name)?;
        let was_told = date_in(&verdict.own_version) == Some(stamp.night)
            || public_version(&verdict.own_version) == public_version(name.version());
        let original = match (&earlier, &stamp.base) {
            (Some(file), _) => file.original.clone(),
            // The back end may have been told the stamped version already.
            (None, Some(base)) if was_told => base.clone(),
            (None, _) => verdict.own_version.clone(),
        };
        let (inherited_contents, debug_files) = match earlier {
            Some(file) => (file.contents, file.debug_files),
            None => (None, reworked.debug_files),
        };
        Ok(Self {
            container: reworked.container,
            facts,
            binaries: verdict.binaries,
            name,
            original,
            platform: verdict.platform,
            variant: verdict.variant,
            warnings: [verdict.warnings, reworked.warnings].concat(),
            debug_files,
            inherited_contents,
            top_folder,
            needs: verdict.needs,
            has_bad_record: verdict.has_bad_record,
            stamp,
            own_version: verdict.own_version,
            told_version: None,
            release: None,
        })
    }

    /// Opens the copy of a published file, to write it again under its own version. It is not audited a second time.
    pub fn reopen(file: &Artifact, night: Night) -> Result<Self, Error> {
        let container = Container::open(&file.path)?;
        Ok(Self {
            facts: Facts::gather(&container, Depth::default())?,
            container,
            binaries: None,
            name: file.name.clone(),
            original: file.original.clone(),
            platform: file.platform,
            variant: file.variant.clone(),
            warnings: Vec::new(),
            debug_files: Vec::new(),
            inherited_contents: file.contents,
            top_folder: TopFolder::Own,
            needs: file.needs.clone(),
            has_bad_record: false,
            stamp: Stamp {
                commit: file.commit.clone(),
                ..Stamp::new(night)
            },
            own_version: file.name.version().clone(),
            told_version: None,
            release: None,
        })
    }

    /// Opens the copy of the published file `nightly`, to write it as the release `name`.
    pub fn release_of(
        nightly: &Artifact,
        night: Night,
        name: FileName,
        versions: &ReleaseVersions,
    ) -> Result<Self, Error> {
        let mut package = Self::reopen(nightly, night)?;
        let release = Release::plan(&package.subject(), name.version(), versions)?;
        let origin = Nightly {
            name: nightly.name.clone(),
            sha256: nightly.sha256,
        };
        package.name = name;
        package.stamp.version_files.clone_from(&versions.files);
        package.release = Some((origin, release));
        Ok(package)
    }

    /// Returns the same package under a later fix of its version.
    pub fn into_fix(self, version: &Version) -> Result<Self, Error> {
        let name = self.name.with_version(version.clone());
        check_name(&name)?;
        Ok(Self {
            told_version: self.told_version.or(Some(self.name.version().clone())),
            name,
            ..self
        })
    }

    fn subject(&self) -> Subject<'_> {
        Subject {
            container: &self.container,
            facts: &self.facts,
            kind: self.name.file_kind(),
            project: self.name.project(),
            top: self.facts.top_folder(),
            own: &self.own_version,
            original: &self.original,
        }
    }

    fn rewriter(&self) -> Rewriter<'_> {
        Rewriter {
            subject: self.subject(),
            files: &self.stamp.version_files,
            stamped: self.name.version(),
            told: self.told_version.as_ref(),
            release: self.release.as_ref().map(|(_, release)| release),
        }
    }

    /// For a file of an earlier night, returns the members that would keep that night's version.
    pub fn members_with_old_version(&self) -> Result<Vec<OldVersion>, Error> {
        let is_sdist = self.name.file_kind() == FileKind::Sdist;
        // A source distribution does not record what its pins were before they were stamped.
        let pins = siblings::exact_requirements(&sdist::metadata_of(&self.facts));
        let own_date =
            date_in(&self.own_version).filter(|it| Some(*it) != date_in(self.name.version()));
        if is_sdist
            && self.release.is_none()
            && own_date.is_some()
            && pins.iter().any(|pin| date_in(&pin.version) == own_date)
        {
            return Ok(vec![OldVersion {
                member: "PKG-INFO".to_owned(),
                undated: None,
            }]);
        }
        let is_stamped = |path: &str| is_sdist && sdist::is_stamped(path);
        versions::members_with_old_version(&self.rewriter(), is_stamped)
    }

    /// For a release, returns the members that state a version which could not be made the release's.
    pub fn version_doubts(&self) -> &[VersionDoubt] {
        self.release.as_ref().map_or(&[], |(_, it)| &it.doubts)
    }

    /// For a wheel, returns the members from which Python would get another version than the published one.
    pub fn wrong_versions(&self) -> Result<Vec<WrongVersion>, Error> {
        if !self.name.is_wheel() {
            return Ok(Vec::new());
        }
        versions::wrong_versions(&self.rewriter())
    }

    /// Returns the paths of the stamp's version files in which it has a version to rewrite.
    pub fn version_files_found(&self) -> Result<Vec<String>, Error> {
        self.rewriter().files_found()
    }

    /// Returns a digest of what it holds, which is the same under every night's version.
    pub fn contents(&self) -> Result<Digest, Error> {
        match self.inherited_contents {
            Some(digest) => Ok(digest),
            None => contents::digest(&self.name, &self.facts, Some(&self.rewriter())),
        }
    }

    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// Returns the projects that the file requires, if stamping may change those requirements.
    pub fn required_projects(&self) -> Vec<ProjectName> {
        let fields = match self.name.file_kind() {
            _ if self.stamp.keep_version => Vec::new(),
            FileKind::Wheel => build_info::requirements_as_built(&self.facts),
            FileKind::Sdist => sdist::metadata_of(&self.facts).all("Requires-Dist"),
            FileKind::Archive => Vec::new(),
        };
        let requirements = fields.iter().flat_map(|field| Requirement::parse(field));
        requirements
            .map(|requirement| requirement.project)
            .collect()
    }

    /// Returns the libraries that it needs from outside, and that nobody has said will be there.
    pub fn undeclared_libraries(&self) -> impl Iterator<Item = &str> {
        let libraries = self.needs.external.iter().map(String::as_str);
        libraries.filter(|library| !self.stamp.expected.require.declares(library))
    }

    /// Whether it has a member with this file name, in any folder.
    pub fn holds(&self, name: &str) -> bool {
        let mut members = self.facts.members();
        members.any(|member| base_name(&member.name).eq_ignore_ascii_case(name))
    }

    /// Returns what the file really is, if it was given as an archive and is another kind of package.
    pub fn other_kind(&self) -> Option<OtherKind> {
        match self.name.file_kind() {
            FileKind::Wheel | FileKind::Sdist => None,
            FileKind::Archive => OtherKind::by_members(&self.facts),
        }
    }

    /// Writes the file into `folder`, with `build` as its build number if one is given. A large file that has been
    /// audited also gets its summary, at [`Artifact::summary_path`].
    ///
    /// A wheel's requirements on its `siblings` are changed to hold for their stamped versions.
    pub fn write(
        &self,
        build: Option<BuildTag>,
        siblings: &Siblings,
        folder: &Path,
    ) -> Result<Artifact, Error> {
        let mut summary = SummaryWriter::new()?;
        let file = self.write_and_list(build, siblings, folder, &mut summary)?;
        if let Some(binaries) = self
            .binaries
            .as_deref()
            .filter(|_| is_worth_summarising(file.size))
        {
            for requirement in
                Headers::parse(file.metadata.as_deref().unwrap_or_default()).all("Requires-Dist")
            {
                summary.add(&Line::Requires(requirement))?;
            }
            summary.add(&Line::End(file.sha256))?;
            fs_err::write(file.summary_path(), [binaries, &summary.finish()?].concat())?;
        }
        Ok(file)
    }

    /// Adds each member that it writes to `summary`.
    fn write_and_list(
        &self,
        build: Option<BuildTag>,
        siblings: &Siblings,
        folder: &Path,
        summary: &mut SummaryWriter,
    ) -> Result<Artifact, Error> {
        let name = match build {
            Some(build) => self.name.with_build(Some(build)),
            None => self.name.clone(),
        };
        let file_name = name.to_string();
        fs_err::create_dir_all(folder)?;
        let path = folder.join(&file_name);
        let stamping = Stamping {
            container: &self.container,
            facts: &self.facts,
            has_bad_record: self.has_bad_record,
            stamp: &self.stamp,
            version: &self.original,
            rewriter: self.rewriter(),
            platform: self.platform,
            variant: self.variant.as_ref(),
            nightly: self.release.as_ref().map(|(nightly, _)| nightly),
        };
        let mut metadata = None;
        let (sha256, size) = match name.parts() {
            NameParts::Wheel(name) => {
                let stamped = wheel::stamp(&stamping, name, siblings);
                let written = wheel::write(&stamping, name, &stamped, &path, summary)?;
                metadata = Some(stamped.metadata);
                written
            }
            NameParts::Sdist(name) => {
                let (written, stamped) = sdist::write(&stamping, name, siblings, &path)?;
                metadata = Some(stamped);
                written
            }
            NameParts::Archive(name) => {
                sdk::write(&stamping, name, &self.top_folder, &path, summary)?
            }
        };
        if let Some(finding) = self.stamp.expected.require.check_size(&file_name, size) {
            return Err(Error::refused(&file_name, vec![finding]));
        }
        let metadata = metadata.as_ref();
        Ok(Artifact {
            path,
            // A build may give other requirements than a `PKG-INFO` has, so installers are not told those.
            metadata: metadata.filter(|_| name.is_wheel()).map(Headers::to_bytes),
            name,
            original: self.original.clone(),
            sha256,
            size,
            unnumbered: None,
            contents: Some(self.contents()?),
            platform: self.platform,
            variant: self.variant.clone(),
            commit: self.stamp.commit.clone(),
            requires_python: metadata.and_then(requires_python),
            pins: metadata
                .map(siblings::exact_requirements)
                .unwrap_or_default(),
            needs: self.needs.clone(),
        })
    }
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

pub(super) fn requires_python(metadata: &Headers) -> Option<String> {
    metadata
        .get("Requires-Python")
        .filter(|text| !text.is_empty())
}
