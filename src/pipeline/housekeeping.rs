//! After a night: retention in the store, and cleaning in the work folder. Neither can fail the night.

use std::path::Path;
use std::time::Duration;

use super::{Context, Request};
use crate::model::describe;
use crate::runner::remove_tree;

const DAY: Duration = Duration::from_hours(24);

pub(super) fn after_night(context: &Context, request: &Request) {
    // One job of many, each on a CI machine of its own, leaves this to the run that closes the night.
    if let Some(policy) =
        context.config.file.retention.as_ref().filter(|_| request.jobs.is_empty() && !context.cancel.is_cancelled())
    {
        match context.channel.prune(policy, &request.spare, false) {
            Ok(pruned) => pruned.unlisted.iter().for_each(|removal| {
                context.events.note(format!("pruned {} files of {}", removal.files.len(), removal.date));
            }),
            Err(error) => context.events.warn(format!("nothing was pruned: {}", describe(&error))),
        }
    }
    for (folder, days) in [("jobs", 3), ("built", 3), ("tmp", 3), ("logs", 7), ("fetch", 30), ("mirrors", 30)] {
        for entry in std::fs::read_dir(context.work(folder)).into_iter().flatten().flatten() {
            remove_if_idle(&entry.path(), DAY * days);
        }
    }
}

/// A folder's lock file is written each time that the folder is used, and held while it is.
fn remove_if_idle(path: &Path, age: Duration) {
    if path.extension().is_some_and(|end| end == "lock") {
        return;
    }
    let lock = [path.with_added_extension("lock"), path.with_extension("lock"), path.join("lock")]
        .into_iter()
        .find(|lock| lock.is_file());
    let is_old = lock
        .as_deref()
        .unwrap_or(path)
        .metadata()
        .and_then(|metadata| metadata.modified())
        .is_ok_and(|time| time.elapsed().is_ok_and(|idle| idle > age));
    let held = lock.map(std::fs::File::open);
    if is_old && held.as_ref().is_none_or(|file| file.as_ref().is_ok_and(|file| file.try_lock().is_ok())) {
        std::fs::remove_file(path).or_else(|_| remove_tree(path)).ok();
    }
}
