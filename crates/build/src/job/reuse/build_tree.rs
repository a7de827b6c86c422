//! Marks a workspace whose build steps have succeeded, so that a later attempt can go on from it if packaging fails.

use std::io;
use std::path::Path;

use nightwheel_channel::format::BuildEnvironment;
use nightwheel_core::{BestEffort, Digest, FileName};

use crate::job::{NightRun, ReadyJob};
use crate::plan::CacheKey;
use crate::runners::Workspace;

/// The file in a workspace that says which build it holds, and with which settings packaging has failed on it.
const MARK: &str = "built";
/// The file beside it that has the state of the build's wheels, which a failed `repair` may have moved or changed.
const WHEELS_MARK: &str = "built-wheels";

/// The file beside it that has the build's environment.
const ENVIRONMENT_MARK: &str = "built-with";

/// Tells whether a workspace holds this job's build.
pub(crate) struct BuildTree {
    /// The digest of all that the build's steps depend on, or `None` if no earlier build may be used.
    steps: Option<Digest>,
    /// The digest of those and of the settings for packaging.
    packaging: Digest,
}

impl BuildTree {
    pub(crate) fn of(run: &NightRun, ready: ReadyJob) -> Self {
        let job = ready.job();
        let needed = run
            .agenda
            .jobs
            .iter()
            .filter(|planned| job.needs.contains(planned.id()));
        let needs = Vec::from_iter(needed.map(|planned| planned.key));
        let key = CacheKey::of_build_steps(job, run.night, &ready.source.digests(), &needs);
        let fleet = run.runners.fleet();
        // An ssh host does not keep a job's folder.
        let is_here = ready
            .planned
            .runners
            .iter()
            .all(|id| fleet.capabilities(*id).shares_work_folder);
        Self {
            steps: (is_here && ready.reuse(run).is_allowed())
                .then(|| Digest::of(format!("{} {key}", run.night))),
            packaging: Digest::of(format!("{} {:?}", ready.key, job.settings.require)),
        }
    }

    /// Whether the workspace at `root` has the build, with its wheels as the steps left them.
    pub(crate) fn is_in(&self, root: &Path) -> bool {
        let (steps, _) = read_mark(root);
        self.steps.is_some_and(|own| own.to_string() == steps)
            && std::fs::read_to_string(root.join(WHEELS_MARK))
                .is_ok_and(|known| known.lines().all(|line| is_unchanged(root, line)))
    }

    /// Whether the workspace's outputs were refused, with the settings that the job has now.
    pub(crate) fn was_refused(&self, workspace: &Workspace) -> bool {
        let (_, refused) = read_mark(&workspace.root);
        refused == self.packaging.to_string()
    }

    /// Returns the environment that the workspace's build had.
    pub(crate) fn environment(workspace: &Workspace) -> Option<BuildEnvironment> {
        serde_json::from_slice(&std::fs::read(workspace.root.join(ENVIRONMENT_MARK)).ok()?).ok()?
    }

    /// Notes that the build's steps have succeeded.
    pub(crate) fn mark(
        &self,
        workspace: &Workspace,
        environment: Option<&BuildEnvironment>,
    ) -> io::Result<()> {
        let environment = serde_json::to_vec(&environment)?;
        fs_err::write(workspace.root.join(ENVIRONMENT_MARK), environment)?;
        let entries = walkdir::WalkDir::new(workspace.source())
            .into_iter()
            .filter_map(Result::ok);
        let wheels =
            entries.filter(|entry| FileName::is_wheel_name(&entry.file_name().to_string_lossy()));
        let lines = wheels.filter_map(|wheel| {
            let path = wheel.path().strip_prefix(&workspace.root).ok()?;
            Some(format!("{}\t{}\n", state_of(wheel.path())?, path.display()))
        });
        fs_err::write(workspace.root.join(WHEELS_MARK), String::from_iter(lines))?;
        self.write(workspace, "")
    }

    /// Notes that the outputs were missing or refused.
    pub(crate) fn mark_refused(&self, workspace: &Workspace) {
        self.write(workspace, &self.packaging.to_string())
            .best_effort("the next attempt is then refused too");
    }

    /// From here on the build cache has the files, and tests may change the tree.
    pub(crate) fn unmark(workspace: &Workspace) {
        std::fs::remove_file(workspace.root.join(MARK))
            .best_effort("a job with no steps has no mark");
    }

    fn write(&self, workspace: &Workspace, refused: &str) -> io::Result<()> {
        match self.steps {
            Some(steps) => fs_err::write(workspace.root.join(MARK), format!("{steps} {refused}")),
            None => Ok(()),
        }
    }
}

/// Returns a file's size and the time of its last change, as text.
fn state_of(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    Some(format!(
        "{} {:?}",
        metadata.len(),
        metadata.modified().ok()?
    ))
}

/// Whether the wheel that a line of [`WHEELS_MARK`] names is still in the state that it gives.
fn is_unchanged(root: &Path, line: &str) -> bool {
    line.split_once('\t')
        .is_some_and(|(state, path)| state_of(&root.join(path)).as_deref() == Some(state))
}

/// Returns the two digests in [`MARK`]. One that is not there is empty.
fn read_mark(root: &Path) -> (String, String) {
    let mark = std::fs::read_to_string(root.join(MARK)).unwrap_or_default();
    let (steps, refused) = mark.split_once(' ').unwrap_or_default();
    (steps.to_owned(), refused.to_owned())
}
