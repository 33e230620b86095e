//! Flash attention: the scores are computed a block of keys at a time, with an online softmax, and are never stored
//! whole.
//!
//! A task takes one panel of queries, which lie along the SIMD lanes. Then the softmax needs no sum across lanes, its
//! weights are already a packed panel for the second product, and keys and values are read in place. With only a few
//! queries, a task takes one query and uses matrix-vector products instead.
//!
//! A hidden key gets a weight of zero, but zero times a NaN or an infinity in its value is still NaN. So a task whose
//! sums are not finite runs again, and this time keeps such values away from the queries that do not see them.

use std::ops::Range;
use std::slice;

use super::blocking::even_part;
use super::blocks::{Block, SCRATCH, Scratch, ValueScratch, suits_gemv};
use super::epilogue::{Side, finish};
use super::gemm::{STRIP_ROWS, Target};
use super::matrix::{Matrix, parts};
use super::packing::Panels;
use super::softmax::{Column, Float, OnlineSoftmax, SoftmaxKernel};
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::tile::Frame;
use crate::cpu::{Interrupt, LaunchContext, Threads};
use crate::{Attention, DType};

/// The scores of this many keys against a panel stay in the L1 cache.
const KEYS_FOR_A_PANEL: usize = 96;
const KEYS_FOR_ONE_QUERY: usize = 1024;
const MAX_PANEL_WIDTH: usize = 4 * CHUNK;

/// The operands, for all batches or for one.
#[derive(Clone, Copy)]
struct Heads<'a, T> {
    microkernels: &'a dyn SoftmaxKernel<T>,
    query: Matrix<'a>,
    key: Matrix<'a>,
    /// The matrix's lines are the features, and its depth is the keys.
    value: Matrix<'a>,
    /// The matrix's lines are the queries, and its depth is the keys.
    mask: Option<Matrix<'a>>,
    diagonal: Option<i64>,
    scale: T,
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
    let heads = unsafe { Heads::new(launch, attention, microkernels) };
    let (queries, features) = (heads.query.lines.len(), heads.value.lines.len());
    let uses_gemv = suits_gemv::<T>(queries, heads.key) && suits_gemv::<T>(queries, heads.value);
    let width = if uses_gemv { 1 } else { microkernels.panel_width().max(2 * CHUNK) };
    let panels = queries.div_ceil(width);
    let cycles =
        (width + 8) * heads.key.lines.len() * (heads.key.depth.len() + features + 32) / microkernels.lanes() + 500;
    threads.parallel_for(launch.points(0..axes - 2) * panels, cycles, |tasks| {
        SCRATCH.with_borrow_mut(|scratch| {
            Frame::with(launch, &launch.compiled.program, |frame| {
                for task in tasks {
                    // Under a causal mask later queries see more keys, so they go first, which balances the threads'
                    // load.
                    let (batch, first) = (task / panels, (panels - 1 - task % panels) * width);
                    let (head, own) = (heads.in_batch(batch), first..queries.min(first + width));
                    let sums = if uses_gemv {
                        head.attend_one(first, false, scratch)
                    } else {
                        head.attend_panel(own.clone(), false, scratch)
                    };
                    frame.seek(0..axes - 2, batch);
                    let sides = [
                        Side { axes: axes - 2..axes - 1, points: own },
                        Side { axes: axes - 1..axes, points: 0..features },
                    ];
                    // SAFETY: the sums are those of these queries, which only this task has.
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

/// Selects one chunk of lanes from each row of `values`, whose rows are `width` long.
fn column<T>(values: &mut [T], width: usize, chunk: usize) -> Column<'_, T> {
    Column { chunks: values.as_chunks_mut().0.get_mut(chunk..).unwrap_or_default(), step: width / CHUNK }
}

/// The factor that normalizes a query's sums. It is zero for a query that sees no key, whose result is zero.
fn reciprocal<T: Float>(total: T) -> T {
    if total == T::default() { total } else { T::from_i64(1) / total }
}

impl<'a, T: Float> Heads<'a, T> {
    /// # Safety
    /// `attention` is the form of the launch's kernel.
    unsafe fn new(launch: &'a LaunchContext, attention: &'a Attention, microkernels: &'a dyn SoftmaxKernel<T>) -> Self {
        let axes = &launch.kernel().axes;
        let batch = axes.len() - 2;
        let [queries, features, keys, depth] =
            [&axes[batch], &axes[batch + 1], &attention.keys, &attention.depth].map(slice::from_ref);
        // SAFETY: each operand gets the extents that `Attention` gives for its strides.
        let view = |operand, sides| unsafe { Matrix::new(launch, operand, batch, sides) };
        let matrix = |operand, lines, depth| view(operand, [(lines, batch), (depth, batch + 1)]);
        Self {
            microkernels,
            query: matrix(&attention.query, queries, depth),
            key: matrix(&attention.key, keys, depth),
            value: view(&attention.value, [(features, batch + 1), (keys, batch)]),
            mask: attention.mask.as_ref().map(|mask| matrix(mask, queries, keys)),
            diagonal: attention.diagonal.map(|diagonal| diagonal.resolve(launch.numbers)),
            scale: T::from_scalar(launch.numbers[attention.scale]),
            interrupt: launch.interrupt,
        }
    }

    fn in_batch(self, batch: usize) -> Self {
        let [query, key, value] = [self.query, self.key, self.value].map(|matrix| matrix.in_batch(batch));
        Self { query, key, value, mask: self.mask.map(|mask| mask.in_batch(batch)), ..self }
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

    /// Packs the queries as `[depth, width]`, multiplied by the scale and padded with zeros.
    fn pack_queries(&self, queries: Range<usize>, width: usize, buffer: &mut Buffer) -> *mut T {
        assert!(queries.len() <= width);
        let depth = self.query.depth.len();
        let packed = values(buffer, depth * width);
        packed.fill(T::default());
        let to = Strided::rows(packed.as_mut_ptr(), width).transposed();
        // SAFETY: there are no more queries than `width`.
        unsafe { Block { matrix: self.query, lines: queries, depth: 0..depth }.copy(self.microkernels, to) };
        packed.iter_mut().for_each(|x: &mut T| *x = *x * self.scale);
        packed.as_mut_ptr()
    }

    /// Applies the mask, if there is one, to `scores`, which is `[keys, width]`.
    fn apply_mask(&self, scores: &mut [T], width: usize, [queries, keys]: [Range<usize>; 2], buffer: &mut Buffer) {
        let Some(matrix) = self.mask else { return };
        assert!(queries.len() <= width);
        let mask = values(buffer, keys.len() * width);
        mask.fill(T::default());
        // SAFETY: the mask has the shape of the scores.
        unsafe {
            Block { matrix, lines: queries, depth: keys }
                .copy(self.microkernels, Strided::rows(mask.as_mut_ptr(), width).transposed())
        };
        let pairs = scores.iter_mut().zip(mask);
        if matrix.dtype == DType::Bool {
            pairs.for_each(|(score, is_seen)| *score = if *is_seen == T::default() { T::HIDDEN } else { *score });
        } else {
            pairs.for_each(|(score, bias)| *score = *score + *bias);
        }
    }

    fn has_bool_mask(&self) -> bool {
        self.mask.is_some_and(|mask| mask.dtype == DType::Bool)
    }

    /// Computes attention for one query, and returns the result as `[1, features]`. With `is_retry`, it guards against
    /// hidden values that are not finite.
    fn attend_one(&self, query: usize, is_retry: bool, scratch: &mut Scratch) -> Strided<T> {
        let (depth, features) = (self.key.depth.len(), self.value.lines.len());
        let packed = Strided::rows(self.pack_queries(query..query + 1, 1, &mut scratch.right.packed), 0);
        let (sums, mut softmax) = (values(&mut scratch.sums, features.next_multiple_of(CHUNK)), OnlineSoftmax::new());
        sums.fill(T::default());
        for keys in self.interrupt.until_raised(parts(0..self.seen_by(query), KEYS_FOR_ONE_QUERY)) {
            let scores = values(&mut scratch.scores, keys.len().next_multiple_of(CHUNK));
            scores.fill(T::default());
            scores[keys.len()..].fill(T::HIDDEN);
            let key = Block { matrix: self.key, lines: keys.clone(), depth: 0..depth };
            // SAFETY: the keys suit a GEMV, and there is a score for each.
            unsafe { key.gemv(self.microkernels, packed, 1, Strided::rows(scores.as_mut_ptr(), 0)) };
            self.apply_mask(scores, 1, [query..query + 1, keys.clone()], &mut scratch.mask);
            self.microkernels.update_softmax(&mut softmax, column(scores, CHUNK, 0), column(sums, CHUNK, 0), true);
            let mut value = Block { matrix: self.value, lines: 0..features, depth: keys.clone() };
            if is_retry {
                let (weights, buffers) = (&scores[..keys.len()], (&mut scratch.values, &mut scratch.mask));
                value = self.take_non_finite(weights, sums, 1, [query..query + 1, keys], buffers);
            }
            // SAFETY: the values suit a GEMV, and there is a weight for each key and a sum for each feature.
            unsafe {
                value.gemv(
                    self.microkernels,
                    Strided::rows(scores.as_mut_ptr(), 0),
                    1,
                    Strided::rows(sums.as_mut_ptr(), 0),
                )
            };
        }
        if !is_retry && self.has_bool_mask() && !self.microkernels.are_finite(sums) {
            return self.attend_one(query, true, scratch);
        }
        let normalizer = reciprocal(softmax.total.into_iter().fold(T::default(), T::plus));
        sums.iter_mut().for_each(|sum| *sum = *sum * normalizer);
        Strided::rows(sums.as_mut_ptr(), 0)
    }

    /// Computes attention for a panel of queries, and returns the results as `[queries, features]`. `is_retry` is as in
    /// [`Self::attend_one`].
    fn attend_panel(&self, queries: Range<usize>, is_retry: bool, scratch: &mut Scratch) -> Strided<T> {
        let (depth, features, width) =
            (self.key.depth.len(), self.value.lines.len(), queries.len().next_multiple_of(CHUNK));
        let packed = Panels {
            start: self.pack_queries(queries.clone(), width, &mut scratch.right.packed),
            columns: queries.len(),
            row_step: width,
            panel_step: self.microkernels.panel_width(),
        };
        let (sums, mut softmax) =
            (values(&mut scratch.sums, features * width), [OnlineSoftmax::new(); MAX_PANEL_WIDTH / CHUNK]);
        sums.fill(T::default());
        let seen = self.seen_by(queries.end - 1);
        for keys in self.interrupt.until_raised(parts(0..seen, even_part(seen, KEYS_FOR_A_PANEL, STRIP_ROWS))) {
            let scores = values(&mut scratch.scores, keys.len() * width);
            let (key, to) = (
                Block { matrix: self.key, lines: keys.clone(), depth: 0..depth },
                Strided::rows(scores.as_mut_ptr(), width),
            );
            let mut value = Block { matrix: self.value, lines: 0..features, depth: keys.clone() };
            // SAFETY: the queries are one panel, and the scores have a row of it for each key.
            unsafe {
                key.multiply(
                    self.microkernels,
                    &mut scratch.left,
                    packed,
                    &Target::sums(to, false),
                    value.region().as_slice(),
                )
            };
            self.apply_mask(scores, width, [queries.clone(), keys.clone()], &mut scratch.mask);
            self.hide_past_diagonal(scores, width, [queries.clone(), keys.clone()]);
            for (chunk, softmax) in softmax[..width / CHUNK].iter_mut().enumerate() {
                self.microkernels.update_softmax(
                    softmax,
                    column(scores, width, chunk),
                    column(sums, width, chunk),
                    false,
                );
            }
            if is_retry {
                let buffers = (&mut scratch.values, &mut scratch.mask);
                value = self.take_non_finite(scores, sums, width, [queries.clone(), keys.clone()], buffers);
            }
            let weights = Panels { start: scores.as_mut_ptr(), ..packed };
            let target = Target::sums(Strided::rows(sums.as_mut_ptr(), width), true);
            let next = if keys.end < seen {
                self.key.region(keys.end..seen.min(keys.end + keys.len()), 0..depth)
            } else {
                self.query.region(queries.start.saturating_sub(width)..queries.start, 0..depth)
            };
            // SAFETY: the weights are one panel, and the sums have a row of it for each feature.
            unsafe { value.multiply(self.microkernels, &mut scratch.other_left, weights, &target, next.as_slice()) };
        }
        let hides_keys = self.has_bool_mask() || self.seen_by(queries.start) < seen;
        if !is_retry && hides_keys && !self.microkernels.are_finite(sums) {
            return self.attend_panel(queries, true, scratch);
        }
        let normalizers = softmax.map(|softmax| softmax.total.map(reciprocal));
        for row in sums.chunks_exact_mut(width) {
            row.iter_mut().zip(normalizers.as_flattened()).for_each(|(sum, normalizer)| *sum = *sum * *normalizer);
        }
        Strided::rows(sums.as_mut_ptr(), width).transposed()
    }

    /// Returns a copy of the keys' values that is safe to multiply by the weights: where some query does not see a key,
    /// each element that is not finite is added to the `sums` of the other queries, and is zero in the copy.
    ///
    /// `weights` is `[keys, width]` and `sums` is `[features, width]`. The copy is laid out as the values are, so its
    /// product adds in the same order, and what a hidden key holds changes no bit of the result.
    fn take_non_finite<'b>(
        &self,
        weights: &[T],
        sums: &mut [T],
        width: usize,
        [queries, keys]: [Range<usize>; 2],
        (scratch, for_mask): (&'b mut ValueScratch, &mut Buffer),
    ) -> Block<'b> {
        let visibility = values(&mut scratch.visibility, keys.len() * width);
        visibility.fill(T::default());
        if self.has_bool_mask() {
            self.apply_mask(visibility, width, [queries.clone(), keys.clone()], for_mask);
        }
        self.hide_past_diagonal(visibility, width, [queries.clone(), keys.clone()]);

        let size @ [features, count] = [self.value.lines.len(), keys.len()];
        let (copy, is_transposed) = (values::<T>(&mut scratch.copy, features * count), self.value.depth.step() != 1);
        let steps = if is_transposed { [1, features] } else { [count, 1] };
        let to = Strided { start: copy.as_mut_ptr(), steps: steps.map(usize::cast_signed) };
        // SAFETY: the copy has room for each feature of each key.
        unsafe { Block { matrix: self.value, lines: 0..features, depth: keys }.copy(self.microkernels, to) };

        for (key, (weights, visibility)) in weights.chunks(width).zip(visibility.chunks(width)).enumerate() {
            let hidden = visibility[..queries.len()].iter().filter(|lane| **lane == T::HIDDEN).count();
            for (feature, sums) in sums.chunks_mut(width).enumerate().take(if hidden > 0 { features } else { 0 }) {
                let value = &mut copy[feature * steps[0] + key * steps[1]];
                if !value.is_finite() {
                    let (value, lanes) = (std::mem::take(value), if hidden < queries.len() { width } else { 0 });
                    for lane in (0..lanes).filter(|lane| visibility[*lane] != T::HIDDEN) {
                        sums[lane] = sums[lane] + weights[lane] * value;
                    }
                }
            }
        }
        Block { matrix: Matrix::dense(copy, size, is_transposed), lines: 0..features, depth: 0..count }
    }

    /// Applies the causal mask to `scores`, which is `[keys, width]`.
    fn hide_past_diagonal(&self, scores: &mut [T], width: usize, [queries, keys]: [Range<usize>; 2]) {
        for key in keys.start.max(self.seen_by(queries.start))..keys.end {
            scores[(key - keys.start) * width..][..self.first_to_see(key) - queries.start].fill(T::HIDDEN);
        }
    }
}
