//! A small HTTP server on loopback, which a test can use as a mock or as a faulty proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::process::eventually;

/// How much of each request's body the server remembers.
const MAX_RECORDED_BODY: usize = 1 << 16;

pub(crate) fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub(crate) fn wait_for_port(port: u16) {
    eventually("the server listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The request line and the headers, each ending in CRLF.
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Request {
    /// Returns `None` if the client hung up before it had sent a whole request.
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head: String = lines
            .take_while(|line| !line.is_empty())
            .map(|line| line + "\r\n")
            .collect();
        if head.is_empty() {
            return None;
        }
        let mut request = Self {
            head,
            body: Vec::new(),
        };
        if let Some(length) = request.header("content-length") {
            request.body = vec![0; length.parse().unwrap()];
            reader.read_exact(&mut request.body).ok()?;
        } else if request.header("transfer-encoding") == Some("chunked") {
            let body = read_chunks(&mut reader)?;
            request.remove_header("transfer-encoding");
            request.set_header("content-length", &body.len().to_string());
            request.body = body;
        }
        Some(request)
    }

    pub(crate) fn method(&self) -> &str {
        self.head.split(' ').next().unwrap()
    }

    /// Returns the path and the query.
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

    fn remove_header(&mut self, name: &str) {
        let is_other = |line: &&str| !line.to_ascii_lowercase().starts_with(&format!("{name}:"));
        self.head = self.head.split_inclusive("\r\n").filter(is_other).collect();
    }

    /// `name` is in lower case.
    pub(crate) fn set_header(&mut self, name: &str, value: &str) {
        self.remove_header(name);
        self.head = format!("{}{name}: {value}\r\n", self.head);
    }

    /// Sends the request on to another server, and returns its whole response.
    pub(crate) fn forward(&self, port: u16) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head = format!("{}connection: close\r\n\r\n", self.head);
        // The server may respond and hang up before it has read the body.
        stream
            .write_all(head.as_bytes())
            .and_then(|()| stream.write_all(&self.body))
            .ok();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).ok();
        bytes
    }
}

/// Reads a body that is sent in chunks, as git sends a large push.
fn read_chunks(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        reader.read_line(&mut line).ok()?;
        let length = usize::from_str_radix(line.trim(), 16).ok()?;
        let mut chunk = vec![0; length + 2];
        reader.read_exact(&mut chunk).ok()?;
        if length == 0 {
            return Some(body);
        }
        body.extend(&chunk[..length]);
    }
}

/// Returns the bytes of an HTTP response. Each of `headers` is a line such as `etag: "1"`.
pub(crate) fn response(status: &str, headers: &[&str], body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let mut head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n");
    for header in headers {
        head += header;
        head += "\r\n";
    }
    [head.as_bytes(), b"\r\n", body].concat()
}

/// Serves one request on each connection, and records the requests.
pub(crate) struct WebServer {
    pub(crate) port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl WebServer {
    /// `respond` gets each request and the number of requests before it. The bytes that it returns
    /// are sent as they are, so an empty vector drops the connection.
    pub(crate) fn start(
        respond: impl Fn(Request, usize) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        let handle = Arc::new(move |mut stream: TcpStream| {
            if let Some(request) = Request::read(&stream) {
                let index = record(&mut requests.lock(), &request);
                // The client may have given up.
                stream.write_all(&respond(request, index)).ok();
            }
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let handle = handle.clone();
                std::thread::spawn(move || handle(stream));
            }
        });
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Returns the requests so far whose request line or headers contain `text`.
    pub(crate) fn requests_with(&self, text: &str) -> Vec<Request> {
        let mut requests = self.requests.lock().clone();
        requests.retain(|request| request.head.contains(text));
        requests
    }
}

/// Adds a request to the list, and returns its index.
fn record(requests: &mut Vec<Request>, request: &Request) -> usize {
    let length = request.body.len().min(MAX_RECORDED_BODY);
    requests.push(Request {
        head: request.head.clone(),
        body: request.body[..length].to_vec(),
    });
    requests.len() - 1
}
