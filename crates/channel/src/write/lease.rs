//! Leases, which keep two machines from building the same job.
//!
//! They only save work. The ledger stays correct without them, because a job's first success wins.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;

use nightwheel_core::{BestEffort, Clock, JobId, Key, Night, Span, Timestamp};
use nightwheel_store::{Condition, ETag, Store, Written};
use serde::{Deserialize, Serialize};

use crate::site::json;
use crate::{Channel, Error};

/// The contents of a lease in the store.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Holder {
    /// A random number that identifies one claim.
    id: u64,
    host: String,
    expires: Timestamp,
}

impl Holder {
    /// Returns the path of a file that the holder keeps locked. If the holder dies, a run on the
    /// same machine sees that and need not wait for the lease to expire.
    fn lock_path(&self) -> PathBuf {
        std::env::temp_dir().join(format!("nightwheel-{:016x}.lease", self.id))
    }

    /// Returns `None` if the file cannot be created or locked. Others then wait for the expiry.
    fn create_lock_file(&self) -> Option<File> {
        let file = File::create_new(self.lock_path()).ok()?;
        file.lock().ok()?;
        Some(file)
    }

    fn remove_lock_file(&self) {
        std::fs::remove_file(self.lock_path())
            .best_effort("it is an empty file in the temporary folder");
    }

    /// Whether the lease has expired, or its holder was a process on this machine that has died.
    fn is_gone(&self, now: Timestamp) -> bool {
        let is_dead = File::open(self.lock_path()).is_ok_and(|file| file.try_lock_shared().is_ok());
        if is_dead {
            self.remove_lock_file();
        }
        is_dead || self.expires <= now
    }
}

/// The result of asking for a job's lease.
pub enum Claim {
    /// This run may build the job.
    Ours(Lease),
    /// The machine of this name is building the job.
    Taken(String),
}

/// A lease that this run holds. A thread renews it until it is dropped.
pub struct Lease {
    /// Dropping this stops the thread.
    stop: Option<Sender<()>>,
    renewer: Option<JoinHandle<()>>,
}

impl Channel {
    /// Takes a job's lease unless another run holds it. If this run dies, it ends after `length`.
    pub fn claim(&self, night: Night, job: &JobId, length: Span) -> Result<Claim, Error> {
        // Each renewal would be a push, and a night's jobs would use up all that the server allows.
        if self.store.prefers_batches() {
            return Ok(Claim::Ours(Lease {
                stop: None,
                renewer: None,
            }));
        }
        self.claim_key(Key::lease(night, job), length)
    }

    /// Whether a run that is still alive holds the lease at `key`.
    pub(crate) fn is_claimed(&self, key: &Key) -> Result<bool, Error> {
        let stored = self.store.get(key)?;
        let holder = stored.and_then(|(bytes, _)| serde_json::from_slice::<Holder>(&bytes).ok());
        Ok(holder.is_some_and(|it| !it.is_gone(self.clock.now())))
    }

    pub(crate) fn claim_key(&self, key: Key, length: Span) -> Result<Claim, Error> {
        let (bytes, etag) = self.store.get(&key)?.unzip();
        // A lease that does not parse is taken over.
        if let Some(bytes) = bytes
            && let Ok(other) = serde_json::from_slice::<Holder>(&bytes)
            && !other.is_gone(self.clock.now())
        {
            return Ok(Claim::Taken(other.host));
        }

        let holder = Holder {
            id: fastrand::u64(..),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            expires: self.clock.now() + length.delta(),
        };
        let lock_file = holder.create_lock_file();
        let written = self
            .store
            .put(&key, json(&holder).as_bytes(), &Condition::still(etag));
        if !matches!(written, Ok(Written::Done)) {
            holder.remove_lock_file();
            written?;
            return Ok(Claim::Taken("another machine".into()));
        }

        let renewer = Renewer {
            store: self.store.clone(),
            clock: self.clock.clone(),
            key,
            holder,
            length,
            _lock_file: lock_file,
        };
        let (stop, stopped) = channel();
        let thread = std::thread::Builder::new().spawn(move || renewer.run(&stopped))?;
        Ok(Claim::Ours(Lease {
            stop: Some(stop),
            renewer: Some(thread),
        }))
    }
}

/// The state of the thread that renews a lease.
struct Renewer {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    key: Key,
    holder: Holder,
    length: Span,
    _lock_file: Option<File>,
}

impl Renewer {
    /// Renews the lease until the sender of `stopped` is dropped, and then releases it.
    fn run(self, stopped: &Receiver<()>) {
        let interval = self.length.duration() / 4;
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            self.renew().best_effort("a lease only saves work");
        }
        self.release().best_effort("the lease expires by itself");
        self.holder.remove_lock_file();
    }

    /// Returns the lease's `ETag`, unless the lease is gone or someone else has taken it over.
    fn etag_if_ours(&self) -> Result<Option<ETag>, Error> {
        if let Some((bytes, etag)) = self.store.get(&self.key)?
            && let Ok(current) = serde_json::from_slice::<Holder>(&bytes)
            && current.id == self.holder.id
        {
            return Ok(Some(etag));
        }
        Ok(None)
    }

    fn renew(&self) -> Result<(), Error> {
        if let Some(etag) = self.etag_if_ours()? {
            let renewed = json(&Holder {
                expires: self.clock.now() + self.length.delta(),
                ..self.holder.clone()
            });
            // A conflict means that someone else has just taken the lease over.
            self.store
                .put(&self.key, renewed.as_bytes(), &Condition::Unchanged(etag))?;
        }
        Ok(())
    }

    fn release(&self) -> Result<(), Error> {
        if self.etag_if_ours()?.is_some() {
            self.store.delete(&self.key)?;
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(thread) = self.renewer.take() {
            let joined = thread.join().map_err(|_| "the thread panicked");
            joined.best_effort("the panic was printed, and the lease expires by itself");
        }
    }
}
