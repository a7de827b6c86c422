//! The state of an open [`Channel`]. Its other methods are in the folders of the crate, grouped by task.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use nightwheel_core::{Cancel, Clock, Events, SystemClock};
use nightwheel_store::{Location, Store};
use parking_lot::Mutex;

use super::cache::RecordCache;
use super::deployer::Deployer;
use super::seen::SeenLedgers;
use crate::Error;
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

/// How a channel is read and written.
#[derive(Clone)]
pub struct ChannelOptions {
    pub clock: Arc<dyn Clock>,
    pub events: Events,
    /// If set, commits sign the ledger and the records.
    pub signer: Option<Signer>,
    /// The changes that commits make to the ledger's settings.
    pub settings: SiteSettings,
}

impl ChannelOptions {
    /// Returns the options of a channel that uses the real clock, signs nothing and changes no setting.
    pub fn new(events: Events) -> Self {
        Self {
            clock: Arc::new(SystemClock),
            events,
            signer: None,
            settings: SiteSettings::default(),
        }
    }
}

/// A channel in a store. Threads may share one, and any number of processes may write at once.
pub struct Channel {
    /// Where the channel's objects are.
    pub store: Arc<dyn Store>,
    /// The source of timestamps, and of the pauses between retries.
    pub clock: Arc<dyn Clock>,
    /// Where notes and warnings go.
    pub events: Events,
    /// If set, commits sign the ledger and the records.
    pub(crate) signer: Option<Signer>,
    /// If set, records are read only if this key signed them.
    pub(crate) trusted: Option<PublicKey>,
    /// The public key that a writer must hold even if the ledger names none yet.
    pub(crate) required_key: Option<String>,
    /// The changes that commits make to the ledger's settings.
    pub(crate) settings: SiteSettings,
    /// Whether the store may have other people's pages, which commits then leave alone.
    pub(crate) is_adopting: bool,
    /// If set, a signed ledger is refused when this user has seen a later one.
    pub(crate) seen: Option<SeenLedgers>,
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
    pub(crate) deployer: Arc<Deployer>,
}

impl Channel {
    /// Opens the channel at `location`, which may still be empty. This makes no request.
    ///
    /// A signed ledger there is refused if this user has seen a later one.
    pub fn open(location: &Location, options: ChannelOptions) -> Result<Self, Error> {
        Ok(Self {
            seen: SeenLedgers::of_channel(&location.address()),
            ..Self::new(location.open_reporting_to(options.events.clone())?, options)
        })
    }

    /// Opens the channel in `store`, and remembers no ledger of it.
    pub fn new(store: Arc<dyn Store>, options: ChannelOptions) -> Self {
        let deployer = Deployer::new(store.clone(), options.events.clone());
        Self::with_deployer(store, options, Arc::new(deployer))
    }

    fn with_deployer(
        store: Arc<dyn Store>,
        options: ChannelOptions,
        deployer: Arc<Deployer>,
    ) -> Self {
        Self {
            deployer,
            store,
            clock: options.clock,
            events: options.events,
            signer: options.signer,
            trusted: None,
            required_key: None,
            settings: options.settings,
            is_adopting: false,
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

    /// Returns the same channel, from which only the records that `key` has signed are read.
    pub fn trusting(self, key: PublicKey) -> Self {
        Self {
            trusted: Some(key),
            ..self
        }
    }

    /// Returns the same channel, which is written only by a run that has `key`, as a track of a signed channel is.
    pub fn requiring_key(self, key: Option<String>) -> Self {
        Self {
            required_key: key,
            ..self
        }
    }

    /// Whether only signed records are read.
    pub fn trusts_a_key(&self) -> bool {
        self.trusted.is_some()
    }

    /// Returns the options that the channel was opened with.
    pub fn options(&self) -> ChannelOptions {
        ChannelOptions {
            clock: self.clock.clone(),
            events: self.events.clone(),
            signer: self.signer.clone(),
            settings: self.settings.clone(),
        }
    }

    /// Returns the same channel with empty caches, whose requests stop at `cancel`.
    pub fn cancelled_by(&self, cancel: &Cancel) -> Self {
        self.reopened(self.store.cancelled_by(cancel), self.options())
    }

    /// Returns the same channel. If it is new, it gets the title and the default variant of `source`, unless this run states its own.
    pub fn inheriting_settings(&self, source: &Site) -> Result<Self, Error> {
        let mut options = self.options();
        if !self.snapshot()?.has_ledger() {
            let settings = &mut options.settings;
            settings.title.get_or_insert_with(|| source.title.clone());
            settings.default_variant = settings
                .default_variant
                .take()
                .or(source.default_variant.clone());
        }
        Ok(self.reopened(self.store.clone(), options))
    }

    /// Returns the same channel, for a store that holds someone else's index.
    pub fn adopting(&self) -> Self {
        Self {
            is_adopting: true,
            ..self.reopened(self.store.clone(), self.options())
        }
    }

    /// Returns the same channel on a batch of its store. Its ledgers may never be pushed, so they do not count as seen.
    pub(crate) fn in_batch(&self, batch: Arc<dyn Store>) -> Self {
        Self {
            seen: None,
            ..self.reopened(batch, self.options())
        }
    }

    /// Says that another run will write soon, so that this one need not use up one of the site's deployments.
    pub fn expect_later_run(&self) {
        self.deployer.expect_later_run();
    }

    fn reopened(&self, store: Arc<dyn Store>, options: ChannelOptions) -> Self {
        Self {
            trusted: self.trusted.clone(),
            required_key: self.required_key.clone(),
            is_adopting: self.is_adopting,
            seen: self.seen.clone(),
            writable: self.writable.clone(),
            min_generation: self.min_generation.load(Ordering::SeqCst).into(),
            ..Self::with_deployer(store, options, self.deployer.clone())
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
