//! Copies an object of any size on the server, without downloading it.

use aws_sdk_s3::types::{CompletedPart, MetadataDirective};
use futures::{StreamExt, TryStreamExt, stream};
use nightwheel_core::Key;

use super::bucket::Bucket;
use super::failure::Failure;
use super::multipart::{Part, Upload, split};
use super::retry::Latency;
use crate::{Condition, Error, Written};

/// S3's limit for `CopyObject`.
const MAX_SINGLE_COPY: u64 = 5 << 30;
const PART_SIZE: u64 = 512 << 20;
const PARTS_AT_ONCE: usize = 4;

impl Bucket {
    /// Copies an object of `size` bytes. Few servers honour a condition on `CopyObject` and more do
    /// on a multipart upload, so where conditions are used even a small object is copied in parts.
    pub(super) async fn copy(
        &self,
        from: &Key,
        to: &Key,
        size: u64,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let source = self.copy_source(from);
        if !self.location.conditional_writes && size <= MAX_SINGLE_COPY {
            return self.copy_whole(&source, to).await;
        }
        let id = self.begin(to, false).await?;
        let upload = Upload { key: to, id: &id };
        let parts = stream::iter(split(size, PART_SIZE))
            .map(|part| self.copy_part(&source, size, upload, part))
            .buffer_unordered(PARTS_AT_ONCE)
            .try_collect();
        let result = match parts.await {
            Ok(parts) => self.complete(upload, parts, condition).await,
            Err(error) => Err(error),
        };
        if !matches!(result, Ok(Written::Done)) {
            self.abandon(upload).await;
        }
        // Some servers cannot copy a part. The condition is then checked here, and the writer's second look at the ledger catches a lost race.
        if matches!(result, Err(Error::Rejected { .. })) && size <= MAX_SINGLE_COPY {
            let head = self
                .retry(to, Latency::Normal, async || self.head_once(to).await)
                .await?;
            if !condition.holds(|| Ok::<_, Error>(head))? {
                return Ok(Written::Conflict);
            }
            return self.copy_whole(&source, to).await;
        }
        result
    }

    /// Returns the value of `x-amz-copy-source`, which is percent-encoded.
    fn copy_source(&self, key: &Key) -> String {
        let full_key = self.full_key(key);
        let encoded = full_key.parse().map_or(full_key, |key: Key| key.encoded());
        format!("{}/{encoded}", self.location.bucket)
    }

    async fn copy_whole(&self, source: &str, to: &Key) -> Result<Written, Error> {
        let request = self
            .client
            .copy_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(to))
            .copy_source(source)
            .metadata_directive(MetadataDirective::Replace)
            .content_type(to.content_type())
            .cache_control(to.cache_control());
        let send = async || match request.clone().send().await?.copy_object_result {
            Some(result) if result.e_tag.is_some() => Ok(Written::Done),
            _ => Err(Failure::not_from_s3("ETag")),
        };
        self.retry(to, Latency::High, send).await
    }

    async fn copy_part(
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
            .key(self.full_key(upload.key))
            .upload_id(upload.id)
            .part_number(part.number)
            .copy_source(source);
        if part.length < source_size {
            let last = part.offset + part.length - 1;
            request = request.copy_source_range(format!("bytes={}-{last}", part.offset));
        }
        let send = async || Ok(request.clone().send().await?);
        let response = self.retry(upload.key, Latency::High, send).await?;
        Ok(CompletedPart::builder()
            .part_number(part.number)
            .set_e_tag(response.copy_part_result.and_then(|result| result.e_tag))
            .build())
    }
}
