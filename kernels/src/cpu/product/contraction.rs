//! Cuts a matrix product into tasks, by the sizes of its launch.
//!
//! A task sums one block of the result over one piece of the depth. Only the sizes decide the order in which each sum
//! is added up, so results do not depend on the threads.

use std::cell::RefCell;
use std::ops::Range;

use super::blocks::{Block, Panels, SCRATCH, Scratch, can_stream};
use super::epilogue::{Side, finish};
use super::matrix::{Matrix, parts};
use super::micro::{STRIP_ROWS, Upcoming};
use super::routines::Routines;
use crate::Contraction;
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::cpu::tile::Frame;
use crate::cpu::{Launch, Threads};

/// The packed right block stays in the second cache.
const PANELS_BYTES: usize = 256 << 10;
const LONGEST_PACKED_DEPTH: usize = 1024;
/// With no more rows than this, fetching the right matrix takes about as long as multiplying by it.
const MOST_ROWS_BOUND_BY_MEMORY: usize = 48;
/// The most sums, over all pieces, that are held until the pieces are added up.
const MOST_PARTIAL_SUMS: usize = 1 << 19;

thread_local! {
    static PARTIAL_SUMS: RefCell<Buffer> = RefCell::default();
}

/// One operand, and the kernel's axes that its lines run along.
struct Factor<'a> {
    matrix: Matrix<'a>,
    axes: Range<usize>,
    lines: usize,
}

struct Product<'a, T> {
    launch: &'a Launch<'a>,
    routines: &'a dyn Routines<T>,
    batch_axes: usize,
    /// Either operand may be on the left. SIMD lanes run along the lines of the right one, its columns.
    left: Factor<'a>,
    right: Factor<'a>,
    depth: usize,
    is_streamed: bool,
}

/// The size of a task, and of the blocks that it packs.
#[derive(Clone, Copy)]
struct Cuts {
    rows: usize,
    columns: usize,
    depth: usize,
    pieces: usize,
}

/// One block of the result.
#[derive(Clone)]
struct Place {
    batch: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

/// The panels that a thread packed last: the address of their matrix, and their first column and step.
type Packed<T> = Option<((usize, usize, usize), Panels<T>)>;

pub fn run<T: Number>(launch: &Launch, threads: &Threads, contraction: &Contraction, routines: &dyn Routines<T>) {
    let (batch_axes, axes) = (contraction.batch, &launch.kernel().axes);
    if launch.points(0..axes.len()) == 0 {
        return;
    }
    let factor = |operand, own: Range<usize>| {
        let matrix = Matrix::new(
            launch,
            operand,
            batch_axes,
            [(&axes[own.clone()], own.start), (&contraction.depth, axes.len())],
        );
        Factor { matrix, axes: own, lines: matrix.lines.len() }
    };
    let first_column = batch_axes + contraction.rows;
    let (mut left, mut right) =
        (factor(&contraction.lhs, batch_axes..first_column), factor(&contraction.rhs, first_column..axes.len()));
    if cycles_per_step(routines, &right, &left) < cycles_per_step(routines, &left, &right) {
        (left, right) = (right, left);
    }
    let (depth, is_streamed) = (left.matrix.depth.len(), can_stream::<T>(left.lines, right.matrix));
    Product { launch, routines, batch_axes, left, right, depth, is_streamed }.run(threads);
}

/// Roughly what one step of the depth costs with the operands this way round.
fn cycles_per_step<T: Number>(routines: &dyn Routines<T>, left: &Factor, right: &Factor) -> f64 {
    let (rows, lanes, columns) = (left.lines as f64, routines.lanes(), right.lines as f64);
    let Matrix { lines, depth, .. } = right.matrix;
    if can_stream::<T>(left.lines, right.matrix) {
        let run = if depth.step() == 1 { depth.len() } else { lines.len() };
        // Each run ends in a sum of lanes or a few single elements.
        return rows * columns * (1.0 / lanes as f64 + 4.0 / run.max(1) as f64);
    }
    let packing = match (lines.step(), depth.step()) {
        (1, _) if lines.run_length() >= CHUNK => 0.2,
        (_, 1) if depth.run_length() >= CHUNK => 0.6,
        _ => 2.0,
    };
    // Near ties go to the order that the kernel has, in which the result is usually stored.
    let bias = if left.axes.start > right.axes.start { 1.1 } else { 1.0 };
    bias * (rows * (right.lines.div_ceil(lanes) as f64 + 0.25) + packing * columns)
}

impl<T: Number> Product<'_, T> {
    fn cuts(&self, threads: &Threads) -> Cuts {
        let (rows, columns, width) = (self.left.lines, self.right.lines, self.routines.panel_width());
        let batches = self.left.matrix.batch.len();
        let follows_rows = self.right.matrix.lines.step() == 1 && self.right.matrix.depth.step() != 1;
        let (mut cuts, least_piece) = if self.is_streamed && follows_rows {
            (Cuts { rows, columns: 4096 / rows, depth: 1024, pieces: 1 }, 128)
        } else if self.is_streamed {
            (Cuts { rows, columns: 256, depth: 1 << 14, pieces: 1 }, 1 << 14)
        } else if rows <= MOST_ROWS_BOUND_BY_MEMORY && follows_rows {
            (Cuts { rows, columns: 768, depth: 32, pieces: 1 }, 1024)
        } else {
            let depth = even_part(self.depth, LONGEST_PACKED_DEPTH, 1);
            let columns = (PANELS_BYTES / size_of::<T>() / depth / width).clamp(2, 1024 / width) * width;
            // Panels are packed once for many tasks only if they span the depth.
            (Cuts { rows: STRIP_ROWS * if depth < self.depth { 96 } else { 8 }, columns, depth, pieces: 1 }, 1024)
        };
        (cuts.rows, cuts.columns) = (even_part(rows, cuts.rows, STRIP_ROWS), even_part(columns, cuts.columns, width));
        let blocks = |cuts: Cuts| batches * rows.div_ceil(cuts.rows) * columns.div_ceil(cuts.columns);
        // Few blocks and a long depth: cut the depth. An even count suits more machines.
        let wanted = if self.depth > 64 * least_piece { 64 } else { 4 };
        let room = MOST_PARTIAL_SUMS / (batches * rows * columns);
        let pieces = (wanted / blocks(cuts)).min(self.depth / least_piece).min(room);
        cuts.pieces = if pieces > 1 { 1 << pieces.ilog2() } else { 1 };
        let narrower = threads.count().div_ceil(blocks(cuts) * cuts.pieces);
        cuts.columns = even_part(columns, cuts.columns.div_ceil(narrower), width);
        cuts
    }

    fn run(&self, threads: &Threads) {
        let cuts = self.cuts(threads);
        let [down, across] = [self.left.lines.div_ceil(cuts.rows), self.right.lines.div_ceil(cuts.columns)];
        let blocks = self.left.matrix.batch.len() * down * across;
        let place = |block: usize| {
            let part = |index: usize, size: usize, all: usize| index * size..all.min((index + 1) * size);
            let (rows, columns) = (
                part(block % down, cuts.rows, self.left.lines),
                part(block / down % across, cuts.columns, self.right.lines),
            );
            Place { batch: block / down / across, rows, columns }
        };
        let row_step = cuts.columns.next_multiple_of(CHUNK);
        let (program, block_size) = (&self.launch.compiled.program, cuts.rows * row_step);
        // However few the rows, the right matrix takes time to fetch.
        let cycles =
            (cuts.rows + 8) * cuts.columns * self.depth / self.routines.lanes() + program.cycles(block_size) + 500;
        if cuts.pieces == 1 {
            return threads.share(blocks, cycles, |claims| {
                self.with_memory(|frame, scratch| {
                    let (sums, mut packed) = (Strided::rows(scratch.sums.reserve(block_size), row_step), None);
                    for place in claims.map(place) {
                        // SAFETY: the sums have room for a block, and each block is claimed once.
                        unsafe {
                            self.sum(&place, 0..self.depth, cuts.depth, sums, scratch, &mut packed);
                            self.finish(frame, place, sums);
                        }
                    }
                });
            });
        }
        PARTIAL_SUMS.with_borrow_mut(|buffer| {
            buffer.reserve::<T>(blocks * cuts.pieces * block_size);
            let buffer = &*buffer;
            let sums = |task: usize| Strided::rows(buffer.start::<T>().wrapping_add(task * block_size), row_step);
            threads.share(blocks * cuts.pieces, cycles / cuts.pieces, |claims| {
                SCRATCH.with_borrow_mut(|scratch| {
                    for task in claims {
                        let cut = |piece: usize| self.depth * piece / cuts.pieces;
                        let depth = cut(task % cuts.pieces)..cut(task % cuts.pieces + 1);
                        // SAFETY: each task has its own sums.
                        unsafe {
                            self.sum(&place(task / cuts.pieces), depth, cuts.depth, sums(task), scratch, &mut None)
                        };
                    }
                });
            });
            threads.share(blocks, program.cycles(block_size) + cuts.pieces * block_size / 4, |claims| {
                self.with_memory(|frame, _| {
                    for block in claims {
                        let first = sums(block * cuts.pieces);
                        // SAFETY: the block's pieces are all summed, and each block is claimed once.
                        unsafe {
                            add_up(std::slice::from_raw_parts_mut(first.start, cuts.pieces * block_size), block_size);
                            self.finish(frame, place(block), first);
                        }
                    }
                });
            });
        });
    }

    fn with_memory(&self, work: impl FnOnce(&mut Frame, &mut Scratch)) {
        SCRATCH.with_borrow_mut(|scratch| {
            Frame::with(self.launch, &self.launch.compiled.program, |frame| work(frame, scratch))
        });
    }

    /// Sums a block over `depth`, `slice` steps at a time.
    ///
    /// # Safety
    /// `sums` has contiguous rows with room for whole chunks of the block's columns.
    unsafe fn sum(
        &self,
        place: &Place,
        depth: Range<usize>,
        slice: usize,
        sums: Strided<T>,
        scratch: &mut Scratch,
        packed: &mut Packed<T>,
    ) {
        let rows = place.rows.len();
        if self.is_streamed || depth.is_empty() {
            // SAFETY: these are the block's rows, and zero bits are zero in every type.
            unsafe { sums.start.write_bytes(0, rows * sums.steps[0] as usize) };
        }
        for steps in parts(depth.clone(), slice) {
            let left = Block {
                matrix: self.left.matrix.in_batch(place.batch),
                lines: place.rows.clone(),
                depth: steps.clone(),
            };
            let right = Block {
                matrix: self.right.matrix.in_batch(place.batch),
                lines: place.columns.clone(),
                depth: steps.clone(),
            };
            if self.is_streamed {
                // SAFETY: the right matrix can stream, and the caller vouches for the sums.
                unsafe { right.stream(self.routines, left.pack_rows(self.routines, &mut scratch.panels), rows, sums) };
                continue;
            }
            let key = (right.matrix.start::<u8>().addr(), place.columns.start, steps.start);
            let reused = packed.filter(|(packed_key, _)| *packed_key == key).map(|(_, panels)| panels);
            let panels = reused.unwrap_or_else(|| right.pack_panels(self.routines, &mut scratch.panels));
            *packed = Some((key, panels));
            let upcoming = if rows <= MOST_ROWS_BOUND_BY_MEMORY {
                let strips = rows.div_ceil(STRIP_ROWS) * panels.columns.div_ceil(self.routines.panel_width());
                Block { depth: steps.end..depth.end.min(steps.end + slice), ..right }.upcoming(strips * steps.len())
            } else {
                Upcoming::NONE
            };
            // SAFETY: the panels have the same depth, and the caller vouches for the sums.
            unsafe {
                left.multiply(self.routines, &mut scratch.left, panels, (sums, steps.start > depth.start), upcoming)
            };
        }
    }

    /// # Safety
    /// `sums` holds the block, which is finished only once.
    unsafe fn finish(&self, frame: &mut Frame, place: Place, sums: Strided<T>) {
        frame.seek(0..self.batch_axes, place.batch);
        let sides = [
            Side { axes: self.left.axes.clone(), points: place.rows },
            Side { axes: self.right.axes.clone(), points: place.columns },
        ];
        // SAFETY: as the caller promises.
        unsafe { finish(self.launch, frame, sides, sums) };
    }
}

/// The size that cuts `total` into the fewest parts of about `most`, evenly, in multiples of `unit`.
fn even_part(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most).max(1)).next_multiple_of(unit).min(total).max(1)
}

/// Adds every later piece to the first.
fn add_up<T: Number>(pieces: &mut [T], size: usize) {
    let (first, later) = pieces.split_at_mut(size);
    for piece in later.chunks_exact(size) {
        first.iter_mut().zip(piece).for_each(|(sum, term)| *sum = sum.plus(*term));
    }
}
