//! Packs the operands of a band of pairs, and reduces it.

use std::ops::Range;

use super::microkernel::{Block, MAX_WIDTH};
use super::{Leaf, Pairwise, PerRow, Tiling, Total};
use crate::cpu::LaunchContext;
use crate::cpu::buffer::{Buffer, CACHE_LINE};
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::frame::Value;
use crate::cpu::tile::{Frame, NO_AXIS, Orientation, Register, Tile};

/// This many terms are combined in their own type, before that goes into a reduction's wider state.
const SLICE: usize = 128;

/// One thread's share of a launch.
pub struct Reducer<'a> {
    code: &'a Pairwise,
    launch: &'a LaunchContext<'a>,
    has_microkernels: bool,
    /// The panels of the leaves that change along the columns, and those of the others.
    of_columns: Vec<Panel<'a>>,
    of_rows: Vec<Panel<'a>>,
    /// The per-row values of the whole band.
    per_row: Vec<Value>,
    /// The axis of the depth.
    depth: usize,
}

/// A block of a leaf's values.
struct Panel<'a> {
    leaf: &'a Leaf,
    room: *mut u8,
    /// They are in the room, or in place in the input.
    values: Strided<u8>,
}

impl Panel<'_> {
    /// # Safety
    /// The block starts at the frame's position, and lies inside the kernel's axes. The panel has room for it.
    unsafe fn pack(&mut self, frame: &mut Frame, block: Tile) {
        frame.tile = block;
        // SAFETY: the block may be larger than a tile, since the instruction writes only to the panel.
        unsafe {
            frame.redirect(self.leaf.register, self.room);
            self.leaf.load.run(frame);
        }
        let Value { start, step } = frame.value(self.leaf.register);
        self.values = Strided {
            start,
            steps: [block.size[1], 1].map(|lanes| (lanes * step * self.leaf.lane_bytes).cast_signed()),
        };
    }
}

impl<'a> Reducer<'a> {
    pub(in crate::cpu) fn new(
        code: &'a Pairwise,
        launch: &'a LaunchContext<'a>,
        tiling: Tiling,
        room: &mut Buffer,
    ) -> Self {
        let (depth, Tile { axes: [_, columns], size: [height, width] }) = (launch.kernel().axes.len() - 1, tiling.band);
        let bytes = |leaf: &Leaf| {
            // The last line of a panel of columns is read in whole vectors.
            let lanes = if leaf.follows(columns, launch) {
                launch.extent(depth) * width + MAX_WIDTH
            } else {
                SLICE * height.max(CHUNK)
            };
            (lanes * leaf.lane_bytes).next_multiple_of(CACHE_LINE)
        };
        let mut next = room.reserve::<u8>(code.leaves.iter().map(bytes).sum());
        let panels = code.leaves.iter().map(|leaf| {
            let room = next;
            next = next.wrapping_add(bytes(leaf));
            Panel { leaf, room, values: Strided::rows(room, 0) }
        });
        let (of_columns, of_rows) = panels.partition(|panel| panel.leaf.follows(columns, launch));
        Self {
            code,
            launch,
            has_microkernels: tiling.has_microkernels,
            of_columns,
            of_rows,
            per_row: Vec::new(),
            depth,
        }
    }

    /// # Safety
    /// The frame is at the band, which is one of the launch's.
    pub unsafe fn pack_columns(&mut self, frame: &mut Frame, band: Tile) {
        let block = Tile { axes: [self.depth, band.axes[1]], size: [self.launch.extent(self.depth), band.size[1]] };
        frame.position[self.depth] = 0;
        for panel in &mut self.of_columns {
            // SAFETY: the panel has room for the whole depth of the widest band.
            unsafe { panel.pack(frame, block) };
            // Its last line is read beyond its end, so it cannot stay in the input.
            if panel.values.start != panel.room {
                // SAFETY: as above, and the values are the block's, with no gaps.
                unsafe {
                    panel.room.copy_from_nonoverlapping(panel.values.start, block.points() * panel.leaf.lane_bytes)
                };
                panel.values.start = panel.room;
            }
        }
    }

    /// Runs the whole kernel for a band.
    ///
    /// # Safety
    /// As for [`Self::pack_columns`], which has packed these columns. No other thread has the band.
    pub unsafe fn reduce(&mut self, frame: &mut Frame, band: Tile) {
        let (program, depth) = (&self.launch.compiled.program, self.launch.extent(self.depth));
        (frame.tile, frame.orientation) = (band, Orientation::Across);
        // SAFETY: the code runs in the program's order, and each slice is a part of the depth.
        unsafe {
            program.passes[0].before.run(frame);
            program.passes[0].reductions.iter().for_each(|reduction| reduction.begin.run(frame));
            for start in (0..depth).step_by(SLICE) {
                frame.position[self.depth] = start as i64;
                let steps = start..depth.min(start + SLICE);
                if self.has_microkernels {
                    self.compose(frame, band, steps)
                } else {
                    self.interpret(frame, band, steps)
                }
                frame.tile = band;
                self.code.totals.iter().for_each(|total| frame.place(total.partial, frame.slot(total.partial), false));
                self.code.accumulate.run(frame);
            }
            program.passes[1].before.run(frame);
            program.after_row.run(frame);
        }
    }

    /// Computes each partial total with its microkernel.
    ///
    /// # Safety
    /// The frame is at the band and at the first step. There are at most [`SLICE`] steps, and at least one.
    unsafe fn compose(&mut self, frame: &mut Frame, band: Tile, steps: Range<usize>) {
        let block = Tile { axes: [band.axes[0], self.depth], size: [band.size[0], steps.len()] };
        // SAFETY: each panel has room for a slice of the tallest band.
        self.of_rows.iter_mut().for_each(|panel| unsafe { panel.pack(frame, block) });
        let find = |panels: &[Panel], register: Register| {
            panels.iter().find(|panel| panel.leaf.register.0 == register.0).map(|panel| panel.values)
        };
        let of_row = |register| {
            find(&self.of_rows, register).unwrap_or(Strided { start: frame.value(register).start, steps: [0; 2] })
        };
        for (microkernel, total) in self.code.microkernels.iter().zip(&self.code.totals) {
            let packed = |side: usize| Some((side, find(&self.of_columns, microkernel.operands[side])?));
            let (side, columns) = packed(0).or(packed(1)).expect("the microkernel applies");
            let block = Block {
                rows: of_row(microkernel.operands[1 - side]),
                columns: columns.starting_at(steps.start, 0),
                scale: microkernel.scale.map(of_row),
                totals: frame.slot(total.partial),
                size: band.size,
                depth: steps.len(),
            };
            // SAFETY: the band is no larger than the tiling allows, and the panels hold its operands.
            unsafe { microkernel.folds[side](&block) };
        }
    }

    /// Computes the partial totals with the terms' instructions.
    ///
    /// # Safety
    /// As for [`Self::compose`].
    unsafe fn interpret(&mut self, frame: &mut Frame, band: Tile, steps: Range<usize>) {
        let top = frame.position[band.axes[0]];
        self.per_row.clear();
        self.per_row.extend(self.code.per_row.iter().map(|it| frame.value(it.register)));
        for row in 0..band.size[0] {
            frame.position[band.axes[0]] = top + row as i64;
            // SAFETY: as the caller promises.
            unsafe { self.interpret_row(frame, band, row, steps.clone()) };
        }
        frame.position[band.axes[0]] = top;
        self.code.per_row.iter().zip(&self.per_row).for_each(|(it, value)| frame.set(it.register, *value));
    }

    /// # Safety
    /// As for [`Self::compose`], but the frame is at this row. The rows come in order.
    unsafe fn interpret_row(&mut self, frame: &mut Frame, band: Tile, row: usize, steps: Range<usize>) {
        // The row is padded to whole chunks. Otherwise a chain would compute some points twice, and add them twice.
        let (code, width, padded) = (self.code, band.size[1], band.size[1].next_multiple_of(CHUNK));
        let chunks = Tile { axes: [self.depth, NO_AXIS], size: [steps.len(), CHUNK] };
        // SAFETY: each panel has room for a chunk at each step.
        self.of_rows.iter_mut().for_each(|panel| unsafe { panel.pack(frame, chunks) });
        let varying = code.per_row.iter().zip(&self.per_row).filter(|(_, value)| value.step == 1);
        for (&PerRow { register, spare, lane_bytes }, value) in varying {
            let copy = frame.slot::<u8>(spare);
            // SAFETY: the value has the band's points, and a slot has room for them.
            unsafe { copy.copy_from_nonoverlapping(value.start.add(row * width * lane_bytes), width * lane_bytes) };
            frame.place(register, copy, false);
        }
        for Total { before, partial, identity, lane_bytes, .. } in &code.totals {
            let total = frame.slot::<u8>(*partial).wrapping_add(row * width * lane_bytes);
            // SAFETY: a slot has room for the band with a padded last row. Any other row's padding is the next row.
            unsafe { total.copy_from_nonoverlapping(identity.as_ptr(), padded * lane_bytes) };
            frame.place(*before, total, false);
        }
        frame.tile = Tile { axes: [NO_AXIS, band.axes[1]], size: [1, padded] };
        for step in steps.clone() {
            for Panel { leaf, values, .. } in &self.of_columns {
                frame.set(leaf.register, Value { start: values.at(step, 0), step: usize::from(values.steps[1] != 0) });
            }
            for Panel { leaf, values, .. } in &self.of_rows {
                frame.set(leaf.register, Value { start: values.at(step - steps.start, 0), step: 0 });
            }
            // SAFETY: every register that the terms read holds this row at this step, and has room for its padding.
            unsafe {
                code.totals.iter().for_each(|total| frame.redirect(total.after, frame.value(total.before).start));
                code.terms.run(frame);
            }
        }
    }
}
