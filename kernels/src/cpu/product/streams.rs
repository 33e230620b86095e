//! The innermost loops of a product with few rows, whose speed is that of reading the other matrix once.

use std::any::TypeId;

use crate::cpu::copy::{Strided, array_of};
use crate::cpu::element::{BF16, Element, F16, Lane, Number};
use crate::cpu::simd::{Vector, prefetch};

/// The most rows that [`dots`] and [`scaled_sums`] take.
pub const FEW_ROWS: usize = 4;

/// A few packed rows against a matrix that is read once, in place. The products are added to `sums`.
#[derive(Clone, Copy)]
pub struct Few<T> {
    /// `[rows, depth]`, with contiguous rows.
    pub left: Strided<T>,
    /// `[columns, depth]`, with steps in elements of its dtype.
    pub right: Strided<u8>,
    /// `[rows, columns]`, with contiguous rows.
    pub sums: Strided<T>,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

/// How many parts of the matrix are read side by side. Each is one long stream, which prefetchers like best.
const STREAMS: usize = 4;
/// How far ahead of each stream to prefetch. The hardware stops at the end of each page.
const AHEAD_BYTES: usize = 1024;

#[inline(always)]
unsafe fn load<V: Vector, E: Element>(from: *const E) -> V {
    let is = |other: TypeId| TypeId::of::<E>() == other;
    // SAFETY: the caller vouches for a vector of elements, and each cast is to the type that `E` is.
    unsafe {
        if is(TypeId::of::<V::Lane>()) {
            V::load(from.cast())
        } else if is(TypeId::of::<F16>()) {
            V::load_f16(from.cast())
        } else if is(TypeId::of::<BF16>()) {
            V::load_bf16(from.cast())
        } else {
            V::load_converted(from)
        }
    }
}

/// For a matrix that is contiguous along the depth.
///
/// # Safety
/// The three blocks are in bounds, with `ROWS` rows, and the right one holds `E`s.
#[inline(always)]
pub unsafe fn dots<V: Vector, E: Element, const ROWS: usize>(few: Few<V::Lane>) {
    let (right, apart) = (few.right.cast::<E>(), few.columns.div_ceil(STREAMS));
    let (whole, ahead) = (few.depth / V::LANES * V::LANES, Ahead::new::<E>(right.steps[0], few.depth));
    for first in 0..apart {
        // A stream that has run out repeats the last column, and its sums are dropped.
        let lines: [_; STREAMS] = array_of(|stream| right.at((first + stream * apart).min(few.columns - 1), 0));

        let mut sums = [[V::splat(V::Lane::default()); ROWS]; STREAMS];
        // SAFETY: every access is inside the blocks.
        unsafe {
            for k in (0..whole).step_by(V::LANES) {
                for stream in 0..STREAMS {
                    ahead.prefetch(lines[stream], k);
                    let elements = load::<V, E>(lines[stream].add(k));
                    for row in 0..ROWS {
                        sums[stream][row] = elements.mul_add(V::load(few.left.at(row, 0).add(k)), sums[stream][row]);
                    }
                }
            }
            for stream in 0..STREAMS {
                for row in 0..ROWS {
                    let (mut sum, column) = (sums[stream][row].sum(), first + stream * apart);
                    for k in whole..few.depth {
                        let element = lines[stream].add(k).read_unaligned().widen().cast();
                        sum = sum.plus(few.left.at(row, k).read().times(element));
                    }
                    if column < few.columns {
                        *few.sums.at(row, column) = sum.plus(*few.sums.at(row, column));
                    }
                }
            }
        }
    }
}

/// Follows a stream that reads part of each line, from the end of one part to the start of the next.
#[derive(Clone, Copy)]
struct Ahead {
    /// From this position on, [`AHEAD_BYTES`] further is one more line further.
    turn: usize,
    before_turn: isize,
    after_turn: isize,
}

impl Ahead {
    /// The stream reads `length` elements of each line, and the lines start `step` apart.
    #[inline(always)]
    fn new<E>(step: isize, length: usize) -> Self {
        let (distance, length) = (AHEAD_BYTES / size_of::<E>(), length.max(1));
        let before_turn = (distance / length) as isize * step + (distance % length) as isize;
        Self { turn: length - distance % length, before_turn, after_turn: before_turn + step - length as isize }
    }

    #[inline(always)]
    fn prefetch<E>(self, line: *const E, position: usize) {
        let offset = if position < self.turn { self.before_turn } else { self.after_turn };
        prefetch(line.wrapping_add(position).wrapping_offset(offset));
    }
}

/// For a matrix that is contiguous along its columns.
///
/// # Safety
/// The three blocks are in bounds, with `ROWS` rows, and the right one holds `E`s.
#[inline(always)]
pub unsafe fn scaled_sums<V: Vector, E: Element, const ROWS: usize>(few: Few<V::Lane>) {
    let apart = few.depth / STREAMS;
    // SAFETY: each step is inside the depth.
    unsafe {
        for first in 0..apart {
            add_scaled::<V, E, ROWS, STREAMS>(few, array_of(|stream| first + stream * apart));
        }
        for k in apart * STREAMS..few.depth {
            add_scaled::<V, E, ROWS, 1>(few, [k]);
        }
    }
}

#[inline(always)]
unsafe fn add_scaled<V: Vector, E: Element, const ROWS: usize, const STEPS: usize>(
    few: Few<V::Lane>,
    steps: [usize; STEPS],
) {
    let (right, whole) = (few.right.cast::<E>(), few.columns / V::LANES * V::LANES);
    let lines: [_; STEPS] = array_of(|step| right.at(0, steps[step]));
    let ahead = Ahead::new::<E>(right.steps[1], few.columns);
    // SAFETY: every access is inside the blocks.
    unsafe {
        let factors: [[_; STEPS]; ROWS] = array_of(|row| array_of(|step| few.left.at(row, steps[step]).read()));
        let mut elements = [V::splat(V::Lane::default()); STEPS];
        for column in (0..whole).step_by(V::LANES) {
            for step in 0..STEPS {
                ahead.prefetch(lines[step], column);
                elements[step] = load::<V, E>(lines[step].add(column));
            }
            for row in 0..ROWS {
                let to = few.sums.at(row, 0).add(column);
                let mut sum = V::load(to);
                for step in 0..STEPS {
                    sum = V::splat(factors[row][step]).mul_add(elements[step], sum);
                }
                sum.store(to);
            }
        }
        for column in whole..few.columns {
            for row in 0..ROWS {
                let mut sum = *few.sums.at(row, column);
                for step in 0..STEPS {
                    sum = sum.plus(factors[row][step].times(lines[step].add(column).read_unaligned().widen().cast()));
                }
                *few.sums.at(row, column) = sum;
            }
        }
    }
}
