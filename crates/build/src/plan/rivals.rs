//! Finds the jobs of different recipes that publish the same project, variant and platform, as two branches of one repository do.
//!
//! They may share a channel for as long as their versions differ. That is known only once their sources are pinned.

use std::collections::HashMap;

use nightwheel_core::{ArchiveFormat, JobId, Platform, ProjectName, Variant, Version};

use super::job::Job;

pub(super) const USE_A_TRACK: &str = "if the recipes build different branches, keep one, and give the other branch \
    a `[[track]]` in publish.toml; otherwise put what differs in the variant";

/// Why two recipes cannot both be published.
#[derive(Debug, Clone, thiserror::Error, miette::Diagnostic)]
#[error("`{}` and `{}` would both publish the same project, variant and platform as version {version}", jobs[0], jobs[1])]
#[diagnostic(help("{USE_A_TRACK}"))]
pub struct SameVersion {
    pub jobs: [JobId; 2],
    pub version: Version,
}

/// What is known of a file before its build, apart from its version, variant and platform.
#[derive(PartialEq, Eq, Hash)]
enum Product {
    Archive(ProjectName, &'static str),
    /// A wheel that is made from folders, with its Python and ABI tags.
    Wheel(ProjectName, String),
    /// Only the build says which wheels a back end makes. The same commands in the same repository make the same ones.
    BuiltWheels {
        repository: String,
        commands: String,
    },
}

fn products(job: &Job) -> Vec<Product> {
    let usual = ArchiveFormat::usual_for(job.platform);
    let archives = job.archives().map(|(name, archive)| {
        Product::Archive(name.project(), archive.format.unwrap_or(usual).extension())
    });
    let wheels = job.wheels().filter_map(|wheel| match &wheel.name {
        Some(name) if wheel.is_from_folders() => Some(Product::Wheel(
            name.project(),
            wheel.tag_or_default().to_owned(),
        )),
        _ => {
            let steps = job.settings.build.steps();
            let files = Vec::from_iter(wheel.files.iter().map(ToString::to_string));
            let inputs = (&steps.run, &steps.env, &steps.container, &steps.labels);
            Some(Product::BuiltWheels {
                repository: job.recipe.base.source.git.clone()?,
                commands: serde_json::json!([inputs, job.cell.variables(), files]).to_string(),
            })
        }
    });
    archives.chain(wheels).collect()
}

/// Returns each pair of `jobs` whose files get the same names if they get the same version. A pair may come more than once.
pub fn rivals<'a>(jobs: &[&'a Job]) -> Vec<[&'a Job; 2]> {
    let mut makers: HashMap<(Product, Platform, Option<&Variant>), Vec<&Job>> = HashMap::new();
    let mut pairs = Vec::new();
    for &job in jobs.iter().filter(|job| job.publishes()) {
        for product in products(job) {
            let earlier = makers
                .entry((product, job.platform, job.variant.as_ref()))
                .or_default();
            let others = earlier
                .iter()
                .filter(|it| it.recipe.name != job.recipe.name);
            pairs.extend(others.map(|&other| [other, job]));
            earlier.push(job);
        }
    }
    pairs
}
