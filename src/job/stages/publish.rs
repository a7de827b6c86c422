//! Stage 5: lists the job's files and its outcome in one commit, each file with its provenance.

use std::collections::BTreeMap;

use serde_json::json;

use crate::channel::Provenance;
use crate::channel::publisher::{Numbered, Origin, Packaged, Publisher};
use crate::job::{JobError, PinnedSource};
use crate::model::{Attempt, FileName, Night, Revision};
use crate::planner::{Job, recipe_digest};
use crate::support::http;

/// Describes how the job's files came to be. `builder` is the runner's name, or `None` for a cached build.
pub(in crate::job) fn provenance(
    job: &Job,
    night: Night,
    source: &PinnedSource,
    attempt: &Attempt,
    builder: Option<String>,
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
            "uri": download.url.first().map(|url| http::redact(&url.0)),
            "digest": { "sha256": download.sha256 },
        })
    });
    Provenance {
        runner: builder.unwrap_or_else(|| "cache".to_owned()),
        parameters: json!({
            "recipe": job.recipe.name,
            "job": job.id,
            "date": night,
            "matrix": BTreeMap::from_iter(job.cell.variables()),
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

/// Commits the files with the finished `attempt`, and returns their names.
/// Returns `None` if another run finished the job first.
pub(in crate::job) fn publish(
    job: &Job,
    attempt: &Attempt,
    provenance: &Provenance,
    publisher: &Publisher,
    packaged: &Packaged,
    files: Numbered,
) -> Result<Option<Vec<FileName>>, JobError> {
    let record = job.record();
    let origin = Origin {
        provenance,
        job: Some((&record, attempt)),
    };
    let published = publisher.commit(packaged, files, &origin)?;
    Ok(published.map(|files| files.names()))
}
