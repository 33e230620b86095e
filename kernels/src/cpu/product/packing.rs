//! Packing: copies blocks into the layouts that the microkernels read.

use super::blocks::{Block, Right};
use super::gemm::STRIP_ROWS;
use super::matrix::{Encoding, Matrix, parts};
use super::microkernels::Microkernels;
use super::pairs::interleave;
use super::windows::Windows;
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;

/// How many steps of a panel of windows are packed at a time. Only a batch that reaches the operand's end takes the
/// slow path.
const WINDOW_STEPS: usize = 64;

/// A packed right block. Each panel of columns has a row of whole vectors for each step of the depth.
#[derive(Clone, Copy)]
pub struct Panels<T> {
    pub start: *mut T,
    pub columns: usize,
    pub row_step: usize,
    pub panel_step: usize,
}

impl<T: Number> Panels<T> {
    /// How many iterations of the microkernel's loop it takes to multiply a left block of this size by the panels.
    pub fn steps(self, microkernels: &dyn Microkernels<T>, rows: usize, depth: usize) -> usize {
        rows.div_ceil(STRIP_ROWS) * self.columns.div_ceil(microkernels.panel_width()) * depth
    }
}

impl Block<'_> {
    fn assert_inside_matrix(&self) {
        assert!(self.lines.end <= self.matrix.lines.len() && self.depth.end <= self.matrix.depth.len());
    }

    /// # Safety
    /// `to` has room for `[lines, depth]`.
    pub unsafe fn copy<T: Number>(&self, microkernels: &dyn Microkernels<T>, to: Strided<T>) {
        self.assert_inside_matrix();
        let Self { matrix, lines, depth } = self;
        for (line_run, line_offset) in matrix.lines.runs(lines.clone()) {
            for (depth_run, depth_offset) in matrix.depth.runs(depth.clone()) {
                let from = matrix.block_at(line_offset + depth_offset);
                let to = to.starting_at(line_run.start - lines.start, depth_run.start - depth.start);
                let size = [line_run.len(), depth_run.len()];
                // SAFETY: the runs are inside the matrix and inside `to`.
                unsafe {
                    match matrix.encoding {
                        Encoding::Plain if to.steps[1] == 1 => microkernels.convert(matrix.dtype, from, to, size),
                        Encoding::Plain => {
                            microkernels.convert(matrix.dtype, from.transposed(), to.transposed(), [size[1], size[0]])
                        }
                        Encoding::Quantized(weights) => weights.copy(microkernels, from, to, size),
                        Encoding::Pairs(apart) => interleave(from.cast(), apart, to.cast(), size),
                    }
                }
            }
        }
    }

    /// Copies the block so that each line is contiguous.
    pub fn pack_rows<T: Number>(&self, microkernels: &dyn Microkernels<T>, buffer: &mut Buffer) -> Strided<T> {
        // An odd number of chunks keeps the rows out of each other's cache sets.
        let row_step = (self.depth.len().div_ceil(CHUNK) | 1) * CHUNK;
        let packed = Strided::rows(buffer.reserve(self.lines.len() * row_step), row_step);
        // SAFETY: the room was just reserved.
        unsafe { self.copy(microkernels, packed) };
        packed
    }

    pub fn pack_panels<T: Number>(&self, microkernels: &dyn Microkernels<T>, scratch: &mut Right) -> Panels<T> {
        self.assert_inside_matrix();
        let (columns, depth, lanes) = (self.lines.len(), self.depth.len(), microkernels.lanes());
        let width = microkernels.panel_width().min(columns.next_multiple_of(lanes));
        let start = scratch.packed.reserve::<T>(columns.next_multiple_of(width) * depth + lanes);
        if !columns.is_multiple_of(lanes) {
            // SAFETY: this is the last panel. Stale values in its padding could be subnormals, which are slow.
            unsafe { start.add(columns / width * width * depth).write_bytes(0, width * depth) };
        }
        let panels = Panels { start, columns, row_step: width, panel_step: width * depth };
        let is_plain = self.matrix.lines.is_contiguous() && self.matrix.depth.is_linear();
        if self.matrix.has_windows::<T>() && !is_plain {
            // SAFETY: the room was just reserved.
            unsafe { self.pack_windows(microkernels, panels, scratch) };
            return panels;
        }
        // The matrix is read in roughly the order in which it is stored.
        let slice = if self.matrix.lines.step() == 1 && self.matrix.depth.is_linear() { 16 } else { depth.max(1) };
        for steps in parts(self.depth.clone(), slice) {
            for lines in parts(self.lines.clone(), width) {
                let panel = Strided::rows(start.wrapping_add((lines.start - self.lines.start) * depth), width);
                let to = panel.starting_at(steps.start - self.depth.start, 0).transposed();
                // SAFETY: the panel is inside the room that was reserved.
                unsafe { Block { matrix: self.matrix, lines, depth: steps.clone() }.copy(microkernels, to) };
            }
        }
        panels
    }

    /// Packs a block of windows. Its runs are too short to be worth a copy each, so their offsets are listed once and
    /// gathered.
    ///
    /// # Safety
    /// The matrix has windows, and the panels have room for the block and a vector more.
    unsafe fn pack_windows<T: Number>(
        &self,
        microkernels: &dyn Microkernels<T>,
        panels: Panels<T>,
        scratch: &mut Right,
    ) {
        self.matrix.depth.list_offsets(self.depth.clone(), &mut scratch.depth);
        for (index, lines) in parts(self.lines.clone(), panels.row_step).enumerate() {
            let panel = Strided::rows(panels.start.wrapping_add(index * panels.panel_step), panels.row_step);
            let windows = self.matrix.windows(lines, microkernels.lanes(), &scratch.depth, &mut scratch.pieces);
            for (part, depth) in windows.depth.chunks(WINDOW_STEPS).enumerate() {
                let [whole, rest] = Windows { depth, ..windows }.split_at_the_end();
                let to = panel.starting_at(part * WINDOW_STEPS, 0);
                // SAFETY: as the caller promises.
                unsafe {
                    microkernels.gather(whole, to);
                    rest.copy_scalar(to, panels.row_step);
                }
            }
        }
    }

    /// The block itself as panels, if it already has their layout and needs no packing.
    pub fn as_panels<T: Number>(&self, microkernels: &dyn Microkernels<T>) -> Option<Panels<T>> {
        let (Matrix { lines, depth, dtype, .. }, columns) = (self.matrix, self.lines.len());
        let fits = dtype == T::DTYPE
            && lines.is_contiguous()
            && depth.is_linear()
            && columns.is_multiple_of(microkernels.lanes());
        let (start, row_step) =
            (self.matrix.block(self.lines.start, self.depth.start).start.cast(), depth.step().try_into().ok()?);
        fits.then_some(Panels { start, columns, row_step, panel_step: microkernels.panel_width() })
    }
}
