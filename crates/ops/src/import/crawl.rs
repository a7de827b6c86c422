//! Collects the links to packages from an index, or from a page of links and the pages below it.

use std::collections::HashSet;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Events, FileName, ProjectName, archive_stem, http};
use nightwheel_package::stamp::OtherKind;

use super::request::{ImportReport, ImportRequest};
use crate::error::Error;
use crate::index::{IndexClient, Link, Listing};

const MAX_REQUESTS: usize = 8;
/// An index has a page for each project, and a site may have an index for each variant.
const MAX_DEPTH: usize = 3;
const MAX_PAGES: usize = 5000;

/// Whether a name is that of a package of any kind, even one that a channel cannot hold.
pub(super) fn is_package(name: &str) -> bool {
    FileName::is_wheel_name(name)
        || archive_stem(name).is_some()
        || OtherKind::by_name(name).is_some()
}

pub(super) fn files(
    client: &IndexClient,
    request: &ImportRequest,
    report: &mut ImportReport,
    events: &Events,
) -> Result<Vec<Link>, Error> {
    let mut pages = named_projects(client, request)?;
    if pages.is_empty() {
        pages.extend(client.page(&client.root)?);
    }
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for _ in 0..=MAX_DEPTH {
        let mut below = Vec::new();
        for page in pages {
            let folder = page.url.join(".").unwrap_or(page.url);
            let (own, others): (Vec<_>, Vec<_>) = page
                .links
                .into_iter()
                .partition(|link| is_package(&link.name));
            files.extend(own);
            below.extend(
                chosen_children(others, folder.as_str(), request)
                    .into_iter()
                    .filter(|link| seen.insert(link.url.clone())),
            );
        }
        if seen.len() > MAX_PAGES {
            return Err(Error::TooManyPages(http::redact(&client.root)));
        }
        let Ok(answers) = in_parallel(&below, MAX_REQUESTS, |link| {
            Ok::<_, std::convert::Infallible>(client.page(&link.url))
        });
        pages = Vec::new();
        for (link, answer) in below.iter().zip(answers) {
            match answer {
                Ok(page) => pages.extend(page),
                Err(error) => report.fail(&link.name, &error, events),
            }
        }
    }
    Ok(files)
}

/// Returns the pages of the projects, if the request names them all in full and the source has them. An index's own list can be very long, or absent.
fn named_projects(client: &IndexClient, request: &ImportRequest) -> Result<Vec<Listing>, Error> {
    let names: Result<Vec<ProjectName>, _> = request
        .projects
        .iter()
        .map(|pattern| pattern.as_str().parse())
        .collect();
    let pages = in_parallel(&names.unwrap_or_default(), MAX_REQUESTS, |name| {
        client.project(name)
    })?;
    let has_packages = |page: &Listing| page.links.iter().any(|link| is_package(&link.name));
    Ok(pages.into_iter().flatten().filter(has_packages).collect())
}

/// Returns the links to the pages directly below `folder`. If some are named like wanted projects, it returns only those.
fn chosen_children(mut links: Vec<Link>, folder: &str, request: &ImportRequest) -> Vec<Link> {
    links.retain(|link| {
        let rest = link
            .url
            .as_str()
            .strip_prefix(folder)
            .unwrap_or_default()
            .trim_end_matches("index.html");
        let is_page = rest.ends_with('/') || !rest.contains('.');
        is_page && !rest.is_empty() && !rest.trim_end_matches('/').contains(['/', '?'])
    });
    let is_wanted = |link: &Link| link.name.parse().is_ok_and(|name| request.includes(&name));
    if links.iter().any(is_wanted) && !request.projects.is_empty() {
        links.retain(is_wanted);
    }
    links
}
