//! One thread's registers, and the tile that they are about.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr;

use super::prefetch::{Ahead, Backlog};
use super::{Program, Register, TILE};
use crate::cpu::buffer::{Buffer, CACHE_LINE};
use crate::cpu::copy::{CHUNK, Chunk, Size, Strided, chunk_starts};
use crate::cpu::element::Lane;
use crate::cpu::floats::finish_streaming;
use crate::cpu::{Compiled, Launch};
use crate::{Affine, Scalar};

/// Room for a tile of any type. The extra line keeps registers from competing for the same cache sets.
pub(super) const SLOT_BYTES: usize = TILE * size_of::<f64>() + CACHE_LINE;

pub const NO_AXIS: usize = usize::MAX;

/// A rectangle of points, held in registers row by row.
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

/// How a tile lies among the rows that a kernel reduces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lie {
    /// All of its points are in one row.
    Along,
    /// Each of its points is in a different row.
    Across,
    /// Each of its rows is a whole row, at least a chunk long.
    Stacked,
}

/// Where a register's value lies: in its own slot, or in place in a buffer. It has at least one whole chunk.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub start: *mut u8,
    /// 1, or 0 if the value is the same all over the tile and is held as one chunk.
    pub step: usize,
}

impl Value {
    const UNSET: Self = Self { start: ptr::null_mut(), step: 0 };

    /// What follows the first `points` of a value of type `T`.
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

/// What a frame knows of a register.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub value: Value,
    /// Where the next value goes instead of the register's slot, or null.
    aim: *mut u8,
    /// Whether the value is to be written past the caches.
    pub streams: bool,
}

/// It is lent out only for a [`Launch`], whose arguments it then points to, and runs only that launch's program.
pub struct Frame {
    /// The tile's first point.
    pub position: Vec<i64>,
    pub tile: Tile,
    pub ahead: Option<Ahead>,
    pub(super) backlog: Backlog,
    /// The elements of the product at the tile.
    pub product: Strided<u8>,
    /// How many tiles, and how many points, of the row come before this tile.
    pub tiles_before: usize,
    pub points_before: usize,
    pub lie: Lie,
    launch: *const Launch<'static>,
    pub(super) entries: Vec<Entry>,
    slots: Buffer,
    pub(super) kept_values: Vec<Value>,
    pub(super) kept_slots: Buffer,
    /// An operand of a pairwise reduction, and the address and size of the block that it was packed from.
    pub(super) panel: Buffer,
    pub(super) packed: Option<(usize, Size)>,
}

thread_local! {
    static FRAME: RefCell<Frame> = RefCell::new(Frame {
        position: Vec::new(),
        tile: Tile::POINT,
        ahead: None,
        backlog: Backlog::default(),
        product: Strided::rows(ptr::null_mut(), 0),
        tiles_before: 0,
        points_before: 0,
        lie: Lie::Along,
        launch: ptr::null(),
        entries: Vec::new(),
        slots: Buffer::default(),
        kept_values: Vec::new(),
        kept_slots: Buffer::default(),
        panel: Buffer::default(),
        packed: None,
    });
}

impl Frame {
    /// Lends this thread's frame, holding the values that never vary.
    #[inline]
    pub(in crate::cpu) fn with(launch: &Launch, program: &Program, work: impl FnOnce(&mut Self)) {
        FRAME.with_borrow_mut(|frame| {
            frame.start(launch, program);
            work(frame);
            if launch.traffic.streams {
                finish_streaming();
            }
        });
    }

    #[inline(never)]
    fn start(&mut self, launch: &Launch, program: &Program) {
        let Compiled { program: first, recomputing: second, .. } = launch.compiled;
        assert!(ptr::eq(program, first) || second.as_ref().is_some_and(|second| ptr::eq(program, second)));
        self.launch = ptr::from_ref(launch).cast();
        self.position.resize(launch.kernel().axes.len(), 0);
        if self.entries.len() < program.registers {
            self.entries.resize(program.registers, Entry { value: Value::UNSET, aim: ptr::null_mut(), streams: false });
            self.slots.reserve::<u8>(program.registers * SLOT_BYTES);
        }
        for (entry, constant) in self.entries.iter_mut().zip(&program.constants) {
            entry.value = Value { start: constant.0.as_ptr().cast_mut(), step: 0 };
        }
        (self.tile, self.ahead, self.packed) = (Tile::POINT, None, None);
        // SAFETY: the program is the launch's, and its prologue comes first and is the same at every point.
        unsafe { program.prologue.run(self) };
    }

    /// Makes room for this many tiles of kept values.
    pub fn reserve_kept(&mut self, tiles: usize) {
        if self.kept_values.len() < tiles {
            self.kept_values.resize(tiles, Value::UNSET);
            self.kept_slots.reserve::<u8>(tiles * SLOT_BYTES);
        }
    }

    /// Moves to the point that is `index`th, in row-major order, along these axes.
    pub fn seek(&mut self, axes: Range<usize>, mut index: usize) {
        for axis in axes.rev() {
            let extent = self.launch().extent(axis);
            (index, self.position[axis]) = (index / extent, (index % extent) as i64);
        }
    }

    #[inline(always)]
    pub(super) fn launch(&self) -> &Launch<'_> {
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
        self.entries[register.0] = Entry { value, aim: ptr::null_mut(), streams: false };
    }

    /// Has `register` stand for a tile's elements where they lie.
    #[inline(always)]
    pub(super) fn place(&mut self, register: Register, start: *mut u8, streams: bool) {
        self.entries[register.0] = Entry { value: Value { start, step: 1 }, aim: ptr::null_mut(), streams };
    }

    /// Has the next value that is defined in `register` go elsewhere than to its slot.
    ///
    /// # Safety
    /// That value is defined at once. `slot` has room for it at each point of the tile, and for at least a chunk.
    #[inline(always)]
    pub(super) unsafe fn aim(&mut self, register: Register, slot: *mut u8) {
        self.entries[register.0].aim = slot;
    }

    #[inline(always)]
    pub(super) fn slot<T>(&self, register: Register) -> *mut T {
        self.slots.start::<u8>().wrapping_add(register.0 * SLOT_BYTES).cast()
    }

    /// Starts a new value in `register`, and returns where its chunks are to be written.
    #[inline(always)]
    pub(super) fn define<T>(&mut self, register: Register, step: usize) -> *mut T {
        let aim = self.entries[register.0].aim;
        let start = if aim.is_null() { self.slot(register) } else { aim };
        self.set(register, Value { start, step });
        start.cast()
    }

    /// Defines `register` by the chunk that starts at each point asked for: only the first if `step` is 0.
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
