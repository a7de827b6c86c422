//! Where NVIDIA's wheels on PyPI put their libraries.

use nightwheel_core::{Os, Requirement};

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
pub(super) fn folders(requirement: &Requirement, library: &str, os: Option<Os>) -> Vec<String> {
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
                folders(&parsed, library, Some(os)).join(" "),
                expected,
                "{requirement}"
            );
        }
    }
}
