//! Tests what a store supports by using it. Asking is not enough: some servers answer 200 to a
//! condition that they ignore.

use nightwheel_core::{BestEffort, Key};

use crate::error::Error;
use crate::store::{Condition, Conditions, ETag, Store, Written};

const TEST_PAGE: &[u8] = b"<!DOCTYPE html><title>probe</title>";

/// One failed test could be a gateway's fault, so a feature counts as missing only after two.
const MAX_TRIES: u32 = 2;

/// Runs `test` with a new key below `probes/`, and then deletes whatever is at that key.
pub(crate) fn with_probe_key<T>(store: &dyn Store, test: impl FnOnce(&Key) -> T) -> T {
    let key = Key::probe(fastrand::u128(..));
    let result = test(&key);
    store.delete(&key).best_effort("`prune` deletes old probes");
    result
}

pub(crate) fn write_test_page(store: &dyn Store, key: &Key) -> Result<(), Error> {
    store.put(key, TEST_PAGE, &Condition::Always).map(drop)
}

pub(crate) fn has_test_page(store: &dyn Store, key: &Key) -> Result<bool, Error> {
    store.has_bytes(key, TEST_PAGE)
}

/// Whether `test` passes. A request that the server rejects counts as a failed test.
pub(crate) fn supports(
    store: &dyn Store,
    test: impl Fn(&Key) -> Result<bool, Error>,
) -> Result<bool, Error> {
    for _ in 0..MAX_TRIES {
        match with_probe_key(store, &test) {
            Ok(false) | Err(Error::Rejected { .. } | Error::Damaged { .. }) => {}
            other => return other,
        }
    }
    Ok(false)
}

/// Finds out whether the store refuses a write whose condition does not hold, and accepts one whose does.
pub(crate) fn conditions(store: &dyn Store) -> Result<Conditions, Error> {
    if supports(store, |key| test_conditions(store, key))? {
        return Ok(Conditions::Honoured);
    }
    // A store that rejects even a plain write has another fault, which this reports.
    with_probe_key(store, |key| write_test_page(store, key))?;
    Ok(Conditions::Ignored)
}

fn test_conditions(store: &dyn Store, key: &Key) -> Result<bool, Error> {
    let wrong_etag = Condition::Unchanged(ETag(format!("\"{:032x}\"", 0)));
    if store.put(key, b"first", &Condition::Absent)? != Written::Done
        || store.put(key, b"second", &Condition::Absent)? != Written::Conflict
        || store.put(key, b"third", &wrong_etag)? != Written::Conflict
    {
        return Ok(false);
    }
    match store.get(key)? {
        Some((bytes, etag)) if bytes == b"first" => {
            Ok(store.put(key, b"fourth", &Condition::Unchanged(etag))? == Written::Done)
        }
        _ => Ok(false),
    }
}

/// Whether a key that ends in `/` can hold a page.
pub fn accepts_directory_keys(store: &dyn Store) -> Result<bool, Error> {
    supports(store, |key| {
        let directory = key.directory().unwrap_or_else(|| key.clone());
        let is_stored =
            write_test_page(store, &directory).and_then(|()| has_test_page(store, &directory));
        store
            .delete(&directory)
            .best_effort("the store may not allow such a key");
        is_stored
    })
}
