//! The digests that decide whether earlier work can be used again.
//!
//! Records store these digests, so changing how one is made has every channel build everything once
//! more. Such a change is a new version: a new file beside `v1.rs`, whose input starts with its number.

mod v1;

use std::collections::BTreeMap;
use std::fmt;

use nightwheel_core::{Digest, JobId, Night, Revision, Version};

use super::{Job, Suite};
use crate::config::Steps;
use v1 as current;

/// The digest of everything that a job's files, or a check's result, depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheKey(Digest);

/// The contents that a recipe is built from.
#[derive(Debug, Clone)]
pub struct SourceDigests {
    pub revision: Revision,
    /// The digest of the recipe's folder, apart from recipe.toml.
    pub recipe_files: Digest,
    /// The version of each job whose recipe finds it in the source.
    pub versions: BTreeMap<JobId, Version>,
}

impl CacheKey {
    /// `needs` has the key of each job that this one needs, where that is known.
    pub(super) fn of_job(
        job: &Job,
        night: Night,
        source: &SourceDigests,
        needs: &[Option<Digest>],
    ) -> Self {
        let version = source.versions.get(&job.id);
        Self(current::job(
            job,
            night,
            version,
            &source.revision,
            source.recipe_files,
            needs,
        ))
    }

    /// Like [`Self::of_job`], without the settings that matter only once the build's steps have ended.
    pub(crate) fn of_build_steps(
        job: &Job,
        night: Night,
        source: &SourceDigests,
        needs: &[Option<Digest>],
    ) -> Self {
        let mut job = job.clone();
        let settings = std::sync::Arc::make_mut(&mut job.settings);
        settings.wheel.clear();
        settings.archive.clear();
        settings.sdist.clear();
        settings.test.clear();
        Self::of_job(&job, night, source, needs)
    }

    pub(crate) fn of_check(check: &Steps, source: &SourceDigests) -> Self {
        Self(current::check(check, &source.revision, source.recipe_files))
    }

    /// The key as records store it, in an attempt's `inputs`.
    pub fn digest(self) -> Digest {
        self.0
    }
}

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The digest of a suite's settings. A pass on a cached build counts only while this stays the same.
pub fn suite_digest(suite: &Suite) -> Digest {
    current::suite(suite)
}

/// The digest of a recipe as one job sees it, for the provenance of that job's files.
pub(crate) fn recipe_digest(job: &Job, night: Night, source: &SourceDigests) -> Digest {
    current::recipe(
        job,
        night,
        source.versions.get(&job.id),
        source.recipe_files,
    )
}
