//! The instructions that store. A launch that outgrows the caches uses streaming (non-temporal) stores, which avoid
//! reading each cache line before writing it.

use super::frame::Value;
use super::{Frame, Instruction, Register};
use crate::cpu::buffer::CACHE_LINE;
use crate::cpu::copy::{CHUNK, Size, Strided, copy_block};
use crate::cpu::element::{Element, with_type, with_wrapping_element};
use crate::cpu::floats::Floats;
use crate::cpu::simd::Simd;
use crate::{Affine, DType, Store};

/// A shorter run gets streaming stores only if it consists of whole cache lines.
const MIN_RAGGED_BYTES: usize = 16 * CACHE_LINE;

/// A store whose value a chain saves in a register of its own. That register points straight into the output when the
/// tile allows it.
pub struct DirectStore {
    pub register: Register,
    pub output: usize,
    pub at: Affine,
    /// The inputs that the output may overwrite in place, and that are still needed when the value is saved.
    pub still_read: Vec<usize>,
}

impl DirectStore {
    #[inline(always)]
    pub(super) fn define<T: Element>(&self, frame: &mut Frame, step: usize) {
        let launch = frame.launch();
        let (output, streams) = (launch.outputs[self.output], launch.streams_to(self.output));
        let block = frame.block::<T>(output, &self.at);
        let is_whole = frame.tile.points().is_multiple_of(CHUNK);
        let is_safe = if streams {
            is_whole && block.start.addr().is_multiple_of(CACHE_LINE)
        } else if is_whole {
            self.still_read.iter().all(|input| launch.inputs[*input] != output)
        } else {
            // A chain computes some points of a partial tile twice, so it must not overwrite its inputs.
            !launch.is_in_place(self.output)
        };
        if step == 1 && is_safe && frame.fits_register(block) {
            frame.prefetch_next(block, &self.at, self.output, |lookahead| lookahead.outputs);
            frame.place(self.register, block.start.cast(), streams);
        } else {
            frame.define::<T>(self.register, step);
        }
    }
}

/// Makes `compute`, which defines `register`, write straight to the output where it can.
pub fn redirect_to_output(dtype: DType, store: &Store, register: Register, compute: Instruction) -> Instruction {
    let (output, at) = (store.output, store.at.clone());
    with_type!(dtype.bytes(), E => Instruction::scalar(move |frame: &mut Frame| {
        let launch = frame.launch();
        let block = frame.block::<E>(launch.outputs[output], &at);
        if !launch.traffic.streams && !launch.is_in_place(output) && frame.fits_register(block) {
            frame.prefetch_next(block, &at, output, |lookahead| lookahead.outputs);
            // SAFETY: a launch's stores are in bounds, and the block is laid out as a register is.
            unsafe { frame.redirect(register, block.start.cast()) };
        }
        // SAFETY: `compute` runs where this instruction may.
        unsafe { compute.run(frame) };
    }); 4 => f32, _ => f64)
}

/// The instruction for a store. It does nothing if the value was computed straight into the output.
pub fn store<S: Simd>(dtype: DType, store: &Store, from: Register) -> Instruction {
    let (output, at) = (store.output, store.at.clone());
    with_wrapping_element!(dtype, E => Instruction::simd::<S, _>(#[inline(always)] move |frame: &mut Frame| {
        let (launch, size, value) = (frame.launch(), frame.tile.size, frame.value(from));
        let block = frame.block::<E>(launch.outputs[output], &at);
        if value.start == block.start.cast() && value.step == 1 {
            return;
        }
        let streams = launch.streams_to(output);
        frame.prefetch_next(block, &at, output, |lookahead| lookahead.outputs);
        let steps = [size[1] * value.step, value.step].map(usize::cast_signed);
        // SAFETY: a launch's stores are in bounds, and a register holds a tile.
        unsafe {
            let is_streamed = const { size_of::<E>() == size_of::<<E as Element>::Lane>() }
                && streams
                && stream::<S::F32, E>(value, block, size);
            if !is_streamed {
                copy_block::<S, _, _>(Strided { start: value.start.cast(), steps }, block, size, E::narrow);
            }
        }
    }))
}

/// Writes a value to a block of the same type with streaming stores. It returns false and writes nothing if too much of
/// the block is partial cache lines.
///
/// # Safety
/// The block is in bounds, and the value has its points.
#[inline(always)]
unsafe fn stream<V: Floats, E>(from: Value, to: Strided<E>, size: Size) -> bool {
    let [rows, columns] = if to.is_flat(size) { [1, size[0] * size[1]] } else { size };
    let bytes = columns * size_of::<E>();
    let ends = to.start.addr() | to.at(rows - 1, 0).addr() | to.at(1 % rows, 0).addr() | bytes;
    let is_worth_it = bytes >= MIN_RAGGED_BYTES || ends.is_multiple_of(CACHE_LINE);
    if to.steps[1] != 1 || !to.start.is_aligned() || !is_worth_it {
        return false;
    }
    for row in 0..rows {
        let (from, to) = (from.skip::<E>(row * columns), to.at(row, 0).cast::<u8>());
        let head = to.addr().wrapping_neg() % CACHE_LINE;
        let tail = bytes - (bytes - head) % CACHE_LINE;
        // SAFETY: every access is inside the row. A uniform value's chunk is at least a cache line long.
        unsafe {
            for at in (head..tail).step_by(size_of::<V>()) {
                V::load(from.skip::<u8>(at).start.cast()).stream(to.add(at).cast());
            }
            if tail - head < bytes {
                to.copy_from_nonoverlapping(from.start, head);
                to.add(tail).copy_from_nonoverlapping(from.skip::<u8>(tail).start, bytes - tail);
            }
        }
    }
    true
}
