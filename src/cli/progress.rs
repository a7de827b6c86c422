//! Shows events on standard error: as progress bars on a terminal, and as plain lines elsewhere.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use nightwheel_core::{BestEffort, Event, Events, JobId, Span, Stage};

use super::output::printable;

const MAX_BACKLOG_BYTES: usize = 16 << 20;

/// How much to show, and how.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) quiet: bool,
    pub(super) verbose: bool,
    pub(super) allow_bars: bool,
}

struct Progress {
    quiet: bool,
    verbose: bool,
    /// The progress bars, if they are shown.
    live: Option<MultiProgress>,
    bars: HashMap<JobId, ProgressBar>,
}

/// Starts the thread that shows events, and returns their sender.
pub(super) fn start(options: Options) -> Events {
    let Options {
        quiet,
        verbose,
        allow_bars,
    } = options;
    let (events, receiver) = Events::channel();
    let live = (std::io::stderr().is_terminal() && !quiet && allow_bars)
        .then(MultiProgress::new)
        .filter(|live| !live.is_hidden());
    let mut progress = Progress {
        quiet,
        verbose,
        live,
        bars: HashMap::new(),
    };
    let backlog = Arc::new(AtomicUsize::new(0));
    let admitted = admit(receiver, backlog.clone());
    std::thread::spawn(move || {
        for event in admitted {
            backlog.fetch_sub(weight(&event), Ordering::Relaxed);
            progress.show(event);
        }
    });
    events
}

/// Passes events on, but drops the lines of logs while too many wait to be shown. `backlog` is their weight.
///
/// Waiting for standard error instead would let a slow reader hold up builds and their timeouts.
fn admit(events: Receiver<Event>, backlog: Arc<AtomicUsize>) -> Receiver<Event> {
    let (sender, admitted) = channel();
    let send = move |event| sender.send(event).best_effort("the process is ending");
    std::thread::spawn(move || {
        let mut dropped: u64 = 0;
        for event in events {
            let weight = weight(&event);
            // Once lines are dropped, the reader has to catch up before more are shown, so that gaps are few.
            let limit = if dropped > 0 {
                MAX_BACKLOG_BYTES / 2
            } else {
                MAX_BACKLOG_BYTES
            };
            if weight > 0 && backlog.load(Ordering::Relaxed) > limit {
                dropped += 1;
                continue;
            }
            if dropped > 0 {
                let count = std::mem::take(&mut dropped);
                send(Event::Detail(format!(
                    "{count} lines came too fast to be shown here; a job's log has all of its own"
                )));
            }
            backlog.fetch_add(weight, Ordering::Relaxed);
            send(event);
        }
    });
    admitted
}

/// Returns about how much memory an event takes, if it is one that others can cause without end.
fn weight(event: &Event) -> usize {
    match event {
        Event::Output { line: text, .. } | Event::Note(text) => text.len() + 2 * size_of::<Event>(),
        _ => 0,
    }
}

impl Progress {
    fn line(&self, label: impl std::fmt::Display, text: &str) {
        let print = || {
            writeln!(std::io::stderr(), "{label}{}", printable(text))
                .best_effort("there is nowhere left to report it");
        };
        match &self.live {
            Some(live) => live.suspend(print),
            None => print(),
        }
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::Error(text) => self.line(style("error: ").for_stderr().red().bold(), &text),
            Event::Flush(done) => drop(done),
            _ if self.quiet => {}
            Event::Warning(text) => {
                self.line(style("warning: ").for_stderr().yellow().bold(), &text);
            }
            Event::Note(text) => self.line("", &text),
            Event::Detail(text) if self.verbose && !text.is_empty() => self.line("", &text),
            Event::Output { job, line } if self.verbose => self.line(format!("{job} | "), &line),
            Event::Output { job, line } => {
                if let Some(bar) = self.bars.get(&job) {
                    bar.set_message(line);
                }
            }
            Event::Detail(_) => {}
            Event::Stage { job, stage } => self.stage(job, stage),
            Event::Finished {
                job,
                outcome,
                seconds,
            } => {
                if let Some(bar) = self.bars.remove(&job) {
                    bar.finish_and_clear();
                }
                self.line(
                    format!("{job}: "),
                    &format!("{outcome} in {}", Span::rounded(seconds)),
                );
            }
        }
    }

    fn stage(&mut self, job: JobId, stage: Stage) {
        let Some(live) = &self.live else {
            return self.line(format!("{job}: "), &stage.to_string());
        };
        let prefix = format!("{job} {stage:7}");
        let bar = self.bars.entry(job).or_insert_with(|| {
            let look =
                ProgressStyle::with_template("{spinner} {prefix} {elapsed:>4} {wide_msg:.dim}")
                    .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = live.add(ProgressBar::new_spinner().with_style(look));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        bar.set_prefix(prefix);
    }
}
