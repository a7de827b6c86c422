//! Has a site deploy the pages that a run has written, where that takes a request of its own, as on GitHub.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nightwheel_core::{Events, describe};
use nightwheel_store::{Store, Urgency};
use parking_lot::Mutex;

/// How often a long run offers to deploy what it has written so far.
const INTERVAL: Duration = Duration::from_mins(8);

/// All handles of a channel share one. It deploys the pages when the last of them is dropped.
pub(crate) struct Deployer {
    store: Arc<dyn Store>,
    events: Events,
    last_try: Mutex<Instant>,
    final_urgency: Mutex<Urgency>,
}

impl Deployer {
    pub(crate) fn new(store: Arc<dyn Store>, events: Events) -> Self {
        Self {
            store,
            events,
            last_try: Mutex::new(Instant::now()),
            final_urgency: Mutex::new(Urgency::Now),
        }
    }

    pub(crate) fn deploy_now_and_then(&self) {
        if let Some(mut last_try) = self.last_try.try_lock()
            && last_try.elapsed() > INTERVAL
        {
            *last_try = Instant::now();
            self.deploy(Urgency::IfAllowed);
        }
    }

    pub(crate) fn expect_later_run(&self) {
        *self.final_urgency.lock() = Urgency::IfAllowed;
    }

    /// A failure is only a warning, because the next deployment shows these pages too.
    fn deploy(&self, urgency: Urgency) {
        if let Err(error) = self.store.deploy_pages(urgency) {
            self.events.warn(describe(&error));
        }
    }
}

impl Drop for Deployer {
    fn drop(&mut self) {
        self.deploy(*self.final_urgency.lock());
    }
}
