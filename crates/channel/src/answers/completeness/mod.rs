//! Decides whether a night is complete: it holds what is expected, has lost none of that, its wheels resolve among
//! themselves, and its tests pass. `assess.rs` puts those together, and works out what follows for the indexes.

pub(crate) mod assess;
pub(crate) mod environment;
pub(crate) mod expected;
pub(crate) mod family;
mod losses;
mod resolver;
mod shortfall;
mod unresolved;
