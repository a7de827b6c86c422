//! Decides whether a night is complete: it holds what is expected, its wheels resolve among
//! themselves, and its tests pass. `gaps.rs` puts the three together.

pub(crate) mod environment;
pub(crate) mod expected;
pub(crate) mod family;
pub(crate) mod gaps;
pub(crate) mod resolver;
pub(crate) mod unresolved;
