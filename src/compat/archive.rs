//! Reads and writes zip files, tar files and folders.

pub use crate::inspect::archive::*;

/// The most members that a package may have.
pub const MOST_MEMBERS: usize = MAX_MEMBERS;
/// The most bytes that a package may have when it is unpacked.
pub const MOST_BYTES: u64 = MAX_UNPACKED_BYTES;
/// The most parts that a member's path may have.
pub const DEEPEST: usize = MAX_DEPTH;

/// Returns the bytes of a `RECORD` that has these rows.
pub fn write_record(entries: &[RecordEntry]) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for entry in entries {
        writer.write_record([&entry.path, &entry.hash, &entry.size])?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
