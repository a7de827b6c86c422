//! Judges the HTTP headers that an object is served with.

use nightwheel_core::Key;
use nightwheel_package::audit::Severity;

use super::Problem;
use crate::site::IndexFormat;

/// The most seconds that a mutable object may be cached for. Any longer, and it hides new files.
const MAX_CACHE_AGE: u64 = 600;

/// Returns what is wrong with the `Content-Type` and `Cache-Control` of the object at `key`, which should have the type `expected`.
pub(super) fn header_problems(
    key: &Key,
    expected: &str,
    content_type: &str,
    cache_control: &str,
) -> impl Iterator<Item = Problem> + use<> {
    let problems = [
        content_type_problem(key, expected, content_type),
        caching_problem(key, cache_control),
    ];
    problems.into_iter().flatten()
}

fn content_type_problem(key: &Key, expected: &str, content_type: &str) -> Option<Problem> {
    let expected = media_type(expected);
    if media_type(content_type) == expected {
        return None;
    }
    let severity = match expected.as_str() {
        // Installers refuse an index page of another type.
        "text/html" => Severity::Error,
        json if json == IndexFormat::Json.content_type() => Severity::Error,
        "application/json" | "image/svg+xml" => Severity::Warning,
        // Clients accept any other object whatever its type.
        _ => return None,
    };
    Some(Problem {
        severity,
        path: key.clone(),
        message: format!("is served as `{content_type}`, and should be `{expected}`"),
    })
}

/// Returns a `Content-Type` without its parameters, in lower case.
fn media_type(content_type: &str) -> String {
    let media_type = content_type.split(';').next().unwrap_or_default();
    media_type.trim().to_ascii_lowercase()
}

fn caching_problem(key: &Key, cache_control: &str) -> Option<Problem> {
    if cache_control.is_empty() {
        // This is the same for every object, so it is reported once, for the ledger.
        let message = "and other objects are served with no `Cache-Control`, so caches will guess";
        return Some(Problem {
            severity: Severity::Warning,
            path: Key::ledger(),
            message: message.into(),
        });
    }
    if key.is_immutable() || cache_age(cache_control) <= MAX_CACHE_AGE {
        return None;
    }
    Some(Problem {
        severity: Severity::Error,
        path: key.clone(),
        message: format!("changes, but is served with `Cache-Control: {cache_control}`"),
    })
}

/// Returns the greater of `max-age` and `s-maxage`, or 0 with `no-cache` or `no-store`.
pub fn cache_age(cache_control: &str) -> u64 {
    if cache_control.contains("no-") {
        return 0;
    }
    cache_control
        .split(',')
        .filter_map(|directive| directive.trim().rsplit_once("age=")?.1.parse().ok())
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severities(key: &str, content_type: &str, cache_control: &str) -> Vec<Severity> {
        let key: Key = key.parse().unwrap();
        let problems = header_problems(&key, key.content_type(), content_type, cache_control);
        problems.map(|problem| problem.severity).collect()
    }

    #[test]
    fn only_a_page_of_the_wrong_type_is_an_error() {
        assert_eq!(severities("index.html", "Text/HTML", "no-cache"), []);
        assert_eq!(
            severities("index.html", "text/plain", "no-cache"),
            [Severity::Error]
        );
        assert_eq!(
            severities("status.json", "text/plain", "no-cache"),
            [Severity::Warning]
        );
        assert_eq!(severities("latest/a.zip", "text/plain", "no-cache"), []);
    }

    #[test]
    fn only_immutable_objects_may_be_cached_for_long() {
        let long = "max-age=60, s-maxage=601";
        assert_eq!(severities("index.html", "text/html", "max-age=600"), []);
        assert_eq!(
            severities("index.html", "text/html", long),
            [Severity::Error]
        );
        assert_eq!(severities("files/a.zip", "application/zip", long), []);
    }
}
