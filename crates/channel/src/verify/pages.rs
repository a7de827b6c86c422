//! Checks that each page says what the ledger says, and that its links resolve.

use std::collections::BTreeSet;
use std::io::{BufRead, Write};
use std::sync::LazyLock;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Hashing, Key, Page};
use nightwheel_store::Spool;
use regex::bytes::Regex;

use super::checker::Checker;
use crate::answers::aliases::AliasContent;
use crate::read::handle::MAX_REQUESTS;
use crate::{Error, Rendered, Renderer, site};

impl Checker<'_> {
    pub(super) fn check_pages(&self, pages: &BTreeSet<Page>) -> Result<(), Error> {
        let Some(renderer) = self.if_readable(self.snapshot.renderer(pages))? else {
            return Ok(());
        };
        let mut objects = Vec::new();
        for page in pages {
            if self.snapshot.ledger.foreign.left_alone.contains(page) {
                let message = "is not nightwheel's yet, and gets no new files; `nightwheel import --in-place` says why";
                self.warning(&page.key(), message);
                continue;
            }
            for key in self.snapshot.channel.keys_of(page) {
                objects.push((page, key));
            }
        }
        self.verdict.lock().pages += pages.len();
        in_parallel(&objects, MAX_REQUESTS, |(page, key)| {
            self.check_page(page, key, &renderer)
        })?;
        Ok(())
    }

    /// Checks the pages of the aliases, and that each alias has any.
    pub(super) fn check_aliases(&self) -> Result<(), Error> {
        let mut unused = Vec::from_iter(&self.snapshot.ledger.site.aliases);
        for pages in self.snapshot.alias_pages() {
            let pages = self.if_readable(pages)?.unwrap_or_default();
            unused.retain(|alias| pages.iter().all(|it| alias.roles_of(&it.key()).is_empty()));
            self.check_pages(&pages)?;
        }
        for alias in unused {
            let format = alias
                .archive_format()
                .map(|it| format!(" ending in `{}`", it.extension()));
            let message = format!(
                "is an alias that no file{} fits yet",
                format.unwrap_or_default()
            );
            self.warning(&Key(alias.path.to_string()), message);
        }
        Ok(())
    }

    /// Checks the copy of `page` that is stored under `key`.
    fn check_page(&self, page: &Page, key: &Key, renderer: &Renderer) -> Result<(), Error> {
        let ledger = &self.snapshot.ledger;
        // A pending page may be old or absent, but its links must still resolve.
        let is_rendered = !ledger.pending.contains_key(page);
        if let Page::Latest(name) = page {
            if is_rendered
                && renderer.has_copies()
                && let Some(file) = ledger.latest.get(name)
            {
                self.check_object(key, Some(file.size), file.sha256)?;
            }
            return Ok(());
        }
        let alias = renderer.alias(page).map(|it| &it.content);
        if let Some(AliasContent::Archive { size, sha256, .. }) = alias {
            if is_rendered {
                self.check_object(key, Some(*size), *sha256)?;
            }
            return Ok(());
        }
        let content_type = renderer.alias_type(page).unwrap_or(key.content_type());
        if is_rendered && self.check_head_as(key, Some(content_type))?.is_none() {
            return Ok(());
        }
        let Some(stored) = self.read_page(page, key)? else {
            if is_rendered {
                self.error(key, "is missing");
            }
            return Ok(());
        };
        // A web server redirects from a folder's name to its page, which is checked by itself.
        if page.is_bare()
            && self
                .store()
                .get_spool(&key.index_page())?
                .is_some_and(|it| it.digest == stored.digest)
        {
            return Ok(());
        }
        if is_rendered && !self.is_current(page, &stored, renderer)? {
            self.error(
                key,
                "is not what the ledger says; `--repair` renders it again",
            );
        }
        // A dependency's page links to the upstream index, and a pending one may have been a dependency's.
        let is_upstream =
            |project| !is_rendered || self.snapshot.ledger.upstream_list(project).is_some();
        let may_link_out = page.whole_project().is_some_and(is_upstream)
            || alias.is_some_and(|it| !is_rendered || matches!(it, AliasContent::Upstream(_)));
        for line in stored.reader().split(b'\n') {
            for link in links(&String::from_utf8_lossy(&line?)) {
                if !(may_link_out && link.contains("://")) {
                    self.check_link(key, link)?;
                }
            }
        }
        Ok(())
    }

    /// Only `get` checks the server's checksum, so it reads every page that cannot be very long.
    fn read_page(&self, page: &Page, key: &Key) -> Result<Option<Spool>, Error> {
        if page.whole_project().is_some() || matches!(page, Page::Alias(_)) {
            return Ok(self.store().get_spool(key)?);
        }
        Ok(self.store().get(key)?.map(|(bytes, _)| bytes.into()))
    }

    /// Whether the `stored` bytes are a correct rendering of `page`.
    fn is_current(&self, page: &Page, stored: &Spool, renderer: &Renderer) -> Result<bool, Error> {
        let generation = site::generation_of(stored.reader().fill_buf()?);
        // Pages for people depend on the layout of the release that wrote them, so they cannot be
        // compared byte for byte.
        if matches!(
            page,
            Page::Front | Page::Night(_) | Page::Plots | Page::Feed | Page::Badge
        ) {
            return Ok(generation.is_some() && is_complete_markup(&stored.to_vec()?));
        }
        match self.if_readable(renderer.render(page, generation.unwrap_or(0)))? {
            Some(Some(Rendered::Bytes(expected))) => Ok(expected.digest == stored.digest
                || matches!(page, Page::Index { .. })
                    && digest_of_essentials(&expected)? == digest_of_essentials(stored)?),
            Some(Some(Rendered::CopyOf(_)) | None) => Ok(false),
            // The unreadable record has been reported, and says nothing about the page.
            None => Ok(true),
        }
    }

    fn check_link(&self, page: &Key, link: &str) -> Result<(), Error> {
        let url = link.split('#').next().unwrap_or_default();
        let target = if url.contains("://") {
            self.asset_at(url)?
        } else {
            page.follow(link)
        };
        let Some(target) = target.map(Key::or_index_page) else {
            self.error(page, format!("links out of the store, to `{link}`"));
            return Ok(());
        };
        if self.visit(&target) && self.store().head(&target)?.is_none() {
            self.error(page, format!("links to `{target}`, which is missing"));
        }
        Ok(())
    }
}

/// Returns the digest of an index page without the parts in which releases differ: its looks, and an attribute that earlier ones wrote.
fn digest_of_essentials(page: &Spool) -> std::io::Result<Digest> {
    static DIFFERENCES: LazyLock<Regex> = LazyLock::new(|| {
        let looks = regex::escape(site::LOOKS.trim_end());
        Regex::new(&format!(
            r#"^{looks}$| data-dist-info-metadata="sha256=[0-9a-f]+""#
        ))
        .expect("the pattern is valid")
    });
    let mut hashing = Hashing::new(std::io::sink());
    for line in page.reader().split(b'\n') {
        let line = line?;
        let essential = DIFFERENCES.replace(&line, &b""[..]);
        if !essential.is_empty() {
            hashing.write_all(&[&essential, &b"\n"[..]].concat())?;
        }
    }
    Ok(hashing.finish().0)
}

/// Whether HTML or XML looks as if it has not been cut short.
fn is_complete_markup(bytes: &[u8]) -> bool {
    bytes.trim_ascii_end().ends_with(b">") && memchr::memmem::rfind(bytes, b"</").is_some()
}

/// Returns the values of the `href` attributes in `html`. No parser is needed, because nightwheel
/// wrote the page and escapes every quote in its text.
fn links(html: &str) -> impl Iterator<Item = &str> {
    html.split(" href=\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .filter(|link| !link.starts_with("data:"))
}
