//! Tells people how a night went. `compose` decides what to say, and `send` delivers it.

pub(crate) mod compose;
pub(crate) mod send;
