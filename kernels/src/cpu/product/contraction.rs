//! Runs the tasks of a matrix product.

use std::cell::RefCell;
use std::ops::Range;

use super::blocks::{Block, Panels, SCRATCH, Scratch};
use super::cuts::{Cuts, Method, Place, cycles_per_step};
use super::epilogue::{Side, finish};
use super::matrix::{Matrix, parts};
use super::routines::Routines;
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

/// One operand, and the kernel's axes that its lines run along.
struct Factor<'a> {
    matrix: Matrix<'a>,
    axes: Range<usize>,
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
}

/// The panels that a thread packed last, by the address of their matrix and their first column and step.
type LastPacked<T> = Option<([usize; 3], Panels<T>)>;

pub fn run<T: Number>(launch: &Launch, threads: &Threads, contraction: &Contraction, routines: &dyn Routines<T>) {
    let (batch_axes, axes) = (contraction.batch, &launch.kernel().axes);
    if launch.points(0..axes.len()) == 0 {
        return;
    }
    let factor = |operand, own: Range<usize>| {
        let sides = [(&axes[own.clone()], own.start), (&contraction.depth[..], axes.len())];
        Factor { matrix: Matrix::new(launch, operand, batch_axes, sides), axes: own }
    };
    let first_column = batch_axes + contraction.rows;
    let mut left = factor(&contraction.lhs, batch_axes..first_column);
    let mut right = factor(&contraction.rhs, first_column..axes.len());
    let cost = |left: &Factor, right: &Factor| cycles_per_step(routines, left.matrix, right.matrix);
    if SWAP_PENALTY * cost(&right, &left) < cost(&left, &right) {
        (left, right) = (right, left);
    }
    let (depth, cuts) = (left.matrix.depth.len(), Cuts::new(routines, left.matrix, right.matrix, threads.count()));
    let product = Product { launch, routines, batch_axes, left, right, depth, cuts };
    if cuts.pieces == 1 {
        product.run_whole(threads);
    } else {
        PARTIAL_SUMS.with_borrow_mut(|buffer| product.run_in_pieces(threads, buffer));
    }
}

impl<T: Number> Product<'_, T> {
    fn row_step(&self) -> usize {
        self.cuts.block[1].next_multiple_of(CHUNK)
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
                        // SAFETY: the sums have room for a block, and each block is claimed once.
                        unsafe {
                            self.sum(&place, 0..self.depth, sums, scratch, &mut last);
                            self.finish(frame, place, sums);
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
                    unsafe { self.sum(&self.cuts.place(task / pieces), start..end, sums(task), scratch, &mut None) };
                }
            });
        });
        threads.share(self.cuts.blocks(), self.cycles_to_finish() + pieces * size / 4, |claims| {
            Frame::with(self.launch, &self.launch.compiled.program, |frame| {
                for block in claims {
                    let first = sums(block * pieces);
                    // SAFETY: the block's pieces are all summed, and each block is claimed once.
                    unsafe {
                        add_up(std::slice::from_raw_parts_mut(first.start, pieces * size), size);
                        self.finish(frame, self.cuts.place(block), first);
                    }
                }
            });
        });
    }

    /// Sums a block over `depth`.
    ///
    /// # Safety
    /// `sums` has [`Self::block_size`] elements, in rows of [`Self::row_step`].
    unsafe fn sum(
        &self,
        place: &Place,
        depth: Range<usize>,
        sums: Strided<T>,
        scratch: &mut Scratch,
        last: &mut LastPacked<T>,
    ) {
        let (routines, Cuts { method, slice, .. }) = (self.routines, self.cuts);
        if method == Method::Streamed || depth.is_empty() {
            // SAFETY: as the caller promises. Zero bits are zero in every type.
            unsafe { sums.start.write_bytes(0, self.block_size()) };
        }
        for steps in parts(depth.clone(), slice) {
            let [left, right] = [(&self.left, &place.rows), (&self.right, &place.columns)].map(|(factor, lines)| {
                Block { matrix: factor.matrix.in_batch(place.batch), lines: lines.clone(), depth: steps.clone() }
            });
            if method == Method::Streamed {
                // SAFETY: the right matrix can stream, and the caller vouches for the sums.
                unsafe {
                    right.stream(routines, left.pack_rows(routines, &mut scratch.panels), left.lines.len(), sums)
                };
            } else {
                let (panels, adds) = (self.panels(&right, &mut scratch.panels, last), steps.start > depth.start);
                let next = (method == Method::Shallow)
                    .then(|| Block { depth: steps.end..depth.end.min(steps.end + slice), ..right });
                // SAFETY: the panels have the same depth, and the caller vouches for the sums.
                unsafe { left.multiply(routines, &mut scratch.left, panels, (sums, adds), next.as_ref()) };
            }
        }
    }

    fn panels(&self, right: &Block, buffer: &mut Buffer, last: &mut LastPacked<T>) -> Panels<T> {
        let key = [right.matrix.start::<u8>().addr(), right.lines.start, right.depth.start];
        let in_place = || (self.cuts.method == Method::Shallow).then(|| right.as_panels(self.routines)).flatten();
        let ready = last.filter(|(last_key, _)| *last_key == key).map(|(_, panels)| panels).or_else(in_place);
        last.insert((key, ready.unwrap_or_else(|| right.pack_panels(self.routines, buffer)))).1
    }

    /// # Safety
    /// `sums` holds the block, which is finished only once.
    unsafe fn finish(&self, frame: &mut Frame, place: Place, sums: Strided<T>) {
        frame.seek(0..self.batch_axes, place.batch);
        let rows = Side { axes: self.left.axes.clone(), points: place.rows };
        let columns = Side { axes: self.right.axes.clone(), points: place.columns };
        // SAFETY: as the caller promises.
        unsafe { finish(self.launch, frame, [rows, columns], sums) };
    }
}

/// Adds every later piece to the first.
fn add_up<T: Number>(pieces: &mut [T], size: usize) {
    let (first, later) = pieces.split_at_mut(size);
    for piece in later.chunks_exact(size) {
        first.iter_mut().zip(piece).for_each(|(sum, term)| *sum = sum.plus(*term));
    }
}
