//! Has GitHub Pages deploy the branch.
//!
//! GitHub's manual says that a push with a workflow's own token starts no build of the site. So nightwheel asks for one, unless
//! it finds that one has started all the same. See <https://docs.github.com/rest/pages/pages>.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use nightwheel_core::Timestamp;
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::api::Api;
use super::branch::Branch;
use super::location::GitHubLocation;
use crate::error::Error;
use crate::store::Urgency;

/// A deployment takes up to ten minutes, and Pages then lets a page be cached for ten more.
pub(super) const DELAY: Duration = Duration::from_mins(20);
/// Pages allows ten builds in an hour. This leaves a few of them for the runs that cannot wait.
const INTERVAL: TimeDelta = TimeDelta::minutes(8);

#[derive(Deserialize)]
struct Build {
    status: Option<String>,
    commit: Option<String>,
    created_at: Timestamp,
}

/// Asks for a build of the site, unless it has one of the commit that this process has last seen.
pub(super) fn deploy(
    branch: &Branch,
    location: &GitHubLocation,
    urgency: Urgency,
) -> Result<(), Error> {
    let tree = branch.recent(Duration::MAX)?;
    let mut deployed = branch.deployed.lock();
    let Some(tip) = tree.id().filter(|tip| deployed.as_deref() != Some(tip)) else {
        return Ok(());
    };
    let result = request_build(&branch.api, location, tip, urgency);
    if !matches!(result, Ok(false) | Err(Error::Transient(_))) {
        *deployed = Some(tip.to_owned());
    }
    match result {
        Err(Error::Denied { cause, .. }) => Err(Error::unsuitable(
            format!(
                "GitHub Pages may still serve the old pages, because it refused to build the site: {cause}"
            ),
            format!(
                "give the token `pages: write`, and {}",
                how_to_turn_on(location)
            ),
        )),
        other => other.map(drop),
    }
}

/// Returns false if it has left that to a later call.
fn request_build(
    api: &Api,
    location: &GitHubLocation,
    tip: &str,
    urgency: Urgency,
) -> Result<bool, Error> {
    let answer = api.call(Method::GET, "/pages/builds?per_page=1")?;
    if answer.status == StatusCode::NOT_FOUND {
        // Other servers have no Pages, and whatever serves their branch follows it by itself.
        return if answer.is_from_github() {
            Err(not_served(location))
        } else {
            Ok(true)
        };
    }
    if let Some(last) = api.parse::<Vec<Build>>(&answer)?.first() {
        let is_of_tip = last.commit.as_deref() == Some(tip);
        match last.status.as_deref() {
            // It takes the branch as that is when it starts.
            Some("queued") => return Ok(true),
            Some("building" | "built") if is_of_tip => return Ok(true),
            _ if urgency == Urgency::IfAllowed && last.created_at + INTERVAL > Utc::now() => {
                return Ok(false);
            }
            _ => {}
        }
    }
    let answer = api.call(Method::POST, "/pages/builds")?;
    if !answer.status.is_success() {
        return Err(not_served(location));
    }
    Ok(true)
}

fn how_to_turn_on(location: &GitHubLocation) -> String {
    format!(
        "at {}/settings/pages, choose \"Deploy from a branch\", `{}` and `/ (root)`",
        location.web_url(),
        location.branch
    )
}

fn not_served(location: &GitHubLocation) -> Error {
    Error::unsuitable(
        format!(
            "GitHub Pages does not serve the branch `{}` yet, so users cannot install from it",
            location.branch
        ),
        how_to_turn_on(location),
    )
}
