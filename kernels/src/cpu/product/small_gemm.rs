//! Small GEMM: scalar loops for products that are too small or too thin for vectors, such as a large batch of 3 by 3
//! matrices.
//!
//! One index runs through both the batch and the rows, so that a task, and a tile of its epilogue, spans many matrices.

use super::blocks::SCRATCH;
use super::epilogue::{Side, finish};
use super::matrix::{Axes, Factor};
use crate::Contraction;
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::cpu::threads::piece;
use crate::cpu::tile::Frame;
use crate::cpu::{Interrupt, LaunchContext, Threads};

/// How many sums are computed in one loop, to hide the latency of an addition.
const INTERLEAVE: usize = 4;
/// The limit on the columns and on the depth, since the offsets of each are listed in full.
const MAX_LISTED: usize = 1 << 16;
/// Terms are added up in parts of this many, which keeps a long sum accurate.
const PART: usize = 256;
const CYCLES_IN_TASK: usize = 16_000;

fn cycles_per_line(right: &Factor) -> usize {
    right.matrix.lines.len() * (right.matrix.depth.len() + 3)
}

/// Estimates the cost of one matrix of the batch. `None` if this method does not apply.
pub fn cycles<T: Number>(left: &Factor, right: &Factor) -> Option<f64> {
    let are_plain = left.matrix.dtype == T::DTYPE && right.matrix.dtype == T::DTYPE;
    let is_short = right.matrix.lines.len().max(right.matrix.depth.len()) <= MAX_LISTED;
    // The last group of lines is always computed whole, even if some of its lines do not exist.
    let lines = left.matrix.lines.len() as f64 + (INTERLEAVE - 1) as f64 / left.matrix.batch.len() as f64;
    (are_plain && is_short).then(|| lines * cycles_per_line(right) as f64)
}

/// # Safety
/// The factors are those of the launch's contraction, which sums in `T`, and [`cycles`] gives them a cost.
pub unsafe fn run<T: Number>(
    launch: &LaunchContext,
    threads: &Threads,
    contraction: &Contraction,
    left: &Factor,
    right: &Factor,
) {
    let line_axes = 0..left.axes.end;
    let lines = [&contraction.lhs, &contraction.rhs]
        .map(|operand| Axes::new(&launch.kernel().axes[line_axes.clone()], &operand.at.strides, launch.numbers));
    let columns = right.matrix.lines.offsets();
    let depth = [left.matrix.depth.offsets(), right.matrix.depth.offsets()];
    let lines_in_task = (CYCLES_IN_TASK / cycles_per_line(right)).max(1).next_multiple_of(INTERLEAVE);
    threads.parallel_for(lines[0].len().div_ceil(lines_in_task), lines_in_task * cycles_per_line(right), |tasks| {
        SCRATCH.with_borrow_mut(|scratch| {
            let sums = Strided::rows(scratch.sums.reserve::<T>(lines_in_task * columns.len()), columns.len());
            Frame::with(launch, &launch.compiled.program, |frame| {
                for own in tasks.map(|task| piece(task, lines_in_task, lines[0].len())) {
                    let in_left = scratch.left.rows.of(&lines[0], own.clone());
                    let in_right = scratch.other_left.rows.of(&lines[1], own.clone());
                    for first in (0..own.len()).step_by(INTERLEAVE) {
                        let starts = [(left, in_left), (right, in_right)].map(|(factor, offsets)| {
                            let offset = |line: usize| offsets[(first + line).min(own.len() - 1)];
                            std::array::from_fn(|line| factor.matrix.start::<T>().wrapping_offset(offset(line)))
                        });
                        // SAFETY: the offsets are the operands', and the sums have room for whole groups of lines.
                        unsafe { multiply(starts, &columns, &depth, sums.starting_at(first, 0), launch.interrupt) };
                    }
                    let sides = [Side { axes: line_axes.clone(), points: own }, right.side(0..columns.len())];
                    // SAFETY: the sums are those of these lines, which only this task has.
                    unsafe { finish(launch, frame, sides, sums) };
                }
            });
        });
    });
}

/// Multiplies a group of lines by every column. `starts` and `depth` each have an entry for the left operand and one
/// for the right.
#[inline]
unsafe fn multiply<T: Number>(
    starts: [[*const T; INTERLEAVE]; 2],
    columns: &[isize],
    depth: &[Vec<isize>; 2],
    to: Strided<T>,
    interrupt: &Interrupt,
) {
    for (column, offset) in interrupt.until_raised(columns.iter().enumerate()) {
        let mut totals = [T::default(); INTERLEAVE];
        for (left, right) in depth[0].chunks(PART).zip(depth[1].chunks(PART)) {
            let mut sums = [T::default(); INTERLEAVE];
            for (left, right) in left.iter().zip(right) {
                for (line, sum) in sums.iter_mut().enumerate() {
                    let [a, b] =
                        [starts[0][line].wrapping_offset(*left), starts[1][line].wrapping_offset(offset + right)];
                    // SAFETY: the caller vouches for the offsets.
                    *sum = sum.plus(unsafe { a.read_unaligned().times(b.read_unaligned()) });
                }
            }
            totals = std::array::from_fn(|line| totals[line].plus(sums[line]));
        }
        for (line, total) in totals.into_iter().enumerate() {
            // SAFETY: the caller vouches for the sums.
            unsafe { to.at(line, column).write(total) };
        }
    }
}
