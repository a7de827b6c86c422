//! Finds the credentials in URLs.

use base64::Engine;
use percent_encoding::percent_decode_str;

/// A shorter password is masked only together with its user, because it could be any word of a log.
const MIN_PASSWORD_LENGTH: usize = 6;
/// A user name of this length with no password counts as a token. `git@` does not.
const MIN_LONE_USER_LENGTH: usize = 8;
/// Any user name or query value of this length counts as a token.
const MIN_TOKEN_LENGTH: usize = 16;
/// A query parameter whose name contains one of these counts as a password.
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
pub fn secrets_in_urls(text: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for (index, separator) in text.match_indices("://") {
        let rest = &text[index + separator.len()..];
        let url = rest
            .split(|c: char| c.is_whitespace() || c == '"')
            .next()
            .unwrap_or(rest);
        if let Some(userinfo) = userinfo(url) {
            secrets.extend(secrets_in_userinfo(userinfo));
        }
        secrets.extend(secrets_in_query(url));
        if let Some(token) = conda_token(url) {
            secrets.push(token.to_owned());
        }
    }
    let decoded: Vec<String> = secrets.iter().map(|secret| decode(secret)).collect();
    secrets.extend(decoded);
    secrets
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// conda puts its tokens in the path: `/t/TOKEN/channel`.
fn conda_token(url: &str) -> Option<&str> {
    let (_, rest) = url.split_once("/t/")?;
    let token = rest.split('/').next()?;
    (token.len() >= MIN_TOKEN_LENGTH).then_some(token)
}

/// Returns the `USER[:PASSWORD]` of a URL that is given without its scheme.
fn userinfo(url: &str) -> Option<&str> {
    let authority = url.split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?;
    // People leave a `/` or `#` in a password unescaped. What follows the `:` is then not a port,
    // and the `@` comes later.
    let has_invalid_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let is_ipv6 = host.starts_with('[');
    let searched = if has_invalid_port && !is_ipv6 {
        url
    } else {
        authority
    };
    searched.rsplit_once('@').map(|(userinfo, _)| userinfo)
}

fn secrets_in_userinfo(userinfo: &str) -> Vec<String> {
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    let min_user_length = if password.is_empty() {
        MIN_LONE_USER_LENGTH
    } else {
        MIN_TOKEN_LENGTH
    };
    let mut secrets = Vec::new();
    if user.len() >= min_user_length {
        secrets.push(user.to_owned());
    }
    if password.len() >= MIN_PASSWORD_LENGTH {
        secrets.push(password.to_owned());
    } else if !password.is_empty() {
        secrets.push(format!("{userinfo}@"));
    }
    if !secrets.is_empty() {
        // `curl -v` prints this form, in the `Authorization` header.
        let credentials = decode(&format!("{user}:{password}"));
        secrets.push(base64::engine::general_purpose::STANDARD.encode(credentials));
    }
    secrets
}

fn secrets_in_query(url: &str) -> Vec<String> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let mut secrets = Vec::new();
    for parameter in query.split(['&', '#', '\'']) {
        let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
        let name = name.to_ascii_lowercase();
        let min_length = if SECRET_PARAMETERS.iter().any(|word| name.contains(word)) {
            MIN_PASSWORD_LENGTH
        } else {
            MIN_TOKEN_LENGTH
        };
        if value.len() >= min_length {
            secrets.push(value.to_owned());
        }
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Secrets;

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
