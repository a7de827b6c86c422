//! Retires jobs, so that they stop counting as stale.
//!
//! Several configs may publish to one channel, so a recipe that a config lacks was not always
//! removed. Each config therefore keeps a list of its recipes in the store. A recipe that is on
//! a config's last list, and no longer in that config, was removed.

use std::collections::BTreeSet;

use nightwheel_core::{Digest, Key, Name, Night};
use nightwheel_store::{Condition, Written};
use serde::{Deserialize, Serialize};

use crate::format::{Ledger, NightState};
use crate::read::snapshot::Snapshot;
use crate::site::json;
use crate::{Channel, Error};

/// How many of the newest nights stop waiting for a job when it is retired.
const MAX_OPEN_NIGHTS: usize = 14;

/// The recipes that one config had at its last run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigRecipes {
    /// The digest of the config's machine and path.
    pub origin: Digest,
    pub recipes: BTreeSet<Name>,
}

impl ConfigRecipes {
    /// Whether the two describe one config. A config can move to another machine, so a shared
    /// recipe counts as well as a shared origin.
    fn is_same_config(&self, other: &Self) -> bool {
        self.origin == other.origin || !self.recipes.is_disjoint(&other.recipes)
    }
}

impl Channel {
    /// Retires the jobs of the recipes that have left this config since its last run, and returns
    /// their ids.
    pub fn retire_removed_recipes(
        &self,
        config: &ConfigRecipes,
        night: Night,
    ) -> Result<Vec<String>, Error> {
        let mut retired = Vec::new();
        self.retry_on_conflict(|| {
            let (bytes, etag) = self.store.get(&Key::config_recipes())?.unzip();
            // Damaged lists are replaced. At worst, a removed recipe must be retired by hand.
            let stored: Vec<ConfigRecipes> = bytes
                .and_then(|bytes| serde_json::from_slice(&bytes).ok())
                .unwrap_or_default();
            let (earlier, mut others): (Vec<_>, Vec<_>) = stored
                .into_iter()
                .partition(|other| other.is_same_config(config));
            if earlier == std::slice::from_ref(config) {
                return Ok(Some(()));
            }
            let removed: BTreeSet<&Name> = earlier
                .iter()
                .flat_map(|old| old.recipes.difference(&config.recipes))
                .collect();
            if !removed.is_empty() {
                let is_removed = |_: &str, recipe: Option<&Name>| {
                    recipe.is_some_and(|name| removed.contains(name))
                };
                retired.extend(self.retire(is_removed, night)?);
            }
            others.push(config.clone());
            let condition = Condition::still(etag);
            let written =
                self.store
                    .put(&Key::config_recipes(), json(&others).as_bytes(), &condition)?;
            Ok((written == Written::Done).then_some(()))
        })?;
        Ok(retired)
    }

    /// Stops expecting what `chosen` accepts by its id and its recipe, and returns those ids.
    ///
    /// Their unsuccessful jobs are taken out of `night`, recent nights stop waiting for them and do without those that they have lost, and their files stay.
    pub fn retire(
        &self,
        chosen: impl Fn(&str, Option<&Name>) -> bool,
        night: Night,
    ) -> Result<Vec<String>, Error> {
        self.commit(|transaction| {
            let targets = &mut transaction.ledger.targets;
            let retired = targets.extract_if(.., |id, target| chosen(id, target.recipe.as_ref()));
            let mut ids: BTreeSet<String> = retired.map(|(id, _)| id).collect();
            for open in open_nights(&transaction.before.ledger) {
                let manifest = transaction.manifest(open)?;
                let recipe_of = |id: &str| {
                    manifest
                        .jobs
                        .iter()
                        .find(|job| job.id.as_str() == id)?
                        .recipe
                        .name()
                };
                let lost = manifest
                    .losses()
                    .map(|(id, _)| id)
                    .filter(|id| chosen(id, recipe_of(id)));
                let lost = Vec::from_iter(lost.map(str::to_owned));
                let expectations = &mut manifest.expectations;
                let dropped = expectations
                    .stated
                    .extract_if(.., |it| chosen(&it.to_string(), it.recipe()));
                ids.extend(dropped.map(|it| it.to_string()));
                ids.extend(expectations.usual.extract_if(.., |id| chosen(id, None)));
                expectations.retired.extend(lost.iter().cloned());
                ids.extend(lost);
            }
            if transaction.before.manifest(night)?.is_some() {
                let jobs = &mut transaction.manifest(night)?.jobs;
                jobs.retain(|job| job.outcome.is_success() || !ids.contains(job.id.as_str()));
            }
            Ok(Vec::from_iter(ids))
        })
    }
}

impl Snapshot<'_> {
    /// Returns every id that [`Channel::retire`] can retire.
    pub fn expected_ids(&self) -> Result<BTreeSet<String>, Error> {
        let mut ids: BTreeSet<String> = self.ledger.targets.keys().cloned().collect();
        for night in open_nights(&self.ledger) {
            let manifest = self.manifest_or_empty(night)?;
            ids.extend(manifest.expectations.stated.iter().map(ToString::to_string));
            ids.extend(manifest.gaps.iter().filter_map(|gap| gap.target.clone()));
        }
        Ok(ids)
    }
}

/// Returns the recent nights that may be waiting for something.
fn open_nights(ledger: &Ledger) -> Vec<Night> {
    let recent = ledger.listed_nights().rev().take(MAX_OPEN_NIGHTS);
    let open = recent.filter(|(_, entry)| {
        matches!(
            entry.state,
            NightState::Unfinished | NightState::Failed | NightState::Yanked
        )
    });
    open.map(|(night, _)| night).collect()
}
