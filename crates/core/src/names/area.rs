//! The names of the folders and objects in a store. This is the only file that spells them.
//!
//! `Key` and `Page` build paths from these names, and no variant may take one of them.

use strum::{EnumIter, IntoEnumIterator};

pub(crate) const LEDGER: &str = "ledger.json";
pub(crate) const STATUS: &str = "status.json";
pub(crate) const FEED: &str = "feed.xml";
pub(crate) const BADGE: &str = "badge.svg";
/// The page of any folder.
pub(crate) const INDEX: &str = "index.html";
/// The folder of a pip index, at the root, in a night's folder, or below a variant in either.
pub(crate) const SIMPLE: &str = "simple";
/// The folder of the indexes that list only whole versions.
pub(crate) const COMPLETE: &str = "complete";
/// The folder that holds a folder for each track.
pub(crate) const TRACKS: &str = "tracks";
/// Beside the tracks' folders.
pub(crate) const PREVIEWS: &str = "previews.json";
/// No new variant may take one of these names at the root. Stores from before they were set aside may have such a variant.
pub(crate) const SET_ASIDE: [&str; 3] = [COMPLETE, TRACKS, "auto"];
/// Beside the nights' folders.
pub(crate) const PLOTS: &str = "plots.html";

// In a night's folder.
pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const SUMS: &str = "SHA256SUMS";
pub(crate) const LOGS: &str = "logs";

// The folder of records also holds these.
pub(crate) const RECORDS: &str = "records/";
pub(crate) const CHECKPOINTS: &str = "records/ledgers/";
pub(crate) const CONFIG_RECIPES: &str = "records/recipes.json";
pub(crate) const CATALOGS: &str = "records/objects/";
pub(crate) const REPLACED: &str = "records/replaced/";

pub(crate) const PROBES: &str = "probes/";

/// The folder of debug files. It is no [`Area`], because a variant may have the same name, and its index goes there too.
pub(crate) const SYMBOLS: &str = "symbols/";
// In that folder, as debuginfod's clients ask for them.
pub(crate) const BUILD_IDS: &str = "buildid";
pub(crate) const DEBUG_INFO: &str = "debuginfo";
pub(crate) const DWARF_PACKAGE: &str = "dwp";

// Appended to the key of a record or a file.
pub(crate) const SIGNATURE_SUFFIX: &str = ".minisig";
pub(crate) const CHECKSUM_SUFFIX: &str = ".sha256";
pub(crate) const SUMMARY_SUFFIX: &str = ".summary.zst";
pub(crate) const METADATA_SUFFIX: &str = ".metadata";
pub(crate) const PROVENANCE_SUFFIX: &str = ".intoto.json";

/// A folder at the root of a store, other than a pip index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumIter)]
pub enum Area {
    /// Published files and their companions.
    Files,
    /// A copy of each newest archive, under a name that does not change.
    Latest,
    /// Each night's pages and logs.
    Nights,
    /// Records, their signatures, checkpoints and each config's list of recipes.
    Records,
    /// Claims on jobs.
    Leases,
    /// Objects that are written to test what the store supports.
    Probes,
    /// Builds that await a test.
    Staging,
    /// Copies of the downloads that recipes need.
    Mirror,
}

impl Area {
    /// Returns the start of every key in the area, such as `files/`.
    pub const fn prefix(self) -> &'static str {
        match self {
            Self::Files => "files/",
            Self::Latest => "latest/",
            Self::Nights => "nights/",
            Self::Records => RECORDS,
            Self::Leases => "leases/",
            Self::Probes => PROBES,
            Self::Staging => "staging/",
            Self::Mirror => "mirror/",
        }
    }

    /// Returns the area that holds `path`, which starts at the store's root. Letter case counts.
    pub fn of(path: &str) -> Option<Self> {
        Self::iter().find(|area| path.starts_with(area.prefix()))
    }

    /// Returns the area's name without the final `/`.
    fn name(self) -> &'static str {
        self.prefix().trim_end_matches('/')
    }

    /// The inverse of [`Self::name`].
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::iter().find(|area| area.name() == name)
    }

    /// Whether `serve` answers requests for the area. The others are linked from no page, and may
    /// hold builds that have not passed their tests.
    pub fn is_served(self) -> bool {
        match self {
            Self::Files | Self::Latest | Self::Nights | Self::Records | Self::Probes => true,
            Self::Leases | Self::Staging | Self::Mirror => false,
        }
    }

    /// Whether objects in the area can be large enough for a multipart upload.
    pub fn holds_large_files(self) -> bool {
        match self {
            Self::Files | Self::Latest | Self::Nights | Self::Staging | Self::Mirror => true,
            Self::Records | Self::Leases | Self::Probes => false,
        }
    }
}

/// Whether the store uses `name` at its root or in a night's folder, where the index of a variant
/// also goes. Letter case does not count, because some file systems ignore it.
pub(crate) fn is_reserved(name: &str) -> bool {
    let folders = Area::iter().map(Area::name);
    let mut reserved = folders.chain([SIMPLE, LOGS, INDEX, FEED, BADGE, SUMS]);
    // The ledger, the status, a manifest and the pointers to archives are all JSON.
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    extension.is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || reserved.any(|reserved| reserved.eq_ignore_ascii_case(name))
}

/// Whether an alias's path may not start with `name`.
pub(crate) fn is_taken_at_root(name: &str) -> bool {
    let mut others = SET_ASIDE.into_iter().chain([SYMBOLS.trim_end_matches('/')]);
    is_reserved(name) || others.any(|other| other.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_area_is_a_whole_first_segment() {
        assert_eq!(Area::of("files/2026-12-20/x"), Some(Area::Files));
        assert_eq!(Area::of("files2/simple/index.html"), None);
        assert_eq!(Area::of("cpu/files/x"), None);
    }

    #[test]
    fn the_stores_own_names_are_reserved_in_any_case() {
        let names = "simple latest Nights files records logs leases probes staging mirror \
                     ledger.json index.html status.json feed.xml badge.svg sha256sums x.JSON";
        for name in names.split_whitespace() {
            assert!(is_reserved(name), "{name}");
        }
        assert!(!is_reserved("cpu") && !is_reserved("json"));
    }
}
