//! Chooses how each kind of page is rendered.

use super::records::{Linker, PageRecords};

use nightwheel_core::{Digest, Key, Page};

use super::formats::{checksum_line, json};
use super::index::{self, IndexFormat};
use super::status::Status;
use super::{front, night, plots, summaries};
use crate::answers::pointed_at;
use crate::format::{Ledger, Listed, Manifest, Pointer};

/// The front page while a new channel's other pages are written for the first time.
pub(crate) const FIRST_FRONT_PAGE: &str = r#"<!DOCTYPE html>
<!-- generation 0 -->
<html lang="en"><title>Nightly builds</title><p>The first night is being published.</p></html>
"#;

/// The front page while a preview's other pages are deleted.
pub(crate) const EXPIRED_FRONT_PAGE: &str = r#"<!DOCTYPE html>
<html lang="en"><title>Expired preview</title><p>This preview has expired.</p></html>
"#;

/// What a page should contain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Content {
    /// These bytes.
    Bytes(Vec<u8>),
    /// The same bytes as the object with this key.
    CopyOf(Key),
    /// The same bytes as the record with this digest.
    Record(Digest),
}

/// Returns the content of `page`, or `None` if the page should not exist.
///
/// `generation` is the generation of the last commit that affected the page.
pub(crate) fn render(
    page: &Page,
    generation: u64,
    ledger: &Ledger,
    records: &PageRecords,
) -> Result<Option<Content>, minijinja::Error> {
    let manifest = page.night().and_then(|night| records.manifests.get(&night));
    let manifest: Option<&Manifest> = manifest.map(AsRef::as_ref);
    if page.night().is_some() && manifest.is_none() {
        return Ok(None);
    }
    let text = |text: String| Content::Bytes(text.into_bytes());
    Ok(match page {
        Page::Index { project: None, .. } => {
            Some(text(index::root_page(page, generation, ledger, records)))
        }
        Page::Index { .. } => {
            let bytes = index::project_page(page, IndexFormat::Html, generation, ledger, records);
            Some(Content::Bytes(bytes))
        }
        Page::Latest(name) => {
            let file = ledger
                .latest
                .get(name)
                .filter(|_| records.links.are_at_keys());
            file.map(|file| Content::CopyOf(file.key()))
        }
        Page::Pointer { slot, .. } => {
            let file = if let Some(manifest) = manifest {
                pointed_at(
                    manifest
                        .own_and_borrowed()
                        .filter(|file| file.target() == *slot),
                )
            } else {
                let copies = ledger
                    .latest
                    .iter()
                    .filter(|(name, file)| file.slot_in(name) == slot);
                pointed_at(copies.map(|(_, file)| file))
            };
            file.map(|file| text(json(&pointer(file, &records.linker(page), generation))))
        }
        Page::Manifest(night) => {
            let entry = ledger.nights.get(night);
            entry.and_then(|entry| entry.manifest).map(Content::Record)
        }
        Page::Sums(_) => {
            manifest.map(|manifest| text(manifest.listed().map(checksum_line).collect()))
        }
        Page::Night(_) => match manifest {
            Some(record) => Some(text(night::render(record, ledger, records, generation)?)),
            None => None,
        },
        // `Renderer` streams these.
        Page::Alias(_) => None,
        Page::Plots => Some(text(plots::render(ledger, &records.history, generation)?)),
        Page::Status => Some(text(json(&Status::of(ledger, generation)))),
        Page::Feed => Some(text(summaries::feed(ledger, &records.history, generation)?)),
        Page::Badge => Some(text(summaries::badge(ledger, generation)?)),
        Page::Front => Some(text(front::render(ledger, records, generation)?)),
    })
}

/// Returns the content of a pointer to `file`.
fn pointer(file: &Listed, linker: &Linker, generation: u64) -> Pointer {
    Pointer {
        generation,
        url: linker.to(&file.key()),
        sha256: file.sha256,
        size: file.size,
        date: file.date,
        commit: file.commit.clone(),
        version: file.name.version().clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::{Example, date};
    use crate::site::generation_of;
    use crate::site::render;

    #[test]
    fn the_summaries_of_an_empty_and_of_a_busy_channel_state_their_generation() {
        for example in [Example::default(), Example::busy()] {
            for page in Page::SUMMARIES.into_iter().chain([Page::Plots]) {
                let content = render(&page, 41, &example.ledger, &example.records).unwrap();
                let Some(Content::Bytes(bytes)) = content else {
                    panic!("`{page}` has no bytes");
                };
                assert_eq!(generation_of(&bytes), Some(41), "{page}");
            }
        }
    }

    #[test]
    fn a_night_without_a_manifest_has_no_pages() {
        let Example { ledger, records } = Example::default();
        for page in [Page::Night(date(1)), Page::Sums(date(1))] {
            assert_eq!(render(&page, 1, &ledger, &records).unwrap(), None);
        }
    }
}
