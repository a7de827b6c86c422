//! Prunes the store and cleans the work folder after a night. Neither can fail the night.

use std::io;
use std::path::Path;
use std::time::Duration;

use nightwheel_build::config::work_folder;
use nightwheel_build::job::Staging;
use nightwheel_build::plan::PublishRequest;
use nightwheel_build::runners::{Workspace, remove_tree};
use nightwheel_channel as channel;
use nightwheel_channel::format::Retention;
use nightwheel_core::{Digest, Night, describe};

use crate::Context;
use crate::context::SCRATCH_PREFIX;

const DAY: Duration = Duration::from_hours(24);

/// A part of the work folder whose entries expire.
struct Area {
    folder: &'static str,
    /// For how many days an unused entry is kept.
    days: u32,
    /// Whether nightwheel made this entry. `work_dir` may be a folder that the user also keeps files in.
    is_ours: fn(&Path, &str) -> bool,
}

const AREAS: [Area; 8] = [
    Area {
        folder: Staging::LOCAL_BUILDS,
        days: 3,
        is_ours: |_, name| is_digest(name),
    },
    Area {
        folder: "imports",
        days: 7,
        is_ours: |path, name| is_digest(name) && path.with_extension("lock").is_file(),
    },
    Area {
        folder: "jobs",
        days: 3,
        is_ours: |path, _| Workspace::is_one(path),
    },
    Area {
        folder: Staging::TRIES,
        days: 3,
        is_ours: |_, name| after_date(name).is_some_and(is_digest),
    },
    Area {
        folder: "tmp",
        days: 3,
        is_ours: |_, name| name.starts_with(SCRATCH_PREFIX),
    },
    Area {
        folder: "logs",
        days: 7,
        is_ours: is_job_log,
    },
    Area {
        folder: "fetch",
        days: 30,
        is_ours: |path, name| is_digest(name) && path.join("lock").is_file(),
    },
    Area {
        folder: "mirrors",
        days: 30,
        is_ours: is_mirror,
    },
];

fn is_digest(text: &str) -> bool {
    text.parse::<Digest>().is_ok()
}

/// The rest of a name that starts with `2026-12-20-`.
fn after_date(name: &str) -> Option<&str> {
    let (date, rest) = name.split_at_checked("2026-12-20".len())?;
    date.parse::<Night>().ok().and(rest.strip_prefix('-'))
}

/// `DATE-JOB.log`, for a job that has had a workspace here.
fn is_job_log(path: &Path, name: &str) -> bool {
    let job = after_date(name).and_then(|rest| rest.strip_suffix(".log"));
    job.is_some_and(|job| path.with_file_name(format!("../jobs/{job}.lock")).is_file())
}

/// `HASH12.git`, beside its lock file.
fn is_mirror(path: &Path, name: &str) -> bool {
    let is_hash =
        |stem: &str| stem.len() == 12 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.strip_suffix(".git").is_some_and(is_hash) && path.with_extension("lock").is_file()
}

pub(super) fn after_night(context: &Context, request: &PublishRequest) {
    if context.cancel.is_cancelled() {
        return;
    }
    // Where each job has a CI machine of its own, pruning is left to the run that closes the night.
    if !request.is_partial()
        && let Err(error) = prune(context, request)
    {
        let why = describe(&error);
        context.events.warn(format!("nothing was pruned: {why}"));
    }
    if let Err(error) = context.staging.delete_exposed(&context.channel) {
        let why = describe(&error);
        context
            .events
            .warn(format!("staged builds may be left in the store: {why}"));
    }
    for area in &AREAS {
        if let Err(error) = clean(&context.config.work, area) {
            context
                .events
                .warn(format!("cannot clean the work folder: {error}"));
        }
    }
}

/// With no `[retention]` no night expires, but leftovers are collected all the same.
fn prune(context: &Context, request: &PublishRequest) -> Result<(), channel::Error> {
    let Some(policy) = &context.config.file.retention else {
        return context
            .channel
            .collect_leftovers(&Retention::default())
            .map(drop);
    };
    for removal in context
        .channel
        .prune(policy, &request.spare, false)?
        .unlisted
    {
        let count = removal.files.len();
        context
            .events
            .note(format!("pruned {count} files of {}", removal.date));
    }
    Ok(())
}

/// Removes every expired entry that it can, and returns the first error.
fn clean(work: &Path, area: &Area) -> io::Result<()> {
    let entries = match fs_err::read_dir(work.join(area.folder)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    let mut result = Ok(());
    for entry in entries {
        let entry = entry?;
        if work.ends_with(work_folder::OWN_NAME)
            || (area.is_ours)(&entry.path(), &entry.file_name().to_string_lossy())
        {
            match remove_if_idle(&entry.path(), DAY * area.days) {
                // Another run has just removed it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => result = result.and(removed),
            }
        }
    }
    result
}

/// A folder's lock file is written each time that the folder is used, and held while it is.
fn remove_if_idle(path: &Path, max_age: Duration) -> io::Result<()> {
    if path.extension().is_some_and(|end| end == "lock") {
        return Ok(());
    }
    let lock_paths = [
        path.with_added_extension("lock"),
        path.with_extension("lock"),
        path.join("lock"),
    ];
    let lock_path = lock_paths.into_iter().find(|lock| lock.is_file());
    let last_used = fs_err::symlink_metadata(lock_path.as_deref().unwrap_or(path))?.modified()?;
    // A time in the future is not old.
    if !last_used.elapsed().is_ok_and(|age| age > max_age) {
        return Ok(());
    }
    let lock = lock_path
        .map(|path| fs_err::OpenOptions::new().write(true).open(path))
        .transpose()?;
    match lock.as_ref().map(|lock| lock.file().try_lock()) {
        Some(Err(std::fs::TryLockError::WouldBlock)) => Ok(()),
        Some(Err(std::fs::TryLockError::Error(error))) => Err(error),
        _ if Workspace::is_one(path) => Workspace::remove(path),
        _ if path.is_dir() => remove_tree(path),
        _ => fs_err::remove_file(path),
    }
}
