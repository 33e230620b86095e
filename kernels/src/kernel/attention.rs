//! Flash attention, forwards and backwards. The scores are never stored: each kernel computes them again.

use super::{Affine, Dim, Operand};
use crate::{DType, ScalarType};

/// One output of `softmax(scale * query · key + mask) · value`.
///
/// The kernel's last two axes are the [sides](AttentionOutput::sides) of that output, and those before them are batch
/// axes. Each operand has strides for the batch axes and then for its own two. A query that sees no key gives zeros.
/// Nothing of a key that a bool mask or the diagonal hides reaches an output, not even a NaN in it or in its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub output: AttentionOutput,
    pub queries: Dim,
    pub keys: Dim,
    /// The width of a query or a key.
    pub depth: Dim,
    /// The width of a value.
    pub features: Dim,
    /// `[queries, depth]`
    pub query: Operand,
    /// `[keys, depth]`
    pub key: Operand,
    /// `[keys, features]`
    pub value: Operand,
    /// `[queries, keys]`. A bool hides the keys where it is false; a float is added to the scores.
    pub mask: Option<Operand>,
    /// A gradient has this, and the other outputs do not.
    pub backward: Option<Backward>,
    /// Query `i` sees the keys up to and including `i + diagonal`, which may be negative.
    pub diagonal: Option<Dim>,
    /// The position of the launch's number, of type `ty`, that scales the scores.
    pub scale: usize,
    pub dropout: Option<Dropout>,
    /// F32 or F64: what the operands are converted to and summed in.
    pub ty: ScalarType,
    /// A back end may round the weights, and their gradients, to this dtype before it multiplies by them.
    pub precision: DType,
}

/// For a gradient, the *weight* of a pair is `exp(min(score - max_score, 0)) * normalizer`, and its *slope* is
/// `weight * (kept * cotangent · value - delta)`. Here `kept` is dropout's factor. Both are zero where the score is
/// hidden or `-inf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AttentionOutput {
    /// `[queries, features]`
    Result,
    /// `[queries, 2]`: each query's greatest score, and the reciprocal of its total weight relative to that. Both are
    /// zero if it sees no key. They are kept apart because a logarithm of the total would vanish beside a mask of -1e9.
    Statistics,
    /// `[queries, depth]`: `scale * Σ slope * key`, where an element of a key that is not finite counts as zero.
    QueryGradient,
    /// `[keys, depth]`: `scale * Σ slope * query`
    KeyGradient,
    /// `[keys, features]`: `Σ kept * weight * cotangent`
    ValueGradient,
}

/// What a gradient reads besides the forward pass's operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    /// `[queries, features]`: the gradient for the result.
    pub cotangent: Operand,
    /// Each is `[queries, 1]`: the two [statistics](AttentionOutput::Statistics), and `delta`, which is the dot product
    /// of the cotangent and the result.
    pub statistics: [Operand; 3],
}

/// A weight is kept, and divided by `1 - probability`, if the top 24 bits of its [random word](super::Node::RandomWord),
/// as a fraction, are at least the probability as an f32. The other weights become zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dropout {
    /// The position of each batch's first word, with a stride for each batch axis. `[queries, keys]` words follow.
    pub first_word: Affine,
    /// The positions of the launch's numbers: an f64, and two i64s.
    pub probability: usize,
    pub seed: usize,
    pub call: usize,
}

impl AttentionOutput {
    pub fn name(self) -> &'static str {
        match self {
            Self::Result => "attention",
            Self::Statistics => "attention_statistics",
            Self::QueryGradient => "attention_query_gradient",
            Self::KeyGradient => "attention_key_gradient",
            Self::ValueGradient => "attention_value_gradient",
        }
    }

    /// The output's rows and columns, given what stands for each size and for the number 2.
    pub fn sides<T>(self, [queries, keys, depth, features]: [T; 4], two: T) -> [T; 2] {
        match self {
            Self::Result => [queries, features],
            Self::Statistics => [queries, two],
            Self::QueryGradient => [queries, depth],
            Self::KeyGradient => [keys, depth],
            Self::ValueGradient => [keys, features],
        }
    }

    pub fn is_gradient(self) -> bool {
        !matches!(self, Self::Result | Self::Statistics)
    }

    /// Whether it has a row for each key, and sums over the queries.
    pub fn is_by_key(self) -> bool {
        matches!(self, Self::KeyGradient | Self::ValueGradient)
    }

    /// Whether it needs a second product for each pair, of the cotangent and the value.
    pub fn has_slopes(self) -> bool {
        matches!(self, Self::QueryGradient | Self::KeyGradient)
    }
}

impl Attention {
    pub fn sizes(&self) -> [Dim; 4] {
        [self.queries, self.keys, self.depth, self.features]
    }

    /// The kernel's last two axes.
    pub fn sides(&self) -> [Dim; 2] {
        self.output.sides(self.sizes(), Dim::Const(2))
    }

    /// Each operand, with the extents of its own two axes.
    pub fn operands(&self) -> impl Iterator<Item = (&Operand, [Dim; 2])> {
        let backward = self.backward.iter().flat_map(|it| [&it.cotangent].into_iter().chain(&it.statistics));
        [&self.query, &self.key, &self.value].into_iter().chain(&self.mask).chain(backward).zip(self.operand_sides())
    }

    /// The [operands](Self::operands), and the position of dropout's first word.
    pub fn addresses_mut(&mut self) -> (impl Iterator<Item = (&mut Operand, [Dim; 2])>, Option<&mut Affine>) {
        let (sides, Self { query, key, value, mask, backward, dropout, .. }) = (self.operand_sides(), self);
        let backward = backward.iter_mut().flat_map(|it| [&mut it.cotangent].into_iter().chain(&mut it.statistics));
        let operands = [query, key, value].into_iter().chain(mask).chain(backward);
        (operands.zip(sides), dropout.as_mut().map(|dropout| &mut dropout.first_word))
    }

    fn operand_sides(&self) -> impl Iterator<Item = [Dim; 2]> + use<> {
        let [queries, keys, depth, features] = self.sizes();
        let forward = [[queries, depth], [keys, depth], [keys, features]].into_iter();
        let mask = self.mask.is_some().then_some([queries, keys]);
        forward.chain(mask).chain([[queries, features]]).chain([[queries, Dim::Const(1)]; 3])
    }
}

impl Dropout {
    /// The least value of a word's top 24 bits that keeps its weight.
    pub fn threshold(probability: f64) -> u32 {
        (probability as f32 * (1 << 24) as f32).ceil() as u32
    }

    /// What a kept weight is multiplied by.
    pub fn gain(probability: f64) -> f64 {
        if probability < 1.0 { 1.0 / (1.0 - probability) } else { 1.0 }
    }
}
