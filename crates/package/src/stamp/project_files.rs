//! Writes a version into the files from which Python's build back ends take it.
//!
//! A back end may compute the version in any way, but a static one in `[project]` overrules that. Only setuptools and
//! Poetry work without that table.

use std::sync::LazyLock;

use nightwheel_core::{Requirement, Version, python, text};
use regex::bytes::{NoExpand, Regex};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::poetry;
use crate::archive::Headers;

/// Ends the line that is added to `setup.py`, so that the next stamp can find it.
const MARK: &str = "# Added by nightwheel, to give this source its version.";

/// A file of a source distribution that may state its version.
#[derive(Clone, Copy)]
pub(super) enum ProjectFile {
    Pyproject,
    SetupScript,
    SetupConfig,
    /// The copy of `PKG-INFO` that setuptools keeps.
    EggInfo,
}

/// Returns the new text of a requirement, or `None` if it stays.
pub(super) type Repin<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A requirement on a sibling that stamping changes, for files that can only be searched as text.
pub(super) struct NewPin {
    /// Matches a requirement on the sibling at the start of a line. Its first group is all before the version specifier.
    pattern: String,
    specifier: String,
}

impl NewPin {
    /// `field` is the requirement as it is published.
    pub(super) fn of(field: &str) -> Option<Self> {
        let name = Requirement::parse(field)
            .ok()?
            .project
            .as_str()
            .replace('-', "[-_.]+");
        let requirement = field.split(';').next()?;
        let specifier = requirement[requirement.find(['<', '>', '=', '~', '!'])?..]
            .trim_end_matches([' ', ')']);
        // In setup.cfg, the first requirement may follow its key on the same line.
        let before = format!(r"[ \t]*(?:[\w.-]+[ \t]*=[ \t]*)?{name}[ \t]*(?:\[[^\]]*\])?[ \t]*");
        Some(Self {
            pattern: format!(r"(?im)^({before})\(?(?:[<>]|[=~!]=)[^;#\r\n]*"),
            specifier: specifier.to_owned(),
        })
    }
}

impl ProjectFile {
    /// `path` is from the top folder.
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "pyproject.toml" => Some(Self::Pyproject),
            "setup.py" => Some(Self::SetupScript),
            "setup.cfg" => Some(Self::SetupConfig),
            _ => (path.ends_with(".egg-info/PKG-INFO") && path.matches('/').count() <= 2)
                .then_some(Self::EggInfo),
        }
    }

    /// Returns the file with `version` in it, or why it cannot be read.
    pub(super) fn with_version(
        self,
        bytes: Vec<u8>,
        version: &Version,
        repin: Repin,
        pins: &[NewPin],
    ) -> Result<Vec<u8>, String> {
        Ok(match self {
            Self::Pyproject => stamp_pyproject(&bytes, version, repin)
                .map_err(|error| error.message().to_owned())?
                .into_bytes(),
            Self::SetupScript => stamp_setup_script(&bytes, version, pins),
            Self::SetupConfig => stamp_setup_config(bytes, version, pins),
            Self::EggInfo => {
                let mut headers = Headers::parse(&bytes);
                headers.set("Version", &[version.to_string()]);
                headers.to_bytes()
            }
        })
    }
}

/// Returns the requirements of the build back end. A project that names none is built by setuptools.
pub(super) fn build_requirements(pyproject: &[u8]) -> Vec<String> {
    let document = text::decode(pyproject)
        .parse::<DocumentMut>()
        .unwrap_or_default();
    match document
        .get("build-system")
        .and_then(|table| table.get("requires")?.as_array())
    {
        Some(list) => list
            .iter()
            .filter_map(|it| Some(it.as_str()?.to_owned()))
            .collect(),
        None => vec!["setuptools".to_owned(), "wheel".to_owned()],
    }
}

fn table_at<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Option<&'a mut dyn TableLike> {
    let root: &mut dyn TableLike = document.as_table_mut();
    path.iter()
        .try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut())
}

fn stamp_pyproject(
    bytes: &[u8],
    version: &Version,
    repin: Repin,
) -> Result<String, toml_edit::TomlError> {
    let mut document: DocumentMut = text::decode(bytes).parse()?;
    let value = toml_edit::value(version.to_string());
    if let Some(project) = table_at(&mut document, &["project"]) {
        project.insert("version", value.clone());
        if let Some(dynamic) = project.get_mut("dynamic").and_then(Item::as_array_mut) {
            dynamic.retain(|field| field.as_str() != Some("version"));
        }
        project
            .get_mut("dependencies")
            .into_iter()
            .for_each(|list| repin_list(list, repin));
    }
    if let Some(extras) = table_at(&mut document, &["project", "optional-dependencies"]) {
        extras
            .iter_mut()
            .for_each(|(_, list)| repin_list(list, repin));
    }
    if let Some(poetry) =
        table_at(&mut document, &["tool", "poetry"]).filter(|it| it.contains_key("version"))
    {
        poetry.insert("version", value);
    }
    if let Some(dependencies) = table_at(&mut document, &["tool", "poetry", "dependencies"]) {
        for (name, dependency) in dependencies.iter_mut() {
            for constraint in poetry::constraints_of(dependency) {
                if let Some(new) = constraint
                    .as_str()
                    .and_then(|it| poetry::repinned(&name, it, repin))
                {
                    replace_text(constraint, &new);
                }
            }
        }
    }
    // setuptools appends these to any version, and takes `-` for `_` in their names.
    for command in ["egg_info", "egg-info"] {
        if let Some(options) = table_at(&mut document, &["tool", "distutils", command]) {
            for key in ["tag_build", "tag-build", "tag_date", "tag-date"] {
                options.remove(key);
            }
        }
    }
    // scikit-build-core refuses a provider for a field that is static.
    if let Some(providers) = table_at(&mut document, &["tool", "scikit-build", "metadata"]) {
        providers.remove("version");
    }
    let providers = table_at(&mut document, &["tool"])
        .and_then(|tool| tool.get_mut("dynamic-metadata")?.as_array_of_tables_mut());
    if let Some(providers) = providers {
        let text = |table: &toml_edit::Table, key| {
            table
                .get(key)
                .and_then(Item::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        providers
            .retain(|it| text(it, "field") != "version" && !text(it, "provider").ends_with("_scm"));
    }
    Ok(document.to_string())
}

fn repin_list(list: &mut Item, repin: Repin) {
    for requirement in list
        .as_array_mut()
        .into_iter()
        .flat_map(|list| list.iter_mut())
    {
        if let Some(new) = requirement.as_str().and_then(repin) {
            replace_text(requirement, &new);
        }
    }
}

/// Keeps the spaces and the comment around the value.
fn replace_text(value: &mut Value, text: &str) {
    let decor = value.decor().clone();
    *value = text.into();
    *value.decor_mut() = decor;
}

/// Every `setup()` ends in that of distutils, so one line there overrules whatever the script computes.
fn stamp_setup_script(source: &[u8], version: &Version, pins: &[NewPin]) -> Vec<u8> {
    static EARLIER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?-u)\n.*{MARK}\n")).expect("the pattern is valid"));
    let (mut helper, mut requirements) = (String::new(), "");
    if !pins.is_empty() {
        let substitute = |inner: String, pin: &NewPin| {
            format!(
                r#"_re.sub(r"{}", r"\g<1>{}", {inner})"#,
                pin.pattern, pin.specifier
            )
        };
        helper = format!(
            "import re as _re; _pin = lambda it: {} if isinstance(it, str) else \
             {{k: _pin(v) for k, v in it.items()}} if isinstance(it, dict) else [_pin(str(v)) for v in it]; ",
            pins.iter().fold("it".to_owned(), substitute)
        );
        requirements = ", **{k: _pin(keys[k]) for k in (\"install_requires\", \"extras_require\") if keys.get(k)}";
    }
    let source = EARLIER.replace(source, &b""[..]);
    let mentions = |word: &str| memchr::memmem::find(&source, word.as_bytes()).is_some();
    let options = if mentions("tag_build") || mentions("tag_date") {
        ", options={command: {k: v for k, v in its.items() if k not in (\"tag_build\", \"tag_date\")} \
         for command, its in keys.get(\"options\", {}).items()}"
    } else {
        ""
    };
    let code = format!(
        "\nimport setuptools as _setuptools, distutils.core as _core; {helper}\
         _core.setup = lambda _setup=_core.setup, **keys: _setup(**dict(keys, version=\"{version}\"{options}{requirements}))  {MARK}\n"
    );
    python::with_code_first(&source, &code)
}

/// setuptools appends `tag_build` and `tag_date` to any version.
fn stamp_setup_config(mut bytes: Vec<u8>, version: &Version, pins: &[NewPin]) -> Vec<u8> {
    for pin in pins {
        let pattern = Regex::new(&pin.pattern).expect("a project's name has no special characters");
        let replacement = format!("${{1}}{}", pin.specifier);
        bytes = pattern
            .replace_all(&bytes, replacement.as_bytes())
            .into_owned();
    }
    let version = version.to_string();
    for (section, key, value) in [
        ("metadata", "version", version.as_str()),
        ("egg_info", "tag[-_]build", ""),
        ("egg_info", "tag[-_]date", "0"),
    ] {
        let pattern = format!(
            r"(?m-u)(^(?:\xef\xbb\xbf)?\[{section}\].*\n(?:[^\[\n].*\n|\n)*?{key}[ \t]*[=:])[^\r\n]*"
        );
        let pattern = Regex::new(&pattern).expect("the pattern is valid");
        if let Some(found) = pattern.captures(&bytes) {
            let line = [&found[1], b" ", value.as_bytes()].concat();
            bytes = pattern.replace(&bytes, NoExpand(&line)).into_owned();
        }
    }
    bytes
}
