//! The command line.

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum};
use tl_runtime::GpuPolicy;
use tl_runtime::cuda::Format;
use tl_runtime::device::DeviceId;

use super::compile::ELABORATE;
use crate::passes::PIPELINE;

/// A small language for tensor programs that plans its own copies between CPU and GPU
#[derive(Parser)]
#[command(name = "tl", version)]
pub enum Command {
    /// Compile a program and run it
    Run {
        #[command(flatten)]
        program: Program,
        /// Write what the run did as JSON: copies, waits, kernels and peaks of memory
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
    },
    /// Compile a program without running it
    Check(Program),
    /// Print a program's intermediate representation
    Ir {
        #[command(flatten)]
        program: Program,
        /// Stop after this pass instead of the last
        #[arg(long, value_name = "PASS", value_parser = stage_names())]
        after: Option<String>,
    },
    /// Write one file for each GPU kernel of a program; needs no GPU
    Emit {
        #[command(flatten)]
        program: Program,
        /// What to write
        #[arg(long = "as", value_name = "FORMAT")]
        format: KernelFormat,
        /// The GPU architecture to compile for
        #[arg(long, default_value = "sm_90", value_parser = architecture)]
        arch: String,
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

#[derive(Args)]
pub struct Program {
    /// The program's source; `-` reads standard input
    pub file: PathBuf,
    /// Values for the program's `arg` calls
    #[arg(value_name = "NAME=VALUE", value_parser = named_value)]
    pub values: Vec<(String, String)>,
    /// Where tensors without an annotation are: cpu, cuda, cuda:N, or auto for cuda where a GPU works
    #[arg(long, env = "TL_DEVICE", default_value = "cpu", value_parser = default_device)]
    pub device: DefaultDevice,
    /// What to do about the parts that are meant for a GPU
    #[arg(long, env = "TL_GPU", default_value = "auto")]
    pub gpu: Gpu,
    /// How many threads CPU kernels may use [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroU16>,
    /// The seed for random numbers, until the program calls `seed`
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub seed: i64,
}

#[derive(Clone, Copy)]
pub enum DefaultDevice {
    Auto,
    Fixed(DeviceId),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Gpu {
    /// Run the parts for a missing GPU on the CPU, and say so
    Auto,
    /// Fail if a GPU is missing, with the cause
    Require,
    /// Run them on the CPU, silently
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KernelFormat {
    Cuda,
    Ptx,
    Cubin,
}

impl From<Gpu> for GpuPolicy {
    fn from(gpu: Gpu) -> Self {
        match gpu {
            Gpu::Auto => Self::Auto,
            Gpu::Require => Self::Require,
            Gpu::Off => Self::Off,
        }
    }
}

impl KernelFormat {
    pub fn with_extension(self) -> (Format, &'static str) {
        match self {
            Self::Cuda => (Format::Cuda, "cu"),
            Self::Ptx => (Format::Ptx, "ptx"),
            Self::Cubin => (Format::Cubin, "cubin"),
        }
    }
}

fn stage_names() -> PossibleValuesParser {
    PossibleValuesParser::new([ELABORATE].into_iter().chain(PIPELINE.iter().map(|pass| pass.name)))
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, `=` and a value, as in `steps=200`")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn default_device(text: &str) -> Result<DefaultDevice, &'static str> {
    let ordinal = text.strip_prefix("cuda:").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    match (text, ordinal.and_then(|digits| digits.parse().ok())) {
        ("auto", _) => Ok(DefaultDevice::Auto),
        ("cpu", _) => Ok(DefaultDevice::Fixed(DeviceId::Cpu)),
        ("cuda", _) => Ok(DefaultDevice::Fixed(DeviceId::Cuda(0))),
        (_, Some(ordinal)) => Ok(DefaultDevice::Fixed(DeviceId::Cuda(ordinal))),
        _ => Err("write cpu, cuda, auto, or cuda:N with the number of a GPU"),
    }
}

/// Emitting no kernels checks the name and nothing else.
fn architecture(text: &str) -> Result<String, String> {
    tl_runtime::cuda::emit(&[], Format::Cuda, text).map(|_| text.to_owned())
}
