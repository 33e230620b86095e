//! The CUDA back end, with real NVRTC, on the simulated GPUs of `tests/cuda-sim`.

mod cache;
mod device;
mod emit;
mod kernels;
mod opening;
mod support;
