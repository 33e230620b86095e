//! Reads a block that lies in short runs, such as the windows of an image, through lists of offsets.
//!
//! Each run of lines is covered with whole vectors, called *pieces*. The last piece may read past its run, though not
//! past the operand. What it writes beyond the run is overwritten by the next run.

use std::ops::Range;

use super::matrix::Matrix;
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::cpu::simd::Vector;

/// One vector's worth of neighbouring lines.
#[derive(Clone, Copy)]
pub struct Piece {
    pub offset: isize,
    /// The position of its first line.
    pub column: usize,
}

/// Element `k` of a piece's line `l` is at `start + piece.offset + l * step + depth[k]`.
#[derive(Clone, Copy)]
pub struct Windows<'a, T> {
    pub start: *const T,
    /// The operand's element at the highest address.
    pub last: *const T,
    /// The distance between neighbouring lines, which is 1 or 2.
    pub step: usize,
    pub lanes: usize,
    pub depth: &'a [isize],
    pub pieces: &'a [Piece],
}

impl Matrix<'_> {
    /// Whether the matrix holds `T`s, and its lines are close enough together to be loaded as vectors.
    pub fn has_windows<T: Number>(&self) -> bool {
        self.dtype == T::DTYPE && matches!(self.lines.step(), 1 | 2)
    }

    /// Describes these lines, at the offsets `depth`, as pieces. [`Self::has_windows`] must be true.
    pub fn windows<'a, T>(
        &self,
        lines: Range<usize>,
        lanes: usize,
        depth: &'a [isize],
        pieces: &'a mut Vec<Piece>,
    ) -> Windows<'a, T> {
        let step = self.lines.step();
        pieces.clear();
        for (run, first) in self.lines.runs(lines.clone()) {
            let column = run.start - lines.start;
            let piece = |before| Piece { offset: first + before as isize * step, column: column + before };
            pieces.extend((0..run.len()).step_by(lanes).map(piece));
        }
        Windows { start: self.start(), last: self.last.cast(), step: step as usize, lanes, depth, pieces }
    }
}

impl<T: Number> Windows<'_, T> {
    /// Splits the pieces into those that can be read as whole vectors, and the last ones, whose vectors might leave the
    /// operand.
    pub fn split_at_the_end(self) -> [Self; 2] {
        let reach = self.depth.iter().max().unwrap_or(&0) + ((self.lanes - 1) * self.step) as isize;
        let is_inside = |piece: &&Piece| self.start.wrapping_offset(piece.offset + reach) <= self.last;
        let (whole, rest) = self.pieces.split_at(self.pieces.iter().take_while(is_inside).count());
        [whole, rest].map(|pieces| Self { pieces, ..self })
    }

    /// Copies to `[depth, columns]` an element at a time, with zeros for what lies past the operand.
    ///
    /// # Safety
    /// `to` has room for that.
    pub unsafe fn copy_scalar(&self, to: Strided<T>, columns: usize) {
        for piece in self.pieces {
            for (k, offset) in self.depth.iter().enumerate() {
                for lane in 0..self.lanes.min(columns - piece.column) {
                    let from = self.start.wrapping_offset(piece.offset + offset).wrapping_add(lane * self.step);
                    // SAFETY: the element is read only if it is inside the operand.
                    unsafe {
                        *to.at(k, piece.column + lane) =
                            if from <= self.last { from.read_unaligned() } else { T::default() };
                    }
                }
            }
        }
    }

    /// Copies to `[depth, columns]`.
    ///
    /// # Safety
    /// As for [`Self::load`]. `to` has contiguous rows, and a vector to spare after the last.
    #[inline(always)]
    pub unsafe fn copy<V: Vector<Lane = T>, const STEP: usize>(self, to: Strided<T>) {
        for (k, offset) in self.depth.iter().enumerate() {
            for piece in self.pieces {
                // SAFETY: as the caller promises.
                unsafe { self.load::<V, STEP>(*piece, *offset).store(to.at(k, 0).add(piece.column)) };
            }
        }
    }

    /// # Safety
    /// The piece can be read whole, and `STEP` is the step.
    #[inline(always)]
    pub unsafe fn load<V: Vector<Lane = T>, const STEP: usize>(&self, piece: Piece, offset: isize) -> V {
        // SAFETY: as the caller promises.
        unsafe {
            let from = self.start.offset(piece.offset + offset);
            if STEP == 1 { V::load(from) } else { V::load_alternate(from) }
        }
    }
}
