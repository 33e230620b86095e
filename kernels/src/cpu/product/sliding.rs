//! A few rows against windows that are read in place, as in a depthwise convolution. Packing the windows would cost
//! more than multiplying them.

use super::blocks::{Block, Right, Scratch};
use super::matrix::Matrix;
use super::routines::Routines;
use super::streams::FEW_ROWS;
use super::windows::{Piece, Windows};
use crate::cpu::copy::{Strided, array_of};
use crate::cpu::element::Number;
use crate::cpu::simd::Vector;

/// How many vectors of columns are summed side by side.
const ABREAST: usize = 4;

pub struct Sliding<'a, T> {
    /// `[rows, depth]`, with contiguous rows.
    left: Strided<T>,
    pub rows: usize,
    pub right: Windows<'a, T>,
    sums: Strided<T>,
}

/// Whether this many rows are best multiplied by a matrix with [`Block::slide`].
pub fn can_slide<T: Number>(rows: usize, matrix: Matrix) -> bool {
    rows <= FEW_ROWS && matrix.has_windows::<T>() && matrix.depth.len() > 0
}

impl Block<'_> {
    /// Replaces `sums` with its product, on the right, with a few rows.
    ///
    /// # Safety
    /// Its matrix [`can_slide`]. `sums` has a contiguous row for each line of `left`, with a vector to spare.
    pub unsafe fn slide<T: Number>(
        &self,
        routines: &dyn Routines<T>,
        left: &Block,
        scratch: &mut Scratch,
        sums: Strided<T>,
    ) {
        let (rows, lanes, depth) = (left.lines.len(), routines.lanes(), self.depth.len());
        let left = left.pack_rows(routines, &mut scratch.left.packed);
        let Right { packed, depth: offsets, pieces } = &mut scratch.right;
        self.matrix.depth.list_offsets(self.depth.clone(), offsets);
        let [whole, rest] = self.matrix.windows(self.lines.clone(), lanes, offsets, pieces).split_at_the_end();
        // SAFETY: these pieces can be read whole, and the caller vouches for the sums.
        unsafe { routines.slide(&Sliding { left, rows, right: whole, sums }) };
        for piece in rest.pieces {
            let copy = Strided::rows(packed.reserve(depth * lanes), lanes);
            let in_copy: Vec<isize> = (0..depth).map(|k| (k * lanes) as isize).collect();
            let pieces = &[Piece { offset: 0, ..*piece }];
            let right = Windows { start: copy.start, step: 1, depth: &in_copy, pieces, ..rest };
            // SAFETY: the copy has room for the piece, and can be read whole.
            unsafe {
                Windows { pieces: &[Piece { column: 0, ..*piece }], ..rest }.copy_singly(copy, lanes);
                routines.slide(&Sliding { left, rows, right, sums });
            }
        }
    }
}

/// # Safety
/// It has `ROWS` rows and the step `STEP`, and every piece can be read and written whole.
#[inline(always)]
pub unsafe fn multiply<V: Vector, const ROWS: usize, const STEP: usize>(sliding: &Sliding<V::Lane>) {
    let Sliding { left, right, sums: to, .. } = *sliding;
    for pieces in right.pieces.chunks(ABREAST) {
        // If there are too few, the last one is done again.
        let pieces: [_; ABREAST] = array_of(|index| pieces[index.min(pieces.len() - 1)]);
        let mut sums = [[V::splat(V::Lane::default()); ROWS]; ABREAST];
        // SAFETY: every access is inside a piece.
        unsafe {
            for (k, offset) in right.depth.iter().enumerate() {
                for piece in 0..ABREAST {
                    let columns = right.load::<V, STEP>(pieces[piece], *offset);
                    for row in 0..ROWS {
                        sums[piece][row] = V::splat(left.at(row, 0).add(k).read()).mul_add(columns, sums[piece][row]);
                    }
                }
            }
            for piece in 0..ABREAST {
                for row in 0..ROWS {
                    sums[piece][row].store(to.at(row, 0).add(pieces[piece].column));
                }
            }
        }
    }
}
