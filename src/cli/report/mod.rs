//! Turns results into text, for more than one command.

pub(super) mod night;
pub(super) mod reference;
pub(super) mod text;
