//! Loads the records that pages need, and passes them to `site` to get the pages' bytes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Key, Page};
use nightwheel_store::{Links, Spool};
use parking_lot::Mutex;

use super::handle::MAX_REQUESTS;
use crate::answers::WholeVersions;
use crate::answers::aliases::{AliasContent, AliasFiles, AliasPage, AliasScope};
use crate::answers::offers::Offers;
use crate::format::Listed;
use crate::site::{self, Content, IndexFormat, IndexWriter, Linker, Need, PageRecords, Selection};
use crate::{Error, Snapshot};

impl Snapshot<'_> {
    /// Returns where users get the channel's files and logs.
    pub fn links(&self) -> Result<Links, Error> {
        let nights = self
            .ledger
            .nights
            .iter()
            .filter(|(_, it)| it.manifest.is_some());
        Ok(self
            .channel
            .store
            .links(&Vec::from_iter(nights.map(|(night, _)| *night)))?)
    }

    fn load_for<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<PageRecords, Error> {
        let needs: BTreeSet<Need> = pages
            .into_iter()
            .flat_map(|page| site::needs(page, &self.ledger))
            .collect();
        let records = Mutex::new(PageRecords {
            links: self.links()?,
            ..PageRecords::default()
        });
        in_parallel(&Vec::from_iter(needs), MAX_REQUESTS, |need| {
            self.load(need, &records)
        })?;
        Ok(records.into_inner())
    }

    /// Reads one record and adds it to `records`. The lock is not held during the request.
    fn load(&self, need: &Need, records: &Mutex<PageRecords>) -> Result<(), Error> {
        match need {
            Need::Manifest(night) => {
                if let Some(record) = self.manifest(*night)? {
                    records.lock().manifests.insert(*night, record);
                }
            }
            Need::Offers(night) => {
                let offers = match night {
                    Some(night) => Offers::of_night(self, &*self.manifest_or_empty(*night)?)?,
                    None => self.offers()?,
                };
                records.lock().offers.insert(*night, offers);
            }
            Need::Aliases(scope) => {
                let pages = scope.pages(self)?;
                records.lock().aliases.extend(pages);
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
        if let Some(list) = self.upstream_list(project)? {
            let write = |out: &mut dyn std::io::Write| {
                site::write_upstream_page(out, format, generation, &list)
            };
            return Ok(Some(Spool::fill(|out| write(out).map_err(Error::from))?));
        }
        let Some(selection) = Selection::of(page, &self.ledger, None) else {
            return Ok(None);
        };
        let whole = selection
            .is_complete
            .then(|| WholeVersions::of(&self.ledger, project, selection.variant));
        let links = &self.links()?;
        let spool = Spool::fill(|out| {
            let mut writer = IndexWriter::start(
                out,
                format,
                Linker {
                    page: page.key(),
                    links,
                },
                Some(project),
                generation,
                selection.variant,
            )?;
            self.each_listed(project, |file| {
                if file.is_in_index_of(selection.variant)
                    && whole.as_ref().is_none_or(|whole| whole.include(&file))
                {
                    writer.add(&file)?;
                }
                Ok(())
            })?;
            Ok::<_, Error>(writer.finish()?)
        })?;
        Ok(Some(spool))
    }

    /// Renders any index page in the JSON form of PEP 691.
    pub fn index_page_as_json(&self, page: &Page) -> Result<Spool, Error> {
        match self.index_page(page, 0, IndexFormat::Json)? {
            Some(json) => Ok(json),
            None => Ok(site::index_json(page, &self.ledger, &self.load_for([page])?).into()),
        }
    }

    /// Returns the pages of the aliases, in groups that are made from the same records.
    pub fn alias_pages(&self) -> impl Iterator<Item = Result<BTreeSet<Page>, Error>> {
        let scopes = AliasScope::all(&self.ledger).into_iter();
        scopes.map(|scope| Ok(scope.pages(self)?.into_keys().map(Page::Alias).collect()))
    }

    fn render_alias(
        &self,
        key: &Key,
        page: &AliasPage,
        links: &Links,
        generation: u64,
    ) -> Result<Rendered, Error> {
        let format = format_of(page);
        let mut bytes = match &page.content {
            AliasContent::Archive { key, .. } => return Ok(Rendered::CopyOf(key.clone())),
            AliasContent::Projects(projects) => {
                site::project_list(format, generation, projects).into()
            }
            AliasContent::Upstream(list) => {
                let list = self.record(*list)?;
                Spool::fill(|out| site::write_upstream_page(out, format, generation, &list))?
            }
            AliasContent::Files {
                project,
                variant,
                files,
            } => Spool::fill(|out| {
                let mut writer = IndexWriter::start(
                    out,
                    format,
                    Linker {
                        page: key.clone(),
                        links,
                    },
                    project.as_ref(),
                    generation,
                    variant.as_ref(),
                )?;
                match files {
                    AliasFiles::These(files) => files.iter().try_for_each(|it| writer.add(it))?,
                    AliasFiles::OfAllNights { projects, .. } => {
                        let mut add = |file: Cow<Listed>| {
                            if page.follows(&file) {
                                writer.add(&file)?;
                            }
                            Ok(())
                        };
                        self.each_list(projects, |_, list| list.each(&mut add))?;
                    }
                }
                Ok::<_, Error>(writer.finish()?)
            })?,
        };
        bytes.content_type = Some(format.content_type());
        Ok(Rendered::Bytes(bytes))
    }

    /// Returns a renderer for `pages`. It loads their records, except the lists, which it streams.
    pub fn renderer<'p>(
        &self,
        pages: impl IntoIterator<Item = &'p Page>,
    ) -> Result<Renderer<'_>, Error> {
        let records = self.load_for(pages)?;
        Ok(Renderer {
            snapshot: self,
            records,
        })
    }
}

fn format_of(page: &AliasPage) -> IndexFormat {
    if page.is_json {
        IndexFormat::Json
    } else {
        IndexFormat::Html
    }
}

/// Renders the pages that it was created for.
pub struct Renderer<'a> {
    snapshot: &'a Snapshot<'a>,
    records: PageRecords,
}

/// What a page should contain.
pub enum Rendered {
    /// These bytes.
    Bytes(Spool),
    /// The same bytes as this object.
    CopyOf(Key),
}

impl Renderer<'_> {
    /// Whether the store can have copies of archives at fixed addresses.
    pub(crate) fn has_copies(&self) -> bool {
        self.records.links.are_at_keys()
    }

    /// Returns what an alias shows on this page, if one has it.
    pub(crate) fn alias(&self, page: &Page) -> Option<&AliasPage> {
        match page {
            Page::Alias(key) => self.records.aliases.get(key),
            _ => None,
        }
    }

    /// Returns the `Content-Type` of an alias's page, which its key does not tell.
    pub fn alias_type(&self, page: &Page) -> Option<&'static str> {
        let alias = self
            .alias(page)
            .filter(|it| !matches!(it.content, AliasContent::Archive { .. }));
        alias.map(|it| format_of(it).content_type())
    }

    /// Returns `None` if the page should not exist. `generation` is the one that last affected it.
    pub fn render(&self, page: &Page, generation: u64) -> Result<Option<Rendered>, Error> {
        let snapshot = self.snapshot;
        if let Page::Alias(key) = page {
            let is_copy = |it: &AliasPage| matches!(it.content, AliasContent::Archive { .. });
            let alias = self
                .alias(page)
                .filter(|it| self.has_copies() || !is_copy(it));
            return alias
                .map(|it| snapshot.render_alias(key, it, &self.records.links, generation))
                .transpose();
        }
        // An empty page would keep uv from looking in the next index.
        let is_unknown = |project| {
            !snapshot.ledger.projects.contains_key(project)
                && snapshot.ledger.upstream_list(project).is_none()
        };
        if page.whole_project().is_some_and(is_unknown) || !snapshot.ledger.has_place_for(page) {
            return Ok(None);
        }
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
