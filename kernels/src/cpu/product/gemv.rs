//! The GEMV microkernels, for products with few rows. Their speed is limited by reading the right matrix once.

use std::any::TypeId;

use crate::cpu::copy::{Strided, array_of};
use crate::cpu::element::{BF16, Element, F16, Lane, Number};
use crate::cpu::simd::{Vector, prefetch};

/// The most rows that [`dots`] and [`axpys`] take.
pub const MAX_GEMV_ROWS: usize = 4;

/// The operands of a GEMV: a few packed rows, and a matrix that is read once, in place. The products are added to
/// `sums`.
#[derive(Clone, Copy)]
pub struct Gemv<T> {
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

/// How many parts of the matrix are read at the same time. Each is one long sequential stream, which suits the hardware
/// prefetcher.
const STREAMS: usize = 4;
/// How far ahead of each stream to prefetch in software, since the hardware prefetcher stops at the end of each page.
pub const AHEAD_BYTES: usize = 1024;
/// In a smaller matrix, most of the prefetches would fall beyond its end.
const MIN_PREFETCHED_BYTES: usize = 2 * STREAMS * AHEAD_BYTES;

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

/// Computes a dot product for each column, for a matrix that is contiguous along the depth.
///
/// # Safety
/// The three blocks are in bounds, with `ROWS` rows, and the right one holds `E`s.
#[inline(always)]
pub unsafe fn dots<V: Vector, E: Element, const ROWS: usize>(gemv: Gemv<V::Lane>) {
    let (right, apart) = (gemv.right.cast::<E>(), gemv.columns.div_ceil(STREAMS));
    let (whole, prefetcher) =
        (gemv.depth / V::LANES * V::LANES, StreamPrefetcher::new::<E>(right.steps[0], gemv.depth));
    let is_large = gemv.columns * gemv.depth * size_of::<E>() >= MIN_PREFETCHED_BYTES;
    for first in 0..apart {
        // A stream that has run out of columns repeats the last one, and its sums are dropped.
        let lines: [_; STREAMS] = array_of(|stream| right.at((first + stream * apart).min(gemv.columns - 1), 0));

        let mut sums = [[V::splat(V::Lane::default()); ROWS]; STREAMS];
        // SAFETY: every access is inside the blocks.
        unsafe {
            for k in (0..whole).step_by(V::LANES) {
                for stream in 0..STREAMS {
                    if is_large {
                        prefetcher.prefetch(lines[stream], k);
                    }
                    let elements = load::<V, E>(lines[stream].add(k));
                    for row in 0..ROWS {
                        sums[stream][row] = elements.mul_add(V::load(gemv.left.at(row, 0).add(k)), sums[stream][row]);
                    }
                }
            }
            for stream in 0..STREAMS {
                for row in 0..ROWS {
                    let (mut sum, column) = (sums[stream][row].sum(), first + stream * apart);
                    for k in whole..gemv.depth {
                        let element = lines[stream].add(k).read_unaligned().widen().cast();
                        sum = sum.plus(gemv.left.at(row, k).read().times(element));
                    }
                    if column < gemv.columns {
                        *gemv.sums.at(row, column) = sum.plus(*gemv.sums.at(row, column));
                    }
                }
            }
        }
    }
}

/// Prefetches for a stream that reads only part of each line of a matrix. At the end of one part, it skips to the start
/// of the next.
#[derive(Clone, Copy)]
struct StreamPrefetcher {
    /// From this position on, the address to prefetch is one line of the matrix further on.
    turn: usize,
    before_turn: isize,
    after_turn: isize,
}

impl StreamPrefetcher {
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

/// Adds a multiple of each of the matrix's rows to the sums (AXPY), for a matrix that is contiguous along its columns.
///
/// # Safety
/// The three blocks are in bounds, with `ROWS` rows, and the right one holds `E`s.
#[inline(always)]
pub unsafe fn axpys<V: Vector, E: Element, const ROWS: usize>(gemv: Gemv<V::Lane>) {
    let apart = gemv.depth / STREAMS;
    // SAFETY: each step is inside the depth.
    unsafe {
        for first in 0..apart {
            axpy::<V, E, ROWS, STREAMS>(gemv, array_of(|stream| first + stream * apart));
        }
        for k in apart * STREAMS..gemv.depth {
            axpy::<V, E, ROWS, 1>(gemv, [k]);
        }
    }
}

#[inline(always)]
unsafe fn axpy<V: Vector, E: Element, const ROWS: usize, const STEPS: usize>(
    gemv: Gemv<V::Lane>,
    steps: [usize; STEPS],
) {
    let (right, whole) = (gemv.right.cast::<E>(), gemv.columns / V::LANES * V::LANES);
    let lines: [_; STEPS] = array_of(|step| right.at(0, steps[step]));
    let prefetcher = StreamPrefetcher::new::<E>(right.steps[1], gemv.columns);
    // SAFETY: every access is inside the blocks.
    unsafe {
        let factors: [[_; STEPS]; ROWS] = array_of(|row| array_of(|step| gemv.left.at(row, steps[step]).read()));
        let mut elements = [V::splat(V::Lane::default()); STEPS];
        for column in (0..whole).step_by(V::LANES) {
            for step in 0..STEPS {
                prefetcher.prefetch(lines[step], column);
                elements[step] = load::<V, E>(lines[step].add(column));
            }
            for row in 0..ROWS {
                let to = gemv.sums.at(row, 0).add(column);
                let mut sum = V::load(to);
                for step in 0..STEPS {
                    sum = V::splat(factors[row][step]).mul_add(elements[step], sum);
                }
                sum.store(to);
            }
        }
        for column in whole..gemv.columns {
            for row in 0..ROWS {
                let mut sum = *gemv.sums.at(row, column);
                for step in 0..STEPS {
                    sum = sum.plus(factors[row][step].times(lines[step].add(column).read_unaligned().widen().cast()));
                }
                *gemv.sums.at(row, column) = sum;
            }
        }
    }
}
