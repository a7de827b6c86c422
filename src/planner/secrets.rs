//! Finds the credentials that recipes have written into URLs, so that logs can mask them.

use std::collections::BTreeSet;

use super::job::Job;
use crate::support::process::secrets_in_urls;

/// Returns the credentials in every URL that the jobs' settings and cells contain.
pub(super) fn in_jobs(jobs: &[Job]) -> BTreeSet<String> {
    let texts: BTreeSet<&str> = jobs.iter().flat_map(texts_that_may_hold_urls).collect();
    texts
        .into_iter()
        .flat_map(secrets_in_urls)
        // `$TOKEN` in a command is the name of a variable, not a secret.
        .filter(|secret| !secret.contains('$'))
        .collect()
}

fn texts_that_may_hold_urls(job: &Job) -> Vec<&str> {
    let settings = &job.settings;
    let mut strings: Vec<&String> = Vec::new();
    strings.extend(settings.build.env.values().chain(&settings.build.run));
    for test in &settings.test {
        strings.extend(test.env.values().chain(&test.run));
    }
    for check in &settings.check {
        strings.extend(check.env.values().chain(&check.run));
    }
    strings.extend(&settings.source.git);
    strings.extend(job.cell.values().map(|value| &value.name));

    let mut texts: Vec<&str> = strings.into_iter().map(String::as_str).collect();
    for fetch in &settings.fetch {
        texts.extend(fetch.url.iter().map(|url| url.0.as_str()));
    }
    texts
}
