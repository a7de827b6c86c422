//! A store in an S3 bucket, on AWS or on a compatible server.
//!
//! Servers differ, so the first writer probes its server and keeps the result in the store for every later run.

mod body;
mod connect;
mod failure;
mod multipart;
mod requests;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aws_sdk_s3::primitives::ByteStream;
use futures::stream;
use nightwheel_core::{BestEffort, Cancel, Digest, Key, Timestamp};
use parking_lot::Mutex;
use url::Url;

use self::failure::Failure;
pub(crate) use self::requests::S3Store;
use self::requests::{Payload, Probed};
use super::BucketLocation;
use super::runtime::{blocking_body, runtime};
use super::upload::{FileUpload, PartBuffers};
use crate::error::Error;
use crate::probe;
use crate::retry::Retry;
use crate::spool::Spool;
use crate::store::{
    Body, Capabilities, Condition, Conditions, ETag, Head, Listing, ListingPage, Probing, Store,
    Written,
};
use crate::wrapper::Wrapper;

impl S3Store {
    /// Sets up the client. No request is sent to the bucket yet.
    pub(crate) fn connect(location: &BucketLocation) -> Result<Self, Error> {
        let (client, server) = runtime()?.block_on(connect::connect(&location.server))?;
        Ok(Self {
            client,
            location: Arc::new(BucketLocation {
                server,
                ..location.clone()
            }),
            retry: Retry::default(),
            buffers: Arc::new(PartBuffers::new()),
            probed: Arc::new(Mutex::new(Probed::Unread)),
        })
    }

    pub(crate) fn address(location: &BucketLocation) -> String {
        let endpoint = location.server.endpoint.as_deref().unwrap_or("s3:/");
        format!("{endpoint}/{}/{}", location.bucket, location.prefix)
    }

    pub(crate) fn credential_prefixes(location: &BucketLocation) -> Vec<&'static str> {
        connect::credential_prefixes(location.server.endpoint.as_deref())
    }

    pub(crate) fn own_url(&self) -> Option<Url> {
        connect::own_url(&self.location)
    }

    fn wrapped(&self) -> Box<dyn Store> {
        Box::new(Wrapper::new(Arc::new(self.clone()), self.retry.clone()))
    }

    /// Returns a client that uses no other feature than these, so that a server which rejects one does not seem to lack the others.
    fn with_only(&self, conditions: Conditions, checksums: bool) -> Self {
        let mut location = BucketLocation::clone(&self.location);
        location.server.conditional_writes = conditions != Conditions::Ignored;
        location.server.checksums = checksums;
        let assumed = Capabilities {
            conditions,
            ..Capabilities::FULL
        };
        Self {
            location: Arc::new(location),
            probed: Arc::new(Mutex::new(Probed::Found(assumed))),
            ..self.clone()
        }
    }

    /// A bucket may be reached through several gateways, so each address has its own record.
    fn record_key(&self) -> Key {
        Key::server_quirks(Digest::of(Self::address(&self.location)))
    }

    /// Returns what an earlier run has found out. A record that cannot be parsed counts as absent, so the server is probed again.
    fn read_record(&self) -> Result<Option<Capabilities>, Error> {
        if *self.probed.lock() == Probed::Unread {
            let record = self.wrapped().get(&self.record_key())?;
            let kept = record.and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok());
            let mut probed = self.probed.lock();
            if *probed == Probed::Unread {
                *probed = kept.map_or(Probed::Never, Probed::Found);
            }
        }
        Ok(self.found())
    }

    /// Tests every feature, whatever the config turns off, and replaces the record.
    fn probe_and_save(&self) -> Result<Capabilities, Error> {
        let mut conditions = Conditions::Ignored;
        for form in [Conditions::Honoured, Conditions::HonouredWithoutQuotes] {
            if probe::conditions(&*self.with_only(form, false).wrapped())? != Conditions::Ignored {
                conditions = form;
                break;
            }
        }
        let plain = self.with_only(Conditions::Ignored, false).wrapped();
        let checksummed = self.with_only(Conditions::Ignored, true);
        let found = Capabilities {
            conditions,
            checksums: probe::supports(&*plain, |key| checksummed.test_checksums(key))?,
            directory_keys: Some(probe::accepts_directory_keys(&*plain)?),
        };
        *self.probed.lock() = Probed::Found(found);
        let record = serde_json::json!(found).to_string();
        self.wrapped().overwrite(&self.record_key(), record)?;
        Ok(found)
    }

    /// Whether the server accepts a right checksum and refuses a wrong one.
    fn test_checksums(&self, key: &Key) -> Result<bool, Error> {
        const BODY: &[u8] = b"probe";
        self.wrapped().put(key, BODY, &Condition::Always)?;
        self.step(key, || {
            let payload = Payload {
                content_type: None,
                stream: ByteStream::from_static(BODY),
                digest: Digest::of(BODY),
                claimed_digest: Digest::of("other"),
            };
            match self.put_object(key, payload, &Condition::Always) {
                Ok(_) => Ok(false),
                Err(Failure::BadChecksum(_) | Failure::Rejected(_)) => Ok(true),
                Err(failure) => Err(failure),
            }
        })
    }
}

impl Store for S3Store {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.report(key, self.head_object(key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.report(key, self.get_object(key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        let body = self.report(key, self.open_object(key, offset))?;
        Ok(body.map(|body| {
            let chunks =
                stream::unfold(
                    body,
                    |mut body| async move { Some((body.next().await?, body)) },
                );
            blocking_body(chunks, &self.retry.cancel)
        }))
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        if !self.report(key, self.may_write(key, condition))? {
            return Ok(Written::Conflict);
        }
        let payload = Payload {
            content_type: spool.content_type,
            ..Payload::new(body::stream_of(spool), spool.digest)
        };
        self.report(key, self.put_object(key, payload, condition))
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        self.upload(&FileUpload {
            key,
            path,
            size: fs_err::metadata(path)?.len(),
            digest,
            buffers: &self.buffers,
            cancel: &self.retry.cancel,
        })
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        self.copy_object(from, to, condition)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.report(key, self.delete_object(key))
    }

    fn listing(&self, folder: &str) -> Listing {
        let (store, folder) = (self.clone(), folder.to_owned());
        let mut token = None;
        Box::new(move || {
            let (entries, next) = store.report(&folder, store.list_page(&folder, token.clone()))?;
            token = next;
            Ok(ListingPage {
                entries,
                is_last: token.is_none(),
            })
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.abort_older_than(time)
    }

    fn has_root_key(&self) -> bool {
        !self.location.prefix.is_empty()
    }

    fn capabilities(&self, probing: Probing) -> Result<Capabilities, Error> {
        match probing {
            Probing::Never => {
                self.read_record()
                    .best_effort("the caller's next request fails too");
            }
            Probing::IfNeeded => {
                // A server that has ignored conditions may have been upgraded since.
                if self.read_record()?.is_none() || self.in_use().conditions == Conditions::Ignored
                {
                    self.probe_and_save()?;
                }
            }
            Probing::Always => return self.probe_and_save(),
        }
        Ok(self.in_use())
    }

    fn interruptible(&self, cancel: &Cancel) -> Option<Arc<dyn Store>> {
        let retry = self.retry.cancelled_by(cancel);
        Some(Arc::new(Self {
            retry,
            ..self.clone()
        }))
    }
}

impl fmt::Display for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location.url("s3"))
    }
}
