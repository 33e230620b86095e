//! One thread's interpreter state: its registers, and the tile that it is working on.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr;

use super::prefetch::{Lookahead, PrefetchQueue};
use super::{Program, Register, TILE};
use crate::cpu::buffer::{Buffer, CACHE_LINE};
use crate::cpu::copy::{CHUNK, Chunk, Size, Strided, chunk_starts};
use crate::cpu::element::Lane;
use crate::cpu::floats::finish_streaming;
use crate::cpu::{Compiled, LaunchContext};
use crate::{Affine, Scalar};

/// The size of a register's slot, which holds a tile of any type. The extra cache line keeps slots from competing for
/// the same cache sets.
pub(super) const SLOT_BYTES: usize = TILE * size_of::<f64>() + CACHE_LINE;

pub const NO_AXIS: usize = usize::MAX;

/// A rectangle of points. A register stores it row by row.
#[derive(Clone, Copy)]
pub struct Tile {
    /// The kernel's axes that its rows and its columns step along.
    pub axes: [usize; 2],
    pub size: Size,
}

impl Tile {
    pub const POINT: Self = Self { axes: [NO_AXIS; 2], size: [1, 1] };

    #[inline(always)]
    pub fn points(self) -> usize {
        self.size[0] * self.size[1]
    }
}

/// How a tile is oriented relative to the rows that a kernel reduces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Orientation {
    /// All of its points are in one row.
    Along,
    /// Each of its points is in a different row.
    Across,
    /// Each of its rows is a whole row, at least a chunk long.
    Stacked,
}

/// Where a register's value is: in the register's own slot, or in place in a buffer. It has at least one whole chunk.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub start: *mut u8,
    /// It is 0 for a *uniform* value, which is the same all over the tile and is stored as one chunk. Otherwise it is
    /// 1.
    pub step: usize,
}

impl Value {
    const UNSET: Self = Self { start: ptr::null_mut(), step: 0 };

    /// The rest of a value of type `T`, after its first `points`.
    #[inline(always)]
    pub fn skip<T>(self, points: usize) -> Self {
        Self { start: self.start.wrapping_add((points & self.step.wrapping_neg()) * size_of::<T>()), ..self }
    }

    /// The chunk that starts at a point.
    ///
    /// # Safety
    /// The value has type `T`, and the chunk is inside the tile or is its first.
    #[inline(always)]
    pub unsafe fn chunk<T>(self, point: usize) -> Chunk<T> {
        // SAFETY: as the caller promises.
        unsafe { self.skip::<T>(point).start.cast::<Chunk<T>>().read_unaligned() }
    }

    /// # Safety
    /// The value has type `T`, and the point is inside the tile.
    #[inline(always)]
    pub unsafe fn lane<T>(self, point: usize) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.skip::<T>(point).start.cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// The value has type `T`, has just been defined, and has this lane.
    #[inline(always)]
    pub unsafe fn set_lane<T>(self, lane: usize, x: T) {
        // SAFETY: as the caller promises.
        unsafe { self.start.cast::<T>().add(lane).write_unaligned(x) }
    }
}

/// The state of one register.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub value: Value,
    /// If this is not null, the register's next value is written here instead of to its slot.
    redirect: *mut u8,
    /// Whether the value must be written with streaming stores.
    pub streams: bool,
}

/// The interpreter's state on one thread. [`Frame::with`] lends it for one launch, and it then runs only that launch's
/// program.
pub struct Frame {
    /// The tile's first point.
    pub position: Vec<i64>,
    pub tile: Tile,
    pub lookahead: Option<Lookahead>,
    pub(super) prefetch_queue: PrefetchQueue,
    /// The elements of the product at the tile.
    pub product: Strided<u8>,
    /// How many tiles, and how many points, of the row come before this tile.
    pub tiles_before: usize,
    pub points_before: usize,
    pub orientation: Orientation,
    launch: *const LaunchContext<'static>,
    pub(super) entries: Vec<Entry>,
    slots: Buffer,
    pub(super) cached_values: Vec<Value>,
    pub(super) cache_slots: Buffer,
    /// The packed operands of a pairwise reduction.
    pub(super) panels: Buffer,
}

thread_local! {
    static FRAME: RefCell<Frame> = RefCell::new(Frame {
        position: Vec::new(),
        tile: Tile::POINT,
        lookahead: None,
        prefetch_queue: PrefetchQueue::default(),
        product: Strided::rows(ptr::null_mut(), 0),
        tiles_before: 0,
        points_before: 0,
        orientation: Orientation::Along,
        launch: ptr::null(),
        entries: Vec::new(),
        slots: Buffer::default(),
        cached_values: Vec::new(),
        cache_slots: Buffer::default(),
        panels: Buffer::default(),
    });
}

impl Frame {
    /// Lends this thread's frame to `work`, after running the program's prologue in it.
    #[inline]
    pub(in crate::cpu) fn with(launch: &LaunchContext, program: &Program, work: impl FnOnce(&mut Self)) {
        FRAME.with_borrow_mut(|frame| {
            frame.start(launch, program);
            work(frame);
            if launch.traffic.streams {
                finish_streaming();
            }
        });
    }

    /// Runs one tile of another launch, at the frame's position.
    ///
    /// # Safety
    /// The launch is of a map with the same axes, and the tile is as [`super::Code::run`] requires. The frame runs no
    /// code of its own launch afterwards.
    #[inline(always)]
    pub(in crate::cpu) unsafe fn run_map(&mut self, launch: &LaunchContext, tile: Tile) {
        self.start(launch, &launch.compiled.program);
        self.tile = tile;
        // SAFETY: as the caller promises.
        unsafe { launch.compiled.program.passes[0].each_tile.run(self) };
    }

    #[inline(never)]
    fn start(&mut self, launch: &LaunchContext, program: &Program) {
        let Compiled { program: first, recomputing: second, .. } = launch.compiled;
        assert!(ptr::eq(program, first) || second.as_ref().is_some_and(|second| ptr::eq(program, second)));
        self.launch = ptr::from_ref(launch).cast();
        self.position.resize(launch.kernel().axes.len(), 0);
        if self.entries.len() < program.registers {
            self.entries
                .resize(program.registers, Entry { value: Value::UNSET, redirect: ptr::null_mut(), streams: false });
            self.slots.reserve::<u8>(program.registers * SLOT_BYTES);
        }
        for (entry, constant) in self.entries.iter_mut().zip(&program.constants) {
            entry.value = Value { start: constant.0.as_ptr().cast_mut(), step: 0 };
        }
        (self.tile, self.lookahead) = (Tile::POINT, None);
        // SAFETY: the program is the launch's, and its prologue comes first and is the same at every point.
        unsafe { program.prologue.run(self) };
    }

    /// Makes room to cache this many tiles of values between passes.
    pub fn reserve_cache(&mut self, tiles: usize) {
        if self.cached_values.len() < tiles {
            self.cached_values.resize(tiles, Value::UNSET);
            self.cache_slots.reserve::<u8>(tiles * SLOT_BYTES);
        }
    }

    /// Moves to point number `index` of these axes, counting in row-major order.
    pub fn seek(&mut self, axes: Range<usize>, mut index: usize) {
        for axis in axes.rev() {
            let extent = self.launch().extent(axis);
            (index, self.position[axis]) = (index / extent, (index % extent) as i64);
        }
    }

    #[inline(always)]
    pub(super) fn launch(&self) -> &LaunchContext<'_> {
        // SAFETY: the frame is lent out only while its launch lives.
        unsafe { &*self.launch }
    }

    #[inline(always)]
    pub(super) fn numbers(&self) -> &[Scalar] {
        self.launch().numbers
    }

    #[inline(always)]
    pub(super) fn stride(&self, at: &Affine, axis: usize) -> isize {
        at.strides.get(axis).map_or(0, |stride| stride.resolve(self.numbers()) as isize)
    }

    /// The value of `at` at the tile's first point, and its steps across the tile.
    #[inline(always)]
    pub(super) fn locate(&self, at: &Affine) -> (isize, [isize; 2]) {
        let mut first = at.offset.resolve(self.numbers());
        for (stride, position) in at.strides.iter().zip(&self.position) {
            first = first.wrapping_add(stride.resolve(self.numbers()).wrapping_mul(*position));
        }
        (first as isize, [self.stride(at, self.tile.axes[0]), self.stride(at, self.tile.axes[1])])
    }

    #[inline(always)]
    pub(super) fn value(&self, register: Register) -> Value {
        self.entries[register.0].value
    }

    #[inline(always)]
    pub(super) fn set(&mut self, register: Register, value: Value) {
        self.entries[register.0] = Entry { value, redirect: ptr::null_mut(), streams: false };
    }

    /// Makes `register` refer to a tile's elements in place in a buffer.
    #[inline(always)]
    pub(super) fn place(&mut self, register: Register, start: *mut u8, streams: bool) {
        self.entries[register.0] = Entry { value: Value { start, step: 1 }, redirect: ptr::null_mut(), streams };
    }

    /// Makes the next value of `register` go to `slot` instead of to the register's own slot.
    ///
    /// # Safety
    /// That value is defined at once. `slot` has room for it at each point of the tile, and for at least a chunk.
    #[inline(always)]
    pub(super) unsafe fn redirect(&mut self, register: Register, slot: *mut u8) {
        self.entries[register.0].redirect = slot;
    }

    #[inline(always)]
    pub(super) fn slot<T>(&self, register: Register) -> *mut T {
        self.slots.start::<u8>().wrapping_add(register.0 * SLOT_BYTES).cast()
    }

    /// Starts a new value in `register`, and returns where its chunks are to be written.
    #[inline(always)]
    pub(super) fn define<T>(&mut self, register: Register, step: usize) -> *mut T {
        let redirect = self.entries[register.0].redirect;
        let start = if redirect.is_null() { self.slot(register) } else { redirect };
        self.set(register, Value { start, step });
        start.cast()
    }

    /// Defines `register` by calling `chunk` with the first point of each chunk. If `step` is 0, the value is uniform
    /// and only one chunk is computed.
    #[inline(always)]
    pub(super) fn fill<T>(&mut self, register: Register, step: usize, mut chunk: impl FnMut(usize) -> Chunk<T>) {
        const { assert!(TILE * size_of::<T>() <= SLOT_BYTES) };
        let to = self.define::<T>(register, step);
        for at in chunk_starts(TILE.min(self.tile.points() * step)) {
            // SAFETY: a register has room for a tile, and for a chunk.
            unsafe { to.add(at).cast::<Chunk<T>>().write_unaligned(chunk(at)) };
        }
    }

    #[inline(always)]
    pub(super) fn splat<T: Lane>(&mut self, register: Register, x: T) {
        self.fill(
            register,
            0,
            #[inline(always)]
            |_| [x; CHUNK],
        );
    }
}
