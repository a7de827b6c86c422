//! Tells the environment variables whose values a published log may show from all the others.
//!
//! No list of the names of secrets is ever complete, so a value is hidden unless it is known to be harmless.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A shorter value is more likely a setting than a secret, and hiding it would garble ordinary text.
pub const MIN_HIDDEN_LENGTH: usize = 8;

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("(?x)^(?:{pattern})$")).expect("the pattern is valid")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"(?i) .*(PASSW|PASSPHRASE|SECRET|CREDENTIAL|CONNECTION_?STRING|WEBHOOK).*
        | .*(TOKEN|KEY|PASS)(_.*)? | .+_PWD | (.*_)?(AUTH|COOKIE|CREDS|DSN|JWT|PAT|PSW|SAS)(_.*)?",
    )
});

/// The variables that describe a machine, its tools or a CI job.
static HARMLESS_NAME: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"(?i) LANG | LANGUAGE | LC_\w+ | TZ | TERM | COLORTERM | USER | USERNAME | LOGNAME | HOSTNAME | COMPUTERNAME
        | OS | OSTYPE | MACHTYPE | PATHEXT | PROCESSOR_\w+ | DEBIAN_FRONTEND | CONDA_DEFAULT_ENV | RUSTUP_TOOLCHAIN
        | CC | CXX | FC | AR | AS | LD | HOST | BUILD | TARGET | CMAKE_(GENERATOR|BUILD_TYPE) | BUILD_TYPE | \w*_ARCH(_LIST|ITECTURES)?
        | (AWS_)?(DEFAULT_)?REGION | RUNNER_(OS|NAME|ENVIRONMENT) | CARGO_PKG_NAME
        | GITHUB_(ACTOR|EVENT_NAME|JOB|\w*REF\w*|REPOSITORY\w*|RUN_ID|SERVER_URL|WORKFLOW)
        | CI_(PROJECT_(NAME|NAMESPACE|PATH|TITLE)|COMMIT_(BRANCH|REF_\w+|TAG)|JOB_NAME) | JOB_(BASE_)?NAME | (GIT_)?BRANCH(_NAME)?",
    )
});

/// Many tokens look like a commit too, so the name has to say that it is one.
static COMMIT_NAME: LazyLock<Regex> = LazyLock::new(|| {
    whole(r"(?i) .*(COMMIT|SHA|REVISION|HASH).* | (.*_)?(REV|REF|HEAD|VERSION)(_.*)?")
});
static COMMIT: LazyLock<Regex> = LazyLock::new(|| whole("[0-9a-f]{8,64}"));

/// A version with at least two parts, or a date.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"v?\d+(\.\d+)+([.+_-]?[a-z]{1,5}\.?\d*|[.+_-]\d+){0,3}([.+-]g?[0-9a-f]{7,12})? | 20\d\d-\d\d-\d\d",
    )
});

static ABSOLUTE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"(/(Applications|Library|System|Users|bin|dev|etc|home|lib(64)?|mnt|opt|root|run|sbin|srv|tmp|usr|var)
        | [A-Za-z]: | ~) ([/\\][\w\ ().+@~/\\-]*)?",
    )
});

/// An option of a compiler, a linker, `make` or CMake, with no value of its own.
static FLAG: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"-(O\w? | j\d* | [fglmW][a-z0-9][a-z0-9,.=+_-]* | g | [DU][A-Z_][A-Za-z0-9_:]* | fPI[CE] | G(Ninja)? | std=[\w+]+ | stdlib=[\w+]+
        | pipe | pthread | isystem | isysroot | arch | static[a-z+-]* | shared | rdynamic | Xcompiler | Xlinker
        | -(no-print-directory | keep-going | silent | output-sync(=[a-z]+)? | (jobs|parallel)(=\d+)?))",
    )
});
/// The start of a flag whose value follows.
static FLAG_WITH_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:-[IL]|-D(\w+)(?::\w+)?=|-Wl,[a-z,-]+[,=]|--sysroot=|-f[a-z-]+=)(.*)$")
        .expect("the pattern is valid")
});

/// The address of a package index or a proxy, with nothing in it that could be a token but its login, which is masked by itself.
static PLAIN_URL: LazyLock<Regex> =
    LazyLock::new(|| whole(r"https?://([^/@\s]+@)?[\w.-]+(:\d+)?(/simple)?/?"));

/// Whether a variable's name speaks of a secret, whatever its value is.
pub fn has_secret_name(name: &str) -> bool {
    SECRET_NAME.is_match(name)
}

/// Whether a variable's name says that its value is secret. The path of a key file is not a secret.
pub fn looks_secret(name: &str, value: &str) -> bool {
    SECRET_NAME.is_match(name) && value.len() >= MIN_HIDDEN_LENGTH && !Path::new(value).exists()
}

/// Whether a log must not show the value of a variable that a step inherits.
pub fn must_be_hidden(name: &str, value: &str) -> bool {
    let value = value.trim();
    let is_address = name.ends_with("INDEX_URL") || name.to_uppercase().ends_with("_PROXY");
    let is_harmless = value.len() < MIN_HIDDEN_LENGTH
        || HARMLESS_NAME.is_match(name)
        || (COMMIT_NAME.is_match(name) && COMMIT.is_match(value))
        || (is_address && PLAIN_URL.is_match(value))
        || is_path_or_version(value)
        || are_flags(value);
    looks_secret(name, value) || !is_harmless
}

/// A list of them counts too.
fn is_path_or_version(value: &str) -> bool {
    let is_one = |text: &str| {
        let path = Path::new(text);
        // A secret in base64 may start with a slash, but not with a folder that this machine has.
        let top: std::path::PathBuf = path.iter().take(2).collect();
        let is_local =
            path.exists() || (path.has_root() && top.is_dir() && !text.contains([':', '=', '?']));
        text.is_empty() || is_local || ABSOLUTE_PATH.is_match(text) || VERSION.is_match(text)
    };
    is_one(value)
        || [':', ';', ' ']
            .iter()
            .any(|it| value.split(*it).all(is_one))
}

fn are_flags(value: &str) -> bool {
    // A short word may be the value of the flag before it, as in `-arch arm64`.
    let is_plain = |word: &str| word.len() < MIN_HIDDEN_LENGTH || is_path_or_version(word);
    let is_harmless = |word: &str| match FLAG_WITH_VALUE.captures(word) {
        Some(parts) => {
            let name = parts.get(1).map_or("", |name| name.as_str());
            !SECRET_NAME.is_match(name) && (is_plain(&parts[2]) || HARMLESS_NAME.is_match(name))
        }
        None => FLAG.is_match(word) || is_plain(word),
    };
    value.starts_with('-') && value.split_whitespace().all(is_harmless)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_hidden(assignment: &str) -> bool {
        let (name, value) = assignment.split_once('=').unwrap();
        must_be_hidden(name, value)
    }

    #[test]
    fn paths_commits_versions_and_flags_are_shown() {
        for assignment in [
            "X=short",
            "X=/opt/not-installed/lib:/usr/lib:",
            r"X=C:\Program Files (x86)\Tool;D:\bin",
            "GITHUB_SHA=8180478b85feb3e764e745e4bc3eb6d2606cc215",
            "X=12.6.3.dev20261220+cu126",
            "X=7.5;8.0;9.0",
            "X=-O2 -march=x86-64-v3 -fPIC -I/opt/x/include -DNDEBUG -Wl,-rpath,/opt/x -arch arm64",
            "X=-DCMAKE_BUILD_TYPE=RelWithDebInfo -DUSE_CUDA:BOOL=ON -GNinja",
            "MAKEFLAGS=-j8 --no-print-directory",
            "PIP_INDEX_URL=https://pypi.org/simple",
            "LANG=en_US.UTF-8",
            "SSH_KEY=.",
        ] {
            assert!(!is_hidden(assignment), "{assignment}");
        }
    }

    #[test]
    fn a_secret_is_hidden_although_it_resembles_one_of_those() {
        for assignment in [
            "X=correct horse battery",
            "X=12345678",
            "X=/K7MDENG/bPxRfiCYEXAMPLE",
            "X=8180478b85feb3e764e745e4bc3eb6d2606cc215",
            "X=-fQ9zXk2LmP0aB7cD",
            "X=-O2 -DLICENCE=0123456789abcdef",
            "X=-DAPI_KEY=abc",
            "X=--password hunter2",
            "X=https://hooks.example.org/services/T0/B0/X0",
            "PIP_INDEX_URL=https://pypi.example.org/a1b2c3d4e5/simple",
            "PGPASSWORD=1.2.3.4.5",
            "GH_PAT=/opt/abcdefgh",
        ] {
            assert!(is_hidden(assignment), "{assignment}");
        }
    }

    #[test]
    fn a_name_looks_secret_by_its_words() {
        for name in ["hf_token", "SYSTEM_ACCESSTOKEN", "MYSQL_PWD", "SSHPASS"] {
            assert!(looks_secret(name, "0123456789"), "{name}");
        }
        for name in ["TOKENIZERS_PARALLELISM", "PWD", "PATH", "GIT_AUTHOR_NAME"] {
            assert!(!looks_secret(name, "0123456789"), "{name}");
        }
    }
}
