//! Answers one request: authentication, routing, content negotiation and caching headers.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use nightwheel_channel::{Channel, Error, Snapshot};
use nightwheel_core::http::{self, header_text};
use nightwheel_core::{Digest, Key, Night, Page, TrackName};
use nightwheel_store::{FolderStore, Head, Location, Spool};
use parking_lot::Mutex;

use super::body::{self, Object};
use super::request::{self, ByteRange, INDEX_JSON};
use super::route::Route;

/// How many tracks are kept open. Anyone can ask for any name.
const MAX_OPEN_TRACKS: usize = 64;

/// What to serve, and to whom.
pub struct Server {
    channel: Channel,
    location: Location,
    /// The channel's store, if it is a folder. Symlinks that lead out of it are then refused.
    folder: Option<FolderStore>,
    /// The digest of the `USER:PASSWORD` that clients must send, if any. Digests are compared so
    /// that the time of a comparison reveals nothing about the password.
    credentials: Option<Digest>,
    /// The servers of the tracks that have been asked for.
    tracks: Mutex<HashMap<TrackName, Arc<Self>>>,
}

/// Answers requests until the process ends. It blocks the calling thread.
pub fn serve(listener: TcpListener, server: Server) -> std::io::Result<()> {
    http::raise_file_limit();
    let server = Arc::new(server);
    let handler = async move |request: Request| {
        let server = server.clone();
        let (request, _body) = request.into_parts();
        // A store blocks, so it is not called on the runtime's thread.
        tokio::task::spawn_blocking(move || {
            let response = server.respond(&request);
            // The query is left out, because it may hold a token.
            let (method, path) = (&request.method, request.uri.path());
            server
                .channel
                .events
                .note(format!("{method} {path} {}", response.status().as_u16()));
            response
        })
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    };
    http::serve(listener, &axum::Router::new().fallback(handler))
}

impl Server {
    /// Serves `channel`, which is at `location`, and its tracks.
    pub fn new(channel: Channel, location: Location, credentials: Option<Digest>) -> Self {
        Self {
            folder: location.folder().map(FolderStore::new),
            channel,
            location,
            credentials,
            tracks: Mutex::default(),
        }
    }

    fn track(&self, name: &TrackName) -> Result<Arc<Self>, Error> {
        let mut tracks = self.tracks.lock();
        if let Some(server) = tracks.get(name) {
            return Ok(server.clone());
        }
        if tracks.len() == MAX_OPEN_TRACKS {
            tracks.clear();
        }
        let location = self.location.track(name);
        let channel = Channel::open(&location, self.channel.options())?;
        let server = Arc::new(Self::new(channel, location, self.credentials));
        tracks.insert(name.clone(), server.clone());
        Ok(server)
    }

    fn respond(&self, request: &Parts) -> Response {
        if self.credentials.is_some() && request::credentials(&request.headers) != self.credentials
        {
            let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="nightwheel""#)];
            return (StatusCode::UNAUTHORIZED, challenge).into_response();
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let allowed = [(header::ALLOW, "GET, HEAD")];
            return (StatusCode::METHOD_NOT_ALLOWED, allowed).into_response();
        }
        let response = self.respond_at(request, Route::of(request.uri.path()));
        response.unwrap_or_else(|error| {
            self.channel.events.warn(error.to_string());
            StatusCode::BAD_GATEWAY.into_response()
        })
    }

    fn respond_at(&self, request: &Parts, route: Route) -> Result<Response, Error> {
        match route {
            Route::NotFound => Ok(self.not_found(request.uri.path())),
            Route::Redirect(link) => {
                Ok((StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, link)]).into_response())
            }
            Route::Object { key, page } => self.respond_with_object(request, &key, page.as_ref()),
            // A track's folder must not be a symlink that leads out of the store either.
            Route::InTrack(name, _)
                if self
                    .folder
                    .as_ref()
                    .is_some_and(|it| !it.holds(&Key::track(&name))) =>
            {
                Ok(self.not_found(""))
            }
            Route::InTrack(name, route) => self.track(&name)?.respond_at(request, *route),
        }
    }

    fn respond_with_object(
        &self,
        request: &Parts,
        key: &Key,
        page: Option<&Page>,
    ) -> Result<Response, Error> {
        let Some(head) = self.head(key)? else {
            if key.area().is_none() && self.head(&key.index_page())?.is_some() {
                let link = format!("./{}/", key.link_from(key));
                return Ok(
                    (StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, link)]).into_response()
                );
            }
            return Ok(self.not_found(key.as_str()));
        };
        let snapshot = self.snapshot_if_alias_is_possible(key)?;
        let alias_type = match &snapshot {
            Some(snapshot) => {
                let alias = Page::Alias(key.clone());
                snapshot.renderer([&alias])?.alias_type(&alias)
            }
            None => None,
        };
        let mut content_type = alias_type.unwrap_or(key.content_type());
        if let Some(page @ Page::Index { .. }) = page.filter(|_| alias_type.is_none()) {
            match request::index_type(header_text(&request.headers, header::ACCEPT)) {
                // The store has only the HTML form of an index page, so its JSON form is rendered here.
                Some(INDEX_JSON) => {
                    let snapshot = snapshot.map_or_else(|| self.channel.snapshot(), Ok)?;
                    let json = snapshot.index_page_as_json(page)?;
                    return Ok(self.respond_with_json(request, key, &json));
                }
                Some(html) => content_type = html,
                None => return Ok(StatusCode::NOT_ACCEPTABLE.into_response()),
            }
        }
        let etag = etag(content_type, head.tag.as_str());
        let headers = self.headers(key, content_type, &etag);
        if request::has_version(&request.headers, &etag) {
            return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
        }
        let object = Object {
            store: &*self.channel.store,
            key,
            size: head.size,
        };
        let body = match ByteRange::requested(&request.headers, &etag, head.size) {
            Some(range) => object.range(&request.method, range)?,
            None => object.whole(&request.method)?,
        };
        Ok((headers, body).into_response())
    }

    /// Reads the ledger if an alias could have a page at `key`. Only the ledger says whether one does, and of what type.
    fn snapshot_if_alias_is_possible(&self, key: &Key) -> Result<Option<Snapshot<'_>>, Error> {
        let is_page = key.is_html() || Page::Alias(key.clone()).is_bare();
        let is_possible = is_page && key.may_be_of_alias();
        is_possible.then(|| self.channel.snapshot()).transpose()
    }

    /// Says so if the path belongs to a night that was pruned.
    fn not_found(&self, path: &str) -> Response {
        let night = path.split('/').find_map(|part| part.parse::<Night>().ok());
        let is_pruned = |night: &Night| {
            self.channel
                .snapshot()
                .is_ok_and(|snapshot| snapshot.ledger.is_pruned(*night))
        };
        let text = match night.filter(is_pruned) {
            Some(night) => format!(
                "The night of {night} has expired, and its files are gone. The front page has the newer ones.\n"
            ),
            None => "This channel has no such page or file. The front page lists what it has.\n"
                .to_owned(),
        };
        (StatusCode::NOT_FOUND, text).into_response()
    }

    fn respond_with_json(&self, request: &Parts, key: &Key, json: &Spool) -> Response {
        let etag = etag(INDEX_JSON, &json.digest.to_string());
        let headers = self.headers(key, INDEX_JSON, &etag);
        if request::has_version(&request.headers, &etag) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, body::spooled(json)).into_response()
    }

    /// Returns an object's metadata. A symlink that leads out of a folder store counts as absent.
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        if let Some(folder) = &self.folder
            && !folder.holds(key)
        {
            return Ok(None);
        }
        Ok(self.channel.store.head(key)?)
    }

    /// Returns the headers that every response about an object has.
    fn headers(&self, key: &Key, content_type: &str, etag: &str) -> [(HeaderName, String); 6] {
        let mut cache_control = key.cache_control().to_owned();
        if self.credentials.is_some() {
            // A shared cache would pass the object on to clients without the password.
            cache_control = cache_control.replace("public", "private");
        }
        [
            (header::CONTENT_TYPE, content_type.to_owned()),
            (header::CACHE_CONTROL, cache_control),
            (header::ETAG, etag.to_owned()),
            (header::VARY, "Accept".into()),
            (header::ACCEPT_RANGES, "bytes".into()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ]
    }
}

/// Returns the quoted ETag of one version of an object. It differs for each media type.
fn etag(content_type: &str, version: &str) -> String {
    let digest = Digest::of(format!("{content_type} {version}"));
    format!("\"{}\"", digest.short())
}
