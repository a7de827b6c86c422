//! A job's log: masked as it is written, since it will be published.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::model::{Event, Events, JobId};
use crate::support::process::{Masker, Secrets};

const TAIL_LINES: usize = 20;
const LONGEST_LINE: usize = 400;
/// A build that prints for ever must not fill the disk. The last lines are kept all the same.
const LONGEST_LOG: u64 = 256 << 20;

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
    line: Vec<u8>,
    tail: VecDeque<String>,
}

impl Log {
    /// Each line goes to `events` too.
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, bytes: &[u8]) {
        let mut state = self.state();
        let shown = state.masker.push(bytes);
        self.keep(&mut state, &shown);
    }

    /// A line of nightwheel's own.
    pub fn line(&self, text: &str) {
        let start = if self.state().line.is_empty() {
            ""
        } else {
            "\n"
        };
        self.write(format!("{start}{text}\n").as_bytes());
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

    fn keep(&self, state: &mut State, bytes: &[u8]) {
        if state.written < LONGEST_LOG {
            self.append(state, bytes);
            state.written += bytes.len() as u64;
        }
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let room = LONGEST_LINE.saturating_sub(state.line.len());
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

    /// The last lines so far.
    pub fn tail(&self) -> Vec<String> {
        let mut state = self.state();
        let mut rest = state.masker.finish();
        if !rest.is_empty() || !state.line.is_empty() {
            rest.push(b'\n');
        }
        self.keep(&mut state, &rest);
        if state.written >= LONGEST_LOG || state.has_gap {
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
