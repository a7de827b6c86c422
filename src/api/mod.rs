//! The front door for Rust programs. `lib.rs` introduces it.

mod error;
mod inspection;
pub mod model;
mod project;
mod reader;

pub use error::{Error, ErrorKind};
pub use inspection::inspect;
pub use project::Project;
pub use reader::ChannelReader;
