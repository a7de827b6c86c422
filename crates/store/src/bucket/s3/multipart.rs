//! Uploads and copies of any size, and the multipart uploads that they take. A later run can resume an upload.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, MetadataDirective, MultipartUpload,
};
use bytes::Bytes;
use nightwheel_core::http::IDLE_TIMEOUT;
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Area, BestEffort, Digest, Key, Timestamp};

use super::body::KnownDigest;
use super::failure::{Failure, absent_as_none};
use super::requests::{Payload, S3Store, timestamp};
use crate::bucket::upload::FileUpload;
use crate::error::Error;
use crate::store::{Condition, Written};

/// S3's limit for `CopyObject`.
const MAX_SINGLE_COPY: u64 = 5 << 30;
const COPY_PART_SIZE: u64 = 512 << 20;
const COPY_PARTS_AT_ONCE: usize = 4;

/// The parts that the server already has, by number.
type StoredParts = HashMap<i32, CompletedPart>;

/// A range of an object's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Part {
    /// S3 numbers parts from 1.
    number: i32,
    offset: u64,
    length: u64,
}

/// Splits `size` bytes into parts of `part_size`, of which the last may be shorter. An empty
/// object has one empty part.
fn split(size: u64, part_size: u64) -> impl Iterator<Item = Part> {
    let count = size.div_ceil(part_size).max(1);
    (1..).zip(0..count).map(move |(number, index)| {
        let offset = index * part_size;
        Part {
            number,
            offset,
            length: part_size.min(size - offset),
        }
    })
}

/// A multipart upload that has begun.
#[derive(Clone, Copy)]
struct Upload<'a> {
    key: &'a Key,
    id: &'a str,
}

impl S3Store {
    /// Begins an upload, and returns its id. With `checksums`, each part must carry its SHA-256.
    fn begin(&self, key: &Key, checksums: bool) -> Result<String, Error> {
        let request = self
            .client
            .create_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(key))
            .content_type(key.content_type())
            .cache_control(key.cache_control())
            .set_checksum_algorithm(checksums.then_some(ChecksumAlgorithm::Sha256));
        let send = || {
            let response = self.send(request.clone().send())?;
            let id = response.upload_id;
            id.ok_or_else(|| Failure::not_from_s3("upload id"))
        };
        self.step(key, send)
    }

    /// Joins the parts, which are in order, into the object, if `condition` holds.
    fn complete(
        &self,
        upload: Upload<'_>,
        parts: Vec<CompletedPart>,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts));
        let headers = self.preconditions(condition);
        let request = self
            .client
            .complete_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(upload.key))
            .upload_id(upload.id)
            .multipart_upload(parts.build())
            .set_if_match(headers.if_match)
            .set_if_none_match(headers.if_none_match);
        let send = |timeout| match self.send_within(timeout, request.clone().send()) {
            Ok(response) if response.e_tag.is_some() => Ok(Written::Done),
            Ok(_) => Err(Failure::not_from_s3("ETag")),
            // The upload is absent if an earlier try succeeded. The caller then checks the object.
            Err(Failure::PreconditionFailed | Failure::Absent) => Ok(Written::Conflict),
            // After this, AWS completes only a new upload.
            Err(Failure::Busy(_)) if *condition != Condition::Always => Ok(Written::Conflict),
            Err(failure) => Err(failure),
        };
        self.slow_step(upload.key, send)
    }

    /// Aborts an upload that has failed, so that its parts take no space.
    fn abandon(&self, upload: Upload<'_>) {
        self.abort(&self.location.full_key(upload.key), upload.id)
            .best_effort("`prune` aborts old uploads");
    }

    fn abort(&self, full_key: &str, id: &str) -> Result<(), Error> {
        let request = self
            .client
            .abort_multipart_upload()
            .bucket(&self.location.bucket)
            .key(full_key)
            .upload_id(id);
        let send = || absent_as_none(self.send(request.clone().send()));
        self.step(full_key, send).map(drop)
    }

    /// Lists the unfinished uploads whose full keys start with `prefix`.
    fn list_uploads(&self, prefix: &str) -> Result<Vec<MultipartUpload>, Error> {
        let mut request = self
            .client
            .list_multipart_uploads()
            .bucket(&self.location.bucket)
            .prefix(prefix);
        let mut uploads = Vec::new();
        loop {
            let send = || self.send(request.clone().send());
            let page = self.step(prefix, send)?;
            uploads.extend(page.uploads.unwrap_or_default());
            if page.is_truncated != Some(true) || page.next_key_marker.is_none() {
                return Ok(uploads);
            }
            request = request
                .set_key_marker(page.next_key_marker)
                .set_upload_id_marker(page.next_upload_id_marker);
        }
    }

    /// Aborts this store's uploads that began before `time`. Returns how many there were.
    pub(super) fn abort_older_than(&self, time: Timestamp) -> Result<usize, Error> {
        let mut uploads = self.list_uploads(&self.location.prefix)?;
        if uploads.is_empty() && !self.location.prefix.is_empty() {
            // MinIO lists uploads for one exact key or for the whole bucket, but not for a prefix.
            uploads = match self.list_uploads("") {
                // The credentials may cover only the prefix. Its empty listing is then trusted.
                Err(Error::Denied { .. }) => Vec::new(),
                other => other?,
            };
        }
        let mut aborted = 0;
        for upload in uploads {
            if let (Some(full_key), Some(id)) = (upload.key(), upload.upload_id())
                && timestamp(upload.initiated()) < time
                && self.is_own_upload(full_key)
            {
                self.abort(full_key, id)?;
                aborted += 1;
            }
        }
        Ok(aborted)
    }

    /// An upload to where nightwheel puts no large files belongs to another program.
    fn is_own_upload(&self, full_key: &str) -> bool {
        let Some(path) = full_key.strip_prefix(&self.location.prefix) else {
            return false;
        };
        Area::of(path).is_some_and(Area::holds_large_files)
            || path.parse().is_ok_and(|key: Key| key.is_debug_file())
    }

    /// Like [`Self::step`]. Joining or copying parts can take minutes, and not every server sends
    /// keep-alives meanwhile, so the idle timeout that `send` gets doubles each time that it is reached.
    fn slow_step<T>(
        &self,
        key: &Key,
        send: impl Fn(Duration) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let mut idle_timeout = IDLE_TIMEOUT;
        self.step(key, || {
            let result = send(idle_timeout);
            if let Err(Failure::Silent(_)) = result {
                idle_timeout *= 2;
            }
            result
        })
    }
}

/// Uploads.
impl S3Store {
    pub(super) fn upload(&self, file: &FileUpload) -> Result<(), Error> {
        if file.fits_in_one_part() {
            file.send_whole(|bytes| {
                self.step(file.key, || {
                    let payload = Payload::new(bytes.clone().into(), file.digest);
                    self.put_object(file.key, payload, &Condition::Always)
                })
            })?;
            // If a probe has seen the server refuse a wrong checksum, its answer proves that the object has arrived whole.
            if self.found().is_some() && self.in_use().checksums {
                return Ok(());
            }
        } else {
            self.upload_in_parts(file)?;
        }
        // A bad object is never deleted here: by then another uploader may have written and listed a
        // good one. The next upload overwrites it, or garbage collection removes it.
        let cause = match self.step(file.key, || self.head_object(file.key))? {
            Some(head) if head.size == file.size => return Ok(()),
            Some(head) => format!("{} bytes were sent and {} are stored", file.size, head.size),
            None => "the store does not have it after the upload".into(),
        };
        Err(Error::damaged(file.key, cause))
    }

    fn upload_in_parts(&self, file: &FileUpload) -> Result<(), Error> {
        // The key contains the digest, so the parts that a killed run left are parts of this file.
        if let Some((id, stored)) = self.find_unfinished(file.key)
            && self.finish(&id, file, &stored).is_ok()
        {
            return Ok(());
        }
        let id = self.begin(file.key, self.in_use().checksums)?;
        match self.finish(&id, file, &StoredParts::new()) {
            // Another uploader of the same file has resumed this upload and completed it.
            Err(Error::Missing { .. }) => Ok(()),
            other => other,
        }
    }

    /// Sends the parts that are not `stored` and completes the upload. A failure aborts it.
    fn finish(&self, id: &str, file: &FileUpload, stored: &StoredParts) -> Result<(), Error> {
        let upload = Upload { key: file.key, id };
        let result = file
            .send_parts(|index, bytes| self.send_part(upload, index, &bytes, stored))
            .and_then(|parts| self.complete(upload, parts, &Condition::Always));
        if result.is_err() {
            self.abandon(upload);
        }
        result.map(drop)
    }

    /// Sends one part, unless its checksum shows that the server has it.
    fn send_part(
        &self,
        upload: Upload<'_>,
        index: usize,
        bytes: &Bytes,
        stored: &StoredParts,
    ) -> Result<CompletedPart, Error> {
        // The server refuses a number that is too high.
        let number = i32::try_from(index + 1).unwrap_or(i32::MAX);
        let digest = Digest::of(bytes);
        let checksum = self.checksum(digest);
        if let Some(part) = stored.get(&number)
            && checksum.is_some()
            && part.checksum_sha256 == checksum
        {
            return Ok(part.clone());
        }
        let send = || {
            let request = self
                .client
                .upload_part()
                .bucket(&self.location.bucket)
                .key(self.location.full_key(upload.key))
                .upload_id(upload.id)
                .part_number(number)
                .set_checksum_sha256(checksum.clone())
                .body(bytes.clone().into())
                .customize()
                .interceptor(KnownDigest(digest));
            self.send(request.send())
        };
        let response = self.step(upload.key, send)?;
        Ok(CompletedPart::builder()
            .part_number(number)
            .set_e_tag(response.e_tag)
            .set_checksum_sha256(checksum)
            .build())
    }

    /// Finds the latest unfinished upload to `key`, and returns its id and its parts. A failure only means that the whole file is
    /// sent, so it is `None` too.
    fn find_unfinished(&self, key: &Key) -> Option<(String, StoredParts)> {
        let full_key = self.location.full_key(key);
        let uploads = self.list_uploads(&full_key).ok()?;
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
        let listed = self.send(listing.try_collect()).ok()?;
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
        Some((id, parts))
    }
}

/// Copies on the server.
impl S3Store {
    /// Few servers honour a condition on `CopyObject` and more do on a multipart upload, so where
    /// conditions are used even a small object is copied in parts.
    pub(super) fn copy_object(
        &self,
        from: &Key,
        to: &Key,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let head = self.step(from, || self.head_object(from))?;
        let size = head.ok_or_else(|| Error::missing(from))?.size;
        if !self.step(to, || self.may_write(to, condition))? {
            return Ok(Written::Conflict);
        }
        let source = self.location.encoded_path(from.as_str());
        if !self.location.server.conditional_writes && size <= MAX_SINGLE_COPY {
            return self.copy_whole(&source, to);
        }
        let id = self.begin(to, false)?;
        let upload = Upload { key: to, id: &id };
        let parts = Vec::from_iter(split(size, COPY_PART_SIZE));
        let copy_part = |part: &Part| self.copy_part(&source, size, upload, *part);
        let result = in_parallel(&parts, COPY_PARTS_AT_ONCE, copy_part)
            .and_then(|parts| self.complete(upload, parts, condition));
        if !matches!(result, Ok(Written::Done)) {
            self.abandon(upload);
        }
        // Some servers cannot copy a part. The condition is then checked here, and the writer's second look at the ledger catches a lost race.
        if matches!(result, Err(Error::Rejected { .. })) && size <= MAX_SINGLE_COPY {
            if !self.step(to, || condition.holds(|| self.head_object(to)))? {
                return Ok(Written::Conflict);
            }
            return self.copy_whole(&source, to);
        }
        result
    }

    fn copy_whole(&self, source: &str, to: &Key) -> Result<Written, Error> {
        let request = self
            .client
            .copy_object()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(to))
            .copy_source(source)
            .metadata_directive(MetadataDirective::Replace)
            .content_type(to.content_type())
            .cache_control(to.cache_control());
        let send = |timeout| match self
            .send_within(timeout, request.clone().send())?
            .copy_object_result
        {
            Some(result) if result.e_tag.is_some() => Ok(Written::Done),
            _ => Err(Failure::not_from_s3("ETag")),
        };
        self.slow_step(to, send)
    }

    fn copy_part(
        &self,
        source: &str,
        source_size: u64,
        upload: Upload<'_>,
        part: Part,
    ) -> Result<CompletedPart, Error> {
        let mut request = self
            .client
            .upload_part_copy()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(upload.key))
            .upload_id(upload.id)
            .part_number(part.number)
            .copy_source(source);
        if part.length < source_size {
            let last = part.offset + part.length - 1;
            request = request.copy_source_range(format!("bytes={}-{last}", part.offset));
        }
        let send = |timeout| self.send_within(timeout, request.clone().send());
        let response = self.slow_step(upload.key, send)?;
        Ok(CompletedPart::builder()
            .part_number(part.number)
            .set_e_tag(response.copy_part_result.and_then(|result| result.e_tag))
            .build())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_an_object_exactly() {
        let parts = |size| -> Vec<_> {
            split(size, 10)
                .map(|part| (part.number, part.offset, part.length))
                .collect()
        };
        assert_eq!(parts(0), [(1, 0, 0)]);
        assert_eq!(parts(10), [(1, 0, 10)]);
        assert_eq!(parts(21), [(1, 0, 10), (2, 10, 10), (3, 20, 1)]);
    }
}
