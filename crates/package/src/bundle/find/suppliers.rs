//! The libraries that are never bundled, because a driver, Python or a required wheel, such as one of NVIDIA's, supplies them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use nightwheel_core::{Os, Platform, ProjectName, Requirement, WheelName};
use pep508_rs::MarkerTree;
use regex::Regex;

use crate::archive::{base_name, open_zip, parent};
use crate::bundle::error::Error;
use crate::bundle::machine::Machine;
use crate::bundle::sbom;
use crate::facts::Facts;
use crate::loader::layout::{Layout, ROOT, is_below};

/// A regular expression for how the names of the GPU driver's libraries start. Python's `re` reads it too.
pub const GPU_DRIVER_LIBRARIES: &str = r"lib(cuda|nvcuvid|nvoptix|cudadebugger)\.so|libnvidia-|(nvcuda|nvml|nvcuvid|nvapi(64)?|nvencodeapi(64)?|nvofapi(64)?)\.dll";

/// Whether a library belongs to the GPU driver or to Python. A copy would not match the one on the user's machine.
pub fn is_drivers_or_pythons(library: &str) -> bool {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| starting_with(GPU_DRIVER_LIBRARIES));
    NAMES.is_match(library) || is_pythons(library)
}

pub(crate) fn is_pythons(library: &str) -> bool {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        starting_with(r"lib(python|pypy)[0-9]|python[0-9]+t?\.dll|Python[3T]?\.framework/")
    });
    NAMES.is_match(library)
}

fn starting_with(names: &str) -> Regex {
    Regex::new(&format!("(?i)(^|/)({names})")).expect("the pattern is valid")
}

/// The wheels that a wheel requires, and what is known of their libraries.
pub(crate) struct Dependencies {
    os: Option<Os>,
    requirements: Vec<Requirement>,
    /// The installed folder of each file of the required wheels that are at hand, by its name in lower case.
    folder_of_file: HashMap<String, String>,
}

impl Dependencies {
    pub(crate) fn of(facts: &Facts, platform: Platform, peers: &[PathBuf]) -> Result<Self, Error> {
        let fields = facts.dist_headers("METADATA").filter(|_| facts.is_wheel());
        let fields = fields.map(|it| it.all("Requires-Dist")).unwrap_or_default();
        let requirements = fields.iter().flat_map(|field| Requirement::parse(field));
        let mut dependencies = Self {
            os: platform.os(),
            requirements: requirements
                .filter(|it| may_apply(it, platform.os()))
                .collect(),
            folder_of_file: HashMap::new(),
        };
        for peer in peers {
            let fits = |own: Platform| own.runs(platform) || platform.runs(own);
            if let Ok(name) = peer
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .parse::<WheelName>()
                && dependencies.includes(&name.project)
                && name
                    .platforms
                    .iter()
                    .any(|tag| tag.platform().is_none_or(fits))
            {
                let layout = Layout::Wheel { stem: name.stem() };
                for member in open_zip(peer)?.file_names().flatten() {
                    let path = layout.installed(&member);
                    if is_below(&path, ROOT) {
                        let folder = dependencies
                            .folder_of_file
                            .entry(base_name(&path).to_lowercase());
                        folder.or_insert_with(|| parent(&path).to_owned());
                    }
                }
            }
        }
        Ok(dependencies)
    }

    fn includes(&self, project: &ProjectName) -> bool {
        self.requirements.iter().any(|it| it.project == *project)
    }

    /// Returns the installed folders in which a required wheel may have the library of this file name.
    pub(crate) fn folders_with(&self, library: &str) -> Vec<String> {
        if let Some(folder) = self.folder_of_file.get(&library.to_lowercase()) {
            return vec![folder.clone()];
        }
        let folders = self
            .requirements
            .iter()
            .flat_map(|it| nvidia_folders(it, library, self.os));
        folders.map(|folder| format!("{ROOT}/{folder}")).collect()
    }

    /// Returns the installed path of a path on the build machine, if it is in the `site-packages` folder that is named after a required project.
    pub(crate) fn installed_path_of(&self, path: &str) -> Option<String> {
        let inside = in_site_packages(path)?;
        let top = inside.split('/').next()?.trim_end_matches(".libs");
        self.includes(&top.parse().ok()?)
            .then(|| format!("{ROOT}/{inside}"))
    }

    /// Returns the installed folder of a library on the machine, if a required wheel put it there.
    pub(crate) fn folder_of(
        &self,
        library: &str,
        machine: &dyn Machine,
    ) -> Result<Option<String>, Error> {
        let Some(inside) = in_site_packages(library).filter(|_| !self.requirements.is_empty())
        else {
            return Ok(None);
        };
        // A project's folder may have another name, as `tvm_ffi` of `apache-tvm-ffi` has.
        let is_required = self.installed_path_of(library).is_some()
            || sbom::owners_of(&[library], machine)?
                .values()
                .any(|owner| owner.name.parse().is_ok_and(|name| self.includes(&name)));
        Ok(is_required.then(|| parent(&format!("{ROOT}/{inside}")).to_owned()))
    }
}

fn in_site_packages(path: &str) -> Option<&str> {
    let (_, inside) = path
        .rsplit_once("/site-packages/")
        .or_else(|| path.rsplit_once("/dist-packages/"))?;
    Some(inside)
}

/// Whether a requirement can hold on this system. One that depends on an extra can.
fn may_apply(requirement: &Requirement, os: Option<Os>) -> bool {
    let system = match os {
        Some(Os::Windows) => {
            "sys_platform == 'win32' and platform_system == 'Windows' and os_name == 'nt'"
        }
        Some(Os::MacOs) => {
            "sys_platform == 'darwin' and platform_system == 'Darwin' and os_name == 'posix'"
        }
        _ => "sys_platform == 'linux' and platform_system == 'Linux' and os_name == 'posix'",
    };
    !system
        .parse::<MarkerTree>()
        .is_ok_and(|system| requirement.marker().is_disjoint(&system))
}

/// A wheel's name between `nvidia-` and the CUDA version, its extra in `cuda-toolkit`, and how its libraries' names start.
const COMPONENTS: [(&str, &str, &[&str]); 18] = [
    ("cublas", "cublas", &["cublas", "nvblas"]),
    (
        "cuda-cupti",
        "cupti",
        &["cupti", "nvperf", "checkpoint", "pcsampling"],
    ),
    ("cuda-nvrtc", "nvrtc", &["nvrtc"]),
    ("cuda-runtime", "cudart", &["cudart"]),
    ("cudnn", "", &["cudnn"]),
    ("cufft", "cufft", &["cufft"]),
    ("cufile", "cufile", &["cufile"]),
    ("curand", "curand", &["curand"]),
    ("cusolver", "cusolver", &["cusolver"]),
    // This goes before `cusparse`, with which it starts.
    ("cusparselt", "", &["cusparselt"]),
    ("cusparse", "cusparse", &["cusparse"]),
    ("nccl", "", &["nccl"]),
    ("npp", "npp", &["npp"]),
    ("nvfatbin", "nvfatbin", &["nvfatbin"]),
    ("nvjitlink", "nvjitlink", &["nvjitlink"]),
    ("nvjpeg", "nvjpeg", &["nvjpeg"]),
    ("nvshmem", "", &["nvshmem"]),
    ("nvtx", "nvtx", &["nvtoolsext", "nvtx3"]),
];

/// Returns the folders of `site-packages` in which `requirement` may have the library with this file name.
///
/// Up to CUDA 12, each wheel has a folder of its own, and ends in the CUDA version: `nvidia-cublas-cu12`. From 13 on, the
/// toolkit's wheels have no such ending, and share one folder.
pub(crate) fn nvidia_folders(
    requirement: &Requirement,
    library: &str,
    os: Option<Os>,
) -> Vec<String> {
    let library = library.to_ascii_lowercase();
    let stem = library.strip_prefix("lib").unwrap_or(&library);
    let has_library = |(_, _, starts): &&(&str, &str, &[&str])| {
        starts.iter().any(|start| stem.starts_with(start))
    };
    let Some((component, extra, _)) = COMPONENTS.iter().find(has_library) else {
        return Vec::new();
    };
    let (own, shared) = if os == Some(Os::Windows) {
        ("bin", "bin/x86_64")
    } else {
        ("lib", "lib")
    };
    let own = format!("nvidia/{}/{own}", component.replace('-', "_"));
    let shared = format!("nvidia/cu13/{shared}");

    let project = requirement.project.as_str();
    let ending = project
        .strip_prefix("nvidia-")
        .and_then(|rest| rest.strip_prefix(component));
    let has_extra = || {
        requirement
            .extras
            .iter()
            .any(|it| [*extra, "all"].contains(&it.as_ref()))
    };
    match ending {
        Some("") => vec![shared],
        Some(ending) if ending.starts_with("-cu") => vec![own],
        _ if project == "cuda-toolkit" && !extra.is_empty() && has_extra() => vec![shared, own],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_and_python_are_told_from_libraries_with_like_names() {
        for name in [
            "libcuda.so.1",
            "libnvidia-ml.so.1",
            "NVCUDA.dll",
            "libpython3.11.so.1.0",
            "python313t.dll",
            "/Library/Frameworks/Python.framework/Versions/3.12/Python",
        ] {
            assert!(is_drivers_or_pythons(name), "{name}");
        }
        for name in [
            "libcudart.so.12",
            "libboost_python311.so",
            "libtorch_python.so",
            "pythoncom311.dll",
        ] {
            assert!(!is_drivers_or_pythons(name), "{name}");
        }
    }

    #[test]
    fn a_library_is_where_its_wheel_puts_it() {
        for (requirement, library, os, expected) in [
            (
                "nvidia-cublas-cu12",
                "libcublasLt.so.12",
                Os::Linux,
                "nvidia/cublas/lib",
            ),
            (
                "nvidia-cuda-runtime-cu12",
                "cudart64_12.dll",
                Os::Windows,
                "nvidia/cuda_runtime/bin",
            ),
            (
                "nvidia-cublas==13.*",
                "libcublas.so.13",
                Os::Linux,
                "nvidia/cu13/lib",
            ),
            (
                "nvidia-cublas",
                "cublas64_13.dll",
                Os::Windows,
                "nvidia/cu13/bin/x86_64",
            ),
            (
                "nvidia-cudnn-cu13",
                "libcudnn.so.9",
                Os::Linux,
                "nvidia/cudnn/lib",
            ),
            (
                "cuda-toolkit[cufft]",
                "libcufft.so.12",
                Os::Linux,
                "nvidia/cu13/lib nvidia/cufft/lib",
            ),
            ("cuda-toolkit[cufft]", "libcublas.so.13", Os::Linux, ""),
            ("nvidia-cusparse-cu12", "libcusparseLt.so.0", Os::Linux, ""),
            ("nvidia-cusparselt-cu12", "libcusparse.so.12", Os::Linux, ""),
        ] {
            let parsed = Requirement::parse(requirement).unwrap();
            assert_eq!(
                nvidia_folders(&parsed, library, Some(os)).join(" "),
                expected,
                "{requirement}"
            );
        }
    }
}
