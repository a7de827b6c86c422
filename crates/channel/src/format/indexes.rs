//! Which projects and variants the pip indexes have pages for.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{IndexScope, Page, ProjectName, Variant};
use serde::{Deserialize, Serialize};

use super::Listed;

/// The variants in which each project has had wheels.
///
/// Entries are never removed, so an index page can become empty but never disappears.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexes(BTreeMap<ProjectName, BTreeSet<Option<Variant>>>);

impl Indexes {
    /// Whether the project has had a wheel or a source distribution.
    pub fn has(&self, project: &ProjectName) -> bool {
        self.0.contains_key(project)
    }

    /// Whether the index for the variant `index` lists a wheel of `variant`.
    ///
    /// With no `index`, it is the default index, which lists the `default` variant. A wheel with no
    /// variant is in every index.
    pub fn shows(
        index: Option<&Variant>,
        default: Option<&Variant>,
        variant: Option<&Variant>,
    ) -> bool {
        match (variant, index) {
            (None, _) => true,
            (Some(variant), Some(index)) => variant == index,
            (Some(variant), None) => default.is_some_and(|default| default.same_as(variant)),
        }
    }

    /// Records that a project has a wheel of this variant. Returns whether that is new.
    pub fn add(&mut self, project: ProjectName, variant: Option<Variant>) -> bool {
        self.0.entry(project).or_default().insert(variant)
    }

    /// Adds the project and variant of a file, if the index lists its kind. Returns whether that
    /// changed anything.
    pub(crate) fn add_file(&mut self, file: &Listed) -> bool {
        file.name.file_kind().in_index() && self.add(file.name.project(), file.variant.clone())
    }

    /// Whether the project has had a wheel with no variant, or a source distribution.
    pub fn has_plain(&self, project: &ProjectName) -> bool {
        self.0
            .get(project)
            .is_some_and(|variants| variants.contains(&None))
    }

    pub(crate) fn all_projects(&self) -> impl Iterator<Item = &ProjectName> {
        self.0.keys()
    }

    /// Returns the variants of all projects.
    pub fn variants(&self) -> BTreeSet<&Variant> {
        self.0.values().flatten().flatten().collect()
    }

    /// Returns the variants in which a project has had wheels.
    pub fn variants_of(&self, project: &ProjectName) -> impl Iterator<Item = &Variant> {
        self.0.get(project).into_iter().flatten().flatten()
    }

    /// Returns the projects that an index lists. The arguments are those of [`Self::shows`].
    pub fn projects(
        &self,
        index: Option<&Variant>,
        default: Option<&Variant>,
    ) -> Vec<&ProjectName> {
        let shown = |variants: &BTreeSet<Option<Variant>>| {
            variants
                .iter()
                .any(|v| Self::shows(index, default, v.as_ref()))
        };
        self.0
            .iter()
            .filter(|(_, variants)| shown(variants))
            .map(|(project, _)| project)
            .collect()
    }

    /// Returns the projects that would lose their wheels in `simple/`, with none to replace them,
    /// if the default variant changed from `current` to `wanted`.
    pub fn emptied_by(
        &self,
        current: Option<&Variant>,
        wanted: Option<&Variant>,
    ) -> Vec<&ProjectName> {
        let has = |project: &ProjectName, default: Option<&Variant>| {
            default.is_some_and(|default| {
                self.variants_of(project)
                    .any(|variant| variant.same_as(default))
            })
        };
        self.0
            .keys()
            .filter(|project| has(project, current) && !has(project, wanted))
            .collect()
    }

    /// Returns `wanted` as the next default variant, or `current` if the change would empty a
    /// project's page in `simple/`.
    pub(crate) fn safe_default(
        &self,
        current: Option<&Variant>,
        wanted: Option<&Variant>,
    ) -> Option<Variant> {
        if self.emptied_by(current, wanted).is_empty() {
            wanted.cloned()
        } else {
            current.cloned()
        }
    }

    /// Returns every page of the indexes of a scope. The default index has a page for every
    /// project, so that changing the default variant deletes no page.
    pub fn pages(&self, scope: IndexScope) -> Vec<Page> {
        let page = |variant, project| Page::index(scope, variant, project);
        let mut pages = vec![page(None, None)];
        pages.extend(self.0.keys().map(|project| page(None, Some(project))));
        for variant in self.variants() {
            pages.push(page(Some(variant), None));
            for project in self.projects(Some(variant), None) {
                pages.push(page(Some(variant), Some(project)));
            }
        }
        pages
    }
}
