//! The keys of publish.toml. Their comments are the config reference.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::defaults::yes;
use super::{Problem, WebUrl, tidy};
use crate::model::retention::Retention;
use crate::model::{Many, Name, Pattern, Platform, Span, Variant};
use crate::project::schedule::{Crontab, Zone};
use crate::store::{Location, S3Location};

/// publish.toml: where a channel lives and when it is built.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishFile {
    /// The heading of the site.
    pub title: Option<String>,
    /// The variant that `simple/` lists, beside the files that have none.
    pub default_variant: Option<Variant>,
    /// The folder of the recipes. Default: `recipes`.
    pub recipes: Option<String>,
    /// A cache for sources, builds and downloads. Default: `.nightwheel`.
    pub work_dir: Option<String>,
    /// Names of variables whose values are masked in logs and messages.
    #[serde(default)]
    pub secrets: Many<String>,
    /// The default of the recipes' `skip_unchanged`.
    #[serde(default)]
    pub skip_unchanged: bool,
    pub store: StoreSettings,
    #[serde(default)]
    pub schedule: ScheduleSettings,
    pub retention: Option<Retention>,
    #[serde(default)]
    pub daemon: DaemonSettings,
    #[serde(default)]
    pub notify: Vec<Notify>,
    #[serde(default)]
    pub runner: Vec<RunnerSettings>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreSettings {
    /// A folder, or `s3://bucket/prefix`.
    pub url: String,
    /// Where users reach the store. Pages use it in the commands that they show.
    pub public_url: Option<WebUrl>,
    /// The S3 server, if it is not AWS.
    pub endpoint: Option<WebUrl>,
    /// Default: that of the AWS variables or profile, else `us-east-1`.
    pub region: Option<String>,
    /// Put the bucket in the path and not the host name. Default: on with an `endpoint`.
    pub path_style: Option<bool>,
    /// Turn off for a server without `If-Match`. Then only one publisher may run at a time.
    #[serde(default = "yes")]
    pub conditional_writes: bool,
    /// Turn off for a server that refuses `x-amz-checksum-sha256`.
    #[serde(default = "yes")]
    pub checksums: bool,
    /// Also write each index page under the key that ends in `/`.
    #[serde(default = "yes")]
    pub directory_keys: bool,
    /// How long a job stays claimed after its builder was last heard of.
    #[serde(default = "usual_lease")]
    pub lease: Span,
}

fn usual_lease() -> Span {
    Span::seconds(120)
}

impl StoreSettings {
    pub(super) fn location(&self, folder: &Path) -> Result<Location, Problem> {
        let url = self.url.trim();
        let invalid = |message: &str| {
            Problem::new(
                "store.url",
                message,
                "write a folder, or `s3://bucket/prefix`; an S3 server's address goes in `endpoint`",
            )
        };
        let Some((scheme, rest)) = url.split_once("://") else {
            if url.is_empty() || url.starts_with('~') {
                return Err(invalid(
                    "`store.url` is empty or starts with `~`, which is not expanded",
                ));
            }
            return Ok(Location::Folder(tidy(&folder.join(url.replace('\\', "/")))));
        };
        match scheme.to_ascii_lowercase().as_str() {
            "s3" => {}
            "file" => return Ok(Location::of_channel(url)),
            _ => {
                return Err(invalid(&format!(
                    "a store cannot be at a `{scheme}://` URL"
                )));
            }
        }
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let parts: Vec<_> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        if bucket.is_empty()
            || !bucket
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            || parts.iter().any(|part| part.starts_with('.'))
        {
            return Err(invalid("`store.url` has no valid bucket and prefix"));
        }
        Ok(Location::S3(S3Location {
            bucket: bucket.to_owned(),
            prefix: parts.iter().flat_map(|part| [part, "/"]).collect(),
            endpoint: self
                .endpoint
                .as_ref()
                .map(|url| url.to_string().trim_end_matches('/').to_owned()),
            region: self.region.clone(),
            path_style: self.path_style,
            conditional_writes: self.conditional_writes,
            checksums: self.checksums,
            directory_keys: self.directory_keys,
            credentials: None,
        }))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSettings {
    /// When the daemon runs, as crontab(5) reads it: `"0 2 * * *"`.
    pub cron: Option<Crontab>,
    /// The zone of every schedule and date.
    pub timezone: Zone,
    /// How many missed nights the daemon builds after downtime. Older ones are recorded as missed.
    pub catch_up: usize,
    /// How long a night may run. Jobs that are not done by then fail.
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

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DaemonSettings {
    /// Serve `/healthz` and `/metrics` at this address: `"127.0.0.1:9464"`.
    pub listen: Option<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NotifyKind {
    Webhook,
    Slack,
    Ping,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    Failure,
    Recovery,
    Success,
    Always,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// What to send: a JSON document, a Slack message, or a request to a dead man's switch.
    pub kind: NotifyKind,
    /// The variable that holds the URL. Use this for a URL that is a secret.
    pub url_env: Option<String>,
    /// The URL itself.
    pub url: Option<WebUrl>,
    /// When to send. Default: `failure` and `recovery`; for a ping, `success`.
    pub on: Option<Many<Trigger>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    #[default]
    Local,
    Ssh,
    Slurm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostShell {
    Sh,
    Powershell,
    Pwsh,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunnerSettings {
    /// Where it runs steps.
    pub kind: RunnerKind,
    /// Shown in records. Default: its kind.
    pub name: Option<Name>,
    /// The platforms that it builds for: `["windows-*"]`. Default: all.
    #[serde(default)]
    pub platforms: Many<Pattern>,
    /// What it offers, such as `gpu`. It serves a step whose `labels` are all here.
    #[serde(default)]
    pub labels: Many<String>,
    /// How many steps it runs at once. Default: the cores of this machine (2 to 8) for `local`, 1 for `ssh`, 16 for `slurm`.
    pub slots: Option<NonZeroUsize>,
    /// The platform whose programs it runs, which decides what it can test. Default: this machine's; for `ssh`, all that it builds.
    pub native: Option<Platform>,
    /// The program that runs a `container`. Default: `podman` if this machine has it, else `docker`.
    pub container_engine: Option<String>,
    /// `ssh`: the destination, as `ssh` takes it.
    pub host: Option<String>,
    /// `ssh`: the folder to work in, from the home folder. Default: `nightwheel-work`.
    pub dir: Option<String>,
    /// `ssh`: the language that controls the host. Default: `powershell` if it serves only Windows, else `sh`.
    pub shell: Option<HostShell>,
    /// `slurm`: the partition of steps that name none.
    pub partition: Option<String>,
    /// More arguments for `ssh` or `sbatch`.
    #[serde(default)]
    pub args: Vec<String>,
}

impl RunnerSettings {
    pub fn name(&self) -> String {
        self.name.as_ref().map_or_else(
            || format!("{:?}", self.kind).to_lowercase(),
            Name::to_string,
        )
    }
}

impl PublishFile {
    pub(super) fn check(&self) -> Result<(), Problem> {
        Problem::unless(
            self.store.lease >= Span::seconds(1),
            "store.lease",
            "`store.lease` is too short",
            "give it a second or more",
        )?;
        for (at, notify) in self.notify.iter().enumerate() {
            let one = notify.url.is_some() != notify.url_env.is_some();
            Problem::unless(
                one,
                &format!("notify.{at}"),
                "a notification needs one of `url_env` and `url`",
                "name the variable that holds the URL in `url_env`",
            )?;
        }
        for (at, runner) in self.runner.iter().enumerate() {
            let keys = format!("runner.{at}");
            let unique = self.runner[..at]
                .iter()
                .all(|other| other.name() != runner.name());
            Problem::unless(
                unique,
                &keys,
                &format!("two runners are named `{}`", runner.name()),
                "give each a `name` of its own",
            )?;
            let is_ssh = runner.kind == RunnerKind::Ssh;
            Problem::unless(
                is_ssh == runner.host.is_some(),
                &keys,
                "`host` goes with `kind = \"ssh\"`, and is required there",
                "set both or neither",
            )?;
        }
        Ok(())
    }
}
