//! A repository with a release branch and pull requests, whose wheel says which commit it was built from.

use crate::support::{PURE_WHEEL, Project};

pub(super) const TRACK: &str = "[[track]]\nname = '4.1'\nbranch = 'release/4.1'\n";

/// The build fails on a commit whose subject is `Broken`.
pub(super) fn recipe() -> String {
    format!(
        r#"
        version.file = "VERSION"
        source.git = "ROOT/repo"
        matrix.platform = "any"
        build.run = '''
            test "$(cat subject)" != Broken
            mkdir out
            echo "print('$(cat subject)')" >out/pkg.py
        '''
        [[archive]]
        name = "sdk"
        dir = "out"
        format = "tar.gz"
        {PURE_WHEEL}
        "#
    )
}

impl Project {
    /// Adds the recipe `pkg` and its repository. `main` is at version 4.2, and `release/4.1` at 4.1.
    pub(super) fn with_branches(self) -> Self {
        let project = self.recipe("pkg", &recipe());
        project.write("repo/VERSION", "4.1");
        project.write("repo/subject", "Cut");
        project.commit("repo", "2026-05-30T00:00:00Z", "Cut");
        project.sh("git -C repo branch release/4.1");
        project.write("repo/VERSION", "4.2");
        project.push("main", "2026-05-31", "Main");
        project
    }

    /// Adds a commit to a branch, and returns its hash.
    pub(super) fn push(&self, branch: &str, date: &str, subject: &str) -> String {
        self.sh(&format!("git -C repo checkout -q {branch}"));
        self.write("repo/subject", subject);
        let commit = self.commit("repo", &format!("{date}T00:00:00Z"), subject);
        self.sh("git -C repo checkout -q main");
        commit
    }

    /// Commits what has changed in `repo` as a pull request against `main`, which no branch holds. Returns the hash.
    pub(super) fn propose(&self, number: u32, subject: &str) -> String {
        self.write("repo/subject", subject);
        let commit = self.commit("repo", "2026-06-01T00:00:00Z", subject);
        self.sh(&format!(
            "cd repo; git update-ref refs/pull/{number}/head HEAD; git reset -q --hard HEAD~"
        ));
        commit
    }

    /// Returns the subject of the commit whose archive is under `latest/` in the channel at `folder`.
    #[track_caller]
    pub(super) fn latest_in(&self, folder: &str) -> String {
        let script = format!("tar xOf {folder}/latest/sdk-any.tar.gz --wildcards '*/pkg.py'");
        let code = self.sh(&script).out;
        code.split('\'').nth(1).unwrap().to_owned()
    }

    /// Returns what `pkg` prints once pip has installed it from `index`. uv must give the same.
    #[track_caller]
    pub(super) fn installed_from(&self, index: &str) -> String {
        let [pip, uv] = ["pip install", "uv pip install"].map(|installer| {
            self.sh(&format!(
                "rm -rf site; {installer} -q --no-cache-dir --pre --target site --index-url {index} pkg; python site/pkg.py"
            ))
            .out
        });
        assert_eq!(pip, uv, "{index}");
        pip.trim().to_owned()
    }

    /// Lists the digests of all that belongs to the main channel itself.
    pub(super) fn fingerprint_of_main(&self) -> Vec<String> {
        let all = self.fingerprint("public");
        let is_own = |line: &&str| {
            !line.contains(" public/tracks/") && !line.contains(" public/.nightwheel/")
        };
        all.lines().filter(is_own).map(str::to_owned).collect()
    }
}

/// Returns the arguments that build a pull request as the preview `pr-NUMBER`.
pub(super) fn preview(number: u32) -> String {
    format!("publish --track pr-{number} --commit refs/pull/{number}/head --expires 14d")
}
