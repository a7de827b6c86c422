//! The digests that decide whether earlier work can be used again.
//!
//! Records store these digests, so changing how one is made has every channel build everything
//! once more. This is version 1 of the scheme: the SHA-256 of the JSON that is spelled out below.
//! Each struct is taken apart without `..`, so that a new setting does not compile until someone
//! has decided whether it shapes a build. If it does, add it only where it is set, and existing
//! recipes keep their keys. Anything else is a new version, which must start with its number.

use std::fmt;

use serde_json::{Value, json};

use super::{Job, Suite};
use crate::model::{Digest, Night, Revision};
use crate::project::{
    ArchiveSettings, FetchSettings, Resources, Steps, TestSettings, WheelSettings,
};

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
        let settings = settings_digest(job, night);
        Self(digest(&json!([
            source.revision,
            source.recipe_files,
            needs,
            settings
        ])))
    }

    pub(crate) fn of_check(check: &Steps, source: &SourceDigests) -> Self {
        Self(digest(&json!([
            source.revision,
            source.recipe_files,
            steps(check)
        ])))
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
    let settings = &suite.settings;
    digest(&json!([
        steps(&settings.steps()),
        settings.install,
        suite.cell
    ]))
}

/// The digest of a recipe as one job sees it, for the provenance of that job's files.
pub(crate) fn recipe_digest(job: &Job, night: Night, source: &SourceDigests) -> Digest {
    let settings = settings_digest(job, night);
    Digest::of(format!("{} {settings}", source.recipe_files))
}

fn digest(value: &Value) -> Digest {
    Digest::of(value.to_string())
}

fn settings_digest(job: &Job, night: Night) -> Digest {
    let settings = &job.settings;
    let source = &settings.source;
    let wheels: Vec<_> = job.wheels().map(wheel).collect();
    let archives: Vec<_> = job
        .archives()
        .map(|(name, table)| json!([name, archive(table)]))
        .collect();
    let downloads: Vec<_> = job.fetches().map(download).collect();
    // Tests do not shape a job's files. But for a job with no files, they are all that it does.
    let tests: Option<Vec<_>> =
        (!job.has_outputs()).then(|| settings.test.iter().map(test).collect());
    // The date counts only if the recipe says that the build compiles it in.
    let date = (settings.build.cache == Some(false)).then_some(night);
    digest(&json!([
        job.id,
        job.cell,
        settings.version,
        settings.bump,
        [source.submodules, source.lfs, source.patches],
        downloads,
        steps(&settings.build.steps()),
        [wheels, archives, settings.publish],
        tests,
        date,
    ]))
}

fn steps(steps: &Steps) -> Value {
    let Steps {
        run,
        shell,
        env,
        container,
        // These decide where and for how long the steps run, and not what they make.
        timeout: _,
        labels: _,
        resources: _,
    } = steps;
    json!({ "run": run, "shell": shell, "env": env, "container": container })
}

fn download(download: &FetchSettings) -> Value {
    let FetchSettings {
        name,
        sha256,
        unpack,
        when,
        // The digest fixes the contents, wherever they come from.
        url: _,
        mirror: _,
    } = download;
    json!({ "name": name, "sha256": sha256, "unpack": unpack, "when": when })
}

fn wheel(wheel: &WheelSettings) -> Value {
    let WheelSettings {
        files,
        repair,
        dir,
        scripts,
        name,
        tag,
        summary,
        requires_python,
        dependencies,
        when,
    } = wheel;
    json!({
        "files": files,
        "repair": repair,
        "dir": dir,
        "scripts": scripts,
        "name": name,
        "tag": tag,
        "summary": summary,
        "requires_python": requires_python,
        "dependencies": dependencies,
        "when": when,
    })
}

fn archive(archive: &ArchiveSettings) -> Value {
    let ArchiveSettings {
        name,
        dir,
        include,
        exclude,
        format,
        when,
    } = archive;
    json!({
        "name": name,
        "dir": dir,
        "include": include,
        "exclude": exclude,
        "format": format,
        "when": when,
    })
}

fn test(test: &TestSettings) -> Value {
    let TestSettings {
        run,
        shell,
        env,
        timeout,
        container,
        labels,
        resources:
            Resources {
                cpus,
                memory,
                gpus,
                nodes,
                partition,
            },
        name,
        when,
        matrix,
        install,
        cross,
        needs_build,
        requires,
        retries,
        allow_failure,
    } = test;
    json!({
        "run": run,
        "shell": shell,
        "env": env,
        "timeout": timeout,
        "container": container,
        "labels": labels,
        "resources": {
            "cpus": cpus,
            "memory": memory,
            "gpus": gpus,
            "nodes": nodes,
            "partition": partition,
        },
        "name": name,
        "when": when,
        "matrix": matrix,
        "install": install,
        "cross": cross,
        "needs_build": needs_build,
        "requires": requires,
        "retries": retries,
        "allow_failure": allow_failure,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_counts_by_its_digest_and_not_by_its_url() {
        let zeros = "0".repeat(64);
        let table = format!("name = 'sdk'\nurl = 'https://example.org/a'\nsha256 = '{zeros}'");
        assert_eq!(
            download(&toml::from_str(&table).unwrap()).to_string(),
            format!(r#"{{"name":"sdk","sha256":"{zeros}","unpack":false,"when":[]}}"#)
        );
    }
}
