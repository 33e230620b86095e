//! The VJPs of reductions and scans. Those of products never divide by a zero.

use tl_kernels::{BinaryOp, DType, ReduceOp};

use crate::autodiff::emit::Term;
use crate::ir::{Coordinate, Op, Size};

pub fn reduce<'e, 'a>(
    op: ReduceOp,
    dimensions: &[usize],
    x: Term<'e, 'a>,
    y: Term<'e, 'a>,
    g: Term<'e, 'a>,
) -> Term<'e, 'a> {
    let spread = |reduced: Term<'e, 'a>| reduced.spread(dimensions, &x.shape());
    let total = |terms: Term<'e, 'a>| spread(terms.reduce(ReduceOp::Sum, dimensions));
    match op {
        ReduceOp::Sum => spread(g),
        // Elements that tie for the extreme share the cotangent equally, and so do NaNs.
        ReduceOp::Min | ReduceOp::Max => {
            let wins = x.equals(spread(y)) | x.binary(BinaryOp::Ne, x);
            (spread(g) / total(wins.cast(DType::I64)).cast(x.ty().dtype)).only_if(wins, 0.0)
        }
        ReduceOp::Prod => {
            let is_zero = x.equals(0.0);
            let (nonzero, zero, count) = (x.unless(is_zero, 1.0), x.only_if(is_zero, 0.0), is_zero.cast(DType::I64));
            let other_zeros = total(count) - count;
            // If exactly one other element is zero, it stays a factor, so that a second derivative passes through it.
            let of_zeros =
                (total(zero) - zero).only_if(other_zeros.equals(1.0), 0.0).unless(other_zeros.equals(0.0), 1.0);
            spread(g) * (spread(nonzero.reduce(ReduceOp::Prod, dimensions)) / nonzero) * of_zeros
        }
        ReduceOp::ArgMin | ReduceOp::ArgMax => unreachable!("it gives no floats"),
    }
}

pub fn scan<'e, 'a>(op: ReduceOp, dimension: usize, x: Term<'e, 'a>, y: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    let length = &x.shape()[dimension];
    let flipped = |terms: Term<'e, 'a>| {
        terms.along(dimension, Coordinate::slice(dimension, length - &Size::from(1), Size::from(-1)), length.clone())
    };
    let running = |op, terms: Term<'e, 'a>| terms.alike(Op::Scan(op, dimension), &[terms.value]);
    let sum_from_here = |terms| flipped(running(ReduceOp::Sum, flipped(terms)));
    if op == ReduceOp::Sum {
        return sum_from_here(g);
    }
    // A zero cannot be divided out, so the products are taken again with a one in its place. The second zero's
    // cotangent is always 0, but it is computed in the same way, because a second derivative needs it.
    let is_zero = x.equals(0.0);
    let zeros_so_far = running(ReduceOp::Sum, is_zero.cast(DType::I64));
    [1.0, 2.0].into_iter().fold(sum_from_here(g * y) / x.unless(is_zero, 1.0), |elsewhere, count| {
        let is_this_zero = is_zero & zeros_so_far.equals(count);
        sum_from_here(g * running(ReduceOp::Prod, x.unless(is_this_zero, 1.0))).only_if(is_this_zero, elsewhere)
    })
}
