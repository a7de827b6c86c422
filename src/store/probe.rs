//! Finds out by trying what a store really does. Some servers answer 200 to a condition that they ignore.

use serde::Serialize;

use super::{Condition, Error, Location, S3Store, Store, Tag, WebStore, Written};
use crate::model::{BestEffort, Key};

const PAGE: &[u8] = b"<!DOCTYPE html><title>probe</title>";

#[derive(Debug, Clone, Serialize)]
pub struct Probe {
    pub conditional_writes: bool,
    /// Whether the server refuses bytes that do not match their checksum.
    pub checksums: bool,
    /// Whether `simple/p/` can hold a page. `None` for a folder, where the web server decides.
    pub directory_keys: Option<bool>,
    /// `None` if there is no URL to try.
    pub anonymous_reads: Option<bool>,
}

/// Tries a feature on a new key, and deletes what that wrote. A request that the server turns down
/// shows a missing feature, but only the second time: one odd answer proves nothing.
fn supports(store: &dyn Store, trial: impl Fn(&Key) -> Result<bool, Error>) -> Result<bool, Error> {
    for _ in 0..2 {
        let key = Key::probe(fastrand::u128(..));
        let result = trial(&key);
        store.delete(&key).best_effort("`prune` sweeps old probes");
        match result {
            Ok(false) | Err(Error::Rejected { .. } | Error::Damaged { .. }) => {}
            other => return other,
        }
    }
    Ok(false)
}

fn try_conditions(store: &dyn Store, key: &Key) -> Result<bool, Error> {
    let wrong = Condition::Unchanged(Tag(format!("\"{:032x}\"", 0)));
    if store.put(key, b"first", &Condition::Absent)? != Written::Done
        || store.put(key, b"second", &Condition::Absent)? != Written::Conflict
        || store.put(key, b"third", &wrong)? != Written::Conflict
    {
        return Ok(false);
    }
    let seen = store
        .get(key)?
        .filter(|(bytes, _)| bytes == b"first")
        .map(|(_, tag)| tag);
    Ok(seen.is_some() && store.put(key, b"fourth", &Condition::still(seen))? == Written::Done)
}

pub fn honours_conditions(store: &dyn Store) -> Result<bool, Error> {
    if supports(store, |key| try_conditions(store, key))? {
        return Ok(true);
    }
    // A store that turns down every write has another fault, and this reports it.
    let key = Key::probe(fastrand::u128(..));
    store.put(&key, PAGE, &Condition::Always)?;
    store.delete(&key).best_effort("`prune` sweeps old probes");
    Ok(false)
}

/// Whether a key that ends in `/` can hold a page.
pub(crate) fn accepts_directory_keys(store: &dyn Store) -> Result<bool, Error> {
    supports(store, |key| {
        let directory = key.directory().unwrap_or_else(|| key.clone());
        let stored = store
            .put(&directory, PAGE, &Condition::Always)
            .and_then(|_| store.get(&directory));
        store
            .delete(&directory)
            .best_effort("it may be a key that this store cannot have");
        Ok(stored?.is_some_and(|(bytes, _)| bytes == PAGE))
    })
}

/// Tries every feature, whatever the config turns off, and leaves nothing behind.
pub fn probe(location: &Location, public_url: Option<&url::Url>) -> Result<Probe, Error> {
    let key = Key::probe(fastrand::u128(..));
    let store = location.open()?;
    store.get(&Key::ledger())?;
    let readable = |url: &url::Url| {
        WebStore::new(url)
            .and_then(|web| web.get(&key))
            .is_ok_and(|page| page.is_some_and(|(bytes, _)| bytes == PAGE))
    };
    let run = || {
        let Location::S3(location) = location else {
            store.put(&key, PAGE, &Condition::Always)?;
            let anonymous_reads = public_url.map(readable);
            return Ok(Probe {
                conditional_writes: honours_conditions(&*store)?,
                checksums: true,
                directory_keys: None,
                anonymous_reads,
            });
        };
        let with = |conditional_writes, checksums| {
            S3Store::connect(&super::S3Location {
                conditional_writes,
                checksums,
                ..location.clone()
            })
        };
        let plain = with(true, false)?;
        plain.put(&key, PAGE, &Condition::Always)?;
        let checked = with(false, true)?;
        Ok(Probe {
            conditional_writes: honours_conditions(&plain)?,
            anonymous_reads: public_url
                .cloned()
                .or_else(|| plain.url())
                .as_ref()
                .map(readable),
            directory_keys: Some(accepts_directory_keys(&plain)?),
            checksums: supports(&checked, |key| checked.checks_checksums(key))?,
        })
    };
    let result = run();
    store.delete(&key).best_effort("`prune` sweeps old probes");
    result
}
