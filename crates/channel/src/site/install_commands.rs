//! The shell commands that a run prints for a preview. Each must also work where an earlier push is installed.

use nightwheel_core::text::quote_if_needed;
use nightwheel_core::{Requirement, Variant, Version, VersionFormat};
use nightwheel_store::Links;

use super::install::requirement_for;
use super::views::index_prefix;
use crate::answers::Family;
use crate::answers::offers::Offers;
use crate::format::{Ledger, Listed};

/// Returns the commands that install or fetch those of a night's `offers` that `is_wanted` accepts.
/// `root` is the channel's URL, with no final `/`.
pub(crate) fn install_commands(
    offers: &Offers,
    family: &Family,
    ledger: &Ledger,
    root: &str,
    links: &Links,
    is_wanted: impl Fn(&Listed) -> bool,
) -> Vec<String> {
    let mut commands = Vec::new();
    for offer in &offers.list {
        let Some(file) = offer.files.iter().find(|file| is_wanted(file)) else {
            continue;
        };
        let command = if file.name.is_wheel() {
            let index = format!("{root}/{}simple/", index_prefix(offer.variant.as_ref()));
            let variant = offer
                .variant
                .as_ref()
                .or(ledger.site.default_variant.as_ref());
            let siblings = siblings_of(file, variant, offers, family);
            pip_command(&index, &requirement_for(file, ledger), file, &siblings)
        } else {
            let url = links.below(root, &file.key());
            format!("curl -fLo {} {}", file.name, quote_if_needed(&url))
        };
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    commands
}

/// Returns the siblings that are installed with `wheel` from the index of `variant`, each with the requirement on it.
fn siblings_of<'a>(
    wheel: &Listed,
    variant: Option<&Variant>,
    offers: &'a Offers,
    family: &'a Family,
) -> Vec<(&'a Requirement, &'a Listed)> {
    let with_file = |requirement: &'a Requirement| {
        let mut files = offers.list.iter().flat_map(|it| &it.files);
        let file = files.find(|it| {
            it.name.is_wheel()
                && it.name.project() == requirement.project
                && it.is_in_index_of(variant)
                && requirement.allows(it.name.version())
        })?;
        Some((requirement, file))
    };
    let requirements = family.requirements_of(wheel).into_iter();
    requirements
        .filter(|it| it.marker().top_level_extra().is_none())
        .filter_map(with_file)
        .collect()
}

fn has_hash(version: &Version) -> bool {
    VersionFormat::of(version).is_some_and(|it| it.has_commit())
}

fn pip_command(
    index: &str,
    requirement: &str,
    wheel: &Listed,
    siblings: &[(&Requirement, &Listed)],
) -> String {
    // An installer does nothing if it finds the version installed, whichever build that is.
    let shares_version = |it: &Listed| !has_hash(it.name.version()) || it.name.build().is_some();
    let reinstalls = shares_version(wheel) || siblings.iter().any(|(_, it)| shares_version(it));
    let mut command = format!(
        "pip install{} --extra-index-url {} \"{requirement}\"",
        if reinstalls { " --force-reinstall" } else { "" },
        quote_if_needed(index),
    );
    // A pin that has to suit every variant cannot name the hash, so an earlier push would satisfy it.
    for (requirement, sibling) in siblings {
        if !requirement.exact().is_some_and(has_hash) {
            let exact = requirement.pinned_to(sibling.name.version());
            command = format!("{command} {}", quote_if_needed(&exact));
        }
    }
    command
}
