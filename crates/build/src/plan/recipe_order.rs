//! Orders recipes so that each comes after the recipes that it needs.

use nightwheel_core::Name;

use crate::config::{Error, Matrix, Recipe, nearest};

/// Removes and returns the first waiting recipe whose needs are all among `planned`.
///
/// Returns `None` once no recipe is waiting, and an error if some are but none is ready.
pub(super) fn take_next(
    waiting: &mut Vec<(Recipe, Matrix)>,
    planned: &[&Name],
) -> Result<Option<(Recipe, Matrix)>, Error> {
    let recipes: Vec<&Recipe> = waiting.iter().map(|(recipe, _)| recipe).collect();
    let is_ready = |recipe: &&Recipe| recipe.base.needs.iter().all(|name| planned.contains(&name));
    if let Some(index) = recipes.iter().position(is_ready) {
        return Ok(Some(waiting.remove(index)));
    }
    let Some(first) = recipes.first() else {
        return Ok(None);
    };
    check_needs_exist(&recipes, planned)?;
    let names: Vec<&str> = recipes.iter().map(|recipe| recipe.name.as_str()).collect();
    Err(first.error_at(
        "needs",
        format!("`{}` need each other in a circle", names.join("`, `")),
        "remove one of the needs",
    ))
}

/// Refuses a recipe whose `needs` names a recipe that does not exist.
fn check_needs_exist(waiting: &[&Recipe], planned: &[&Name]) -> Result<(), Error> {
    let mut names: Vec<&str> = waiting.iter().map(|recipe| recipe.name.as_str()).collect();
    names.extend(planned.iter().map(|name| name.as_str()));
    for recipe in waiting {
        for needed in &recipe.base.needs {
            if names.contains(&needed.as_str()) {
                continue;
            }
            let hint = match nearest(needed.as_str(), names) {
                Some(name) => format!("did you mean `{name}`?"),
                None => "name a folder of `recipes`".to_owned(),
            };
            return Err(recipe.error_at("needs", format!("there is no recipe `{needed}`"), hint));
        }
    }
    Ok(())
}
