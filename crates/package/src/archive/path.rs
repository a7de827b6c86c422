//! Paths inside a package. They are text with `/` as the separator, whatever system nightwheel runs on.

use std::borrow::Cow;
use std::path::{MAIN_SEPARATOR, Path};

/// The most symlinks that one lookup follows. Linux has the same limit.
const MAX_SYMLINK_HOPS: usize = 40;

/// Returns a stored name without its leading `./` and trailing `/`. The root is the empty string.
pub(super) fn normalize(name: &str) -> String {
    let name = name.trim_start_matches("./");
    if name == "." {
        return String::new();
    }
    name.strip_suffix('/').unwrap_or(name).to_owned()
}

/// Returns the one spelling of the place that `name` is unpacked to: `a/b` for `./a//b` and for `a\b`.
pub(crate) fn canonical(name: &str) -> Cow<'_, str> {
    let is_redundant = |part: &str| matches!(part, "" | ".");
    if !name.contains('\\') && !name.split('/').any(is_redundant) {
        return name.into();
    }
    let parts = name.split(['/', '\\']).filter(|part| !is_redundant(part));
    Vec::from_iter(parts).join("/").into()
}

/// Whether `path` is absolute on any system: `/usr`, `\Windows` or `C:`.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Whether unpacking a member of this name could write outside the target folder, on any system.
pub fn escapes(name: &str) -> bool {
    is_absolute(name) || name.contains('\0') || name.split(['/', '\\']).any(|part| part == "..")
}

/// Returns the name that `path` has as a member of the folder `root`, or `None` if it is outside or is not UTF-8.
pub fn name_in(root: &Path, path: &Path) -> Option<String> {
    let inside = path.strip_prefix(root).ok()?;
    Some(inside.to_str()?.replace(MAIN_SEPARATOR, "/"))
}

/// Returns the folder that holds `name`: `lib` for `lib/libz.so`, and the empty string for `README`.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Returns the last part of `name`: `libz.so` for `lib/libz.so`.
pub fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Follows the symlinks in `path` as a kernel does, and returns where it leads.
///
/// `link` returns the target of a path that is a symlink. The result is `None` if the path leaves the root or
/// loops. It need not exist.
pub(crate) fn resolve<'a>(path: &'a str, link: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    // This is a stack, so the next part is at its end.
    let mut remaining: Vec<&str> = path.rsplit('/').collect();
    let mut resolved: Vec<&str> = Vec::new();
    let mut hops = 0;
    while let Some(part) = remaining.pop() {
        match part {
            "" | "." => {}
            ".." => {
                resolved.pop()?;
            }
            _ => {
                resolved.push(part);
                if let Some(target) = link(&resolved.join("/")) {
                    hops += 1;
                    if hops > MAX_SYMLINK_HOPS || is_absolute(target) {
                        return None;
                    }
                    resolved.pop();
                    remaining.extend(target.rsplit('/'));
                }
            }
        }
    }
    Some(resolved.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follow(path: &'static str) -> Option<String> {
        resolve(path, |link| match link {
            "lib/libz.so" => Some("libz.so.1"),
            "lib64" => Some("lib"),
            "current" => Some("versions/2"),
            "absolute" => Some("/usr/lib"),
            "outside" => Some("../lib"),
            "loop" => Some("loop"),
            _ => None,
        })
    }

    #[test]
    fn a_name_escapes_if_it_would_on_any_system() {
        for name in ["/etc/x", r"\x", "C:x", "..", "a/../b", r"a\..\b", "a\0"] {
            assert!(escapes(name), "{name}");
        }
        for name in ["a/b", "..a", "a../b", "./a", "ab:c"] {
            assert!(!escapes(name), "{name}");
        }
    }

    #[test]
    fn links_are_followed_in_every_part_of_a_path() {
        assert_eq!(follow("lib64/./libz.so").unwrap(), "lib/libz.so.1");
    }

    #[test]
    fn two_dots_after_a_link_lead_to_the_parent_of_its_target() {
        assert_eq!(follow("current/../1").unwrap(), "versions/1");
    }

    #[test]
    fn a_path_that_leaves_the_root_or_loops_leads_nowhere() {
        for path in ["a/../..", "absolute/x", "outside", "loop"] {
            assert_eq!(follow(path), None, "{path}");
        }
    }

    #[test]
    fn stored_names_lose_their_leading_dot_and_trailing_slash() {
        assert_eq!(normalize("./lib/"), "lib");
        assert_eq!(normalize("./"), "");
        assert_eq!(normalize("."), "");
    }
}
