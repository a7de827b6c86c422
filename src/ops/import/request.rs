//! What an import is asked to do, and what it did.

use serde::Serialize;

use crate::model::{Events, FileName, Listed, Night, Pattern, ProjectName, describe};

pub(crate) struct ImportRequest {
    /// A URL, a folder or `s3://bucket/prefix`.
    pub(crate) source: String,
    /// With none, every project is taken.
    pub(crate) projects: Vec<Pattern>,
    /// The first night to take.
    pub(crate) since: Option<Night>,
    pub(crate) dry_run: bool,
}

impl ImportRequest {
    pub(super) fn includes(&self, project: &ProjectName) -> bool {
        self.projects.is_empty()
            || self
                .projects
                .iter()
                .any(|pattern| pattern.matches_project(project))
    }
}

/// What an import did, or in a dry run would do. It serializes as `nightwheel import --json` prints it.
#[derive(Default, Serialize)]
pub(crate) struct ImportReport {
    pub(crate) imported: Vec<ImportedFile>,
    /// How many files the channel had already.
    pub(crate) known: usize,
    /// How many were not fetched, because retention would delete them at once or has done so.
    pub(crate) expired: usize,
    /// The files that the channel had already, and that the source has yanked since.
    pub(crate) yanked: Vec<FileName>,
    pub(crate) failed: Vec<FailedFile>,
}

#[derive(Serialize)]
pub(crate) struct ImportedFile {
    pub(crate) name: FileName,
    pub(crate) date: Night,
    /// A dry run does not always know it.
    pub(crate) size: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct FailedFile {
    pub(crate) name: String,
    pub(crate) error: String,
}

impl ImportReport {
    pub(super) fn add(&mut self, file: &Listed) {
        self.imported.push(ImportedFile {
            name: file.name.clone(),
            date: file.date,
            size: Some(file.size).filter(|size| *size > 0),
        });
    }

    pub(super) fn fail(
        &mut self,
        name: impl std::fmt::Display,
        error: &dyn miette::Diagnostic,
        events: &Events,
    ) {
        let (name, error) = (name.to_string(), describe(error));
        events.error(format!("`{name}` was not imported: {error}"));
        self.failed.push(FailedFile { name, error });
    }
}
