//! Small GEMV: a matrix that fits in the caches, times one vector.
//!
//! Such a product takes less time than it does to describe its operands as matrices, to compare the methods and to
//! divide it into tasks. So it goes straight to the microkernel, and its epilogue is one tile.

use std::mem::MaybeUninit;

use super::gemv::Gemv;
use super::microkernels::{Microkernels, gemv_reads};
use crate::cpu::LaunchContext;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::cpu::tile::{Frame, NO_AXIS, Tile};
use crate::{Contraction, Operand};

const MAX_SIDE: usize = 256;
/// A larger matrix is worth a second thread.
const MAX_ELEMENTS: usize = 1 << 15;

/// Runs the launch if it is a small GEMV, and says whether it was.
///
/// # Safety
/// `contraction` is the form of the launch's kernel, and sums in `T`.
pub unsafe fn try_run<T: Number>(
    launch: &LaunchContext,
    contraction: &Contraction,
    microkernels: &dyn Microkernels<T>,
) -> bool {
    let (kernel, Contraction { batch: 0, rows, depth, lhs, rhs, .. }) = (launch.kernel(), contraction) else {
        return false;
    };
    let ([_], [depth]) = (&kernel.axes[..], &depth[..]) else { return false };
    let (columns, depth) = (launch.extent(0), depth.resolve(launch.numbers) as usize);
    let (matrix, vector) = if *rows == 1 { (lhs, rhs) } else { (rhs, lhs) };
    let (dtype, left, right) = (kernel.inputs[matrix.input], block(launch, vector).cast::<T>(), block(launch, matrix));
    let is_small = columns <= MAX_SIDE && (CHUNK..=MAX_SIDE).contains(&depth) && columns * depth <= MAX_ELEMENTS;
    let reads_vector = kernel.inputs[vector.input] == T::DTYPE && left.steps[1] == 1 && left.start.is_aligned();
    if !(is_small && reads_vector && gemv_reads::<T>(dtype) && right.steps.contains(&1)) {
        return false;
    }
    let mut room = MaybeUninit::<[T; MAX_SIDE]>::uninit();
    let sums = Strided::rows(room.as_mut_ptr().cast::<T>(), MAX_SIDE);
    // SAFETY: the sums have room, and zero bits are zero in every type. The operands are the launch's, and the
    // microkernel reads their dtypes and steps.
    unsafe {
        sums.start.write_bytes(0, columns);
        microkernels.multiply_gemv(dtype, Gemv { left, right, sums, rows: 1, columns, depth });
    }
    let program = &launch.compiled.program;
    Frame::with(launch, program, |frame| {
        frame.seek(0..1, 0);
        (frame.tile, frame.product) = (Tile { axes: [NO_AXIS, 0], size: [1, columns] }, sums.cast());
        // SAFETY: the tile is the whole result, and the frame points to its sums.
        unsafe { program.passes[0].each_tile.run(frame) };
    });
    true
}

/// An operand's steps along the kernel's only axis and along the depth.
fn block(launch: &LaunchContext, Operand { input, at, .. }: &Operand) -> Strided<u8> {
    let [first, line, depth] = [&at.offset, &at.strides[0], &at.strides[1]].map(|dim| dim.resolve(launch.numbers));
    let start = launch.inputs[*input].wrapping_offset(first as isize * launch.kernel().inputs[*input].bytes() as isize);
    Strided { start: start.cast_mut(), steps: [line as isize, depth as isize] }
}
