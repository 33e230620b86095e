//! The instructions that load and check, that broadcast a row's values to its points, and that cache values between
//! passes.

use std::any::TypeId;

use super::frame::{SLOT_BYTES, Value};
use super::{AxisSet, Frame, Instruction, Lookahead, Register};
use crate::cpu::copy::{CHUNK, Strided, copy_block};
use crate::cpu::element::{Element, Flag, with_element, with_number, with_type};
use crate::cpu::simd::{Simd, prefetch_row};
use crate::{Affine, DType, Fault, ScalarType};

/// A [`crate::Load`] with its operands in registers.
pub struct Source {
    pub input: usize,
    pub at: Affine,
    pub shift: Option<Register>,
    pub guard: Option<Register>,
    /// The axes that the shift and the guard vary along.
    pub lookup: AxisSet,
    /// False if a store may overwrite the elements while the value is still needed.
    pub stays_valid: bool,
}

impl Frame {
    /// The tile's elements in the buffer at `start`.
    #[inline(always)]
    pub(super) fn block<E>(&self, start: *const u8, at: &Affine) -> Strided<E> {
        let (first, steps) = self.locate(at);
        Strided { start: start.cast::<E>().cast_mut().wrapping_offset(first), steps }
    }

    /// Prefetches the block that a later tile will access in place of `block`, if the mask that `large` selects has the
    /// buffer's bit.
    #[inline(always)]
    pub(super) fn prefetch_next<E>(
        &mut self,
        block: Strided<E>,
        at: &Affine,
        buffer: usize,
        large: fn(&Lookahead) -> u64,
    ) {
        if let Some(lookahead) = &self.lookahead
            && large(lookahead).rotate_right(buffer as u32) & 1 == 1
            && let offset = self.stride(at, lookahead.axis).wrapping_mul(lookahead.distance as isize)
            && offset != 0
        {
            self.prefetch_queue.add(
                Strided { start: block.start.wrapping_offset(offset), ..block },
                self.tile.size,
                lookahead,
            );
        }
    }

    /// Whether a block has the type and layout of a register, so that it can be used in place.
    #[inline(always)]
    pub(super) fn fits_register<E: Element>(&self, block: Strided<E>) -> bool {
        let is_contiguous = block.steps[1] == 1 && block.is_flat(self.tile.size);
        TypeId::of::<E>() == TypeId::of::<E::Lane>() && is_contiguous && self.tile.points() >= CHUNK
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
            self.place(to, block.start.cast(), false);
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

    /// Gathers one element for each point.
    ///
    /// # Safety
    /// The shifted block is in bounds wherever the guard is set.
    #[inline(never)]
    unsafe fn gather<E: Element>(&mut self, to: Register, block: Strided<E>, shift: Value, guard: Option<Value>) {
        let ([rows, columns], register) = (self.tile.size, self.define::<E::Lane>(to, 1));
        for (row, first) in (0..rows).map(|row| (block.starting_at(row, 0), row * columns)) {
            // SAFETY: each point is inside the tile, and its element is read only if the guard is set.
            unsafe {
                let read = |column| {
                    let element = row.start.wrapping_offset(column as isize * row.steps[1]);
                    element.wrapping_offset(shift.lane::<i64>(first + column) as isize).read_unaligned().widen()
                };
                let write = |column, value| register.add(first + column).write_unaligned(value);
                match guard {
                    None => (0..columns).for_each(|column| write(column, read(column))),
                    Some(guard) => (0..columns).for_each(|column| {
                        write(
                            column,
                            if guard.lane::<Flag>(first + column).is_set() { read(column) } else { <_>::default() },
                        );
                    }),
                }
            }
        }
    }

    /// Gathers whole rows, each with the shift of its first point.
    ///
    /// # Safety
    /// The shifted block is in bounds, and its rows are contiguous.
    #[inline(never)]
    unsafe fn gather_rows<E: Element>(&mut self, to: Register, block: Strided<E>, shift: Value) {
        let ([rows, columns], register) = (self.tile.size, self.define::<E::Lane>(to, 1));
        // SAFETY: the shift has a lane for each point of the tile.
        let start = |row| block.at(row, 0).wrapping_offset(unsafe { shift.lane::<i64>(row * columns) } as isize);
        // The rows may be anywhere, so their cache misses are made to overlap.
        (0..rows).for_each(|row| prefetch_row(start(row), columns));
        for row in 0..rows {
            // SAFETY: as the caller promises, and a register holds a tile.
            unsafe {
                let (from, to) = (start(row), register.add(row * columns));
                (0..columns).for_each(|at| to.add(at).write_unaligned(from.add(at).read_unaligned().widen()));
            }
        }
    }

    /// The first point of the tile at which a bool is false.
    ///
    /// # Safety
    /// The value is a bool of this tile.
    #[inline(always)]
    unsafe fn first_unset(&self, flags: Value) -> Option<usize> {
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
    with_element!(dtype, E => Instruction::simd::<S, _>(#[inline(always)] move |frame: &mut Frame| {
        let mut block = frame.block::<E>(frame.launch().inputs[source.input], &source.at);
        if source.shift.is_some() || source.guard.is_some() {
            let or = |register: Option<Register>, absent: *const u8| {
                register.map_or(Value { start: absent.cast_mut(), step: 0 }, |register| frame.value(register))
            };
            let shift = or(source.shift, (&raw const NO_SHIFT).cast());
            let guard = or(source.guard, (&raw const NO_GUARD).cast());
            // SAFETY: a guard is a bool.
            let is_guarded = unsafe { frame.first_unset(guard) }.is_some();
            if is_guarded && guard.step == 0 {
                return frame.splat(to, <E as Element>::Lane::default());
            } else if !is_guarded && shift.step != 0 && block.steps[1] == 1 && !source.lookup.has(frame.tile.axes[1]) {
                // SAFETY: a launch's accesses are in bounds unless they are guarded off.
                return unsafe { frame.gather_rows(to, block, shift) };
            } else if is_guarded || shift.step != 0 {
                // SAFETY: a launch's accesses are in bounds unless they are guarded off.
                return unsafe { frame.gather(to, block, shift, is_guarded.then_some(guard)) };
            }
            // SAFETY: a shift is an i64.
            block.start = block.start.wrapping_offset(unsafe { shift.lane::<i64>(0) } as isize);
        }
        frame.prefetch_next(block, &source.at, source.input, |lookahead| lookahead.inputs);
        // SAFETY: a launch's accesses are in bounds unless they are guarded off.
        unsafe { frame.load::<S, E>(to, block, source.stays_valid) };
    }))
}

pub fn product<S: Simd>(ty: ScalarType, to: Register) -> Instruction {
    with_number!(ty, T => Instruction::simd::<S, _>(#[inline(always)] move |frame: &mut Frame| {
        // SAFETY: the caller of an epilogue points the frame at the tile's sums.
        unsafe { frame.load::<S, T>(to, frame.product.cast(), true) };
    }))
}

pub fn index<S: Simd>(to: Register, at: Affine) -> Instruction {
    Instruction::simd::<S, _>(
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

/// Returns two instructions for a tile of several rows. The first broadcasts each row's value in `register` along that
/// row, using the slot of `spare`. The second restores the register.
pub fn broadcast<S: Simd>(lane_bytes: usize, register: Register, spare: Register) -> [Instruction; 2] {
    let broadcast = with_type!(lane_bytes, T => Instruction::simd::<S, _>(#[inline(always)] move |frame: &mut Frame| {
        let (rows, size) = (frame.value(register), frame.tile.size);
        frame.set(spare, rows);
        if rows.step == 1 {
            let from = Strided { start: rows.start.cast(), steps: [1, 0] };
            let to = Strided::rows(frame.slot(spare), size[1]);
            frame.place(register, frame.slot(spare), false);
            // SAFETY: the value has a lane for each row, and a slot holds a tile.
            unsafe { copy_block::<S, T, T>(from, to, size, |x| x) };
        }
    }); 4 => u32, _ => u64);
    [broadcast, Instruction::scalar(move |frame| frame.set(register, frame.value(spare)))]
}

pub fn check<S: Simd>(check: usize, holds: Register, details: [Register; 2]) -> Instruction {
    Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            // SAFETY: the condition of a check is a bool.
            if let Some(point) = unsafe { frame.first_unset(frame.value(holds)) } {
                // SAFETY: details are i64s, and the point is inside the tile.
                let details = details.map(|detail| unsafe { frame.value(detail).lane(point) });
                frame.launch().report(Fault { check, details });
            }
        },
    )
}

/// Identifies one of the `count` values that a pass caches for later passes, for each tile of a row.
#[derive(Clone, Copy)]
pub struct CacheSlot {
    pub index: usize,
    pub count: usize,
}

impl CacheSlot {
    fn place(self, frame: &Frame) -> usize {
        frame.tiles_before * self.count + self.index
    }

    /// Wraps `compute`, which defines `register`, so that its value goes into the cache, where later tiles do not
    /// overwrite it.
    pub(super) fn save(self, register: Register, compute: Instruction) -> Instruction {
        Instruction::scalar(move |frame| {
            let place = self.place(frame);
            assert!(place < frame.cached_values.len());
            // SAFETY: there is a slot for each place, and `compute` runs where this instruction may.
            unsafe {
                frame.redirect(register, frame.cache_slots.start::<u8>().wrapping_add(place * SLOT_BYTES));
                compute.run(frame);
            }
            frame.cached_values[place] = frame.value(register);
        })
    }

    pub(super) fn reload(self, to: Register) -> Instruction {
        Instruction::scalar(move |frame| frame.set(to, frame.cached_values[self.place(frame)]))
    }
}
