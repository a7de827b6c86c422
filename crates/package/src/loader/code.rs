//! What a loader reads of a binary.

use std::collections::BTreeMap;

use nightwheel_core::{Digest, Os};

use super::layout::after_origin;
use crate::binary::{Image, Needed, Role};

/// The names and paths by which a library or a program is found, and finds its own libraries.
#[derive(Clone)]
pub(crate) struct Code {
    /// Files with the same bytes count as one library, because copies often stand in for links.
    pub(crate) sha256: Digest,
    pub(crate) os: Os,
    pub(crate) is_program: bool,
    /// The soname or the install name.
    pub(crate) own_name: Option<String>,
    /// Each library once.
    pub(crate) needed: Vec<Needed>,
    /// Each run path once.
    pub(crate) run_paths: Vec<String>,
    /// Whether what it loads searches its run paths too.
    pub(crate) passes_on_paths: bool,
    /// The key of `own_name`.
    pub(super) own_key: Option<NameKey>,
    /// The key of each of `needed`.
    pub(super) needed_keys: Vec<Option<NameKey>>,
}

/// Stands for a library's name as the loader compares it. Loading each entry point of a large package compares millions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NameKey(Digest);

impl NameKey {
    /// Returns `None` for a name that means something else to each binary, such as `$ORIGIN/libz.so`.
    pub(super) fn of(name: &str, os: Os) -> Option<Self> {
        let digest = match os {
            Os::Windows => Digest::of(key_of(name, os)),
            Os::Linux | Os::MacOs if after_origin(name).is_some() => return None,
            Os::Linux | Os::MacOs => Digest::of(name),
        };
        Some(Self(digest))
    }
}

impl Code {
    /// Joins the slices of one file. Returns `None` if there is none that can be loaded.
    pub(crate) fn of(sha256: Digest, slices: &[&Image]) -> Option<Self> {
        let first = slices.first().filter(|image| image.role != Role::Object)?;
        let mut code = Self {
            sha256,
            os: first.os,
            // Some libraries, such as libcap, can also be run.
            is_program: first.role == Role::Program && first.name.is_none(),
            own_name: first.name.clone(),
            needed: Vec::new(),
            run_paths: Vec::new(),
            passes_on_paths: first.passes_on_paths,
            own_key: None,
            needed_keys: Vec::new(),
        };
        for image in slices {
            for path in &image.run_paths {
                push_new(&mut code.run_paths, path.clone());
            }
            for needed in &image.needed {
                match code.needed.iter_mut().find(|it| it.name == needed.name) {
                    Some(known) => known.optional &= needed.optional,
                    None => code.needed.push(needed.clone()),
                }
            }
        }
        Some(code.with_keys())
    }

    /// Returns the same code with another name of its own, if one is given, and with new names for the libraries in `renamed`.
    pub(crate) fn renamed(
        &self,
        own_name: Option<&str>,
        renamed: &BTreeMap<String, String>,
    ) -> Self {
        let mut code = self.clone();
        code.own_name = own_name.map(str::to_owned).or(code.own_name);
        for needed in &mut code.needed {
            if let Some(name) = renamed.get(&needed.name) {
                needed.name.clone_from(name);
            }
        }
        code.with_keys()
    }

    fn with_keys(self) -> Self {
        let key = |name: &str| NameKey::of(name, self.os);
        Self {
            own_key: self.own_name.as_deref().and_then(key),
            needed_keys: self.needed.iter().map(|it| key(&it.name)).collect(),
            ..self
        }
    }
}

/// Returns the name of the file that a loader opens. Windows takes a name with no extension for a DLL's.
pub(crate) fn file_name(needed: &str, os: Os) -> String {
    let name = needed.rsplit(['/', '\\']).next().unwrap_or_default();
    if os == Os::Windows && !name.contains('.') {
        return format!("{name}.dll");
    }
    name.to_owned()
}

/// Returns [`file_name`] in the form in which the loader compares it.
pub(crate) fn key_of(needed: &str, os: Os) -> String {
    let name = file_name(needed, os);
    match os {
        Os::Windows => name.to_lowercase(),
        Os::Linux | Os::MacOs => name,
    }
}

/// Adds an item to a list whose order matters, unless it is there already.
pub(crate) fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
