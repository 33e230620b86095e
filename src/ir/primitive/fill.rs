//! Tensors that are made from nothing but their type and a number.

use tl_kernels::DType;

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type};

/// `number -> tensor`, with that number, converted to the dtype, in every element.
pub struct Fill;

impl Rules for Fill {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("fill {}", operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], _: &TensorType) -> bool {
        matches!(operands, [Type::Host(kind)] if kind.is_number())
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Free)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}

/// `-> i64 tensor`, where each element is its own position along this axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Iota(pub usize);

impl Rules for Iota {
    fn text(&self, _: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("iota i{}", self.0)
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        operands.is_empty() && self.0 < result.rank() && result.dtype == DType::I64
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Free)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.apply(Self(self.0 + 1))
    }
}
