//! Adopts the index that lies in the store's own prefix, while people install from it.
//!
//! The old files stay where they are. Their commits leave every old page alone, and a last one takes over each page
//! whose new form lists all that the old one did. So a kill at any point leaves either the old page or a whole new one.

mod choice;
mod flow;
mod mistakes;
mod old_pages;

pub(super) use flow::import;
