//! Works out which pages of the aliases a commit affects, and keeps it from overwriting what is someone else's.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Key, Page};

use super::Transaction;
use crate::Error;
use crate::answers::aliases::{AliasPage, AliasScope};
use crate::format::Listed;
use crate::read::handle::MAX_SMALL_REQUESTS;

impl Transaction<'_> {
    /// Touches the pages that show something else after this commit. It adds or alters the entries `files`.
    pub(super) fn touch_alias_pages(&mut self, files: &[Listed]) -> Result<(), Error> {
        // A change of the aliases may concern every night, so only a hash of each page is held.
        let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
        let mut touched = BTreeSet::new();
        for scope in self.changed_alias_scopes(files) {
            let before = scope.pages(&self.before)?;
            old.extend(before.into_iter().map(|(key, page)| (key, hash_of(&page))));
            for (key, page) in scope.pages(&self.next_records(&self.recorded))? {
                if self.is_recovery || files.iter().any(|file| page.follows(file)) {
                    touched.insert(key.clone());
                }
                new.insert(key, hash_of(&page));
            }
        }
        self.check_own_pages(new.keys())?;

        touched.extend(
            old.keys()
                .chain(new.keys())
                .filter(|key| old.get(*key) != new.get(*key))
                .cloned(),
        );
        if old.keys().any(|key| !new.contains_key(key)) {
            self.mark_withdrawal();
        }
        new.retain(|key, _| !old.contains_key(key));
        self.created.extend(new.into_keys().map(Page::Alias));
        self.touch(touched.into_iter().map(Page::Alias));
        Ok(())
    }

    fn changed_alias_scopes(&self, files: &[Listed]) -> BTreeSet<AliasScope> {
        let before = &self.before.ledger;
        if self.ledger.site.aliases != before.site.aliases
            || self.changes_default_variant()
            || self.is_recovery
        {
            return &AliasScope::all(before) | &AliasScope::all(&self.ledger);
        }
        let nights = self.recorded.keys().copied().map(AliasScope::Night);
        // A commit's pages also show the wheels that its files pin, so any change to its night may alter them.
        let of_nights = self.recorded.values().flat_map(|it| it.listed());
        let commits = (files.iter().chain(of_nights))
            .filter_map(|it| it.commit.clone())
            .map(AliasScope::Commit);
        nights.chain(commits).chain([AliasScope::Channel]).collect()
    }

    fn check_own_pages<'k>(
        &self,
        mut keys: impl ExactSizeIterator<Item = &'k Key>,
    ) -> Result<(), Error> {
        if keys.len() == 0 {
            return Ok(());
        }
        let own = self.ledger.pages();
        let is_own = |key: &&Key| {
            key.area().is_some() || key.as_str().parse().is_ok_and(|it| own.contains(&it))
        };
        keys.find(is_own)
            .map_or(Ok(()), |key| Err(Error::AliasOnOwnPage(key.clone())))
    }

    /// Looks for other people's objects where the commit creates pages. An adoption leaves those pages alone.
    /// Otherwise this returns the key of such an object.
    pub(super) fn find_foreign_object(&mut self) -> Result<Option<Key>, Error> {
        let channel = self.before.channel;
        let foreign = &mut self.ledger.foreign;
        let mut unchecked = Vec::new();
        for page in std::mem::take(&mut self.created) {
            let may_be_foreign =
                matches!(page, Page::Alias(_)) || (channel.is_adopting && page.night().is_none());
            // A page that is pending has been the channel's, and has not been deleted yet.
            if may_be_foreign
                && !foreign.claimed.remove(&page.key())
                && !foreign.left_alone.contains(&page)
                && !self.before.ledger.pending.contains_key(&page)
                && !self.is_recovery
            {
                unchecked.push(page);
            }
        }
        let objects = in_parallel(&unchecked, MAX_SMALL_REQUESTS, |page| {
            channel.object_in_place_of(page)
        })?;
        for (page, object) in unchecked.into_iter().zip(objects) {
            match object {
                Some(_) if channel.is_adopting => drop(foreign.left_alone.insert(page)),
                Some(key) => return Ok(Some(key)),
                None => {}
            }
        }
        Ok(None)
    }
}

fn hash_of(page: &AliasPage) -> u64 {
    let mut hasher = DefaultHasher::new();
    page.hash(&mut hasher);
    hasher.finish()
}
