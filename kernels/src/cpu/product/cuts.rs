//! Decides, from the sizes of a launch, how a matrix product is computed and cut into tasks.
//!
//! A task sums one block of the result over one piece of the depth. The number of threads may change the blocks, but
//! not the order in which any sum is added up.

use std::ops::Range;

use super::blocks::can_stream;
use super::matrix::{Axes, Matrix};
use super::micro::STRIP_ROWS;
use super::routines::Routines;
use super::sliding::can_slide;
use crate::cpu::copy::CHUNK;
use crate::cpu::element::Number;
use crate::cpu::simd::SQUARE;
use crate::cpu::threads::piece;

/// A packed right block of about this size stays in the second cache.
const PANELS_BYTES: usize = 256 << 10;
const MAX_PACKED_DEPTH: usize = 1024;
/// With no more rows than this, fetching the right matrix takes about as long as multiplying by it.
const MAX_SHALLOW_ROWS: usize = 48;
/// The most sums, over all pieces, that are held until the pieces are added up.
const MAX_PARTIAL_SUMS: usize = 1 << 19;
/// What a block costs, however small it is.
const SETUP_CYCLES: f64 = 900.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// A few rows against a right matrix that is read once, in place, as fast as memory gives it.
    Streamed,
    /// A few rows against windows, which are read in place.
    Sliding,
    /// Some rows against a few long rows of the right matrix at a time, while the next ones are prefetched.
    Shallow,
    /// Many rows against packed panels.
    Packed,
}

#[derive(Clone, Copy)]
pub struct Cuts {
    pub method: Method,
    batches: usize,
    /// The rows and columns of the result.
    size: [usize; 2],
    /// The rows and columns of a block.
    pub block: [usize; 2],
    /// How much of the depth is multiplied at a time.
    pub slice: usize,
    pub pieces: usize,
}

/// One block of the result.
pub struct Place {
    block: usize,
    pub batch: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Roughly what one batch costs with the operands this way round.
pub fn cycles<T: Number>(routines: &dyn Routines<T>, left: &Matrix, right: &Matrix) -> f64 {
    let (Matrix { lines, depth, .. }, lanes) = (right, routines.lanes());
    let [rows, columns, steps] = [left.lines.len(), lines.len(), depth.len()].map(|count| count as f64);
    if can_stream::<T>(left.lines.len(), *right) {
        let run = if depth.step() == 1 { depth.len() } else { lines.len() };
        // Each run ends in a sum of lanes, and in single elements.
        let per_run = (run / lanes + 8 + 2 * (run % lanes)) as f64;
        return SETUP_CYCLES + rows * columns * steps * per_run / run.max(1) as f64;
    }
    if can_slide::<T>(left.lines.len(), *right) {
        return SETUP_CYCLES + steps * (rows + 1.0) * covering_vectors(lines, lanes);
    }
    SETUP_CYCLES + packed_cycles(routines, left, right)
}

/// How many vectors it takes to cover each run of the lines.
fn covering_vectors(lines: &Axes, lanes: usize) -> f64 {
    (lines.len() / lines.run_length() * lines.run_length().div_ceil(lanes)) as f64
}

/// Roughly what it costs to pack one batch of the right operand and to multiply by it.
pub fn packed_cycles<T: Number>(routines: &dyn Routines<T>, left: &Matrix, right: &Matrix) -> f64 {
    let (Matrix { lines, depth, .. }, lanes) = (right, routines.lanes());
    let [rows, columns, steps] = [left.lines.len(), lines.len(), depth.len()].map(|count| count as f64);
    let packing = match (lines.step(), depth.step()) {
        (step, _) if right.has_windows::<T>() => (2 + step) as f64 * covering_vectors(lines, lanes),
        (1, _) if lines.run_length() >= CHUNK => 0.2 * columns,
        (_, 1) if depth.run_length() >= CHUNK => 0.6 * columns,
        _ => 2.0 * columns,
    };
    // Rows this short are finished an element at a time.
    let finishing = if lines.len() < SQUARE { rows * (8.0 + 2.0 * columns) } else { 0.0 };
    steps * (rows * (lines.len().div_ceil(lanes) as f64 + 0.25) + packing) + finishing
}

impl Cuts {
    /// The result is not empty.
    pub fn new<T: Number>(routines: &dyn Routines<T>, left: Matrix, right: Matrix, threads: usize) -> Self {
        let (rows, columns, depth, width) =
            (left.lines.len(), right.lines.len(), left.depth.len(), routines.panel_width());
        let lies_in_rows = right.lines.step() == 1 && right.depth.step() != 1;
        let (method, most, slice, least_piece) = match (can_stream::<T>(rows, right), lies_in_rows) {
            // The sums stay in the first cache, and pieces of the depth are contiguous in memory.
            (true, true) => (Method::Streamed, [rows, 4096 / rows], 1024, 128),
            (true, false) => (Method::Streamed, [rows, 256], 1 << 14, 1 << 14),
            (false, _) if can_slide::<T>(rows, right) => (Method::Sliding, [rows, 4096 / rows], 1024, 4096),
            (false, true) if rows <= MAX_SHALLOW_ROWS => (Method::Shallow, [rows, 768], 48, 1024),
            (false, _) => {
                let slice = even_part(depth, MAX_PACKED_DEPTH, 1);
                let panels = (PANELS_BYTES / size_of::<T>() / slice / width).clamp(2, 512 / width);
                // Panels that span the depth serve a thread's next block too, so blocks can be short.
                let strips = if slice < depth { 96 } else { 24 };
                (Method::Packed, [strips * STRIP_ROWS, panels * width], slice, 1024)
            }
        };
        let block = [even_part(rows, most[0], STRIP_ROWS), even_part(columns, most[1], width)];
        let mut cuts = Self { method, batches: left.batch.len(), size: [rows, columns], block, slice, pieces: 1 };
        // With few blocks, cut the depth, into a power of two since that suits the most machines.
        let (wanted, room) =
            (if depth > 64 * least_piece { 64 } else { 4 }, MAX_PARTIAL_SUMS / (cuts.batches * rows * columns));
        cuts.pieces = 1 << (wanted / cuts.blocks()).min(depth / least_piece).min(room).max(1).ilog2();
        cuts.balance(1, width, threads);
        if cuts.tasks() < threads && method == Method::Packed {
            cuts.balance(0, STRIP_ROWS, threads);
        }
        cuts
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
        self.blocks() * self.pieces
    }

    pub fn after(&self, place: &Place) -> Option<Place> {
        (place.block + 1 < self.blocks()).then(|| self.place(place.block + 1))
    }

    /// Neighbouring blocks share their columns.
    pub fn place(&self, block: usize) -> Place {
        let [down, across] = [0, 1].map(|side| self.blocks_along(side));
        let part = |side: usize, index: usize| piece(index, self.block[side], self.size[side]);
        Place {
            block,
            batch: block / down / across,
            rows: part(0, block % down),
            columns: part(1, block / down % across),
        }
    }
}

/// The size that cuts `total` into the fewest parts of about `most`, evenly, in multiples of `unit`.
pub fn even_part(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most).max(1)).next_multiple_of(unit).min(total).max(1)
}
