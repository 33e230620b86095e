//! Runs a kernel whose points are independent.

use super::grid::Grid;
use super::tile::Frame;
use super::{Launch, Threads};

pub fn run(launch: &Launch, threads: &Threads) {
    let program = &launch.compiled.program;
    let grid = Grid::cheapest(launch, program, 0..launch.kernel().axes.len());
    threads.share(grid.tiles, program.cycles(grid.tile.points()), |claims| {
        Frame::with(launch, program, |frame| {
            frame.ahead = grid.ahead();
            let mut last = None;
            for index in claims {
                frame.tile = grid.move_to(frame, index, last.replace(index));
                program.passes[0].each_tile.run(frame);
            }
        });
    });
}
