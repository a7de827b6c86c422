//! What each night should hold. It knows nothing of file names, versions or records.

use std::collections::{BTreeMap, BTreeSet};

pub(super) const PLATFORMS: [&str; 2] = ["linux-x86_64", "windows-x86_64"];
pub(super) const VARIANTS: [&str; 2] = ["cpu", "cu126"];
/// The minor versions of Python 3 that `core` is built for.
pub(super) const PYTHONS: [u8; 2] = [12, 13];

/// A day of June 2026.
pub(super) type Day = u8;

pub(super) fn date(day: Day) -> String {
    format!("2026-06-{day:02}")
}

/// A job, or something that is uploaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Maker {
    /// Builds version 2.0 of the wheels of `core`, and of the archive `sdk`.
    Main {
        platform: &'static str,
        variant: &'static str,
    },
    /// Builds version 1.0 of the same, for Linux and `cpu`.
    Branch,
    /// Builds a pure wheel with no variant, which requires `core==2.0`.
    App,
    /// An upload of a wheel with debug symbols.
    Tool,
    /// An upload of the source distribution of `core` 2.0.
    Sdist,
    /// An import of a pure wheel.
    Extra,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// The wheel for one Python.
    Wheel(u8),
    Archive,
    /// The maker's only file.
    Only,
}

impl Maker {
    pub(super) fn jobs() -> Vec<Self> {
        let main =
            PLATFORMS.map(|platform| VARIANTS.map(|variant| Self::Main { platform, variant }));
        main.into_iter()
            .flatten()
            .chain([Self::Branch, Self::App])
            .collect()
    }

    pub(super) fn id(self) -> String {
        match self {
            Self::Main { platform, variant } => format!("core-{platform}-{variant}"),
            Self::Branch => "branch-linux-x86_64-cpu".into(),
            Self::App => "app-any".into(),
            Self::Tool => "tool-linux-x86_64".into(),
            Self::Sdist => "core-source".into(),
            Self::Extra => "extra-any".into(),
        }
    }

    pub(super) fn parts(self) -> Vec<Part> {
        match self {
            Self::Main { .. } | Self::Branch => PYTHONS
                .map(Part::Wheel)
                .into_iter()
                .chain([Part::Archive])
                .collect(),
            _ => vec![Part::Only],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Offered,
    Yanked,
    Removed,
    Pruned,
}

/// The last build of one file of a night. A rebuild takes its place.
#[derive(Debug, Clone)]
pub(super) struct File {
    pub(super) mark: String,
    pub(super) fate: Fate,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Night {
    pub(super) files: BTreeMap<(Maker, Part), File>,
    /// The jobs that were unchanged and published nothing, each with the night that has its files.
    pub(super) skipped: BTreeMap<Maker, Day>,
    pub(super) succeeded: BTreeSet<Maker>,
    /// The uploads that it has lost, and can do without.
    pub(super) retired: BTreeSet<Maker>,
    pub(super) last_fix: u8,
    pub(super) is_pruned: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Model {
    pub(super) nights: BTreeMap<Day, Night>,
}

impl Model {
    /// Returns a night's file, which for a skipped job is another night's.
    pub(super) fn file(&self, day: Day, maker: Maker, part: Part) -> Option<&File> {
        let night = self.nights.get(&day)?;
        let holder = night
            .skipped
            .get(&maker)
            .map_or(night, |day| &self.nights[day]);
        holder.files.get(&(maker, part))
    }

    /// Returns the nights that offer a file of their own, newest first, each with its mark.
    pub(super) fn offered(&self, maker: Maker, part: Part) -> impl Iterator<Item = (Day, &str)> {
        self.nights.iter().rev().filter_map(move |(day, night)| {
            let file = night
                .files
                .get(&(maker, part))
                .filter(|it| it.fate == Fate::Offered)?;
            Some((*day, file.mark.as_str()))
        })
    }

    /// Returns the newest build of `core` or `sdk`: main's, or only if there is none, the branch's.
    pub(super) fn newest(
        &self,
        platform: &'static str,
        variant: &'static str,
        part: Part,
    ) -> Option<(Day, &str)> {
        let has_branch = platform == PLATFORMS[0] && variant == VARIANTS[0];
        let of_branch = self.offered(Maker::Branch, part).filter(|_| has_branch);
        self.offered(Maker::Main { platform, variant }, part)
            .chain(of_branch)
            .next()
    }

    /// Whether the night itself offers the build that has this mark.
    pub(super) fn offers(&self, day: Day, mark: &str) -> bool {
        let mut files = self.nights[&day].files.values();
        files.any(|file| file.mark == mark && file.fate == Fate::Offered)
    }

    /// Whether the night offers all that `maker` makes.
    pub(super) fn has_all_of(&self, day: Day, maker: Maker) -> bool {
        let is_offered = |part| {
            self.file(day, maker, part)
                .is_some_and(|it| it.fate == Fate::Offered)
        };
        maker.parts().into_iter().all(is_offered)
    }

    /// Whether the night has had an upload, and has lost it.
    pub(super) fn has_lost(&self, day: Day, upload: Maker) -> bool {
        self.file(day, upload, Part::Only)
            .is_some_and(|it| it.fate != Fate::Offered)
    }

    /// Whether the night offers all that it should. Its wheels must also resolve, for it to be complete.
    pub(super) fn has_everything(&self, day: Day) -> bool {
        let night = &self.nights[&day];
        let is_missed =
            |upload: &Maker| self.has_lost(day, *upload) && !night.retired.contains(upload);
        !night.is_pruned
            && Maker::jobs()
                .into_iter()
                .all(|job| self.has_all_of(day, job))
            && ![Maker::Tool, Maker::Sdist].iter().any(is_missed)
    }
}
