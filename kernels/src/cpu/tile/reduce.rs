//! The instructions that reduce a row.
//!
//! Running totals are f64s or i64s, so a long sum of f32s stays accurate. A tile along one row is folded into the
//! first lane of the totals; any other tile has a lane for each of its rows.

use std::hint::{black_box, select_unpredictable};

use super::frame::{SLOT_BYTES, Value};
use super::{Frame, Instruction, Lie, Register};
use crate::cpu::copy::{CHUNK, Chunk, chunk_indices, lanes};
use crate::cpu::element::{Lane, Number, with_number};
use crate::cpu::simd::Simd;
use crate::{ReduceOp, ScalarType};

/// The size of the state of one reduction: its totals and then its positions.
pub const TOTAL_BYTES: usize = 2 * SLOT_BYTES;

pub struct Reduction {
    /// The first of two neighbouring registers, whose slots hold the state.
    state: Register,
    /// Starts on a row.
    pub begin: Instruction,
    merge: unsafe fn(&Frame, State, State),
}

#[derive(Clone, Copy)]
struct State(*mut u8);

impl State {
    #[inline(always)]
    fn totals<T: Number>(self) -> *mut T::Wide {
        self.0.cast()
    }

    #[inline(always)]
    fn positions(self) -> *mut i64 {
        self.0.wrapping_add(SLOT_BYTES).cast()
    }
}

impl Reduction {
    /// # Safety
    /// `to` is aligned, and has room for [`TOTAL_BYTES`].
    pub unsafe fn save(&self, frame: &Frame, to: *mut u8) {
        // SAFETY: the state is two neighbouring slots.
        unsafe { to.copy_from_nonoverlapping(frame.slot(self.state), TOTAL_BYTES) };
    }

    /// Takes in the state of the next piece of the same rows.
    ///
    /// # Safety
    /// This reduction saved `saved`.
    pub unsafe fn merge(&self, frame: &mut Frame, saved: *mut u8) {
        // SAFETY: both are states of this reduction.
        unsafe { (self.merge)(frame, State(frame.slot(self.state)), State(saved)) };
    }
}

/// How a reduction combines two values.
trait Combine: 'static {
    fn combine<T: Number>(a: T, b: T) -> T;

    /// Whether a later value is the new result of a search.
    #[inline(always)]
    fn replaces<T: Number>(best: T, later: T) -> bool {
        !best.is_nan() & (Self::combine(best, later) != best)
    }
}

macro_rules! combinations {
    ($($name:ident $method:ident),*) => {$(
        struct $name;

        impl Combine for $name {
            #[inline(always)]
            fn combine<T: Number>(a: T, b: T) -> T {
                a.$method(b)
            }
        }
    )*};
}

combinations!(Sum plus, Product times, Least least, Greatest greatest);

/// The reduction, and the instruction that takes in a tile of `operand`.
pub fn start<S: Simd>(op: ReduceOp, ty: ScalarType, state: Register, operand: Register) -> (Reduction, Instruction) {
    with_number!(ty, T => {
        let identity = T::from_scalar(op.identity(ty));
        match op {
            ReduceOp::Sum => instructions::<S, T, Sum, false>(identity, state, operand),
            ReduceOp::Prod => instructions::<S, T, Product, false>(identity, state, operand),
            ReduceOp::Min => instructions::<S, T, Least, false>(identity, state, operand),
            ReduceOp::Max => instructions::<S, T, Greatest, false>(identity, state, operand),
            ReduceOp::ArgMin => instructions::<S, T, Least, true>(identity, state, operand),
            ReduceOp::ArgMax => instructions::<S, T, Greatest, true>(identity, state, operand),
        }
    })
}

fn instructions<S: Simd, T: Number, C: Combine, const SEARCHES: bool>(
    identity: T,
    state: Register,
    operand: Register,
) -> (Reduction, Instruction) {
    let accumulate = S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            let (state, operand) = (State(frame.slot(state)), frame.value(operand));
            // SAFETY: the operand has type `T`, and the state is this reduction's.
            unsafe {
                match frame.lie {
                    Lie::Along => accumulate_along::<T, C, SEARCHES>(frame, state, operand, identity),
                    Lie::Across => accumulate_across::<T, C, SEARCHES>(frame, state, operand),
                    Lie::Stacked(_) if SEARCHES => unreachable!("a search is never stacked"),
                    Lie::Stacked(first) => {
                        fold_stacked::<T, C>(frame, state.totals::<T>().add(first), operand, identity)
                    }
                }
            }
        },
    );
    (
        Reduction { state, begin: begin::<S, T::Wide>(state, identity.cast()), merge: merge::<T, C, SEARCHES> },
        accumulate,
    )
}

fn begin<S: Simd, Wide: Number>(state: Register, identity: Wide) -> Instruction {
    S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            frame.fill(
                state,
                1,
                #[inline(always)]
                |_| [identity; CHUNK],
            );
            frame.fill(
                Register(state.0 + 1),
                1,
                #[inline(always)]
                |_| [0_i64; CHUNK],
            );
        },
    )
}

#[inline(always)]
unsafe fn accumulate_across<T: Number, C: Combine, const SEARCHES: bool>(frame: &Frame, state: State, operand: Value) {
    let (totals, positions) = (state.totals::<T>().cast::<Chunk<T::Wide>>(), state.positions().cast::<Chunk<i64>>());
    let position = frame.points_before as i64;
    for index in chunk_indices(0..frame.chunks()) {
        // SAFETY: the chunk is inside the tile, and slots are aligned.
        unsafe {
            let (so_far, next) = (totals.add(index).read(), operand.chunk::<T>(index));
            totals.add(index).write(lanes(
                #[inline(always)]
                |lane| C::combine(so_far[lane], next[lane].cast()),
            ));
            if SEARCHES {
                let found = positions.add(index).read();
                positions.add(index).write(lanes(
                    #[inline(always)]
                    |lane| {
                        if C::replaces(so_far[lane], next[lane].cast()) { position } else { found[lane] }
                    },
                ));
            }
        }
    }
}

#[inline(always)]
unsafe fn accumulate_along<T: Number, C: Combine, const SEARCHES: bool>(
    frame: &Frame,
    state: State,
    operand: Value,
    identity: T,
) {
    let points = frame.tile.points();
    let grouped = points / (4 * CHUNK) * 4;
    // SAFETY: every chunk and point is inside the tile, and slots are aligned.
    unsafe {
        let mut partial = [identity; CHUNK];
        // Four chunks at a time, so that the loop does not wait on its own result.
        for index in chunk_indices(0..grouped / 4).map(|group| 4 * group) {
            let first = combine_chunks::<T, C>(operand.chunk(index), operand.chunk(index + 1));
            let second = combine_chunks::<T, C>(operand.chunk(index + 2), operand.chunk(index + 3));
            partial = combine_chunks::<T, C>(partial, combine_chunks::<T, C>(first, second));
        }
        for index in chunk_indices(grouped..frame.chunks()) {
            let (next, rest) = (operand.chunk::<T>(index), (points - index * CHUNK) as u32);
            partial = combine_chunks::<T, C>(
                partial,
                lanes(
                    #[inline(always)]
                    |lane| select_unpredictable((lane as u32) < rest, next[lane], identity),
                ),
            );
        }
        let (total, folded) = (&mut *state.totals::<T>(), fold::<T, C>(partial));
        if SEARCHES && C::replaces(*total, folded.cast()) {
            let is_it = |point: &usize| operand.lane::<T>(*point) == folded || operand.lane::<T>(*point).is_nan();
            *state.positions() = (frame.points_before + (0..points).find(is_it).unwrap_or(0)) as i64;
        }
        *total = C::combine(*total, folded.cast());
    }
}

/// Folds four rows at a time, each into a chunk and then all together. It may overwrite the totals of later rows.
#[inline(always)]
unsafe fn fold_stacked<T: Number, C: Combine>(frame: &Frame, totals: *mut T::Wide, operand: Value, identity: T) {
    let [rows, length] = frame.tile.size;
    for first in chunk_indices(0..rows.div_ceil(4)).map(|group| 4 * group) {
        let row = |index: usize| operand.skip::<T>((first + index).min(rows - 1) * length);
        let (four, mut partials) = ([row(0), row(1), row(2), row(3)], [[identity; CHUNK]; 4]);
        // SAFETY: every chunk and point is inside its row, and a slot has room for three lanes beyond a tile.
        unsafe {
            for index in chunk_indices(0..length / CHUNK) {
                for (partial, row) in partials.iter_mut().zip(four) {
                    *partial = combine_chunks::<T, C>(*partial, row.chunk(index));
                }
            }
            // As in `fold`, the halving must stay out of the loop.
            let [a, b, c, d] = black_box(partials);
            let quarters = black_box(halve::<T, C>(halve::<T, C>(a, b), halve::<T, C>(c, d)));
            for (index, (quarter, row)) in quarters.as_chunks::<4>().0.iter().zip(four).enumerate() {
                let mut folded = C::combine(C::combine(quarter[0], quarter[2]), C::combine(quarter[1], quarter[3]));
                for point in chunk_indices(length / CHUNK * CHUNK..length) {
                    folded = C::combine(folded, row.lane(point));
                }
                totals.add(first + index).write(folded.cast());
            }
        }
    }
}

/// Combines the neighbouring lanes of two chunks.
#[inline(always)]
fn halve<T: Number, C: Combine>(a: Chunk<T>, b: Chunk<T>) -> Chunk<T> {
    let both = [a, b];
    lanes(
        #[inline(always)]
        |lane| C::combine(both.as_flattened()[2 * lane], both.as_flattened()[2 * lane + 1]),
    )
}

#[inline(always)]
fn combine_chunks<T: Number, C: Combine>(a: Chunk<T>, b: Chunk<T>) -> Chunk<T> {
    lanes(
        #[inline(always)]
        |lane| C::combine(a[lane], b[lane]),
    )
}

#[inline(always)]
fn fold<T: Number, C: Combine>(chunk: Chunk<T>) -> T {
    // Without this the compiler carries the halving back into the loop that made the chunk, and narrows its vectors.
    let chunk = black_box(chunk);
    let quarter = |first: usize| {
        C::combine(C::combine(chunk[first], chunk[first + 8]), C::combine(chunk[first + 4], chunk[first + 12]))
    };
    let quarters: [T; 4] = black_box([quarter(0), quarter(1), quarter(2), quarter(3)]);
    C::combine(C::combine(quarters[0], quarters[2]), C::combine(quarters[1], quarters[3]))
}

unsafe fn merge<T: Number, C: Combine, const SEARCHES: bool>(frame: &Frame, state: State, later: State) {
    for lane in 0..frame.tile.points() {
        // SAFETY: each state has a lane for each row of the tile.
        unsafe {
            let (total, next) = (&mut *state.totals::<T>().add(lane), *later.totals::<T>().add(lane));
            if SEARCHES && C::replaces(*total, next) {
                *state.positions().add(lane) = *later.positions().add(lane);
            }
            *total = C::combine(*total, next);
        }
    }
}

/// Gives the result of a reduction of `ty`, once its pass is over.
pub fn finish<S: Simd>(op: ReduceOp, ty: ScalarType, to: Register, state: Register) -> Instruction {
    if op.gives_position() {
        result::<S, i64>(to, Register(state.0 + 1))
    } else {
        with_number!(ty, T => result::<S, T>(to, state))
    }
}

fn result<S: Simd, T: Number>(to: Register, totals: Register) -> Instruction {
    S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            let totals = Value { start: frame.slot(totals), step: 1 };
            if frame.tile.points() == 1 {
                // SAFETY: totals have the wide type.
                return frame.splat(to, unsafe { totals.lane::<T::Wide>(0) }.cast::<T>());
            }
            frame.fill(
                to,
                1,
                #[inline(always)]
                |index| {
                    // SAFETY: totals have the wide type, and a lane for each row of the tile.
                    let chunk = unsafe { totals.chunk::<T::Wide>(index) };
                    lanes(
                        #[inline(always)]
                        |lane| chunk[lane].cast::<T>(),
                    )
                },
            );
        },
    )
}
