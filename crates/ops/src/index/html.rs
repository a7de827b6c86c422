//! Reads the links of an HTML page, with the attributes of <https://packaging.python.org/en/latest/specifications/simple-repository-api/>.

use std::sync::LazyLock;

use chrono::NaiveDateTime;
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use nightwheel_core::Timestamp;
use regex::bytes::Regex;
use url::Url;

use super::error::Error;
use super::link::Link;
use super::listing::Collector;

/// No project has a longer name.
const MAX_TEXT_BYTES: usize = 256;
const ATTRIBUTES: [&str; 6] = [
    "href",
    "data-requires-python",
    "data-yanked",
    "data-core-metadata",
    "data-dist-info-metadata",
    "data-upload-time",
];

pub(super) fn collect(text: &str, collector: &mut Collector) -> Result<(), Error> {
    let mut reader = Reader {
        base: collector.url().clone(),
        collector,
        tag: Tag::Other,
        values: Default::default(),
        attribute: None,
        last_link: None,
        is_in_link: false,
    };
    let mut emitter =
        CallbackEmitter::new(|event: CallbackEvent, _: Span<()>| reader.handle(&event).err());
    // Otherwise the text of a script would be taken for markup.
    emitter.naively_switch_states(true);
    let first_error = Tokenizer::new_with_emitter(text, emitter).flatten().next();
    match first_error {
        Some(error) => Err(error),
        None => reader.end_link(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Anchor,
    Base,
    Other,
}

/// Takes the tokenizer's events one by one, so that a page's other tags and attributes take no memory.
struct Reader<'a, 'b> {
    collector: &'a mut Collector<'b>,
    base: Url,
    /// The start tag that is being read.
    tag: Tag,
    /// Its values of [`ATTRIBUTES`].
    values: [Option<String>; ATTRIBUTES.len()],
    /// The one of those whose value comes next.
    attribute: Option<usize>,
    /// The last link and its text. What follows it may still give its time.
    last_link: Option<(Link, String)>,
    is_in_link: bool,
}

impl Reader<'_, '_> {
    fn handle(&mut self, event: &CallbackEvent) -> Result<(), Error> {
        match *event {
            CallbackEvent::OpenStartTag { name } => {
                self.tag = match name {
                    b"a" => Tag::Anchor,
                    b"base" => Tag::Base,
                    _ => Tag::Other,
                };
                self.values = Default::default();
            }
            CallbackEvent::AttributeName { name } => {
                self.attribute = ATTRIBUTES
                    .iter()
                    .position(|it| it.as_bytes() == name && self.tag != Tag::Other);
                self.set_attribute(b"")?;
            }
            CallbackEvent::AttributeValue { value } => self.set_attribute(value)?,
            CallbackEvent::CloseStartTag { .. } if self.tag == Tag::Anchor => {
                self.end_link()?;
                self.last_link = self.take_link().map(|link| (link, String::new()));
                self.is_in_link = true;
            }
            CallbackEvent::CloseStartTag { .. } if self.tag == Tag::Base => {
                let href = self.values[0].take();
                if let Some(link) = href.and_then(|it| Link::new(self.collector.url(), &it)) {
                    self.base = link.url;
                }
            }
            CallbackEvent::String { value } => {
                if let Some((link, text)) = &mut self.last_link {
                    link.uploaded = link.uploaded.or_else(|| time_in(value));
                    if self.is_in_link && text.len() + value.len() <= MAX_TEXT_BYTES {
                        text.push_str(&String::from_utf8_lossy(value));
                    }
                }
            }
            CallbackEvent::EndTag { name: b"a" } => self.is_in_link = false,
            CallbackEvent::EndTag {
                name: b"li" | b"tr" | b"ul" | b"pre",
            } => self.end_link()?,
            _ => {}
        }
        Ok(())
    }

    fn set_attribute(&mut self, value: &[u8]) -> Result<(), Error> {
        if let Some(index) = self.attribute {
            self.collector.check_length(value.len())?;
            self.values[index] = Some(String::from_utf8_lossy(value).into_owned());
        }
        Ok(())
    }

    fn take_link(&mut self) -> Option<Link> {
        let [href, python, yanked, metadata, old_metadata, time] = std::mem::take(&mut self.values);
        let metadata = metadata.or(old_metadata);
        Some(Link {
            requires_python: python.filter(|range| !range.is_empty()),
            yanked,
            has_metadata: metadata.as_ref().is_some_and(|value| value != "false"),
            metadata_sha256: metadata.and_then(|value| value.strip_prefix("sha256=")?.parse().ok()),
            uploaded: time.and_then(|time| time.parse().ok()),
            ..Link::new(&self.base, &href?)?
        })
    }

    fn end_link(&mut self) -> Result<(), Error> {
        match self.last_link.take() {
            Some((link, text)) => self.collector.add(link, text.trim().trim_end_matches('/')),
            None => Ok(()),
        }
    }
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
        let url = "http://127.0.0.1/simple/a/".parse().unwrap();
        let mut collector = Collector::new(url, &|_| true);
        collect(page, &mut collector).unwrap();
        let listing = collector.finish();
        let links = listing.files;
        assert_eq!(
            Vec::from_iter(links.iter().map(|it| &it.name)),
            ["a-1+cpu.whl"]
        );
        assert_eq!(
            Vec::from_iter(listing.pages.iter().map(|it| &it.name)),
            ["c"]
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
