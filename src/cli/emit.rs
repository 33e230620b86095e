//! `tl emit`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use tl_runtime::cuda::{self, Format};
use tl_runtime::device::DeviceId;
use tl_runtime::plan::Plan;

use super::compile::Program;
use super::output::{cannot_write, note, write};
use super::output_files::OutputFiles;
use crate::elaborate::Failure;
use crate::source::{Diagnostic, Sources};

/// Write one file for each GPU kernel of a program; needs no GPU
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl emit model.tl --as cuda --out kernels               CUDA C++ to read
  tl emit model.tl --as ptx --arch sm_80 --out kernels   PTX, made by NVRTC")]
pub struct Emit {
    #[command(flatten)]
    program: Program,
    /// What to write
    #[arg(long = "as", value_name = "FORMAT")]
    format: KernelFormat,
    /// The GPU architecture to compile for
    #[arg(long, default_value = "sm_90", value_parser = architecture)]
    arch: String,
    /// The folder to write to
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum KernelFormat {
    Cuda,
    Ptx,
    Cubin,
}

impl KernelFormat {
    fn extension(self) -> &'static str {
        match self {
            Self::Cuda => "cu",
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
        }
    }
}

impl Emit {
    pub fn execute(&self, sources: &mut Sources) -> Result<(), Failure> {
        let file = self.program.read(sources)?;
        let outputs = OutputFiles::reserve(self.old_kernel_files().map(|path| ("--out", path)));
        let (function, _) = outputs.compile(&self.program, file, sources, false)?;
        Ok(self.write_kernels(&function.lower(sources)?.plan)?)
    }

    /// The files in the folder that are named as kernels are, and so may be overwritten.
    fn old_kernel_files(&self) -> impl Iterator<Item = PathBuf> {
        let ending = format!(".{}", self.format.extension());
        let number = move |name: &str| name.strip_prefix('k')?.strip_suffix(&ending)?.parse::<usize>().ok();
        let entries = fs::read_dir(&self.out).into_iter().flatten().flatten();
        entries.filter(move |entry| number(&entry.file_name().to_string_lossy()).is_some()).map(|entry| entry.path())
    }

    /// Files are named after the kernels in `tl ir`.
    fn write_kernels(&self, plan: &Plan) -> Result<(), Diagnostic> {
        let positions = gpu_kernels(plan);
        if positions.is_empty() {
            note("this program has no GPU kernels; `--device cuda` puts the work that has no annotation on the GPU");
        }
        let kernels: Vec<_> = positions.iter().map(|&position| plan.kernels[position].clone()).collect();
        let extension = self.format.extension();
        let format = match self.format {
            KernelFormat::Cuda => Format::Cuda,
            KernelFormat::Ptx => Format::Ptx,
            KernelFormat::Cubin => Format::Cubin,
        };
        let files = cuda::emit(&kernels, format, &self.arch).map_err(Diagnostic::error)?;
        fs::create_dir_all(&self.out).map_err(|cause| cannot_write(&self.out, &cause))?;
        let mut named = positions.iter().map(|position| self.out.join(format!("k{position}.{extension}"))).zip(files);
        named.try_for_each(|(path, contents)| write(&path, &contents))
    }
}

/// The positions in the plan's kernels of the kernels that run on a GPU.
pub fn gpu_kernels(plan: &Plan) -> BTreeSet<usize> {
    plan.launches.iter().filter(|launch| launch.device != DeviceId::Cpu).map(|launch| launch.kernel).collect()
}

/// Validates `--arch` by emitting an empty list of kernels, which checks only the name.
fn architecture(text: &str) -> Result<String, String> {
    cuda::emit(&[], Format::Cuda, text).map(|_| text.to_owned())
}
