//! Sums up what `inspect` says of a file.

use crate::support::Project;

impl Project {
    /// Runs `inspect ARGUMENTS`. Returns the proved tag, and then the code of each finding, with
    /// errors in capitals: `manylinux_2_5_x86_64 ISA-LEVEL executable-stack`.
    #[track_caller]
    pub(crate) fn verdict(&self, arguments: &str) -> String {
        let output = self.try_sh(&format!("nightwheel inspect --json {arguments}"));
        let report = &output.json()[0];
        assert_eq!(output.code, i32::from(report["ok"] == false));
        let mut words = vec![report["proved"].as_str().unwrap_or("null").to_owned()];
        for finding in report["findings"].as_array().unwrap() {
            let code = finding["code"].as_str().unwrap();
            if finding["severity"] == "error" {
                words.push(code.to_uppercase());
            } else {
                words.push(code.to_owned());
            }
        }
        words.dedup();
        words.join(" ")
    }

    /// Packs `files` as `p-1-TAGS.whl`, and expects this [`Self::verdict`] on it.
    #[track_caller]
    pub(super) fn assert_wheel(&self, tags: &str, files: &str, expected: &str) {
        let name = format!("p-1-{tags}.whl");
        self.wheel_from_files(&name, files);
        assert_eq!(self.verdict(&name), expected);
    }
}
