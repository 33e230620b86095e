//! Direct convolution: a few rows times windows that are read in place, as in a depthwise convolution. Packing the
//! windows would cost more than multiplying them.

use super::blocks::{Block, Right, Scratch};
use super::gemv::MAX_GEMV_ROWS;
use super::matrix::Matrix;
use super::microkernels::Microkernels;
use super::windows::{Piece, Windows};
use crate::cpu::copy::{Strided, array_of};
use crate::cpu::element::Number;
use crate::cpu::simd::Vector;

/// How many vectors of columns are summed in one loop, to hide the latency of a multiply-add.
const INTERLEAVE: usize = 4;

pub struct Sliding<'a, T> {
    /// `[rows, depth]`, with contiguous rows.
    left: Strided<T>,
    pub rows: usize,
    pub right: Windows<'a, T>,
    sums: Strided<T>,
}

/// Whether this many rows are best multiplied by a matrix with [`Block::slide`].
pub fn can_slide<T: Number>(rows: usize, matrix: Matrix) -> bool {
    rows <= MAX_GEMV_ROWS && matrix.has_windows::<T>() && matrix.depth.len() > 0
}

impl Block<'_> {
    /// Multiplies a few rows by this block, as the right operand, and overwrites `sums` with the result.
    ///
    /// # Safety
    /// Its matrix [`can_slide`]. `sums` has a contiguous row for each line of `left`, with a vector to spare.
    pub unsafe fn slide<T: Number>(
        &self,
        microkernels: &dyn Microkernels<T>,
        left: &Block,
        scratch: &mut Scratch,
        sums: Strided<T>,
    ) {
        let (rows, lanes, depth) = (left.lines.len(), microkernels.lanes(), self.depth.len());
        let left = left.pack_rows(microkernels, &mut scratch.left.packed);
        let Right { packed, depth: offsets, pieces } = &mut scratch.right;
        self.matrix.depth.list_offsets(self.depth.clone(), offsets);
        let [whole, rest] = self.matrix.windows(self.lines.clone(), lanes, offsets, pieces).split_at_the_end();
        // SAFETY: these pieces can be read whole, and the caller vouches for the sums.
        unsafe { microkernels.slide(&Sliding { left, rows, right: whole, sums }) };
        for piece in rest.pieces {
            let copy = Strided::rows(packed.reserve(depth * lanes), lanes);
            let in_copy: Vec<isize> = (0..depth).map(|k| (k * lanes) as isize).collect();
            let pieces = &[Piece { offset: 0, ..*piece }];
            let right = Windows { start: copy.start, step: 1, depth: &in_copy, pieces, ..rest };
            // SAFETY: the copy has room for the piece, and can be read whole.
            unsafe {
                Windows { pieces: &[Piece { column: 0, ..*piece }], ..rest }.copy_scalar(copy, lanes);
                microkernels.slide(&Sliding { left, rows, right, sums });
            }
        }
    }
}

/// # Safety
/// It has `ROWS` rows and the step `STEP`, and every piece can be read and written whole.
#[inline(always)]
pub unsafe fn multiply<V: Vector, const ROWS: usize, const STEP: usize>(sliding: &Sliding<V::Lane>) {
    let Sliding { left, right, sums: to, .. } = *sliding;
    for pieces in right.pieces.chunks(INTERLEAVE) {
        // A short last group is filled up by repeating its last piece.
        let pieces: [_; INTERLEAVE] = array_of(|index| pieces[index.min(pieces.len() - 1)]);
        let mut sums = [[V::splat(V::Lane::default()); ROWS]; INTERLEAVE];
        // SAFETY: every access is inside a piece.
        unsafe {
            for (k, offset) in right.depth.iter().enumerate() {
                for piece in 0..INTERLEAVE {
                    let columns = right.load::<V, STEP>(pieces[piece], *offset);
                    for row in 0..ROWS {
                        sums[piece][row] = V::splat(left.at(row, 0).add(k).read()).mul_add(columns, sums[piece][row]);
                    }
                }
            }
            for piece in 0..INTERLEAVE {
                for row in 0..ROWS {
                    sums[piece][row].store(to.at(row, 0).add(pieces[piece].column));
                }
            }
        }
    }
}
