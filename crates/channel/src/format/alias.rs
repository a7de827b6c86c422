//! `[[alias]]`: a further address for what a channel holds. The comments on its keys are the text of the config reference.

use std::collections::BTreeSet;

use nightwheel_core::{
    AliasPath, ArchiveFormat, Key, Page, PathValues, Platform, ProjectName, Variant,
};
use serde::{Deserialize, Serialize};

use super::Listed;

/// `[[alias]]`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alias {
    /// Where it is below the store's root, or `.` for the root. With `{variant}`, `{date}` or `{commit}` there is one copy for each value. This key is required.
    pub path: AliasPath,
    /// What is there: an index in HTML, one page of links for `--find-links`, an index in JSON, or a copy of the newest archive.
    #[serde(default)]
    pub form: AliasForm,
    /// Takes only this variant's files, and those that have none. By default a page lists every variant, and `latest` takes the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    /// Takes only the files of this project or archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    /// Takes only the files that run on this platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
}

/// What an alias puts at its path.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AliasForm {
    #[default]
    Simple,
    Links,
    Json,
    Latest,
}

/// What an alias would put at a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AliasRole {
    /// An index's list of projects.
    Projects,
    /// A project's page in an index.
    Project,
    Links,
    Archive,
}

impl Alias {
    /// Returns the format that its path's extension names.
    pub fn archive_format(&self) -> Option<ArchiveFormat> {
        self.path.filled(&PathValues::default()).archive_format()
    }

    pub(crate) fn has_project(&self, project: &ProjectName) -> bool {
        self.project.as_ref().is_none_or(|own| own == project)
    }

    /// Whether it takes the file, whatever its variant.
    pub(crate) fn takes(&self, file: &Listed) -> bool {
        let is_of_its_kind = match self.form {
            AliasForm::Latest => file.is_offered() && file.latest_format() == self.archive_format(),
            _ => file.name.file_kind().in_index() && !file.pruned,
        };
        is_of_its_kind && self.has_project_and_platform_of(file)
    }

    pub(crate) fn has_project_and_platform_of(&self, file: &Listed) -> bool {
        self.has_project(&file.name.project()) && self.platform.is_none_or(|it| file.runs_on(it))
    }

    /// Whether it is for the newest archive of this project, in this format.
    pub fn asks_for(&self, project: &ProjectName, format: ArchiveFormat) -> bool {
        self.form == AliasForm::Latest
            && self.has_project(project)
            && self.archive_format() == Some(format)
    }

    /// Returns the keys of a page of links at `path`. A path that does not end in `.html` is a folder.
    pub(crate) fn keys_of_links(path: Key) -> Vec<Key> {
        if path.is_html() {
            vec![path]
        } else {
            vec![path.index_page(), path]
        }
    }

    /// Returns each way in which it could have a page at `key`, given the right files.
    pub fn roles_of(&self, key: &Key) -> Vec<(AliasRole, PathValues)> {
        let key = key.clone().or_index_page();
        let role_of = |(values, rest): (PathValues, &str)| {
            let folder = Key(rest.to_owned()).directory();
            let is_own_page = rest == Page::Front.key().as_str();
            let role = match self.form {
                AliasForm::Latest => rest.is_empty().then_some(AliasRole::Archive),
                AliasForm::Links => (rest.is_empty() || is_own_page).then_some(AliasRole::Links),
                _ if is_own_page => (!self.path.is_root()).then_some(AliasRole::Projects),
                _ => {
                    let name = folder.as_ref()?.as_str().strip_suffix('/')?;
                    let project = name.parse::<ProjectName>().ok()?;
                    (project.as_str() == name && self.has_project(&project))
                        .then_some(AliasRole::Project)
                }
            };
            let is_its_variant = values
                .variant
                .iter()
                .zip(&self.variant)
                .all(|(a, b)| a.same_as(b));
            role.filter(|_| is_its_variant).map(|role| (role, values))
        };
        self.path
            .matches(&key)
            .into_iter()
            .filter_map(role_of)
            .collect()
    }
}

/// What `import --in-place` has found at the channel's addresses.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForeignObjects {
    /// The channel's pages whose places still hold someone else's. They are neither written nor deleted.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_alone: BTreeSet<Page>,
    /// The objects that an alias may overwrite once it has something to put there.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub claimed: BTreeSet<Key>,
}
