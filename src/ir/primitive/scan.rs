//! Running sums, products and maxima: `[outer, length, inner] -> [outer, length, inner]`, inclusive, and not of bools.

use tl_kernels::{DType, ReduceOp, Routine, Scan};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Coordinate, Size, TensorType, Term, Type, Value, Values};

impl Rules for Scan {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("scan {} {}", self.0.name(), operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        Self::OPS.contains(&self.0)
            && matches!(operands, [Type::Tensor(source)] if source.is_like(result))
            && result.rank() == 3
            && result.dtype != DType::Bool
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        match self.0 {
            ReduceOp::Sum => Cotangent::Moved(suffix_sums(at.g)),
            ReduceOp::Prod => Cotangent::Scaled(at.in_full_precision(product_vjp)),
            _ => unreachable!("the library gathers the running maxima, to differentiate them"),
        }
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.merged()
    }
}

impl RoutineRules for Scan {
    fn lower(&self, operands: &[Value], result: &TensorType, _: &Values) -> RoutineCall {
        RoutineCall { dtype: result.dtype, extents: result.shape.clone(), inputs: operands.to_vec(), target: None }
    }
}

fn running<'e, 'a>(op: ReduceOp, terms: Term<'e, 'a>) -> Term<'e, 'a> {
    terms.alike(Routine::Scan(Scan(op)), &[terms.value])
}

/// The sum of each element and all that come after it.
fn suffix_sums<'e, 'a>(terms: Term<'e, 'a>) -> Term<'e, 'a> {
    let length = &terms.shape()[1];
    let backwards = Coordinate::slice(1, length - &Size::from(1), Size::from(-1));
    let flipped = |terms: Term<'e, 'a>| terms.along(1, backwards.clone(), length.clone());
    flipped(running(ReduceOp::Sum, flipped(terms)))
}

/// A zero cannot be divided out, so the products are taken again without it. They are all 0 after the first zero, but
/// the second zero is treated alike, since a second derivative passes through it.
fn product_vjp<'e, 'a>(x: Term<'e, 'a>, y: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    let is_zero = x.equals(0.0);
    let zeros_so_far = running(ReduceOp::Sum, is_zero.cast(DType::I64));
    [1.0, 2.0].into_iter().fold(suffix_sums(g * y) / x.unless(is_zero, 1.0), |elsewhere, count| {
        let is_this_zero = is_zero & zeros_so_far.equals(count);
        suffix_sums(g * running(ReduceOp::Prod, x.unless(is_this_zero, 1.0))).only_if(is_this_zero, elsewhere)
    })
}
