//! Parses the request headers that choose a response: `Accept`, `Authorization`, `Range` and the
//! conditions.

use axum::http::{HeaderMap, header};
use base64::Engine;
use nightwheel_channel::site::IndexFormat;
use nightwheel_core::Digest;
use nightwheel_core::http::header_text;

/// The media types of an index page, from PEP 691.
pub(super) const INDEX_JSON: &str = IndexFormat::Json.content_type();
const INDEX_HTML: &str = "application/vnd.pypi.simple.v1+html";
const PLAIN_HTML: &str = IndexFormat::Html.content_type();

/// Returns the digest of the `USER:PASSWORD` that the client sent for basic authentication.
pub(super) fn credentials(headers: &HeaderMap) -> Option<Digest> {
    let (_scheme, encoded) = header_text(headers, header::AUTHORIZATION).split_once(' ')?;
    let decoded = base64::engine::general_purpose::STANDARD.decode(encoded);
    decoded.ok().map(Digest::of)
}

/// Whether `If-None-Match` says that the client has the version with this ETag.
pub(super) fn has_version(headers: &HeaderMap, etag: &str) -> bool {
    header_text(headers, header::IF_NONE_MATCH)
        .split(',')
        .any(|known| known.trim().trim_start_matches("W/") == etag)
}

/// Returns the media type of an index page that the client prefers, or `None` if it accepts none.
/// Among types of equal quality, the first wins.
pub(super) fn index_type(accept: &str) -> Option<&'static str> {
    let mut best = None;
    let mut best_quality = 0.0;
    for item in accept.split(',') {
        if let Some(media_type) = matching_type(item)
            && let Some(quality) = quality(item)
            && quality > best_quality
        {
            best = Some(media_type);
            best_quality = quality;
        }
    }
    best
}

/// Returns the media type that is served for one item of `Accept`. An empty header accepts anything.
fn matching_type(item: &str) -> Option<&'static str> {
    match item.split(';').next()?.trim() {
        INDEX_JSON | "application/vnd.pypi.simple.latest+json" => Some(INDEX_JSON),
        INDEX_HTML | "application/vnd.pypi.simple.latest+html" => Some(INDEX_HTML),
        "text/html" | "text/*" | "*/*" | "" => Some(PLAIN_HTML),
        _ => None,
    }
}

fn quality(item: &str) -> Option<f32> {
    match item.split_once("q=") {
        Some((_, quality)) => quality.trim().parse().ok(),
        None => Some(1.0),
    }
}

/// The offsets of the first and the last byte of a range. It is unsatisfiable if `first` is past
/// the end of the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ByteRange {
    pub(super) first: u64,
    pub(super) last: u64,
}

impl ByteRange {
    /// Returns the range that the client wants of an object. `None` means the whole object.
    pub(super) fn requested(headers: &HeaderMap, etag: &str, size: u64) -> Option<Self> {
        let if_range = header_text(headers, header::IF_RANGE);
        if !if_range.is_empty() && if_range != etag {
            return None;
        }
        Self::parse(header_text(headers, header::RANGE), size)
    }

    /// Returns `None` for an invalid header or for several ranges, which a server may ignore.
    fn parse(header: &str, size: u64) -> Option<Self> {
        let end = size.saturating_sub(1);
        let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
        if first.is_empty() {
            let suffix_length = last.parse().ok()?;
            let first = size.saturating_sub(suffix_length);
            return Some(Self { first, last: end });
        }
        let first = first.parse().ok()?;
        let last = match last {
            "" => u64::MAX,
            digits => digits.parse().ok()?,
        };
        if first > last {
            return None;
        }
        let last = last.min(end);
        Some(Self { first, last })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.insert(*name, value.parse().unwrap());
        }
        headers
    }

    fn range(header: &str) -> Option<(u64, u64)> {
        ByteRange::parse(header, 10000).map(|range| (range.first, range.last))
    }

    /// The first three are the examples of RFC 9110, section 14.1.2.
    #[test]
    fn a_range_is_cut_to_the_object() {
        assert_eq!(range("bytes=0-499"), Some((0, 499)));
        assert_eq!(range("bytes=-500"), Some((9500, 9999)));
        assert_eq!(range("bytes=9500-"), Some((9500, 9999)));
        assert_eq!(range("bytes=9500-20000"), Some((9500, 9999)));
        assert_eq!(range("bytes=-20000"), Some((0, 9999)));
    }

    #[test]
    fn an_empty_suffix_starts_past_the_end() {
        assert_eq!(range("bytes=-0"), Some((10000, 9999)));
    }

    #[test]
    fn an_invalid_or_multiple_range_is_ignored() {
        for header in ["", "bytes=-", "bytes=5-4", "bytes=0-0,-1", "lines=0-1"] {
            assert_eq!(range(header), None, "{header}");
        }
    }

    #[test]
    fn a_range_of_another_version_is_ignored() {
        let headers = headers(&[("range", "bytes=1-2"), ("if-range", "\"old\"")]);
        assert!(ByteRange::requested(&headers, "\"old\"", 9).is_some());
        assert!(ByteRange::requested(&headers, "\"new\"", 9).is_none());
    }

    #[test]
    fn any_listed_etag_matches_even_a_weak_one() {
        let headers = headers(&[("if-none-match", "\"a\", W/\"b\"")]);
        assert!(has_version(&headers, "\"b\"") && !has_version(&headers, "\"c\""));
    }

    /// The example of RFC 7617, section 2.
    #[test]
    fn basic_credentials_are_decoded() {
        let headers = headers(&[("authorization", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==")]);
        let expected = Digest::of("Aladdin:open sesame");
        assert_eq!(credentials(&headers), Some(expected));
    }

    #[test]
    fn the_type_of_the_highest_quality_wins_and_then_the_first() {
        let pip = format!("{INDEX_JSON}, {INDEX_HTML}; q=0.1, text/html; q=0.01");
        assert_eq!(index_type(&pip), Some(INDEX_JSON));
        let html_first = |quality| index_type(&format!("text/html;q={quality}, {INDEX_JSON}"));
        assert_eq!(html_first("0.5"), Some(INDEX_JSON));
        assert_eq!(html_first("1"), Some(PLAIN_HTML));
        assert_eq!(index_type(""), Some(PLAIN_HTML));
    }

    #[test]
    fn a_client_may_accept_no_type() {
        assert_eq!(index_type("image/png, text/html;q=0"), None);
    }
}
