//! Other people's objects at the channel's addresses: finding them, and taking them over.

use std::collections::BTreeSet;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Key, Page, PathValues, Variant};
use nightwheel_store::{Condition, Probing};

use crate::format::{Alias, AliasForm, AliasRole, Ledger};
use crate::read::handle::MAX_REQUESTS;
use crate::{Channel, Error, Snapshot};

impl Channel {
    /// Refuses an alias that `ledger` lacks, if it would collide with anything once there are files. `variants` are about to be published.
    ///
    /// Each commit checks the pages that it creates. This finds the same before hours of building.
    pub fn check_aliases(&self, ledger: &Ledger, variants: &[&Variant]) -> Result<(), Error> {
        let wanted = self.wanted_site(&ledger.site).aliases;
        for variant in variants.iter().copied().chain(ledger.indexes.variants()) {
            if let Some(alias) = wanted.iter().find(|it| it.path.is_in_index_of(variant)) {
                return Err(Error::AliasOnOwnPage(Key(alias.path.to_string())));
            }
        }
        let new = Vec::from_iter(wanted.iter().filter(|it| !ledger.site.aliases.contains(it)));
        if new.is_empty() || self.is_adopting {
            return Ok(());
        }
        self.snapshot()?.check_new_aliases(new)
    }

    /// Returns the key of an object that writing `page` would overwrite, or that keeps it from being written.
    pub fn object_in_place_of(&self, page: &Page) -> Result<Option<Key>, Error> {
        for key in self.keys_of(page) {
            if self.store.head(&key)?.is_some() {
                return Ok(Some(key));
            }
        }
        self.file_in_place_of_folder(page)
    }

    /// Returns a file that lies where a folder store needs a folder for `page`.
    pub fn file_in_place_of_folder(&self, page: &Page) -> Result<Option<Key>, Error> {
        if self
            .store
            .capabilities(Probing::Never)?
            .directory_keys
            .is_some()
        {
            return Ok(None);
        }
        let key = page.to_string();
        for (end, _) in key.match_indices('/') {
            let folder = Key(key[..end].to_owned());
            if self.store.head(&folder)?.is_some() {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }

    /// Has `pages` written from now on, in place of the objects that are there. A copy of each old object is kept.
    ///
    /// Aliases may also overwrite the `claimed` objects, once they have something to put there.
    pub fn take_over(&self, pages: &[Page], claimed: &BTreeSet<Key>) -> Result<(), Error> {
        let claimed_pages = claimed.iter().cloned().map(Page::Alias);
        let old = pages
            .iter()
            .cloned()
            .chain(claimed_pages)
            .flat_map(|it| self.keys_of(&it));
        let old = Vec::from_iter(old);
        in_parallel(&old, MAX_REQUESTS, |key| self.keep_copy(key))?;
        self.commit(|transaction| {
            for page in pages {
                if transaction.ledger.foreign.left_alone.remove(page) {
                    transaction.touch([page.clone()]);
                }
            }
            transaction
                .ledger
                .foreign
                .claimed
                .extend(claimed.iter().cloned());
            Ok(())
        })
    }

    /// Copies an old object to `records/replaced/`, unless an earlier run has. It may be a large archive.
    fn keep_copy(&self, key: &Key) -> Result<(), Error> {
        // A bare page's key is also the name of the folder that its other copy is in.
        let copy = if key.is_html() || key.archive_format().is_some() {
            key.replaced()
        } else {
            Key(format!("{key}.html")).replaced()
        };
        if self.store.head(&copy)?.is_none()
            && let Some(bytes) = self.store.get_spool(key)?
        {
            self.store.put_spool(&copy, &bytes, &Condition::Absent)?;
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    /// Returns every page that the channel writes outside its nights' folders.
    pub fn pages_with_aliases(&self) -> Result<BTreeSet<Page>, Error> {
        let mut pages = BTreeSet::new();
        if self.has_ledger() {
            pages = self.ledger.pages();
        }
        for of_aliases in self.alias_pages() {
            pages.extend(of_aliases?);
        }
        Ok(pages)
    }

    fn check_new_aliases(&self, new: Vec<&Alias>) -> Result<(), Error> {
        let pending = self.ledger.pending.keys();
        let pages = self.pages_with_aliases()?;
        let mut known = BTreeSet::from_iter(pages.iter().chain(pending).map(Page::key));
        known.extend(self.ledger.foreign.claimed.iter().cloned());
        for alias in new {
            for key in self.objects_near(alias)? {
                if !known.contains(&key.clone().or_index_page())
                    && self.would_be_overwritten(&key, alias)?
                {
                    // Another writer may have been first with the same alias.
                    if self.channel.snapshot()?.ledger.site.aliases.contains(alias) {
                        break;
                    }
                    return Err(Error::AliasOnForeignObject(key));
                }
            }
        }
        Ok(())
    }

    fn objects_near(&self, alias: &Alias) -> Result<Vec<Key>, Error> {
        let store = &self.channel.store;
        if alias.path.has_fields() || matches!(alias.form, AliasForm::Simple | AliasForm::Json) {
            let entries = store.list_where(&alias.path.fixed_folder(), &|it| {
                it.key.area().is_none() && !alias.roles_of(&it.key).is_empty()
            })?;
            return Ok(entries.into_iter().map(|it| it.key).collect());
        }
        let path = alias.path.filled(&PathValues::default());
        let keys = if alias.form == AliasForm::Links {
            Alias::keys_of_links(path)
        } else {
            vec![path]
        };
        let objects = keys
            .into_iter()
            .map(|key| self.channel.object_in_place_of(&Page::Alias(key)));
        objects.filter_map(Result::transpose).collect()
    }

    /// A folder in an index's place is taken for a project's only if its page lists wheels.
    fn would_be_overwritten(&self, key: &Key, alias: &Alias) -> Result<bool, Error> {
        let roles = alias.roles_of(key);
        if roles.is_empty() || roles.iter().any(|(role, _)| *role != AliasRole::Project) {
            return Ok(true);
        }
        let page = self.channel.store.get(key)?;
        Ok(page.is_some_and(|(bytes, _)| memchr::memmem::find(&bytes, b".whl").is_some()))
    }
}
