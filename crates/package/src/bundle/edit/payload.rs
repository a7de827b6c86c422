//! Keeps the bytes that someone has appended to a binary, such as a zip file or the image of a Lisp.
//!
//! A program finds them by their distance from its end, by an offset that is noted there, or as what follows its
//! last table. So when an ELF or PE file grows they stay where they were, and are repeated at the new end.

use super::error::Error;
use super::patched::Patched;

/// More zeros than this are not padding.
const MAX_PADDING_BYTES: u64 = 1 << 16;

/// What relinking has done to a binary's payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Payload {
    /// There is none, or the file is as long as it was.
    Undisturbed,
    /// It has this many bytes, and the file's end has moved.
    Moved(u64),
}

/// Returns what follows `end`, which is where the file ends by its own tables, unless that is only padding.
pub(super) fn after(file: &Patched, end: u64) -> Result<Option<Patched>, Error> {
    let length = file.len().saturating_sub(end);
    if length == 0
        || (length <= MAX_PADDING_BYTES && file.bytes(end, length)?.iter().all(|byte| *byte == 0))
    {
        return Ok(None);
    }
    file.slice(end, length).map(Some)
}

/// Appends `payload` to a file that has been edited, unless that is still `old_length` bytes long and so ends with it.
pub(super) fn keep_last(file: &mut Patched, payload: Option<Patched>, old_length: u64) -> Payload {
    let Some(payload) = payload.filter(|_| file.len() != old_length) else {
        return Payload::Undisturbed;
    };
    let length = payload.len();
    file.append(payload);
    Payload::Moved(length)
}
