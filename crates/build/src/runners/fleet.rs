//! Decides which runners can run a list of steps, natively or by emulation. It contacts none of them.

use std::fmt;
use std::path::Path;

use nightwheel_core::{Arch, Libc, MacArch, Platform};

use super::backends;
use super::runner::RunnerAbilities;
use crate::config::{RunnerSettings, Steps, TestSettings};

/// A runner's position in its fleet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId(pub usize);

/// The platform that a list of steps works on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlatformNeed {
    Anywhere,
    /// The steps build for this platform, possibly by cross-compiling.
    BuildFor(Platform),
    /// The steps run this platform's programs.
    RunOn(Platform),
}

impl PlatformNeed {
    /// A suite runs its job's programs, unless it says that it can run on any platform.
    pub fn of_suite(platform: Platform, suite: &TestSettings) -> Self {
        if suite.cross {
            Self::BuildFor(platform)
        } else {
            Self::RunOn(platform)
        }
    }
}

/// What some steps need, when no runner offers all of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub struct NoRunner {
    need: PlatformNeed,
    labels: Vec<String>,
    nodes: u32,
}

impl fmt::Display for NoRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut needs = Vec::new();
        match self.need {
            PlatformNeed::Anywhere => {}
            PlatformNeed::BuildFor(platform) => needs.push(format!("builds for {platform}")),
            PlatformNeed::RunOn(platform) => needs.push(format!("runs {platform} programs")),
        }
        if !self.labels.is_empty() {
            needs.push(format!("has the labels `{}`", self.labels.join("`, `")));
        }
        if self.nodes > 1 {
            needs.push(format!("has {} nodes", self.nodes));
        }
        write!(f, "no runner {}", needs.join(" and "))
    }
}

/// The runners that one run may use.
#[derive(Debug, Clone)]
pub struct Fleet {
    pub runners: Vec<RunnerSettings>,
    /// The platform of this machine.
    pub host: Platform,
}

impl Fleet {
    /// With no runner listed, this machine is the only one. `host_labels` go to the runners on this machine.
    pub fn new(listed: &[RunnerSettings], host: Platform, host_labels: &[String]) -> Self {
        let mut runners = listed.to_vec();
        if runners.is_empty() {
            runners.push(RunnerSettings::default());
        }
        for runner in &mut runners {
            if backends::capabilities(runner).is_this_machine {
                runner.labels.0.extend_from_slice(host_labels);
            }
        }
        Self { runners, host }
    }

    pub fn name(&self, id: RunnerId) -> String {
        self.runners[id.0].name()
    }

    pub(crate) fn capabilities(&self, id: RunnerId) -> RunnerAbilities {
        backends::capabilities(&self.runners[id.0])
    }

    /// Returns the runners that can run `steps`, in the config's order. The list is never empty.
    pub fn runners_for(
        &self,
        steps: &Steps,
        need: PlatformNeed,
    ) -> Result<Vec<RunnerId>, NoRunner> {
        let nodes = steps.resources.nodes.unwrap_or(1);
        let fits = |id: &RunnerId| {
            let labels = &self.runners[id.0].labels;
            self.serves(*id, need, steps.container.is_some())
                && steps.labels.iter().all(|label| labels.contains(label))
                && (nodes <= 1 || self.capabilities(*id).multi_node)
        };
        let fitting: Vec<_> = (0..self.runners.len()).map(RunnerId).filter(fits).collect();
        if fitting.is_empty() {
            return Err(NoRunner {
                need,
                labels: steps.labels.clone(),
                nodes,
            });
        }
        Ok(fitting)
    }

    /// Returns the platform of a runner's machine. That of an ssh host is known only if the config gives it.
    pub(crate) fn platform_of(&self, id: RunnerId) -> Option<Platform> {
        let is_like_this_one = self.capabilities(id).has_host_platform;
        let this_one = is_like_this_one.then(|| this_machine(self.host));
        self.runners[id.0].native.or(this_one)
    }

    fn serves(&self, id: RunnerId, need: PlatformNeed, in_container: bool) -> bool {
        let runner = &self.runners[id.0];
        let builds_for = |platform: Platform| {
            let name = platform.to_string();
            runner.platforms.is_empty()
                || runner
                    .platforms
                    .iter()
                    .any(|pattern| pattern.matches(&name))
        };
        let is_this_machine = self.capabilities(id).is_this_machine;
        let runs = |platform: Platform| {
            self.platform_of(id).is_none_or(|machine| {
                machine.runs(platform) || emulates(machine, platform, in_container, is_this_machine)
            })
        };
        match need {
            PlatformNeed::Anywhere => true,
            PlatformNeed::BuildFor(platform) => builds_for(platform),
            PlatformNeed::RunOn(platform) => builds_for(platform) && runs(platform),
        }
    }
}

const ROSETTA: &str = "/Library/Apple/usr/libexec/oah/libRosettaRuntime";

/// Whether a `machine` can run the programs of another platform, `need`.
///
/// What depends on an installed emulator or C library can be seen only if it `is_this_machine`.
fn emulates(machine: Platform, need: Platform, in_container: bool, is_this_machine: bool) -> bool {
    let has = |path: &str| is_this_machine && Path::new(path).exists();
    match (machine, need) {
        (Platform::Windows(Arch::Aarch64), Platform::Windows(_))
        | (Platform::Windows(Arch::X86_64), Platform::Windows(Arch::I686)) => true,
        (Platform::MacOs(MacArch::Arm64), Platform::MacOs(MacArch::X86_64)) => has(ROSETTA),
        (Platform::Linux(own_arch, own_libc), Platform::Linux(arch, libc)) => {
            let has_processor = arch == own_arch || (own_arch, arch) == (Arch::X86_64, Arch::I686);
            let qemu_name = match arch {
                Arch::I686 => "i386",
                Arch::Armv7l => "arm",
                other => other.as_str(),
            };
            // A container brings its own C library, and the kernel starts qemu if that is registered.
            if in_container {
                has_processor || has(&format!("/proc/sys/fs/binfmt_misc/qemu-{qemu_name}"))
            } else if libc == own_libc {
                has_processor
            } else {
                has_processor
                    && libc == Libc::Musl
                    && has(&format!("/lib/ld-musl-{qemu_name}.so.1"))
            }
        }
        _ => false,
    }
}

/// Returns the platform of this machine, given that of this program, which the machine may be emulating.
fn this_machine(program: Platform) -> Platform {
    match program {
        Platform::Windows(_) if is_windows_on_arm() => Platform::Windows(Arch::Aarch64),
        Platform::MacOs(_) if Path::new(ROSETTA).exists() => Platform::MacOs(MacArch::Arm64),
        other => other,
    }
}

/// An emulated process is given another `PROCESSOR_ARCHITECTURE` than the machine's, but the same identifier.
fn is_windows_on_arm() -> bool {
    std::env::var("PROCESSOR_IDENTIFIER").is_ok_and(|name| name.starts_with("ARM"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::BuildSettings;

    fn fleet(host_labels: &[String]) -> Fleet {
        let tables = [
            "kind = 'local'",
            "kind = 'ssh'\nhost = 'box'\nplatforms = 'windows-*'",
            "kind = 'slurm'\nlabels = 'gpu'\nplatforms = 'linux-*'",
        ];
        let runners = tables.map(|table| toml::from_str(table).unwrap());
        Fleet::new(&runners, platform("linux-x86_64"), host_labels)
    }

    fn platform(name: &str) -> Platform {
        name.parse().unwrap()
    }

    fn chosen(fleet: &Fleet, build: &str, need: PlatformNeed) -> String {
        let steps = toml::from_str::<BuildSettings>(build).unwrap().steps();
        match fleet.runners_for(&steps, need) {
            Ok(ids) => Vec::from_iter(ids.into_iter().map(|id| fleet.name(id))).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn this_machine_can_cross_compile_but_cannot_test_the_result() {
        let windows = platform("windows-x86_64");
        assert_eq!(
            chosen(&fleet(&[]), "", PlatformNeed::BuildFor(windows)),
            "local ssh"
        );
        assert_eq!(chosen(&fleet(&[]), "", PlatformNeed::RunOn(windows)), "ssh");
    }

    #[test]
    fn labels_from_the_command_line_go_only_to_this_machine() {
        let fleet = fleet(&["big".into()]);
        assert_eq!(
            chosen(&fleet, "labels = 'big'", PlatformNeed::Anywhere),
            "local"
        );
        assert_eq!(
            chosen(&fleet, "labels = 'gpu'", PlatformNeed::Anywhere),
            "slurm"
        );
    }

    #[test]
    fn the_error_names_all_that_the_steps_need() {
        let build = "labels = 'gpu'\nresources.nodes = 2";
        assert_eq!(
            chosen(
                &fleet(&[]),
                build,
                PlatformNeed::RunOn(platform("macos-arm64"))
            ),
            "no runner runs macos-arm64 programs and has the labels `gpu` and has 2 nodes"
        );
    }

    #[test]
    fn a_machine_runs_what_its_processor_or_its_system_can() {
        for (machine, need, in_container, expected) in [
            ("windows-arm64", "windows-x86_64", false, true),
            ("windows-x86_64", "windows-x86", false, true),
            ("windows-x86_64", "windows-arm64", false, false),
            ("linux-x86_64", "linux-i686", false, true),
            ("linux-x86_64", "linux-musl-x86_64", true, true),
            ("linux-x86_64", "linux-musl-x86_64", false, false),
            ("linux-x86_64", "linux-aarch64", true, false),
            ("linux-x86_64", "windows-x86_64", true, false),
        ] {
            let [machine, need] = [machine, need].map(|name| name.parse().unwrap());
            let runs = emulates(machine, need, in_container, false);
            assert_eq!(runs, expected, "{need} on {machine}");
        }
    }
}
