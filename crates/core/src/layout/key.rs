//! The path of an object in a store, and the HTTP headers that the object is served with.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::names::area::{
    self, BUILD_IDS, CHECKSUM_SUFFIX, DEBUG_INFO, DWARF_PACKAGE, INDEX, LOGS, METADATA_SUFFIX,
    PROVENANCE_SUFFIX, SIGNATURE_SUFFIX, SUMMARY_SUFFIX, SYMBOLS, TRACKS,
};
use crate::{ArchiveFormat, Area, Digest, FileName, JobId, Night, ParseError, TrackName};

/// Everything except `/` and the unreserved characters. S3 reads a bare `+` in a path as a space.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'/');

/// An object's path below the store's root. It cannot lead out of the root.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Key(pub String);

/// Where each object goes.
impl Key {
    pub const PROBES: &str = area::PROBES;
    pub const CHECKPOINTS: &str = area::CHECKPOINTS;
    pub const CATALOGS: &str = area::CATALOGS;

    pub const REPLACED: &str = area::REPLACED;
    pub const SYMBOLS: &str = area::SYMBOLS;

    fn within(area: Area, path: fmt::Arguments) -> Self {
        Self(format!("{}{path}", area.prefix()))
    }

    /// The store's root, whose path is empty.
    pub fn root() -> Self {
        Self(String::new())
    }

    /// `ledger.json`
    pub fn ledger() -> Self {
        Self(area::LEDGER.into())
    }

    /// `records/`: the folder of all records.
    pub fn records() -> Self {
        Self(area::RECORDS.into())
    }

    /// `records/SHA256.json`
    pub fn record(digest: Digest) -> Self {
        Self::within(Area::Records, format_args!("{digest}.json"))
    }

    /// `records/ledgers/GENERATION.json`: a copy of the ledger as of that generation.
    pub fn checkpoint(generation: u64) -> Self {
        Self(format!("{}{generation}.json", Self::CHECKPOINTS))
    }

    /// `records/recipes.json`: which config publishes which recipes.
    pub fn config_recipes() -> Self {
        Self(area::CONFIG_RECIPES.into())
    }

    /// `records/objects/DATE.json`, or `other.json` for the objects of no night: a catalog of a store on GitHub.
    pub fn catalog(night: Option<Night>) -> Self {
        let name = night.map_or("other".to_owned(), |night| night.to_string());
        Self(format!("{}{name}.json", Self::CATALOGS))
    }

    /// `tracks/`: the folder of all tracks.
    pub fn tracks() -> Self {
        Self(format!("{TRACKS}/"))
    }

    /// `tracks/NAME/`: the root of a track's own channel.
    pub fn track(name: &TrackName) -> Self {
        Self(format!("{TRACKS}/{name}/"))
    }

    /// `tracks/previews.json`: which tracks expire, and when.
    pub fn previews() -> Self {
        Self::tracks().join(area::PREVIEWS)
    }

    /// `leases/tracks/NAME.json`: a machine's claim on deleting a preview.
    pub fn deletion_lease(name: &TrackName) -> Self {
        Self::within(Area::Leases, format_args!("{TRACKS}/{name}.json"))
    }

    /// `records/replaced/KEY`: a copy of someone else's page that was at this key.
    pub fn replaced(&self) -> Self {
        Self(format!(
            "{}{}",
            Self::REPLACED,
            self.clone().or_index_page()
        ))
    }

    /// Returns the key of `name` in the folder that has this path.
    pub fn join(&self, name: &str) -> Self {
        let separator = if self.is_directory() { "" } else { "/" };
        Self(format!("{}{separator}{name}", self.0))
    }

    /// Returns the key of the page of the folder that has this path.
    pub fn index_page(&self) -> Self {
        self.join(INDEX)
    }

    /// `files/DATE/HASH12/NAME`: a published file.
    pub fn file(night: Night, digest: Digest, name: &FileName) -> Self {
        let hash = digest.short();
        Self::within(Area::Files, format_args!("{night}/{hash}/{name}"))
    }

    /// `nights/DATE/logs/JOB.HASH12.log`
    pub fn log(night: Night, job: &JobId, digest: Digest) -> Self {
        let hash = digest.short();
        Self::within(
            Area::Nights,
            format_args!("{night}/{LOGS}/{job}.{hash}.log"),
        )
    }

    /// `leases/DATE/JOB.json`: a machine's claim on a job.
    pub fn lease(night: Night, job: &JobId) -> Self {
        Self::within(Area::Leases, format_args!("{night}/{job}.json"))
    }

    /// `probes/ID/index.html`: an object that is written to test what the store supports.
    pub fn probe(id: u128) -> Self {
        Self::within(Area::Probes, format_args!("{id:032x}/{INDEX}"))
    }

    /// `probes/server-HASH12.json`: what the probe has found of the server whose address has this digest.
    pub fn server_quirks(address: Digest) -> Self {
        Self::within(
            Area::Probes,
            format_args!("server-{}.json", address.short()),
        )
    }

    /// `staging/INPUTS/NAME`: a build's output, saved so that it need not be built again.
    pub fn staged(inputs: Digest, name: &str) -> Self {
        Self::within(Area::Staging, format_args!("{inputs}/{name}"))
    }

    /// `mirror/SHA256`: a copy of a download that a recipe needs.
    pub fn mirrored(digest: Digest) -> Self {
        Self::within(Area::Mirror, format_args!("{digest}"))
    }

    /// `symbols/buildid/ID/debuginfo`: the debug information of the binary with this ELF build id or Mach-O UUID.
    pub fn debug_file(id: &[u8]) -> Self {
        Self(format!(
            "{SYMBOLS}{BUILD_IDS}/{}/{DEBUG_INFO}",
            hex::encode(id)
        ))
    }

    /// `symbols/buildid/ID/dwp`: what `-gsplit-dwarf` has left out of the debug file beside it.
    pub fn dwarf_package(id: &[u8]) -> Self {
        Self(format!(
            "{SYMBOLS}{BUILD_IDS}/{}/{DWARF_PACKAGE}",
            hex::encode(id)
        ))
    }

    /// `symbols/NAME.pdb/GUIDAGE/NAME.pdb`, as Microsoft's debuggers spell it. Returns `None` for a name that no key can have.
    pub fn pdb(name: &str, mut guid: [u8; 16], age: u32) -> Option<Self> {
        // A GUID's first three fields are stored as little-endian numbers.
        for field in [0..4, 4..6, 6..8] {
            guid[field].reverse();
        }
        let key = format!("{SYMBOLS}{name}/{}{age:x}/{name}", hex::encode_upper(guid));
        key.parse().ok().filter(Self::is_debug_file)
    }

    /// Returns the key of this record's minisign signature.
    pub fn signature(&self) -> Self {
        Self(format!("{}{SIGNATURE_SUFFIX}", self.0))
    }

    /// Returns the key of this file's checksum, which is a line of `sha256sum` output.
    pub fn checksum(&self) -> Self {
        Self(format!("{}{CHECKSUM_SUFFIX}", self.0))
    }

    /// Returns the key of this wheel's `METADATA`, as PEP 658 specifies it.
    pub fn metadata(&self) -> Self {
        Self(format!("{}{METADATA_SUFFIX}", self.0))
    }

    /// Returns the key of this file's in-toto provenance statement.
    pub fn provenance(&self) -> Self {
        Self(format!("{}{PROVENANCE_SUFFIX}", self.0))
    }

    /// Returns the key of this file's summary, which `diff` reads in its place.
    pub fn summary(&self) -> Self {
        Self(format!("{}{SUMMARY_SUFFIX}", self.0))
    }

    /// Returns the keys of every companion that this file can have, and then its own.
    pub fn with_companions(self) -> [Self; 5] {
        [
            self.summary(),
            self.metadata(),
            self.provenance(),
            self.checksum(),
            self,
        ]
    }

    /// Returns `simple/p/` for `simple/p/index.html`, and `None` for what is not a folder's page.
    pub fn directory(&self) -> Option<Self> {
        let folder = Self(self.0.strip_suffix(INDEX)?.to_owned());
        folder.is_directory().then_some(folder)
    }

    /// Returns `simple/p/index.html` for `simple/p/`, and any other key as it is.
    pub fn or_index_page(self) -> Self {
        if self.is_directory() {
            Self(self.0 + INDEX)
        } else {
            self
        }
    }
}

/// What a key says about its object.
impl Key {
    /// Returns the folder at the store's root that holds this key, unless that is a pip index.
    pub fn area(&self) -> Option<Area> {
        Area::of(&self.0)
    }

    /// Returns the track whose folder holds this key, and the key that the object has in that track.
    pub fn in_track(&self) -> Option<(TrackName, Self)> {
        let (name, rest) = self
            .0
            .strip_prefix(TRACKS)?
            .strip_prefix('/')?
            .split_once('/')?;
        let name: TrackName = name.parse().ok()?;
        (!name.is_main()).then(|| (name, Self(rest.to_owned())))
    }

    /// Returns the track whose ledger this is.
    pub fn track_of_ledger(&self) -> Option<TrackName> {
        let (name, key) = self.in_track()?;
        (key == Self::ledger()).then_some(name)
    }

    /// Returns the name that follows the area.
    fn second_segment(&self) -> &str {
        self.0.split('/').nth(1).unwrap_or_default()
    }

    /// Returns the night that a file, a log, a lease or a night's page belongs to.
    pub fn night(&self) -> Option<Night> {
        match self.area()? {
            Area::Files | Area::Nights | Area::Leases => self.second_segment().parse().ok(),
            _ => None,
        }
    }

    /// The inverse of [`Self::checkpoint`].
    pub fn checkpoint_generation(&self) -> Option<u64> {
        let name = self.0.strip_prefix(Self::CHECKPOINTS)?;
        name.strip_suffix(".json")?.parse().ok()
    }

    /// The inverse of [`Self::catalog`], for the catalog of a night.
    pub fn night_of_catalog(&self) -> Option<Night> {
        let name = self.0.strip_prefix(Self::CATALOGS)?;
        name.strip_suffix(".json")?.parse().ok()
    }

    /// The inverse of [`Self::record`].
    pub fn record_digest(&self) -> Option<Digest> {
        let name = self.0.strip_prefix(area::RECORDS)?;
        name.strip_suffix(".json")?.parse().ok()
    }

    /// The inverse of [`Self::checksum`].
    pub fn checksummed_file(&self) -> Option<Self> {
        self.0.strip_suffix(CHECKSUM_SUFFIX)?.parse().ok()
    }

    /// The inverse of [`Self::metadata`].
    pub fn wheel_of_metadata(&self) -> Option<Self> {
        self.0.strip_suffix(METADATA_SUFFIX)?.parse().ok()
    }

    /// Returns the key of the file whose metadata or summary this is, and any other key as it is.
    pub fn file_of_companion(&self) -> Self {
        let mut suffixes = [METADATA_SUFFIX, SUMMARY_SUFFIX].into_iter();
        let file = suffixes.find_map(|suffix| self.0.strip_suffix(suffix));
        Self(file.unwrap_or(&self.0).to_owned())
    }

    pub fn is_provenance(&self) -> bool {
        self.0.ends_with(PROVENANCE_SUFFIX)
    }

    pub fn is_signature(&self) -> bool {
        self.0.ends_with(SIGNATURE_SUFFIX)
    }

    /// Whether the key has the form of [`Self::log`].
    pub fn is_log(&self) -> bool {
        self.job_of_log().is_some()
    }

    /// Returns the id of the job or check whose log this is.
    pub fn job_of_log(&self) -> Option<&str> {
        let segments: Vec<_> = self.0.split('/').collect();
        let [_, _, LOGS, name] = segments[..] else {
            return None;
        };
        let (job, hash) = name.strip_suffix(".log")?.rsplit_once('.')?;
        let is_hash = hash.len() == 12 && hex::decode(hash).is_ok();
        (self.area() == Some(Area::Nights) && is_hash).then_some(job)
    }

    /// Whether the key has the form of [`Self::debug_file`] or [`Self::pdb`].
    pub fn is_debug_file(&self) -> bool {
        let segments = Vec::from_iter(self.0.strip_prefix(SYMBOLS).unwrap_or_default().split('/'));
        let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        match segments[..] {
            [BUILD_IDS, id, DEBUG_INFO | DWARF_PACKAGE] => is_id(id),
            [folder, id, name] => folder == name && id.len() > 32 && is_id(id),
            _ => false,
        }
    }

    /// Whether the key has the form of a staged build, a lease or a probe, which no commit lists.
    pub fn is_temporary(&self) -> bool {
        match self.area() {
            Some(Area::Staging) => self.second_segment().parse::<Digest>().is_ok(),
            Some(Area::Leases) => self.night().is_some() && self.is_json(),
            Some(Area::Probes) => u128::from_str_radix(self.second_segment(), 16)
                .is_ok_and(|id| Self::probe(id) == *self),
            _ => false,
        }
    }

    /// Whether it lies outside the places that the store keeps for itself.
    pub fn may_be_of_alias(&self) -> bool {
        !area::is_taken_at_root(self.0.split('/').next().unwrap_or_default())
    }

    pub fn is_html(&self) -> bool {
        self.content_type().starts_with("text/html")
    }

    /// Returns the format that the key's extension names, if a channel can hold such an archive.
    pub fn archive_format(&self) -> Option<ArchiveFormat> {
        match self.0.rsplit_once('.')?.1 {
            "tgz" => Some(ArchiveFormat::TarGz),
            "tzst" => Some(ArchiveFormat::TarZst),
            _ => ArchiveFormat::split(&self.0).map(|(_, format)| format),
        }
    }

    fn is_json(&self) -> bool {
        self.content_type() == "application/json"
    }

    /// Whether the key is the root or ends in `/`.
    pub fn is_directory(&self) -> bool {
        self.0.is_empty() || self.0.ends_with('/')
    }

    /// Whether the key always names the same bytes. A signature does not: a new signing key
    /// replaces it.
    pub fn is_immutable(&self) -> bool {
        // The name of an area counts as part of it even without the final `/`.
        let first_segment = self.0.split('/').next().unwrap_or_default();
        match Area::named(first_segment) {
            Some(Area::Files | Area::Mirror) => true,
            Some(Area::Records) => {
                self.is_json()
                    && self.0 != area::CONFIG_RECIPES
                    && !self.0.starts_with(Self::CATALOGS)
            }
            Some(Area::Nights) => self.0.split('/').nth(2) == Some(LOGS),
            Some(Area::Latest | Area::Leases | Area::Probes | Area::Staging) => false,
            None => self.is_debug_file(),
        }
    }

    /// Returns the object's `Content-Type` header.
    pub fn content_type(&self) -> &'static str {
        if self.is_directory() {
            return "text/html; charset=utf-8";
        }
        match self.0.rsplit(['.', '/']).next() {
            Some("html" | "htm") => "text/html; charset=utf-8",
            Some("json") => "application/json",
            Some("xml") => "application/atom+xml",
            Some("svg") => "image/svg+xml",
            Some("gz" | "tgz") => "application/gzip",
            Some("zst" | "tzst") => "application/zstd",
            Some("zip" | "whl") => "application/zip",
            Some("log" | "sha256" | "metadata" | "minisig" | area::SUMS) => {
                "text/plain; charset=utf-8"
            }
            _ => "application/octet-stream",
        }
    }

    /// Returns the object's `Cache-Control` header.
    pub fn cache_control(&self) -> &'static str {
        if self.is_immutable() {
            "public, max-age=31536000, immutable"
        } else {
            "no-cache"
        }
    }
}

/// Keys as text and as links.
impl Key {
    /// Returns the path as it is, with no escaping.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the path percent-encoded, for use in a URL.
    pub fn encoded(&self) -> String {
        utf8_percent_encode(&self.0, ESCAPED).to_string()
    }

    /// Returns the relative, percent-encoded link to this key from `page`.
    pub fn link_from(&self, page: &Self) -> String {
        let mut from = page.as_str();
        let mut to = self.as_str();
        while let Some((from_folder, from_rest)) = from.split_once('/')
            && let Some((to_folder, to_rest)) = to.split_once('/')
            && from_folder == to_folder
        {
            from = from_rest;
            to = to_rest;
        }
        let up = "../".repeat(from.matches('/').count());
        format!("{up}{}", utf8_percent_encode(to, ESCAPED))
    }

    /// Returns the key that a relative link on this page leads to, unless it leaves the store.
    pub fn follow(&self, link: &str) -> Option<Self> {
        let path = link.split(['#', '?']).next()?;
        if path.is_empty() {
            return Some(self.clone());
        }
        let mut segments: Vec<&str> = self.0.split('/').collect();
        segments.pop();
        let decoded = percent_decode_str(path).decode_utf8().ok()?;
        for segment in decoded.split('/') {
            match segment {
                ".." => {
                    segments.pop()?;
                }
                "." => {}
                _ => segments.push(segment),
            }
        }
        segments.join("/").parse().ok()
    }
}

/// Whether `segment` names something inside its folder, and not a hidden file, on every system.
fn is_safe_segment(segment: &str) -> bool {
    !segment.is_empty()
        && !segment.starts_with('.')
        && !segment.contains(|c: char| c.is_control() || "\\:".contains(c))
}

impl FromStr for Key {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let path = text.strip_suffix('/').unwrap_or(text);
        if text.is_empty() || path.split('/').all(is_safe_segment) {
            return Ok(Self(text.to_owned()));
        }
        Err(ParseError::new(
            text,
            "a path in a store",
            "it must stay below the store's root",
        ))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn night(date: &str) -> Night {
        date.parse().unwrap()
    }

    fn key(text: &str) -> Key {
        text.parse().unwrap()
    }

    #[test]
    fn a_key_cannot_leave_the_root() {
        for text in ["../x", "a/../x", "/x", "a//b", "a\\b", "c:x", ".hidden"] {
            assert!(text.parse::<Key>().is_err(), "{text}");
        }
        assert_eq!(key("simple/index.html").follow("../../x"), None);
    }

    #[test]
    fn a_link_is_relative_and_escapes_a_plus() {
        let page = key("cpu/simple/demo/index.html");
        let file = key("files/2026-12-20/ab/demo-1+cpu.whl");
        let link = file.link_from(&page);
        assert_eq!(link, "../../../files/2026-12-20/ab/demo-1%2Bcpu.whl");
        assert_eq!(page.follow(&format!("{link}#sha256=0")), Some(file));
    }

    #[test]
    fn a_log_is_recognised_by_its_form() {
        // `sha256sum </dev/null` prints e3b0c44298fc…
        let log = Key::log(night("2026-12-20"), &"a.b".parse().unwrap(), Digest::of(""));
        assert_eq!(log, key("nights/2026-12-20/logs/a.b.e3b0c44298fc.log"));
        assert!(log.is_log() && log.is_immutable());
        assert_eq!(log.night(), Some(night("2026-12-20")));
        assert!(!key("nights/2026-12-20/logs/notes.log").is_log());
        assert!(!key("other/2026-12-20/logs/a.e3b0c44298fc.log").is_log());
    }

    #[test]
    fn someone_elses_object_is_not_temporary() {
        let lease = Key::lease(night("2026-12-20"), &"demo".parse().unwrap());
        for ours in [lease, Key::probe(7), Key::staged(Digest::of(""), "x")] {
            assert!(ours.is_temporary(), "{ours}");
        }
        for theirs in ["leases/flat.json", "probes/7/index.html", "staging/site/x"] {
            assert!(!key(theirs).is_temporary(), "{theirs}");
        }
    }

    #[test]
    fn records_are_immutable_but_signatures_and_lists_of_recipes_are_not() {
        let record = Key::record(Digest::of(""));
        assert_eq!(record.record_digest(), Some(Digest::of("")));
        assert_eq!(Key::checkpoint(12).checkpoint_generation(), Some(12));
        assert!(record.is_immutable());
        for mutable in [record.signature(), Key::config_recipes(), Key::ledger()] {
            assert_eq!(mutable.cache_control(), "no-cache");
        }
    }
}
