//! The instructions that load, store and check, and that keep values from one pass to the next.

use std::any::TypeId;

use super::frame::{SLOT_BYTES, Value};
use super::{Frame, Instruction, Register};
use crate::cpu::copy::{CHUNK, Strided, copy_block};
use crate::cpu::element::{Element, Flag, with_element, with_number};
use crate::cpu::simd::Simd;
use crate::{Affine, DType, Fault, ScalarType, Store};

/// A [`crate::Load`] with its operands in registers.
pub struct Source {
    pub input: usize,
    pub at: Affine,
    pub shift: Option<Register>,
    pub guard: Option<Register>,
    /// False if a store may overwrite the elements while the value is still needed.
    pub stays_valid: bool,
}

impl Frame {
    /// The tile's elements in the buffer at `start`. It prefetches those of a later tile.
    #[inline(always)]
    fn block<E>(&self, start: *mut u8, at: &Affine) -> Strided<E> {
        let (first, steps) = self.locate(at);
        let block = Strided { start: start.cast::<E>().wrapping_offset(first), steps };
        if let Some((axis, distance)) = self.ahead {
            let offset = self.stride(at, axis).wrapping_mul(distance as isize);
            if offset != 0 {
                Strided { start: block.start.wrapping_offset(offset), steps }.prefetch(self.tile.size);
            }
        }
        block
    }

    /// Whether a block can stand in for a register.
    #[inline(always)]
    fn fits_register<E: Element>(&self, block: Strided<E>) -> bool {
        let is_contiguous = block.steps[1] == 1 && block.is_flat(self.tile.size);
        TypeId::of::<E>() == TypeId::of::<E::Lane>() && is_contiguous && self.tile.points().is_multiple_of(CHUNK)
    }

    /// # Safety
    /// The block is in bounds for the tile.
    #[inline(always)]
    unsafe fn load<S: Simd, E: Element>(&mut self, to: Register, block: Strided<E>, stays_valid: bool) {
        let size = self.tile.size;
        if block.is_uniform(size) {
            // SAFETY: the first element is in bounds.
            self.splat(to, unsafe { block.start.read_unaligned() }.widen());
        } else if stays_valid && self.fits_register(block) {
            self.aim = std::ptr::null_mut();
            self.set(to, Value { start: block.start.cast(), step: 1 });
        } else {
            let register = Strided::rows(self.define(to, 1), size[1]);
            // SAFETY: the block is in bounds, and a register holds a tile.
            unsafe {
                copy_block::<S, _, _>(
                    block,
                    register,
                    size,
                    #[inline(always)]
                    |x: E| x.widen(),
                )
            };
        }
    }

    /// Loads each point by itself.
    ///
    /// # Safety
    /// The shifted block is in bounds wherever the guard is set.
    #[inline(never)]
    unsafe fn gather<E: Element>(&mut self, to: Register, block: Strided<E>, shift: Value, guard: Value) {
        let ([rows, columns], register) = (self.tile.size, self.define::<E::Lane>(to, 1));
        for row in 0..rows {
            for (column, point) in (row * columns..(row + 1) * columns).enumerate() {
                // SAFETY: the point is inside the tile, and its element is read only if the guard is set.
                unsafe {
                    let element = block.at(row, column).wrapping_offset(shift.lane::<i64>(point) as isize);
                    let is_read = guard.lane::<Flag>(point).is_set();
                    register.add(point).write_unaligned(if is_read {
                        element.read_unaligned().widen()
                    } else {
                        E::Lane::default()
                    });
                }
            }
        }
    }

    /// The first point of the tile at which a bool is false.
    #[inline(always)]
    fn first_unset(&self, flags: Value) -> Option<usize> {
        let points = if flags.step == 0 { 1 } else { self.tile.points() };
        // SAFETY: the value is a bool, and the points are inside the tile.
        let is_set = |point| unsafe { flags.start.cast::<Flag>().add(point).read_unaligned() }.is_set();
        if (0..points).fold(true, |all, point| all & is_set(point)) {
            None
        } else {
            (0..points).find(|point| !is_set(*point))
        }
    }
}

pub fn load<S: Simd>(dtype: DType, to: Register, source: Source) -> Instruction {
    static NO_SHIFT: i64 = 0;
    static NO_GUARD: Flag = Flag(1);
    with_element!(dtype, E => S::boxed(#[inline(always)] move |frame: &mut Frame| {
        let mut block = frame.block::<E>(frame.launch().inputs[source.input].cast_mut(), &source.at);
        if source.shift.is_some() || source.guard.is_some() {
            let or = |register: Option<Register>, absent: *const u8| {
                register.map_or(Value { start: absent.cast_mut(), step: 0 }, |register| frame.value(register))
            };
            let (shift, guard) = (or(source.shift, (&raw const NO_SHIFT).cast()), or(source.guard, (&raw const NO_GUARD).cast()));
            let is_guarded = frame.first_unset(guard).is_some();
            if is_guarded && guard.step == 0 {
                return frame.splat(to, <E as Element>::Lane::default());
            } else if is_guarded || shift.step != 0 {
                // SAFETY: a launch's accesses are in bounds unless they are guarded off.
                return unsafe { frame.gather(to, block, shift, guard) };
            }
            // SAFETY: a shift is an i64.
            block.start = block.start.wrapping_offset(unsafe { shift.lane::<i64>(0) } as isize);
        }
        // SAFETY: a launch's accesses are in bounds unless they are guarded off.
        unsafe { frame.load::<S, E>(to, block, source.stays_valid) };
    }))
}

pub fn product<S: Simd>(ty: ScalarType, to: Register) -> Instruction {
    with_number!(ty, T => S::boxed(#[inline(always)] move |frame: &mut Frame| {
        // SAFETY: the caller of an epilogue points the frame at the tile's sums.
        unsafe { frame.load::<S, T>(to, frame.product.cast(), true) };
    }))
}

pub fn index<S: Simd>(to: Register, at: Affine) -> Instruction {
    S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            let ((first, steps), size) = (frame.locate(&at), frame.tile.size);
            if (Strided::<u8> { start: std::ptr::null_mut(), steps }).is_uniform(size) {
                return frame.splat(to, first as i64);
            }
            let register = Strided::rows(frame.define::<i64>(to, 1), size[1]);
            for row in 0..size[0] {
                let mut index = first.wrapping_add(steps[0].wrapping_mul(row as isize));
                for column in 0..size[1] {
                    // SAFETY: a register holds a tile.
                    unsafe { register.at(row, column).write_unaligned(index as i64) };
                    index = index.wrapping_add(steps[1]);
                }
            }
        },
    )
}

/// Has the next instruction write straight to where `store` would put its value, if the tile allows it.
pub fn aim_at_output(ty: ScalarType, store: &Store) -> Instruction {
    let (output, at) = (store.output, store.at.clone());
    with_number!(ty, T => Box::new(move |frame| {
        let (first, steps) = frame.locate(&at);
        let block = Strided { start: frame.launch().outputs[output].cast::<T>().wrapping_offset(first), steps };
        if frame.fits_register(block) {
            frame.aim = block.start.cast();
        }
    }))
}

pub fn store<S: Simd>(dtype: DType, store: &Store, from: Register) -> Instruction {
    let (output, at) = (store.output, store.at.clone());
    with_element!(dtype, E => S::boxed(#[inline(always)] move |frame: &mut Frame| {
        let (block, size) = (frame.block::<E>(frame.launch().outputs[output], &at), frame.tile.size);
        let Value { start, step } = frame.value(from);
        if start != block.start.cast() || step == 0 || !frame.fits_register(block) {
            let register = Strided { start: start.cast(), steps: [(size[1] * step) as isize, step as isize] };
            // SAFETY: a launch's stores are in bounds, and a register holds a tile.
            unsafe { copy_block::<S, _, _>(register, block, size, E::narrow) };
        }
    }))
}

pub fn check<S: Simd>(check: usize, holds: Register, details: [Register; 2]) -> Instruction {
    S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            if let Some(point) = frame.first_unset(frame.value(holds)) {
                // SAFETY: details are i64s, and the point is inside the tile.
                let details = details.map(|detail| unsafe { frame.value(detail).lane(point) });
                frame.launch().report(Fault { check, details });
            }
        },
    )
}

/// One of the `count` values that are kept for each tile of a row.
#[derive(Clone, Copy)]
pub struct Kept {
    pub index: usize,
    pub count: usize,
}

impl Kept {
    fn place(self, frame: &Frame) -> usize {
        frame.tiles_before * self.count + self.index
    }

    /// Makes `compute`, which defines `register`, leave its value where later tiles do not disturb it.
    pub(super) fn keep(self, register: Register, compute: Instruction) -> Instruction {
        Box::new(move |frame| {
            let place = self.place(frame);
            frame.aim = frame.kept_slots.start::<u8>().wrapping_add(place * SLOT_BYTES);
            compute(frame);
            frame.kept_values[place] = frame.value(register);
        })
    }

    pub(super) fn recall(self, to: Register) -> Instruction {
        Box::new(move |frame| frame.set(to, frame.kept_values[self.place(frame)]))
    }
}
