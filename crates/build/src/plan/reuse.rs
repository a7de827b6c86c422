//! Decides whether a job that runs has to build, or can use earlier work.
//!
//! `nightwheel plan` and the job itself both look in [`Reuse::places`], and hand what they find to
//! [`Reuse::decide`]. Only the job can also ask the build's machine whether its tools have changed.

use std::fmt;

use nightwheel_channel::format::{BuildEnvironment, TestOutcome, TestRecord};
use nightwheel_core::Night;

use super::{Job, Reason, Suite, suite_digest};
use crate::config::PublishFile;

/// Where a finished build with a job's cache key may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The job's success on this earlier night. Only its record is needed, because nothing is published again.
    Record(Night),
    /// An interrupted or failed attempt of this night has left the files in the work folder.
    WorkFolder,
    /// This earlier night has published the files.
    Published(Night),
    /// The files are staged, which means that they are not published.
    Staging,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WorkFolder => f.write_str("an earlier try"),
            Self::Record(night) | Self::Published(night) => night.fmt(f),
            Self::Staging => f.write_str("a staged build"),
        }
    }
}

/// What the build's machine says that it would build with now.
#[derive(Debug, Clone)]
pub enum MachineAnswer {
    /// A plan contacts no runner.
    NotAsked,
    /// A job that only packs files from its source has no environment.
    Environment(Option<BuildEnvironment>),
    /// The runner could not be reached, for this reason.
    Unreachable(String),
    /// The questions failed there, for this reason.
    Failed(String),
}

/// The environment of an earlier build, beside that of a build now.
#[derive(Debug, Clone)]
pub struct Comparison {
    pub earlier: Option<BuildEnvironment>,
    pub now: MachineAnswer,
}

impl Comparison {
    /// Says why a build might not come out the same now.
    fn difference(&self) -> Option<String> {
        match (&self.now, &self.earlier) {
            (MachineAnswer::NotAsked | MachineAnswer::Environment(None), _) => None,
            (MachineAnswer::Environment(Some(now)), Some(earlier)) => now.change_since(earlier),
            (MachineAnswer::Environment(Some(_)), None) => {
                Some("its tools were not recorded".to_owned())
            }
            (MachineAnswer::Unreachable(why) | MachineAnswer::Failed(why), _) => Some(why.clone()),
        }
    }
}

/// A finished build that has the job's cache key.
#[derive(Debug, Clone)]
pub struct CachedBuild {
    pub place: Place,
    /// The results that its tests have had so far.
    pub tests: Vec<TestRecord>,
    pub environment: Comparison,
}

/// The build tree of an earlier attempt, whose steps succeeded and whose packaging did not.
#[derive(Debug, Clone)]
pub struct BuildTreeFacts {
    /// Whether its outputs were missing or refused, with the settings that the recipe still has.
    pub was_refused: bool,
    pub environment: Comparison,
}

/// What has been found of a job's earlier work.
#[derive(Debug, Clone, Default)]
pub struct EarlierWork {
    /// The build in the first of [`Reuse::places`] that has one.
    pub cached: Option<CachedBuild>,
    pub tree: Option<BuildTreeFacts>,
}

/// How a job gets its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Its success on this earlier night stands for this night too, and nothing is published.
    Keep(Night),
    /// The cached files get this night's version. If that turns out to be impossible, the job builds.
    Restamp(Place),
    Build,
}

/// What the job's log has to say about a cached build.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remark {
    /// It is passed over, for this reason.
    Unusable(Place, String),
    /// It is used although its tools could not be compared, for this reason.
    NotCompared(Place, String),
}

/// The answer of [`Reuse::decide`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub action: Action,
    /// Whether a build goes on from the earlier build tree, without running its steps again.
    pub keeps_tree: bool,
    pub remark: Option<Remark>,
}

/// The rules by which one job may use earlier work.
#[derive(Clone, Copy)]
pub struct Reuse<'a> {
    pub config: &'a PublishFile,
    pub job: &'a Job,
    /// Why the job runs.
    pub reason: Reason,
}

impl Reuse<'_> {
    /// Whether the job may use any earlier work at all.
    pub(crate) fn is_allowed(&self) -> bool {
        self.reason != Reason::Forced
    }

    /// Returns where to look for a finished build, in order.
    pub fn places(&self) -> Vec<Place> {
        let job = self.job;
        match self.reason {
            Reason::Unchanged(night) if job.skips_unchanged(self.config) || !job.has_outputs() => {
                vec![Place::Record(night)]
            }
            _ if !self.is_allowed() || !job.has_outputs() => Vec::new(),
            Reason::Unchanged(night) if job.publishes() => {
                vec![Place::WorkFolder, Place::Published(night)]
            }
            _ => vec![Place::WorkFolder, Place::Staging],
        }
    }

    /// Decides how the job gets its files.
    pub fn decide(&self, found: &EarlierWork) -> Verdict {
        let (action, remark) = match &found.cached {
            Some(build) if self.places().contains(&build.place) => self.judge(build),
            _ => (Action::Build, None),
        };
        // If the recipe has not changed since a refusal, the fault is more likely the build's.
        let is_sound =
            |tree: &BuildTreeFacts| !tree.was_refused && tree.environment.difference().is_none();
        Verdict {
            action,
            keeps_tree: self.is_allowed() && found.tree.as_ref().is_some_and(is_sound),
            remark,
        }
    }

    fn judge(&self, build: &CachedBuild) -> (Action, Option<Remark>) {
        let CachedBuild {
            place,
            tests,
            environment,
        } = build;
        let needs_build_tree =
            |suite: &Suite| suite.settings.needs_build && !has_passed(suite, tests);
        let action = match *place {
            Place::Record(night) => Action::Keep(night),
            _ if self.job.suites.iter().any(needs_build_tree) => return (Action::Build, None),
            place => Action::Restamp(place),
        };
        match (environment.difference(), &environment.now) {
            (None, _) => (action, None),
            // Nothing could be built there either, and the earlier build is of the same source.
            (Some(why), MachineAnswer::Unreachable(_)) if environment.earlier.is_some() => {
                (action, Some(Remark::NotCompared(*place, why)))
            }
            (Some(why), _) => (Action::Build, Some(Remark::Unusable(*place, why))),
        }
    }
}

/// Whether `results` hold a pass of this suite, with the settings that it has now.
pub(crate) fn has_passed(suite: &Suite, results: &[TestRecord]) -> bool {
    results.iter().any(|result| {
        result.name == suite.name
            && result.outcome == TestOutcome::Passed
            && result.definition == suite_digest(suite)
    })
}

#[cfg(test)]
mod tests {
    use nightwheel_core::{Digest, Platform};

    use super::*;
    use crate::config::Recipe;
    use crate::plan::Plan;

    const WHEEL: &str = "build.run = 'make'\n[[wheel]]\nfiles = '*.whl'\n";

    fn night() -> Night {
        "2026-06-01".parse().unwrap()
    }

    fn with_rules<T>(recipe: &str, reason: Reason, ask: impl FnOnce(Reuse) -> T) -> T {
        let config = toml::from_str("store.url = 'public'").unwrap();
        let recipe = Recipe::from_text("lib", recipe);
        let matrix = recipe.base.matrix.clone();
        let plan = Plan::new(vec![(recipe, matrix)], Platform::Any).unwrap();
        ask(Reuse {
            config: &config,
            job: &plan.jobs[0],
            reason,
        })
    }

    fn tools(name: &str) -> BuildEnvironment {
        BuildEnvironment {
            tools: Some(Digest::of(name)),
            ..BuildEnvironment::default()
        }
    }

    /// Returns a staged build and a build tree that were both made with `gcc 13`.
    fn found(now: MachineAnswer) -> EarlierWork {
        let environment = Comparison {
            earlier: Some(tools("gcc 13")),
            now,
        };
        EarlierWork {
            cached: Some(CachedBuild {
                place: Place::Staging,
                tests: Vec::new(),
                environment: environment.clone(),
            }),
            tree: Some(BuildTreeFacts {
                was_refused: false,
                environment,
            }),
        }
    }

    fn decide(recipe: &str, reason: Reason, found: &EarlierWork) -> (Action, bool) {
        let verdict = with_rules(recipe, reason, |rules| rules.decide(found));
        (verdict.action, verdict.keeps_tree)
    }

    #[test]
    fn an_unchanged_job_looks_where_its_settings_have_left_its_files() {
        let places = |keys: &str| {
            let recipe = format!("{keys}\n{WHEEL}");
            with_rules(&recipe, Reason::Unchanged(night()), |rules| rules.places())
        };
        assert_eq!(places(""), [Place::WorkFolder, Place::Published(night())]);
        assert_eq!(
            places("publish = false"),
            [Place::WorkFolder, Place::Staging]
        );
        assert_eq!(places("skip_unchanged = true"), [Place::Record(night())]);
    }

    #[test]
    fn earlier_work_is_used_only_with_the_same_tools() {
        let with = |now| decide(WHEEL, Reason::NeverBuilt, &found(now));
        let restamp = Action::Restamp(Place::Staging);
        assert_eq!(
            with(MachineAnswer::Environment(Some(tools("gcc 13")))),
            (restamp, true)
        );
        assert_eq!(
            with(MachineAnswer::Environment(Some(tools("gcc 14")))),
            (Action::Build, false)
        );
        assert_eq!(
            with(MachineAnswer::Failed("no shell".into())),
            (Action::Build, false)
        );
        assert_eq!(
            with(MachineAnswer::Unreachable("no route".into())),
            (restamp, false)
        );
    }

    #[test]
    fn a_forced_job_uses_nothing() {
        let found = found(MachineAnswer::NotAsked);
        assert_eq!(
            decide(WHEEL, Reason::Forced, &found),
            (Action::Build, false)
        );
    }

    #[test]
    fn a_suite_that_needs_the_build_and_has_not_passed_makes_the_job_build() {
        let recipe = format!("{WHEEL}[[test]]\nrun = 'ctest'\nneeds_build = true");
        let found = found(MachineAnswer::NotAsked);
        assert_eq!(
            decide(&recipe, Reason::NeverBuilt, &found),
            (Action::Build, true)
        );
    }
}
