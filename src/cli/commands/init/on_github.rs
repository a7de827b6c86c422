//! What `init` works out for a project on GitHub, and what it leaves to the user.

use std::path::Path;

use nightwheel_build::config::Config;
use nightwheel_store::GitHubLocation;

use super::access::Access;
use crate::api::Error;
use crate::cli::github::{Remote, Workflow, custom_domain};

/// Returns the `store.url` of a channel in the checkout's own repository.
pub(super) fn own_store(remote: Option<&Remote>) -> Result<String, Error> {
    remote.map(Remote::store_url).ok_or_else(|| {
        Error::usage(
            "this folder is not a clone of a GitHub repository, and GitHub discards each job's machine with its files",
            "add the repository as the remote `origin`, or name a store: `--store github://OWNER/REPO/nightly` or `--store s3://BUCKET/PREFIX`",
        )
    })
}

/// Returns the settings of a channel at `site`. That is on the server of the checkout's `remote`, if it names the same repository.
pub(super) fn access(
    site: &GitHubLocation,
    remote: Option<&Remote>,
    folder: &Path,
) -> Result<Access, Error> {
    let remote = remote.filter(|it| it.holds(site));
    let setting = |key: &str, value: &str| {
        format!(
            "{key} = {}\n",
            toml::Value::from(value.trim_end_matches('/'))
        )
    };
    let domain = remote.and_then(|_| custom_domain(folder, &site.branch));
    let of_domain = domain.map(|domain| format!("https://{domain}/{}", site.prefix));
    let (endpoint, public_url) = match remote.filter(|it| !it.is_on_github()) {
        Some(remote) => (
            Some(remote.find_endpoint().ok_or_else(|| not_github(remote))?),
            of_domain,
        ),
        None => (None, of_domain.or(site.pages_url().map(Into::into))),
    };
    let settings = [
        endpoint.map_or(String::new(), |url| setting("endpoint", &url)),
        public_url.map_or("# public_url = \"https://nightly.example.org\"    # where the branch is served, and then the prefix\n".into(), |url| setting("public_url", &url)),
    ];
    Ok(Access {
        settings: settings.concat(),
        retention: "retention = { nights = 30 }      # Pages serves a site of up to 1 GB",
        files: Vec::new(),
    })
}

fn not_github(remote: &Remote) -> Error {
    Error::usage(
        format!(
            "{} does not answer as a public repository on GitHub, Gitea or Forgejo does",
            remote.web_url()
        ),
        "if it is on github.com, give the remote its usual URL; otherwise name a bucket, as in `--store s3://BUCKET/PREFIX`",
    )
}

/// Returns the lines that say what is left to do after the workflow has been written.
pub(super) fn remaining_steps(
    config: &Config,
    workflow: &Workflow,
    remote: Option<&Remote>,
) -> Vec<String> {
    let site = config.store.github();
    let repository = remote
        .map(Remote::web_url)
        .or(site.map(GitHubLocation::web_url));
    let page = |path: &str, name: &str| {
        repository
            .as_ref()
            .map_or(format!("the repository's {name}"), |url| {
                format!("{url}/{path}")
            })
    };

    let mut steps = Vec::new();
    if site.is_none() {
        steps.push(
            "Give the workflow the right to write to the bucket, and users the right to read it."
                .to_owned(),
        );
    }
    if !workflow.settings.is_empty() {
        let place = page("settings/variables/actions", "settings for Actions");
        steps.push(format!(
            "At {place}, where secrets have a tab of their own, set:\n     - {}",
            workflow.settings.join("\n     - ")
        ));
    }
    steps.push("Commit these files, and push them to the default branch.".to_owned());
    steps.push(format!(
        "At {}, press \"Run workflow\". After that it runs every night.",
        page("actions/workflows/nightly.yml", "Actions")
    ));
    if let Some(site) = site {
        steps.push(format!(
            "When that has ended, at {}/settings/pages, choose \"Deploy from a branch\", `{}` and `/ (root)`, unless that is set already.",
            site.web_url(),
            site.branch
        ));
    }
    let mut lines = vec!["next:".to_owned()];
    lines.extend(
        (1..)
            .zip(steps)
            .map(|(number, step)| format!("  {number}. {step}")),
    );
    if let Some(url) = config.site().public_url {
        lines.push(format!(
            "users then install with `pip install --pre --extra-index-url {url}/simple/ NAME`"
        ));
    }
    lines
}
