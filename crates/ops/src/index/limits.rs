//! How much of an index is read, and for how long. docs/import.md states the limits that refuse an input.

use std::time::Duration;

/// How many requests are sent to a source at a time.
pub(crate) const MAX_REQUESTS: usize = 8;

/// PyPI's list of all its projects has about 40 MiB.
pub(super) const MAX_PAGE_BYTES: u64 = 64 << 20;
/// Pages of more bytes than this are read one at a time.
pub(super) const LARGE_PAGE_BYTES: u64 = 2 << 20;
pub(super) const MAX_LINKS: usize = 2_000_000;
/// The longest URL, and the longest entry of a file on a JSON page.
pub(super) const MAX_LINK_BYTES: usize = 16 << 10;
/// The memory that one page's links may take. That is enough for about 80,000 files.
pub(super) const MAX_PAGE_MEMORY: usize = 48 << 20;
/// The same for all the pages that one client reads.
pub(super) const MAX_TOTAL_MEMORY: usize = 256 << 20;
/// How many pages an import follows.
pub(crate) const MAX_PAGES: usize = 5000;

pub(super) const MAX_METADATA_BYTES: u64 = 16 << 20;
/// The limit of a file whose link states no size.
pub(super) const MAX_FILE_BYTES: u64 = 32 << 30;

/// How long a page or a wheel's metadata may take, with all its retries.
pub(super) const MAX_PAGE_TIME: Duration = Duration::from_mins(2);
