//! Which files a new file replaces, and which replaced files the indexes show as yanked.

use nightwheel_core::{
    FileName, JobId, Outcome, PlatformTag, Version, public_version, without_fix,
};

use crate::format::{FileRecord, Listed, Manifest};

/// The files that one job or one upload publishes together.
pub(crate) struct NewBuild<'a> {
    pub(crate) files: Vec<&'a Listed>,
    pub(crate) job: Option<&'a JobId>,
    /// Whether it comes with `--force` or `--fix`.
    pub(crate) is_forced: bool,
    /// Whether it goes into a preview, which offers only its last build, whatever the versions and nights of the others.
    pub(crate) is_of_preview: bool,
}

impl NewBuild<'_> {
    /// Returns the file of this build that takes the place of `old`, if one does.
    pub(crate) fn replacement_for(&self, old: &FileRecord) -> Option<&Listed> {
        let name = &old.listed.name;
        let may_be_replaced = old.listed.replaced_by.is_none()
            && (self.is_forced || self.is_of_preview || old.listed.yanked.is_some());
        if !may_be_replaced || self.files.iter().any(|new| new.name == *name) {
            return None;
        }
        let candidates = self
            .files
            .iter()
            .copied()
            .filter(|new| self.replaces(new, old));
        // `min_by_key` takes the first of those that are most like the old file.
        candidates.min_by_key(|new| {
            (
                new.name.flavor() != name.flavor(),
                new.name.platform_tags() != name.platform_tags(),
            )
        })
    }

    fn replaces(&self, new: &Listed, old: &FileRecord) -> bool {
        let (ours, theirs) = (&new.name, &old.listed.name);
        if !new.is_offered()
            || ours.file_kind() != theirs.file_kind()
            || ours.project() != theirs.project()
        {
            return false;
        }
        // A job answers for all its files. An upload answers for those of the same Python or format, platform and variant.
        let is_its_own = match self.job {
            Some(job) => old.job.as_ref() == Some(job),
            None => {
                ours.flavor() == theirs.flavor()
                    && new.platform == old.listed.platform
                    && new.variant == old.listed.variant
            }
        };
        if self.is_of_preview && is_its_own && new.commit != old.listed.commit {
            return true;
        }
        if new.date != old.listed.date {
            // Another night's own index needs its file, unless installers would prefer that for its tag.
            let is_rival = ours.version() == theirs.version()
                && !self.files.iter().any(|it| it.name.same_but_build(theirs));
            return self.is_forced && is_its_own && ours.is_wheel() && is_rival;
        }
        let is_rebuild = self.job.is_some()
            || public_version(ours.version()) == public_version(theirs.version());
        // An upload that follows a yank is meant to take the place of what was yanked.
        let fills_a_hole =
            self.job.is_none() && old.listed.yanked.is_some() && !old.listed.is_release();
        (self.is_forced && ((is_its_own && is_rebuild) || ours.supersedes(theirs)))
            || (is_its_own && fills_a_hole)
    }
}

/// Whether `fix` is a later fix of the same version as `version`.
pub(crate) fn is_fix_of(fix: &Version, version: &Version) -> bool {
    fix > version && without_fix(fix) == without_fix(version)
}

impl Manifest {
    /// Returns the version of the night's last fix of `file`, if that is higher than the file's own.
    ///
    /// A rebuild takes that version, because installers would otherwise go on preferring what is left of the fix.
    pub(crate) fn later_fix_of(&self, file: &FileName) -> Option<&Version> {
        let names = self.listed().map(|it| &it.name);
        let fixes = names.filter(|it| {
            is_fix_of(it.version(), file.version())
                && it.project() == file.project()
                && it.file_kind().in_index() == file.file_kind().in_index()
        });
        fixes.map(FileName::version).max()
    }

    /// Whether the night offers a fix of `file` for the same platform and Python. `file` may be an earlier night's.
    pub(crate) fn has_fix_of(&self, file: &Listed) -> bool {
        self.listed().any(|it| {
            it.is_offered()
                && is_fix_of(it.name.version(), file.name.version())
                && it.name.project() == file.name.project()
                && it.name.flavor() == file.name.flavor()
                && it.platform == file.platform
        })
    }

    /// Returns the version that a current wheel must be published under too, because a fix has given it to other
    /// files of its project and variant. Lock files take only the highest version, so that one must be whole.
    pub(crate) fn fix_to_join(&self, wheel: &FileRecord) -> Option<&Version> {
        let name = &wheel.listed.name;
        let job = wheel.job.as_ref().and_then(|id| self.job(id));
        // If its own fix has failed to build, it is no part of that fix.
        if job
            .and_then(|job| job.attempts.last())
            .is_some_and(|it| it.outcome == Outcome::Failed)
        {
            return None;
        }
        let fixes = Vec::from_iter(self.listed().filter(|it| {
            it.is_offered()
                && is_fix_of(it.name.version(), name.version())
                && it.name.file_kind().in_index()
                && it.variant == wheel.listed.variant
                && it.name.project() == name.project()
        }));
        let version = fixes.iter().map(|it| it.name.version()).max()?;
        let has_its_place = |it: &&Listed| {
            it.name.version() == version
                && it.platform == wheel.listed.platform
                && it.name.flavor() == name.flavor()
        };
        (!fixes.iter().any(has_its_place)).then_some(version)
    }

    /// Works out for each replaced file whether an installer could still choose it.
    pub(super) fn mark_replaced_files(&mut self) {
        for index in 0..self.files.len() {
            let old = &self.files[index].listed;
            if old.replaced_by.is_some() {
                // Installers go back to a lower version if the higher one does not resolve.
                let is_never_passed_over = |new: &Listed, old: &Listed| {
                    new.held_back_in.is_empty()
                        && (new.name.version() == old.name.version()
                            || !self.is_unresolved(&new.name))
                };
                let could_be_chosen = old.name.file_kind().in_index()
                    && !self
                        .listed()
                        .any(|new| is_always_preferred(new, old) && is_never_passed_over(new, old));
                self.files[index].listed.shown_as_yanked = could_be_chosen;
            }
        }
    }
}

/// Whether every installer that could take `old` takes `new` instead.
fn is_always_preferred(new: &Listed, old: &Listed) -> bool {
    let (ours, theirs) = (&new.name, &old.name);
    if !new.is_installable()
        || ours.version() < theirs.version()
        || ours.project() != theirs.project()
        || ours.flavor() != theirs.flavor()
        || ours.file_kind() != theirs.file_kind()
        || new.variant != old.variant
        || new.requires_python != old.requires_python
    {
        return false;
    }
    if ours.version() == theirs.version() {
        // Installers rank tags above the build number, and a lock file takes its requirements from any wheel of a version.
        return ours.supersedes(theirs) && new.metadata == old.metadata;
    }
    let is_covered = |tag| ours.platform_tags().iter().any(|own| covers(own, tag));
    theirs.platform_tags().iter().all(is_covered)
}

/// Whether every machine that takes the tag `old` also takes `new`.
fn covers(new: &PlatformTag, old: &PlatformTag) -> bool {
    let is_for_older_systems =
        new.oldest_system().is_some() && new.oldest_system() <= old.oldest_system();
    new == old
        || *new == PlatformTag::Any
        || (is_for_older_systems && new.platform() == old.platform())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{file_record, listed, manifest};

    const OLD: &str = "demo-1.dev1-cp312-cp312-manylinux_2_17_x86_64.whl";

    fn is_replaced(old: &FileRecord, new: &str, job: Option<&str>, is_forced: bool) -> bool {
        let (new, job) = (
            listed("2026-12-20", new, ""),
            job.map(|id| id.parse().unwrap()),
        );
        let build = NewBuild {
            files: vec![&new],
            job: job.as_ref(),
            is_forced,
            is_of_preview: false,
        };
        build.replacement_for(old).is_some()
    }

    #[test]
    fn a_forced_job_replaces_its_own_wheels_whatever_their_tags_and_versions() {
        let old = file_record("2026-12-20", OLD);
        let new = "demo-2.dev1-cp313-abi3-manylinux_2_28_x86_64.whl";
        assert!(is_replaced(&old, new, Some("demo"), true));
        assert!(!is_replaced(&old, new, Some("demo"), false));
        assert!(!is_replaced(&old, new, Some("other"), true));
        assert!(!is_replaced(
            &old,
            "demo-2.dev1-manylinux_2_17_x86_64.zip",
            Some("demo"),
            true
        ));
    }

    #[test]
    fn an_upload_replaces_a_wheel_for_the_same_python_if_it_is_forced_or_that_is_yanked() {
        let mut old = file_record("2026-12-20", OLD);
        let new = "demo-1.dev1-cp312-cp312-manylinux_2_28_x86_64.whl";
        assert!(is_replaced(&old, new, None, true));
        assert!(!is_replaced(&old, new, None, false));

        old.listed.yanked = Some(String::new());
        assert!(is_replaced(&old, new, None, false));
        assert!(!is_replaced(
            &old,
            "demo-1.dev1-cp313-cp313-manylinux_2_17_x86_64.whl",
            None,
            true
        ));
    }

    #[test]
    fn a_replaced_wheel_is_shown_as_yanked_if_an_installer_could_still_choose_it() {
        for (new, is_new_yanked, is_shown) in [
            (
                "demo-1.dev1-1-cp312-cp312-manylinux_2_17_x86_64.whl",
                false,
                false,
            ),
            (
                "demo-1.dev1-1-cp312-cp312-manylinux_2_17_x86_64.whl",
                true,
                true,
            ),
            (
                "demo-1.dev1-1-cp312-cp312-manylinux_2_5_x86_64.whl",
                false,
                true,
            ),
            (
                "demo-1.dev1+fix.1-cp312-cp312-manylinux_2_5_x86_64.whl",
                false,
                false,
            ),
            (
                "demo-1.dev1+fix.1-cp312-cp312-manylinux_2_28_x86_64.whl",
                false,
                true,
            ),
            (
                "demo-0.dev1-cp312-cp312-manylinux_2_17_x86_64.whl",
                false,
                true,
            ),
        ] {
            let mut night = manifest("2026-12-20", &[OLD, new]);
            night.files[0].listed.replaced_by = Some(Box::new(new.parse().unwrap()));
            night.files[1].listed.yanked = is_new_yanked.then(String::new);
            night.mark_replaced_files();
            let expected = is_shown.then(|| format!("replaced by {new}").into());
            assert_eq!(night.files[0].listed.yank_reason(), expected, "{new}");
        }
    }
}
