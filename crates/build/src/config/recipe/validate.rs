//! The rules that involve several keys of a recipe, which deserializing alone cannot check.

use std::path::Path;

use nightwheel_core::WheelName;
use nightwheel_package::stamp::VersionFile;

use super::keys::{RecipeSettings, SourceSettings, WheelSettings};
use super::values::VersionSource;
use crate::config::error::Problem;
use crate::config::{When, nearest};

const RELATIVE_PATH_HINT: &str = "write its path relative to the recipe's folder";

/// Returns the first problem in the settings of a cell. `folder` is the recipe's folder.
pub(super) fn validate(
    settings: &RecipeSettings,
    folder: &Path,
    matrix_keys: &[&str],
) -> Result<(), Problem> {
    validate_source(&settings.source, folder)?;
    Problem::unless(
        settings.msvc.is_valid(),
        "msvc",
        "this is not a toolset's version",
        "write `true`, or a version such as \"14.29\"",
    )?;
    if matches!(settings.version_source(), Some(VersionSource::Tag(_)))
        && settings.source.git.is_none()
    {
        return Err(Problem::new(
            "version",
            "a folder has no tags",
            "give `[source]` a `git`, or take the version from a `file`",
        ));
    }
    validate_version_format(settings)?;
    if let Some(index) = settings
        .version_file
        .iter()
        .position(VersionFile::is_ambiguous)
    {
        return Err(Problem::new(
            &format!("version_file.{index}.pattern"),
            "this pattern has several groups, so it is not clear which to rewrite",
            "start each of the others with `(?:`, or set `numeric = true` if each matches one number",
        ));
    }
    for (index, wheel) in settings.wheel.iter().enumerate() {
        validate_wheel(wheel, settings, &format!("wheel.{index}"))?;
    }
    for (index, fetch) in settings.fetch.iter().enumerate() {
        if fetch.url.is_empty() {
            return Err(Problem::new(
                &format!("fetch.{index}.url"),
                "a download needs a URL",
                "give at least one",
            ));
        }
    }
    for (index, test) in settings.test.iter().enumerate() {
        if test.run.is_empty() && !test.install {
            return Err(Problem::new(
                &format!("test.{index}"),
                "this suite runs nothing",
                "give it a `run`",
            ));
        }
    }
    validate_conditions(settings, matrix_keys)
}

fn validate_version_format(settings: &RecipeSettings) -> Result<(), Problem> {
    let format = &settings.version_format;
    Problem::unless(
        !format.has_distance() || matches!(settings.version_source(), Some(VersionSource::Tag(_))),
        "version_format",
        "`{distance}` counts the commits since the tag that gives the version, and this recipe takes it from no tag",
        r#"write `version = { tag = "v*" }`, or use `{date}`"#,
    )?;
    Problem::unless(
        !format.has_commit() || settings.source.git.is_some(),
        "version_format",
        "a folder has no `{commit}`",
        "give `[source]` a `git`, or leave that field out",
    )
}

fn validate_source(source: &SourceSettings, folder: &Path) -> Result<(), Problem> {
    if source.git.is_some() && source.path.is_some() {
        return Err(Problem::new(
            "source",
            "the source has both `git` and `path`",
            "keep one of them",
        ));
    }
    let references = [&source.branch, &source.tag, &source.commit];
    let max_references = usize::from(source.git.is_some());
    if references.into_iter().flatten().count() > max_references {
        return Err(Problem::new(
            "source",
            "`branch`, `tag` and `commit` need `git`, and exclude each other",
            "keep at most one",
        ));
    }
    if let Some(path) = &source.path
        && !folder.join(path).is_dir()
    {
        let message = format!("there is no folder `{path}`");
        return Err(Problem::new("source.path", message, RELATIVE_PATH_HINT));
    }
    for patch in &source.patches {
        if !folder.join(patch).is_file() {
            let message = format!("there is no file `{patch}`");
            return Err(Problem::new("source.patches", message, RELATIVE_PATH_HINT));
        }
    }
    Ok(())
}

/// `location` is the path of keys that leads to the wheel's table.
fn validate_wheel(
    wheel: &WheelSettings,
    settings: &RecipeSettings,
    location: &str,
) -> Result<(), Problem> {
    let is_built = !wheel.files.is_empty();
    if is_built == wheel.is_from_folders() {
        return Err(Problem::new(
            location,
            "a wheel needs either `files`, or `dir` or `scripts`",
            r#"write `files = "dist/*.whl"`"#,
        ));
    }
    let has_name_and_version = wheel.name.is_some() && settings.has_version();
    if wheel.is_from_folders() && !(has_name_and_version && wheel.repair.is_empty()) {
        return Err(Problem::new(
            location,
            "a wheel made from folders needs a `name` and the recipe's `version`, \
             and takes no `repair`",
            "set both",
        ));
    }
    let tag = wheel.tag_or_default();
    if !is_python_and_abi_tag(tag) {
        return Err(Problem::new(
            &format!("{location}.tag"),
            format!("`{tag}` is not a Python and ABI tag"),
            "write one like `py3-none` or `cp310-abi3`",
        ));
    }
    Ok(())
}

/// Whether `tag` can be the `PYTHON-ABI` part of a wheel's file name.
fn is_python_and_abi_tag(tag: &str) -> bool {
    let name = format!("x-0-{tag}-any.whl").parse::<WheelName>();
    name.is_ok_and(|name| name.build.is_none())
}

/// Checks every `when` and `exclude` of the settings.
fn validate_conditions(settings: &RecipeSettings, matrix_keys: &[&str]) -> Result<(), Problem> {
    let check = |when: &When, table: &str, index: usize| {
        validate_when(when, matrix_keys, &format!("{table}.{index}.when"))
    };
    for (index, wheel) in settings.wheel.iter().enumerate() {
        check(&wheel.when, "wheel", index)?;
    }
    for (index, archive) in settings.archive.iter().enumerate() {
        check(&archive.when, "archive", index)?;
    }
    for (index, sdist) in settings.sdist.iter().enumerate() {
        check(&sdist.when, "sdist", index)?;
    }
    for (index, fetch) in settings.fetch.iter().enumerate() {
        check(&fetch.when, "fetch", index)?;
    }
    for (index, test) in settings.test.iter().enumerate() {
        check(&test.when, "test", index)?;
    }
    for (index, when) in settings.matrix.exclude.iter().enumerate() {
        check(when, "matrix.exclude", index)?;
    }
    Ok(())
}

/// Refuses a `when` that names a key which the matrix lacks, since that is most likely a typo.
pub(super) fn validate_when(
    when: &When,
    matrix_keys: &[&str],
    location: &str,
) -> Result<(), Problem> {
    let Some(unknown) = when.keys().find(|key| !matrix_keys.contains(key)) else {
        return Ok(());
    };
    let hint = match nearest(unknown, matrix_keys.iter().copied()) {
        Some(key) => format!("did you mean `{key}`?"),
        None => "add it to `[matrix]`".to_owned(),
    };
    let message = format!("the matrix has no key `{unknown}`");
    Err(Problem::new(location, message, hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the keys that the recipe's first problem points at.
    fn problem_in(recipe: &str) -> Option<String> {
        let settings = toml::from_str(recipe).unwrap();
        let result = validate(&settings, Path::new("no-such-folder"), &["platform"]);
        result.err().map(|problem| problem.keys.join("."))
    }

    #[test]
    fn each_problem_points_at_its_key() {
        for (recipe, keys) in [
            ("source = { git = 'g', path = 'p' }", "source"),
            ("source = { git = 'g', tag = 't', branch = 'b' }", "source"),
            ("source.branch = 'b'", "source"),
            ("source.path = 'p'", "source.path"),
            ("source.patches = 'a.patch'", "source.patches"),
            ("wheel = [{ files = '*.whl' }, {}]", "wheel.1"),
            ("wheel = [{ files = '*.whl', dir = 'd' }]", "wheel.0"),
            ("wheel = [{ dir = 'd', name = 'n' }]", "wheel.0"),
            (
                "wheel = [{ files = '*', tag = '1-py3-none' }]",
                "wheel.0.tag",
            ),
            ("test = [{ name = 't' }]", "test.0"),
            ("test = [{ run = 'true', when.os = 'x' }]", "test.0.when"),
        ] {
            assert_eq!(problem_in(recipe).as_deref(), Some(keys), "{recipe}");
        }
    }

    #[test]
    fn consistent_recipes_have_no_problem() {
        for recipe in [
            "",
            "source = { git = 'g', tag = 't' }",
            "version = '1'\nwheel = [{ scripts = 'd', name = 'n', tag = 'cp310-abi3' }]",
            "test = [{ install = true, when.platform = 'linux-*' }]",
        ] {
            assert_eq!(problem_in(recipe), None, "{recipe}");
        }
    }
}
