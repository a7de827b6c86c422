//! Names, versions, tags and dates. Each type parses its text with `FromStr`, and prints it with `Display`.

pub(crate) mod archive_name;
pub(crate) mod area;
pub(crate) mod file_name;
pub(crate) mod name;
pub(crate) mod night;
pub(crate) mod platform;
pub(crate) mod python_tag;
pub(crate) mod requirement;
pub(crate) mod revision;
pub(crate) mod tag;
pub(crate) mod version;
pub(crate) mod version_format;
pub(crate) mod wheel_name;
