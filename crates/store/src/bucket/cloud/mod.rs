//! A store on Google Cloud Storage (`gs://`) or Azure Blob Storage (`az://`).
//!
//! `object_store` finds the credentials, and makes the requests for listings and for Google's parts. All go through one client.

mod client;
mod federation;
mod provider;
mod requests;

use base64::Engine;
use object_store::PutMultipartOptions;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use hyper::{Method, StatusCode};
use nightwheel_core::{BestEffort, Cancel, Digest, Key, Page};
use object_store::list::PaginatedListOptions;
use object_store::{Attribute, Attributes, ObjectMeta};

use self::client::checksum;
pub(crate) use self::provider::Provider;
pub(crate) use self::provider::shows_token;
use self::provider::{CHECKSUM, text};
pub(crate) use self::requests::CloudStore;
use self::requests::denied;
use super::BucketLocation;
use super::runtime::blocking_body;
use super::upload::{FileUpload, PartBuffers};
use crate::error::Error;
use crate::probe;
use crate::retry::Retry;
use crate::spool::Spool;
use crate::store::{
    Body, Capabilities, Condition, Conditions, ETag, Entry, Head, Listing, ListingPage, Probing,
    Store, Written,
};
use crate::wrapper::Wrapper;

impl CloudStore {
    /// Sets up the clients. No request is sent yet.
    pub(crate) fn connect(provider: Provider, location: &BucketLocation) -> Result<Self, Error> {
        const NO_ACCOUNT: &str = "nothing names the account, so set `store.endpoint` to `https://ACCOUNT.blob.core.windows.net`";
        let url = location.url(provider.scheme());
        let service_url = provider
            .service_url(location)
            .ok_or_else(|| denied(provider, &url, NO_ACCOUNT))?;
        let clients = client::connect(provider, location, &service_url)
            .map_err(|error| denied(provider, &url, error))?;
        Ok(Self {
            provider,
            location: Arc::new(location.clone()),
            service_url,
            clients,
            retry: Retry::default(),
            buffers: Arc::new(PartBuffers::new()),
            throttled: Arc::default(),
        })
    }

    /// Whether the server refuses a wrong checksum.
    fn test_checksums(&self, key: &Key) -> Result<bool, Error> {
        let wrong = vec![(CHECKSUM, checksum(b"other"))];
        let answer = self
            .retry
            .run(|| self.send_put(key, "probe".into(), key.content_type(), wrong.clone()))?;
        Ok(answer.is_err_and(|refusal| refusal.status == StatusCode::BAD_REQUEST))
    }

    /// Returns `None` for a name that is not a valid key, because nightwheel did not write it.
    fn entry(&self, object: &ObjectMeta) -> Option<Entry> {
        let name = object
            .location
            .as_ref()
            .strip_prefix(&self.location.prefix)?;
        // The library drops a final `/`, which only the key of a page has.
        let page = format!("{name}/index.html")
            .parse::<Page>()
            .ok()
            .filter(|page| !matches!(page, Page::Latest(_)));
        Some(Entry {
            key: page
                .and_then(|page| page.key().directory())
                .or_else(|| name.parse().ok())?,
            modified: object.last_modified,
        })
    }

    /// Whether a whole object is where `file` was to go.
    fn has_arrived(&self, file: &FileUpload) -> Result<bool, Error> {
        Ok(self
            .head(file.key)?
            .is_some_and(|head| head.size == file.size))
    }

    /// Azure's parts are blocks. `object_store` cannot both retry one and set the object's headers, so it is not used.
    fn upload_in_blocks(&self, file: &FileUpload) -> Result<(), Error> {
        let (key, upload) = (file.key, fastrand::u64(..));
        let blocks = file.send_parts(|index, bytes| {
            // All ids for one object must have the same length, whichever run sent them.
            let id = base64::engine::general_purpose::STANDARD
                .encode(format!("{upload:016x}{index:016x}"));
            let escaped = String::from_iter(url::form_urlencoded::byte_serialize(id.as_bytes()));
            let query = format!("?comp=block&blockid={escaped}");
            self.retry.run(|| {
                let answer = self.send(Method::PUT, key, &query, Vec::new(), bytes.clone())?;
                answer.map_err(|refusal| self.refused(key, &refusal))
            })?;
            Ok(format!("<Latest>{id}</Latest>"))
        })?;
        let list = format!(
            r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{}</BlockList>"#,
            blocks.concat()
        );
        self.retry.run(|| {
            let headers = self.provider.properties(key, key.content_type());
            match self.send(
                Method::PUT,
                key,
                "?comp=blocklist",
                headers,
                list.clone().into(),
            )? {
                Ok(response) => self.version(key, &response).map(drop),
                // Another uploader of the same file has finished first, which discards these blocks.
                Err(refusal) if refusal.code == "InvalidBlockList" && self.has_arrived(file)? => {
                    Ok(())
                }
                Err(refusal) => Err(self.refused(key, &refusal)),
            }
        })
    }

    /// Google's multipart upload is that of S3.
    fn upload_in_parts(&self, file: &FileUpload) -> Result<(), Error> {
        let (key, library) = (file.key, &self.clients.library);
        let path = object_store::path::Path::parse(self.location.full_key(key))
            .map_err(|error| Error::rejected(key, error))?;
        let attributes = Attributes::from_iter([
            (Attribute::ContentType, key.content_type()),
            (Attribute::CacheControl, self.provider.cache_control(key)),
        ]);
        let options = PutMultipartOptions::from(attributes);
        let id = self
            .retry
            .run(|| self.require(key, library.create_multipart_opts(&path, options.clone())))?;
        let send_part = |index, bytes: Bytes| {
            self.retry.run(|| {
                self.require(
                    key,
                    library.put_part(&path, &id, index, bytes.clone().into()),
                )
            })
        };
        let result = file.send_parts(send_part).and_then(|parts| {
            self.retry.run(|| {
                match self.ask(key, library.complete_multipart(&path, &id, parts.clone()))? {
                    Ok(_) => Ok(()),
                    // The upload is absent if an earlier try succeeded.
                    Err(refusal) if refusal.is_absent() && self.has_arrived(file)? => Ok(()),
                    Err(refusal) => Err(self.refused(key, &refusal)),
                }
            })
        });
        if result.is_err() {
            self.require(key, library.abort_multipart(&path, &id))
                .best_effort("the service discards old parts");
        }
        result
    }
}

/// There is nothing to sweep: Azure discards the parts of an unfinished upload after a week, and Google does so by a lifecycle rule.
impl Store for CloudStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let Some(response) = self.send_plain(Method::HEAD, key)? else {
            return Ok(None);
        };
        let header = |name| text(response.headers(), name).to_owned();
        Ok(Some(Head {
            shows_token: shows_token(response.headers()),
            tag: self.version(key, &response)?,
            size: header("content-length")
                .parse()
                .map_err(|error| Error::unreachable(key, error).transient())?,
            headers: Some((header("content-type"), header("cache-control"))),
        }))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let Some(response) = self.send_plain(Method::GET, key)? else {
            return Ok(None);
        };
        let version = self.version(key, &response)?;
        let stated = self.provider.stated_checksum(response.headers());
        let bytes = self.require(key, response.into_body().bytes())?;
        if stated.is_some_and(|stated| stated != checksum(&bytes)) {
            return Err(
                Error::unreachable(key, "its bytes do not match their checksum").transient(),
            );
        }
        Ok(Some((bytes.into(), version)))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        let range = (offset > 0).then(|| ("range", format!("bytes={offset}-")));
        match self.send(Method::GET, key, "", Vec::from_iter(range), Bytes::new())? {
            Ok(response) => {
                self.version(key, &response)?;
                let chunks = response.into_body().bytes_stream();
                Ok(Some(blocking_body(chunks, &self.retry.cancel)))
            }
            Err(refusal) if refusal.is_absent() => Ok(None),
            Err(refusal) if refusal.status == StatusCode::RANGE_NOT_SATISFIABLE => {
                Ok(Some(Box::new(std::io::empty())))
            }
            Err(refusal) => Err(self.refused(key, &refusal)),
        }
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let content_type = spool.content_type.unwrap_or(key.content_type());
        self.put_object(key, spool.to_vec()?.into(), content_type, condition)
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let file = FileUpload {
            key,
            path,
            size: fs_err::metadata(path)?.len(),
            digest,
            buffers: &self.buffers,
            cancel: &self.retry.cancel,
        };
        match self.provider {
            _ if file.fits_in_one_part() => file.send_whole(|bytes| {
                self.put_object(key, bytes, key.content_type(), &Condition::Always)
                    .map(drop)
            }),
            Provider::Google => self.upload_in_parts(&file),
            Provider::Azure => self.upload_in_blocks(&file),
        }
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        self.copy_object(from, to, condition)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.send_plain(Method::DELETE, key).map(drop)
    }

    fn listing(&self, folder: &str) -> Listing {
        let (store, folder) = (self.clone(), folder.to_owned());
        let prefix = Some(self.location.full_key(&folder)).filter(|prefix| !prefix.is_empty());
        let mut options = PaginatedListOptions::default();
        Box::new(move || {
            let request = store
                .clients
                .library
                .list_paginated(prefix.as_deref(), options.clone());
            let page = store.require(&folder, request)?;
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            let objects = page.result.objects.iter();
            Ok(ListingPage {
                entries: objects.filter_map(|object| store.entry(object)).collect(),
                is_last: options.page_token.is_none(),
            })
        })
    }

    fn has_root_key(&self) -> bool {
        !self.location.prefix.is_empty()
    }

    fn capabilities(&self, probing: Probing) -> Result<Capabilities, Error> {
        let wrapped = || Wrapper::new(Arc::new(self.clone()), self.retry.clone());
        // The services themselves honour conditions, but some emulators do not.
        let is_service = [".googleapis.com", ".blob.core.windows.net"]
            .iter()
            .any(|domain| self.service_url.ends_with(domain));
        let assumed = |conditions| Capabilities {
            conditions,
            checksums: true,
            directory_keys: Some(self.location.server.directory_keys),
        };
        Ok(match probing {
            Probing::IfNeeded if !is_service => assumed(probe::conditions(&wrapped())?),
            Probing::Never | Probing::IfNeeded => assumed(Conditions::Honoured),
            Probing::Always => Capabilities {
                conditions: probe::conditions(&wrapped())?,
                checksums: probe::supports(&wrapped(), |key| self.test_checksums(key))?,
                directory_keys: Some(probe::accepts_directory_keys(&wrapped())?),
            },
        })
    }

    fn interruptible(&self, cancel: &Cancel) -> Option<Arc<dyn Store>> {
        let retry = self.retry.cancelled_by(cancel);
        Some(Arc::new(Self {
            retry,
            ..self.clone()
        }))
    }
}

impl fmt::Display for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location.url(self.provider.scheme()))
    }
}
