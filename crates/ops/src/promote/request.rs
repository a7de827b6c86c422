//! What a promotion is asked to do, and what it did.

use std::path::PathBuf;
use std::str::FromStr;

use nightwheel_channel::format::Listed;
use nightwheel_core::{
    Digest, FileName, Name, Night, ParseError, Pattern, ProjectName, Variant, Version,
    parse_version,
};
use nightwheel_package::stamp::VersionFile;
use serde::Serialize;

pub struct PromoteRequest {
    pub night: Night,
    pub versions: Vec<VersionChoice>,
    /// With none, every project is taken.
    pub projects: Vec<Pattern>,
    /// With none, the files of every recipe and of every upload are taken.
    pub recipes: Vec<Name>,
    /// The variant to take, beside the files that have none. By default all are taken.
    pub variant: Option<Variant>,
    /// Whether the versions lose their variant.
    pub no_local: bool,
    /// Whether to take a night that is incomplete, yanked, untested or of mixed commits.
    pub force: bool,
    /// The members that hold their package's version, beside those that are recognised.
    pub version_files: Vec<VersionFile>,
    /// Whether to take a file that may state another version than the release's.
    pub allow_version_mismatch: bool,
    pub destination: Destination,
}

pub enum Destination {
    Folder(PathBuf),
    /// The address of another channel's store.
    Channel(String),
}

/// `1.2.0` for every project, or `PROJECT=1.2.0` for one.
#[derive(Debug, Clone)]
pub struct VersionChoice {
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
pub struct PromotedFile {
    pub name: FileName,
    pub sha256: Digest,
    pub size: u64,
    /// The file that it was made from.
    pub nightly: FileName,
}
