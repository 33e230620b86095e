//! cuBLAS: finding it, and queueing a product with it. When it fails, tl's own kernels take over.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr;

use cudarc::cublas::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F};
use cudarc::cublas::sys::libraryPropertyType_t::{MAJOR_VERSION, MINOR_VERSION};
use cudarc::cublas::sys::{cublasGemmAlgo_t, cublasHandle_t, cublasMath_t, cublasOperation_t, cudaDataType};
use cudarc::driver::sys::CUstream;
use tl_kernels::DType;
use tl_kernels::cuda::{Gemm, Matrices};

use super::driver::MIN_MAJOR;
use super::library::{self, Status, Version, call_declared, symbols};
use super::locate::{self, CUBLAS};
use super::target::{Architecture, Target};

symbols! {
    cublasGetProperty cublasCreate_v2 cublasDestroy_v2 cublasSetStream_v2 cublasSetMathMode cublasGemmStridedBatchedEx
}

/// Calls a function of `cudarc::cublas::sys`, and says whether it succeeded.
macro_rules! call {
    ($($call:tt)*) => { call_declared!(cublas, $($call)*) == Status::SUCCESS };
}

/// The default mode, which uses tensor cores for halves but does not round f32 to TF32, with the flag that keeps
/// partial sums out of half precision.
const MATH_MODE: cublasMath_t = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;

const BLACKWELL: Architecture = Architecture(100);

pub struct Cublas {
    /// A bare name, if it was the system's loader that found it.
    pub path: PathBuf,
    pub version: Version,
    symbols: Symbols,
}

impl Cublas {
    /// The one that `TL_CUBLAS` names, or else the first that suits the GPU and its driver. The error is worded for the
    /// user.
    pub fn find(target: Target) -> Result<Self, String> {
        let package = if target.needs_cuda_12() { "nvidia-cublas-cu12" } else { "'nvidia-cublas==13.*'" };
        let until = "large products use tl's own kernels until you";
        let Some(named) = locate::variable("TL_CUBLAS").map(PathBuf::from) else {
            return Self::first_that_suits(target, locate::loader_first(&CUBLAS)).map_err(|unsuitable| {
                let cause = unsuitable.unwrap_or_else(|| "cuBLAS was not found".into());
                format!("{cause}: {until} run `pip install --upgrade {package}`")
            });
        };
        Self::first_that_suits(target, locate::at(&CUBLAS, &named)).map_err(|unsuitable| {
            let cause = unsuitable.unwrap_or_else(|| format!("there is no libcublas.so at {}", named.display()));
            format!("{cause}: {until} correct TL_CUBLAS, or unset it")
        })
    }

    /// The error says what is wrong with the first library, if there was any.
    fn first_that_suits(target: Target, paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, Option<String>> {
        let mut unsuitable = None;
        for path in paths {
            let problem = match Self::open(&path) {
                Ok(cublas) => match check_version(target, cublas.version) {
                    Ok(()) => return Ok(cublas),
                    Err(problem) => format!("is cuBLAS {}, which {problem}", cublas.version),
                },
                Err(problem) if path.is_absolute() => problem,
                // The system's loader has no library of that name.
                Err(_) => continue,
            };
            unsuitable.get_or_insert(format!("{} {problem}", path.display()));
        }
        Err(unsuitable)
    }

    fn open(path: &Path) -> Result<Self, String> {
        let library = library::open(path)?;
        let symbols = Symbols::find(&library)?;
        let [major, minor] = [MAJOR_VERSION, MINOR_VERSION].map(|property| {
            let mut part = 0;
            // SAFETY: it writes one int, and needs no handle.
            unsafe { call_declared!(cublas, symbols, cublasGetProperty(property, &mut part)) };
            part.unsigned_abs()
        });
        Ok(Self { path: path.into(), version: Version { major, minor }, symbols })
    }

    /// Starts it on a stream of the current context, which must be current whenever the result is used or dropped.
    pub fn start(self, stream: CUstream) -> Option<Blas> {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle.
        let is_created = unsafe { call!(self.symbols, cublasCreate_v2(&mut handle)) };
        let blas = is_created.then(|| Blas { symbols: self.symbols, handle })?;
        // SAFETY: the handle and the stream are alive.
        let is_ready = unsafe {
            call!(blas.symbols, cublasSetStream_v2(handle, stream.cast()))
                && call!(blas.symbols, cublasSetMathMode(handle, MATH_MODE))
        };
        is_ready.then_some(blas)
    }
}

/// Whether cuBLAS of this version has kernels for the GPU. The error completes a sentence about it.
fn check_version(target: Target, version: Version) -> Result<(), String> {
    target.check_version(version)?;
    let architecture = target.architecture;
    match version {
        Version { major, .. } if major > MIN_MAJOR && target.is_before_turing() => {
            Err(format!("is too new for {architecture}"))
        }
        Version { major: 12, minor: ..8 } if architecture >= BLACKWELL => Err(format!("is too old for {architecture}")),
        _ => Ok(()),
    }
}

/// A cuBLAS handle that queues its work on one stream.
pub struct Blas {
    symbols: Symbols,
    handle: cublasHandle_t,
}

impl Blas {
    /// Says whether the product was queued.
    ///
    /// # Safety
    /// The matrices lie in the GPU's memory, and stay there until the product has run.
    pub unsafe fn multiply(&self, &Gemm { sizes: [m, n, k], batch, a, b, c }: &Gemm) -> bool {
        let (compute, [one, zero]): (_, [*const c_void; 2]) = match a.dtype {
            DType::F64 => (CUBLAS_COMPUTE_64F, [&1.0_f64, &0.0].map(|scale| ptr::from_ref(scale).cast())),
            _ => (CUBLAS_COMPUTE_32F, [&1.0_f32, &0.0].map(|scale| ptr::from_ref(scale).cast())),
        };
        // SAFETY: the caller vouches for the matrices, and the scales are static and of the sums' type.
        #[rustfmt::skip]
        let is_queued = unsafe {
            call!(self.symbols, cublasGemmStridedBatchedEx(
                self.handle, operation(a), operation(b), m, n, k,
                one, a.address as *const c_void, data_type(a), a.leading, a.stride,
                b.address as *const c_void, data_type(b), b.leading, b.stride,
                zero, c.address as *mut c_void, data_type(c), c.leading, c.stride,
                batch, compute, cublasGemmAlgo_t::CUBLAS_GEMM_DFALT,
            ))
        };
        is_queued
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { call_declared!(cublas, self.symbols, cublasDestroy_v2(self.handle)) };
    }
}

fn operation(matrices: Matrices) -> cublasOperation_t {
    if matrices.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
}

fn data_type(matrices: Matrices) -> cudaDataType {
    match matrices.dtype {
        DType::F32 => cudaDataType::CUDA_R_32F,
        DType::F64 => cudaDataType::CUDA_R_64F,
        DType::F16 => cudaDataType::CUDA_R_16F,
        DType::BF16 => cudaDataType::CUDA_R_16BF,
        _ => unreachable!("only products of floats go to cuBLAS"),
    }
}
