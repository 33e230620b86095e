//! Runs a kernel's body over a finished block of a product.

use std::ops::Range;

use super::matrix::{Axes, parts, runs};
use super::prefetch::Region;
use crate::cpu::LaunchContext;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::{Frame, NO_AXIS, TILE, Tile};
use crate::{Affine, Dim, Kernel, Load, Node, Store};

const MIN_PREFETCHED_POINTS: usize = 1 << 16;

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

    /// How many points a tile may span along this side. Neighbouring axes count as one if every address in the body
    /// steps through them with a single stride.
    fn run_length(&self, launch: &LaunchContext) -> usize {
        let continues = |axis: &usize| {
            let stride = |at: &Affine, axis| at.strides.get(axis).map_or(0, |dim: &Dim| dim.resolve(launch.numbers));
            let extent = launch.extent(*axis) as i64;
            positions(launch.kernel()).all(|at| stride(at, axis - 1) == stride(at, *axis).wrapping_mul(extent))
        };
        let first = self.axes.clone().skip(1).rev().find(|axis| !continues(axis)).unwrap_or(self.axes.start);
        launch.points(first..self.axes.end)
    }
}

/// Every affine function of the point's position that the body evaluates.
fn positions(kernel: &Kernel) -> impl Iterator<Item = &Affine> {
    let read = kernel.body.iter().filter_map(|node| match node {
        Node::Index(at) => Some(at),
        Node::Load(load) => Some(&load.at),
        _ => None,
    });
    read.chain(kernel.stores.iter().map(|store| &store.at))
}

/// The memory that the epilogue of a block reads and writes, unless it is likely to be in a cache already.
pub fn regions(launch: &LaunchContext, batch: usize, sides: &[Side; 2]) -> impl Iterator<Item = Region> {
    let (kernel, batch_axes) = (launch.kernel(), sides[0].axes.start.min(sides[1].axes.start));
    let loads = kernel.body.iter().filter_map(|node| match node {
        Node::Load(Load { input, at, shift: None, .. }) => Some((launch.inputs[*input], kernel.inputs[*input], at)),
        _ => None,
    });
    let stores = kernel
        .stores
        .iter()
        .map(|Store { output, at, .. }| (launch.outputs[*output].cast_const(), kernel.outputs[*output], at));
    let is_large = launch.points(0..kernel.axes.len()) >= MIN_PREFETCHED_POINTS;
    loads.chain(stores).take_while(move |_| is_large).filter_map(move |(start, dtype, at)| {
        let axes = |own: Range<usize>| Axes::new(&kernel.axes[own.clone()], &at.strides[own], launch.numbers);
        let first = at.offset.resolve(launch.numbers) as isize + axes(0..batch_axes).offset(batch);
        let [down, across] = sides.each_ref().map(|side| axes(side.axes.clone()));
        let ranges = [(&down, sides[0].points.clone()), (&across, sides[1].points.clone())];
        Region::of(start.wrapping_offset(first * dtype.bytes() as isize), dtype.bytes(), ranges)
    })
}

/// Runs the epilogue over one block. The frame must already be at the block's batch.
///
/// # Safety
/// `sums` holds the block, in the product's type, and no other thread finishes any of its points.
pub unsafe fn finish<T>(launch: &LaunchContext, frame: &mut Frame, mut sides: [Side; 2], mut sums: Strided<T>) {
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
            // SAFETY: the tile is part of the block, and the caller vouches for that.
            unsafe { code.run(frame) };
        }
    }
}
