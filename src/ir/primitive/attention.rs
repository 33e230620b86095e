//! Flash attention: a softmax between two products, whose scores are never stored.

use tl_kernels::{AttentionOutput, DType, ReduceOp};
use tl_runtime::value::Kind;

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Coordinate, Size, TensorType, Term, Type, Window};

/// `operands -> one of attention's outputs`. See [`AttentionOperands`] and [`tl_kernels::Attention`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub output: AttentionOutput,
    /// Query `i` sees the keys up to `i + diagonal`.
    pub diagonal: Option<Size>,
    pub has_mask: bool,
    pub has_dropout: bool,
}

/// The operands, in order. All tensors have the same batch dimensions.
pub struct AttentionOperands<T> {
    /// `[batch..., q, d]`, `[batch..., k, d]` and `[batch..., k, f]`, of one dtype.
    pub query: T,
    pub key: T,
    pub value: T,
    /// A float.
    pub scale: T,
    /// A bool or float `[batch..., q, k]`.
    pub mask: Option<T>,
    /// The probability, and the generator's seed and call. The words are those of the weights in row-major order.
    pub dropout: Option<[T; 3]>,
    /// For a gradient, the result's cotangent `[batch..., q, f]`, and three statistics `[batch..., q]`.
    pub backward: Option<[T; 4]>,
}

impl Attention {
    /// `None` if there are too few or too many.
    pub fn operands<T: Copy>(&self, all: &[T]) -> Option<AttentionOperands<T>> {
        let (&[query, key, value, scale], rest) = all.split_first_chunk()?;
        let (mask, rest) = rest.split_at_checked(usize::from(self.has_mask))?;
        let (dropout, backward) = rest.split_at_checked(if self.has_dropout { 3 } else { 0 })?;
        (backward.len() == if self.output.is_gradient() { 4 } else { 0 }).then(|| {
            let (mask, dropout, backward) = (mask.first().copied(), dropout.try_into().ok(), backward.try_into().ok());
            AttentionOperands { query, key, value, scale, mask, dropout, backward }
        })
    }
}

impl Rules for Attention {
    fn text(&self, operands: &[String], size: &dyn Fn(&Size) -> String) -> String {
        let limit = self.diagonal.as_ref().map(|diagonal| format!(" up to diagonal {}", size(diagonal)));
        let dropout = if self.has_dropout { " with dropout" } else { "" };
        format!("{} {}{}{dropout}", self.output.name(), operands.join(", "), limit.unwrap_or_default())
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        use Type::{Host, Tensor};
        let Some(AttentionOperands { query: Tensor(query), key, value: Tensor(value), scale, mask, dropout, backward }) =
            self.operands(operands)
        else {
            return false;
        };
        let ([batch @ .., queries, depth], [.., keys, features]) = (&query.shape[..], &value.shape[..]) else {
            return false;
        };
        let is = |ty: &Type, dtype: DType, sides: &[&Size]| {
            ty.as_tensor()
                .is_some_and(|it| it.dtype == dtype && it.shape.iter().eq(batch.iter().chain(sides.iter().copied())))
        };
        let masks = |mask: &TensorType| !mask.dtype.is_integer() && mask.is_batch_of(batch, [queries, keys]);
        let (dtype, wide, two) = (query.dtype, query.dtype.computed_as().dtype(), Size::from(2));
        dtype.is_float()
            && is(key, dtype, &[keys, depth])
            && (value.dtype == dtype && value.is_batch_of(batch, [keys, features]))
            && *scale == Host(Kind::Float)
            && mask.is_none_or(|mask| mask.as_tensor().is_some_and(masks))
            && dropout.is_none_or(|numbers| numbers == [&Host(Kind::Float), &Type::INT, &Type::INT])
            && backward.is_none_or(|[cotangent, statistics @ ..]| {
                is(cotangent, dtype, &[queries, features]) && statistics.iter().all(|it| is(it, wide, &[queries]))
            })
            && result.dtype == if self.output == AttentionOutput::Statistics { wide } else { dtype }
            && result.is_batch_of(batch, self.output.sides([queries, keys, depth, features], &two))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    /// It gives the first derivative for the query, the key or the value. For a mask, and for higher derivatives, the
    /// library names a surrogate. The three gradients' common work is emitted for each, and left to CSE.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        use AttentionOutput::{KeyGradient, QueryGradient, Result, Statistics, ValueGradient};
        let (Result, Some(output)) = (self.output, [QueryGradient, KeyGradient, ValueGradient].get(at.position)) else {
            unreachable!("the library gives attention a surrogate for any other derivative")
        };
        let (mut per_query, wide) = (at.g.shape(), at.g.ty().dtype.computed_as().dtype());
        per_query.pop();
        // The statistics depend on neither the values nor dropout, so the keys stand in for the former.
        let mut operands = at.operands[..4 + usize::from(self.has_mask)].to_vec();
        operands[2] = operands[1];
        let softmax = Self { output: Statistics, has_dropout: false, ..self.clone() };
        let statistics = at.g.emitter.tensor(softmax, &operands, wide, &[&per_query[..], &[Size::from(2)]].concat());
        let [max_score, normalizer] = [0, 1].map(|column| {
            let mut window = Window::identity(per_query.len());
            window.0.push(Coordinate::fixed(Size::from(column)));
            statistics.view(window, &per_query)
        });
        let delta = (at.g.widened() * at.y.widened()).reduce(ReduceOp::Sum, &[per_query.len()]);
        let operands = [at.operands, &[at.g, max_score, normalizer, delta].map(|it| it.value)].concat();
        Cotangent::Scaled(at.x.alike(Self { output: *output, ..self.clone() }, &operands))
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}
