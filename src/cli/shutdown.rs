//! Ends the process within five seconds of a signal or a deadline, whatever it is waiting for.
//!
//! The store is safe against a kill at any instant, and steps die with this process. So a forced
//! exit only loses the record of why the unfinished jobs stopped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Once};
use std::time::Duration;

use crate::model::{Cancel, Events, Explanation};
use crate::ops::{self, Context, NightReport};
use crate::planner::{Plan, PublishRequest};

/// How long the work has to stop by itself.
const GRACE: Duration = Duration::from_millis(4500);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// Listens for SIGINT and SIGTERM.
pub(super) struct Signals {
    cancel: Cancel,
    events: Events,
    /// Whether the command watches `cancel`.
    is_graceful: Arc<AtomicBool>,
    listening: Once,
}

impl Signals {
    pub(super) fn new(cancel: &Cancel, events: &Events) -> Self {
        Self {
            cancel: cancel.clone(),
            events: events.clone(),
            is_graceful: Arc::default(),
            listening: Once::new(),
        }
    }

    /// The first process of a container ignores any signal that it does not handle.
    pub(super) fn handle_if_init(&self) -> std::io::Result<()> {
        if std::process::id() == 1 {
            self.listen()
        } else {
            Ok(())
        }
    }

    /// From here on, a first signal asks the work to stop, and a second ends the process.
    pub(super) fn stop_gracefully(&self) -> std::io::Result<()> {
        self.is_graceful.store(true, Ordering::SeqCst);
        self.listen()
    }

    fn listen(&self) -> std::io::Result<()> {
        let mut result = Ok(());
        self.listening.call_once(|| result = self.spawn_listener());
        result
    }

    fn spawn_listener(&self) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let _inside = runtime.enter();
        #[cfg(unix)]
        let mut signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            ]
        };
        #[cfg(windows)]
        let mut signals = [tokio::signal::windows::ctrl_c()?];
        let cancel = self.cancel.clone();
        let events = self.events.clone();
        let is_graceful = self.is_graceful.clone();
        let listen = async move {
            let mut next_signal = async || {
                futures::future::select_all(
                    signals.iter_mut().map(|signal| Box::pin(signal.recv())),
                )
                .await;
            };
            next_signal().await;
            if is_graceful.load(Ordering::SeqCst) {
                events.note(
                    "stopping: finished jobs are kept. A second signal ends the process at once",
                );
                cancel.cancel();
                if tokio::time::timeout(GRACE, next_signal()).await.is_err() {
                    exit_with(&events, "the run did not stop in time, and was ended");
                }
            }
            std::process::exit(1)
        };
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(listen))
            .map(drop)
    }
}

/// Publishes a night, which stops by itself at its deadline. Ends the process if it does not.
pub(super) fn publish_within_deadline(
    context: &Context,
    plan: &Plan,
    request: &PublishRequest,
) -> Result<NightReport, ops::Error> {
    let (working, until_done) = channel::<()>();
    std::thread::scope(|scope| {
        if let Some(deadline) = context.deadline() {
            scope.spawn(move || {
                if until_done.recv_timeout(deadline + GRACE) == Err(RecvTimeoutError::Timeout) {
                    let message = "the night's deadline passed, and the run did not stop in time";
                    exit_with(&context.events, message);
                }
            });
        }
        let _working = working;
        ops::publish(context, plan, request)
    })
}

fn exit_with(events: &Events, message: &str) -> ! {
    let hint = "nothing is lost; the next run finishes what this one left";
    events.error(Explanation::new(message, hint).to_text());
    // Standard error may be what is blocked.
    let events = events.clone();
    Cancel::default()
        .with_deadline(Some(FLUSH_TIMEOUT))
        .race(move || events.flush());
    std::process::exit(1)
}
