//! The VJPs of elementwise operations. Where a function has no derivative, they give the value that PyTorch does.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use tl_kernels::{BinaryOp, UnaryOp};

use crate::autodiff::emit::Term;

pub fn unary<'e, 'a>(op: UnaryOp, x: Term<'e, 'a>, y: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    match op {
        UnaryOp::Neg => -g,
        UnaryOp::Abs => g.only_if(x.is_above(0.0), (-g).only_if(x.is_below(0.0), 0.0)),
        UnaryOp::Sqrt => g / (2.0 * y),
        UnaryOp::Rsqrt => -0.5 * g * (y * y * y),
        UnaryOp::Exp => g * y,
        UnaryOp::Expm1 => g * (y + 1.0),
        UnaryOp::Log => g / x,
        UnaryOp::Log1p => g / (x + 1.0),
        UnaryOp::Log2 => g / (x * LN_2),
        UnaryOp::Log10 => g / (x * LN_10),
        UnaryOp::Sin => g * x.apply(UnaryOp::Cos),
        UnaryOp::Cos => -g * x.apply(UnaryOp::Sin),
        UnaryOp::Tan => g * (1.0 + y * y),
        UnaryOp::Tanh => g * (1.0 - y * y),
        UnaryOp::Atan => g / (1.0 + x * x),
        UnaryOp::Erf => g * FRAC_2_SQRT_PI * (-(x * x)).apply(UnaryOp::Exp),
        UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round | UnaryOp::Trunc => g.zeros_like(),
        UnaryOp::Not => unreachable!("it takes no floats"),
    }
}

/// The cotangent of `a` if `is_left`, and otherwise that of `b`.
pub fn binary<'e, 'a>(
    op: BinaryOp,
    is_left: bool,
    [a, b]: [Term<'e, 'a>; 2],
    y: Term<'e, 'a>,
    g: Term<'e, 'a>,
) -> Term<'e, 'a> {
    use BinaryOp::{Add, And, Atan2, Div, Eq, FloorDiv, Le, Lt, Max, Min, Mod, Mul, Ne, Or, Pow, Shl, Shr, Sub, Xor};
    let (own, other) = if is_left { (a, b) } else { (b, a) };
    // Where `min` or `max` has equal operands, each gets half of the cotangent.
    let shared = || g.unless(a.equals(b), g * 0.5);
    match (op, is_left) {
        (Add, _) | (Sub | Mod, true) => g,
        (Sub, false) => -g,
        (Mul, _) => g * other,
        (Div, true) => g / b,
        (Div, false) => -g * (y / b),
        (FloorDiv, _) => g.zeros_like(),
        (Mod, false) => -g * a.binary(FloorDiv, b),
        // The masked-out side stays finite too, since a second derivative multiplies by it.
        (Pow, true) => (g * b * a.binary(Pow, (b - 1.0).unless(b.equals(0.0), 1.0))).unless(b.equals(0.0), 0.0),
        (Pow, false) => g * y * a.unless(a.equals(0.0) & b.is_below(0.0).apply(UnaryOp::Not), 1.0).apply(UnaryOp::Log),
        (Atan2, _) => {
            let squares = a * a + b * b;
            g * if is_left { b } else { -a } / squares.unless(squares.equals(0.0), 1.0)
        }
        (Min, _) => shared().unless(own.is_above(other), 0.0),
        (Max, _) => shared().unless(own.is_below(other), 0.0),
        (And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le, _) => unreachable!("it gives no floats"),
    }
}
