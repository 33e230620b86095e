//! The positions of a mask's true elements: a thread for each segment.

use super::{config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::code::{Code, emit};
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{Kernel, Scalar, TruePositions};

const ENTRY: &str = "true_positions";

pub struct TruePositionsForm<'a> {
    pub kernel: &'a Kernel,
}

impl Generator for TruePositionsForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        self.kernel.axes.iter().all(|&extent| counts_in_32_bits(&[extent], numbers))
    }

    fn templates(&self) -> String {
        templates(&[include_str!("true_positions.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        emit!(code, "static constexpr int SEGMENT = {};", TruePositions::SEGMENT);
        write_sizes(code, &["length", "count"], &self.kernel.axes);
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(ENTRY, "list_true_positions")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let config = |[length, _]: [u64; 2]| config(ENTRY, length.div_ceil(TruePositions::SEGMENT as u64), Split::NONE);
        Vec::from_iter(sizes(&self.kernel.axes, bindings.numbers).map(config))
    }
}
