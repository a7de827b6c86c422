//! Follows requirements through an upstream index, to find every project that an installer may ask for.
//!
//! A project's page lists all its versions, but reading them all would take hours. So only those are read that an
//! installer would try first: for each Python, the newest that fits.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nightwheel_channel::Snapshot;
use nightwheel_channel::format::{UpstreamFile, UpstreamList};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    FileKind, FileName, PlatformTag, ProjectName, Requirement, Version, first_line, http,
};
use nightwheel_package::archive::Headers;
use nightwheel_package::stamp as package;
use pep508_rs::ExtraName;

use super::ownership::Ownership;
use crate::error::Error;
use crate::index::{self, IndexClient, Link, Listing, MAX_REQUESTS};

const MAX_PROJECTS: usize = 2000;
/// The minor versions of Python 3 that are provided for.
const PYTHONS: RangeInclusive<u64> = 8..=20;

/// An upstream project.
struct Project {
    list: UpstreamList,
    /// For each file of the list, whether the index has a `.metadata` file beside it. It is empty if the list is the
    /// stored one, because the index failed.
    has_metadata: Vec<bool>,
    /// Whether the list differs from the stored one.
    has_changed: bool,
}

impl Project {
    fn is_answered(&self) -> bool {
        !self.has_metadata.is_empty()
    }

    /// Returns the link to one of its files, if the index has just listed it.
    fn link_to(&self, name: &str) -> Option<Link> {
        let mut files = self.list.files.iter().zip(&self.has_metadata);
        let (file, has_metadata) = files.find(|(file, _)| file.name == name)?;
        Some(Link {
            has_metadata: *has_metadata,
            size: file.size,
            ..Link::to_file(&file.url, &file.name, file.sha256)?
        })
    }
}

pub(super) struct Closure<'a> {
    client: &'a IndexClient,
    stored: &'a Snapshot<'a>,
    ownership: &'a Ownership,
    scratch: &'a Path,
    /// `None` for a project that has no list.
    projects: BTreeMap<ProjectName, Option<Project>>,
    /// Once the index has failed, it is not asked again.
    is_down: AtomicBool,
    pub(super) is_whole: bool,
    pub(super) warnings: BTreeSet<String>,
}

impl<'a> Closure<'a> {
    pub(super) fn new(
        client: &'a IndexClient,
        stored: &'a Snapshot<'a>,
        ownership: &'a Ownership,
        scratch: &'a Path,
    ) -> Self {
        Self {
            client,
            stored,
            ownership,
            scratch,
            projects: BTreeMap::new(),
            is_down: AtomicBool::new(false),
            is_whole: true,
            warnings: BTreeSet::new(),
        }
    }

    /// Follows the requirements breadth first. Those given count under any extra, and all count on any platform.
    pub(super) fn follow(&mut self, mut requirements: Vec<Requirement>) -> Result<(), Error> {
        let mut followed = HashSet::new();
        while !requirements.is_empty() {
            requirements.retain(|it| {
                !self.ownership.own.contains(&it.project)
                    && followed.insert(it.summary().to_owned())
            });
            self.load_projects(&requirements)?;
            let mut wanted: Vec<(&Requirement, String)> = Vec::new();
            for requirement in &requirements {
                let files = self
                    .project(&requirement.project)
                    .map_or(&[][..], |it| &it.list.files);
                wanted.extend(
                    first_choices(files, requirement)
                        .into_iter()
                        .map(|name| (requirement, name)),
                );
            }
            self.read_requirements(
                wanted
                    .iter()
                    .map(|(requirement, file)| (&requirement.project, file))
                    .collect(),
            );

            let mut next = Vec::new();
            for (requirement, file) in &wanted {
                let fields = self
                    .project(&requirement.project)
                    .and_then(|it| it.list.requirements.get(file));
                let parsed = fields
                    .into_iter()
                    .flatten()
                    .flat_map(|field| Requirement::parse(field));
                next.extend(parsed.filter(|it| applies_with(it, &requirement.extras)));
            }
            requirements = next;
        }
        Ok(())
    }

    fn project(&self, name: &ProjectName) -> Option<&Project> {
        self.projects.get(name)?.as_ref()
    }

    /// Returns `None` if the index is down. An error is a failure of this one request.
    fn ask<T>(
        &self,
        request: impl FnOnce() -> Result<T, index::Error>,
    ) -> Option<Result<T, index::Error>> {
        if self.is_down.load(Ordering::Relaxed) {
            return None;
        }
        let answer = request();
        self.is_down.fetch_or(
            answer.as_ref().is_err_and(index::Error::is_outage),
            Ordering::Relaxed,
        );
        Some(answer)
    }

    fn note_failure(&mut self, error: &index::Error) {
        self.warnings.insert(if error.is_outage() {
            format!("the upstream index {} is not answering, so the dependencies stay as they were listed", http::redact(&self.client.root))
        } else {
            format!("a dependency was not followed: {}", first_line(error))
        });
    }

    fn load_projects(&mut self, requirements: &[Requirement]) -> Result<(), Error> {
        let names = requirements
            .iter()
            .map(|it| &it.project)
            .filter(|it| !self.projects.contains_key(it));
        let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
        if self.projects.len() + names.len() > MAX_PROJECTS {
            return Err(Error::TooManyDependencies);
        }
        let answers = in_parallel(&names, MAX_REQUESTS, |name| {
            let stored = self.stored.upstream_list(name)?;
            let doubt = self
                .ownership
                .doubt_about(name)
                .filter(|_| stored.is_none());
            let mut project = stored.map(|list| Project {
                list: Arc::unwrap_or_clone(list),
                has_metadata: Vec::new(),
                has_changed: false,
            });
            let ask = || self.ask(|| self.client.page(&self.client.project_url(name)));
            let answer = doubt.is_none().then(ask).flatten();
            // Only one form of each list is held, because there may be hundreds with a thousand files each.
            let update = |page: Listing| update(&mut project, name, page.files);
            let answer = answer.map(|it| it.map(|page| page.map(update)));
            Ok::<_, Error>((project, doubt, answer))
        })?;
        for (name, (project, doubt, answer)) in names.into_iter().zip(answers) {
            self.warnings.extend(doubt);
            let mut is_missing_upstream = false;
            match answer {
                Some(Ok(Some(updated))) => self.warnings.extend(updated.err()),
                // A mirror may lack a project for a while, so what is stored stays.
                Some(Ok(None)) => {
                    is_missing_upstream = true;
                    self.warnings.insert(format!(
                        "`{name}` is required, and is neither in the channel nor upstream"
                    ));
                }
                Some(Err(error)) => self.note_failure(&error),
                None => {}
            }
            self.is_whole &= project.is_some() || is_missing_upstream;
            self.projects.insert(name.clone(), project);
        }
        Ok(())
    }

    /// Adds the requirements of these files to their projects' lists, unless they are there.
    fn read_requirements(&mut self, files: BTreeSet<(&ProjectName, &String)>) {
        let is_unread = |(project, file): &(&ProjectName, &String)| {
            self.project(project)
                .is_some_and(|it| !it.list.requirements.contains_key(*file))
        };
        let unread = Vec::from_iter(files.into_iter().filter(is_unread));
        let Ok(answers) = in_parallel(&unread, MAX_REQUESTS, |(project, file)| {
            let link = self.project(project).and_then(|it| it.link_to(file));
            Ok::<_, std::convert::Infallible>(
                link.and_then(|link| self.ask(|| self.requirements_of(link))),
            )
        });
        for ((project, file), answer) in unread.into_iter().zip(answers) {
            match (answer, self.projects.get_mut(project)) {
                (Some(Ok(fields)), Some(Some(project))) => {
                    project.list.requirements.insert(file.clone(), fields);
                    project.has_changed = true;
                }
                (answer, _) => {
                    self.is_whole = false;
                    if let Some(Err(error)) = answer {
                        self.note_failure(&error);
                    }
                }
            }
        }
    }

    fn requirements_of(&self, link: Link) -> Result<Vec<String>, index::Error> {
        if FileName::is_wheel_name(&link.name) {
            return Ok(Headers::parse(&self.client.metadata(&link)?).all("Requires-Dist"));
        }
        let folder = tempfile::tempdir_in(self.scratch)?;
        self.client.in_time(&link.url.clone(), move |client| {
            let path = folder.path().join("source");
            client.download(&link, &path)?;
            Ok(package::sdist_requirements(&path).map_err(std::io::Error::other)?)
        })
    }

    /// Returns the projects that the index has just listed.
    pub(super) fn answered(&self) -> BTreeSet<ProjectName> {
        let has_answer = |name: &&ProjectName| self.project(name).is_some_and(Project::is_answered);
        self.projects.keys().filter(has_answer).cloned().collect()
    }

    /// Whether some list is still the stored one, because the index gave none.
    pub(super) fn relies_on_stored_lists(&self) -> bool {
        self.projects.values().flatten().any(|it| !it.is_answered())
    }

    pub(super) fn into_changed_lists(self) -> Vec<UpstreamList> {
        let projects = self.projects.into_values().flatten();
        projects
            .filter(|it| it.has_changed)
            .map(|it| it.list)
            .collect()
    }
}

/// Makes `project` what its page has now, or returns why that page is of no use.
fn update(
    project: &mut Option<Project>,
    name: &ProjectName,
    mut links: Vec<Link>,
) -> Result<(), String> {
    links.retain(|link| {
        link.name
            .parse()
            .is_ok_and(|file: FileName| file.project() == *name && file.file_kind().in_index())
    });
    let listed = links
        .iter()
        .filter_map(|link| Some((upstream_file(link)?, link.has_metadata)));
    let (mut files, has_metadata): (Vec<UpstreamFile>, Vec<bool>) = listed.unzip();
    files.shrink_to_fit();
    // A maintenance page or a login form comes with the status 200 too.
    if links.is_empty() {
        return Err(format!(
            "upstream's page for `{name}` links to none of its files, so it stays as it was listed"
        ));
    }
    if files.is_empty() {
        return Err(format!(
            "upstream gives no SHA-256 for the files of `{name}`, so they are not listed"
        ));
    }
    let stored = project.take().map(|it| it.list);
    *project = Some(Project {
        has_changed: stored.as_ref().is_none_or(|it| it.files != files),
        list: UpstreamList {
            generation: 0,
            upstream: name.clone(),
            files,
            requirements: stored.map(|it| it.requirements).unwrap_or_default(),
        },
        has_metadata,
    });
    Ok(())
}

fn upstream_file(link: &Link) -> Option<UpstreamFile> {
    let mut url = link.url.clone();
    http::set_login(&mut url, "", None);
    Some(UpstreamFile {
        name: link.name.clone(),
        url: url.into(),
        sha256: link.hashes.sha256()?,
        requires_python: link.requires_python.clone(),
        yanked: link.yanked.clone(),
        metadata: link.metadata_sha256,
        size: link.size,
        uploaded: link.uploaded,
    })
}

/// Whether a requirement can apply on some machine, if its project is installed with these extras.
fn applies_with(requirement: &Requirement, extras: &[ExtraName]) -> bool {
    requirement.marker().evaluate_extras(extras)
}

/// Returns the names of the files to read: for each Python the newest version that fits, and of that one wheel for each system.
fn first_choices(files: &[UpstreamFile], requirement: &Requirement) -> BTreeSet<String> {
    let parsed = files
        .iter()
        .filter_map(|file| Some((file, file.name.parse::<FileName>().ok()?)));
    let mut fitting = Vec::from_iter(parsed.filter(|(file, name)| {
        requirement.allows(name.version())
            && (file.yanked.is_none() || requirement.exact().is_some())
    }));
    // Installers take a pre-release only if nothing else fits.
    fitting.sort_by_cached_key(|(_, name)| {
        std::cmp::Reverse((!name.version().any_prerelease(), name.version().clone()))
    });
    let mut versions = BTreeSet::new();
    for minor in PYTHONS {
        let python = Version::new([3, minor, 99]);
        let supports = |range: &String| {
            Requirement::parse(&format!("python{range}")).map_or(true, |it| it.allows(&python))
        };
        let newest = fitting
            .iter()
            .find(|(file, _)| file.requires_python.as_ref().is_none_or(supports));
        versions.extend(newest.map(|(_, name)| name.version()));
    }
    let mut chosen = BTreeMap::new();
    for version in versions {
        let of_version = || fitting.iter().filter(|(_, name)| name.version() == version);
        let has_wheel = of_version().any(|(_, name)| name.is_wheel());
        for (file, name) in
            of_version().filter(|(_, name)| !has_wheel || name.file_kind() == FileKind::Wheel)
        {
            let system = name
                .platform_tags()
                .iter()
                .find_map(PlatformTag::platform)
                .and_then(nightwheel_core::Platform::os);
            chosen.entry((version, system)).or_insert(&file.name);
        }
    }
    chosen.into_values().cloned().collect()
}
