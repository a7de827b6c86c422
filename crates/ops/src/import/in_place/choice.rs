//! Chooses the files to adopt, and works out from the old pages' addresses what each belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, FileName, PathValues, PlatformTag};

use super::old_pages::OldPage;
use crate::context::Context;
use crate::error::Error;
use crate::import::contents::{Contents, Target, merge_link};
use crate::import::offer::Offer;
use crate::import::request::ImportReport;
use crate::index::{Link, MAX_REQUESTS};

/// The files to adopt, one for each name.
#[derive(Default)]
pub(super) struct Choice {
    pub(super) offers: Vec<Offer>,
    /// What the old addresses say of each, by its name.
    pub(super) values: HashMap<String, PathValues>,
    /// The files that cannot be listed, because another one has their name.
    passed_over: BTreeSet<Target>,
    /// The names of the files that could not be imported.
    failed: HashSet<String>,
}

impl Choice {
    pub(super) fn note_failures(&mut self, report: &ImportReport) {
        self.failed
            .extend(report.failed.iter().map(|it| it.name.clone()));
    }

    /// Whether the channel lists the file that an old link leads to.
    pub(super) fn has_adopted(&self, (target, link): &(Target, Link)) -> bool {
        !self.passed_over.contains(target) && !self.failed.contains(&link.name)
    }
}

/// One of the files that have a name.
#[derive(Default)]
struct Copy<'a> {
    link: Option<Link>,
    pages: Vec<&'a OldPage>,
}

/// Takes the files that `pages` link to, and the `unlisted` ones.
pub(super) fn choose(
    context: &Context,
    contents: &Contents,
    pages: &[&OldPage],
    unlisted: Vec<(String, Target)>,
    folder: &Path,
    report: &mut ImportReport,
) -> Result<Choice, Error> {
    let mut by_name: BTreeMap<String, BTreeMap<Target, Copy>> = BTreeMap::new();
    for (name, target) in unlisted {
        by_name
            .entry(name)
            .or_default()
            .insert(target, Copy::default());
    }
    for page in pages {
        for (target, link) in &page.links {
            let copies = by_name.entry(link.name.clone()).or_default();
            let copy = copies.entry(target.clone()).or_default();
            merge_link(&mut copy.link, link.clone());
            copy.pages.push(page);
        }
    }
    let copies = Vec::from_iter(by_name.values());
    let groups = in_parallel(&copies, MAX_REQUESTS, |&copies| {
        Ok::<_, Error>(group_by_bytes(context, contents, copies, folder))
    })?;

    let mut choice = Choice::default();
    for ((name, copies), groups) in by_name.iter().zip(groups) {
        let chosen = groups.and_then(|groups| current_group(groups, copies));
        let chosen = chosen.unwrap_or_else(|error| {
            report.fail(name, &error, &context.events);
            Vec::new()
        });
        choice
            .passed_over
            .extend(copies.keys().filter(|it| !chosen.contains(it)).cloned());
        let Some(&first) = chosen.first() else {
            continue;
        };
        let mut link = None;
        for other in chosen.iter().filter_map(|it| copies[*it].link.clone()) {
            merge_link(&mut link, other);
        }
        let pages = chosen.iter().flat_map(|it| &copies[*it].pages);
        choice.values.insert(
            name.clone(),
            values_of(name, pages.flat_map(|page| &page.values)),
        );
        choice.offers.extend(contents.offer(first.clone(), link));
    }
    Ok(choice)
}

/// Returns the copies of a name in groups that have the same bytes. In each, those in the store come first.
fn group_by_bytes<'c>(
    context: &Context,
    contents: &Contents,
    copies: &'c BTreeMap<Target, Copy>,
    folder: &Path,
) -> Result<Vec<Vec<&'c Target>>, Error> {
    if copies.len() == 1 {
        return Ok(vec![copies.keys().collect()]);
    }
    let mut groups: BTreeMap<Option<Digest>, Vec<&Target>> = BTreeMap::new();
    for (target, copy) in copies {
        let mut digest = copy.link.as_ref().and_then(|link| link.hashes.sha256());
        if digest.is_none()
            && let Some(offer) = contents.offer(target.clone(), copy.link.clone())
        {
            digest = Some(offer.digest(folder, &context.cancel)?);
        }
        groups.entry(digest).or_default().push(target);
    }
    Ok(groups.into_values().collect())
}

/// Of two builds under one name, users get the one that the pages of all nights list.
fn current_group<'c>(
    mut groups: Vec<Vec<&'c Target>>,
    copies: &BTreeMap<Target, Copy>,
) -> Result<Vec<&'c Target>, Error> {
    let is_current = |group: &mut Vec<&Target>| {
        let mut pages = group.iter().flat_map(|it| &copies[*it].pages);
        pages.any(|page| page.is_current())
    };
    let current = Vec::from_iter(groups.extract_if(.., is_current));
    if current.len() > 1 {
        return Err(Error::TwoFilesOfOneName);
    }
    Ok(current.into_iter().chain(groups).next().unwrap_or_default())
}

/// A file has a variant if only that one's pages list it. A pure wheel is taken to serve them all.
fn values_of<'a>(name: &str, of_pages: impl Iterator<Item = &'a PathValues> + Clone) -> PathValues {
    let variants = BTreeSet::from_iter(of_pages.clone().filter_map(|it| it.variant.as_ref()));
    let is_particular = |file: FileName| {
        file.version().is_local()
            || file
                .platform_tags()
                .iter()
                .any(|it| *it != PlatformTag::Any)
    };
    let has_variant = variants.len() == 1 && name.parse().is_ok_and(is_particular);
    PathValues {
        variant: variants.first().copied().filter(|_| has_variant).cloned(),
        date: of_pages.clone().filter_map(|it| it.date).min(),
        commit: of_pages.filter_map(|it| it.commit.clone()).min(),
    }
}
