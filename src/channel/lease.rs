//! Keeps two builders from building one job. It only saves work: the ledger stays right without it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;

use serde::{Deserialize, Serialize};

use super::{Channel, Error};
use crate::channel::site::json;
use crate::model::{BestEffort, Clock, JobId, Key, Night, Span, Timestamp};
use crate::store::{Condition, Store, Written};

const EMPTY_FILE: &str = "it is an empty file in the temporary folder";

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Holder {
    id: u64,
    host: String,
    expires: Timestamp,
}

impl Holder {
    /// The holder keeps this file locked, so that a run on the same machine need not wait for a dead one's lease to expire.
    fn sign_of_life(id: u64) -> PathBuf {
        std::env::temp_dir().join(format!("nightwheel-{id:016x}.lease"))
    }

    fn is_gone(&self, now: Timestamp) -> bool {
        let path = Self::sign_of_life(self.id);
        let is_dead = std::fs::File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok());
        if is_dead {
            std::fs::remove_file(path).best_effort(EMPTY_FILE);
        }
        is_dead || self.expires <= now
    }
}

pub enum Claim {
    Ours(Lease),
    /// The name of the machine that has the job.
    Taken(String),
}

/// Renewed until it is dropped.
pub struct Lease {
    stop: Option<Sender<()>>,
    renewer: Option<JoinHandle<()>>,
}

impl Channel {
    pub fn claim(&self, night: Night, job: &JobId, length: Span) -> Result<Claim, Error> {
        let key = Key::lease(night, job);
        let seen = self.store.get(&key)?;
        // A lease that does not parse is taken over.
        let other = seen
            .as_ref()
            .and_then(|(bytes, _)| serde_json::from_slice::<Holder>(bytes).ok());
        if let Some(other) = other.filter(|other| !other.is_gone(self.clock.now())) {
            return Ok(Claim::Taken(other.host));
        }
        let holder = Holder {
            id: fastrand::u64(..),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            expires: self.clock.now() + length.delta(),
        };
        let path = Holder::sign_of_life(holder.id);
        // Without this file, others wait until the lease expires.
        let alive = std::fs::File::create_new(&path)
            .ok()
            .filter(|file| file.lock().is_ok());
        let written = self.store.put(
            &key,
            json(&holder).as_bytes(),
            &Condition::still(seen.map(|(_, tag)| tag)),
        );
        if !matches!(written, Ok(Written::Done)) {
            std::fs::remove_file(path).best_effort(EMPTY_FILE);
            return written
                .map(|_| Claim::Taken("another machine".into()))
                .map_err(Error::from);
        }
        let (store, clock) = (self.store.clone(), self.clock.clone());
        let (stop, stopped) = channel();
        let renewer = std::thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(length.duration() / 4) == Err(RecvTimeoutError::Timeout) {
                renew(&store, &clock, &key, &holder, Some(length));
            }
            renew(&store, &clock, &key, &holder, None);
            std::fs::remove_file(path).best_effort(EMPTY_FILE);
            drop(alive);
        });
        Ok(Claim::Ours(Lease {
            stop: Some(stop),
            renewer: Some(renewer?),
        }))
    }
}

/// Extends the lease, or with no length ends it, if it is still ours. If this fails, the lease expires by itself.
fn renew(
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    key: &Key,
    holder: &Holder,
    length: Option<Span>,
) {
    let Ok(Some((bytes, tag))) = store.get(key) else {
        return;
    };
    if serde_json::from_slice::<Holder>(&bytes).is_ok_and(|current| current.id == holder.id) {
        let renewed = |length: Span| {
            json(&Holder {
                expires: clock.now() + length.delta(),
                ..holder.clone()
            })
        };
        length
            .map_or_else(
                || store.delete(key),
                |length| {
                    store
                        .put(key, renewed(length).as_bytes(), &Condition::Unchanged(tag))
                        .map(drop)
                },
            )
            .best_effort("the lease expires by itself");
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop = None;
        // If the renewer has panicked, that was printed, and the lease expires by itself.
        self.renewer.take().map(JoinHandle::join);
    }
}
