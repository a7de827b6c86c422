//! Writes the workflow for a project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nightwheel_build::config::{Config, FILE_NAME, VariableName};
use nightwheel_build::plan::{Plan, parts};
use nightwheel_channel::sign::{KEY_VARIABLE, OLD_KEY_VARIABLE, PASSWORD_VARIABLE};
use nightwheel_core::Explanation;
use nightwheel_package::archive::name_in;

use super::matrix::{by_stage, limit_warnings};
use super::remote::Remote;
use super::sign_in::SignIn;
use crate::api::Error;

/// Enough for checks, jobs and night tests, so that adding those needs no new workflow.
const MIN_STAGES: usize = 3;

const INDEX_VARIABLE: &str = "NIGHTWHEEL_INDEX";
/// The pip index that this program is released in, if its build was told.
const RELEASE_INDEX: Option<&str> = option_env!("RELEASE_INDEX_URL");

/// The workflow that fits a config and its recipes.
pub(in crate::cli) struct Workflow {
    pub(in crate::cli) text: String,
    pub(in crate::cli) warnings: Vec<Explanation>,
    /// What the repository's settings must have before it can run, in sentences.
    pub(in crate::cli) settings: Vec<String>,
    stage_count: usize,
    /// The variables that the config names, which the workflow takes from the repository's secrets.
    secrets: BTreeSet<String>,
}

/// Fails for a store that would vanish with the machine. `url` is the value of `store.url`.
pub(in crate::cli) fn require_shared_store(url: &str, hint: &str) -> Result<(), Error> {
    match url.split_once("://") {
        Some((scheme, _)) if !scheme.trim().eq_ignore_ascii_case("file") => Ok(()),
        _ => Err(Error::usage(
            format!(
                "the store `{url}` is a folder, and GitHub discards each job's machine with its files"
            ),
            hint,
        )),
    }
}

impl Workflow {
    /// Where the workflow of a config in `folder` belongs. GitHub looks only at the top of a repository.
    pub(in crate::cli) fn path(folder: &Path) -> PathBuf {
        repository(folder).join(".github/workflows/nightly.yml")
    }

    /// `plans` are those of the main channel and of its tracks.
    pub(in crate::cli) fn new(config: &Config, plans: &[Plan]) -> Result<Self, Error> {
        let remote = Remote::of_checkout(config.folder());
        let own_store = remote
            .as_ref()
            .map_or("github://OWNER/REPO/nightly".into(), Remote::store_url);
        let hint = format!("set `store.url` to `{own_store}`, or to a bucket");
        require_shared_store(&config.file.store.url, &hint)?;
        let is_own = remote
            .zip(config.store.github())
            .is_none_or(|(it, store)| it.holds(store));
        let sign_in = SignIn::of(&config.store, is_own);
        let jobs = Vec::from_iter(plans.iter().flat_map(|plan| &plan.jobs));
        let mut stage_count = 0;
        for plan in plans {
            let parts = parts(&config.file, &Vec::from_iter(&plan.jobs));
            stage_count = stage_count.max(by_stage(&parts)?.len());
        }
        let stages = 1..=stage_count.max(MIN_STAGES);
        let secrets = named_secrets(config);

        let output =
            |stage| format!("      stage-{stage}: ${{{{ steps.plan.outputs.stage-{stage} }}}}");
        let later_stage = |stage: usize| {
            include_str!("../templates/stage.yml")
                .replace("@STAGE@", &stage.to_string())
                .replace("@PREVIOUS@", &(stage - 1).to_string())
        };
        let signing = [KEY_VARIABLE, PASSWORD_VARIABLE, OLD_KEY_VARIABLE].map(str::to_owned);
        let secret = |name: &String| format!("          {name}: ${{{{ secrets.{name} }}}}");
        let mut all_secrets = BTreeSet::from_iter(signing.iter().chain(&secrets));
        all_secrets.retain(|name| !sign_in.variables.contains(&format!(" {name}:")));
        // A preview is not signed, so its jobs do without the key.
        let for_previews = all_secrets.iter().filter(|name| !signing.contains(name));
        let unsigned: String = for_previews
            .map(|name| secret(name) + "\n")
            .chain([format!("          {KEY_VARIABLE}: \"\"\n")])
            .collect();
        let index = known_index();
        let settings = required_settings(index.is_some(), sign_in, &secrets);
        let optional = [format!(
            "If you wish: the secret {KEY_VARIABLE}, to sign the channel, and the variable NIGHTWHEEL_VERSION, to pin nightwheel."
        )];
        let comments = settings
            .iter()
            .chain(&optional)
            .map(|it| format!("# - {it}"));
        let text = include_str!("../templates/nightly.yml")
            .replace("@SETTINGS@", &Vec::from_iter(comments).join("\n"))
            .replace("@READER@\n", sign_in.reader)
            .replace("@PUBLISHER@\n", sign_in.publisher)
            .replace("@SIGN_IN@\n", sign_in.steps)
            .replace("@SIGN_IN_AGAIN@\n", sign_in.steps_again)
            .replace("@CREDENTIALS@\n", sign_in.variables)
            .replace("@NAMED_SECRETS@\n", &unsigned)
            .replace(
                "@DEFAULT_INDEX@",
                &index.map_or(String::new(), |url| format!(" || '{url}'")),
            )
            .replace(
                "@OUTPUTS@",
                &Vec::from_iter(stages.clone().map(output)).join("\n"),
            )
            .replace(
                "@LATER_STAGES@\n",
                &String::from_iter(stages.clone().skip(1).map(later_stage)),
            )
            .replace(
                "@STAGE_NAMES@",
                &Vec::from_iter(stages.clone().map(|stage| format!("stage-{stage}"))).join(", "),
            )
            .replace("@STAGE_COUNT@", &stages.end().to_string())
            .replace(
                "@SECRETS@",
                &Vec::from_iter(all_secrets.into_iter().map(secret)).join("\n"),
            )
            .replace("@CONFIG@", &config_path(config));
        Ok(Self {
            text,
            warnings: limit_warnings(&config.file, &jobs),
            settings,
            stage_count,
            secrets,
        })
    }

    /// Says what the text of an existing workflow lacks, now that the config has changed.
    pub(in crate::cli) fn missing_from(&self, existing: &str) -> Vec<Explanation> {
        let mut missing = Vec::new();
        for name in self.secrets.iter().filter(|name| !existing.contains(*name)) {
            missing.push(format!("the secret `{name}`"));
        }
        if self.stage_count > 1 && !existing.contains(&format!("stage-{}:", self.stage_count)) {
            missing.push(format!("stage {}", self.stage_count));
        }
        let hint = "`nightwheel generate workflow` prints the one that fits";
        missing
            .iter()
            .map(|what| Explanation::new(format!("the workflow lacks {what}"), hint))
            .collect()
    }
}

/// Returns the index that the workflow can install nightwheel from, if one is known that may be shown in a repository.
fn known_index() -> Option<String> {
    let text = std::env::var(INDEX_VARIABLE).ok();
    let url: url::Url = text.as_deref().or(RELEASE_INDEX)?.parse().ok()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ":/._-~%+".contains(c);
    Some(url.to_string()).filter(|it| it.chars().all(is_plain))
}

fn required_settings(has_index: bool, sign_in: &SignIn, secrets: &BTreeSet<String>) -> Vec<String> {
    let mut settings = Vec::new();
    if !has_index {
        settings.push(format!(
            "The variable {INDEX_VARIABLE}: the URL of a pip index that has nightwheel's wheels."
        ));
    }
    settings.extend(sign_in.settings.iter().map(ToString::to_string));
    settings.extend(
        secrets
            .iter()
            .map(|name| format!("The secret {name}, which the config names.")),
    );
    settings
}

fn repository(folder: &Path) -> &Path {
    folder
        .ancestors()
        .find(|above| above.join(".git").exists())
        .unwrap_or(folder)
}

/// Returns the config's path from the top of the repository, as a YAML string.
fn config_path(config: &Config) -> String {
    let path = name_in(repository(config.folder()), &config.path);
    serde_json::Value::from(path.as_deref().unwrap_or(FILE_NAME)).to_string()
}

fn named_secrets(config: &Config) -> BTreeSet<String> {
    let urls = config
        .file
        .notify
        .iter()
        .filter_map(|notify| notify.url_env.as_ref());
    let names = config.file.secrets.iter().chain(urls);
    // The workflow has the AWS keys already, and GitHub allows no other characters in a secret's name.
    let is_usable =
        |name: &&String| name.parse::<VariableName>().is_ok() && !name.starts_with("AWS_");
    names.filter(is_usable).cloned().collect()
}
