//! NVIDIA's driver, through cudarc: finding it, starting it, calling it, and wording its errors.

use std::ffi::{CStr, c_char};
use std::mem::{self, ManuallyDrop};
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};
use libloading::Library;

use super::library::{self, Status, Symbol, symbols};
use crate::device::DeviceError;

pub const LIBRARY: &str = "libcuda.so.1";

symbols! {
    cuInit cuDriverGetVersion cuGetErrorString
    cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute cuDeviceTotalMem_v2
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuCtxSynchronize
    cuMemGetInfo_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemHostGetDevicePointer_v2 cuMemFreeHost
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2
    cuDeviceCanAccessPeer cuCtxEnablePeerAccess cuMemcpyPeerAsync
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent
    cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventSynchronize cuEventElapsedTime
    cuModuleLoadData cuModuleUnload cuModuleGetFunction cuFuncSetAttribute cuLaunchKernel
}

/// A process has one driver, so all machines share these. They never change once they are set.
static SYMBOLS: OnceLock<Symbols> = OnceLock::new();

/// Calls a function of `cudarc::driver::sys`, and gives its [`Status`]. [`start`] must have succeeded.
macro_rules! call {
    ($($call:tt)*) => {
        $crate::cuda::library::call_declared!(driver, $crate::cuda::driver::loaded_symbols(), $($call)*)
    };
}

pub(super) use call;

const OUT_OF_MEMORY: Status = status(CUresult::CUDA_ERROR_OUT_OF_MEMORY);
const STUB_LIBRARY: Status = status(CUresult::CUDA_ERROR_STUB_LIBRARY);
const NO_DEVICE: Status = status(CUresult::CUDA_ERROR_NO_DEVICE);
const LAUNCH_TIMEOUT: Status = status(CUresult::CUDA_ERROR_LAUNCH_TIMEOUT);
const SYSTEM_DRIVER_MISMATCH: Status = status(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
const COMPAT_NOT_SUPPORTED_ON_DEVICE: Status = status(CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
pub const PEER_ACCESS_ALREADY_ENABLED: Status = status(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);

const fn status(known: CUresult) -> Status {
    Status(known as u32)
}

const UPDATE: &str = "install NVIDIA's driver, version 525 or later";
pub const NO_GPU: &str =
    "the NVIDIA driver sees no GPU: check `nvidia-smi`, and that CUDA_VISIBLE_DEVICES does not hide it";
const TIMED_OUT: &str = "the NVIDIA driver stopped a kernel that took too long for a GPU with a display: \
                         start again with smaller batches, or choose another GPU with CUDA_VISIBLE_DEVICES";
pub const MIN_MAJOR: u32 = 12;

/// The library that cudarc loads, unless that is not the installed driver.
///
/// cudarc tries `libcuda.so` first, which may be a toolkit's stub beside a working `libcuda.so.1`. Where the two
/// differ the second is used, since it is also the one that cuBLAS and the rest of the process call.
pub fn open() -> Option<&'static Library> {
    static VERSIONED: OnceLock<Option<ManuallyDrop<Library>>> = OnceLock::new();
    // This comes first because a stub's soname is `libcuda.so.1` too: once loaded, it would answer to that name.
    let versioned = VERSIONED.get_or_init(|| library::open(Path::new(LIBRARY)).ok()).as_deref();
    // SAFETY: the driver's initialisers are sound to run. `culib` panics only if no library is present.
    let loaded = unsafe { sys::is_culib_present().then(|| sys::culib()) }?;
    let init = |driver| library::symbol(driver, "cuInit").map(|symbol| symbol as usize);
    Some(versioned.filter(|versioned| init(versioned) != init(loaded)).unwrap_or(loaded))
}

pub fn loaded_symbols() -> &'static Symbols {
    SYMBOLS.get().expect("the driver has been started")
}

/// Starts the driver, and gives the major version of CUDA that it serves.
pub fn start() -> Result<u32, String> {
    let absent = || format!("no NVIDIA driver was found ({LIBRARY}); `tl doctor` says how to get one");
    let symbols =
        Symbols::find(open().ok_or_else(absent)?).map_err(|lack| format!("the NVIDIA driver {lack}: {UPDATE}"))?;
    SYMBOLS.get_or_init(|| symbols);
    // SAFETY: it takes no pointers, and may be called any number of times.
    let started = unsafe { call!(cuInit(0)) };
    if started != Status::SUCCESS {
        return Err(why_it_did_not_start(started));
    }
    let mut version = 0;
    // SAFETY: it writes one int.
    check("telling its version", unsafe { call!(cuDriverGetVersion(&mut version)) }).map_err(explain)?;
    let (major, minor) = (version.unsigned_abs() / 1000, version % 1000 / 10);
    if major < MIN_MAJOR {
        return Err(format!("the NVIDIA driver is for CUDA {major}.{minor}, and tl needs {MIN_MAJOR}: {UPDATE}"));
    }
    Ok(major)
}

fn why_it_did_not_start(status: Status) -> String {
    match status {
        STUB_LIBRARY => format!(
            "the libcuda that was found is the CUDA toolkit's stub, not a driver: \
             take its `stubs` folder off LD_LIBRARY_PATH, or {UPDATE}"
        ),
        NO_DEVICE => NO_GPU.into(),
        SYSTEM_DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "the NVIDIA driver's library does not match its kernel module: restart the machine if the driver was just \
             updated, or take any CUDA `compat` folder off LD_LIBRARY_PATH"
                .into()
        }
        _ => format!("the NVIDIA driver did not start: {}; check `nvidia-smi`", describe(status)),
    }
}

/// `doing` completes "the NVIDIA driver failed while".
pub fn check(doing: &str, status: Status) -> Result<(), DeviceError> {
    match status {
        Status::SUCCESS => Ok(()),
        OUT_OF_MEMORY => Err(DeviceError::OutOfMemory),
        LAUNCH_TIMEOUT => Err(DeviceError::Failed(TIMED_OUT.into())),
        _ => Err(DeviceError::Failed(format!("the NVIDIA driver failed while {doing}: {}", describe(status)))),
    }
}

/// Words an error that was met while opening a GPU.
pub fn explain(error: DeviceError) -> String {
    match error {
        DeviceError::OutOfMemory => {
            "the GPU has too little free memory to start: `nvidia-smi` shows what holds it".into()
        }
        DeviceError::Failed(message) => message,
    }
}

fn describe(status: Status) -> String {
    let mut text: *const c_char = ptr::null();
    type GetErrorString = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;
    // SAFETY: that is cudarc's declaration with `Status` for its enum, which the argument may not be a value of.
    // The function writes one pointer.
    unsafe { mem::transmute::<Symbol, GetErrorString>(loaded_symbols().cuGetErrorString)(status, &mut text) };
    let code = status.0;
    if text.is_null() {
        return format!("CUDA error {code}");
    }
    // SAFETY: the driver's messages are static C strings.
    format!("{} (CUDA error {code})", unsafe { CStr::from_ptr(text) }.to_string_lossy())
}
