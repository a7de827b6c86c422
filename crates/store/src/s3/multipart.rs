//! The life of a multipart upload: begin, complete, abort, and find those that were left unfinished.

use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, MultipartUpload,
};
use nightwheel_core::{Area, BestEffort, Key, Timestamp};

use super::bucket::{Bucket, timestamp};
use super::failure::{Failure, absent_as_none};
use super::retry::Latency;
use crate::{Condition, Error, Written};

/// A range of an object's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Part {
    /// S3 numbers parts from 1.
    pub(super) number: i32,
    pub(super) offset: u64,
    pub(super) length: u64,
}

/// Splits `size` bytes into parts of `part_size`, of which the last may be shorter. An empty
/// object has one empty part.
pub(super) fn split(size: u64, part_size: u64) -> impl Iterator<Item = Part> {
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
pub(super) struct Upload<'a> {
    pub(super) key: &'a Key,
    pub(super) id: &'a str,
}

impl Bucket {
    /// Begins an upload, and returns its id. With `checksums`, each part must carry its SHA-256.
    pub(super) async fn begin(&self, key: &Key, checksums: bool) -> Result<String, Error> {
        let request = self
            .client
            .create_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.full_key(key))
            .content_type(key.content_type())
            .cache_control(key.cache_control())
            .set_checksum_algorithm(checksums.then_some(ChecksumAlgorithm::Sha256));
        let send = async || {
            let response = request.clone().send().await?;
            let id = response.upload_id;
            id.ok_or_else(|| Failure::not_from_s3("upload id"))
        };
        self.retry(key, Latency::Normal, send).await
    }

    /// Joins the parts into the object, if `condition` holds.
    pub(super) async fn complete(
        &self,
        upload: Upload<'_>,
        mut parts: Vec<CompletedPart>,
        condition: &Condition,
    ) -> Result<Written, Error> {
        parts.sort_by_key(|part| part.part_number);
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts));
        let headers = self.preconditions(condition);
        let request = self
            .client
            .complete_multipart_upload()
            .bucket(&self.location.bucket)
            .key(self.full_key(upload.key))
            .upload_id(upload.id)
            .multipart_upload(parts.build())
            .set_if_match(headers.if_match)
            .set_if_none_match(headers.if_none_match);
        let send = async || match request.clone().send().await.map_err(Failure::from) {
            Ok(response) if response.e_tag.is_some() => Ok(Written::Done),
            Ok(_) => Err(Failure::not_from_s3("ETag")),
            // The upload is absent if an earlier try succeeded. The caller then checks the object.
            Err(Failure::PreconditionFailed | Failure::Absent) => Ok(Written::Conflict),
            // After this, AWS completes only a new upload.
            Err(Failure::Busy(_)) if *condition != Condition::Always => Ok(Written::Conflict),
            Err(failure) => Err(failure),
        };
        self.retry(upload.key, Latency::High, send).await
    }

    /// Aborts an upload that has failed, so that its parts take no space.
    pub(super) async fn abandon(&self, upload: Upload<'_>) {
        self.abort(&self.full_key(upload.key), upload.id)
            .await
            .best_effort("`prune` aborts old uploads");
    }

    async fn abort(&self, full_key: &str, id: &str) -> Result<(), Error> {
        let request = self
            .client
            .abort_multipart_upload()
            .bucket(&self.location.bucket)
            .key(full_key)
            .upload_id(id);
        let send = async || absent_as_none(request.clone().send().await);
        self.retry(&full_key, Latency::Normal, send).await.map(drop)
    }

    /// Lists the unfinished uploads whose full keys start with `prefix`.
    pub(super) async fn list_uploads(&self, prefix: &str) -> Result<Vec<MultipartUpload>, Error> {
        let mut request = self
            .client
            .list_multipart_uploads()
            .bucket(&self.location.bucket)
            .prefix(prefix);
        let mut uploads = Vec::new();
        loop {
            let send = async || Ok(request.clone().send().await?);
            let page = self.retry(&prefix, Latency::Normal, send).await?;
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
    pub(super) async fn abort_older_than(&self, time: Timestamp) -> Result<usize, Error> {
        let mut uploads = self.list_uploads(&self.location.prefix).await?;
        if uploads.is_empty() && !self.location.prefix.is_empty() {
            // MinIO lists uploads for one exact key or for the whole bucket, but not for a prefix.
            uploads = match self.list_uploads("").await {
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
                self.abort(full_key, id).await?;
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
