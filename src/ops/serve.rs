//! Serves a channel over HTTP, read-only.

use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;

use crate::channel::site::{self, IndexFormat};
use crate::channel::{Channel, Error};
use crate::model::{Digest, Key, Page};
use crate::store::{FolderStore, Spool};

const JSON: &str = "application/vnd.pypi.simple.v1+json";
const HTML: &str = "application/vnd.pypi.simple.v1+html";
/// What no page links to, and what may not have passed its tests.
const HIDDEN: [&str; 3] = ["staging/", "leases/", "mirror/"];

pub struct Server {
    pub channel: Channel,
    /// Set for a folder, to refuse symlinks that lead out of it.
    pub folder: Option<FolderStore>,
    /// The digest of `USER:PASSWORD`. Comparing digests takes no time that depends on the secret.
    pub credentials: Option<Digest>,
}

pub fn serve(listener: TcpListener, server: Server) -> std::io::Result<()> {
    let server = Arc::new(server);
    let handler = async move |request: Request| {
        let (server, (parts, _)) = (server.clone(), request.into_parts());
        let answer = move || {
            server
                .answer(&parts.method, parts.uri.path(), &parts.headers)
                .unwrap_or_else(|error| {
                    server.channel.events.warn(error.to_string());
                    StatusCode::BAD_GATEWAY.into_response()
                })
        };
        tokio::task::spawn_blocking(answer)
            .await
            .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    };
    crate::support::http::serve(listener, axum::Router::new().fallback(handler))
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// The type that the client likes best, of those that an index page has. `None` if it takes none.
fn negotiate(accept: &str) -> Option<&'static str> {
    let offer = |item: &str| {
        let quality = item
            .split_once("q=")
            .map_or(Some(1.0), |(_, quality)| quality.trim().parse::<f32>().ok())?;
        let offered = match item.split(';').next()?.trim() {
            JSON | "application/vnd.pypi.simple.latest+json" => JSON,
            HTML | "application/vnd.pypi.simple.latest+html" => HTML,
            "text/html" | "text/*" | "*/*" | "" => "text/html; charset=utf-8",
            _ => return None,
        };
        (quality > 0.0).then_some((quality, offered))
    };
    accept
        .rsplit(',')
        .filter_map(offer)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, offered)| offered)
}

/// The first and last byte of a single range. `None` for a header that is to be ignored.
fn range(header: &str, size: u64) -> Option<(u64, u64)> {
    let last = size.saturating_sub(1);
    match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => Some((size.saturating_sub(count.parse().ok()?), last)),
        (first, "") => Some((first.parse().ok()?, last)),
        (first, end) => Some((first.parse().ok()?, end.parse::<u64>().ok()?))
            .filter(|(first, end)| first <= end)
            .map(|(first, end)| (first, end.min(last))),
    }
}

/// Streams a reader from a thread of its own, at the client's pace.
fn stream(mut reader: impl Read + Send + 'static) -> Body {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(4);
    std::thread::spawn(move || {
        loop {
            let mut chunk = Vec::new();
            let result = (&mut reader).take(1 << 18).read_to_end(&mut chunk);
            let goes_on = result.is_ok();
            if matches!(result, Ok(0))
                || sender.blocking_send(result.map(|_| chunk)).is_err()
                || !goes_on
            {
                return;
            }
        }
    });
    Body::from_stream(futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context)
    }))
}

fn whole(bytes: &Spool) -> Response {
    (
        [(header::CONTENT_LENGTH, bytes.size)],
        stream(bytes.reader()),
    )
        .into_response()
}

impl Server {
    fn answer(&self, method: &Method, path: &str, headers: &HeaderMap) -> Result<Response, Error> {
        let given = text(headers, header::AUTHORIZATION)
            .split_once(' ')
            .and_then(|(_, value)| base64::engine::general_purpose::STANDARD.decode(value).ok());
        if self
            .credentials
            .is_some_and(|wanted| given.map(Digest::of) != Some(wanted))
        {
            return Ok((
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Basic realm=\"nightwheel\"")],
            )
                .into_response());
        }
        if ![Method::GET, Method::HEAD].contains(method) {
            return Ok((
                StatusCode::METHOD_NOT_ALLOWED,
                [(header::ALLOW, "GET, HEAD")],
            )
                .into_response());
        }
        let path = percent_encoding::percent_decode_str(path.strip_prefix('/').unwrap_or(path))
            .decode_utf8_lossy();
        let Some(asked) = path.parse::<Key>().ok().filter(|_| {
            !HIDDEN
                .iter()
                .any(|folder| path.to_ascii_lowercase().starts_with(folder))
        }) else {
            return Ok(StatusCode::NOT_FOUND.into_response());
        };
        // A page's own name is the normalised one, and an index's address ends in `/`.
        let as_folder = format!("{}/index.html", path.trim_end_matches('/'));
        let page = path
            .parse::<Page>()
            .or_else(|_| as_folder.trim_start_matches('/').parse())
            .ok();
        let key = page.as_ref().map_or_else(|| asked.clone(), Page::key);
        if key != asked && key.directory().as_ref() != Some(&asked) {
            let location = key.directory().unwrap_or(key).link_from(&asked);
            return Ok((
                StatusCode::MOVED_PERMANENTLY,
                [(header::LOCATION, format!("./{location}"))],
            )
                .into_response());
        }
        let head = if self.folder.as_ref().is_none_or(|folder| folder.holds(&key)) {
            self.channel.store.head(&key)?
        } else {
            None
        };
        let Some(head) = head else {
            return Ok(StatusCode::NOT_FOUND.into_response());
        };

        let is_index = matches!(page, Some(Page::Index { .. }));
        let Some(content_type) = (if is_index {
            negotiate(text(headers, header::ACCEPT))
        } else {
            Some(key.content_type())
        }) else {
            return Ok(StatusCode::NOT_ACCEPTABLE.into_response());
        };
        let json = page
            .filter(|_| content_type == JSON)
            .map(|page| self.json(&page))
            .transpose()?;
        let version = json
            .as_ref()
            .map_or(head.tag.0, |json| json.digest.to_string());
        let tag = format!(
            "\"{}\"",
            Digest::of(format!("{content_type} {version}")).short()
        );
        let caching = if self.credentials.is_some() {
            key.cache_control().replace("public", "private")
        } else {
            key.cache_control().to_owned()
        };
        let common = [
            (header::CONTENT_TYPE, content_type.to_owned()),
            (header::CACHE_CONTROL, caching),
            (header::ETAG, tag.clone()),
            (header::VARY, "Accept".into()),
            (header::ACCEPT_RANGES, "bytes".into()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        if text(headers, header::IF_NONE_MATCH)
            .split(',')
            .any(|known| known.trim().trim_start_matches("W/") == tag)
        {
            return Ok((StatusCode::NOT_MODIFIED, common).into_response());
        }
        if let Some(json) = json {
            return Ok((common, whole(&json)).into_response());
        }
        let still_same = ["", tag.as_str()].contains(&text(headers, header::IF_RANGE));
        let part = range(text(headers, header::RANGE), head.size).filter(|_| still_same);
        Ok((common, self.body(&key, head.size, part, method)?).into_response())
    }

    fn body(
        &self,
        key: &Key,
        size: u64,
        part: Option<(u64, u64)>,
        method: &Method,
    ) -> Result<Response, Error> {
        if part.is_some_and(|(first, _)| first >= size) {
            return Ok((
                StatusCode::RANGE_NOT_SATISFIABLE,
                [(header::CONTENT_RANGE, format!("bytes */{size}"))],
            )
                .into_response());
        }
        // A page can be replaced between two requests to the store, so its length comes with its bytes.
        let is_page = key.content_type().starts_with("text/html") || size < 64 << 20;
        if part.is_none() && !key.is_immutable() && is_page {
            return Ok(self
                .channel
                .store
                .get_spool(key)?
                .as_ref()
                .map_or(StatusCode::NOT_FOUND.into_response(), whole));
        }
        let (first, length) = part.map_or((0, size), |(first, last)| (first, last + 1 - first));
        let reader = if method == Method::HEAD {
            None
        } else {
            self.channel.store.open(key, first)?
        };
        let body = (
            [(header::CONTENT_LENGTH, length)],
            reader.map_or_else(Body::empty, |reader| stream(reader.take(length))),
        );
        Ok(match part {
            Some((first, last)) => (
                StatusCode::PARTIAL_CONTENT,
                [(
                    header::CONTENT_RANGE,
                    format!("bytes {first}-{last}/{size}"),
                )],
                body,
            )
                .into_response(),
            None => body.into_response(),
        })
    }

    fn json(&self, page: &Page) -> Result<Spool, Error> {
        let snapshot = self.channel.snapshot()?;
        if let Some(json) = snapshot.index_page(page, 0, IndexFormat::Json)? {
            return Ok(json);
        }
        Ok(
            site::index_json(page, &snapshot.ledger, &snapshot.records_for([page])?)
                .to_string()
                .into_bytes()
                .into(),
        )
    }
}
