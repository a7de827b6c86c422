//! Behaviour that wraps any store.
//!
//! From the outside in, a request passes through [`Cancellable`] and [`WriteTracker`] where a
//! caller has added them, then through [`Traced`] and [`Retrying`], and reaches the backend.

mod cancellable;
mod layer;
mod retrying;
mod traced;
mod write_tracker;

pub use cancellable::Cancellable;
pub use layer::Layer;
pub(super) use retrying::Retrying;
pub(super) use traced::Traced;
pub use write_tracker::WriteTracker;
