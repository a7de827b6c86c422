//! Which environment variables are withheld from steps, and which values are masked in logs and
//! messages.

use std::path::Path;

use nightwheel_core::process::{MIN_HIDDEN_LENGTH, Secrets, must_be_hidden, secrets_in_urls};
use nightwheel_store::Location;

use super::{Config, Problem};

/// Variables that are withheld whatever the store is. They open any S3 bucket, hold the signing
/// key, or let a process act as the CI job.
const WITHHELD_PREFIXES: [&str; 3] = ["AWS_", "NIGHTWHEEL_", "ACTIONS_ID_TOKEN_"];

/// Variables that have a withheld prefix but hold no secret.
const HARMLESS: [&str; 4] = [
    "AWS_CA_BUNDLE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
];

/// A variable that holds the same value as one of these is a copy of it, and is withheld too.
const STORE_SECRETS: [&str; 8] = [
    "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "NIGHTWHEEL_SIGNING_KEY",
];

/// Words in a variable's name which leave no doubt that its value is secret.
const SECRET_WORDS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "APIKEY"];

impl Config {
    /// Whether a variable is withheld from every step, because it holds the store's credentials,
    /// the signing key or the URL of a notification.
    pub fn withholds(&self, variable: &str) -> bool {
        self.has_withheld_prefix(variable)
            || self.is_notification_url(variable)
            || holds_store_secret(variable, &self.store)
    }

    /// Returns the values to mask: those of the variables that the config names or that are named as secrets,
    /// and the credentials in any variable's URLs. A command's output also hides each value that is not known to be harmless.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Vec::new();
        let mut suspects = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let value = value.to_string_lossy().into_owned();
            secrets.extend(secrets_in_urls(&value));
            // A proxy's address may leave out its scheme.
            if name.to_ascii_uppercase().ends_with("_PROXY") && !value.contains("://") {
                secrets.extend(secrets_in_urls(&format!("http://{value}")));
            }
            if self.file.secrets.contains(&name)
                || self.is_notification_url(&name)
                || is_named_secret(&name, &value)
            {
                secrets.push(value);
            } else if must_be_hidden(&name, &value) {
                suspects.push((name, value));
            }
        }
        Secrets::new(secrets).and(&Secrets::of_variables(suspects))
    }

    /// Checks that no runner's `pass_env` would give a step what is withheld from it.
    pub(super) fn check_passed_variables(&self) -> Result<(), Problem> {
        for (index, runner) in self.file.runner.iter().enumerate() {
            for name in &runner.pass_env {
                Problem::unless(
                    !self.withholds(&name.to_string()),
                    &format!("runner.{index}.pass_env"),
                    &format!("`{name}` is withheld from every step"),
                    "a build must not be able to write to the store; give it a secret of its own, under another name",
                )?;
            }
        }
        Ok(())
    }

    fn has_withheld_prefix(&self, variable: &str) -> bool {
        let name = variable.to_ascii_uppercase();
        let mut prefixes = self.store.credential_prefixes();
        prefixes.extend(WITHHELD_PREFIXES);
        prefixes.iter().any(|prefix| name.starts_with(prefix)) && !HARMLESS.contains(&name.as_str())
    }

    fn is_notification_url(&self, variable: &str) -> bool {
        self.file.notify.iter().any(|notify| {
            // Windows ignores the letter case of a variable's name.
            notify
                .url_env
                .as_ref()
                .is_some_and(|name| name.eq_ignore_ascii_case(variable))
        })
    }
}

/// Whether a variable's name says that it is secret, and its value could be. The path of a key
/// file is not a secret.
fn is_named_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.split('_').any(|word| SECRET_WORDS.contains(&word))
        && value.len() >= MIN_HIDDEN_LENGTH
        && !Path::new(value).is_file()
}

/// Whether a variable holds one of [`STORE_SECRETS`] or the token of a store on GitHub, on its own or inside a URL.
fn holds_store_secret(variable: &str, store: &Location) -> bool {
    let Some(value) = value_of(variable) else {
        return false;
    };
    // With any other store, a build may have a use for GitHub's token.
    let tokens = store.github().map(|_| store.credential_prefixes());
    STORE_SECRETS
        .into_iter()
        .chain(tokens.unwrap_or_default())
        .filter_map(value_of)
        .filter(|secret| secret.len() >= MIN_HIDDEN_LENGTH)
        .any(|secret| value == secret || secrets_in_urls(&value).contains(&secret))
}

fn value_of(variable: &str) -> Option<String> {
    std::env::var_os(variable).map(|value| value.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_looks_secret_by_a_whole_word_of_its_name() {
        assert!(is_named_secret("hf_token", "0123456789"));
        assert!(!is_named_secret("TOKENIZERS_PARALLELISM", "0123456789"));
    }

    #[test]
    fn a_short_value_or_the_path_of_a_file_does_not_look_secret() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(!is_named_secret("SSH_KEY", file.path().to_str().unwrap()));
        assert!(!is_named_secret("USE_KEY", "true"));
    }
}
