//! Runs a kernel whose points are independent.

use super::grid::{self, Grid};
use super::tile::{Frame, TILE};
use super::{LaunchContext, Threads};
use crate::{Dim, Form, Kernel, Load, Node, Varies};

/// Turns a map that gathers short rows into a row kernel, so that each index is computed and checked once for its row
/// instead of once for each element.
pub fn as_rows(kernel: &Kernel) -> Option<Kernel> {
    let (Form::Map, [outer @ .., Dim::Const(length @ (1..))]) = (&kernel.form, &kernel.axes[..]) else { return None };
    let (outer, variation) = (outer.len(), kernel.variation(outer.len()));
    let looks_up_rows = |node: &Node| {
        matches!(node, Node::Load(Load { at, guard: Some(guard), .. })
            if variation[guard.0] == Varies::PerRow && at.varies(outer) == Varies::PerPoint)
    };
    let pays = *length as usize <= TILE / 2 && kernel.body.iter().any(looks_up_rows);
    pays.then(|| Kernel { form: Form::Rows { outer }, ..kernel.clone() })
}

/// # Safety
/// The launch's kernel is a map.
#[inline]
pub unsafe fn run(launch: &LaunchContext, threads: &Threads) {
    let (program, axes) = (&launch.compiled.program, 0..launch.kernel().axes.len());
    let tile = launch.compiled.map_tile.get(|| grid::cheapest(launch, program, axes.clone()));
    let grid = Grid::new(launch, axes, tile);
    threads.parallel_for(grid.tiles, program.cycles(tile.points()), |tasks| {
        Frame::with(launch, program, |frame| {
            frame.lookahead = grid.lookahead(program);
            let mut last = None;
            for index in tasks {
                frame.tile = grid.move_to(frame, index, last.replace(index));
                // SAFETY: the frame is at a tile of the grid, which only this thread has taken.
                unsafe { program.passes[0].each_tile.run(frame) };
            }
        });
    });
}
