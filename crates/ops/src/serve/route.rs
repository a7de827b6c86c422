//! Decides which object a request's path stands for.

use nightwheel_core::{Key, Page, TrackName};
use percent_encoding::percent_decode_str;

/// What a path leads to.
pub(super) enum Route {
    NotFound,
    /// The path is another spelling of a page. This is the relative link to its canonical one.
    Redirect(String),
    /// The object at `key`, if the store has one. `page` is set if that is a rendered page.
    Object {
        key: Key,
        page: Option<Page>,
    },
    /// The path is in a track's folder, and leads to this in the track's own channel.
    InTrack(TrackName, Box<Self>),
}

impl Route {
    /// `path` is percent-encoded, as in the request line.
    pub(super) fn of(path: &str) -> Self {
        let path = percent_decode_str(path.trim_start_matches('/')).decode_utf8_lossy();
        let Ok(requested) = path.parse::<Key>() else {
            return Self::NotFound;
        };
        match requested.in_track() {
            Some((name, key)) => Self::InTrack(name, Box::new(Self::of_key(&key))),
            None => Self::of_key(&requested),
        }
    }

    fn of_key(requested: &Key) -> Self {
        if is_hidden(requested.as_str()) {
            return Self::NotFound;
        }
        let page = page_at(requested.as_str());
        let key = page
            .as_ref()
            .map_or_else(|| requested.clone().or_index_page(), Page::key);
        // A page's canonical path has the normalised project name, and an index's ends in `/`.
        let directory = key.directory();
        if key != *requested && directory.as_ref() != Some(requested) {
            let link = directory.unwrap_or(key).link_from(requested);
            return Self::Redirect(format!("./{link}"));
        }
        Self::Object { key, page }
    }
}

/// Case is ignored, because the store's file system may ignore it.
fn is_hidden(path: &str) -> bool {
    let key = Key(path.to_ascii_lowercase());
    let own = key.in_track().map_or(key, |(_, own)| own);
    own.area().is_some_and(|area| !area.is_served())
}

/// Returns the page at `path`, or else the index page of the folder at `path`.
fn page_at(path: &str) -> Option<Page> {
    let index = format!("{}/index.html", path.trim_end_matches('/'));
    let index = index.trim_start_matches('/');
    path.parse().or_else(|_| index.parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(path: &str) -> String {
        describe(Route::of(path))
    }

    fn describe(route: Route) -> String {
        match route {
            Route::NotFound => "not found".into(),
            Route::Redirect(link) => format!("redirect to {link}"),
            Route::Object { key, .. } => key.to_string(),
            Route::InTrack(name, route) => format!("in {name}: {}", describe(*route)),
        }
    }

    #[test]
    fn a_track_is_routed_like_the_main_channel() {
        assert_eq!(route("/tracks/4.1/"), "in 4.1: index.html");
        assert_eq!(
            route("/tracks/4.1/simple/My.Pkg"),
            "in 4.1: redirect to ./my-pkg/"
        );
        assert_eq!(route("/tracks/4.1/staging/a"), "in 4.1: not found");
    }

    #[test]
    fn a_folder_serves_its_index_page() {
        assert_eq!(route("/"), "index.html");
        assert_eq!(route("//simple/"), "simple/index.html");
        assert_eq!(route("/simple/my-pkg/"), "simple/my-pkg/index.html");
    }

    /// PEP 503 recommends both redirects.
    #[test]
    fn a_project_is_redirected_to_its_normalised_name_and_a_final_slash() {
        assert_eq!(route("/simple/My.Pkg"), "redirect to ./my-pkg/");
    }

    #[test]
    fn hidden_folders_and_paths_outside_the_store_are_not_found() {
        for path in [
            "/staging/a",
            "/Leases/a",
            "/%6dirror/a",
            "/../a",
            "//staging/a",
        ] {
            assert_eq!(route(path), "not found", "{path}");
        }
    }
}
