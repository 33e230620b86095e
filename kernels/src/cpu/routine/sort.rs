//! Stable sorting. Elements become unsigned keys; short rows compare each pair of them, and long ones go digit by
//! digit.

use std::hint::{black_box, select_unpredictable};
use std::ops::{Add, Range};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::array::{Array, Input};
use crate::cpu::copy::{CHUNK, chunk_indices, lanes};
use crate::cpu::element::{Element, Lane, with_element};
use crate::cpu::simd::{Simd, with_simd};
use crate::cpu::threads::piece;
use crate::cpu::{Launch, Threads};
use crate::{DType, Scalar};

/// Of keys, in a row that is sorted by comparing.
const MAX_COMPARED_BYTES: usize = 1024;
const DIGIT_BITS: usize = 8;
const DIGITS: usize = 1 << DIGIT_BITS;
/// The elements of one task.
const TASK: usize = 1 << 15;

/// Sorts the rows of the first input, which are as long as the second axis, in the last three outputs.
pub(super) fn run<'a>(launch: &Launch<'a>, threads: &Threads, rows: usize, descending: bool) -> Array<'a, usize> {
    match launch.kernel().outputs.last() {
        Some(DType::I32) => sort::<u32>(launch, threads, rows, descending),
        _ => sort::<u64>(launch, threads, rows, descending),
    }
}

trait Key: Copy + Ord + Add<Output = Self> + From<bool> + Into<u64> {
    fn from_low_bits(bits: u64) -> Self;

    /// Keys are in the order of their values, and equal where those tie.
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

fn sort<'a, K: Key>(launch: &Launch<'a>, threads: &Threads, rows: usize, descending: bool) -> Array<'a, usize> {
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
    let sort_long = |row: usize, threads: &Threads| by_digits(result.row(row, length), spare.row(row, length), threads);
    if length > TASK && rows < 4 * threads.count() {
        (0..rows).for_each(|row| sort_long(row, threads));
    } else if length * size_of::<K>() > MAX_COMPARED_BYTES {
        threads.share(rows, 30 * length, |rows| {
            let alone = Threads::new(1, launch.interrupt.clone());
            rows.for_each(|row| sort_long(row, &alone));
        });
    } else {
        threads.share(rows, length * (5 + length / 12), |rows| {
            with_simd!(launch.compiled.level, S => S::enable(#[inline(always)] || {
                for row in rows {
                    by_comparing(result.row(row, length));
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

/// Shares out light work on each of `0..length`.
fn in_tasks(length: usize, threads: &Threads, work: impl Fn(Range<usize>) + Sync) {
    threads.share(length.div_ceil(TASK), 2 * TASK, |chunks| chunks.for_each(|chunk| work(piece(chunk, TASK, length))));
}

/// An element's place follows from the number of lesser keys. Counting them needs no branch, and so vectorises.
#[inline(always)]
fn by_comparing<K: Key>(row: Entries<K>) {
    let (length, mut ties) = (row.keys.len(), [0_u8; MAX_COMPARED_BYTES / size_of::<u32>()]);
    for own in (0..length.div_ceil(CHUNK)).map(|chunk| piece(chunk, CHUNK, length)) {
        let (mut keys, mut lesser) = ([K::from(false); CHUNK], [K::from(false); CHUNK]);
        keys.iter_mut().zip(own.clone()).for_each(|(key, position)| *key = row.keys.get(position));
        // The loop below stays one of whole vectors only if its ends are hidden.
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

/// A radix sort from the lowest digit up, which skips the digits that all keys share.
fn by_digits<K: Key>(row: Entries<K>, spare: Entries<K>, threads: &Threads) {
    let (length, first, differing) = (row.keys.len(), row.keys.get(0).into(), AtomicU64::new(0));
    in_tasks(length, threads, |places| {
        differing.fetch_or(places.fold(0, |bits, place| bits | (row.keys.get(place).into() ^ first)), Relaxed);
    });
    let differing = differing.into_inner();
    let shifts = (0..u64::BITS).step_by(DIGIT_BITS).filter(|&shift| digit(differing, shift) > 0);
    // The positions start on the side from which the last pass brings them to `row`.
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

    /// Copies the entries in the order of one digit, and otherwise in the order that they have.
    fn distribute(self, to: Self, shift: u32, threads: &Threads) {
        let length = self.keys.len();
        let mut counts = vec![[0; DIGITS]; length.div_ceil(TASK)];
        // SAFETY: each task writes its own counts.
        let shared = unsafe { Array::over(&mut counts) };
        threads.share(shared.len(), 2 * TASK, |chunks| {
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
        threads.share(starts.len(), 6 * TASK, |chunks| {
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
