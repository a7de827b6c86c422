//! Finds out by trying what a store really does. Some servers answer 200 to a condition that they ignore.

use serde::Serialize;

use super::{Condition, Error, Location, S3Store, Store, Tag, WebStore, Written};
use crate::model::Key;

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

/// A request that the server turns down shows a missing feature. Any other error is a fault.
fn supported(result: Result<bool, Error>) -> Result<bool, Error> {
    match result {
        Err(Error::Rejected { .. } | Error::Damaged { .. }) => Ok(false),
        other => other,
    }
}

fn try_conditions(store: &dyn Store, key: &Key) -> Result<bool, Error> {
    let wrong = Condition::Unchanged(Tag(format!("\"{:032x}\"", 0)));
    if store.put(key, b"first", &Condition::Absent)? != Written::Done
        || store.put(key, b"second", &Condition::Absent)? != Written::Conflict
        || store.put(key, b"third", &wrong)? != Written::Conflict
    {
        return Ok(false);
    }
    let seen = store.get(key)?.filter(|(bytes, _)| bytes == b"first").map(|(_, tag)| tag);
    Ok(seen.is_some() && store.put(key, b"fourth", &Condition::still(seen))? == Written::Done)
}

pub fn honours_conditions(store: &dyn Store) -> Result<bool, Error> {
    let key = Key::probe(fastrand::u128(..));
    let result = supported(try_conditions(store, &key));
    store.delete(&key).ok();
    result
}

/// Tries every feature, whatever the config turns off, and leaves nothing behind.
pub fn probe(location: &Location, public_url: Option<&url::Url>) -> Result<Probe, Error> {
    const PAGE: &[u8] = b"<!DOCTYPE html><title>probe</title>";
    let key = Key::probe(fastrand::u128(..));
    let store = location.open()?;
    store.get(&Key::ledger())?;
    let readable = |url: &url::Url| {
        WebStore::new(url).and_then(|web| web.get(&key)).is_ok_and(|page| page.is_some_and(|(bytes, _)| bytes == PAGE))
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
            S3Store::connect(&super::S3Location { conditional_writes, checksums, ..location.clone() })
        };
        let plain = with(true, false)?;
        plain.put(&key, PAGE, &Condition::Always)?;
        let twin = key.directory().unwrap_or_else(|| key.clone());
        let directory_keys = plain
            .put(&twin, PAGE, &Condition::Always)
            .and_then(|_| Ok(plain.get(&twin)?.is_some_and(|(bytes, _)| bytes == PAGE)));
        plain.delete(&twin).ok();
        Ok(Probe {
            conditional_writes: honours_conditions(&plain)?,
            anonymous_reads: public_url.cloned().or_else(|| plain.url()).as_ref().map(readable),
            directory_keys: Some(supported(directory_keys)?),
            checksums: supported(with(false, true)?.checks_checksums(&key))?,
        })
    };
    let result = run();
    store.delete(&key).ok();
    result
}
