//! Property tests of the parsers of names, versions, tags and dates.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use chrono::{Datelike, NaiveDate};
use proptest::prelude::*;

use crate::{
    AbiTag, ArchiveName, Bump, FileName, JobId, Key, Night, Page, Platform, PlatformTag,
    ProjectName, PythonTag, Variant, VersionScheme, WheelName, parse_version,
};

const NAME: &str = "[A-Za-z0-9]{1,5}([-_.]{1,2}[A-Za-z0-9]{1,5}){0,3}";
const VERSION: &str = concat!(
    r"([1-3]!)?[0-9]{1,4}(\.[0-9]{1,3}){0,3}",
    r"((a|b|rc)[0-9])?(\.post[0-9])?(\.dev[0-9]{1,8})?(\+[a-z0-9]{1,6})?",
);
/// Arbitrary text, text like a date, and text like a file name or a path.
const ANY_TEXT: &str =
    r"\PC{0,12}|[-0-9./é]{0,12}|([a-z0-9_.+!é]{0,5}[-/]){0,6}any\.(whl|zip|json)";
const VARIANT: &str = "(cpu|cu1[0-9]{2}|CU12[-_.][0-9])(_sm[0-9]{2})?";
const TAG: &str = concat!(
    "any|win32|win_(amd64|arm64)",
    "|(linux|manylinux2014|manylinux_2_[1-4][0-9]|musllinux_1_[12])_(x86_64|aarch64|i686|s390x)",
    "|macosx_1[0-5]_[0-9]_(arm64|x86_64|universal2)",
);

fn date() -> impl Strategy<Value = NaiveDate> {
    (1980..=9999, 1..=365_u32).prop_map(|(year, day)| NaiveDate::from_yo_opt(year, day).unwrap())
}

/// Whatever parses must print as something that parses to the same value.
fn round_trips<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_makes_a_parser_panic(text in ANY_TEXT) {
        round_trips::<FileName>(&text);
        round_trips::<ProjectName>(&text);
        round_trips::<Variant>(&text);
        round_trips::<JobId>(&text);
        round_trips::<PlatformTag>(&text);
        round_trips::<PythonTag>(&text);
        round_trips::<AbiTag>(&text);
        round_trips::<Platform>(&text);
        round_trips::<Night>(&text);
        round_trips::<Page>(&text);
        round_trips::<Key>(&text);
        if let Ok(version) = parse_version(&text) {
            prop_assert_eq!(parse_version(&version.to_string()).unwrap(), version);
        }
    }

    #[test]
    fn case_and_separators_do_not_change_a_project(name in NAME) {
        let respelt = name.to_ascii_uppercase().replace(['-', '.'], "_");
        let project: ProjectName = name.parse().unwrap();
        prop_assert_eq!(&respelt.parse::<ProjectName>().unwrap(), &project);
        for part in project.as_str().split('-') {
            let is_normal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
            prop_assert!(!part.is_empty() && part.bytes().all(is_normal), "{}", project);
        }
    }

    #[test]
    fn a_wheels_name_parses_into_its_parts(
        name in NAME, version in VERSION, build in proptest::option::of(0..999_u64), tag in TAG,
    ) {
        let number = build.map(|number| format!("-{number}")).unwrap_or_default();
        let text = format!("{}-{version}{number}-cp312-abi3-{tag}.whl", name.replace('-', "_"));
        let wheel: WheelName = text.parse().unwrap();
        prop_assert_eq!(&wheel.project, &name.parse().unwrap());
        prop_assert_eq!(&wheel.version, &parse_version(&version).unwrap());
        prop_assert_eq!(wheel.build.as_ref().map(|build| build.number), build);
        prop_assert_eq!(wheel.tags(), [format!("cp312-abi3-{tag}")]);
        prop_assert_eq!(wheel.python_tags(), [PythonTag::CPython { major: 3, minor: 12 }]);
        prop_assert_eq!(wheel.abi_tags(), [AbiTag::Abi3]);
        round_trips::<WheelName>(&wheel.to_string());
    }

    #[test]
    fn a_stamped_archives_name_parses_into_its_parts(
        name in NAME, version in VERSION, date in date(), tag in TAG,
    ) {
        let base = parse_version(&version).unwrap();
        let version = VersionScheme::default().version(&base, Bump::Patch, date.into(), None);
        let archive: ArchiveName = format!("{name}-{version}-{tag}.tar.gz").parse().unwrap();
        prop_assert_eq!(archive.name.as_str(), name);
        prop_assert_eq!(archive.version, version);
        prop_assert_eq!(archive.tag.to_string(), tag);
    }

    #[test]
    fn a_known_tag_has_a_platform_and_keeps_its_spelling(tag in TAG) {
        let parsed: PlatformTag = tag.to_ascii_uppercase().parse().unwrap();
        prop_assert_eq!(parsed.to_string(), tag);
        round_trips::<Platform>(&parsed.platform().unwrap().to_string());
    }

    #[test]
    fn nightlies_sort_by_date_and_a_bump_puts_them_above_the_release(
        base in VERSION, first in date(), second in date(), variant in VARIANT,
    ) {
        let base = parse_version(&base).unwrap();
        let variant: Variant = variant.parse().unwrap();
        let stamp = |bump, date: NaiveDate| {
            VersionScheme::default().version(&base, bump, date.into(), Some(&variant))
        };
        let order = stamp(Bump::None, first).cmp(&stamp(Bump::None, second));
        prop_assert_eq!(order, first.cmp(&second));
        for bump in [Bump::Patch, Bump::Minor, Bump::Major] {
            // A development version is no release, and its number gives way to the date.
            prop_assert!(stamp(bump, first) > base || base.is_dev());
        }
        let stamped = stamp(Bump::None, first);
        let restamped = VersionScheme::default().version(&stamped, Bump::None, second.into(), Some(&variant));
        prop_assert_eq!(restamped, stamp(Bump::None, second));
        prop_assert!(crate::variant_of(&stamped).unwrap().unwrap().same_as(&variant));
    }

    #[test]
    fn a_date_parses_in_every_form_that_starts_with_the_year(date in date()) {
        for form in ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y.%-m.%-d"] {
            prop_assert_eq!(date.format(form).to_string().parse::<Night>().unwrap().date(), date);
        }
        for form in ["%d/%m/%Y", "%m-%d-%Y", "%y-%m-%d"] {
            prop_assert!(date.format(form).to_string().parse::<Night>().is_err());
        }
    }

    #[test]
    fn only_real_days_up_to_today_are_nights(
        today in date(), years in -1..=1_i32, month in 0..14_u32, day in 0..33_u32,
    ) {
        let year = (today.year() + years).clamp(1980, 9999);
        let expected = NaiveDate::from_ymd_opt(year, month, day).filter(|date| *date <= today);
        let resolved = Night::resolve(&format!("{year}-{month:02}-{day:02}"), today.into());
        prop_assert_eq!(resolved.ok().map(Night::date), expected);
    }
}
