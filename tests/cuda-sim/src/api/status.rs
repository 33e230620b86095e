//! The calls that work in any state of the driver.

use super::Out;
use std::ffi::{CStr, c_char};

const INVALID_VALUE: i32 = 1;
const NOT_SUPPORTED: i32 = 801;

const STATUSES: &[(i32, &CStr)] = &[
    (0, c"no error"),
    (INVALID_VALUE, c"invalid argument"),
    (2, c"out of memory"),
    (3, c"initialization error"),
    (34, c"CUDA driver is a stub library"),
    (100, c"no CUDA-capable device is detected"),
    (101, c"invalid device ordinal"),
    (200, c"device kernel image is invalid"),
    (201, c"invalid device context"),
    (209, c"no kernel image is available for execution on the device"),
    (217, c"peer access is not supported between these two devices"),
    (222, c"the provided PTX was compiled with an unsupported toolchain"),
    (500, c"named symbol not found"),
    (600, c"device not ready"),
    (700, c"an illegal memory access was encountered"),
    (701, c"too many resources requested for launch"),
    (702, c"the launch timed out and was terminated"),
    (704, c"peer access is already enabled"),
    (719, c"unspecified launch failure"),
    (721, c"an exception occurred on the device while exiting a kernel using tensor memory"),
    (NOT_SUPPORTED, c"operation not supported"),
    (803, c"system has unsupported display driver / cuda driver combination"),
    (804, c"forward compatibility was attempted on non supported HW"),
    (999, c"unknown error"),
];

/// A status that the driver does not know has no text.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: i32, text: Out<*const c_char>) -> i32 {
    let known = STATUSES.iter().find(|(code, _)| *code == status).map(|(_, words)| words.as_ptr());
    if text.set(known.unwrap_or_default()).is_ok() && known.is_some() { 0 } else { INVALID_VALUE }
}

/// NVRTC crashes on a driver that lacks this function, but manages without the private tables.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: usize, _id: usize) -> i32 {
    NOT_SUPPORTED
}
