//! The headers in which the two services differ.
//!
//! See <https://cloud.google.com/storage/docs/xml-api/reference-headers> and
//! <https://learn.microsoft.com/rest/api/storageservices/specifying-conditional-headers-for-blob-service-operations>.

use hyper::HeaderMap;
use nightwheel_core::Key;
use nightwheel_core::http::header_text;

use super::location::Provider;
use super::signing::CHECKSUM;
use crate::Condition;

pub(super) type Headers = Vec<(&'static str, String)>;

const GENERATION_MATCH: &str = "x-goog-if-generation-match";

impl Provider {
    /// Returns the header that holds an object's version. Google's conditions on writes take no `ETag`.
    pub(super) fn version_header(self) -> &'static str {
        match self {
            Self::Google => "x-goog-generation",
            Self::Azure => "etag",
        }
    }

    pub(super) fn condition(self, condition: &Condition) -> Option<(&'static str, String)> {
        match (self, condition) {
            (_, Condition::Always) => None,
            (Self::Google, Condition::Absent) => Some((GENERATION_MATCH, "0".into())),
            // The probe makes up a version that is not a number. Generations are times, so no object has the first.
            (Self::Google, Condition::Unchanged(version)) => Some((
                GENERATION_MATCH,
                version.as_str().parse().unwrap_or(1_u64).to_string(),
            )),
            (Self::Azure, Condition::Absent) => Some(("if-none-match", "*".into())),
            (Self::Azure, Condition::Unchanged(version)) => {
                Some(("if-match", version.as_str().into()))
            }
        }
    }

    /// Returns the headers that set what `key` is served with.
    pub(super) fn properties(self, key: &Key) -> Headers {
        let (content_type, cache_control) = match self {
            Self::Google => ("content-type", "cache-control"),
            Self::Azure => ("x-ms-blob-content-type", "x-ms-blob-cache-control"),
        };
        vec![
            (content_type, key.content_type().into()),
            (cache_control, self.cache_control(key).into()),
        ]
    }

    /// Google serves a public object from a cache of its own, which nobody can purge. A file that
    /// `remove` has deleted stays there until it expires, so it gets Google's default of one hour.
    pub(super) fn cache_control(self, key: &Key) -> &'static str {
        match self {
            Self::Google if key.is_immutable() => "public, max-age=3600, immutable",
            Self::Google | Self::Azure => key.cache_control(),
        }
    }

    /// Returns the MD5 that a response states for a whole object. One that was uploaded in parts has none.
    pub(super) fn stated_checksum(self, headers: &HeaderMap) -> Option<String> {
        match self {
            Self::Google => {
                let values = headers
                    .get_all("x-goog-hash")
                    .iter()
                    .flat_map(|value| value.to_str());
                values
                    .flat_map(|value| value.split(','))
                    .find_map(|hash| hash.trim().strip_prefix("md5="))
                    .map(str::to_owned)
            }
            Self::Azure => Some(
                header_text(headers, hyper::header::HeaderName::from_static(CHECKSUM)).to_owned(),
            )
            .filter(|it| !it.is_empty()),
        }
    }

    /// Says where the credentials come from, for an error about them.
    pub(super) fn credentials_hint(self) -> &'static str {
        match self {
            Self::Google => {
                "for `gs://`, set `GOOGLE_APPLICATION_CREDENTIALS` or run `gcloud auth application-default login`"
            }
            Self::Azure => {
                "for `az://`, set `AZURE_STORAGE_KEY` or `AZURE_STORAGE_SAS_TOKEN`, or `AZURE_USE_AZURE_CLI=true` after `az login`"
            }
        }
    }
}
