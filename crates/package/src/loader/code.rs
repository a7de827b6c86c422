//! What a loader reads of a binary.

use nightwheel_core::{Digest, Os};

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
        Some(code)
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
