//! Starts NVIDIA's driver, and words its errors.

mod api;

use std::ffi::{CStr, c_char};
use std::ptr;

pub use api::*;

use crate::device::DeviceError;

const UPDATE: &str = "install NVIDIA's driver, version 525 or later";
pub const NO_GPU: &str =
    "the NVIDIA driver sees no GPU: check `nvidia-smi`, and that CUDA_VISIBLE_DEVICES does not hide it";
const TIMED_OUT: &str = "the NVIDIA driver stopped a kernel that took too long for a GPU with a display: \
                         start again with smaller batches, or choose another GPU with CUDA_VISIBLE_DEVICES";
pub const MIN_MAJOR: u32 = 12;

/// Starts the driver, and gives the major version of CUDA that it serves.
pub fn start() -> Result<u32, String> {
    let absent = |_| format!("no NVIDIA driver was found ({LIBRARY}); `tl doctor` says how to get one");
    load(&open().map_err(absent)?).map_err(|lack| format!("the NVIDIA driver {lack}: {UPDATE}"))?;
    // SAFETY: it takes no pointers, and may be called any number of times.
    let started = unsafe { cuInit(0) };
    if started != Status::SUCCESS {
        return Err(why_it_did_not_start(started));
    }
    let mut version = 0;
    // SAFETY: it writes one int.
    check("telling its version", unsafe { cuDriverGetVersion(&mut version) }).map_err(explain)?;
    let (major, minor) = (version.unsigned_abs() / 1000, version % 1000 / 10);
    if major < MIN_MAJOR {
        return Err(format!("the NVIDIA driver is for CUDA {major}.{minor}, and tl needs {MIN_MAJOR}: {UPDATE}"));
    }
    Ok(major)
}

fn why_it_did_not_start(status: Status) -> String {
    match status {
        Status::STUB_LIBRARY => format!(
            "the {LIBRARY} that was found is the CUDA toolkit's stub, not a driver: \
             take its `stubs` folder off LD_LIBRARY_PATH, or {UPDATE}"
        ),
        Status::NO_DEVICE => NO_GPU.into(),
        Status::SYSTEM_DRIVER_MISMATCH | Status::COMPAT_NOT_SUPPORTED_ON_DEVICE => {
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
        Status::OUT_OF_MEMORY => Err(DeviceError::OutOfMemory),
        Status::LAUNCH_TIMEOUT => Err(DeviceError::Failed(TIMED_OUT.into())),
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
    // SAFETY: it writes one pointer.
    unsafe { cuGetErrorString(status, &mut text) };
    let code = status.0;
    if text.is_null() {
        return format!("CUDA error {code}");
    }
    // SAFETY: the driver's messages are static C strings.
    format!("{} (CUDA error {code})", unsafe { CStr::from_ptr(text) }.to_string_lossy())
}
