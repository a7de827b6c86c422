//! Works out which platforms a package is for, and proves a tag for each by that platform's rules.

pub(super) mod libraries;
pub(super) mod linux;
pub(super) mod macos;
pub(super) mod needs;
pub(super) mod other;
pub(super) mod placement;
pub(super) mod windows;
