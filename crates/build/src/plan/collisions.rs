//! Refuses a plan in which two jobs would have the same id or publish the same file.
//!
//! Names are compared in the way that installers and case-insensitive file systems compare them.

use std::collections::{HashMap, HashSet};

use nightwheel_core::{ArchiveFormat, Variant, base_version, bumped};

use super::job::Job;
use crate::config::Error;

/// Returns an error for the first job that collides with an earlier one.
pub(super) fn check(jobs: &[Job]) -> Result<(), Error> {
    let mut taken = Taken::default();
    for job in jobs {
        taken.add_variant(job)?;
        taken.add_id(job)?;
        taken.add_files(job)?;
    }
    Ok(())
}

/// The names that the jobs so far use.
#[derive(Default)]
struct Taken<'a> {
    /// Each variant, by the local version that it becomes.
    variants: HashMap<String, &'a Variant>,
    /// The ids, in lower case.
    ids: HashSet<String>,
    /// The job that publishes each file, by the file's description.
    files: HashMap<String, &'a Job>,
}

impl<'a> Taken<'a> {
    fn add_variant(&mut self, job: &'a Job) -> Result<(), Error> {
        let Some(variant) = &job.variant else {
            return Ok(());
        };
        match self.variants.insert(variant.local(), variant) {
            Some(other) if other != variant => {
                let message = format!(
                    "the variants `{other}` and `{variant}` would give files the same name: \
                     both are `+{}` in a version",
                    variant.local()
                );
                Err(collision(job, message, "use one spelling, or rename one"))
            }
            _ => Ok(()),
        }
    }

    fn add_id(&mut self, job: &Job) -> Result<(), Error> {
        if self.ids.insert(job.id.as_str().to_ascii_lowercase()) {
            return Ok(());
        }
        Err(collision(
            job,
            format!("two cells have the id `{}`", job.id),
            "remove one, or tell them apart with a variant or another axis",
        ))
    }

    fn add_files(&mut self, job: &'a Job) -> Result<(), Error> {
        if !job.publishes() {
            return Ok(());
        }
        for file in known_files(job) {
            if let Some(other) = self.files.insert(file.clone(), job) {
                return Err(collision(
                    job,
                    format!("`{}` and `{}` would both publish {file}", other.id, job.id),
                    "give it a `when` that picks one cell, or put what differs in the variant",
                ));
            }
        }
        Ok(())
    }
}

fn collision(job: &Job, message: String, hint: &str) -> Error {
    job.recipe.error_at("matrix", message, hint)
}

/// Describes the files whose names are known before the build. Equal descriptions mean equal names.
fn known_files(job: &Job) -> Vec<String> {
    let mut target = match &job.variant {
        Some(variant) => format!("for {} and `{variant}`", job.platform),
        None => format!("for {}", job.platform),
    };
    // Two recipes may publish one project from different branches.
    match (&job.settings.version, &job.settings.version_source) {
        (Some(base), _) => {
            let version = bumped(base, job.settings.bump);
            target = format!("{target}, version {}", base_version(&version));
        }
        (None, Some(_)) => target = format!("of `{}` {target}", job.recipe.name),
        (None, None) => {}
    }
    let default_format = ArchiveFormat::usual_for(job.platform);
    let mut files = Vec::new();
    for (name, archive) in job.archives() {
        let extension = archive.format.unwrap_or(default_format).extension();
        let project = name.project();
        files.push(format!("the `{extension}` archive `{project}` {target}"));
    }
    for wheel in job.wheels().filter(|wheel| wheel.is_from_folders()) {
        if let Some(name) = &wheel.name {
            let tag = wheel.tag_or_default();
            files.push(format!("the `{tag}` wheel `{}` {target}", name.project()));
        }
    }
    files
}
