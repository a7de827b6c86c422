//! Finds the headers of bundled libraries that an archive's own headers include, directly or not.
//!
//! A machine's `include` folder also has the headers of the C library and of all else that is installed. So a header
//! is taken from there only if it goes by a library's name, as `yaml.h` and `fmt/core.h` do, or lies with one that does.
//! A folder such as `fmt/` is copied whole, so that users never get a part of it from another version.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::sync::LazyLock;

use regex::bytes::Regex;
use relative_path::RelativePath;

use super::names::stands_for;
use crate::archive::{Container, Kind, base_name, parent};
use crate::bundle::error::Error;
use crate::bundle::find::finder::Finder;
use crate::bundle::machine::{Found, Lookup, Machine};
use crate::facts::Facts;
use crate::loader::layout::{Layout, ROOT, is_below};
use crate::loader::push_new;

/// No more are copied.
const MAX_HEADERS: usize = 5000;
/// No more of one is searched for `#include`.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// How the names of the C library's and the system's headers start, up to the first `/` or `.`.
const SYSTEM_FAMILIES: &str = "aio alloca argp arpa asm assert bits byteswap complex cpio ctype dirent dlfcn elf endian err errno error \
    execinfo fcntl features fenv float fnmatch ftw getopt glob gnu grp iconv ifaddrs inttypes langinfo libgen libintl limits link linux \
    locale malloc math memory mntent mqueue net netdb netinet nl_types paths poll pthread pty pwd regex resolv sched search semaphore \
    setjmp signal spawn stdarg stddef stdint stdio stdlib string strings sys syscall sysexits syslog tar termios tgmath threads time \
    uchar ucontext unistd utime utmp values wchar wctype";

#[derive(Default)]
pub(super) struct Headers {
    pub(super) copied: Vec<Header>,
    /// The names of other libraries' headers that the archive's own include, and that the machine has.
    pub(super) left: BTreeSet<String>,
}

pub(crate) struct Header {
    /// Its installed path.
    pub(super) path: String,
    /// The folder that `#include` finds it from.
    pub(super) root: String,
    pub(super) found: Found,
}

/// Where the machine may have the headers of the bundled libraries.
#[derive(Default)]
pub(super) struct Places {
    /// The names of those libraries and of their pkg-config modules.
    names: Vec<String>,
    /// Folders such as `/usr/include`.
    shared: Vec<String>,
    /// Folders that have only one library's headers, such as `/usr/include/libxml2`.
    own: Vec<String>,
}

impl Places {
    pub(super) fn add_library(&mut self, name: &str, folders: &[String]) {
        self.names.push(name.to_owned());
        for folder in folders {
            let triplet = base_name(folder);
            if triplet.contains("-linux-") {
                push_new(&mut self.shared, format!("{folder}/../../include"));
                push_new(
                    &mut self.shared,
                    format!("{folder}/../../include/{triplet}"),
                );
            } else {
                push_new(&mut self.shared, format!("{folder}/../include"));
            }
        }
    }

    pub(super) fn add_module<'a>(&mut self, name: &str, folders: impl Iterator<Item = &'a str>) {
        self.names.push(name.to_owned());
        for folder in folders.map(|it| it.trim_end_matches('/')) {
            // Some libraries keep a generated header in a folder such as `lib/glib-2.0/include`.
            let is_shared = (base_name(folder) == "include" && !parent(folder).contains("/lib"))
                || base_name(folder).contains("-linux-");
            let list = if is_shared {
                &mut self.shared
            } else {
                &mut self.own
            };
            push_new(list, folder.to_owned());
        }
    }
}

/// One `#include` line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Include {
    name: String,
    is_quoted: bool,
}

/// A header to look for.
struct Wanted {
    root: String,
    /// Each place where it may be, with the installed path that it would get.
    candidates: Vec<(Lookup, String)>,
}

fn includes_in(header: impl Read) -> std::io::Result<BTreeSet<Include>> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m-u)^[ \t]*#[ \t]*include[ \t]*([<"])([\w.+/-]+)[>"]"#)
            .expect("the pattern is valid")
    });
    let mut bytes = Vec::new();
    header.take(MAX_HEADER_BYTES).read_to_end(&mut bytes)?;
    let includes = INCLUDE.captures_iter(&bytes).map(|found| Include {
        name: String::from_utf8_lossy(&found[2]).into_owned(),
        is_quoted: &found[1] == b"\"",
    });
    Ok(includes.collect())
}

/// Returns the `include` folder that an installed path lies in.
fn root_of(path: &str) -> Option<&str> {
    let start = path.get(ROOT.len()..)?.find("/include/")?;
    Some(&path[..ROOT.len() + start + "/include".len()])
}

/// Returns `fmt` for `fmt/core.h`, and `yaml` for `yaml.h`.
fn family_of(header: &str) -> &str {
    header.split(['/', '.']).next().unwrap_or_default()
}

pub(super) fn find(
    container: &Container,
    facts: &Facts,
    layout: &Layout,
    places: &Places,
    finder: &mut Finder,
) -> Result<Headers, Error> {
    let installed = facts.members().map(|member| layout.installed(&member.name));
    let existing: HashSet<String> = installed.filter(|path| root_of(path).is_some()).collect();
    if places.names.is_empty() || existing.is_empty() {
        return Ok(Headers::default());
    }
    // The archive's headers may be found from any of their folders.
    let endings = existing.iter().flat_map(|path| {
        path.match_indices('/')
            .map(|(at, _)| path[at + 1..].to_owned())
    });
    let own_names: HashSet<String> = endings.collect();

    let mut includes = BTreeSet::new();
    container.for_each(|member, content| -> Result<(), Error> {
        if let Some(root) =
            root_of(&layout.installed(&member.name)).filter(|_| member.kind == Kind::File)
        {
            let outside = includes_in(content.reader)?
                .into_iter()
                .filter(|it| !own_names.contains(&it.name));
            includes.extend(outside.map(|include| (root.to_owned(), include)));
        }
        Ok(())
    })?;
    let mut wanted = Vec::from_iter(
        includes
            .iter()
            .map(|(root, include)| places.wanted(root, include, None)),
    );

    let mut copier = Copier {
        places,
        existing,
        copied: Vec::new(),
        listed: HashSet::new(),
    };
    while !wanted.is_empty() && copier.copied.len() < MAX_HEADERS {
        wanted = copier.copy(wanted, finder)?;
    }

    let is_left = |(root, include): &&(String, Include)| {
        !copier
            .existing
            .contains(&format!("{root}/{}", include.name))
            && SYSTEM_FAMILIES
                .split_whitespace()
                .all(|it| it != family_of(&include.name))
    };
    let others = Vec::from_iter(includes.iter().filter(is_left).map(|(_, it)| &it.name));
    let lookups = Vec::from_iter(
        others
            .iter()
            .map(|name| Lookup::in_each(&places.shared, name)),
    );
    let found = others.into_iter().zip(finder.first_of_each(&lookups)?);
    Ok(Headers {
        left: found
            .filter_map(|(name, found)| found.map(|_| name.clone()))
            .collect(),
        copied: copier.copied,
    })
}

struct Copier<'a> {
    places: &'a Places,
    /// The installed paths of the archive's headers and of the copies.
    existing: HashSet<String>,
    copied: Vec<Header>,
    /// The machine's folders whose files have been listed.
    listed: HashSet<String>,
}

impl Copier<'_> {
    /// Takes the headers that the machine has, and returns those that they lead to.
    fn copy(&mut self, mut wanted: Vec<Wanted>, finder: &mut Finder) -> Result<Vec<Wanted>, Error> {
        wanted.retain(|it| {
            it.candidates
                .iter()
                .all(|(_, path)| !self.existing.contains(path))
        });
        wanted.truncate(MAX_HEADERS);
        let lookups_of =
            |it: &Wanted| Vec::from_iter(it.candidates.iter().map(|(lookup, _)| lookup.clone()));
        let found = finder.first_of_each(&Vec::from_iter(wanted.iter().map(lookups_of)))?;
        let mut next = Vec::new();
        for (Wanted { root, candidates }, found) in wanted.into_iter().zip(found) {
            let Some((lookup, found)) = found else {
                continue;
            };
            let path = candidates.into_iter().find(|(other, _)| *other == lookup);
            let Some((_, path)) = path.filter(|(_, path)| self.existing.insert(path.clone()))
            else {
                continue;
            };
            let header = Header { path, root, found };
            for include in includes_in(fs_err::File::open(&header.found.local)?)? {
                next.push(self.places.wanted(&header.root, &include, Some(&header)));
            }
            next.extend(self.rest_of_folder(&header, &lookup, finder.machine())?);
            self.copied.push(header);
        }
        Ok(next)
    }

    /// Returns all the headers of `fmt/` when the first of them is copied. A Windows machine cannot be asked for those.
    fn rest_of_folder(
        &mut self,
        header: &Header,
        lookup: &Lookup,
        machine: &dyn Machine,
    ) -> Result<Vec<Wanted>, Error> {
        let is_from_root = header.path == format!("{}/{}", header.root, lookup.name);
        let Some((folder, _)) = lookup.name.split_once('/').filter(|_| is_from_root) else {
            return Ok(Vec::new());
        };
        if machine.is_windows() || !self.listed.insert(format!("{}/{folder}", lookup.folder)) {
            return Ok(Vec::new());
        }
        let names = machine.shell(
            r#"CDPATH= cd -P "$1" && find -L "./$2" -type f | sort"#,
            &[&lookup.folder, folder],
        )?;
        let wanted = |name: &str| Wanted {
            root: header.root.clone(),
            candidates: vec![(
                Lookup {
                    name: name.to_owned(),
                    ..lookup.clone()
                },
                format!("{}/{name}", header.root),
            )],
        };
        Ok(names
            .lines()
            .filter_map(|name| name.strip_prefix("./"))
            .map(wanted)
            .collect())
    }
}

impl Places {
    /// Says where to look for what a header includes. `from` is that header, unless it is the archive's own.
    fn wanted(&self, root: &str, include: &Include, from: Option<&Header>) -> Wanted {
        let name = &include.name;
        let below = |folder: &str| {
            RelativePath::new(folder)
                .join_normalized(name)
                .into_string()
        };
        let mut candidates = Vec::new();
        let mut look = |folders: &[String], path: String| {
            let lookups = Lookup::in_each(folders, name).into_iter();
            candidates.extend(lookups.map(|lookup| (lookup, path.clone())));
        };
        if let Some(from) = from.filter(|_| include.is_quoted) {
            look(
                &[parent(&from.found.origin).to_owned()],
                below(parent(&from.path)),
            );
        }
        look(&self.own, below(root));
        let family = family_of(name);
        let is_with_includer =
            from.is_some_and(|from| family_of(&from.path[root.len() + 1..]) == family);
        if is_with_includer || self.names.iter().any(|library| stands_for(family, library)) {
            look(&self.shared, below(root));
        }
        candidates.retain(|(_, path)| is_below(path, root));
        Wanted {
            root: root.to_owned(),
            candidates,
        }
    }
}
