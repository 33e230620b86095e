//! The first part of the doctor's output: the machine, NVIDIA's libraries, and whether they fit together.

use std::collections::BTreeSet;
use std::env::{self, consts};

use tl_kernels::cpu::Level;
use tl_runtime::cuda::survey::{self, Architecture};
use tl_runtime::readable_bytes;

use super::sheet::Sheet;
use super::system::System;
use crate::cli::flags::core_count;
use crate::elaborate::Failure;

/// The environment variables that affect tl or its search for libraries. None may hold a secret, since the output is
/// pasted into bug reports.
const VARIABLES: [&str; 12] = [
    "TL_DEVICE",
    "TL_GPU",
    "TL_NVRTC",
    "TL_CUBLAS",
    "TL_CACHE_DIR",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_HOME",
    "CUDA_PATH",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
];

pub fn host(sheet: &Sheet, system: &System) -> Result<(), Failure> {
    let list = |parts: &[&str]| parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
    let build = if cfg!(debug_assertions) { "a debug build, which is slow" } else { "" };
    let memory = system.memory_bytes.map(|bytes| format!("{} of memory", readable_bytes(bytes))).unwrap_or_default();
    let threads = format!("{} thread{}", core_count(), if core_count() == 1 { "" } else { "s" });
    sheet.row("tl", list(&[env!("CARGO_PKG_VERSION"), build]))?;
    sheet.row("system", list(&[&format!("{} {}", consts::ARCH, consts::OS), &system.name, &system.kernel, &memory]))?;
    sheet.row("CPU", list(&[&system.processor, Level::best().name(), &threads]))?;
    let settings = VARIABLES.iter().filter_map(|name| Some(format!("{name}={}\n", env::var_os(name)?.display())));
    let settings: String = settings.collect();
    sheet.row("settings", if settings.is_empty() { "none" } else { &settings })
}

/// Gives the ordinals of the GPUs that tl can use.
pub fn cuda(sheet: &mut Sheet, system: &System) -> Result<Vec<u32>, Failure> {
    if !cfg!(target_os = "linux") {
        sheet.row("driver", "tl uses GPUs only on Linux")?;
        return Ok(Vec::new());
    }
    let mut gpus = Vec::new();
    for ordinal in 0..driver(sheet, system)? {
        let name = format!("cuda({ordinal})");
        match survey::card(ordinal) {
            Ok(card) => {
                sheet
                    .row(&name, format_args!("{}, {}, {}", card.name, card.architecture, readable_bytes(card.bytes)))?;
                gpus.push((ordinal, card.architecture));
            }
            Err(cause) => sheet.problem(&name, cause)?,
        }
    }
    let oldest = gpus.iter().map(|(_, architecture)| *architecture).min();
    if oldest.is_none() {
        libraries_without_a_gpu(sheet)?;
        return Ok(Vec::new());
    }
    // GPUs of different generations may need different versions.
    for architecture in gpus.iter().map(|(_, architecture)| *architecture).collect::<BTreeSet<_>>() {
        if !nvrtc(sheet, architecture)? {
            gpus.retain(|(_, other)| *other != architecture);
        }
    }
    match survey::cublas(oldest) {
        Ok(cublas) => sheet.row("cuBLAS", format_args!("{cublas}\nsuits the driver"))?,
        Err(cause) => sheet.row("cuBLAS", cause)?,
    }
    match survey::cache_folder() {
        Ok(folder) => sheet.row("cache", folder.display())?,
        Err(cause) => {
            sheet.row("cache", format_args!("{cause}\nso each run compiles its kernels: set TL_CACHE_DIR"))?
        }
    }
    Ok(gpus.into_iter().map(|(ordinal, _)| ordinal).collect())
}

/// Describes the driver, and gives the number of GPUs that it sees.
fn driver(sheet: &mut Sheet, system: &System) -> Result<u32, Failure> {
    let advice = system.driver_advice();
    let Some(driver) = survey::driver() else {
        match system.has_nvidia_card {
            true => sheet.problem("driver", format_args!("this machine has an NVIDIA GPU, but no driver\n{advice}"))?,
            false => sheet.row("driver", format_args!("none; if this machine has an NVIDIA GPU,\n{advice}"))?,
        }
        return Ok(0);
    };
    sheet.row("driver", format_args!("for CUDA {driver}"))?;
    if !system.module_version.is_empty() {
        sheet.row("", format_args!("its kernel module is {}", system.module_version))?;
    }
    survey::gpu_count().or_else(|cause| {
        sheet.problem("", cause)?;
        if survey::is_too_old(&driver) {
            sheet.row("", advice)?;
        }
        Ok(0)
    })
}

/// Describes the NVRTC for this architecture, and says whether it works.
fn nvrtc(sheet: &mut Sheet, architecture: Architecture) -> Result<bool, Failure> {
    let found = survey::nvrtc(Some(architecture));
    match &found {
        Ok(nvrtc) => sheet.row("NVRTC", format_args!("{nvrtc}\nsuits the driver, and compiles for {architecture}")),
        Err(cause) => sheet.problem("NVRTC", cause),
    }?;
    Ok(found.is_ok())
}

/// Describes NVRTC and cuBLAS. Without a GPU a missing library is no problem, and any version will do.
fn libraries_without_a_gpu(sheet: &Sheet) -> Result<(), Failure> {
    let libraries = [("NVRTC", survey::nvrtc(None), "a GPU and `tl emit`"), ("cuBLAS", survey::cublas(None), "a GPU")];
    libraries.into_iter().try_for_each(|(name, found, users)| match found {
        Ok(library) => sheet.row(name, library),
        Err(cause) => sheet.row(name, format_args!("{cause}\nonly {users} would use it")),
    })
}
