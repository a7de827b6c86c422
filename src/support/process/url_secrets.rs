//! Finds the credentials in URLs.

use base64::Engine;
use percent_encoding::percent_decode_str;

/// A shorter password is masked only beside its user, because it could be any word of a log.
const MIN_LENGTH: usize = 6;
/// A user name or query value of this length is taken for a token, whatever stands beside it.
const MIN_TOKEN_LENGTH: usize = 16;
const SECRET_PARAMETERS: [&str; 7] = [
    "token",
    "key",
    "secret",
    "sig",
    "pass",
    "auth",
    "credential",
];

/// Returns the passwords and tokens of every URL in `text`, in each spelling that a tool may print.
pub(crate) fn secrets_in_urls(text: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for (at, separator) in text.match_indices("://") {
        let rest = &text[at + separator.len()..];
        let url = rest
            .split(|c: char| c.is_whitespace() || c == '"')
            .next()
            .unwrap_or(rest);
        if let Some(userinfo) = userinfo(url) {
            secrets.extend(secrets_in_userinfo(userinfo));
        }
        secrets.extend(secrets_in_query(url));
        // conda puts its tokens in the path: `/t/TOKEN/channel`.
        let conda_token = url
            .split_once("/t/")
            .and_then(|(_, rest)| rest.split('/').next());
        secrets.extend(
            conda_token
                .filter(|token| token.len() >= MIN_TOKEN_LENGTH)
                .map(str::to_owned),
        );
    }
    let decoded: Vec<String> = secrets.iter().map(|secret| decode(secret)).collect();
    secrets.extend(decoded);
    secrets
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The `USER[:PASSWORD]` of a URL that has lost its scheme.
fn userinfo(url: &str) -> Option<&str> {
    let authority = url.split(['/', '?', '#']).next()?;
    let (userinfo, host) = authority
        .rsplit_once('@')
        .map_or((None, authority), |(userinfo, host)| (Some(userinfo), host));
    // People leave a `/` or `#` in a password unescaped. What follows the `:` is then no port.
    let has_odd_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if has_odd_port && !host.starts_with('[') {
        return url.rsplit_once('@').map(|(userinfo, _)| userinfo);
    }
    userinfo
}

fn secrets_in_userinfo(userinfo: &str) -> Vec<String> {
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    let user_is_token = user.len()
        >= if password.is_empty() {
            MIN_LENGTH + 2
        } else {
            MIN_TOKEN_LENGTH
        };
    let mut secrets = Vec::new();
    if user_is_token {
        secrets.push(user.to_owned());
    }
    if password.len() >= MIN_LENGTH {
        secrets.push(password.to_owned());
    } else if !password.is_empty() {
        secrets.push(format!("{userinfo}@"));
    }
    if !secrets.is_empty() {
        // As `curl -v` prints it, in the `Authorization` header.
        secrets.push(
            base64::engine::general_purpose::STANDARD.encode(decode(&format!("{user}:{password}"))),
        );
    }
    secrets
}

fn secrets_in_query(url: &str) -> impl Iterator<Item = String> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    query.split(['&', '#', '\'']).filter_map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let sounds_secret = SECRET_PARAMETERS
            .iter()
            .any(|word| name.to_ascii_lowercase().contains(word));
        (value.len()
            >= if sounds_secret {
                MIN_LENGTH
            } else {
                MIN_TOKEN_LENGTH
            })
        .then(|| value.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::process::Secrets;

    #[test]
    fn credentials_are_masked_and_the_rest_of_a_url_stays() {
        for (text, masked) in [
            (
                "https://ci:hunter22@pypi.example/simple",
                "https://ci:***@pypi.example/simple",
            ),
            ("http://ci:pw@proxy:3128", "http://***proxy:3128"),
            (
                "https://ghp_0123456789@host/a.git",
                "https://***@host/a.git",
            ),
            (
                "https://0123456789abcdef:x-oauth-basic@host",
                "https://***:***@host",
            ),
            (
                "https://me@corp:p@ssword@host/",
                "https://me@corp:***@host/",
            ),
            ("https://ci:se/cret#1@host/x", "https://ci:***@host/x"),
            (
                "https://a/ https://b:second-one@c/",
                "https://a/ https://b:***@c/",
            ),
            (
                "-DURL=https://host/a.tgz?v=2&sig=abcdefgh",
                "-DURL=https://host/a.tgz?v=2&sig=***",
            ),
            (
                "https://conda.example/t/tk-0123456789abcdef/main",
                "https://conda.example/t/***/main",
            ),
            ("ssh://git@host:22/a.git", "ssh://git@host:22/a.git"),
            (
                "https://host:8443/@scope/package",
                "https://host:8443/@scope/package",
            ),
        ] {
            assert_eq!(Secrets::new(secrets_in_urls(text)).mask(text), masked);
        }
    }

    #[test]
    fn a_password_is_also_masked_decoded_and_in_a_header() {
        let secrets = Secrets::new(secrets_in_urls("https://ci:p%40ssword@host"));
        assert_eq!(
            secrets.mask("p@ssword, Basic Y2k6cEBzc3dvcmQ="),
            "***, Basic ***"
        );
    }
}
