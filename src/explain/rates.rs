//! The speeds that estimates assume: those of a middling machine, in round numbers.

use tl_runtime::device::DeviceId;

/// In bytes a second.
pub const PINNED_COPY: f64 = 24e9;
pub const PAGEABLE_COPY: f64 = 8e9;
/// From the host's ordinary memory into pinned staging, or back.
pub const STAGING: f64 = 16e9;
/// The host's seconds for queueing one job on a GPU.
pub const LAUNCH: f64 = 4e-6;
/// From the end of a GPU's job until the host that waits for it goes on.
pub const WAKING: f64 = 10e-6;
/// Of a loop that only the run can count.
pub const ITERATIONS: u64 = 100;

struct Speeds {
    bytes: f64,
    operations: f64,
    least_seconds: f64,
}

const CPU: Speeds = Speeds { bytes: 30e9, operations: 200e9, least_seconds: 0.2e-6 };
const GPU: Speeds = Speeds { bytes: 1000e9, operations: 20e12, least_seconds: 2e-6 };

/// A kernel is bound by its traffic or by its arithmetic.
pub fn kernel_seconds(device: DeviceId, bytes: f64, operations: f64) -> f64 {
    let speeds = if device == DeviceId::Cpu { CPU } else { GPU };
    speeds.least_seconds + (bytes / speeds.bytes).max(operations / speeds.operations)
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
