//! Math functions of an f32, accurate to a few ulp. They select instead of branching, so that a loop over them
//! vectorises.
//!
//! Each polynomial is a minimax fit over the range that its comment gives, lowest power first.

pub mod binary;
pub mod double;

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::f64::consts::{FRAC_1_PI, PI};

use super::element::Number;
use super::floats::Float;
use super::simd::Simd;

const FRACTION_BITS: u32 = 23;

/// [`sin`] and [`cos`] are accurate for arguments up to this magnitude.
pub const MAX_ANGLE: f32 = 1e6;

#[inline(always)]
fn polynomial<S: Simd, T: Number, const TERMS: usize>(x: T, coefficients: [T; TERMS]) -> T {
    // A long polynomial is split into its even and odd powers, which shortens the chain of dependent operations.
    if TERMS > 6 {
        return S::mul_add(
            horner::<S, T>(x.times(x), &coefficients[1..], 2),
            x,
            horner::<S, T>(x.times(x), &coefficients, 2),
        );
    }
    horner::<S, T>(x, &coefficients, 1)
}

/// Evaluates the polynomial made of every `step`th coefficient, by Horner's rule.
#[inline(always)]
fn horner<S: Simd, T: Number>(x: T, coefficients: &[T], step: usize) -> T {
    let degree = (coefficients.len() - 1) / step;
    let mut sum = coefficients[degree * step];
    for power in (0..degree).rev() {
        sum = S::mul_add(sum, x, coefficients[power * step]);
    }
    sum
}

/// Clamps `x` from above. Unlike `f32::min`, it keeps a NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(exponent.wrapping_add(127).cast_unsigned() << FRACTION_BITS)
}

/// `(n, p)` such that `e^x = 2^n * (1 + p)`.
#[inline(always)]
fn split_exp<S: Simd>(x: f32) -> (i32, f32) {
    let rounded = S::mul_add(x, LOG2_E, f32::ROUNDER);
    let n = rounded - f32::ROUNDER;
    let r = S::mul_add(n, -f32::LN_2[1], S::mul_add(n, -f32::LN_2[0], x));
    // (e^r - 1 - r) / r² for |r| <= ln 2 / 2
    let tail = polynomial::<S, _, 5>(r, [0.5, 0.166_665_43, 0.041_666_28, 0.008_366_583, 0.001_394_644_5]);
    (rounded.to_bits().wrapping_sub(f32::ROUNDER.to_bits()).cast_signed(), S::mul_add(r * r, tail, r))
}

/// `e^x - 1` where `2^n` is a normal number.
#[inline(always)]
fn moderate_expm1<S: Simd>(x: f32) -> f32 {
    let (n, p) = split_exp::<S>(x);
    S::mul_add(power_of_two(n), p, power_of_two(n) - 1.0)
}

#[inline(always)]
pub fn exp<S: Simd>(x: f32) -> f32 {
    let (n, p) = split_exp::<S>(at_most(x, 89.0));
    // The scale is applied as two factors, since a single one cannot reach the subnormals or infinity.
    let [first, second] = [power_of_two(n >> 1), power_of_two(n.wrapping_sub(n >> 1))];
    if x < -104.0 { 0.0 } else { S::mul_add(first, p, first) * second }
}

/// A cheaper [`exp`] for an `x` that is not positive. It gives zero where the result would be subnormal.
#[inline(always)]
pub fn exp_of_nonpositive<S: Simd>(x: f32) -> f32 {
    let (n, p) = split_exp::<S>(x);
    if x < -87.0 { 0.0 } else { S::mul_add(power_of_two(n), p, power_of_two(n)) }
}

#[inline(always)]
pub fn expm1<S: Simd>(x: f32) -> f32 {
    let moderate = moderate_expm1::<S>(if x < -20.0 { -20.0 } else { x }).copysign(x);
    if x > 20.0 { exp::<S>(x) } else { moderate }
}

#[inline(always)]
pub fn tanh<S: Simd>(x: f32) -> f32 {
    let grown = moderate_expm1::<S>(at_most(2.0 * x.abs(), 20.0));
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
pub fn erf<S: Simd>(x: f32) -> f32 {
    // Beyond this magnitude, erf rounds to ±1.
    const FLAT: f32 = 3.92;
    // erf(x) / x as a rational function of x², for |x| <= FLAT
    let above =
        [std::f32::consts::FRAC_2_SQRT_PI, 0.190_406_78, 0.052_748_77, 3.765_631_5e-3, 2.848_832e-4, 2.050_087e-6];
    let below = [1.0, 0.502_076_3, 0.114_109_25, 0.014_969_245_5, 1.162_539_2e-3, 3.809_173_7e-5];
    let size = x.abs() * (polynomial::<S, _, 6>(x * x, above) / polynomial::<S, _, 6>(x * x, below));
    (if x.abs() > FLAT { 1.0 } else { at_most(size, 1.0) }).copysign(x)
}

/// `(n, l)` such that `ln x = n * ln 2 + l`, where `x` is positive and finite.
#[inline(always)]
fn split_log<S: Simd>(x: f32) -> (f32, f32) {
    let (normal, scaled_by) = if x < f32::MIN_POSITIVE { (x * power_of_two(24), 24) } else { (x, 0) };
    let n = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()).cast_signed() >> FRACTION_BITS;
    let f = f32::from_bits(normal.to_bits().wrapping_sub(n.cast_unsigned() << FRACTION_BITS)) - 1.0;
    // ln(1 + f) = 2 atanh(s), and 2s = f - sf.
    let s = f / (2.0 + f);
    // (2 atanh(s) - 2s) / s³ in s², for |s| <= 0.172
    let tail = polynomial::<S, _, 3>(s * s, [0.666_667_76, 0.399_775_4, 0.298_718_57]);
    ((n - scaled_by) as f32, S::mul_add(s, S::mul_add(s * s, tail, -f), f))
}

/// Handles the special cases of a logarithm of `x`. `ordinary` is the result if `x` is positive and finite.
#[inline(always)]
fn with_log_limits(x: f32, ordinary: f32) -> f32 {
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let positive = if x == f32::INFINITY { x } else { ordinary };
    if x > 0.0 { positive } else { not_positive }
}

#[inline(always)]
pub fn log<S: Simd>(x: f32) -> f32 {
    let (n, rest) = split_log::<S>(x);
    with_log_limits(x, S::mul_add(n, f32::LN_2[0], S::mul_add(n, f32::LN_2[1], rest)))
}

#[inline(always)]
pub fn log2<S: Simd>(x: f32) -> f32 {
    let (n, rest) = split_log::<S>(x);
    with_log_limits(x, S::mul_add(rest, LOG2_E, n))
}

#[inline(always)]
pub fn log10<S: Simd>(x: f32) -> f32 {
    // The last step is done in f64, so that a power of ten gives an exact integer.
    let (n, rest) = split_log::<S>(x);
    let wide = S::mul_add(n.into(), std::f64::consts::LOG10_2, f64::from(rest) * std::f64::consts::LOG10_E);
    with_log_limits(x, wide as f32)
}

#[inline(always)]
pub fn log1p<S: Simd>(x: f32) -> f32 {
    let sum = 1.0 + x;
    let correction = (x - (sum - 1.0)) / sum;
    (log::<S>(sum) + if correction.is_finite() { correction } else { 0.0 }).copysign(x)
}

/// `sin(x + turn * π)`, where `turn` is 0 or ½.
#[inline(always)]
fn shifted_sine<S: Simd>(x: f32, turn: f64) -> f32 {
    // π as a sum of two parts. The first has few bits, so that its product with `n` is exact.
    const PI_HIGH: f64 = f64::from_bits(PI.to_bits() >> 22 << 22);
    const PI_LOW: f64 = (PI - PI_HIGH) + 1.224_646_799_147_353_2e-16;
    let rounded = S::mul_add(x.into(), FRAC_1_PI, turn) + f64::ROUNDER;
    let n = (rounded - f64::ROUNDER) - turn;
    let r = S::mul_add(n, -PI_LOW, S::mul_add(n, -PI_HIGH, x.into())) as f32;
    // (sin(r) - r) / r³ in r², for |r| <= π / 2
    let tail = polynomial::<S, _, 4>(r * r, [-0.166_666_6, 0.008_333_066_5, -1.980_958_8e-4, 2.605_744e-6]);
    let size = at_most(S::mul_add(r * r * r, tail, r).abs(), 1.0);
    f32::from_bits(size.copysign(r).to_bits() ^ ((rounded.to_bits() as u32) << 31))
}

#[inline(always)]
pub fn sin<S: Simd>(x: f32) -> f32 {
    shifted_sine::<S>(x, 0.0)
}

#[inline(always)]
pub fn cos<S: Simd>(x: f32) -> f32 {
    // The polynomial may miss 1 by an ulp, but `cos(0)` must be exactly 1.
    if x.abs() < 2e-4 { 1.0 } else { shifted_sine::<S>(x, 0.5) }
}
