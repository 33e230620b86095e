//! Packs and multiplies blocks that fit in the caches.
//!
//! The right block is packed into panels as wide as the registers allow. The left one is read in place through
//! lists of offsets, whatever its strides, unless it must be converted or is laid out badly for the caches.

use std::cell::RefCell;
use std::ops::Range;

use super::matrix::{Matrix, parts};
use super::micro::{FEW_ROWS, Few, STRIP_ROWS, Strip, Upcoming};
use super::routines::{Routines, streams};
use crate::cpu::buffer::{Buffer, CACHE_LINE};
use crate::cpu::copy::{CHUNK, Listed, Strided};
use crate::cpu::element::Number;

/// How many rows of the left block are listed or packed at a time.
const GROUP_ROWS: usize = 8 * STRIP_ROWS;
/// How many steps of a panel of windows are filled at a time. They stay in the first cache meanwhile.
const WINDOW_STEPS: usize = 64;

/// One thread's memory for products.
#[derive(Default)]
pub struct Scratch {
    pub left: Left,
    pub panels: Buffer,
    pub sums: Buffer,
    pub scores: Buffer,
    pub mask: Buffer,
}

#[derive(Default)]
pub struct Left {
    packed: Buffer,
    rows: Vec<isize>,
    depth: Vec<isize>,
}

thread_local! {
    pub static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Some lines of a matrix, over some of its depth.
#[derive(Clone)]
pub struct Block<'a> {
    pub matrix: Matrix<'a>,
    pub lines: Range<usize>,
    pub depth: Range<usize>,
}

/// A packed right block: for each panel of columns and each step of the depth, whole vectors.
#[derive(Clone, Copy)]
pub struct Panels<T> {
    pub start: *mut T,
    pub columns: usize,
    pub row_step: usize,
    pub panel_step: usize,
}

impl Block<'_> {
    /// # Safety
    /// `to` has room for `[lines, depth]`.
    pub unsafe fn copy<T: Number>(&self, routines: &dyn Routines<T>, to: Strided<T>) {
        let Self { matrix, lines, depth } = self;
        for line_run in matrix.lines.runs(lines.clone()) {
            for depth_run in matrix.depth.runs(depth.clone()) {
                let from = matrix.block(line_run.start, depth_run.start);
                let to = to.starting_at(line_run.start - lines.start, depth_run.start - depth.start);
                let size = [line_run.len(), depth_run.len()];
                // SAFETY: the runs are inside the matrix and inside `to`.
                unsafe {
                    if to.steps[1] == 1 {
                        routines.convert(matrix.dtype, from, to, size);
                    } else {
                        routines.convert(matrix.dtype, from.transposed(), to.transposed(), [size[1], size[0]]);
                    }
                }
            }
        }
    }

    /// Copies it so that each line is contiguous.
    pub fn pack_rows<T: Number>(&self, routines: &dyn Routines<T>, buffer: &mut Buffer) -> Strided<T> {
        // An odd number of chunks keeps the rows out of each other's cache sets.
        let row_step = (self.depth.len().div_ceil(CHUNK) | 1) * CHUNK;
        let packed = Strided::rows(buffer.reserve(self.lines.len() * row_step), row_step);
        // SAFETY: the room was just reserved.
        unsafe { self.copy(routines, packed) };
        packed
    }

    pub fn pack_panels<T: Number>(&self, routines: &dyn Routines<T>, buffer: &mut Buffer) -> Panels<T> {
        let (columns, depth, lanes) = (self.lines.len(), self.depth.len(), routines.lanes());
        let width = routines.panel_width().min(columns.next_multiple_of(lanes));
        let start = buffer.reserve::<T>(columns.next_multiple_of(width) * depth);
        if !columns.is_multiple_of(lanes) {
            // SAFETY: this is the last panel. Leftovers in its padding could be subnormals, which are slow.
            unsafe { start.add(columns / width * width * depth).write_bytes(0, width * depth) };
        }
        let panels = Panels { start, columns, row_step: width, panel_step: width * depth };
        if self.matrix.has_windows::<T>() {
            // SAFETY: the room was just reserved.
            unsafe { self.pack_windows(routines, panels) };
            return panels;
        }
        // Read the matrix in about the order in which it lies.
        let slice = if self.matrix.lines.step() == 1 && self.matrix.depth.is_linear() { 16 } else { depth.max(1) };
        for steps in parts(self.depth.clone(), slice) {
            for lines in parts(self.lines.clone(), width) {
                let panel = Strided::rows(start.wrapping_add((lines.start - self.lines.start) * depth), width);
                let to = panel.starting_at(steps.start - self.depth.start, 0).transposed();
                // SAFETY: the panel is inside the room that was reserved.
                unsafe { Block { matrix: self.matrix, lines, depth: steps.clone() }.copy(routines, to) };
            }
        }
        panels
    }

    /// Lists the depth's offsets once, since its runs are too short to be worth a copy each.
    ///
    /// # Safety
    /// The matrix holds `T`s, and the panels have room for the block.
    unsafe fn pack_windows<T: Number>(&self, routines: &dyn Routines<T>, panels: Panels<T>) {
        let (Matrix { lines, depth, .. }, mut offsets) = (self.matrix, Vec::with_capacity(self.depth.len()));
        depth.list_offsets(self.depth.clone(), &mut offsets);
        for (index, columns) in parts(self.lines.clone(), panels.row_step).enumerate() {
            let panel = Strided::rows(panels.start.wrapping_add(index * panels.panel_step), panels.row_step);
            for steps in parts(0..offsets.len(), WINDOW_STEPS) {
                for run in lines.runs(columns.clone()) {
                    let start = self.matrix.start::<T>().wrapping_offset(lines.offset(run.start));
                    let from = Listed { start, rows: &offsets[steps.clone()], step: lines.step(), columns: run.len() };
                    // SAFETY: the run is inside the matrix and inside the panel.
                    unsafe { routines.gather(from, panel.starting_at(steps.start, run.start - columns.start)) };
                }
            }
        }
    }

    /// The block itself, if it is laid out as panels are.
    pub fn as_panels<T: Number>(&self, routines: &dyn Routines<T>) -> Option<Panels<T>> {
        let (Matrix { lines, depth, dtype, .. }, columns) = (self.matrix, self.lines.len());
        let fits =
            dtype == T::DTYPE && lines.is_contiguous() && depth.is_linear() && columns.is_multiple_of(routines.lanes());
        let (start, row_step) =
            (self.matrix.block(self.lines.start, self.depth.start).start.cast(), depth.step().try_into().ok()?);
        fits.then_some(Panels { start, columns, row_step, panel_step: routines.panel_width() })
    }

    /// Its memory, to be prefetched over `steps` steps of the micro-kernel, if it lies in rows that do not overlap.
    fn upcoming(&self, steps: usize) -> Upcoming {
        let (Matrix { lines, depth, dtype, .. }, size) = (self.matrix, [self.lines.len(), self.depth.len()]);
        let (row_step, [rows, length]) = match (lines.step(), depth.step()) {
            (1, step) => (step, [size[1], size[0]]),
            (step, 1) => (step, size),
            _ => return Upcoming::NONE,
        };
        if rows == 0 || length == 0 || row_step.unsigned_abs() < length || !lines.is_linear() || !depth.is_linear() {
            return Upcoming::NONE;
        }
        let first = self.matrix.block(self.lines.start, self.depth.start).start;
        Upcoming::new(first, row_step * dtype.bytes() as isize, [rows, length * dtype.bytes()], steps)
    }

    /// Multiplies it, on the left, by panels of the same depth. Meanwhile it prefetches the next right block if it is
    /// given one, and otherwise its own next rows.
    ///
    /// # Safety
    /// `sums` has contiguous rows, one for each line, with room for whole vectors of the columns.
    pub unsafe fn multiply<T: Number>(
        &self,
        routines: &dyn Routines<T>,
        scratch: &mut Left,
        panels: Panels<T>,
        (sums, adds): (Strided<T>, bool),
        next_right: Option<&Block>,
    ) {
        let Self { matrix, lines, depth } = self;
        let is_far_apart = matrix.depth.step().unsigned_abs() * size_of::<T>() >= 4 * CACHE_LINE;
        let packs = matrix.dtype != T::DTYPE || (is_far_apart && panels.columns > routines.panel_width());
        if packs {
            scratch.depth.clear();
            scratch.depth.extend(0..depth.len() as isize);
        } else {
            matrix.depth.list_offsets(depth.clone(), &mut scratch.depth);
        }
        let steps =
            |rows: usize| rows.div_ceil(STRIP_ROWS) * panels.columns.div_ceil(routines.panel_width()) * depth.len();
        let mut upcoming = next_right.map_or(Upcoming::NONE, |block| block.upcoming(steps(lines.len())));
        for group in parts(lines.clone(), GROUP_ROWS) {
            if next_right.is_none() {
                let next = group.end..matrix.lines.len().min(group.end + GROUP_ROWS);
                upcoming = Block { lines: next, ..self.clone() }.upcoming(steps(group.len()));
            }
            let sums = sums.starting_at(group.start - lines.start, 0);
            let left = if packs {
                let packed = Block { lines: group.clone(), ..self.clone() }.pack_rows(routines, &mut scratch.packed);
                scratch.rows.clear();
                scratch.rows.extend((0..group.len() as isize).map(|row| row * packed.steps[0]));
                packed.start
            } else {
                matrix.lines.list_offsets(group, &mut scratch.rows);
                matrix.start()
            };
            let whole = Strip {
                left,
                rows: &scratch.rows,
                depth: &scratch.depth,
                panel: Strided::rows(panels.start, panels.row_step),
                sums,
                adds,
            };
            // SAFETY: the offsets are those of the group, and the caller vouches for the sums.
            unsafe { multiply_group(routines, &whole, panels, &mut upcoming) };
        }
    }

    /// Adds its product, on the right, with a few packed rows to `sums`.
    ///
    /// # Safety
    /// Its matrix [`can_stream`]. `left` is `[rows, depth]` and `sums` is `[rows, lines]`, both with contiguous rows.
    pub unsafe fn stream<T: Number>(
        &self,
        routines: &dyn Routines<T>,
        left: Strided<T>,
        rows: usize,
        sums: Strided<T>,
    ) {
        let (right, columns, depth) =
            (self.matrix.block(self.lines.start, self.depth.start), self.lines.len(), self.depth.len());
        // SAFETY: as the caller promises.
        unsafe { routines.multiply_few(self.matrix.dtype, Few { left, right, sums, rows, columns, depth }) };
    }
}

/// Whether this many rows are best multiplied by a matrix with [`Block::stream`].
pub fn can_stream<T: Number>(rows: usize, matrix: Matrix) -> bool {
    let is_linear = matrix.lines.is_linear() && matrix.depth.is_linear();
    rows <= FEW_ROWS
        && streams::<T>(matrix.dtype)
        && is_linear
        && (matrix.lines.step() == 1 || matrix.depth.step() == 1)
}

/// `whole` has any number of rows, and all the panels.
unsafe fn multiply_group<T: Number>(
    routines: &dyn Routines<T>,
    whole: &Strip<T>,
    panels: Panels<T>,
    upcoming: &mut Upcoming,
) {
    let (lanes, width) = (routines.lanes(), routines.panel_width());
    let strips = whole.rows.len().div_ceil(STRIP_ROWS);
    for (index, columns) in parts(0..panels.columns, width).enumerate() {
        let panel = whole.panel.starting_at(0, index * panels.panel_step);
        // Even strips, since one of very few rows would wait on its own sums.
        for rows in parts(0..whole.rows.len(), whole.rows.len().div_ceil(strips)) {
            let sums = whole.sums.starting_at(rows.start, columns.start);
            let strip = Strip { rows: &whole.rows[rows], panel, sums, ..*whole };
            // SAFETY: the strip is part of the whole.
            unsafe { routines.multiply(&strip, columns.len().div_ceil(lanes), upcoming) };
        }
    }
}
