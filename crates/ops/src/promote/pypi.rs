//! Why PyPI would refuse a file, or its users could not install it from there.

use nightwheel_core::{Artifact, PlatformTag, Requirement, date_in};

/// PyPI's limit for a project that has not asked for more.
const MAX_BYTES: u64 = 100 << 20;

/// Returns the requirements that only a channel of nightlies can meet.
pub(super) fn pins_on_nightlies(requirements: &[String]) -> Vec<String> {
    let is_such = |field: &&String| {
        Requirement::parse(field).is_ok_and(|it| it.exact().and_then(date_in).is_some())
    };
    requirements.iter().filter(is_such).map(|field| format!("it requires the nightly `{field}`; promote that project too, or name its release with `--version PROJECT=V`")).collect()
}

pub(super) fn refusals(file: &Artifact, requirements: &[String]) -> Vec<String> {
    let mut refusals = Vec::new();
    if let Some(wheel) = file.name.wheel() {
        let is_refused = |tag: &&PlatformTag| match tag {
            PlatformTag::Linux(arch) => *arch != nightwheel_core::Arch::Armv7l,
            PlatformTag::Other(tag) => ![
                "android_",
                "ios_",
                "macosx_",
                "pyemscripten_",
                "linux_armv6l",
            ]
            .iter()
            .any(|start| tag.starts_with(start)),
            _ => false,
        };
        refusals.extend(wheel.platforms.iter().filter(is_refused).map(|tag| {
            format!("it has the tag `{tag}`; bundle its libraries, so that it gets a portable one")
        }));
    }
    if file.size > MAX_BYTES {
        refusals.push(format!(
            "it has {} MiB, and the limit is 100 unless the project has asked for more",
            file.size.div_ceil(1 << 20)
        ));
    }
    let is_direct = |field: &&String| {
        field
            .split(';')
            .next()
            .is_some_and(|head| head.contains('@'))
    };
    refusals.extend(
        requirements
            .iter()
            .filter(is_direct)
            .map(|field| format!("it requires a direct URL: `{field}`")),
    );
    refusals
}
