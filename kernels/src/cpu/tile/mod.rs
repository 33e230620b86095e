//! The interpreter of a kernel's body. Each instruction is a SIMD loop over a tile of up to [`TILE`] points.
//!
//! A program does not know which axes its tiles lie along: that is chosen at launch. A register records whether its
//! value is uniform, that is, the same all over the tile. A uniform value is computed for one chunk only. Float
//! arithmetic runs in [`chain`]s, with several operations in one instruction.

mod arithmetic;
mod body;
mod chain;
mod frame;
mod instruction;
mod memory;
mod pairwise;
mod prefetch;
mod random;
mod reduce;
mod schedule;
mod sequence;
mod store;

pub use body::AxisSet;
pub use frame::{Frame, NO_AXIS, Orientation, Tile};
pub use prefetch::Lookahead;
pub use reduce::{Reduction, STATE_BYTES};

use super::simd::Level;
use crate::{Affine, Kernel};
use instruction::Instruction;
use pairwise::Pairwise;

/// The most points in a tile. It is large enough to amortize the dispatch of an instruction, and small enough for a few
/// registers to stay in the L1 cache.
pub const TILE: usize = 1024;

/// Holds one value for each point of a tile.
#[derive(Clone, Copy, Default)]
struct Register(usize);

/// A constant, repeated to fill one chunk. It is large enough for any type.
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

/// One sweep over the points of a row. A kernel without rows has a single pass.
#[derive(Default)]
pub struct Pass {
    /// Computes the per-row values that the earlier passes have made available.
    pub before: Code,
    /// For a tile of several rows, the first broadcasts each row's values to its points, and the second undoes that.
    pub broadcast: [Code; 2],
    pub each_tile: Code,
    pub reductions: Vec<Reduction>,
}

#[derive(Default)]
pub struct Program {
    /// The values of the first registers.
    constants: Vec<Constant>,
    /// Computes the other values that are the same at every point.
    pub prologue: Code,
    /// The last pass reduces nothing, and makes the checks and stores of each point.
    pub passes: Vec<Pass>,
    pub pairwise: Option<Pairwise>,
    /// Makes the per-row checks and stores.
    pub after_row: Code,
    registers: usize,
    /// The most points that a tile may have for the registers to fit in the L1 cache.
    pub tile: usize,
    /// How many values are cached between passes, for each point of the row.
    pub cached: usize,
    /// The addresses that the points load from and store to, for the cost model.
    pub accesses: Vec<Affine>,
    /// Roughly what a full tile costs.
    pub cycles_per_tile: usize,
    /// How many chain steps run for each point. It sets the rate of prefetching.
    pub steps: usize,
    /// Whether a reduction finds a position, so that tiles must come in row-major order.
    pub finds_positions: bool,
    /// For each load with a shift or a guard, the axes that those vary along.
    pub lookups: Vec<AxisSet>,
}

impl Program {
    /// Compiles the kernel's body. If it `caches`, a value that several passes need is saved. Otherwise each pass
    /// recomputes it.
    pub fn new(kernel: &Kernel, level: Level, caches: bool) -> Self {
        schedule::compile(kernel, level, caches)
    }

    /// Roughly what this many points cost.
    pub fn cycles(&self, points: usize) -> usize {
        points.saturating_mul(self.cycles_per_tile) / TILE
    }
}
