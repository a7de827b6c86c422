//! Decides whether a night is complete: it holds what is expected, its wheels resolve among
//! themselves, and its tests pass. `gaps.rs` puts the three together.

mod environment;
mod expected;
mod family;
mod gaps;
mod resolver;
mod unresolved;

pub(super) use environment::Python;
pub(super) use expected::Awaited;
pub(crate) use expected::expect_regular_uploads;
