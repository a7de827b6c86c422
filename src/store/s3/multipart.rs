//! Uploads and copies of any size, in parts of equal length.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, MetadataDirective, MultipartUpload,
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::retry::{Failure, Pace};
use super::{Condition, Error, S3Store, Written, absent_as_none, checksum, time_of};
use crate::model::{BestEffort, Digest, Hashing, Key, Timestamp};
use crate::support::http::IDLE_TIMEOUT;

/// With S3's 10,000 parts, this covers 156 GiB: more than the largest package allowed.
const PART: u64 = 16 << 20;
pub(super) const PARTS_IN_MEMORY: usize = 5;
const COPY_PART: u64 = 512 << 20;

/// Each part's number, offset and length.
fn parts(size: u64, length: u64) -> impl Iterator<Item = (i32, u64, u64)> {
    (1..)
        .zip(0..size.div_ceil(length).max(1))
        .map(move |(number, at)| (number, at * length, length.min(size - at * length)))
}

impl S3Store {
    pub(super) async fn upload(
        &self,
        key: &Key,
        path: &Path,
        size: u64,
        digest: Digest,
    ) -> Result<(), Error> {
        if size <= PART {
            let _permit = self.parts.acquire().await;
            let bytes = Bytes::from(fs_err::read(path)?);
            if Digest::of(&bytes) != digest {
                return Err(changed(key, path));
            }
            return self
                .retry(key, Pace::Prompt, async || {
                    self.put_once(
                        key,
                        bytes.clone().into(),
                        (digest, digest),
                        &Condition::Always,
                    )
                    .await
                })
                .await
                .map(drop);
        }
        // A killed run leaves its parts behind. The key names the content, so they are parts of this very file.
        if let Some((id, sent)) = self.unfinished(key).await
            && self
                .send_parts(key, &id, (path, size, digest), &sent)
                .await
                .is_ok()
        {
            return Ok(());
        }
        let id = self.begin(key, self.location.checksums).await?;
        match self
            .send_parts(key, &id, (path, size, digest), &HashMap::new())
            .await
        {
            // Another uploader of the same file took these parts over, and finished. The caller checks the object.
            Err(Error::Missing { .. }) => Ok(()),
            other => other,
        }
    }

    async fn send_parts(
        &self,
        key: &Key,
        id: &str,
        (path, size, digest): (&Path, u64, Digest),
        sent: &HashMap<i32, CompletedPart>,
    ) -> Result<(), Error> {
        let file = std::cell::RefCell::new(Hashing::new(fs_err::File::open(path)?));
        let read = stream::iter(parts(size, PART)).then(async |(number, _, length)| {
            let permit = self.parts.acquire().await;
            let mut bytes = Vec::with_capacity(usize::try_from(length).unwrap_or(0));
            (&mut *file.borrow_mut())
                .take(length)
                .read_to_end(&mut bytes)?;
            Ok::<_, Error>((number, Bytes::from(bytes), permit))
        });
        let send = read.map_ok(async |(number, bytes, _permit)| {
            let digest = Digest::of(&bytes);
            let sum = self.location.checksums.then(|| checksum(digest));
            if let Some(part) = sent
                .get(&number)
                .filter(|part| sum.is_some() && part.checksum_sha256 == sum)
            {
                return Ok(part.clone());
            }
            let send = async || {
                let request = self
                    .client
                    .upload_part()
                    .bucket(&self.location.bucket)
                    .key(self.name(key))
                    .upload_id(id)
                    .part_number(number);
                let request = request
                    .set_checksum_sha256(sum.clone())
                    .body(bytes.clone().into());
                Ok(request
                    .customize()
                    .interceptor(KnownDigest(digest))
                    .send()
                    .await?)
            };
            let answer = self.retry(key, Pace::Prompt, send).await?;
            Ok(CompletedPart::builder()
                .part_number(number)
                .set_e_tag(answer.e_tag)
                .set_checksum_sha256(sum)
                .build())
        });
        let finished = match send
            .try_buffer_unordered(PARTS_IN_MEMORY)
            .try_collect()
            .await
        {
            Ok(_) if file.into_inner().finish() != (digest, size) => Err(changed(key, path)),
            Ok(parts) => self
                .complete(key, id, parts, &Condition::Always)
                .await
                .map(drop),
            Err(error) => Err(error),
        };
        if finished.is_err() {
            self.abort(&self.name(key), id)
                .await
                .best_effort("`prune` aborts old uploads");
        }
        finished
    }

    /// Few servers honour a condition on `CopyObject`, and more do on a multipart upload.
    pub(super) async fn copy_in_parts(
        &self,
        from: &Key,
        to: &Key,
        size: u64,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let bucket = &self.location.bucket;
        let source = format!(
            "{bucket}/{}",
            self.name(from)
                .parse::<Key>()
                .map_or_else(|_| self.name(from), |key| key.encoded())
        );
        if !self.location.conditional_writes && size <= 5 << 30 {
            let request = self
                .client
                .copy_object()
                .bucket(bucket)
                .key(self.name(to))
                .copy_source(&source);
            let request = request
                .metadata_directive(MetadataDirective::Replace)
                .content_type(to.content_type())
                .cache_control(to.cache_control());
            let copy = async || match request.clone().send().await?.copy_object_result {
                Some(result) if result.e_tag.is_some() => Ok(Written::Done),
                _ => Err(Failure::not_from_s3("ETag")),
            };
            return self.retry(to, Pace::Slow, copy).await;
        }
        let id = self.begin(to, false).await?;
        let copies = stream::iter(parts(size, COPY_PART)).map(async |(number, offset, length)| {
            let request = self
                .client
                .upload_part_copy()
                .bucket(bucket)
                .key(self.name(to))
                .upload_id(&id)
                .part_number(number);
            let range = (length < size).then(|| format!("bytes={offset}-{}", offset + length - 1));
            let request = request.copy_source(&source).set_copy_source_range(range);
            let answer = self
                .retry(to, Pace::Slow, async || Ok(request.clone().send().await?))
                .await?;
            Ok::<_, Error>(
                CompletedPart::builder()
                    .part_number(number)
                    .set_e_tag(answer.copy_part_result.and_then(|part| part.e_tag))
                    .build(),
            )
        });
        let written = match copies.buffer_unordered(4).try_collect().await {
            Ok(parts) => self.complete(to, &id, parts, condition).await,
            Err(error) => Err(error),
        };
        if !matches!(written, Ok(Written::Done)) {
            self.abort(&self.name(to), &id)
                .await
                .best_effort("`prune` aborts old uploads");
        }
        written
    }

    async fn begin(&self, key: &Key, checksums: bool) -> Result<String, Error> {
        let request = self
            .client
            .create_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.name(key));
        let request = request
            .content_type(key.content_type())
            .cache_control(key.cache_control());
        let request =
            request.set_checksum_algorithm(checksums.then_some(ChecksumAlgorithm::Sha256));
        let begin = async || {
            request
                .clone()
                .send()
                .await?
                .upload_id
                .ok_or_else(|| Failure::not_from_s3("upload id"))
        };
        self.retry(key, Pace::Prompt, begin).await
    }

    async fn complete(
        &self,
        key: &Key,
        id: &str,
        mut parts: Vec<CompletedPart>,
        condition: &Condition,
    ) -> Result<Written, Error> {
        parts.sort_by_key(|part| part.part_number);
        let (if_match, if_none_match) = self.headers(condition);
        let request = self
            .client
            .complete_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.name(key))
            .upload_id(id);
        let request = request.multipart_upload(
            CompletedMultipartUpload::builder()
                .set_parts(Some(parts))
                .build(),
        );
        let request = request
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        let complete = async || match request.clone().send().await.map_err(Failure::from) {
            // The upload is gone if an earlier try went through. The caller looks at the object again.
            Err(Failure::Condition | Failure::Absent) => Ok(Written::Conflict),
            Ok(answer) if answer.e_tag.is_none() => Err(Failure::not_from_s3("ETag")),
            other => other.map(|_| Written::Done),
        };
        self.retry(key, Pace::Slow, complete).await
    }

    async fn abort(&self, name: &str, id: &str) -> Result<(), Error> {
        let request = self
            .client
            .abort_multipart_upload()
            .bucket(&self.location.bucket)
            .key(name)
            .upload_id(id);
        self.retry(&name, Pace::Prompt, async || {
            absent_as_none(request.clone().send().await.map_err(Failure::from))
        })
        .await
        .map(drop)
    }

    async fn uploads(&self, prefix: &str) -> Result<Vec<MultipartUpload>, Error> {
        let mut request = self
            .client
            .list_multipart_uploads()
            .bucket(&self.location.bucket)
            .prefix(prefix);
        let mut uploads = Vec::new();
        loop {
            let page = self
                .retry(&prefix, Pace::Prompt, async || {
                    Ok(request.clone().send().await?)
                })
                .await?;
            uploads.extend(page.uploads.unwrap_or_default());
            if page.is_truncated != Some(true) || page.next_key_marker.is_none() {
                return Ok(uploads);
            }
            request = request
                .set_key_marker(page.next_key_marker)
                .set_upload_id_marker(page.next_upload_id_marker);
        }
    }

    /// An earlier upload to this key and its parts. Any failure here only means sending the file whole.
    async fn unfinished(&self, key: &Key) -> Option<(String, HashMap<i32, CompletedPart>)> {
        let name = self.name(key);
        let id = self
            .uploads(&name)
            .await
            .ok()?
            .into_iter()
            .rfind(|upload| upload.key() == Some(&name))?
            .upload_id?;
        let listing = self
            .client
            .list_parts()
            .bucket(&self.location.bucket)
            .key(&name)
            .upload_id(&id)
            .into_paginator()
            .items()
            .send();
        let parts = tokio::time::timeout(IDLE_TIMEOUT, listing.try_collect())
            .await
            .ok()?
            .ok()?
            .into_iter()
            .filter_map(|part| {
                let completed = CompletedPart::builder()
                    .part_number(part.part_number?)
                    .set_e_tag(part.e_tag)
                    .set_checksum_sha256(part.checksum_sha256);
                Some((part.part_number?, completed.build()))
            });
        Some((id, parts.collect()))
    }

    pub(super) async fn abort_older_than(&self, time: Timestamp) -> Result<usize, Error> {
        const OURS: [&str; 5] = ["files/", "latest/", "nights/", "staging/", "mirror/"];
        let mut uploads = self.uploads(&self.location.prefix).await?;
        if uploads.is_empty() && !self.location.prefix.is_empty() {
            // MinIO lists uploads for one exact key or for the whole bucket, but not for a prefix.
            uploads = match self.uploads("").await {
                // The credentials may reach only the prefix, whose listing then stands.
                Err(Error::Denied { .. }) => Vec::new(),
                other => other?,
            };
        }
        let mut aborted = 0;
        for upload in uploads
            .iter()
            .filter(|upload| time_of(upload.initiated()) < time)
        {
            let (Some(name), Some(id)) = (upload.key(), upload.upload_id()) else {
                continue;
            };
            if name
                .strip_prefix(&self.location.prefix)
                .is_some_and(|key| OURS.iter().any(|folder| key.starts_with(folder)))
            {
                self.abort(name, id).await?;
                aborted += 1;
            }
        }
        Ok(aborted)
    }
}

fn changed(key: &Key, path: &Path) -> Error {
    Error::Damaged {
        key: key.to_string(),
        cause: format!("`{}` changed after it was hashed", path.display()),
    }
}

/// Tells the signer a body's digest, which it would otherwise compute again.
#[derive(Debug)]
pub(super) struct KnownDigest(pub(super) Digest);

impl aws_sdk_s3::config::Intercept for KnownDigest {
    fn name(&self) -> &'static str {
        "KnownDigest"
    }

    fn modify_before_signing(
        &self,
        _: &mut aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut<'_>,
        _: &aws_sdk_s3::config::RuntimeComponents,
        bag: &mut aws_sdk_s3::config::ConfigBag,
    ) -> Result<(), aws_sdk_s3::error::BoxError> {
        bag.interceptor_state()
            .store_put(aws_runtime::auth::PayloadSigningOverride::Precomputed(
                self.0.to_string(),
            ));
        Ok(())
    }
}
