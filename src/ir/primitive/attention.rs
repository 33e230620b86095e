//! Flash attention: a softmax between two products, whose scores are never stored.

use tl_runtime::value::Kind;

use super::{Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Type};

/// `[batch..., q, d], [batch..., k, d], [batch..., k, f], scale: float -> [batch..., q, f]`, and optionally a fifth
/// operand, a bool or float mask `[batch..., q, k]`. See [`tl_kernels::Attention`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// Query `i` sees the keys up to `i + diagonal`.
    pub diagonal: Option<Size>,
}

impl Rules for Attention {
    fn text(&self, operands: &[String], size: &dyn Fn(&Size) -> String) -> String {
        let limit = self.diagonal.as_ref().map(|diagonal| format!(" up to diagonal {}", size(diagonal)));
        format!("attention {}{}", operands.join(", "), limit.unwrap_or_default())
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        use Type::{Host, Tensor};
        let [Tensor(query), Tensor(key), Tensor(value), Host(Kind::Float), mask @ ..] = operands else { return false };
        let ([batch @ .., queries, features], [.., keys, depth]) = (&result.shape[..], &key.shape[..]) else {
            return false;
        };
        let masks = |mask: &TensorType| !mask.dtype.is_integer() && mask.is_batch_of(batch, [queries, keys]);
        result.dtype.is_float()
            && [query, key, value].iter().all(|operand| operand.dtype == result.dtype)
            && query.is_batch_of(batch, [queries, depth])
            && key.is_batch_of(batch, [keys, depth])
            && value.is_batch_of(batch, [keys, features])
            && mask.len() <= 1
            && mask.iter().all(|mask| mask.as_tensor().is_some_and(masks))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        unreachable!("the library gives attention a surrogate, which takes its gradient")
    }
}
