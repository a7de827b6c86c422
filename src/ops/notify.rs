//! Tells people how a night went. A message that cannot be sent is a warning, never a failure.

use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Change, Events, JobId, Night, Site};
use crate::project::{Notify, NotifyKind, Trigger};
use crate::support::http::{self, Http};
use crate::support::process::Secrets;

const PATIENCE: Duration = Duration::from_secs(10);
const JOBS_IN_TEXT: usize = 8;
const LINES_IN_TEXT: usize = 6;
const COMMITS_IN_TEXT: usize = 15;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum News {
    Failure,
    Recovery,
    Success,
}

#[derive(Debug, Clone, Serialize)]
pub struct FailedJob {
    pub id: JobId,
    pub error: String,
    pub tail: Vec<String>,
    pub log: Option<String>,
}

/// The body of a webhook.
#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub event: News,
    pub title: String,
    pub date: Night,
    pub url: Option<String>,
    pub jobs: usize,
    pub failed: Vec<FailedJob>,
    pub last_good: Option<Night>,
    /// Since `last_good`, newest first.
    pub commits: Vec<Change>,
    /// Why the night could not run at all.
    pub error: Option<String>,
    /// The run found nothing to do. Only a dead man's switch wants to hear of that.
    #[serde(skip)]
    pub is_repeat: bool,
}

impl Message {
    pub fn of_error(site: &Site, date: Night, error: String) -> Self {
        let title = site.title.clone();
        Self {
            event: News::Failure,
            title,
            date,
            url: None,
            jobs: 0,
            failed: Vec::new(),
            last_good: None,
            commits: Vec::new(),
            error: Some(error),
            is_repeat: false,
        }
    }

    /// In Slack's markup. Users' text is escaped, so a commit's subject cannot mention a channel.
    fn slack_text(&self, secrets: &Secrets) -> Result<String, std::fmt::Error> {
        let plain = |text: &str| {
            secrets
                .mask(text)
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace("```", "'''")
        };
        let state = match (self.event, &self.error) {
            (_, Some(_)) => "could not run".to_owned(),
            (News::Failure, _) => format!("{} of {} jobs failed", self.failed.len(), self.jobs),
            (News::Recovery, _) => "recovered: every job succeeded".to_owned(),
            (News::Success, _) => "every job succeeded".to_owned(),
        };
        let mut text = format!("*{}*, {}: {state}", plain(&self.title), self.date);
        self.url
            .iter()
            .try_for_each(|url| write!(text, "\n<{url}>"))?;
        self.error
            .iter()
            .try_for_each(|error| write!(text, "\n```{}```", plain(error)))?;
        for (at, job) in self.failed.iter().enumerate() {
            write!(text, "\n• `{}`", job.id)?;
            if at < JOBS_IN_TEXT {
                let tail = job.tail[job.tail.len().saturating_sub(LINES_IN_TEXT)..].join("\n");
                write!(
                    text,
                    "\n```{}\n{}```",
                    plain(&tail),
                    plain(job.error.lines().next().unwrap_or_default())
                )?;
            }
        }
        if !self.commits.is_empty() {
            write!(
                text,
                "\n{} commits since {}:",
                self.commits.len(),
                self.last_good
                    .map_or_else(|| "the first night".into(), |night| night.to_string())
            )?;
        }
        for change in self.commits.iter().take(COMMITS_IN_TEXT) {
            write!(
                text,
                "\n`{}` {} ({})",
                change.commit.short(),
                plain(&change.subject),
                plain(&change.author)
            )?;
        }
        Ok(text)
    }
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, secrets)),
        _ => {}
    }
}

fn wants(target: &Notify, message: &Message) -> bool {
    let is_ping = target.kind == NotifyKind::Ping;
    let usual: &[Trigger] = if is_ping {
        &[Trigger::Success]
    } else {
        &[Trigger::Failure, Trigger::Recovery]
    };
    let fits = |trigger: &Trigger| {
        matches!(
            (trigger, message.event),
            (Trigger::Always, _)
                | (Trigger::Failure, News::Failure)
                | (Trigger::Recovery | Trigger::Success, News::Recovery)
                | (Trigger::Success, News::Success)
        )
    };
    (is_ping || !message.is_repeat) && target.on.as_deref().unwrap_or(usual).iter().any(fits)
}

/// The URL of a target, or why it has none.
pub fn address(target: &Notify) -> Result<url::Url, String> {
    let Some(name) = &target.url_env else {
        return target
            .url
            .clone()
            .map(|url| url.0)
            .ok_or_else(|| "it has no URL".into());
    };
    std::env::var(name)
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .ok_or_else(|| format!("`{name}` does not hold a URL"))
}

pub fn send(targets: &[Notify], message: &Message, secrets: &Secrets, events: &Events) {
    for target in targets.iter().filter(|target| wants(target, message)) {
        let mut body = match target.kind {
            NotifyKind::Slack => {
                json!({ "text": message.slack_text(secrets).expect("writing to a string cannot fail") })
            }
            NotifyKind::Webhook | NotifyKind::Ping => json!(message),
        };
        mask(&mut body, secrets);
        // A webhook's path is its secret, so no error shows the URL.
        let sent = address(target).and_then(|url| {
            let post = |client: &reqwest::blocking::Client, url| match target.kind {
                NotifyKind::Ping => client.get(url),
                _ => client
                    .post(url)
                    .header("content-type", "application/json")
                    .body(body.to_string()),
            };
            match Http::new(PATIENCE)
                .and_then(|http| http.send(&url, post))
                .map(|response| response.status())
            {
                Ok(status) if status.is_success() => Ok(()),
                Ok(status) | Err(http::Error::Status { status, .. }) => {
                    Err(format!("it answered {status}"))
                }
                Err(http::Error::Unreachable { cause, .. }) => Err(cause),
                Err(other) => Err(other.to_string()),
            }
        });
        if let Err(why) = sent {
            events.warn(format!(
                "a {} notification was not sent: {why}",
                format!("{:?}", target.kind).to_lowercase()
            ));
        }
    }
}
