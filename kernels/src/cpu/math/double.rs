//! Math functions of an f64, written without branches like those of an f32. Each polynomial is a truncated Taylor
//! series.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LOG2_E};

use super::polynomial;
use crate::cpu::floats::Float;
use crate::cpu::simd::Simd;

const FRACTION_BITS: u32 = 52;

/// The coefficients `sign^k / (first + step * k)` for each power `k`. With `factorial`, each divisor is replaced by its
/// factorial.
pub const fn series<const TERMS: usize>(sign: f64, first: usize, step: usize, factorial: bool) -> [f64; TERMS] {
    let (mut terms, mut power, mut signed) = ([0.0; TERMS], 0, 1.0);
    while power < TERMS {
        let (mut divisor, mut factor) = (1.0, first + step * power);
        while factor > 1 {
            divisor *= factor as f64;
            factor = if factorial { factor - 1 } else { 1 };
        }
        terms[power] = signed / divisor;
        (power, signed) = (power + 1, signed * sign);
    }
    terms
}

/// Few machines have a vector conversion between i64 and float. Integers of smaller magnitude than this can be
/// converted by adding [`Float::ROUNDER`] instead.
pub const SMALL: i64 = 1 << 50;

/// Converts an integer of magnitude below [`SMALL`] to a float.
#[inline(always)]
pub fn from_small(x: i64) -> f64 {
    f64::from_bits(f64::ROUNDER.to_bits().wrapping_add_signed(x)) - f64::ROUNDER
}

/// Rounds a float of magnitude below [`SMALL`] to the nearest integer.
#[inline(always)]
pub fn to_small(x: f64) -> i64 {
    (x + f64::ROUNDER).to_bits().wrapping_sub(f64::ROUNDER.to_bits()).cast_signed()
}

/// `(p, q)` such that `e^x = p * (1 + q)`, where the power of two `p` is a normal number.
#[inline(always)]
pub(super) fn split_exp<S: Simd, const TERMS: usize>(x: f64) -> (f64, f64) {
    let rounded = S::mul_add(x, LOG2_E, f64::ROUNDER);
    let n = rounded - f64::ROUNDER;
    let r = S::mul_add(n, -f64::LN_2[1], S::mul_add(n, -f64::LN_2[0], x));
    let tail = polynomial::<S, _, TERMS>(r, const { series(1.0, 2, 1, true) });
    (f64::from_bits((rounded + f64::BIAS).to_bits() << FRACTION_BITS), S::mul_add(r * r, tail, r))
}

#[inline(always)]
pub fn tanh<S: Simd>(x: f64) -> f64 {
    let (power, rest) = split_exp::<S, 12>(if x.abs() > 20.0 { 40.0 } else { 2.0 * x.abs() });
    let grown = S::mul_add(power, rest, power - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

/// `(n, l)` such that `ln x = n * ln 2 + l`, where `x` is positive and finite.
#[inline(always)]
pub(super) fn split_log<S: Simd, const TERMS: usize>(x: f64) -> (f64, f64) {
    let (normal, scaled_by) = if x < f64::MIN_POSITIVE { (x * (1_u64 << 54) as f64, 54.0) } else { (x, 0.0) };
    let field = normal.to_bits().wrapping_add(1.0_f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> FRACTION_BITS;
    let f = f64::from_bits(normal.to_bits().wrapping_sub(field.wrapping_sub(1023) << FRACTION_BITS)) - 1.0;
    // ln(1 + f) = 2 atanh(s), and 2s = f - sf.
    let s = f / (2.0 + f);
    let tail = polynomial::<S, _, TERMS>(s * s, const { series(1.0, 3, 2, false) });
    (from_small(field.cast_signed()) - (f64::BIAS + scaled_by), S::mul_add(s, S::mul_add(2.0 * s * s, tail, -f), f))
}

/// Handles the special cases of a logarithm of `x`. `ordinary` is the result if `x` is positive and finite.
#[inline(always)]
pub(super) fn with_log_limits(x: f64, ordinary: f64) -> f64 {
    let not_positive = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let positive = if x == f64::INFINITY { x } else { ordinary };
    if x > 0.0 { positive } else { not_positive }
}

#[inline(always)]
pub fn log<S: Simd>(x: f64) -> f64 {
    let (n, rest) = split_log::<S, 10>(x);
    with_log_limits(x, S::mul_add(n, f64::LN_2[0], S::mul_add(n, f64::LN_2[1], rest)))
}

#[inline(always)]
pub fn log1p<S: Simd>(x: f64) -> f64 {
    let sum = 1.0 + x;
    let correction = (x - (sum - 1.0)) / sum;
    (log::<S>(sum) + if correction.is_finite() { correction } else { 0.0 }).copysign(x)
}

/// `sin(x + turn * π)`, where `turn` is 0 or ½, and `x` is at most [`super::MAX_ANGLE`].
#[inline(always)]
fn shifted_sine<S: Simd>(x: f64, turn: f64) -> f64 {
    // π as a sum of parts. All but the last have few bits, so that their products with `n` are exact.
    const PI: [f64; 3] = [
        f64::from_bits(0x4009_21fb_5440_0000),
        f64::from_bits(0x3de0_b461_1a60_0000),
        f64::from_bits(0x3bb3_198a_2e03_7073),
    ];
    let rounded = S::mul_add(x, FRAC_1_PI, turn) + f64::ROUNDER;
    let n = (rounded - f64::ROUNDER) - turn;
    let r = S::mul_add(n, -PI[2], S::mul_add(n, -PI[1], S::mul_add(n, -PI[0], x)));
    let size = S::mul_add(-r * r * r, polynomial::<S, _, 10>(r * r, const { series(-1.0, 3, 2, true) }), r).abs();
    // Near the peak the polynomial may miss 1 by an ulp, but `cos(0)` must be exactly 1.
    let size = if r.abs() > std::f64::consts::FRAC_PI_2 - 1e-8 { 1.0 } else { size };
    f64::from_bits((if size > 1.0 { 1.0 } else { size }).copysign(r).to_bits() ^ (rounded.to_bits() << 63))
}

#[inline(always)]
pub fn sin<S: Simd>(x: f64) -> f64 {
    shifted_sine::<S>(x, 0.0)
}

#[inline(always)]
pub fn cos<S: Simd>(x: f64) -> f64 {
    shifted_sine::<S>(x, 0.5)
}
