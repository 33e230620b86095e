//! Scans. A line is the `length` elements that one running total passes over.
//!
//! Lines that are too few to fill a GPU are cut into parts. One launch totals each part, a second scans those totals,
//! and a third scans each part from the total before it.

use super::{MAX_PARTIALS, PARTIAL_BYTES, config, counts_in_32_bits, entry, sizes, templates};
use super::{write_sizes, write_total_type};
use crate::cuda::Bindings;
use crate::cuda::body::literal;
use crate::cuda::code::Code;
use crate::cuda::indexing::constant;
use crate::cuda::strategy::{ANY, Entry, Generator, LaunchConfig, Rules, Split, WARP};
use crate::{Kernel, ReduceOp, Scalar};

/// The unit that scans one part of a line.
#[derive(Clone, Copy, PartialEq)]
enum Worker {
    Thread,
    Warp,
}

/// The worker is chosen by `length` and `inner`, so that neighbouring lanes read along whichever of the two is dense.
const RULES: Rules<Worker, 2> =
    Rules(&[(Worker::Thread, [WARP, ANY]), (Worker::Warp, [ANY, 1]), (Worker::Thread, [ANY, ANY])]);

const TOTALS_ENTRY: &str = "scan_totals";
/// When a line is split, each thread gets at least this many elements.
const MIN_PER_THREAD: u64 = 64;
/// The parts of a line are limited, because a single warp scans their totals.
const MAX_PARTS: u64 = 1 << 14;

impl Worker {
    fn entry(self) -> Entry {
        match self {
            Self::Thread => entry("scan_by_threads", "scan_part_by_thread"),
            Self::Warp => entry("scan_by_warps", "scan_part_by_warp"),
        }
    }

    fn threads(self) -> u64 {
        if self == Self::Warp { WARP } else { 1 }
    }
}

pub struct ScanForm<'a> {
    pub kernel: &'a Kernel,
    pub op: ReduceOp,
}

impl ScanForm<'_> {
    /// A product of floats has totals with a separate exponent, which take twice the room.
    fn is_float_product(&self) -> bool {
        self.op == ReduceOp::Prod && self.kernel.outputs[0].is_float()
    }
}

impl Generator for ScanForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&self.kernel.axes, numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("../extended.cuh"), include_str!("scan.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        let (identity, combine) = match self.op {
            ReduceOp::Prod => ("1".to_owned(), "multiply(a, b)"),
            ReduceOp::Max => (literal(self.op.identity(self.kernel.outputs[0].computed_as())), "maximum(a, b)"),
            _ => ("0".to_owned(), "add(a, b)"),
        };
        match self.is_float_product() {
            true => code.line("typedef Extended Total;"),
            false => write_total_type(code, self.kernel.outputs[0]),
        }
        write_sizes(code, &["outer", "length", "inner"], &self.kernel.axes);
        code.getter("Total identity()", &identity);
        code.getter("Total combine(Total a, Total b)", combine);
    }

    fn entries(&self) -> Vec<Entry> {
        let workers = RULES.reachable([1, 2].map(|axis| constant(self.kernel.axes[axis])));
        workers.into_iter().map(Worker::entry).chain([entry(TOTALS_ENTRY, "scan_totals_of_parts")]).collect()
    }

    fn partial_bytes(&self) -> usize {
        PARTIAL_BYTES
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let Some([outer, length, inner]) = sizes(&self.kernel.axes, bindings.numbers) else { return Vec::new() };
        let (worker, lines) = (RULES.choose([length, inner]), outer * inner);
        let room = if self.is_float_product() { MAX_PARTIALS / 2 } else { MAX_PARTIALS };
        let wanted = (length / MIN_PER_THREAD).min(room / lines) / worker.threads();
        let span = length.div_ceil(wanted.clamp(1, MAX_PARTS));
        let parts = length.div_ceil(span);
        let split = |stage| Split { parts, span, stage };
        let pass = |stage| config(worker.entry().name, lines * parts * worker.threads(), split(stage));
        if parts == 1 { vec![pass(1)] } else { vec![pass(0), config(TOTALS_ENTRY, lines * WARP, split(0)), pass(1)] }
    }
}
