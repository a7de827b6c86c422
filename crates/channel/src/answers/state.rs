//! How a night stands, by its jobs and its recorded gaps.

use nightwheel_core::{FileName, Outcome};

use crate::format::{GapKind, Listed, Manifest, NightState};

impl Manifest {
    /// Returns how the night went: by its jobs, and if those succeeded, by its gaps.
    pub fn state(&self) -> NightState {
        let has = |kind| self.has_gap(kind);
        match self.state_by_jobs() {
            NightState::Complete if has(GapKind::TestFailed) || has(GapKind::Removed) => {
                NightState::Failed
            }
            NightState::Complete if has(GapKind::Missing) || has(GapKind::Untested) => {
                NightState::Unfinished
            }
            // On a night of uploads, the wheel that is required may still come.
            NightState::Complete if has(GapKind::Unresolved) => {
                if self.has_recipe_jobs() {
                    NightState::Failed
                } else {
                    NightState::Unfinished
                }
            }
            state => state,
        }
    }

    /// Returns the state that the night's jobs and retention give it.
    pub fn state_by_jobs(&self) -> NightState {
        let has = |outcome: Outcome| self.jobs.iter().any(|job| job.outcome == outcome);
        match (self.pruned, self.files.is_empty()) {
            (true, true) => NightState::Pruned,
            (true, false) => NightState::Trimmed,
            _ if has(Outcome::Pending) || has(Outcome::Cancelled) => NightState::Unfinished,
            _ if has(Outcome::Failed) => NightState::Failed,
            _ => NightState::Complete,
        }
    }

    /// Whether this is a wheel whose requirements the night cannot meet.
    pub(crate) fn is_unresolved(&self, file: &FileName) -> bool {
        !self.gaps.is_empty() && {
            let name = file.to_string();
            self.gaps.iter().any(|gap| gap.wheels.contains(&name))
        }
    }

    /// Whether a page may offer the pin of `file`: no wheel that the pin installs is unresolved.
    pub(crate) fn may_offer(&self, file: &Listed) -> bool {
        let Some(wheel) = file.name.wheel() else {
            return true;
        };
        let stem = format!("{}-", wheel.stem());
        let mut unresolved = self.gaps.iter().flat_map(|gap| &gap.wheels);
        !unresolved.any(|name| name.starts_with(&stem))
    }

    fn has_gap(&self, kind: GapKind) -> bool {
        self.gaps.iter().any(|gap| gap.kind == kind)
    }
}
