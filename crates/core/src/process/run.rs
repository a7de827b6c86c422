//! Runs a program in a process group of its own, and streams what it prints.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use super::limit::{Exit, Limit};

#[cfg(unix)]
use super::unix::Group;
#[cfg(windows)]
use super::windows::Group;

/// How long a group has to clean up after a timeout, before it is killed.
const GRACE_AFTER_TIMEOUT: Duration = Duration::from_secs(5);
/// The same after a cancellation. All of nightwheel then has five seconds to end.
const GRACE_AFTER_CANCEL: Duration = Duration::from_secs(1);

/// How long output is still read once the group has ended. A daemon that left the group, such as a
/// compiler cache's, may hold the pipe open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// A program that has closed its output is usually about to exit, so it is polled sooner at first.
const FIRST_POLL_AFTER_CLOSE: Duration = Duration::from_micros(200);

const CHUNK_SIZE: usize = 64 << 10;
const MAX_QUEUED_CHUNKS: usize = 16;

/// Runs `command` until it exits or `limit` is reached, and then kills whatever it left running.
///
/// `output` gets its standard error, and also its standard output unless `stdout` is given.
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
    let stdout = match stdout {
        Some(stdout) => stdout,
        None => writer.try_clone()?.into(),
    };
    command.stdin(stdin).stdout(stdout).stderr(writer);
    let mut group = Group::spawn(command)?;
    let chunks = read_in_background(pipe)?;
    let exit = wait(&mut group, limit, &chunks, output)?;
    drop(group);
    drain(&chunks, output);
    Ok(exit)
}

/// Reads a pipe on another thread, until it closes or the receiver is dropped.
pub(super) fn read_in_background(mut pipe: io::PipeReader) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, chunks) = sync_channel(MAX_QUEUED_CHUNKS);
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; CHUNK_SIZE];
        // Reading a pipe fails only once its writers are gone.
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            if sender.send(buffer[..count].to_vec()).is_err() {
                return;
            }
        }
    })?;
    Ok(chunks)
}

/// Why and when a group was asked to stop.
struct StopRequest {
    reason: Exit,
    time: Instant,
}

/// Passes output on until the program exits, or has had its grace period after reaching `limit`.
fn wait(
    group: &mut Group,
    limit: &Limit,
    chunks: &Receiver<Vec<u8>>,
    output: &mut dyn FnMut(&[u8]),
) -> io::Result<Exit> {
    let mut stop_request: Option<StopRequest> = None;
    let mut pause = FIRST_POLL_AFTER_CLOSE;
    loop {
        match chunks.recv_timeout(POLL_INTERVAL) {
            Ok(chunk) => output(&chunk),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(pause);
                pause = (pause * 2).min(POLL_INTERVAL);
            }
        }
        let status = group.try_wait()?;
        if let Some(request) = &stop_request {
            if status.is_some() || request.time.elapsed() > grace_period(limit) {
                return Ok(request.reason);
            }
        } else if let Some(status) = status {
            return Ok(status.into());
        } else if let Some(reason) = limit.reached() {
            let time = Instant::now();
            stop_request = Some(StopRequest { reason, time });
            group.ask_to_stop();
        }
    }
}

fn grace_period(limit: &Limit) -> Duration {
    if limit.cancel.is_cancelled() {
        GRACE_AFTER_CANCEL
    } else {
        GRACE_AFTER_TIMEOUT
    }
}

/// Passes on the output that is still in the pipe.
fn drain(chunks: &Receiver<Vec<u8>>, output: &mut dyn FnMut(&[u8])) {
    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while let Some(time_left) = deadline.checked_duration_since(Instant::now())
        && let Ok(chunk) = chunks.recv_timeout(time_left)
    {
        output(&chunk);
    }
}
