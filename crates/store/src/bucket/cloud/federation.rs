//! Signs in with a token that a CI system issues for each job, so that no key has to be stored.
//!
//! Such a token lasts for minutes, and the access token that it buys for an hour. A build takes longer, so both are fetched again as needed.
//! See <https://google.aip.dev/auth/4117> and <https://learn.microsoft.com/entra/identity-platform/v2-oauth2-client-creds-grant-flow>.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nightwheel_core::http::{IDLE_TIMEOUT, with_causes};
use nightwheel_core::retry::{MAX_TRIES, backoff};
use object_store::CredentialProvider;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

/// An access token is replaced this long before it expires, so that it outlasts the request that has it.
const MARGIN: Duration = Duration::from_mins(5);
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const GOOGLE_LIFETIME: Duration = Duration::from_hours(1);
/// With any of these, the user has chosen another way to sign in to Azure.
const OTHER_AZURE_CREDENTIALS: [&str; 8] = [
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
    "AZURE_USE_AZURE_CLI",
];

/// A workflow gives an empty value for a secret or a variable that is not set.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where the CI system's token comes from.
#[derive(Deserialize)]
pub(super) struct TokenSource {
    url: Option<String>,
    file: Option<PathBuf>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: TokenFormat,
}

#[derive(Default, Deserialize)]
struct TokenFormat {
    /// The key that has the token, if the text is JSON.
    subject_token_field_name: Option<String>,
}

/// Google's credentials file of the type `external_account`, as `google-github-actions/auth` writes it.
#[derive(Deserialize)]
pub(super) struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    credential_source: TokenSource,
}

/// How a CI system's token is exchanged for an access token.
pub(super) enum Federation {
    Google(ExternalAccount),
    Azure {
        source: TokenSource,
        token_url: String,
        client_id: String,
    },
}

impl Federation {
    /// Returns `None` unless `GOOGLE_APPLICATION_CREDENTIALS` names an external account. An error is the reason.
    pub(super) fn of_google() -> Result<Option<Self>, String> {
        let text =
            variable("GOOGLE_APPLICATION_CREDENTIALS").and_then(|path| std::fs::read(path).ok());
        let json: Value = text
            .and_then(|it| serde_json::from_slice(&it).ok())
            .unwrap_or_default();
        if json["type"] != "external_account" {
            return Ok(None);
        }
        let account = serde_json::from_value(json).map_err(|error| {
            format!("the file in `GOOGLE_APPLICATION_CREDENTIALS` is not valid: {error}")
        })?;
        Ok(Some(Self::Google(account)))
    }

    /// Returns `None` unless this is a job of GitHub Actions that names an identity of Azure, and has no other credentials.
    pub(super) fn of_azure() -> Option<Self> {
        if OTHER_AZURE_CREDENTIALS
            .into_iter()
            .any(|name| variable(name).is_some())
        {
            return None;
        }
        let mut url: url::Url = variable("ACTIONS_ID_TOKEN_REQUEST_URL")?.parse().ok()?;
        url.query_pairs_mut()
            .append_pair("audience", "api://AzureADTokenExchange");
        let bearer = format!("Bearer {}", variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?);
        let authority = variable("AZURE_AUTHORITY_HOST");
        let authority = authority
            .as_deref()
            .unwrap_or("https://login.microsoftonline.com");
        Some(Self::Azure {
            source: TokenSource {
                url: Some(url.into()),
                file: None,
                headers: [("Authorization".to_owned(), bearer)].into(),
                format: TokenFormat {
                    subject_token_field_name: Some("value".into()),
                },
            },
            token_url: format!(
                "{}/{}/oauth2/v2.0/token",
                authority.trim_end_matches('/'),
                variable("AZURE_TENANT_ID")?
            ),
            client_id: variable("AZURE_CLIENT_ID")?,
        })
    }

    /// Returns an access token, and for how long it is valid.
    async fn sign_in(&self, client: &Client) -> Result<(String, Duration), String> {
        match self {
            Self::Google(account) => account.sign_in(client).await,
            Self::Azure {
                source,
                token_url,
                client_id,
            } => {
                let form = [
                    ("grant_type", "client_credentials"),
                    ("client_id", client_id),
                    ("scope", "https://storage.azure.com/.default"),
                    (
                        "client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                    ),
                    ("client_assertion", &source.read(client).await?),
                ];
                exchange(client, token_url, &form).await
            }
        }
    }
}

impl ExternalAccount {
    async fn sign_in(&self, client: &Client) -> Result<(String, Duration), String> {
        let form = [
            (
                "grant_type",
                "urn:ietf:params:oauth:grant-type:token-exchange",
            ),
            ("audience", &self.audience),
            ("scope", GOOGLE_SCOPE),
            (
                "requested_token_type",
                "urn:ietf:params:oauth:token-type:access_token",
            ),
            ("subject_token_type", &self.subject_token_type),
            ("subject_token", &self.credential_source.read(client).await?),
        ];
        let (token, lifetime) = exchange(client, &self.token_url, &form).await?;
        let Some(url) = &self.service_account_impersonation_url else {
            return Ok((token, lifetime));
        };
        let body = json!({ "scope": [GOOGLE_SCOPE], "lifetime": format!("{}s", GOOGLE_LIFETIME.as_secs()) });
        let request = || {
            client
                .post(url)
                .bearer_auth(&token)
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string())
        };
        let answer = fetch("acting as the service account", request).await?;
        Ok((field(&answer, "accessToken")?, GOOGLE_LIFETIME))
    }
}

impl TokenSource {
    async fn read(&self, client: &Client) -> Result<String, String> {
        let text = match (&self.file, &self.url) {
            (Some(path), _) => fs_err::read_to_string(path).map_err(|error| error.to_string())?,
            (None, Some(url)) => {
                let request = || {
                    self.headers
                        .iter()
                        .fold(client.get(url), |it, (name, value)| it.header(name, value))
                };
                fetch("getting the job's own token", request).await?
            }
            (None, None) => {
                return Err(
                    "only a `credential_source` with a `url` or a `file` is supported".into(),
                );
            }
        };
        match &self.format.subject_token_field_name {
            Some(name) => field(&text, name),
            None => Ok(text.trim().to_owned()),
        }
    }
}

/// Posts a form to an OAuth token endpoint.
async fn exchange(
    client: &Client,
    url: &str,
    form: &[(&str, &str)],
) -> Result<(String, Duration), String> {
    let body = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(form)
        .finish();
    let request = || {
        client
            .post(url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(body.clone())
    };
    let answer = fetch("exchanging the job's token", request).await?;
    let seconds = serde_json::from_str::<Value>(&answer).unwrap_or_default()["expires_in"].as_u64();
    Ok((
        field(&answer, "access_token")?,
        Duration::from_secs(seconds.unwrap_or(0)),
    ))
}

/// The text may hold a token, so the error does not show it.
fn field(json: &str, name: &str) -> Result<String, String> {
    let json: Value = serde_json::from_str(json).unwrap_or_default();
    let value = json[name].as_str().map(str::to_owned);
    value.ok_or_else(|| format!("an answer to the sign-in has no `{name}`"))
}

/// Returns the body of a success. A failure to sign in is final for the store, so transient ones are retried here.
async fn fetch(purpose: &str, request: impl Fn() -> RequestBuilder) -> Result<String, String> {
    let mut failure = String::new();
    for failures in 0..MAX_TRIES {
        let response = match request().timeout(IDLE_TIMEOUT).send().await {
            Ok(response) => Ok((response.status(), response.text().await.unwrap_or_default())),
            Err(error) => Err(with_causes(&error.without_url())),
        };
        match response {
            Ok((status, body)) if status.is_success() => return Ok(body),
            Ok((status, body)) => {
                let json: Value = serde_json::from_str(&body).unwrap_or_default();
                let reason = json["error_description"]
                    .as_str()
                    .or(json["error"]["message"].as_str());
                failure = format!("{status} {}", reason.unwrap_or_default());
                if status.is_client_error() && status.as_u16() != 429 {
                    break;
                }
            }
            Err(cause) => failure = cause,
        }
        tokio::time::sleep(backoff(failures)).await;
    }
    Err(format!("{purpose} has failed: {}", failure.trim_end()))
}

/// Gives `object_store` the credential `C`, which holds an access token.
pub(super) struct Federated<C> {
    federation: Federation,
    credential: fn(String) -> C,
    /// With when it was fetched, and for how long it may be used.
    current: Mutex<Option<(Arc<C>, Instant, Duration)>>,
}

impl<C> Federated<C> {
    pub(super) fn new(federation: Federation, credential: fn(String) -> C) -> Arc<Self> {
        Arc::new(Self {
            federation,
            credential,
            current: Mutex::default(),
        })
    }
}

impl<C> fmt::Debug for Federated<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Federated")
    }
}

#[async_trait::async_trait]
impl<C: Send + Sync> CredentialProvider for Federated<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let mut current = self.current.lock().await;
        if let Some((credential, fetched, usable)) = &*current
            && fetched.elapsed() < *usable
        {
            return Ok(credential.clone());
        }
        let failed = |reason: String| object_store::Error::Generic {
            store: "sign-in",
            source: reason.into(),
        };
        let client = Client::builder()
            .build()
            .map_err(|error| failed(with_causes(&error)))?;
        let (token, lifetime) = self.federation.sign_in(&client).await.map_err(failed)?;
        let credential = Arc::new((self.credential)(token));
        *current = Some((
            credential.clone(),
            Instant::now(),
            lifetime.saturating_sub(MARGIN),
        ));
        Ok(credential)
    }
}
