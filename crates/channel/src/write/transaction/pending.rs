//! Works out which pages a commit affects, so that only those are rendered again.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{IndexScope, Night, Page, ProjectName, Variant};

use super::Transaction;
use crate::answers::retention::{Tenure, tenures};
use crate::format::{Indexes, Ledger, Listed, Manifest, NightEntry};

impl Transaction<'_> {
    /// Touches the pages that the change from `old` to `new` affects. `files` are the entries that
    /// differ between the two.
    pub(super) fn touch_night_pages(
        &mut self,
        old: Option<&Manifest>,
        new: &Manifest,
        files: &[Listed],
    ) {
        let night = new.date;
        self.touch([Page::Manifest(night), Page::Night(night)]);
        if !files.is_empty() {
            self.touch([Page::Sums(night)]);
        }
        for file in files {
            self.touch_file_in_night(file, new);
            let default = self.ledger.site.default_variant.as_ref();
            self.touch(index_pages_of(
                file,
                IndexScope::All,
                &self.ledger.indexes,
                default,
            ));
        }
        let old_borrowed = HashSet::<&Listed>::from_iter(old.iter().flat_map(|it| &it.borrowed));
        let new_borrowed = HashSet::from_iter(&new.borrowed);
        let borrowed = Vec::from_iter(old_borrowed.symmetric_difference(&new_borrowed).copied());
        for file in &borrowed {
            self.touch_file_in_night(file, new);
        }
        let projects = files.iter().chain(borrowed).map(|file| file.name.project());
        self.touch_complete_indexes(new, &projects.collect());
        // A project can join the default index without gaining a page.
        if old.is_none_or(|old| old.indexes != new.indexes) {
            self.touch([Page::index_root(IndexScope::Night(night))]);
        }
        if old.is_some_and(|old| old.default_variant != new.default_variant) {
            self.touch(new.indexes.pages(IndexScope::Night(night)));
        }
        let old_pages = old.map(Manifest::pages).unwrap_or_default();
        self.touch_added_and_removed(&old_pages, &new.pages());
    }

    /// Touches the night's index pages and its pointer that show `file`.
    fn touch_file_in_night(&mut self, file: &Listed, manifest: &Manifest) {
        if file.name.file_kind().in_latest() {
            self.touch([file.pointer(manifest.date)]);
        }
        let (scope, default) = (
            IndexScope::Night(manifest.date),
            manifest.default_variant.as_ref(),
        );
        self.touch(index_pages_of(file, scope, &manifest.indexes, default));
    }

    /// Touches the pages of the complete indexes that the night joins or leaves, or that list its `changed` projects.
    fn touch_complete_indexes(&mut self, manifest: &Manifest, changed: &BTreeSet<ProjectName>) {
        if !self.ledger.has_complete_index() {
            return;
        }
        let night = manifest.date;
        let ledgers = [&self.before.ledger, &self.ledger];
        let is_lent = ledgers
            .iter()
            .flat_map(|it| it.nights.values())
            .any(|it| it.relies_on.contains_key(&night));
        // Such a night's files may be listed although it is not whole.
        let has_exceptions = is_lent || ledgers.iter().any(|ledger| ledger.is_pruned(night));
        let is_newly_pruned = ledgers[0].is_pruned(night) != ledgers[1].is_pruned(night);
        let mut pages = self.ledger.indexes.pages(IndexScope::Complete);
        pages.retain(|page| {
            let Page::Index {
                variant,
                project: Some(project),
                ..
            } = page
            else {
                return false;
            };
            let variant = variant
                .as_ref()
                .or(self.ledger.site.default_variant.as_ref());
            let was_whole = self
                .before
                .ledger
                .nights
                .get(&night)
                .is_some_and(|it| it.is_whole(project, variant));
            let is_whole = !manifest
                .held_back
                .iter()
                .any(|wheels| wheels.has(project, variant));
            manifest.indexes.has(project)
                && (was_whole != is_whole
                    || is_newly_pruned
                    || (changed.contains(project) && (is_whole || has_exceptions)))
        });
        self.touch(pages);
    }

    /// Touches the pages that the changes to the ledger itself affect.
    pub(super) fn touch_channel_pages(&mut self) {
        let old_pages = if self.before.has_ledger() {
            self.before.ledger.pages()
        } else {
            BTreeSet::new()
        };
        self.touch_added_and_removed(&old_pages, &self.ledger.pages());
        if self.changes_default_variant() {
            for scope in self.ledger.index_scopes() {
                self.touch(self.ledger.indexes.pages(scope));
            }
        }
        if self.ledger.site != self.before.ledger.site
            || self.ledger.stands_alone() != self.before.ledger.stands_alone()
        {
            for (night, entry) in &self.ledger.nights {
                if entry.manifest.is_some() {
                    self.touched.insert(Page::Night(*night));
                }
            }
        }
        let old = night_contexts(&self.before.ledger);
        for (night, context) in night_contexts(&self.ledger) {
            if old.get(&night) != Some(&context) {
                self.touched.insert(Page::Night(night));
            }
        }
        self.touch(self.ledger.summaries());
    }

    /// Touches the pages of the upstream projects whose lists this commit replaces or drops.
    pub(super) fn touch_upstream_pages(&mut self) {
        let old = Vec::from_iter(self.before.ledger.upstream_projects().cloned());
        for project in &old {
            if self.ledger.upstream_list(project) != self.before.ledger.upstream_list(project) {
                self.touch(self.ledger.upstream_pages(project));
                // The new list may lack a file, or have yanked one.
                self.mark_withdrawal();
            }
        }
    }

    /// Touches the pages that are in only one of the sets, and the index roots that link to them.
    fn touch_added_and_removed(&mut self, old: &BTreeSet<Page>, new: &BTreeSet<Page>) {
        for page in old.symmetric_difference(new) {
            if let Page::Index { scope, variant, .. } = page {
                self.touched
                    .insert(Page::index(*scope, variant.as_ref(), None));
            }
            self.touched.insert(page.clone());
        }
        self.created.extend(new.difference(old).cloned());
    }
}

/// Returns the pages that list `file`, among the indexes of one scope.
fn index_pages_of(
    file: &Listed,
    scope: IndexScope,
    indexes: &Indexes,
    default: Option<&Variant>,
) -> Vec<Page> {
    let of_variants = indexes.variants().into_iter().map(Some);
    std::iter::once(None)
        .chain(of_variants)
        .filter(|index| {
            file.name.file_kind().in_index()
                && Indexes::shows(*index, default, file.variant.as_ref())
        })
        .map(|index| Page::index(scope, index, Some(&file.name.project())))
        .collect()
}

/// What a night's page shows of the other nights.
#[derive(PartialEq)]
struct NightContext {
    /// The night before it, which it links to.
    previous: Option<Night>,
    tenure: Option<Tenure>,
    /// The nights on which its jobs began to fail, as far as it can link to them.
    failing_since: Vec<Night>,
}

fn night_contexts(ledger: &Ledger) -> BTreeMap<Night, NightContext> {
    let tenures = tenures(ledger);
    let context = |night: Night, entry: &NightEntry| NightContext {
        previous: ledger.listed_before(night),
        tenure: tenures.get(&night).copied(),
        failing_since: entry
            .failing_since
            .iter()
            .copied()
            .filter(|it| ledger.is_listed(*it))
            .collect(),
    };
    let with_page = ledger
        .nights
        .iter()
        .filter(|(_, entry)| entry.manifest.is_some());
    with_page
        .map(|(night, entry)| (*night, context(*night, entry)))
        .collect()
}
