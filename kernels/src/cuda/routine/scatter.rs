//! Scatters. Sorting the positions brings each target's values together, so that one thread writes each element.
//!
//! So that no thread has to add a long group alone, the sorted values are cut into parts, and a launch before the
//! last totals each part that has a single target.

use super::sort::SortForm;
use super::{MAX_PARTIALS, PARTIAL_BYTES, config, counts_in_32_bits, entry, sizes, write_sizes, write_total_type};
use crate::cuda::Bindings;
use crate::cuda::code::Code;
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{Dim, Kernel, Scalar};

const ENTRY: &str = "scatter";
const PARTS_ENTRY: &str = "scatter_parts";
/// Fewer values than this are not cut into parts.
const MIN_SPLIT: u64 = 1024;

pub struct ScatterForm<'a> {
    kernel: &'a Kernel,
    adds: bool,
    sort: SortForm<'a>,
}

impl<'a> ScatterForm<'a> {
    pub fn new(kernel: &'a Kernel, adds: bool) -> Self {
        Self { kernel, adds, sort: SortForm { kernel, rows: Dim::Const(1), descending: false } }
    }
}

impl Generator for ScatterForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        self.kernel.axes[..2].iter().all(|&rows| counts_in_32_bits(&[rows, self.kernel.axes[2]], numbers))
    }

    fn templates(&self) -> String {
        self.sort.templates() + "\n" + include_str!("scatter.cuh")
    }

    fn write_members(&self, code: &mut Code) {
        self.sort.write_members(code);
        write_total_type(code, self.kernel.outputs[0]);
        write_sizes(code, &["targets", "width"], &[self.kernel.axes[0], self.kernel.axes[2]]);
    }

    fn entries(&self) -> Vec<Entry> {
        let mut entries = self.sort.entries();
        entries.push(entry(ENTRY, if self.adds { "add_groups" } else { "write_last_of_groups" }));
        entries.extend(self.adds.then(|| entry(PARTS_ENTRY, "add_parts")));
        entries
    }

    fn partial_bytes(&self) -> usize {
        if self.adds { PARTIAL_BYTES } else { 0 }
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let Some([_, count, width]) = sizes(&self.kernel.axes, bindings.numbers) else { return Vec::new() };
        // The longest chain of additions is shortest when the number of parts is the square root of the count.
        let wanted = if self.adds && count >= MIN_SPLIT { count.isqrt().min(MAX_PARTIALS / width) } else { 0 };
        let span = if wanted > 1 { count.div_ceil(wanted) } else { count + 1 };
        let split = Split { parts: count / span, span, stage: 0 };
        let mut configs = self.sort.launch_configs(bindings);
        configs.extend([config(PARTS_ENTRY, split.parts * width, split), config(ENTRY, count * width, split)]);
        configs
    }
}
