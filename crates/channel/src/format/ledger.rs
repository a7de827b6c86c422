//! `ledger.json`: the one mutable object that says which records are current.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{
    Digest, IndexScope, Key, Name, Night, Page, Pin, Platform, ProjectName, Revision, Span,
    Timestamp, TrackName, Variant,
};
use serde::{Deserialize, Serialize};

use super::file_record::is_default;
use super::{Alias, ForeignObjects, Indexes, Intake, JobRecord, Listed, Track, WheelSet};
use crate::Error;

/// The settings that pages depend on. They are stored in the ledger, so that every machine renders
/// the same pages.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// The channel's title.
    pub title: String,
    /// The variant that `simple/` lists.
    pub default_variant: Option<Variant>,
    /// The URL at which users reach the channel, with no final `/`.
    pub public_url: Option<String>,
    /// How many nights are kept.
    pub retention: Option<u32>,
    /// The rest of the retention policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_terms: Option<RetentionTerms>,
    /// The further addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Alias>,
    /// Which track this channel is. Absent for a main channel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<Track>,
    /// The tracks that the front page links to. Previews are not among them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub tracks: BTreeSet<TrackName>,
}

/// The keys of [`Retention`](super::Retention) other than `nights`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetentionTerms {
    pub weekly: u32,
    pub monthly: u32,
    pub grace: Span,
}

impl Site {
    pub const DEFAULT_TITLE: &str = "Nightly builds";

    /// Returns how long after its last write the channel is deleted, if it is a preview.
    pub fn lifetime(&self) -> Option<Span> {
        self.track.as_ref()?.lifetime
    }

    pub fn is_preview(&self) -> bool {
        self.lifetime().is_some()
    }

    /// Returns what makes a command act on this channel alone, after a space: ` --track 4.1`. It is empty if there are no tracks.
    pub fn track_option(&self) -> String {
        match &self.track {
            Some(track) => format!(" --track {}", track.name),
            None if self.tracks.is_empty() => String::new(),
            None => format!(" --track {}", TrackName::main()),
        }
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NightState {
    /// It holds all that is expected, its wheels resolve among themselves, and its tests passed.
    Complete,
    /// Every job reported, and a job or a night test failed, a file was removed, or the jobs' wheels do not resolve.
    Failed,
    /// Some or all of its files are yanked, and nothing has taken their place.
    Yanked,
    /// Some jobs are pending or were cancelled, or something that is expected has not arrived.
    Unfinished,
    /// It was due, and never ran.
    Missed,
    /// Pruned, but for files that must stay.
    Trimmed,
    Pruned,
}

/// The ledger's summary of one night.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NightEntry {
    /// The digest of its manifest. Absent for a missed night, and for a pruned night once its grace
    /// period has passed.
    pub manifest: Option<Digest>,
    /// How the night went.
    pub state: NightState,
    /// When something last happened to the night.
    pub updated: Timestamp,
    /// How many jobs it has.
    pub jobs: usize,
    /// How many other targets have uploaded files. The pages count them as jobs too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uploads: usize,
    /// How many of its jobs failed.
    pub failed: usize,
    /// How many files it has.
    pub files: usize,
    /// How many of its files are yanked, with nothing in their place.
    #[serde(default)]
    pub yanked: usize,
    /// Whether that leaves it no file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_all_yanked: bool,
    /// A few of the reasons for which they are yanked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub yank_reasons: BTreeSet<String>,
    /// How many of its suites and night tests were not tested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untested: usize,
    /// How many of its jobs have succeeded, and have then failed to build again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_rebuilds: usize,
    /// The earlier nights on which its failed jobs began to fail. Its page links to them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failing_since: BTreeSet<Night>,
    /// The nights that it looks to for files, each with the versions that it borrows there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub relies_on: BTreeMap<Night, BTreeSet<Pin>>,
    /// The commits that its files were built from.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub commits: BTreeSet<Revision>,
    /// The wheels that `complete/simple/` leaves out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub held_back: BTreeSet<WheelSet>,
    /// Whether `keep` has exempted it from pruning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    /// The first of the ways in which its files came into the channel.
    #[serde(default, skip_serializing_if = "is_default")]
    pub intake: Intake,
    /// The logs that `remove` took down. Mirrors read this, also when the night has been pruned.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub removed_logs: BTreeSet<Key>,
}

impl NightEntry {
    /// Returns the entry of a night that has no manifest.
    pub fn empty(state: NightState, updated: Timestamp) -> Self {
        Self {
            manifest: None,
            state,
            updated,
            jobs: 0,
            uploads: 0,
            failed: 0,
            files: 0,
            yanked: 0,
            is_all_yanked: false,
            yank_reasons: BTreeSet::new(),
            untested: 0,
            failed_rebuilds: 0,
            failing_since: BTreeSet::new(),
            relies_on: BTreeMap::new(),
            commits: BTreeSet::new(),
            held_back: BTreeSet::new(),
            kept: false,
            intake: Intake::Published,
            removed_logs: BTreeSet::new(),
        }
    }

    /// Whether the night is complete and has files. A ledger that is not assessed yet may call a yanked night complete.
    pub fn is_usable(&self) -> bool {
        self.state == NightState::Complete && self.files > 0 && self.yanked == 0
    }

    /// Whether other pages should link to the night.
    pub fn is_listed(&self) -> bool {
        self.manifest.is_some() && self.state != NightState::Pruned
    }
}

/// Something that is expected every night: a job, or an uploaded project on one platform.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The job's recipe. Absent for uploads.
    pub recipe: Option<Name>,
    /// The platform of its files.
    pub platform: Platform,
    /// The variant of its files.
    pub variant: Option<Variant>,
    /// The newest night on which it succeeded and has lost none of its files.
    pub last_good: Option<Night>,
    /// How long its last build took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// For an upload that has come night after night: the first night that is expected to hold it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_since: Option<Night>,
    /// The projects whose wheels it made when it last succeeded, or `None` if it has never succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wheels: Option<BTreeSet<ProjectName>>,
}

impl Target {
    pub fn of_job(job: &JobRecord) -> Self {
        Self {
            recipe: job.recipe.name().cloned(),
            platform: job.platform,
            variant: job.variant.clone(),
            last_good: None,
            seconds: None,
            expected_since: None,
            wheels: None,
        }
    }

    pub fn of_upload(file: &Listed) -> Self {
        Self {
            recipe: None,
            platform: file.platform,
            variant: file.variant.clone(),
            last_good: None,
            seconds: None,
            expected_since: None,
            wheels: None,
        }
    }
}

/// A set of objects that await deletion.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrashEntry {
    /// The digest of the [`Trash`](super::Trash) record that names the objects.
    pub record: Digest,
    /// When the last page stopped linking to them, which starts the grace period.
    pub unlisted: Option<Timestamp>,
    /// The generation that added this entry.
    pub generation: u64,
    /// Whether they are objects that no commit ever listed. Those get no grace period.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphans: bool,
}

/// The projects that the channel's wheels need, directly or not, and that are not its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependencies {
    /// The upstream index, without credentials.
    pub index: String,
    /// The digest of each project's [`UpstreamList`].
    pub lists: BTreeMap<ProjectName, Digest>,
    /// Whether every requirement has been followed. It is false after an outage that met a new one.
    pub is_whole: bool,
}

/// The contents of `ledger.json`. A commit is one compare-and-swap of this object.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// The format that the ledger was stored in.
    pub format: u32,
    /// Goes up by one with each commit.
    pub generation: u64,
    /// Every page shows at least this generation.
    pub rendered: u64,
    /// The last generation that unlisted, yanked or unyanked something.
    pub withdrawn: u64,
    /// The last generation in which garbage collection chose unreferenced objects to delete.
    pub swept: u64,
    /// The time of the last commit.
    pub updated: Timestamp,
    /// The settings that the pages are rendered with.
    pub site: Site,
    /// The minisign key that signs the records.
    pub public_key: Option<String>,
    /// Every night that the channel has had, including missed and pruned ones.
    pub nights: BTreeMap<Night, NightEntry>,
    /// The digest of each project's file list.
    pub projects: BTreeMap<ProjectName, Digest>,
    /// The projects and variants of the pip indexes that cover all nights.
    pub indexes: Indexes,
    /// The archives under `latest/`, by their names there.
    pub latest: BTreeMap<String, Listed>,
    /// What the channel expects every night, by job id or by an uploaded file's target.
    pub targets: BTreeMap<String, Target>,
    /// The digest of the record that summarises recent nights for the front page.
    #[serde(default)]
    pub history: Option<Digest>,
    /// The objects that await deletion.
    pub trash: Vec<TrashEntry>,
    /// Pages still to be rendered, each with the generation that last affected it.
    pub pending: BTreeMap<Page, u64>,
    /// The projects that are listed from an upstream index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Dependencies>,
    /// Other people's objects at the channel's addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: ForeignObjects,
    /// Whether a night has ever named a debug file. Until then no prune looks for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_debug_files: bool,
    /// Whether every night has been assessed as this format does it. The first commit to an older store sees to that.
    #[serde(default)]
    pub is_assessed: bool,
}

impl Ledger {
    /// Returns the nights that other pages link to, oldest first.
    pub fn listed_nights(&self) -> impl DoubleEndedIterator<Item = (Night, &NightEntry)> {
        self.nights
            .iter()
            .filter(|(_, entry)| entry.is_listed())
            .map(|(night, entry)| (*night, entry))
    }

    /// Whether other pages may link to the night's.
    pub fn is_listed(&self, night: Night) -> bool {
        self.nights.get(&night).is_some_and(NightEntry::is_listed)
    }

    /// Returns the nearest earlier night that pages may link to.
    pub(crate) fn listed_before(&self, night: Night) -> Option<Night> {
        let mut earlier = self.nights.range(..night);
        earlier
            .rfind(|(_, entry)| entry.is_listed())
            .map(|(date, _)| *date)
    }

    /// Returns the newest complete night that has files.
    pub fn last_complete(&self) -> Option<Night> {
        self.listed_nights()
            .rev()
            .find(|(_, entry)| entry.is_usable())
            .map(|(night, _)| night)
    }

    /// Whether pruning has removed some or all of the night's files.
    pub fn is_pruned(&self, night: Night) -> bool {
        self.nights
            .get(&night)
            .is_some_and(|entry| matches!(entry.state, NightState::Pruned | NightState::Trimmed))
    }

    /// Returns the spelling of `variant` that the channel already uses, or else `variant` itself.
    pub fn spelling(&self, variant: &Variant) -> Variant {
        self.known_variant(variant).unwrap_or(variant).clone()
    }

    /// Returns the channel's own spelling of `variant`, if it has that variant.
    pub fn known_variant(&self, variant: &Variant) -> Option<&Variant> {
        let of_targets = self.targets.values().map(|target| &target.variant);
        let of_archives = self.latest.values().map(|file| &file.variant);
        let mut variants = self
            .indexes
            .variants()
            .into_iter()
            .chain(of_targets.chain(of_archives).flatten());
        variants.find(|known| known.same_as(variant))
    }

    /// Fails if one of `variants` is new to the channel, and has a name that the store needs for itself.
    pub fn check_variants<'a>(
        &self,
        mut variants: impl Iterator<Item = &'a Variant>,
    ) -> Result<(), Error> {
        match variants.find(|it| it.is_set_aside() && self.known_variant(it).is_none()) {
            Some(variant) => Err(Error::ReservedVariant(variant.clone())),
            None => Ok(()),
        }
    }

    /// Returns the variant whose index is where `complete/simple/` would be. Only an old store can have one.
    pub fn variant_named_complete(&self) -> Option<&Variant> {
        let complete = Variant::named_complete();
        self.indexes
            .variants()
            .into_iter()
            .find(|it| it.same_as(&complete))
    }

    pub fn has_complete_index(&self) -> bool {
        self.is_assessed && self.variant_named_complete().is_none()
    }

    /// Whether `page` is anything but part of a complete index that the channel cannot have.
    pub(crate) fn has_place_for(&self, page: &Page) -> bool {
        let is_of_complete_index = matches!(
            page,
            Page::Index {
                scope: IndexScope::Complete,
                variant: Some(_),
                ..
            }
        );
        !is_of_complete_index || self.has_complete_index()
    }

    /// Returns the scopes of the indexes that cover more than one night.
    pub(crate) fn index_scopes(&self) -> impl Iterator<Item = IndexScope> + use<> {
        let complete = self.has_complete_index().then_some(IndexScope::Complete);
        std::iter::once(IndexScope::All).chain(complete)
    }

    /// Returns the pages that summarise the whole channel, and so change with every commit.
    pub(crate) fn summaries(&self) -> impl Iterator<Item = Page> + use<> {
        Page::SUMMARIES
            .into_iter()
            .chain(self.is_assessed.then_some(Page::Plots))
    }

    /// Returns the pages that do not belong to a single night or to an alias.
    pub fn pages(&self) -> BTreeSet<Page> {
        let indexes = self
            .index_scopes()
            .flat_map(|scope| self.indexes.pages(scope));
        let mut pages = BTreeSet::from_iter(indexes);
        for (name, file) in &self.latest {
            pages.extend(file.latest_pages(name));
        }
        pages.extend(
            self.upstream_projects()
                .flat_map(|project| self.upstream_pages(project)),
        );
        pages.extend(self.summaries());
        pages
    }

    /// Returns the digest of a night's manifest, if the night still has one.
    pub(crate) fn manifest_digest(&self, night: Night) -> Option<Digest> {
        self.nights.get(&night)?.manifest
    }

    /// Returns the records that are neither manifests nor file lists: the trash and the history.
    pub(crate) fn auxiliary_records(&self) -> impl Iterator<Item = Digest> {
        self.trash
            .iter()
            .map(|entry| entry.record)
            .chain(self.history)
    }
}

impl Ledger {
    pub(crate) fn upstream_projects(&self) -> impl Iterator<Item = &ProjectName> {
        self.dependencies.iter().flat_map(|it| it.lists.keys())
    }

    pub fn upstream_list(&self, project: &ProjectName) -> Option<Digest> {
        self.dependencies.as_ref()?.lists.get(project).copied()
    }

    pub(crate) fn upstream_records(&self) -> impl Iterator<Item = Digest> {
        self.dependencies
            .iter()
            .flat_map(|it| it.lists.values().copied())
    }

    /// Whether an installer needs no other index.
    pub(crate) fn stands_alone(&self) -> bool {
        self.dependencies.as_ref().is_some_and(|it| it.is_whole)
    }

    /// Returns the pages that list one upstream project.
    pub(crate) fn upstream_pages(&self, project: &ProjectName) -> Vec<Page> {
        let mut pages = Vec::new();
        for scope in self.index_scopes() {
            let variants = self.indexes.variants().into_iter().map(Some).chain([None]);
            pages.extend(variants.map(|variant| Page::index(scope, variant, Some(project))));
        }
        pages
    }
}
