//! Checks a channel against its own ledger, from its store or as users see it.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use crate::channel::site;
use crate::channel::{Channel, Error, Fault, Recovery, Rendered, Renderer, Snapshot};
use crate::inspect::audit::Severity;
use crate::model::retention::Retention;
use crate::model::{Digest, FileRecord, Fingerprints, Key, Listed, Manifest, Page};
use crate::store::{self, Head, Spool};
use crate::support::parallel::in_parallel;

const WIDTH: usize = 8;
/// A mutable object that is cached for longer hides new files.
const LONGEST_CACHING: u64 = 600;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub path: Key,
    pub message: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Verdict {
    pub ok: bool,
    pub nights: usize,
    pub files: usize,
    pub pages: usize,
    pub problems: BTreeSet<Problem>,
}

struct Checker<'a> {
    channel: &'a Channel,
    snapshot: Snapshot<'a>,
    deep: bool,
    verdict: Mutex<Verdict>,
    /// Objects that have been looked at, so that a link to one costs no request.
    seen: Mutex<Fingerprints>,
}

pub fn verify(channel: &Channel, deep: bool) -> Result<Verdict, Error> {
    let mut tries = 0;
    loop {
        let checker = Checker {
            channel,
            snapshot: channel.existing()?,
            deep,
            verdict: Mutex::default(),
            seen: Mutex::default(),
        };
        checker.check_all()?;
        let mut verdict = checker
            .verdict
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        verdict.ok = verdict
            .problems
            .iter()
            .all(|problem| problem.severity == Severity::Warning);
        // A publisher at work makes pages look wrong that are only newer.
        tries += 1;
        if verdict.ok
            || tries == 3
            || channel.snapshot()?.ledger.generation == checker.snapshot.ledger.generation
        {
            return Ok(verdict);
        }
    }
}

/// Rebuilds the ledger if it needs that, and else renders the pages again if they need that.
pub(crate) fn recover(
    channel: &Channel,
    policy: &Retention,
    dry_run: bool,
) -> Result<Recovery, Error> {
    let mut recovery = channel.recover(policy, dry_run)?;
    if recovery.faults.is_empty() {
        let problems = verify(channel, false)?
            .problems
            .into_iter()
            .filter(|problem| problem.severity == Severity::Error);
        let is_page = |path: &Key| path.is_directory() || path.as_str().parse::<Page>().is_ok();
        let pages: BTreeSet<Key> = problems
            .map(|problem| problem.path)
            .filter(is_page)
            .collect();
        if !pages.is_empty() && !dry_run {
            channel.repair()?;
        }
        recovery
            .faults
            .extend(pages.into_iter().map(|path| Fault::PageWrong { path }));
    }
    Ok(recovery)
}

/// The targets of a page's `href`s. Every page is nightwheel's own, and escapes a quote in text.
fn links(page: &str) -> impl Iterator<Item = &str> {
    page.split(" href=\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .filter(|link| !link.starts_with("data:"))
}

impl Checker<'_> {
    fn verdict(&self) -> std::sync::MutexGuard<'_, Verdict> {
        self.verdict.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report(&self, severity: Severity, path: &Key, message: impl Into<String>) {
        self.verdict().problems.insert(Problem {
            severity,
            path: path.clone(),
            message: message.into(),
        });
    }

    /// A record that is missing, damaged or unsigned is a finding. An unreachable store is not.
    fn readable<T>(&self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Damaged { key, cause }) => {
                self.report(Severity::Error, &key, format!("is damaged: {cause}"))
            }
            Err(Error::BadSignature(key)) => {
                self.report(Severity::Error, &key, "has no valid signature by the key")
            }
            Err(Error::Store(store::Error::Missing { key })) => {
                self.report(
                    Severity::Error,
                    &key.parse().unwrap_or_else(|_| Key::ledger()),
                    "is missing",
                );
            }
            Err(other) => return Err(other),
        }
        Ok(None)
    }

    fn check_all(&self) -> Result<(), Error> {
        let ledger = &self.snapshot.ledger;
        self.head(&Key::ledger())?;
        self.readable(self.channel.check_ledger_is_fresh())?;
        if ledger.public_key.is_some() && ledger.format == crate::model::FORMAT {
            self.report(
                Severity::Warning,
                &Key::ledger(),
                "is not signed yet; the next change to the channel signs it",
            );
        }
        if !ledger.pending.is_empty() {
            self.report(
                Severity::Warning,
                &Key::ledger(),
                format!(
                    "has {} pages still to render; the next run or `--repair` does that",
                    ledger.pending.len()
                ),
            );
        }
        let mut listed = Fingerprints::default();
        let lists_whole = self.each_listed(|file| listed.extend([file]))?;
        for digest in ledger
            .trash
            .iter()
            .map(|entry| entry.record)
            .chain(ledger.history)
        {
            self.readable(self.snapshot.record_bytes(digest))?;
        }
        for (name, file) in ledger
            .latest
            .iter()
            .filter(|(_, file)| lists_whole && !listed.contains(file))
        {
            self.report(
                Severity::Error,
                &Key::ledger(),
                format!(
                    "gives `{}` for `latest/{name}`, and no file list agrees",
                    file.name
                ),
            );
        }
        let mut unreadable = BTreeSet::new();
        for night in ledger.nights.keys() {
            let manifest = self.readable(self.snapshot.manifest(*night))?;
            unreadable.extend(manifest.is_none().then_some(*night));
            let Some(manifest) = manifest.flatten() else {
                continue;
            };
            for file in &manifest.files {
                if !(listed.remove(&file.listed) && file.path == file.listed.key()) && lists_whole {
                    self.report(
                        Severity::Error,
                        &file.path,
                        "is not in its project's list as its night's manifest has it",
                    );
                }
            }
            self.check_night(&manifest)?;
        }
        if !listed.is_empty() {
            self.each_listed(|file| {
                if listed.contains(file) && !unreadable.contains(&file.date) {
                    self.report(
                        Severity::Error,
                        &file.key(),
                        "is in its project's list and in no manifest",
                    );
                }
            })?;
        }
        self.check_pages(&ledger.pages())
    }

    /// Visits the files of every list that are not pruned. Gives whether all the lists could be read.
    fn each_listed(&self, mut visit: impl FnMut(&Listed)) -> Result<bool, Error> {
        let mut whole = true;
        for project in self.snapshot.ledger.projects.keys() {
            let visited = self.snapshot.each_listed(project, |file| {
                Some(&file).filter(|file| !file.pruned).map(&mut visit);
                Ok(())
            });
            whole &= self.readable(visited)?.is_some();
        }
        Ok(whole)
    }

    /// Whether this is the first look at the object.
    fn is_new(&self, key: &Key) -> bool {
        self.seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(key)
    }

    fn check_night(&self, manifest: &Manifest) -> Result<(), Error> {
        in_parallel(&manifest.files, WIDTH, |file| self.check_file(file))?;
        in_parallel(&Vec::from_iter(manifest.logs()), WIDTH, |log| {
            self.head(log)
        })?;
        self.verdict().nights += 1;
        self.verdict().files += manifest.files.len();
        self.check_pages(&manifest.pages())
    }

    /// Reports an object that is missing, or that is served with the wrong headers.
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.is_new(key);
        let head = self.channel.store.head(key)?;
        match &head {
            None => self.report(Severity::Error, key, "is missing"),
            Some(Head {
                headers: Some((content_type, caching)),
                ..
            }) => self.check_headers(key, content_type, caching),
            Some(_) => {}
        }
        Ok(head)
    }

    fn check_headers(&self, key: &Key, content_type: &str, caching: &str) {
        let essence = |text: &str| {
            text.split(';')
                .next()
                .unwrap_or_default()
                .trim()
                .to_ascii_lowercase()
        };
        let wanted = essence(key.content_type());
        // Installers refuse a page of another type. Any other object is taken whatever its type.
        if essence(content_type) != wanted
            && ["text/html", "application/json", "image/svg+xml"].contains(&wanted.as_str())
        {
            let severity = if wanted == "text/html" {
                Severity::Error
            } else {
                Severity::Warning
            };
            self.report(
                severity,
                key,
                format!("is served as `{content_type}`, and should be `{wanted}`"),
            );
        }
        let age = caching
            .split(',')
            .filter_map(|part| part.trim().rsplit_once("age=")?.1.parse::<u64>().ok())
            .max()
            .filter(|_| !caching.contains("no-"));
        if caching.is_empty() {
            self.report(
                Severity::Warning,
                &Key::ledger(),
                "and other objects are served with no `Cache-Control`, so caches will guess",
            );
        } else if !key.is_immutable() && age.is_some_and(|age| age > LONGEST_CACHING) {
            self.report(
                Severity::Error,
                key,
                format!("changes, but is served with `Cache-Control: {caching}`"),
            );
        }
    }

    fn check_bytes(
        &self,
        key: &Key,
        size: Option<u64>,
        digest: Digest,
        read: bool,
    ) -> Result<(), Error> {
        let Some(head) = self.head(key)? else {
            return Ok(());
        };
        if let Some(size) = size.filter(|size| *size != head.size) {
            self.report(
                Severity::Error,
                key,
                format!("has {} bytes, and should have {size}", head.size),
            );
        } else if read {
            let Some(reader) = self.channel.store.open(key, 0)? else {
                self.report(Severity::Error, key, "is missing");
                return Ok(());
            };
            let (actual, _) = Digest::of_reader(reader)?;
            if actual != digest {
                self.report(
                    Severity::Error,
                    key,
                    format!("has sha256 {actual}, and should have {digest}"),
                );
            }
        }
        Ok(())
    }

    fn check_file(&self, file: &FileRecord) -> Result<(), Error> {
        let (listed, path, line) = (&file.listed, &file.path, site::checksum_line(&file.listed));
        self.check_bytes(path, Some(listed.size), listed.sha256, self.deep)?;
        self.check_bytes(
            &path.checksum(),
            Some(line.len() as u64),
            Digest::of(line),
            self.deep,
        )?;
        self.check_bytes(&path.provenance(), None, file.provenance, self.deep)?;
        listed.metadata.map_or(Ok(()), |digest| {
            self.check_bytes(&path.metadata(), None, digest, self.deep)
        })
    }

    fn check_pages(&self, pages: &BTreeSet<Page>) -> Result<(), Error> {
        let Some(renderer) = self.readable(self.snapshot.renderer(pages))? else {
            return Ok(());
        };
        let keys: Vec<(&Page, Key)> = pages
            .iter()
            .flat_map(|page| {
                self.channel
                    .keys_of(page)
                    .into_iter()
                    .map(move |key| (page, key))
            })
            .collect();
        self.verdict().pages += pages.len();
        in_parallel(&keys, WIDTH, |(page, key)| {
            self.check_page(page, key, &renderer)
        })
        .map(drop)
    }

    fn check_page(&self, page: &Page, key: &Key, renderer: &Renderer) -> Result<(), Error> {
        let ledger = &self.snapshot.ledger;
        // A page that awaits rendering may be old or absent. Its links must hold all the same.
        let settled = !ledger.pending.contains_key(page);
        if let Page::Latest(name) = page {
            return ledger
                .latest
                .get(name)
                .filter(|_| settled)
                .map_or(Ok(()), |file| {
                    self.check_bytes(key, Some(file.size), file.sha256, self.deep)
                });
        }
        let store = &self.channel.store;
        if settled && self.head(key)?.is_none() {
            return Ok(());
        }
        // Only `get` has the server's checksum tested on arrival, so it reads all but the pages that can be long.
        let stored = match page.whole_project() {
            Some(_) => store.get_spool(key)?,
            None => store.get(key)?.map(|(bytes, _)| bytes.into()),
        };
        let Some(stored) = stored else {
            if settled {
                self.report(Severity::Error, key, "is missing");
            }
            return Ok(());
        };
        if settled && !self.is_current(page, &stored, renderer)? {
            self.report(
                Severity::Error,
                key,
                "is not what the ledger says; `--repair` renders it again",
            );
        }
        stored
            .reader()
            .split(b'\n')
            .try_for_each(|line| self.check_links(key, &String::from_utf8_lossy(&line?)))
    }

    fn is_current(&self, page: &Page, stored: &Spool, renderer: &Renderer) -> Result<bool, Error> {
        let generation = site::generation_of(stored.reader().fill_buf()?);
        // Pages for people also show the title and the release's layout, which may have changed since they were written.
        if matches!(
            page,
            Page::Front | Page::Night(_) | Page::Feed | Page::Badge
        ) {
            let bytes = stored.to_vec()?;
            let is_whole = bytes.trim_ascii_end().ends_with(b">")
                && memchr::memmem::rfind(&bytes, b"</").is_some();
            return Ok(generation.is_some() && is_whole);
        }
        // A record that cannot be read is reported as such, and says nothing of the page.
        let expected = self.readable(renderer.render(page, generation.unwrap_or(0)))?;
        Ok(expected.is_none_or(
            |page| matches!(page, Some(Rendered::Bytes(bytes)) if bytes.digest == stored.digest),
        ))
    }

    fn check_links(&self, key: &Key, text: &str) -> Result<(), Error> {
        for link in links(text) {
            let folder_index = |target: Key| {
                if target.is_directory() {
                    format!("{target}index.html").parse().ok()
                } else {
                    Some(target)
                }
            };
            let Some(target) = key.follow(link).and_then(folder_index) else {
                self.report(
                    Severity::Error,
                    key,
                    format!("links out of the store, to `{link}`"),
                );
                continue;
            };
            if self.is_new(&target) && self.channel.store.head(&target)?.is_none() {
                self.report(
                    Severity::Error,
                    key,
                    format!("links to `{target}`, which is missing"),
                );
            }
        }
        Ok(())
    }
}
