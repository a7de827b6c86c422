//! Runs a program and returns what it printed, as text.

use std::io;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::limit::{Exit, Limit};
use super::run::{read_in_background, run};
use crate::{parallel, text};

/// More standard output than this is an error.
const MAX_CAPTURED: usize = 64 << 20;
/// More standard error than this is dropped.
const MAX_STDERR: usize = 1 << 20;

/// How long the pipe may be silent after the program has exited, if something still holds it open.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2);

/// How a program ended, and all that it printed.
#[derive(Debug)]
pub struct Captured {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error, without leading and trailing whitespace.
    pub stderr: String,
}

/// Runs `command` with no input. A failure of the program itself is in [`Captured::exit`].
pub fn capture(command: Command, limit: &Limit) -> io::Result<Captured> {
    capture_with_input(command, Stdio::null(), limit)
}

/// Like [`capture`], with `stdin` as the program's input.
pub fn capture_with_input(command: Command, stdin: Stdio, limit: &Limit) -> io::Result<Captured> {
    // A temporary file would lose output on a full disk, and not every program notices that.
    let (pipe, writer) = io::pipe()?;
    let chunks = read_in_background(pipe)?;
    let has_exited = AtomicBool::new(false);
    let mut stderr = Vec::new();
    let mut on_stderr = |chunk: &[u8]| {
        let room = MAX_STDERR - stderr.len();
        stderr.extend(chunk.iter().take(room));
    };
    let (exit, stdout) = std::thread::scope(|scope| {
        let collector = scope.spawn(|| collect(chunks, &has_exited));
        let exit = run(command, stdin, Some(writer.into()), limit, &mut on_stderr);
        has_exited.store(true, Ordering::SeqCst);
        (exit, parallel::join(collector))
    });
    Ok(Captured {
        exit: exit?,
        stdout: text::decode(&stdout?).into_owned(),
        stderr: text::decode(&stderr).trim().to_owned(),
    })
}

/// Collects output until the pipe closes, or falls silent after the program has exited.
#[expect(
    clippy::needless_pass_by_value,
    reason = "dropping the receiver is what stops a program that prints too much"
)]
fn collect(chunks: Receiver<Vec<u8>>, has_exited: &AtomicBool) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_CAPTURED {
        let was_running = !has_exited.load(Ordering::SeqCst);
        match chunks.recv_timeout(SILENCE_TIMEOUT) {
            Ok(chunk) => bytes.extend(chunk),
            Err(RecvTimeoutError::Timeout) if was_running => {}
            Err(_) => return Ok(bytes),
        }
    }
    Err(io::Error::other("it printed more than the limit of 64 MiB"))
}
