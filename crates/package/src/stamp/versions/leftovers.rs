//! Finds the members that still hold another version once a package is stamped.

use std::collections::HashSet;
use std::io::{self, Read};

use aho_corasick::AhoCorasick;
use nightwheel_core::{Version, date_in, public_version};

use super::dated_text::is_distinct;
use super::forms::{Form, pattern};
use super::ownership::survey;
use super::rewriter::Rewriter;
use super::source::Owner;
use super::spelling::{Spelling, numbers_of};
use super::subject::{is_small_file, is_vendored};
use crate::archive::{Member, base_name};
use crate::facts::Contents;
use crate::stamp::build_info::{DESCRIPTION_FILE, is_written_by_stamping};
use crate::stamp::error::Error;
use crate::write::Rewrite;

/// A shorter version, such as `1.0`, is in most binaries for some other reason.
const MIN_DISTINCT_NUMBERS: usize = 3;

/// A member in which stamping cannot replace a version.
#[derive(Debug, Clone)]
pub struct OldVersion {
    pub member: String,
    /// The version from before the nightly's stamp, if it holds that and not the nightly's date.
    pub undated: Option<Version>,
}

/// A module or a `VERSION` file that states another version than its wheel has.
#[derive(Debug, Clone)]
pub struct WrongVersion {
    pub path: String,
    pub text: String,
}

/// Returns the wheel's own statements for Python that stamping leaves wrong. Only the likely members are read.
pub(crate) fn wrong_versions(rewriter: &Rewriter) -> Result<Vec<WrongVersion>, Error> {
    let is_likely = |path: &str| {
        let name = base_name(path).to_lowercase();
        let depth = path.matches('/').count();
        matches!(Form::of(path), Some(Form::Python | Form::Plain))
            && (depth <= 1 || name.contains("version") || (depth <= 3 && name.starts_with("__")))
    };
    let prepare = |member: &Member, bytes| rewriter.rewrite(member, bytes);
    let sources = survey(&rewriter.subject, is_likely, prepare)?;
    let stamped = rewriter.stamped;
    let own = sources.into_iter().filter(|it| it.owner == Owner::Package);
    let wrong = own.filter_map(|source| {
        let statement = source.stated.statement?;
        let is_right = statement.version().is_some_and(|it| {
            it == *stamped
                || it == public_version(stamped)
                || (!statement.has_suffixes() && it == numbers_of(stamped))
        });
        (!is_right).then_some(WrongVersion {
            path: source.path,
            text: statement.text,
        })
    });
    Ok(wrong.collect())
}

/// Returns the members whose names or contents would still hold the date of the package's own version after stamping,
/// and for a release also the binaries and headers that hold an earlier version.
/// `is_stamped` is given each path below the top folder, and says if stamping sees to that member.
pub(crate) fn members_with_old_version(
    rewriter: &Rewriter,
    is_stamped: impl Fn(&str) -> bool + Sync,
) -> Result<Vec<OldVersion>, Error> {
    let subject = &rewriter.subject;
    let dates = Finder::new(date_texts(rewriter).into_iter().map(|text| (text, None)))?;
    let all = Finder::new(dates.texts.iter().cloned().chain(undated_texts(rewriter)))?;
    if all.texts.is_empty() {
        return Ok(Vec::new());
    }
    let entries = subject.facts.entries.iter();
    let compiled = entries.filter(|it| {
        (is_header(&it.member) || matches!(it.contents, Contents::Binary(_)))
            && !is_vendored(&it.member.name)
    });
    let compiled = HashSet::<&str>::from_iter(compiled.map(|it| it.member.name.as_str()));

    let members = subject.container.scan(|member, content| {
        // Stamping renames the top folders that hold the version, and writes the description anew.
        let below_top = member.name.split_once('/').map_or("", |(_, rest)| rest);
        let is_compiled = compiled.contains(member.name.as_str());
        let finder = if is_compiled { &all } else { &dates };
        if is_written_by_stamping(&member.name)
            || below_top == DESCRIPTION_FILE
            || is_stamped(below_top)
        {
            Ok(None)
        } else if let Some(found) = dates.find(member, below_top.as_bytes())? {
            Ok(Some(found))
        } else if is_compiled && is_header(member) && is_small_file(member) {
            let text = rewriter.read(member, content.reader)?;
            let in_parts = version_in_macros(&text)
                .map(|it| format!(" {it} "))
                .unwrap_or_default();
            finder.find(member, text.as_slice().chain(in_parts.as_bytes()))
        } else if rewriter.applies_to(member) {
            finder.find(member, &rewriter.read(member, content.reader)?[..])
        } else {
            finder.find(member, content.reader)
        }
    })?;
    let found = members.into_iter().filter_map(|(member, old)| {
        let member = subject.path_of(&member).to_owned();
        Some(OldVersion { member, ..old? })
    });
    Ok(found.collect())
}

fn is_header(member: &Member) -> bool {
    matches!(
        member.name.rsplit('.').next(),
        Some("h" | "hh" | "hpp" | "hxx")
    )
}

/// Returns `1.2.0` for a header that defines `X_MAJOR` as 1, `X_MINOR` as 2 and `X_PATCH` as 0.
fn version_in_macros(header: &[u8]) -> Option<String> {
    pattern!(
        PARTS = r"(?s)MAJOR\w*[ \t(=]+(\d+).{1,400}?MINOR\w*[ \t(=]+(\d+).{1,400}?(?:PATCH|MICRO|RELEASE)\w*[ \t(=]+(\d+)"
    );
    let (_, numbers) = PARTS.captures(header)?.extract::<3>();
    String::from_utf8(numbers.join(&b'.')).ok()
}

/// Returns what shows that a member holds the package's own version, if the stamped one has no such part.
fn date_texts(rewriter: &Rewriter) -> Vec<String> {
    let (own, stamped) = (rewriter.subject.own, rewriter.stamped);
    let mut texts = Vec::new();
    if date_in(own).is_none() {
        // A count of commits alone, such as `dev5`, is in any large binary by chance.
        let public = public_version(own);
        if is_distinct(own) && public != public_version(stamped) {
            texts.extend([Spelling::Public, Spelling::Semver].map(|it| it.of(&public)));
        }
    } else if let Some(old) = own.dev().filter(|old| Some(*old) != stamped.dev()) {
        // These are Python's and Cargo's spellings.
        texts.extend([format!("dev{old}"), format!("dev.{old}")]);
    }
    // The date may be anywhere else, as in `3.0rc20261220`, `3.0.20261220` and `3.0+20261220`.
    let elsewhere = date_in(&own.clone().with_dev(None));
    let elsewhere = elsewhere.filter(|date| Some(*date) != date_in(stamped));
    texts.extend(elsewhere.map(|date| date.number().to_string()));
    texts
}

/// Returns each earlier version of a release between the characters that surround a string, or a word in one.
fn undated_texts(rewriter: &Rewriter) -> Vec<(String, Option<Version>)> {
    let Some(release) = rewriter.release else {
        return Vec::new();
    };
    let known = [rewriter.subject.own, rewriter.subject.original];
    let versions = known.into_iter().chain(&release.replaced).map(numbers_of);
    let versions = versions.filter(|it| {
        it.release().len() >= MIN_DISTINCT_NUMBERS && *it != numbers_of(rewriter.stamped)
    });
    let mut texts = Vec::new();
    for version in HashSet::<Version>::from_iter(versions) {
        for before in ['\0', ' ', '"', 'v'] {
            for after in ['\0', ' ', '"', '\r', '\n'] {
                texts.push((format!("{before}{version}{after}"), Some(version.clone())));
            }
        }
    }
    texts
}

/// Searches for several texts at once, each with the [`OldVersion::undated`] that it stands for.
struct Finder {
    texts: Vec<(String, Option<Version>)>,
    automaton: AhoCorasick,
}

impl Finder {
    fn new(texts: impl Iterator<Item = (String, Option<Version>)>) -> io::Result<Self> {
        let texts = Vec::from_iter(texts);
        // A Windows resource has the text in UTF-16.
        let patterns = texts.iter().flat_map(|(text, _)| {
            let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            [text.clone().into_bytes(), wide]
        });
        let automaton = AhoCorasick::new(patterns).map_err(io::Error::other)?;
        Ok(Self { texts, automaton })
    }

    fn find(&self, member: &Member, content: impl Read) -> io::Result<Option<OldVersion>> {
        if self.texts.is_empty() {
            return Ok(None);
        }
        let found = self.automaton.stream_find_iter(content).next();
        Ok(found.transpose()?.map(|found| OldVersion {
            member: member.name.clone(),
            undated: self.texts[found.pattern().as_usize() / 2].1.clone(),
        }))
    }
}
