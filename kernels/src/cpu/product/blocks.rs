//! Multiplies blocks that fit in the caches.
//!
//! The right block is packed into panels as wide as the registers allow. The left one is read in place through
//! lists of offsets, whatever its strides, unless it must be converted or is laid out badly for the caches.

use std::cell::RefCell;
use std::ops::Range;

use super::gemm::{STRIP_ROWS, Strip, Target, max_strip_rows};
use super::gemv::{Gemv, MAX_GEMV_ROWS};
use super::matrix::{Encoding, Matrix, parts};
use super::microkernels::{Microkernels, gemv_reads};
use super::offsets::Offsets;
use super::packing::Panels;
use super::prefetch::{Prefetcher, Region};
use super::windows::Piece;
use crate::cpu::buffer::{Buffer, CACHE_LINE};
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::{DType, Quantization};

/// About this many bytes of the left block are taken at a time, and multiplied by every panel.
const GROUP_BYTES: usize = 48 << 10;
const MAX_GROUP_ROWS: usize = 8 * STRIP_ROWS;

/// One thread's scratch memory for products.
#[derive(Default)]
pub struct Scratch {
    pub left: Left,
    /// The same for a second product that alternates with the first, as in attention.
    pub other_left: Left,
    pub right: Right,
    pub sums: Buffer,
    pub scores: Buffer,
    pub mask: Buffer,
    pub values: ValueScratch,
    pub slopes: SlopeScratch,
}

/// Scratch memory for the product of attention's values and its cotangent.
#[derive(Default)]
pub struct SlopeScratch {
    pub left: Left,
    pub packed: Buffer,
    pub dots: Buffer,
}

/// Scratch memory for keeping a NaN or an infinity in a block of attention's terms from the rows that do not see it.
#[derive(Default)]
pub struct ValueScratch {
    pub copy: Buffer,
    pub visibility: Buffer,
}

#[derive(Default)]
pub struct Left {
    pub packed: Buffer,
    pub rows: Offsets,
    pub depth: Offsets,
}

#[derive(Default)]
pub struct Right {
    pub packed: Buffer,
    pub depth: Vec<isize>,
    pub pieces: Vec<Piece>,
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

impl Block<'_> {
    pub fn region(&self) -> Option<Region> {
        self.matrix.region(self.lines.clone(), self.depth.clone())
    }

    /// Multiplies this block, as the left operand, by panels of the same depth. Meanwhile it prefetches its own next
    /// rows and the regions in `later`.
    ///
    /// # Safety
    /// The target has a row for each line, with room for whole vectors of the columns.
    pub unsafe fn multiply<T: Number>(
        &self,
        microkernels: &dyn Microkernels<T>,
        scratch: &mut Left,
        panels: Panels<T>,
        target: &Target<T>,
        later: &[Region],
    ) {
        let Self { matrix, lines, depth } = self;
        let is_far_apart = matrix.depth.step().unsigned_abs() * size_of::<T>() >= 4 * CACHE_LINE;
        let packs = matrix.dtype != T::DTYPE || (is_far_apart && panels.columns > 2 * microkernels.panel_width());
        let (first_step, depth_offsets) = if packs {
            (0, scratch.depth.multiples(1, depth.len()))
        } else {
            scratch.depth.relative(&matrix.depth, depth.clone())
        };
        let steps = |rows: usize| panels.steps(microkernels, rows, depth.len());
        let mut prefetcher = Prefetcher::new(later, steps(lines.len()));
        let fitting = (GROUP_BYTES / size_of::<T>() / depth.len().max(1)).next_multiple_of(2 * STRIP_ROWS);
        let is_one_panel = panels.columns <= microkernels.panel_width();
        let group_rows = if packs || is_one_panel { MAX_GROUP_ROWS } else { fitting.clamp(1, MAX_GROUP_ROWS) };
        for group in parts(lines.clone(), group_rows) {
            let next = group.end..matrix.lines.len().min(group.end + group_rows);
            prefetcher.set_next(matrix.region(next, depth.clone()), steps(group.len()));
            let corner = [group.start - lines.start, 0];
            let (left, rows) = if packs {
                let packed =
                    Block { lines: group.clone(), ..self.clone() }.pack_rows(microkernels, &mut scratch.packed);
                (packed.start.cast_const(), scratch.rows.multiples(packed.steps[0], group.len()))
            } else {
                let (first_row, rows) = scratch.rows.relative(&matrix.lines, group);
                (matrix.start::<T>().wrapping_offset(first_row + first_step), rows)
            };
            let panel = Strided::rows(panels.start, panels.row_step);
            let whole = Strip { left, rows, depth: depth_offsets, panel, target, corner };
            // SAFETY: the offsets are those of the group, and the caller vouches for the target.
            unsafe { multiply_group(microkernels, &whole, panels, &mut prefetcher) };
        }
    }

    /// Multiplies a few packed rows by this block, as the right operand, and adds the result to `sums`.
    ///
    /// # Safety
    /// Its matrix [`suits_gemv`]. `left` is `[rows, depth]` and `sums` is `[rows, lines]`, both with contiguous rows.
    pub unsafe fn gemv<T: Number>(
        &self,
        microkernels: &dyn Microkernels<T>,
        left: Strided<T>,
        rows: usize,
        sums: Strided<T>,
    ) {
        let (right, columns, depth) =
            (self.matrix.block(self.lines.start, self.depth.start), self.lines.len(), self.depth.len());
        // SAFETY: as the caller promises. Only a product in f32 has quantized weights here.
        unsafe {
            match self.matrix.encoding {
                Encoding::Quantized(weights) => {
                    weights.dots(Gemv { left: left.cast(), right, sums: sums.cast(), rows, columns, depth })
                }
                _ => microkernels.multiply_gemv(self.matrix.dtype, Gemv { left, right, sums, rows, columns, depth }),
            }
        }
    }
}

/// Whether this many rows are best multiplied by a matrix with [`Block::gemv`].
pub fn suits_gemv<T: Number>(rows: usize, matrix: Matrix) -> bool {
    let is_linear = matrix.lines.is_linear() && matrix.depth.is_linear();
    let Matrix { batch, lines, depth, .. } = matrix;
    let is_readable = match matrix.encoding {
        Encoding::Quantized(weights) => {
            let sizes =
                [weights.position(matrix.start), depth.len(), lines.step().unsigned_abs(), batch.step().unsigned_abs()];
            let has_whole_groups =
                batch.is_linear() && sizes.iter().all(|size| size.is_multiple_of(Quantization::GROUP));
            T::DTYPE == DType::F32 && depth.step() == 1 && has_whole_groups
        }
        _ => gemv_reads::<T>(matrix.dtype) && (lines.step() == 1 || depth.step() == 1),
    };
    rows <= MAX_GEMV_ROWS && is_linear && is_readable
}

/// Multiplies a group of rows by all the panels, one strip at a time.
///
/// # Safety
/// `whole` is in bounds. Unlike other strips, it may have any number of rows, and it spans all the panels.
pub unsafe fn multiply_group<T: Number>(
    microkernels: &dyn Microkernels<T>,
    whole: &Strip<T>,
    panels: Panels<T>,
    prefetcher: &mut Prefetcher,
) {
    for (index, columns) in parts(0..panels.columns, microkernels.panel_width()).enumerate() {
        let panel = whole.panel.starting_at(0, index * panels.panel_step);
        let (vectors, mut done) = (columns.len().div_ceil(microkernels.lanes()), 0);
        while let left @ 1.. = whole.rows.len() - done {
            // The last two strips get equal shares, since a strip of very few rows has too few sums to hide the latency
            // of a multiply-add.
            let max_rows = max_strip_rows(vectors);
            let rows = if left > max_rows { max_rows.min(left.div_ceil(2)) } else { left };
            let corner = [whole.corner[0] + done, whole.corner[1] + columns.start];
            let strip = Strip { rows: &whole.rows[done..done + rows], panel, corner, ..*whole };
            // SAFETY: the strip is part of the whole.
            unsafe { microkernels.multiply(&strip, vectors, prefetcher.for_strip()) };
            done += rows;
        }
    }
}
