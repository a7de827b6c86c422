//! Reads wheels, archives and binaries, and judges what they need of a machine.

pub mod archive;
pub mod audit;
pub mod binary;
pub mod facts;
