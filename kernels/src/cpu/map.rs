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
    (pays && !kernel.is_repeatable()).then(|| Kernel { form: Form::Rows { outer }, ..kernel.clone() })
}

/// # Safety
/// The launch's kernel is a map.
#[inline]
pub unsafe fn run(launch: &LaunchContext, threads: &Threads, times: usize) {
    let (program, axes) = (&launch.compiled.program, 0..launch.kernel().axes.len());
    let tile = launch.compiled.map_tile.get(|| grid::cheapest(launch, program, axes.clone()));
    let grid = Grid::new(launch, axes, tile);
    // With a single point, the loads are part of the prologue. A repeated kernel's stores may change what they read, so
    // the prologue has to run again each time.
    let starts_over = grid.tiles == 1 && tile.points() == 1;
    threads.parallel_for(grid.tiles, program.cycles(tile.points()).saturating_mul(times), |tasks| {
        Frame::with(launch, program, |frame| {
            frame.lookahead = grid.lookahead(program).filter(|_| times == 1);
            let mut last = None;
            for index in tasks {
                frame.tile = grid.move_to(frame, index, last.replace(index));
                for time in launch.interrupt.until_raised(0..times) {
                    // SAFETY: the frame is at a tile of the grid, which only this thread has taken.
                    unsafe {
                        if starts_over && time > 0 {
                            program.prologue.run(frame);
                        }
                        program.passes[0].each_tile.run(frame);
                    }
                }
            }
        });
    });
}
