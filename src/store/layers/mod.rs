//! Behaviour that wraps any store.
//!
//! From the outside in, a request passes through [`Cancellable`] and [`WriteTracker`] where a
//! caller has added them, then through [`Traced`] and [`Retrying`], and reaches the backend.

mod cancellable;
mod layer;
#[cfg(test)]
mod mortal;
mod retrying;
mod traced;
mod write_tracker;

pub(crate) use cancellable::Cancellable;
pub(crate) use layer::Layer;
#[cfg(test)]
pub(crate) use mortal::Mortal;
pub(super) use retrying::Retrying;
pub(super) use traced::Traced;
pub(crate) use write_tracker::WriteTracker;
