//! Finds the credentials that recipes and night tests hold, so that logs can mask them.

use std::collections::BTreeSet;

use nightwheel_core::process::{Secrets, looks_secret, secrets_in_urls};

use super::job::Job;
use crate::config::{Steps, TestSettings};

/// Returns the credentials in every URL of the jobs' settings and cells, and the values whose names look secret.
pub(super) fn in_jobs(jobs: &[Job]) -> Secrets {
    let mut found = Found::default();
    for job in jobs {
        let settings = &job.settings;
        found.add_steps(settings.build.steps());
        for check in &settings.check {
            found.add_steps(check.steps());
        }
        for suite in &job.suites {
            found.add_steps(suite.settings.steps());
            found.variables.extend(suite.cell.variables());
        }
        found.variables.extend(job.cell.variables());
        let repairs = job.wheels().flat_map(|wheel| &wheel.repair);
        found
            .texts
            .extend(repairs.chain(&settings.source.git).cloned());
        let urls = settings.fetch.iter().flat_map(|fetch| &fetch.url);
        found.texts.extend(urls.map(ToString::to_string));
    }
    found.into_secrets()
}

/// The same for the `[[test]]` tables of publish.toml.
pub fn in_night_tests(tests: &[TestSettings]) -> Secrets {
    let mut found = Found::default();
    for test in tests {
        found.add_steps(test.steps());
    }
    found.into_secrets()
}

#[derive(Default)]
struct Found {
    /// What may hold URLs.
    texts: BTreeSet<String>,
    /// Names and values.
    variables: BTreeSet<(String, String)>,
}

impl Found {
    fn add_steps(&mut self, steps: Steps) {
        self.texts.extend(steps.run);
        self.variables.extend(steps.env);
    }

    fn into_secrets(mut self) -> Secrets {
        let values = self.variables.iter().map(|(_, value)| value);
        let in_urls = self
            .texts
            .iter()
            .chain(values)
            .flat_map(|it| secrets_in_urls(it));
        // `$TOKEN` in a command is the name of a variable, not a secret.
        let secrets = Secrets::new(in_urls.filter(|secret| !secret.contains('$')));
        self.variables
            .retain(|(name, value)| looks_secret(name, value));
        secrets.and(&Secrets::of_variables(self.variables))
    }
}
