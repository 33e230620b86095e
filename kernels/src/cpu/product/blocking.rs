//! Cache blocking: picks the method for a matrix product from its sizes, and divides the product into tasks.
//!
//! A task sums one block of the result over one split of the depth (split-K). The number of threads may change the
//! blocks, but not the order in which any sum is added up.

use std::ops::Range;

use super::blocks::suits_gemv;
use super::gemm::STRIP_ROWS;
use super::matrix::{Axes, Matrix};
use super::microkernels::Microkernels;
use super::sliding::can_slide;
use crate::cpu::copy::CHUNK;
use crate::cpu::element::Number;
use crate::cpu::simd::SQUARE;
use crate::cpu::threads::piece;

/// A packed right block of about this size stays in the L2 cache.
const PANELS_BYTES: usize = 256 << 10;
const MAX_PACKED_DEPTH: usize = 1024;
/// With no more rows than this, fetching the right matrix takes about as long as multiplying by it.
const MAX_SHALLOW_ROWS: usize = 48;
/// The most partial sums, over all splits of the depth, that are stored until the splits are added up.
const MAX_PARTIAL_SUMS: usize = 1 << 19;
/// The fixed cost of a block, however small it is.
const SETUP_CYCLES: f64 = 900.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// A few rows times a right matrix that is read once, in place, at the speed of memory.
    Gemv,
    /// A few rows times the windows of a convolution, which are read in place.
    Sliding,
    /// A moderate number of rows times a shallow slice of the right matrix at a time, while the next slice is
    /// prefetched.
    Shallow,
    /// Many rows times packed panels: the usual GEMM.
    Packed,
}

#[derive(Clone, Copy)]
pub struct Blocking {
    pub method: Method,
    batches: usize,
    /// The rows and columns of the result.
    size: [usize; 2],
    /// The rows and columns of a block.
    pub block: [usize; 2],
    /// How much of the depth is multiplied at a time.
    pub slice: usize,
    pub splits: usize,
}

/// One block of the result.
pub struct ResultBlock {
    block: usize,
    pub batch: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Estimates the cost of one matrix of the batch, with the operands in this order.
pub fn cycles<T: Number>(microkernels: &dyn Microkernels<T>, left: &Matrix, right: &Matrix) -> f64 {
    let (Matrix { lines, depth, .. }, lanes) = (right, microkernels.lanes());
    let [rows, columns, steps] = [left.lines.len(), lines.len(), depth.len()].map(|count| count as f64);
    if suits_gemv::<T>(left.lines.len(), *right) {
        let run = if depth.step() == 1 { depth.len() } else { lines.len() };
        // Each run ends with a horizontal sum and a scalar remainder.
        let per_run = (run / lanes + 8 + 2 * (run % lanes)) as f64;
        return SETUP_CYCLES + rows * columns * steps * per_run / run.max(1) as f64;
    }
    if can_slide::<T>(left.lines.len(), *right) {
        return SETUP_CYCLES + steps * (rows + 1.0) * covering_vectors(lines, lanes);
    }
    SETUP_CYCLES + packed_cycles(microkernels, left, right)
}

/// How many vectors it takes to cover each run of the lines.
fn covering_vectors(lines: &Axes, lanes: usize) -> f64 {
    (lines.len() / lines.run_length() * lines.run_length().div_ceil(lanes)) as f64
}

/// Roughly what it costs to pack one batch of the right operand and to multiply by it.
pub fn packed_cycles<T: Number>(microkernels: &dyn Microkernels<T>, left: &Matrix, right: &Matrix) -> f64 {
    let (Matrix { lines, depth, .. }, lanes) = (right, microkernels.lanes());
    let [rows, columns, steps] = [left.lines.len(), lines.len(), depth.len()].map(|count| count as f64);
    let packing = match (lines.step(), depth.step()) {
        (step, _) if right.has_windows::<T>() => (2 + step) as f64 * covering_vectors(lines, lanes),
        (1, _) if lines.run_length() >= CHUNK => 0.2 * columns,
        (_, 1) if depth.run_length() >= CHUNK => 0.6 * columns,
        _ => 2.0 * columns,
    };
    // The epilogue handles rows this short one element at a time.
    let finishing = if lines.len() < SQUARE { rows * (8.0 + 2.0 * columns) } else { 0.0 };
    steps * (rows * (lines.len().div_ceil(lanes) as f64 + 0.25) + packing) + finishing
}

impl Blocking {
    /// The product's result must not be empty.
    pub fn new<T: Number>(microkernels: &dyn Microkernels<T>, left: Matrix, right: Matrix, threads: usize) -> Self {
        let (rows, columns, depth, width) =
            (left.lines.len(), right.lines.len(), left.depth.len(), microkernels.panel_width());
        let lies_in_rows = right.lines.step() == 1 && right.depth.step() != 1;
        let (method, max_size, slice, min_split) = match (suits_gemv::<T>(rows, right), lies_in_rows) {
            // The sums fit in the L1 cache, and each split of the depth is contiguous in memory.
            (true, true) => (Method::Gemv, [rows, 4096 / rows], 1024, 128),
            (true, false) => (Method::Gemv, [rows, 256], 1 << 14, 1 << 14),
            (false, _) if can_slide::<T>(rows, right) => (Method::Sliding, [rows, 4096 / rows], 1024, 4096),
            (false, true) if rows <= MAX_SHALLOW_ROWS => (Method::Shallow, [rows, 768], 48, 1024),
            (false, _) => {
                let slice = even_part(depth, MAX_PACKED_DEPTH, 1);
                let panels = (PANELS_BYTES / size_of::<T>() / slice / width).clamp(2, 512 / width);
                // Panels that span the whole depth are reused by the thread's next block, so short blocks cost no extra
                // packing.
                let strips = if slice < depth { 96 } else { 24 };
                (Method::Packed, [strips * STRIP_ROWS, panels * width], slice, 1024)
            }
        };
        let block = [even_part(rows, max_size[0], STRIP_ROWS), even_part(columns, max_size[1], width)];
        let mut blocking = Self { method, batches: left.batch.len(), size: [rows, columns], block, slice, splits: 1 };
        // With few blocks, the depth is split to make more tasks. A power of two divides evenly among most core counts.
        let (wanted, room) =
            (if depth > 64 * min_split { 64 } else { 4 }, MAX_PARTIAL_SUMS / (blocking.batches * rows * columns));
        blocking.splits = 1 << (wanted / blocking.blocks()).min(depth / min_split).min(room).max(1).ilog2();
        blocking.balance(1, width, threads);
        if blocking.tasks() < threads && method == Method::Packed {
            blocking.balance(0, STRIP_ROWS, threads);
        }
        blocking
    }

    /// Shortens one side of the blocks, in multiples of `unit`, so that a few tasks go evenly among the threads.
    fn balance(&mut self, side: usize, unit: usize, threads: usize) {
        let (tasks, along) = (self.tasks(), self.blocks_along(side));
        if tasks < 8 * threads {
            let wanted = tasks.next_multiple_of(threads).div_ceil(tasks / along);
            self.block[side] = self.block[side].min(self.size[side].div_ceil(wanted).next_multiple_of(unit));
        }
    }

    fn blocks_along(&self, side: usize) -> usize {
        self.size[side].div_ceil(self.block[side])
    }

    pub fn blocks(&self) -> usize {
        self.batches * self.blocks_along(0) * self.blocks_along(1)
    }

    pub fn tasks(&self) -> usize {
        self.blocks() * self.splits
    }

    pub fn after(&self, place: &ResultBlock) -> Option<ResultBlock> {
        (place.block + 1 < self.blocks()).then(|| self.place(place.block + 1))
    }

    /// The block with this number. Consecutive blocks have the same columns, so they can reuse packed panels.
    pub fn place(&self, block: usize) -> ResultBlock {
        let [down, across] = [0, 1].map(|side| self.blocks_along(side));
        let part = |side: usize, index: usize| piece(index, self.block[side], self.size[side]);
        ResultBlock {
            block,
            batch: block / down / across,
            rows: part(0, block % down),
            columns: part(1, block / down % across),
        }
    }
}

/// The part size, a multiple of `unit`, that divides `total` evenly into the fewest parts of about `max_size` at most.
pub fn even_part(total: usize, max_size: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(max_size).max(1)).next_multiple_of(unit).min(total).max(1)
}
