//! Runs a kernel that reduces rows.
//!
//! Rows are processed in groups called *bands*, and [`super::tiling`] chooses how tiles cover a band. When there are
//! too few bands to keep the threads busy, each band's rows are split into pieces. The pieces depend only on the sizes,
//! so the results do not depend on the number of threads.

use std::ops::Range;

use super::buffer::Buffer;
use super::grid::Grid;
use super::tile::{Frame, Lookahead, Orientation, Pass, Program, Reduction, STATE_BYTES};
use super::tiling::Tiling;
use super::{LaunchContext, Threads};

/// This many cached values still fit in the L2 cache. Longer rows recompute their values instead.
const MAX_CACHED_POINTS: usize = 3 << 16;
/// Values that are costly to recompute are cached up to this many, in the L3 cache, if there are this many bands.
const MAX_COSTLY_POINTS: usize = 1 << 19;
const MIN_COSTLY_BANDS: usize = 16;
/// Enough tasks for the threads of a large machine.
const WANTED_TASKS: usize = 64;
const MIN_TILES_IN_A_PIECE: usize = 32;

/// # Safety
/// The launch's kernel is a row kernel with this `outer`.
pub unsafe fn run(launch: &LaunchContext, threads: &Threads, outer: usize) {
    let rows = Rows::new(launch, outer);
    let pieces = (WANTED_TASKS / rows.bands.tiles.max(1)).min(rows.row.tiles / MIN_TILES_IN_A_PIECE);
    let (caching, recomputing) = (&launch.compiled.program, launch.compiled.recomputing.as_ref());
    let cached = rows.row.tiles.saturating_mul(caching.cached * caching.tile);
    let is_costly = recomputing.is_some_and(|program| 2 * program.cycles_per_tile > 3 * caching.cycles_per_tile);
    if is_costly && cached <= MAX_COSTLY_POINTS && rows.bands.tiles >= MIN_COSTLY_BANDS {
        rows.run_whole(threads, caching);
    } else if pieces > 1 {
        rows.run_in_pieces(threads, recomputing.unwrap_or(caching), pieces);
    } else {
        rows.run_whole(threads, recomputing.filter(|_| cached > MAX_CACHED_POINTS).unwrap_or(caching));
    }
}

struct Rows<'a> {
    launch: &'a LaunchContext<'a>,
    bands: Grid<'a>,
    row: Grid<'a>,
    inner: Range<usize>,
    orientation: Orientation,
}

impl<'a> Rows<'a> {
    fn new(launch: &'a LaunchContext<'a>, outer: usize) -> Self {
        let Tiling { band, row, orientation } = launch.compiled.tiling.get(|| Tiling::cheapest(launch, outer));
        let inner = outer..launch.kernel().axes.len();
        let (bands, row) = (Grid::new(launch, 0..outer, band), Grid::new(launch, inner.clone(), row));
        Self { launch, bands, row, inner, orientation }
    }

    fn cycles_per_band(&self, program: &Program) -> usize {
        program.cycles(self.bands.tile.points().saturating_mul(self.launch.points(self.inner.clone()) + 64))
    }

    fn run_whole(&self, threads: &Threads, program: &Program) {
        let lookahead = self.row.lookahead(program).or_else(|| self.bands.lookahead(program));
        threads.parallel_for(self.bands.tiles, self.cycles_per_band(program), |tasks| {
            Frame::with(self.launch, program, |frame| {
                frame.reserve_cache(self.row.tiles * program.cached);
                let mut last = None;
                for band in tasks {
                    frame.tile = self.bands.move_to(frame, band, last.replace(band));
                    // SAFETY: only this thread has taken the band, and the passes come in order.
                    unsafe {
                        for pass in &program.passes {
                            pass.before.run(frame);
                            self.walk(frame, pass, 0..self.row.tiles, lookahead);
                        }
                        program.after_row.run(frame);
                    }
                }
            });
        });
    }

    /// Makes a pass over some tiles of the row. The frame's tile is the band, before and after.
    ///
    /// # Safety
    /// The frame is lent for the pass's program, and has run all that comes before the pass for its band. No other thread makes
    /// the pass over these tiles.
    #[inline]
    unsafe fn walk(&self, frame: &mut Frame, pass: &Pass, tiles: Range<usize>, lookahead: Option<Lookahead>) {
        // SAFETY: the reductions are those of the frame's program.
        pass.reductions.iter().for_each(|reduction| unsafe { reduction.begin.run(frame) });
        if pass.each_tile.len() == 0 {
            return;
        }
        let (band, mut last) = (frame.tile, None);
        (frame.orientation, frame.lookahead) = (self.orientation, lookahead);
        for index in self.launch.interrupt.until_raised(tiles) {
            let tile = self.row.move_to(frame, index, last);
            if last.replace(index).is_none() {
                let position = |before, axis| before * self.launch.extent(axis) + frame.position[axis] as usize;
                frame.points_before = self.inner.clone().fold(0, position);
            }
            (frame.tiles_before, frame.tile) =
                (index, if self.orientation == Orientation::Across { band } else { tile });
            // SAFETY: the frame is at a tile of the band's rows, and the caller vouches for the rest.
            unsafe {
                if self.orientation == Orientation::Stacked {
                    [&pass.broadcast[0], &pass.each_tile, &pass.broadcast[1]]
                        .into_iter()
                        .for_each(|code| code.run(frame));
                } else {
                    pass.each_tile.run(frame);
                }
            }
            frame.points_before += tile.points();
        }
        (frame.tile, frame.lookahead) = (band, None);
    }

    fn run_in_pieces(&self, threads: &Threads, program: &Program, pieces: usize) {
        let states = States::new(program, &self.bands, pieces);
        let (tiles, lookahead) = (self.row.tiles, self.row.lookahead(program));
        for (index, pass) in program.passes.iter().enumerate().filter(|(_, pass)| pass.each_tile.len() > 0) {
            threads.parallel_for(self.bands.tiles * pieces, self.cycles_per_band(program) / pieces, |tasks| {
                Frame::with(self.launch, program, |frame| {
                    for (band, piece) in tasks.map(|task| (task / pieces, task % pieces)) {
                        let own = tiles * piece / pieces..tiles * (piece + 1) / pieces;
                        // SAFETY: the earlier passes are over, and the tiles and the states are this task's alone.
                        unsafe {
                            self.catch_up(frame, &states, band, index);
                            self.walk(frame, pass, own, lookahead);
                            states.of(band, index, piece).for_each(|(reduction, state)| reduction.save(frame, state));
                        }
                    }
                });
            });
        }
        Frame::with(self.launch, program, |frame| {
            // After an interrupt the states may be unfinished, and so the rows have no results.
            for band in self.launch.interrupt.until_raised(0..self.bands.tiles) {
                // SAFETY: every pass is over, and no other thread is at work.
                unsafe {
                    self.catch_up(frame, &states, band, program.passes.len() - 1);
                    program.after_row.run(frame);
                }
            }
        });
    }

    /// Brings a frame to the start of a pass, by merging the states that all the pieces saved in the earlier passes.
    ///
    /// # Safety
    /// The frame is lent for the states' program, the band is one of the grid's, and the earlier passes are over.
    unsafe fn catch_up(&self, frame: &mut Frame, states: &States, band: usize, pass: usize) {
        let passes = &states.program.passes;
        frame.tile = self.bands.move_to(frame, band, None);
        // SAFETY: the passes come in order, and every piece of an earlier one has saved its state.
        unsafe {
            for (index, earlier) in passes[..pass].iter().enumerate() {
                earlier.before.run(frame);
                self.walk(frame, earlier, 0..0, None);
                for (reduction, state) in (0..states.pieces).flat_map(|piece| states.of(band, index, piece)) {
                    reduction.merge(frame, state);
                }
            }
            passes[pass].before.run(frame);
        }
    }
}

/// The state of every reduction at the end of every piece.
struct States<'a> {
    program: &'a Program,
    pieces: usize,
    reductions: usize,
    /// The size of one reduction's state for one band.
    bytes: usize,
    buffer: Buffer,
}

impl<'a> States<'a> {
    fn new(program: &'a Program, bands: &Grid, pieces: usize) -> Self {
        let reductions = program.passes.iter().map(|pass| pass.reductions.len()).sum();
        let (bytes, mut buffer) = (bands.tile.points() * STATE_BYTES, Buffer::default());
        buffer.reserve::<u8>(bands.tiles * pieces * reductions * bytes);
        Self { program, pieces, reductions, bytes, buffer }
    }

    fn of(&self, band: usize, pass: usize, piece: usize) -> impl Iterator<Item = (&'a Reduction, *mut u8)> {
        let earlier: usize = self.program.passes[..pass].iter().map(|pass| pass.reductions.len()).sum();
        let first = (band * self.pieces + piece) * self.reductions + earlier;
        let states = (first..).map(|index| self.buffer.start::<u8>().wrapping_add(index * self.bytes));
        self.program.passes[pass].reductions.iter().zip(states)
    }
}
