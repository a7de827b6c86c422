//! Turns the bytes of a page into its links.

use std::io::Read;

use nightwheel_core::{http, text};
use parking_lot::Mutex;
use url::Url;

use super::error::Error;
use super::limits::{LARGE_PAGE_BYTES, MAX_PAGE_BYTES};
use super::listing::{Collector, IsWanted, Listing};
use super::{html, json};

/// Reads the page at `url`, in HTML or in JSON.
pub(crate) fn parse_page(
    url: Url,
    mut body: impl Read,
    is_wanted: IsWanted,
) -> Result<Listing, Error> {
    static LARGE_PAGE: Mutex<()> = Mutex::new(());
    let mut bytes = Vec::new();
    let is_small = read_more(&mut body, &mut bytes, LARGE_PAGE_BYTES, &url)?;
    let _turn = (!is_small).then(|| LARGE_PAGE.lock());
    if !is_small && !read_more(body, &mut bytes, MAX_PAGE_BYTES, &url)? {
        return Err(Error::too_long(&url, MAX_PAGE_BYTES));
    }
    let text = text::decode(&bytes);
    let mut collector = Collector::new(url, is_wanted);
    // A page in a folder has no content type, and one in a bucket often has a wrong one.
    let in_braces = text.trim_start().strip_prefix('{');
    if in_braces.is_some_and(|rest| rest.trim_start().starts_with('"')) {
        json::collect(&text, &mut collector)?;
    } else {
        html::collect(&text, &mut collector)?;
    }
    Ok(collector.finish())
}

/// Appends to `bytes`, and returns whether the body has ended before they exceed `limit`.
pub(super) fn read_more(
    body: impl Read,
    bytes: &mut Vec<u8>,
    limit: u64,
    url: &Url,
) -> Result<bool, Error> {
    let room = (limit + 1).saturating_sub(bytes.len() as u64);
    match body.take(room).read_to_end(bytes) {
        Ok(_) => Ok(bytes.len() as u64 <= limit),
        Err(error) => Err(Error::Http(http::Error::Unreachable {
            url: http::redact(url),
            cause: http::with_causes(&error),
        })),
    }
}
