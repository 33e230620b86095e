//! Chooses how tiles cover the rows that a kernel reduces.
//!
//! Usually a tile lies along one row. If rows are short or strided, it is instead a stack of whole rows, or it goes
//! across a band of rows with one point in each.

use std::ops::Range;

use super::LaunchContext;
use super::copy::CHUNK;
use super::grid::{self, INSTRUCTION_CYCLES, cycles_per_point};
use super::tile::{NO_AXIS, Orientation, Tile};

#[derive(Clone, Copy)]
pub struct Tiling {
    /// The rows that are processed together.
    pub band: Tile,
    /// The points along those rows that are processed together.
    pub row: Tile,
    pub orientation: Orientation,
}

impl Tiling {
    pub fn cheapest(launch: &LaunchContext, outer: usize) -> Self {
        let (program, inner) = (&launch.compiled.program, outer..launch.kernel().axes.len());
        let choose = if program.finds_positions { grid::in_order } else { grid::cheapest };
        let row = choose(launch, program, inner.clone());
        let along = Self { band: Tile::POINT, row, orientation: Orientation::Along };
        if launch.points(0..outer) <= 1 {
            return along;
        }
        let band = grid::cheapest(launch, program, 0..outer);
        let across = Self { band, row: Tile::POINT, orientation: Orientation::Across };
        let length = launch.points(inner.clone());
        let costed = [along, across].into_iter().chain(Self::stacked(launch, inner));
        let costed = costed.map(|tiling| (tiling.cycles_per_point(launch, length), tiling));
        costed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map_or(along, |(_, tiling)| tiling)
    }

    /// The tiling that stacks whole rows, if they are short enough. The kernel must have an outer axis.
    fn stacked(launch: &LaunchContext, inner: Range<usize>) -> Option<Self> {
        let (axes, length) = ([inner.start - 1, inner.start], launch.points(inner.clone()));
        let max_points = launch.compiled.program.tile;
        (inner.len() == 1 && (CHUNK..=max_points / 2).contains(&length)).then(|| {
            let rows = launch.extent(axes[0]).min(max_points / length);
            let band = Tile { axes: [NO_AXIS, axes[0]], size: [1, rows] };
            Self { band, row: Tile { axes, size: [rows, length] }, orientation: Orientation::Stacked }
        })
    }

    /// Estimates the cost for rows of this length, leaving out the arithmetic.
    fn cycles_per_point(self, launch: &LaunchContext, length: usize) -> f32 {
        let program = &launch.compiled.program;
        let passes = || program.passes.iter();
        // For each band, every reduction begins, folds its lanes and finishes, and the per-row values are computed.
        let instructions: usize = passes().map(|pass| pass.before.len() + 3 * pass.reductions.len() + 1).sum();
        let per_band = (instructions + program.after_row.len()) * INSTRUCTION_CYCLES;
        let (tile, per_chunk) = match self.orientation {
            Orientation::Along => (self.row, 0),
            Orientation::Across => (self.band, 0),
            Orientation::Stacked => (self.row, passes().map(|pass| pass.broadcast[0].len()).sum::<usize>()),
        };
        let shared = per_band as f32 / (self.band.points() * length.max(1)) as f32;
        cycles_per_point(launch, program, tile) + shared + 1.5 * per_chunk as f32 / CHUNK as f32
    }
}
