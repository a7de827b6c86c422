//! The members that packaging writes itself.

use super::build_info;

/// The file in an archive's top folder that describes the build.
pub(super) const DESCRIPTION_FILE: &str = "nightly.json";

/// The files in `.dist-info` that are never copied. Three are written anew, and two would sign the old `RECORD`.
pub(super) const NOT_COPIED: [&str; 5] =
    ["METADATA", "WHEEL", "RECORD", "RECORD.jws", "RECORD.p7s"];

/// Whether stamping a wheel writes or drops this member.
pub(super) fn is_written_by_stamping(member: &str) -> bool {
    member.split_once('/').is_some_and(|(top, file)| {
        top.ends_with(".dist-info") && (NOT_COPIED.contains(&file) || file == build_info::FILE_NAME)
    })
}
