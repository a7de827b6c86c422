//! A channel: the ledger, the records that it points to, and the pages that derive from them.
//! docs/store.md gives the invariants and the order of writes that this module keeps.

mod files;
mod freshness;
mod lease;
mod ledger_file;
mod lists;
mod nights;
mod pages;
mod prune;
mod recover;
mod renderer;
pub(crate) mod retention;
mod roster;
mod seen;
mod settings;
pub(crate) mod sign;
pub(crate) mod site;
mod snapshot;
mod sweep;
mod transaction;
pub(crate) mod verify;
mod yank;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use files::{Batch, Numbering, Provenance, numbering};
pub use lease::{Claim, Lease};
pub(crate) use nights::ProposedPin;
pub use prune::Pruned;
pub(crate) use recover::{Doubt, Fault, Recovery};
pub use renderer::{Rendered, Renderer};
pub(crate) use roster::Roster;
pub(crate) use seen::SeenLedgers;
pub use snapshot::Snapshot;
use transaction::Transaction;

use crate::channel::sign::{KEY_VARIABLE, OLD_KEY_VARIABLE, PublicKey, Signer};
use crate::model::{Clock, Events, FileName, Key, Ledger, Night, Page, Site, SiteSettings};
use crate::store::{self, Condition, Store, Written};
use crate::support::http::backoff;

/// How many requests are made at once.
const WIDTH: usize = 8;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sign(#[from] crate::channel::sign::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Retention(#[from] crate::channel::retention::WouldEmpty),
    #[error("cannot render a page: {0:#}")]
    Render(#[from] minijinja::Error),
    #[error("the store has format {0}, and uses something that this nightwheel does not know")]
    #[diagnostic(help("use a newer nightwheel; the store was left as it is"))]
    NewerFormat(u64),
    #[error("`{key}` is damaged: {cause}")]
    #[diagnostic(help(
        "the channel's owner can rebuild it with `nightwheel recover`; `--dry-run` shows what that would do"
    ))]
    Damaged { key: Key, cause: String },
    #[error("{store} has `{page}` but no `ledger.json`")]
    #[diagnostic(help(
        "if the ledger was lost, `nightwheel recover` rebuilds it; otherwise give nightwheel a folder or prefix of its own"
    ))]
    NotOurs { store: String, page: Key },
    #[error("the store ignores conditional writes, so two publishers at once would lose files")]
    #[diagnostic(help(
        "if only one runs at a time, set `conditional_writes = false` under `[store]`"
    ))]
    NoConditions,
    #[error("the channel is signed with the key {0}, and this run does not have that key")]
    #[diagnostic(help(
        "put it in `{KEY_VARIABLE}`, or in `{OLD_KEY_VARIABLE}` to hand over to a new one"
    ))]
    WrongKey(String),
    #[error("`{0}` has no valid signature by the key")]
    #[diagnostic(help(
        "check that the key is the channel's; if it is, someone without it has changed the store"
    ))]
    BadSignature(Key),
    #[error("`{name}` was published on {date} with different bytes")]
    #[diagnostic(help(
        "a published file never changes; `--force` publishes these bytes under the next build number"
    ))]
    NameTaken { name: Box<FileName>, date: Night },
    #[error("`{0}` has been pruned")]
    #[diagnostic(help("`--force` publishes it again, under the next build number"))]
    Pruned(String),
    #[error("there is no `ledger.json` at {0}")]
    #[diagnostic(help(
        "name the channel's root, not its index, and start a URL with `http://` or `https://`; publish a first night; or run `nightwheel recover` if the ledger was lost"
    ))]
    NoLedger(String),
    #[error("the channel has no {0}")]
    #[diagnostic(help(
        "`nightwheel status` lists its jobs, its front page its nights, and each night's page its files"
    ))]
    NoSuch(String),
    #[error("other publishers kept changing the store first")]
    #[diagnostic(help(
        "run the command again; if it happens with one publisher, run `nightwheel check`"
    ))]
    Contended,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl Error {
    fn damaged(key: Key, cause: &dyn std::fmt::Display) -> Self {
        Self::Damaged {
            key,
            cause: cause.to_string(),
        }
    }

    /// Whether the config or the environment is at fault, and not this run's luck.
    pub fn is_setup(&self) -> bool {
        use store::Error::{Denied, NoBucket, ReadOnly};
        matches!(
            self,
            Self::Store(NoBucket { .. } | Denied { .. } | ReadOnly)
                | Self::NewerFormat(_)
                | Self::NotOurs { .. }
                | Self::NoConditions
                | Self::WrongKey(_)
                | Self::Sign(_)
        )
    }
}

pub struct Channel {
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub events: Events,
    /// What commits write into the ledger, in place of all the settings that it has.
    pub site: Option<Site>,
    pub signer: Option<Signer>,
    /// Records are read only if this key signed them.
    pub trusted: Option<PublicKey>,
    /// What commits change of the ledger's settings, if there is no `site`.
    pub(crate) settings: SiteSettings,
    pub(crate) seen: Option<SeenLedgers>,
    warned_of_memory: AtomicBool,
    cache: snapshot::Cache,
    /// Set once the checks that a run makes only once have passed.
    writable: OnceLock<()>,
    /// Set once the server has been tried with a key that ends in `/`.
    accepts_directory_keys: OnceLock<bool>,
    /// The highest generation that this writer has read or written. The ledger never goes below it.
    min_generation: AtomicU64,
    /// The generations of the checkpoints, as last listed.
    checkpoints: Mutex<BTreeSet<u64>>,
    /// Threads of one process take turns, which is cheaper than conflicts.
    committing: Mutex<()>,
    rendering: Mutex<()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Channel {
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
            warned_of_memory: AtomicBool::new(false),
            cache: snapshot::Cache::default(),
            writable: OnceLock::new(),
            accepts_directory_keys: OnceLock::new(),
            min_generation: AtomicU64::new(0),
            checkpoints: Mutex::default(),
            committing: Mutex::default(),
            rendering: Mutex::default(),
        }
    }

    /// The same channel, with its requests going through `layer`.
    pub(crate) fn with_layer(&self, layer: impl store::Layer) -> Self {
        Self {
            site: self.site.clone(),
            signer: self.signer.clone(),
            trusted: self.trusted.clone(),
            settings: self.settings.clone(),
            seen: self.seen.clone(),
            writable: self.writable.clone(),
            ..Self::new(
                layer.wrap(self.store.clone()),
                self.clock.clone(),
                self.events.clone(),
            )
        }
    }

    /// Reads the ledger, and refuses now what a commit would refuse after hours of building.
    pub fn open_for_writing(&self) -> Result<Snapshot<'_>, Error> {
        let is_first_use = self.writable.get().is_none();
        let snapshot = self.fresh_snapshot(is_first_use)?;
        self.check_key(&snapshot)?;
        if is_first_use {
            if snapshot.tag.is_none() {
                self.check_unused()?;
                self.forget_seen_ledgers()?;
            }
            self.check_conditional_writes()?;
            self.writable.get_or_init(|| ());
        }
        self.min_generation
            .fetch_max(snapshot.ledger.generation, Ordering::SeqCst);
        Ok(snapshot)
    }

    fn check_conditional_writes(&self) -> Result<(), Error> {
        if self.store.must_be_probed() && !store::honours_conditions(&*self.store)? {
            return Err(Error::NoConditions);
        }
        Ok(())
    }

    fn check_key(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let Some(known) = &snapshot.ledger.public_key else {
            return Ok(());
        };
        let mut held = self.signer.iter().flat_map(Signer::held_keys);
        if held.any(|key| key.to_string() == *known) {
            Ok(())
        } else {
            Err(Error::WrongKey(known.clone()))
        }
    }

    /// A new ledger would replace another site's pages, or shrink the index of a channel whose ledger was lost.
    fn check_unused(&self) -> Result<(), Error> {
        let index = Page::Index {
            night: None,
            variant: None,
            project: None,
        };
        for page in Page::SUMMARIES.into_iter().rev().chain([index]) {
            // Another publisher may have made the first commit in the meantime.
            if self.store.head(&page.key())?.is_some() && self.store.head(&Key::ledger())?.is_none()
            {
                return Err(Error::NotOurs {
                    store: self.store.to_string(),
                    page: page.key(),
                });
            }
        }
        Ok(())
    }

    /// Applies `change` to the newest ledger, again and again until no other commit comes between.
    /// It may also run on a ledger that already has its effect, when the answer to a write was lost.
    fn commit<T>(
        &self,
        mut change: impl FnMut(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _turn = lock(&self.committing);
        self.until_done(|| {
            let mut transaction = Transaction::new(self.open_for_writing()?);
            let value = change(&mut transaction)?;
            Ok((transaction.finish()? == Written::Done).then_some(value))
        })
    }

    /// Each conflict is another writer's success, so the limit is only for a store that always says no.
    fn until_done<T>(
        &self,
        mut attempt: impl FnMut() -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        for conflicts in 0..1000 {
            if let Some(value) = attempt()? {
                return Ok(value);
            }
            self.clock
                .sleep(backoff(conflicts.min(4)).mul_f32(fastrand::f32() / 2.0));
        }
        Err(Error::Contended)
    }

    fn write_ledger(&self, ledger: &Ledger, seen: Option<store::Tag>) -> Result<Written, Error> {
        let text = ledger_file::encode(ledger, self.signer.as_ref())?;
        let written = self
            .store
            .put(&Key::ledger(), text.as_bytes(), &Condition::still(seen))?;
        if written == Written::Done {
            self.min_generation
                .fetch_max(ledger.generation, Ordering::SeqCst);
        }
        Ok(written)
    }
}
