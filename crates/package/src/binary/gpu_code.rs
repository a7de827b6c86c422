//! The GPU architectures that CUDA code is compiled for.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::ParseError;

/// The target of a piece of CUDA code, such as `sm_90a` or `compute_90`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuCode {
    /// Whether it is PTX (`compute_90`), which the driver compiles on first use, and not machine code (`sm_90`).
    pub ptx: bool,
    /// The compute capability without its dot: `86` for 8.6.
    pub number: u32,
    /// `a` if the code is for this architecture only, or `f` if it is for this family only.
    pub suffix: Option<char>,
}

impl GpuCode {
    /// Whether a GPU of this compute capability, such as `86`, can run the code.
    ///
    /// PTX runs on every later GPU, and machine code only on later ones of the same major version.
    pub fn runs_on(self, gpu: u32) -> bool {
        match self.suffix {
            Some('a') => self.number == gpu,
            None if self.ptx => self.number <= gpu,
            _ => self.number <= gpu && self.number / 10 == gpu / 10,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let ptx = text.starts_with("compute");
        let rest = text.strip_prefix(if ptx { "compute" } else { "sm" })?;
        let rest = rest.strip_prefix('_').unwrap_or(rest);
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        Some(Self {
            ptx,
            number: digits.parse().ok()?,
            suffix: rest[digits.len()..].chars().next(),
        })
    }
}

impl FromStr for GpuCode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let fix = "write one like `sm_75` or `compute_90`";
        Self::parse(text).ok_or_else(|| ParseError::new(text, "a GPU architecture", fix))
    }
}

impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.ptx { "compute" } else { "sm" };
        write!(f, "{kind}_{}", self.number)?;
        if let Some(suffix) = self.suffix {
            write!(f, "{suffix}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_that_run(code: &str) -> Vec<u32> {
        let code: GpuCode = code.parse().unwrap();
        let mut gpus = vec![75, 80, 86, 90, 100, 103];
        gpus.retain(|gpu| code.runs_on(*gpu));
        gpus
    }

    #[test]
    fn machine_code_stays_in_its_major_version_and_ptx_does_not() {
        assert_eq!(gpus_that_run("sm_80"), [80, 86]);
        assert_eq!(gpus_that_run("compute_86"), [86, 90, 100, 103]);
    }

    #[test]
    fn a_suffix_limits_code_to_one_architecture_or_family() {
        assert_eq!(gpus_that_run("sm100a"), [100]);
        assert_eq!(gpus_that_run("compute_100f"), [100, 103]);
    }
}
