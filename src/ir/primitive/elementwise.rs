//! Operations on each element. Where one has no derivative, its rule gives the value that PyTorch does.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use tl_kernels::{BinaryOp, DType, UnaryOp};
use tl_runtime::plan::CheckKind;

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type};

/// `tensors of the result's shape, or numbers -> tensor`. A number is converted to the type that the tensors beside it
/// are computed in, without rounding to their dtype. The result is always rounded to its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    Unary(UnaryOp),
    /// An integer `FloorDiv` or `Mod` by zero is a run-time error.
    Binary(BinaryOp),
    /// `bool tensor, if true, if false`
    Select,
    /// Converts to the result's dtype.
    Cast,
    /// `bool tensor, tensor`: the second, and a run-time error of this kind where the first is false.
    Checked(CheckKind),
    /// `i64 tensor, seed: int, call: int`: the word at each position of that call of the generator, as unsigned.
    RandomWord,
}

impl Rules for Elementwise {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        let name = match self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Cast => "cast",
            Self::Checked(_) => "checked",
            Self::RandomWord => "random_word",
        };
        format!("{name} {}", operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let fits = |ty: &&Type| match ty {
            Type::Tensor(tensor) => tensor.shape == result.shape,
            Type::Host(kind) => kind.is_number(),
            Type::CacheSlot(_) | Type::Event(_) => false,
        };
        let dtypes: Vec<Option<DType>> = operands.iter().map(|ty| Some(ty.as_tensor()?.dtype)).collect();
        let all_are = |dtypes: &[Option<DType>], dtype: DType| dtypes.iter().flatten().all(|found| *found == dtype);
        operands.iter().all(fits)
            && match (*self, &dtypes[..]) {
                (Self::Cast, [Some(_)]) => true,
                (Self::Unary(op), [Some(dtype)]) => op.accepts(dtype.computed_as()) && result.dtype == *dtype,
                (Self::Binary(op), [Some(dtype), _] | [_, Some(dtype)]) => {
                    let gives = if op.is_comparison() { DType::Bool } else { *dtype };
                    op.accepts(dtype.computed_as()) && all_are(&dtypes, *dtype) && result.dtype == gives
                }
                (Self::Checked(_), [Some(DType::Bool), Some(dtype)]) => result.dtype == *dtype,
                (Self::RandomWord, [Some(DType::I64), None, None]) => result.dtype == DType::I64,
                (Self::Select, [Some(DType::Bool), _, _]) => all_are(&dtypes[1..], result.dtype),
                _ => false,
            }
    }

    fn properties(&self) -> Properties {
        use BinaryOp::{Atan2, Div, FloorDiv, Mod, Pow};
        let cost = match self {
            Self::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not) => Cost::Cheap,
            Self::Unary(_) | Self::Binary(Div | FloorDiv | Mod | Pow | Atan2) | Self::RandomWord => Cost::Moderate,
            Self::Binary(_) | Self::Select | Self::Cast | Self::Checked(_) => Cost::Cheap,
        };
        Properties { may_fail: matches!(self, Self::Binary(FloorDiv | Mod) | Self::Checked(_)), ..Properties::of(cost) }
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let g = at.g;
        match *self {
            Self::Checked(_) | Self::Binary(BinaryOp::Add) => Cotangent::Moved(g),
            Self::Binary(BinaryOp::Sub) if at.position == 0 => Cotangent::Moved(g),
            Self::Unary(UnaryOp::Neg) | Self::Binary(BinaryOp::Sub) => Cotangent::Moved(-g),
            Self::RandomWord => Cotangent::Zero,
            Self::Cast => Cotangent::Moved(g.cast(at.x.ty().dtype)),
            Self::Select if at.position == 1 => Cotangent::Moved(g.only_if(at.operand(0), 0.0)),
            Self::Select => Cotangent::Moved(g.unless(at.operand(0), 0.0)),
            Self::Unary(op) => Cotangent::Scaled(at.in_full_precision(|x, y, g| unary(op, x, y, g))),
            Self::Binary(op) => Cotangent::Scaled(at.in_full_precision(|_, y, g| {
                let [a, b] = [0, 1].map(|side| g.emitter.as_tensor(at.operands[side], &y.ty()).widened());
                binary(op, at.position == 0, [a, b], y, g)
            })),
        }
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}

fn unary<'e, 'a>(op: UnaryOp, x: Term<'e, 'a>, y: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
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
        UnaryOp::Erfc => -unary(UnaryOp::Erf, x, y, g),
        UnaryOp::Lgamma => unreachable!("the library gives it `digamma` as its derivative"),
        UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round | UnaryOp::Trunc => g.zeros_like(),
        UnaryOp::Not => unreachable!("it takes no floats"),
    }
}

/// The cotangent of `a` if `is_left`, and otherwise that of `b`.
fn binary<'e, 'a>(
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
