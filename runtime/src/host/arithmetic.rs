//! Python's arithmetic on bools, 64-bit ints and floats.
//!
//! An int that overflows is an error. A float function outside its domain gives NaN or infinity, as it does on a tensor.

use std::cmp::Ordering;

use tl_kernels::{Scalar, UnaryOp as Elementwise};

use crate::value::HostValue::{Bool, Float, Int, Str};
use crate::value::{HostError, HostValue, Kind, truncated};

/// An operation on one number. Except for `Not`, a bool counts as the int 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// A kernel's elementwise operation, on one number. Here its `Not` is `~` on ints, and rounding gives an int.
    Element(Elementwise),
    /// On bools.
    Not,
    ToFloat,
    IsNan,
    IsInf,
}

named_operations! {
    /// An operation on two numbers. Mixed operands promote from bool to int to float.
    BinaryOp {
        Add "add", Sub "sub", Mul "mul",
        /// `/`, which gives a float.
        Div "div",
        FloorDiv "floor_div", Mod "mod", Pow "pow",
        /// NaN wins, here and in `Max`.
        Min "min",
        Max "max", Atan2 "atan2",
        BitAnd "bit_and", BitOr "bit_or", BitXor "bit_xor", Shl "shl", Shr "shr",
        /// On bools, as is `Or`. Both operands are already computed.
        And "and",
        Or "or",
        Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge",
    }
}

/// A result, or `None` if the operation does not apply to such operands.
type Outcome = Result<Option<HostValue>, HostError>;

impl UnaryOp {
    pub const NEG: Self = Self::Element(Elementwise::Neg);
    const ABS: Self = Self::Element(Elementwise::Abs);
    pub const INVERT: Self = Self::Element(Elementwise::Not);

    pub fn all() -> impl Iterator<Item = Self> {
        Elementwise::ALL.iter().copied().map(Self::Element).chain([Self::Not, Self::ToFloat, Self::IsNan, Self::IsInf])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::INVERT => "invert",
            Self::Element(op) => op.name(),
            Self::Not => "not",
            Self::ToFloat => "float",
            Self::IsNan => "isnan",
            Self::IsInf => "isinf",
        }
    }

    pub(super) fn may_fail(self) -> bool {
        matches!(self, Self::NEG | Self::ABS) || self.rounds()
    }

    fn rounds(self) -> bool {
        use Elementwise::{Ceil, Floor, Round, Trunc};
        matches!(self, Self::Element(Trunc | Floor | Ceil | Round))
    }

    pub(super) fn result_kind(self, operand: Kind) -> Option<Kind> {
        match self {
            _ if !operand.is_number() => None,
            Self::NEG | Self::ABS => Some(operand.max(Kind::Int)),
            Self::INVERT => (operand <= Kind::Int).then_some(Kind::Int),
            Self::Not => (operand == Kind::Bool).then_some(Kind::Bool),
            Self::IsNan | Self::IsInf => Some(Kind::Bool),
            _ if self.rounds() => Some(Kind::Int),
            _ => Some(Kind::Float),
        }
    }

    pub(crate) fn apply(self, operand: &HostValue) -> Outcome {
        let negated = |x: i64| x.checked_neg().ok_or_else(|| overflow(format!("-({x})")));
        Ok(Some(match (self, operand.as_int()) {
            (Self::Not, Some(x)) if matches!(operand, Bool(_)) => Bool(x == 0),
            (Self::NEG, Some(x)) => Int(negated(x)?),
            (Self::ABS, Some(x)) => Int(if x < 0 { negated(x)? } else { x }),
            (Self::INVERT, Some(x)) => Int(!x),
            (_, Some(x)) if self.rounds() => Int(x),
            _ => return operand.as_float().map_or(Ok(None), |x| self.on_float(x)),
        }))
    }

    fn on_float(self, x: f64) -> Outcome {
        let not_whole = || HostError::new(format!("{} cannot be converted to an int", Float(x)));
        Ok(match self {
            Self::Not => None,
            Self::ToFloat => Some(Float(x)),
            Self::IsNan => Some(Bool(x.is_nan())),
            Self::IsInf => Some(Bool(x.is_infinite())),
            Self::Element(op) => match op.apply(Scalar::F64(x)) {
                Some(Scalar::F64(y)) if self.rounds() => Some(Int(truncated(y).ok_or_else(not_whole)?)),
                Some(Scalar::F64(y)) => Some(Float(y)),
                _ => None,
            },
        })
    }
}

impl BinaryOp {
    pub(super) fn may_fail(self) -> bool {
        use BinaryOp::{Add, Div, FloorDiv, Mod, Mul, Pow, Shl, Shr, Sub};
        matches!(self, Add | Sub | Mul | Div | FloorDiv | Mod | Pow | Shl | Shr)
    }

    pub(super) fn result_kind(self, left: Kind, right: Kind) -> Option<Kind> {
        let common = left.common(right)?;
        match self {
            Self::Eq | Self::Ne => Some(Kind::Bool),
            _ if !common.is_number() => None,
            Self::Add | Self::Sub | Self::Mul | Self::FloorDiv | Self::Mod | Self::Pow => Some(common.max(Kind::Int)),
            Self::Div | Self::Atan2 => Some(Kind::Float),
            Self::Min | Self::Max => Some(common),
            Self::BitAnd | Self::BitOr | Self::BitXor => (common <= Kind::Int).then_some(common),
            Self::Shl | Self::Shr => (common <= Kind::Int).then_some(Kind::Int),
            Self::And | Self::Or => (common == Kind::Bool).then_some(Kind::Bool),
            Self::Lt | Self::Le | Self::Gt | Self::Ge => Some(Kind::Bool),
        }
    }

    pub(crate) fn apply(self, left: &HostValue, right: &HostValue) -> Outcome {
        match (self, left, right) {
            (_, Int(a), Int(b)) => self.on_ints(*a, *b),
            (Self::And | Self::BitAnd | Self::Min, Bool(a), Bool(b)) => Ok(Some(Bool(a & b))),
            (Self::Or | Self::BitOr | Self::Max, Bool(a), Bool(b)) => Ok(Some(Bool(a | b))),
            (Self::BitXor, Bool(a), Bool(b)) => Ok(Some(Bool(a ^ b))),
            (Self::Eq | Self::Ne, Str(a), Str(b)) => Ok(self.compare(Some(a.cmp(b)))),
            (Self::Eq | Self::Ne, HostValue::Strings(a), HostValue::Strings(b)) => {
                Ok(Some(Bool((a == b) == (self == Self::Eq))))
            }
            _ => match (left.as_int(), right.as_int(), left.as_float().zip(right.as_float())) {
                (Some(a), Some(b), _) => self.on_ints(a, b),
                (.., Some((a, b))) => self.on_floats(a, b, || exact_order(left, right)),
                _ => Ok(None),
            },
        }
    }

    /// The result of a comparison of operands in this order. `None` for any other operation.
    fn compare(self, order: Option<Ordering>) -> Option<HostValue> {
        Some(Bool(match self {
            Self::Eq => order.is_some_and(Ordering::is_eq),
            Self::Ne => order.is_none_or(Ordering::is_ne),
            Self::Lt => order.is_some_and(Ordering::is_lt),
            Self::Le => order.is_some_and(Ordering::is_le),
            Self::Gt => order.is_some_and(Ordering::is_gt),
            Self::Ge => order.is_some_and(Ordering::is_ge),
            _ => return None,
        }))
    }

    fn on_ints(self, a: i64, b: i64) -> Outcome {
        let checked = |result: Option<i64>, symbol: &str| result.ok_or_else(|| overflow(format!("{a} {symbol} {b}")));
        // Rust's quotient rounds towards zero and Python's down, so they differ when this holds.
        let rounded_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        Ok(Some(Int(match self {
            Self::Div | Self::FloorDiv | Self::Mod if b == 0 => return Err(division_by_zero()),
            Self::Shl | Self::Shr if b < 0 => return Err(HostError::new(format!("cannot shift by {b} bits"))),
            Self::Pow if b < 0 => {
                return Err(HostError::new(format!("an int cannot be raised to the negative power {b}"))
                    .with_help(format!("make the base a float, as in `2.0 ** {b}`")));
            }
            Self::Div => return Ok(Some(Float(true_quotient(a, b)))),
            Self::Atan2 => return Ok(Some(Float((a as f64).atan2(b as f64)))),
            Self::Add => checked(a.checked_add(b), "+")?,
            Self::Sub => checked(a.checked_sub(b), "-")?,
            Self::Mul => checked(a.checked_mul(b), "*")?,
            Self::FloorDiv => checked(a.checked_div(b), "//")? - i64::from(rounded_up()),
            Self::Mod => a.wrapping_rem(b) + if rounded_up() { b } else { 0 },
            // Past 64 only the parity of the power matters: 0, 1 and -1 repeat, and all else overflows.
            Self::Pow => checked(a.checked_pow(b.min(64 + b % 2) as u32), "**")?,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::BitAnd => a & b,
            Self::BitOr => a | b,
            Self::BitXor => a ^ b,
            Self::Shl => checked((i128::from(a) << b.min(64)).try_into().ok(), "<<")?,
            Self::Shr => a >> b.min(63),
            _ => return Ok(self.compare(Some(a.cmp(&b)))),
        })))
    }

    fn on_floats(self, a: f64, b: f64, order: impl FnOnce() -> Option<Ordering>) -> Outcome {
        Ok(Some(Float(match self {
            Self::Div | Self::FloorDiv | Self::Mod if b == 0.0 => return Err(division_by_zero()),
            Self::Pow if a == 0.0 && b < 0.0 && b.is_finite() => return Err(division_by_zero()),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::FloorDiv => floored_division(a, b).0,
            Self::Mod => floored_division(a, b).1,
            Self::Pow => a.powf(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Atan2 => a.atan2(b),
            _ => return Ok(self.compare(order())),
        })))
    }
}

/// Orders two numbers without losing the low bits of a large int.
fn exact_order(left: &HostValue, right: &HostValue) -> Option<Ordering> {
    let (a, b) = (left.as_float()?, right.as_float()?);
    let whole = |number: &HostValue, nearest: f64| number.as_int().map_or(nearest as i128, i128::from);
    Some(a.partial_cmp(&b)?.then_with(|| whole(left, a).cmp(&whole(right, b))))
}

/// `a / b`, rounded once even where the ints are too large for floats.
fn true_quotient(a: i64, b: i64) -> f64 {
    let (numerator, denominator) = (u128::from(a.unsigned_abs()), u128::from(b.unsigned_abs()));
    if a == 0 || numerator.max(denominator) <= 1 << f64::MANTISSA_DIGITS {
        return a as f64 / b as f64;
    }
    let shift = numerator.leading_zeros();
    let scaled = numerator << shift;
    // The quotient has 64 bits or more, so its lowest can stand for the remainder and break a tie.
    let quotient = (scaled / denominator) | u128::from(!scaled.is_multiple_of(denominator));
    let magnitude = quotient as f64 / (1u128 << shift) as f64;
    if (a < 0) == (b < 0) { magnitude } else { -magnitude }
}

/// `a // b` and `a % b`. The quotient comes from the exact remainder, so `1 // 0.1` is 9.
fn floored_division(a: f64, b: f64) -> (f64, f64) {
    let mut remainder = a % b;
    let mut quotient = (a - remainder) / b;
    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) {
        remainder += b;
        quotient -= 1.0;
    }
    let nearest = quotient.floor() + f64::from(quotient - quotient.floor() > 0.5);
    (nearest.copysign(a / b), remainder.copysign(b))
}

fn overflow(expression: String) -> HostError {
    HostError::new(format!("integer overflow: {expression} does not fit in 64 bits"))
        .with_help("`float(x)` gives a float, which has a wider range")
}

fn division_by_zero() -> HostError {
    HostError::new("division by zero")
}
