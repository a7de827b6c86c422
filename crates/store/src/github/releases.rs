//! A channel's pre-releases and their assets.
//!
//! An asset is never replaced by other bytes. If its name is taken in a night's release, or that release
//! is full or is someone else's, it goes into the night's next release.
//!
//! See <https://docs.github.com/rest/releases/assets>.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use nightwheel_core::{BestEffort, Digest, Key, Night, Timestamp, http};
use parking_lot::Mutex;
use reqwest::blocking::Body;
use reqwest::{Method, StatusCode, header};
use serde::Deserialize;
use serde_json::json;

use super::branch::Branch;
use super::location::GitHubLocation;
use crate::catalog::Asset;
use crate::error::Error;
use crate::spool::Spool;

/// GitHub allows 1,000. The rest is left for the metadata of wheels that are in the release already.
const MAX_ASSETS: usize = 950;
const MAX_RELEASES_PER_NIGHT: u32 = 100;
/// An asset that no catalog names is deleted when it is this old.
pub(super) const MIN_LEFTOVER_AGE: TimeDelta = TimeDelta::days(1);
/// Only a younger one is taken over from an interrupted run, so that it cannot be deleted at the same time.
const MAX_AGE_TO_ADOPT: TimeDelta = TimeDelta::hours(12);
/// An upload that is slower than this many bytes a second has stalled.
const MIN_UPLOAD_SPEED: u64 = 200 << 10;

/// The bytes of an object.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Spool(&'a Spool),
    File(&'a Path),
}

/// What is to become an asset.
pub(super) struct Upload<'a> {
    pub(super) key: &'a Key,
    pub(super) night: Night,
    pub(super) source: Source<'a>,
    pub(super) size: u64,
    pub(super) sha256: Digest,
}

#[derive(Clone, Deserialize)]
struct Release {
    id: u64,
    tag_name: String,
    body: Option<String>,
    upload_url: String,
    #[serde(default)]
    immutable: bool,
    /// The server may have left some out.
    assets: Vec<Uploaded>,
}

/// An asset, as the server describes it.
#[derive(Clone, Deserialize)]
pub(super) struct Uploaded {
    pub(super) id: u64,
    name: String,
    size: u64,
    pub(super) created_at: Timestamp,
    /// `uploaded`, or `starter` for an upload that has not finished. Gitea has no such field.
    state: Option<String>,
    /// `sha256:HEX`. Gitea has no such field.
    digest: Option<String>,
}

impl Uploaded {
    fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    fn is_unfinished(&self) -> bool {
        self.state.as_ref().is_some_and(|it| it != "uploaded")
    }

    /// Returns `None` if the server does not say.
    fn has_digest(&self, sha256: Digest) -> Option<bool> {
        self.digest
            .as_ref()
            .map(|it| *it == format!("sha256:{sha256}"))
    }

    /// Whether this is `asset`, or a second upload of it.
    pub(super) fn is_copy_of(&self, key: &Key, asset: &Asset) -> bool {
        self.id == asset.id
            || (self.name == asset_name(key) && self.has_digest(asset.sha256) == Some(true))
    }
}

/// Returns the name of an object's asset. GitHub would put a `.` in place of any other character.
pub(super) fn asset_name(key: &Key) -> String {
    let name = key.as_str().rsplit('/').next().unwrap_or_default();
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c),
        ".",
    )
}

pub(super) struct Releases {
    branch: Arc<Branch>,
    location: GitHubLocation,
    /// The releases that this process has looked up for an upload, by tag. `None` for a tag that is not this channel's to use.
    opened: Mutex<HashMap<String, Option<Release>>>,
    /// The release and the name of each upload by this process that may have broken off.
    broken_off: Mutex<HashSet<(u64, String)>>,
}

impl Releases {
    pub(super) fn new(branch: Arc<Branch>, location: GitHubLocation) -> Self {
        Self {
            branch,
            location,
            opened: Mutex::default(),
            broken_off: Mutex::default(),
        }
    }

    /// Returns the line of a release's description that says whose it is.
    fn mark(&self) -> String {
        format!(
            "<!-- nightwheel {}:{} -->",
            self.location.branch, self.location.prefix
        )
    }

    fn is_ours(&self, release: &Release) -> bool {
        release
            .body
            .as_ref()
            .is_some_and(|body| body.contains(&self.mark()))
    }

    fn get(&self, tag: &str) -> Result<Option<Release>, Error> {
        self.branch.api.get(&format!("/releases/tags/{tag}"))
    }

    fn assets(&self, release: &Release) -> Result<Vec<Uploaded>, Error> {
        self.branch
            .api
            .get_all(&format!("/releases/{}/assets", release.id))
    }

    /// Returns the tags that look like those of this channel's releases, with their nights.
    pub(super) fn tags(&self) -> Result<Vec<(Night, String)>, Error> {
        let tags = self.branch.tags(&self.location.tag_prefix())?.into_iter();
        Ok(tags
            .filter_map(|tag| Some((self.location.parse_tag(&tag)?.0, tag)))
            .collect())
    }

    /// Whether the release of `tag` is this channel's.
    pub(super) fn has(&self, tag: &str) -> Result<bool, Error> {
        Ok(self.get(tag)?.is_some_and(|release| self.is_ours(&release)))
    }

    /// Returns the release of `tag`, which is created if need be. Returns `None` if the tag is someone else's.
    ///
    /// A tag that has no release is taken only if it `was_ours`.
    fn open(&self, tag: &str, was_ours: bool) -> Result<Option<Release>, Error> {
        let mut opened = self.opened.lock();
        if let Some(known) = opened.get(tag) {
            return Ok(known.clone());
        }
        let release = match self.get(tag)? {
            Some(release) => Some(release),
            // Another run may have just created both. If not, the tag may be on the project's own code.
            None if !was_ours && self.branch.tags(tag)?.iter().any(|it| it == tag) => {
                self.get(tag)?
            }
            None => self.create(tag)?,
        };
        let release = release.filter(|it| self.is_ours(it) && !it.immutable);
        opened.insert(tag.to_owned(), release.clone());
        Ok(release)
    }

    fn create(&self, tag: &str) -> Result<Option<Release>, Error> {
        let api = &self.branch.api;
        let description = "Nightly builds. Install them from the channel's index, which leaves out those that have been withdrawn.";
        let request = json!({
            "tag_name": tag,
            "name": tag,
            "target_commitish": self.branch.commit_to_tag()?,
            "body": format!("{description}\n\n{}", self.mark()),
            "prerelease": true,
            "make_latest": "false",
        });
        let answer = api.post("/releases", &request)?;
        match answer.status {
            // GitHub never gives out the tag of an immutable release again.
            StatusCode::UNPROCESSABLE_ENTITY if answer.body.contains("immutable") => {
                return Ok(None);
            }
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                let created_by_another_run = self.get(tag)?;
                return created_by_another_run
                    .map(Some)
                    .ok_or_else(|| api.unexpected(&answer).transient());
            }
            StatusCode::NOT_FOUND => {
                api.repository::<serde::de::IgnoredAny>()?;
                return Err(api.denied("it may not create a release on that branch; a workflow's own token may not if the branch has files in `.github/workflows`"));
            }
            _ => {}
        }
        let release: Release = api.parse(&answer)?;
        if release.immutable {
            self.delete(&release)?;
            self.branch.delete_tags(&[release.tag_name])?;
            return Err(immutable_releases());
        }
        Ok(Some(release))
    }

    fn delete(&self, release: &Release) -> Result<(), Error> {
        self.branch.api.delete(&format!("/releases/{}", release.id))
    }

    fn delete_asset(&self, release: &Release, asset: &Uploaded) -> Result<(), Error> {
        let path = match asset.state {
            Some(_) => format!("/releases/assets/{}", asset.id),
            // Gitea has its own address for this.
            None => format!("/releases/{}/assets/{}", release.id, asset.id),
        };
        self.branch.api.delete(&path)
    }

    fn download_url(&self, release: &Release, name: &str) -> String {
        let path = Key(format!("{}/{name}", release.tag_name)).encoded();
        format!("{}/releases/download/{path}", self.location.web_url())
    }

    /// Puts an asset into the first of its night's releases that can take it, starting from the `preferred` one, which has had an asset of the channel's.
    pub(super) fn upload(&self, upload: &Upload, preferred: Option<u32>) -> Result<Asset, Error> {
        for number in preferred.unwrap_or(1)..=MAX_RELEASES_PER_NIGHT {
            if let Some(release) = self.open(
                &self.location.tag(upload.night, number),
                preferred == Some(number),
            )? && let Some(uploaded) = self.upload_to(&release, upload)?
            {
                return Ok(Asset {
                    url: self.download_url(&release, &uploaded.name),
                    release: number,
                    id: uploaded.id,
                    size: upload.size,
                    sha256: upload.sha256,
                    written: Utc::now(),
                });
            }
        }
        Err(Error::rejected(
            upload.key,
            "none of its night's releases can take it",
        ))
    }

    /// Returns `None` if this release cannot take the asset.
    fn upload_to(&self, release: &Release, upload: &Upload) -> Result<Option<Uploaded>, Error> {
        let name = asset_name(upload.key);
        let own = (release.id, name.clone());
        let has_broken_off = self.broken_off.lock().contains(&own);
        if has_broken_off || release.assets.iter().any(|it| it.is_named(&name)) {
            match self.holder_of(release, &name)? {
                // Anyone else's unfinished upload may still be under way.
                Some(holder) if has_broken_off && holder.is_unfinished() => {
                    self.delete_asset(release, &holder)?;
                }
                Some(holder) => return self.adopt(release, holder, upload),
                None => {}
            }
        } else if release.assets.len() >= MAX_ASSETS && upload.key.wheel_of_metadata().is_none() {
            return Ok(None);
        }

        self.broken_off.lock().insert(own.clone());
        let answer = self.send(release, &name, upload)?;
        self.broken_off.lock().remove(&own);
        let api = &self.branch.api;
        match answer.status {
            StatusCode::NOT_FOUND => {
                self.opened.lock().remove(&release.tag_name);
                return Err(api
                    .denied("the release is gone, or the token may not add to it")
                    .transient());
            }
            StatusCode::UNPROCESSABLE_ENTITY if answer.body.contains("file_count") => {
                self.opened.lock().insert(release.tag_name.clone(), None);
                return Ok(None);
            }
            StatusCode::UNPROCESSABLE_ENTITY if answer.body.contains("immutable") => {
                return Err(immutable_releases());
            }
            StatusCode::UNPROCESSABLE_ENTITY if answer.body.contains("already_exists") => {
                let holder = self.holder_of(release, &name)?;
                return holder.map_or(Ok(None), |holder| self.adopt(release, holder, upload));
            }
            _ => {}
        }
        let uploaded: Uploaded = api.parse(&answer)?;
        if let Some(Some(opened)) = self.opened.lock().get_mut(&release.tag_name) {
            opened.assets.push(uploaded.clone());
        }
        self.confirm(release, uploaded, upload)
    }

    fn send(
        &self,
        release: &Release,
        name: &str,
        upload: &Upload,
    ) -> Result<super::api::Answer, Error> {
        let body = match upload.source {
            Source::Spool(spool) => Body::sized(spool.reader(), upload.size),
            Source::File(path) => Body::sized(fs_err::File::open(path)?, upload.size),
        };
        // The URL ends in a template, `{?name,label}`. A bare `+` in the name would be read as a space.
        let url = release.upload_url.split('{').next().unwrap_or_default();
        let url = format!("{url}?name={}", Key(name.to_owned()).encoded());
        let timeout = http::IDLE_TIMEOUT + Duration::from_secs(upload.size / MIN_UPLOAD_SPEED);
        self.branch.api.call_url(Method::POST, &url, |request| {
            request
                .header(header::CONTENT_TYPE, upload.key.content_type())
                .timeout(timeout)
                .body(body)
        })
    }

    /// Returns the asset that a download of this name gives.
    fn holder_of(&self, release: &Release, name: &str) -> Result<Option<Uploaded>, Error> {
        let assets = self.assets(release)?.into_iter();
        Ok(assets.filter(|it| it.is_named(name)).min_by_key(|it| it.id))
    }

    /// Returns `holder` if it has the very bytes that were to be uploaded, as after an interrupted run.
    fn adopt(
        &self,
        release: &Release,
        holder: Uploaded,
        upload: &Upload,
    ) -> Result<Option<Uploaded>, Error> {
        if holder.is_unfinished()
            || holder.size != upload.size
            || holder.name != asset_name(upload.key)
            || holder.created_at + MAX_AGE_TO_ADOPT < Utc::now()
        {
            return Ok(None);
        }
        let is_same = if let Some(is_same) = holder.has_digest(upload.sha256) {
            is_same
        } else {
            let url = self.download_url(release, &holder.name);
            let body = crate::web::open_url(&self.branch.api.http, &url, 0)?;
            body.map(Digest::of_reader)
                .transpose()?
                .is_some_and(|(digest, _)| digest == upload.sha256)
        };
        Ok(is_same.then_some(holder))
    }

    /// Returns an asset that has just been uploaded, if users would get its bytes under its name. If not, it is deleted.
    fn confirm(
        &self,
        release: &Release,
        uploaded: Uploaded,
        upload: &Upload,
    ) -> Result<Option<Uploaded>, Error> {
        let name = asset_name(upload.key);
        let discard = || {
            self.delete_asset(release, &uploaded)
                .best_effort("`prune` deletes it");
        };
        if uploaded.name != name {
            discard();
            return Err(renamed(&name, &uploaded.name));
        }
        if uploaded.size != upload.size || uploaded.has_digest(upload.sha256) == Some(false) {
            discard();
            return Err(
                Error::damaged(upload.key, "the server has other bytes than were sent").transient(),
            );
        }
        // Gitea takes several assets of one name, and serves the first.
        if uploaded.state.is_none()
            && let Some(first) = self
                .holder_of(release, &name)?
                .filter(|it| it.id != uploaded.id)
        {
            discard();
            return self.adopt(release, first, upload);
        }
        Ok(Some(uploaded))
    }

    /// Deletes the assets that `is_garbage` accepts from the releases of `tags`, and returns their number.
    ///
    /// A release that would be left empty is deleted whole if `deletes_releases` is set, which also takes far fewer requests.
    pub(super) fn delete_where(
        &self,
        tags: &[String],
        deletes_releases: bool,
        is_garbage: impl Fn(&Uploaded) -> bool,
    ) -> Result<usize, Error> {
        let (mut count, mut deleted_tags) = (0, Vec::new());
        for tag in tags {
            let Some(release) = self.get(tag)?.filter(|it| self.is_ours(it)) else {
                continue;
            };
            let (garbage, kept): (Vec<_>, Vec<_>) =
                self.assets(&release)?.into_iter().partition(&is_garbage);
            count += garbage.len();
            if kept.is_empty() && deletes_releases {
                self.opened.lock().remove(tag);
                self.delete(&release)?;
                deleted_tags.push(release.tag_name);
            } else {
                garbage
                    .iter()
                    .try_for_each(|asset| self.delete_asset(&release, asset))?;
            }
        }
        self.branch.delete_tags(&deleted_tags)?;
        Ok(count)
    }
}

pub(super) fn renamed(name: &str, new_name: &str) -> Error {
    Error::unsuitable(
        format!("GitHub would rename `{name}` to `{new_name}`, and installers go by a file's name"),
        "use only letters, digits, `-`, `_`, `.` and `+` in the name, and so no epoch in the version; or publish to a bucket",
    )
}

pub(super) fn immutable_releases() -> Error {
    Error::unsuitable(
        "the repository's releases are immutable, so a night's jobs cannot add their files one by one",
        "turn off \"Enable release immutability\" in its settings, or give the nightly builds a repository of their own",
    )
}
