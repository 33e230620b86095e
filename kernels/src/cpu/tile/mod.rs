//! The interpreter of a kernel's body. Each instruction is a SIMD loop over a tile of up to [`TILE`] points.
//!
//! A program does not know which axes its tiles lie along: that is chosen at launch. A register notes whether its
//! value is the same all over the tile, and such a value is computed for one chunk only. Float arithmetic runs in
//! [`chain`]s, several operations to an instruction.

mod arithmetic;
mod body;
mod chain;
mod frame;
mod instruction;
mod memory;
mod pairwise;
mod prefetch;
mod reduce;
mod schedule;
mod sequence;
mod store;

pub use body::AxisSet;
pub use frame::{Frame, Lie, NO_AXIS, Tile};
pub use pairwise::DEPTH;
pub use prefetch::Ahead;
pub use reduce::{Reduction, STATE_BYTES};

use super::simd::Level;
use crate::{Affine, Kernel, Operand};
use instruction::Instruction;

/// Long enough to hide the cost of an instruction, and short enough for a few registers to stay in the first cache.
pub const TILE: usize = 1024;

/// Holds one value for each point of a tile.
#[derive(Clone, Copy, Default)]
struct Register(usize);

/// One chunk of any type.
#[repr(align(64))]
struct Constant([u8; 128]);

#[derive(Default)]
pub struct Code(Vec<Instruction>);

impl Code {
    /// # Safety
    /// The frame is lent for this code's program, and has run the code that comes before it there. Its tile has at most
    /// [`TILE`] points, lies inside the kernel's axes, and is stored by no other thread. In an epilogue,
    /// [`Frame::product`] points to the tile's sums.
    #[inline]
    pub unsafe fn run(&self, frame: &mut Frame) {
        // SAFETY: as the caller promises.
        self.0.iter().for_each(|instruction| unsafe { instruction.run(frame) });
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// One walk over the points of a row. A kernel without rows has a single one.
#[derive(Default)]
pub struct Pass {
    /// The values of the row that the passes before this one make known.
    pub before: Code,
    /// For a tile of several rows: gives each point the values of its row, and afterwards takes them back.
    pub spread: [Code; 2],
    pub each_tile: Code,
    pub reductions: Vec<Reduction>,
}

/// Another way to make the only pass of a [`pairwise`] reduction, [`DEPTH`] points of each row at a time.
pub struct Paired {
    pub each_tile: Code,
    /// Each has to be constant along one axis of the tiles.
    pub operands: [Operand; 2],
    /// The most columns that a tile may have.
    pub width: usize,
}

#[derive(Default)]
pub struct Program {
    /// The values of the first registers.
    constants: Vec<Constant>,
    /// The other values that never vary.
    pub prologue: Code,
    /// The last pass reduces nothing, and makes the checks and stores of each point.
    pub passes: Vec<Pass>,
    pub paired: Option<Paired>,
    /// The checks and stores of each row.
    pub after_row: Code,
    registers: usize,
    /// The most points in a tile at which its registers still fit the first cache.
    pub tile: usize,
    /// How many values one pass keeps for a later one, at each point of the row.
    pub kept: usize,
    /// Where the points load and store.
    pub accesses: Vec<Affine>,
    /// Roughly what a full tile costs.
    pub cycles_per_tile: usize,
    /// How many steps its chains take for a point.
    pub steps: usize,
    /// Whether tiles must come in row-major order.
    pub finds_positions: bool,
    /// For each load with a shift or a guard, the axes that those vary along.
    pub lookups: Vec<AxisSet>,
}

impl Program {
    /// Unless it `keeps` values from one pass to the next, it computes them again.
    pub fn new(kernel: &Kernel, level: Level, keeps: bool) -> Self {
        schedule::compile(kernel, level, keeps)
    }

    /// Roughly what this many points cost.
    pub fn cycles(&self, points: usize) -> usize {
        points.saturating_mul(self.cycles_per_tile) / TILE
    }
}
