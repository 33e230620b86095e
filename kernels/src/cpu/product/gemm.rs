//! The GEMM microkernel: the innermost loop of a product with many rows. It keeps a tile of sums in registers.

use super::prefetch::{INTERVAL, Region};
use crate::cpu::copy::{Strided, array_of};
use crate::cpu::simd::Vector;

/// With the widest panel, the sums of this many rows fill three quarters of the registers.
pub const STRIP_ROWS: usize = 6;

/// The most rows that [`multiply`] takes. It needs eight independent sums to hide the latency of a multiply-add.
pub fn max_strip_rows(vectors: usize) -> usize {
    if vectors == 1 { 8 } else { STRIP_ROWS }
}

/// Where the microkernel stores its sums, and what it adds to them first, in order. Each block has contiguous rows.
#[derive(Clone, Copy)]
pub struct Target<T> {
    pub to: Strided<T>,
    /// The sums over the earlier part of the depth.
    pub so_far: Option<Strided<T>>,
    pub terms: [Option<Strided<T>>; 2],
}

impl<T> Target<T> {
    /// A target that overwrites the sums at `to`, or with `adds` accumulates into them.
    pub fn sums(to: Strided<T>, adds: bool) -> Self {
        Self { to, so_far: adds.then_some(to), terms: [None; 2] }
    }
}

/// The operands of one call of the microkernel: a few rows, which are read in place, and a packed panel of columns.
pub struct Strip<'a, T> {
    /// Element `k` of row `r` is at `left + rows[r] + depth[k]`.
    pub left: *const T,
    pub rows: &'a [isize],
    pub depth: &'a [isize],
    /// It has a row of whole vectors of columns for each step of the depth.
    pub panel: Strided<T>,
    pub target: &'a Target<T>,
    /// The strip's first row and column in the target.
    pub corner: [usize; 2],
}

/// # Safety
/// The strip has `ROWS` rows and `VECTORS` vectors of columns, all in bounds.
#[inline(always)]
pub unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip<V::Lane>,
    prefetches: &mut [Region; 2],
    mul_add: impl Fn(V, V, V) -> V,
) {
    let zero = V::splat(V::Lane::default());
    let (mut sums, mut columns, mut panel) = ([[zero; VECTORS]; ROWS], [zero; VECTORS], strip.panel.start);
    let rows: [_; ROWS] = array_of(|row| strip.left.wrapping_offset(strip.rows[row]));
    let (Target { to, so_far, terms: [first, second] }, [top, left]) = (strip.target, strip.corner);
    let is_prefetching = !prefetches.iter().all(Region::is_over);
    // SAFETY: every access is inside the strip.
    unsafe {
        for steps in strip.depth.chunks(if is_prefetching { INTERVAL } else { usize::MAX }) {
            prefetches[0].advance();
            prefetches[1].advance();
            for &offset in steps {
                for vector in 0..VECTORS {
                    columns[vector] = V::load(panel.add(vector * V::LANES));
                }
                panel = panel.wrapping_offset(strip.panel.steps[0]);
                for row in 0..ROWS {
                    let factor = V::splat(rows[row].wrapping_offset(offset).read_unaligned());
                    for vector in 0..VECTORS {
                        sums[row][vector] = mul_add(factor, columns[vector], sums[row][vector]);
                    }
                }
            }
        }
        for term in [so_far, first, second] {
            let Some(term) = term else { continue };
            for row in 0..ROWS {
                let term = term.at(top + row, 0).add(left);
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].add(V::load(term.add(vector * V::LANES)));
                }
            }
        }
        let to = *to;
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].store(to.at(top + row, 0).add(left + vector * V::LANES));
            }
        }
    }
}
