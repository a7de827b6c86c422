//! A recipe that has been read from its folder, and the settings that its `[[override]]` tables give to each cell.
//!
//! Overrides are merged into the parsed TOML, which is then deserialized. Every value keeps its
//! position in the file that way, so an error in an override points at the override's own line.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::Name;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::RecipeSettings;
use super::validate::{validate, validate_when};
use crate::config::document::{Document, Table};
use crate::config::error::Problem;
use crate::config::{Cell, Error, Matrix, When};

/// A recipe.toml and the folder that holds it.
#[derive(Debug, Clone)]
pub struct Recipe {
    /// The name of the recipe's folder.
    pub name: Name,
    /// The absolute path of the recipe's folder.
    pub folder: PathBuf,
    /// The settings before any override is applied.
    pub base: RecipeSettings,
    /// The text of the file, which overrides are read from and errors point into.
    document: Arc<Document>,
}

impl Recipe {
    /// Reads a recipe.toml. The rules that involve several keys are checked when it is planned.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::from_document(Document::read(path)?)
    }

    /// Returns a recipe that has no file.
    #[cfg(test)]
    pub(crate) fn from_text(name: &str, text: &str) -> Self {
        let path = Path::new(name).join("recipe.toml");
        Self::from_document(Document::new(path, text)).unwrap()
    }

    fn from_document(document: Document) -> Result<Self, Error> {
        let folder = document.folder().to_owned();
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = folder_name.parse::<Name>().map_err(|error| {
            let hint = "a recipe gets its name from its folder, so rename the folder";
            document.error(0..0, error.to_string(), Some(hint.to_owned()))
        })?;
        let base = document.decode(document.parse()?)?;
        Ok(Self {
            name,
            folder,
            base,
            document: Arc::new(document),
        })
    }

    /// Whether the file has no keys at all, as happens when saving it fails.
    pub fn is_blank(&self) -> bool {
        self.document
            .parse()
            .is_ok_and(|table| table.get_ref().is_empty())
    }

    /// Returns an error that points at a dotted path of keys, such as `matrix.variant`.
    pub fn error_at(
        &self,
        keys: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Error {
        let problem = Problem::new(keys, message, hint);
        match self.document.parse() {
            Ok(table) => self.document.problem(&table, &problem),
            Err(error) => error,
        }
    }

    /// Returns the validated settings of each of the `cells`, which come from `matrix`.
    pub(crate) fn apply_overrides(
        &self,
        matrix: &Matrix,
        cells: &[&Cell],
    ) -> Result<CellSettings, Error> {
        Overrides::read(&self.document, matrix)?.apply_to(cells)
    }
}

/// The keys that are the same for every cell of a recipe, which an override cannot change.
const SHARED_KEYS: [&str; 11] = [
    "matrix",
    "override",
    "schedule",
    "check",
    "needs",
    "source.git",
    "source.path",
    "source.branch",
    "source.tag",
    "source.commit",
    "source.exclude",
];

/// The result of applying a recipe's overrides to its cells.
#[derive(Debug)]
pub(crate) struct CellSettings {
    /// The settings of each cell, in the order of the cells.
    pub per_cell: Vec<Arc<RecipeSettings>>,
    /// The indexes of the overrides that match no cell.
    pub unused_overrides: Vec<usize>,
}

/// One `[[override]]`.
struct Override<'a> {
    when: When,
    /// The keys of the table other than `when`.
    changes: DeTable<'a>,
}

/// A recipe's parsed TOML, with its overrides ready to be applied.
struct Overrides<'a> {
    document: &'a Document,
    base: Table<'a>,
    matrix_keys: Vec<&'a str>,
    entries: Vec<Override<'a>>,
}

impl<'a> Overrides<'a> {
    /// Reads and checks the overrides of a recipe whose complete matrix is `matrix`.
    fn read(document: &'a Document, matrix: &'a Matrix) -> Result<Self, Error> {
        let mut overrides = Self {
            document,
            base: document.parse()?,
            matrix_keys: matrix.keys().collect(),
            entries: Vec::new(),
        };
        let list = overrides.base.get_ref().get("override");
        if let Some(list) = list.and_then(|list| list.get_ref().as_array()) {
            for (index, entry) in list.iter().enumerate() {
                let entry = overrides.read_entry(entry, &format!("override.{index}"))?;
                overrides.entries.push(entry);
            }
        }
        Ok(overrides)
    }

    /// `location` is the path of keys that leads to the entry.
    fn read_entry(
        &self,
        entry: &Spanned<DeValue<'a>>,
        location: &str,
    ) -> Result<Override<'a>, Error> {
        let locate = |problem: Problem| self.document.problem(&self.base, &problem);
        let mut changes = entry.get_ref().as_table().cloned().unwrap_or_default();
        let Some(when) = changes.remove("when") else {
            return Err(locate(Problem::new(
                location,
                "an override needs a `when`",
                r#"write one like `when = { platform = "windows-*" }`"#,
            )));
        };
        let when: When = self.document.decode_value(when)?;
        validate_when(&when, &self.matrix_keys, &format!("{location}.when")).map_err(locate)?;
        if let Some(shared) = SHARED_KEYS.iter().find(|path| has_key(entry, path)) {
            return Err(locate(Problem::new(
                &format!("{location}.{shared}"),
                format!("`{shared}` is the same for every cell of a recipe"),
                "move it out of the override, or write a second recipe",
            )));
        }
        Ok(Override { when, changes })
    }

    /// Returns the settings of each cell. Cells that match the same overrides share one value.
    fn apply_to(&self, cells: &[&Cell]) -> Result<CellSettings, Error> {
        let mut by_matches: HashMap<Vec<usize>, Arc<RecipeSettings>> = HashMap::new();
        let mut unused: BTreeSet<usize> = (0..self.entries.len()).collect();
        let mut per_cell = Vec::new();
        for cell in cells {
            let matches = self.matching(cell);
            if !by_matches.contains_key(&matches) {
                unused.retain(|index| !matches.contains(index));
                by_matches.insert(matches.clone(), Arc::new(self.merged(&matches)?));
            }
            per_cell.push(Arc::clone(&by_matches[&matches]));
        }
        // A mistake in an override is reported now, and not on the night when it first matches.
        for index in &unused {
            self.merged(&[*index])?;
        }
        Ok(CellSettings {
            per_cell,
            unused_overrides: unused.into_iter().collect(),
        })
    }

    /// Returns the indexes of the overrides that match the cell.
    fn matching(&self, cell: &Cell) -> Vec<usize> {
        (0..self.entries.len())
            .filter(|index| self.entries[*index].when.matches(cell))
            .collect()
    }

    /// Returns the validated settings that result from the overrides with these indexes.
    fn merged(&self, indexes: &[usize]) -> Result<RecipeSettings, Error> {
        let mut table = self.base.clone();
        for index in indexes {
            merge(table.get_mut(), self.entries[*index].changes.clone());
        }
        let settings: RecipeSettings = self.document.decode(table.clone())?;
        validate(&settings, self.document.folder(), &self.matrix_keys)
            .map_err(|problem| self.document.problem(&table, &problem))?;
        Ok(settings)
    }
}

/// Whether `table` has a dotted path of keys, such as `source.git`.
fn has_key(table: &Spanned<DeValue>, path: &str) -> bool {
    path.split('.')
        .try_fold(table, |value, key| value.get_ref().get(key))
        .is_some()
}

/// Merges tables key by key. Any other value, an array included, replaces the one in `base`.
fn merge<'a>(base: &mut DeTable<'a>, changes: DeTable<'a>) {
    for (key, value) in changes {
        let span = value.span();
        let existing = base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut);
        match (existing, value.into_inner()) {
            (Some(DeValue::Table(existing)), DeValue::Table(changes)) => merge(existing, changes),
            (_, value) => {
                base.insert(key, Spanned::new(span, value));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{AxisValue, Recipe};

    /// Applies the recipe's overrides to one cell for each variant.
    fn apply(recipe: &str, variants: &[&str]) -> Result<CellSettings, Error> {
        let recipe = Recipe::from_text("pkg", recipe);
        let mut cells = vec![Cell::default(); variants.len()];
        for (cell, variant) in cells.iter_mut().zip(variants) {
            cell.push("variant", AxisValue::plain(*variant));
        }
        recipe.apply_overrides(&recipe.base.matrix, &Vec::from_iter(&cells))
    }

    const RECIPE: &str = r#"
[build]
run = ["configure", "make"]
env = { A = "base", B = "base" }

[[override]]
when.variant = "cu*"
build = { run = "nvcc", env.B = "cuda" }

[[override]]
when.variant = "cu126"
build.env.B = "cu126"

[[override]]
when.variant = "rocm"
publish = false
"#;

    #[test]
    fn tables_merge_other_values_replace_and_the_later_override_wins() {
        let applied = apply(RECIPE, &["cpu", "cu118", "cu126"]).unwrap();
        let summary = |settings: &Arc<RecipeSettings>| {
            let values: Vec<_> = settings.build.env.values().cloned().collect();
            format!("{}: {}", settings.build.run.join(" "), values.join(" "))
        };
        assert_eq!(
            Vec::from_iter(applied.per_cell.iter().map(summary)),
            [
                "configure make: base base",
                "nvcc: base cuda",
                "nvcc: base cu126"
            ]
        );
        assert_eq!(applied.unused_overrides, [2]);
    }

    #[test]
    fn cells_that_match_the_same_overrides_share_their_settings() {
        let applied = apply(RECIPE, &["cu118", "cu121"]).unwrap();
        assert!(Arc::ptr_eq(&applied.per_cell[0], &applied.per_cell[1]));
    }

    #[test]
    fn a_mistake_is_reported_at_its_line_although_the_override_matches_no_cell() {
        for (entry, expected) in [
            ("publish = false", "an override needs a `when`"),
            ("when.varient = 'a'", "the matrix has no key `varient`"),
            (
                "when.variant = 'a', source.git = 'g'",
                "the same for every cell",
            ),
            ("when.variant = 'a', build.rnu = 'x'", "unknown key `rnu`"),
            ("when.variant = 'a', test = [{}]", "this suite runs nothing"),
        ] {
            let recipe = format!("override = [\n{{ {entry} }}\n]");
            let error = apply(&recipe, &["cpu"]).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
            assert!(error.contains("recipe.toml:2:"), "{error}");
        }
    }
}
