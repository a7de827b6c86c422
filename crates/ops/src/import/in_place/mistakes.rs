//! Refuses aliases that would change what users get from an old address. It runs before anything is written, because a file keeps the variant that it is adopted with.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_channel::format::{Alias, AliasForm};
use nightwheel_core::{FileName, Variant, public_version};

use super::choice::Choice;
use super::old_pages::OldPage;
use crate::error::Error;

/// Refuses a file whose version says `+cu126` if its page's alias says `cu128`.
pub(super) fn check_variants(choice: &Choice) -> Result<(), Error> {
    for (name, values) in BTreeMap::from_iter(&choice.values) {
        let Some(variant) = &values.variant else {
            continue;
        };
        if contradicts(&label_of(name), &variant.to_string().to_lowercase()) {
            return Err(Error::AliasOfOtherVariant {
                file: name.clone(),
                variant: variant.clone(),
            });
        }
    }
    Ok(())
}

/// Returns what follows the `+` in the version of a file, or nothing.
fn label_of(name: &str) -> String {
    let version = name.parse().map(|it: FileName| it.version().to_string());
    let version = version.unwrap_or_default();
    version.split_once('+').unwrap_or_default().1.to_owned()
}

/// Returns the word of a local version label that names a device, such as `cpu` or `cu126`.
///
/// `rocm7` is none, because such builds are told apart by their GPU architecture, which the label does not name.
fn device_in(label: &str) -> Option<&str> {
    let is_device = |word: &&str| {
        ["cpu", "gpu", "xpu", "cu", "cuda"].contains(&word.trim_end_matches(char::is_numeric))
    };
    label.split('.').find(is_device)
}

fn has_word(text: &str, word: &str) -> bool {
    let padded = |text: &str| format!("/{}/", text.replace(['.', '-', '_'], "/"));
    padded(text).contains(&padded(word))
}

/// Whether a local version label names a device that the variant does not, or has the variant's first word with another number.
/// Other labels, such as a commit's hash, say nothing.
fn contradicts(label: &str, variant: &str) -> bool {
    let letters = |word: &str| word.trim_end_matches(char::is_numeric).to_owned();
    let word = variant.split(['.', '-', '_']).next().unwrap_or_default();
    let relative = label.split('.').find(|it| letters(it) == letters(word));
    relative.is_some_and(|it| it != word)
        || device_in(label).is_some_and(|it| !has_word(variant, it))
}

/// Refuses an alias with no variant at a page that lists only some variants of a build, because it would list them all.
///
/// The `others` are the pages that are not adopted.
pub(super) fn check_narrow_pages(pages: &[&OldPage], others: &[OldPage]) -> Result<(), Error> {
    let devices = BTreeSet::from_iter(others.iter().flat_map(devices_on));
    let current = Vec::from_iter(pages.iter().filter(|it| it.is_current()));
    let mut builds: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for (_, link) in current.iter().flat_map(|page| &page.links) {
        if let Some(build) = without_label(&link.name) {
            builds.entry(build).or_default().insert(&link.name);
        }
    }
    let mut of_no_variant = current;
    of_no_variant.retain(|page| {
        !page.values.is_empty() && page.values.iter().all(|it| it.variant.is_none())
    });
    for page in of_no_variant {
        let own = BTreeSet::from_iter(page.links.iter().map(|(_, link)| &link.name));
        let relatives = |name: &&String| builds.get(&without_label(name)?);
        let mut all = own.iter().filter_map(relatives).flatten();
        if let Some(gained) = all.find(|it| !own.contains(*it)) {
            return Err(Error::AliasMixesVariants {
                page: page.key.clone(),
                gained: (*gained).clone(),
            });
        }
        // The other variants may have no alias, or no files yet.
        let is_one_of_several = |device: &String| {
            has_word(page.key.as_str(), device) || devices.iter().any(|it| it != device)
        };
        if let Some(device) = only_device_of(page).filter(is_one_of_several) {
            return Err(Error::AliasLacksVariant {
                page: page.key.clone(),
                device,
            });
        }
    }
    Ok(())
}

fn devices_on(page: &OldPage) -> BTreeSet<String> {
    let labels = page.links.iter().map(|(_, link)| label_of(&link.name));
    labels
        .filter_map(|it| device_in(&it).map(str::to_owned))
        .collect()
}

fn only_device_of(page: &OldPage) -> Option<String> {
    let mut devices = devices_on(page);
    devices.pop_first().filter(|_| devices.is_empty())
}

fn without_label(name: &str) -> Option<String> {
    let file: FileName = name.parse().ok()?;
    Some(
        file.with_version(public_version(file.version()))
            .to_string(),
    )
}

/// Refuses an index in JSON at an old page in a folder, whose web server would go on sending it as HTML.
pub(super) fn check_forms_in_folder(pages: &[&OldPage], aliases: &[Alias]) -> Result<(), Error> {
    let is_json = |page: &&&OldPage| {
        let mut fitting = aliases
            .iter()
            .filter(|it| !it.roles_of(&page.key).is_empty());
        !page.links.is_empty() && fitting.any(|it| it.form == AliasForm::Json)
    };
    let page = pages.iter().find(is_json);
    page.map_or(Ok(()), |it| Err(Error::JsonInPlaceOfHtml(it.key.clone())))
}

/// Refuses an alias for the newest archive whose path names a variant, if it would take the default variant's.
pub(super) fn check_archive_aliases(aliases: &[Alias], choice: &Choice) -> Result<(), Error> {
    let variants = BTreeSet::from_iter(choice.values.values().filter_map(|it| it.variant.as_ref()));
    let takes_default = |alias: &&Alias| {
        alias.form == AliasForm::Latest && alias.variant.is_none() && !alias.path.has_variant()
    };
    for alias in aliases.iter().filter(takes_default) {
        let path = alias.path.to_string().to_lowercase();
        let is_named = |variant: &&&Variant| has_word(&path, &variant.to_string().to_lowercase());
        if let Some(&variant) = variants.iter().find(is_named) {
            return Err(Error::ArchiveAliasLacksVariant {
                path: alias.path.clone(),
                variant: variant.clone(),
            });
        }
    }
    Ok(())
}
