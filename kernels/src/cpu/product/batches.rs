//! Batches of matrices so small that setting up a block for each would take longer than multiplying it.
//!
//! The offsets are listed once for all of them, and a task and a tile of its epilogue span many.

use super::blocks::{SCRATCH, multiply_group};
use super::cuts::packed_cycles;
use super::direct::Direct;
use super::epilogue::{Side, finish};
use super::matrix::{Factor, Matrix};
use super::micro::{Strip, Target};
use super::packing::Panels;
use super::routines::Routines;
use super::upcoming::Upcoming;
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::cpu::threads::piece;
use crate::cpu::tile::Frame;
use crate::cpu::{Launch, Threads};

/// All three matrices of this side fit the first cache.
const MAX_SIDE: usize = 48;
const CYCLES_PER_MATRIX: f64 = 100.0;
const SUMS_IN_TASK: usize = 4096;

/// Roughly what one batch costs, if it can be computed this way.
pub fn cycles<T: Number>(routines: &dyn Routines<T>, left: &Matrix, right: &Matrix) -> Option<f64> {
    let is_small = [left.lines, right.lines, right.depth].iter().all(|side| (1..=MAX_SIDE).contains(&side.len()));
    let is_plain = left.dtype == T::DTYPE && right.lines.is_linear() && right.depth.is_linear();
    (is_small && is_plain).then(|| CYCLES_PER_MATRIX + packed_cycles(routines, left, right))
}

/// # Safety
/// The factors are those of the launch's contraction, which sums in `T`, and [`cycles`] gives them a cost.
pub unsafe fn run<T: Number>(
    launch: &Launch,
    threads: &Threads,
    left: &Factor,
    right: &Factor,
    routines: &dyn Routines<T>,
) {
    let (rows, depth) = (left.matrix.lines.offsets(), left.matrix.depth.offsets());
    let (batches, columns) = (left.matrix.batch.len(), right.matrix.lines.len());
    let width = columns.next_multiple_of(routines.lanes());
    let groups = [0..left.axes.start, left.axes.clone(), right.axes.clone()];
    let direct = (width == columns).then(|| Direct::new(launch, groups)).flatten();
    let in_task = batches.min(SUMS_IN_TASK.div_ceil(rows.len() * width));
    let cycles = in_task * (CYCLES_PER_MATRIX + packed_cycles(routines, &left.matrix, &right.matrix)) as usize;
    threads.share(batches.div_ceil(in_task), cycles, |claims| {
        SCRATCH.with_borrow_mut(|scratch| {
            let sums = Strided::rows(scratch.sums.reserve::<T>(in_task * rows.len() * width), width);
            let spare = Strided::rows(scratch.right.packed.reserve::<T>(depth.len() * width), width);
            // SAFETY: the room was just reserved. Leftovers in its padding could be subnormals, which are slow.
            unsafe { spare.start.write_bytes(0, depth.len() * width) };
            let panels = Panels { start: spare.start, columns, row_step: width, panel_step: routines.panel_width() };
            Frame::with(launch, &launch.compiled.program, |frame| {
                for own in claims.map(|task| piece(task, in_task, batches)) {
                    for batch in own.clone() {
                        let target = &match &direct {
                            Some(direct) => direct.target(batch, [0, 0]),
                            None => Target::sums(sums.starting_at((batch - own.start) * rows.len(), 0), false),
                        };
                        let left = left.matrix.start::<T>().wrapping_offset(left.matrix.batch.offset(batch));
                        // SAFETY: the spare panel and the target have room for rows of whole vectors.
                        unsafe {
                            let panel = as_panel(&right.matrix, batch, spare, routines);
                            let whole = Strip { left, rows: &rows, depth: &depth, panel, target, corner: [0, 0] };
                            multiply_group(routines, &whole, panels, &mut Upcoming::default());
                        }
                    }
                    if direct.is_none() {
                        let lines =
                            Side { axes: 0..left.axes.end, points: own.start * rows.len()..own.end * rows.len() };
                        // SAFETY: the sums are those of these lines, which are claimed once.
                        unsafe { finish(launch, frame, [lines, right.side(0..columns)], sums) };
                    }
                }
            });
        });
    });
}

/// One matrix of the batch as `[depth, whole vectors]`: in place if that stays inside the operand, or else in `spare`.
///
/// # Safety
/// `spare` has contiguous rows of just those vectors.
#[inline]
unsafe fn as_panel<T: Number>(
    right: &Matrix,
    batch: usize,
    spare: Strided<T>,
    routines: &dyn Routines<T>,
) -> Strided<T> {
    let (from, size) = (right.block_at(right.batch.offset(batch)).transposed(), [right.depth.len(), right.lines.len()]);
    let is_inside = |row| from.cast::<T>().at(row, spare.steps[0] as usize - 1).cast_const() <= right.last.cast();
    if right.dtype == T::DTYPE && right.lines.step() == 1 && is_inside(0) && is_inside(size[0] - 1) {
        return from.cast();
    }
    // SAFETY: both sides of the matrix are linear, and the caller vouches for the room.
    unsafe { routines.convert(right.dtype, from, spare, size) };
    spare
}
