//! Folds runs of points into one value each, using vectors at every stage.

use std::hint::{black_box, select_unpredictable};

use crate::cpu::copy::{CHUNK, Chunk, chunk_indices, lanes};
use crate::cpu::element::Number;
use crate::cpu::tile::frame::Value;

/// How a reduction combines two values.
pub trait Combine: 'static {
    /// The type that a running total of `T`s accumulates in.
    type Total<T: Number>: Number;
    /// Whether the result is one of the values, and so has a position.
    const CAN_SEARCH: bool;

    fn combine<T: Number>(a: T, b: T) -> T;

    #[inline(always)]
    fn chunks<T: Number>(a: Chunk<T>, b: Chunk<T>) -> Chunk<T> {
        lanes(
            #[inline(always)]
            |lane| Self::combine(a[lane], b[lane]),
        )
    }

    /// Whether a later value replaces the best one so far in an argmin or argmax.
    #[inline(always)]
    fn replaces<T: Number>(best: T, later: T) -> bool {
        !best.is_nan() & (Self::combine(best, later) != best)
    }
}

macro_rules! combinations {
    ($($name:ident $method:ident $total:ty: $can_search:literal),*) => {$(
        pub struct $name;

        impl Combine for $name {
            type Total<T: Number> = $total;
            const CAN_SEARCH: bool = $can_search;

            #[inline(always)]
            fn combine<T: Number>(a: T, b: T) -> T {
                a.$method(b)
            }
        }
    )*};
}

combinations!(Sum plus T::Wide: false, Product times T::Wide: false, Min nan_min T: true, Max nan_max T: true);

/// Loads the last, partial chunk of a run, and returns its start with it. Lanes that an earlier chunk covers, or that
/// lie beyond the run, are set to `identity`.
#[inline(always)]
pub fn tail<T: Number>(points: usize, identity: T, chunk: impl Fn(usize) -> Chunk<T>) -> (usize, Chunk<T>) {
    let at = points.saturating_sub(CHUNK);
    let (last, first_new, new) = (chunk(at), (points / CHUNK * CHUNK - at) as u32, (points % CHUNK) as u32);
    let masked = lanes(
        #[inline(always)]
        |lane| select_unpredictable((lane as u32).wrapping_sub(first_new) < new, last[lane], identity),
    );
    (at, masked)
}

/// Folds a run into one chunk. `chunk` gives the one that starts at a point.
#[inline(always)]
pub fn to_chunk<T: Number, C: Combine>(points: usize, identity: T, chunk: impl Fn(usize) -> Chunk<T>) -> Chunk<T> {
    let mut partial = if points.is_multiple_of(CHUNK) { [identity; CHUNK] } else { tail(points, identity, &chunk).1 };
    // Four chunks are combined at a time, which shortens the chain of dependent operations.
    for at in chunk_indices(0..points / (4 * CHUNK)).map(|group| 4 * CHUNK * group) {
        let first = C::chunks(chunk(at), chunk(at + CHUNK));
        partial = C::chunks(partial, C::chunks(first, C::chunks(chunk(at + 2 * CHUNK), chunk(at + 3 * CHUNK))));
    }
    for index in chunk_indices(points / (4 * CHUNK) * 4..points / CHUNK) {
        partial = C::chunks(partial, chunk(index * CHUNK));
    }
    partial
}

/// Searches the run for `found` or a NaN. The minimum of the resulting lanes is the first position that holds one.
///
/// # Safety
/// The run has type `T` and this many points.
#[inline(always)]
pub unsafe fn positions_of<T: Number>(found: T, run: Value, points: usize) -> Chunk<T> {
    let nowhere = T::from_i64(points as i64);
    to_chunk::<T, Min>(
        points,
        nowhere,
        #[inline(always)]
        |at| {
            // SAFETY: as the caller promises.
            let (chunk, first) = (unsafe { run.chunk::<T>(at) }, T::from_i64(at as i64));
            lanes(
                #[inline(always)]
                |lane| {
                    let is_it = (chunk[lane] == found) | chunk[lane].is_nan();
                    select_unpredictable(is_it, first.plus(T::from_i64(lane as i64)), nowhere)
                },
            )
        },
    )
}

#[inline(always)]
pub fn to_value<T: Number, C: Combine>(chunk: Chunk<T>) -> T {
    // Without this, the compiler moves the horizontal reduction into the loop that made the chunk, and narrows that
    // loop's vectors.
    let chunk = black_box(chunk);
    let quarter = |first: usize| {
        C::combine(C::combine(chunk[first], chunk[first + 8]), C::combine(chunk[first + 4], chunk[first + 12]))
    };
    let quarters: [T; 4] = black_box([quarter(0), quarter(1), quarter(2), quarter(3)]);
    C::combine(C::combine(quarters[0], quarters[2]), C::combine(quarters[1], quarters[3]))
}

/// Folds each of up to [`CHUNK`] chunks into one value. Lane `i` of the result is that of chunk `i`.
#[inline(always)]
pub fn to_lanes<T: Number, C: Combine>(mut count: usize, chunk: impl Fn(usize) -> Chunk<T>) -> Chunk<T> {
    let mut chunks = [[T::default(); CHUNK]; CHUNK];
    for index in chunk_indices(0..count) {
        chunks[index % CHUNK] = chunk(index);
    }
    for _ in chunk_indices(0..CHUNK.ilog2() as usize) {
        count = count.div_ceil(2);
        for index in chunk_indices(0..count) {
            // As in `to_value`, this keeps the compiler from merging the rounds and narrowing their vectors.
            let both = black_box(&chunks).as_chunks::<2>().0[index % (CHUNK / 2)];
            chunks[index % CHUNK] = lanes(
                #[inline(always)]
                |lane| C::combine(both.as_flattened()[2 * lane], both.as_flattened()[2 * lane + 1]),
            );
        }
    }
    black_box(&chunks)[0]
}
