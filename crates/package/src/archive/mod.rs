//! Reads and writes zip files, tar files and folders, each as a list of members.
//!
//! [`Container`] reads a package and [`Packer`] writes one. [`Headers`] and [`Record`] handle the metadata files
//! of a wheel.

mod container;
mod deflate;
mod error;
mod extract;
mod folder;
mod format;
mod headers;
mod index;
mod limits;
mod links;
mod member;
mod output;
mod pack;
mod path;
mod read_ahead;
mod record;
mod stream;
mod tar_reader;
mod zip_entry;
mod zip_reader;

pub use container::Container;
pub use deflate::Deflated;
pub use error::Error;
pub use extract::extract;
pub use extract::extract_files;
pub use folder::mode_of;
pub use format::Format;
pub use headers::Headers;
pub use limits::{MAX_DEPTH, MAX_MEMBERS, MAX_UNPACKED_BYTES};
pub use links::Links;
pub use links::symlink;
pub use member::{Content, Filter, Kind, Member, Reopen};
pub use output::Output;
pub use pack::MIN_ZIP64_BYTES;
pub use pack::{Packer, zip_time};
pub use path::{base_name, escapes, is_absolute, name_in, parent, resolve};
pub use path::{canonical, canonical_ref};
pub use record::record_rows;
pub use record::{Record, RecordEntry, parse_record, record_hash};
pub use stream::buffer_size;
pub use zip_reader::each_zip_file;
pub use zip_reader::open_zip;
