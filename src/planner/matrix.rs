//! Expands a matrix into cells.

use crate::model::{ParseError, Platform};
use crate::project::{Axes, AxisValue, Cell, Matrix, When};

pub(super) const MOST_CELLS: usize = 5000;

/// A cell, and the keys whose values go into its job's id.
pub(super) struct Expanded {
    pub(super) cell: Cell,
    pub(super) id_keys: Vec<String>,
}

fn invalid(text: &str, fix: impl Into<String>) -> ParseError {
    ParseError::new(text, "a usable matrix", fix)
}

/// Every combination, with the first axis changing slowest.
pub(super) fn product(axes: &Axes) -> Result<Vec<Cell>, ParseError> {
    let count = axes.0.iter().fold(1_usize, |count, (_, values)| {
        count.saturating_mul(values.0.len())
    });
    if count > MOST_CELLS {
        return Err(invalid(
            &Vec::from_iter(axes.keys()).join(" × "),
            format!("it has more than the limit of {MOST_CELLS} cells"),
        ));
    }
    let mut cells = vec![Cell::default()];
    for (key, values) in &axes.0 {
        let with = |cell: &Cell, value: &AxisValue| {
            let mut cell = cell.clone();
            cell.0.push((key.clone(), value.clone()));
            cell
        };
        cells = cells
            .iter()
            .flat_map(|cell| values.0.iter().map(|value| with(cell, value)))
            .collect();
    }
    Ok(cells)
}

fn set(cell: &mut Cell, key: &str, value: AxisValue) {
    match cell.0.iter_mut().find(|(known, _)| known == key) {
        Some((_, known)) => *known = value,
        None => cell.0.push((key.to_owned(), value)),
    }
}

/// Spells the platform as nightwheel does, and composes the variant. Axes that the variant shows leave the id.
fn finish(
    mut cell: Cell,
    mut id_keys: Vec<String>,
    host: Platform,
) -> Result<Expanded, ParseError> {
    let plain = |name: String| AxisValue {
        name,
        fields: Vec::new(),
    };
    let platform = cell.text("platform").map_or(Ok(host), str::parse)?;
    set(&mut cell, "platform", plain(platform.to_string()));
    id_keys.retain(|key| key != "platform" && key != "variant" && cell.get(key).is_some());
    let Some(template) = cell.text("variant").filter(|variant| variant.contains('{')) else {
        return Ok(Expanded { cell, id_keys });
    };
    let mut pieces = template.split('{');
    let mut variant = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (path, rest) = piece
            .split_once('}')
            .ok_or_else(|| ParseError::new(template, "a variant", "close each `{`"))?;
        let path = path.to_ascii_lowercase();
        let value = cell.text(&path).ok_or_else(|| {
            ParseError::new(template, "a variant", format!("a cell has no `{path}`"))
        })?;
        variant.extend([value, rest]);
        id_keys.retain(|key| Some(key.as_str()) != path.split('.').next());
    }
    set(&mut cell, "variant", plain(variant));
    Ok(Expanded { cell, id_keys })
}

pub(super) fn expand(matrix: &Matrix, host: Platform) -> Result<Vec<Expanded>, ParseError> {
    let keys = |axes: &Axes| axes.keys().map(str::to_owned).collect::<Vec<_>>();
    let only_listed = matrix.axes.0.is_empty()
        && (matrix.command.is_some()
            || matrix
                .include
                .iter()
                .any(|entry| entry.get("platform").is_some()));
    let blocks = (!only_listed)
        .then_some(&matrix.axes)
        .into_iter()
        .chain(&matrix.cells);
    let mut cells = Vec::new();
    for axes in blocks {
        for cell in product(axes)? {
            cells.push(finish(cell, keys(axes), host)?);
        }
    }
    cells.retain(|expanded| {
        !matrix
            .exclude
            .iter()
            .any(|when| when.matches(&expanded.cell))
    });

    let is_axis = |key: &str| {
        key == "platform"
            || key == "variant"
            || matrix.axes.get(key).is_some()
            || matrix.cells.iter().any(|cell| cell.get(key).is_some())
    };
    let original = cells.len();
    for entry in &matrix.include {
        let composed = entry
            .get("variant")
            .is_some_and(|values| values.0.iter().any(|value| value.name.contains('{')));
        // A list in an entry is an axis of the cells that the entry adds.
        let listed = entry
            .0
            .iter()
            .filter(|(key, values)| !is_axis(key) && values.0.len() > 1)
            .map(|(key, _)| key.clone());
        let listed: Vec<String> = listed.collect();
        for addition in product(entry)? {
            let mut selector = Axes::default();
            selector.0.extend(
                addition
                    .0
                    .iter()
                    .filter(|(key, _)| is_axis(key))
                    .map(|(key, value)| (key.clone(), value.clone().into())),
            );
            let when = if composed || !listed.is_empty() {
                None
            } else {
                Some(When::of(&selector)?)
            };
            let mut matched = false;
            for known in cells[..original]
                .iter_mut()
                .filter(|known| when.as_ref().is_some_and(|when| when.matches(&known.cell)))
            {
                matched = true;
                addition
                    .0
                    .iter()
                    .filter(|(key, _)| !is_axis(key))
                    .for_each(|(key, value)| set(&mut known.cell, key, value.clone()));
            }
            if matched {
                continue;
            }
            if addition.get("platform").is_none() && matrix.axes.get("platform").is_some() {
                let names: Vec<_> = addition
                    .0
                    .iter()
                    .map(|(key, value)| format!("{key} = {}", value.name))
                    .collect();
                return Err(invalid(
                    &names.join(", "),
                    "this entry of `include` matches no cell, and needs a `platform` to add one",
                ));
            }
            let printed = addition
                .keys()
                .filter(|key| is_axis(key) && matrix.axes.get(key).is_none())
                .map(str::to_owned);
            let id_keys = keys(&matrix.axes)
                .into_iter()
                .chain(printed)
                .chain(listed.clone())
                .collect();
            cells.push(finish(addition, id_keys, host)?);
        }
        if cells.len() > MOST_CELLS {
            return Err(invalid(
                "include",
                format!("it has more than the limit of {MOST_CELLS} cells"),
            ));
        }
    }
    Ok(cells)
}
