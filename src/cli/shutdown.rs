//! Ends the process within five seconds of a signal or a deadline, whatever it is waiting for.
//!
//! The store is safe against a kill at any instant, and steps die with this process. So a forced
//! exit only loses the record of why the unfinished jobs stopped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use nightwheel_build::plan::{Plan, PublishRequest};
use nightwheel_core::{Cancel, Events, Explanation};
use nightwheel_ops::{self as ops, Context, NightReport};

/// How long the work has to stop by itself.
const GRACE: Duration = Duration::from_millis(4500);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// Listens for the signals that ask a program to stop.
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
        let mut signals = stop_signals()?;
        let cancel = self.cancel.clone();
        let events = self.events.clone();
        let is_graceful = self.is_graceful.clone();
        let listen = async move {
            signals.next().await;
            if is_graceful.load(Ordering::SeqCst) {
                events.note(
                    "stopping: finished jobs are kept. A second signal ends the process at once",
                );
                cancel.cancel();
                if tokio::time::timeout(GRACE, signals.next()).await.is_err() {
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

/// Returns a stream with an item for each SIGINT and SIGTERM.
#[cfg(unix)]
fn stop_signals() -> std::io::Result<impl Stream<Item = ()> + Unpin + Send> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(stream::select(
        stream::poll_fn(move |context| interrupt.poll_recv(context)),
        stream::poll_fn(move |context| terminate.poll_recv(context)),
    ))
}

/// Returns a stream with an item for each Ctrl-C and Ctrl-Break, and for when the console is closed or
/// the system shuts down. After those two, Windows allows five seconds.
#[cfg(windows)]
fn stop_signals() -> std::io::Result<impl Stream<Item = ()> + Unpin + Send> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

    let (mut interrupt, mut terminate) = (ctrl_c()?, ctrl_break()?);
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(stream::select_all([
        stream::poll_fn(move |context| interrupt.poll_recv(context)).boxed(),
        stream::poll_fn(move |context| terminate.poll_recv(context)).boxed(),
        stream::poll_fn(move |context| close.poll_recv(context)).boxed(),
        stream::poll_fn(move |context| shutdown.poll_recv(context)).boxed(),
    ]))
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
