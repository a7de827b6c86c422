//! Finds what would keep pip or uv from installing from a channel's URL, although its pages can be read.

use nightwheel_core::Explanation;
use nightwheel_core::http::{self, Http};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use url::{Host, Url};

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
