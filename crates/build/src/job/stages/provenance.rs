//! Stage 5: the provenance that each of the job's files is published with.

use std::collections::BTreeMap;

use nightwheel_channel::Provenance;
use nightwheel_channel::format::Attempt;
use nightwheel_core::process::{Secrets, looks_secret};
use nightwheel_core::{Night, Revision, http};
use serde_json::json;

use crate::job::PinnedSource;
use crate::plan::{Job, recipe_digest};

/// Describes how the job's files came to be. `builder` is the runner's name, or `None` for a cached build.
pub(crate) fn provenance(
    job: &Job,
    night: Night,
    source: &PinnedSource,
    attempt: &Attempt,
    builder: Option<String>,
    secrets: &Secrets,
) -> Provenance {
    let digest = match &source.record.commit {
        Revision::Commit(commit) => json!({ "gitCommit": commit }),
        Revision::Folder(digest) => json!({ "sha256": digest }),
    };
    let mut source_input = json!({ "name": "source", "digest": digest });
    if let Some(url) = &source.record.url {
        source_input["uri"] = format!("git+{url}").into();
    }
    let recipe_input = json!({
        "name": "recipe",
        "digest": { "sha256": recipe_digest(job, night, &source.digests()) },
    });
    let downloads = job.fetches().map(|download| {
        json!({
            "name": download.name,
            "uri": download.url.first().map(|url| secrets.mask(&http::redact(&url.0))),
            "digest": { "sha256": download.sha256 },
        })
    });
    let variables = job.cell.variables().into_iter();
    let matrix = variables.map(|(name, value)| {
        let is_secret = looks_secret(&name, &value);
        (
            name,
            if is_secret {
                "***".to_owned()
            } else {
                secrets.mask(&value)
            },
        )
    });
    Provenance {
        runner: builder.unwrap_or_else(|| "cache".to_owned()),
        parameters: json!({
            "recipe": job.recipe.name,
            "job": job.id,
            "date": night,
            "matrix": BTreeMap::from_iter(matrix),
            "needs": job.needs,
            "reused": attempt.reused,
        }),
        inputs: [source_input, recipe_input]
            .into_iter()
            .chain(downloads)
            .collect(),
        started: attempt.started,
    }
}
