//! What a promotion is asked to do, and what it did.

use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

use crate::model::{
    Digest, FileName, Listed, Night, ParseError, Pattern, ProjectName, Variant, Version,
    parse_version,
};

pub(crate) struct PromoteRequest {
    pub(crate) night: Night,
    pub(crate) versions: Vec<VersionChoice>,
    /// With none, every project is taken.
    pub(crate) projects: Vec<Pattern>,
    /// The variant to take, beside the files that have none. By default all are taken.
    pub(crate) variant: Option<Variant>,
    /// Whether the versions lose their variant.
    pub(crate) no_local: bool,
    /// Whether to take a night that is incomplete, yanked, untested or of mixed commits.
    pub(crate) force: bool,
    pub(crate) destination: Destination,
}

pub(crate) enum Destination {
    Folder(PathBuf),
    /// The address of another channel's store.
    Channel(String),
}

/// `1.2.0` for every project, or `PROJECT=1.2.0` for one.
#[derive(Debug, Clone)]
pub(crate) struct VersionChoice {
    pub(super) project: Option<ProjectName>,
    pub(super) version: Version,
}

impl FromStr for VersionChoice {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (project, version) = text
            .split_once('=')
            .map_or((None, text), |(project, version)| (Some(project), version));
        let version = parse_version(version.trim_start_matches('='))?;
        if version.is_local() {
            return Err(ParseError::new(
                text,
                "a release's version",
                "leave out the `+` part, which comes from each file's variant",
            ));
        }
        let project = project.map(str::parse).transpose()?;
        Ok(Self { project, version })
    }
}

impl PromoteRequest {
    pub(super) fn includes(&self, file: &Listed) -> bool {
        let project = file.name.project();
        (self.projects.is_empty()
            || self
                .projects
                .iter()
                .any(|pattern| pattern.matches_project(&project)))
            && (self.variant.is_none() || file.is_in_index_of(self.variant.as_ref()))
    }

    /// Returns the version that is stated for this very project.
    pub(super) fn own_version(&self, project: &ProjectName) -> Option<&Version> {
        let choice = self
            .versions
            .iter()
            .rfind(|it| it.project.as_ref() == Some(project));
        choice.map(|it| &it.version)
    }

    pub(super) fn version_for(&self, project: &ProjectName) -> Option<&Version> {
        let for_all = self.versions.iter().rfind(|it| it.project.is_none());
        self.own_version(project).or(for_all.map(|it| &it.version))
    }
}

/// A file of the release.
#[derive(Serialize)]
pub(crate) struct PromotedFile {
    pub(crate) name: FileName,
    pub(crate) sha256: Digest,
    pub(crate) size: u64,
    /// The file that it was made from.
    pub(crate) nightly: FileName,
}
