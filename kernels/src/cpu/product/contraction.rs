//! Runs the tasks of a matrix product.

use std::cell::RefCell;
use std::ops::Range;
use std::slice;

use super::batched_gemm;
use super::blocking::{Blocking, Method, ResultBlock, cycles};
use super::blocks::{Block, Right, SCRATCH, Scratch};
use super::direct::DirectEpilogue;
use super::epilogue::{self, Side, finish};
use super::gemm::Target;
use super::matrix::{Factor, parts};
use super::microkernels::Microkernels;
use super::packing::Panels;
use super::prefetch::Region;
use super::{small_gemm, small_gemv};
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::cpu::tile::Frame;
use crate::cpu::{LaunchContext, Threads};
use crate::{Contraction, Quantization};

/// Swapping the operands must win by this factor, because the result is usually stored in the kernel's own order.
const SWAP_PENALTY: f64 = 1.1;

thread_local! {
    static PARTIAL_SUMS: RefCell<Buffer> = RefCell::default();
}

struct Product<'a, T> {
    launch: &'a LaunchContext<'a>,
    microkernels: &'a dyn Microkernels<T>,
    batch_axes: usize,
    /// The operands may have been swapped. SIMD lanes run along the lines of the right one, which are the columns.
    left: Factor<'a>,
    right: Factor<'a>,
    depth: usize,
    blocking: Blocking,
    direct: Option<DirectEpilogue<'a, T>>,
}

/// The panels that a thread packed last. The key is the address of their matrix, their first column and their first
/// step.
type LastPacked<T> = Option<([usize; 3], Panels<T>)>;

/// # Safety
/// `contraction` is the form of the launch's kernel, and sums in `T`.
pub unsafe fn run<T: Number>(
    launch: &LaunchContext,
    threads: &Threads,
    contraction: &Contraction,
    microkernels: &dyn Microkernels<T>,
) {
    // SAFETY: as the caller promises.
    if unsafe { small_gemv::try_run(launch, contraction, microkernels) } {
        return;
    }
    // SAFETY: as the caller promises.
    let [left, right] = unsafe { Factor::both(launch, contraction) };
    let in_blocks =
        || cycles(microkernels, &left.matrix, &right.matrix).min(cycles(microkernels, &right.matrix, &left.matrix));
    let (in_blocks, in_batches) = (in_blocks(), batched_gemm::cycles(microkernels, &left.matrix, &right.matrix));
    let in_batches = in_batches.filter(|&it| it < in_blocks);
    // SAFETY: the factors are the launch's, and each method that has a cost for them applies.
    unsafe {
        if small_gemm::cycles::<T>(&left, &right).is_some_and(|it| it < in_batches.unwrap_or(in_blocks)) {
            small_gemm::run::<T>(launch, threads, contraction, &left, &right);
        } else if in_batches.is_some() {
            batched_gemm::run(launch, threads, &left, &right, microkernels);
        } else {
            run_blocks(launch, threads, contraction, [left, right], microkernels);
        }
    }
}

/// # Safety
/// As for [`run`], and the factors are the contraction's, as the microkernels read them.
pub unsafe fn run_blocks<'a, T: Number>(
    launch: &LaunchContext,
    threads: &Threads,
    contraction: &Contraction,
    [mut left, mut right]: [Factor<'a>; 2],
    microkernels: &dyn Microkernels<T>,
) {
    if SWAP_PENALTY * cycles(microkernels, &right.matrix, &left.matrix)
        < cycles(microkernels, &left.matrix, &right.matrix)
    {
        (left, right) = (right, left);
    }
    let batch_axes = contraction.batch;
    let (depth, blocking) =
        (left.matrix.depth.len(), Blocking::new(microkernels, left.matrix, right.matrix, threads.count()));
    let ends_in_registers =
        matches!(blocking.method, Method::Shallow | Method::Packed) && blocking.splits == 1 && depth > 0;
    let groups = [0..batch_axes, left.axes.clone(), right.axes.clone()];
    let direct = ends_in_registers.then(|| DirectEpilogue::new(launch, groups)).flatten();
    let product = Product { launch, microkernels, batch_axes, left, right, depth, blocking, direct };
    if blocking.splits == 1 {
        product.run_whole(threads);
    } else {
        PARTIAL_SUMS.with_borrow_mut(|buffer| product.run_split(threads, buffer));
    }
}

impl<T: Number> Product<'_, T> {
    fn row_step(&self) -> usize {
        let spare = if self.blocking.method == Method::Sliding { CHUNK } else { 0 };
        self.blocking.block[1].next_multiple_of(CHUNK) + spare
    }

    /// The number of elements that the sums of one block take.
    fn block_size(&self) -> usize {
        self.blocking.block[0] * self.row_step()
    }

    fn cycles_to_sum(&self) -> usize {
        // Even with very few rows, it takes time to fetch the right matrix and to set up the task.
        let [rows, columns] = self.blocking.block;
        ((rows + 8) * columns).saturating_mul(self.depth / self.blocking.splits) / self.microkernels.lanes() + 500
    }

    fn cycles_to_finish(&self) -> usize {
        self.launch.compiled.program.cycles(self.block_size())
    }

    fn run_whole(&self, threads: &Threads) {
        threads.parallel_for(self.blocking.blocks(), self.cycles_to_sum() + self.cycles_to_finish(), |tasks| {
            SCRATCH.with_borrow_mut(|scratch| {
                let (sums, mut last) = (Strided::rows(scratch.sums.reserve(self.block_size()), self.row_step()), None);
                Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                    for place in tasks.map(|block| self.blocking.place(block)) {
                        let is_whole_vectors = place.columns.len().is_multiple_of(self.microkernels.lanes());
                        let output = self
                            .direct
                            .as_ref()
                            .filter(|_| is_whole_vectors)
                            .map(|to| to.target(place.batch, [place.rows.start, place.columns.start]));
                        // SAFETY: the sums have room for a block, and only this task has the block.
                        unsafe {
                            self.sum(&place, 0..self.depth, (sums, output), scratch, &mut last);
                            if output.is_none() {
                                self.finish(frame, place, sums);
                            }
                        }
                    }
                });
            });
        });
    }

    fn run_split(&self, threads: &Threads, buffer: &mut Buffer) {
        let (splits, size) = (self.blocking.splits, self.block_size());
        buffer.reserve::<T>(self.blocking.tasks() * size);
        let sums = |task: usize| Strided::rows(buffer.start::<T>().wrapping_add(task * size), self.row_step());
        threads.parallel_for(self.blocking.tasks(), self.cycles_to_sum(), |tasks| {
            SCRATCH.with_borrow_mut(|scratch| {
                for task in tasks {
                    // A split starts with a whole group, in case the weights are quantized.
                    let bound = |next: usize| {
                        (self.depth * (task % splits + next) / splits).next_multiple_of(Quantization::GROUP)
                    };
                    let [start, end] = [0, 1].map(|next| bound(next).min(self.depth));
                    // SAFETY: each task has its own sums.
                    unsafe {
                        self.sum(
                            &self.blocking.place(task / splits),
                            start..end,
                            (sums(task), None),
                            scratch,
                            &mut None,
                        )
                    };
                }
            });
        });
        threads.parallel_for(self.blocking.blocks(), self.cycles_to_finish() + splits * size / 4, |tasks| {
            Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                for block in tasks {
                    let first = sums(block * splits);
                    // SAFETY: all of the block's splits have been summed, and only this task has the block.
                    unsafe {
                        (1..splits).for_each(|piece| add_to(first.start, sums(block * splits + piece).start, size));
                        self.finish(frame, self.blocking.place(block), first);
                    }
                }
            });
        });
    }

    /// Sums a block over `depth` into `sums`. If there is an `output`, the last slice's results go straight there
    /// instead.
    ///
    /// # Safety
    /// `sums` has [`Self::block_size`] elements, in rows of [`Self::row_step`].
    unsafe fn sum(
        &self,
        place: &ResultBlock,
        depth: Range<usize>,
        (sums, output): (Strided<T>, Option<Target<T>>),
        scratch: &mut Scratch,
        last: &mut LastPacked<T>,
    ) {
        let (microkernels, Blocking { method, slice, .. }) = (self.microkernels, self.blocking);
        if method == Method::Gemv || depth.is_empty() {
            // SAFETY: as the caller promises. Zero bits are zero in every type.
            unsafe { sums.start.write_bytes(0, self.block_size()) };
        }
        for steps in self.launch.interrupt.until_raised(parts(depth.clone(), slice)) {
            let left = self.left.block(place.batch, place.rows.clone(), steps.clone());
            let right = self.right.block(place.batch, place.columns.clone(), steps.clone());
            match method {
                // SAFETY: the right matrix suits a GEMV, and the caller vouches for the sums.
                Method::Gemv => unsafe {
                    right.gemv(
                        microkernels,
                        left.pack_rows(microkernels, &mut scratch.left.packed),
                        left.lines.len(),
                        sums,
                    );
                },
                // SAFETY: the right matrix can slide, and the rows of the sums have a chunk to spare.
                Method::Sliding if steps.start == depth.start => unsafe {
                    right.slide(microkernels, &left, scratch, sums)
                },
                Method::Sliding => {
                    let more = Strided { start: scratch.scores.reserve(self.block_size()), ..sums };
                    // SAFETY: as above, and both sums have room for a block.
                    unsafe {
                        right.slide(microkernels, &left, scratch, more);
                        add_to(sums.start, more.start, self.block_size());
                    }
                }
                Method::Shallow | Method::Packed => {
                    let (panels, is_last) = (self.panels(&right, &mut scratch.right, last), steps.end == depth.end);
                    let to_sums = Target::sums(sums, steps.start > depth.start);
                    let target =
                        output.filter(|_| is_last).map_or(to_sums, |to| Target { so_far: to_sums.so_far, ..to });
                    let later = if is_last {
                        self.needed_after(place, output.is_none())
                    } else {
                        Vec::from_iter(Block { depth: steps.end..depth.end.min(steps.end + slice), ..right }.region())
                    };
                    // SAFETY: the panels have the same depth, and the caller vouches for the target.
                    unsafe { left.multiply(microkernels, &mut scratch.left, panels, &target, &later) };
                }
            }
        }
    }

    /// The regions to prefetch during a block's last slice: what its epilogue touches, if that `is_interpreted`, and
    /// what the next task is likely to pack first.
    fn needed_after(&self, place: &ResultBlock, is_interpreted: bool) -> Vec<Region> {
        let mut regions = Vec::new();
        if self.blocking.splits > 1 {
            return regions;
        }
        if is_interpreted {
            regions.extend(epilogue::regions(self.launch, place.batch, &self.sides(place)));
        }
        if let Some(next) = self.blocking.after(place)
            && ((next.batch, &next.columns) != (place.batch, &place.columns) || self.blocking.slice < self.depth)
        {
            regions.extend(self.right.block(next.batch, next.columns, 0..self.depth.min(self.blocking.slice)).region());
        }
        regions
    }

    fn sides(&self, place: &ResultBlock) -> [Side; 2] {
        [self.left.side(place.rows.clone()), self.right.side(place.columns.clone())]
    }

    fn panels(&self, right: &Block, scratch: &mut Right, last: &mut LastPacked<T>) -> Panels<T> {
        let key = [right.matrix.start::<u8>().addr(), right.lines.start, right.depth.start];
        let in_place =
            || (self.blocking.method == Method::Shallow).then(|| right.as_panels(self.microkernels)).flatten();
        let ready = last.filter(|(last_key, _)| *last_key == key).map(|(_, panels)| panels).or_else(in_place);
        last.insert((key, ready.unwrap_or_else(|| right.pack_panels(self.microkernels, scratch)))).1
    }

    /// # Safety
    /// `sums` holds the block, which is finished only once.
    unsafe fn finish(&self, frame: &mut Frame, place: ResultBlock, sums: Strided<T>) {
        frame.seek(0..self.batch_axes, place.batch);
        // SAFETY: as the caller promises.
        unsafe { finish(self.launch, frame, self.sides(&place), sums) };
    }
}

/// Adds `terms` to `sums`.
///
/// # Safety
/// Both have `count` elements, they do not overlap, and no other thread uses them.
unsafe fn add_to<T: Number>(sums: *mut T, terms: *const T, count: usize) {
    // SAFETY: as the caller promises.
    let (sums, terms) = unsafe { (slice::from_raw_parts_mut(sums, count), slice::from_raw_parts(terms, count)) };
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.plus(*term));
}
