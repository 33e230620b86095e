//! A stable merge sort. Blocks sort tiles in shared memory, and then each launch merges pairs of runs.

use super::{THREADS, config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::code::{Code, emit};
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{DType, Dim, Kernel, Scalar};

const TILES_ENTRY: &str = "sort_tiles";
const MERGE_ENTRY: &str = "sort_merge";
/// How many entries each thread sorts. An odd count avoids bank conflicts in shared memory.
const ITEMS: u64 = 9;

/// Sorts each row of the first input. The second axis is the row length, and the last three outputs hold the order, a
/// spare order and the keys.
pub struct SortForm<'a> {
    pub kernel: &'a Kernel,
    pub rows: Dim,
    pub descending: bool,
}

impl SortForm<'_> {
    fn extents(&self) -> [Dim; 2] {
        [self.rows, self.kernel.axes[1]]
    }
}

impl Generator for SortForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&self.extents(), numbers)
    }

    fn templates(&self) -> String {
        templates(&[&format!("constexpr int ITEMS = {ITEMS};\n"), include_str!("sort.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        let keys = self.kernel.outputs.len() - 1;
        emit!(code, "typedef {} Key;", if self.kernel.outputs[keys] == DType::I32 { "unsigned" } else { "u64" });
        emit!(code, "static constexpr bool DESCENDING = {};", self.descending);
        write_sizes(code, &["rows", "length"], &self.extents());
        code.getter("Key* keys(int side)", &format!("(Key*)out{keys} + side * rows() * length()"));
        code.getter("i64* order(int side)", &format!("side == 0 ? out{} : out{}", keys - 2, keys - 1));
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(TILES_ENTRY, "sort_in_tiles"), entry(MERGE_ENTRY, "merge_runs")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let Some([rows, length]) = sizes(&self.extents(), bindings.numbers) else { return Vec::new() };
        let row_threads = length.div_ceil(ITEMS);
        let (tile_threads, tiles) = (row_threads.min(THREADS), row_threads.div_ceil(THREADS));
        let merges = u64::from(tiles.next_power_of_two().ilog2());
        // The launches alternate between the two buffers, and the last one must write buffer 0.
        let blocks = (rows * tiles).div_ceil(THREADS / tile_threads);
        let first =
            config(TILES_ENTRY, blocks * THREADS, Split { parts: tiles, span: tile_threads, stage: merges % 2 });
        let merge = |done: u64| {
            let split = Split { parts: row_threads, span: THREADS << done, stage: (merges - done - 1) % 2 };
            config(MERGE_ENTRY, rows * row_threads, split)
        };
        [first].into_iter().chain((0..merges).map(merge)).collect()
    }
}
