//! A job's log. Secrets are masked as it is written, because it will be published.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nightwheel_core::process::{Masker, Secrets};
use nightwheel_core::{Event, Events, JobId};
use parking_lot::Mutex;

const TAIL_LINES: usize = 20;
const MAX_LINE_LENGTH: usize = 400;
/// A build that prints for ever must not fill the disk. The last lines are kept all the same.
const MAX_LOG_SIZE: u64 = 256 << 20;

/// The output of one attempt at a job.
pub struct Log {
    path: PathBuf,
    job: JobId,
    events: Events,
    state: Mutex<State>,
}

struct State {
    file: fs_err::File,
    written: u64,
    /// Whether a write has failed, so that the file lacks a part.
    has_gap: bool,
    masker: Masker,
    /// The start of the line that is being written.
    line: Vec<u8>,
    tail: VecDeque<String>,
}

impl Log {
    /// Creates the file at `path`. Each line is also sent to `events`.
    pub fn create(path: &Path, job: &JobId, secrets: &Secrets, events: Events) -> io::Result<Self> {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        let state = State {
            file: fs_err::File::create(path)?,
            written: 0,
            has_gap: false,
            masker: Masker::new(secrets.clone()),
            line: Vec::new(),
            tail: VecDeque::new(),
        };
        Ok(Self {
            path: path.to_owned(),
            job: job.clone(),
            events,
            state: Mutex::new(state),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Hides these values too, from here on.
    pub(super) fn hide(&self, secrets: &Secrets) {
        let mut state = self.state.lock();
        let shown = state.masker.add(secrets);
        self.record(&mut state, &shown);
    }

    /// Appends a step's output.
    pub fn write(&self, bytes: &[u8]) {
        let mut state = self.state.lock();
        let shown = state.masker.push(bytes);
        self.record(&mut state, &shown);
    }

    /// Appends a line from nightwheel itself.
    pub fn line(&self, text: &str) {
        let start = if self.state.lock().line.is_empty() {
            ""
        } else {
            "\n"
        };
        self.write(format!("{start}{text}\n").as_bytes());
    }

    /// Like [`Self::line`], for a line that says nothing about a failure, and so stays out of the tail.
    pub fn note(&self, text: &str) {
        let tail = self.tail();
        self.line(text);
        self.tail();
        self.state.lock().tail = tail.into();
    }

    /// A log that cannot be written is no reason to stop a build, but the gap is reported and marked.
    fn append(&self, state: &mut State, bytes: &[u8]) {
        if let Err(error) = state.file.write_all(bytes)
            && !std::mem::replace(&mut state.has_gap, true)
        {
            self.events
                .warn(format!("the log of {} is incomplete: {error}", self.job));
        }
    }

    /// Writes masked bytes to the file, and each whole line among them to the events and the tail.
    fn record(&self, state: &mut State, bytes: &[u8]) {
        if state.written < MAX_LOG_SIZE {
            self.append(state, bytes);
            state.written += bytes.len() as u64;
        }
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let room = MAX_LINE_LENGTH.saturating_sub(state.line.len());
            state.line.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") || piece.ends_with(b"\r") {
                let line = console::strip_ansi_codes(&String::from_utf8_lossy(&state.line))
                    .trim_end()
                    .replace(|c: char| c.is_control(), " ");
                state.line.clear();
                if !line.is_empty() {
                    self.events.send(Event::Output {
                        job: self.job.clone(),
                        line: line.clone(),
                    });
                    state.tail.push_back(line);
                    state
                        .tail
                        .drain(..state.tail.len().saturating_sub(TAIL_LINES));
                }
            }
        }
    }

    /// Writes out whatever the masker is holding back, and returns the last lines.
    pub fn tail(&self) -> Vec<String> {
        let mut state = self.state.lock();
        let mut rest = state.masker.finish();
        if !rest.is_empty() || !state.line.is_empty() {
            rest.push(b'\n');
        }
        self.record(&mut state, &rest);
        if state.written >= MAX_LOG_SIZE || state.has_gap {
            let why = if state.has_gap {
                "a part of the log could not be written"
            } else {
                "the log is past its limit"
            };
            let end = format!(
                "\n[{why}; its last lines follow]\n{}\n",
                Vec::from(state.tail.clone()).join("\n")
            );
            self.append(&mut state, end.as_bytes());
        }
        state.tail.iter().cloned().collect()
    }
}
