//! The state of one verification, and the checks that apply to any single object.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::verdict::{Problem, Verdict};

use nightwheel_core::{Digest, Fingerprints, Key};
use nightwheel_package::audit::Severity;
use nightwheel_store::{self as store, Head, Store};
use parking_lot::Mutex;

use super::headers::header_problems;
use crate::{Error, Snapshot};

/// Checks one snapshot. Its methods report what is wrong with the channel as problems, and return
/// an error only if they cannot find out.
pub(super) struct Checker<'a> {
    pub(super) snapshot: Snapshot<'a>,
    /// Whether to download files and check their digests.
    deep: bool,
    pub(super) verdict: Mutex<Verdict>,
    /// The objects that have been requested, so that a link to one needs no further request.
    visited: Mutex<Fingerprints>,
    /// The keys of the release assets by their URLs, once a page has linked to one.
    assets: OnceLock<HashMap<String, Key>>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(snapshot: Snapshot<'a>, deep: bool) -> Self {
        Self {
            snapshot,
            deep,
            verdict: Mutex::default(),
            visited: Mutex::default(),
            assets: OnceLock::new(),
        }
    }

    pub(super) fn into_verdict(self) -> Verdict {
        let mut verdict = self.verdict.into_inner();
        verdict.ok = verdict
            .problems
            .iter()
            .all(|problem| problem.severity == Severity::Warning);
        verdict
    }

    pub(super) fn store(&self) -> &(dyn Store + 'static) {
        &*self.snapshot.channel.store
    }

    pub(super) fn error(&self, path: &Key, message: impl Into<String>) {
        self.report(Severity::Error, path, message.into());
    }

    pub(super) fn warning(&self, path: &Key, message: impl Into<String>) {
        self.report(Severity::Warning, path, message.into());
    }

    fn report(&self, severity: Severity, path: &Key, message: String) {
        self.verdict.lock().problems.insert(Problem {
            severity,
            path: path.clone(),
            message,
        });
    }

    /// Reports a record that is missing, damaged or unsigned, and returns `None` for it. Any other
    /// error, such as an unreachable store, is passed on.
    pub(super) fn if_readable<T>(&self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Damaged { key, cause }) => self.error(&key, format!("is damaged: {cause}")),
            Err(Error::BadSignature(key)) => self.error(&key, "has no valid signature by the key"),
            Err(Error::Store(store::Error::Missing { key })) => {
                self.error(&key.parse().unwrap_or_else(|_| Key::ledger()), "is missing");
            }
            Err(other) => return Err(other),
        }
        Ok(None)
    }

    /// Returns the key of the release asset that has this URL.
    pub(super) fn asset_at(&self, url: &str) -> Result<Option<Key>, Error> {
        let assets = if let Some(assets) = self.assets.get() {
            assets
        } else {
            let links = self.snapshot.links()?;
            let by_url = || {
                links
                    .all()
                    .map(|(url, key)| (url.to_owned(), key.clone()))
                    .collect()
            };
            self.assets.get_or_init(by_url)
        };
        Ok(assets.get(url).cloned())
    }

    /// Notes that an object is being requested. Returns whether this is the first time.
    pub(super) fn visit(&self, key: &Key) -> bool {
        self.visited.lock().insert(key)
    }

    /// Checks that an object exists and is served with the right headers.
    pub(super) fn check_head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.check_head_as(key, Some(key.content_type()))
    }

    /// Like [`Self::check_head`], for an object that should have the type `expected`. With `None`, its headers are someone else's affair.
    pub(super) fn check_head_as(
        &self,
        key: &Key,
        expected: Option<&str>,
    ) -> Result<Option<Head>, Error> {
        self.visit(key);
        let Some(head) = self.store().head(key)? else {
            self.error(key, "is missing");
            return Ok(None);
        };
        if head.shows_token {
            self.error(
                key,
                "is served with the publisher's SAS token in `x-ms-copy-source`; revoke that token, and publish to this server with another kind of credential",
            );
        }
        if let Some((expected, (content_type, cache_control))) = expected.zip(head.headers.as_ref())
        {
            let problems = header_problems(key, expected, content_type, cache_control);
            self.verdict.lock().problems.extend(problems);
        }
        Ok(Some(head))
    }

    /// Checks an object's headers, its size if that is known, and in a deep check its digest.
    pub(super) fn check_object(
        &self,
        key: &Key,
        size: Option<u64>,
        digest: Digest,
    ) -> Result<(), Error> {
        self.check_bytes(key, self.check_head(key)?, size, digest)
    }

    /// Checks the size and the digest of an object, if it has a `head`.
    pub(super) fn check_bytes(
        &self,
        key: &Key,
        head: Option<Head>,
        size: Option<u64>,
        digest: Digest,
    ) -> Result<(), Error> {
        let Some(head) = head else {
            return Ok(());
        };
        if let Some(size) = size
            && size != head.size
        {
            self.error(
                key,
                format!("has {} bytes, and should have {size}", head.size),
            );
        } else if self.deep {
            self.check_digest(key, digest)?;
        }
        Ok(())
    }

    fn check_digest(&self, key: &Key, expected: Digest) -> Result<(), Error> {
        let Some(reader) = self.store().open(key, 0)? else {
            self.error(key, "is missing");
            return Ok(());
        };
        let (actual, _) = Digest::of_reader(reader)?;
        if actual != expected {
            self.error(
                key,
                format!("has sha256 {actual}, and should have {expected}"),
            );
        }
        Ok(())
    }
}
