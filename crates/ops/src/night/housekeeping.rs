//! Prunes the store and cleans the work folder after a night. Neither can fail the night. An upload cleans the work folder too.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nightwheel_build::WorkFolder;
use nightwheel_build::plan::PublishRequest;
use nightwheel_build::runners::{Workspace, remove_tree};
use nightwheel_channel as channel;
use nightwheel_channel::format::Retention;
use nightwheel_core::{Digest, describe};

use crate::Context;
use crate::tracks::delete_expired_previews;

const DAY: Duration = Duration::from_hours(24);

/// A part of the work folder whose entries expire.
struct ExpiringPart {
    folder: fn(&WorkFolder) -> PathBuf,
    /// For how many days an unused entry is kept.
    days: u32,
    /// Whether nightwheel made this entry. `work_dir` may be a folder that the user also keeps files in.
    is_ours: fn(&WorkFolder, &Path, &str) -> bool,
}

const EXPIRING_PARTS: [ExpiringPart; 9] = [
    // Another machine may be the one that deletes a preview from the store.
    ExpiringPart {
        folder: WorkFolder::previews,
        days: 14,
        is_ours: |_, path, _| path.join("lock").is_file(),
    },
    ExpiringPart {
        folder: WorkFolder::staged_builds,
        days: 3,
        is_ours: |_, _, name| is_digest(name),
    },
    ExpiringPart {
        folder: WorkFolder::imports,
        days: 7,
        is_ours: |_, path, name| is_digest(name) && path.with_extension("lock").is_file(),
    },
    ExpiringPart {
        folder: WorkFolder::workspaces,
        days: 3,
        is_ours: |_, path, _| Workspace::is_one(path),
    },
    ExpiringPart {
        folder: WorkFolder::tries,
        days: 3,
        is_ours: |_, _, name| WorkFolder::key_of_try(name).is_some(),
    },
    ExpiringPart {
        folder: WorkFolder::temporary,
        days: 3,
        is_ours: |_, _, name| name.starts_with(WorkFolder::SCRATCH_PREFIX),
    },
    ExpiringPart {
        folder: WorkFolder::logs,
        days: 7,
        // Its job has had a workspace here.
        is_ours: |work, _, name| {
            WorkFolder::job_of_log(name).is_some_and(|job| work.workspace_lock(job).is_file())
        },
    },
    ExpiringPart {
        folder: WorkFolder::downloads,
        days: 30,
        is_ours: |_, path, name| is_digest(name) && path.join("lock").is_file(),
    },
    ExpiringPart {
        folder: WorkFolder::git_caches,
        days: 30,
        is_ours: |_, path, name| is_git_cache(path, name),
    },
];

fn is_digest(text: &str) -> bool {
    text.parse::<Digest>().is_ok()
}

/// `HASH12.git`, beside its lock file.
fn is_git_cache(path: &Path, name: &str) -> bool {
    let is_hash =
        |stem: &str| stem.len() == 12 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.strip_suffix(".git").is_some_and(is_hash) && path.with_extension("lock").is_file()
}

pub(crate) fn after_night(context: &Context, request: &PublishRequest) {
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
    if !request.is_partial() && context.config.track.is_none() {
        match delete_expired_previews(context, false) {
            Ok(names) => names.iter().for_each(|name| {
                context
                    .events
                    .note(format!("deleted the preview `{name}`, which had expired"));
            }),
            Err(error) => context
                .events
                .warn(format!("no preview was deleted: {}", describe(&error))),
        }
    }
    if let Err(error) = context.staging.delete_exposed(&context.channel) {
        let why = describe(&error);
        context
            .events
            .warn(format!("staged builds may be left in the store: {why}"));
    }
    clean_work_folder(context);
}

pub(crate) fn clean_work_folder(context: &Context) {
    for part in &EXPIRING_PARTS {
        if let Err(error) = clean(&context.config.work, part) {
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
fn clean(work: &WorkFolder, part: &ExpiringPart) -> io::Result<()> {
    let entries = match fs_err::read_dir((part.folder)(work)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    let mut result = Ok(());
    for entry in entries {
        let entry = entry?;
        if work.is_all_ours()
            || (part.is_ours)(work, &entry.path(), &entry.file_name().to_string_lossy())
        {
            match remove_if_idle(&entry.path(), DAY * part.days) {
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
