//! NVIDIA GPUs: the driver, the NVRTC compiler, cuBLAS, the cache of compiled kernels, and the device that joins them.
//!
//! The libraries are opened at run time, and only when they are first needed.

pub mod bandwidth;
mod blas;
mod cache;
mod clock;
mod compile;
mod context;
mod driver;
mod gpu;
mod library;
mod locate;
mod modules;
mod nvrtc;
mod other_streams;
mod products;
pub mod survey;
mod target;

use std::sync::Arc;

use tl_kernels::Kernel;
use tl_kernels::cuda::{self, Route, Variant};

pub use compile::CompileCounts;
pub use gpu::Gpu;
pub use locate::look_for_wheels_in;
pub use other_streams::OtherStreams;

use nvrtc::Artifact;
use target::{Architecture, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Self-contained CUDA C++.
    Cuda,
    Ptx,
    Cubin,
}

/// The contents of one file for each kernel, for an architecture such as `sm_90`.
///
/// It needs no GPU and no driver, and [`Format::Cuda`] needs no NVRTC. An error is worded for the user.
pub fn emit(kernels: &[Arc<Kernel>], format: Format, arch: &str) -> Result<Vec<Vec<u8>>, String> {
    let architecture: Architecture = arch.parse()?;
    let source = |kernel: &Arc<Kernel>| cuda::source(kernel, architecture.capabilities(), Variant::All).text;
    let sources: Vec<String> = kernels.iter().map(source).collect();
    let artifact = match format {
        Format::Ptx if !sources.is_empty() => Artifact::Ptx,
        Format::Cubin if !sources.is_empty() => Artifact::Cubin,
        _ => return Ok(sources.into_iter().map(String::into_bytes).collect()),
    };
    let batch = Arc::new(Target { architecture, driver_major: None }.find_compiler()?).start(sources, artifact);
    (0..kernels.len()).map(|position| batch.wait(position).map(<[u8]>::to_vec)).collect()
}

/// The routes that a product may take on a large GPU that has tensor cores and cuBLAS.
pub fn routes(kernel: &Kernel) -> Vec<Route> {
    cuda::routes(kernel, cuda::Target::MODERN, products::MAX_SCRATCH_BYTES)
}
