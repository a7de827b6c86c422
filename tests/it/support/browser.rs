//! Looks at a channel's pages in Chromium, through tests/browser.cjs.

use super::{Output, Project};

impl Project {
    /// Makes the `choices` in the page's picker. Its output is the picker's note and commands.
    #[track_caller]
    pub(crate) fn pick(&self, url: &str, choices: &str) -> Output {
        self.sh(&format!(
            "node $REPO/tests/browser.cjs pick '{url}' {choices}"
        ))
    }

    /// Makes the `choices`, and returns the blocks of text that the picker then has folded away.
    #[track_caller]
    pub(crate) fn unfold(&self, url: &str, choices: &str) -> Vec<String> {
        let output = self.sh(&format!(
            "node $REPO/tests/browser.cjs details '{url}' {choices}"
        ));
        serde_json::from_value(output.json()).unwrap()
    }
}
