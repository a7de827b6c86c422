//! The ways in which Google Cloud Storage and Azure Blob Storage differ: addresses, credentials and headers.
//!
//! See <https://cloud.google.com/storage/docs/xml-api/reference-headers> and
//! <https://learn.microsoft.com/rest/api/storageservices/specifying-conditional-headers-for-blob-service-operations>.

use hyper::HeaderMap;
use nightwheel_core::Key;
use url::Url;

use crate::bucket::BucketLocation;
use crate::store::Condition;

/// Both services refuse a body that does not match this header.
pub(super) const CHECKSUM: &str = "content-md5";

pub(super) type Headers = Vec<(&'static str, String)>;

const GENERATION_MATCH: &str = "x-goog-if-generation-match";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    Google,
    Azure,
}

impl Provider {
    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }

    /// Returns the service's URL, or `None` for Azure if nothing names the account.
    pub(super) fn service_url(self, location: &BucketLocation) -> Option<String> {
        location.server.endpoint.clone().or_else(|| match self {
            Self::Google => Some("https://storage.googleapis.com".to_owned()),
            Self::Azure => azure_account(location)
                .map(|account| format!("https://{account}.blob.core.windows.net")),
        })
    }

    pub(crate) fn address(self, location: &BucketLocation) -> String {
        let service_url = self.service_url(location).unwrap_or_default();
        format!("{service_url}/{}/{}", location.bucket, location.prefix)
    }

    /// Returns the URL at which the service itself serves the store.
    pub(crate) fn own_url(self, location: &BucketLocation) -> Option<Url> {
        let service_url = self.service_url(location)?;
        format!("{service_url}/{}", location.encoded_path(""))
            .parse()
            .ok()
    }

    pub(crate) fn credential_prefixes(self) -> Vec<&'static str> {
        match self {
            Self::Google => vec![
                "GOOGLE_APPLICATION_CREDENTIALS",
                "GOOGLE_BEARER_TOKEN",
                "GOOGLE_CREDENTIALS",
                "GOOGLE_GHA_CREDS",
                "GOOGLE_OAUTH_",
                "GOOGLE_SERVICE_ACCOUNT",
                "SERVICE_ACCOUNT",
                "CLOUDSDK_AUTH_",
            ],
            Self::Azure => vec!["AZURE_"],
        }
    }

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
    pub(super) fn properties(self, key: &Key, content_type: &str) -> Headers {
        let (type_header, cache_control) = match self {
            Self::Google => ("content-type", "cache-control"),
            Self::Azure => ("x-ms-blob-content-type", "x-ms-blob-cache-control"),
        };
        vec![
            (type_header, content_type.into()),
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
            Self::Azure => Some(text(headers, CHECKSUM).to_owned()).filter(|it| !it.is_empty()),
        }
    }

    /// Says where the credentials come from, for an error about them.
    pub(super) fn credentials_hint(self) -> &'static str {
        match self {
            Self::Google => {
                "check that they may list, read and write the prefix; \
                 for `gs://`, set `GOOGLE_APPLICATION_CREDENTIALS` or run `gcloud auth application-default login`"
            }
            Self::Azure => {
                "check that they may list, read and write the prefix; \
                 for `az://`, set `AZURE_STORAGE_KEY` or `AZURE_STORAGE_SAS_TOKEN`, or `AZURE_USE_AZURE_CLI=true` after `az login`; \
                 a workflow needs `AZURE_CLIENT_ID`, `AZURE_TENANT_ID` and `id-token: write`"
            }
        }
    }
}

/// Azure's own endpoints have the account at the start of the host, and an emulator's in the path.
pub(super) fn azure_account(location: &BucketLocation) -> Option<String> {
    let endpoint = location.server.endpoint.as_deref();
    let named = endpoint.and_then(|url| {
        let url = Url::parse(url).ok()?;
        let in_host = url
            .host_str()?
            .split_once(".blob.")
            .map(|(account, _)| account);
        let in_path = url.path_segments()?.find(|part| !part.is_empty());
        in_host.or(in_path).map(str::to_owned)
    });
    let variables = ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"];
    named.or_else(|| variables.iter().find_map(|name| std::env::var(name).ok()))
}

/// Whether a response has the signature of the URL that its object was copied from.
pub(crate) fn shows_token(headers: &HeaderMap) -> bool {
    let source = Url::parse(text(headers, "x-ms-copy-source"));
    source.is_ok_and(|url| url.query_pairs().any(|(name, _)| name == "sig"))
}

/// Returns a header's value. It is empty if the header is absent or is not ASCII.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_azure_endpoint_names_the_account() {
        for endpoint in [
            "https://ours.blob.core.windows.net",
            "http://127.0.0.1:10000/ours",
        ] {
            let location = BucketLocation::example(Some(endpoint), None);
            assert_eq!(azure_account(&location).as_deref(), Some("ours"));
        }
    }
}
