//! A stand-in for the XML API of Google Cloud Storage, of which no faithful emulator can be had.
//!
//! It is written from <https://cloud.google.com/storage/docs/request-preconditions> and
//! <https://cloud.google.com/storage/docs/xml-api/reference-headers>. Like the service, it ignores `If-Match` on a write.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::time::{Duration, Instant};

use base64::Engine;
use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::fake_s3::s3_error as error;
use super::web::{Request, WebServer, response};

#[derive(Clone, Default)]
struct Object {
    bytes: Vec<u8>,
    generation: u64,
    content_type: String,
    cache_control: String,
    modified: String,
}

/// The ways in which the limit of one write a second to a name may be counted. Google does not say which is true.
///
/// See <https://cloud.google.com/storage/quotas#objects>.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteLimit {
    /// The limit is checked before a write's condition, and a write that it refuses does not count.
    RefusalsAreFree,
    /// The same, but such a write starts the second again.
    RefusalsCount,
    /// Only a write whose condition holds meets the limit.
    ConditionFirst,
}

#[derive(Default)]
struct Bucket {
    limit: Option<WriteLimit>,
    /// When the limit last counted a write to each name.
    last_writes: HashMap<String, Instant>,
    objects: BTreeMap<String, Object>,
    /// The headers and the parts of each multipart upload.
    uploads: HashMap<String, (Object, BTreeMap<u32, Vec<u8>>)>,
    writes: u64,
}

/// Serves the publicly readable bucket `nightly`.
pub(crate) fn start(limit: Option<WriteLimit>) -> WebServer {
    let bucket = Mutex::new(Bucket {
        limit,
        ..Bucket::default()
    });
    WebServer::start(move |request, _| bucket.lock().serve(&request))
}

fn md5(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(Md5::digest(bytes))
}

fn decoded(path: &str) -> String {
    percent_encoding::percent_decode_str(path)
        .decode_utf8()
        .unwrap()
        .into_owned()
}

fn xml(root: &str, content: &str) -> Vec<u8> {
    response(
        "200 OK",
        &[],
        format!("<{root}>{content}</{root}>").as_bytes(),
    )
}

fn with_headers_of(request: &Request, bytes: Vec<u8>) -> Object {
    let header = |name| request.header(name).unwrap_or_default().to_owned();
    Object {
        bytes,
        content_type: header("content-type"),
        cache_control: header("cache-control"),
        ..Object::default()
    }
}

impl Object {
    fn read(&self, request: &Request) -> Vec<u8> {
        let offset = request
            .header("range")
            .map(|range| range[6..range.len() - 1].parse().unwrap());
        let (status, body) = match offset {
            None => ("200 OK", &self.bytes[..]),
            Some(offset) if offset < self.bytes.len() => {
                ("206 Partial Content", &self.bytes[offset..])
            }
            Some(_) => return error(416, "InvalidRange"),
        };
        let headers: [&str; 5] = [
            &format!("x-goog-generation: {}", self.generation),
            &format!("x-goog-hash: crc32c=AAAAAA==,md5={}", md5(&self.bytes)),
            &format!("content-type: {}", self.content_type),
            &format!("cache-control: {}", self.cache_control),
            &format!("etag: \"{}\"", self.bytes.len()),
        ];
        let mut whole = response(status, &headers, body);
        if request.method() == "HEAD" {
            whole.truncate(whole.len() - body.len());
        }
        whole
    }
}

impl Bucket {
    fn serve(&mut self, request: &Request) -> Vec<u8> {
        let url = url::Url::parse(&format!("http://gcs{}", request.target())).unwrap();
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let path = decoded(url.path());
        let Some(name) = path
            .strip_prefix("/nightly")
            .map(|rest| rest.trim_start_matches('/'))
        else {
            return error(404, "NoSuchBucket");
        };
        match request.header("authorization") {
            Some("Bearer dummy-token") => {}
            None if ["GET", "HEAD"].contains(&request.method()) => {}
            _ => return error(401, "AuthenticationRequired"),
        }
        if request
            .header("content-md5")
            .is_some_and(|stated| stated != md5(&request.body))
        {
            return error(400, "BadDigest");
        }
        if request.method() == "PUT" && request.header("content-length").is_none() {
            return error(411, "MissingContentLength");
        }
        match (request.method(), query.get("uploadId")) {
            ("GET", _) if name.is_empty() => self.list(&query),
            ("GET" | "HEAD", _) => self
                .objects
                .get(name)
                .map_or_else(|| error(404, "NoSuchKey"), |it| it.read(request)),
            ("PUT", None) => self.put(request, name),
            ("POST", None) => {
                let id = fastrand::u64(..).to_string();
                self.uploads.insert(
                    id.clone(),
                    (with_headers_of(request, Vec::new()), BTreeMap::new()),
                );
                xml(
                    "InitiateMultipartUploadResult",
                    &format!("<UploadId>{id}</UploadId>"),
                )
            }
            ("PUT", Some(id)) => {
                self.uploads
                    .get_mut(id)
                    .unwrap()
                    .1
                    .insert(query["partNumber"].parse().unwrap(), request.body.clone());
                response("200 OK", &["etag: \"part\""], b"")
            }
            ("POST", Some(id)) => {
                let (mut object, parts) = self.uploads.remove(id).unwrap();
                object.bytes = Vec::from_iter(parts.into_values()).concat();
                self.store(name, object);
                xml("CompleteMultipartUploadResult", "<ETag>\"whole\"</ETag>")
            }
            ("DELETE", upload) if upload.is_some() || self.objects.remove(name).is_some() => {
                response("204 No Content", &[], b"")
            }
            _ => error(404, "NoSuchKey"),
        }
    }

    fn put(&mut self, request: &Request, name: &str) -> Vec<u8> {
        let mut object = with_headers_of(request, request.body.clone());
        if let Some(source) = request.header("x-goog-copy-source") {
            let Some(source) = self.objects.get(&decoded(source)["nightly/".len()..]) else {
                return error(404, "NoSuchKey");
            };
            let replaces = request.header("x-goog-metadata-directive") == Some("REPLACE");
            object = if replaces {
                with_headers_of(request, source.bytes.clone())
            } else {
                source.clone()
            };
        }
        let current = self.objects.get(name).map_or(0, |it| it.generation);
        let holds = match request
            .header("x-goog-if-generation-match")
            .map(str::parse::<u64>)
        {
            Some(Err(_)) => return error(400, "InvalidArgument"),
            Some(Ok(wanted)) => wanted == current,
            None => true,
        };
        if (holds || self.limit != Some(WriteLimit::ConditionFirst)) && self.is_too_soon(name) {
            return error(429, "SlowDown");
        }
        if !holds {
            return error(412, "PreconditionFailed");
        }
        response(
            "200 OK",
            &[&format!("x-goog-generation: {}", self.store(name, object))],
            b"",
        )
    }

    /// Counts a write, and returns whether the limit refuses it.
    fn is_too_soon(&mut self, name: &str) -> bool {
        let last = self.last_writes.get(name);
        let is_too_soon =
            self.limit.is_some() && last.is_some_and(|it| it.elapsed() < Duration::from_secs(1));
        if !is_too_soon || self.limit == Some(WriteLimit::RefusalsCount) {
            self.last_writes.insert(name.to_owned(), Instant::now());
        }
        is_too_soon
    }

    fn store(&mut self, name: &str, object: Object) -> u64 {
        self.writes += 1;
        let generation = 1_700_000_000_000_000 + self.writes;
        let modified = chrono::Utc::now().format("%FT%T%.3fZ").to_string();
        self.objects.insert(
            name.to_owned(),
            Object {
                generation,
                modified,
                ..object
            },
        );
        generation
    }

    fn list(&self, query: &HashMap<String, String>) -> Vec<u8> {
        let option = |name| query.get(name).cloned().unwrap_or_default();
        let mut matching = self
            .objects
            .range(option("continuation-token")..)
            .filter(|(name, _)| name.starts_with(&option("prefix")));
        let mut content = String::new();
        for (name, object) in matching.by_ref().take(1000) {
            let (time, size) = (&object.modified, object.bytes.len());
            write!(content, "<Contents><Key>{name}</Key><LastModified>{time}</LastModified><Size>{size}</Size></Contents>").unwrap();
        }
        if let Some((next, _)) = matching.next() {
            write!(
                content,
                "<NextContinuationToken>{next}</NextContinuationToken>"
            )
            .unwrap();
        }
        xml("ListBucketResult", &content)
    }
}
