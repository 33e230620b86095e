//! Runs a kernel's body over a finished block of a product.

use std::ops::Range;

use super::matrix::{parts, runs};
use crate::cpu::Launch;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::{Frame, NO_AXIS, TILE, Tile};

/// One side of a block: a range of the points of some axes, counted in row-major order.
#[derive(Clone)]
pub struct Side {
    pub axes: Range<usize>,
    pub points: Range<usize>,
}

impl Side {
    fn inner_axis(&self) -> usize {
        self.axes.clone().last().unwrap_or(NO_AXIS)
    }

    fn run_length(&self, launch: &Launch) -> usize {
        self.axes.clone().last().map_or(1, |axis| launch.extent(axis))
    }
}

/// The frame is at the block's batch.
///
/// # Safety
/// `sums` holds the block, in the product's type, and no other thread finishes any of its points.
pub unsafe fn finish<T>(launch: &Launch, frame: &mut Frame, mut sides: [Side; 2], mut sums: Strided<T>) {
    let is_stored_contiguously = |side: &Side| {
        let stride = launch.kernel().stores.first().and_then(|store| store.at.strides.get(side.inner_axis()));
        side.points.len() > 1 && stride.is_some_and(|stride| stride.resolve(launch.numbers) == 1)
    };
    if sides[1].points.len() == 1 || is_stored_contiguously(&sides[0]) {
        sides.reverse();
        sums = sums.transposed();
    }
    let [down, across] = &sides;
    let code = &launch.compiled.program.passes[0].each_tile;
    let widest = if sums.steps[1] == 1 || down.points.len() == 1 { TILE } else { 2 * CHUNK };
    let width = widest.min(across.points.len()).min(across.run_length(launch));
    let axes = [down.inner_axis(), across.inner_axis()];
    for rows in runs(down.points.clone(), down.run_length(launch)).flat_map(|run| parts(run, TILE / width)) {
        frame.seek(down.axes.clone(), rows.start);
        for columns in runs(across.points.clone(), across.run_length(launch)).flat_map(|run| parts(run, width)) {
            frame.seek(across.axes.clone(), columns.start);
            frame.tile = Tile { axes, size: [rows.len(), columns.len()] };
            frame.product =
                sums.starting_at(rows.start - down.points.start, columns.start - across.points.start).cast();
            code.run(frame);
        }
    }
}
