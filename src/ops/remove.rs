//! Finds the files that an operator wants gone, and removes them.

use super::context::Context;
use super::error::Error;
use super::warning::Warning;
use crate::channel;
use crate::model::{FileName, Listed, Pattern};

/// Removes the files whose names match, and returns those names.
pub(crate) fn remove(
    context: &Context,
    patterns: &[Pattern],
    reason: &str,
) -> Result<Vec<FileName>, Error> {
    let channel = &context.channel;
    channel.existing()?;
    let snapshot = channel.open_for_writing()?;
    let matches = |pattern: &Pattern, file: &Listed| pattern.matches(&file.name.to_string());
    let mut files = Vec::new();
    for project in snapshot.ledger.projects.keys() {
        for file in
            snapshot.list_where(project, |file| patterns.iter().any(|it| matches(it, file)))?
        {
            // A pruned file is still served during its grace period.
            if !file.pruned
                || snapshot.was_removed(&file)?
                || channel.store.head(&file.key())?.is_some()
            {
                files.push(file);
            }
        }
    }
    if let Some(pattern) = patterns
        .iter()
        .find(|it| !files.iter().any(|file| matches(it, file)))
    {
        return Err(channel::Error::NoSuch(format!("file `{pattern}`")).into());
    }

    channel.remove(&files, &context.secrets.mask(reason))?;
    let names: Vec<FileName> = files.into_iter().map(|file| file.name).collect();
    let same_version = channel.snapshot()?.files_of_same_version(&names)?;
    for file in same_version.into_values().flatten() {
        if !file.pruned && names.iter().any(|name| name.same_but_build(&file.name)) {
            context
                .events
                .warn_about(&Warning::OtherBuildStays(file.name));
        }
    }
    Ok(names)
}
