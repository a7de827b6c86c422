//! Expands a matrix into cells: the product of its axes, less `exclude`, plus `include`.

use nightwheel_core::{ParseError, Platform};

use crate::config::{Axes, AxisValue, Cell, Matrix, When};

const MAX_CELLS: usize = 5000;

/// A cell that has its platform and its final variant.
#[derive(Debug)]
pub(super) struct ExpandedCell {
    pub(super) cell: Cell,
    /// The keys whose values follow the platform and the variant in the job's id.
    pub(super) id_keys: Vec<String>,
}

/// Returns the cells of a matrix, in order. A cell that names no platform gets `host`.
pub(super) fn expand(matrix: &Matrix, host: Platform) -> Result<Vec<ExpandedCell>, ParseError> {
    let mut cells = Vec::new();
    for axes in axis_tables(matrix) {
        for cell in product(axes)? {
            cells.push(complete(cell, owned_keys(axes), host)?);
        }
    }
    let is_excluded = |cell: &Cell| matrix.exclude.iter().any(|when| when.matches(cell));
    cells.retain(|expanded| !is_excluded(&expanded.cell));

    // An `include` entry can change the cells above, but not those that another entry added.
    let mut added = Vec::new();
    for entry in &matrix.include {
        added.extend(apply_include(matrix, entry, &mut cells, host)?);
        if cells.len() + added.len() > MAX_CELLS {
            return Err(too_many_cells("include"));
        }
    }
    cells.extend(added);
    Ok(cells)
}

/// Returns every combination of the axes' values. The first axis changes slowest.
pub(super) fn product(axes: &Axes) -> Result<Vec<Cell>, ParseError> {
    let lengths = axes.values().map(|values| values.as_slice().len());
    if lengths.fold(1, usize::saturating_mul) > MAX_CELLS {
        return Err(too_many_cells(&owned_keys(axes).join(" × ")));
    }
    let mut cells = vec![Cell::default()];
    for (key, values) in axes.entries() {
        let mut extended = Vec::new();
        for cell in &cells {
            for value in values.as_slice() {
                let mut cell = cell.clone();
                cell.push(key, value.clone());
                extended.push(cell);
            }
        }
        cells = extended;
    }
    Ok(cells)
}

/// Returns the tables whose products are the matrix's first cells.
fn axis_tables(matrix: &Matrix) -> Vec<&Axes> {
    // The product of no axes is one empty cell, which builds for this machine. That cell is not
    // wanted if the command or `include` lists the cells.
    let lists_cells =
        matrix.command.is_some() || matrix.include.iter().any(|entry| entry.has("platform"));
    let mut tables = Vec::new();
    if !matrix.axes.is_empty() || !lists_cells {
        tables.push(&matrix.axes);
    }
    tables.extend(&matrix.cells);
    tables
}

/// Whether `key` tells cells apart. Any other key of an `include` entry is just extra data.
fn is_axis(matrix: &Matrix, key: &str) -> bool {
    key == "platform"
        || key == "variant"
        || matrix.axes.has(key)
        || matrix.cells.iter().any(|cell| cell.has(key))
}

/// Applies one `include` entry to the `existing` cells, and returns the new cells that it adds.
fn apply_include(
    matrix: &Matrix,
    entry: &Axes,
    existing: &mut [ExpandedCell],
    host: Platform,
) -> Result<Vec<ExpandedCell>, ParseError> {
    // A further key that has several values is an axis of the cells that this entry adds.
    let own_axes: Vec<&str> = entry
        .entries()
        .filter(|(key, values)| !is_axis(matrix, key) && values.as_slice().len() > 1)
        .map(|(key, _)| key)
        .collect();
    let has_template = entry.get("variant").is_some_and(|values| {
        let mut variants = values.as_slice().iter();
        variants.any(|variant| is_template(&variant.name))
    });
    let always_adds_cells = has_template || !own_axes.is_empty();

    let mut added = Vec::new();
    for addition in product(entry)? {
        if !always_adds_cells && extend_matching(matrix, &addition, existing)? {
            continue;
        }
        if matrix.axes.has("platform") && !addition.has("platform") {
            return Err(missing_platform(&addition));
        }
        let mut id_keys = owned_keys(&matrix.axes);
        for key in addition.keys() {
            if is_axis(matrix, key) && !matrix.axes.has(key) {
                id_keys.push(key.to_owned());
            }
        }
        id_keys.extend(own_axes.iter().copied().map(str::to_owned));
        added.push(complete(addition, id_keys, host)?);
    }
    Ok(added)
}

/// Gives the extra keys of `addition` to the cells that match its axes. Returns whether any did.
fn extend_matching(
    matrix: &Matrix,
    addition: &Cell,
    cells: &mut [ExpandedCell],
) -> Result<bool, ParseError> {
    let mut selector = Axes::default();
    let mut extra = Cell::default();
    for (key, value) in addition.entries() {
        if is_axis(matrix, key) {
            selector.push(key, value.clone().into());
        } else {
            extra.push(key, value.clone());
        }
    }
    let when = When::of(&selector)?;
    let mut matched = false;
    for ExpandedCell { cell, .. } in cells {
        if when.matches(cell) {
            matched = true;
            for (key, value) in extra.entries() {
                cell.set(key, value.clone());
            }
        }
    }
    Ok(matched)
}

/// Gives a cell its platform in the standard spelling, and fills in its variant's template.
fn complete(
    mut cell: Cell,
    mut id_keys: Vec<String>,
    host: Platform,
) -> Result<ExpandedCell, ParseError> {
    let platform = cell.text("platform").map_or(Ok(host), str::parse)?;
    cell.set("platform", AxisValue::plain(platform.to_string()));
    id_keys.retain(|key| key != "platform" && key != "variant" && cell.has(key));
    if let Some(template) = cell.text("variant")
        && is_template(template)
    {
        let filled = fill_template(template, &cell)?;
        // The id has the variant, so it need not repeat the axes that the variant shows.
        id_keys.retain(|key| !filled.used_keys.contains(key));
        cell.set("variant", AxisValue::plain(filled.variant));
    }
    Ok(ExpandedCell { cell, id_keys })
}

/// Whether a variant has placeholders, as `{cuda}_sm{sm}` does.
fn is_template(variant: &str) -> bool {
    variant.contains('{')
}

struct FilledTemplate {
    variant: String,
    /// The keys that the placeholders refer to.
    used_keys: Vec<String>,
}

/// Replaces each `{key}` and `{key.field}` with the cell's value.
fn fill_template(template: &str, cell: &Cell) -> Result<FilledTemplate, ParseError> {
    let invalid = |fix: String| ParseError::new(template, "a variant", fix);
    let mut pieces = template.split('{');
    let mut variant = pieces.next().unwrap_or_default().to_owned();
    let mut used_keys = Vec::new();
    for piece in pieces {
        let Some((path, rest)) = piece.split_once('}') else {
            return Err(invalid("close each `{`".to_owned()));
        };
        let path = path.to_ascii_lowercase();
        let Some(value) = cell.text(&path) else {
            return Err(invalid(format!("a cell has no `{path}`")));
        };
        variant.push_str(value);
        variant.push_str(rest);
        used_keys.push(path.split('.').next().unwrap_or(&path).to_owned());
    }
    Ok(FilledTemplate { variant, used_keys })
}

fn owned_keys(axes: &Axes) -> Vec<String> {
    axes.keys().map(str::to_owned).collect()
}

fn too_many_cells(what: &str) -> ParseError {
    let reason = format!("it has more than the limit of {MAX_CELLS} cells");
    ParseError::new(what, "a usable matrix", reason)
}

fn missing_platform(addition: &Cell) -> ParseError {
    let entries: Vec<_> = addition
        .entries()
        .map(|(key, value)| format!("{key} = {}", value.name))
        .collect();
    ParseError::new(
        &entries.join(", "),
        "a usable matrix",
        "this entry of `include` matches no cell, and needs a `platform` to add one",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand_toml(matrix: &str) -> Result<Vec<ExpandedCell>, ParseError> {
        let host = "linux-x86_64".parse().unwrap();
        expand(&toml::from_str(matrix).unwrap(), host)
    }

    /// Returns each cell's values, with its id keys in brackets.
    fn cells(matrix: &str) -> Vec<String> {
        let describe = |expanded: &ExpandedCell| {
            let values = Vec::from_iter(expanded.cell.values().map(|value| value.name.as_str()));
            format!("{} [{}]", values.join(" "), expanded.id_keys.join(" "))
        };
        expand_toml(matrix).unwrap().iter().map(describe).collect()
    }

    #[test]
    fn an_empty_matrix_is_one_cell_for_this_machine() {
        assert_eq!(cells(""), ["linux-x86_64 []"]);
    }

    #[test]
    fn the_first_axis_changes_slowest_and_excluded_cells_are_removed() {
        let matrix = r#"
platform = ["any", "Windows-AMD64"]
py = ["3.12", "3.13"]
exclude = [{ platform = "windows-*", py = "3.12" }]
"#;
        assert_eq!(
            cells(matrix),
            ["any 3.12 [py]", "any 3.13 [py]", "windows-x86_64 3.13 [py]"]
        );
    }

    #[test]
    fn an_include_entry_extends_the_cells_that_it_matches_or_else_adds_one() {
        let matrix = r#"
platform = "any"
variant = ["cpu", "cu126"]
include = [
    { variant = "cu*", image = "cuda" },
    { platform = "macos-arm64", variant = "mps", image = "none" },
    { platform = "any", linker = "mold" },
]
"#;
        assert_eq!(
            cells(matrix),
            [
                "any cpu mold []",
                "any cu126 cuda mold []",
                "macos-arm64 mps none []"
            ]
        );
    }

    #[test]
    fn a_list_in_an_include_entry_is_an_axis_of_its_cells() {
        assert_eq!(
            cells("include = [{ platform = 'any', std = [17, 20], cc = 'gcc' }]"),
            ["any 17 gcc [std]", "any 20 gcc [std]"]
        );
    }

    #[test]
    fn the_axes_that_a_variant_shows_are_left_out_of_the_id() {
        let matrix = r#"
platform = "any"
variant = "cu{cuda.major}_sm{SM}"
cuda = { name = "new", major = 13 }
sm = 90
py = "3.12"
"#;
        assert_eq!(cells(matrix), ["any cu13_sm90 new 90 3.12 [py]"]);
    }

    #[test]
    fn a_command_replaces_the_default_cell() {
        let matrix: Matrix = toml::from_str("command = 'print-cells'").unwrap();
        let matrix = matrix.with_printed(r#"[{"sm": 80}, {"sm": 90}]"#).unwrap();
        let cells = expand(&matrix, Platform::Any).unwrap();
        assert_eq!(cells.len(), 2);
        assert_eq!(cells[1].id_keys, ["sm"]);
    }

    #[test]
    fn a_matrix_that_cannot_be_expanded_is_explained() {
        let hundred = format!("{:?}", Vec::from_iter(0..100));
        let huge = format!("a = {hundred}\nb = {hundred}");
        for (matrix, expected) in [
            (huge.as_str(), "more than the limit of 5000 cells"),
            ("variant = '{cuda'", "close each `{`"),
            ("variant = '{cuda}'", "a cell has no `cuda`"),
            (
                "platform = 'any'\ninclude = [{ variant = 'a' }]",
                "needs a `platform`",
            ),
        ] {
            let error = expand_toml(matrix).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
