//! What a GPU and its driver ask of NVIDIA's libraries, and the choice of an NVRTC that suits them.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::compile::Compiler;
use super::driver::MIN_MAJOR;
use super::library::Version;
use super::locate::{self, NVRTC};
use super::nvrtc::Nvrtc;

/// The oldest architecture that CUDA 13 supports.
const TURING: Architecture = Architecture(75);
const AMPERE: Architecture = Architecture(80);

/// A compute capability: 90 stands for `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture(pub u32);

impl Architecture {
    pub(super) fn capabilities(self) -> tl_kernels::cuda::Target {
        tl_kernels::cuda::Target { has_tensor_cores: self >= AMPERE }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}

impl FromStr for Architecture {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_prefix("sm_").and_then(|number| number.parse().ok()).filter(|n| (50..1000).contains(n));
        number.map(Self).filter(|architecture| architecture.to_string() == text).ok_or_else(|| {
            format!("`{text}` is not a GPU architecture: write `sm_` and a compute capability, such as sm_80 or sm_90")
        })
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub architecture: Architecture,
    /// `None` if the kernels are only to be written to files.
    pub driver_major: Option<u32>,
}

impl Target {
    pub fn find_compiler(&self) -> Result<Compiler, String> {
        let install = self.install_command();
        let Some(named) = locate::variable("TL_NVRTC").map(PathBuf::from) else {
            return self.first_that_suits(locate::loader_late(&NVRTC)).map_err(|unsuitable| {
                let cause = unsuitable.unwrap_or_else(|| "NVRTC, NVIDIA's kernel compiler, was not found".into());
                format!("{cause}: run `{install}`, or set TL_NVRTC to the folder of a libnvrtc.so that suits")
            });
        };
        self.first_that_suits(locate::at(&NVRTC, &named)).map_err(|unsuitable| {
            let cause = unsuitable.unwrap_or_else(|| format!("there is no libnvrtc.so at {}", named.display()));
            format!("{cause}: correct TL_NVRTC, or unset it and run `{install}`")
        })
    }

    /// The error says what is wrong with each library, if there were any.
    fn first_that_suits(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<Compiler, Option<String>> {
        let (mut tried, mut problems) = (HashSet::new(), Vec::new());
        let real = |path: &Path| if path.is_absolute() { path.canonicalize().ok() } else { None };
        for path in paths.into_iter().filter(|path| real(path).is_none_or(|real| tried.insert(real))) {
            let problem = match Nvrtc::open(&path) {
                Ok(nvrtc) => match self.architecture_for(nvrtc.version, &nvrtc.architectures) {
                    Ok(architecture) => return Ok(Compiler::new(nvrtc, architecture)),
                    Err(problem) => format!("NVRTC {} at {} {problem}", nvrtc.version, path.display()),
                },
                Err(problem) if path.is_absolute() => format!("{} {problem}", path.display()),
                // The system's loader has no library of that name.
                Err(_) => continue,
            };
            problems.push(problem);
        }
        Err((!problems.is_empty()).then(|| problems.join("; ")))
    }

    /// Whether tl and the driver can use a library of this version. The error completes a sentence about it.
    pub fn check_version(&self, version: Version) -> Result<(), String> {
        if version.major < MIN_MAJOR {
            return Err(format!("is too old, since tl needs {MIN_MAJOR} or later"));
        }
        match self.driver_major.filter(|driver| version.major > *driver) {
            Some(driver) => Err(format!("is too new for the driver, which is for CUDA {driver}")),
            None => Ok(()),
        }
    }

    pub fn is_before_turing(&self) -> bool {
        self.architecture < TURING
    }

    pub fn needs_cuda_12(&self) -> bool {
        self.driver_major == Some(MIN_MAJOR) || self.is_before_turing()
    }

    /// What an NVRTC should compile for. The error completes a sentence about it.
    fn architecture_for(&self, version: Version, offered: &[u32]) -> Result<Architecture, String> {
        self.check_version(version)?;
        let wanted = self.architecture;
        // A GPU also runs code for the first architecture of its generation, as sm_89 runs sm_80. The ones in between
        // are not used, since they may be Tegras, whose code runs nowhere else.
        let serves = |offer: u32| offer == wanted.0 || (self.driver_major.is_some() && offer == wanted.0 / 10 * 10);
        offered.iter().copied().filter(|offer| serves(*offer)).max().map(Architecture).ok_or_else(|| {
            if offered.iter().all(|offer| *offer < wanted.0) {
                return format!("is too old for {wanted}");
            }
            let names: Vec<_> = offered.iter().map(|offer| Architecture(*offer).to_string()).collect();
            format!("does not compile for {wanted}, only for {}", names.join(", "))
        })
    }

    fn install_command(&self) -> &'static str {
        if self.needs_cuda_12() {
            "pip install --upgrade nvidia-cuda-nvrtc-cu12"
        } else {
            "pip install --upgrade 'nvidia-cuda-nvrtc==13.*'"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(architecture: u32, driver_major: Option<u32>, nvrtc_major: u32) -> Result<u32, String> {
        let target = Target { architecture: Architecture(architecture), driver_major };
        target.architecture_for(Version { major: nvrtc_major, minor: 0 }, &[75, 80, 87, 90]).map(|chosen| chosen.0)
    }

    #[test]
    fn a_gpu_gets_its_own_architecture_or_the_first_of_its_generation() {
        assert_eq!(choice(87, Some(13), 12), Ok(87));
        assert_eq!(choice(89, Some(13), 13), Ok(80));
    }

    #[test]
    fn a_file_gets_exactly_its_architecture() {
        assert_eq!(choice(87, None, 13), Ok(87));
        assert_eq!(
            choice(89, None, 13).unwrap_err(),
            "does not compile for sm_89, only for sm_75, sm_80, sm_87, sm_90"
        );
    }

    #[test]
    fn an_unsuitable_compiler_is_explained() {
        assert_eq!(choice(90, Some(12), 13).unwrap_err(), "is too new for the driver, which is for CUDA 12");
        assert_eq!(choice(120, Some(13), 12).unwrap_err(), "is too old for sm_120");
        assert_eq!(choice(90, Some(13), 11).unwrap_err(), "is too old, since tl needs 12 or later");
        assert!(choice(70, Some(13), 13).unwrap_err().starts_with("does not compile for sm_70"));
    }

    #[test]
    fn old_drivers_and_old_gpus_are_told_to_get_cuda_12() {
        let command =
            |gpu, driver| Target { architecture: Architecture(gpu), driver_major: Some(driver) }.install_command();
        assert!(command(90, 12).ends_with("-cu12"));
        assert!(command(70, 13).ends_with("-cu12"));
        assert!(command(90, 13).contains("==13.*"));
    }

    #[test]
    fn only_plain_architectures_are_read() {
        assert_eq!("sm_120".parse(), Ok(Architecture(120)));
        for wrong in ["", "90", "sm_", "sm_9", "sm_+90", "sm_090", "sm_90 -G", "compute_90"] {
            assert!(wrong.parse::<Architecture>().is_err(), "{wrong}");
        }
    }
}
