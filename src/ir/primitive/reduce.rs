//! Sums, products and extremes over some dimensions.

use tl_kernels::{BinaryOp, DType, ReduceOp};

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type};

/// `tensor -> tensor` without these dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    pub op: ReduceOp,
    /// In ascending order.
    pub dimensions: Vec<usize>,
}

impl Rules for Reduce {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("reduce {} {} over {:?}", self.op.name(), operands[0], self.dimensions)
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let (Self { op, dimensions }, [Type::Tensor(source)]) = (self, operands) else { return false };
        let kept = source.shape.iter().enumerate().filter(|(dimension, _)| !dimensions.contains(dimension));
        op.accepts(source.dtype.computed_as())
            && dimensions.is_sorted_by(|a, b| a < b)
            && dimensions.iter().all(|dimension| *dimension < source.rank())
            && kept.map(|(_, size)| size).eq(&result.shape)
            && result.dtype == if op.gives_position() { DType::I64 } else { source.dtype }
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        match self.op {
            ReduceOp::Sum => Cotangent::Moved(at.g.spread(&self.dimensions, &at.x.shape())),
            ReduceOp::Min | ReduceOp::Max => {
                Cotangent::Moved(at.in_full_precision(|x, y, g| self.extreme_vjp(x, y, g)))
            }
            ReduceOp::Prod => Cotangent::Scaled(at.in_full_precision(|x, _, g| self.product_vjp(x, g))),
            ReduceOp::ArgMin | ReduceOp::ArgMax => Cotangent::Zero,
        }
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.apply(Self { op: self.op, dimensions: self.dimensions.iter().map(|dimension| dimension + 1).collect() })
    }
}

impl Reduce {
    /// The reduction of `terms` along the same dimensions, broadcast back to their shape.
    fn across<'e, 'a>(&self, op: ReduceOp, terms: Term<'e, 'a>) -> Term<'e, 'a> {
        terms.reduce(op, &self.dimensions).spread(&self.dimensions, &terms.shape())
    }

    /// Ties share the cotangent equally, and so do NaNs.
    fn extreme_vjp<'e, 'a>(&self, x: Term<'e, 'a>, y: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
        let [y, g] = [y, g].map(|reduced| reduced.spread(&self.dimensions, &x.shape()));
        let wins = x.equals(y) | x.binary(BinaryOp::Ne, x);
        (g / self.across(ReduceOp::Sum, wins.cast(DType::I64)).cast(x.ty().dtype)).only_if(wins, 0.0)
    }

    /// The product of the other elements, found without dividing by a zero.
    fn product_vjp<'e, 'a>(&self, x: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
        let is_zero = x.equals(0.0);
        let (nonzero, zero, count) = (x.unless(is_zero, 1.0), x.only_if(is_zero, 0.0), is_zero.cast(DType::I64));
        let other_zeros = self.across(ReduceOp::Sum, count) - count;
        // A single other zero stays a factor, although it is 0, since a second derivative passes through it.
        let other_zero = (self.across(ReduceOp::Sum, zero) - zero).only_if(other_zeros.equals(1.0), 0.0);
        let of_zeros = other_zero.unless(other_zeros.equals(0.0), 1.0);
        g.spread(&self.dimensions, &x.shape()) * (self.across(ReduceOp::Prod, nonzero) / nonzero) * of_zeros
    }
}
