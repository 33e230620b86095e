//! Stable sorting. Elements are mapped to unsigned keys. Short rows use a rank sort, and long ones a radix sort.

use std::hint::{black_box, select_unpredictable};
use std::ops::{Add, Range};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::array::{Array, Input};
use crate::cpu::copy::{CHUNK, chunk_indices, lanes};
use crate::cpu::element::{Element, Lane, with_element};
use crate::cpu::simd::{Simd, with_simd};
use crate::cpu::threads::piece;
use crate::cpu::{LaunchContext, Threads};
use crate::{DType, Scalar};

/// A row whose keys take at most this many bytes uses the rank sort.
const MAX_RANK_SORT_BYTES: usize = 1024;
const DIGIT_BITS: usize = 8;
const DIGITS: usize = 1 << DIGIT_BITS;
/// The number of elements in one task.
const TASK: usize = 1 << 15;

/// Sorts each row of the first input, and returns the order. The second axis is the row length, and the last three
/// outputs hold the order, a spare order and the keys.
pub(super) fn run<'a>(
    launch: &LaunchContext<'a>,
    threads: &Threads,
    rows: usize,
    descending: bool,
) -> Array<'a, usize> {
    match launch.kernel().outputs.last() {
        Some(DType::I32) => sort::<u32>(launch, threads, rows, descending),
        _ => sort::<u64>(launch, threads, rows, descending),
    }
}

trait Key: Copy + Ord + Add<Output = Self> + From<bool> + Into<u64> {
    fn from_low_bits(bits: u64) -> Self;

    /// Maps a value to a key. Keys compare as their values do, and are equal where the values tie.
    #[inline(always)]
    fn of(value: Scalar, descending: bool) -> Self {
        let sign = 1 << (8 * size_of::<Self>() - 1);
        let of_float = |x: f64| {
            let number = select_unpredictable(x < 0.0, !value.bits(), value.bits() | sign);
            select_unpredictable(x.is_nan(), u64::MAX, number)
        };
        let bits = match value {
            Scalar::F32(x) => of_float(x.into()),
            Scalar::F64(x) => of_float(x),
            Scalar::Bool(_) | Scalar::I64(_) => value.bits() ^ sign,
        };
        Self::from_low_bits(if descending { !bits } else { bits })
    }
}

impl Key for u32 {
    fn from_low_bits(bits: u64) -> Self {
        bits as Self
    }
}

impl Key for u64 {
    fn from_low_bits(bits: u64) -> Self {
        bits
    }
}

/// Keys, and the position that each came from.
#[derive(Clone, Copy)]
struct Entries<'a, K> {
    keys: Array<'a, K>,
    positions: Array<'a, usize>,
}

fn sort<'a, K: Key>(launch: &LaunchContext<'a>, threads: &Threads, rows: usize, descending: bool) -> Array<'a, usize> {
    const { assert!(size_of::<usize>() == size_of::<i64>()) };
    let (length, last) = (launch.extent(1), launch.outputs.len() - 1);
    let count = rows * length;
    // SAFETY: each task writes its own rows, or its own places in a row.
    let (keys, positions) = unsafe {
        (Array::<K>::output(launch, last), [Array::output(launch, last - 2), Array::output(launch, last - 1)])
    };
    let [result, spare] =
        [0, 1].map(|side| Entries { keys: keys.part(side * count, count), positions: positions[side] });
    with_element!(launch.kernel().inputs[0], E => {
        write_keys(Input::<E>::input(launch, 0), result.keys, threads, descending);
    });
    let sort_long =
        |row: usize, threads: &Threads| radix_sort(result.row(row, length), spare.row(row, length), threads);
    if length > TASK && rows < 4 * threads.count() {
        (0..rows).for_each(|row| sort_long(row, threads));
    } else if length * size_of::<K>() > MAX_RANK_SORT_BYTES {
        threads.parallel_for(rows, 30 * length, |rows| {
            let alone = Threads::new(1, launch.interrupt.clone());
            rows.for_each(|row| sort_long(row, &alone));
        });
    } else {
        threads.parallel_for(rows, length * (5 + length / 12), |rows| {
            with_simd!(launch.compiled.level, S => S::enable(#[inline(always)] || {
                for row in rows {
                    rank_sort(result.row(row, length));
                }
            }));
        });
    }
    result.positions
}

fn write_keys<E: Element, K: Key>(input: Input<E>, keys: Array<K>, threads: &Threads, descending: bool) {
    in_tasks(input.len(), threads, |places| {
        places.for_each(|place| keys.set(place, K::of(input.get(place).widen().scalar(), descending)));
    });
}

/// Runs `work` in parallel over ranges that cover `0..length`. It is meant for cheap work on each element.
fn in_tasks(length: usize, threads: &Threads, work: impl Fn(Range<usize>) + Sync) {
    threads.parallel_for(length.div_ceil(TASK), 2 * TASK, |chunks| {
        chunks.for_each(|chunk| work(piece(chunk, TASK, length)))
    });
}

/// Places each element by counting the keys that are less than its own. Counting needs no branch, and so vectorises.
#[inline(always)]
fn rank_sort<K: Key>(row: Entries<K>) {
    let (length, mut ties) = (row.keys.len(), [0_u8; MAX_RANK_SORT_BYTES / size_of::<u32>()]);
    for own in (0..length.div_ceil(CHUNK)).map(|chunk| piece(chunk, CHUNK, length)) {
        let (mut keys, mut lesser) = ([K::from(false); CHUNK], [K::from(false); CHUNK]);
        keys.iter_mut().zip(own.clone()).for_each(|(key, position)| *key = row.keys.get(position));
        // Hiding the loop's inputs and results from the optimizer keeps it from splitting the loop's vectors.
        let keys = black_box(keys);
        for other in chunk_indices(0..length) {
            let key = row.keys.get(other);
            lesser = lanes(
                #[inline(always)]
                |lane| lesser[lane] + K::from(key < keys[lane]),
            );
        }
        for (position, lesser) in own.zip(black_box(lesser).map(|count| count.into() as usize)) {
            row.positions.set(lesser + usize::from(ties[lesser]), position);
            ties[lesser] = ties[lesser].wrapping_add(1);
        }
    }
}

/// An LSD radix sort, which skips the digits that are the same in all keys.
fn radix_sort<K: Key>(row: Entries<K>, spare: Entries<K>, threads: &Threads) {
    let (length, first, differing) = (row.keys.len(), row.keys.get(0).into(), AtomicU64::new(0));
    in_tasks(length, threads, |places| {
        differing.fetch_or(places.fold(0, |bits, place| bits | (row.keys.get(place).into() ^ first)), Relaxed);
    });
    let differing = differing.into_inner();
    let shifts = (0..u64::BITS).step_by(DIGIT_BITS).filter(|&shift| digit(differing, shift) > 0);
    // Each pass swaps the two buffers, so the positions start in the one that leaves them in `row` after the last pass.
    let (mut from, mut to) = (row, spare);
    if shifts.clone().count() % 2 == 1 {
        std::mem::swap(&mut from.positions, &mut to.positions);
    }
    in_tasks(length, threads, |places| places.for_each(|place| from.positions.set(place, place)));
    for shift in shifts {
        from.distribute(to, shift, threads);
        (from, to) = (to, from);
    }
}

#[inline(always)]
fn digit(key: impl Into<u64>, shift: u32) -> usize {
    (key.into() >> shift) as usize % DIGITS
}

impl<K: Key> Entries<'_, K> {
    fn row(self, row: usize, length: usize) -> Self {
        Self { keys: self.keys.part(row * length, length), positions: self.positions.part(row * length, length) }
    }

    /// One pass of the radix sort: a stable counting sort by one digit, into `to`.
    fn distribute(self, to: Self, shift: u32, threads: &Threads) {
        let length = self.keys.len();
        let mut counts = vec![[0; DIGITS]; length.div_ceil(TASK)];
        // SAFETY: each task writes its own counts.
        let shared = unsafe { Array::over(&mut counts) };
        threads.parallel_for(shared.len(), 2 * TASK, |chunks| {
            for chunk in chunks {
                let mut counts = [0; DIGITS];
                piece(chunk, TASK, length).for_each(|place| counts[digit(self.keys.get(place), shift)] += 1);
                shared.set(chunk, counts);
            }
        });
        let (mut starts, mut start) = (counts, 0);
        for digit in 0..DIGITS {
            starts.iter_mut().for_each(|chunk| start += std::mem::replace(&mut chunk[digit], start));
        }
        threads.parallel_for(starts.len(), 6 * TASK, |chunks| {
            for chunk in chunks {
                let mut next = starts[chunk];
                for place in piece(chunk, TASK, length) {
                    let key = self.keys.get(place);
                    let slot = &mut next[digit(key, shift)];
                    to.keys.set(*slot, key);
                    to.positions.set(*slot, self.positions.get(place));
                    *slot += 1;
                }
            }
        });
    }
}
