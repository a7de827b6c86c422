//! Uploads a file of any size: a small one in one request, and a large one in parts, which a later
//! run can resume.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use aws_sdk_s3::types::CompletedPart;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use nightwheel_core::http::IDLE_TIMEOUT;
use nightwheel_core::{Digest, Hashing, Key};

use super::bucket::{Bucket, MAX_PARTS_IN_MEMORY, Payload};
use super::checksum::KnownDigest;
use super::multipart::{Upload, split};
use super::retry::Latency;
use crate::{Condition, Error};

/// With S3's limit of 10,000 parts, this covers 156 GiB: more than the largest package allowed.
const PART_SIZE: u64 = 16 << 20;

/// A file to upload, with the size and digest that it must still have.
#[derive(Clone, Copy)]
pub(super) struct LocalFile<'a> {
    pub(super) path: &'a Path,
    pub(super) size: u64,
    pub(super) digest: Digest,
}

impl LocalFile<'_> {
    pub(super) fn is_sent_whole(&self) -> bool {
        self.size <= PART_SIZE
    }
}

/// The parts that the server already has, by number.
type StoredParts = HashMap<i32, CompletedPart>;

/// An upload that an earlier run left unfinished.
struct Unfinished {
    id: String,
    parts: StoredParts,
}

impl Bucket {
    /// Uploads `file`. The caller must then check that the object is there.
    pub(super) async fn upload(&self, key: &Key, file: LocalFile<'_>) -> Result<(), Error> {
        if file.is_sent_whole() {
            return self.upload_whole(key, file).await;
        }
        // The key contains the digest, so the parts that a killed run left are parts of this file.
        if let Some(Unfinished { id, parts }) = self.find_unfinished(key).await {
            let upload = Upload { key, id: &id };
            if self.finish(upload, file, &parts).await.is_ok() {
                return Ok(());
            }
        }
        let id = self.begin(key, self.uses_checksums()).await?;
        let upload = Upload { key, id: &id };
        match self.finish(upload, file, &StoredParts::new()).await {
            // Another uploader of the same file has resumed this upload and completed it.
            Err(Error::Missing { .. }) => Ok(()),
            other => other,
        }
    }

    async fn upload_whole(&self, key: &Key, file: LocalFile<'_>) -> Result<(), Error> {
        let _permit = self.part_permits.acquire().await;
        let bytes = self
            .buffers
            .read(fs_err::File::open(file.path)?, file.size)?;
        if Digest::of(&bytes) != file.digest {
            return Err(Error::file_changed(key, file.path));
        }
        let send = async || {
            let payload = Payload::new(bytes.clone().into(), file.digest);
            self.put_once(key, payload, &Condition::Always).await
        };
        self.retry(key, Latency::Normal, send).await.map(drop)
    }

    /// Sends the parts that are not `stored` and completes the upload. A failure aborts it.
    async fn finish(
        &self,
        upload: Upload<'_>,
        file: LocalFile<'_>,
        stored: &StoredParts,
    ) -> Result<(), Error> {
        let result = match self.send_parts(upload, file, stored).await {
            Ok(parts) => self.complete(upload, parts, &Condition::Always).await,
            Err(error) => Err(error),
        };
        if result.is_err() {
            self.abandon(upload).await;
        }
        result.map(drop)
    }

    /// Reads the parts in order, which also checks the file's digest, and sends several at once.
    async fn send_parts(
        &self,
        upload: Upload<'_>,
        file: LocalFile<'_>,
        stored: &StoredParts,
    ) -> Result<Vec<CompletedPart>, Error> {
        let reader = RefCell::new(Hashing::new(fs_err::File::open(file.path)?));
        let parts = stream::iter(split(file.size, PART_SIZE))
            .then(async |part| {
                let permit = self.part_permits.acquire().await;
                let bytes = self.buffers.read(&mut *reader.borrow_mut(), part.length)?;
                Ok::<_, Error>((part.number, bytes, permit))
            })
            .map_ok(async |(number, bytes, _permit)| {
                self.send_part(upload, number, bytes, stored).await
            })
            .try_buffer_unordered(MAX_PARTS_IN_MEMORY)
            .try_collect()
            .await?;
        if reader.into_inner().finish() != (file.digest, file.size) {
            return Err(Error::file_changed(upload.key, file.path));
        }
        Ok(parts)
    }

    /// Sends one part, unless its checksum shows that the server has it.
    async fn send_part(
        &self,
        upload: Upload<'_>,
        number: i32,
        bytes: Bytes,
        stored: &StoredParts,
    ) -> Result<CompletedPart, Error> {
        let digest = Digest::of(&bytes);
        let checksum = self.checksum(digest);
        if let Some(part) = stored.get(&number)
            && checksum.is_some()
            && part.checksum_sha256 == checksum
        {
            return Ok(part.clone());
        }
        let send = async || {
            let request = self
                .client
                .upload_part()
                .bucket(&self.location.bucket)
                .key(self.full_key(upload.key))
                .upload_id(upload.id)
                .part_number(number)
                .set_checksum_sha256(checksum.clone())
                .body(bytes.clone().into())
                .customize()
                .interceptor(KnownDigest(digest));
            Ok(request.send().await?)
        };
        let response = self.retry(upload.key, Latency::Normal, send).await?;
        Ok(CompletedPart::builder()
            .part_number(number)
            .set_e_tag(response.e_tag)
            .set_checksum_sha256(checksum)
            .build())
    }

    /// Finds the latest unfinished upload to `key`. A failure only means that the whole file is
    /// sent, so it is `None` too.
    async fn find_unfinished(&self, key: &Key) -> Option<Unfinished> {
        let full_key = self.full_key(key);
        let uploads = self.list_uploads(&full_key).await.ok()?;
        let id = uploads
            .into_iter()
            .rfind(|upload| upload.key() == Some(&full_key))?
            .upload_id?;
        let listing = self
            .client
            .list_parts()
            .bucket(&self.location.bucket)
            .key(&full_key)
            .upload_id(&id)
            .into_paginator()
            .items()
            .send();
        let Ok(Ok(listed)) = tokio::time::timeout(IDLE_TIMEOUT, listing.try_collect()).await else {
            return None;
        };
        let mut parts = StoredParts::new();
        for part in listed {
            if let Some(number) = part.part_number {
                let completed = CompletedPart::builder()
                    .part_number(number)
                    .set_e_tag(part.e_tag)
                    .set_checksum_sha256(part.checksum_sha256);
                parts.insert(number, completed.build());
            }
        }
        Some(Unfinished { id, parts })
    }
}
