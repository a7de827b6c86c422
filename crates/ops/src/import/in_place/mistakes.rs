//! Refuses aliases that would change what users get from an old address. It runs before anything is written, because a file keeps the variant that it is adopted with.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_channel::format::{Alias, AliasForm};
use nightwheel_core::{FileName, public_version};

use super::choice::Choice;
use super::old_pages::OldPage;
use crate::error::Error;

/// Refuses a file whose version says `+cu126` if its page's alias says `cu128`.
pub(super) fn check_variants(choice: &Choice) -> Result<(), Error> {
    for (name, values) in BTreeMap::from_iter(&choice.values) {
        let (Some(variant), Ok(file)) = (&values.variant, name.parse::<FileName>()) else {
            continue;
        };
        let version = file.version().to_string();
        let label = version.split_once('+').map_or("", |(_, label)| label);
        if contradicts(label, &variant.to_string().to_lowercase()) {
            return Err(Error::AliasOfOtherVariant {
                file: name.clone(),
                variant: variant.clone(),
            });
        }
    }
    Ok(())
}

/// Whether a local version label has the variant's first word with another number. Other labels, such as a commit's hash, say nothing.
fn contradicts(label: &str, variant: &str) -> bool {
    let letters = |word: &str| word.trim_end_matches(char::is_numeric).to_owned();
    let word = variant.split(['.', '-', '_']).next().unwrap_or_default();
    let relative = label.split('.').find(|it| letters(it) == letters(word));
    relative.is_some_and(|it| it != word)
}

/// Refuses an alias with no variant at a page that lists only some variants of a build, because it would list them all.
pub(super) fn check_narrow_pages(pages: &[&OldPage]) -> Result<(), Error> {
    let current = Vec::from_iter(pages.iter().filter(|it| it.is_current()));
    let mut builds: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for (_, link) in current.iter().flat_map(|page| &page.links) {
        if let Some(build) = without_label(&link.name) {
            builds.entry(build).or_default().insert(&link.name);
        }
    }
    for page in current {
        if page.values.is_empty() || page.values.iter().any(|it| it.variant.is_some()) {
            continue;
        }
        let own = BTreeSet::from_iter(page.links.iter().map(|(_, link)| &link.name));
        let relatives = |name: &&String| builds.get(&without_label(name)?);
        let mut all = own.iter().filter_map(relatives).flatten();
        if let Some(gained) = all.find(|it| !own.contains(*it)) {
            return Err(Error::AliasMixesVariants {
                page: page.key.clone(),
                gained: (*gained).clone(),
            });
        }
    }
    Ok(())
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
