//! cuBLAS: finding it, and queueing a product with it. Nothing depends on it, so its failures are never errors.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use tl_kernels::DType;
use tl_kernels::cuda::{Gemm, Matrices};

use super::driver::{CUstream, MIN_MAJOR};
use super::library::{Resident, Version};
use super::locate::{self, CUBLAS};
use super::target::Target;

type Status = c_int;
type Handle = *mut c_void;
type Scale = *const c_void;

#[rustfmt::skip]
type GemmFunction = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, // Whether A and B are transposed, and m, n and k.
    Scale, u64, c_int, c_int, i64,             // Alpha, and A with its type, leading dimension and stride.
    u64, c_int, c_int, i64,                    // B.
    Scale, u64, c_int, c_int, i64,             // Beta, and C.
    c_int, c_int, c_int,                       // The batch, the type of the sums, and the algorithm.
) -> Status;

/// The default mode, which uses tensor cores for halves but does not round f32 to TF32, with the flag that keeps
/// partial sums out of half precision.
const MATH_MODE: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const DEFAULT_ALGORITHM: c_int = -1;

pub struct Cublas {
    /// A bare name, if it was the system's loader that found it.
    pub path: PathBuf,
    pub version: Version,
    create: unsafe extern "C" fn(*mut Handle) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    set_stream: unsafe extern "C" fn(Handle, CUstream) -> Status,
    set_math_mode: unsafe extern "C" fn(Handle, c_int) -> Status,
    gemm: GemmFunction,
}

impl Cublas {
    /// The first that suits the GPU and its driver. The error is worded for the user.
    pub fn find(target: Target) -> Result<Self, String> {
        let mut unsuitable = None;
        for path in locate::loader_first(&CUBLAS) {
            let problem = match Self::open(&path) {
                Ok(cublas) => match target.takes(cublas.version) {
                    Ok(()) if cublas.version.major > MIN_MAJOR && target.is_before_turing() => {
                        format!("is cuBLAS {}, which is too new for {}", cublas.version, target.architecture)
                    }
                    Ok(()) => return Ok(cublas),
                    Err(problem) => format!("is cuBLAS {}, which {problem}", cublas.version),
                },
                Err(problem) if path.is_absolute() => problem,
                // A bare name was only a guess.
                Err(_) => continue,
            };
            unsuitable.get_or_insert(format!("{} {problem}", path.display()));
        }
        let package = if target.needs_cuda_12() { "nvidia-cublas-cu12" } else { "'nvidia-cublas==13.*'" };
        let cause = unsuitable.unwrap_or_else(|| "cuBLAS was not found".into());
        Err(format!("{cause}: large products use tl's own kernels until you run `pip install {package}`"))
    }

    fn open(path: &Path) -> Result<Self, String> {
        let library = Resident::open(path)?;
        let mut version = Version { major: 0, minor: 0 };
        for (property, part) in [(0, &mut version.major), (1, &mut version.minor)] {
            type Get = unsafe extern "C" fn(c_int, *mut u32) -> Status;
            // SAFETY: it writes one int, and needs no handle.
            unsafe { library.function::<Get>("cublasGetProperty")?(property, part) };
        }
        // SAFETY: the fields' types are those of cublas_api.h.
        unsafe {
            Ok(Self {
                path: path.into(),
                version,
                create: library.function("cublasCreate_v2")?,
                destroy: library.function("cublasDestroy_v2")?,
                set_stream: library.function("cublasSetStream_v2")?,
                set_math_mode: library.function("cublasSetMathMode")?,
                gemm: library.function("cublasGemmStridedBatchedEx")?,
            })
        }
    }

    /// Starts it on a stream of the bound context, which must be bound whenever the result is used or dropped.
    pub fn start(self, stream: CUstream) -> Option<Blas> {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle.
        let blas = (unsafe { (self.create)(&mut handle) } == 0).then(|| Blas { cublas: self, handle })?;
        let Self { set_stream, set_math_mode, .. } = blas.cublas;
        // SAFETY: the handle and the stream are alive.
        unsafe { set_stream(handle, stream) == 0 && set_math_mode(handle, MATH_MODE) == 0 }.then_some(blas)
    }
}

pub struct Blas {
    cublas: Cublas,
    handle: Handle,
}

impl Blas {
    /// Says whether the product was queued.
    ///
    /// # Safety
    /// The matrices lie in the GPU's memory, and stay there until the product has run.
    pub unsafe fn multiply(&self, &Gemm { sizes: [m, n, k], batch, a, b, c }: &Gemm) -> bool {
        let (compute, [one, zero]): (_, [Scale; 2]) = match a.dtype {
            DType::F64 => (COMPUTE_64F, [&1.0_f64, &0.0].map(|scale| ptr::from_ref(scale).cast())),
            _ => (COMPUTE_32F, [&1.0_f32, &0.0].map(|scale| ptr::from_ref(scale).cast())),
        };
        // SAFETY: the caller vouches for the matrices, and the scales are static and of the sums' type.
        #[rustfmt::skip]
        let status = unsafe {
            (self.cublas.gemm)(
                self.handle, a.transposed.into(), b.transposed.into(), m, n, k,
                one, a.address, data_type(a), a.leading, a.stride,
                b.address, data_type(b), b.leading, b.stride,
                zero, c.address, data_type(c), c.leading, c.stride,
                batch, compute, DEFAULT_ALGORITHM,
            )
        };
        status == 0
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.cublas.destroy)(self.handle) };
    }
}

/// Its `cudaDataType`.
fn data_type(matrices: Matrices) -> c_int {
    match matrices.dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::BF16 => 14,
        _ => unreachable!("only products of floats go to cuBLAS"),
    }
}
