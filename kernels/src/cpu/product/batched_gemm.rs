//! Batched GEMM, for matrices so small that setting up a block for each would take longer than multiplying it.
//!
//! The offsets are listed once for the whole batch. One task, and one tile of its epilogue, spans many matrices.

use super::blocking::packed_cycles;
use super::blocks::{SCRATCH, multiply_group};
use super::direct::DirectEpilogue;
use super::epilogue::{Side, finish};
use super::gemm::{Strip, Target};
use super::matrix::{Factor, Matrix};
use super::microkernels::Microkernels;
use super::packing::Panels;
use super::prefetch::Prefetcher;
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::cpu::threads::piece;
use crate::cpu::tile::Frame;
use crate::cpu::{LaunchContext, Threads};

/// Three matrices with sides of this length fit in the L1 cache together.
const MAX_SIDE: usize = 48;
const CYCLES_PER_MATRIX: f64 = 100.0;
const SUMS_IN_TASK: usize = 4096;

/// Estimates the cost of one matrix of the batch. `None` if this method does not apply.
pub fn cycles<T: Number>(microkernels: &dyn Microkernels<T>, left: &Matrix, right: &Matrix) -> Option<f64> {
    let is_small = [left.lines, right.lines, right.depth].iter().all(|side| (1..=MAX_SIDE).contains(&side.len()));
    let is_plain = left.dtype == T::DTYPE && right.is_plain() && right.lines.is_linear() && right.depth.is_linear();
    (is_small && is_plain).then(|| CYCLES_PER_MATRIX + packed_cycles(microkernels, left, right))
}

/// # Safety
/// The factors are those of the launch's contraction, which sums in `T`, and [`cycles`] gives them a cost.
pub unsafe fn run<T: Number>(
    launch: &LaunchContext,
    threads: &Threads,
    left: &Factor,
    right: &Factor,
    microkernels: &dyn Microkernels<T>,
) {
    let (rows, depth) = (left.matrix.lines.offsets(), left.matrix.depth.offsets());
    let (batches, columns) = (left.matrix.batch.len(), right.matrix.lines.len());
    let width = columns.next_multiple_of(microkernels.lanes());
    let groups = [0..left.axes.start, left.axes.clone(), right.axes.clone()];
    let direct = (width == columns).then(|| DirectEpilogue::new(launch, groups)).flatten();
    let in_task = batches.min(SUMS_IN_TASK.div_ceil(rows.len() * width));
    let cycles = in_task * (CYCLES_PER_MATRIX + packed_cycles(microkernels, &left.matrix, &right.matrix)) as usize;
    threads.parallel_for(batches.div_ceil(in_task), cycles, |tasks| {
        SCRATCH.with_borrow_mut(|scratch| {
            let sums = Strided::rows(scratch.sums.reserve::<T>(in_task * rows.len() * width), width);
            let spare = Strided::rows(scratch.right.packed.reserve::<T>(depth.len() * width), width);
            // SAFETY: the room was just reserved. Stale values in its padding could be subnormals, which are slow.
            unsafe { spare.start.write_bytes(0, depth.len() * width) };
            let panels =
                Panels { start: spare.start, columns, row_step: width, panel_step: microkernels.panel_width() };
            Frame::with(launch, &launch.compiled.program, |frame| {
                for own in tasks.map(|task| piece(task, in_task, batches)) {
                    for batch in own.clone() {
                        let target = &match &direct {
                            Some(direct) => direct.target(batch, [0, 0]),
                            None => Target::sums(sums.starting_at((batch - own.start) * rows.len(), 0), false),
                        };
                        let left = left.matrix.start::<T>().wrapping_offset(left.matrix.batch.offset(batch));
                        // SAFETY: the spare panel and the target have room for rows of whole vectors.
                        unsafe {
                            let panel = as_panel(&right.matrix, batch, spare, microkernels);
                            let whole = Strip { left, rows: &rows, depth: &depth, panel, target, corner: [0, 0] };
                            multiply_group(microkernels, &whole, panels, &mut Prefetcher::default());
                        }
                    }
                    if direct.is_none() {
                        let lines =
                            Side { axes: 0..left.axes.end, points: own.start * rows.len()..own.end * rows.len() };
                        // SAFETY: the sums are those of these lines, which only this task has.
                        unsafe { finish(launch, frame, [lines, right.side(0..columns)], sums) };
                    }
                }
            });
        });
    });
}

/// Returns one matrix of the batch as a panel, whose rows are whole vectors. It is used in place if reading those
/// vectors stays inside the operand, and is otherwise copied to `spare`.
///
/// # Safety
/// `spare` has a contiguous row of exactly those vectors for each step of the depth.
#[inline]
unsafe fn as_panel<T: Number>(
    right: &Matrix,
    batch: usize,
    spare: Strided<T>,
    microkernels: &dyn Microkernels<T>,
) -> Strided<T> {
    let (from, size) = (right.block_at(right.batch.offset(batch)).transposed(), [right.depth.len(), right.lines.len()]);
    let is_inside = |row| from.cast::<T>().at(row, spare.steps[0] as usize - 1).cast_const() <= right.last.cast();
    if right.dtype == T::DTYPE && right.lines.step() == 1 && is_inside(0) && is_inside(size[0] - 1) {
        return from.cast();
    }
    // SAFETY: both sides of the matrix are linear, and the caller vouches for the room.
    unsafe { microkernels.convert(right.dtype, from, spare, size) };
    spare
}
