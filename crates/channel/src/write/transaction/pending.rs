//! Works out which pages a commit affects, so that only those are rendered again.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Night, Page, Variant};

use super::Transaction;
use crate::format::{Indexes, Ledger, Listed, Manifest};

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
            self.touch_file(file, new);
        }
        // A project can join the default index without gaining a page.
        if old.is_none_or(|old| old.indexes != new.indexes) {
            self.touch([Page::index_root(Some(night))]);
        }
        if old.is_some_and(|old| old.default_variant != new.default_variant) {
            self.touch(new.indexes.pages(Some(night)));
        }
        let old_pages = old.map(Manifest::pages).unwrap_or_default();
        self.touch_added_and_removed(&old_pages, &new.pages());
    }

    /// Touches the index pages and the night's pointer that show `file`.
    fn touch_file(&mut self, file: &Listed, manifest: &Manifest) {
        let night = Some(manifest.date);
        let kind = file.name.file_kind();
        if kind.in_latest() {
            self.touch([file.pointer(night)]);
        }
        if kind.in_index() {
            let default = manifest.default_variant.as_ref();
            self.touch(index_pages_of(file, night, &manifest.indexes, default));
            let default = self.ledger.site.default_variant.as_ref();
            let of_all_nights = index_pages_of(file, None, &self.ledger.indexes, default);
            self.touch(of_all_nights);
        }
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
            self.touch(self.ledger.indexes.pages(None));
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
        // A night's page links to the night before it.
        let old = previous_nights(&self.before.ledger);
        for (night, previous) in previous_nights(&self.ledger) {
            if old.get(&night) != Some(&previous) {
                self.touched.insert(Page::Night(night));
            }
        }
        self.touch(Page::SUMMARIES);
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
            if let Page::Index { night, variant, .. } = page {
                self.touched.insert(Page::Index {
                    night: *night,
                    variant: variant.clone(),
                    project: None,
                });
            }
            self.touched.insert(page.clone());
        }
    }
}

/// Returns the index pages that list `file`, among those of one night or of all nights.
fn index_pages_of(
    file: &Listed,
    night: Option<Night>,
    indexes: &Indexes,
    default: Option<&Variant>,
) -> Vec<Page> {
    let of_variants = indexes.variants().into_iter().map(Some);
    std::iter::once(None)
        .chain(of_variants)
        .filter(|index| Indexes::shows(*index, default, file.variant.as_ref()))
        .map(|index| Page::Index {
            night,
            variant: index.cloned(),
            project: Some(file.name.project()),
        })
        .collect()
}

fn previous_nights(ledger: &Ledger) -> BTreeMap<Night, Option<Night>> {
    let with_page = ledger
        .nights
        .iter()
        .filter(|(_, entry)| entry.manifest.is_some());
    with_page
        .map(|(night, _)| (*night, ledger.listed_before(*night)))
        .collect()
}
