//! Runs a launch: one block at a time, and within it one warp at a time from barrier to barrier.

mod copies;
pub mod kernel;
pub mod matrix;
mod races;
pub mod registers;
mod shadow;
mod spaces;
mod touch;
mod tracker;
mod traffic;
mod warp;

use crate::counts::KernelCounts;
use crate::error::{Result, require};
use crate::memory::{Footprint, Memory, from_bytes};
use kernel::{Kernel, Operation, Preset};
use registers::{LANES, Mask, each_lane};
use spaces::Spaces;
use std::sync::Arc;
use warp::Warp;

/// One call of `cuLaunchKernel`: a kernel, its grid and its arguments.
pub struct KernelCall {
    pub kernel: Arc<Kernel>,
    pub gpu: usize,
    pub grid: [usize; 3],
    pub block: [usize; 3],
    pub dynamic_shared: usize,
    pub arguments: Vec<Vec<u8>>,
    /// The block that runs first. The others follow in order, wrapping round to block 0.
    pub first_block: usize,
}

impl KernelCall {
    pub fn threads(&self) -> usize {
        self.block.iter().product()
    }

    /// Returns what the kernel really read and wrote. Its work is counted only if there are `counts` to add it to.
    pub fn run(&self, memory: &mut Memory, counts: Option<&mut KernelCounts>) -> Result<Vec<Footprint>> {
        let mut spaces = Spaces::new(self, memory, counts);
        let mut warps: Vec<_> =
            (0..self.threads()).step_by(LANES).map(|first| Warp::new(&self.kernel, first)).collect();
        let blocks = self.grid.iter().product();
        for turn in 0..blocks {
            let block = position((self.first_block + turn) % blocks, self.grid);
            for warp in &mut warps {
                self.preset(warp, block, turn == 0);
                warp.start(self.threads());
            }
            spaces.start_block();
            self.run_block(&mut warps, &mut spaces).map_err(|error| error.within(format_args!("block {block:?}")))?;
        }
        Ok(spaces.footprints())
    }

    fn preset(&self, warp: &mut Warp, block: [usize; 3], is_first: bool) {
        for &(slot, preset) in &self.kernel.presets {
            let values = match preset {
                Preset::Block(axis) => [block[axis] as u64; LANES],
                _ if !is_first => continue,
                Preset::Constant(bits) => [bits; LANES],
                Preset::Thread(axis) => each_lane(|lane| position(warp.first_thread + lane, self.block)[axis] as u64),
                Preset::BlockSize(axis) => [self.block[axis] as u64; LANES],
                Preset::GridSize(axis) => [self.grid[axis] as u64; LANES],
                Preset::Argument { index, offset, size } => {
                    [from_bytes(&self.arguments[index][offset..][..size]); LANES]
                }
                Preset::Lane => each_lane(|lane| lane as u64),
            };
            warp.registers.set_bits(slot, Mask::MAX, values);
        }
    }

    fn run_block(&self, warps: &mut [Warp], spaces: &mut Spaces) -> Result {
        loop {
            for warp in warps.iter_mut() {
                warp.run(&self.kernel, spaces)?;
            }
            let mut barriers = warps.iter().flat_map(|warp| &warp.paths).map(|path| path.at);
            let Some(barrier) = barriers.next() else { return Ok(()) };
            require!(
                barriers.all(|at| at == barrier),
                "divergent barrier: threads wait at different __syncthreads calls"
            );
            if let Operation::Barrier(Some(vote)) = &self.kernel.operations[barrier] {
                let present = |warp: &Warp| warp.paths.first().map_or(0, |path| path.mask);
                let ayes = warps.iter().map(|warp| (warp.registers.truth(vote.predicate) & present(warp)).count_ones());
                let result = (vote.decide)(ayes.sum(), warps.iter().map(|warp| present(warp).count_ones()).sum());
                warps.iter_mut().for_each(|warp| warp.registers.set(vote.result, Mask::MAX, [result; LANES]));
            }
            warps.iter_mut().for_each(Warp::leave_barrier);
            spaces.timeline.barrier();
        }
    }
}

fn position(number: usize, [width, height, _]: [usize; 3]) -> [usize; 3] {
    [number % width, number / width % height, number / width / height]
}
