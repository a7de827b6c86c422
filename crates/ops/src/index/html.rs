//! Reads the links of an HTML page, with the attributes of <https://packaging.python.org/en/latest/specifications/simple-repository-api/>.

use std::sync::LazyLock;

use chrono::NaiveDateTime;
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use nightwheel_core::Timestamp;
use regex::bytes::Regex;
use url::Url;

use super::link::Link;

pub(super) fn links(page: &Url, text: &str) -> Vec<Link> {
    let mut emitter = DefaultEmitter::default();
    // Otherwise the text of a script would be taken for markup.
    emitter.naively_switch_states(true);
    let mut base = page.clone();
    let mut links: Vec<Link> = Vec::new();
    let mut follows_link = false;
    for token in Tokenizer::new_with_emitter(text, emitter).flatten() {
        match token {
            Token::StartTag(tag) if tag.name == b"base" => {
                let link = attribute(&tag, "href").and_then(|href| Link::new(page, &href));
                base = link.map_or(base, |link| link.url);
            }
            Token::StartTag(tag) if tag.name == b"a" => {
                let link = link_of(&tag, &base);
                follows_link = link.is_some();
                links.extend(link);
            }
            Token::String(text) if follows_link => {
                if let Some(link) = links.last_mut().filter(|link| link.uploaded.is_none()) {
                    link.uploaded = time_in(&text);
                }
            }
            Token::EndTag(tag) if [&b"li"[..], b"tr", b"ul", b"pre"].contains(&&tag.name[..]) => {
                follows_link = false;
            }
            _ => {}
        }
    }
    links
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    let value = tag.attributes.get(name.as_bytes())?;
    Some(String::from_utf8_lossy(value).into_owned())
}

fn link_of(tag: &StartTag<()>, base: &Url) -> Option<Link> {
    let metadata =
        attribute(tag, "data-core-metadata").or_else(|| attribute(tag, "data-dist-info-metadata"));
    Some(Link {
        requires_python: attribute(tag, "data-requires-python").filter(|range| !range.is_empty()),
        yanked: attribute(tag, "data-yanked"),
        has_metadata: metadata.as_ref().is_some_and(|value| value != "false"),
        metadata_sha256: metadata.and_then(|value| value.strip_prefix("sha256=")?.parse().ok()),
        uploaded: attribute(tag, "data-upload-time").and_then(|time| time.parse().ok()),
        ..Link::new(base, &attribute(tag, "href")?)?
    })
}

/// Finds the time that dumb-pypi, or Apache's list of a folder, writes after a link. It is taken to be in UTC.
fn time_in(text: &[u8]) -> Option<Timestamp> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?").expect("the pattern is valid")
    });
    let found = TIME.captures(text)?;
    let format = if found.get(1).is_some() {
        "%F %T"
    } else {
        "%F %R"
    };
    let time = NaiveDateTime::parse_from_str(str::from_utf8(&found[0]).ok()?, format);
    Some(time.ok()?.and_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_read_as_a_browser_would() {
        let page = "<BASE HREF=/files/><script>'<a href=no.whl>'</script><!-- <a href=no.whl> -->
            <li><A href='a-1%2Bcpu.whl?x=1&amp;y=2#md5=00' data-yanked data-requires-python='&gt;=3.9'>a</a> (1, 2026-06-01 02:03:04, me)</li>
            <a href=file:///etc/passwd>b</a> <a href=c/index.html>c</a>";
        let links = links(&"http://127.0.0.1/simple/a/".parse().unwrap(), page);
        assert_eq!(
            Vec::from_iter(links.iter().map(|it| &it.name)),
            ["a-1+cpu.whl", "c"]
        );
        assert_eq!(
            links[0].url.as_str(),
            "http://127.0.0.1/files/a-1%2Bcpu.whl?x=1&y=2"
        );
        assert_eq!(links[0].yanked.as_deref(), Some(""));
        assert_eq!(links[0].requires_python.as_deref(), Some(">=3.9"));
        assert_eq!(links[0].uploaded, "2026-06-01T02:03:04Z".parse().ok());
    }
}
