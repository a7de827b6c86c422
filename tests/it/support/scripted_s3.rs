//! An S3 server over objects in memory, with a hook on each request.
//!
//! MinIO shows that nightwheel speaks S3. This server is for tests that run thousands of times from
//! one state, and so must copy and inspect a whole bucket at no cost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use nightwheel::model::{Digest, Key};

use super::memory::Objects;
use super::servers::{Request, Web, answer};

/// Gets a request and a function that serves it, and returns the bytes to answer with.
pub(crate) type Hook = Arc<dyn Fn(&Request, &dyn Fn() -> Vec<u8>) -> Vec<u8> + Send + Sync>;

#[derive(Default)]
struct Bucket {
    objects: Objects,
    /// The one part of each multipart copy, by upload id.
    uploads: HashMap<String, Vec<u8>>,
}

/// Serves the prefix `ch/` of the bucket `nightly`.
pub(crate) struct ScriptedS3 {
    pub(crate) port: u16,
    bucket: Arc<Mutex<Bucket>>,
    hook: Arc<Mutex<Option<Hook>>>,
}

impl ScriptedS3 {
    pub(crate) fn start() -> Self {
        let (bucket, hook) = (
            Arc::<Mutex<Bucket>>::default(),
            Arc::<Mutex<Option<Hook>>>::default(),
        );
        let (shared_bucket, shared_hook) = (bucket.clone(), hook.clone());
        let web = Web::start(move |request, _| {
            let serve = || shared_bucket.lock().unwrap().serve(&request);
            let hook = shared_hook.lock().unwrap().clone();
            hook.map_or_else(serve, |hook| hook(&request, &serve))
        });
        Self {
            port: web.port,
            bucket,
            hook,
        }
    }

    pub(crate) fn objects(&self) -> Objects {
        self.bucket.lock().unwrap().objects.clone()
    }

    pub(crate) fn edit(&self, change: impl FnOnce(&mut Objects)) {
        change(&mut self.bucket.lock().unwrap().objects);
    }

    pub(crate) fn set_hook(&self, hook: Option<Hook>) {
        *self.hook.lock().unwrap() = hook;
    }
}

pub(crate) fn s3_error(status: u16, code: &str) -> Vec<u8> {
    answer(
        &format!("{status} X"),
        "",
        format!("<Error><Code>{code}</Code></Error>").as_bytes(),
    )
}

fn etag(bytes: &[u8]) -> String {
    format!("\"{}\"", Digest::of(bytes).short())
}

fn key_of(path: &str) -> Key {
    let path = percent_encoding::percent_decode_str(path)
        .decode_utf8()
        .unwrap();
    path.split_once("nightly/ch/")
        .map_or("", |(_, key)| key)
        .parse()
        .unwrap()
}

fn xml(root: &str, content: &str) -> Vec<u8> {
    answer(
        "200 OK",
        "",
        format!("<{root}>{content}</{root}>").as_bytes(),
    )
}

impl Bucket {
    fn serve(&mut self, request: &Request) -> Vec<u8> {
        let url = url::Url::parse(&format!("http://s3{}", request.target())).unwrap();
        let (key, query) = (
            key_of(url.path()),
            url.query_pairs().into_owned().collect::<HashMap<_, _>>(),
        );
        let stored = self.objects.get(&key).map(|(bytes, _)| bytes.clone());
        match (request.method(), query.get("uploadId"), stored) {
            ("GET", ..) if query.contains_key("list-type") => self.list(&query["prefix"]),
            ("GET", ..) if query.contains_key("uploads") => xml("ListMultipartUploadsResult", ""),
            ("GET", None, Some(bytes)) => {
                answer("200 OK", &format!("etag: {}\r\n", etag(&bytes)), &bytes)
            }
            ("HEAD", None, Some(bytes)) => {
                let headers = format!(
                    "etag: {}\r\ncontent-type: {}\r\ncache-control: {}\r\n",
                    etag(&bytes),
                    key.content_type(),
                    key.cache_control()
                );
                let whole = answer("200 OK", &headers, &bytes);
                whole[..whole.len() - bytes.len()].to_vec()
            }
            ("PUT", None, _) => match self.write(request, key, request.body.clone()) {
                Ok(tag) => answer("200 OK", &format!("etag: {tag}\r\n"), b""),
                Err(refusal) => refusal,
            },
            ("POST", None, _) => xml(
                "InitiateMultipartUploadResult",
                &format!("<UploadId>{}</UploadId>", fastrand::u64(..)),
            ),
            ("PUT", Some(id), _) => match self
                .objects
                .get(&key_of(request.header("x-amz-copy-source").unwrap()))
            {
                Some((bytes, _)) => {
                    self.uploads.insert(id.clone(), bytes.clone());
                    xml("CopyPartResult", &format!("<ETag>{}</ETag>", etag(bytes)))
                }
                None => s3_error(404, "NoSuchKey"),
            },
            ("POST", Some(id), _) => match self
                .uploads
                .remove(id)
                .map(|bytes| self.write(request, key, bytes))
            {
                Some(Ok(tag)) => xml(
                    "CompleteMultipartUploadResult",
                    &format!("<ETag>{tag}</ETag>"),
                ),
                Some(Err(refusal)) => refusal,
                None => s3_error(404, "NoSuchUpload"),
            },
            ("DELETE", upload, _) => {
                if upload.is_none() {
                    self.objects.remove(&key);
                }
                answer("204 No Content", "", b"")
            }
            ("HEAD", ..) => answer("404 Not Found", "", b""),
            _ => s3_error(404, "NoSuchKey"),
        }
    }

    fn write(&mut self, request: &Request, key: Key, bytes: Vec<u8>) -> Result<String, Vec<u8>> {
        let stored = self.objects.get(&key).map(|(bytes, _)| etag(bytes));
        match (
            request.header("if-match"),
            request.header("if-none-match"),
            stored,
        ) {
            (Some(_), _, None) => Err(s3_error(404, "NoSuchKey")),
            (Some(wanted), _, Some(tag)) if wanted != tag => {
                Err(s3_error(412, "PreconditionFailed"))
            }
            (_, Some(_), Some(_)) => Err(s3_error(412, "PreconditionFailed")),
            _ => {
                let tag = etag(&bytes);
                self.objects.insert(key, (bytes, chrono::Utc::now()));
                Ok(tag)
            }
        }
    }

    fn list(&self, prefix: &str) -> Vec<u8> {
        let entries = self
            .objects
            .iter()
            .filter(|(key, _)| format!("ch/{key}").starts_with(prefix))
            .map(|(key, (_, time))| {
                format!(
                    "<Contents><Key>ch/{key}</Key><LastModified>{}</LastModified></Contents>",
                    time.format("%FT%TZ")
                )
            });
        xml(
            "ListBucketResult",
            &format!(
                "<IsTruncated>false</IsTruncated>{}",
                entries.collect::<Vec<_>>().concat()
            ),
        )
    }
}
