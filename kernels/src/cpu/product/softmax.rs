//! The online softmax of flash attention. Scores become weights a block of keys at a time, relative to the running
//! maximum. When that maximum rises, the earlier sums are rescaled.

use std::ops::{Add, Div, Mul, Sub};

use super::microkernels::{Microkernels, MicrokernelsOf};
use crate::cpu::copy::{CHUNK, Chunk, lanes};
use crate::cpu::element::Number;
use crate::cpu::simd::{Simd, Vector};
use crate::cpu::{math, philox};

pub trait Float: Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    /// The score of a key that a query does not see.
    const HIDDEN: Self;

    /// The exponential of a number that is not positive. It may be zero where it would be subnormal.
    fn exp_of_nonpositive<S: Simd>(self) -> Self;
}

impl Float for f32 {
    const HIDDEN: Self = Self::NEG_INFINITY;

    #[inline(always)]
    fn exp_of_nonpositive<S: Simd>(self) -> Self {
        math::exp_of_nonpositive::<S>(self)
    }
}

impl Float for f64 {
    const HIDDEN: Self = Self::NEG_INFINITY;

    #[inline(always)]
    fn exp_of_nonpositive<S: Simd>(self) -> Self {
        self.exp()
    }
}

/// The running state of the softmax. Each lane is a query, or else all the lanes belong to one query.
#[derive(Clone, Copy)]
pub struct OnlineSoftmax<T> {
    maximum: Chunk<T>,
    /// The sum of the weights so far.
    pub total: Chunk<T>,
}

impl<T: Float> OnlineSoftmax<T> {
    pub fn new() -> Self {
        Self { maximum: [T::HIDDEN; CHUNK], total: [T::default(); CHUNK] }
    }

    /// The score that each lane's weights are relative to.
    pub fn base(self) -> Chunk<T> {
        self.maximum.map(|maximum| if maximum == T::HIDDEN { T::default() } else { maximum })
    }
}

/// Every `step`th chunk of a slice, from the first on.
pub struct Column<'a, T> {
    pub chunks: &'a mut [Chunk<T>],
    pub step: usize,
}

pub trait SoftmaxKernel<T: Float>: Microkernels<T> {
    /// Turns `scores` into weights in place, and rescales the `sums` of weighted values to the new maximum. Each lane
    /// is a query, unless `is_one_query` is set.
    fn update_softmax(&self, softmax: &mut OnlineSoftmax<T>, scores: Column<T>, sums: Column<T>, is_one_query: bool);

    /// Replaces each `x` by `exp(min(x, 0))`.
    fn exponentiate(&self, values: &mut [T]);

    /// The generator's words from position `first` on.
    fn random_words(&self, seed_and_call: [u64; 2], first: u64, words: &mut [u32]);
}

impl<S: Simd, V: Vector<Lane: Float>> SoftmaxKernel<V::Lane> for MicrokernelsOf<S, V> {
    fn update_softmax(
        &self,
        softmax: &mut OnlineSoftmax<V::Lane>,
        scores: Column<V::Lane>,
        sums: Column<V::Lane>,
        is_one_query: bool,
    ) {
        S::enable(
            #[inline(always)]
            || update_softmax::<S, _>(softmax, scores, sums, is_one_query),
        );
    }

    fn exponentiate(&self, values: &mut [V::Lane]) {
        let zero = V::Lane::default();
        S::enable(
            #[inline(always)]
            || {
                for x in values {
                    *x = (if *x < zero { *x } else { zero }).exp_of_nonpositive::<S>();
                }
            },
        );
    }

    fn random_words(&self, [seed, call]: [u64; 2], first: u64, words: &mut [u32]) {
        S::enable(
            #[inline(always)]
            || philox::fill(seed, call, first, words),
        );
    }
}

#[inline(always)]
fn update_softmax<S: Simd, T: Float>(
    softmax: &mut OnlineSoftmax<T>,
    scores: Column<T>,
    sums: Column<T>,
    is_one_query: bool,
) {
    // The maximum ignores a NaN score, which still reaches the result through its weight.
    let higher = |a: T, b: T| if b > a { b } else { a };
    let mut maximum = softmax.maximum;
    for chunk in scores.chunks.iter().step_by(scores.step) {
        maximum = lanes(
            #[inline(always)]
            |lane| higher(maximum[lane], chunk[lane]),
        );
    }
    if is_one_query {
        maximum = [std::hint::black_box(maximum).into_iter().fold(T::HIDDEN, higher); CHUNK];
    }
    let base = lanes(
        #[inline(always)]
        |lane| if maximum[lane] == T::HIDDEN { T::default() } else { maximum[lane] },
    );
    let mut total = [T::default(); CHUNK];
    for chunk in scores.chunks.iter_mut().step_by(scores.step) {
        let weights = lanes(
            #[inline(always)]
            |lane| (chunk[lane] - base[lane]).exp_of_nonpositive::<S>(),
        );
        (*chunk, total) = (
            weights,
            lanes(
                #[inline(always)]
                |lane| total[lane] + weights[lane],
            ),
        );
    }
    let rescale = lanes(
        #[inline(always)]
        |lane| (softmax.maximum[lane] - base[lane]).exp_of_nonpositive::<S>(),
    );
    for chunk in sums.chunks.iter_mut().step_by(sums.step) {
        *chunk = lanes(
            #[inline(always)]
            |lane| chunk[lane] * rescale[lane],
        );
    }
    *softmax = OnlineSoftmax {
        maximum,
        total: lanes(
            #[inline(always)]
            |lane| softmax.total[lane] * rescale[lane] + total[lane],
        ),
    };
}
