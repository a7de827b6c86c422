//! What changed between two nights.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;

use super::{Error, changes_between, fetch};
use crate::channel::Channel;
use crate::inspect::archive::{Container, Kind};
use crate::inspect::binary::Depth;
use crate::inspect::facts::{Contents, Entry, Facts};
use crate::model::{
    Cancel, Change, Digest, FileName, Fingerprints, Listed, Manifest, Night, Pattern,
};
use crate::store::Spool;

/// What came and what went.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sets {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Sets {
    fn of(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Self {
        Self {
            added: new.difference(old).cloned().collect(),
            removed: old.difference(new).cloned().collect(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct MemberChange {
    pub name: String,
    /// Sizes. A night that lacks the member has none.
    pub before: Option<u64>,
    pub after: Option<u64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct FileDifference {
    pub from: FileName,
    pub to: FileName,
    pub size: (u64, u64),
    /// The largest change first.
    pub members: Vec<MemberChange>,
    pub tags: Sets,
    pub libraries: Sets,
    pub symbols: Sets,
    pub dependencies: Sets,
}

#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    pub from: Night,
    pub to: Night,
    pub commits: Vec<Change>,
    pub files: Sets,
    pub changed: Vec<FileDifference>,
}

/// A large library exports tens of megabytes of names, so they wait in a file while the other night's are read.
struct Symbols {
    /// JSON strings, one after another.
    names: Spool,
    set: Fingerprints,
}

impl Symbols {
    fn of(names: impl Iterator<Item = String>) -> io::Result<Self> {
        let mut set = Fingerprints::default();
        let names = Spool::fill(|out| {
            names
                .filter(|name| set.insert(name))
                .try_for_each(|name| Ok::<_, io::Error>(serde_json::to_writer(&mut *out, &name)?))
        })?;
        Ok(Self { names, set })
    }

    /// In order.
    fn not_in(&self, other: &Self) -> io::Result<Vec<String>> {
        let names =
            serde_json::Deserializer::from_reader(self.names.reader()).into_iter::<String>();
        let own = names.filter(|name| !name.as_ref().is_ok_and(|name| other.set.contains(name)));
        Ok(Vec::from_iter(own.collect::<Result<BTreeSet<_>, _>>()?))
    }
}

struct Contained {
    members: BTreeMap<String, (u64, Digest)>,
    libraries: BTreeSet<String>,
    symbols: Symbols,
    dependencies: BTreeSet<String>,
}

/// Names hold the night's version, which is taken out so that only real changes show.
fn contents(channel: &Channel, file: &Listed, cancel: &Cancel) -> Result<Contained, Error> {
    let folder = tempfile::tempdir()?;
    let facts = Facts::gather(
        &Container::open(&fetch(channel, file, folder.path(), cancel)?)?,
        Depth {
            cpu: false,
            exports: true,
        },
    )?;
    let top = facts
        .top_folder()
        .filter(|_| !facts.is_wheel())
        .map(|top| format!("{top}/"))
        .unwrap_or_default();
    let undated = |text: &str| text.replace(&format!(".dev{}", file.date.number()), ".devDATE");
    let name_of = |entry: &Entry| {
        undated(
            entry
                .member
                .name
                .strip_prefix(&top)
                .unwrap_or(&entry.member.name),
        )
    };
    let images = || {
        facts.entries.iter().flat_map(|entry| {
            let images = if let Contents::Binary(binary) = &entry.contents {
                &binary.images[..]
            } else {
                &[]
            };
            images.iter().map(|image| (name_of(entry), image))
        })
    };
    let libraries = images().flat_map(|(name, image)| {
        image
            .needed
            .iter()
            .map(move |needed| format!("{name}: {}", needed.name))
    });
    let symbols = images().flat_map(|(name, image)| {
        image
            .exports
            .iter()
            .map(move |symbol| format!("{name}: {symbol}"))
    });
    let is_stamped = |name: &str| {
        name == "nightly.json"
            || ["METADATA", "RECORD", "WHEEL"]
                .iter()
                .any(|own| name.ends_with(&format!(".dist-info/{own}")))
    };
    let members = facts
        .entries
        .iter()
        .filter(|entry| entry.member.kind != Kind::Folder);
    let members = members.map(|entry| (name_of(entry), (entry.member.size, entry.sha256)));
    let required = facts
        .dist_headers("METADATA")
        .map(|metadata| metadata.all("Requires-Dist"))
        .unwrap_or_default();
    let python = file
        .requires_python
        .as_ref()
        .map(|range| format!("python {range}"));
    Ok(Contained {
        members: members.filter(|(name, _)| !is_stamped(name)).collect(),
        libraries: libraries.collect(),
        symbols: Symbols::of(symbols)?,
        dependencies: required
            .iter()
            .map(|line| undated(line))
            .chain(python)
            .collect(),
    })
}

fn compare(
    channel: &Channel,
    from: &Listed,
    to: &Listed,
    cancel: &Cancel,
) -> Result<FileDifference, Error> {
    let (old, new) = (
        contents(channel, from, cancel)?,
        contents(channel, to, cancel)?,
    );
    let names: BTreeSet<&String> = old
        .members
        .keys()
        .chain(new.members.keys())
        .filter(|name| old.members.get(*name) != new.members.get(*name))
        .collect();
    let size = |side: &Contained, name: &str| side.members.get(name).map(|(size, _)| *size);
    let mut members: Vec<_> = names
        .into_iter()
        .map(|name| MemberChange {
            name: name.clone(),
            before: size(&old, name),
            after: size(&new, name),
        })
        .collect();
    members.sort_by_key(|member| {
        std::cmp::Reverse(
            member
                .before
                .unwrap_or(0)
                .abs_diff(member.after.unwrap_or(0)),
        )
    });
    let tags = |file: &Listed| {
        file.name
            .platform_tags()
            .iter()
            .map(ToString::to_string)
            .collect()
    };
    Ok(FileDifference {
        from: from.name.clone(),
        to: to.name.clone(),
        size: (from.size, to.size),
        members,
        tags: Sets::of(&tags(from), &tags(to)),
        libraries: Sets::of(&old.libraries, &new.libraries),
        symbols: Sets {
            added: new.symbols.not_in(&old.symbols)?,
            removed: old.symbols.not_in(&new.symbols)?,
        },
        dependencies: Sets::of(&old.dependencies, &new.dependencies),
    })
}

/// The best file of each project, platform, variant and kind.
fn by_place<'a>(
    manifest: &'a Manifest,
    only: &[Pattern],
) -> BTreeMap<(String, String), &'a Listed> {
    let chosen = |file: &&Listed| {
        only.is_empty()
            || only.iter().any(|pattern| {
                pattern.matches(&file.name.to_string()) || pattern.matches(&file.target())
            })
    };
    let mut files: Vec<_> = manifest.listed().filter(chosen).collect();
    files.sort_by_key(|file| (file.is_offered(), file.rank()));
    files
        .into_iter()
        .map(|file| ((file.target(), file.name.kind()), file))
        .collect()
}

/// Downloads each pair of files, one pair at a time. `only` picks among them.
pub fn diff(
    channel: &Channel,
    from: Night,
    to: Night,
    only: &[Pattern],
    cancel: &Cancel,
) -> Result<Difference, Error> {
    let snapshot = channel.existing()?;
    let manifests = (
        snapshot.listed_manifest(from)?,
        snapshot.listed_manifest(to)?,
    );
    let (old, new) = (by_place(&manifests.0, only), by_place(&manifests.1, only));
    let alone = |side: &BTreeMap<_, &Listed>, other: &BTreeMap<_, _>| {
        side.iter()
            .filter(|(place, _)| !other.contains_key(*place))
            .map(|(_, file)| file.name.to_string())
            .collect()
    };
    let pairs = old
        .iter()
        .filter_map(|(place, file)| Some((*file, *new.get(place)?)));
    Ok(Difference {
        from,
        to,
        commits: changes_between(channel, &snapshot, from.min(to), from.max(to))?,
        files: Sets {
            added: alone(&new, &old),
            removed: alone(&old, &new),
        },
        changed: pairs
            .inspect(|(_, to)| channel.events.detail(format!("comparing {}", to.name)))
            .map(|(from, to)| compare(channel, from, to, cancel))
            .collect::<Result<_, _>>()?,
    })
}
