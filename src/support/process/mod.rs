//! Runs a program so that it and all that it starts end together: at a time limit, on a signal, or when this process dies.

mod mask;
#[cfg(unix)]
mod unix;
mod url_secrets;
#[cfg(windows)]
mod windows;

use std::fmt;
use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

pub use mask::{Masker, Secrets};
#[cfg(unix)]
use unix::Group;
pub(crate) use url_secrets::secrets_in_urls;
#[cfg(windows)]
use windows::Group;

use super::text;
use crate::model::Cancel;

/// How long a group has to clean up after a timeout.
const GRACE_AFTER_TIMEOUT: Duration = Duration::from_secs(5);
/// The same once the run is cancelled. All of nightwheel then has five seconds to end.
const GRACE_AFTER_CANCEL: Duration = Duration::from_secs(1);
const MAX_CAPTURED: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    /// Ended by a signal that did not come from here.
    Killed,
    TimedOut,
    Cancelled,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or(Self::Killed, Self::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Killed => f.write_str("was killed by a signal"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Limit {
    pub deadline: Instant,
    pub cancel: Cancel,
}

impl Limit {
    pub fn new(time: Duration, cancel: &Cancel) -> Self {
        Self {
            deadline: Instant::now() + time,
            cancel: cancel.clone(),
        }
    }

    pub fn reached(&self) -> Option<Exit> {
        if self.cancel.is_cancelled() {
            return Some(Exit::Cancelled);
        }
        (Instant::now() >= self.deadline).then_some(Exit::TimedOut)
    }
}

fn forward(mut pipe: io::PipeReader, chunks: &SyncSender<Vec<u8>>) {
    let mut buffer = vec![0; 1 << 16];
    // Reading a pipe fails only once its writers are gone.
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        if chunks.send(buffer[..count].to_vec()).is_err() {
            return;
        }
    }
}

/// Runs `command`, and hands what it prints to `output`: standard error always, and standard output unless `stdout` takes it.
pub fn run(
    mut command: Command,
    stdin: Stdio,
    stdout: Option<Stdio>,
    limit: &Limit,
    output: &mut dyn FnMut(&[u8]),
) -> io::Result<Exit> {
    if let Some(exit) = limit.reached() {
        return Ok(exit);
    }
    let (pipe, writer) = io::pipe()?;
    command
        .stdin(stdin)
        .stdout(stdout.map_or_else(|| writer.try_clone().map(Stdio::from), Ok)?)
        .stderr(writer);
    let mut group = Group::spawn(command)?;
    let (sender, chunks) = sync_channel(16);
    std::thread::Builder::new().spawn(move || forward(pipe, &sender))?;

    let mut stopping: Option<(Exit, Instant)> = None;
    let mut pause = Duration::from_micros(200);
    let exit = loop {
        match chunks.recv_timeout(Duration::from_millis(25)) {
            Ok(chunk) => output(&chunk),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(25));
            }
        }
        match (group.try_wait()?, stopping) {
            (Some(status), None) => break status.into(),
            (Some(_), Some((exit, _))) => break exit,
            (None, Some((exit, since))) => {
                let grace = if limit.cancel.is_cancelled() {
                    GRACE_AFTER_CANCEL
                } else {
                    GRACE_AFTER_TIMEOUT
                };
                if since.elapsed() > grace {
                    break exit;
                }
            }
            (None, None) => {
                stopping = limit
                    .reached()
                    .map(|exit| (exit, Instant::now()))
                    .inspect(|_| group.ask_to_stop());
            }
        }
    };
    drop(group);
    // A daemon that left the group, such as a compiler cache's, may hold the pipe open for ever.
    let until = Instant::now() + Duration::from_secs(1);
    while let Some(Ok(chunk)) = until
        .checked_duration_since(Instant::now())
        .map(|left| chunks.recv_timeout(left))
    {
        output(&chunk);
    }
    Ok(exit)
}

/// All that a program printed.
#[derive(Debug)]
pub struct Captured {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

/// Collects a program's output until the pipe closes, or falls silent after the program has exited.
#[expect(
    clippy::needless_pass_by_value,
    reason = "dropping the receiver is what stops a program that prints too much"
)]
fn collect(chunks: Receiver<Vec<u8>>, has_exited: &Cancel) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_CAPTURED {
        let had_exited = has_exited.is_cancelled();
        match chunks.recv_timeout(Duration::from_secs(2)) {
            Ok(chunk) => bytes.extend(chunk),
            Err(RecvTimeoutError::Timeout) if !had_exited => {}
            Err(_) => return Ok(bytes),
        }
    }
    Err(io::Error::other(
        "it printed more than the limit of 256 MiB",
    ))
}

pub fn capture(command: Command, limit: &Limit) -> io::Result<Captured> {
    capture_with_input(command, Stdio::null(), limit)
}

/// Standard output goes through a pipe. A temporary file on a full disk would lose it, and not every program notices.
pub(crate) fn capture_with_input(
    command: Command,
    stdin: Stdio,
    limit: &Limit,
) -> io::Result<Captured> {
    let (pipe, writer) = io::pipe()?;
    let (sender, chunks) = sync_channel(16);
    std::thread::Builder::new().spawn(move || forward(pipe, &sender))?;
    let (mut stderr, has_exited) = (Vec::new(), Cancel::default());
    let (exit, stdout) = std::thread::scope(|scope| {
        let collector = scope.spawn(|| collect(chunks, &has_exited));
        let exit = run(command, stdin, Some(writer.into()), limit, &mut |chunk| {
            stderr.extend(chunk.iter().take(MAX_CAPTURED - stderr.len()));
        });
        has_exited.cancel();
        (
            exit,
            collector
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let (exit, stdout) = (exit?, stdout?);
    Ok(Captured {
        exit,
        stdout: text::decode(&stdout).into_owned(),
        stderr: text::decode(&stderr).trim().to_owned(),
    })
}
