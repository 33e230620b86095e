//! Reductions over pairs of rows from broadcast tensors, such as distances, with any expression as their term.
//!
//! They have the shape of a matrix product, and are tiled like one. The operands that change along the columns are
//! packed once, and serve every row. The term's instructions run on one row of columns at a time, once for each step of
//! the depth, and end by combining the term with its total so far. A term of only a few operations would spend most of
//! that time on dispatch, so it is composed into a [`microkernel`] instead.

mod band;
pub(super) mod microkernel;

use self::band::Reducer;
use self::microkernel::Microkernel;
use super::{Code, Frame, Instruction, Register, TILE, Tile};
use crate::Affine;
use crate::cpu::copy::CHUNK;
use crate::cpu::{LaunchContext, Threads};

/// With fewer rows, packing does not pay.
const MIN_ROWS: usize = 4;
/// With fewer columns, dispatch takes most of the instructions' time, and a microkernel's lanes are mostly empty.
const MIN_INTERPRETED_COLUMNS: usize = 2 * CHUNK;
const MIN_COLUMNS: usize = 5;
/// The columns are narrowed until their panels fit in the L2 cache. Rows that are too long even for the last cache are
/// efficient enough one at a time.
const PANEL_BYTES: usize = 256 << 10;
const MAX_PANEL_BYTES: usize = 4 << 20;
const MIN_ROWS_IN_TASK: usize = 16;

/// Alternative code for a kernel's only reducing pass.
#[derive(Default)]
pub struct Pairwise {
    pub(super) leaves: Vec<Leaf>,
    pub(super) per_row: Vec<PerRow>,
    pub(super) terms: Code,
    pub(super) totals: Vec<Total>,
    /// One for each total, or none. They have one width.
    pub(super) microkernels: Vec<Microkernel>,
    /// Takes each total's `partial` into its reduction.
    pub(super) accumulate: Code,
    /// The points that a chain runs best on a multiple of.
    pub(super) group: usize,
}

/// A load or an index that changes along the depth.
pub(super) struct Leaf {
    pub at: Affine,
    pub register: Register,
    pub lane_bytes: usize,
    /// It touches no other register.
    pub load: Instruction,
}

/// A value that the terms read, and that changes only from one pair to another.
pub(super) struct PerRow {
    pub register: Register,
    /// Its slot takes a copy of one row of the band.
    pub spare: Register,
    pub lane_bytes: usize,
}

/// A reduction's total over a slice of the depth.
pub(super) struct Total {
    /// [`Pairwise::terms`] read it from `before` and define `after`. Both are one row of `partial`.
    pub before: Register,
    pub after: Register,
    /// Its value for a whole band.
    pub partial: Register,
    /// The reduction's identity, for each point of a tile.
    pub identity: Vec<u8>,
    pub lane_bytes: usize,
}

/// How one launch is tiled.
#[derive(Clone, Copy)]
pub struct Tiling {
    /// The pairs that are reduced together.
    band: Tile,
    has_microkernels: bool,
}

impl Leaf {
    fn follows(&self, axis: usize, launch: &LaunchContext) -> bool {
        self.at.strides[axis].resolve(launch.numbers) != 0
    }
}

impl Pairwise {
    /// `None` unless the last two outer axes pick the pairs, and packing pays.
    pub(in crate::cpu) fn tiling(&self, launch: &LaunchContext) -> Option<Tiling> {
        let [first, last] = [3, 2].map(|from_end| launch.kernel().axes.len() - from_end);
        let composed = self.microkernels.first().and_then(|microkernel| {
            // Columns along the last axis are cheaper to store.
            let is_last_wide = launch.extent(last) >= launch.extent(first).min(microkernel.width * 2 / 3);
            let orders = if is_last_wide { [[first, last], [last, first]] } else { [[last, first], [first, last]] };
            orders.into_iter().find_map(|axes| self.composed(launch, axes, microkernel.width))
        });
        let is_last_wide = launch.extent(last) >= launch.extent(first).min(2 * self.group);
        composed.or_else(|| self.interpreted(launch, if is_last_wide { [first, last] } else { [last, first] }))
    }

    fn composed(&self, launch: &LaunchContext, axes: [usize; 2], width: usize) -> Option<Tiling> {
        let is_packed = |register: Register| {
            self.leaves.iter().any(|leaf| leaf.register.0 == register.0 && leaf.follows(axes[1], launch))
        };
        let applies = launch.extent(axes[1]) >= MIN_COLUMNS && self.microkernels.iter().all(|it| it.applies(is_packed));
        self.column_bytes(launch, axes).filter(|&bytes| applies && bytes <= MAX_PANEL_BYTES / width)?;
        let size = [launch.extent(axes[0]).min(TILE / width), launch.extent(axes[1]).min(width)];
        Some(Tiling { band: Tile { axes, size }, has_microkernels: true })
    }

    fn interpreted(&self, launch: &LaunchContext, axes: [usize; 2]) -> Option<Tiling> {
        let bytes = self.column_bytes(launch, axes)?;
        let widest = ((PANEL_BYTES / bytes).min(TILE / 2) / self.group).max(1) * self.group;
        let width = Some(launch.extent(axes[1])).filter(|&length| length < widest + self.group).unwrap_or(widest);
        let size = [launch.extent(axes[0]).min(TILE / width.next_multiple_of(CHUNK)), width];
        // Operands that lie along the columns already are read as quickly by ordinary tiles.
        let transposes =
            self.leaves.iter().any(|leaf| !matches!(leaf.at.strides[axes[1]].resolve(launch.numbers), 0 | 1));
        let pays = transposes && width >= MIN_INTERPRETED_COLUMNS && bytes <= MAX_PANEL_BYTES / width;
        pays.then_some(Tiling { band: Tile { axes, size }, has_microkernels: false })
    }

    /// What is packed for each column. `None` unless there is something, and enough rows share it.
    fn column_bytes(&self, launch: &LaunchContext, [rows, columns]: [usize; 2]) -> Option<usize> {
        let packed = || self.leaves.iter().filter(|leaf| leaf.follows(columns, launch));
        let is_shared = launch.extent(rows) >= MIN_ROWS && packed().all(|leaf| !leaf.follows(rows, launch));
        let depth = launch.extent(launch.kernel().axes.len() - 1);
        depth.checked_mul(packed().map(|leaf| leaf.lane_bytes).sum()).filter(|&bytes| is_shared && bytes > 0)
    }

    /// # Safety
    /// This is the code of the launch's program, and it gave this tiling for the launch.
    pub(in crate::cpu) unsafe fn run(&self, launch: &LaunchContext, threads: &Threads, tiling: Tiling) {
        let (program, Tile { axes: [rows, columns], size: [height, width] }) = (&launch.compiled.program, tiling.band);
        let (batch_axes, depth) = (0..rows.min(columns), launch.extent(launch.kernel().axes.len() - 1));
        let task_rows = MIN_ROWS_IN_TASK.next_multiple_of(height);
        let [down, across] = [launch.extent(rows).div_ceil(task_rows), launch.extent(columns).div_ceil(width)];
        let tasks = launch.points(batch_axes.clone()).saturating_mul(down * across);
        threads.parallel_for(tasks, program.cycles(task_rows * width * depth), |tasks| {
            Frame::with(launch, program, |frame| {
                let (mut room, mut packed) = (std::mem::take(&mut frame.panels), None);
                let mut reducer = Reducer::new(self, launch, tiling, &mut room);
                for task in tasks {
                    let (left, top) = (task / down % across * width, task % down * task_rows);
                    let (width, bottom) =
                        (width.min(launch.extent(columns) - left), launch.extent(rows).min(top + task_rows));
                    frame.seek(batch_axes.clone(), task / down / across);
                    for top in launch.interrupt.until_raised((top..bottom).step_by(height)) {
                        (frame.position[rows], frame.position[columns]) = (top as i64, left as i64);
                        let band = Tile { size: [height.min(bottom - top), width], ..tiling.band };
                        // SAFETY: the band is inside the kernel's axes, and only this thread has it.
                        unsafe {
                            if packed.replace(task / down) != Some(task / down) {
                                reducer.pack_columns(frame, band);
                            }
                            reducer.reduce(frame, band);
                        }
                    }
                }
                frame.panels = room;
            });
        });
    }
}
