//! The keys of `[[expect]]`. Their comments are the text of the config reference.

use nightwheel_channel::format::Expectation;
use nightwheel_core::{Many, Platform, ProjectName, Variant};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Problem;

/// The most combinations that one table may have.
const MAX_COMBINATIONS: usize = 1000;

/// One `[[expect]]`: files that `upload` must bring before a night is complete, for every combination of its lists.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectSettings {
    /// The names of projects or archives. This key is required.
    project: Many<ProjectName>,
    /// The platforms. A pure file counts for each. By default a file for any platform will do.
    #[serde(default)]
    platform: Many<Platform>,
    /// The variants. A pure file with no variant counts for each. By default the files have none.
    #[serde(default)]
    variant: Many<Variant>,
}

/// Returns each value of a list, or else one `None`.
fn or_none<T: Clone>(list: &[T]) -> Vec<Option<T>> {
    match list {
        [] => vec![None],
        _ => list.iter().cloned().map(Some).collect(),
    }
}

impl ExpectSettings {
    pub fn combinations(&self) -> Vec<Expectation> {
        let mut combinations = Vec::new();
        for project in &self.project {
            for platform in or_none(&self.platform) {
                combinations.extend(or_none(&self.variant).into_iter().map(|variant| {
                    Expectation::Files {
                        project: project.clone(),
                        platform,
                        variant,
                    }
                }));
            }
        }
        combinations
    }

    /// `location` is the path of keys that leads to the table.
    pub(super) fn check(&self, location: &str) -> Result<(), Problem> {
        Problem::unless(
            !self.project.is_empty(),
            &format!("{location}.project"),
            "this table expects nothing",
            "name at least one project",
        )?;
        let lengths = [self.project.len(), self.platform.len(), self.variant.len()];
        let count = lengths.into_iter().fold(1, |count: usize, length| {
            count.saturating_mul(length.max(1))
        });
        Problem::unless(
            count <= MAX_COMBINATIONS,
            location,
            &format!("this table has {count} combinations, and the limit is {MAX_COMBINATIONS}"),
            "list only what every night brings",
        )
    }
}
