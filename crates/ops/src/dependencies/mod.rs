//! The projects that a channel's wheels need from another index.

mod closure;
mod names;
mod ownership;
mod refresh;

pub(super) use names::exposed_names;
pub(super) use refresh::refresh_and_render;
