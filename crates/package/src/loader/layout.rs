//! Where a package's members lie once it is installed.
//!
//! An installed path lies below one of two roots. An archive has only [`ROOT`]. A wheel also has Python's prefix, and
//! the way from there to `site-packages` differs between machines, so no new run path may lead from one to the other.

use relative_path::RelativePath;

use crate::archive::canonical;
use crate::facts::Facts;

/// `site-packages`, or the top folder of an archive. It has the usual depth below the prefix, for paths that have `..`.
pub(crate) const ROOT: &str = "prefix/lib/python/site-packages";
/// Python's prefix.
pub(crate) const PREFIX: &str = "prefix";
/// Where a wheel's scripts go.
pub(crate) const SCRIPTS: &str = "prefix/bin";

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
    pub(crate) fn of(facts: &Facts) -> Self {
        match facts.dist_infos().first() {
            Some(folder) if facts.is_wheel() => Self::Wheel {
                stem: folder.trim_end_matches(".dist-info").to_owned(),
            },
            _ => Self::Archive {
                top_folder: facts.top_folder().map(str::to_owned),
            },
        }
    }

    pub(crate) fn is_wheel(&self) -> bool {
        matches!(self, Self::Wheel { .. })
    }

    /// Returns a wheel's project as its folders spell it.
    pub(crate) fn project(&self) -> Option<&str> {
        match self {
            Self::Wheel { stem } => Some(stem.rsplit_once('-').map_or(stem, |(name, _)| name)),
            Self::Archive { .. } => None,
        }
    }

    pub(crate) fn installed(&self, member: &str) -> String {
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
    pub(crate) fn member(&self, path: &str) -> String {
        let inside = without_root(path);
        match self {
            Self::Archive {
                top_folder: Some(top),
            } => format!("{top}/{inside}"),
            Self::Wheel { stem } if !is_in_root(path) => match inside.strip_prefix("bin/") {
                Some(script) => format!("{stem}.data/scripts/{script}"),
                None => format!("{stem}.data/data/{inside}"),
            },
            _ => inside.to_owned(),
        }
    }
}

pub(crate) fn is_in_root(path: &str) -> bool {
    path == ROOT || is_below(path, ROOT)
}

pub(crate) fn without_root(path: &str) -> &str {
    let root = if is_in_root(path) { ROOT } else { PREFIX };
    path.get(root.len() + 1..).unwrap_or_default()
}

pub(crate) fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// Returns the way from `folder` to `path`, starting with `origin`: `$ORIGIN/../lib`. There is none between two roots.
pub(crate) fn way(origin: &str, folder: &str, path: &str) -> Option<String> {
    if is_in_root(folder) != is_in_root(path) {
        return None;
    }
    Some(match RelativePath::new(folder).relative(path).as_str() {
        "" => origin.to_owned(),
        relative => format!("{origin}/{relative}"),
    })
}

/// Returns what follows `$ORIGIN` or `@loader_path` in a path that starts from its binary.
pub(crate) fn after_origin(path: &str) -> Option<&str> {
    let tokens = ["$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"];
    tokens.iter().find_map(|token| path.strip_prefix(token))
}
