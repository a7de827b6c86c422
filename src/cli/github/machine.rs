//! Chooses the machine of a workflow's job.

use nightwheel_core::{Arch, MacArch, Os, Platform};
use serde_json::{Value, json};

/// Returns the value for `runs-on`: a hosted machine, or the labels of one that has the right platform.
pub(super) fn runs_on(platform: Platform, labels: &[&str]) -> Value {
    match labels {
        [] => json!(hosted(platform)),
        // A hosted machine has only one label, such as `ubuntu-22.04`.
        [label] if names_system(label, platform) => json!(labels),
        _ => {
            let mut all = default_labels(platform);
            all.retain(|own| !labels.iter().any(|label| label.eq_ignore_ascii_case(own)));
            all.extend(labels);
            json!(all)
        }
    }
}

/// Whether the labels ask for one of GitHub's standard machines.
pub(super) fn is_hosted(labels: &[impl AsRef<str>]) -> bool {
    let is_image = |label: &str| {
        let (system, version) = label.split_once('-').unwrap_or_default();
        ["ubuntu", "windows", "macos"].contains(&system)
            && (version.starts_with("latest") || version.starts_with(|c: char| c.is_ascii_digit()))
    };
    match labels {
        [] => true,
        [label] => is_image(label.as_ref()),
        _ => false,
    }
}

/// Like [`is_hosted`], and also true for a label that may be that of one of GitHub's larger runners.
pub(super) fn may_be_hosted(platform: Platform, labels: &[&str]) -> bool {
    is_hosted(labels) || matches!(labels, [label] if names_system(label, platform))
}

/// Whether the labels name a hosted machine that is not of `platform`.
pub(super) fn contradicts(platform: Platform, labels: &[String]) -> bool {
    match (labels, platform) {
        (_, Platform::Any) => false,
        ([label], _) if is_hosted(labels) && !names_system(label, platform) => true,
        ([label], Platform::Linux(arch, _)) if is_hosted(labels) => {
            label.contains("arm") != (arch == Arch::Aarch64)
        }
        _ => false,
    }
}

fn hosted(platform: Platform) -> &'static str {
    match platform {
        Platform::Linux(Arch::Aarch64, _) => "ubuntu-24.04-arm",
        Platform::Windows(Arch::Aarch64) => "windows-11-arm",
        Platform::Windows(_) => "windows-latest",
        Platform::MacOs(MacArch::X86_64) => "macos-15-intel",
        Platform::MacOs(_) => "macos-latest",
        Platform::Linux(..) | Platform::Any => "ubuntu-latest",
    }
}

fn names_system(label: &str, platform: Platform) -> bool {
    let names: &[&str] = match platform.os() {
        Some(Os::Linux) => &["ubuntu-", "linux-"],
        Some(Os::Windows) => &["windows-"],
        Some(Os::MacOs) => &["macos-"],
        None => &[],
    };
    names
        .iter()
        .any(|name| label.to_ascii_lowercase().starts_with(name))
}

/// The labels that GitHub gives to every self-hosted runner of this platform.
fn default_labels(platform: Platform) -> Vec<&'static str> {
    let system = platform.os().map(|os| match os {
        Os::Linux => "linux",
        Os::Windows => "windows",
        Os::MacOs => "macos",
    });
    let arch = match platform.arches()[..] {
        [Arch::X86_64 | Arch::I686] => Some("x64"),
        [Arch::Aarch64] => Some("arm64"),
        _ => None,
    };
    system.into_iter().chain(arch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_adds_to_the_platform_and_never_replaces_it() {
        for (platform, labels, expected) in [
            ("macos-arm64", &[][..], json!("macos-latest")),
            ("windows-x86_64", &["gpu"], json!(["windows", "x64", "gpu"])),
            (
                "linux-aarch64",
                &["Linux", "gpu"],
                json!(["arm64", "Linux", "gpu"]),
            ),
            ("linux-x86_64", &["ubuntu-22.04"], json!(["ubuntu-22.04"])),
            (
                "macos-arm64",
                &["ubuntu-22.04"],
                json!(["macos", "arm64", "ubuntu-22.04"]),
            ),
            ("any", &["gpu"], json!(["gpu"])),
        ] {
            assert_eq!(runs_on(platform.parse().unwrap(), labels), expected);
        }
    }
}
