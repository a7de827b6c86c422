//! An S3 server over objects in memory, with a hook on each request.
//!
//! The tests with MinIO show that nightwheel speaks S3. This server is for tests that run thousands
//! of times from one state, and so must copy and inspect a whole bucket cheaply.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use nightwheel_core::{Digest, Key};
use parking_lot::Mutex;

use super::memory_store::{Object, Objects};
use super::web::{Request, WebServer, response};

/// Takes a request and a function that serves it as usual, and returns the response to send.
type Hook = dyn Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync;

#[derive(Default)]
struct Bucket {
    objects: Objects,
    /// The one part of each multipart copy, by upload id.
    uploads: HashMap<String, Vec<u8>>,
}

/// Serves the prefix `ch/` of the bucket `nightly`.
pub(crate) struct FakeS3 {
    pub(crate) port: u16,
    bucket: Arc<Mutex<Bucket>>,
    hook: Arc<Mutex<Option<Arc<Hook>>>>,
}

impl FakeS3 {
    pub(crate) fn start() -> Self {
        let bucket = Arc::<Mutex<Bucket>>::default();
        let hook = Arc::<Mutex<Option<Arc<Hook>>>>::default();
        let server = WebServer::start({
            let bucket = bucket.clone();
            let hook = hook.clone();
            move |request, _| {
                let serve = || bucket.lock().serve(&request);
                let hook = hook.lock().clone();
                match hook {
                    Some(hook) => hook(&request, &serve),
                    None => serve(),
                }
            }
        });
        Self {
            port: server.port,
            bucket,
            hook,
        }
    }

    pub(crate) fn objects(&self) -> Objects {
        self.bucket.lock().objects.clone()
    }

    pub(crate) fn edit(&self, change: impl FnOnce(&mut Objects)) {
        change(&mut self.bucket.lock().objects);
    }

    pub(crate) fn set_hook(
        &self,
        hook: impl Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync + 'static,
    ) {
        *self.hook.lock() = Some(Arc::new(hook));
    }

    /// Returns the bucket as it was after each request of `run`. Those are the states in which a kill could have left it.
    pub(crate) fn states_during(&self, run: impl FnOnce()) -> Vec<Objects> {
        let states = Arc::new(Mutex::new(Vec::new()));
        self.set_hook({
            let (bucket, states) = (self.bucket.clone(), states.clone());
            move |_, serve| {
                let mut states = states.lock();
                let response = serve();
                states.push(bucket.lock().objects.clone());
                response
            }
        });
        run();
        self.clear_hook();
        std::mem::take(&mut states.lock())
    }

    pub(crate) fn clear_hook(&self) {
        *self.hook.lock() = None;
    }
}

/// Returns an error response in S3's format.
pub(crate) fn s3_error(status: u16, code: &str) -> Vec<u8> {
    let body = format!("<Error><Code>{code}</Code></Error>");
    response(&format!("{status} X"), &[], body.as_bytes())
}

fn xml_response(root: &str, content: &str) -> Vec<u8> {
    let body = format!("<{root}>{content}</{root}>");
    response("200 OK", &[], body.as_bytes())
}

fn head_response(key: &Key, bytes: &[u8]) -> Vec<u8> {
    let headers: [&str; 3] = [
        &format!("etag: {}", etag(bytes)),
        &format!("content-type: {}", key.content_type()),
        &format!("cache-control: {}", key.cache_control()),
    ];
    let mut whole = response("200 OK", &headers, bytes);
    whole.truncate(whole.len() - bytes.len());
    whole
}

fn etag(bytes: &[u8]) -> String {
    format!(r#""{}""#, Digest::of(bytes).short())
}

fn key_of(path: &str) -> Key {
    let path = percent_encoding::percent_decode_str(path);
    let path = path.decode_utf8().unwrap();
    let key = path.split_once("nightly/ch/").map_or("", |(_, key)| key);
    key.parse().unwrap()
}

impl Bucket {
    fn serve(&mut self, request: &Request) -> Vec<u8> {
        let url = url::Url::parse(&format!("http://s3{}", request.target())).unwrap();
        let key = key_of(url.path());
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let stored = self.objects.get(&key).map(|object| object.bytes.clone());
        match (request.method(), query.get("uploadId"), stored) {
            ("GET", ..) if query.contains_key("list-type") => self.list(&query["prefix"]),
            ("GET", ..) if query.contains_key("uploads") => {
                xml_response("ListMultipartUploadsResult", "")
            }
            ("GET", None, Some(bytes)) => {
                response("200 OK", &[&format!("etag: {}", etag(&bytes))], &bytes)
            }
            ("HEAD", None, Some(bytes)) => head_response(&key, &bytes),
            ("HEAD", ..) => response("404 Not Found", &[], b""),
            ("PUT", None, _) => match self.write(request, key, request.body.clone()) {
                Ok(etag) => response("200 OK", &[&format!("etag: {etag}")], b""),
                Err(refusal) => refusal,
            },
            ("POST", None, _) => xml_response(
                "InitiateMultipartUploadResult",
                &format!("<UploadId>{}</UploadId>", fastrand::u64(..)),
            ),
            ("PUT", Some(upload), _) => self.copy_part(request, upload),
            ("POST", Some(upload), _) => self.complete_upload(request, key, upload),
            ("DELETE", upload, _) => {
                if upload.is_none() {
                    self.objects.remove(&key);
                }
                response("204 No Content", &[], b"")
            }
            _ => s3_error(404, "NoSuchKey"),
        }
    }

    fn copy_part(&mut self, request: &Request, upload: &str) -> Vec<u8> {
        let source = key_of(request.header("x-amz-copy-source").unwrap());
        let Some(Object { bytes, .. }) = self.objects.get(&source) else {
            return s3_error(404, "NoSuchKey");
        };
        self.uploads.insert(upload.to_owned(), bytes.clone());
        xml_response("CopyPartResult", &format!("<ETag>{}</ETag>", etag(bytes)))
    }

    fn complete_upload(&mut self, request: &Request, key: Key, upload: &str) -> Vec<u8> {
        let Some(bytes) = self.uploads.remove(upload) else {
            return s3_error(404, "NoSuchUpload");
        };
        match self.write(request, key, bytes) {
            Ok(etag) => xml_response(
                "CompleteMultipartUploadResult",
                &format!("<ETag>{etag}</ETag>"),
            ),
            Err(refusal) => refusal,
        }
    }

    /// Returns the new ETag, or the error response if the request's condition fails.
    fn write(&mut self, request: &Request, key: Key, bytes: Vec<u8>) -> Result<String, Vec<u8>> {
        let current = self.objects.get(&key).map(|object| etag(&object.bytes));
        if let Some(expected) = request.header("if-match") {
            match &current {
                None => return Err(s3_error(404, "NoSuchKey")),
                Some(etag) if etag != expected => return Err(s3_error(412, "PreconditionFailed")),
                Some(_) => {}
            }
        }
        if request.header("if-none-match").is_some() && current.is_some() {
            return Err(s3_error(412, "PreconditionFailed"));
        }
        let etag = etag(&bytes);
        let modified = chrono::Utc::now();
        self.objects.insert(key, Object { bytes, modified });
        Ok(etag)
    }

    fn list(&self, prefix: &str) -> Vec<u8> {
        let mut content = String::from("<IsTruncated>false</IsTruncated>");
        for (key, object) in &self.objects {
            let key = format!("ch/{key}");
            if key.starts_with(prefix) {
                let time = object.modified.format("%FT%TZ");
                let fields = format!("<Key>{key}</Key><LastModified>{time}</LastModified>");
                write!(content, "<Contents>{fields}</Contents>").unwrap();
            }
        }
        xml_response("ListBucketResult", &content)
    }
}
