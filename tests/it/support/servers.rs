//! Servers on loopback: a real S3, a small web server, and a proxy that misbehaves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use nightwheel::store::S3Location;

use super::{Project, Running, eventually};

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub(crate) fn await_port(port: u16) {
    eventually("a server listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

pub(crate) struct Minio {
    _server: Running,
    data: Project,
    pub(crate) port: u16,
}

impl Minio {
    /// With the bucket `nightly`, which anyone may read.
    pub(crate) fn start() -> Self {
        let (data, port) = (Project::empty(), free_port());
        let line = format!(
            "env MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on minio server --quiet --address 127.0.0.1:{port} data"
        );
        let minio = Self {
            _server: data.start(&line, "log"),
            data,
            port,
        };
        eventually("MinIO takes a bucket", || {
            minio.request("PUT", "", "").is_some()
        });
        let policy = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::nightly/*"}]}"#;
        minio.request("PUT", "?policy=", policy).unwrap();
        minio
    }

    /// A signed request for a path in the bucket.
    pub(crate) fn request(&self, method: &str, path: &str, body: &str) -> Option<String> {
        let signing = "--aws-sigv4 aws:amz:us-east-1:s3 --user testkey:testsecret -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        let data = if body.is_empty() {
            String::new()
        } else {
            format!("--data-binary '{body}'")
        };
        Some(self.data.try_sh(&format!(
            "curl -sf -X {method} {signing} {data} 'http://127.0.0.1:{}/nightly{path}'",
            self.port
        )))
        .filter(|ran| ran.code == 0)
        .map(|ran| ran.out)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/nightly/ch", self.port)
    }

    /// A project whose store is the prefix `ch`, reached through `port`.
    pub(crate) fn project(port: u16, more: &str) -> Project {
        let project = Project::empty();
        project.write("publish.toml", format!("default_variant = \"cpu\"\n[store]\nurl = \"s3://nightly/ch\"\nendpoint = \"http://127.0.0.1:{port}\"\n{more}"));
        project
    }

    pub(crate) fn location(port: u16) -> S3Location {
        S3Location {
            bucket: "nightly".into(),
            prefix: "ch/".into(),
            endpoint: Some(format!("http://127.0.0.1:{port}")),
            region: Some("us-east-1".into()),
            path_style: None,
            conditional_writes: true,
            checksums: true,
            directory_keys: true,
            // With a region and credentials given, the SDK asks no metadata service.
            credentials: Some(aws_sdk_s3::config::Credentials::new(
                "testkey",
                "testsecret",
                None,
                None,
                "test",
            )),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The request line and the headers, each ending in CRLF.
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn method(&self) -> &str {
        self.head.split(' ').next().unwrap()
    }

    /// The path and the query.
    pub(crate) fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Sends it on to another server, and gives the whole answer.
    pub(crate) fn forward(&self, port: u16) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut answer = Vec::new();
        stream
            .write_all(format!("{}connection: close\r\n\r\n", self.head).as_bytes())
            .and_then(|()| stream.write_all(&self.body))
            .ok();
        stream.read_to_end(&mut answer).ok();
        answer
    }
}

pub(crate) fn answer(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    [
        format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
            body.len()
        )
        .as_bytes(),
        body,
    ]
    .concat()
}

pub(crate) struct Web {
    pub(crate) port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Web {
    /// `respond` gets each request and how many came before it. Its bytes are sent as they are, and the connection is closed.
    pub(crate) fn start(
        respond: impl Fn(Request, usize) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
        };
        let (requests, respond) = (web.requests.clone(), Arc::new(respond));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, respond) = (requests.clone(), respond.clone());
                std::thread::spawn(move || -> Option<()> {
                    let mut reader = BufReader::new(&stream);
                    let head: String = (&mut reader)
                        .lines()
                        .map_while(Result::ok)
                        .take_while(|line| !line.is_empty())
                        .map(|line| line + "\r\n")
                        .collect();
                    let mut request = Request {
                        head,
                        body: Vec::new(),
                    };
                    request.body.resize(
                        request
                            .header("content-length")
                            .map_or(0, |length| length.parse().unwrap()),
                        0,
                    );
                    reader
                        .read_exact(&mut request.body)
                        .ok()
                        .filter(|()| !request.head.is_empty())?;
                    let mut seen = requests.lock().unwrap();
                    seen.push(Request {
                        head: request.head.clone(),
                        body: request.body.iter().copied().take(1 << 16).collect(),
                    });
                    let count = seen.len() - 1;
                    drop(seen);
                    stream.write_all(&respond(request, count)).ok()
                });
            }
        });
        web
    }

    /// The requests so far whose heads have `text`.
    pub(crate) fn seen(&self, text: &str) -> Vec<Request> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.head.contains(text))
            .cloned()
            .collect()
    }
}
