//! The instructions that reduce a row.
//!
//! Running sums are f64s or i64s, so that a long one stays accurate. A tile along one row is folded into
//! the first lane of the totals; any other tile has a lane for each of its rows.

mod float_product;
mod fold;

use super::frame::Value;
use super::{Frame, Instruction, Orientation, Register};
use crate::cpu::copy::{CHUNK, Chunk, chunk_indices, lanes};
use crate::cpu::element::{Lane, Number, with_number};
use crate::cpu::simd::Simd;
use crate::{ReduceOp, ScalarType};
use fold::{Combine, Max, Min, Product, Sum};

/// The size of the saved state of one row: its total and its position.
pub const STATE_BYTES: usize = 16;

pub struct Reduction {
    /// The first of two neighbouring registers, whose slots hold the totals and the positions.
    state: Register,
    /// Resets the state for new rows.
    pub begin: Instruction,
    merge: unsafe fn(usize, State, State),
}

#[derive(Clone, Copy)]
struct State {
    totals: *mut u64,
    /// The positions that an argmin or argmax has found. A product of floats keeps the exponents of its totals here
    /// instead.
    positions: *mut i64,
}

impl State {
    #[inline(always)]
    fn of(frame: &Frame, state: Register) -> Self {
        Self { totals: frame.slot(state), positions: frame.slot(Register(state.0 + 1)) }
    }

    fn saved(start: *mut u8, rows: usize) -> Self {
        Self { totals: start.cast(), positions: start.cast::<i64>().wrapping_add(rows) }
    }

    #[inline(always)]
    fn totals<T: Number, C: Combine>(self) -> *mut C::Total<T> {
        self.totals.cast()
    }
}

impl Reduction {
    /// # Safety
    /// `to` is aligned, and has [`STATE_BYTES`] for each point of the frame's tile.
    pub unsafe fn save(&self, frame: &Frame, to: *mut u8) {
        let rows = frame.tile.points();
        let (from, to) = (State::of(frame, self.state), State::saved(to, rows));
        // SAFETY: each state has a lane for each row.
        unsafe {
            to.totals.copy_from_nonoverlapping(from.totals, rows);
            to.positions.copy_from_nonoverlapping(from.positions, rows);
        }
    }

    /// Merges in the saved state of the next piece of the same rows.
    ///
    /// # Safety
    /// This reduction saved `saved`.
    pub unsafe fn merge(&self, frame: &mut Frame, saved: *mut u8) {
        let rows = frame.tile.points();
        // SAFETY: both are states of this reduction.
        unsafe { (self.merge)(rows, State::of(frame, self.state), State::saved(saved, rows)) };
    }
}

/// Returns the reduction, and the instruction that accumulates one tile of `operand`.
pub fn start<S: Simd>(op: ReduceOp, ty: ScalarType, state: Register, operand: Register) -> (Reduction, Instruction) {
    with_number!(ty, T => {
        let (identity, searches) = (T::from_scalar(op.identity(ty)), op.gives_position());
        match op {
            ReduceOp::Sum => instructions::<S, T, Sum>(identity, false, state, operand),
            ReduceOp::Prod if ty == ScalarType::F32 => float_product::start::<S, f32>(state, operand),
            ReduceOp::Prod if ty == ScalarType::F64 => float_product::start::<S, f64>(state, operand),
            ReduceOp::Prod => instructions::<S, i64, Product>(1, false, state, operand),
            ReduceOp::Min | ReduceOp::ArgMin => instructions::<S, T, Min>(identity, searches, state, operand),
            ReduceOp::Max | ReduceOp::ArgMax => instructions::<S, T, Max>(identity, searches, state, operand),
        }
    })
}

/// A reduction that `searches` also finds the position of its result.
fn instructions<S: Simd, T: Number, C: Combine>(
    identity: T,
    searches: bool,
    state: Register,
    operand: Register,
) -> (Reduction, Instruction) {
    let accumulate = Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            let (state, operand) = (State::of(frame, state), frame.value(operand));
            // SAFETY: the operand has type `T`, and the state is this reduction's.
            unsafe {
                match frame.orientation {
                    Orientation::Along => along::<T, C>(frame, state, operand, identity, searches),
                    Orientation::Across if const { C::CAN_SEARCH } && searches => {
                        across::<T, C, true>(frame, state, operand, identity)
                    }
                    Orientation::Across => across::<T, C, false>(frame, state, operand, identity),
                    Orientation::Stacked => stacked::<T, C>(frame, state, operand, identity, searches),
                }
            }
        },
    );
    let begin = begin::<S, C::Total<T>>(state, identity.cast(), searches);
    let merge = if const { C::CAN_SEARCH } && searches { merge::<T, C, true> } else { merge::<T, C, false> };
    (Reduction { state, begin, merge }, accumulate)
}

fn begin<S: Simd, Total: Number>(state: Register, identity: Total, has_positions: bool) -> Instruction {
    Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            frame.fill(
                state,
                1,
                #[inline(always)]
                |_| [identity; CHUNK],
            );
            if has_positions {
                frame.fill(
                    Register(state.0 + 1),
                    1,
                    #[inline(always)]
                    |_| [0_i64; CHUNK],
                );
            }
        },
    )
}

#[inline(always)]
unsafe fn across<T: Number, C: Combine, const SEARCHES: bool>(
    frame: &Frame,
    state: State,
    operand: Value,
    identity: T,
) {
    let (points, position) = (frame.tile.points(), frame.points_before as i64);
    // SAFETY: every chunk is inside the tile, or is its first.
    unsafe {
        for at in chunk_indices(0..points / CHUNK).map(|index| index * CHUNK) {
            take_in::<T, C, SEARCHES>(state, at, operand.chunk(at), position);
        }
        if !points.is_multiple_of(CHUNK) {
            let (at, last) = fold::tail(
                points,
                identity,
                #[inline(always)]
                |at| operand.chunk(at),
            );
            take_in::<T, C, SEARCHES>(state, at, last, position);
        }
    }
}

/// Accumulates the elements at `position` of a chunk of rows.
#[inline(always)]
unsafe fn take_in<T: Number, C: Combine, const SEARCHES: bool>(state: State, at: usize, next: Chunk<T>, position: i64) {
    // SAFETY: the caller vouches for the chunk.
    unsafe {
        let totals = state.totals::<T, C>().add(at).cast::<Chunk<C::Total<T>>>();
        let (so_far, next) = (totals.read(), converted(next));
        totals.write(C::chunks(so_far, next));
        if SEARCHES {
            let positions = state.positions.add(at).cast::<Chunk<i64>>();
            let found = positions.read();
            positions.write(lanes(
                #[inline(always)]
                |lane| if C::replaces(so_far[lane], next[lane]) { position } else { found[lane] },
            ));
        }
    }
}

#[inline(always)]
fn converted<A: Number, B: Number>(chunk: Chunk<A>) -> Chunk<B> {
    lanes(
        #[inline(always)]
        |lane| chunk[lane].cast(),
    )
}

/// # Safety
/// The run has type `T` and this many points.
#[inline(always)]
unsafe fn fold_run<T: Number, C: Combine>(run: Value, points: usize, identity: T) -> Chunk<T> {
    fold::to_chunk::<T, C>(
        points,
        identity,
        // SAFETY: as the caller promises.
        #[inline(always)]
        |at| unsafe { run.chunk(at) },
    )
}

#[inline(always)]
unsafe fn along<T: Number, C: Combine>(frame: &Frame, state: State, operand: Value, identity: T, searches: bool) {
    let points = frame.tile.points();
    // SAFETY: the operand has the tile's points, and slots are aligned.
    unsafe {
        let (total, folded) =
            (&mut *state.totals::<T, C>(), fold::to_value::<T, C>(fold_run::<T, C>(operand, points, identity)));
        if const { C::CAN_SEARCH } && searches && C::replaces(*total, folded.cast()) {
            let position: i64 = fold::to_value::<T, Min>(fold::positions_of(folded, operand, points)).cast();
            *state.positions = frame.points_before as i64 + position;
        }
        *total = C::combine(*total, folded.cast());
    }
}

/// Reduces a tile of whole rows. Nothing comes before or after it, so the totals are overwritten and not accumulated.
#[inline(always)]
unsafe fn stacked<T: Number, C: Combine>(frame: &Frame, state: State, operand: Value, identity: T, searches: bool) {
    let [rows, length] = frame.tile.size;
    for first in (0..rows).step_by(CHUNK) {
        let (count, row) = (CHUNK.min(rows - first), |index: usize| operand.skip::<T>((first + index) * length));
        // SAFETY: the rows are inside the tile, and a slot has a lane for many more.
        unsafe {
            let folded = fold::to_lanes::<T, C>(
                count,
                #[inline(always)]
                |index| fold_run::<T, C>(row(index), length, identity),
            );
            state.totals::<T, C>().add(first).cast::<Chunk<C::Total<T>>>().write(converted(folded));
            if const { C::CAN_SEARCH } && searches {
                let positions = fold::to_lanes::<T, Min>(
                    count,
                    #[inline(always)]
                    |index| fold::positions_of(folded[index % CHUNK], row(index), length),
                );
                state.positions.add(first).cast::<Chunk<i64>>().write(converted(positions));
            }
        }
    }
}

unsafe fn merge<T: Number, C: Combine, const SEARCHES: bool>(rows: usize, state: State, later: State) {
    for lane in 0..rows {
        // SAFETY: each state has a lane for each row.
        unsafe {
            let (total, next) = (&mut *state.totals::<T, C>().add(lane), *later.totals::<T, C>().add(lane));
            if SEARCHES && C::replaces(*total, next) {
                *state.positions.add(lane) = *later.positions.add(lane);
            }
            *total = C::combine(*total, next);
        }
    }
}

/// Gives the result of a reduction of `ty`, once its pass is over.
pub fn finish<S: Simd>(op: ReduceOp, ty: ScalarType, to: Register, state: Register) -> Instruction {
    match op {
        ReduceOp::Prod if ty == ScalarType::F32 => float_product::finish::<f32>(to, state),
        ReduceOp::Prod if ty == ScalarType::F64 => float_product::finish::<f64>(to, state),
        ReduceOp::Sum | ReduceOp::Prod => with_number!(ty, T => result::<S, <T as Number>::Wide, T>(to, state)),
        ReduceOp::Min | ReduceOp::Max => with_number!(ty, T => result::<S, T, T>(to, state)),
        ReduceOp::ArgMin | ReduceOp::ArgMax => result::<S, i64, i64>(to, Register(state.0 + 1)),
    }
}

fn result<S: Simd, Total: Number, T: Number>(to: Register, totals: Register) -> Instruction {
    Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            let totals = Value { start: frame.slot(totals), step: 1 };
            if frame.tile.points() == 1 {
                // SAFETY: totals have this type.
                return frame.splat(to, unsafe { totals.lane::<Total>(0) }.cast::<T>());
            }
            frame.fill(
                to,
                1,
                // SAFETY: totals have this type, and a lane for each row of the tile.
                #[inline(always)]
                |at| converted::<Total, T>(unsafe { totals.chunk(at) }),
            );
        },
    )
}
