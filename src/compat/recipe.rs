//! Released methods of recipes that the crate itself does not call.

use std::sync::Arc;

use crate::project::{Cell, Error, Matrix, Recipe, Settings};

impl Recipe {
    /// Returns the settings of each cell, and the indexes of the overrides that match no cell.
    pub fn settings(
        &self,
        matrix: &Matrix,
        cells: &[&Cell],
    ) -> Result<(Vec<Arc<Settings>>, Vec<usize>), Error> {
        let applied = self.apply_overrides(matrix, cells)?;
        Ok((applied.per_cell, applied.unused_overrides))
    }
}
