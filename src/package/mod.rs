//! Turns what a build made into files to publish.
//!
//! `Package::audit` reads a wheel, archive or folder once, and the gate decides whether it may be published and
//! under which platform tags. [`Package::write`] then writes it under its new name, stamped with the night's version.

mod archive;
mod audited;
mod error;
mod folder_wheel;
mod gate;
mod input;
mod original;
mod pins;
mod stamp;
mod warning;
mod wheel;

pub use audited::Package;
pub use error::Error;
pub use folder_wheel::wheel_from_folders;
pub use input::Identity;
pub(crate) use input::Input;
pub use pins::Siblings;
pub use stamp::Stamp;
