//! Gives a page its bytes, from the records that a snapshot points to.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::{Error, Snapshot, WIDTH, lock};
use crate::channel::site::{self, Content, IndexFormat, IndexWriter, Need, Records};
use crate::model::{Key, Page};
use crate::store::Spool;
use crate::support::parallel::in_parallel;

impl Snapshot<'_> {
    /// Loads what it takes to render `pages`.
    pub fn records_for<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<Records, Error> {
        let needs: BTreeSet<Need> = pages
            .into_iter()
            .flat_map(|page| site::needs(page, &self.ledger))
            .collect();
        let records = Mutex::new(Records::default());
        in_parallel(&Vec::from_iter(needs), WIDTH, |need| match need {
            Need::Manifest(night) => self.manifest(*night).map(|manifest| {
                lock(&records)
                    .manifests
                    .extend(manifest.map(|manifest| (*night, manifest)))
            }),
            Need::List(project) => self
                .list(project)
                .map(|list| drop(lock(&records).lists.insert(project.clone(), Arc::new(list)))),
            Need::History => self
                .history()
                .map(|history| lock(&records).history = history),
        })?;
        Ok(std::mem::take(&mut lock(&records)))
    }

    /// A project's index page of all nights, written as the project's list is read. `None` for any other page.
    pub fn index_page(
        &self,
        page: &Page,
        generation: u64,
        format: IndexFormat,
    ) -> Result<Option<Spool>, Error> {
        let Some(project) = page.whole_project() else {
            return Ok(None);
        };
        let spool = Spool::fill(|out| {
            let mut writer = IndexWriter::start(
                out,
                format,
                page,
                generation,
                self.ledger.site.default_variant.as_ref(),
            )?;
            self.each_listed(project, |file| Ok(writer.add(&file)?))?;
            Ok::<_, Error>(writer.finish()?)
        });
        spool.map(Some)
    }

    /// Loads what it takes to render `pages`, but for the lists, which are streamed.
    pub fn renderer<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<Renderer<'_>, Error> {
        let records = self.records_for(
            pages
                .into_iter()
                .filter(|page| page.whole_project().is_none()),
        )?;
        Ok(Renderer {
            snapshot: self,
            records,
        })
    }
}

pub struct Renderer<'a> {
    snapshot: &'a Snapshot<'a>,
    records: Records,
}

pub enum Rendered {
    Bytes(Spool),
    /// The same bytes as this object.
    CopyOf(Key),
}

impl Renderer<'_> {
    /// `None` if the page should not exist. `generation` is the one that last affected it.
    pub fn render(&self, page: &Page, generation: u64) -> Result<Option<Rendered>, Error> {
        if let Some(bytes) = self
            .snapshot
            .index_page(page, generation, IndexFormat::Html)?
        {
            return Ok(Some(Rendered::Bytes(bytes)));
        }
        Ok(
            match site::render(page, generation, &self.snapshot.ledger, &self.records)? {
                Some(Content::Bytes(bytes)) => Some(Rendered::Bytes(bytes.into())),
                Some(Content::Record(digest)) => {
                    Some(Rendered::Bytes(self.snapshot.record_spool(digest)?))
                }
                Some(Content::CopyOf(key)) => Some(Rendered::CopyOf(key)),
                None => None,
            },
        )
    }
}
