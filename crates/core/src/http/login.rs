//! The user and the password in a URL.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

/// `user` and `password` are percent-encoded. A URL with no host stays as it is.
pub fn set_login(url: &mut Url, user: &str, password: Option<&str>) {
    if url.set_username(user).is_ok() {
        url.set_password(password).unwrap_or_default();
    }
}

/// Gives a URL that has no login the host's from the file that `NETRC` names or from `~/.netrc`, as pip and uv do.
pub fn add_login_from_netrc(url: &mut Url) {
    // Most users have no such file, and a server that needs the login says so.
    let Some(netrc) = netrc::Netrc::new()
        .ok()
        .filter(|_| url.username().is_empty())
    else {
        return;
    };
    let login = url.host_str().and_then(|host| netrc.hosts.get(host));
    if let Some(login) = login.or(netrc.hosts.get("default")) {
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        set_login(url, &encoded(&login.login), Some(&encoded(&login.password)));
    }
}
