//! Covers some of a kernel's axes with tiles, and picks the tile shape that best suits the layout of its buffers.

use std::ops::Range;

use super::LaunchContext;
use super::copy::{CHUNK, Size};
use super::footprint::Traffic;
use super::tile::{AxisSet, Frame, Lookahead, NO_AXIS, Program, Tile};
use crate::Affine;

/// The cost of dispatching one instruction, however small the tile is.
pub const INSTRUCTION_CYCLES: usize = 18;
const POINTS_AHEAD: usize = 2048;

/// Tiles in row-major order. Those at the far edges may be smaller than `tile`.
pub struct Grid<'a> {
    launch: &'a LaunchContext<'a>,
    axes: Range<usize>,
    pub tile: Tile,
    pub tiles: usize,
}

impl<'a> Grid<'a> {
    #[inline(always)]
    pub fn new(launch: &'a LaunchContext<'a>, axes: Range<usize>, tile: Tile) -> Self {
        let mut grid = Self { launch, axes, tile, tiles: 0 };
        grid.tiles = grid.axes.clone().map(|axis| grid.tiles_along(axis)).fold(1, usize::saturating_mul);
        grid
    }

    /// How many points one tile spans along an axis.
    #[inline(always)]
    fn step(&self, axis: usize) -> usize {
        self.tile.axes.iter().position(|own| *own == axis).map_or(1, |side| self.tile.size[side])
    }

    #[inline(always)]
    fn tiles_along(&self, axis: usize) -> usize {
        let (extent, step) = (self.launch.extent(axis), self.step(axis));
        if extent <= step { extent.min(1) } else { extent.div_ceil(step) }
    }

    /// Decides what to prefetch while these tiles are visited. The result goes in [`Frame::lookahead`].
    #[inline]
    pub fn lookahead(&self, program: &Program) -> Option<Lookahead> {
        let Traffic { inputs, outputs, bytes_per_point, .. } = self.launch.traffic;
        if inputs | outputs == 0 {
            return None;
        }
        let axis = self.axes.clone().rev().find(|axis| self.tiles_along(*axis) > 1)?;
        let distance = POINTS_AHEAD.div_ceil(self.tile.points()).min(4) * self.step(axis);
        let bytes_per_step = if program.steps == 0 { 0.0 } else { bytes_per_point as f32 / program.steps as f32 };
        Some(Lookahead { axis, distance, inputs, outputs, bytes_per_step })
    }

    /// Moves the frame to tile `index` and returns that tile. `from` is the tile that the frame is at, if it is known,
    /// which makes a move to the next tile cheaper.
    #[inline(always)]
    pub fn move_to(&self, frame: &mut Frame, index: usize, from: Option<usize>) -> Tile {
        if from.is_some_and(|from| from + 1 == index) {
            for axis in self.axes.clone().rev() {
                frame.position[axis] += self.step(axis) as i64;
                if (frame.position[axis] as usize) < self.launch.extent(axis) {
                    break;
                }
                frame.position[axis] = 0;
            }
        } else {
            let mut rest = index;
            for axis in self.axes.clone().rev() {
                let along = if rest == 0 { 1 } else { self.tiles_along(axis) };
                let (quotient, remainder) = if along == 1 { (rest, 0) } else { (rest / along, rest % along) };
                (rest, frame.position[axis]) = (quotient, (remainder * self.step(axis)) as i64);
            }
        }
        let clipped = |side: usize| match self.tile.axes[side] {
            NO_AXIS => 1,
            axis => self.tile.size[side].min(self.launch.extent(axis) - frame.position[axis] as usize),
        };
        Tile { size: [clipped(0), clipped(1)], ..self.tile }
    }
}

/// Picks a tile shape that visits the points in row-major order.
#[inline(always)]
pub fn in_order(launch: &LaunchContext, program: &Program, axes: Range<usize>) -> Tile {
    let mut long = axes.rev().filter(|axis| launch.extent(*axis) > 1);
    long.next()
        .map_or(Tile::POINT, |last| shaped(launch, program, [long.next().unwrap_or(NO_AXIS), last], program.tile))
}

pub fn cheapest(launch: &LaunchContext, program: &Program, axes: Range<usize>) -> Tile {
    let in_order = in_order(launch, program, axes.clone());
    if axes.len() == 1 || launch.points(axes.clone()) <= in_order.points() {
        return in_order;
    }
    let long = || axes.clone().rev().filter(|axis| launch.extent(*axis) > 1);
    let pairs = long().flat_map(|last| [NO_AXIS].into_iter().chain(long()).map(move |first| [first, last]));
    let tiles = pairs
        .filter(|[first, last]| first != last)
        .flat_map(|pair| [program.tile, 2 * CHUNK].map(|width| shaped(launch, program, pair, width)));
    let costed = tiles.map(|tile| (cycles_per_point(launch, program, tile), tile));
    costed.min_by(|(a, _), (b, _)| a.total_cmp(b)).map_or(in_order, |(_, tile)| tile)
}

/// The largest tile along `axes` that is no wider than `widest`.
#[inline(always)]
fn shaped(launch: &LaunchContext, program: &Program, axes: [usize; 2], widest: usize) -> Tile {
    let columns = launch.extent(axes[1]).min(widest);
    if axes[0] == NO_AXIS || columns > program.tile / 2 {
        return Tile { axes: [NO_AXIS, axes[1]], size: [1, columns] };
    }
    // A tile of whole chunks can be written in place, so the rows are rounded down to a multiple of a chunk.
    let max_rows = program.tile / columns;
    let rows = if max_rows > CHUNK { max_rows / CHUNK * CHUNK } else { max_rows };
    Tile { axes, size: [launch.extent(axes[0]).min(rows), columns] }
}

/// Estimates the cost of a tile shape. It leaves out the arithmetic, which is the same for any shape.
pub fn cycles_per_point(launch: &LaunchContext, program: &Program, tile: Tile) -> f32 {
    let instructions: usize = program.passes.iter().map(|pass| pass.each_tile.len()).sum();
    let steps =
        |at: &Affine| tile.axes.map(|axis| at.strides.get(axis).map_or(0, |stride| stride.resolve(launch.numbers)));
    let copying: usize = program.accesses.iter().map(|at| copying_cycles(steps(at), tile.size)).sum();
    let per_point = |lookup: &AxisSet| match [0, 1].map(|side| tile.size[side] > 1 && lookup.has(tile.axes[side])) {
        [_, true] => 3,
        [true, false] => 1,
        [false, false] => 0,
    };
    let gathering = program.lookups.iter().map(per_point).sum::<usize>() * tile.points();
    (instructions * INSTRUCTION_CYCLES + copying + gathering) as f32 / tile.points() as f32
}

/// Estimates the cost of loading a block with these steps into a register.
fn copying_cycles([down, across]: [i64; 2], [rows, columns]: Size) -> usize {
    let is_flat = rows == 1 || down == across * columns as i64;
    let by_chunks = rows * (4 + columns / 8);
    // A step of a cache line or more uses little of each line that it fetches.
    let per_element = if across.abs() < CHUNK as i64 { 1 } else { 3 };
    match (down, across) {
        (_, 0 | 1) if is_flat => 0,
        (0, 0 | 1) if columns >= CHUNK => by_chunks,
        // The hardware prefetcher copes badly with short pieces of many rows.
        (_, 0 | 1) if columns >= CHUNK => by_chunks + 8 * rows * across as usize,
        (0, _) if columns >= CHUNK => by_chunks + per_element * columns,
        (1, _) if rows >= CHUNK / 2 => rows * columns * 3 / 4,
        _ => 4 * rows.min(columns) + per_element * rows * columns,
    }
}
