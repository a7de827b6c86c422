//! The state of an open [`Channel`]. Its methods are in the neighbouring files, grouped by task.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use nightwheel_core::{Clock, Events};
use nightwheel_store::Store;
use parking_lot::Mutex;

use super::cache::RecordCache;
use crate::SeenLedgers;
use crate::format::{Ledger, Site, SiteSettings};
use crate::sign::{PublicKey, Signer};

/// How many requests one operation sends to the store at a time.
pub(crate) const MAX_REQUESTS: usize = 8;
/// The same for requests that carry little data.
pub(crate) const MAX_SMALL_REQUESTS: usize = 32;

/// The ledger as this process last read or wrote it.
pub(crate) struct LastLedger {
    pub(crate) ledger: Ledger,
    pub(crate) time: Instant,
}

/// A channel in a store. Threads may share one, and any number of processes may write at once.
pub struct Channel {
    /// Where the channel's objects are.
    pub store: Arc<dyn Store>,
    /// The source of timestamps, and of the pauses between retries.
    pub clock: Arc<dyn Clock>,
    /// Where notes and warnings go.
    pub events: Events,
    /// If set, commits replace all of the ledger's settings with these.
    pub site: Option<Site>,
    /// If set, commits sign the ledger and the records.
    pub signer: Option<Signer>,
    /// If set, records are read only if this key signed them.
    pub trusted: Option<PublicKey>,
    /// The changes that commits make to the ledger's settings, if `site` is not set.
    pub settings: SiteSettings,
    /// If set, a signed ledger is refused when this user has seen a later one.
    pub seen: Option<SeenLedgers>,
    /// Whether the user has been told that `seen` cannot be read or written.
    pub(crate) warned_about_seen: AtomicBool,
    pub(crate) cache: RecordCache,
    /// Set when the checks before the first write have passed.
    pub(crate) writable: OnceLock<()>,
    /// Whether the server accepts a key that ends in `/`, once that has been tested.
    pub(crate) accepts_directory_keys: OnceLock<bool>,
    /// The highest generation that this writer has read or written. A lower one is refused.
    pub(crate) min_generation: AtomicU64,
    /// The generations of the checkpoints, as last listed.
    pub(crate) checkpoints: Mutex<BTreeSet<u64>>,
    pub(crate) last_ledger: Mutex<Option<LastLedger>>,
    /// How long the last try took that met a conflict, or zero if none has since the pages were rendered.
    pub(crate) conflict_millis: AtomicU64,
    /// Makes the threads of one process commit in turn, which is cheaper than conflicts.
    pub(crate) committing: Mutex<()>,
    /// Makes them render in turn, for the same reason.
    pub(crate) rendering: Mutex<()>,
}

impl Channel {
    /// Opens the channel in `store`, which may still be empty. This makes no request.
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, events: Events) -> Self {
        Self {
            store,
            clock,
            events,
            site: None,
            signer: None,
            trusted: None,
            settings: SiteSettings::default(),
            seen: None,
            warned_about_seen: AtomicBool::new(false),
            cache: RecordCache::default(),
            writable: OnceLock::new(),
            accepts_directory_keys: OnceLock::new(),
            min_generation: AtomicU64::new(0),
            checkpoints: Mutex::default(),
            last_ledger: Mutex::default(),
            conflict_millis: AtomicU64::new(0),
            committing: Mutex::default(),
            rendering: Mutex::default(),
        }
    }

    /// Returns the same channel with empty caches, reached through `store`.
    pub fn with_store(&self, store: Arc<dyn Store>) -> Self {
        Self {
            site: self.site.clone(),
            signer: self.signer.clone(),
            trusted: self.trusted.clone(),
            settings: self.settings.clone(),
            seen: self.seen.clone(),
            writable: self.writable.clone(),
            min_generation: self.min_generation.load(Ordering::SeqCst).into(),
            ..Self::new(store, self.clock.clone(), self.events.clone())
        }
    }

    /// Returns the public half of the signing key, as the ledger spells it.
    pub(crate) fn own_public_key(&self) -> Option<String> {
        self.signer.as_ref().map(|signer| signer.public.to_string())
    }

    /// Returns the public keys whose secret halves this run has.
    pub(crate) fn held_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.signer.iter().flat_map(Signer::held_keys)
    }
}
