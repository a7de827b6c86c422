//! Runs an HTTP server from blocking code.

use std::io;

/// Answers requests until the process ends. It blocks the calling thread.
pub fn serve(listener: std::net::TcpListener, routes: axum::Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        axum::serve(listener, routes).await
    })
}
