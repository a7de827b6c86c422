//! Where a package's members lie once it is installed.
//!
//! An installed path starts with a root. An archive has one. A wheel has two, because the way from Python's prefix to
//! `site-packages` differs between machines, so no run path can lead from one to the other.

use relative_path::RelativePath;

use crate::archive::canonical;
use crate::facts::Facts;

/// `site-packages`, or the top folder of an archive.
pub(super) const ROOT: &str = "root";
/// Python's prefix.
pub(super) const PREFIX: &str = "prefix";
/// Where a wheel's scripts go.
pub(super) const SCRIPTS: &str = "prefix/bin";

pub(crate) enum Layout {
    Wheel {
        /// `NAME-VERSION`, as in the name of `.dist-info`.
        stem: String,
    },
    Archive {
        top_folder: Option<String>,
    },
}

impl Layout {
    pub(super) fn of(facts: &Facts) -> Self {
        match facts.dist_infos().first() {
            Some(folder) if facts.is_wheel() => Self::Wheel {
                stem: folder.trim_end_matches(".dist-info").to_owned(),
            },
            _ => Self::Archive {
                top_folder: facts.top_folder().map(str::to_owned),
            },
        }
    }

    pub(super) fn is_wheel(&self) -> bool {
        matches!(self, Self::Wheel { .. })
    }

    /// Returns a wheel's project as its folders spell it.
    pub(super) fn project(&self) -> Option<&str> {
        match self {
            Self::Wheel { stem } => Some(stem.rsplit_once('-').map_or(stem, |(name, _)| name)),
            Self::Archive { .. } => None,
        }
    }

    pub(super) fn installed(&self, member: &str) -> String {
        let member = canonical(member);
        let (top, inside) = member.split_once('/').unwrap_or((&member, ""));
        match (self, inside.split_once('/')) {
            (
                Self::Archive {
                    top_folder: Some(_),
                },
                _,
            ) => format!("{ROOT}/{inside}"),
            (Self::Wheel { .. }, Some((scheme, rest)))
                if top.contains('-') && top.rsplit('.').next() == Some("data") =>
            {
                match scheme {
                    "purelib" | "platlib" => format!("{ROOT}/{rest}"),
                    "scripts" => format!("{SCRIPTS}/{rest}"),
                    _ => format!("{PREFIX}/{rest}"),
                }
            }
            _ => format!("{ROOT}/{member}"),
        }
    }

    /// Returns the name of a new member that is to be installed at `path`.
    pub(super) fn member(&self, path: &str) -> String {
        let inside = without_root(path);
        match self {
            Self::Archive {
                top_folder: Some(top),
            } => format!("{top}/{inside}"),
            Self::Wheel { stem } if is_below(path, SCRIPTS) => {
                format!("{stem}.data/scripts/{}", without_root(inside))
            }
            Self::Wheel { stem } if is_below(path, PREFIX) => format!("{stem}.data/data/{inside}"),
            _ => inside.to_owned(),
        }
    }
}

pub(super) fn root_of(path: &str) -> &str {
    path.split('/').next().unwrap_or_default()
}

pub(super) fn without_root(path: &str) -> &str {
    path.split_once('/').map_or("", |(_, rest)| rest)
}

pub(super) fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// Returns the way from `folder` to `path`, starting with `origin`: `$ORIGIN/../lib`. There is none between two roots.
pub(super) fn way(origin: &str, folder: &str, path: &str) -> Option<String> {
    if root_of(folder) != root_of(path) {
        return None;
    }
    Some(match RelativePath::new(folder).relative(path).as_str() {
        "" => origin.to_owned(),
        relative => format!("{origin}/{relative}"),
    })
}

/// Returns what follows `$ORIGIN` or `@loader_path` in a path that starts from its binary.
pub(super) fn after_origin(path: &str) -> Option<&str> {
    let tokens = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"];
    tokens.iter().find_map(|token| path.strip_prefix(token))
}
