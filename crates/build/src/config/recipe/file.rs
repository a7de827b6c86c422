//! A recipe that has been read from its folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::Name;

use super::keys::Settings;
use super::overrides::{CellSettings, Overrides};
use crate::config::document::Document;
use crate::config::error::Problem;
use crate::config::{Cell, Error, Matrix};

/// A recipe.toml and the folder that holds it.
#[derive(Debug, Clone)]
pub struct Recipe {
    /// The name of the recipe's folder.
    pub name: Name,
    /// The absolute path of the recipe's folder.
    pub folder: PathBuf,
    /// The settings before any override is applied.
    pub base: Settings,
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
    pub fn from_text(name: &str, text: &str) -> Self {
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
    pub fn apply_overrides(&self, matrix: &Matrix, cells: &[&Cell]) -> Result<CellSettings, Error> {
        Overrides::read(&self.document, matrix)?.apply_to(cells)
    }
}
