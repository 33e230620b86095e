//! Runs a kernel's body over a finished block of a product.

use std::ops::Range;

use super::matrix::{parts, runs};
use crate::cpu::Launch;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::{Frame, NO_AXIS, TILE, Tile};
use crate::{Affine, Dim, Kernel, Node};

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

    /// How far a tile may reach along the inner axis: on through the axes before it, while the body cannot tell.
    fn run_length(&self, launch: &Launch) -> usize {
        let continues = |axis: &usize| {
            let stride = |at: &Affine, axis| at.strides.get(axis).map_or(0, |dim: &Dim| dim.resolve(launch.numbers));
            let extent = launch.extent(*axis) as i64;
            positions(launch.kernel()).all(|at| stride(at, axis - 1) == stride(at, *axis).wrapping_mul(extent))
        };
        let first = self.axes.clone().skip(1).rev().find(|axis| !continues(axis)).unwrap_or(self.axes.start);
        launch.points(first..self.axes.end)
    }
}

/// All that the body computes from the position of a point.
fn positions(kernel: &Kernel) -> impl Iterator<Item = &Affine> {
    let read = kernel.body.iter().filter_map(|node| match node {
        Node::Index(at) => Some(at),
        Node::Load(load) => Some(&load.at),
        _ => None,
    });
    read.chain(kernel.stores.iter().map(|store| &store.at))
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
    let [down_run, across_run] = [down, across].map(|side| side.run_length(launch));
    let width = widest.min(across.points.len()).min(across_run);
    let axes = [down.inner_axis(), across.inner_axis()];
    for rows in runs(down.points.clone(), down_run).flat_map(|run| parts(run, TILE / width)) {
        frame.seek(down.axes.clone(), rows.start);
        for columns in runs(across.points.clone(), across_run).flat_map(|run| parts(run, width)) {
            frame.seek(across.axes.clone(), columns.start);
            frame.tile = Tile { axes, size: [rows.len(), columns.len()] };
            frame.product =
                sums.starting_at(rows.start - down.points.start, columns.start - across.points.start).cast();
            code.run(frame);
        }
    }
}
