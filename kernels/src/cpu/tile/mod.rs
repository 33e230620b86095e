//! The interpreter of a kernel's body. Each instruction is a SIMD loop over a tile of up to [`TILE`] points.
//!
//! A program does not know which axes its tiles lie along: that is chosen at launch. A register notes whether its
//! value is the same all over the tile, and such a value is computed for one chunk only.

mod arithmetic;
mod body;
mod frame;
mod memory;
mod reduce;
mod schedule;

pub use frame::{Frame, Lie, NO_AXIS, Tile};
pub use reduce::{Reduction, TOTAL_BYTES};

use super::simd::{Boxed, Level, with_simd};
use crate::{Affine, Kernel};

/// Long enough to hide the cost of an instruction, and short enough for the registers to stay in the first cache.
pub const TILE: usize = 256;

type Instruction = Boxed<Frame>;

/// Holds one value for each point of a tile.
#[derive(Clone, Copy, Default)]
struct Register(usize);

#[derive(Default)]
pub struct Code(Vec<Instruction>);

impl Code {
    #[inline]
    pub fn run(&self, frame: &mut Frame) {
        self.0.iter().for_each(|instruction| instruction(frame));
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
    pub each_tile: Code,
    pub reductions: Vec<Reduction>,
}

#[derive(Default)]
pub struct Program {
    /// The values that never vary.
    prologue: Code,
    /// The last pass reduces nothing, and makes the checks and stores of each point.
    pub passes: Vec<Pass>,
    /// The checks and stores of each row.
    pub after_row: Code,
    registers: usize,
    /// How many values one pass keeps for a later one, at each point of the row.
    pub kept: usize,
    /// Where the points load and store.
    pub accesses: Vec<Affine>,
    /// Roughly what a full tile costs.
    pub cycles_per_tile: usize,
    /// Whether tiles must come in row-major order.
    pub finds_positions: bool,
    /// Whether a load has a shift or a guard, which is cheap only where it is the same all over a tile.
    pub gathers: bool,
}

impl Program {
    /// Unless it `keeps` values from one pass to the next, it computes them again.
    pub fn new(kernel: &Kernel, level: Level, keeps: bool) -> Self {
        with_simd!(level, S => schedule::compile::<S>(kernel, keeps))
    }

    /// Whether its points only feed reductions, which find no positions, and need none of their row's values.
    pub fn only_folds(&self) -> bool {
        let is_one_pass = matches!(&self.passes[..], [first, last] if first.before.len() + last.each_tile.len() == 0);
        is_one_pass && !self.finds_positions
    }

    /// Roughly what this many points cost.
    pub fn cycles(&self, points: usize) -> usize {
        points.saturating_mul(self.cycles_per_tile) / TILE
    }
}
