//! Reads zip files, tar files and folders, each as a list of members.
//!
//! [`Container`] visits the members, and [`extract`] unpacks them. [`Headers`] and `Record` handle the metadata files
//! of a wheel.

mod container;
mod error;
mod extract;
mod folder;
mod format;
mod index;
mod member;
mod metadata;
mod path;
mod stream;
mod tar_reader;
mod zip_reader;

pub use container::Container;
pub use error::Error;
pub use extract::{Links, extract, extract_files, symlink};
pub use format::Format;
pub use member::{Content, Filter, Kind, Member, Reopen};
pub use metadata::Headers;
pub(crate) use metadata::{Record, RecordEntry, record_hash, record_rows};
pub use path::{base_name, escapes, is_absolute, name_in, parent};
pub(crate) use path::{canonical, resolve};
pub(crate) use stream::{BUFFER_BYTES, buffer_size};
pub(crate) use zip_reader::each_zip_file;
pub use zip_reader::open_zip;
