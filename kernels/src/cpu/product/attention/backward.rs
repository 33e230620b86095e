//! Attention's gradients. The statistics of the softmax are given, so each block of weights stands by itself.

use std::ops::Range;

use super::{Head, TERMS_FOR_A_PANEL, matrix, values};
use crate::cpu::LaunchContext;
use crate::cpu::buffer::Buffer;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::product::blocking::even_part;
use crate::cpu::product::blocks::{Block, Scratch};
use crate::cpu::product::gemm::{STRIP_ROWS, Target};
use crate::cpu::product::matrix::{Matrix, parts};
use crate::cpu::product::packing::Panels;
use crate::cpu::product::softmax::Float;
use crate::{Attention, AttentionOutput, Backward, Dim};

/// The operands in [`Backward`]. Each has a line for each query.
#[derive(Clone, Copy)]
pub struct Cotangents<'a> {
    cotangent: Matrix<'a>,
    statistics: [Matrix<'a>; 3],
}

impl<'a> Cotangents<'a> {
    /// # Safety
    /// `attention` is the form of the launch's kernel.
    pub unsafe fn new(launch: &'a LaunchContext, attention: &'a Attention) -> Option<Self> {
        let Backward { cotangent, statistics } = attention.backward.as_ref()?;
        // SAFETY: each operand gets the extents that `Backward` gives for its strides.
        let matrix = |operand, width| unsafe { matrix(launch, operand, [&attention.queries, width]) };
        let statistics = statistics.each_ref().map(|statistic| matrix(statistic, &Dim::Const(1)));
        Some(Self { cotangent: matrix(cotangent, &attention.features), statistics })
    }

    pub fn in_batch(self, batch: usize) -> Self {
        Self { cotangent: self.cotangent.in_batch(batch), statistics: self.statistics.map(|it| it.in_batch(batch)) }
    }
}

impl<T: Float> Head<'_, T> {
    /// Computes a panel of the gradient's rows, and returns them.
    pub(super) fn differentiate_panel(
        &self,
        rows: Range<usize>,
        given: Cotangents,
        scratch: &mut Scratch,
    ) -> Strided<T> {
        let (output, width) = (self.output, rows.len().next_multiple_of(CHUNK));
        let (of_queries, of_keys) = ([self.query, given.cotangent], [self.key, self.value.transposed()]);
        let ([row_factors, row_features], [factors, features], all_terms) = match output.is_by_key() {
            true => (of_keys, of_queries, self.first_to_see(rows.start)..self.query.lines.len()),
            false => (of_queries, of_keys, 0..self.seen_by(rows.end - 1)),
        };
        let row_factors = self.pack(row_factors, rows.clone(), width, self.scale, &mut scratch.right.packed);
        let row_features = self.pack(row_features, rows.clone(), width, T::from_i64(1), &mut scratch.slopes.packed);
        let mixed = if output.has_slopes() { factors } else { features };
        let sums = values(&mut scratch.sums, mixed.depth.len() * width);
        sums.fill(T::default());
        let length = even_part(all_terms.len(), TERMS_FOR_A_PANEL, STRIP_ROWS);
        for terms in self.interrupt.until_raised(parts(all_terms, length)) {
            let block = || [rows.clone(), terms.clone()];
            let buffers = (&mut scratch.left, &mut scratch.scores);
            // SAFETY: queries and keys have one depth.
            let weights = unsafe { self.dots((factors, terms.clone()), row_factors, buffers, &[]) };
            self.apply_mask(weights, width, block(), &mut scratch.mask);
            self.hide_past_diagonal(weights, width, block());
            let scores = values(&mut scratch.values.visibility, weights.len());
            scores.copy_from_slice(weights);
            let [max_score, normalizer, delta] = given.statistics;
            self.combine(weights, block(), (max_score, &mut scratch.mask), T::sub);
            self.microkernels.exponentiate(weights);
            self.combine(weights, block(), (normalizer, &mut scratch.mask), T::mul);
            if output.has_slopes() {
                let buffers = (&mut scratch.slopes.left, &mut scratch.slopes.dots);
                // SAFETY: values and the cotangent have one width.
                let slopes = unsafe { self.dots((features, terms.clone()), row_features, buffers, &[]) };
                self.apply_dropout(slopes, width, block());
                self.combine(slopes, block(), (delta, &mut scratch.mask), T::sub);
                weights.iter_mut().zip(slopes).for_each(|(weight, slope)| *weight = *weight * *slope);
            } else {
                self.apply_dropout(weights, width, block());
            }
            let pairs = weights.iter_mut().zip(scores);
            pairs.for_each(|(weight, score)| *weight = if *score == T::HIDDEN { T::default() } else { *weight });

            let mixed = self.terms_to_mix(mixed, terms, &mut scratch.values.copy);
            let weights = Panels { start: weights.as_mut_ptr(), ..row_factors };
            let target = Target::sums(Strided::rows(sums.as_mut_ptr(), width), true);
            // SAFETY: the weights have a row for each term, and the sums have one as wide for each column.
            unsafe { mixed.multiply(self.microkernels, &mut scratch.other_left, weights, &target, &[]) };
        }
        if output.has_slopes() {
            sums.iter_mut().for_each(|sum| *sum = *sum * self.scale);
        }
        Strided::rows(sums.as_mut_ptr(), width).transposed()
    }

    /// Combines each element of `block`, which is `[terms, width]`, with its query's statistic.
    fn combine(
        &self,
        block: &mut [T],
        [rows, terms]: [Range<usize>; 2],
        (statistic, buffer): (Matrix, &mut Buffer),
        operation: impl Fn(T, T) -> T,
    ) {
        let lines = block.chunks_exact_mut(rows.len().next_multiple_of(CHUNK));
        let queries = if self.output.is_by_key() { terms } else { rows };
        let of_queries = values(buffer, queries.len());
        let to = Strided::rows(of_queries.as_mut_ptr(), 0).transposed();
        // SAFETY: there is room for one element of each query.
        unsafe { Block { matrix: statistic, lines: queries, depth: 0..1 }.copy(self.microkernels, to) };
        for (term, line) in lines.enumerate() {
            match self.output.is_by_key() {
                true => line.iter_mut().for_each(|x| *x = operation(*x, of_queries[term])),
                false => line.iter_mut().zip(&*of_queries).for_each(|(x, y)| *x = operation(*x, *y)),
            }
        }
    }

    /// A copy of the terms' lines of a matrix, as a block with a line for each column.
    fn terms_to_mix<'b>(&self, matrix: Matrix, terms: Range<usize>, buffer: &'b mut Buffer) -> Block<'b> {
        let size @ [columns, count] = [matrix.depth.len(), terms.len()];
        let copy = values::<T>(buffer, count * columns);
        let to = Strided::rows(copy.as_mut_ptr(), columns);
        // SAFETY: the copy has room for each column of each term.
        unsafe { Block { matrix, lines: terms, depth: 0..columns }.copy(self.microkernels, to) };
        if self.output == AttentionOutput::QueryGradient && !self.microkernels.are_finite(copy) {
            copy.iter_mut().filter(|x| !x.is_finite()).for_each(|x| *x = T::default());
        }
        Block { matrix: Matrix::dense(copy, size, true), lines: 0..columns, depth: 0..count }
    }
}
