//! Runs a kernel whose points are independent.

use super::grid::{self, Grid};
use super::tile::{Frame, TILE};
use super::{Launch, Threads};
use crate::{Dim, Form, Kernel, Load, Node, Varies};

/// A map that looks up short rows is better run as rows, each of whose indices is then worked out and checked once.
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
pub unsafe fn run(launch: &Launch, threads: &Threads, times: usize) {
    let (program, axes) = (&launch.compiled.program, 0..launch.kernel().axes.len());
    let tile = launch.compiled.map_tile.get(|| grid::cheapest(launch, program, axes.clone()));
    let grid = Grid::new(launch, axes, tile);
    // What a single point loads never varies, and yet its own stores may change it.
    let starts_over = grid.tiles == 1 && tile.points() == 1;
    threads.share(grid.tiles, program.cycles(tile.points()).saturating_mul(times), |claims| {
        Frame::with(launch, program, |frame| {
            frame.ahead = grid.ahead(program).filter(|_| times == 1);
            let mut last = None;
            for index in claims {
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
