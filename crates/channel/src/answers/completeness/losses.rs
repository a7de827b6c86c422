//! Finds the files that a night has had and no longer offers: those that are yanked, removed or lost.

use nightwheel_core::{FileName, PlatformTag, Variant};

use super::shortfall::Shortfall;
use crate::answers::records::Borrowed;
use crate::format::{FileRecord, Gap, GapKind, Ledger, Manifest, RemovedFile, WheelSet};

/// Adds a gap for each such file, unless another has taken its place or its target is retired.
pub(super) fn add_losses(
    shortfall: &mut Shortfall,
    ledger: &Ledger,
    manifest: &Manifest,
    borrowed: &Borrowed,
) {
    let files = || borrowed.own_and_carried(manifest);
    let offered = || files().filter(|file| file.listed.is_offered());
    let mut add = |kind, target: String, name: &FileName, variant: &Option<Variant>, message| {
        if !manifest.expectations.retired.contains(&target) {
            shortfall.gaps.push(Gap::of_target(kind, target, message));
            shortfall.owed.extend(name.is_wheel().then(|| WheelSet {
                project: Some(name.project()),
                variant: variant.clone(),
            }));
        }
    };

    for file in files().filter(|it| it.listed.yanked.is_some() && manifest.depends_on(it)) {
        let (target, listed) = (file.target(), &file.listed);
        if !offered().any(|other| is_alternative(other, &listed.name, &target)) {
            let message = format!("`{}` is yanked", listed.name);
            add(
                GapKind::Yanked,
                target,
                &listed.name,
                &listed.variant,
                message,
            );
        }
    }

    // Retention takes the files of a pruned night by design, and those of a job that has ended.
    let is_still_wanted =
        |file: &&RemovedFile| !manifest.pruned && ledger.targets.contains_key(&file.target());
    let removed = manifest.removed.iter().chain(&borrowed.gone_carried);
    let removed = removed.map(|file| (file, "was removed"));
    let deleted = manifest.deleted.iter().filter(is_still_wanted);
    for (file, fate) in removed.chain(deleted.map(|file| (file, "is gone"))) {
        let target = file.target();
        if file.was_spare || files().any(|other| makes_up_for(other, file, &target)) {
            continue;
        }
        let message = match &file.job {
            Some(job) => format!(
                "`{}` {fate}, and `{job}` has not been built again",
                file.name
            ),
            None => format!("`{}` {fate}, and has not been uploaded again", file.name),
        };
        add(GapKind::Removed, target, &file.name, &file.variant, message);
    }
}

/// Whether `file` serves the same users as the file `lost` of the same target, as another version of an upload does.
fn is_alternative(file: &FileRecord, lost: &FileName, target: &str) -> bool {
    let name = &file.listed.name;
    let platform = |name: &FileName| name.platform_tags().first().map(PlatformTag::platform);
    name.project() == lost.project()
        && name.flavor() == lost.flavor()
        && name.file_kind() == lost.file_kind()
        && platform(name) == platform(lost)
        && file.target() == target
}

/// Whether `file` has taken the place of the file `gone` of `target`.
pub(super) fn makes_up_for(file: &FileRecord, gone: &RemovedFile, target: &str) -> bool {
    let listed = &file.listed;
    // A job answers for all its files, so its later build may have other tags.
    let is_rebuild = gone.job.is_some()
        && file.job == gone.job
        && listed.uploaded > gone.time
        && listed.name.file_kind() == gone.name.file_kind()
        && listed.name.project() == gone.name.project();
    listed.replaced_by.is_none()
        && (listed.name == gone.name || is_rebuild || is_alternative(file, &gone.name, target))
}
