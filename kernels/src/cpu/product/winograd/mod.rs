//! Convolutions of 3 by 3 windows by Winograd's F(2×2, 3×3), which takes 16 multiplications where there were 36.
//!
//! Each 4 by 4 tile of the input and each filter is transformed to 16 *points*. At each point, one matrix product sums
//! over the channels, and the 16 sums transform back to 2 by 2 outputs. Larger tiles would save more, but with this
//! size the only factor is ½, and an output depends on nothing outside its own window.
//!
//! The transforms subtract, so they turn an infinity into NaN. An output that is not finite is computed again, plainly.

mod filters;
mod images;
mod tiles;
mod transforms;

use std::cell::RefCell;

pub use transforms::Transforms;

use super::blocks::{SCRATCH, Scratch, multiply_group};
use super::epilogue;
use super::matrix::Factor;
use super::micro::{Strip, Target};
use super::packing::Panels;
use super::upcoming::{Region, Upcoming};
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::cpu::tile::Frame;
use crate::cpu::{Launch, Threads};
use filters::Filters;
use images::{BlockSize, Images};
use tiles::tile_step;
use transforms::POINTS;

/// With fewer channels or filters, or fewer outputs for each filter, the transforms cost more than they save.
const MIN_CHANNELS: usize = 16;
const MIN_OUTPUTS: usize = 48;
/// A block's inputs and sums, at all points, stay in the second cache.
const TILES_IN_BLOCK: usize = 60;
/// A task transforms its filters itself if no other block needs them, or if there are too many to keep.
const MAX_TILES_IN_ONE_BLOCK: usize = 128;
const MAX_KEPT_BYTES: usize = 32 << 20;

thread_local! {
    static KEPT_FILTERS: RefCell<Buffer> = RefCell::default();
}

/// A task computes one block of tiles for one panel of filters.
pub struct Convolution<'a, T> {
    launch: &'a Launch<'a>,
    routines: &'a dyn Transforms<T>,
    filters: Filters<'a, T>,
    /// Whether all the filters are transformed before the first task.
    keeps_filters: bool,
    windows: &'a Factor<'a>,
    images: Images<'a>,
    block_size: BlockSize,
    /// Where each of a block's transformed tiles starts.
    tile_offsets: Vec<isize>,
}

impl<'a, T: Number> Convolution<'a, T> {
    /// `None` unless the contraction is such a convolution, and a large enough one.
    pub fn new(launch: &'a Launch, [lhs, rhs]: &'a [Factor; 2], routines: &'a dyn Transforms<T>) -> Option<Self> {
        let (filters, windows, images) = [(lhs, rhs), (rhs, lhs)]
            .into_iter()
            .find_map(|(filters, windows)| Some((filters, windows, Images::new(&windows.matrix)?)))?;
        let channels = images.channels.extent;
        if channels.min(filters.matrix.lines.len()) < MIN_CHANNELS || windows.matrix.lines.len() < MIN_OUTPUTS {
            return None;
        }
        let filters = Filters::new(routines, filters);
        let keeps_filters = images.tiles().into_iter().product::<usize>() > MAX_TILES_IN_ONE_BLOCK
            && filters.all_slices() * filters.slice_size() * size_of::<T>() <= MAX_KEPT_BYTES;
        let block_size = images.block_size(if keeps_filters { TILES_IN_BLOCK } else { MAX_TILES_IN_ONE_BLOCK });
        let step = tile_step(channels.next_multiple_of(CHUNK));
        let tile_offsets = (0..block_size.0.into_iter().product()).map(|tile: usize| (tile * step) as isize).collect();
        Some(Self { launch, routines, filters, keeps_filters, windows, images, block_size, tile_offsets })
    }

    pub fn run(&self, threads: &Threads) {
        let (blocks, panels) = (self.images.blocks(self.block_size), self.filters.panels_in_batch);
        let products = self.tile_offsets.len() * POINTS * self.images.channels.extent * self.filters.width;
        KEPT_FILTERS.with_borrow_mut(|kept| {
            if self.keeps_filters {
                self.filters.transform_all(threads, kept);
            }
            threads.share(
                self.windows.matrix.batch.len() * blocks * panels,
                products / self.routines.lanes(),
                |claims| {
                    SCRATCH.with_borrow_mut(|scratch| {
                        Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                            let (mut last_block, mut tiles) = (None, 0);
                            for task in claims {
                                let (block, panel) = (task / panels, task / panels / blocks * panels + task % panels);
                                if last_block.replace(block) != Some(block) {
                                    tiles = self.transform_inputs(block, scratch);
                                }
                                self.sum(tiles, panel, kept, &self.needed_after(block, panel), scratch);
                                // SAFETY: the sums were just made, and each task is claimed once.
                                unsafe { self.finish(frame, block, panel, scratch) };
                            }
                        });
                    });
                },
            );
        });
    }

    fn batch_axes(&self) -> usize {
        self.windows.axes.start.min(self.filters.factor.axes.start)
    }

    fn padded_channels(&self) -> usize {
        self.images.channels.extent.next_multiple_of(CHUNK)
    }

    /// What a task's epilogue touches, and the next block's inputs if they come next.
    fn needed_after(&self, block: usize, panel: usize) -> Vec<Region> {
        let ((batch, filters), mut regions) = (self.filters.in_panel(panel), Vec::new());
        for band in self.images.bands(self.block_size, block) {
            let sides = [self.windows.side(self.images.span(&band)), self.filters.factor.side(filters.clone())];
            regions.extend(epilogue::regions(self.launch, batch, &sides));
        }
        if (panel + 1).is_multiple_of(self.filters.panels_in_batch) {
            regions.extend(self.images.bands(self.block_size, block + 1).flat_map(|band| self.images.regions(band)));
        }
        regions
    }

    /// Multiplies the tiles in the scratch by a panel of filters, and leaves the sums there as `[tiles, points,
    /// width]`.
    fn sum(&self, tiles: usize, panel: usize, kept: &Buffer, later: &[Region], scratch: &mut Scratch) {
        let (filters, columns) = (&self.filters, self.filters.in_panel(panel).1.len());
        let (width, point_step, slice_size) = (filters.width, filters.point_step(), filters.slice_size());
        let sums = Strided::rows(scratch.sums.reserve::<T>(tiles * tile_step(width)), tile_step(width));
        let panels = Panels { start: std::ptr::null_mut(), columns, row_step: width, panel_step: 0 };
        let steps = |channels| POINTS * panels.steps(self.routines, tiles, channels);
        let mut upcoming = Upcoming::new(later, steps(self.images.channels.extent));
        for slice in filters.slices(panel) {
            let (start, next) = if self.keeps_filters {
                let start = kept.start::<T>().wrapping_add(slice * slice_size);
                let ahead = Region::new(start.wrapping_add(point_step).cast(), 0, [1, slice_size * size_of::<T>()]);
                (start, (filters.all_slices() > 1).then_some(ahead))
            } else {
                let start = scratch.filters.reserve(slice_size);
                // SAFETY: the room was just reserved.
                unsafe { filters.transform(slice, start, &mut scratch.right) };
                (start, filters.weights(slice + 1).region())
            };
            let channels = filters.channels(slice);
            upcoming.set_next(next, steps(channels.len()));
            let depth = scratch.left.depth.multiples(1, channels.len());
            for point in 0..POINTS {
                let whole = Strip {
                    left: scratch.tiles.start::<T>().wrapping_add(point * self.padded_channels() + channels.start),
                    rows: &self.tile_offsets[..tiles],
                    depth,
                    panel: Strided::rows(start.wrapping_add(point * point_step), width),
                    target: &Target::sums(sums, channels.start > 0),
                    corner: [0, point * width],
                };
                // SAFETY: the tiles and the filters are transformed, and the sums have room for each point.
                unsafe { multiply_group(self.routines, &whole, panels, &mut upcoming) };
            }
        }
    }
}
