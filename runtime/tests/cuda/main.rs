//! The CUDA back end, with real NVRTC, on the simulated GPUs of `tests/cuda-sim`.

mod attention;
mod blas;
mod cache;
mod device;
mod embedding;
mod emit;
mod kernels;
mod maps;
mod opening;
mod products;
mod rows;
mod support;
