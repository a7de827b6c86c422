//! Keeps the credentials and the caches of a machine's user from a preview's steps, whose code may be a stranger's.
//!
//! This changes only their environment. It cannot keep a step from reading or writing what its user can; a container does that.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use nightwheel_core::process::{has_secret_name, must_be_hidden, secrets_in_urls};
use regex::Regex;

use crate::config::Config;

/// The variables that hold no secret themselves, but lead to one, to a shared cache, or to a file that a CI job runs or trusts.
static LEADS_ELSEWHERE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(?ix) ^( .*CACHE.* | XDG_\w+_HOME | CARGO_(HOME|TARGET_DIR) | CONAN_HOME | HF_HOME
        | NETRC | KUBECONFIG | KRB5CCNAME | GNUPGHOME | DBUS_\w+ | (DOCKER|CONTAINER)_(CONFIG|HOST|CERT_PATH) | SSH_\w+ | GIT_(CONFIG|SSH)\w*
        | (AWS|AZURE|GOOGLE|CLOUDSDK|ACTIONS)_\w+ | GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY) )$";
    Regex::new(names).expect("the pattern is valid")
});

/// The variables that say where tools keep their settings and caches, each with its place in a preview's home folder.
const HOMES: [(&str, &str); 6] = [
    ("HOME", ""),
    ("CARGO_HOME", "/.cargo"),
    ("CCACHE_DIR", "/.cache/ccache"),
    ("PIP_CACHE_DIR", "/.cache/pip"),
    ("SCCACHE_DIR", "/.cache/sccache"),
    ("UV_CACHE_DIR", "/.cache/uv"),
];

/// The variables that say where tools are installed, each with the place in the user's home folder that it defaults to.
const INSTALLATIONS: [(&str, &str); 3] = [
    ("PYENV_ROOT", "/.pyenv"),
    ("PYTHONUSERBASE", "/.local"),
    ("RUSTUP_HOME", "/.rustup"),
];

/// The rule for what a preview's steps may inherit.
#[derive(Clone)]
pub struct Isolation {
    /// The variables that the config names as secrets.
    secrets: Vec<String>,
}

/// How an inherited environment is changed for a preview's steps.
#[derive(Default)]
pub(crate) struct Changes {
    pub unset: Vec<String>,
    /// These come after `unset`.
    pub set: Vec<(String, String)>,
}

/// Returns this process's variables.
pub(super) fn own_variables() -> Vec<(String, String)> {
    let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
    let variables = std::env::vars_os();
    variables.map(|(name, it)| (text(name), text(it))).collect()
}

impl Isolation {
    /// Returns `None` unless the config is a preview's.
    pub(super) fn of(config: &Config) -> Option<Self> {
        config.is_preview().then(|| Self {
            secrets: config.file.secrets.to_vec(),
        })
    }

    /// Whether a step must not inherit this variable. As in logs, a value counts as secret unless it is known to be harmless.
    pub(super) fn withholds(&self, name: &str, value: &str) -> bool {
        self.secrets.iter().any(|it| it.eq_ignore_ascii_case(name))
            || has_secret_name(name)
            || LEADS_ELSEWHERE.is_match(name)
            || !secrets_in_urls(value).is_empty()
            || (must_be_hidden(name, value) && !is_needed_to_start(name))
    }

    /// Returns the changes to a machine's `variables`. The steps get `home` as their home folder.
    pub(super) fn changes(&self, variables: &[(String, String)], home: &str) -> Changes {
        let value_of = |name: &str| Some(&variables.iter().find(|(it, _)| it == name)?.1);
        let withheld = variables
            .iter()
            .filter(|(name, it)| self.withholds(name, it));
        let homes = HOMES.map(|(name, place)| (name.to_owned(), format!("{home}{place}")));
        // Tools that are installed in the user's home folder must still be found.
        let installations = INSTALLATIONS.iter().filter_map(|(name, place)| {
            let users_home = value_of("HOME").filter(|_| value_of(name).is_none())?;
            Some(((*name).to_owned(), format!("{users_home}{place}")))
        });
        Changes {
            unset: withheld.map(|(name, _)| name.clone()).collect(),
            set: homes.into_iter().chain(installations).collect(),
        }
    }

    /// Returns the home folder of a preview whose recipes have their caches in `caches`. No recipe can have its name.
    pub(super) fn home_in(caches: &str) -> String {
        format!("{caches}/_home")
    }

    /// Applies the changes to a command that runs on this machine, and creates its home folder.
    pub(super) fn apply(&self, command: &mut Command, caches: &Path) -> io::Result<()> {
        let home = Self::home_in(&caches.to_string_lossy());
        fs_err::create_dir_all(&home)?;
        let Changes { unset, set } = self.changes(&own_variables(), &home);
        for name in unset {
            command.env_remove(name);
        }
        command.envs(set);
        Ok(())
    }
}

/// Whether a step could not be started without this variable, whatever it holds.
fn is_needed_to_start(name: &str) -> bool {
    name.eq_ignore_ascii_case("PATH") || name.starts_with("SLURM_")
}
