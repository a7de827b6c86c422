//! The digests that decide whether earlier work can be used again.
//!
//! Records store these digests, so changing how one is made has every channel build everything once
//! more. Such a change is a new version: a new file beside `v1.rs`, whose input starts with its number.

mod v1;

use std::fmt;

use v1 as current;

use super::{Job, Suite};
use crate::model::{Digest, Night, Revision};
use crate::project::Steps;

/// The digest of everything that a job's files, or a check's result, depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CacheKey(Digest);

/// The contents that a recipe is built from.
#[derive(Debug, Clone)]
pub(crate) struct SourceDigests {
    pub(crate) revision: Revision,
    /// The digest of the recipe's folder, apart from recipe.toml.
    pub(crate) recipe_files: Digest,
}

impl CacheKey {
    /// `needs` has the key of each job that this one needs, where that is known.
    pub(super) fn of_job(
        job: &Job,
        night: Night,
        source: &SourceDigests,
        needs: &[Option<Digest>],
    ) -> Self {
        Self(current::job(
            job,
            night,
            &source.revision,
            source.recipe_files,
            needs,
        ))
    }

    pub(crate) fn of_check(check: &Steps, source: &SourceDigests) -> Self {
        Self(current::check(check, &source.revision, source.recipe_files))
    }

    /// The key as records store it, in an attempt's `inputs`.
    pub(crate) fn digest(self) -> Digest {
        self.0
    }
}

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The digest of a suite's settings. A pass on a cached build counts only while this stays the same.
pub(crate) fn suite_digest(suite: &Suite) -> Digest {
    current::suite(suite)
}

/// The digest of a recipe as one job sees it, for the provenance of that job's files.
pub(crate) fn recipe_digest(job: &Job, night: Night, source: &SourceDigests) -> Digest {
    current::recipe(job, night, source.recipe_files)
}
