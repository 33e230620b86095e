//! The speeds that estimates assume: those of a middling machine, in round numbers.

use tl_runtime::device::DeviceId;

/// Copy rates are in bytes per second.
pub const PINNED_COPY: f64 = 24e9;
pub const PAGEABLE_COPY: f64 = 8e9;
/// The rate of copying from the host's ordinary memory into pinned staging, or back.
pub const STAGING: f64 = 16e9;
/// The host's seconds for queueing one job on a GPU.
pub const LAUNCH: f64 = 4e-6;
/// The seconds from the end of a GPU's job until the host that waits for it goes on.
pub const WAKING: f64 = 10e-6;
/// The number of iterations assumed for a loop whose count is known only at run time.
pub const ITERATIONS: u64 = 100;

struct Speeds {
    bytes: f64,
    operations: f64,
    min_seconds: f64,
}

const CPU: Speeds = Speeds { bytes: 30e9, operations: 200e9, min_seconds: 0.2e-6 };
const GPU: Speeds = Speeds { bytes: 1000e9, operations: 20e12, min_seconds: 2e-6 };

/// A roofline model: a kernel is bound by its memory traffic or by its arithmetic.
pub fn kernel_seconds(device: DeviceId, bytes: f64, operations: f64) -> f64 {
    let speeds = if device == DeviceId::Cpu { CPU } else { GPU };
    speeds.min_seconds + (bytes / speeds.bytes).max(operations / speeds.operations)
}

pub fn assumed(uses_gpu: bool) -> String {
    let cpu = format!("a CPU with {} GB/s and {} GFLOP/s", CPU.bytes / 1e9, CPU.operations / 1e9);
    if !uses_gpu {
        return cpu;
    }
    let [bytes, pinned, pageable, staging] = [GPU.bytes, PINNED_COPY, PAGEABLE_COPY, STAGING].map(|rate| rate / 1e9);
    let (operations, launch, waking) = (GPU.operations / 1e12, LAUNCH * 1e6, WAKING * 1e6);
    format!(
        "{cpu}; a GPU with {bytes} GB/s and {operations} TFLOP/s; copies at {pinned} GB/s if pinned and {pageable} if \
         not; staging at {staging} GB/s; {launch:.0} µs a launch and {waking:.0} µs a wait"
    )
}
