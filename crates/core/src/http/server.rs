//! Runs an HTTP server from blocking code, with bounds on what a client can make it hold.

use std::io;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio_io_timeout::TimeoutStream;

use crate::BestEffort;

/// A client that for this long takes no data, or sends no request, is dropped.
const CLIENT_TIMEOUT: Duration = Duration::from_mins(1);
/// The longest request head. No more of a response is fetched while this much of it waits to be sent.
const BUFFER_BYTES: usize = 16 << 10;
const MAX_BLOCKING_THREADS: usize = 64;
/// Accepting fails while the process is out of file descriptors, which passes when clients are dropped.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Answers requests until the process ends. It blocks the calling thread.
pub fn serve(listener: std::net::TcpListener, routes: &axum::Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()?;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .max_buf_size(BUFFER_BYTES);
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(CLIENT_TIMEOUT));
            let service = TowerToHyperService::new(routes.clone());
            let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
            tokio::spawn(async {
                connection
                    .await
                    .best_effort("the client has left or was dropped");
            });
        }
    })
}

/// Lets the process open as many files as the system allows. Each download takes two, and the usual limit is 1,024.
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).best_effort("fewer clients are then served at once");
    }
}
