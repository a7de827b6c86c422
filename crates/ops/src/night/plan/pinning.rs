//! Chooses the commit that a night builds of a recipe, and fetches it.

use std::sync::Arc;

use nightwheel_build::config::Recipe;
use nightwheel_build::job::PinnedSource;
use nightwheel_build::plan::Obstacle;
use nightwheel_build::source::{self, RevisionChoice, SourceTree};
use nightwheel_channel::Snapshot;
use nightwheel_channel::format::Lineage;
use nightwheel_core::{Digest, Explanation, Name, Night, Revision};

use super::Planning;
use super::previews::last_pin;
use crate::night::versions::{find_schemes, find_versions};
use crate::warning::Warning;
use crate::{Context, Error};

/// How many earlier nights are searched for a recipe's previous pin.
const MAX_NIGHTS_BACK: usize = 31;
/// The tags that may be those of releases.
const RELEASE_TAGS: &str = "*[0-9].[0-9]*";

impl Planning<'_> {
    /// Lets a recipe's jobs fail because of `error`, unless the error is the request's.
    fn go_on_without_source(
        &mut self,
        recipe: &Recipe,
        choice: &RevisionChoice,
        error: source::Error,
    ) -> Result<(), Error> {
        if let (source::Error::NoRevision { url, revision }, RevisionChoice::Named(_)) =
            (&error, choice)
        {
            let why = Explanation::new(
                format!(
                    "the night is pinned to {revision}, which {url} no longer has, as after a force push"
                ),
                "pin it to another commit with `--commit BRANCH`",
            );
            self.give_up(recipe, Obstacle::Source(Arc::new(why)));
            return Ok(());
        }
        if matches!(error, source::Error::TooEarly { .. }) {
            self.too_early.insert(recipe.name.clone());
            // A date on which no recipe had a commit is a mistake, and not a night that failed.
            if self
                .selection
                .chosen
                .iter()
                .all(|job| self.too_early.contains(&job.recipe.name))
            {
                return Err(Error::TooEarly(error));
            }
        }
        self.give_up(recipe, Obstacle::Source(Arc::new(error)));
        Ok(())
    }

    /// Fetches a recipe's source. If that fails, the recipe's jobs fail, and the night goes on.
    /// `winner` is a pin that another machine has recorded first.
    pub(super) fn pin(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        recipe: &Recipe,
        winner: Option<&Revision>,
    ) -> Result<(), Error> {
        let requested = self.selection.request.revision_for(recipe);
        let recorded = self
            .manifest()
            .and_then(|manifest| manifest.sources.get(&recipe.name));
        let existing = winner.or(recorded.map(|record| &record.commit));
        let is_git = recipe.base.source.git.is_some();
        let is_preview = context.config.is_preview();
        // A preview stays on its commit from night to night, and never follows the recipe's branch.
        let last_of_preview = if is_preview {
            last_pin(snapshot, &recipe.name)?
        } else {
            None
        };
        let choice = match (requested, existing.or(last_of_preview.as_ref())) {
            (Some(revision), _) => RevisionChoice::Named(revision.to_owned()),
            (None, Some(Revision::Commit(commit))) if is_git => {
                RevisionChoice::Named(commit.clone())
            }
            _ if self.night() >= context.today() => RevisionChoice::Head,
            _ => RevisionChoice::Before(self.selection.commit_cutoff(recipe)),
        };
        let replaces_existing =
            requested.is_some() || !is_git || matches!(existing, Some(Revision::Folder(_)));

        let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
        let cache = context.source_context();
        let fetched = SourceTree::pin(recipe, &choice, self.night(), &cache, scratch.path())
            .and_then(|source| Ok((source, digest_of_recipe_files(recipe, &cache)?)));
        let (source, recipe_files) = match fetched {
            Ok(fetched) => fetched,
            Err(error @ (source::Error::NoRevision { .. } | source::Error::NotGit(_)))
                if requested.is_some() =>
            {
                return Err(Error::Revision(error));
            }
            Err(error) => return self.go_on_without_source(recipe, &choice, error),
        };

        // This is only for a warning, so a failure is no error.
        if let (RevisionChoice::Head, Ok(count @ 1..)) = (&choice, source.commits_left_out(recipe))
        {
            let recipe = recipe.name.clone();
            context
                .events
                .warn_about(&Warning::CheckoutDiverged { recipe, count });
        }
        let previous = previous_pin(snapshot, self.night(), &recipe.name)?;
        let record = source
            .record_since(previous.clone())
            .unwrap_or_else(|error| {
                context.events.warn_about(&Warning::CommitsUnknown {
                    recipe: recipe.name.clone(),
                    source: error,
                });
                source.record(None)
            });
        // A pull request is on no branch, and is often rewritten.
        let lineage = if is_preview {
            Ok(Lineage::default())
        } else {
            source.lineage(recipe, record.previous.as_ref(), requested.is_some())
        };
        let lineage = lineage.unwrap_or_else(|error| {
            let recipe = recipe.name.clone();
            context.events.warn_about(&Warning::CommitsUnknown {
                recipe,
                source: error,
            });
            Lineage::default()
        });
        if existing != Some(&source.revision) {
            for note in lineage.notes(&recipe.name, &record) {
                context.events.warn_about(&Warning::UnusualHistory(note));
            }
        }
        let jobs = self
            .selection
            .plan
            .jobs
            .iter()
            .filter(|job| job.recipe.name == recipe.name);
        let versions = find_versions(context, jobs.clone(), &source);
        let (versions, schemes) =
            match versions.and_then(|it| Ok((it, find_schemes(jobs, &source)?))) {
                Ok(found) => found,
                Err(error) => {
                    self.give_up(recipe, Obstacle::Version(Arc::new(error)));
                    return Ok(());
                }
            };
        let pinned = PinnedSource {
            // This is only for a warning, so a failure is no error.
            last_release: source.last_tag(RELEASE_TAGS).unwrap_or_default(),
            lineage,
            versions,
            schemes,
            source,
            record,
            previous,
            recipe_files,
            replaces_existing,
            scratch,
        };
        self.pins.insert(recipe.name.clone(), Ok(pinned.digests()));
        self.sources.insert(recipe.name.clone(), pinned);
        Ok(())
    }

    /// Makes every job of the recipe fail.
    fn give_up(&mut self, recipe: &Recipe, obstacle: Obstacle) {
        self.pins.insert(recipe.name.clone(), Err(obstacle));
        self.sources.remove(&recipe.name);
    }
}

/// recipe.toml is left out, because only the settings that shape a build count in a cache key.
fn digest_of_recipe_files(
    recipe: &Recipe,
    cache: &source::SourceContext,
) -> Result<Digest, source::Error> {
    let is_recipe = |name: &str| name.eq_ignore_ascii_case("recipe.toml");
    source::digest_of(&source::folder_without(&recipe.folder, cache, is_recipe)?)
}

/// Returns the commit that the recipe was built from on the nearest earlier night that has one.
fn previous_pin(
    snapshot: &Snapshot,
    night: Night,
    recipe: &Name,
) -> Result<Option<Revision>, Error> {
    let nights = snapshot.ledger.listed_nights().rev();
    let earlier = nights.filter(|(date, entry)| *date < night && entry.jobs > 0);
    for (date, _) in earlier.take(MAX_NIGHTS_BACK) {
        if let Some(commit) = snapshot.listed_manifest(date)?.built_commit(recipe) {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}
