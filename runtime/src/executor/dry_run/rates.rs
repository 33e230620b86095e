//! The model of cost: the speeds of a middling machine, in round numbers.

use tl_kernels::{Affine, Dim, Form, Kernel, Node, Operand, Quantization, Routine, Scalar};

use crate::device::DeviceId;

/// In bytes a second.
pub const PINNED_COPY: f64 = 24e9;
pub const PAGEABLE_COPY: f64 = 8e9;
/// Within the host's memory, as into pinned staging or back.
const HOST_COPY: f64 = 16e9;
/// The host's seconds for queueing one job on a GPU.
pub const LAUNCH: f64 = 4e-6;
/// The seconds from the end of a GPU's job until the host that waits for it goes on.
pub const WAKING: f64 = 10e-6;
/// The iterations that are assumed for a loop that only the run can count.
pub const ITERATIONS: u64 = 100;

struct Speeds {
    bytes: f64,
    operations: f64,
    min_seconds: f64,
}

const CPU: Speeds = Speeds { bytes: 30e9, operations: 200e9, min_seconds: 0.2e-6 };
const GPU: Speeds = Speeds { bytes: 1000e9, operations: 20e12, min_seconds: 2e-6 };

/// A roofline model: a kernel is bound by its memory traffic or by its arithmetic.
pub(super) fn kernel_seconds(device: DeviceId, kernel: &Kernel, numbers: &[Scalar]) -> f64 {
    let (speeds, (bytes, operations)) = (if device == DeviceId::Cpu { CPU } else { GPU }, work(kernel, numbers));
    speeds.min_seconds + (bytes / speeds.bytes).max(operations / speeds.operations)
}

pub(super) fn local_copy_seconds(device: DeviceId, bytes: usize) -> f64 {
    if device == DeviceId::Cpu { bytes as f64 / HOST_COPY } else { GPU.min_seconds + 2.0 * bytes as f64 / GPU.bytes }
}

/// The bytes that a launch reads and writes, and its arithmetic operations.
fn work(kernel: &Kernel, numbers: &[Scalar]) -> (f64, f64) {
    let extent = |dim: &Dim| dim.resolve(numbers).max(0) as f64;
    // Overlapping windows read no more than the range that they span.
    let elements = |at: &Affine, axes: &mut dyn Iterator<Item = &Dim>| {
        let moves =
            axes.zip(&at.strides).map(|(axis, stride)| (extent(axis), stride.resolve(numbers).unsigned_abs() as f64));
        let visit = |(count, range): (f64, f64), (extent, stride): (f64, f64)| {
            (if stride == 0.0 { count } else { count * extent }, range + (extent - 1.0).max(0.0) * stride)
        };
        let (count, range) = moves.fold((1.0, 1.0), visit);
        count.min(range)
    };
    let read = |operand: &Operand, axes: &mut dyn Iterator<Item = &Dim>| {
        let of_code = |quantization: Quantization| quantization.group_bytes() as f64 / Quantization::GROUP as f64;
        elements(&operand.at, axes)
            * kernel.quantization(operand).map_or(kernel.inputs[operand.input].bytes() as f64, of_code)
    };
    let points: f64 = kernel.axes.iter().map(extent).product();
    let (mut bytes, depth) = match &kernel.form {
        Form::Map | Form::Rows { .. } => (0.0, 0.0),
        Form::Contraction(product) => {
            let reads = [&product.lhs, &product.rhs].map(|it| read(it, &mut kernel.axes.iter().chain(&product.depth)));
            (reads.iter().sum(), product.depth.iter().map(extent).product())
        }
        Form::Attention(attention) => {
            let batch = &kernel.axes[..kernel.axes.len() - 2];
            let bytes = attention.operands().map(|(it, own)| read(it, &mut batch.iter().chain(&own))).sum();
            let products = if attention.output.has_slopes() { 3.0 } else { 2.0 };
            (bytes, products * extent(if attention.output.is_by_key() { &attention.queries } else { &attention.keys }))
        }
        Form::Parallel(_) => {
            let members = kernel.members().map(|member| work(member.kernel, &numbers[member.numbers]));
            return members.fold((0.0, 0.0), |total, own| (total.0 + own.0, total.1 + own.1));
        }
        Form::Routine(routine) => {
            // A scatter touches only the rows that it is given, and its first axis counts those of its target.
            let (axes, operations) = match (routine, &kernel.axes[..]) {
                (Routine::Scatter(_) | Routine::Bitcast(_), [_, axes @ ..]) => (axes, 0.0),
                (Routine::Factorize(_), [axes @ .., width]) => (axes, 2.0 * extent(width)),
                (Routine::Substitute(_), axes) => (axes, extent(&axes[1])),
                (Routine::Fourier(_), axes) => (axes, 5.0 * extent(&axes[1]).max(1.0).log2()),
                (_, axes) => (axes, 0.0),
            };
            let points: f64 = axes.iter().map(extent).product();
            (
                points
                    * kernel.inputs.iter().chain(&kernel.outputs[..1]).map(|dtype| dtype.bytes()).sum::<usize>() as f64,
                operations,
            )
        }
    };
    for node in &kernel.body {
        if let Node::Load(load) = node {
            let count = if load.shift.is_some() { points } else { elements(&load.at, &mut kernel.axes.iter()) };
            bytes += count * kernel.inputs[load.input].bytes() as f64;
        }
    }
    for store in &kernel.stores {
        bytes += elements(&store.at, &mut kernel.axes.iter()) * kernel.outputs[store.output].bytes() as f64;
    }
    (bytes, points * (2.0 * depth + kernel.body.len() as f64))
}

/// The model, as the end of a sentence.
pub fn assumed(uses_gpu: bool) -> String {
    let cpu = format!("a CPU with {} GB/s and {} GFLOP/s", CPU.bytes / 1e9, CPU.operations / 1e9);
    if !uses_gpu {
        return cpu;
    }
    let [bytes, pinned, pageable, staging] = [GPU.bytes, PINNED_COPY, PAGEABLE_COPY, HOST_COPY].map(|rate| rate / 1e9);
    let (operations, launch, waking) = (GPU.operations / 1e12, LAUNCH * 1e6, WAKING * 1e6);
    format!(
        "{cpu}; a GPU with {bytes} GB/s and {operations} TFLOP/s; copies at {pinned} GB/s if pinned and {pageable} if \
         not; staging at {staging} GB/s; {launch:.0} µs a launch and {waking:.0} µs a wait"
    )
}
