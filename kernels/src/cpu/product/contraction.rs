//! Runs the tasks of a matrix product.

use std::cell::RefCell;
use std::ops::Range;
use std::slice;

use super::batches;
use super::blocks::{Block, Right, SCRATCH, Scratch};
use super::cuts::{Cuts, Method, Place, cycles};
use super::direct::Direct;
use super::epilogue::{self, Side, finish};
use super::matrix::{Factor, parts};
use super::micro::Target;
use super::packing::Panels;
use super::routines::Routines;
use super::singly;
use super::upcoming::Region;
use crate::Contraction;
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::cpu::tile::Frame;
use crate::cpu::{Launch, Threads};

/// Near ties go to the order that the kernel has, in which the result is usually stored.
const SWAP_PENALTY: f64 = 1.1;

thread_local! {
    static PARTIAL_SUMS: RefCell<Buffer> = RefCell::default();
}

struct Product<'a, T> {
    launch: &'a Launch<'a>,
    routines: &'a dyn Routines<T>,
    batch_axes: usize,
    /// Either operand may be on the left. SIMD lanes run along the lines of the right one, its columns.
    left: Factor<'a>,
    right: Factor<'a>,
    depth: usize,
    cuts: Cuts,
    direct: Option<Direct<'a, T>>,
}

/// The panels that a thread packed last, by the address of their matrix and their first column and step.
type LastPacked<T> = Option<([usize; 3], Panels<T>)>;

/// # Safety
/// `contraction` is the form of the launch's kernel, and sums in `T`.
pub unsafe fn run<T: Number>(
    launch: &Launch,
    threads: &Threads,
    contraction: &Contraction,
    routines: &dyn Routines<T>,
) {
    // SAFETY: as the caller promises.
    let [mut left, mut right] = unsafe { Factor::both(launch, contraction) };
    let [kept, swapped] = [(&left, &right), (&right, &left)].map(|(a, b)| cycles(routines, &a.matrix, &b.matrix));
    let in_batches = batches::cycles(routines, &left.matrix, &right.matrix).filter(|&it| it < kept.min(swapped));
    if singly::cycles::<T>(&left, &right).is_some_and(|it| it < in_batches.unwrap_or(kept.min(swapped))) {
        // SAFETY: the factors are the launch's, and this method has a cost for them.
        return unsafe { singly::run::<T>(launch, threads, contraction, &left, &right) };
    } else if in_batches.is_some() {
        // SAFETY: as above.
        return unsafe { batches::run(launch, threads, &left, &right, routines) };
    }
    if SWAP_PENALTY * swapped < kept {
        (left, right) = (right, left);
    }
    let batch_axes = contraction.batch;
    let (depth, cuts) = (left.matrix.depth.len(), Cuts::new(routines, left.matrix, right.matrix, threads.count()));
    let ends_in_registers = matches!(cuts.method, Method::Shallow | Method::Packed) && cuts.pieces == 1 && depth > 0;
    let groups = [0..batch_axes, left.axes.clone(), right.axes.clone()];
    let direct = ends_in_registers.then(|| Direct::new(launch, groups)).flatten();
    let product = Product { launch, routines, batch_axes, left, right, depth, cuts, direct };
    if cuts.pieces == 1 {
        product.run_whole(threads);
    } else {
        PARTIAL_SUMS.with_borrow_mut(|buffer| product.run_in_pieces(threads, buffer));
    }
}

impl<T: Number> Product<'_, T> {
    fn row_step(&self) -> usize {
        let spare = if self.cuts.method == Method::Sliding { CHUNK } else { 0 };
        self.cuts.block[1].next_multiple_of(CHUNK) + spare
    }

    /// The room that the sums of one block take.
    fn block_size(&self) -> usize {
        self.cuts.block[0] * self.row_step()
    }

    fn cycles_to_sum(&self) -> usize {
        // However few the rows, the right matrix takes time to fetch, and a task to set up.
        let [rows, columns] = self.cuts.block;
        ((rows + 8) * columns).saturating_mul(self.depth / self.cuts.pieces) / self.routines.lanes() + 500
    }

    fn cycles_to_finish(&self) -> usize {
        self.launch.compiled.program.cycles(self.block_size())
    }

    fn run_whole(&self, threads: &Threads) {
        threads.share(self.cuts.blocks(), self.cycles_to_sum() + self.cycles_to_finish(), |claims| {
            SCRATCH.with_borrow_mut(|scratch| {
                let (sums, mut last) = (Strided::rows(scratch.sums.reserve(self.block_size()), self.row_step()), None);
                Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                    for place in claims.map(|block| self.cuts.place(block)) {
                        let is_whole_vectors = place.columns.len().is_multiple_of(self.routines.lanes());
                        let output = self
                            .direct
                            .as_ref()
                            .filter(|_| is_whole_vectors)
                            .map(|to| to.target(place.batch, [place.rows.start, place.columns.start]));
                        // SAFETY: the sums have room for a block, and each block is claimed once.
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

    fn run_in_pieces(&self, threads: &Threads, buffer: &mut Buffer) {
        let (pieces, size) = (self.cuts.pieces, self.block_size());
        buffer.reserve::<T>(self.cuts.tasks() * size);
        let sums = |task: usize| Strided::rows(buffer.start::<T>().wrapping_add(task * size), self.row_step());
        threads.share(self.cuts.tasks(), self.cycles_to_sum(), |claims| {
            SCRATCH.with_borrow_mut(|scratch| {
                for task in claims {
                    let [start, end] = [0, 1].map(|next| self.depth * (task % pieces + next) / pieces);
                    // SAFETY: each task has its own sums.
                    unsafe {
                        self.sum(&self.cuts.place(task / pieces), start..end, (sums(task), None), scratch, &mut None)
                    };
                }
            });
        });
        threads.share(self.cuts.blocks(), self.cycles_to_finish() + pieces * size / 4, |claims| {
            Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                for block in claims {
                    let first = sums(block * pieces);
                    // SAFETY: the block's pieces are all summed, and each block is claimed once.
                    unsafe {
                        (1..pieces).for_each(|piece| add_to(first.start, sums(block * pieces + piece).start, size));
                        self.finish(frame, self.cuts.place(block), first);
                    }
                }
            });
        });
    }

    /// Sums a block over `depth`, into `sums` or else through them to the `output`.
    ///
    /// # Safety
    /// `sums` has [`Self::block_size`] elements, in rows of [`Self::row_step`].
    unsafe fn sum(
        &self,
        place: &Place,
        depth: Range<usize>,
        (sums, output): (Strided<T>, Option<Target<T>>),
        scratch: &mut Scratch,
        last: &mut LastPacked<T>,
    ) {
        let (routines, Cuts { method, slice, .. }) = (self.routines, self.cuts);
        if method == Method::Streamed || depth.is_empty() {
            // SAFETY: as the caller promises. Zero bits are zero in every type.
            unsafe { sums.start.write_bytes(0, self.block_size()) };
        }
        for steps in self.launch.interrupt.until_raised(parts(depth.clone(), slice)) {
            let left = self.left.block(place.batch, place.rows.clone(), steps.clone());
            let right = self.right.block(place.batch, place.columns.clone(), steps.clone());
            match method {
                // SAFETY: the right matrix can stream, and the caller vouches for the sums.
                Method::Streamed => unsafe {
                    right.stream(routines, left.pack_rows(routines, &mut scratch.left.packed), left.lines.len(), sums);
                },
                // SAFETY: the right matrix can slide, and the rows of the sums have a chunk to spare.
                Method::Sliding if steps.start == depth.start => unsafe { right.slide(routines, &left, scratch, sums) },
                Method::Sliding => {
                    let more = Strided { start: scratch.scores.reserve(self.block_size()), ..sums };
                    // SAFETY: as above, and both sums have room for a block.
                    unsafe {
                        right.slide(routines, &left, scratch, more);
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
                    unsafe { left.multiply(routines, &mut scratch.left, panels, &target, &later) };
                }
            }
        }
    }

    /// What a block's epilogue touches, if it `is_interpreted`, and what the next task is likely to pack first.
    fn needed_after(&self, place: &Place, is_interpreted: bool) -> Vec<Region> {
        let mut regions = Vec::new();
        if self.cuts.pieces > 1 {
            return regions;
        }
        if is_interpreted {
            regions.extend(epilogue::regions(self.launch, place.batch, &self.sides(place)));
        }
        if let Some(next) = self.cuts.after(place)
            && ((next.batch, &next.columns) != (place.batch, &place.columns) || self.cuts.slice < self.depth)
        {
            regions.extend(self.right.block(next.batch, next.columns, 0..self.depth.min(self.cuts.slice)).region());
        }
        regions
    }

    fn sides(&self, place: &Place) -> [Side; 2] {
        [self.left.side(place.rows.clone()), self.right.side(place.columns.clone())]
    }

    fn panels(&self, right: &Block, scratch: &mut Right, last: &mut LastPacked<T>) -> Panels<T> {
        let key = [right.matrix.start::<u8>().addr(), right.lines.start, right.depth.start];
        let in_place = || (self.cuts.method == Method::Shallow).then(|| right.as_panels(self.routines)).flatten();
        let ready = last.filter(|(last_key, _)| *last_key == key).map(|(_, panels)| panels).or_else(in_place);
        last.insert((key, ready.unwrap_or_else(|| right.pack_panels(self.routines, scratch)))).1
    }

    /// # Safety
    /// `sums` holds the block, which is finished only once.
    unsafe fn finish(&self, frame: &mut Frame, place: Place, sums: Strided<T>) {
        frame.seek(0..self.batch_axes, place.batch);
        // SAFETY: as the caller promises.
        unsafe { finish(self.launch, frame, self.sides(&place), sums) };
    }
}

/// # Safety
/// Both have `count` elements, which lie apart and which no other thread uses.
unsafe fn add_to<T: Number>(sums: *mut T, terms: *const T, count: usize) {
    // SAFETY: as the caller promises.
    let (sums, terms) = unsafe { (slice::from_raw_parts_mut(sums, count), slice::from_raw_parts(terms, count)) };
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.plus(*term));
}
