//! Finds the files that an operator means, and yanks them.

use std::collections::BTreeSet;

use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Snapshot};
use nightwheel_core::{FileName, Night, Pattern};

use super::consequences::warn_of_broken_nights;
use crate::{Context, Error};

/// The files of any of `nights` whose names match any of `patterns`. An empty list allows all.
pub struct YankRequest {
    pub nights: Vec<Night>,
    pub patterns: Vec<Pattern>,
    /// The reason to show, which may be empty. `None` takes a yank back.
    pub reason: Option<String>,
}

/// Returns the files whose state has changed.
pub fn yank(context: &Context, request: &YankRequest) -> Result<Vec<FileName>, Error> {
    let channel = &context.channel;
    channel.existing()?;
    let before = channel.open_for_writing()?;
    let files = select_files(&before, request)?;
    let files: Vec<_> = files
        .into_iter()
        .map(|file| (file.date, file.name))
        .collect();
    let changed = channel.yank(&files, request.reason.as_deref())?;
    channel.render()?;
    // Whoever yanks whole nights knows what that does to them.
    let own_nights = if request.patterns.is_empty() {
        &request.nights[..]
    } else {
        &[]
    };
    warn_of_broken_nights(context, &before.ledger, own_nights)?;
    Ok(changed)
}

/// A pattern or a night that has no file is an error, because it is most likely a typo.
fn select_files(snapshot: &Snapshot, request: &YankRequest) -> Result<Vec<Listed>, channel::Error> {
    let YankRequest {
        nights, patterns, ..
    } = request;
    let matches = |pattern: &Pattern, file: &Listed| pattern.matches(&file.name.to_string());
    let mut files = Vec::new();
    let mut nights_with_files = BTreeSet::new();
    for project in snapshot.ledger.projects.keys() {
        files.extend(snapshot.list_where(project, |file| {
            if file.pruned || !(nights.is_empty() || nights.contains(&file.date)) {
                return false;
            }
            nights_with_files.insert(file.date);
            patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, file))
        })?);
    }
    for pattern in patterns {
        if !files.iter().any(|file| matches(pattern, file)) {
            return Err(channel::Error::NoSuch(format!("file `{pattern}`")));
        }
    }
    if let Some(night) = nights
        .iter()
        .find(|night| !nights_with_files.contains(night))
    {
        return Err(channel::Error::NoSuch(format!("files of {night}")));
    }
    Ok(files)
}
