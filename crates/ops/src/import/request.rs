//! What an import is asked to do, and what it did.

use std::collections::BTreeSet;

use nightwheel_core::{Events, FileName, Key, Night, Pattern, ProjectName, describe};
use serde::Serialize;

use crate::error::Error;

pub struct ImportRequest {
    /// A URL, a folder or `s3://bucket/prefix`. With none, the index in the store itself is adopted.
    pub source: Option<String>,
    /// With none, every project is taken.
    pub projects: Vec<Pattern>,
    /// The first night to take.
    pub since: Option<Night>,
    pub dry_run: bool,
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
pub struct ImportReport {
    pub imported: Vec<ImportedFile>,
    /// How many files the channel had already.
    pub known: usize,
    /// How many were not fetched, because retention would delete them at once or has done so.
    pub expired: usize,
    /// The files that the channel had already, and that the source has yanked since.
    pub yanked: Vec<FileName>,
    /// The files whose yanks the source has undone.
    pub unyanked: Vec<FileName>,
    /// The old pages that the channel writes from now on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taken_over: Vec<Key>,
    /// The files, projects, pages and logs that were not taken.
    pub failed: Vec<FailedFile>,
}

#[derive(Serialize)]
pub struct ImportedFile {
    pub name: FileName,
    pub date: Night,
    /// A dry run does not always know it.
    pub size: Option<u64>,
}

#[derive(Serialize)]
pub struct FailedFile {
    pub name: String,
    pub error: String,
}

impl ImportReport {
    pub(super) fn add(&mut self, name: &FileName, date: Night, size: Option<u64>) {
        self.imported.push(ImportedFile {
            name: name.clone(),
            date,
            size,
        });
    }

    /// Reports each `--project` that matches none of the source's `projects`, unless its page has failed already.
    pub(super) fn fail_unmatched(
        &mut self,
        request: &ImportRequest,
        projects: &BTreeSet<ProjectName>,
        events: &Events,
    ) {
        for pattern in &request.projects {
            let failed = self.failed.iter().filter_map(|it| it.name.parse().ok());
            if !projects
                .iter()
                .cloned()
                .chain(failed)
                .any(|it| pattern.matches_project(&it))
            {
                self.fail(pattern.as_str(), &Error::NoSuchProject, events);
            }
        }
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
