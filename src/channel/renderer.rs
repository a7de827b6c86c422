//! Loads the records that pages need, and passes them to `site` to get the pages' bytes.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::MAX_REQUESTS;
use super::site::{self, Content, IndexFormat, IndexWriter, Need, Records};
use super::{Error, Snapshot};
use crate::model::{Key, Page};
use crate::store::Spool;
use crate::support::parallel::in_parallel;

impl Snapshot<'_> {
    /// Loads the records that are needed to render `pages`.
    pub fn records_for<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<Records, Error> {
        let needs: BTreeSet<Need> = pages
            .into_iter()
            .flat_map(|page| site::needs(page, &self.ledger))
            .collect();
        let records = Mutex::new(Records::default());
        in_parallel(&Vec::from_iter(needs), MAX_REQUESTS, |need| {
            self.load(need, &records)
        })?;
        Ok(records.into_inner())
    }

    /// Reads one record and adds it to `records`. The lock is not held during the request.
    fn load(&self, need: &Need, records: &Mutex<Records>) -> Result<(), Error> {
        match need {
            Need::Manifest(night) => {
                if let Some(manifest) = self.manifest(*night)? {
                    records.lock().manifests.insert(*night, manifest);
                }
            }
            Need::List(project) => {
                let list = Arc::new(self.list(project)?);
                records.lock().lists.insert(project.clone(), list);
            }
            Need::History => {
                let history = self.history()?;
                records.lock().history = history;
            }
        }
        Ok(())
    }

    /// Renders the index page that lists a project's wheels of all nights, without holding the
    /// project's list in memory. Returns `None` for any other page.
    pub fn index_page(
        &self,
        page: &Page,
        generation: u64,
        format: IndexFormat,
    ) -> Result<Option<Spool>, Error> {
        let Some(project) = page.whole_project() else {
            return Ok(None);
        };
        let default_variant = self.ledger.site.default_variant.as_ref();
        let spool = Spool::fill(|out| {
            let mut writer = IndexWriter::start(out, format, page, generation, default_variant)?;
            self.each_listed(project, |file| Ok(writer.add(&file)?))?;
            Ok::<_, Error>(writer.finish()?)
        })?;
        Ok(Some(spool))
    }

    /// Returns a renderer for `pages`. It loads their records, except the lists, which it streams.
    pub fn renderer<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<Renderer<'_>, Error> {
        let not_streamed = pages
            .into_iter()
            .filter(|page| page.whole_project().is_none());
        Ok(Renderer {
            snapshot: self,
            records: self.records_for(not_streamed)?,
        })
    }
}

/// Renders the pages that it was created for.
pub struct Renderer<'a> {
    snapshot: &'a Snapshot<'a>,
    records: Records,
}

/// What a page should contain.
pub enum Rendered {
    /// These bytes.
    Bytes(Spool),
    /// The same bytes as this object.
    CopyOf(Key),
}

impl Renderer<'_> {
    /// Returns `None` if the page should not exist. `generation` is the one that last affected it.
    pub fn render(&self, page: &Page, generation: u64) -> Result<Option<Rendered>, Error> {
        let snapshot = self.snapshot;
        if let Some(bytes) = snapshot.index_page(page, generation, IndexFormat::Html)? {
            return Ok(Some(Rendered::Bytes(bytes)));
        }
        let rendered = match site::render(page, generation, &snapshot.ledger, &self.records)? {
            Some(Content::Bytes(bytes)) => Rendered::Bytes(bytes.into()),
            Some(Content::Record(digest)) => Rendered::Bytes(snapshot.record_spool(digest)?),
            Some(Content::CopyOf(key)) => Rendered::CopyOf(key),
            None => return Ok(None),
        };
        Ok(Some(rendered))
    }
}
