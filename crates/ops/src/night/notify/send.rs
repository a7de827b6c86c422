//! Tells people how a night went. A notification that cannot be sent is a warning, and never a failure.

use std::time::Duration;

use nightwheel_build::config::{Notify, NotifyKind, Trigger, WebUrl};
use nightwheel_channel::format::{Change, Site};
use nightwheel_core::http::{self, Http};
use nightwheel_core::process::Secrets;
use nightwheel_core::{Events, JobId, Night, TrackName};
use reqwest::blocking::Client;
use reqwest::header;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::commits::Commits;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A Slack message names every failed job, and shows the log of only this many.
const MAX_SLACK_LOGS: usize = 8;
const MAX_SLACK_LOG_LINES: usize = 6;
const MAX_SLACK_COMMITS: usize = 15;
const MAX_SLACK_GAPS: usize = 15;

/// The outcome of a night, as a notification reports it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum News {
    /// A job failed, the night failed as a whole, or it could not run.
    Failure,
    /// Every job succeeded, after a failure.
    Recovery,
    /// Every job succeeded.
    Success,
}

/// A failed job in a notification.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct FailedJob {
    /// Which job it is.
    pub id: JobId,
    /// Why it failed.
    pub error: String,
    /// The last lines of its log.
    pub tail: Vec<String>,
    /// Where its whole log is.
    pub log: Option<String>,
}

/// A notification. Its JSON form is the body of a webhook.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Message {
    /// How the night went.
    pub event: News,
    /// The channel's title.
    pub title: String,
    /// The track that the night belongs to, unless it is the main channel's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<TrackName>,
    /// Which night it is.
    pub date: Night,
    /// The night's page, if the channel has a public URL.
    pub url: Option<String>,
    /// How many jobs the night has.
    pub jobs: usize,
    /// The jobs that failed.
    pub failed: Vec<FailedJob>,
    /// The last earlier night that succeeded.
    pub last_good: Option<Night>,
    /// The commits since `last_good`, newest first.
    pub commits: Vec<Change>,
    /// Why the night could not run at all.
    pub error: Option<String>,
    /// What else is known about those commits.
    #[serde(flatten)]
    pub history: Commits,
    /// What keeps the night from being complete, other than its jobs.
    pub gaps: Vec<String>,
    /// Whether the run found nothing to do. Such a message goes only to `ping` targets, which
    /// raise an alarm when they hear nothing.
    #[serde(skip)]
    pub is_repeat: bool,
}

impl Message {
    /// Returns the message for a night that could not run at all.
    pub(crate) fn of_error(site: &Site, date: Night, error: String) -> Self {
        Self {
            event: News::Failure,
            title: site.title.clone(),
            track: site.track.as_ref().map(|it| it.name.clone()),
            date,
            url: None,
            jobs: 0,
            failed: Vec::new(),
            last_good: None,
            commits: Vec::new(),
            error: Some(error),
            history: Commits::of(Vec::new()),
            gaps: Vec::new(),
            is_repeat: false,
        }
    }

    /// Returns the message in Slack's markup.
    fn slack_text(&self, secrets: &Secrets) -> String {
        // Masking comes first, because escaping could change a secret so that it no longer matches.
        let clean = |text: &str| escape_for_slack(&secrets.mask(text));
        let Self { history, gaps, .. } = self;
        let title = clean(&self.title);
        let mut lines = vec![format!("*{title}*, {}: {}", self.date, self.headline())];
        if let Some(url) = &self.url {
            lines.push(format!("<{url}>"));
        }
        if let Some(error) = &self.error {
            lines.push(format!("```{}```", clean(error)));
        }
        lines.extend(
            gaps.iter()
                .take(MAX_SLACK_GAPS)
                .map(|gap| format!("• {}", clean(gap))),
        );
        for (index, job) in self.failed.iter().enumerate() {
            lines.push(format!("• `{}`", job.id));
            if index < MAX_SLACK_LOGS {
                let start = job.tail.len().saturating_sub(MAX_SLACK_LOG_LINES);
                let tail = clean(&job.tail[start..].join("\n"));
                let error = clean(job.error.lines().next().unwrap_or_default());
                lines.push(format!("```{tail}\n{error}```"));
            }
        }
        lines.extend(history.notes.iter().map(|note| clean(note)));
        if history.count > 0 {
            let since = match self.last_good {
                Some(night) => night.to_string(),
                None => "the first night".into(),
            };
            lines.push(format!("{} commits since {since}:", history.count));
        }
        for change in self.commits.iter().take(MAX_SLACK_COMMITS) {
            let subject = clean(&change.subject);
            let author = clean(&change.author);
            lines.push(format!("`{}` {subject} ({author})", change.commit.short()));
        }
        lines.join("\n")
    }

    fn headline(&self) -> String {
        if self.error.is_some() {
            return "could not run".into();
        }
        match self.event {
            News::Failure if self.failed.is_empty() => "the night failed as a whole".into(),
            News::Failure => format!("{} of {} jobs failed", self.failed.len(), self.jobs),
            _ if !self.gaps.is_empty() => {
                "every job succeeded, and the night is not complete yet".into()
            }
            News::Recovery => "recovered: every job succeeded".into(),
            News::Success => "every job succeeded".into(),
        }
    }
}

/// Escapes text from a log or a commit, so that it cannot mention people or end a code block.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace("```", "'''")
}

/// Sends `message` to each target that wants it, with secrets masked.
pub(crate) fn send(targets: &[Notify], message: &Message, secrets: &Secrets, events: &Events) {
    for target in targets.iter().filter(|target| wants(target, message)) {
        if let Err(cause) = send_to(target, message, secrets) {
            let kind = match target.kind {
                NotifyKind::Webhook => "webhook",
                NotifyKind::Slack => "slack",
                NotifyKind::Ping => "ping",
            };
            events.warn(format!("a {kind} notification was not sent: {cause}"));
        }
    }
}

/// Returns the URL of a target, or why it has none.
pub(crate) fn address(target: &Notify) -> Result<Url, String> {
    match (&target.url_env, &target.url) {
        (Some(variable), _) => {
            let value = std::env::var(variable).unwrap_or_default();
            Url::parse(value.trim()).map_err(|_| format!("`{variable}` does not hold a URL"))
        }
        (None, Some(WebUrl(url))) => Ok(url.clone()),
        (None, None) => Err("it has no URL".into()),
    }
}

fn wants(target: &Notify, message: &Message) -> bool {
    let is_ping = target.kind == NotifyKind::Ping;
    if message.is_repeat && !is_ping {
        return false;
    }
    let triggers: &[Trigger] = match target.on.as_deref() {
        Some(triggers) => triggers,
        None if is_ping => &[Trigger::Success],
        None => &[Trigger::Failure, Trigger::Recovery],
    };
    triggers.iter().any(|trigger| match trigger {
        Trigger::Always => true,
        Trigger::Failure => message.event == News::Failure,
        Trigger::Recovery => message.event == News::Recovery,
        Trigger::Success => message.event != News::Failure,
    })
}

/// A webhook's path is its secret, so the error never shows the URL.
fn send_to(target: &Notify, message: &Message, secrets: &Secrets) -> Result<(), String> {
    let url = address(target)?;
    let body = body(target.kind, message, secrets);
    let request = |client: &Client, url: Url| match &body {
        Some(body) => client
            .post(url)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.clone()),
        None => client.get(url),
    };
    let response = Http::new(TIMEOUT).and_then(|http| http.send(&url, request));
    match response.map(|response| response.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) | Err(http::Error::Status { status, .. }) => {
            Err(format!("it answered {status}"))
        }
        Err(http::Error::Unreachable { cause, .. }) => Err(cause),
        Err(other) => Err(other.to_string()),
    }
}

/// Returns the JSON to post. A ping has none, and is a `GET`.
fn body(kind: NotifyKind, message: &Message, secrets: &Secrets) -> Option<String> {
    let mut body = match kind {
        NotifyKind::Webhook => json!(message),
        NotifyKind::Slack => json!({ "text": message.slack_text(secrets) }),
        NotifyKind::Ping => return None,
    };
    mask_strings(&mut body, secrets);
    Some(body.to_string())
}

fn mask_strings(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text),
        Value::Array(items) => {
            for item in items {
                mask_strings(item, secrets);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                mask_strings(field, secrets);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(error: &str) -> Message {
        let site = Site {
            title: "Nightlies".into(),
            ..Site::default()
        };
        Message::of_error(&site, "2026-06-01".parse().unwrap(), error.into())
    }

    #[test]
    fn slack_text_is_masked_and_then_escaped() {
        let secrets = Secrets::new(["a&b&c".to_owned()]);
        assert_eq!(
            message("<!channel> a&b&c ```").slack_text(&secrets),
            "*Nightlies*, 2026-06-01: could not run\n```&lt;!channel&gt; *** '''```"
        );
    }

    #[test]
    fn by_default_a_ping_reports_success_and_a_webhook_reports_trouble() {
        let wanted = |kind: &str, event| {
            let target = toml::from_str(&format!("kind = '{kind}'")).unwrap();
            let message = Message {
                event,
                ..message("")
            };
            wants(&target, &message)
        };
        assert!(wanted("ping", News::Success) && wanted("ping", News::Recovery));
        assert!(wanted("webhook", News::Failure) && wanted("webhook", News::Recovery));
        assert!(!wanted("ping", News::Failure) && !wanted("webhook", News::Success));
    }
}
