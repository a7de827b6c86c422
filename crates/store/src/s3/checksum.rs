//! The two uses of a body's SHA-256 in a request: the server's check, and the signature.

use aws_runtime::auth::PayloadSigningOverride;
use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use base64::Engine;
use nightwheel_core::Digest;

/// Returns the value of `x-amz-checksum-sha256` for a body with this digest.
pub(super) fn checksum(digest: Digest) -> String {
    base64::engine::general_purpose::STANDARD.encode(digest.bytes())
}

/// Tells the request signer a body's digest, which it would otherwise compute again.
#[derive(Debug)]
pub(super) struct KnownDigest(pub(super) Digest);

impl Intercept for KnownDigest {
    fn name(&self) -> &'static str {
        "KnownDigest"
    }

    fn modify_before_signing(
        &self,
        _: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Self(digest) = self;
        bag.interceptor_state()
            .store_put(PayloadSigningOverride::Precomputed(digest.to_string()));
        Ok(())
    }
}
