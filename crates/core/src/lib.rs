//! The values that the rest of the crate passes around: names, versions, tags, dates and the
//! contents of a store.
//!
//! Each value is parsed once, where it enters the program, and is valid from then on. The types
//! that are written to a store are in the `format` folder.

mod artifact;
mod best_effort;
mod cancel;
mod clock;
mod debug_file;
mod digest;
mod event;
mod file_kind;
mod file_name;
pub mod files;
mod fingerprints;
pub mod http;
mod key;
mod layout;
mod many;
mod name;
mod needs;
mod night;
mod outcome;
mod page;
pub mod parallel;
mod parse_error;
mod platform;
pub mod process;
#[cfg(test)]
mod properties;
pub mod python;
mod python_tag;
pub mod ranged;
mod requirement;
pub mod retry;
mod revision;
mod schema;
mod spelling;
mod tag;
pub mod text;
mod units;
mod version;

pub use artifact::Artifact;
pub use best_effort::BestEffort;
pub use cancel::Cancel;
pub use clock::{Clock, SystemClock, Timestamp};
pub use debug_file::{DebugFile, DebugFiles, LocalFile, debug_files_key};
pub use digest::{Digest, Hashing};
pub use event::{Event, Events, describe};
pub use event::{Explanation, first_line};
pub use file_kind::{FileKind, Installation};
pub use file_name::archive_stem;
pub use file_name::{ArchiveFormat, ArchiveName, BuildTag, FileName, WheelName};
pub use fingerprints::Fingerprints;
pub use key::Key;
pub use layout::Area;
pub use many::Many;
pub use name::{JobId, Name, Pattern, ProjectName, Variant};
pub use needs::{Cuda, Needs, Pin, is_worth_summarising};
pub use night::Night;
pub use outcome::{Outcome, Stage};
pub use page::Page;
pub use parse_error::ParseError;
pub use platform::{Arch, Libc, MacArch, Os, Platform};
pub use python_tag::{AbiTag, PythonTag};
pub use requirement::Requirement;
pub use revision::Revision;
pub use tag::{OsVersion, PlatformTag};
pub use units::{ByteSize, Span};
pub use version::{Bump, Version, nightly_version, parse_version, variant_of};
pub use version::{
    VersionLine, base_version, bumped, date_in, is_final_release, is_release, with_fix,
    with_variant,
};
