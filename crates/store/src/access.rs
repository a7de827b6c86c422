//! Finds out who can read a store and install from it, by trying to as they would.

use nightwheel_core::http::{self, Http, Throttle};
use nightwheel_core::{BestEffort, Digest, Explanation, Key};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use serde::Serialize;
use url::{Host, Url};

use crate::bucket::BucketLocation;
use crate::error::Error;
use crate::location::Location;
use crate::probe::{has_test_page, with_probe_key, write_test_page};
use crate::store::{Conditions, Probing, Store};

/// What `nightwheel check` reports: a store's [`Capabilities`](crate::Capabilities), and who can read it.
#[derive(Debug, Clone, Serialize)]
pub struct ProbeReport {
    /// Whether the store refuses a write whose condition does not hold.
    pub conditional_writes: bool,
    /// Whether the server refuses bytes that do not match their checksum.
    pub checksums: bool,
    /// Whether `simple/p/` can hold a page. `None` for a folder, where the web server decides.
    pub directory_keys: Option<bool>,
    /// Whether a page can be read without credentials. `None` if there is no URL to try.
    pub anonymous_reads: Option<bool>,
    /// The URL at which anyone can read the store, if there is one.
    #[serde(skip)]
    pub open_url: Option<Url>,
}

/// Tests every feature, even one that the config turns off, and deletes what it wrote.
pub fn probe(location: &Location, public_url: Option<&Url>) -> Result<ProbeReport, Error> {
    let store = location.open()?;
    // A wrong address or wrong credentials are reported before anything is written.
    store.get(&Key::ledger())?;
    let found = store.capabilities(Probing::Always)?;
    if let Some(site) = location.github() {
        // A test page would take minutes to be served, and would stay in a shared branch's history.
        let url = public_url.cloned().or_else(|| site.pages_url());
        let ledger = |url: &Url| status(url, &Key::ledger()).is_some_and(|it| it.is_success());
        let has_ledger = store.head(&Key::ledger())?.is_some();
        let anonymous_reads = url.as_ref().filter(|_| has_ledger).map(ledger);
        return Ok(ProbeReport {
            conditional_writes: true,
            checksums: found.checksums,
            directory_keys: found.directory_keys,
            anonymous_reads,
            open_url: url.filter(|_| anonymous_reads == Some(true)),
        });
    }
    with_probe_key(&*store, |page| {
        write_test_page(&*store, page)?;
        let url = match public_url {
            Some(url) => Some(url.clone()),
            None => location.own_url()?,
        };
        let anonymous_reads = url.clone().map(|url| is_public(url, page));
        Ok(ProbeReport {
            conditional_writes: found.conditions != Conditions::Ignored,
            checksums: found.checksums,
            directory_keys: found.directory_keys,
            anonymous_reads,
            open_url: url.filter(|_| anonymous_reads == Some(true)),
        })
    })
}

/// Whether the test page can be read below `url`. Any failure means that users cannot read it.
fn is_public(url: Url, page: &Key) -> bool {
    let result = Location::Web(url)
        .open()
        .and_then(|web| has_test_page(&*web, page));
    matches!(result, Ok(true))
}

/// What is known about who can read `staging/`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Every address of the store has refused.
    Private,
    /// An address did not answer, asked for a password, or does not serve this store as it is now.
    Unknown,
    /// An address has served it, or the store is on GitHub or is a website, or it is a folder, which any web server may be serving.
    Readable,
}

/// Finds out whether strangers can read staged builds. `store` is the one at `location`, and users reach it at `public_url` too.
pub fn staging_exposure(
    location: &Location,
    store: &dyn Store,
    public_url: Option<Url>,
) -> Result<Exposure, Error> {
    let is_website =
        matches!(location, Location::Azure(it) if it.bucket == BucketLocation::AZURE_WEBSITE);
    if is_website || location.folder().is_some() || location.github().is_some() {
        return Ok(Exposure::Readable);
    }
    let Some(own_url) = location.own_url()? else {
        return Ok(Exposure::Unknown);
    };
    let staged = Key::staged(Digest::of(fastrand::u128(..).to_le_bytes()), "probe");
    let exposure = with_probe_key(store, |control| {
        write_test_page(store, control)?;
        write_test_page(store, &staged)?;
        let mut exposure = match status(&own_url, &staged) {
            // Here it asks for the cloud's own credentials. At `public_url`, every user has the password.
            Some(StatusCode::UNAUTHORIZED) => Exposure::Private,
            other => exposure_of(other),
        };
        if let Some(mut url) = public_url {
            http::add_login_from_netrc(&mut url);
            exposure = exposure.max(exposure_of(status(&url, &staged)));
            // A site that is copied from the store now and then would get the staged build later.
            if status(&url, control) == Some(StatusCode::NOT_FOUND) && url != own_url {
                exposure = exposure.max(Exposure::Unknown);
            }
        }
        Ok(exposure)
    });
    store.delete(&staged).best_effort("`publish` collects it");
    exposure
}

fn exposure_of(status: Option<StatusCode>) -> Exposure {
    match status {
        Some(status) if status.is_success() => Exposure::Readable,
        // Azure answers 409 if the account allows no anonymous access.
        Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::CONFLICT) => {
            Exposure::Private
        }
        _ => Exposure::Unknown,
    }
}

/// Returns `None` if the server does not answer.
fn status(root: &Url, key: &Key) -> Option<StatusCode> {
    let mut url = root.clone();
    let folder = root.path().trim_end_matches('/');
    url.set_path(&format!("{folder}/{}", key.encoded()));
    let http = Http::new(std::time::Duration::from_secs(10)).ok()?;
    let response = http.send_once(&url, &Throttle::default(), Client::get);
    Some(response.ok()?.status())
}

/// Finds what would keep pip or uv from installing from a channel's URL, although its pages can be read.
///
/// `needs_other_index` says whether users get the dependencies from elsewhere. A server that cannot be reached has no such obstacle.
pub fn obstacles_to_installing(root: &Url, needs_other_index: bool) -> Vec<Explanation> {
    let mut obstacles = Vec::new();
    let is_local = match root.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => true,
    };
    if root.scheme() == "http" && !is_local {
        obstacles.push(Explanation::new(
            "pip skips an index that has no HTTPS, unless it is given `--trusted-host`",
            "put a CDN or a TLS proxy in front",
        ));
    }
    if needs_other_index
        && let Some(status @ (StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED)) =
            answer_for_absent_project(root)
    {
        obstacles.push(Explanation::new(
            format!("uv cannot install any dependency, because a project that the channel lacks is answered with {}, and not 404", status.as_u16()),
            "let users list the bucket (`s3:ListBucket`), or have the CDN answer 404, or add `[dependencies]` to publish.toml",
        ));
    }
    obstacles
}

fn answer_for_absent_project(root: &Url) -> Option<StatusCode> {
    let mut url = root.clone();
    let folder = root
        .path()
        .trim_end_matches("index.html")
        .trim_end_matches('/');
    url.set_path(&format!("{folder}/simple/absent-{:x}/", fastrand::u64(..)));
    http::add_login_from_netrc(&mut url);
    let response = Http::new(http::IDLE_TIMEOUT)
        .ok()?
        .send(&url, Client::get)
        .ok()?;
    Some(response.status())
}
