//! An adoption, from top to bottom.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use nightwheel_channel::format::{Alias, Site};
use nightwheel_channel::{Rendered, Renderer, Snapshot};
use nightwheel_core::{FileName, Key, Page};
use nightwheel_package::archive::base_name;
use url::Url;

use super::choice::{self, Choice};
use super::mistakes;
use super::old_pages::{self, OldPage};
use crate::context::Context;
use crate::error::Error;
use crate::import::contents::{Contents, Target};
use crate::import::files;
use crate::import::request::{ImportReport, ImportRequest};
use crate::index::{IndexClient, parse_page};

/// `folder` is for the files that have to be downloaded to be audited.
pub(in crate::import) fn import(
    context: &Context,
    request: &ImportRequest,
    folder: &Path,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let channel = &context.channel;
    let snapshot = channel.snapshot()?;
    let site = channel.wanted_site(&snapshot.ledger.site);
    let contents = list_store(context, &site)?;

    let written = &snapshot.pages_with_aliases()? - &snapshot.ledger.foreign.left_alone;
    let own = BTreeSet::from_iter(
        written
            .iter()
            .chain(snapshot.ledger.pending.keys())
            .map(Page::key),
    );
    let pages = old_pages::read(&contents, &site.aliases, &own)?;
    let (mut index, others) = split_off_index(pages, &contents);
    for name in old_pages::drop_dead_links(&mut index, &contents, channel) {
        context.events.warn(format!(
            "`{name}` is left out, because the old link to it leads nowhere"
        ));
    }
    warn_of_pages_that_stay(
        context,
        index.iter().chain(&others),
        &contents,
        &site.aliases,
    );
    let has_no_index =
        !has_replaced_pages(&contents) && index.iter().chain(&others).all(|it| it.links.is_empty());
    index.extend(old_pages::of_directories(&contents, &site.aliases, &own));

    let listing = Vec::from_iter(index.iter().filter(|page| !page.is_of_dependency()));
    mistakes::check_narrow_pages(&listing, &others)?;
    if context.config.store.folder().is_some() {
        mistakes::check_forms_in_folder(&listing, &site.aliases)?;
    }
    let unlisted = if has_no_index {
        packages_in(&contents)
    } else {
        Vec::new()
    };
    let mut choice = choice::choose(context, &contents, &listing, unlisted, folder, report)?;
    mistakes::check_variants(&choice)?;
    mistakes::check_archive_aliases(&site.aliases, &choice)?;
    let mut claimed = old_pages::claimed(&index, &contents, &site.aliases, &own);
    if let Some(root) = context.config.store.folder() {
        claimed.extend(old_pages::linked_archives(&index, &site.aliases, root));
    }
    if choice.offers.is_empty()
        && claimed.is_empty()
        && report.failed.is_empty()
        && snapshot.ledger.generation == 0
    {
        return Err(Error::NothingToAdopt);
    }
    if !choice.offers.is_empty() {
        files::import(
            context,
            request,
            &choice.offers,
            Some(&choice.values),
            folder,
            report,
        )?;
    }

    choice.note_failures(report);
    if request.dry_run {
        let whole = listing.iter().filter(|page| {
            page.is_at_our_address && page.links.iter().all(|it| choice.has_adopted(it))
        });
        report.taken_over.extend(whole.map(|page| page.key.clone()));
        return Ok(());
    }
    take_over(context, &index, &choice, claimed, report)
}

/// Lists the store. The old pages' links are read as its users would read them, from its public URL if it has one.
fn list_store(context: &Context, site: &Site) -> Result<Contents, Error> {
    let store = &context.config.store;
    let public_url = site
        .public_url
        .as_ref()
        .and_then(|url| format!("{url}/").parse::<Url>().ok());
    let root = public_url.map_or_else(|| store.url(), Ok)?;
    Contents::list(
        context.channel.store.clone(),
        store.folder().map(Path::to_owned),
        IndexClient::new(&root, &context.cancel)?,
        context.config.track_names().cloned().collect(),
    )
}

/// Has the channel write each old page that loses nothing by it, and lets it replace the `claimed` objects later.
fn take_over(
    context: &Context,
    index: &[OldPage],
    choice: &Choice,
    mut claimed: BTreeSet<Key>,
    report: &mut ImportReport,
) -> Result<(), Error> {
    let channel = &context.channel;
    // If no file was new, no commit has given the channel its aliases yet.
    channel.commit_settings()?;
    let snapshot = channel.snapshot()?;
    let wanted = snapshot.pages_with_aliases()?;
    let left_alone = Vec::from_iter(snapshot.ledger.foreign.left_alone.intersection(&wanted));
    let whole = pages_that_lose_nothing(context, &snapshot, &left_alone, index, choice, report)?;

    // The channel may have nothing for an adopted page yet, as for a variant that has only pure wheels so far.
    let is_adopted = |page: &&OldPage| {
        !page.values.is_empty()
            && page.is_current()
            && page.links.iter().all(|it| choice.has_adopted(it))
    };
    let listing = index.iter().filter(|page| !page.is_of_dependency());
    claimed.extend(listing.filter(is_adopted).map(|page| page.key.clone()));
    for page in &wanted {
        claimed.remove(&page.key());
    }
    channel.take_over(&whole, &claimed)?;
    report.taken_over = whole.iter().map(Page::key).collect();
    Ok(())
}

fn has_replaced_pages(contents: &Contents) -> bool {
    contents
        .keys()
        .any(|key| key.as_str().starts_with(Key::REPLACED))
}

/// Returns the pages whose files are adopted, and the others.
///
/// The others may list the builds of pull requests, which users of the index must not get. They count only if the store has no index at the channel's addresses.
fn split_off_index(pages: Vec<OldPage>, contents: &Contents) -> (Vec<OldPage>, Vec<OldPage>) {
    let has_index = has_replaced_pages(contents)
        || pages
            .iter()
            .any(|it| it.is_at_our_address && !it.links.is_empty());
    pages
        .into_iter()
        .partition(|page| page.is_at_our_address || !has_index)
}

fn warn_of_pages_that_stay<'p>(
    context: &Context,
    pages: impl Iterator<Item = &'p OldPage>,
    contents: &Contents,
    aliases: &[Alias],
) {
    let mut staying = pages.filter(|page| !page.is_at_our_address && !page.links.is_empty());
    if let Some(first) = staying.next() {
        let others = match staying.count() {
            0 => String::new(),
            1 => " and one more page".to_owned(),
            count => format!(" and {count} more pages"),
        };
        context.events.warn(format!(
            "no `[[alias]]` has the address of `{}`{others}, so new files will not be listed there",
            first.key
        ));
        // One of these may have been meant for that page.
        let is_unused = |alias: &&Alias| contents.keys().all(|key| alias.roles_of(key).is_empty());
        for alias in aliases.iter().filter(is_unused) {
            context.events.warn(format!(
                "the `[[alias]]` at `{}` fits nothing in the store, so it will be a new address",
                alias.path
            ));
        }
    }
}

/// Returns the packages outside the channel's own folders, by their names.
fn packages_in(contents: &Contents) -> Vec<(String, Target)> {
    let keys = contents.keys().filter(|key| key.area().is_none());
    let named = keys.map(|key| {
        (
            base_name(key.as_str()).to_owned(),
            Target::Object(key.clone()),
        )
    });
    named
        .filter(|(name, _)| FileName::is_wheel_name(name) || name.parse::<FileName>().is_ok())
        .collect()
}

/// Returns those of the pages `left_alone` that can be replaced without losing a file. It reports the others.
fn pages_that_lose_nothing(
    context: &Context,
    snapshot: &Snapshot,
    left_alone: &[&Page],
    index: &[OldPage],
    choice: &Choice,
    report: &mut ImportReport,
) -> Result<Vec<Page>, Error> {
    let old: HashMap<&Key, &OldPage> = index.iter().map(|page| (&page.key, page)).collect();
    let renderer = snapshot.renderer(left_alone.iter().copied())?;
    let mut whole = Vec::new();
    for &page in left_alone {
        let key = page.key();
        if let Some(file) = context.channel.file_in_place_of_folder(page)? {
            report.fail(key, &Error::FileInPlaceOfFolder(file), &context.events);
            continue;
        }
        // A listing may hide a page, as MinIO's does below an object that is named like its folder.
        if !old.contains_key(&key)
            && key.is_html()
            && context.channel.object_in_place_of(page)?.is_some()
        {
            report.fail(key, &Error::PageNotListed, &context.events);
            continue;
        }
        let listed = names_on(page, &renderer)?;
        let links = old.get(&key).into_iter().flat_map(|it| &it.links);
        let lost = links.filter(|it| !choice.has_adopted(it) || !listed.contains(&it.1.name));
        let lost = BTreeSet::from_iter(lost.map(|(_, link)| &link.name));
        match lost.first() {
            None => whole.push(page.clone()),
            Some(&example) => {
                let error = Error::PageWouldLose {
                    example: example.clone(),
                    count: lost.len(),
                };
                report.fail(key, &error, &context.events);
            }
        }
    }
    Ok(whole)
}

/// Returns the names of the files that installers will find on `page`.
fn names_on(page: &Page, renderer: &Renderer) -> Result<HashSet<String>, Error> {
    let is_for_installers = matches!(page, Page::Index { .. } | Page::Alias(_));
    let Some(Rendered::Bytes(bytes)) = is_for_installers
        .then(|| renderer.render(page, 0))
        .transpose()?
        .flatten()
    else {
        return Ok(HashSet::new());
    };
    let base = Url::parse("file:///").map_err(|_| Error::Bug)?;
    let files = parse_page(base, bytes.reader(), &|_| false)?.files;
    Ok(files.into_iter().map(|link| link.name).collect())
}
