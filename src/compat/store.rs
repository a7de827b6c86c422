//! Released items of `store` that nightwheel itself no longer uses.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::store::Spool;

impl Spool {
    /// The most bytes that [`Spool::fill`] keeps in memory.
    pub const MOST_IN_MEMORY: usize = Self::MAX_IN_MEMORY;
}

// The released type has these auto traits, which `parking_lot`'s mutex lacks. They are right,
// because a spool's bytes never change.
impl UnwindSafe for Spool {}
impl RefUnwindSafe for Spool {}
