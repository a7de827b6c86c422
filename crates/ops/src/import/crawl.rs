//! Collects the links to packages from an index, or from a page of links and the pages below it.
//!
//! It asks for each page where pip would, so that it finds whatever pip finds.

use std::collections::HashSet;
use std::convert::Infallible;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Events, ProjectName, http};
use url::Url;

use super::request::{ImportReport, ImportRequest};
use crate::error::Error;
use crate::index::{self, IndexClient, Link, Listing, MAX_PAGES, MAX_REQUESTS, PageLink};

/// An index has a page for each project, and a site may have an index for each variant.
const MAX_DEPTH: usize = 3;

/// A page that another one links to.
struct Child {
    name: String,
    /// The URLs at which it may be, in the order in which they are tried.
    urls: Vec<Url>,
    /// Whether it lies below the page that links to it. Only then are its own links to pages followed.
    is_below: bool,
    /// Whether the link is meant as a project or a folder of files, so that the import lacks something without it.
    is_expected: bool,
}

pub(super) fn files(
    client: &IndexClient,
    request: &ImportRequest,
    report: &mut ImportReport,
    events: &Events,
) -> Result<Vec<Link>, Error> {
    let mut files = of_named_projects(client, request, report, events)?;
    if !files.is_empty() {
        return Ok(files);
    }
    let mut children = Vec::new();
    for page in first_pages(client)? {
        children.extend(children_of(&client.root, &page, request));
        files.extend(page.files);
    }
    let mut seen = HashSet::new();
    for _ in 0..MAX_DEPTH {
        children.retain(|child| seen.insert(child.urls[0].clone()));
        if seen.len() > MAX_PAGES {
            return Err(Error::TooManyPages(http::redact(&client.root)));
        }
        let Ok(answers) = in_parallel(&children, MAX_REQUESTS, |child| {
            let answer = first_of(client, &child.urls).map(|(url, page)| {
                let below = child.is_below.then(|| children_of(url, &page, request));
                (page.files, below.unwrap_or_default())
            });
            Ok::<_, Infallible>(answer)
        });
        for (child, answer) in std::mem::take(&mut children).into_iter().zip(answers) {
            match answer {
                Ok((own, below)) => {
                    files.extend(own);
                    children.extend(
                        below
                            .into_iter()
                            .take((MAX_PAGES + 1).saturating_sub(children.len())),
                    );
                }
                Err(error) if child.is_expected => report.fail(&child.name, &error, events),
                Err(error) => events.detail(format!("a link was not followed: {error}")),
            }
        }
    }
    Ok(files)
}

/// Returns the files on the projects' own pages, if the request names them all in full. An index's list of projects can be very long, or absent.
fn of_named_projects(
    client: &IndexClient,
    request: &ImportRequest,
    report: &mut ImportReport,
    events: &Events,
) -> Result<Vec<Link>, Error> {
    let names = request.projects.iter().map(|it| it.as_str().parse());
    let names: Vec<ProjectName> = names.collect::<Result<_, _>>().unwrap_or_default();
    let Ok(answers) = in_parallel(&names, MAX_REQUESTS, |name| {
        Ok::<_, Infallible>(first_of(client, &[client.project_url(name)]).map(|(_, page)| page))
    });
    let (mut files, mut failures) = (Vec::new(), Vec::new());
    for (name, answer) in names.iter().zip(answers) {
        match answer {
            Ok(page) => files.extend(page.files),
            Err(error) => failures.push((name, error)),
        }
    }
    for (name, error) in failures {
        if !files.is_empty() {
            report.fail(name, &error, events);
        } else if !error.is_refusal() {
            return Err(error.into());
        }
        // Otherwise the address may be that of a page of links.
    }
    Ok(files)
}

/// Returns the page at the address, and the one at the address with a final `/`, where pip takes an index to be.
fn first_pages(client: &IndexClient) -> Result<Vec<Listing>, Error> {
    let as_given = client.page(&client.root);
    let folder = folder_of(&client.root);
    let is_enough = match &as_given {
        Ok(Some(page)) => !page.files.is_empty() || page.url.path().ends_with('/'),
        Ok(None) => false,
        Err(error) => !error.is_refusal(),
    };
    if is_enough || folder.path().len() <= client.root.path().len() {
        return Ok(Vec::from_iter(as_given?));
    }
    Ok(match (as_given, client.page(&folder)) {
        (first, Ok(Some(second))) => {
            Vec::from_iter(first.unwrap_or(None).into_iter().chain([second]))
        }
        (Ok(Some(first)), _) => vec![first],
        (first, second) => Vec::from_iter(first.and(second)?),
    })
}

/// Returns the page at the first of `urls` that has one.
fn first_of<'u>(client: &IndexClient, urls: &'u [Url]) -> Result<(&'u Url, Listing), index::Error> {
    let mut refusal = None;
    for url in urls {
        match client.page(url) {
            Ok(Some(page)) => return Ok((url, page)),
            Ok(None) => {}
            Err(error) if error.is_refusal() => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    Err(refusal.unwrap_or_else(|| index::Error::not_found(&urls[0])))
}

/// Returns the folder that a page stands for: `a/b/` for `a/b`, `a/b/` and `a/b/index.html`.
fn folder_of(page: &Url) -> Url {
    let path = page.path();
    let (parent, name) = path.rsplit_once('/').unwrap_or_default();
    let mut folder = page.clone();
    if name.is_empty() || is_html(name) {
        folder.set_path(&format!("{parent}/"));
    } else {
        folder.set_path(&format!("{path}/"));
    }
    folder
}

fn is_html(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
    matches!(extension.as_deref(), Some("html" | "htm"))
}

/// Returns the last part of `url`, with any final `/`, if it lies directly in `folder`.
fn name_in<'u>(folder: &Url, url: &'u Url) -> Option<&'u str> {
    let rest = url
        .path()
        .strip_prefix(folder.path())?
        .trim_end_matches("index.html");
    let is_direct = !rest.is_empty() && !rest.trim_end_matches('/').contains('/');
    (is_direct && url.host() == folder.host() && url.port() == folder.port()).then_some(rest)
}

/// Returns the pages to read next, of the `page` that was requested at `requested`. If some are named like wanted projects, it returns only those.
fn children_of(requested: &Url, page: &Listing, request: &ImportRequest) -> Vec<Child> {
    let children = page
        .pages
        .iter()
        .filter_map(|link| child(requested, page, link));
    let mut children = Vec::from_iter(children);
    let is_wanted = |child: &Child| child.name.parse().is_ok_and(|name| request.includes(&name));
    if children.iter().any(is_wanted) && !request.projects.is_empty() {
        children.retain(is_wanted);
    }
    children
}

fn child(requested: &Url, page: &Listing, link: &PageLink) -> Option<Child> {
    let folder = folder_of(&page.url);
    let (by_text, by_url) = (
        link.text.parse::<ProjectName>().ok(),
        link.name.parse().ok(),
    );
    let is_named_alike = by_text.is_some() && by_text == by_url;
    let in_folder = name_in(&folder, &link.url);
    // On a page whose address has no final `/`, a relative link leads beside it.
    let beside = page
        .url
        .join(".")
        .ok()
        .and_then(|it| name_in(&it, &link.url));
    let is_folder = |name: &str| name.ends_with('/') || !name.contains('.');
    let leads_to_folder = in_folder.or(beside).is_some_and(is_folder);
    let leads_up = folder.path().starts_with(folder_of(&link.url).path());

    // A list of projects has no files of its own, and its links may lead anywhere, because pip does not follow them.
    let may_be_project = page.files.is_empty() && !leads_up && !is_html(&link.name);
    let project = by_text.or(by_url).filter(|_| may_be_project);
    let mut urls = Vec::from_iter(
        project
            .iter()
            .map(|it| IndexClient::url_below(&folder_of(requested), it.as_str())),
    );
    let is_on_site = link.url.origin() == page.url.origin() || link.url.scheme() == "file";
    if !leads_up && (leads_to_folder || (may_be_project && is_named_alike && is_on_site)) {
        urls.extend([link.url.clone(), folder_of(&link.url)]);
    }
    urls.dedup();
    (!urls.is_empty()).then(|| Child {
        name: project.map_or_else(|| link.name.clone(), |it| it.to_string()),
        urls,
        is_below: leads_to_folder,
        is_expected: in_folder.is_some_and(is_folder)
            || (may_be_project && is_named_alike && is_on_site),
    })
}
