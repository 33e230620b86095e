//! Flash attention: the scores are computed a block at a time, and are never stored whole.
//!
//! A task takes one panel of the output's *rows*, which are queries or keys and lie along the SIMD lanes. It sums over
//! the other of the two, the *terms*. Then a softmax needs no sum across lanes, the weights are already a packed panel
//! for the next product, and the terms' operands are read in place.

mod backward;
mod dropout;
mod forward;

use std::ops::Range;
use std::slice;

use self::backward::Cotangents;
use self::dropout::Draws;
use super::blocks::{Block, Left, SCRATCH, suits_gemv};
use super::epilogue::{Side, finish};
use super::gemm::Target;
use super::matrix::Matrix;
use super::packing::Panels;
use super::prefetch::Region;
use super::softmax::{Float, SoftmaxKernel};
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::Frame;
use crate::cpu::{Interrupt, LaunchContext, Threads};
use crate::{Attention, AttentionOutput, DType, Dim, Operand};

/// The scores of this many terms against a panel stay in the L1 cache.
const TERMS_FOR_A_PANEL: usize = 96;

/// The operands of one batch.
#[derive(Clone, Copy)]
struct Head<'a, T> {
    microkernels: &'a dyn SoftmaxKernel<T>,
    output: AttentionOutput,
    query: Matrix<'a>,
    key: Matrix<'a>,
    /// The matrix's lines are the features, and its depth is the keys.
    value: Matrix<'a>,
    /// The matrix's lines are the rows, and its depth is the terms.
    mask: Option<Matrix<'a>>,
    diagonal: Option<i64>,
    scale: T,
    dropout: Option<Draws<'a>>,
    interrupt: &'a Interrupt,
}

/// # Safety
/// `attention` is the form of the launch's kernel, and sums in `T`.
pub unsafe fn run<T: Float>(
    launch: &LaunchContext,
    threads: &Threads,
    attention: &Attention,
    microkernels: &dyn SoftmaxKernel<T>,
) {
    let axes = launch.kernel().axes.len();
    // SAFETY: as the caller promises.
    let (heads, cotangents) =
        unsafe { (Head::new(launch, attention, microkernels), Cotangents::new(launch, attention)) };
    let (rows, columns) = (launch.extent(axes - 2), launch.extent(axes - 1));
    let is_plain = attention.output == AttentionOutput::Result && attention.dropout.is_none();
    let uses_gemv = is_plain && suits_gemv::<T>(rows, heads.key) && suits_gemv::<T>(rows, heads.value);
    let width = if uses_gemv { 1 } else { microkernels.panel_width().max(2 * CHUNK) };
    let panels = rows.div_ceil(width);
    let terms = if attention.output.is_by_key() { heads.query.lines.len() } else { heads.key.lines.len() };
    let cycles = (width + 8) * terms * (heads.key.depth.len() + columns + 32) / microkernels.lanes() + 500;
    threads.parallel_for(launch.points(0..axes - 2) * panels, cycles, |tasks| {
        SCRATCH.with_borrow_mut(|scratch| {
            Frame::with(launch, &launch.compiled.program, |frame| {
                for task in tasks {
                    // Under a causal mask later queries see more keys, so they go first, which balances the threads'
                    // load.
                    let (batch, first) = (task / panels, (panels - 1 - task % panels) * width);
                    let (head, own) = (heads.in_batch(batch), first..rows.min(first + width));
                    let sums = match cotangents {
                        Some(cotangents) => head.differentiate_panel(own.clone(), cotangents.in_batch(batch), scratch),
                        None if uses_gemv => head.attend_one(first, false, scratch),
                        None => head.attend_panel(own.clone(), false, scratch),
                    };
                    frame.seek(0..axes - 2, batch);
                    let sides = [
                        Side { axes: axes - 2..axes - 1, points: own },
                        Side { axes: axes - 1..axes, points: 0..columns },
                    ];
                    // SAFETY: the sums are those of these rows, which only this task has.
                    unsafe { finish(launch, frame, sides, sums) };
                }
            });
        });
    });
}

/// Reserves room for `count` values in the buffer, and returns it as a slice.
fn values<T: Float>(buffer: &mut Buffer, count: usize) -> &mut [T] {
    // SAFETY: a buffer is aligned and initialised, and any bits are a float.
    unsafe { slice::from_raw_parts_mut(buffer.reserve(count), count) }
}

/// # Safety
/// The launch's attention reads this operand with these two extents.
unsafe fn matrix<'a>(launch: &'a LaunchContext, operand: &'a Operand, sides: [&'a Dim; 2]) -> Matrix<'a> {
    let (batch, [lines, depth]) = (launch.kernel().axes.len() - 2, sides.map(slice::from_ref));
    // SAFETY: as the caller promises.
    unsafe { Matrix::new(launch, operand, batch, [(lines, batch), (depth, batch + 1)]) }
}

impl<'a, T: Float> Head<'a, T> {
    /// The operands of all batches.
    ///
    /// # Safety
    /// `attention` is the form of the launch's kernel.
    unsafe fn new(launch: &'a LaunchContext, attention: &'a Attention, microkernels: &'a dyn SoftmaxKernel<T>) -> Self {
        let Attention { output, queries, keys, depth, features, .. } = attention;
        // SAFETY: each operand gets the extents that `Attention` gives for its strides.
        let matrix = |operand, sides| unsafe { matrix(launch, operand, sides) };
        let mask = attention.mask.as_ref().map(|mask| matrix(mask, [queries, keys]));
        Self {
            microkernels,
            output: *output,
            query: matrix(&attention.query, [queries, depth]),
            key: matrix(&attention.key, [keys, depth]),
            value: matrix(&attention.value, [keys, features]).transposed(),
            mask: if output.is_by_key() { mask.map(Matrix::transposed) } else { mask },
            diagonal: attention.diagonal.map(|diagonal| diagonal.resolve(launch.numbers)),
            scale: T::from_scalar(launch.numbers[attention.scale]),
            dropout: attention.dropout.as_ref().map(|dropout| Draws::new(launch, dropout)),
            interrupt: launch.interrupt,
        }
    }

    fn in_batch(self, batch: usize) -> Self {
        let [query, key, value] = [self.query, self.key, self.value].map(|matrix| matrix.in_batch(batch));
        let (mask, dropout) = (self.mask.map(|it| it.in_batch(batch)), self.dropout.map(|it| it.in_batch(batch)));
        Self { query, key, value, mask, dropout, ..self }
    }

    /// How many keys the diagonal lets a query see.
    fn seen_by(&self, query: usize) -> usize {
        let keys = self.key.lines.len();
        self.diagonal.map_or(keys, |diagonal| diagonal.saturating_add(query as i64 + 1).clamp(0, keys as i64) as usize)
    }

    /// The first query that the diagonal lets see a key.
    fn first_to_see(&self, key: usize) -> usize {
        self.diagonal.map_or(0, |diagonal| (key as i64).saturating_sub(diagonal).max(0) as usize)
    }

    /// Packs some of a matrix's lines as `[depth, width]`, multiplied by `scale` and padded with zeros.
    fn pack(&self, matrix: Matrix, lines: Range<usize>, width: usize, scale: T, buffer: &mut Buffer) -> Panels<T> {
        assert!(lines.len() <= width);
        let (depth, columns) = (matrix.depth.len(), lines.len());
        let packed = values(buffer, depth * width);
        packed.fill(T::default());
        let to = Strided::rows(packed.as_mut_ptr(), width).transposed();
        // SAFETY: there are no more lines than `width`.
        unsafe { Block { matrix, lines, depth: 0..depth }.copy(self.microkernels, to) };
        packed.iter_mut().for_each(|x: &mut T| *x = *x * scale);
        Panels { start: packed.as_mut_ptr(), columns, row_step: width, panel_step: self.microkernels.panel_width() }
    }

    /// The dot products of some of a matrix's lines with those that [`Self::pack`] gave, as `[lines, width]`.
    ///
    /// # Safety
    /// The packed lines are as deep as the matrix, and their width is whole chunks.
    unsafe fn dots<'b>(
        &self,
        (matrix, lines): (Matrix, Range<usize>),
        packed: Panels<T>,
        (left, buffer): (&mut Left, &'b mut Buffer),
        later: &[Region],
    ) -> &'b mut [T] {
        let dots = values(buffer, lines.len() * packed.row_step);
        let target = Target::sums(Strided::rows(dots.as_mut_ptr(), packed.row_step), false);
        let block = Block { matrix, lines, depth: 0..matrix.depth.len() };
        // SAFETY: the caller vouches for the panel, and the target has a row of it for each line.
        unsafe { block.multiply(self.microkernels, left, packed, &target, later) };
        dots
    }

    /// Applies the mask, if there is one, to `scores`, which is `[terms, width]`.
    fn apply_mask(&self, scores: &mut [T], width: usize, [rows, terms]: [Range<usize>; 2], buffer: &mut Buffer) {
        let Some(matrix) = self.mask else { return };
        assert!(rows.len() <= width);
        let mask = values(buffer, terms.len() * width);
        mask.fill(T::default());
        // SAFETY: the mask has the shape of the scores.
        unsafe {
            Block { matrix, lines: rows, depth: terms }
                .copy(self.microkernels, Strided::rows(mask.as_mut_ptr(), width).transposed())
        };
        let pairs = scores.iter_mut().zip(mask);
        if matrix.dtype == DType::Bool {
            pairs.for_each(|(score, is_seen)| *score = if *is_seen == T::default() { T::HIDDEN } else { *score });
        } else {
            pairs.for_each(|(score, bias)| *score = *score + *bias);
        }
    }

    /// Applies the causal mask to `scores`, which is `[terms, width]`.
    fn hide_past_diagonal(&self, scores: &mut [T], width: usize, [rows, terms]: [Range<usize>; 2]) {
        for (term, scores) in terms.zip(scores.chunks_mut(width)) {
            let lane = |row: usize| row.clamp(rows.start, rows.end) - rows.start;
            let hidden = if self.output.is_by_key() {
                lane(self.seen_by(term))..rows.len()
            } else {
                0..lane(self.first_to_see(term))
            };
            scores[hidden].fill(T::HIDDEN);
        }
    }
}
