//! Chooses how tiles lie among the rows that a kernel reduces.
//!
//! They lie along one row, unless rows are short or strided. Then a tile is a stack of whole rows, or goes across a
//! band of them with one point in each.

use std::ops::Range;

use super::Launch;
use super::copy::CHUNK;
use super::grid::{self, INSTRUCTION_CYCLES, cycles_per_point};
use super::tile::{DEPTH, Lie, NO_AXIS, Paired, TILE, Tile};

/// A pairwise reduction has to use a packed element this many times, and this share of its lanes.
const MIN_PAIRED_ROWS: usize = 4;
const MIN_PAIRED_SHARE: f32 = 0.3;

#[derive(Clone, Copy)]
pub struct Tiling {
    /// The rows that are taken together.
    pub band: Tile,
    /// The points of them that are taken together.
    pub row: Tile,
    pub lie: Lie,
    /// Whether the program's [`Paired`] code runs.
    pub is_paired: bool,
}

impl Tiling {
    pub fn cheapest(launch: &Launch, outer: usize) -> Self {
        let (program, inner) = (&launch.compiled.program, outer..launch.kernel().axes.len());
        if let Some(paired) = program.paired.as_ref().and_then(|paired| Self::paired(launch, paired, inner.clone())) {
            return paired;
        }
        let choose = if program.finds_positions { grid::in_order } else { grid::cheapest };
        let row = choose(launch, program, inner.clone());
        let along = Self { band: Tile::POINT, row, lie: Lie::Along, is_paired: false };
        if launch.points(0..outer) <= 1 {
            return along;
        }
        let band = grid::cheapest(launch, program, 0..outer);
        let across = Self { band, row: Tile::POINT, lie: Lie::Across, ..along };
        let length = launch.points(inner.clone());
        let costed = [along, across].into_iter().chain(Self::stacked(launch, inner));
        let costed = costed.map(|tiling| (tiling.cycles_per_point(launch, length), tiling));
        costed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map_or(along, |(_, tiling)| tiling)
    }

    /// There is an outer axis.
    fn stacked(launch: &Launch, inner: Range<usize>) -> Option<Self> {
        let (axes, length) = ([inner.start - 1, inner.start], launch.points(inner.clone()));
        let most = launch.compiled.program.tile;
        (inner.len() == 1 && (CHUNK..=most / 2).contains(&length)).then(|| {
            let rows = launch.extent(axes[0]).min(most / length);
            let band = Tile { axes: [NO_AXIS, axes[0]], size: [1, rows] };
            Self { band, row: Tile { axes, size: [rows, length] }, lie: Lie::Stacked, is_paired: false }
        })
    }

    /// If the last two outer axes each pick a row of one operand.
    fn paired(launch: &Launch, paired: &Paired, inner: Range<usize>) -> Option<Self> {
        let [first, last] = [inner.start.checked_sub(2).filter(|_| inner.len() == 1)?, inner.start - 1];
        let stays =
            |operand: usize, axis: usize| paired.operands[operand].at.strides[axis].resolve(launch.numbers) == 0;
        let share = |[rows, columns]: [usize; 2]| {
            let lanes = launch.extent(columns).next_multiple_of(paired.width).max(1);
            if launch.extent(rows) < MIN_PAIRED_ROWS { 0.0 } else { launch.extent(columns) as f32 / lanes as f32 }
        };
        // Columns along the last axis are cheaper to store.
        let axes = if 1.5 * share([first, last]) >= share([last, first]) { [first, last] } else { [last, first] };
        let size = [launch.extent(axes[0]).min(TILE / paired.width), launch.extent(axes[1]).min(paired.width)];
        let row = Tile { axes: [NO_AXIS, inner.start], size: [1, DEPTH] };
        let are_apart = stays(0, first) && stays(1, last) || stays(0, last) && stays(1, first);
        let tiling = Self { band: Tile { axes, size }, row, lie: Lie::Across, is_paired: true };
        (are_apart && share(axes) >= MIN_PAIRED_SHARE).then_some(tiling)
    }

    /// A rough cost, for rows of this length, leaving out the arithmetic.
    fn cycles_per_point(self, launch: &Launch, length: usize) -> f32 {
        let program = &launch.compiled.program;
        let passes = || program.passes.iter();
        // Each reduction begins, folds its lanes and ends, and the rows' own values are computed.
        let instructions: usize = passes().map(|pass| pass.before.len() + 3 * pass.reductions.len() + 1).sum();
        let per_band = (instructions + program.after_row.len()) * INSTRUCTION_CYCLES;
        let (tile, per_chunk) = match self.lie {
            Lie::Along => (self.row, 0),
            Lie::Across => (self.band, 0),
            Lie::Stacked => (self.row, passes().map(|pass| pass.spread[0].len()).sum::<usize>()),
        };
        let shared = per_band as f32 / (self.band.points() * length.max(1)) as f32;
        cycles_per_point(launch, program, tile) + shared + 1.5 * per_chunk as f32 / CHUNK as f32
    }
}
