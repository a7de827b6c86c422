//! What every other crate of nightwheel builds on.
//!
//! The root exports the values that they pass around: names, versions, tags and dates, and the keys of a store.
//! Each is parsed once, where it enters the program, and is valid from then on. The public modules are utilities
//! that know nothing about wheels or nights.

mod artifact;
mod config_value;
mod digest;
mod error;
mod event;
pub mod files;
pub mod http;
mod layout;
mod names;
pub mod parallel;
pub mod process;
#[cfg(test)]
mod properties;
pub mod python;
pub mod retry;
pub mod text;
mod time;

pub use artifact::{Artifact, Cuda, DebugFile, LocalFile, Needs, Pin, is_worth_summarising};
pub use config_value::{ByteSize, Many, Span};
pub use digest::{Digest, Fingerprints, Hashing};
pub use error::{BestEffort, Explanation, ParseError, describe, first_line};
pub use event::{Event, Events, Outcome, Stage};
pub use layout::alias_path::{AliasPath, PathValues};
pub use layout::key::Key;
pub use layout::page::{IndexScope, Page};
pub use names::archive_name::{ArchiveFormat, ArchiveName, SdistName, archive_stem};
pub use names::area::Area;
pub use names::file_name::{FileKind, FileName, Installation, NameParts};
pub use names::name::{JobId, Name, Pattern, ProjectName, TrackName, Variant};
pub use names::night::Night;
pub use names::platform::{Arch, Libc, MacArch, Os, Platform};
pub use names::python_tag::{AbiTag, PythonTag};
pub use names::requirement::Requirement;
pub use names::revision::Revision;
pub use names::tag::{OsVersion, PlatformTag};
pub use names::version::{
    Bump, Version, VersionLine, base_version, bumped, date_in, is_release, next_fix, parse_version,
    public_version, variant_of, with_fix, with_fix_below_variants, with_variant, without_fix,
};
pub use names::version_format::{UnknownField, VersionFormat, VersionScheme, without_hash};
pub use names::wheel_name::{BuildTag, WheelName};
pub use time::Cancel;
pub use time::{Clock, SystemClock, Timestamp};
