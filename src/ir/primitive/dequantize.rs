//! Quantized weights as floats. A product reads them through this without storing them.

use tl_kernels::{DType, Quantization, ReduceOp};

use super::{Batch, Cost, Cotangent, Primitive, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type};

/// `codes [..., bytes], scales [..., groups] -> f32[..., 32 * groups]`. See [`Quantization`].
pub struct Dequantize;

impl Rules for Dequantize {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("dequantize {}", operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(codes), Type::Tensor(scales)] = operands else { return false };
        let (Some(quantization), [rows @ .., groups]) = (Quantization::of(codes.dtype), &scales.shape[..]) else {
            return false;
        };
        let shape = |for_each_group: usize| [rows, &[groups * &Size::from(for_each_group as i64)]].concat();
        scales.dtype.is_float()
            && codes.shape == shape(quantization.group_bytes())
            && (result.dtype, &result.shape) == (DType::F32, &shape(Quantization::GROUP))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Free)
    }

    /// Only the scales have one.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let TensorType { dtype, shape, .. } = at.x.ty();
        let ones = at.x.emitter.full(1.0, dtype, &shape);
        let terms = at.g * at.g.alike(Primitive::Dequantize, &[at.operands[0], ones.value]);
        let by_group = terms.reshape(&[&shape[..], &[Size::from(Quantization::GROUP as i64)]].concat());
        Cotangent::Scaled(by_group.reduce(ReduceOp::Sum, &[shape.len()]).cast(dtype))
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}
