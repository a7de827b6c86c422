//! Compares the name of a library or an import package with a project's.

use crate::archive::base_name;

/// Words that say how a project is packaged, and not which one it is.
const GENERIC_WORDS: [&str; 11] = [
    "c", "cpp", "cpu", "dev", "gpu", "lib", "nightly", "py", "python", "sdk", "src",
];

/// How well a name fits another. The better fits come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    Same,
    /// One starts or ends with the other, as with `tvm_ffi` and `apache-tvm-ffi`.
    Related,
    Different,
}

/// Whether two names are those of one project, as `libyaml`, `PyYAML` and `yaml-sdk` are.
pub fn is_same_name(one: &str, other: &str) -> bool {
    likeness(one, other) == Likeness::Same
}

/// `name` may be a folder's path, of which the last part is enough.
pub(super) fn likeness(name: &str, other: &str) -> Likeness {
    let other = essence(other);
    let compare = |name: String| {
        let has = |long: &str, short: &str| {
            short.len() >= 3 && (long.starts_with(short) || long.ends_with(short))
        };
        if name == other {
            Likeness::Same
        } else if has(&name, &other) || has(&other, &name) {
            Likeness::Related
        } else {
            Likeness::Different
        }
    };
    compare(essence(name)).min(compare(essence(base_name(name))))
}

fn essence(name: &str) -> String {
    let name = name.to_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()));
    let telling = words.iter().filter(|it| !GENERIC_WORDS.contains(it));
    let telling = String::from_iter(telling.copied());
    if telling.is_empty() {
        return words.concat();
    }
    let stripped = telling.strip_prefix("lib").or(telling.strip_prefix("py"));
    stripped.unwrap_or(&telling).to_owned()
}
