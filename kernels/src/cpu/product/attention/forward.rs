//! Attention's result and statistics, by an online softmax. With only a few queries, a task takes one query and uses
//! matrix-vector products.
//!
//! A hidden key gets a weight of zero, but zero times a NaN or an infinity in its value is still NaN. So a task whose
//! sums are not finite runs again, and this time keeps such values away from the queries that do not see them.

use std::ops::Range;

use super::{Head, TERMS_FOR_A_PANEL, values};
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::product::blocking::even_part;
use crate::cpu::product::blocks::{Block, Scratch, ValueScratch};
use crate::cpu::product::gemm::{STRIP_ROWS, Target};
use crate::cpu::product::matrix::{Matrix, parts};
use crate::cpu::product::packing::Panels;
use crate::cpu::product::softmax::{Column, Float, OnlineSoftmax};
use crate::{AttentionOutput, DType};

const KEYS_FOR_ONE_QUERY: usize = 1024;
const MAX_PANEL_WIDTH: usize = 4 * CHUNK;

/// Selects one chunk of lanes from each row of `values`, whose rows are `width` long.
fn column<T>(values: &mut [T], width: usize, chunk: usize) -> Column<'_, T> {
    Column { chunks: values.as_chunks_mut().0.get_mut(chunk..).unwrap_or_default(), step: width / CHUNK }
}

/// The factor that normalizes a query's sums. It is zero for a query that sees no key, whose result is zero.
fn reciprocal<T: Float>(total: T) -> T {
    if total == T::default() { total } else { T::from_i64(1) / total }
}

impl<T: Float> Head<'_, T> {
    fn has_bool_mask(&self) -> bool {
        self.mask.is_some_and(|mask| mask.dtype == DType::Bool)
    }

    /// Computes attention for one query, and returns the result as `[1, features]`. With `is_retry`, it guards against
    /// hidden values that are not finite.
    pub(super) fn attend_one(&self, query: usize, is_retry: bool, scratch: &mut Scratch) -> Strided<T> {
        let (depth, features) = (self.key.depth.len(), self.value.lines.len());
        let packed = self.pack(self.query, query..query + 1, 1, self.scale, &mut scratch.right.packed);
        let packed = Strided::rows(packed.start, 0);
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

    /// Computes attention for a panel of queries, and returns their rows of the output. `is_retry` is as in
    /// [`Self::attend_one`].
    pub(super) fn attend_panel(&self, queries: Range<usize>, is_retry: bool, scratch: &mut Scratch) -> Strided<T> {
        let (depth, width) = (self.key.depth.len(), queries.len().next_multiple_of(CHUNK));
        let is_statistics = self.output == AttentionOutput::Statistics;
        let features = if is_statistics { 0 } else { self.value.lines.len() };
        let packed = self.pack(self.query, queries.clone(), width, self.scale, &mut scratch.right.packed);
        let (sums, mut softmax) =
            (values(&mut scratch.sums, features * width), [OnlineSoftmax::new(); MAX_PANEL_WIDTH / CHUNK]);
        sums.fill(T::default());
        let seen = self.seen_by(queries.end - 1);
        for keys in self.interrupt.until_raised(parts(0..seen, even_part(seen, TERMS_FOR_A_PANEL, STRIP_ROWS))) {
            let mut value = Block { matrix: self.value, lines: 0..features, depth: keys.clone() };
            let (buffers, later) = ((&mut scratch.left, &mut scratch.scores), value.region());
            // SAFETY: queries and keys have one depth.
            let scores = unsafe { self.dots((self.key, keys.clone()), packed, buffers, later.as_slice()) };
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
            if is_statistics {
                continue;
            }
            self.apply_dropout(scores, width, [queries.clone(), keys.clone()]);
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
        if is_statistics {
            let statistics = values(&mut scratch.sums, 2 * width);
            let (max_scores, normalizers) = statistics.split_at_mut(width);
            max_scores.copy_from_slice(&softmax.map(OnlineSoftmax::base).as_flattened()[..width]);
            normalizers.copy_from_slice(&softmax.map(|softmax| softmax.total.map(reciprocal)).as_flattened()[..width]);
            return Strided::rows(statistics.as_mut_ptr(), width).transposed();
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
}
