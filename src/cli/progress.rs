//! Shows events on standard error: as progress bars on a terminal, and as plain lines elsewhere.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::printable;
use crate::model::{BestEffort, Event, Events, JobId, Span, Stage};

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
    std::thread::spawn(move || receiver.into_iter().for_each(|event| progress.show(event)));
    events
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
