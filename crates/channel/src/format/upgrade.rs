//! Derives the facts that records of formats 1 and 2 lack, as those records are read.
//!
//! They do not say whether a file is a release, which file has replaced which, or what a removed file was for.
//! This is the only code that guesses those. A record is stored with the result when its night next changes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use nightwheel_core::{FileName, Night, Outcome, Platform, PlatformTag, variant_of, without_fix};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::record::Sizes;
use super::{Cell, FileRecord, History, Listed, Loss, Manifest, VersionKind, WheelSet};

/// The first format that stores those facts.
const FORMAT_WITH_FACTS: u32 = 3;

impl Serialize for Listed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut file = Self::deserialize(deserializer)?;
        if file.kind.is_none() {
            file.kind = Some(VersionKind::of(file.name.version()));
            if let Some(replacement) = replacement_in_yank(&file) {
                file.replaced_by = Some(Box::new(replacement));
                file.shown_as_yanked = true;
                file.yanked = None;
            }
        }
        Ok(file)
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut manifest = Self::deserialize(deserializer)?;
        if manifest.is_from_earlier_format() {
            derive_replacements(&mut manifest.files);
            derive_shortfall(&mut manifest);
        }
        Ok(manifest)
    }
}

/// A [`History`] of any format.
#[derive(Deserialize)]
struct StoredHistory {
    generation: u64,
    nights: BTreeMap<Night, BTreeMap<String, (Outcome, u64, LossOrSize)>>,
    #[serde(default)]
    sizes: Sizes,
}

/// Where a cell now has its loss, it had the size of all its target's files.
#[derive(Deserialize)]
#[serde(untagged)]
enum LossOrSize {
    Loss(Option<Loss>),
    Size(u64),
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredHistory::deserialize(deserializer)?;
        let mut history = Self {
            generation: stored.generation,
            nights: BTreeMap::new(),
            sizes: stored.sizes,
        };
        for (night, stored_cells) in stored.nights {
            let cells = history.nights.entry(night).or_default();
            for (id, (outcome, seconds, last)) in stored_cells {
                let loss = match last {
                    LossOrSize::Loss(loss) => loss,
                    LossOrSize::Size(0) => None,
                    // The first commit puts each file's own size in its place, unless the night is pruned.
                    LossOrSize::Size(total) => {
                        let files = history.sizes.entry(id.clone()).or_default();
                        files
                            .entry("all its files".into())
                            .or_default()
                            .insert(night, total);
                        None
                    }
                };
                cells.insert(id, Cell(outcome, seconds, loss));
            }
        }
        Ok(history)
    }
}

impl Manifest {
    /// Whether it may know of replacements that its projects' lists do not: a list is read one entry at a time.
    pub(crate) fn is_from_earlier_format(&self) -> bool {
        self.format < FORMAT_WITH_FACTS
    }

    /// Returns the manifest without the replacements that its indexes have not been rendered from yet.
    pub(crate) fn as_indexes_show_it(&self) -> Cow<'_, Self> {
        if !self.is_from_earlier_format() {
            return Cow::Borrowed(self);
        }
        let mut shown = self.clone();
        for file in &mut shown.files {
            file.listed = self.entry_in_list(&file.listed);
        }
        Cow::Owned(shown)
    }

    /// Returns the entry that its project's list has for one of this night's files.
    pub(crate) fn entry_in_list(&self, file: &Listed) -> Listed {
        let mut entry = file.clone();
        if self.is_from_earlier_format() && !entry.shown_as_yanked {
            entry.replaced_by = None;
        }
        entry
    }
}

/// Fills in what a night lacks: the facts of its removed files, the uploads that it awaits, and what pruning has left of it.
fn derive_shortfall(manifest: &mut Manifest) {
    for file in &mut manifest.removed {
        let platform = file
            .name
            .platform_tags()
            .first()
            .and_then(PlatformTag::platform);
        file.platform = platform.unwrap_or(Platform::Any);
        file.variant = variant_of(file.name.version()).ok().flatten();
    }
    let awaited = manifest.gaps.iter().filter_map(|gap| {
        let id = gap
            .message
            .strip_suffix("` is missing, and the nights before held it")?;
        Some(id.trim_start_matches('`').to_owned())
    });
    manifest.expectations.usual.extend(awaited);
    if manifest.pruned {
        // Nothing says which of the remaining versions are whole.
        manifest.held_back.insert(WheelSet::default());
    }
}

/// Reads the yank that a forced rebuild or a mended wheel gave to the wheel before it.
fn replacement_in_yank(file: &Listed) -> Option<FileName> {
    let name: FileName = file
        .yanked
        .as_ref()?
        .strip_prefix("replaced by ")?
        .parse()
        .ok()?;
    let is_rebuild = name != file.name
        && name.version() == file.name.version()
        && name.project() == file.name.project();
    is_rebuild.then_some(name)
}

/// Marks each file that has an offered rebuild or fix beside it as replaced by the last of those.
fn derive_replacements(files: &mut [FileRecord]) {
    let is_rebuild = |file: &FileRecord| {
        let name = &file.listed.name;
        name.build().is_some() || without_fix(name.version()) != *name.version()
    };
    let rebuilds = Vec::from_iter(
        files
            .iter()
            .filter(|file| file.listed.is_offered() && is_rebuild(file))
            .cloned(),
    );
    for old in files
        .iter_mut()
        .filter(|file| file.listed.replaced_by.is_none())
    {
        let candidates = rebuilds.iter().filter(|new| is_rebuild_of(new, old));
        let best = candidates.max_by_key(|new| {
            (
                new.listed.name.supersedes(&old.listed.name),
                new.listed.rank(),
            )
        });
        old.listed.replaced_by = best.map(|new| Box::new(new.listed.name.clone()));
    }
}

fn is_rebuild_of(new: &FileRecord, old: &FileRecord) -> bool {
    let (ours, theirs) = (&new.listed.name, &old.listed.name);
    // Only `--force` and `--fix` made nightwheel number a file. Other build tags came with the wheel.
    let was_forced = new.listed.unnumbered.is_some() || ours.version() != theirs.version();
    // A job's rebuild may be for other Pythons. It then yanked the old wheel, and an operator may have changed the reason.
    let is_same_slot =
        ours.flavor() == theirs.flavor() || (old.job.is_some() && old.listed.yanked.is_some());
    was_forced
        && (ours.version(), ours.build()) > (theirs.version(), theirs.build())
        && without_fix(ours.version()) == without_fix(theirs.version())
        && ours.project() == theirs.project()
        && ours.file_kind() == theirs.file_kind()
        && (ours.supersedes(theirs)
            || (is_same_slot
                && new.target() == old.target()
                && new.listed.platform == old.listed.platform))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::manifest;

    const FIRST: &str = "demo-1.dev20261220-py3-none-manylinux_2_17_x86_64.whl";
    const FORCED: &str = "demo-1.dev20261220-1-py3-none-manylinux_2_28_x86_64.whl";

    /// Reads a night of uploads as format 2 stored it. `yank` is the first file's reason.
    fn read_old(names: &[&str], yank: Option<&str>) -> Vec<Listed> {
        let mut stored = json!(manifest("2026-12-20", names));
        stored.as_object_mut().unwrap().remove("format");
        for (file, name) in stored["files"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .zip(names)
        {
            file.as_object_mut().unwrap().remove("kind");
            file["job"] = Value::Null;
            if name.contains("-1-") {
                file["unnumbered"] = file["sha256"].clone();
            }
        }
        stored["files"][0]["yanked"] = json!(yank);
        serde_json::from_value::<Manifest>(stored)
            .unwrap()
            .listed()
            .cloned()
            .collect()
    }

    fn replacement(file: &Listed) -> Option<String> {
        file.replaced_by.as_ref().map(ToString::to_string)
    }

    #[test]
    fn the_yank_of_a_forced_rebuild_becomes_a_replacement() {
        let files = read_old(&[FIRST, FORCED], Some(&format!("replaced by {FORCED}")));
        assert_eq!(replacement(&files[0]).unwrap(), FORCED);
        assert!(files[0].yanked.is_none() && files[0].shown_as_yanked);
        assert!(files[1].is_offered());
    }

    #[test]
    fn a_fix_under_another_tag_replaces_the_wheel_and_leaves_the_index_as_it_was() {
        let fix = "demo-1.dev20261220+fix.1-py3-none-manylinux_2_28_x86_64.whl";
        let files = read_old(&[FIRST, fix], None);
        assert_eq!(replacement(&files[0]).unwrap(), fix);
        assert_eq!(files[0].yank_reason(), None);
    }

    #[test]
    fn a_wheel_for_another_python_replaces_no_yanked_upload() {
        let other = "demo-1.dev20261220-1-cp313-cp313-manylinux_2_17_x86_64.whl";
        let files = read_old(&[FIRST, other], Some("it crashes"));
        assert_eq!(replacement(&files[0]), None);
        assert_eq!(files[0].yank_reason().unwrap(), "it crashes");
    }

    #[test]
    fn only_an_old_entry_gets_its_kind_from_its_version() {
        let files = read_old(&[FIRST, "demo-1.0-py3-none-any.whl"], None);
        assert!(!files[0].is_release() && files[1].is_release());

        let mut dated = json!(files[0]);
        dated["kind"] = json!("release");
        assert!(
            serde_json::from_value::<Listed>(dated)
                .unwrap()
                .is_release()
        );
    }

    #[test]
    fn an_operators_reason_is_never_read_for_its_wording_in_a_new_entry() {
        let mut stored = json!(manifest("2026-12-20", &[FIRST, FORCED]));
        stored["files"][0]["yanked"] = json!(format!("replaced by {FORCED}"));
        let night: Manifest = serde_json::from_value(stored).unwrap();
        assert_eq!(replacement(&night.files[0].listed), None);
    }
}
