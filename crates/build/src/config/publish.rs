//! The keys of publish.toml. Their comments are the text of the config reference.

use std::net::SocketAddr;

use nightwheel_channel::format::{Alias, AliasForm, Retention};
use nightwheel_core::{Many, PathValues, Span, Variant};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::expect::ExpectSettings;
use super::schedule::{Crontab, Zone};
use super::steps::TestSettings;
use super::{Problem, RunnerSettings, StoreSettings, TrackSettings, WebUrl};

/// publish.toml: where a channel lives and when it is built.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishFile {
    /// The heading of the channel's pages. Default: the title that the channel already has, or else "Nightly builds".
    pub title: Option<String>,
    /// The variant whose wheels the main index, `simple/`, lists beside the wheels that have no variant.
    pub default_variant: Option<Variant>,
    /// The folder that holds the recipes. Default: `recipes`.
    pub recipes: Option<String>,
    /// The work folder, which caches sources, builds and downloads. Default: `.nightwheel`.
    pub work_dir: Option<String>,
    /// The names of environment variables whose values are masked in logs and messages.
    #[serde(default)]
    pub secrets: Many<String>,
    /// Whether a job publishes nothing on a night when its inputs have not changed. A recipe can override this.
    #[serde(default)]
    pub skip_unchanged: bool,
    /// Where the channel is stored. This table is required.
    pub store: StoreSettings,
    /// When nights are built, and in which time zone dates are counted.
    #[serde(default)]
    pub schedule: ScheduleSettings,
    /// Which old nights are pruned. Without this table, every night is kept.
    pub retention: Option<Retention>,
    /// Makes the channel list what its wheels need from another index, so that `--index-url` alone installs them.
    /// Default: as the channel was last told; a new one lists no dependencies.
    pub dependencies: Option<DependencySettings>,
    /// Further addresses for the channel's files, such as those that your users know already.
    /// Default: as the channel was last told; a new one has none.
    pub alias: Option<Vec<Alias>>,
    /// Further channels in the same store, such as one for each release branch. Taking one out of this file deletes nothing.
    #[serde(default)]
    pub track: Vec<TrackSettings>,
    /// The settings of `nightwheel daemon`.
    #[serde(default)]
    pub daemon: DaemonSettings,
    /// The files that `upload` must bring before a night is complete. With no recipes and none of
    /// these tables, a night must hold what each of the three nights before it held.
    #[serde(default)]
    pub expect: Vec<ExpectSettings>,
    /// Suites that test the night as a whole, once the rest of it is there. They run in a copy of this
    /// file's folder, and `NIGHTLY_INDEX` is the night's own index. Their `matrix` may choose a `platform` and a `variant`.
    #[serde(default)]
    pub test: Vec<TestSettings>,
    /// Where to send the result of each night. There can be several.
    #[serde(default)]
    pub notify: Vec<Notify>,
    /// The machines that run steps. If none is listed, this machine runs them all.
    #[serde(default)]
    pub runner: Vec<RunnerSettings>,
}

/// `[schedule]`
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSettings {
    /// When the daemon starts a night, in the syntax of crontab(5): `"0 2 * * *"`.
    pub cron: Option<Crontab>,
    /// The time zone of every schedule and date, such as `"Asia/Shanghai"`.
    pub timezone: Zone,
    /// How many missed nights the daemon builds after downtime. Older ones are recorded as missed.
    pub catch_up: usize,
    /// How long a night may run. Jobs that have not finished by then fail. Default: no limit.
    pub deadline: Option<Span>,
}

impl Default for ScheduleSettings {
    fn default() -> Self {
        Self {
            cron: None,
            timezone: Zone::default(),
            catch_up: 3,
            deadline: None,
        }
    }
}

/// `[dependencies]`
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DependencySettings {
    /// The index that the links lead to.
    #[serde(default = "WebUrl::pypi")]
    pub index: WebUrl,
}

/// `[daemon]`
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DaemonSettings {
    /// The address at which to serve `/healthz` and `/metrics`: `"127.0.0.1:9464"`. Default: none.
    pub listen: Option<SocketAddr>,
}

/// The form of a notification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NotifyKind {
    Webhook,
    Slack,
    Ping,
}

/// The result of a night that triggers a notification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Failure,
    Recovery,
    Success,
    Always,
}

/// `[[notify]]`
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// What to send: a JSON document, a Slack message, or a plain request to a dead man's switch.
    pub kind: NotifyKind,
    /// The environment variable that holds the URL. Use this for a URL that is a secret.
    pub url_env: Option<String>,
    /// The URL to send to, if it is not a secret.
    pub url: Option<WebUrl>,
    /// When to send: any of `failure`, `recovery`, `success` and `always`. Default: `failure` and `recovery`; for a ping, `success`.
    pub on: Option<Many<Trigger>>,
}

impl PublishFile {
    /// Checks the rules that involve more than one key.
    pub(super) fn check(&self) -> Result<(), Problem> {
        Problem::unless(
            self.store.lease >= Span::seconds(1),
            "store.lease",
            "`store.lease` is too short",
            "give it a second or more",
        )?;
        for (index, expect) in self.expect.iter().enumerate() {
            expect.check(&format!("expect.{index}"))?;
        }
        let aliases = self.alias.as_deref().unwrap_or_default();
        for (index, alias) in aliases.iter().enumerate() {
            check_alias(alias, &format!("alias.{index}.path"), &aliases[..index])?;
        }
        for (index, test) in self.test.iter().enumerate() {
            let location = format!("test.{index}");
            Problem::unless(
                !test.run.is_empty() || test.install,
                &location,
                "this suite runs nothing",
                "give it a `run`",
            )?;
            Problem::unless(
                !test.needs_build && test.when.keys().next().is_none(),
                &location,
                "a test of the whole night belongs to no job, so it takes neither `when` nor `needs_build`",
                "choose its platform and variant with `matrix`",
            )?;
        }
        for (index, notify) in self.notify.iter().enumerate() {
            Problem::unless(
                notify.url.is_some() != notify.url_env.is_some(),
                &format!("notify.{index}"),
                "a notification needs one of `url_env` and `url`",
                "name the variable that holds the URL in `url_env`",
            )?;
        }
        for (index, track) in self.track.iter().enumerate() {
            track.check(&format!("track.{index}"), &self.track[..index])?;
        }
        for (index, runner) in self.runner.iter().enumerate() {
            runner.check(&format!("runner.{index}"), &self.runner[..index])?;
        }
        Ok(())
    }
}

/// `location` is the path of keys that leads to the alias's path.
fn check_alias(alias: &Alias, location: &str, earlier: &[Alias]) -> Result<(), Problem> {
    let path = alias.path.filled(&PathValues::default());
    let is_archive = alias.archive_format().is_some();
    let (fits, message, hint) = match alias.form {
        AliasForm::Simple | AliasForm::Json => (
            alias.path.is_root() || !(path.is_html() || is_archive),
            "an index is a folder, and this path is a file's",
            r#"name the folder, or set `form = "links"` for one page or `form = "latest"` for an archive"#,
        ),
        AliasForm::Links => (
            !alias.path.is_root() && !is_archive,
            "a page of links cannot be at this path",
            "name a page like `wheels.html`, or a folder below the store's root",
        ),
        AliasForm::Latest => (
            is_archive,
            "this path does not say which format the archive has",
            "end it in `.tar.gz`, `.tgz`, `.tar.zst` or `.zip`",
        ),
    };
    Problem::unless(fits, location, message, hint)?;
    let is_other_variant = |other: &Alias| {
        alias.path.has_variant()
            && alias
                .variant
                .iter()
                .zip(&other.variant)
                .any(|(a, b)| !a.same_as(b))
    };
    Problem::unless(
        earlier
            .iter()
            .all(|it| it.path != alias.path || is_other_variant(it)),
        location,
        "an earlier alias has the same path",
        "give each its own",
    )
}
