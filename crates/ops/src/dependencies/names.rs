//! Finds the channel's projects whose names someone else has, or could take, on the index that its users also install from.

use std::collections::BTreeSet;

use nightwheel_channel::format::Listed;
use nightwheel_core::{Explanation, FileName, ProjectName, first_line, http};
use nightwheel_package::archive::Headers;
use url::Url;

use super::ownership::own_projects;
use crate::context::Context;
use crate::error::Error;
use crate::index::{self, IndexClient};

/// The fields of a wheel's metadata that say whose it is.
const OWNER_FIELDS: [&str; 7] = [
    "Author",
    "Author-email",
    "Maintainer",
    "Maintainer-email",
    "Home-page",
    "Download-URL",
    "Project-URL",
];

/// Returns a warning for each such project, unless the channel needs no other index.
pub(crate) fn exposed_names(context: &Context) -> Result<Vec<Explanation>, Error> {
    let snapshot = context.channel.snapshot()?;
    if context.config.file.dependencies.is_some() || snapshot.dependencies().is_some() {
        return Ok(Vec::new());
    }
    let Some(index) = configured_index() else {
        context.events.detail(
            "the projects' names were not looked up, because `PIP_INDEX_URL` names no index",
        );
        return Ok(Vec::new());
    };
    let client = IndexClient::impatient(&index, &context.cancel)?;
    let address = http::redact(&index);
    let mut warnings = Vec::new();
    for project in own_projects(context, &snapshot) {
        let newest = snapshot.list_where(&project, |file| !file.pruned)?;
        let wheel = newest.iter().rfind(|file| file.metadata.is_some());
        if wheel.is_none() && !newest.is_empty() {
            continue;
        }
        let ours = wheel.map(|wheel| own_marks(context, wheel)).transpose()?;
        let problem = match upstream_marks(&client, &project) {
            Ok(None) => format!(
                "nobody has registered `{project}` at {address}, so anyone can, and `--extra-index-url` would then install their code"
            ),
            Ok(Some(theirs)) if ours.is_some_and(|ours| ours.is_disjoint(&theirs)) => {
                format!(
                    "`{project}` at {address} shares no author or URL with this channel's wheels, and `--extra-index-url` may install it in their place"
                )
            }
            Ok(Some(_)) => continue,
            Err(error) => {
                context.events.detail(format!(
                    "the projects' names were not looked up: {}",
                    first_line(&error)
                ));
                break;
            }
        };
        warnings.push(Explanation::new(problem, "add `[dependencies]` to publish.toml, so that users need no other index; or own the name there"));
    }
    Ok(warnings)
}

/// Returns the index that `PIP_INDEX_URL` names, as a URL or a folder. There is no default: asking tells an index the names of unreleased projects.
fn configured_index() -> Option<Url> {
    let is_off =
        |value: String| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
    if std::env::var("PIP_NO_INDEX").is_ok_and(is_off) {
        return None;
    }
    let text = std::env::var("PIP_INDEX_URL").ok()?;
    let url = Url::parse(&text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https" | "file"));
    url.or_else(|| Url::from_directory_path(std::fs::canonicalize(&text).ok()?).ok())
}

fn own_marks(context: &Context, wheel: &Listed) -> Result<BTreeSet<String>, Error> {
    let metadata = context.channel.store.get(&wheel.key().metadata())?;
    Ok(metadata
        .map(|(bytes, _)| owner_marks(&bytes))
        .unwrap_or_default())
}

/// Returns `None` if the index has no such project.
fn upstream_marks(
    client: &IndexClient,
    project: &ProjectName,
) -> Result<Option<BTreeSet<String>>, index::Error> {
    let Some(listing) = client.project(project)? else {
        return Ok(None);
    };
    let wheels = listing.files.iter().filter_map(|link| {
        Some((
            link.name
                .parse::<FileName>()
                .ok()
                .filter(FileName::is_wheel)?,
            link,
        ))
    });
    let newest = wheels.max_by_key(|(name, _)| name.version().clone());
    let metadata = newest.map(|(_, link)| client.metadata(link)).transpose()?;
    Ok(Some(owner_marks(&metadata.unwrap_or_default())))
}

fn owner_marks(metadata: &[u8]) -> BTreeSet<String> {
    let headers = Headers::parse(metadata);
    let values = OWNER_FIELDS.iter().flat_map(|field| headers.all(field));
    // A `Project-URL` starts with its label.
    let marks = values.map(|value| {
        value
            .rsplit(", ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .to_lowercase()
    });
    marks
        .filter(|mark| !mark.is_empty() && mark != "unknown")
        .collect()
}
