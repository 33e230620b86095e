//! Samples of [`Form::Attention`].

use super::builder::affine;
use super::{Builder, Sample};
use crate::AttentionOutput::{self, KeyGradient, QueryGradient, Statistics, ValueGradient};
use crate::BinaryOp::Add;
use crate::DType::{self, BF16, Bool, F16, F32, F64};
use crate::{Attention, Backward, Dim, Dropout, Form, Node, Operand, Scalar};

pub const OUTPUTS: [AttentionOutput; 5] =
    [AttentionOutput::Result, Statistics, QueryGradient, KeyGradient, ValueGradient];

/// Attention over heads that are interleaved in memory, as in a cache of keys and values.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub output: AttentionOutput,
    pub dtype: DType,
    pub heads: i64,
    pub queries: i64,
    pub keys: i64,
    pub depth: i64,
    pub features: i64,
    pub mask: Option<DType>,
    pub diagonal: Option<i64>,
    pub dropout: Option<f64>,
    /// Whether the keys and values are stored with their two axes swapped.
    pub transposed: bool,
}

impl Heads {
    /// The last `queries` positions of `keys`, each of which sees those up to itself.
    pub fn causal(heads: i64, queries: i64, keys: i64, depth: i64) -> Self {
        let (output, diagonal, mask, dropout) = (AttentionOutput::Result, Some(keys - queries), None, None);
        Self {
            output,
            dtype: F32,
            heads,
            queries,
            keys,
            depth,
            features: depth,
            mask,
            diagonal,
            dropout,
            transposed: false,
        }
    }

    pub fn sample(self) -> Sample {
        let Self { output, dtype, heads, queries, keys, depth, features, .. } = self;
        let [rows, columns] = output.sides([queries, keys, depth, features], 2);
        let mut b = Builder::new(format!("{self:?}"), Form::Map, &[heads, rows, columns]);
        let ty = dtype.computed_as();
        let query = b.operand(dtype, &[heads, queries, depth], &[depth, heads * depth, 1]);
        let [key, value] = [depth, features].map(|width| {
            let strides = if self.transposed { [keys * width, 1, keys] } else { [width, heads * width, 1] };
            b.operand(dtype, &[heads, keys, width], &strides)
        });
        let mask = self.mask.map(|dtype| b.operand(dtype, &[heads, queries, keys], &[0, keys, 1]));
        let scale = b.number(Scalar::F64(2.0 / (depth.max(1) as f64).sqrt()).cast(ty));
        // The statistics are random too: a gradient is defined for any.
        let backward = output.is_gradient().then(|| Backward {
            cotangent: b.operand(dtype, &[heads, queries, features], &[queries * features, features, 1]),
            statistics: [2, 2, 1].map(|step| b.operand(ty.dtype(), &[heads, queries, 1], &[queries * step, step, 0])),
        });
        let dropout = self.dropout.map(|probability| {
            let numbers = [Scalar::F64(probability), Scalar::I64(-7), Scalar::I64(1 << 33)];
            let [probability, seed, call] = numbers.map(|number| b.number(number));
            Dropout { first_word: affine((1 << 34) - 99, &[queries * keys]), probability, seed, call }
        });
        // Random statistics do not normalize the weights, so a gradient's terms add up.
        let magnitude = if output.is_gradient() { 4.0 * (queries.max(keys) as f64).sqrt() } else { 2.0 };
        let [queries, keys, depth, features] = [queries, keys, depth, features].map(Dim::Const);
        let (diagonal, precision) = (self.diagonal.map(Dim::Const), dtype);
        #[rustfmt::skip]
        b.set_form(Form::Attention(Box::new(Attention {
            output, queries, keys, depth, features, query, key, value, mask, backward, diagonal, scale, dropout, ty,
            precision,
        })));
        let product = b.node(Node::Product);
        let y = b.with_constant(Add, product, 0.5);
        b.store(dtype, &[columns, heads * columns, 1], y);
        b.finish(magnitude)
    }

    /// The sample with `poison` in an element of each of these keys, and of their values, in the first head.
    pub fn poisoned(self, keys: &[i64], values: &[i64], poison: f64) -> Sample {
        let mut sample = self.sample();
        let Form::Attention(attention) = &sample.kernel.form else { unreachable!("the sample attends") };
        for (Operand { input, at, .. }, rows) in [(&attention.key, keys), (&attention.value, values)] {
            for row in rows {
                let place = row * at.strides[1].resolve(&[]) + row % 2 * at.strides[2].resolve(&[]);
                self.dtype
                    .write(Scalar::F64(poison), &mut sample.inputs[*input][place as usize * self.dtype.bytes()..]);
            }
        }
        sample
    }
}

pub(super) fn all() -> Vec<Sample> {
    let (decoding, prompt) = (Heads::causal(2, 1, 150, 16), Heads::causal(2, 19, 19, 8));
    let mut samples = vec![Heads::causal(2, 1, 9, 64), Heads::causal(1, 35, 70, 5), Heads::causal(1, 3, 0, 4)];
    for shape in [decoding, prompt] {
        samples.extend([
            shape,
            Heads { mask: Some(Bool), ..shape },
            Heads { mask: Some(F32), diagonal: None, features: 3, ..shape },
            Heads { dtype: F64, transposed: true, ..shape },
            Heads { dtype: BF16, diagonal: Some(-2), ..shape },
        ]);
    }
    let at_run_time = [decoding, prompt, Heads::causal(2, 0, 5, 4)].map(|shape| shape.sample().sized_at_run_time());
    let poisoned = [Heads::causal(2, 3, 150, 16), prompt].into_iter().flat_map(|shape| {
        let masked = Heads { mask: Some(Bool), ..shape };
        let values = [5, 8, shape.keys - 1];
        [
            masked.poisoned(&[11], &values, f64::NAN),
            Heads { dtype: F16, transposed: true, diagonal: None, ..masked }.poisoned(&[], &values, f64::INFINITY),
            shape.poisoned(&[shape.keys - 1], &[shape.keys - 2], f64::NAN),
        ]
    });
    samples.into_iter().map(Heads::sample).chain(at_run_time).chain(poisoned).chain(for_training()).collect()
}

/// Each output, with and without dropout, and with keys whose NaN nobody may see.
fn for_training() -> impl Iterator<Item = Sample> {
    OUTPUTS.into_iter().flat_map(|output| {
        let heads = Heads { output, features: 3, ..Heads::causal(2, 35, 41, 5) };
        let dropped = Heads { dropout: Some(0.3), mask: Some(Bool), ..heads };
        let beyond = Heads { dtype: F64, mask: Some(F32), diagonal: Some(-3), transposed: true, ..heads };
        [dropped.sample().sized_at_run_time(), beyond.poisoned(&[33, 40], &[32, 39], f64::NAN)]
    })
}
