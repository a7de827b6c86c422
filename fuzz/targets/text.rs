//! Names, tags, dates, keys, schedules and headers: what parses must read back as itself.
#![no_main]

use std::fmt::Display;
use std::str::FromStr;

use nightwheel_build::config::schedule;
use nightwheel_core as model;
use nightwheel_package::{archive, audit};

fn reads_back<T: FromStr + Display>(text: &str) {
    if let Ok(printed) = text.parse::<T>().map(|value| value.to_string()) {
        assert_eq!(
            printed.parse::<T>().ok().map(|value| value.to_string()),
            Some(printed)
        );
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<model::FileName>(text);
    reads_back::<model::PlatformTag>(text);
    reads_back::<model::Platform>(text);
    reads_back::<model::Night>(text);
    reads_back::<model::Page>(text);
    reads_back::<model::Span>(text);
    // Each pattern compiles a regular expression, which takes longer than all the rest.
    if let Some(pattern) = text
        .strip_prefix("glob ")
        .filter(|pattern| pattern.len() < 40)
    {
        reads_back::<model::Pattern>(pattern);
    }
    reads_back::<schedule::Crontab>(text);
    text.parse::<audit::CudaClaim>().ok();
    model::ArchiveName::guess(text);
    let mut headers = archive::Headers::parse(text.as_bytes());
    headers.set("Version", &["1".into()]);
    assert_eq!(headers.get("Version").as_deref(), Some("1"));
});
