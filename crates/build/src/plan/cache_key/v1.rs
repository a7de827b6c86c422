//! Version 1 of the cache keys: the SHA-256 of the JSON that is spelled out here.
//!
//! Each struct is taken apart without `..`, so that a new setting does not compile until someone
//! has decided whether it shapes a build. If it does, add it only where it is set. Existing recipes
//! then keep their keys.

use nightwheel_core::{Digest, Night, Revision, Version, VersionFormat};
use serde_json::{Value, json};

use crate::config::{
    ArchiveSettings, FetchSettings, Portability, Resources, Steps, TestSettings, WheelSettings,
};
use crate::plan::{Job, Suite};

pub(super) fn job(
    job: &Job,
    night: Night,
    found_version: Option<&Version>,
    revision: &Revision,
    recipe_files: Digest,
    needs: &[Option<Digest>],
) -> Digest {
    digest(&json!([
        revision,
        recipe_files,
        needs,
        settings_digest(job, night, found_version)
    ]))
}

pub(super) fn check(check: &Steps, revision: &Revision, recipe_files: Digest) -> Digest {
    digest(&json!([revision, recipe_files, steps(check)]))
}

pub(super) fn suite(suite: &Suite) -> Digest {
    let settings = &suite.settings;
    digest(&json!([
        steps(&settings.steps()),
        settings.install,
        settings.imports,
        suite.cell
    ]))
}

pub(super) fn recipe(
    job: &Job,
    night: Night,
    found_version: Option<&Version>,
    recipe_files: Digest,
) -> Digest {
    Digest::of(format!(
        "{recipe_files} {}",
        settings_digest(job, night, found_version)
    ))
}

fn digest(value: &Value) -> Digest {
    Digest::of(value.to_string())
}

fn settings_digest(job: &Job, night: Night, found_version: Option<&Version>) -> Digest {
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
    let mut parts = json!([
        job.id,
        job.cell,
        found_version.or(settings.fixed_version()),
        settings.bump,
        [source.submodules, source.lfs, source.patches],
        downloads,
        steps(&settings.build.steps()),
        [wheels, archives, settings.publish],
        tests,
        date,
    ]);
    if !settings.version_file.is_empty() {
        parts = json!([parts, settings.version_file]);
    }
    if settings.version_format != VersionFormat::default() {
        parts = json!([parts, "version_format", settings.version_format]);
    }
    if !job.sdist_patterns().is_empty() {
        parts = json!([parts, "sdist", job.sdist_patterns()]);
    }
    if job.msvc_target().is_some() {
        parts = json!([parts, "msvc", settings.msvc.toolset()]);
    }
    if job.reworks_files() {
        let tables = Vec::from_iter(job.portability());
        let keys = Vec::from_iter(
            tables
                .iter()
                .map(|Portability { bundle, symbols }| [bundle.folders(), symbols.folders()]),
        );
        // What is declared is not bundled.
        parts = json!([parts, "bundle", keys, settings.require.external]);
        let included = Vec::from_iter(tables.iter().map(|it| it.bundle.included()));
        if included.iter().any(|libraries| !libraries.is_empty()) {
            parts = json!([parts, "include", included]);
        }
    }
    digest(&parts)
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
        // `settings_digest` adds these, for the jobs that use them.
        bundle: _,
        symbols: _,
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
        top_folder,
        when,
        // `settings_digest` adds these, for the jobs that use them.
        bundle: _,
        symbols: _,
    } = archive;
    let mut parts = json!({
        "name": name,
        "dir": dir,
        "include": include,
        "exclude": exclude,
        "format": format,
        "when": when,
    });
    if top_folder.is_some() {
        parts["top_folder"] = json!(top_folder);
    }
    parts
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
        // A job with no files has no wheels to import.
        imports: _,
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
