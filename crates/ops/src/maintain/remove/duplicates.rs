//! Finds the other objects that hold an adopted file. An old index often has one in each variant's folder, and the channel lists only the first.

use std::collections::HashMap;

use nightwheel_channel::format::Listed;
use nightwheel_core::{Digest, Key};
use nightwheel_package::archive::base_name;

use crate::context::Context;
use crate::error::Error;

/// Returns the keys of the objects that have the name and the bytes of an adopted one of `files`, apart from its own.
///
/// It lists the whole store, and passes over the folders that are channels of their own.
pub(super) fn of_adopted(context: &Context, files: &[Listed]) -> Result<Vec<Key>, Error> {
    let adopted: HashMap<String, &Listed> = files
        .iter()
        .filter(|file| file.adopted_at.is_some())
        .map(|file| (file.name.to_string(), file))
        .collect();
    if adopted.is_empty() {
        return Ok(Vec::new());
    }
    let store = &context.channel.store;
    let ledger = Key::ledger();
    let entries = store.list_where("", &|entry| {
        let name = base_name(entry.key.as_str());
        name == ledger.as_str() || adopted.contains_key(name)
    })?;
    let other_channels = Vec::from_iter(
        entries
            .iter()
            .filter_map(|entry| entry.key.as_str().strip_suffix(ledger.as_str()))
            .filter(|folder| !folder.is_empty()),
    );

    let mut duplicates = Vec::new();
    for key in entries.iter().map(|entry| &entry.key) {
        if let Some(file) = adopted.get(base_name(key.as_str()))
            && *key != file.key()
            && !other_channels.iter().any(|it| key.as_str().starts_with(it))
            && let Some(body) = store.open(key, 0)?
            && Digest::of_reader(body)?.0 == file.sha256
        {
            duplicates.push(key.clone());
        }
    }
    Ok(duplicates)
}
