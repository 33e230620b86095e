//! Dropout of attention's weights.

use std::ops::Range;

use super::Head;
use crate::cpu::LaunchContext;
use crate::cpu::product::matrix::{Axes, parts};
use crate::cpu::product::softmax::Float;
use crate::{Dropout, Scalar};

const WORDS_AT_ONCE: usize = 128;

/// The random words of one call of the generator, and which of them keep a weight.
#[derive(Clone, Copy)]
pub struct Draws<'a> {
    first_word: i64,
    batch: Axes<'a>,
    seed_and_call: [u64; 2],
    probability: f64,
}

impl<'a> Draws<'a> {
    pub fn new(launch: &'a LaunchContext, Dropout { first_word, probability, seed, call }: &'a Dropout) -> Self {
        let (numbers, axes) = (launch.numbers, &launch.kernel().axes);
        Self {
            first_word: first_word.offset.resolve(numbers),
            batch: Axes::new(&axes[..axes.len() - 2], &first_word.strides, numbers),
            seed_and_call: [seed, call].map(|number| numbers[*number].bits()),
            probability: f64::from_bits(numbers[*probability].bits()),
        }
    }

    pub fn in_batch(self, batch: usize) -> Self {
        Self { first_word: self.first_word.wrapping_add(self.batch.offset(batch) as i64), ..self }
    }
}

impl<T: Float> Head<'_, T> {
    /// Multiplies `block`, which is `[terms, width]`, by dropout's factors, if there are any.
    pub(super) fn apply_dropout(&self, block: &mut [T], width: usize, [rows, terms]: [Range<usize>; 2]) {
        let Some(Draws { first_word, seed_and_call, probability, .. }) = self.dropout else { return };
        let threshold = Dropout::threshold(probability);
        let factors =
            [0.0, Dropout::gain(probability)].map(|it| T::from_scalar(Scalar::F64(it).cast(T::DTYPE.computed_as())));
        let (queries, keys, [query_step, key_step]) =
            if self.output.is_by_key() { (terms, rows, [width, 1]) } else { (rows, terms, [1, width]) };
        let mut words = [0; WORDS_AT_ONCE];
        for (lane, query) in queries.enumerate() {
            for part in parts(keys.clone(), WORDS_AT_ONCE) {
                let position =
                    first_word.cast_unsigned().wrapping_add((query * self.key.lines.len() + part.start) as u64);
                self.microkernels.random_words(seed_and_call, position, &mut words[..part.len()]);
                for (key, word) in part.zip(words) {
                    let x = &mut block[lane * query_step + (key - keys.start) * key_step];
                    *x = *x * factors[usize::from(word >> 8 >= threshold)];
                }
            }
        }
    }
}
