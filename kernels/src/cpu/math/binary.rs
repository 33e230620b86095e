//! Math functions of two numbers. Most compute in f64, whose extra digits make an f32 result exact or nearly so.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};
use std::f64::consts::LN_2;

use super::double::{self, SMALL, from_small, series, to_small};
use super::polynomial;
use crate::cpu::simd::Simd;

#[inline(always)]
pub fn pow<S: Simd>(base: f32, exponent: f32) -> f32 {
    let size = f64::from(base.abs());
    let (n, rest) = double::split_log::<S, 6>(size);
    let logarithm = f64::from(exponent) * double::with_log_limits(size, S::mul_add(n, LN_2, rest));
    // Beyond this magnitude, the f32 result is zero or infinite anyway.
    let logarithm = if logarithm.abs() > 110.0 { 110.0_f64.copysign(logarithm) } else { logarithm };
    let (power, rest) = double::split_exp::<S, 8>(logarithm);
    let size = if (exponent == 0.0) | (size == 1.0) { 1.0 } else { S::mul_add(power, rest, power) as f32 };
    let (is_whole, is_even) = (exponent.trunc() == exponent, (0.5 * exponent).trunc() == 0.5 * exponent);
    let fractional = if (base < 0.0) & (base > f32::NEG_INFINITY) { f32::NAN } else { size };
    let whole = if is_even { size } else { size.copysign(base) };
    if is_whole { whole } else { fractional }
}

#[inline(always)]
pub fn atan2<S: Simd>(y: f32, x: f32) -> f32 {
    const TERMS: [f64; 8] = series(-1.0, 3, 2, false);
    let is_steep = y.abs() > x.abs();
    let (low, high) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let of_equals = if high == 0.0 { 0.0 } else { 1.0 };
    let slope = if low == high { of_equals } else { low / high };
    let (t, turned) = if slope > SQRT_2 - 1.0 { ((slope - 1.0) / (slope + 1.0), FRAC_PI_4) } else { (slope, 0.0) };
    let angle = turned + S::mul_add(-t * t * t, polynomial::<S, _, 8>(t * t, const { narrowed(TERMS) }), t);
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    (if x.is_sign_negative() { PI - angle } else { angle }).copysign(y)
}

const fn narrowed<const TERMS: usize>(wide: [f64; TERMS]) -> [f32; TERMS] {
    let (mut terms, mut power) = ([0.0; TERMS], 0);
    while power < TERMS {
        terms[power] = wide[power] as f32;
        power += 1;
    }
    terms
}

/// Floor division, in a form that vectorises.
pub trait Divide: Copy {
    /// Whether [`Divide::divide`] is exact for these operands.
    fn is_moderate(self, divisor: Self) -> bool;
    /// The quotient and the remainder.
    fn divide(self, divisor: Self) -> (Self, Self);
}

impl Divide for f32 {
    #[inline(always)]
    fn is_moderate(self, divisor: Self) -> bool {
        (self.abs() / (1 << 24) as f32) < divisor.abs() && divisor.is_finite()
    }

    #[inline(always)]
    fn divide(self, divisor: Self) -> (Self, Self) {
        let (a, b) = (f64::from(self), f64::from(divisor));
        let quotient = (a / b).floor();
        let remainder = (a - quotient * b) as f32;
        (quotient as f32, if remainder == 0.0 { remainder.copysign(self) } else { remainder })
    }
}

impl Divide for i64 {
    #[inline(always)]
    fn is_moderate(self, divisor: Self) -> bool {
        ((self.unsigned_abs() | divisor.unsigned_abs()) < SMALL.cast_unsigned()) & (divisor != 0)
    }

    #[inline(always)]
    fn divide(self, divisor: Self) -> (Self, Self) {
        let (a, b) = (from_small(self), from_small(divisor));
        let quotient = (a / b).floor();
        (to_small(quotient), to_small(a - quotient * b))
    }
}
